"""`laptime run`: the job behaves as it does alone."""

import json
import os
import pty
import select
import signal
import subprocess
import sys

import pytest
from support import (
    LAPTIME,
    Job,
    check_printed_sums,
    eventually,
    job_environment,
    loops,
    record_script,
    report,
    run,
    totals,
    warnings_in,
    write_script,
)

LOOP = """
import sys, laptime
for step in laptime.loop(range(5), "train"):
    with laptime.section("work"):
        pass
"""

SELF_PORTRAIT = """
import json, os, pickle, signal, sys, __main__, laptime
class Mine: pass
print(json.dumps([
    __name__, __main__.__file__, sys.argv, sys.path[0], sys.stdin.read(),
    getattr(sys, "customized", 0), type(pickle.loads(pickle.dumps(Mine()))).__name__,
    os.getpgrp(), len(os.listdir("/proc/self/task")),
    [line for line in open("/proc/self/status") if line.startswith(("SigBlk", "SigIgn"))],
    sorted(name for name in os.environ if not name.startswith(("LAPTIME", "NVTX_INJECTION"))),
]))
"""


@pytest.mark.parametrize("form", [["job.py"], ["-m", "job"], ["--", sys.executable, "job.py"]])
def test_the_job_sees_what_it_sees_alone(tmp_path, form):
    write_script(tmp_path, SELF_PORTRAIT)
    write_script(tmp_path, "import sys; sys.customized = 1", "sitecustomize.py")
    arguments = ["--json", "-o", "two words", "--", "-h"]
    options = {"cwd": tmp_path, "input": "typed", "env": {"PYTHONPATH": str(tmp_path)}}
    alone = run(sys.executable, *form[-1 if "--" in form else 0 :], *arguments, **options).stdout
    assert run(LAPTIME, "run", *form, *arguments, **options).stdout == alone
    assert json.loads(alone)[4:6] == ["typed", 1]
    (made,) = (tmp_path / "laptime-runs").iterdir()
    assert (made.name[:4], made.suffix) == ("job-", ".lap")


def test_the_report_is_printed_once_and_can_be_read_again(tmp_path):
    write_script(tmp_path, LOOP)
    run(LAPTIME, "run", "true", cwd=tmp_path)
    result = run(LAPTIME, "run", "job.py", cwd=tmp_path)
    assert (result.stdout, result.stderr.count("train: 5 steps")) == ("", 1)
    assert "work" in check_printed_sums(result.stderr)
    assert result.stderr.startswith(run(LAPTIME, "report", cwd=tmp_path).stdout)
    assert run(LAPTIME, "run", "--quiet", "job.py", cwd=tmp_path).stderr == ""


@pytest.mark.parametrize(
    ("action", "status", "end"),
    [
        ("sys.exit(3)", 3, ("exited", 3, None)),
        ("raise KeyError", 1, ("exited", 1, None)),
        ("import os; os._exit(7)", 7, ("exited", 7, None)),
        ("import os; os.kill(os.getpid(), 15)", -15, ("killed", None, 15)),
    ],
)
def test_it_exits_as_the_job_did(tmp_path, action, status, end):
    record_script(tmp_path, LOOP + action, status=status)
    document = report(tmp_path / "run")
    assert (document["end"]["state"], document["end"]["code"], document["end"]["signal"]) == end
    assert loops(document)["train"]["steps"] == 5


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_a_signal_reaches_the_job_once(tmp_path, send):
    source = """
        import signal
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGRTMIN, signal.SIGRTMIN + 1})
        print("ready")
        count = 0  # real-time signals queue, so a second one would be seen
        while signal.sigwait({signal.SIGRTMIN, signal.SIGRTMIN + 1}) == signal.SIGRTMIN:
            count += 1
        print(count)
    """
    with Job(tmp_path, source) as job:
        job.hear()
        send(job.process.pid, signal.SIGRTMIN)
        os.kill(job.process.pid, signal.SIGRTMIN + 1)
        assert (job.hear(), job.finish()[0]) == ("1", 0)


def test_the_job_has_the_terminal_and_its_ctrl_c(tmp_path):
    source = """
        import os, signal, time, laptime
        signal.signal(signal.SIGINT, signal.default_int_handler)
        with laptime.section("wait"):
            print("owns", os.isatty(0) and os.tcgetpgrp(0) == os.getpgrp(), flush=True)
            time.sleep(100)
    """
    script = write_script(tmp_path, source)
    child, terminal = pty.fork()
    if child == 0:
        os.execve(LAPTIME, ["laptime", "run", "-o", tmp_path / "run", script], job_environment())
    screen = b""
    while b"\n" not in screen:
        screen += os.read(terminal, 1000)
    os.write(terminal, b"\x03")
    while b"Recorded in" not in screen:
        screen += os.read(terminal, 1000)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGINT
    os.close(terminal)
    assert (b"owns True" in screen, screen.count(b"KeyboardInterrupt")) == (True, 1)


def test_every_thread_and_child_is_recorded_apart_from_the_loop(tmp_path):
    source = """
        import multiprocessing, os, subprocess, sys, threading, laptime

        def work(name):
            with laptime.section("load"):
                laptime.add(name, 0)
            if name != "thread":
                os._exit(0)

        if __name__ == "__main__" and sys.argv[1:]:
            work("subprocess")
        elif __name__ == "__main__":
            for kind in laptime.loop(["fork", "spawn", "forkserver", "thread", "shell"], "train"):
                if kind == "shell":
                    subprocess.run(f"'{sys.executable}' '{__file__}' child; true", shell=True)
                    continue
                start = threading.Thread
                if kind != "thread":
                    start = multiprocessing.get_context(kind).Process
                other = start(target=work, args=(kind,))
                other.start()
                other.join()
    """
    stderr = record_script(tmp_path, source).stderr
    document = report(tmp_path / "run")
    kinds = ["fork", "spawn", "forkserver", "subprocess"]
    assert set(totals("worker", document)) == {"load", *(f"load/{kind}" for kind in kinds)}
    assert totals("worker", document)["load"][0] == 4
    assert totals("thread", document)["load/thread"][0] == 1
    assert {path for path in totals("main", document) if "[gc]" not in path} == {
        "train",
        "train/data",
    }
    assert (stderr.count("train: 5 steps"), stderr.count("\nworkers: "), warnings_in(stderr)) == (
        1,
        1,
        [],
    )


def test_a_program_behind_a_shell_or_an_exec_is_the_main_one(tmp_path):
    again = (
        "import os\nif not sys.argv[1:]: os.execv(sys.executable, [sys.executable, __file__, 'x'])"
    )
    script = write_script(tmp_path, LOOP + again)
    shell = f"'{sys.executable}' '{script}'; exit 4"
    run(LAPTIME, "run", "-o", tmp_path / "run", "sh", "-c", shell, status=4)
    document = report(tmp_path / "run")
    assert (totals("main", document)["train/work"][0], document["end"]["code"]) == (10, 4)


def test_a_taken_directory_is_refused_before_the_job_starts(tmp_path):
    record_script(tmp_path, LOOP)
    (tmp_path / "run" / "notes.txt").write_text("mine")
    refused = record_script(tmp_path, "print('ran')", status=2)
    assert (refused.stdout, loops(report(tmp_path / "run"))["train"]["steps"]) == ("", 5)
    assert "holds a finished run" in refused.stderr
    assert "--overwrite" in refused.stderr
    record_script(tmp_path, "pass", "--overwrite")
    assert (loops(report(tmp_path / "run")), (tmp_path / "run" / "notes.txt").exists()) == (
        {},
        True,
    )


def test_recorders_with_one_job_id_join_one_run(tmp_path):
    with Job(tmp_path, LOOP + "print('ready'); input()", "--run-id", "job 1") as first:
        first.hear()
        assert "another job's run" in record_script(tmp_path, LOOP, "--run-id=2", status=2).stderr
        record_script(tmp_path, LOOP, "--run-id", "job 1", "--overwrite")
        first.tell()
        first.finish()
    assert loops(report(tmp_path / "run"))["train"]["steps"] == 10


def test_overwriting_spares_a_recorder_of_the_same_job(tmp_path):
    (tmp_path / "old").mkdir()
    record_script(tmp_path / "old", "import laptime; laptime.add('old', 1)")
    names = "for n in range(1500): laptime.add(str(n), n / 7)\n"
    options = ("--run-id", "1", "--max-size", "1MB")
    with Job(tmp_path, LOOP + names + "input()", *options) as first:
        eventually(lambda: len(list(first.run.glob("*.seg"))) > 1)  # it locks only the last
        own = set(first.run.glob("*.seg"))
        for segment in (tmp_path / "old/run").glob("*.seg"):
            segment.rename(first.run / segment.name)
        record_script(tmp_path, LOOP, "--run-id", "1", "--overwrite")
        assert own <= set(first.run.iterdir())
        first.tell()
        first.finish()
    document = report(tmp_path / "run")
    assert (loops(document)["train"]["steps"], "old" in totals(document=document)) == (10, False)


@pytest.mark.parametrize(
    ("variables", "name"),
    [
        ({"SLURM_JOB_ID": "77", "SLURM_STEP_ID": "2", "SLURM_RESTART_COUNT": "1"}, "77.2.1"),
        ({"TORCHELASTIC_RUN_ID": "none", "MASTER_ADDR": "n0", "MASTER_PORT": "9"}, "none-n0-9"),
    ],
)
def test_a_schedulers_job_id_names_the_run(tmp_path, variables, name):
    run(LAPTIME, "run", "true", cwd=tmp_path, env=variables)
    assert os.listdir(tmp_path / "laptime-runs") == [f"true-{name}.lap"]


def test_no_environment_value_is_recorded(tmp_path):
    from segment_format import read_chunks

    record_script(tmp_path, LOOP, env={"TOKEN": "hunter2"})
    (segment,) = (tmp_path / "run").iterdir()
    content = b"".join(chunk.payload for chunk in read_chunks(segment.read_bytes()))
    assert (b"job.py" in content, b"hunter2" in content) == (True, False)


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ([], 2, "usage"),
        (["walk"], 2, 'no verb "walk"'),
        (["run"], 2, "needs a script"),
        (["run", "missing.py"], 2, "missing.py: No such file"),
        (["run", "no-such-command"], 127, "command not found"),
        (["run", "--fast", "true"], 2, "no option --fast"),
        (["run", "--max-size", "lots", "true"], 2, "such as 16MB"),
        (["run", "-o"], 2, "needs a value"),
        (["report"], 2, "no run in ./laptime-runs"),
        (["report", "--step", "x"], 2, "whole number"),
    ],
)
def test_bad_usage_is_named_and_leaves_nothing(tmp_path, arguments, status, message):
    assert message in run(LAPTIME, *arguments, cwd=tmp_path, status=status).stderr
    assert os.listdir(tmp_path) == []


def test_doctor_tells_what_works_and_the_fix(tmp_path):
    assert "ok   a job can reach its recorder" in run(LAPTIME, "doctor", cwd=tmp_path).stdout
    limited = run("sh", "-c", f"ulimit -f 1; '{LAPTIME}' doctor", cwd=tmp_path).stdout
    assert (
        "NO   memory can be shared with a recorder\n       Nothing can be recorded. Raise"
        in limited
    )


def test_a_descriptor_that_the_job_closes_is_closed(tmp_path):
    read_end, write_end = os.pipe()
    script = write_script(tmp_path, f"import os; os.close({write_end}); input()")
    command = [LAPTIME, "run", "-q", "-o", tmp_path / "run", script]
    with subprocess.Popen(command, stdin=subprocess.PIPE, pass_fds=[write_end]) as job:
        os.close(write_end)
        ended = select.select([read_end], [], [], 60)[0]
        job.communicate(b"\n")
    os.close(read_end)
    assert ended

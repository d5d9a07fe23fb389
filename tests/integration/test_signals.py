"""Signals, process groups and the terminal are as they are without laptime."""

import contextlib
import os
import pty
import select
import signal
import sys
import time
from pathlib import Path

import pytest
from support import (
    LAPTIME,
    Job,
    eventually,
    is_gone,
    job_environment,
    report,
    run,
    write_script,
)

# Real-time signals queue, so a second one would be seen. The next number asks for the count.
COUNTED, ASK = signal.SIGRTMIN, signal.SIGRTMIN + 1
COUNTER = """
    import os, signal
    both = {signal.SIGRTMIN, signal.SIGRTMIN + 1}
    signal.pthread_sigmask(signal.SIG_BLOCK, both)
    signal.signal(signal.SIGRTMIN, print)
    print(os.getpid())
    count = 0
    while True:
        if signal.sigwait(both) == signal.SIGRTMIN:
            count += 1
        else:
            print(count)
"""

WITH_WORKER = """
    import os, subprocess, sys, time
    worker = subprocess.Popen(["sleep", "100"])
    print(os.getpid(), worker.pid)
    worker.wait()
"""


def family(pid):
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return [pid, *(each for child in children for each in family(int(child)))]


def state_of(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]


def count(job):
    os.kill(job.process.pid, ASK)
    return int(job.hear())


@pytest.mark.parametrize("order", [list, sorted, reversed])
def test_a_signal_to_every_process_arrives_once(tmp_path, order):
    with Job(tmp_path, COUNTER) as job:
        job.hear()
        for pid in order(family(job.process.pid)):
            os.kill(pid, COUNTED)
            time.sleep(0.02)
        assert count(job) == 1
        os.kill(job.process.pid, COUNTED)
        assert count(job) == 2


def test_a_mix_of_signals_to_the_process_and_its_group_all_arrive(tmp_path):
    with Job(tmp_path, COUNTER) as job:
        job.hear()
        for send in [os.kill, os.killpg, os.killpg, os.kill] * 5:
            send(job.process.pid, COUNTED)
        assert count(job) == 20


def test_a_signal_to_those_that_pkill_picks_arrives_once(tmp_path):
    with Job(tmp_path, COUNTER) as job:
        main = int(job.hear())
        pids = family(job.process.pid)

        def matching(file, text):
            return [pid for pid in pids if text in Path(f"/proc/{pid}/{file}").read_text()]

        assert matching("cmdline", "job.py") == [main]
        in_session = [pid for pid in pids if os.getsid(pid) == job.process.pid]
        picks = (matching("cmdline", "laptime\0run"), matching("comm", "laptime"), in_session)
        for total, picked in enumerate(picks, 1):
            for pid in picked:
                os.kill(pid, COUNTED)
            assert count(job) == total


def test_a_signal_sent_as_timeout_sends_it_arrives_once(tmp_path):
    source = COUNTER.replace("SIGRTMIN, ", "SIGTERM, ").replace("SIGRTMIN:", "SIGTERM:")
    with Job(tmp_path, source) as job:
        job.hear()
        outsider = family(job.process.pid)[1]
        os.kill(outsider, signal.SIGSTOP)  # holds `laptime run` until it has had both
        os.kill(job.process.pid, signal.SIGTERM)
        os.killpg(job.process.pid, signal.SIGTERM)
        os.kill(outsider, signal.SIGCONT)
        assert count(job) == 1


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_only_a_signal_to_the_group_reaches_the_workers(tmp_path, send, number):
    with Job(tmp_path, WITH_WORKER) as job:
        main, worker = map(int, job.hear().split())
        send(job.process.pid, number)
        assert job.process.wait(60) == -number
        eventually(lambda: is_gone(main))
        if send is os.kill:
            assert not is_gone(worker)
            os.kill(worker, signal.SIGKILL)
        eventually(lambda: is_gone(worker))
        job.finish()


def test_stopping_the_group_stops_the_job_and_its_workers(tmp_path):
    with Job(tmp_path, WITH_WORKER) as job:
        pids = list(map(int, job.hear().split()))
        for number, state in [(signal.SIGSTOP, "T"), (signal.SIGCONT, "S")] * 2:
            os.killpg(job.process.pid, number)
            eventually(lambda state=state: {state_of(pid) for pid in pids} == {state})


def test_the_job_survives_the_loss_of_a_witness(tmp_path):
    with Job(tmp_path, COUNTER) as job:
        job.hear()
        for total, pid in enumerate(family(job.process.pid)[2:0:-1], 1):
            os.kill(pid, signal.SIGKILL)
            os.kill(job.process.pid, COUNTED)
            assert count(job) == total


class Shell:
    """An interactive bash on a terminal of its own."""

    def __init__(self, directory):
        self.pid, self._terminal = pty.fork()
        if self.pid == 0:
            os.chdir(directory)
            variables = job_environment(PS1="prompt> ", TERM="dumb", HISTFILE="")
            os.execvpe("bash", ["bash", "--norc", "-i"], variables)
        self._screen = b""

    def type(self, keys, answer):
        os.write(self._terminal, keys.encode())
        while answer.encode() not in self._screen:
            assert select.select([self._terminal], [], [], 60)[0], self._screen
            self._screen += os.read(self._terminal, 4096)
        self._screen = self._screen.partition(answer.encode())[2]

    def close(self):
        os.close(self._terminal)
        os.waitpid(self.pid, 0)


ECHO = """
    import os, signal
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # input() can miss one that comes as it begins
    print("leads", os.getpgrp() == os.getpid(), flush=True)
    while line := input():
        print("heard", line.upper(), flush=True)
"""


@pytest.mark.parametrize("prefix", [f"{sys.executable} ", f"{LAPTIME} run -q "])
@pytest.mark.parametrize("suffix", ["", " | cat"])
def test_job_control_in_a_shell(tmp_path, prefix, suffix):
    write_script(tmp_path, ECHO)
    with contextlib.closing(Shell(tmp_path)) as shell:
        shell.type(f"{prefix}job.py{suffix}\n", "leads True")
        shell.type("one\n", "heard ONE")
        shell.type("\x1a", "Stopped")
        shell.type("fg\n", "job.py")
        shell.type("two\n", "heard TWO")
        shell.type("\x1a", "Stopped")
        shell.type("bg; wait; jobs -l\n", "(tty input)")
        shell.type("fg\n", "fg\r\n")
        shell.type("", "job.py")
        shell.type("three\n", "heard THREE")
        shell.type("\x03", "prompt> ")


@pytest.mark.parametrize("suffix", ["", " | cat"])
def test_ctrl_c_ends_a_whole_list_of_commands(tmp_path, suffix):
    write_script(tmp_path, "import time; print('ready', flush=True); time.sleep(100)")
    with contextlib.closing(Shell(tmp_path)) as shell:
        shell.type(f"{LAPTIME} run -q job.py{suffix} && touch next\n", "ready")
        shell.type("\x03", "prompt> ")
        shell.type("echo status $?\n", "status 130")
    assert not (tmp_path / "next").exists()


def test_ctrl_z_is_ignored_where_no_shell_could_continue_the_job(tmp_path):
    write_script(tmp_path, ECHO)
    with contextlib.closing(Shell(tmp_path)) as shell:
        shell.type(f"exec {LAPTIME} run -q job.py\n", "leads True")
        shell.type("\x1a", "^Z")
        shell.type("one\n", "heard ONE")


def test_a_pager_gets_the_terminal(tmp_path):
    write_script(tmp_path, "import time\nwhile True: print('line', flush=True); time.sleep(0.05)")
    pager = "{ read first; echo $first up; read key </dev/tty; echo got $key; }"
    with contextlib.closing(Shell(tmp_path)) as shell:
        shell.type(f"{LAPTIME} run -q job.py | {pager}\n", "line up")
        shell.type("quit\n", "got quit")


BUSY = """
    import laptime, select, time
    def update(): return sum(i * i for i in range(20_000))
    for step in laptime.loop(range(10**9), "train"):
        with laptime.section("work"):
            update()
        if step == 100:
            print()
        if select.select([0], [], [], 0)[0]:
            break
"""


IN_CHILD = "\n    import os\n    if os.fork(): os._exit(os.wait()[1])" + BUSY


@pytest.mark.parametrize(
    ("source", "with_recorder"),
    [(BUSY, False), (BUSY, True), (IN_CHILD, False)],
    ids=["job", "all", "worker"],
)
def test_a_suspension_is_blamed_on_nothing(tmp_path, source, with_recorder):
    with Job(tmp_path, source) as job:
        job.hear()
        *_, main, recorder = family(job.process.pid)
        if with_recorder:
            os.kill(recorder, signal.SIGSTOP)
        os.kill(main, signal.SIGSTOP)
        time.sleep(1.5)
        for pid in (main, recorder):
            os.kill(pid, signal.SIGCONT)
        time.sleep(0.3)
        job.tell()
        stderr = job.finish()[1]
    document = report(job.run)
    step = document["loops"][0]["max_step"]
    assert [each["text"] for each in document["findings"] if step in each["steps"]] == []
    assert "more than usual, while the job was suspended." in " ".join(stderr.split())
    text = run(LAPTIME, "report", job.run, "--step", step).stdout
    assert ("The job was suspended for about" in text, "function, by" in text) == (True, False)

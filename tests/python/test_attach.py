"""record, top and dump, on processes and commands that know nothing of laptime."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from xml.etree import ElementTree

import pytest
from sampling import (
    as_ordinary_user,
    compile_c,
    count_with,
    dump,
    read_folded,
    record_raw,
    record_raw_until,
    record_until,
    running,
    sandboxed,
    with_spin,
)
from support import LAPTIME, eventually, is_gone, need_program, run, write_script

TARGET = with_spin("""
    import hashlib, sys, threading
    class Thing:
        def __init__(self): self.busy()
        def busy(self):
            while True: spin(0.01)
    def générateur():
        yield Thing()
    def waiter():
        (threading
            .Event()
            .wait())
    class Named(threading.Thread):
        def __init__(self):
            self.earlier = 1
            super().__init__(name="日志😀", daemon=True)
        def run(self): waiter()
    def main():
        Named().start()
        threading.Thread(target=announce, args=[threading.main_thread().ident]).start()
        list(générateur())
    def announce(main_id):
        while sys._current_frames()[main_id].f_back.f_code.co_name != "busy": time.sleep(0.01)
        print(main_id)
""")
QUALIFIED = "Thing." if sys.version_info >= (3, 11) else ""


@pytest.fixture(scope="module")
def script(tmp_path_factory):
    return write_script(tmp_path_factory.mktemp("target"), TARGET)


@pytest.fixture
def pid(script):
    with running(sys.executable, "-I", "-S", "-u", script) as process:
        eventually(lambda: len(os.listdir(f"/proc/{process.pid}/task")) == 2)
        yield process.pid


def test_dump_shows_each_thread_as_python_would(pid, script):
    main, other = dump("--pid", hex(pid))
    assert (main["pid"], main["os_thread_id"], main["thread_name"]) == (pid, pid, "MainThread")
    assert (main["active"], main["owns_gil"], other["active"]) == (True, True, False)
    assert other["thread_name"] == "日志😀"
    assert main["thread_id"] != other["thread_id"] != 0
    places = [(frame["name"], frame["line"]) for frame in main["frames"]]
    assert places[-5:-1] == [
        (QUALIFIED + "busy", 6),
        (QUALIFIED + "__init__", 4),
        ("générateur", 8),
        ("main", 21),
    ]
    (waiter,) = (frame for frame in other["frames"] if frame["name"] == "waiter")
    assert (waiter["line"], waiter["filename"], waiter["short_filename"]) == (
        12,
        str(script),
        "job.py",
    )
    text = run(LAPTIME, "dump", "-p", pid).stdout
    assert text.startswith(f"Process {pid}: {sys.executable} -I -S -u ")
    assert f"\nPython v3.{sys.version_info.minor}" in text
    assert f'\nThread {pid} (active+gil): "MainThread"\n' in text
    assert "\n    waiter (job.py:12)\n" in text
    assert f"waiter ({script}:12)" in run(LAPTIME, "dump", "-p", pid, "--full-filenames").stdout


def test_record_s_flags_mean_what_py_spy_s_do(tmp_path, pid):
    def stacks(*flags):
        return record_raw_until(tmp_path, "waiter", "-p", pid, "-r", "200", *flags)

    plain = stacks("--nonblocking")
    assert count_with(plain, "<module> (job.py:", "main (job.py:21)") == plain.total() >= 20
    assert count_with(stacks("--idle"), "waiter (job.py:12)") >= 20
    assert count_with(stacks("--idle", "--gil"), "waiter") == 0
    named = stacks("-itF")
    assert count_with(named, f"thread ({pid}): MainThread", "main (job.py:18)") >= 20
    assert count_with(named, "thread (", "waiter (job.py:9)") >= 20
    assert count_with(stacks("--nolineno"), "main (job.py)") >= 20
    assert count_with(stacks("--blocking"), "main (job.py:21)") >= 20


@pytest.mark.any_python
def test_the_rate_and_the_duration_limit_the_samples(tmp_path, pid):
    start = time.monotonic()
    stacks = record_raw(tmp_path, "-p", pid, "-d", "1", "-r", "20")
    took_s = time.monotonic() - start
    assert took_s >= 1
    assert 0 < stacks.total() <= 20 * took_s + 1


def test_subprocesses_are_followed_only_on_request(tmp_path, script):
    source = f"""
        import subprocess, sys
        child = subprocess.Popen([sys.executable, "-I", "-u", {str(script)!r}])
        try: input()
        finally: child.kill()
    """
    with running(sys.executable, write_script(tmp_path, source)) as parent:
        try:
            alone = record_raw_until(tmp_path, "<module>", "-p", parent.pid, "-i")
            assert count_with(alone, "main") == 0
            family = record_raw_until(tmp_path, "main", "-p", parent.pid, "--subprocesses")
            assert count_with(family, f"process {parent.pid}:", "process ", "main (job") >= 20
            assert len({thread["pid"] for thread in dump("-s", "-p", parent.pid)}) == 2
        finally:
            parent.communicate("\n")


def test_a_command_gets_its_own_flags_and_is_ended_after_the_duration(tmp_path):
    source = (
        "\nimport os, sys\ndef main(): print(os.getpid(), *sys.argv[1:], flush=True), spin(600)\n"
    )
    script = write_script(tmp_path, with_spin(source))
    result = run(
        LAPTIME,
        "record",
        "-d",
        "0.7",
        sys.executable,
        script,
        "nerfacto",
        "--",
        "--vis=wandb",
        "-d",
        cwd=tmp_path,
    )
    pid, *arguments = result.stdout.split()
    assert arguments == ["nerfacto", "--vis=wandb", "-d"]
    assert is_gone(pid)
    (picture,) = tmp_path.glob("job.py-*.svg")
    labels = [
        node.text for node in ElementTree.parse(picture).iter("{http://www.w3.org/2000/svg}text")
    ]
    assert "main (job.py:3)" in labels


def test_a_command_that_uses_laptime_keeps_its_own_summary(tmp_path):
    source = "\nimport laptime\n@laptime.timed\ndef main(): spin(0.2)\n"
    result = run(
        LAPTIME, "record", "-o", tmp_path / "out.svg", write_script(tmp_path, with_spin(source))
    )
    assert re.search(r"^main +100%", result.stderr, re.M)


def test_ctrl_c_writes_what_there_is_and_spares_the_process(tmp_path, pid):
    command = [LAPTIME, "record", "-f", "raw", "-o", tmp_path / "raw.txt", "-p", str(pid)]
    options = {"env": {"TMPDIR": str(tmp_path)}, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **options) as sampler:
        assert sampler.stdout.readline().startswith("Sampling ")
        eventually(
            lambda: any(
                run(LAPTIME, "dump", path, status=None).stdout
                for path in tmp_path.glob("laptime-*")
            )
        )
        sampler.send_signal(signal.SIGINT)
    assert sampler.returncode == 0
    assert count_with(read_folded(tmp_path / "raw.txt"), "main") > 0
    assert [path.name for path in tmp_path.iterdir()] == ["raw.txt"]
    assert not is_gone(pid)


def test_a_chrome_trace_nests_and_runs_forward(tmp_path, pid):
    record_until(tmp_path, "waiter", "-ip", pid, "-f", "chrometrace", "-o", tmp_path / "t.json")
    events = json.loads((tmp_path / "t.json").read_text())
    stacks, times = {}, {}
    for event in (event for event in events if event["ph"] != "M"):
        assert event["ts"] >= times.get(event["tid"], 0)
        times[event["tid"]] = event["ts"]
        stack = stacks.setdefault(event["tid"], [])
        if event["ph"] == "B":
            stack.append(event["name"])
        else:
            assert stack.pop() == event["name"]
    assert list(stacks.values()) == [[], []]
    assert "waiter" in {event["name"] for event in events}
    assert "日志😀" in {event["args"].get("name") for event in events}


def test_top_without_a_terminal_prints_plain_pages(pid):
    text = run(LAPTIME, "top", "-p", pid, "-d", "1", "--delay", "0.2").stdout
    assert "\x1b" not in text
    assert re.search(r"^function .*\nspin \(job.py:\d+\) +\d+% +\d+%", text, re.M)
    assert "waiter" not in text


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["record"], "either --pid or a command"),
        (["record", "-p", "1", "python"], "either --pid or a command"),
        (["dump", "-p", "x"], "takes a process id"),
        (["dump", "-p", str(2**22 + 1)], "there is no process"),
        (["record", "-f", "png", "true"], "flamegraph, speedscope, raw or chrometrace"),
        (["record", "-d", "0", "true"], "seconds above 0"),
        (["record", "-r", "0", "true"], "rate must be above 0"),
        (["record", "-o", "nowhere/out.svg", "true"], "cannot write nowhere/out.svg"),
        (["record", "sleep", "0.2"], "not a Python process"),
        (["top", "missing.lap"], "missing.lap"),
        (["dump", "4242"], "use --pid 4242"),
        (["dump", "-n", "missing.lap"], "pass --rate and --native to laptime run"),
        (["record", "--", "sh", "-c", "kill -9 $$"], "the command was killed"),
        (["dump"], "there is no run"),
    ],
)
def test_a_refusal_names_its_cause(tmp_path, arguments, cause):
    result = run(LAPTIME, *arguments, cwd=tmp_path, status=2, env={"TMPDIR": str(tmp_path)})
    assert cause in result.stderr
    assert not any(tmp_path.iterdir())


def test_a_process_that_is_not_python_is_refused_with_the_fix():
    with running("sh", "-c", "echo; read line") as shell:
        refusal = run(LAPTIME, "dump", "-p", shell.pid, status=2).stderr
    assert "not a Python process" in refusal
    assert "--native" in refusal


@pytest.mark.skipif(os.geteuid() != 0, reason="it needs two users")
def test_a_lack_of_rights_is_refused_with_the_fix(tmp_path, pid):
    refusal = run(*as_ordinary_user(tmp_path), LAPTIME, "dump", "-p", pid, status=2).stderr
    assert "another user's (uid 0). Run laptime as that user, or with sudo" in refusal
    need_program("setpriv")
    container = ["setpriv", "--bounding-set=-sys_ptrace"]
    assert "--cap-add SYS_PTRACE" in run(*container, LAPTIME, "dump", "-p", pid, status=2).stderr


def test_native_attaching_without_perf_asks_for_blocking(tmp_path, pid):
    docker = sandboxed("deny", "perf_event_open")
    assert "--blocking" in run(*docker, LAPTIME, "dump", "-np", pid, status=2).stderr
    flags = ("-nip", pid, "--blocking", "-r500")
    stacks = record_raw_until(tmp_path, "clock_gettime", *flags, prefix=docker)
    assert count_with(stacks, "spin (job.py", "clock_gettime (libc") > 0
    assert count_with(stacks, "[no native stack]") == 0


def test_dump_has_every_thread_of_very_many(tmp_path):
    source = """
        import threading
        for _ in range(1000):
            threading.Thread(target=threading.Event().wait, daemon=True).start()
        print("ready")
        input()
    """
    with running(sys.executable, write_script(tmp_path, source)) as process:
        assert len(dump("--pid", process.pid, "--rate", 1000)) == 1001


# Holds up the first call of one function, as a busy machine may.
LATE = """
#define _GNU_SOURCE
#include <dlfcn.h>
#include <unistd.h>
long late(long a, long b, long c) __asm__(NAME);
long late(long a, long b, long c) {
    static int calls;
    if (calls++ == 0) sleep(1);
    return ((__typeof__(late) *)dlsym(RTLD_NEXT, NAME))(a, b, c);
}
"""


def late_in(directory, function):
    library = compile_c(directory, LATE, "-shared", "-fPIC", f'-DNAME="{function}"')
    return ["env", f"LD_PRELOAD={library}"]


@pytest.mark.any_python
def test_dump_waits_for_a_recorder_that_is_late(tmp_path, pid):
    assert len(dump("--pid", pid, prefix=late_in(tmp_path, "recvmsg"))) == 2


@pytest.mark.any_python
def test_a_duration_counts_from_when_sampling_can_begin(tmp_path, pid):
    prefix = late_in(tmp_path, "gethostname")
    stacks = record_raw(tmp_path, "-ip", pid, "-d", "0.8", "-r", "100", prefix=prefix)
    assert count_with(stacks, "waiter") > 0  # counted from the launch, it would be over by then

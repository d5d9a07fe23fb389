"""What follows a found loop is no step that hangs. It is read from each Python's own bytecode."""

import contextlib

from support import Job, eventually, report

SOON = "--hang-after", "2", "--step-function", "advance"
START = """
import contextlib, os, time
def advance(): time.sleep(0.02)
def wait():
    print("waiting")
    while True: os.read(0, 1)
with contextlib.nullcontext():
    try: steps = int("30")
    except ValueError: pass
"""
LONG_BODY = "    len(())\n" * 200
LEFT = {
    "for": "for _ in range(steps): advance()\nwait()",
    "while": "while steps: advance(); steps -= 1\nwait()",
    "returned": "def main():\n    for _ in range(steps): advance()\nmain()\nwait()",
}
STAYED = {
    "for": "for step in range(99):\n    advance()\n    if step == steps: wait()",
    "while": f"while True:\n{LONG_BODY}    advance(); steps -= 1\n    if not steps: wait()",
    "an outer loop": "for _ in range(2):\n    for _ in range(steps): advance()\n    wait()",
    "a handler": (
        "for step in range(99):\n"
        "    try: advance(); 1 / (steps - step)\n"
        "    except ZeroDivisionError: wait()"
    ),
}


def waiting_jobs(stack, directory, sources):
    jobs = {}
    for name, source in sources.items():
        (directory / name).mkdir()
        jobs[name] = stack.enter_context(Job(directory / name, START + source, *SOON))
    assert {job.hear() for job in jobs.values()} == {"waiting"}
    return jobs


def kinds_of(job):
    return {finding["kind"] for finding in report(job.run)["findings"]}


def test_a_wait_after_the_loop_is_no_hang(tmp_path):
    with contextlib.ExitStack() as stack:
        jobs = waiting_jobs(stack, tmp_path, LEFT)
        ends = {job: report(job.run)["wall_s"] + 4 for job in jobs.values()}
        eventually(lambda: all(report(job.run)["wall_s"] > end for job, end in ends.items()))
        assert [name for name, job in jobs.items() if "hang" in kinds_of(job)] == []
        assert [name for name in jobs if (tmp_path / name / "stderr").read_text()] == []
        assert all(report(job.run)["time"]["shutdown_s"] > 3 for job in jobs.values())


def test_a_wait_in_the_loop_is_still_a_hang(tmp_path):
    with contextlib.ExitStack() as stack:
        jobs = waiting_jobs(stack, tmp_path, STAYED)
        eventually(lambda: all("hang" in kinds_of(job) for job in jobs.values()))

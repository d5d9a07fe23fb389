import contextlib

import laptime
import pytest
from support import run_script, spend, tick, totals, warnings_in

on_test_clock = pytest.mark.on_test_clock


@on_test_clock
def test_too_many_paths_go_to_other(capfd):
    for step in laptime.loop(range(70_000)):
        with laptime.section(f"step {step}"):
            tick(1)
            if step > 69_000:
                spend("inside", 0)
                laptime.counter(f"count {step}", 1)
    rows = totals()
    assert len(rows) == 65_536 + 1
    assert rows["loop"] == (70_000, 70_000)
    assert rows["loop/[other]"][1] == 70_000 - (65_536 - 2)
    (warning,) = warnings_in(capfd.readouterr().err)
    assert "step number" in warning
    summary = str(laptime.stats())
    assert len(summary.splitlines()) < 120
    assert "[65437 more]" in summary


@on_test_clock
def test_too_deep_goes_to_other(capfd):
    with contextlib.ExitStack() as stack:
        for depth in range(300):
            stack.enter_context(laptime.section("ab"[depth % 2]))
            tick(1)
        list(laptime.loop(range(2)))
    spend("after", 1)
    rows = totals()
    assert rows["/".join("ab" * 128) + "/[other]"][1] == 44
    assert (len(rows), rows["a"], rows["after"]) == (258, (1, 300), (1, 1))
    (warning,) = warnings_in(capfd.readouterr().err)
    assert "more than 256 deep" in warning
    assert max(map(len, str(laptime.stats()).splitlines())) <= 100


@on_test_clock
def test_starts_with_no_stop_do_not_grow_without_end():
    section = laptime.section("a")
    for _ in range(100_000):
        section.start()
    tick(1)
    for _ in range(100_000):
        section.stop()
    spend("after", 1)
    assert totals() == {"a": (100_000, 1), "after": (1, 1)}


@on_test_clock
def test_a_long_name_is_cut_between_characters(capfd):
    spend("語" * 400, 1)
    spend("語" * 500, 1)
    assert totals() == {"語" * 341: (2, 2)}
    assert len(warnings_in(capfd.readouterr().err)) == 1


@pytest.mark.parametrize(
    "hardship",
    [
        "resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))",
        "resource.setrlimit(resource.RLIMIT_NOFILE, (3, 3))",
        "resource.setrlimit(resource.RLIMIT_AS, (in_use + (40 << 20),) * 2)",
        "os.close(0); os.close(2)",
    ],
)
@pytest.mark.needs_linux
def test_sections_are_timed_under_tight_limits(tmp_path, hardship):
    source = f"""
        import json, os, resource, signal, laptime
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        in_use = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        {hardship}
        with laptime.section("a"):
            laptime.section("never").stop()
        print(laptime.stats().to_dict()["sections"][0]["calls"])
    """
    assert run_script(tmp_path, source).stdout == "1\n"


@pytest.mark.needs_linux
def test_with_no_address_space_the_job_goes_on(tmp_path):
    source = """
        import resource, laptime
        in_use = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (in_use + (3 << 20),) * 2)
        for item in laptime.loop(range(2)):
            with laptime.section("a"):
                print(item)
    """
    result = run_script(tmp_path, source)
    assert result.stdout == "0\n1\n"
    assert (
        result.stderr == "laptime: no address space is left for the totals, so nothing is timed\n"
    )


def test_memory_stays_flat_as_threads_tasks_and_passes_come_and_go(tmp_path):
    source = """
        import asyncio, ctypes, sys, threading, laptime

        # Python 3.15 asks for huge pages, and the kernel fills one at a time of its own choosing.
        PR_SET_THP_DISABLE = 41
        if sys.platform == "linux":
            ctypes.CDLL(None).prctl(PR_SET_THP_DISABLE, *map(ctypes.c_ulong, (1, 0, 0, 0)))

        @laptime.timed
        def items():
            yield 1

        def work():
            for _ in laptime.loop(items()):
                with laptime.section("a"), laptime.step("inner", dt=1):
                    laptime.counter("n", 1)

        async def task():
            work()

        async def tasks():
            for _ in range(20_000):
                await asyncio.create_task(task())

        def resident_after_a_round():
            asyncio.run(tasks())
            for _ in range(2000):
                thread = threading.Thread(target=work)
                thread.start()
                thread.join()
                laptime.stats().postfix()
            return int(open("/proc/self/statm").read().split()[1]) * 4

        print(*[resident_after_a_round() for _ in range(3)])
    """
    _, early_kb, late_kb = map(int, run_script(tmp_path, source).stdout.split())
    assert late_kb - early_kb < 500

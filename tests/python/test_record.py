"""record(), LAPTIME_RECORD and load()."""

import copy
import multiprocessing
import os
import shutil
import signal
import threading
from pathlib import Path

import laptime
import pytest
from support import (
    eventually,
    is_gone,
    loops,
    record_script,
    recorder_of,
    report,
    run_script,
    spend,
    tick,
    totals,
    warnings_in,
)

on_test_clock = pytest.mark.on_test_clock


def load(path):
    return laptime.load(path).to_dict()


@on_test_clock
def test_a_recording_covers_start_to_stop_whatever_is_reset(tmp_path):
    for step in laptime.loop(range(8), "train"):
        tick(1)
        if step == 1:
            recording = laptime.record(tmp_path / "a run")
        if step == 3:
            laptime.reset()
        spend("work", 100 if step in (0, 7) else step)
        if step == 5:
            recording.stop()
    document = load(recording.path)
    assert totals(document=document)["train/work"] == (5, 15)
    assert (loops(document)["train"]["steps"], loops(document)["train"]["max_step"]) == (3, 4)
    assert (document["end"]["state"], document["end"]["code"]) == ("exited", None)
    assert totals()["train/work"][0] == 5


@on_test_clock
def test_a_recording_has_the_same_figures_as_stats(tmp_path):
    with laptime.record(tmp_path):
        for step in laptime.loop(range(50), dt=0.5):
            with laptime.section("a"):
                spend("a", step * 7 % 11)
                laptime.add(("b", "c"), 0)
            laptime.counter("n", step / 3)
    recorded, live = load(tmp_path), laptime.stats().to_dict()
    assert report(tmp_path) == recorded
    for key in ("loops", "sections", "counters"):
        assert recorded[key] == live[key]


@on_test_clock
def test_it_starts_and_stops_many_times_and_leaves_nothing(tmp_path, capfd):
    os.chdir(tmp_path)
    spend("before", 1)
    before = (os.listdir("/proc/self/fd"), dict(os.environ), threading.active_count())
    for count in range(1, 12):
        with laptime.record() as recording:
            recorder = recorder_of(recording.path)
            for _ in range(count):
                spend("cell", 1)
            with pytest.raises(ChildProcessError):
                os.wait()
        recording.stop()
        assert is_gone(recorder)
        assert totals(document=load(recording.path)) == {"cell": (count, count)}
    assert (os.listdir("/proc/self/fd"), dict(os.environ), threading.active_count()) == before
    assert capfd.readouterr().err == ""


@on_test_clock
def test_misuse_raises(tmp_path, capfd):
    with laptime.record(tmp_path), pytest.raises(RuntimeError, match="already running"):
        laptime.record()
    with pytest.raises(FileExistsError, match="overwrite=True"):
        laptime.record(tmp_path)
    with pytest.raises(ValueError, match="100kB or more"):
        laptime.record(tmp_path, max_size=5)
    with pytest.raises(TypeError, match="colour"):
        laptime.record(colour=True)
    with pytest.raises(ValueError, match="use record"):
        laptime.stats().steps()
    with laptime.record(tmp_path, overwrite=True, max_size="1MB", quiet=False):
        spend("a", 1)
    assert capfd.readouterr().err.startswith("sections: 1.00 ms")


@on_test_clock
def test_a_directory_that_cannot_be_made_is_one_warning(capfd):
    with laptime.record("/proc/no place") as recording:
        spend("a", 1)
    (warning,) = warnings_in(capfd.readouterr().err)
    assert ("/proc/no place" in warning, recording.path, totals()) == (True, None, {"a": (1, 1)})


@on_test_clock
@pytest.mark.parametrize(
    ("fault", "message"),
    [("kill", "ended early"), ("stop", "was stopped"), ("remove", "was removed")],
)
def test_a_failing_recorder_is_one_warning(tmp_path, capfd, fault, message):
    with laptime.record(tmp_path / "run"):
        spend("a", 1)
        recorder = recorder_of(tmp_path / "run")
        if fault == "remove":
            shutil.rmtree(tmp_path / "run")
        else:
            os.kill(recorder, signal.SIGKILL if fault == "kill" else signal.SIGSTOP)
        eventually(lambda: fault == "stop" or is_gone(recorder))
        for _ in range(600_000):  # more than the ring holds
            spend("a", 0)
    (warning,) = warnings_in(capfd.readouterr().err)
    assert (message in warning, totals()) == (True, {"a": (600_001, 1)})
    if fault == "stop":
        document = load(tmp_path / "run")
        assert totals(document=document) == totals()
        assert document["lost"]["events"] + document["recording"]["events"] == 600_001
    with laptime.record(tmp_path / "again"):
        spend("b", 1)
    assert totals(document=load(tmp_path / "again")) == {"b": (1, 1)}


def test_the_variable_records_with_no_code(tmp_path):
    source = """
        import os, subprocess, sys, laptime
        laptime.add("child" if sys.argv[1:] else "parent", 1)
        if not sys.argv[1:]:
            subprocess.run([sys.executable, __file__, "child"], env=dict(os.environ), check=True)
            sys.exit(3)
    """
    variables = {"LAPTIME_RECORD": str(tmp_path / "run")}
    stderr = run_script(tmp_path, source, env=variables, status=3).stderr
    assert (warnings_in(stderr), "parent" in stderr, "child" in stderr) == ([], True, False)
    document = load(tmp_path / "run")
    assert (list(totals("main", document)), list(totals("worker", document))) == (
        ["parent"],
        ["child"],
    )
    assert (document["end"]["code"], document["recording"]["cut_short"]) == (3, False)
    again = run_script(tmp_path, "import laptime", env=variables).stderr
    assert "not recording" in again
    assert load(tmp_path / "run") == document


def test_a_job_that_records_itself_and_is_killed_loses_nothing(tmp_path):
    source = """
        import os, sys, laptime
        laptime.record(sys.argv[1])
        for step in laptime.loop(range(999), "train"):
            if step == 500:
                os.kill(os.getpid(), 9)
    """
    run_script(tmp_path, source, tmp_path / "run", status=-9)
    document = load(tmp_path / "run")
    assert (loops(document)["train"]["steps"], document["end"]["step"]) == (500, 500)


@pytest.mark.parametrize("outer", ["run", "variable"])
def test_record_works_inside_another_recording(tmp_path, outer):
    source = """
        import laptime
        laptime.add("before", 1)
        with laptime.record("own"):
            laptime.add("inside", 1)
        laptime.add("after", 1)
        print(*laptime.load("own").metrics())
    """
    if outer == "run":
        result = record_script(tmp_path, source, cwd=tmp_path)
    else:
        result = run_script(tmp_path, source, cwd=tmp_path, env={"LAPTIME_RECORD": "run"})
    (warning,) = warnings_in(result.stderr)
    assert "already being recorded" in warning
    assert result.stdout == "laptime/inside/last_s laptime/inside/mean_s\n"
    document = load(tmp_path / "run")
    assert totals(document=document) == {"before": (1, 1000), "after": (1, 1000)}
    assert (document["end"]["code"], document["recording"]["cut_short"]) == (0, False)


@on_test_clock
def test_children_from_before_the_recording_are_said_to_be_missing(tmp_path):
    with multiprocessing.get_context("fork").Pool(2) as pool, laptime.record(tmp_path):
        pool.apply(spend, ("task", 1))
    assert "The sections of 2 of the job's children are missing" in str(laptime.load(tmp_path))


def test_load_names_what_is_wrong(tmp_path):
    with pytest.raises(FileNotFoundError):
        laptime.load(tmp_path / "missing")
    with pytest.raises(ValueError, match="not a laptime recording"):
        laptime.load(__file__)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")
@on_test_clock
def test_another_user_cannot_join(tmp_path, capfd):
    with laptime.record(tmp_path):
        if (child := os.fork()) == 0:
            os.setuid(65534)
            spend("foreign", 1)
            os._exit(0)
        os.waitpid(child, 0)
    assert load(tmp_path)["sections"] == []
    assert "Permission denied" in capfd.readouterr().err


def test_importing_loads_no_zlib(tmp_path):
    extension = Path(laptime._core.__file__).read_bytes()
    library = Path(laptime.get_library_dir(), "liblaptime.so.1").read_bytes()
    assert b"libz.so" not in extension + library


def test_a_child_goes_back_to_its_parent_s_recording(tmp_path):
    source = """
        import os, laptime
        if os.fork() == 0:
            with laptime.record(os.path.dirname(__file__) + "/own"):
                laptime.add("inside", 1)
            laptime.add("after", 1)
            os._exit(0)
        os.wait()
    """
    record_script(tmp_path, source)
    assert list(totals("worker", report(tmp_path / "run"))) == ["after"]
    assert list(totals("main", report(tmp_path / "own"))) == ["inside"]


def test_a_child_s_own_recording_leaves_its_earlier_totals(tmp_path):
    source = """
        import os, time, laptime
        if os.fork() == 0:
            laptime.add("before", 1)
            with laptime.record(os.path.dirname(__file__) + "/own"):
                laptime.add("inside", 1)
                time.sleep(1.5)
                os._exit(0)
        os.wait()
    """
    record_script(tmp_path, source)
    assert totals("worker", report(tmp_path / "run")) == {"before": (1, 1000)}


def test_a_report_that_cannot_be_read_does_not_raise(tmp_path, capfd):
    with laptime.record(tmp_path / "run", quiet=False, torch_steps=5):
        shutil.rmtree(tmp_path / "run")
    assert "there is no report" in capfd.readouterr().err


def test_a_profile_can_be_copied():
    profile = laptime.stats()
    assert copy.deepcopy({"profile": profile})["profile"].to_dict() == profile.to_dict()


def test_a_child_s_input_and_output_count_once(tmp_path):
    source = """
        import os, time
        if os.fork() == 0:
            time.sleep(0.5)
            os.write(os.open("/dev/null", os.O_WRONLY), bytes(10**8))
            time.sleep(0.5)
            os._exit(0)
        os.wait()
        time.sleep(0.3)
    """
    record_script(tmp_path, source)
    assert report(tmp_path / "run")["processes"][0]["written_bytes"] < 10**7


@pytest.mark.parametrize("exception", ["SystemExit(7)", "KeyboardInterrupt"])
@pytest.mark.parametrize(
    "begin",
    [
        "_core.on_first_step(stop); _core.found_begin('forward', _core.WORK_LEARNS)",
        "_core.listen_to_steps(stop, None); laptime.step().__enter__()",
    ],
)
def test_a_signal_handler_s_exit_gets_through_laptime_s_own_code(tmp_path, begin, exception):
    source = f"""
        import laptime, time
        from laptime import _core
        def stop(*_): raise {exception}
        try:
            {begin}
            for _ in range(100): time.sleep(0.01)
        except BaseException as error:
            print(repr(error))
    """
    assert run_script(tmp_path, source).stdout.startswith(exception)


def test_a_loop_runs_while_the_interpreter_shuts_down(tmp_path):
    source = """
        import laptime
        class Late:
            def __del__(self, items=laptime.loop("ab"), print=print):
                for item in items: print(item)
        late = Late()
    """
    result = run_script(tmp_path, source)
    assert (result.stdout, result.stderr) == ("a\nb\n", "")


def test_the_output_of_threads_that_have_ended_counts(tmp_path):
    source = """
        import os, threading, time
        file = os.open("/dev/null", os.O_WRONLY)
        for _ in range(10):
            thread = threading.Thread(target=os.write, args=[file, bytes(10**7)])
            thread.start()
            thread.join()
        time.sleep(1)
    """
    record_script(tmp_path, source)
    assert report(tmp_path / "run")["processes"][0]["written_bytes"] >= 10**8


def test_a_thread_s_exit_stays_in_that_thread(tmp_path):
    source = """
        import laptime, threading, time
        def stop(_): raise SystemExit
        def work():
            laptime.step().__enter__()
            for _ in range(100): time.sleep(0.01)
            print("went on")
        laptime._core.listen_to_steps(stop, None)
        thread = threading.Thread(target=work)
        thread.start()
        thread.join()
        print("main")
    """
    assert run_script(tmp_path, source).stdout == "main\n"

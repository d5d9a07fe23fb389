"""A hang is followed to its cause, and a job that still works is not called hung."""

import contextlib
import json
import subprocess
import sys
from functools import partial

import hang_cases as cases
import laptime
import pytest
from gpu_doubles import PRELUDE
from support import (
    LAPTIME,
    Job,
    eventually,
    job_environment,
    need_module,
    need_program,
    report,
    run,
    write_script,
)

THRESHOLD_S = 5
SOON = "--hang-after", "2"


def findings_in(path, kind):
    return [finding for finding in report(path)["findings"] if finding["kind"] == kind]


def hangs_in(path):
    return findings_in(path, "hang")


def started(stack, directory, source):
    directory.mkdir()
    return stack.enter_context(Job(directory, cases.START + source + cases.LOOP))


def test_each_hang_is_followed_to_its_cause(tmp_path):
    with contextlib.ExitStack() as stack:
        jobs = {name: started(stack, tmp_path / name, case[0]) for name, case in cases.HUNG.items()}
        for name, job in jobs.items():
            _, functions, diagnosis, words = cases.HUNG[name]
            assert job.hear() == "stopping"
            (hang,) = eventually(partial(hangs_in, job.run))
            assert words in hang["text"], name
            assert hang["function"] in functions, name
            assert (hang["diagnosis"], hang["steps"]) == (diagnosis, [20]), name
            assert report(job.run)["findings"][0]["kind"] == "hang"


def test_a_job_that_works_or_rests_is_not_hung(tmp_path):
    with contextlib.ExitStack() as stack:
        jobs = {name: started(stack, tmp_path / name, text) for name, text in cases.HEALTHY.items()}
        assert {job.hear() for job in jobs.values()} == {"stopping"}
        ends = {job: report(job.run)["wall_s"] + THRESHOLD_S + 2 for job in jobs.values()}
        eventually(lambda: all(report(job.run)["wall_s"] > end for job, end in ends.items()))
        assert [name for name, job in jobs.items() if hangs_in(job.run)] == []
        assert [name for name in jobs if (tmp_path / name / "stderr").read_text()] == []
        busy = {
            name: finding["function"]
            for name, job in jobs.items()
            for finding in findings_in(job.run, "unfinished_step")
        }
        assert busy == {"computing": "stop", "counting": "stop", "a search in a worker": "search"}


def job_on_gpu(stack, directory, doubles, source):
    directory.mkdir()
    prefix = "env", f"LD_LIBRARY_PATH={doubles}", "DOUBLE_SPINS=1"
    source = cases.START + PRELUDE + source + cases.LOOP
    return stack.enter_context(Job(directory, source, *SOON, prefix=prefix))


def test_one_wait_for_the_gpu_is_a_hang_but_many_are_not(tmp_path, gpu_doubles):
    stuck = "def stop(): launch('endless', 1e7); cuda.double_wait()"
    busy = "def stop():\n    while True: launch('gemm', 100); cuda.double_wait()"
    with contextlib.ExitStack() as stack:
        job = job_on_gpu(stack, tmp_path / "stuck", gpu_doubles, stuck)
        assert job.hear() == "stopping"
        (hang,) = eventually(partial(hangs_in, job.run))
    assert (hang["function"], hang["diagnosis"]) == ("stop", "stalled_gpu")
    with contextlib.ExitStack() as stack:
        job = job_on_gpu(stack, tmp_path / "busy", gpu_doubles, busy)
        assert job.hear() == "stopping"
        eventually(partial(findings_in, job.run, "unfinished_step"))
        assert hangs_in(job.run) == []


def test_it_is_said_once_and_taken_back(tmp_path):
    with contextlib.ExitStack() as stack:
        job = started(stack, tmp_path / "job", "def stop(): os.read(0, 1)\ndef after(): input()")
        errors = tmp_path / "job" / "stderr"
        eventually(lambda: "left running" in errors.read_text())
        end = report(job.run)["wall_s"] + 4
        eventually(lambda: report(job.run)["wall_s"] > end)
        job.tell()
        eventually(lambda: "that was no hang" in errors.read_text())
        job.tell()
        status, text = job.finish()
    assert (status, text.count("The job hangs in step 20"), text.count("no hang")) == (0, 1, 1)
    assert hangs_in(job.run) == []


def test_the_rank_that_is_missing_is_blamed_also_after_a_kill(tmp_path):
    need_module("torch")
    script = write_script(tmp_path, cases.DDP, "rank.py")
    launcher = f"""
        import os, subprocess, time
        ranks = [
            subprocess.Popen(
                {[sys.executable, str(script), str(tmp_path)]},
                env=os.environ | {{"RANK": rank, "WORLD_SIZE": "2", "GLOO_SOCKET_IFNAME": "lo"}},
            )
            for rank in "01"
        ]
        print("started")
        input()
        for rank in ranks: rank.kill()
        time.sleep(1)
    """
    with Job(tmp_path, launcher) as job:
        job.hear()
        eventually(lambda: list(job.run.glob("*.seg")))
        (live,) = eventually(lambda: hangs_in(job.run), seconds=120)
        job.tell()
        job.finish()
    (killed,) = hangs_in(job.run)
    for hang in (live, killed):
        assert (hang["rank"], hang["function"]) == (1, "wait_for_file")
        assert "Rank 0 waits for the other ranks in <module>" in hang["text"]
        assert (
            "Rank 1 never entered DDP's all_reduce, the job's collective number 41" in hang["text"]
        )
    threads = json.loads(run(LAPTIME, "dump", job.run, "--json", "--rank", "1").stdout)
    assert [thread["frames"][0]["name"] for thread in threads] == ["wait_for_file"]


def hang_of_ranks(tmp_path, *command, **variables):
    options = ["run", "-q", "-o", tmp_path / "run", *SOON]
    with subprocess.Popen(
        [LAPTIME, *options, *command],
        env=job_environment(**variables),
        stdin=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    ) as job:
        try:
            eventually(lambda: list((tmp_path / "run").glob("*.seg")))
            (hang,) = eventually(
                lambda: [h for h in hangs_in(tmp_path / "run") if h["steps"] == [20]]
            )
        finally:
            job.terminate()
    return hang


@pytest.mark.parametrize("linking", ["-Wl,-z,lazy", "-Wl,-z,now"])
def test_a_native_rank_that_stays_away_from_mpi(tmp_path, linking):
    need_program("mpicc.mpich", "mpirun.mpich")
    library = laptime.get_library_dir()
    flags = [f"-I{laptime.get_include()}", f"-L{library}", "-llaptime", f"-Wl,-rpath,{library}"]
    source = write_script(tmp_path, cases.MPI_IN_C, "sim.c")
    run("mpicc.mpich", source, linking, "-o", tmp_path / "sim", *flags)
    hang = hang_of_ranks(
        tmp_path, "mpirun.mpich", "-iface", "lo", "-n", "2", tmp_path / "sim", UCX_TLS="self,sm"
    )
    assert (hang["rank"], hang["diagnosis"]) == (1, "rank_absent")
    assert "Rank 1 never entered MPI_Allreduce, the job's collective number 41" in hang["text"]


def test_ranks_that_call_other_collectives_through_mpi4py(tmp_path):
    need_program("mpirun.openmpi")
    need_module("mpi4py")
    launcher = [
        "mpirun.openmpi",
        "--allow-run-as-root",
        "--oversubscribe",
        "--mca",
        "btl",
        "self,vader",
        "--mca",
        "oob_tcp_if_include",
        "lo",
        "-n",
        "2",
    ]
    script = write_script(tmp_path, cases.MPI_IN_PYTHON)
    hang = hang_of_ranks(tmp_path, *launcher, sys.executable, script, MPI4PY_MPIABI="openmpi")
    assert hang["diagnosis"] == "collective_mismatch"
    assert "collective number 21 is MPI_" in hang["text"]
    assert all(
        words in hang["text"] for words in ("MPI_Barrier in rank 1", "MPI_Allreduce in rank 0")
    )


def test_it_is_said_under_record_too(tmp_path):
    source = (
        cases.START
        + f"""
laptime.record({str(tmp_path / "run")!r}, hang_after=1)
def stop(): os.read(0, 1)
def after():
    for _ in laptime.loop(range(9), "train"): pass
    input()
"""
    )
    errors = tmp_path / "stderr"
    command = [sys.executable, write_script(tmp_path, source + cases.LOOP)]
    with (
        errors.open("a") as file,
        subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=file,
            env=job_environment(),
            bufsize=0,
        ) as job,
    ):
        eventually(lambda: "left running" in errors.read_text())
        job.stdin.write(b"x")
        eventually(lambda: "that was no hang" in errors.read_text())
        job.stdin.write(b"\n")
    assert errors.read_text().count("The job hangs in step 20") == 1


def test_a_longer_threshold_holds_it_back(tmp_path):
    with Job(
        tmp_path, cases.START + "def stop(): never.wait()" + cases.LOOP, "--hang-after", "600"
    ) as job:
        assert job.hear() == "stopping"
        end = report(job.run)["wall_s"] + THRESHOLD_S + 2
        eventually(lambda: report(job.run)["wall_s"] > end)
        assert (hangs_in(job.run), (tmp_path / "stderr").read_text()) == ([], "")


def test_a_dead_workers_last_stack_survives_thinning(tmp_path):
    source = cases.START + cases.HUNG["a pool's worker that was killed"][0] + cases.LOOP
    options = "--max-size", "400kB", "--rate", "10000"
    with Job(tmp_path, source, *options) as job:
        assert job.hear() == "stopping"
        eventually(lambda: hangs_in(job.run))
        # The limit has room for 32 segments.
        last = int(max(job.run.glob("*.seg")).stem[-8:]) + 32
        eventually(lambda: int(max(job.run.glob("*.seg")).stem[-8:]) > last)
        assert [hang["function"] for hang in hangs_in(job.run)] == ["task"]

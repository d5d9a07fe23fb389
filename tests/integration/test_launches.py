"""Under a scheduler or launcher a job always starts, and one launch is one run."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import LAPTIME, eventually, loops, record_script, report, run, write_script

TRAIN = """
    import os, sys, laptime
    for _ in laptime.loop(range(int(sys.argv[1])), "train"):
        pass
"""

ALLOCATIONS = {
    "sbatch": {"SLURM_JOB_ID": "7", "SLURM_PROCID": "0", "SLURM_NTASKS": "4"},
    "srun, one task": {
        "SLURM_JOB_ID": "7",
        "SLURM_STEP_ID": "0",
        "SLURM_PROCID": "0",
        "SLURM_STEP_NUM_TASKS": "1",
    },
    "PBS": {"PBS_JOBID": "7.server"},
    "LSF": {"LSB_JOBID": "7", "LSB_JOBINDEX": "0"},
    "Kubernetes": {"KUBERNETES_SERVICE_HOST": "127.0.0.1"},
    "torchrun, one rank": {"TORCHELASTIC_RUN_ID": "none", "RANK": "0", "WORLD_SIZE": "1"},
}

MASTER = {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "29500"}
STEP = {"SLURM_JOB_ID": "7", "SLURM_STEP_ID": "0", "SLURM_STEP_NUM_TASKS": "2"}

# The variable that holds the rank, and those that are the same in each.
LAUNCHERS = {
    "srun": ("SLURM_PROCID", STEP),
    "srun, with a rank copied": ("RANK", {**STEP, "WORLD_SIZE": "2"}),
    "torchrun": ("RANK", {"TORCHELASTIC_RUN_ID": "none", **MASTER}),
    "torch's variables": ("RANK", MASTER),
    "Open MPI": ("OMPI_COMM_WORLD_RANK", {"OMPI_COMM_WORLD_SIZE": "2", "PMIX_NAMESPACE": "a@1"}),
    "MPICH under PBS": ("PMI_RANK", {"PMI_SIZE": "2", "PBS_JOBID": "7.server"}),
    "PALS": ("PALS_RANKID", {"PALS_APID": "a1", "PBS_JOBID": "7.server"}),
    "jsrun": ("JSM_NAMESPACE_RANK", {"JSM_NAMESPACE_SIZE": "2", "LSB_JOBID": "7"}),
}


def runs_in(directory):
    """The steps and ranks of each recording."""
    documents = map(report, {segment.parent for segment in directory.rglob("*.seg")})
    return sorted((loops(d)["train"]["steps"], d.get("ranks", {}).get("count")) for d in documents)


def at_once(directory, options, jobs):
    """Each job is its steps and its variables."""
    write_script(directory, TRAIN)

    def start(job):
        return run(LAPTIME, "run", *options, "job.py", job[0], cwd=directory, env=job[1])

    with ThreadPoolExecutor(len(jobs)) as pool:
        return list(pool.map(start, jobs))


@pytest.mark.parametrize("options", [[], ["-o", "runs/first"]])
@pytest.mark.parametrize("name", ALLOCATIONS)
def test_a_sweep_and_a_later_job_each_get_a_run(tmp_path, name, options):
    at_once(tmp_path, options, [(steps, ALLOCATIONS[name]) for steps in (1, 2, 3, 4)])
    at_once(tmp_path, options, [(5, ALLOCATIONS[name])])
    assert [steps for steps, _ in runs_in(tmp_path)] == [1, 2, 3, 4, 5]
    if options:
        assert report(tmp_path / "runs/first")["notices"] == [
            "5 runs were sent to this directory. The others are within it, up to run-5.lap."
        ]


@pytest.mark.parametrize("options", [[], ["-o", "run"]])
@pytest.mark.parametrize("name", LAUNCHERS)
def test_the_ranks_of_one_launch_make_one_run(tmp_path, name, options):
    rank, shared = LAUNCHERS[name]
    at_once(tmp_path, options, [(10, {**shared, rank: each}) for each in "01"])
    for each in "10":  # the same ids again, and one rank ends before the other begins
        at_once(tmp_path, options, [(20, {**shared, rank: each})])
    assert runs_in(tmp_path) == [(10, 2), (20, 2)]


@pytest.mark.parametrize(
    "change", [{"SLURM_STEP_ID": "1"}, {"SLURM_JOB_ID": "8"}, {"SLURM_RESTART_COUNT": "1"}]
)
def test_a_rank_does_not_fill_a_gap_in_another_launch(tmp_path, change):
    at_once(tmp_path, ["-o", "run"], [(10, {**STEP, "SLURM_PROCID": "0"})])
    at_once(tmp_path, ["-o", "run"], [(20, {**STEP, "SLURM_PROCID": "1", **change})])
    assert runs_in(tmp_path) == [(10, 1), (20, 1)]


def test_a_later_launch_on_the_same_port_does_not_fill_a_gap(tmp_path):
    at_once(tmp_path, ["-o", "run"], [(10, {**MASTER, "RANK": "0"})])
    time.sleep(0.05)  # a process's start is known to a hundredth of a second
    launcher = f"'{LAPTIME}' run -o run job.py 20; true"
    run("sh", "-c", launcher, cwd=tmp_path, env={**MASTER, "RANK": "1"})
    at_once(tmp_path, ["-o", "run"], [(30, {**MASTER, "RANK": "2", "WORLD_SIZE": "4"})])
    assert runs_in(tmp_path) == [(10, 1), (20, 1), (30, 1)]


def test_a_rank_that_overwrites_follows_one_that_could_not(tmp_path):
    rank = [{**STEP, "SLURM_PROCID": each} for each in "01"]
    at_once(tmp_path, ["-o", "run"], [(10, each) for each in rank])
    at_once(tmp_path, ["-o", "run"], [(20, rank[0])])
    at_once(tmp_path, ["-o", "run", "--overwrite"], [(20, rank[1])])
    assert runs_in(tmp_path) == [(10, 2), (20, 2)]


def test_ranks_that_overwrite_spare_each_other(tmp_path):
    at_once(tmp_path, ["-o", "run"], [(5, {})])
    for rank in "01":
        at_once(tmp_path, ["-o", "run", "--overwrite"], [(10, {**STEP, "SLURM_PROCID": rank})])
    assert runs_in(tmp_path) == [(10, 2)]


def test_a_requeued_job_that_records_itself_goes_on(tmp_path):
    script = write_script(tmp_path, "import laptime; print(laptime.record('run').path)")
    paths = [run(sys.executable, script, cwd=tmp_path, env=ALLOCATIONS["PBS"]).stdout for _ in "12"]
    assert paths == [f"{tmp_path}/run\n", f"{tmp_path}/run/run-2.lap\n"]


def shell(directory, text, *options, **more):
    command = ("sh", "-c", text.replace("python", sys.executable))
    return run(LAPTIME, "run", "-o", "run", *options, *command, cwd=directory, **more)


@pytest.mark.parametrize(
    "retry", ["until python job.py; do :; done", "python job.py || python job.py --resume; true"]
)
def test_a_job_that_is_started_again_after_failing_is_another_attempt(tmp_path, retry):
    source = """
        import os, time, laptime
        def processes(): return laptime.load("run").to_dict()["processes"]
        is_first = not os.path.exists("failed")
        for step in laptime.loop(range(50), "train"):
            while step == 1 and not any(p["pid"] == os.getpid() for p in processes()):
                pass
            if is_first and step == 30:
                open("failed", "w").close()
                os._exit(1)
    """
    write_script(tmp_path, source)
    stderr = shell(tmp_path, retry).stderr
    assert "The job was started 2 times, and this is attempt 2." in stderr
    choices = ([], ["--attempt", 1], ["--attempt", 2])
    steps = [loops(report(tmp_path / "run", *each))["train"]["steps"] for each in choices]
    assert steps == [50, 30, 50]
    refused = run(LAPTIME, "report", tmp_path / "run", "--attempt", 3, status=2)
    assert "there is no attempt 3; the last is 2" in refused.stderr


@pytest.mark.parametrize(
    "launch",
    [
        "nohup python job.py >log 2>&1 &",
        "(sleep 0.5; setsid python job.py) >log 2>&1 &",
        "python -c 'import laptime; laptime.add(\"prepare\", 1)'; python job.py >log 2>&1 &",
    ],
)
def test_the_recording_goes_on_with_a_job_that_outlives_its_launcher(tmp_path, launch):
    source = """
        import os, time, laptime
        for step in laptime.loop(range(20), "train"):
            while step == 10 and not os.path.exists("go"):
                time.sleep(0.01)
    """
    write_script(tmp_path, source)
    try:
        stderr = shell(tmp_path, launch, timeout=60).stderr
        assert "the recording goes on" in stderr
        assert report(tmp_path / "run")["end"]["state"] == "running"
    finally:
        (tmp_path / "go").touch()
    eventually(lambda: report(tmp_path / "run")["end"]["state"] == "exited")
    (loop,) = report(tmp_path / "run")["loops"]
    assert (loop["steps"], loop["role"]) == (20, "main")


@pytest.mark.parametrize("launch", ["exec python job.py", "python job.py; true"])
def test_a_daemon_that_the_job_leaves_does_not_hold_the_recording(tmp_path, launch):
    source = """
        import subprocess, sys, laptime
        wait = "import os, time; open('up', 'w')\\nwhile not os.path.exists('go'): time.sleep(.05)"
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        subprocess.Popen([sys.executable, "-c", wait], **quiet)
        while not __import__("os").path.exists("up"):
            with laptime.step("train"):
                pass
    """
    write_script(tmp_path, source)
    try:
        assert "goes on" not in shell(tmp_path, launch).stderr
        assert report(tmp_path / "run")["end"]["state"] == "exited"
    finally:
        (tmp_path / "go").touch()


def test_a_job_that_times_its_set_up_and_then_goes_to_the_background(tmp_path):
    source = """
        import os, time, laptime
        laptime.add("set up", 1)
        if os.fork() == 0:
            time.sleep(0.1)
            for _ in laptime.loop(range(30), "train"):
                pass
    """
    record_script(tmp_path, source)
    eventually(lambda: loops(report(tmp_path / "run")).get("train", {}).get("steps") == 30)


def test_ranks_that_a_daemon_starts_for_a_batch_script_are_main(tmp_path):
    source = """
        import os, time, laptime
        for _ in laptime.loop(range(20), "train"):
            open(os.environ["SLURM_PROCID"], "w").close()
            while not os.path.exists("0"):
                time.sleep(0.01)
    """
    write_script(tmp_path, source)
    task = "(SLURM_STEP_NUM_TASKS=2 SLURM_PROCID={} python job.py &)"
    script = f"{task.format(1)}; until [ -e 1 ]; do sleep 0.05; done; {task.format(0)}"
    shell(tmp_path, script + "; until [ -e 0 ]; do sleep 0.05; done", env=ALLOCATIONS["sbatch"])
    eventually(lambda: report(tmp_path / "run")["end"]["state"] == "exited")
    assert [(loop["role"], loop["steps"]) for loop in report(tmp_path / "run")["loops"]] == [
        ("main", 20)
    ]


def test_a_process_that_cannot_reach_the_recorder_is_said_to_be_missing(tmp_path):
    write_script(
        tmp_path, "import time, laptime\nfor _ in laptime.loop(range(200)): time.sleep(0.01)"
    )
    shell(tmp_path, "env -i python job.py")
    (notice,) = report(tmp_path / "run")["notices"]
    assert "missing: they had another environment" in notice


def test_the_address_of_a_recorder_that_has_gone_is_ignored(tmp_path):
    source = "import os; print(os.environ['LAPTIME_RECORDER'], os.environ['LAPTIME_SAMPLING'])"
    address, sampling = record_script(tmp_path, source).stdout.split()
    stale = {"LAPTIME_RECORDER": address, "LAPTIME_SAMPLING": sampling}
    script = write_script(tmp_path, TRAIN)
    assert "train: 7 steps" in run(sys.executable, script, 7, env=stale).stderr
    run(sys.executable, script, 7, env={**stale, "LAPTIME_RECORD": str(tmp_path / "later")})
    assert loops(report(tmp_path / "later"))["train"]["steps"] == 7

"""What only a real GPU can show. `make test-gpu` runs it, and it prints its figures."""

import statistics
import sys
from pathlib import Path

import pytest
from support import LAPTIME, report, run, sections, warnings_in

JOB = Path(__file__).with_name("job.py")


@pytest.fixture(scope="module", autouse=True)
def _gpu():
    code = "import torch; print(torch.cuda.get_device_name())"
    result = run(sys.executable, "-c", code, status=None)
    assert result.returncode == 0, "these tests need an NVIDIA GPU, and a torch that can use it"
    print("\n" + result.stdout)


def record(directory, option, *arguments):
    result = run(LAPTIME, "run", "-o", directory / "run", "--overwrite", option, JOB, *arguments)
    assert warnings_in(result.stderr) == []
    return result.stdout.strip(), report(directory / "run")


@pytest.fixture(scope="module")
def profilers_seconds(tmp_path_factory):
    trace = tmp_path_factory.mktemp("profiler") / "trace.json"
    run(sys.executable, JOB, "profiler", trace)
    return report(trace)["gpu"]["busy_s"]


@pytest.mark.parametrize("mode", ["trace", "events"])
def test_gpu_time_agrees_with_torch_profiler(tmp_path, profilers_seconds, mode):
    document = record(tmp_path, f"--gpu={mode}", "train")[1]
    rows = sections(document=document)
    print(f"{mode} / torch.profiler: {rows['train']['gpu_s'] / profilers_seconds:.4f}")
    assert rows["train"]["gpu_s"] == pytest.approx(profilers_seconds, rel=0.02)
    assert rows["train/backward"]["gpu_s"] > rows["train/forward"]["gpu_s"] > 0
    assert document["gpu"]["lost"] == 0


def test_torch_steps_bring_kernels(tmp_path, profilers_seconds):
    rows = sections(document=record(tmp_path, "--torch-steps=50,60:blocking", "train")[1])
    assert rows["train"]["gpu_s"] == pytest.approx(profilers_seconds / 100, rel=0.1)
    assert rows["train/backward"]["gpu_s"] > rows["train/forward"]["gpu_s"] > 0


@pytest.mark.parametrize("mode", ["trace", "events"])
def test_graph_capture(tmp_path, mode):
    is_right, document = record(tmp_path, f"--gpu={mode}", "capture")
    assert is_right == "True"
    assert sections(document=document)["replay"]["gpu_s"] > 0
    assert document["gpu"]["graph_launches"] == (10 if mode == "trace" else None)


@pytest.mark.parametrize(("mode", "limit"), [("events", 1.01), ("trace", 1.03)])
def test_overhead(tmp_path, mode, limit):
    ratios = []
    for _ in range(3):
        plain = float(run(sys.executable, JOB, "train").stdout)
        ratios.append(float(record(tmp_path, f"--gpu={mode}", "train")[0]) / plain)
    print(f"{mode} / no profiler: {statistics.median(ratios):.4f}")
    assert statistics.median(ratios) < limit

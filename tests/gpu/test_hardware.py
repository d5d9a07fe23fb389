"""What only a real GPU can show. `make test-gpu` runs it, and it prints its figures."""

import json
import sys
from pathlib import Path

import pytest
from support import (
    LAPTIME,
    need_module,
    need_program,
    report,
    run,
    sections,
    warnings_in,
    write_script,
)

JOB = Path(__file__).with_name("job.py")
MODES = ["trace", "events"]


@pytest.fixture(scope="module", autouse=True)
def _gpu():
    code = "import torch; print(torch.cuda.get_device_name(), 'with torch', torch.__version__)"
    result = run(sys.executable, "-c", code, status=None)
    assert result.returncode == 0, "these tests need an NVIDIA GPU, and a torch that can use it"
    print("\n" + result.stdout)


@pytest.fixture
def record(tmp_path):
    def record(*words, warnings=0):
        result = run(LAPTIME, "run", "-o", tmp_path / "run", *words, timeout=90)
        assert len(warnings_in(result.stderr)) == warnings, result.stderr
        (tmp_path / "stderr").write_text(result.stderr)
        return result.stdout.strip(), report(tmp_path / "run")

    return record


def kernels_in(trace):
    """It is read here and not by laptime, which may have been built without its JSON parser."""
    events = json.loads(trace.read_text())["traceEvents"]
    work = [event for event in events if event.get("cat") in ("kernel", "gpu_memcpy", "gpu_memset")]
    kernels = sum(event["cat"] == "kernel" for event in work)
    return {"kernels": kernels, "busy_s": sum(event["dur"] for event in work) / 1e6}


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    """What torch.profiler sees of the loop "train"."""
    trace = tmp_path_factory.mktemp("profiler") / "trace.json"
    run(sys.executable, JOB, "train", trace)
    return kernels_in(trace)


def check_training(document, reference, label, role="main"):
    rows = sections(role, document)
    print(f"\n{label} / torch.profiler: {rows['train']['gpu_s'] / reference['busy_s']:.4f}")
    assert rows["train"]["gpu_s"] == pytest.approx(reference["busy_s"], rel=0.02)
    assert rows["train/backward"]["gpu_s"] > rows["train/forward"]["gpu_s"] > 0
    assert document["gpu"]["lost"] == 0


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("job", ["train", "on_side_stream"])
def test_gpu_time_agrees_with_torch_profiler(record, reference, mode, job):
    check_training(record(f"--gpu={mode}", JOB, job)[1], reference, f"{mode}, {job}")


@pytest.mark.parametrize("mode", MODES)
def test_a_rank_that_is_forked_before_cuda_starts(record, reference, mode):
    document = record(f"--gpu={mode}", JOB, "fork_first")[1]
    (role,) = {row["role"] for row in document["sections"] if row["path"] == ["train"]}
    check_training(document, reference, f"{mode}, forked", role)


def test_torch_steps_bring_kernels(record, reference):
    rows = sections(document=record("--torch-steps=50,60:blocking", JOB, "train")[1])
    print(f"\n--torch-steps / torch.profiler: {50 * rows['train']['gpu_s'] / reference['busy_s']}")
    assert rows["train"]["gpu_s"] == pytest.approx(reference["busy_s"] / 50, rel=0.1)
    assert rows["train/backward"]["gpu_s"] > rows["train/forward"]["gpu_s"] > 0


@pytest.mark.parametrize("mode", MODES)
def test_graph_capture(record, mode):
    is_right, document = record(f"--gpu={mode}", JOB, "capture")
    assert is_right == "True"
    assert sections(document=document)["replay"]["gpu_s"] > 0
    assert document["gpu"]["graph_launches"] == (10 if mode == "trace" else None)


def test_a_graph_that_was_built_before_the_traced_steps(record):
    gpu = record("--gpu=trace", "--gpu-steps=5:8", "--loop=replay", JOB, "capture")[1]["gpu"]
    assert (gpu["graph_launches"], gpu["lost"]) == (3, 0)
    assert gpu["kernels"] >= 3 * 2 * 16


@pytest.fixture(scope="module")
def output_alone():
    return run(sys.executable, JOB, "unmodified", env={"LAPTIME": "0"}).stdout.strip()


@pytest.mark.parametrize("option", ["--rate=100", "--native", "--gpu=events", "--gpu=trace"])
def test_the_job_trains_the_same_weights(record, output_alone, option):
    output, document = record(option, JOB, "unmodified")
    assert output == output_alone
    assert document["loops"][0]["steps"] == 20
    if option == "--gpu=trace":
        (finding,) = [each for each in document["findings"] if each["kind"] == "gpu_wait"]
        assert finding["launched_by"] == ["train", "backward"]


def test_by_default_the_wait_is_a_section_and_no_line_is_blamed(record):
    document = record(JOB, "unmodified")[1]
    rows = sections(document=document)
    wait_s = sum(
        row["total_s"]
        for path, row in rows.items()
        if path.startswith("train") and path.endswith("[gpu wait]")
    )
    print(f"\n[gpu wait] / the loop: {wait_s / rows['train']['total_s']:.2f}")
    assert wait_s > 0
    assert "hotspot" not in [each["kind"] for each in document["findings"]]
    process = document["processes"][0]
    print({key: value for key, value in process.items() if key.startswith("gpu_")})
    assert process["gpu_reserved_bytes"] >= process["gpu_allocated_bytes"] > 100e6
    assert 100 < process["gpu_clock_mhz"] < 5000
    assert 0 <= process["gpu_busy_s"] <= document["wall_s"]


def test_running_out_of_device_memory(tmp_path):
    run(LAPTIME, "run", "-o", tmp_path / "run", JOB, "leak", status=1, timeout=90)
    first = report(tmp_path / "run")["findings"][0]
    assert (first["kind"], first["diagnosis"]) == ("out_of_memory", "gpu_leak")


def test_trace_gives_way_to_the_jobs_own_profiler(record, reference, tmp_path):
    record("--gpu=trace", JOB, "train", tmp_path / "own.json", warnings=1)
    assert kernels_in(tmp_path / "own.json")["kernels"] == reference["kernels"]


PRODUCTS = {
    "cupy": """
        import cupy, laptime
        matrix = cupy.ones((2048, 2048), "float32")
        for _ in laptime.loop(range(20), "solve"):
            (matrix @ matrix).sum().item()
    """,
    "jax": """
        import jax, laptime
        matrix = jax.numpy.ones((2048, 2048))
        for _ in laptime.loop(range(20), "solve"):
            (matrix @ matrix).sum().item()
    """,
}


@pytest.mark.parametrize("library", PRODUCTS)
def test_trace_of_other_libraries(record, tmp_path, library):
    need_module(library)
    record("--gpu=trace", write_script(tmp_path, PRODUCTS[library]))
    step = report(tmp_path / "run", "--step", 10)
    assert step["gpu"]["kernels"] >= 2
    assert sections(document=step)["solve"]["gpu_s"] > 10e-6


def test_trace_of_a_cuda_program(record, tmp_path):
    """Each kernel lasts 1 ms by the GPU's own clock."""
    need_program("nvcc")
    source = """
        __device__ long long now() {
            long long ns;
            asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(ns));
            return ns;
        }
        __global__ void spin() { for (long long end = now() + 1000000; now() < end;) {} }
        int main() {
            for (int i = 0; i < 200; i++) spin<<<1, 1>>>();
            return cudaDeviceSynchronize();
        }
    """
    run("nvcc", write_script(tmp_path, source, "job.cu"), "-o", tmp_path / "job")
    gpu = record("--gpu=trace", tmp_path / "job")[1]["gpu"]
    print(f"\ntrace / the GPU's own clock: {gpu['busy_s'] / 0.2:.4f}")
    assert (gpu["kernels"], gpu["top_kernels"][0]["name"]) == (200, "spin")
    assert gpu["busy_s"] == pytest.approx(0.2, rel=0.02)

"""A job that uses CUDA, with no GPU mode on: its waits, its device's memory, and its clock."""

import csv

import pytest
from exports import export
from gpu_doubles import ALLOCATOR, NVIDIA, PRELUDE
from sampling import compile_c
from support import LAPTIME, need_module, record_script, report, run, run_script, sections


def test_waits_are_a_section_and_no_finding_blames_their_line(record_on_gpu):
    source = """
        def log(): cuda.double_wait()
        def batches():
            for batch in range(60):
                cuda.double_wait()  # as a copy to the device does
                yield batch
        for step in loop(batches(), "train"):
            with section("forward"): launch("gemm", 10)
            log()
            launch("update", 10)
    """
    result, document = record_on_gpu(source, DOUBLE_SPINS="1")
    rows = sections(document=document)
    assert rows["train/[gpu wait]"]["calls"] == rows["train/data/[gpu wait]"]["calls"] == 60
    assert [each for each in document["findings"] if each["function"] == "log"] == []
    assert {"input_bound", "hotspot"} & {each["kind"] for each in document["findings"]} == set()
    assert "--gpu=trace" in result.stderr
    assert document["gpu"] is None


def test_with_no_recorder_the_summary_says_whose_times_they_are(tmp_path, gpu_doubles):
    result = run_script(tmp_path, PRELUDE + "train(2)", env={"LD_LIBRARY_PATH": str(gpu_doubles)})
    assert "its times are the host's" in " ".join(result.stderr.split())


@pytest.mark.parametrize("language", ["library", "program"])
def test_calls_into_the_real_runtime(tmp_path, language):
    """With no driver they fail at once, but are bound as they are on a GPU."""
    need_module("nvidia")
    source = """
        #include <cuda_runtime_api.h>
        #include <stdio.h>
        __attribute__((noinline)) void step(void) {
            char host[4];
            int results[] = {cudaStreamSynchronize(0), cudaDeviceSynchronize(),
                             cudaMemcpyAsync(host, host, 4, cudaMemcpyDeviceToHost, 0),
                             cudaMemcpyAsync(host, host, 4, cudaMemcpyHostToDevice, 0)};
            for (int i = 0; i < 4; i++) printf("%d ", results[i]);
        }
        int main(void) { for (int i = 0; i < 5; i++) step(); }
    """
    flags = [
        f"-I{NVIDIA}/include",
        "-Wl,--no-as-needed",
        NVIDIA / "lib/libcudart.so.13",
        f"-Wl,-rpath,{NVIDIA}/lib",
    ]
    program = compile_c(tmp_path, source, *flags)
    if language == "program":
        result = run(LAPTIME, "run", "-o", tmp_path / "run", "--step-function=step", program)
    else:
        library = compile_c(tmp_path, source, "-shared", "-fPIC", *flags, name="library.so")
        script = f"import ctypes; solver = ctypes.CDLL('{library}'); import laptime\n"
        result = record_script(
            tmp_path, script + "for _ in laptime.loop(range(5), 'step'): solver.step()"
        )
    assert result.stdout == run(program).stdout
    assert sections(document=report(tmp_path / "run"))["step/[gpu wait]"]["calls"] == 15


@pytest.mark.parametrize("leak", [0, 10])
@pytest.mark.parametrize("fails", [False, True])
def test_device_memory(record_on_gpu, leak, fails):
    source = f"""
for step in loop(range(400), "train"):
    hold(2000 + {leak} * step, device=1, retries=step // 300)
    time.sleep(0.005)
    if {fails} and step == 399: raise RuntimeError("CUDA out of memory. Tried to allocate 2.00 GiB")
"""
    findings = record_on_gpu(ALLOCATOR + source, status=int(fails))[1]["findings"]
    found = [each for each in findings if "memory" in each["kind"]]
    kinds = ["out_of_memory"] if fails else ["memory_growth"] * bool(leak)
    assert [(each["kind"], each["diagnosis"]) for each in found] == [
        (kind, "gpu_leak" if leak else None) for kind in kinds
    ]
    for each in found:
        assert "try again 1 time" in each["text"]
        assert ("memory on its GPU" if fails else "they fill its 8.00 GB by step") in each["text"]
        assert ("call backward() on each" in each["advice"]) == bool(leak)
        assert (".detach().cpu()" in each["advice"]) == bool(leak)


def test_the_clock_and_why_it_is_held_down_are_series(record_on_gpu, tmp_path):
    source = """
        for step in loop(range(400), "train"):
            if step == 200: open(os.environ["DOUBLE_HOT"], "w").close()
            launch("gemm", 10)
            cuda.double_wait()
    """
    document = record_on_gpu(source, DOUBLE_HOT=str(tmp_path / "hot"))[1]
    with export(tmp_path / "run", tmp_path / "a.csv", "--usage").open() as file:
        rows = list(csv.DictReader(file))
    assert {row["gpu_clock_mhz"] for row in rows} - {"", "0"} == {"1980", "600"}
    assert sum(float(row["gpu_heat_throttled_s"] or 0) for row in rows[:150]) == 0
    process = document["processes"][0]
    assert min(process["gpu_heat_throttled_s"], process["gpu_power_throttled_s"]) > 0
    assert process["gpu_busy_s"] == pytest.approx(process["gpu_heat_throttled_s"], abs=1e-4)

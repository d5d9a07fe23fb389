"""Importing GPU traces: real ones, and made-up ones for exact figures."""

import json
import shutil
import sqlite3

import laptime
import pytest
from support import LAPTIME, loops, report, run, sections, shared_file, write_script

REAL = [
    "a100-alexnet.json.gz",
    "a100-sync.json.gz",
    "ddp-rank0.json.gz",
    "ddp-rank1.json.gz",
    "h100-nsight.sqlite",
    "mi250-rocm.json.gz",
]


def real(name):
    return shared_file(f"gpu-traces/{name}")


def expected(name):
    return json.loads(real("expected.json").read_text())[name]


@pytest.mark.parametrize("name", REAL)
def test_totals_of_real_traces(name):
    wanted = expected(name)
    by_step = wanted.pop("kernel_s_by_step", {})
    document = report(real(name))
    assert {key: document["gpu"][key] for key in wanted} == pytest.approx(wanted, abs=2e-9)
    assert laptime.load(real(name)).to_dict()["gpu"] == document["gpu"]
    assert sum(row["steps"] for row in document["loops"]) == len(by_step)
    for step, seconds in by_step.items():
        assert report(real(name), "--step", step)["gpu"]["kernel_s"] == pytest.approx(
            seconds, abs=2e-9
        )
    assert "launched by" in run(LAPTIME, "report", real(name)).stdout


def test_a_folder_of_ranks(tmp_path):
    for name in ("ddp-rank1.json.gz", "ddp-rank0.json.gz"):
        shutil.copy(real(name), tmp_path)
    (tmp_path / "config.json").write_text("{}")
    document = report(tmp_path)
    assert (document["ranks"]["count"], document["ranks"]["expected"]) == (2, 128)
    assert (loops(document)["ProfilerStep"]["steps"], document["gpu"]["kernels"]) == (2, 1129)
    assert document["notices"] == ["'config.json' is no trace, and is left out."]
    for rank in range(2):
        busy_s = report(tmp_path, "--rank", rank)["gpu"]["busy_s"]
        assert busy_s == pytest.approx(expected(f"ddp-rank{rank}.json.gz")["busy_s"])


def test_a_wait_for_copies_is_not_a_second_finding():
    findings = report(real("h100-nsight.sqlite"))["findings"]
    assert [each["kind"] for each in findings] == ["copy_bound"]


def test_an_idle_share_says_of_which_time_it_is():
    (finding,) = report(real("a100-alexnet.json.gz"))["findings"]
    assert "idle for 99% of the time from its first work to its last" in finding["text"]


def test_nvtx_ranges_lose_their_numbers():
    document = report(real("h100-nsight.sqlite"))
    names = {row["path"][-1] for row in document["sections"]}
    assert "aten::linear" in names
    assert not any("op_id" in name for name in names)
    assert "cudaLaunchKernel" in {row["name"] for row in document["functions"]}


class Trace:
    """As torch.profiler writes one. Times are in microseconds."""

    def __init__(self):
        self.events = []

    def host(self, name, start, length, category="user_annotation", thread=1, **args):
        event = {"ph": "X", "cat": category, "name": name, "pid": 1, "tid": thread}
        self.events.append({**event, "ts": start, "dur": length, "args": args})

    def launch(self, at, name, start, length, thread=1, stream=7, call="cudaLaunchKernel", took=2):
        key = len(self.events)
        self.host(call, at, took, "cuda_runtime", thread, correlation=key)
        self.run(key, name, start, length, stream)
        return key

    def run(self, key, name, start, length, stream=7):
        category = "gpu_memcpy" if name.startswith("Memcpy") else "kernel"
        self.host(
            name,
            start,
            length,
            category,
            stream,
            correlation=key,
            device=0,
            stream=stream,
            bytes=1000,
        )
        self.events[-1]["pid"] = 0

    def steps(self, length):
        for step in range(10):
            self.host(f"ProfilerStep#{step}", step * length, length)
            yield step * length

    def save(self, directory):
        (directory / "trace.json").write_text(json.dumps({"traceEvents": self.events[::-1]}))
        return directory / "trace.json"


def only_finding(trace, directory):
    (finding,) = report(trace.save(directory))["findings"]
    return finding["kind"], finding["path"][1:], round(finding["share"], 2)


def waiting_trace(call="cudaStreamSynchronize"):
    trace = Trace()
    for at in trace.steps(1000):
        trace.host("forward", at, 50)
        trace.launch(at + 10, "matmul", at + 20, 600)
        trace.host("backward", at + 50, 50)
        trace.host("hook", at + 55, 20, thread=2)
        trace.launch(at + 60, "gradient", at + 620, 300, thread=2)
        trace.host("log", at + 100, 850)
        if call == "cudaMemcpyAsync":
            trace.launch(at + 110, "Memcpy DtoH", at + 920, 5, call=call, took=820)
        else:
            trace.host(call, at + 110, 820, "cuda_runtime")
            trace.host("cuStreamSynchronize", at + 111, 818, "cuda_driver")
    return trace


@pytest.mark.parametrize("call", ["cudaStreamSynchronize", "cudaMemcpyAsync"])
def test_gpu_wait(tmp_path, call):
    assert only_finding(waiting_trace(call), tmp_path) == ("gpu_wait", ["log"], 0.82)
    document = report(tmp_path / "trace.json")
    rows = sections(document=document)
    assert [rows[f"ProfilerStep/{name}"]["gpu_s"] for name in ("forward", "backward")] == [
        0.006,
        0.003,
    ]
    assert rows["ProfilerStep/log"]["gpu_wait_s"] == 0.0082
    assert document["gpu"]["sync_wait_s"] == 0.0082 * ("Synchronize" in call)
    assert "of it by ProfilerStep/forward" in document["findings"][0]["text"]


def test_launch_bound(tmp_path):
    trace = Trace()
    for at in trace.steps(1000):
        trace.host("forward", at, 999)
        for launch in range(at, at + 1000, 20):
            trace.launch(launch, "add", launch + 5, 2)
    assert only_finding(trace, tmp_path) == ("launch_bound", ["forward"], 0.9)


def test_gpu_idle(tmp_path):
    trace = Trace()
    for at in trace.steps(1000):
        trace.host("augment", at, 700)
        trace.host("forward", at + 700, 300)
        trace.launch(at + 700, "matmul", at + 700, 300)
    assert only_finding(trace, tmp_path) == ("gpu_idle", ["augment"], 0.7)
    assert report(tmp_path / "trace.json")["gpu"]["idle_s"] == 0.0063


def test_copy_bound(tmp_path):
    trace = Trace()
    for at in trace.steps(1000):
        trace.host("upload", at, 20)
        trace.launch(at, "Memcpy HtoD (Pageable -> Device)", at + 5, 600)
        trace.launch(at + 30, "matmul", at + 605, 390)
    assert only_finding(trace, tmp_path) == ("copy_bound", ["upload"], 0.6)
    assert report(tmp_path / "trace.json")["gpu"]["copies_by_direction"] == [
        {"direction": "host_to_device", "count": 10, "bytes": 10000, "total_s": 0.006}
    ]


def test_graphs_communication_and_work_with_no_launch(tmp_path):
    trace = Trace()
    trace.run(10**6, "from before", -500, 100)
    for at in trace.steps(1000):
        key = trace.launch(at, "first", at + 10, 300, call="cudaGraphLaunch")
        trace.run(key, "second", at + 310, 300)
        trace.launch(at + 5, "ncclKernel_AllReduce", at + 500, 400, stream=8)
    document = report(trace.save(tmp_path))
    gpu = document["gpu"]
    assert (gpu["kernels"], gpu["graph_launches"], gpu["busy_s"]) == (31, 10, 0.009)
    assert gpu["exposed_communication_s"] == pytest.approx(0.0029)
    assert sections(document=document)["ProfilerStep"]["gpu_s"] == 0.01
    assert only_finding(trace, tmp_path) == ("communication", [], 0.29)
    assert "no_sync()" in document["findings"][0]["advice"]


def findings_of(trace, directory):
    return [each["kind"] for each in report(trace.save(directory))["findings"]]


@pytest.mark.parametrize("name", ["ncclDevKernel_AllGather", "Memcpy HtoD (Pageable -> Device)"])
def test_what_runs_beside_computation_costs_nothing(tmp_path, name):
    trace = Trace()
    for at in trace.steps(1000):
        trace.launch(at + 1, name, at + 5, 600, stream=8)
        trace.launch(at + 5, "matmul", at + 10, 950)
    assert findings_of(trace, tmp_path) == []


@pytest.mark.parametrize(
    ("copy", "advice"),
    [
        ("HtoD (Pageable -> Device)", "pin_memory=True"),
        ("DtoH (Device -> Pageable)", "pinned tensor"),
        ("HtoD (Pinned -> Device)", None),
        ("DtoH (Device -> Pinned)", None),
        ("DtoD (Device -> Device)", None),
        ("HtoD", None),
    ],
)
def test_pinning_is_advised_only_for_pageable_memory(tmp_path, copy, advice):
    trace = Trace()
    for at in trace.steps(1000):
        trace.launch(at, f"Memcpy {copy}", at + 5, 600)
        trace.launch(at + 30, "matmul", at + 605, 390)
    (finding,) = report(trace.save(tmp_path))["findings"]
    assert advice in finding["advice"] if advice else "pin" not in finding["advice"].lower()


def test_a_graph_is_one_launch(tmp_path):
    trace = Trace()
    for at in trace.steps(1000):
        key = trace.launch(at, "add", at + 5, 2, call="cudaGraphLaunch")
        for start in range(at + 10, at + 400, 2):
            trace.run(key, "add", start, 2)
    assert findings_of(trace, tmp_path) == ["gpu_idle"]


@pytest.mark.parametrize("skew", [-30, 30])
def test_a_skewed_clock_keeps_the_wait(tmp_path, skew):
    trace = waiting_trace("cudaMemcpyAsync")
    for event in trace.events:
        event["ts"] += skew * (event["pid"] == 0)
    assert only_finding(trace, tmp_path) == ("gpu_wait", ["log"], 0.82)


@pytest.mark.parametrize(("name", "wait_s"), [("logger", 0), ("thread 9 (pt_autograd_0)", 0.008)])
@pytest.mark.parametrize("call", ["cudaEventSynchronize", "cudaMemcpyAsync"])
def test_only_autograd_s_waits_hold_up_the_stepping_thread(tmp_path, name, wait_s, call):
    trace = Trace()
    trace.events.append(
        {"ph": "M", "name": "thread_name", "pid": 1, "tid": 9, "args": {"name": name}}
    )
    for at in trace.steps(1000):
        trace.launch(at, "matmul", at + 5, 890)
        trace.host("other", at + 50, 900)
        if call == "cudaMemcpyAsync":
            trace.launch(at + 100, "Memcpy DtoH", at + 895, 2, thread=9, call=call, took=800)
        else:
            trace.host(call, at + 100, 800, "cuda_runtime", thread=9)
    rows = sections(document=report(trace.save(tmp_path)))
    assert rows["ProfilerStep/other"]["gpu_wait_s"] == pytest.approx(wait_s)


@pytest.mark.parametrize(
    ("spans", "idle"),
    [([(0, 900), (0, 1)], None), ([(0, 450), (450, 450)], None), ([(0, 400), (0, 400)], 0.6)],
    ids=["one does it all", "in turn", "together"],
)
def test_two_gpus_are_idle_only_when_both_are(tmp_path, spans, idle):
    trace = Trace()
    for at in trace.steps(1000):
        for device, (start, length) in enumerate(spans):
            trace.launch(at + device, "matmul", at + 10 + start, length)
            trace.events[-1]["args"]["device"] = device
    shares = [each["share"] for each in report(trace.save(tmp_path))["findings"]]
    assert shares == pytest.approx([idle] * bool(idle))


@pytest.mark.parametrize(
    ("device", "length", "kinds"), [(1, 900, []), (0, 450, []), (1, 450, ["gpu_idle"])]
)
def test_another_process_in_the_same_export(tmp_path, device, length, kinds):
    trace = Trace()
    for at in trace.steps(1000):
        trace.launch(at, "matmul", at + 10, length)
        trace.launch(at, "matmul", at + 10 + length % 900, length)
        trace.events[-2]["pid"] = 2
        trace.events[-1]["args"]["device"] = device
    assert findings_of(trace, tmp_path) == kinds


def capture(start, first_step, pid=1, **members):
    trace = Trace()
    for step in range(10):
        at = start + 1000 * step
        trace.host(f"ProfilerStep#{first_step + step}", at, 1000)
        trace.launch(at + 1, "forward", at + 10, 200)
        trace.launch(at + 100, "backward", at + 210, 700, thread=2)
    events = [{**event, "pid": event["pid"] * pid} for event in trace.events]
    return json.dumps({"traceEvents": events, **members})


@pytest.mark.parametrize(("first_step", "pid"), [(25, 1), (5, 77)], ids=["one run", "two runs"])
def test_captures_in_a_folder_are_joined(tmp_path, first_step, pid):
    (tmp_path / "b.json").write_text(capture(0, 5))
    (tmp_path / "a.JSON").write_text(capture(60e6, first_step, pid))
    document = report(tmp_path)
    assert (document["wall_s"], document["findings"]) == (0.02, [])
    assert (document["gpu"]["idle_s"], len(document["processes"])) == (0.0018, 1)
    row = sections(document=document)["ProfilerStep"]
    assert (row["calls"], row["gpu_s"]) == (20, pytest.approx(0.018))
    assert document["notices"] == ["The captures are joined, without the 60.0 s between them."]


def test_files_of_the_same_time_are_ranks_and_a_copy_counts_once(tmp_path):
    for name, pid in (("a", 1), ("b", 2), ("copy", 2)):
        (tmp_path / f"{name}.json").write_text(capture(0, 5, pid))
    (tmp_path / "labels.json").write_text('["cat", "dog"]')
    document = report(tmp_path)
    assert (document["ranks"]["count"], document["gpu"]["kernels"], document["findings"]) == (
        2,
        20,
        [],
    )
    assert "'copy.json' has the same events as another file" in document["notices"][0]


def test_long_kernel_names_that_differ_at_their_ends_stay_apart(tmp_path):
    trace = Trace()
    for number in range(2):
        trace.launch(10 * number, "k" * 3000 + str(number), 10 * number + 5, 2)
    assert [row["count"] for row in report(trace.save(tmp_path))["gpu"]["top_kernels"]] == [1, 1]


def test_a_gpu_in_a_trace_of_jax(tmp_path):
    """Made up from XLA's format. tests/integration has a real trace, from a CPU."""
    names = [("process", 701, 0, "/host:CPU"), ("process", 1, 0, "/device:GPU:0")]
    names += [("thread", 1, 13, "Stream #13(Compute)"), ("thread", 1, 99, "XLA Ops")]
    events = [
        {"ph": "M", "name": f"{kind}_name", "pid": pid, "tid": tid, "args": {"name": name}}
        for kind, pid, tid, name in names
    ]
    for step in range(10):
        copy = {"memcpy_details": "kind_src:pageable kind_dst:device size:8 dest:0 async:1"}
        spans = [
            (701, 5, f"train {step}", 0, 1000, {"step_num": str(step)}),
            (701, 5, "update", 1, 50, {}),
            (701, 6, "fusion", 10, 5, {"correlation_id": str(2 * step)}),
            (701, 5, "MemcpyH2D", 60, 5, {"correlation_id": str(2 * step + 1)}),
            (1, 13, "fusion", 20, 800, {"correlation_id": str(2 * step)}),
            (1, 13, "MemcpyH2D", 820, 100, {"correlation_id": str(2 * step + 1), **copy}),
            (1, 99, "fusion.1", 20, 800, {}),
        ]
        keys = "pid", "tid", "name", "ts", "dur", "args"
        for span in spans:
            events.append(
                {"ph": "X", **dict(zip(keys, span, strict=True)), "ts": 1000 * step + span[3]}
            )
    (tmp_path / "t.json").write_text(json.dumps({"traceEvents": [*events, {}]}))
    document = report(tmp_path / "t.json")
    assert {path: row["gpu_s"] for path, row in sections(document=document).items()} == {
        "train": pytest.approx(0.009),
        "train/update": 0.008,
    }
    assert (
        loops(document)["train"]["steps"],
        document["gpu"]["copies_by_direction"][0]["bytes"],
    ) == (10, 80)


@pytest.mark.parametrize("name", REAL)
def test_a_real_trace_survives_its_export(tmp_path, name):
    run(LAPTIME, "export", real(name), "-o", tmp_path / "own.trace.json")
    before, after = report(real(name)), report(tmp_path / "own.trace.json")
    for key in ("kernels", "copies", "copy_s", "busy_s", "sync_wait_s", "exposed_communication_s"):
        assert after["gpu"][key] == pytest.approx(before["gpu"][key], abs=1e-7), key
    for path, row in sections(document=before).items():
        for key in ("calls", "total_s", "gpu_s", "gpu_wait_s"):
            assert sections(document=after)[path][key] == pytest.approx(row[key], abs=1e-7)


def test_exports_have_a_lane_for_each_stream_and_arrows(tmp_path):
    source = waiting_trace().save(tmp_path)
    run(LAPTIME, "export", source, "-o", tmp_path / "out.trace.json", "--steps", "2:4")
    events = json.loads((tmp_path / "out.trace.json").read_text())
    (lane,) = [e["tid"] for e in events if e.get("args", {}).get("name") == "GPU 0 stream 7"]
    kernels = [(e["name"], e["ts"]) for e in events if e["tid"] == lane and e["ph"] == "X"]
    assert kernels == [("matmul", 2020), ("gradient", 2620), ("matmul", 3020), ("gradient", 3620)]
    arrows = [[e["ts"] for e in events if e["ph"] == phase] for phase in "sf"]
    assert arrows == [[2010, 2060, 3010, 3060], [2020, 2620, 3020, 3620]]
    run(LAPTIME, "export", source, "-o", tmp_path / "out", "-f", "speedscope")
    profiles = json.loads((tmp_path / "out").read_text())["profiles"]
    assert sum("GPU 0 stream 7" in profile["name"] for profile in profiles) == 1


def test_a_name_that_torch_did_not_escape(tmp_path):
    event = '  {\n    "ph": "X", "cat": "user_annotation", "name": "say "hi"", "pid": 1, "tid": 1,'
    (tmp_path / "t.json").write_text(f'{{"traceEvents": [\n{event}\n"ts": 1, "dur": 2}}]}}')
    assert list(sections(document=report(tmp_path / "t.json"))) == ['say "hi"']


def failure(path, **options):
    return run(LAPTIME, "report", path, status=2, **options).stderr


def test_an_nsight_report_needs_nsys(tmp_path):
    (tmp_path / "my run.nsys-rep").write_bytes(b"NVIDIA Tegra Profiler Report")
    bare = {"PATH": str(tmp_path)}
    assert f"nsys export --type sqlite '{tmp_path}/my run.nsys-rep'" in failure(
        tmp_path / "my run.nsys-rep", env=bare
    )
    nsys = write_script(tmp_path, "#!/bin/sh\necho 'too new' >&2; exit 1", "nsys")
    nsys.chmod(0o755)
    assert "nsys could not export it: too new" in failure(tmp_path / "my run.nsys-rep", env=bare)
    nsys.write_text(f'#!/bin/sh\n/bin/cp {real("h100-nsight.sqlite")} "$5"')
    output = run(LAPTIME, "report", tmp_path / "my run.nsys-rep", "--json", env=bare).stdout
    assert json.loads(output)["gpu"]["kernels"] == 3442


def test_bad_sqlite_files(tmp_path):
    database = sqlite3.connect(tmp_path / "other.sqlite")
    database.execute("CREATE TABLE t (x)")
    assert "not an export of Nsight Systems" in failure(tmp_path / "other.sqlite")
    database.execute("CREATE TABLE StringIds (id, value)")
    assert "no CUDA or NVTX events" in failure(tmp_path / "other.sqlite")
    database.close()
    (tmp_path / "cut.sqlite").write_bytes(real("h100-nsight.sqlite").read_bytes()[:500_000])
    assert "damaged" in failure(tmp_path / "cut.sqlite")


@pytest.mark.parametrize("spelling", [float, str])
def test_ids_that_were_saved_again_still_tie_work_to_its_launch(tmp_path, spelling):
    trace = waiting_trace()
    for event in trace.events:
        event["args"] = {key: spelling(value) for key, value in event["args"].items()}
    assert only_finding(trace, tmp_path) == only_finding(waiting_trace(), tmp_path)


def test_a_cut_table_keeps_the_parents_and_says_what_it_lacks(tmp_path):
    trace = Trace()
    trace.host("outer", 0, 10_000)
    for n in range(40):
        trace.host(f"part{n}", n * 200 + 1, 20)
        trace.launch(n * 200 + 5, "kernel", n * 200 + 10, 100 + 50 * (n < 10))
    table = run(LAPTIME, "report", trace.save(tmp_path)).stdout.partition("launched by")[2]
    names = [line.split("  ")[line.startswith(" ")] for line in table.splitlines()[1:13]]
    assert names == ["outer", *(f"part{n}" for n in range(10)), "[30 more]"]


def test_each_rank_s_devices_are_counted_apart(tmp_path):
    for rank in range(2):
        trace = Trace()
        for device in range(2):
            trace.launch(10 * device, "kernel", 30, 100)
            trace.events[-1]["args"]["device"] = device
        document = {"distributedInfo": {"rank": rank}, "traceEvents": trace.events}
        (tmp_path / f"{rank}.json").write_text(json.dumps(document))
    assert "summed over 2 devices" in " ".join(run(LAPTIME, "report", tmp_path).stdout.split())


def test_every_format_has_the_findings_of_a_trace_with_no_section(tmp_path):
    trace = Trace()
    for n in range(50):
        trace.launch(n * 100, "kernel", n * 100 + 5, 2)
    profile = laptime.load(trace.save(tmp_path))
    profile.export(tmp_path / "report.md")
    for text in (str(profile), profile._repr_html_(), (tmp_path / "report.md").read_text()):
        assert "The GPU is idle" in text

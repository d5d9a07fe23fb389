"""--torch-steps, with real torch on the CPU."""

import json

import pytest
from support import (
    LAPTIME,
    loops,
    need_module,
    record_script,
    report,
    run,
    run_script,
    sections,
    warnings_in,
)

TRAINING = """
    import time, torch
    model = torch.nn.Linear(64, 64)
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    def train(epochs):
        for epoch in range(epochs):
            for x in torch.utils.data.DataLoader(torch.ones(12, 64)):
                model(x).sum().backward()
                optimizer.step()
                time.sleep(0.002)
"""


@pytest.fixture(autouse=True)
def _torch():
    need_module("torch")


def operators(document):
    return {row["name"]: row["calls"] for row in document["functions"] if row["calls"]}


def test_chosen_steps(tmp_path):
    source = TRAINING + "    train(5)"
    stderr = record_script(tmp_path, source, "--torch-steps", "12,17:blocking,18,900").stderr
    traces = sorted((tmp_path / "run/profiler_traces").iterdir())
    assert [path.name for path in traces] == [
        "step_12.json",
        "step_17_blocking.json",
        "step_18.json",
    ]
    trace = json.loads(traces[0].read_text())
    if isinstance(trace, list):  # from a torch that was built without Kineto
        assert "aten::addmm" in {event["name"] for event in trace}
        assert "Kineto" not in stderr
    else:
        assert "[memory]" in {event["name"] for event in trace["traceEvents"]}
        assert "aten::addmm" in operators(report(traces[0]))
    assert ["[900]" in warning for warning in warnings_in(stderr)] == [True]
    assert "Steps 12, 17, 18 ran under torch.profiler" in stderr

    document = report(tmp_path / "run")
    assert (loops(document)["train"]["steps"], document["gpu"]) == (60, None)
    assert (document["profiled_steps"], operators(document)["aten::addmm"]) == ([12, 17, 18], 3)
    for finding in document["findings"]:
        assert finding["kind"] != "between_steps"
        assert finding["kind"] != "spike" or not {12, 17, 18} & set(finding["steps"])
    assert operators(report(tmp_path / "run", "--step", 17))["aten::addmm"] == 1
    assert operators(report(tmp_path / "run", "--step", 13)) == {}

    run(LAPTIME, "export", tmp_path / "run", "-o", tmp_path / "trace.json", "--steps", "17:18")
    slices = {event["name"]: event for event in json.loads((tmp_path / "trace.json").read_text())}
    outer, inner = slices["forward"], slices["aten::addmm"]
    assert outer["ts"] - 100 <= inner["ts"] <= outer["ts"] + outer["dur"] + 100


def test_the_jobs_own_profiler_comes_first(tmp_path):
    source = """
        import laptime, torch
        with torch.profiler.profile() as outer:
            for step in laptime.loop(range(3)):
                torch.ones(1)
        for step in laptime.loop(range(3)):
            with torch.profiler.profile() as inner:
                torch.ones(1)
            print(*(sum(e.name == "aten::ones" for e in p.events()) for p in (outer, inner)))
    """
    result = record_script(tmp_path, source, "--torch-steps", "1,4")
    assert result.stdout == "3 1\n" * 3
    assert ["running already" in warning for warning in warnings_in(result.stderr)] == [1, 0]
    assert "ends early" in result.stderr


def test_the_compiler_sees_no_difference(tmp_path):
    source = """
        import torch
        from torch._dynamo.utils import counters
        model = torch.nn.Linear(4, 1)

        @torch.compile(backend="eager")
        def epoch():
            for batch in torch.utils.data.DataLoader(torch.ones(8, 4)):
                model(batch).sum().backward()

        epoch()
        print(counters["stats"], counters["graph_break"].total())
    """
    result = record_script(tmp_path, source, "--torch-steps", "3")
    assert result.stdout == run_script(tmp_path, source).stdout
    assert (tmp_path / "run/profiler_traces/step_3.json").exists()


def test_the_nerfstudio_stand_in(tmp_path):
    source = """
        import types, torch
        from laptime.compat import nerfstudio as profiler

        class Trainer:
            @profiler.time_function
            def train_iteration(self, step):
                torch.ones(2).sum()

        profiler.setup_profiler(types.SimpleNamespace(profiler="pytorch"), "logs")
        for step in range(20):
            Trainer().train_iteration(step)
    """
    assert warnings_in(record_script(tmp_path, source, cwd=tmp_path).stderr) == []
    names = sorted(path.name for path in (tmp_path / "logs/profiler_traces").iterdir())
    assert names == ["trace_train_12_blocking.json", "trace_train_17.json"]
    document = report(tmp_path / "run")
    assert operators(document)["aten::ones"] == 2
    assert sections(document=document)["Trainer.train_iteration"]["calls"] == 20


def test_step_0_is_the_inner_loop_s(tmp_path):
    source = """
        import laptime, torch
        for epoch in laptime.loop(range(2), "epoch"):
            for batch in laptime.loop(range(3), "train"):
                torch.ones(3).cumsum(0)
    """
    record_script(tmp_path, source, "--torch-steps", "0,4")
    assert operators(report(tmp_path / "run"))["aten::cumsum"] == 2


def test_an_evaluation_in_step_0_does_not_take_the_later_steps(tmp_path):
    source = """
        import laptime, torch
        for step in laptime.loop(range(10), "train"):
            if step == 0: list(laptime.loop(range(2), "eval"))
            torch.ones(3).cumsum(0)
    """
    record_script(tmp_path, source, "--torch-steps", "0,5")
    assert operators(report(tmp_path / "run", "--loop", "train", "--step", 5))["aten::cumsum"] == 1

"""Facts about the set-up, and system signals, from real jobs."""

import os
import platform
from pathlib import Path

import pytest
from laptime.integrations._torch_facts import describe_guard
from samples import IN_PYTHON, serving
from support import record_script, report

TORCH_JOB = """
import time, torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset
torch.set_num_threads(1)
class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.head = nn.Embedding(100, 8), nn.Linear(8, 1)
    def forward(self, x, attention_mask=None, use_cache=None):
        return self.head(self.table(x))
model = Model().double()
optimizer = torch.optim.Adam(model.head.parameters())
data = TensorDataset(torch.randint(100, (40, 10)))
mask = (torch.arange(10) < 4).long().repeat(4, 1)
with torch.autograd.set_detect_anomaly(True):
    for (x,) in DataLoader(data, batch_size=4, num_workers=1):
        model(x, attention_mask=mask, use_cache=False).sum().backward(retain_graph=True)
        optimizer.step()
model.eval().float()
with torch.autocast("cpu", dtype=torch.bfloat16):
    for (x,) in DataLoader(data, batch_size=2):
        model(x)
"""


def facts_of(run):
    """The last value of each, by its loop and name."""
    return {(fact["loop"], fact["name"]): fact["value"] for fact in report(run)["facts"]}


def test_a_loader_that_feeds_no_model_has_its_options(tmp_path):
    source = """
        import time, torch
        for _ in torch.utils.data.DataLoader(range(20)): time.sleep(0.001)
    """
    record_script(tmp_path, source)
    assert facts_of(tmp_path / "run")["loader", "loader.num_workers"] == "0"


def test_a_torch_job_s_set_up(tmp_path):
    record_script(tmp_path, TORCH_JOB)
    expected = {
        (None, "machine.cores"): str(len(os.sched_getaffinity(0))),
        (None, "torch.threads"): "1",
        (None, "backward.retain_graph"): "true",
        (None, "optimizer.class"): "Adam",
        (None, "optimizer.tensors"): "2",
        (None, "optimizer.untrained"): str(1 / 3),
        ("train", "loader.num_workers"): "1",
        ("train", "loader.persistent_workers"): "false",
        ("train", "loader.dataset"): "TensorDataset",
        ("train", "model.dtype"): "torch.float64",
        ("train", "model.largest_layer"): "Embedding",
        ("train", "model.sparse"): "false",
        ("train", "input.mean_padding"): "0.6",
        ("train", "input.use_cache"): "false",
        ("eval", "loader.batch_size"): "2",
        ("eval", "model.dtype"): "torch.bfloat16",
        ("eval", "model.training"): "false",
        ("eval", "model.grad_mode"): "true",
    }
    facts = facts_of(tmp_path / "run")
    assert {key: facts.get(key) for key in expected} == expected
    modes = [f for f in report(tmp_path / "run")["facts"] if f["name"] == "torch.anomaly_detection"]
    assert modes[0]["value"] == "true"


def test_each_compilation_has_its_reason_and_no_value(tmp_path):
    source = """
        import torch, laptime
        @torch.compile(backend="eager", dynamic=False)
        def scale(x, key):
            return x * 2 if key == 'a' else x
        for size, key in laptime.loop([(3, "a"), (4, "a"), (3, "hunter2")]):
            scale(torch.ones(size), key)
    """
    record_script(tmp_path, source)
    facts = [f for f in report(tmp_path / "run")["facts"] if f["name"] == "compilation"]
    assert [(fact["step"], fact["value"]) for fact in facts] == [
        (0, "scale: first call"),
        (1, "scale: the shape of x changed"),
        (2, "scale: the value of key changed"),
    ]


@pytest.mark.parametrize(
    ("message", "reason"),
    [
        ("tensor 'L['x']' size mismatch at index 0. expected 3", "the shape of x changed"),
        ("0/1: tensor 'x' dtype mismatch. expected Float", "the dtype of x changed"),
        ("0/0: self.count == 3  # self.count += 1", "the value of self.count changed"),
        ("0/0: len(items) == 2", "the length of items changed"),
        ("0/0: ___check_obj_id(L['fn'], 1234)", "fn is another object"),
        ("0/0: 'a secret' in L['names']", "the value of an input changed"),
    ],
)
def test_a_guard_s_message(message, reason):
    assert describe_guard(message) == reason


def test_tracers_are_noted_when_they_come_on(tmp_path):
    source = """
        import laptime, sys, time, tracemalloc
        for step in laptime.loop(range(60)):
            if step == 1:
                tracemalloc.start()
                sys.settrace(lambda *_: None)
            time.sleep(0.02)
    """
    record_script(tmp_path, source, env={"OMP_NUM_THREADS": "3", "OPENBLAS_CORETYPE": "no/word"})
    facts = facts_of(tmp_path / "run")
    assert facts[None, "python.tracemalloc"] == "true"
    assert facts[None, "python.trace_function"] == "function"
    assert facts[None, "env.OMP_NUM_THREADS"] == "3"
    assert (None, "env.OPENBLAS_CORETYPE") not in facts


def usage_of(tmp_path, source):
    with serving(tmp_path):
        record_script(tmp_path, IN_PYTHON + "import laptime, os, time\n" + source)
    return report(tmp_path / "run")["processes"][0]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86 has the flag")
@pytest.mark.parametrize(("number", "has_any"), [("1e-320", True), ("1e-300", False)])
def test_denormal_arithmetic(tmp_path, number, has_any):
    source = f"""
tiny = float("{number}")
for _ in laptime.loop(range(400)):
    tiny * 1.5
    time.sleep(0.001)
"""
    seconds = usage_of(tmp_path, source)["denormal_s"] or 0
    assert seconds > 0.3 if has_any else seconds == 0


def test_the_kernel_s_counts_agree_with_the_job_s_own(tmp_path):
    source = """
os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
with open("/dev/zero", "rb", 0) as zeros:
    while os.times().system < 0.2: zeros.read(1 << 20)
while os.times().user < 0.2: sum(range(10**5))
for _ in range(100): time.sleep(0.001)
sleep_until_sampled("<module>")
"""
    usage = usage_of(tmp_path, source)
    assert min(usage["kernel_s"], usage["user_s"]) >= 0.2
    assert usage["kernel_s"] + usage["user_s"] <= usage["cpu_s"] + 0.02
    assert usage["runnable_s"] >= 0.4
    assert (usage["allowed_cores"], usage["max_busy_threads"]) == (1, 1)
    assert usage["context_switches"] >= 100


@pytest.fixture
def limited_group():
    """A control group of version 1 or 2, with a quota of a fifth of a core."""
    is_first = Path("/sys/fs/cgroup/cpu/cpu.cfs_quota_us").exists()
    group = Path("/sys/fs/cgroup", "cpu" * is_first, f"laptime-test-{os.getpid()}")
    try:
        group.mkdir()
        (group / ("cpu.cfs_quota_us" if is_first else "cpu.max")).write_text("20000")
    except OSError as error:
        group.exists() and group.rmdir()
        pytest.skip(f"a control group cannot be made here: {error}")
    yield group
    group.rmdir()


def test_a_real_cpu_quota(tmp_path, limited_group):
    source = f"""
open("{limited_group}/cgroup.procs", "w").write(str(os.getpid()))
for _ in laptime.loop(range(100)):
    end = time.process_time() + 0.005
    while time.process_time() < end: pass
"""
    usage = usage_of(tmp_path, source)
    assert (usage["cpu_quota_millicores"], usage["throttled_s"] > 0) == (200, True)

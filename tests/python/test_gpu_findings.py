"""Findings on jobs that wait for a GPU, on made-up recordings."""

import pytest
from made_up import Run
from support import LAPTIME, report, run

ITEM = "log@7 !torch.Tensor.item"
CUPY_GET = "fetch@9 !cupy._core.core._ndarray_base.get"


def on_gpu(uses_cuda=True):
    job = Run(noise=0.02)
    job.uses_cuda, job.holds_gil = uses_cuda, False
    return job


def train(job, wait_ms, steps=600):
    """A host that launches for 4 ms a step, and then waits if `wait_ms` of the step says so."""
    for step in job.steps(steps):
        job.timed("forward", 4, "/lib/site-packages/torch/nn/modules/module.py:_call !torch.conv2d")
        if ms := wait_ms(step):
            job.timed("[gpu wait]", ms, ITEM)
    return job


@pytest.fixture
def found(tmp_path):
    return lambda job: report(job.save(tmp_path))["findings"]


def test_a_steady_wait_is_no_fault_of_its_line(found):
    assert found(train(on_gpu(), lambda _: 30)) == []


@pytest.mark.parametrize("busy", [0.3, 0.99])
@pytest.mark.parametrize(
    ("stack", "function"),
    [("augment", "augment"), ("clone /lib/python3.12/copy.py:deepcopy", "clone")],
)
def test_the_hosts_work_is_no_loss_while_the_gpu_is_never_idle(tmp_path, busy, stack, function):
    job = on_gpu()
    job.holds_gil, job.rates = True, {"gpu_busy_s": busy}
    for _ in job.steps(300):
        job.timed("forward", 4, "/lib/site-packages/torch/nn/modules/module.py:_call !torch.conv2d")
        job.spend(10, stack)
    document = report(job.save(tmp_path))
    assert [each["function"] for each in document["findings"]] == [function] * (busy < 0.5)
    assert ("the GPU, which is never idle." in (document["verdict"] or "")) == (busy > 0.5)


def test_a_fix_that_gives_the_gpu_less_to_do_holds_while_it_is_never_idle(found):
    job = on_gpu()
    job.rates = {"gpu_busy_s": 1}
    for _ in job.steps(300):
        job.timed("forward", 10, "/lib/site-packages/transformers/gpt2.py:eager_attention_forward")
    assert [each["diagnosis"] for each in found(job)] == ["eager_attention"]


def test_a_rare_wait_catches_up_with_the_device_and_is_no_fault(found):
    assert found(train(on_gpu(), lambda step: 0 if step % 50 else 400)) == []


@pytest.mark.parametrize(("kind", "slow"), [("spike", [250]), ("stretch", range(200, 300))])
def test_a_longer_wait_is_the_device_s_and_names_no_function(found, kind, slow):
    extra = 900 if kind == "spike" else 30
    (finding,) = found(train(on_gpu(), lambda step: 10 + extra * (step in slow)))
    assert (finding["kind"], finding["cause"], finding["function"]) == (kind, "gpu", None)
    assert "job.py" not in finding["advice"]


@pytest.mark.parametrize("reason", ["heat", "power"])
@pytest.mark.parametrize("is_only_when_slow", [True, False])
def test_a_gpu_that_lowers_its_clock(found, reason, is_only_when_slow):
    job = on_gpu()

    def wait_ms(step):
        is_slow = 200 <= step < 300
        job.rates = {f"gpu_{reason}_throttled_s": int(is_slow or not is_only_when_slow)}
        return 40 if is_slow else 10

    (finding,) = found(train(job, wait_ms))
    assert finding["diagnosis"] == (f"gpu_{reason}" if is_only_when_slow else None)


@pytest.mark.parametrize("uses_cuda", [True, False])
def test_a_wait_that_only_samples_show(tmp_path, uses_cuda):
    job = on_gpu(uses_cuda)
    for _ in job.steps(300):
        job.timed("forward", 4, "/lib/site-packages/torch/nn/modules/module.py:_call !torch.conv2d")
        job.spend(20, CUPY_GET)
    blamed = [each["function"] for each in report(job.save(tmp_path))["findings"]]
    assert blamed == ([] if uses_cuda else ["fetch"])
    assert (".get [gpu wait]" in run(LAPTIME, "report", tmp_path).stdout) == uses_cuda

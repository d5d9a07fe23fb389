"""Run by test_torch.py, in a process of its own, once for each order of the two imports."""

import importlib
import sys

import pytest

for name in sys.argv[1:]:
    importlib.import_module(name)

import laptime  # noqa: E402
import torch  # noqa: E402
from torch._dynamo.testing import CompileCounter  # noqa: E402

MADE_OUTSIDE = laptime.section("outside")
X = torch.arange(4.0)


def helper(x):
    return x.cos()


@laptime.timed
def scaled(x, factor: float = 2.0):
    return helper(x) * factor


@laptime.timed
def shifted(x):
    return x + 1


@laptime.timed
def pieces(x):
    yield x.sin()
    yield x.exp()


class Net(torch.nn.Module):
    @laptime.timed
    def forward(self, x):
        return scaled(x) + 1


def everything(x):
    with laptime.step("inner"), laptime.section("a"):
        x = shifted(scaled(x, factor=3.0))
    with MADE_OUTSIDE:
        x = sum(pieces(x))
    started = laptime.section("b").start()
    for power in laptime.loop([1, 2]):
        x = x**power
    started.stop()
    laptime.counter("n", 1)
    laptime.add("elsewhere", 0.1)
    return x


def paths():
    return {"/".join(row["path"]): row["calls"] for row in laptime.stats().to_dict()["sections"]}


def case_fullgraph():
    expected = everything(X)
    laptime.reset()
    counter = CompileCounter()
    compiled = torch.compile(everything, backend=counter, fullgraph=True)
    for _ in laptime.loop(range(3), "train"):
        with laptime.section("forward"):
            assert torch.equal(compiled(X), expected)
    assert counter.frame_count == 1
    assert {path for path in paths() if "[gc]" not in path} == {
        "train",
        "train/data",
        "train/forward",
    }


def case_timed_roots():
    for function in (scaled, shifted, Net()):
        counter = CompileCounter()
        compiled = torch.compile(function, backend=counter, fullgraph=True)
        assert torch.equal(compiled(X), function(X))
        assert torch.equal(compiled(X), function(X))
        assert counter.frame_count == 1


def case_a_break_of_the_users_own():
    def broken(x):
        started = laptime.section("c").start()
        with laptime.section("a"), MADE_OUTSIDE:
            x = x.sin()
            torch._dynamo.graph_break()
            x = scaled(x)
        started.stop()
        return x + 1

    counter = CompileCounter()
    assert torch.equal(torch.compile(broken, backend=counter)(X), broken(X))
    assert counter.frame_count == 2
    assert laptime.stats().to_dict()["end"]["path"] is None


def case_script():
    script = getattr(torch.jit, "script", None) or torch.jit._script.script  # private in 2.16

    def local_helper(x):
        return x - 5

    @laptime.timed
    def closure(x):
        return local_helper(x)

    for function in (scaled, closure, Net()):
        assert torch.equal(script(function)(X), function(X))


def case_tensor_counter():
    with pytest.raises(TypeError, match="would wait for the GPU"):
        laptime.counter("loss", X.sum())


for name, case in list(globals().items()):
    if name.startswith("case_"):
        case()
        print(name)

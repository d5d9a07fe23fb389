"""Bounded caches and deques are followed through each Python's own types."""

import re
import sysconfig

import pytest
from support import LAPTIME, record_script, report, run

pytestmark = pytest.mark.skipif(
    bool(sysconfig.get_config_var("Py_GIL_DISABLED")), reason="buffers are followed only with a GIL"
)
JOB = """
import collections, functools, gc, multiprocessing, time, weakref, laptime
replay = collections.deque(maxlen=2000)
def load(index): return b"x" * (400_000 + index % 2)
cached = functools.lru_cache(maxsize=2000)(load)
def fill_cache(step): cached(step)
kind_of = functools.lru_cache(maxsize=2000)(lambda text: type(text))
def fill_keys(step): kind_of(b"%d" % step + load(step))
def fill_deque(step): replay.append(load(step))

pool = multiprocessing.get_context("fork").Pool(1)
for step in laptime.loop(range(400), "train"):
    {work}; time.sleep(0.005)

class Model:
    def __init__(self): self.square = functools.lru_cache(maxsize=64)(lambda x: self and x * x)
for model in [Model() for _ in range(3000)]:
    assert [model.square(x % 3) for x in range(9)] == [0, 1, 4] * 3
assert model.square.cache_info() == (6, 3, 64, 3)
model = weakref.ref(model)
gc.collect()
assert model() is None
"""


@pytest.mark.parametrize(
    ("work", "buffer"),
    [
        ("fill_cache(step)", "an lru_cache"),
        ("fill_keys(step)", "an lru_cache"),
        ("pool.apply(fill_cache, [step])", "an lru_cache"),
        ("pool.apply(fill_deque, [step])", "a deque"),
    ],
)
def test_a_buffer_that_is_still_filling_is_no_leak(tmp_path, work, buffer):
    record_script(tmp_path, JOB.format(work=work))
    assert "memory_growth" not in [each["kind"] for each in report(tmp_path / "run")["findings"]]
    text = " ".join(run(LAPTIME, "report", tmp_path / "run").stdout.split())
    assert 750 < int(re.search(rf"It fills {buffer} .* stops .. about (\d+) MB", text)[1]) < 900

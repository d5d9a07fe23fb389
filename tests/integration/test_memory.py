"""Memory that grows in real libraries, workers and native code is put down to its cause."""

import os
import re
from pathlib import Path

import laptime
import pytest
from support import LAPTIME, need_module, need_program, record_script, report, run, write_script

LOOP = """
for step in laptime.loop(range(400), "train"):
    passing(); work(step); time.sleep(0.005)
"""
START = """
import multiprocessing, os, time, laptime, numpy as np
kept = []
def passing(): np.ones(2_000_000)
"""
TORCH = "import torch; torch.set_num_threads(1)\n"
# Each has its source, the diagnosis, the function, and words of the text or the advice.
GROWING = {
    "arrays": ("def work(step): kept.append(np.ones(100_000))", "leak", "work", "bound the list"),
    "one buffer that is extended": (
        "log = bytearray()\ndef work(step): log.extend(bytes(500_000))",
        "leak",
        "work",
        "allocated in work (job.py:6).",
    ),
    "a graph": (
        TORCH + "model = torch.nn.Sequential(torch.nn.Linear(9, 512), torch.nn.Tanh())\n"
        "def work(step): kept.append(model(torch.ones(400, 9)).sum())",
        "leak",
        "work",
        "only logged, store its .item() or .detach()",
    ),
    "losses that are summed to be trained on": (
        TORCH + "model = torch.nn.Sequential(torch.nn.Linear(9, 512), torch.nn.Tanh())\n"
        "def work(step): kept[:] = [sum(kept, model(torch.ones(400, 9)).sum())]\n"
        "import atexit; atexit.register(lambda: kept[0].backward())",
        "leak",
        "work",
        "call backward() on each",
    ),
    "a pool's worker": (
        "def task(step): kept.append(np.ones(100_000))\n"
        "pool = multiprocessing.get_context('fork').Pool(1)\n"
        "def work(step): pool.apply(task, [step])",
        "leak",
        "task",
        "In worker",
    ),
    "a loader's batches": (
        TORCH + "loader = iter(torch.utils.data.DataLoader(torch.ones(1, 200_000).expand(400, -1), "
        "num_workers=1))\ndef work(step): kept.append(next(loader)); kept[-1].sum()",
        "leak",
        "work",
        "the loader's batches",
    ),
    "copy-on-write": (
        "names = [f'{i:0100}' for i in range(1_600_000)]\n"
        "def read(step): return sum(map(len, names[step * 4000 : step * 4000 + 4000]))\n"
        "pool = multiprocessing.get_context('fork').Pool(1)\n"
        "def work(step): pool.apply(read, [step]); time.sleep(0.004)",
        "copy_on_write",
        None,
        "copy-on-write",
    ),
    "a fragmented heap": (
        """
import ctypes
libc = ctypes.CDLL(None)
libc.realloc.restype, libc.realloc.argtypes = ctypes.c_void_p, [ctypes.c_void_p, ctypes.c_size_t]
def passing(): pass
def work(step):
    for _ in range(8):  # each block is cut down to fit, and leaves a hole that is just too small
        size = 60_000 + 16 * len(kept)
        kept.append(ctypes.memset(libc.realloc(None, size), 1, size))
        if len(kept) > 1: libc.realloc(kept[-2], 64)
""",
        "fragmented_heap",
        None,
        "That is no leak",
    ),
}


def findings_of(kind, tmp_path):
    return [each for each in report(tmp_path / "run")["findings"] if each["kind"] == kind]


def test_a_leak_that_is_freed_at_the_end_is_no_fragmented_heap(tmp_path):
    source = """
def passing(): pass
def work(step):
    for _ in range(8):  # under half of each block stays, and the rest is too small to use again
        kept.append(np.ones(8000 + 2 * len(kept)))
        if len(kept) > 1: kept[-2].resize(kept[-1].size * 45 // 100, refcheck=False)
"""
    record_script(tmp_path, START + source + LOOP + "kept.clear(); time.sleep(2)")
    assert [each["diagnosis"] for each in findings_of("memory_growth", tmp_path)] == ["leak"]


def test_a_leak_that_is_partly_freed_at_the_end_keeps_its_blame(tmp_path):
    source = """
others = []
def larger(): kept.append(np.ones(55_000))
def smaller(): others.append(np.ones(45_000))
def work(step): larger(); smaller()
"""
    ending = "del kept[-90:]; time.sleep(0.5); os._exit(0)"
    record_script(tmp_path, START + source + LOOP + ending)
    assert [each["function"] for each in findings_of("memory_growth", tmp_path)] == ["larger"]


@pytest.mark.parametrize("name", GROWING)
def test_growth_is_put_down_to_its_cause(tmp_path, name):
    need_module("torch")
    source, diagnosis, function, words = GROWING[name]
    record_script(tmp_path, START + source + LOOP)
    (finding,) = findings_of("memory_growth", tmp_path)
    assert finding["diagnosis"] == diagnosis
    assert function in (None, finding["function"])
    assert words in finding["text"] + finding["advice"]
    assert findings_of("page_faults", tmp_path) == []


@pytest.mark.parametrize(
    "source",
    [
        "buffer = np.zeros((500, 100_000))\ndef work(step): buffer[step] = 1",
        "def work(step): kept.append(np.ones(100_000)); del kept[:-150]",
        "np.ones(40_000_000).tofile('data'); data = np.memmap('data', float, 'r')\n"
        "def work(step): data[step * 100_000 :][:100_000].sum()",
    ],
    ids=["allocated in advance", "bounded", "a mapped file"],
)
def test_a_buffer_that_fills_is_no_leak(tmp_path, source):
    record_script(tmp_path, START + source + LOOP, cwd=tmp_path)
    (tmp_path / "data").unlink(missing_ok=True)
    assert report(tmp_path / "run")["processes"][0]["max_rss_bytes"] > 140e6
    assert findings_of("memory_growth", tmp_path) == []


REPLAY = """
import collections
Transition = collections.namedtuple("Transition", "state action next_state")
replay, losses = collections.deque(maxlen={maxlen}), collections.deque(maxlen=10**9)
frames = [np.ones(50_000)]
def work(step):
    frames[:] = frames[-1], np.ones(50_000)
    replay.append(Transition(frames[0], step, frames[1]))
    losses.append(0.5 * step)
    {more}
"""


def test_a_deque_that_is_still_filling_is_no_leak(tmp_path):
    record_script(tmp_path, START + REPLAY.format(maxlen=2000, more="") + LOOP)
    assert findings_of("memory_growth", tmp_path) == []
    text = " ".join(run(LAPTIME, "report", tmp_path / "run").stdout.split())
    assert 800 < int(re.search(r"has a maxlen, and so stops at about (\d+) MB", text)[1]) < 900


def test_a_deque_of_episodes_that_will_not_fit(tmp_path):
    more = "replay[-1] = [(np.ones(500), step) for _ in range(100)]"
    record_script(tmp_path, START + REPLAY.format(maxlen=10**8, more=more) + LOOP)
    (finding,) = findings_of("memory_growth", tmp_path)
    assert finding["diagnosis"] == "buffer_too_large"


def test_a_deque_excuses_no_leak_beside_it(tmp_path):
    source = "def remember(): kept.append(np.ones(25_000))"
    record_script(tmp_path, START + source + REPLAY.format(maxlen=2000, more="remember()") + LOOP)
    (finding,) = findings_of("memory_growth", tmp_path)
    assert finding["diagnosis"] == "leak"
    assert "of that fills a deque that has a maxlen" in finding["text"]


CACHE = """
import functools
from PIL import Image
@functools.lru_cache(maxsize={maxsize})
def load(index): return {item}
def work(step): load(step)
"""
IN_A_WORKER = """
def task(step): load(step); {more}
if __name__ == "__main__":
    pool = multiprocessing.get_context("{method}").Pool(1)
    pool.apply(task, [0])
    for step in laptime.loop(range(400), "train"):
        pool.apply(task, [step]); time.sleep(0.005)
"""


def stops_at_mb(directory):
    assert findings_of("memory_growth", directory) == []
    text = " ".join(run(LAPTIME, "report", directory / "run").stdout.split())
    return int(re.search(r"has a maxsize, and so stops by about (\d+) MB", text)[1])


ITEMS = {
    "array": "np.ones(50_000), index",
    "image": "Image.new('RGB', (500, 200), 'red')",
    "view": "np.ones(50_000)[:9]",
    "of varied sizes": "np.ones(410_000 if index % 10 == 9 else 10_000)",
}


@pytest.mark.parametrize("item", ITEMS.values(), ids=ITEMS)
def test_a_cache_that_is_still_filling_is_no_leak(tmp_path, item):
    record_script(tmp_path, START + CACHE.format(maxsize=2000, item=item) + LOOP)
    assert 800 < stops_at_mb(tmp_path) < 900


def test_a_spawned_workers_cache_that_is_still_filling_is_no_leak(tmp_path):
    source = CACHE.format(maxsize=2000, item="np.ones(50_000)")
    record_script(tmp_path, START + source + IN_A_WORKER.format(method="spawn", more=""))
    assert 750 < stops_at_mb(tmp_path) < 950


BESIDE_A_CACHE = {
    "in the cached method's object": """
class Data:
    def __init__(self): self.seen = []
    @functools.lru_cache(maxsize=2000)
    def get(self, index): return np.ones(50_000)
data = Data()
def work(step):
    data.get(step)
    data.seen.append(np.ones(25_000))  # leaks
""",
    "in the function that fills a deque": """
import collections
replay = collections.deque(maxlen=2000)
def work(step):
    replay.append(np.ones(50_000))
    kept.append(np.ones(25_000))  # leaks
""",
    "of what the cache holds too": """
@functools.lru_cache(maxsize=2000)
def get(index): return np.ones(50_000)  # leaks
def work(step): kept.append(get(step))
""",
}


@pytest.mark.parametrize("leak", BESIDE_A_CACHE.values(), ids=BESIDE_A_CACHE)
def test_a_leak_beside_a_buffer_has_its_own_line(tmp_path, leak):
    record_script(tmp_path, START + "import functools" + leak + LOOP)
    (finding,) = findings_of("memory_growth", tmp_path)
    assert finding["diagnosis"] == "leak"
    assert (tmp_path / "job.py").read_text().splitlines()[finding["line"] - 1].endswith("# leaks")
    assert ("will stop" in finding["text"]) == ("25_000" in leak)


def test_a_leak_beside_a_buffer_that_was_allocated_in_advance(tmp_path):
    source = """
replay = np.zeros((2000, 50_000))
def remember(): kept.append(np.ones(17_000))
def work(step): replay[step] = 1; remember()
"""
    record_script(tmp_path, START + source + LOOP)
    (finding,) = findings_of("memory_growth", tmp_path)
    assert (finding["diagnosis"], finding["function"]) == ("leak", "remember")
    assert "of that fills a buffer that was allocated earlier" in finding["text"]


def test_a_workers_full_cache_excuses_no_leak(tmp_path):
    source = CACHE.format(maxsize=100, item="np.ones(10_000)")
    worker = IN_A_WORKER.format(method="fork", more="kept.append(np.ones(50_000))")
    record_script(tmp_path, START + source + worker)
    (finding,) = findings_of("memory_growth", tmp_path)
    assert (finding["diagnosis"], finding["function"]) == ("leak", "task")


@pytest.mark.parametrize(("maxsize", "diagnosis"), [(10**8, "buffer_too_large"), (None, "leak")])
def test_a_cache_that_will_not_fit(tmp_path, maxsize, diagnosis):
    record_script(tmp_path, START + CACHE.format(maxsize=maxsize, item="np.ones(50_000)") + LOOP)
    (finding,) = findings_of("memory_growth", tmp_path)
    assert (finding["diagnosis"], finding["function"]) == (diagnosis, "load")


SIMULATOR = """
    #include <cstdlib>
    #include <cstring>
    #include <laptime.h>
    #include <unistd.h>
    #include <vector>
    double *volatile latest;
    void (*volatile release)(void *) = free;
    __attribute__((noinline)) void refine() {
        latest = new double[99999]; memset(latest, 1, 799992);
    }
    __attribute__((noinline)) void solve() {
        std::vector<double> v(900000, 1.); usleep(5000 + v[4]);
    }
    int main() {
        for (int i = 0; i < 400; i++) {
            lap_step_begin("sim"); solve(); refine(); release(malloc(9)); lap_step_end();
        }
    }
"""


@pytest.mark.parametrize("linking", ["-fPIE -pie -Wl,-z,now", "-fno-PIE -no-pie", "-fno-plt"])
def test_a_native_program(tmp_path, linking):
    need_program("c++")
    library = laptime.get_library_dir()
    flags = [f"-I{laptime.get_include()}", f"-L{library}", "-llaptime", f"-Wl,-rpath,{library}"]
    source = write_script(tmp_path, SIMULATOR, "sim.cpp")
    run("c++", "-O1", *linking.split(), source, "-o", tmp_path / "sim", *flags)
    run(LAPTIME, "run", "-o", tmp_path / "run", tmp_path / "sim")
    assert [each["function"] for each in findings_of("memory_growth", tmp_path)] == ["refine"]


def test_the_hooks_are_there_only_while_memory_grows(tmp_path):
    """The interpreter's table of allocators can be read, and goes with the libraries' hooks."""
    source = """
import ctypes
def allocator():
    table = (ctypes.c_void_p * 5)()
    ctypes.pythonapi.PyMem_GetAllocator(2, table)
    return table[1]
original = allocator()
steps = laptime.loop(iter(int, 1), "train")
for _ in zip(steps, range(100)): passing(); time.sleep(0.005); assert allocator() == original
for _ in laptime.loop(iter(allocator, None), "train"):
    kept.append(np.ones(20_000)); time.sleep(0.005)
    if allocator() != original or len(kept) > 9999: break
print(len(kept) < 9999)
for _ in laptime.loop(range(6000), "train"):
    time.sleep(0.005)
    if allocator() == original: print(True); break
"""
    assert record_script(tmp_path, START + source).stdout.split() == ["True", "True"]


def test_a_memory_error_is_put_down_to_what_grew(tmp_path):
    source = """
import resource
size = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (size + 350_000_000,) * 2)
def passing(): np.empty(8_000_000)
def work(step): kept.append(np.ones(110_000)); time.sleep(0.005)
"""
    errors = record_script(tmp_path, START + source + LOOP, status=1).stderr
    (finding,) = findings_of("out_of_memory", tmp_path)
    assert "in passing" in errors
    assert (finding["function"], finding["diagnosis"]) == ("work", "leak")
    assert "under its ulimit" in finding["text"]


@pytest.fixture
def limited_group():
    """A control group of version 1 or 2, within this process's own, that has 300 MB."""
    paths = dict(line.split(":")[1:] for line in Path("/proc/self/cgroup").read_text().split())
    is_first = "memory" in paths
    own = paths["memory" if is_first else ""].lstrip("/")
    group = Path("/sys/fs/cgroup", "memory" * is_first, own, f"laptime-test-{os.getpid()}")
    try:
        group.mkdir()
        (group / ("memory.limit_in_bytes" if is_first else "memory.max")).write_text("300M")
    except OSError as error:
        group.exists() and group.rmdir()
        pytest.skip(f"a control group cannot be made here: {error}")
    yield group
    group.rmdir()


def test_the_kernels_kill_is_put_down_to_what_grew(tmp_path, limited_group):
    source = f"""
open("{limited_group}/cgroup.procs", "w").write(str(os.getpid()))
def work(step): kept.append(np.ones(130_000 if step > 100 else 1)); time.sleep(0.005)
"""
    record_script(tmp_path, START + source + LOOP.replace("400", "999"), status=-9)
    (finding,) = findings_of("out_of_memory", tmp_path)
    assert finding["function"] == "work"
    assert "killed by the kernel, under its control group's limit of 315 MB" in finding["text"]
    assert 80 < finding["steps"][0] < 140

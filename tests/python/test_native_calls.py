"""The sampler names the built-in or native call under a Python line, on every version of Python."""

import sys

import pytest
from samples import IN_PYTHON, read_samples, serving
from support import LAPTIME, ROOT, record_script, report, run

INTEGER, LIST, FALSE, IN_LOOP = 1, 2, 16, 512
SET_UP = """
import _thread, collections, functools, re, threading, time, zlib
lock = threading.Lock()
def release_later(): time.sleep(0.02); lock.release()
numbers = list(range(300_000))
queue, data = collections.deque(numbers * 8), bytes(20_000_000)
class Items(list): pass
"""
# Each statement spends nearly all its time in that call, with those traits.
CALLS = {
    "a_function": ("time.sleep(0.01)", "time.sleep", 0),
    "a_method": ("numbers.count(-1)", "list.count", LIST),
    "a_bound_method": ("find = numbers.count; find(-1)", "list.count", 0),
    "a_type": ("set(numbers)", "set", LIST),
    "keywords": ("sorted(numbers, key=None, reverse=False)", "sorted", LIST | FALSE),
    "unpacked": ("zlib.adler32(*[data], **{})", "zlib.adler32", 0),
    "an_index": ("queue[1_200_000]", "collections.deque.__getitem__", INTEGER),
    "a_store": ("queue[1_200_000] = 0", "collections.deque.__setitem__", INTEGER),
    "a_deletion": ("numbers.append(0); del numbers[0]", "list.__delitem__", INTEGER),
    "a_search": ("-1 not in numbers", "list.__contains__", 0),
    "a_with": (
        "lock.acquire(); _thread.start_new_thread(release_later, ())\n        with lock: pass",
        "_thread.lock.__enter__",
        0,
    ),
    "an_operator": ("data + b'x'", "bytes.__add__", 0),
    "deep_in_an_expression": (
        "a, *b = [1, {2: f'{3:>4}'}, (4 if data else 5, data and max(6, *[7], len(set(numbers))))]",
        "set",
        LIST,
    ),
    "in_blocks": (
        "with memoryview(b'') as view:\n"
        "            try: time.sleep(0.01) if view is not None else None\n"
        "            finally: pass",
        "time.sleep",
        0,
    ),
    "past_a_long_jump": (
        f"if not data: {'len(data); ' * 200}\n        time.sleep(0.01)",
        "time.sleep",
        0,
    ),
}


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    directory = tmp_path_factory.mktemp("calls")
    source = IN_PYTHON + SET_UP
    for name, (statement, _, _) in CALLS.items():
        source += f"def {name}():\n    for _ in until_sampled({name!r}, 30):\n        {statement}\n"
        source += f"{name}()\n"
    source += (
        "def in_a_generator(cell):\n"
        "    yield lambda: cell\n"
        "    waits = until_sampled('in_a_generator', 30)\n"
        "    while next(waits, True) is None: time.sleep(0.01)\n"
        "list(in_a_generator(0))\n"
    )
    with serving(directory):
        record_script(directory, source, "--rate", "500")
    return directory / "run"


def commonest_call(run, function):
    calls = [(s.call, s.traits) for s in read_samples(run) if s.stack[-1:] == (function,)]
    return max(calls, key=calls.count)


@pytest.mark.parametrize("case", CALLS)
def test_the_call_is_named(recorded, case):
    _, name, traits = CALLS[case]
    call, found = commonest_call(recorded, case)
    assert (call, found & (INTEGER | LIST | FALSE | IN_LOOP)) == (name, traits | IN_LOOP)


def test_in_a_generator_with_a_cell_and_no_for_loop(recorded):
    call, traits = commonest_call(recorded, "in_a_generator")
    assert (call, traits & IN_LOOP) == ("time.sleep", 0)


def test_a_function_s_own_time_includes_its_native_calls(recorded):
    document = report(recorded)
    (own,) = [row for row in document["functions"] if row["name"] == "a_search"]
    (call,) = [
        row
        for row in document["native_calls"]
        if (row["caller"], row["name"]) == ("a_search", "list.__contains__")
    ]
    assert 0 < call["total_s"] <= own["self_s"] + 1e-9
    assert call["line"] == own["line"] + 2
    assert "list.__contains__" not in [row["name"] for row in document["functions"]]


def test_no_operator_is_put_down_to_none(tmp_path):
    source = """
import functools, operator
union = functools.reduce(operator.or_, [type(f"Kind{i}", (), {}) for i in range(300)])
def join():
    for _ in until_sampled("join", 30):
        for _ in range(100): None | union  # the operator is the union's
join()
"""
    with serving(tmp_path):
        record_script(tmp_path, IN_PYTHON + source, "--rate", "500")
    calls = [s.call for s in read_samples(tmp_path / "run") if s.stack[-1:] == ("join",)]
    assert calls
    assert "NoneType.__or__" not in calls


def test_the_hot_lines_show_it(tmp_path):
    with serving(tmp_path):
        record_script(tmp_path, IN_PYTHON + "sleep_until_sampled('<module>', 50)")
    assert "└─ time.sleep" in run(LAPTIME, "report", tmp_path / "run").stdout


def test_the_table_of_opcodes_matches_this_python():
    table = run(sys.executable, ROOT / "scripts" / "python_opcodes.py").stdout
    assert table in (ROOT / "src" / "collect" / "sampler" / "opcode_tables.c").read_text()


@pytest.mark.parametrize(
    ("loop", "spins"),
    [
        ("while not state.is_done: pass", True),
        ("while True:\n        if flags[0] is not None or state.is_done: break", True),
        ("while not state.is_done: state.count = 1", False),
        ("while not state.is_done: len(flags)", False),
    ],
)
def test_a_loop_that_only_reads_is_a_spin(tmp_path, loop, spins):
    source = f"""
import threading, types
state, flags = types.SimpleNamespace(is_done=False), [None]
def wait():
    {loop}
threading.Timer(0.5, setattr, [state, "is_done", True]).start()
wait()
"""
    record_script(tmp_path, source)
    calls = report(tmp_path / "run")["native_calls"]
    assert any(call["name"] == "[spin]" for call in calls) == spins

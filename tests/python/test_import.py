"""Other profilers' formats, on small files whose right values are known."""

import collections
import cProfile
import gzip
import json
import marshal
import pstats
import random
import re
import sys

import call_programs
import laptime
import pytest
from exports import export
from foreign_files import (
    AUSTIN,
    CLEAN,
    CPU_PROFILE,
    EVENTED,
    EVENTS,
    FOLDED,
    FRAMES,
    SAMPLED,
    STACK_FRAMES,
    pprof,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from sampling import functions, read_folded
from support import LAPTIME, loops, report, run, sections, write_script

VARIANTS = {
    "clean": str.encode,
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "mark": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": lambda text: text.encode("utf-16-be"),
    "blank lines": lambda text: ("\n" * 5000 + text.replace("\n", "\n \n") + "\n").encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
}


def load(directory, content):
    (directory / "input").write_bytes(content if isinstance(content, bytes) else content.encode())
    return laptime.load(directory / "input")


def times(profile):
    rows = functions(profile.to_dict()).items()
    return {name: (round(row["self_s"], 9), round(row["total_s"], 9)) for name, row in rows}


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("form", CLEAN)
def test_every_form_and_encoding_gives_the_same(tmp_path, form, variant):
    profile = load(tmp_path, VARIANTS[variant](CLEAN[form]))
    assert times(profile) == {"main": (0.01, 0.04), "é": (0.03, 0.03)}
    assert functions(profile.to_dict())["é"]["calls"] == (
        1 if form in ("array", "object") else None
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_values_of_any_size_lie_across_the_pieces_that_are_read(tmp_path, encoding):
    sizes = [*range(3000, 6000, 7), 300_000, 2_000_000, 1]
    events = [{**complete("é😀", 10 * i, 5), "args": ["😀" * n]} for i, n in enumerate(sizes)]
    text = json.dumps(events, ensure_ascii=False).replace("}, {", "},\n{")
    rows = functions(load(tmp_path, text.encode(encoding)).to_dict())
    assert rows["é😀"]["calls"] == len(sizes)
    for wrong in (text[:-2] + "x}]", text.replace("\n", "")[:-2] + "x}]"):
        with pytest.raises(json.JSONDecodeError) as error:
            json.loads(wrong)
        place = f"line {error.value.lineno}, column {error.value.colno}: not JSON"
        with pytest.raises(ValueError, match=place):
            load(tmp_path, wrong.encode(encoding))


def test_more_slices_than_are_sorted_at_once_may_come_in_any_order(tmp_path):
    events = [
        complete(name, 10 * i + at, 9 - 2 * at)
        for i in range(40_000)
        for at, name in enumerate("ab")
    ]
    random.Random(0).shuffle(events)
    assert times(load(tmp_path, json.dumps(events))) == {"a": (0.08, 0.36), "b": (0.28, 0.28)}


@pytest.mark.parametrize("variant", VARIANTS)
def test_collapsed_stacks_have_counts_and_no_times(tmp_path, variant):
    document = load(tmp_path, VARIANTS[variant](FOLDED)).to_dict()
    keys = "self_count", "total_count", "self_s", "total_s"
    rows = {name: [row[key] for key in keys] for name, row in functions(document).items()}
    assert rows == {"main": [1, 4, None, None], "é": [3, 3, None, None]}
    assert (document["wall_s"], document["time"]) == (None, None)


def test_no_output_gives_counts_a_unit(tmp_path):
    source, other = tmp_path / "a.folded", tmp_path / "b.folded"
    source.write_text((FOLDED + "main;_find_and_load (<frozen importlib._bootstrap>:1) 1\n") * 30)
    other.write_text(FOLDED * 3)
    texts = [run(LAPTIME, "report", source, *more).stdout for more in ([], ["--functions"])]
    texts += [run(LAPTIME, "compare", source, other, "-o", tmp_path / "change.svg").stdout]
    texts += [export(source, tmp_path / f"a.{end}").read_text() for end in ("md", "dot", "svg")]
    for text in [*texts, (tmp_path / "change.svg").read_text()]:
        assert "é" in text
        assert not re.findall(r"\d (?:ns|µs|ms|s)\b", text)
    assert "150 counts" in texts[0]
    for format in ("pstats", "chrometrace"):
        refusal = run(LAPTIME, "export", source, "-f", format, "-o", "-", status=2).stderr
        assert "has only counts" in refusal
    (tmp_path / "a.austin").write_text(AUSTIN)
    assert "only counts" in run(LAPTIME, "compare", source, tmp_path / "a.austin", status=2).stderr


def test_the_slices_of_a_trace_with_samples_are_sections(tmp_path):
    document = load(tmp_path, CLEAN["devtools"]).to_dict()
    assert list(sections(document=document)) == ["RunTask"]
    assert (functions(document)["é"]["file"], functions(document)["é"]["line"]) == ("/a.js", 5)


def test_an_array_may_be_cut_anywhere_after_its_first_event(tmp_path):
    text = json.dumps(EVENTS)
    for end in range(text.index("}") + 1, len(text)):
        assert times(load(tmp_path, text[:end]))["é"] == (0.03, 0.03)
    notices = load(tmp_path, text[: text.index('"E"')]).to_dict()["notices"]
    assert ["ends within an event" in notices[0], "never end" in notices[1]] == [True, True]


def test_what_strict_parsers_refuse_is_read(tmp_path):
    event = b'{"ph": "X", "name": "a\tb\xff", "ts": 1, "dur": 2, "args": [NaN, %d]}' % 2**64
    profile = load(tmp_path, b'{"events": [3], "traceEvents": [%s,], "a": [1,],}' % event)
    assert [row["calls"] for row in functions(profile.to_dict()).values()] == [1]


def test_a_name_may_hold_half_a_surrogate_pair_or_a_nul(tmp_path):
    events = [complete("a\udcff", 0, 1), complete("b\0c", 2, 1), complete(7, 4, 1)]
    assert set(times(load(tmp_path, json.dumps(events)))) == {"a\ufffd", "b\\0c", "7"}


def test_a_line_number_may_have_a_decimal_point(tmp_path):
    profile = load(tmp_path, CLEAN["sampled"].replace('"line": 2', '"line": 2.0'))
    assert "main (a.py:2)" in str(profile)


def complete(name, start, duration, pid=1):
    return {"ph": "X", "name": name, "ts": start, "dur": duration, "pid": pid, "tid": pid}


def test_too_many_names_do_not_crowd_out_the_rest(tmp_path):
    events = [complete(f"{step:0800}", 10 * step, 5) for step in range(12_000)]
    events += [complete("hot", 10 * step + 6, 3) for step in range(12_000)]
    document = load(tmp_path, json.dumps(sorted(events, key=lambda e: e["ts"]))).to_dict()
    calls = {name: row["calls"] for name, row in functions(document).items()}
    assert (calls["hot"], sum(calls.values())) == (12_000, 24_000)
    assert len(calls) > 4000
    assert "[other]" in document["notices"][0]


def test_shortened_slices_are_told(tmp_path):
    profile = load(tmp_path, json.dumps([complete("a", 0, 100), complete("b", 10, 1000)]))
    assert "shortened: 1, by 0.000910 s" in profile.to_dict()["notices"][0]


def test_a_gpu_is_never_the_main_process(tmp_path):
    label = {"ph": "M", "name": "process_labels", "pid": 1, "args": {"labels": "GPU 1"}}
    events = [label, complete("kernel", 0, 9), complete("launch", 0, 5, pid=4045)]
    assert list(functions(load(tmp_path, json.dumps(events)).to_dict())) == ["launch"]


def test_slices_give_calls_with_recursion_and_threads(tmp_path):
    spans = [("f", 0, 100), ("f", 10, 50), ("g", 20, 10), ("f", 70, 99)]
    events = [
        {"ph": "X", "name": name, "ts": ts, "dur": dur, "pid": 1, "tid": 1}
        for name, ts, dur in spans
    ]
    events += [{**events[2], "tid": 2}, {**events[2], "pid": 5}]
    document = load(tmp_path, json.dumps(events[::-1])).to_dict()
    f = functions(document)["f"]
    assert (f["calls"], f["primitive_calls"], f["total_s"], f["self_s"]) == pytest.approx(
        (3, 1, 100e-6, 90e-6)
    )
    assert [functions(document, role)["g"]["calls"] for role in ("thread", "worker")] == [1, 1]


def test_pstats_comes_back_whole_and_gives_a_flame_graph(tmp_path):
    profile = cProfile.Profile()
    profile.runcall(lambda: (call_programs.language(), call_programs.libraries()))
    profile.dump_stats(tmp_path / "a.prof")
    again = pstats.Stats(str(export(tmp_path / "a.prof", tmp_path / "b.prof"))).stats
    assert again.keys() == profile.stats.keys()
    for key, (*figures, callers) in profile.stats.items():
        assert again[key][:4] == pytest.approx(figures, abs=1e-7)
        assert again[key][4].keys() == callers.keys()
        for caller, edge in callers.items():
            assert again[key][4][caller] == pytest.approx(edge, abs=1e-7)
    assert functions(report(tmp_path / "a.prof"))["fib"]["calls"] == 479
    stacks = read_folded(export(tmp_path / "a.prof", tmp_path / "a.folded"))
    own_s = sum(row[2] for row in profile.stats.values())
    assert sum(stacks.values()) == pytest.approx(1e6 * own_s, abs=len(stacks))
    # cProfile also times the call that switches it off, which takes any time on a busy machine.
    roots = {stack[0] for stack in stacks if "'disable'" not in stack[0]}
    assert [root.split()[0] for root in roots] == ["<lambda>"]


def test_pstats_with_a_root_that_recurs_adds_up(tmp_path):
    """exec runs the script, which imports a module with exec. Two more only call each other."""
    run_code, script, load_module, module, train, ping, pong = (
        ("a.py", 1, name) for name in "ESLMTPQ"
    )
    own = {run_code: 1, script: 2, load_module: 4, module: 8, train: 16, ping: 32, pong: 64}
    rows = {
        run_code: (1, 2, 1, 31, {load_module: (1, 1, 0.5, 8.5)}),
        script: (1, 1, 2, 30.5, {run_code: (1, 1, 2, 30.5)}),
        load_module: (1, 1, 4, 12.5, {script: (1, 1, 4, 12.5)}),
        module: (1, 1, 8, 8, {run_code: (1, 1, 8, 8)}),
        train: (1, 1, 16, 16, {script: (1, 1, 16, 16)}),
        ping: (1, 1, 32, 96, {pong: (1, 1, 32, 96)}),
        pong: (1, 1, 64, 64, {ping: (1, 1, 64, 64)}),
    }
    assert load(tmp_path, marshal.dumps(rows)).to_dict()["wall_s"] == pytest.approx(127)
    by_leaf = collections.Counter()
    for stack, count in read_folded(export(tmp_path / "input", tmp_path / "a.folded")).items():
        by_leaf[stack[-1][0]] += count
    assert by_leaf == {key[2]: seconds * 10**6 for key, seconds in own.items()}


def test_a_file_of_the_module_profile(tmp_path):
    source = "def leaf(): return {1, 2} and (1j, ..., b'', 2**99, 1 in {3, 4}, [0][:1])\n"
    script = write_script(tmp_path, source + "for _ in range(50): leaf()")
    run(sys.executable, "-Wignore", "-m", "profile", "-o", tmp_path / "a.prof", script)
    document = report(tmp_path / "a.prof")
    assert functions(document)["leaf"]["calls"] == 50
    own_s = sum(row["self_s"] for row in document["functions"])
    assert document["wall_s"] == pytest.approx(own_s, abs=1e-7)


def test_a_very_deep_stack_keeps_its_leaf(tmp_path):
    rows = functions(load(tmp_path, ";".join(f"f{i}" for i in range(9000)) + " 2\n").to_dict())
    assert (rows["f8999"]["self_count"], rows["[cut]"]["total_count"]) == (2, 2)


@pytest.mark.parametrize(
    "content",
    [pprof(b"milliseconds", values=(30, 10)), pprof(b"count", b"milliseconds")],
    ids=["times", "a period"],
)
def test_pprof(tmp_path, content):
    profile = load(tmp_path, gzip.compress(content))
    assert times(profile) == {"main": (0.01, 0.04), "é": (0, 0.03), "0xabc": (0.03, 0.03)}
    assert functions(load(tmp_path, pprof(b"count")).to_dict())["main"]["total_count"] == 4


def ranges(tmp_path, names):
    """Each has its start and its length, in microseconds."""
    events = [{**complete(*each), "cat": "user_annotation"} for each in names]
    document = load(tmp_path, json.dumps(events)).to_dict()
    steps = {name: row["steps"] for name, row in loops(document).items()}
    return steps, {path: row["calls"] for path, row in sections(document=document).items()}


@pytest.mark.parametrize(
    ("name", "loop"),
    [
        ("step {}", "step"),
        ("iteration_{:03}", "iteration"),
        ("Train step[{}/40]", "Train step"),
        ("epoch 1, batch {}: loss=0.25", "epoch batch loss"),
        ("solve {}", "solve"),
        ("{}", "step"),
    ],
)
def test_ranges_named_for_each_iteration_are_a_loop(tmp_path, name, loop):
    names = [(name.format(i + 5), 100 * i, 90 + (i == 7)) for i in range(20)]
    names += [(f"forward {i}", 100 * i + 1, 50) for i in range(20)]
    names += [(f"conv{n}", 100 * i + 2 + n, 1) for i in range(20) for n in (1, 2)]
    paths = [loop, f"{loop}/forward", f"{loop}/forward/conv1", f"{loop}/forward/conv2"]
    assert ranges(tmp_path, names) == ({loop: 20}, dict.fromkeys(paths, 20))
    assert report(tmp_path / "input")["loops"][0]["max_step"] == 12


def test_batches_that_are_numbered_anew_in_each_epoch(tmp_path):
    names = [(f"epoch {epoch}", 1000 * epoch, 1000) for epoch in range(3)]
    names += [(f"batch {i % 10}", 100 * i, 90) for i in range(30)]
    assert ranges(tmp_path, names)[0] == {"epoch": 3, "epoch/batch": 30}


@pytest.mark.parametrize(
    ("names", "count"),
    [
        ([(f"layer {i}", 10 * i, 10) for i in range(32)], 32),
        ([(f"conv{i}", 10 * i, 2) for i in range(12)], 12),
        ([(f"step{i % 3}", 10 * i, 10) for i in range(30)], 3),
        ([(f"{'ab'[i % 2]} step {i // 2}", 10 * i, 10) for i in range(30)], 2),
    ],
    ids=["layers", "one pass", "phases", "side by side"],
)
def test_other_numbered_ranges_are_no_loop(tmp_path, names, count):
    steps, paths = ranges(tmp_path, names)
    assert (steps, len(paths)) == ({}, count)


def speedscope(profile, **changes):
    return json.dumps({"shared": FRAMES, "profiles": [{**profile, **changes}]})


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("\n\n", "nothing in it"),
        (b"\x89PNG\r\n\x1a\n\0\0", "not a laptime recording, pstats, speedscope"),
        ("a;b 1\na;c\n", "line 2 does not end in a space and a count"),
        ("a 1\nb -1\n", "line 2"),
        ('{"a": 1}', "has no traceEvents, profiles or timed samples"),
        ("[]", "none of its 0 events"),
        ('[{"ph": "X"},\n{"ph": "X", "ts": 1}]', "line 1, column 2: event 1 has no 'ts'"),
        ('[{"ph": "X", "ts": NaN}]', "event 1 has a bad time"),
        ('[{"ph": "X", "ts": 1e300}]', "event 1 has a bad time"),
        ('[{"ph": "i"}, 3]', "event 2 has no fields"),
        ('{"traceEvents": [{"ph": "X", "ts": 1},', "line 1, column 39: the file ends too soon"),
        ('{"traceEvents": []}\n{}', "line 2, column 1: there is more"),
        ('{"traceEvents": [{},\n{}], "a": b}', "line 2, column 11: not JSON"),
        ('{"traceEvents": [{}], "a": "b', "line 1, column 30: the file ends too soon"),
        ("[{} {}]", "line 1, column 5: not JSON"),
        ('{"traceEvents": 3}', "its traceEvents is not an array"),
        ('{"profiles": [3]}', "column 15: a profile is not an object"),
        (json.dumps({**CPU_PROFILE, "samples": [3]}), "it has 1 samples, and times for 4"),
        (json.dumps({**CPU_PROFILE, "samples": [3, 3, 9, 3]}), "frame 9 of a sample is missing"),
        (json.dumps({**STACK_FRAMES, "stackFrames": {"1": {"parent": "1"}}}), "its own caller"),
        (AUSTIN.replace("wall", "memory"), "Austin's memory mode has no times"),
        (pprof(b"bytes"), "its unit, bytes, is not one of time"),
        (pprof(b"count")[:-1], "a pprof file that is cut short"),
        (pprof(b"count", values=(2**64 - 1, 1)), "negative as in a difference"),
        ("é 1\n".encode("utf-16")[:-1], "not valid UTF-16"),
        (speedscope(SAMPLED, weights=[1, "a", 2]), "column 193: one of the weights makes no sense"),
        ('{"a": ' + "[" * 10**6, "the file ends too soon"),
        (gzip.compress(CLEAN["object"].encode(), mtime=0)[:-20], "gzip data is damaged or cut"),
        (speedscope(SAMPLED, unit="bytes"), "profile 1: its unit, bytes, is not one of time"),
        (speedscope(SAMPLED, weights=[1]), "3 samples and 1 weights"),
        (speedscope(SAMPLED, samples=[[0], [5], [0]]), "there is no frame 5"),
        (
            speedscope(EVENTED, events=EVENTED["events"][::-1]),
            "event 1 closes a frame that is not the open",
        ),
        (b"{(\xff\xff\xff\x7f", "byte 6: not a whole pstats file: it is cut short"),
        (b"\xfb0", "no functions"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_what_cannot_be_read_exits_2_with_the_cause_and_the_place(tmp_path, content, cause):
    with pytest.raises(ValueError, match="input: ") as error:
        load(tmp_path, content)
    assert cause in str(error.value)
    result = run(LAPTIME, "report", tmp_path / "input", status=2)
    assert (result.stdout, result.stderr.count("\n"), cause in result.stderr) == ("", 1, True)


@pytest.fixture(scope="module")
def seeds(tmp_path_factory):
    directory = tmp_path_factory.mktemp("seeds")
    cProfile.runctx("fib(3)", vars(call_programs), {}, str(directory / "a.prof"))
    return directory, [
        *map(str.encode, CLEAN.values()),
        (directory / "a.prof").read_bytes(),
        pprof(b"count"),
        FOLDED.encode(),
    ]


SPLICES = st.sampled_from(
    [b"null", b"[]", b"{}", b'""', b"-1", b"1e99", b"true", b'"\\ud800"']
) | st.binary(max_size=2)


@settings(max_examples=1500, deadline=None, derandomize=True, database=None)
@given(
    st.integers(0, len(CLEAN) + 2),
    st.lists(st.tuples(st.floats(0, 1), st.integers(0, 9), SPLICES), min_size=1, max_size=2),
)
def test_a_damaged_file_is_read_or_refused(seeds, which, edits):
    directory, contents = seeds
    content = contents[which]
    for place, removed, inserted in edits:
        at = int(place * len(content))
        content = content[:at] + inserted + content[at + removed :]
    try:
        text = str(load(directory, content))
    except ValueError as error:
        text = str(error)
    assert "input" in text

"""laptime export and Profile.export, as far as the standard library can read them."""

import csv
import gzip
import json
import pstats
import resource

import laptime
import pytest
from exports import JOB, ODD_NAME, export, speedscope_slices
from made_up import Run
from sampling import count_with, functions, read_folded, with_spin
from support import LAPTIME, record_script, report, run, spend, totals


@pytest.fixture(scope="module")
def exact(tmp_path_factory):
    directory = tmp_path_factory.mktemp("exact")
    record_script(directory, JOB, "--rate", "0")
    return directory / "run"


@pytest.fixture(scope="module")
def sampled(tmp_path_factory):
    source = """
        import laptime
        class Model:
            def early(self): spin(0.1)
            def late(self, depth): self.late(depth - 1) if depth else spin(0.1)
        def main():
            for step in laptime.loop(range(6), "train"):
                with laptime.section("work"):
                    Model().early() if step < 3 else Model().late(3)
    """
    directory = tmp_path_factory.mktemp("sampled")
    record_script(directory, with_spin(source))
    return directory / "run"


def test_a_chrome_trace_has_steps_sections_counters_threads_and_processes(exact, tmp_path):
    events = json.loads(export(exact, tmp_path / "a.trace.json").read_text())
    assert (
        json.loads(gzip.decompress(export(exact, tmp_path / "a.trace.json.gz").read_bytes()))
        == events
    )
    steps = [event for event in events if event.get("cat") == "step"]
    assert [(step["args"]["step"], step["dur"]) for step in steps] == [
        (number, 14000 if number == 3 else 10000) for number in range(6)
    ]
    assert steps[1]["ts"] == pytest.approx(steps[0]["ts"] + 10000)
    named = {event["name"]: event for event in events}
    assert sum(event["name"] == "data" for event in events) == 6
    assert (named["samples"]["ph"], named["samples"]["args"]) == ("C", {"value": 32})
    assert named["train/forward/engine (ms)"]["args"] == {"value": 1}
    assert named["prefetch"]["tid"] != named[ODD_NAME]["tid"]
    assert named["decode"]["pid"] != named[ODD_NAME]["pid"]
    assert named["first"]["tid"] != named["second"]["tid"]


def test_hundreds_of_hosts_get_ids_that_viewers_take(tmp_path):
    for rank in range(520):
        each = Run(rank=rank, sampled=False)
        each.timed("work", 1)
        each.save(tmp_path / "run")
    events = json.loads(export(tmp_path / "run", tmp_path / "a.trace.json").read_text())
    ids = {event["pid"] for event in events if event["name"] == "work"}
    assert len(ids) == 520
    assert max(ids) < 2**31


def test_speedscope_gets_true_times_that_nest(exact, sampled, tmp_path):
    slices = speedscope_slices(export(exact, tmp_path / "speedscope.json"))
    heads = [
        (start, end - start)
        for _, names, start, end in slices
        if names == ("train", "forward", "head")
    ]
    assert [(start - heads[0][0], ns) for start, ns in heads[:3]] == [
        (n * 10**7, 5 * 10**6) for n in range(3)
    ]
    assert {names for _, names, _, _ in slices} >= {("first",), ("second",), ("decode",)}
    slices = speedscope_slices(export(sampled, tmp_path / "a.speedscope.json"))
    fourth_step = [start for _, names, start, _ in slices if names == ("train",)][3]
    late = min(start for _, names, start, _ in slices if names[-1].endswith("late"))
    assert abs(late - fourth_step) < 0.06e9


def test_a_long_timeline_passes_through_the_spool_in_order(tmp_path):
    source = """
        import laptime
        for epoch in laptime.loop(range(3), "epoch"):
            for _ in laptime.loop(range(5000), "sim"):
                with laptime.section("a"), laptime.section("b"): pass
    """
    record_script(tmp_path, source, "--rate", "0")
    slices = speedscope_slices(export(tmp_path / "run", tmp_path / "speedscope.json"))
    assert len({profile for profile, *_ in slices}) == 1
    assert sum(names == ("epoch", "sim", "a", "b") for _, names, _, _ in slices) == 15000
    with export(tmp_path / "run", tmp_path / "a.csv").open() as file:
        assert [int(row["step"]) for row in csv.DictReader(file)] == list(range(15000))


def test_csv_has_a_row_for_each_step(exact, tmp_path):
    with export(exact, tmp_path / "a.csv", "--steps", "2:5").open() as file:
        rows = list(csv.DictReader(file))
    assert [(row["step"], row["total_s"]) for row in rows] == [
        ("2", "0.01"),
        ("3", "0.014"),
        ("4", "0.01"),
    ]
    assert (rows[0][f"train/forward/{ODD_NAME}"], rows[0]["samples"]) == ("0.003", "32")


def test_a_name_that_looks_like_a_formula_stays_text(tmp_path):
    source = """
        import laptime
        for _ in laptime.loop(range(1), "@loop"):
            for name in ("=a", "+b", "-c", "step"): laptime.counter(name, -1)
    """
    record_script(tmp_path, source)
    header, row = csv.reader(export(tmp_path / "run", tmp_path / "a.csv").read_text().splitlines())
    assert header[3:] == ["'@loop/data", "'=a", "'+b", "'-c", "[counter] step"]
    assert row[-1] == "-1"


def test_sections_stand_in_where_there_are_no_stacks(exact, tmp_path):
    stacks = read_folded(export(exact, tmp_path / "a.folded"))
    assert (stacks["train", "forward", "head"], stacks["train", "data"]) == (34000, 12000)
    stats = pstats.Stats(str(export(exact, tmp_path / "a.prof", "--steps", "3:5"))).stats
    assert stats["~", 0, "head"] == (
        2,
        2,
        0.014,
        0.014,
        {("~", 0, "forward"): (2, 2, 0.014, 0.014)},
    )
    assert (
        "| train/forward/head | 58% | 7.00 ms |"
        in export(exact, tmp_path / "a.md", "--steps", "3:5").read_text()
    )


def test_pstats_from_samples_agrees_with_the_report(sampled, tmp_path):
    stats = pstats.Stats(str(export(sampled, tmp_path / "a.prof"))).stats
    by_name = {key[2]: row for key, row in stats.items() if key[0].endswith("job.py")}
    (late,) = (row for name, row in functions(report(sampled)).items() if name.endswith("late"))
    assert by_name["late"][3] == pytest.approx(late["total_s"])
    assert {key[2] for key in by_name["late"][4]} == {"main", "late"}
    assert by_name["spin"][2] == pytest.approx(functions(report(sampled))["spin"]["self_s"])


def test_steps_narrow_the_samples(sampled, tmp_path):
    stacks = read_folded(export(sampled, tmp_path / "a.folded", "--steps", "4:"))
    assert count_with(stacks, "main", "spin") > 10
    assert not any("early" in frame for stack in stacks for frame in stack)
    events = json.loads(export(sampled, tmp_path / "a.trace.json", "--steps", ":2").read_text())
    assert [event["args"]["step"] for event in events if event.get("cat") == "step"] == [0, 1]


def test_what_is_exported_comes_back(exact, sampled, tmp_path):
    first = export(sampled, tmp_path / "a.folded")
    assert read_folded(export(first, tmp_path / "b.folded")) == read_folded(first)
    for name in ("a.prof", "a.trace.json.gz", "a.speedscope.json"):
        again = functions(report(export(sampled, tmp_path / name)))
        for function in ("spin", "main"):
            assert again[function]["total_s"] == pytest.approx(
                functions(report(sampled))[function]["total_s"]
            )
    document = report(export(exact, tmp_path / "b.trace.json"))
    assert totals(document=document)["train/forward/head"] == (6, 34)
    assert document["loops"][0]["max_step"] == 3


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["-f", "png"], 'no format "png". Choose from pstats (.prof)'),
        (["--steps", "4:2"], "A:B"),
        (["--steps", "70:80"], "not in the recording"),
        (["--loop", "eval"], 'no loop "eval"'),
        (["--from", "calls"], "Record with --calls"),
        (["--from", "samples"], "no samples"),
        (["-f", "callgraph"], "Install graphviz"),
        ([], "File too large"),
    ],
)
def test_a_failed_export_leaves_the_old_file(exact, tmp_path, options, cause):
    target = tmp_path / "a.svg"
    target.write_text("old")
    limit = (resource.RLIM_INFINITY if options else 2000, resource.RLIM_INFINITY)
    result = run(
        *(LAPTIME, "export", exact, "-o", target, *options),
        status=2,
        env={"PATH": ""},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limit),
    )
    assert cause in result.stderr
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("a.svg", "old")]


def test_the_name_or_stdout(exact, tmp_path):
    assert (
        "does not tell the format" in run(LAPTIME, "export", exact, "-o", "a.json", status=2).stderr
    )
    assert run(LAPTIME, "export", exact, "-o", "-", "-f", "csv").stdout.startswith("step,")
    folded = export(exact, tmp_path / "a.folded")
    assert "is the file to be read" in run(LAPTIME, "export", folded, "-o", folded, status=2).stderr


def test_an_export_too_big_for_its_viewer_warns(tmp_path):
    source = """
        import laptime, time
        for step in laptime.loop(range(270_000)):
            with laptime.section("x" * 1000): step % 10_000 or time.sleep(0.01)
    """
    record_script(tmp_path, source, "--rate", "0")
    result = run(LAPTIME, "export", tmp_path / "run", "-f", "chrometrace", "-o", "/dev/null")
    assert "too big for its viewer. Export a part with --steps" in result.stderr


def test_profile_export(exact, tmp_path):
    profile = laptime.load(exact)
    profile.export(tmp_path / "a.txt", "folded", steps=range(3, 4))
    assert read_folded(tmp_path / "a.txt")["train", "forward", "head"] == 9000
    with pytest.raises(ValueError, match="does not tell the format"):
        profile.export(tmp_path / "a.txt")
    with pytest.raises(FileNotFoundError):
        profile.export(tmp_path / "nowhere" / "a.svg")


@pytest.mark.on_test_clock
def test_stats_exports_its_sections(tmp_path):
    with laptime.section("outer"):
        spend("inner", 2)
    laptime.stats().export(tmp_path / "a.folded")
    assert read_folded(tmp_path / "a.folded") == {("outer", "inner"): 2000}
    with pytest.raises(ValueError, match="no loop"):
        laptime.stats().export(tmp_path / "a.csv")


def test_the_format_follows_the_file_s_own_name(exact, tmp_path):
    export(exact, "./o.gz", cwd=tmp_path)
    assert json.loads(gzip.decompress((tmp_path / "o.gz").read_bytes()))


def test_steps_are_those_of_the_chosen_thread(tmp_path):
    source = """
        import laptime, threading
        def work(start):
            for _ in laptime.loop(range(3), "work", start=start): pass
        work(0)
        thread = threading.Thread(target=work, args=[100])
        thread.start()
        thread.join()
    """
    record_script(tmp_path, source)
    with export(tmp_path / "run", tmp_path / "steps.csv", "--thread", "main").open() as file:
        assert [row["step"] for row in csv.DictReader(file)] == ["0", "1", "2"]

"""What a job shows while it runs: findings, and figures for TensorBoard and Prometheus."""

import json
import re
import sys

import pytest
from support import (
    LAPTIME,
    Job,
    eventually,
    need_module,
    need_program,
    record_script,
    report,
    run,
    run_script,
)

NAME = 'a "b" \\ <i>*c*</i>\n\x1b'
SHOWN = 'a "b" \\ <i>*c*</i>\\n\\x1b'
SOURCE = f"""
    import itertools, select, sys, time, laptime
    def write_log(): time.sleep(0.06)
    for step in laptime.loop(itertools.count(), "train"):
        with laptime.section({NAME!r}):
            time.sleep(0.002)
            if step % 20 == 19: write_log()
        if select.select([0], [], [], 0)[0]: break
"""
READ_EVENTS = """
    import json, sys
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
    from tensorboard.plugins.text.text_plugin import text_array_to_html
    from tensorboard.util.tensor_util import make_ndarray
    events = EventAccumulator(sys.argv[1], {"scalars": 0, "tensors": 0}).Reload()
    tags, findings = events.Tags()["scalars"], events.Tensors("findings")
    scalars = {tag: [(e.step, e.value) for e in events.Scalars(tag)] for tag in tags}
    pages = [text_array_to_html(make_ndarray(e.tensor_proto), True) for e in findings]
    print(json.dumps([scalars, pages, list(events.PluginTagToContent("text"))]))
"""


def samples_in(path):
    lines = path.read_text().splitlines() if path.exists() else []
    return {k: float(v) for k, _, v in (x.rpartition(" ") for x in lines if x[0] != "#")}


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    """What was seen of one job as it ran, and its directory once it has ended."""
    directory = tmp_path_factory.mktemp("live")
    metrics = directory / "new" / "job.prom"
    options = "--prometheus", metrics, "--tensorboard", directory / "new" / "board"
    readings, counts = [], []

    def has_finding():
        readings.append(samples_in(metrics))
        counts.extend(loop["steps"] for loop in report(job.run)["loops"])
        return (
            sum("periodic" in name for reading in readings for name in reading)
            and readings[-1].get("laptime_wall_seconds_total", 0) > 3
        )

    with Job(directory, SOURCE, *options) as job:
        eventually(lambda: list(job.run.glob("*.seg")))
        eventually(has_finding)
        top = run(LAPTIME, "top", job.run, "--duration", "2", "--delay", "0.5").stdout
        job.tell()
        assert job.finish()[0] == 0
    return directory, readings, counts, top


def test_counts_never_go_backwards(watched):
    directory, readings, counts, _ = watched
    readings = [*readings, samples_in(directory / "new" / "job.prom")]
    assert counts == sorted(counts)
    for name in (name for name in readings[-1] if "_total" in name):
        values = [reading.get(name, 0) for reading in readings]
        assert values == sorted(values), name


def test_top_shows_findings_as_the_job_runs(watched):
    assert re.search(r"^\* Every 20th step", watched[3], re.M)


def test_prometheus(watched):
    need_program("promtool")
    path = watched[0] / "new" / "job.prom"
    run("promtool", "check", "metrics", input=path.read_text())
    samples, (loop,) = samples_in(path), report(watched[0] / "run")["loops"]
    assert samples['laptime_steps_total{role="main",loop="train"}'] == loop["steps"]
    assert samples['laptime_loop_seconds_total{role="main",loop="train"}'] == loop["total_s"]
    label = SHOWN.replace("\\", "\\\\").replace('"', '\\"')
    assert samples[f'laptime_section_seconds_total{{role="main",section="train/{label}"}}'] > 1
    assert any('kind="periodic"' in name and "write_log (job.py:3)" in name for name in samples)
    assert max(reading.get('laptime_memory_bytes{role="main"}', 0) for reading in watched[1]) > 1e6
    assert sorted(each.name for each in path.parent.iterdir()) == ["board", "job.prom"]


def test_pages_that_workers_share_with_their_parent_count_once(tmp_path):
    source = """
        import multiprocessing, time
        data = b"x" * 200_000_000
        def work(ready):
            own = b"y" * 20_000_000
            ready.wait()
            time.sleep(999)
        fork = multiprocessing.get_context("fork")
        ready = fork.Barrier(4)
        for _ in range(3): fork.Process(target=work, args=[ready], daemon=True).start()
        ready.wait()
        print("ready")
        input()
    """
    path = tmp_path / "job.prom"

    def megabytes(role):
        return samples_in(path).get(f'laptime_memory_bytes{{role="{role}"}}', 0) / 1e6

    with Job(tmp_path, source, "--prometheus", path) as job:
        assert job.hear() == "ready"
        eventually(
            lambda: path.exists() and megabytes("main") > 200 and 40 < megabytes("worker") < 200
        )


def test_tensorboard(watched, tmp_path):
    need_module("tensorboard")
    scalars, pages, texts = json.loads(
        run_script(tmp_path, READ_EVENTS, watched[0] / "new" / "board").stdout
    )
    (loop,) = report(watched[0] / "run")["loops"]
    steps, seconds = zip(*scalars["step_seconds/train"], strict=True)
    assert (list(steps), steps[-1]) == (sorted(set(steps)), loop["steps"])
    total_s = sum((b - a) * s for a, b, s in zip((0, *steps), steps, seconds, strict=False))
    assert total_s == pytest.approx(loop["total_s"], rel=1e-4)
    assert {f"section_seconds/train/{SHOWN}", "memory_bytes/main"} <= set(scalars)
    assert texts == ["findings"]
    assert "Every 20th step" in pages[-1]
    assert "&lt;i&gt;*c*&lt;/i&gt;" in pages[-1]


def test_record_and_the_variables_do_the_same_and_count_items(tmp_path):
    need_module("torch")
    source = f"""
        import laptime, torch
        laptime.auto()
        model = torch.nn.Linear(2, 1)
        with laptime.record({str(tmp_path / "run")!r}, prometheus={str(tmp_path / "a.prom")!r}):
            for batch in torch.utils.data.DataLoader(torch.ones(80, 2), 8):
                model(batch).sum().backward()
    """
    run_script(tmp_path, source, env={"LAPTIME_TENSORBOARD": str(tmp_path / "board")})
    assert samples_in(tmp_path / "a.prom")['laptime_items_total{role="main",loop="train"}'] == 80
    assert b"items_per_second/train" in next((tmp_path / "board").iterdir()).read_bytes()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--prometheus", "."], "it is not a plain file"),
        (["--prometheus", "job.py/a.prom"], "Not a directory"),
        (["--tensorboard", "job.py"], "Not a directory"),
        (["--tensorboard", ""], "its name is empty"),
        (["--hang-after", "soon"], '1 or more seconds, not "soon"'),
        (["--memory", "--rate", "0"], "needs a rate above 0"),
    ],
)
def test_a_bad_option_is_refused_before_the_job_starts(tmp_path, options, cause):
    result = record_script(tmp_path, "print('started')", *options, status=2, cwd=tmp_path)
    assert (result.stdout, cause in result.stderr) == ("", True)


def test_a_file_that_cannot_be_written_later_costs_one_warning(tmp_path):
    source = "import os, time; os.rmdir('out'); open('out', 'w'); time.sleep(2.5); print('done')"
    (tmp_path / "out").mkdir()
    result = run(
        LAPTIME,
        "run",
        "-q",
        "--prometheus",
        "out/a.prom",
        sys.executable,
        "-c",
        source,
        cwd=tmp_path,
    )
    assert (result.stdout, result.stderr.count("could not write out/a.prom")) == ("done\n", 1)

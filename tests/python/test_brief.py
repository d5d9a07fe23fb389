"""laptime report --brief, and names that are too long for their column."""

import shlex

import pytest
from made_up import Run
from support import LAPTIME, check_printed_sums, run

pytestmark = pytest.mark.any_python


def brief(directory):
    return run(LAPTIME, "report", "--brief", directory).stdout


def with_a_slow_step():
    job = Run()
    for step in job.steps(200):
        job.timed("forward", 10, "/lib/python3.11/site-packages/torch/nn/modules/module.py:_call")
        job.timed("draw", 10, "draw@22 !collections.deque.__getitem__@1")
        step == 137 and job.timed("index", 3000, "build_index@40")
    return job


def test_it_gives_the_verdict_the_places_and_commands_that_run(tmp_path):
    directory = with_a_slow_step().save(tmp_path / "it's a run")
    lines = brief(directory).splitlines()
    assert lines[0].startswith("Wall time 7.00 s")
    assert lines[1].startswith("train: 200 steps in 7.00 s")
    assert lines[4].startswith("1. [spike] Step 137 took 3.02 s")
    assert lines[5] == "   Place: build_index at /home/job.py:40"
    assert "   Place: draw at /home/job.py:22" in lines
    assert any(
        line.startswith("   Advice: At job.py:22, keep the items in a list") for line in lines
    )
    assert "43% in build_index at /home/job.py:40" in lines
    commands = [shlex.split(line, comments=True) for line in lines[lines.index("Next:") + 1 :]]
    assert commands[0] == ["laptime", "report", str(directory), "--step", "137"]
    for _, *words in commands:
        run(LAPTIME, *(directory if word == "NEW_RUN" else word for word in words), cwd=tmp_path)


def test_it_stays_short_however_much_there_is(tmp_path):
    job = Run()
    for loop in range(40):
        for step in job.steps(40, f"loop\n{loop}"):
            job.timed("work", 10 + 2000 * (step == 20), f"function_{loop}@{loop + 1}")
    text = brief(job.save(tmp_path))
    assert len(text.splitlines()) < 60
    assert "5. [" in text
    assert "The JSON has" in text


def test_laptimes_own_wrappers_are_not_named(tmp_path):
    job = Run()
    stack = "/site-packages/laptime/integrations/_generate.py:watched /site-packages/a/b.py:"
    for _ in job.steps(200):
        job.timed("forward", 10, stack + "forward")
        job.spend(10, stack + "choose")
    text = run(LAPTIME, "report", job.save(tmp_path)).stdout
    assert "choose" in text
    assert "watched" not in text


def test_it_goes_with_no_other_format(tmp_path):
    assert "--brief goes with" in run(LAPTIME, "report", "--brief", "--json", status=2).stderr


@pytest.mark.parametrize("columns", [100, 60, 30])
def test_no_name_is_cut(tmp_path, columns):
    names = ["a_rather_long_name_" * 3 + "end", "前向" * 40, "short"]
    job = Run(sampled=False)
    for step in job.steps(100):
        with job.section("outer"):
            for name in names:
                job.timed(name, 1 + 500 * (step == 50 and name == names[1]))
    text = run(LAPTIME, "report", job.save(tmp_path), env={"COLUMNS": str(columns)}).stdout
    assert "…" not in text
    assert (
        max(len(line) + line.count("前") + line.count("向") for line in text.splitlines())
        <= columns
    )
    joined = "".join(letter for letter in text if letter not in "│ \n")
    assert [joined.count(name) for name in names] == [1, 2, 1]  # the finding names one too
    if columns == 100:
        assert check_printed_sums(text)[names[0]] == pytest.approx(0.1)


@pytest.mark.parametrize("inner_loops", [0, 30])
def test_the_first_screen_holds_the_verdict(tmp_path, inner_loops):
    job = with_a_slow_step()
    for _ in job.steps([200]):
        for loop in range(inner_loops):
            for _ in job.steps(2, f"inner {loop}"):
                job.spend(0.1)
    text = run(LAPTIME, "report", job.save(tmp_path), env={"COLUMNS": "80"}).stdout
    assert text.count(": 2 steps in") == inner_loops
    screen = " ".join(" ".join(text.splitlines()[:24]).split())
    assert all(words in screen for words in ("Wall time", "Step 137", "keep the items in a list"))

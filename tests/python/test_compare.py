import json
import math
import random
import xml.etree.ElementTree as ET

import pytest
from made_up import Run
from support import LAPTIME, run


def made_up(path, speed=1.0, extra_ms=0, warmup_ms=0, steps=40, name="train", **options):
    job = Run(**options)
    for step in job.steps(steps, name):
        with job.section("forward"):
            job.spend(12 * speed + warmup_ms * (step == 0), "forward")
            job.spend(extra_ms, "forward <new>&")
        job.timed("backward", 8 * speed, "backward")
    return job.save(path)


def side(directory, name, speeds, **options):
    return [made_up(directory / f"{name}{i}", speed, **options) for i, speed in enumerate(speeds)]


def compare(before, after, *options):
    return json.loads(run(LAPTIME, "compare", *before, "--to", *after, "--json", *options).stdout)


def test_a_slowdown_is_measured_and_placed(tmp_path):
    before = side(tmp_path, "a", [0.99, 1, 1.01], warmup_ms=5000)
    after = side(tmp_path, "b", [0.99, 1, 1.01], extra_ms=4)
    result = compare(before, after)
    assert (result["verdict"], result["change"]) == ("slower", pytest.approx(0.2))
    assert 0.15 < result["change_low"] < 0.2 < result["change_high"] < 0.25
    assert [(each["warmup_steps"], each["steps"]) for each in result["runs"][2:4]] == [
        (1, 39),
        (0, 40),
    ]
    assert result["sections"][0]["path"] == ["train", "forward"]
    assert result["sections"][0]["change_s"] == pytest.approx(0.004)
    assert sum(row["change_s"] for row in result["sections"]) == pytest.approx(0.004)
    assert (result["functions"][0]["name"], result["functions"][0]["before_s"]) == ("<new>&", 0)
    assert compare(after, before)["verdict"] == "faster"
    text = run(LAPTIME, "compare", *before, "--to", *after).stdout
    assert text.startswith(
        "Slower: a step of train takes 24.0 ms against 20.0 ms, +20% (95% interval"
    )


@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [
        ([1, 1.01, 0.99], [1.005, 1, 0.99], "same"),
        ([1, 1.2, 0.85], [1.1, 1.3, 1], "unclear"),
        ([1], [1.18], "unclear"),
        ([1], [1], "unclear"),
        ([1], [1.6], "slower"),
        ([1, 1.02], [1.6], "slower"),
    ],
)
def test_the_verdict_allows_for_how_runs_differ(tmp_path, before, after, verdict):
    result = compare(side(tmp_path, "a", before), side(tmp_path, "b", after))
    assert result["verdict"] == verdict
    assert ("cannot show how much identical runs differ" in "".join(result["caveats"])) == (
        len(after) == 1
    )


def test_the_error_rates_where_runs_vary_by_4_percent(tmp_path):
    dice = random.Random(1)
    speeds = {level: math.exp(level / 200) for level in range(-40, 90)}
    pool = {
        (level, copy): made_up(tmp_path / f"{level}-{copy}", speed, steps=3, sampled=False)
        for level, speed in speeds.items()
        for copy in range(3)
    }

    def draw(ratio):
        return [pool[round(200 * dice.gauss(math.log(ratio), 0.04)), copy] for copy in range(3)]

    identical = [compare(draw(1), draw(1))["verdict"] for _ in range(200)]
    slowed = [compare(draw(1), draw(1.2))["verdict"] for _ in range(200)]
    assert identical.count("faster") + identical.count("slower") <= 10
    assert slowed.count("slower") >= 190


@pytest.mark.parametrize(("speed", "status"), [(0.5, 0), (1, 0), (1.06, 0), (1.2, 1)])
def test_fail_above_needs_an_established_slowdown(tmp_path, speed, status):
    before = side(tmp_path, "a", [0.99, 1, 1.01])
    after = side(tmp_path, "b", [0.99 * speed, speed, 1.01 * speed])
    result = run(LAPTIME, "compare", "--fail-above", "5%", *before, "--to", *after, status=status)
    assert ("do not establish it" in result.stderr) == (speed == 1.06)


@pytest.mark.parametrize("sampled", [True, False])
def test_the_flame_graph_is_red_where_it_grew_and_blue_where_it_shrank(tmp_path, sampled):
    before = made_up(tmp_path / "a", sampled=sampled)
    after = made_up(tmp_path / "b", 0.5, extra_ms=30, sampled=sampled)
    run(LAPTIME, "compare", before, after, "-o", tmp_path / "diff.svg")
    boxes = ET.parse(tmp_path / "diff.svg").findall(".//{*}svg[@class='frame']")
    colours = {box[2].text: bytes.fromhex(box[1].get("fill")[1:]) for box in boxes}
    for grown in ["forward", *["<new>& (job.py)"] * sampled]:
        assert colours[grown][0] > colours[grown][2] + 50
    assert colours["backward"][2] > colours["backward"][0] + 50


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("a", "takes two runs"),
        ("a b other", "takes two runs"),
        ("a --to", "takes two runs"),
        ("a --to b --to other", "only once"),
        ("a a --to b", "a is given twice"),
        ("a missing", "missing: No such file"),
        ("a other", 'other: there is no loop "train"; there is sim'),
        ("a b --fail-above 5", "takes a percentage"),
        ("a b -o diff.png", "ends in .html or .svg"),
        ("a b -o nowhere/diff.svg", "could not write nowhere/diff.svg"),
    ],
)
def test_bad_input_exits_2_with_the_cause(tmp_path, words, message):
    for path, name in (("a", "train"), ("b", "train"), ("other", "sim")):
        made_up(tmp_path / path, name=name)
    assert message in run(LAPTIME, "compare", *words.split(), cwd=tmp_path, status=2).stderr


def test_files_with_no_loop_are_compared_whole(tmp_path):
    (tmp_path / "a.folded").write_text("main;parse 100\nmain;solve 100\n")
    (tmp_path / "b.folded").write_text("main;parse 100\nmain;solve 300\n")
    result = compare([tmp_path / "a.folded"], [tmp_path / "b.folded"])
    assert (result["verdict"], result["loop"], result["change"]) == (
        "slower",
        None,
        pytest.approx(1),
    )
    assert (result["functions"][0]["name"], result["functions"][0]["change_s"]) == (
        "solve",
        pytest.approx(2),
    )

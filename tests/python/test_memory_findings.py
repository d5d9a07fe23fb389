"""The rules on memory, on made-up recordings of 1,000 steps."""

import re

import pytest
from made_up import Run
from support import LAPTIME, report, run

pytestmark = pytest.mark.any_python
RAISED, KILLED = 1, 3


def saved(tmp_path, held, step_ms=lambda _: 10, **memory):
    job = Run()
    for step in job.steps(1000):
        job.timed("forward", step_ms(step), "/site-packages/torch/nn/modules/linear.py:forward")
    return job.memory(held, **memory).save(tmp_path)


def findings_on(tmp_path, held, **memory):
    return report(saved(tmp_path, held, **memory))["findings"]


def leaking(part):
    return 500 + 1000 * part


def test_a_leak_has_its_line_its_rate_and_the_step_at_which_it_ends_the_job(tmp_path):
    gains = {"log@7": 300, "main log@8": 100, "remember@3": 100}
    (finding,) = findings_on(tmp_path, leaking, gains=gains)
    assert (finding["kind"], finding["diagnosis"]) == ("memory_growth", "leak")
    assert (finding["function"], finding["line"]) == ("log", 7)
    assert "grows by 1.00 MB a step" in finding["text"]
    assert "80% is allocated in log (job.py:7)" in finding["text"]
    assert "control group's limit of 8.00 GB at about step 7500." in finding["text"]


def test_a_leak_that_begins_late(tmp_path):
    (finding,) = findings_on(tmp_path, lambda part: 500 + 1000 * max(part - 0.7, 0))
    assert finding["steps"][0] >= 700
    assert "grows by 1.00 MB a step" in finding["text"]


def test_a_leak_that_grows_in_jumps(tmp_path):
    def held(part):
        return 500 + 1000 * min(part, 0.66) + 60 * (part > 0.85)

    assert [each["kind"] for each in findings_on(tmp_path, held)] == ["memory_growth"]


@pytest.mark.parametrize("unread", [range(3, 25), range(42, 84), range(78, 101)])
@pytest.mark.parametrize(
    ("held", "count"), [(leaking, 1), (lambda part: 500 + 900 * (part > 0.6), 0)]
)
def test_a_recorder_that_was_held_up_neither_hides_a_leak_nor_makes_one(
    tmp_path, held, count, unread
):
    findings = findings_on(tmp_path, held, unread=unread)
    assert [each["kind"] for each in findings] == ["memory_growth"] * count


@pytest.mark.parametrize("paused_step", [300, 900])
def test_a_pause_in_the_job_does_not_hide_a_leak(tmp_path, paused_step):
    job = Run()
    for step in job.steps(1000):
        job.timed("forward", 10 + 10_000 * (step == paused_step))

    def held(part):
        return 500 + min(2000 * part, max(paused_step, 2000 * part - 1000))

    findings = report(job.memory(held).save(tmp_path))["findings"]
    (growth,) = [each for each in findings if each["kind"] == "memory_growth"]
    assert "grows by 1.00 MB a step" in growth["text"]


def test_steps_that_slow_down_while_it_is_sampled_do_not_hide_the_line(tmp_path):
    job = Run()
    for step in job.steps(1000):
        job.timed("forward", 10 if step < 800 else 70)

    def held(part):
        return 500 + min(2200 * part, 800 + (2200 * part - 800) / 7)

    findings = report(job.memory(held, gains={"log@7": 157}).save(tmp_path))["findings"]
    (growth,) = [each for each in findings if each["kind"] == "memory_growth"]
    assert (growth["diagnosis"], growth["function"]) == ("leak", "log")


@pytest.mark.parametrize(("calls", "count"), [(1, 0), (20, 1)])
def test_the_cache_of_one_generation_is_no_leak(tmp_path, calls, count):
    job, tokens = Run(), 1000 // calls
    for call in range(calls):
        with job.section("generate"):
            for _ in job.steps(range(call * tokens, (call + 1) * tokens), "decode"):
                job.timed("forward", 10, "/site-packages/torch/nn/modules/linear.py:forward")
    findings = report(job.memory(leaking).save(tmp_path))["findings"]
    assert [each["kind"] for each in findings] == ["memory_growth"] * count


def test_what_accounts_for_little_of_the_growth_is_not_blamed(tmp_path):
    (finding,) = findings_on(tmp_path, leaking, gains={"log": 20})
    assert (finding["function"], finding["diagnosis"]) == (None, None)
    assert finding["advice"].startswith("laptime run --memory")
    assert "Where it is allocated is unknown" in finding["text"]


def test_a_fragmented_heap_is_no_leak(tmp_path):
    (finding,) = findings_on(tmp_path, leaking, gains={"log": 20}, free_heap=480)
    assert finding["diagnosis"] == "fragmented_heap"


@pytest.mark.parametrize(
    ("memory", "note"),
    [
        ({"held": lambda part: 500 + 2000 * min(part, 0.5)}, "a buffer that is full"),
        ({"held": leaking, "reserved": lambda part: 3000}, "stops by 3.00 GB"),
        ({"held": lambda part: 500 + 1000 * (part % 0.35)}, None),
        ({"held": lambda part: 500 + 1000 * (part > 0.9)}, None),
        ({"held": lambda part: 500 + 10 * part}, None),
    ],
)
def test_memory_that_is_bounded_is_no_finding(tmp_path, memory, note):
    path = (
        saved(tmp_path, gains={"remember": 500}, **memory)
        if not note
        else saved(tmp_path, **memory)
    )
    assert report(path)["findings"] == []
    text = " ".join(run(LAPTIME, "report", path).stdout.split())
    assert note in text if note else "Memory" not in text


def test_a_slow_step_where_the_growth_begins_does_not_hide_the_note_on_it(tmp_path):
    def first_step_and_text(name, step_ms):
        (tmp_path / name).mkdir()
        path = saved(tmp_path / name, leaking, step_ms, reserved=lambda part: 3000)
        text = " ".join(run(LAPTIME, "report", path).stdout.split())
        assert "stops by 3.00 GB" in text
        return int(re.search(r"from \d+ MB at step (\d+)", text)[1]), text

    first, _ = first_step_and_text("even", lambda _: 10)
    again, text = first_step_and_text("note", lambda step: 10 + 2 * (step == first))
    assert again == first
    assert f"Step {first} was the slowest" in text
    again, text = first_step_and_text("finding", lambda step: 10 + 30 * (20 <= step < 200))
    assert 20 <= again < 200
    assert "Steps 20 to 199" in text


@pytest.mark.parametrize(
    ("in_deque", "filled_at_s", "function"),
    [(0.7, 10, "remember"), (0.3, 10, "observe"), (1, 2, "observe"), (1, 10, None)],
)
def test_what_fills_a_bounded_deque_is_not_blamed(tmp_path, in_deque, filled_at_s, function):
    job = Run()
    for second in range(11):
        held = 1e6 + 1e8 * in_deque * min(second, filled_at_s)
        full = 2e9 if filled_at_s == 10 else 1e6 + 1e8 * filled_at_s
        job.facts(python__buffers=f"{held:.0f} {full:.0f} {second * 10**9} deque")
    for _ in job.steps(1000):
        job.timed("forward", 10, "/site-packages/torch/nn/modules/linear.py:forward")
    job.memory(leaking, gains={"observe": 350, "remember": 150})
    findings = report(job.save(tmp_path))["findings"]
    assert [each["function"] for each in findings] == [function] * bool(function)


def test_a_leak_as_large_as_the_buffer_beside_it_has_both_lines(tmp_path):
    job = Run()
    for second in range(11):
        job.facts(python__buffers=f"{1e6 + 5e7 * second:.0f} 2000000000 {second * 10**9} deque")
    for _ in job.steps(1000):
        job.timed("forward", 10, "/site-packages/torch/nn/modules/linear.py:forward")
    job.memory(leaking, gains={"act@5": 251, "act@6": 249})
    (finding,) = report(job.save(tmp_path))["findings"]
    assert "(job.py:5). If that is what fills it, the leak is in act (job.py:6)" in finding["text"]


def test_one_ranks_buffer_excuses_no_leak_in_another(tmp_path):
    for rank in range(2):
        job = Run(rank, 0, rank)
        for second in range(11 if rank == 0 else 0):
            job.facts(python__buffers=f"{1e6 + 1e8 * second:.0f} 2000000000 {second * 10**9} deque")
        for _ in job.steps(1000):
            job.timed("forward", 10, "/site-packages/torch/nn/modules/linear.py:forward")
        job.memory(lambda part, mb=1000 - 100 * rank: 500 + mb * part, gains={"remember": 450})
        job.save(tmp_path)
    (finding,) = report(tmp_path)["findings"]
    assert (finding["diagnosis"], finding["rank"]) == ("leak", 1)


def test_a_buffer_that_will_not_fit(tmp_path):
    (finding,) = findings_on(tmp_path, leaking, reserved=lambda part: 20_000)
    assert finding["diagnosis"] == "buffer_too_large"
    assert "at about step 7500" in finding["text"]


def test_running_out_takes_the_place_of_the_growth(tmp_path):
    (finding,) = findings_on(
        tmp_path,
        lambda part: 500 + 3000 * max(part - 0.5, 0),
        gains={"remember": 1500},
        limit=(2, 2000),
        shortage=KILLED,
    )
    assert (finding["kind"], finding["function"]) == ("out_of_memory", "remember")
    assert "killed by the kernel, under its control group's limit of 2.00 GB" in finding["text"]
    assert 499 <= finding["steps"][0] <= 510


def test_a_small_leak_is_not_blamed_for_one_huge_request(tmp_path):
    first, second = findings_on(
        tmp_path, leaking, gains={"remember": 500}, limit=(1, 64_000), shortage=RAISED
    )
    assert (first["kind"], first["function"]) == ("out_of_memory", None)
    assert "a single request was too large" in first["text"]
    assert (second["kind"], second["function"]) == ("memory_growth", "remember")


def test_what_the_first_steps_took_is_not_the_start_of_the_growth(tmp_path):
    def held(part):
        return 100 if part == 0 else 500 + 2000 * max(part - 0.4, 0)

    finding = findings_on(tmp_path, held, shortage=KILLED)[0]
    assert finding["kind"] == "out_of_memory"
    assert 400 <= finding["steps"][0] <= 430

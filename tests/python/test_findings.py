import re

import laptime
import pytest
from made_up import BLOCKED, GIL, Run
from support import LAPTIME, Job, eventually, record_script, report, run, spend, tick

ON_TEST_CLOCK = pytest.mark.on_test_clock
EVENT_LOOP = "main /lib/python3.11/asyncio/base_events.py:_run_once"
TASK = f"{EVENT_LOOP} /lib/python3.11/asyncio/events.py:_run"


def train(job, steps=240, plant=lambda step: None, forward_ms=6):
    """`plant` runs inside forward."""
    for step in job.steps(steps):
        with job.section("forward"):
            job.spend(forward_ms, "forward")
            plant(step)
        job.timed("backward", 4, "backward")
    return job


def found(job, tmp_path):
    return report(job.save(tmp_path / "run"))["findings"]


def gist(finding):
    return finding["kind"], "/".join(finding["path"][1:]), finding["function"]


def summary(path, *options):
    return " ".join(run(LAPTIME, "report", path, *options).stdout.split())


@pytest.mark.parametrize("noise", [0, 0.02, 0.1, 0.3])
@pytest.mark.parametrize("steps", [12, 60, 1000])
def test_a_quiet_loop_gets_no_finding(tmp_path, steps, noise):
    for seed in range(4):
        assert found(train(Run(seed, noise), steps), tmp_path) == []


def test_a_collection_and_a_slow_logger_are_both_named(tmp_path):
    job = Run()

    def plant(step):
        if step == 137:
            job.timed("[gc]", 870, "forward make_meta")
        if step % 50 == 49:
            job.timed("log", 120, "write_log", BLOCKED)

    spike, periodic = found(train(job, plant=plant), tmp_path)
    assert gist(spike) == ("spike", "forward/[gc]", "make_meta")
    assert (spike["steps"], spike["cause"], spike["cost_s"]) == ([137], "gc", pytest.approx(0.87))
    assert (spike["file"], spike["line"], spike["loop"]) == ("/home/job.py", 9, "train")
    assert gist(periodic) == ("periodic", "forward/log", "write_log")
    assert (periodic["period"], periodic["steps"]) == (50, [49, 99, 149, 199])
    assert periodic["cost_s"] == pytest.approx(0.48)
    assert periodic["text"] == (
        "Every 50th step (49, 99, 149, ...) spends 120 ms more in forward/log, "
        "waiting in write_log (job.py:9): 13% of the loop. It costs 480 ms, 13% of the run."
    )
    text = summary(tmp_path / "run")
    assert text.index(spike["advice"]) < text.index(periodic["text"]) < text.index("section share")


@pytest.mark.parametrize(
    ("options", "cause"),
    [({}, "computed"), ({"state": BLOCKED}, "waited"), ({"state": GIL}, "gil")],
)
def test_a_spike_says_what_the_thread_did(tmp_path, options, cause):
    job = Run(noise=0.03)
    train(job, plant=lambda step: step == 90 and job.spend(300, "forward rare", **options))
    (spike,) = found(job, tmp_path)
    assert (*gist(spike), spike["cause"]) == ("spike", "forward", "rare", cause)


@pytest.mark.parametrize("has_core", [True, False])
def test_compiling_is_named_even_on_a_busy_machine(tmp_path, has_core):
    job = Run()
    stack = "forward /site-packages/torch/_dynamo/convert_frame.py:_compile"
    train(job, plant=lambda step: step == 90 and job.spend(900, stack, has_core=has_core))
    (spike,) = found(job, tmp_path)
    assert (*gist(spike), spike["cause"]) == ("spike", "forward", "forward", "compiling")
    assert "TORCH_LOGS=recompiles" in spike["advice"]


@pytest.mark.parametrize(
    "phase",
    ["pjit.py:_trace_for_jit", "pjit.py:_resolve_and_lower", "compiler.py:backend_compile"],
)
def test_the_first_use_of_a_jax_operation_is_compiling_in_each_phase(tmp_path, phase):
    job = Run().facts(jax__compilation="update: first call")
    stack = f"log /site-packages/jax/_src/array.py:__getitem__ /site-packages/jax/_src/{phase}"
    train(job, plant=lambda step: step == 90 and job.spend(900, stack))
    assert found(job, tmp_path) == []
    assert report(tmp_path / "run")["time"]["compile_s"] == pytest.approx(0.9, abs=0.011)


def test_a_report_on_a_framework_with_two_loops(tmp_path):
    job = Run()
    job.spend(60_000, "/lib/python3/importlib.py:_find_and_load")
    for name, steps in (("eval", 20), ("train", 30)):
        for _ in job.steps(steps, name):
            for section in ("forward", "backward"):
                job.timed(section, 10, "/site-packages/trainer.py:fit")
            job.spend(30, "/site-packages/trainer.py:fit", has_core=False)
    text = summary(job.save(tmp_path / "run"))
    assert text.index("train: 30 steps") < text.index("eval: 20 steps")
    assert "30 steps of train are too few" in text
    assert (
        text.count("Waiting for a core") == text.count("Waiting for a core takes 60% of train") == 1
    )
    assert "└─ <module>" not in text
    assert "_find_and_load" not in text


def test_a_helper_that_all_steps_use_gives_way_to_its_caller(tmp_path):
    job = Run()
    for step in job.steps(100):
        job.timed("a", 5, "spin")
        job.timed("b", 5 + 300 * (step == 50), "rebuild spin" if step == 50 else "spin")
    assert [gist(finding) for finding in found(job, tmp_path)] == [("spike", "b", "rebuild")]


@pytest.mark.parametrize(("stall_ms", "count"), [(80, 0), (900, 1)])
def test_a_step_with_no_core_is_not_blamed_on_the_code(tmp_path, stall_ms, count):
    job = Run()
    train(job, plant=lambda step: step == 90 and job.spend(stall_ms, "forward", has_core=False))
    findings = found(job, tmp_path)
    assert [(*gist(f), f["cause"]) for f in findings] == [("spike", "", None, "no_core")] * count
    assert "more than usual, while it had no core to run on" in summary(tmp_path / "run")


@pytest.mark.parametrize(("turns", "run_ms", "wait_ms"), [(50, 4, 9), (100, 2, 12)])
def test_more_work_on_a_busy_machine_is_still_blamed_on_the_code(tmp_path, turns, run_ms, wait_ms):
    job = Run()

    def plant(step):
        for _ in range(turns * (step == 90)):
            job.spend(run_ms, "forward rebuild")
            job.spend(wait_ms, "forward rebuild", has_core=False)

    (spike,) = found(train(job, plant=plant), tmp_path)
    assert (*gist(spike), spike["cause"]) == ("spike", "forward", "rebuild", "computed")


def test_more_work_is_blamed_on_the_code_where_every_step_waits_for_a_core(tmp_path):
    job = Run()
    for step in job.steps(300):
        for stack in ["work"] * 5 + ["rebuild"] * 80 * (step == 90):
            job.spend(2, stack)
            job.spend(10, stack, has_core=False)
    (spike,) = [finding for finding in found(job, tmp_path) if finding["kind"] == "spike"]
    assert (spike["function"], spike["cause"]) == ("rebuild", "computed")


def test_the_waits_of_the_steps_beside_it_do_not_hide_a_step_s_own_work(tmp_path):
    job = Run()
    for step in job.steps(1000):
        for stack in ["work"] * 9 + ["rebuild"] * 140 * (step == 90):
            job.spend(1, stack)
            job.spend(9 * (80 <= step <= 100), stack, has_core=False)
    (spike,) = [each for each in found(job, tmp_path) if each["steps"] == [90]]
    assert (spike["function"], spike["cause"]) == ("rebuild", "computed")


def test_spikes_of_one_cause_are_one_finding(tmp_path):
    job = Run()
    slow = {23: 200, 71: 300, 88: 250, 201: 150}
    train(job, plant=lambda step: job.spend(slow.get(step, 0), "retry", BLOCKED))
    (spike,) = found(job, tmp_path)
    assert (spike["steps"], spike["cost_s"]) == ([71, 88, 23, 201], pytest.approx(0.9))


@pytest.mark.parametrize(("period", "extra_ms"), [(2, 4), (3, 5), (7, 6), (64, 40), (300, 200)])
def test_a_period_is_found_through_noise_and_stalls(tmp_path, period, extra_ms):
    job = Run(noise=0.08)

    def plant(step):
        job.spend(extra_ms * (step % period == 0), "sync")
        job.spend(job.random.uniform(3, 20) * (job.random.random() < 0.02), "forward")

    (periodic,) = found(train(job, 1300, plant), tmp_path)
    assert (periodic["kind"], periodic["period"], periodic["steps"][0]) == ("periodic", period, 0)
    assert periodic["cost_s"] == pytest.approx(extra_ms * (1299 // period + 1) / 1e3, rel=0.15)


@pytest.mark.parametrize("section", ["log", "save"])
def test_two_periods_on_the_same_steps_are_told_apart(tmp_path, section):
    job = Run(noise=0.02)

    def plant(step):
        step % 10 or job.timed("log", 20, "log")
        step % 100 or job.timed(section, 400, "save")

    findings = found(train(job, 600, plant), tmp_path)
    assert [(f["period"], f["function"]) for f in findings] == [(100, "save"), (10, "log")]


def test_epochs_of_any_length_pay_at_their_start(tmp_path):
    job = Run(noise=0.02).facts(loader__num_workers=4, loader__persistent_workers="false")
    for first, end in ((0, 70), (70, 150), (150, 190), (190, 280)):
        for step in job.steps(range(first, end)):
            job.timed("data", 150 if step == first else 0.1, "start_workers")
            job.timed("forward", 10, "forward")
        job.spend(1)
    (periodic,) = found(job, tmp_path)
    assert (periodic["steps"], periodic["period"]) == ([0, 70, 150, 190], None)
    assert periodic["text"].startswith("The first step of each epoch")
    assert "persistent_workers" in periodic["advice"]


@pytest.mark.parametrize("extra_ms", [0.05, 0.5])
def test_a_rollout_is_slow_to_start_only_beyond_cold_caches(tmp_path, extra_ms):
    job, first = Run(), 0
    for _ in range(400):
        end = first + job.random.randrange(5, 9)
        for step in job.steps(range(first, end), "rollout"):
            job.timed("environment", 0.05 + extra_ms * (step == first))
        job.spend(1)
        first = end
    texts = [each["text"] for each in found(job, tmp_path) if each["kind"] == "periodic"]
    assert [text[:27] for text in texts] == ["The first step of each pass"] * (extra_ms > 0.1)


def test_a_long_runs_pattern_lists_no_steps_that_look_irregular(tmp_path):
    job = Run(noise=0.02, sampled=False)
    for step in job.steps(60_000):
        job.spend(0.1 + (step % 20 == 17 and step > 4060))
    (periodic,) = [each for each in found(job, tmp_path) if each["kind"] == "periodic"]
    assert periodic["text"].startswith(f"Every 20th step (such as {periodic['steps'][0]})")


def test_what_a_thread_does_after_the_last_step_is_not_why_steps_waited(tmp_path):
    source = """
        import queue, threading, time, laptime
        batches = queue.Queue(2)
        def download():
            time.sleep(0.02)
        def upload():
            time.sleep(3)
        def work():
            for _ in range(50):
                batches.put(download())
            batches.put("end")
            upload()
        threading.Thread(target=work).start()
        for _ in laptime.loop(iter(batches.get, "end"), "train"):
            pass
    """
    record_script(tmp_path, source)
    findings = report(tmp_path / "run")["findings"]
    assert [gist(each) for each in findings if each["kind"] == "input_bound"] == [
        ("input_bound", "data", "download")
    ]


@pytest.mark.parametrize(("download_s", "count"), [(0.03, 1), (0, 0)])
def test_a_loop_that_waits_for_a_queue_of_its_own(tmp_path, download_s, count):
    source = f"""
        import queue, threading, time, laptime
        batches = queue.Queue(4)
        def download():
            time.sleep({download_s})
        def work():
            while True: batches.put(download())
        def next_batch():
            return batches.get()
        def log():
            queue.Queue().get()
        for target in (work, log): threading.Thread(target=target, daemon=True).start()
        for _ in laptime.loop(range(80), "train"):
            next_batch()
            with laptime.section("learn"): time.sleep(0.005)
    """
    record_script(tmp_path, source)
    findings = report(tmp_path / "run")["findings"]
    steady = [each for each in findings if each["kind"] in ("input_bound", "hotspot")]
    assert [(each["kind"], each["function"]) for each in steady] == [
        ("input_bound", "download")
    ] * count


def test_a_job_that_is_still_running_has_no_shutdown(tmp_path):
    source = """
        import time, laptime
        for _ in laptime.loop(range(5), "train"): time.sleep(0.01)
        print("validating"), input()
    """
    with Job(tmp_path, source) as job:
        assert job.hear() == "validating"
        eventually(lambda: ", since then " in summary(job.run))
        job.tell()
        job.finish()
    assert ", shutdown " in summary(job.run)


def test_warmup_gives_the_steady_state(tmp_path):
    job = Run()
    slow = {0: 900, 1: 40, 3: 260}
    train(job, plant=lambda step: job.spend(slow.get(step, 0), "forward compile"))
    (warmup,) = found(job, tmp_path)
    assert (*gist(warmup), warmup["steps"]) == ("warmup", "forward", "compile", [0, 1, 2, 3])
    assert warmup["cost_s"] == pytest.approx(1.2)
    assert "After that a step takes 10.0 ms on average." in warmup["text"]


def test_gradual_drift(tmp_path):
    job = Run(noise=0.05)
    train(job, 400, lambda step: job.spend(step / 50, "forward scan"))
    (drift,) = found(job, tmp_path)
    assert (*gist(drift), drift["steps"]) == ("drift", "forward", "scan", [0, 399])
    assert drift["cost_s"] == pytest.approx(1.6, rel=0.15)


def test_drift_from_one_step_on(tmp_path):
    job = Run(noise=0.05)
    train(job, 400, lambda step: step >= 263 and job.spend(5, "forward augment"))
    (drift,) = found(job, tmp_path)
    assert (*gist(drift), drift["steps"]) == ("drift", "forward", "augment", [263])
    assert drift["cost_s"] == pytest.approx(137 * 0.005, rel=0.1)


@pytest.mark.parametrize("has_core", [True, False])
def test_a_machine_that_slows_down_is_no_drift(tmp_path, has_core):
    job = Run(noise=0.03)
    for step in job.steps(400):
        for name, ms in (("forward", 6), ("backward", 4)):
            with job.section(name):
                job.spend(ms, name)
                job.spend(0.6 * ms * (step >= 250), name, has_core=has_core)
    assert found(job, tmp_path) == []


def fed_by_workers(job, steps, workers, batch_ms):
    """They begin together, take turns, and cannot keep up."""
    ready, now = [0] * workers, 0
    for step in job.steps(steps):
        ready[step % workers] += workers * batch_ms(step) * (1 + job.random.expovariate(50))
        wait = max(ready[step % workers] - now, 0.01)
        job.timed("data", wait, "next_batch", BLOCKED)
        job.timed("forward", 2, "forward")
        now += wait + 2
    return job


@pytest.mark.parametrize(("workers", "steps"), [(2, 60), (2, 200), (3, 200), (4, 1000)])
def test_waits_that_only_even_out_are_no_drift(tmp_path, workers, steps):
    for seed in range(20):
        job = fed_by_workers(Run(seed), steps, workers, lambda _: 20)
        assert "drift" not in [finding["kind"] for finding in found(job, tmp_path)]


@pytest.mark.parametrize("workers", [1, 2, 4, 8])
@pytest.mark.parametrize(
    ("batch_ms", "kind", "cost_s"),
    [
        (lambda step: 5 + step / 20, "drift", 3.4),
        (lambda step: 5 + 20 * (step >= 200), "drift", 4),
        (lambda step: 10, "input_bound", 3.2),
    ],
)
def test_a_wait_for_workers_that_grows_is_drift(tmp_path, workers, batch_ms, kind, cost_s):
    worker = Run()
    worker.is_worker = True
    worker.spend(6000, "decode")
    worker.save(tmp_path / "run")
    (finding,) = found(fed_by_workers(Run(), 400, workers, batch_ms), tmp_path)
    assert gist(finding) == (kind, "data", "decode")
    assert finding["cost_s"] == pytest.approx(cost_s, rel=0.1)


def test_a_worker_that_slows_down_is_drift(tmp_path):
    job = fed_by_workers(Run(), 200, 1, lambda step: 20 + step / 10)
    (drift,) = [finding for finding in found(job, tmp_path) if finding["kind"] == "drift"]
    assert (gist(drift)[1], drift["cost_s"]) == ("data", pytest.approx(2, rel=0.15))


@pytest.mark.parametrize("period", [1000, 150])
def test_an_early_stall_does_not_hide_a_drift(tmp_path, period):
    job = Run(noise=0.02)

    def plant(step):
        job.spend(5 * (step >= 330), "forward augment")
        job.spend(1500 * (step % period == 20), "forward save")

    drifts = [f for f in found(train(job, 400, plant), tmp_path) if f["kind"] == "drift"]
    assert [drift["steps"] for drift in drifts] == [[330]]


def test_steady_collections_are_one_finding(tmp_path):
    job = Run()
    train(job, 400, lambda _: job.random.random() < 0.03 and job.timed("[gc]", 60, "build"))
    (finding,) = found(job, tmp_path)
    assert gist(finding) == ("gc", "forward/[gc]", "build")
    rows = {row["path"][-1]: row for row in report(tmp_path / "run")["sections"]}
    assert finding["cost_s"] == pytest.approx(rows["[gc]"]["total_s"])


def test_data_that_the_loop_prepares_itself(tmp_path):
    job = Run()
    for _ in job.steps(100):
        job.timed("data", 15, "load decode")
        job.timed("forward", 5, "forward")
    (finding,) = found(job, tmp_path)
    assert (*gist(finding), finding["share"]) == (
        "input_bound",
        "data",
        "decode",
        pytest.approx(0.75),
    )


@pytest.mark.parametrize("state", [0, BLOCKED])
def test_a_hotspot_in_the_untracked_time(tmp_path, state):
    job = Run()
    for _ in job.steps(200):
        job.timed("forward", 5, "forward")
        job.spend(8, "observe build_lists", state)
        job.spend(1, "observe")
    (finding,) = found(job, tmp_path)
    assert gist(finding) == ("hotspot", "", "build_lists")
    assert finding["cost_s"] == pytest.approx(1.6, rel=0.1)


def test_time_between_steps_is_a_finding_unless_it_is_another_loop(tmp_path):
    job = Run()
    for epoch in range(5):
        train(job, range(20 * epoch, 20 * epoch + 20))
        for _ in job.steps(range(20 * epoch, 20 * epoch + 20), "eval"):
            job.spend(5)
    assert found(job, tmp_path) == []
    job = Run()
    for step in range(100):
        train(job, [step])
        job.spend(10, "render")
    (finding,) = found(job, tmp_path)
    assert (*gist(finding), finding["cost_s"]) == (
        "between_steps",
        "",
        "render",
        pytest.approx(0.99),
    )


@pytest.mark.parametrize(
    ("options", "cause"), [({"state": GIL}, "gil"), ({"has_core": False}, "no_core")]
)
def test_contention(tmp_path, options, cause):
    job = Run()
    (finding,) = found(train(job, plant=lambda _: job.spend(10, "forward", **options)), tmp_path)
    assert (finding["kind"], finding["cause"]) == ("contention", cause)
    assert finding["share"] == pytest.approx(0.5, abs=0.06)


@pytest.mark.parametrize(
    ("megabytes", "grows"),
    [
        (lambda step: 100 + step, True),
        (lambda step: 100 + min(step, 30) * 10, False),
        (lambda step: 100 + 300 * (step > 120), False),
        (lambda step: 100 + step % 20 * 10, False),
        (lambda step: 100 + step / 50, False),
    ],
)
def test_only_memory_that_keeps_rising_is_growth(tmp_path, megabytes, grows):
    job = Run()
    findings = found(
        train(job, plant=lambda step: setattr(job, "rss", megabytes(step) * 1e6)), tmp_path
    )
    assert [finding["kind"] for finding in findings] == ["memory_growth"] * grows
    assert all(
        "grows by 1.0" in finding["text"] or "grows by 99" in finding["text"]
        for finding in findings
    )


def test_five_are_printed_and_the_json_has_all(tmp_path):
    job = Run()
    slow = [17, 40, 95, 101, 160, 188, 222]
    train(job, plant=lambda step: step in slow and job.timed(f"at {step}", 100 + step))
    assert [finding["steps"][0] for finding in found(job, tmp_path)] == slow[::-1]
    text = summary(tmp_path / "run")
    assert (text.count(" * Step"), "The JSON has 2 more." in text) == (5, True)


def test_too_few_steps_and_samples_are_said(tmp_path):
    document = report(train(Run(), 4).save(tmp_path / "run"))
    assert document["caveats"] == [
        "4 steps are too few to look for patterns or drift.",
        "The loop has too few stack samples to say which functions it spends its time in.",
    ]
    assert " ".join(document["caveats"]) in summary(tmp_path / "run")


def test_one_step_is_shown_beside_a_typical_one(tmp_path):
    job = Run()
    train(job, plant=lambda step: job.spend({30: 500, 90: 300}.get(step, 0), "forward rare"))
    document = report(job.save(tmp_path / "run"), "--step", 90)
    sections, functions = (document["against_typical"][key] for key in ("sections", "functions"))
    assert sections[0] == {
        "path": ["train", "forward"],
        "typical_s": pytest.approx(0.006),
        "step_s": pytest.approx(0.306),
        "change_s": pytest.approx(0.3),
    }
    assert (functions[0]["name"], functions[0]["caller"], functions[0]["typical_s"]) == (
        "rare",
        "forward",
        0,
    )
    assert [finding["steps"] for finding in document["findings"]] == [[30, 90]]
    assert report(tmp_path / "run", "--step", 91)["findings"] == []
    text = summary(tmp_path / "run", "--step", 90)
    assert "section typical step 90 change train/forward 6.00 ms 306 ms +300 ms" in text
    assert text.index("train/forward") < text.index("rare (job.py) from forward 0")


MILLIONS = """
import laptime
from laptime._core import advance_test_clock as tick
tick(0)
work, grows = laptime.section("work"), laptime.section("grows")
for step in laptime.loop(range(2_000_000), "sim"):
    with work: tick(100_000 + step * 7919 % 5000 + 3_000_000_000 * (step == 1_234_567))
    with grows: tick(1000 + 60_000 * (step >= 1_500_000))
    if step % {period} == 77:
        with laptime.section("save"): tick({period} * 10_000)
"""


@pytest.mark.parametrize("period", [100, 100_000])
def test_a_thinned_recording_of_millions_of_steps(tmp_path, period):
    record_script(tmp_path, MILLIONS.format(period=period), "--max-size", "2MB", "--rate", "0")
    document = report(tmp_path / "run")
    assert document["recording"]["thinned_events"] > 5 * document["recording"]["events"]
    findings = [f for f in document["findings"] if f["kind"] != "contention"]
    # The change may lie among the steps that a held-up recorder lost.
    lost_steps = document["lost"]["events"] / 4
    drift, periodic, spike = sorted(findings, key=gist) if lost_steps else findings
    assert gist(drift)[:2] == ("drift", "grows")
    assert drift["cost_s"] == pytest.approx(30, abs=4.5 + lost_steps * 60e-6)
    assert drift["steps"][0] == pytest.approx(1_500_000, abs=60_000 + lost_steps)
    assert (gist(periodic)[:2], periodic["period"]) == (("periodic", "save"), period)
    assert periodic["cost_s"] == pytest.approx(20, rel=0.05)
    assert (gist(spike)[:2], spike["steps"]) == (("spike", "work"), [1_234_567])


def test_steps_whose_events_were_lost_count_in_a_drift(tmp_path):
    source = """
        import laptime, time
        from laptime._core import advance_test_clock as tick
        tick(0)
        work, grows = laptime.section("work"), laptime.section("grows")
        for step in laptime.loop(range(1_600_000)):
            with work: tick(100_000)
            with grows: tick(1000 + 60_000 * (step >= 300_000))
            if step in (500_000, 1_400_000): print(), input()
            if step % 20_000 == 0: time.sleep(0.02)
    """
    with Job(tmp_path, source, "--rate", "0") as job:
        job.hear()
        with job.recorder_stopped():
            job.tell()
            job.hear()
        job.tell()
        job.finish()
    document = report(job.run)
    (drift,) = [finding for finding in document["findings"] if finding["kind"] == "drift"]
    assert document["lost"]["events"] > 2_000_000
    assert drift["cost_s"] == pytest.approx(78, rel=0.15)


@pytest.mark.parametrize(("period", "count"), [(64, 0), (10, 1)])
def test_page_faults_in_a_very_fast_loop_are_no_pattern(tmp_path, period, count):
    job = Run(sampled=False)
    for step in job.steps(200_000):
        job.spend(0.0003 + 0.004 * (step % period == 0))
    assert [finding["kind"] for finding in found(job, tmp_path)] == ["periodic"] * count


def live_findings():
    return [(*gist(f)[:2], f["period"]) for f in laptime.stats().to_dict()["findings"]]


@ON_TEST_CLOCK
def test_with_no_recorder_the_slowest_steps_and_the_totals_serve():
    for step in laptime.loop(range(2000), "train"):
        spend("forward", 10 + 3000 * (step == 0) + 900 * (step == 137))
        if step % 50 == 49:
            spend("log", 120 + step * 7919 % 13)
    assert live_findings() == [
        ("periodic", "log", 50),
        ("warmup", "forward", None),
        ("spike", "forward", None),
    ]


@ON_TEST_CLOCK
def test_with_no_recorder_the_end_of_a_drift_is_no_spike():
    for step in laptime.loop(range(500)):
        tick(10 + (step / 40) ** 2)
    assert live_findings() == []


WORKERS = """
import multiprocessing, time, laptime
def decode(item):
    end = time.perf_counter() + 0.04
    while time.perf_counter() < end: pass
with multiprocessing.get_context("fork").Pool(2) as pool:
    for _ in laptime.loop(pool.imap(decode, range(60)), "train"):
        time.sleep(0.002)
"""


def test_a_loop_that_waits_for_real_workers_says_what_they_do(tmp_path):
    record_script(tmp_path, WORKERS)
    (finding,) = [f for f in report(tmp_path / "run")["findings"] if f["kind"] == "input_bound"]
    assert gist(finding) == ("input_bound", "data", "decode")
    assert "Meanwhile the workers compute" in finding["text"]


@pytest.mark.parametrize(("wait_ms", "kinds"), [(40, []), (1, ["periodic"])])
def test_a_slow_launch_after_a_long_wait_for_jax_is_no_pattern(tmp_path, wait_ms, kinds):
    job = Run(sampled=False)
    for step in job.steps(300):
        with job.section("update"):
            job.spend(0.05 + 2 * (step % 20 == 0))
            step % 20 == 19 and job.timed("[jax wait]", wait_ms)
    assert [finding["kind"] for finding in found(job, tmp_path)] == kinds


def test_a_pattern_that_grows_is_one_finding(tmp_path):
    made = Run(noise=0.01)
    for step in made.steps(2000):
        made.timed("work", 1)
        if step % 100 == 99:
            made.timed("save", (step / 100) ** 2, "checkpoint")
    findings = report(made.save(tmp_path))["findings"]
    kinds = [each["kind"] for each in findings if each["function"] == "checkpoint"]
    assert (kinds[0], "spike" in kinds) == ("periodic", False)


def test_every_spike_of_a_group_is_in_its_cost(tmp_path):
    job = Run(sampled=False)
    slow = set(job.random.sample(range(10, 6000), 300))
    train(job, 6000, lambda step: step in slow and job.spend(100))
    (spike,) = found(job, tmp_path)
    assert (spike["step_count"], spike["cost_s"]) == (300, pytest.approx(30))


def test_an_earlier_loop_does_not_excuse_the_time_between_steps(tmp_path):
    job = Run()
    for _ in job.steps(100, "pretrain"):
        job.spend(10)
    for step in range(100):
        train(job, [step]).spend(10, "evaluate")
    (between,) = [each for each in found(job, tmp_path) if each["kind"] == "between_steps"]
    assert (between["loop"], between["cost_s"]) == ("train", pytest.approx(0.99))


def test_caveats_are_of_the_largest_loop_with_none_inside(tmp_path):
    job = Run(sampled=False)
    for epoch in job.steps(2, "epoch"):
        for _ in job.steps([epoch], "warm"):
            job.spend(1)
        train(job, range(epoch * 100, epoch * 100 + 100))
    assert report(job.save(tmp_path))["caveats"] == []


def changes(job, tmp_path, *options):
    rows = report(job.save(tmp_path), *options)["against_typical"]["sections"]
    return {"/".join(row["path"]): row["change_s"] for row in rows if abs(row["change_s"]) > 1e-9}


def test_only_what_changed_is_listed_among_many_sections(tmp_path):
    job = Run(sampled=False)
    for step in job.steps(30):
        for layer in range(150):
            job.timed(f"layer{layer}", 50 if (step, layer) == (20, 140) else 1)
    assert changes(job, tmp_path, "--step", 20) == {"train/layer140": pytest.approx(0.049)}


def test_an_inner_loop_is_compared_as_a_whole(tmp_path):
    job = Run(sampled=False)
    for epoch in job.steps(9, "epoch"):
        train(job, range(epoch * 4, epoch * 4 + 4), forward_ms=60 if epoch == 5 else 6)
    options = ("--loop", "epoch", "--step", 5)
    assert changes(job, tmp_path, *options) == {"epoch/train": pytest.approx(0.216)}
    assert "train/[untracked]" not in summary(tmp_path, *options)


def test_a_task_that_awaits_is_not_said_to_lack_a_core(tmp_path):
    job = Run()
    for step in job.steps(100):
        with job.section("data"):
            job.spend(1, "fetch")
            with job.suspended():
                job.spend(409 if step == 50 else 9, f"{EVENT_LOOP} !select.epoll.poll", BLOCKED)
        job.timed("parse", 5)
    findings = {each["kind"]: each for each in found(job, tmp_path)}
    for kind in ("spike", "input_bound"):
        assert (*gist(findings[kind]), findings[kind]["cause"]) == (kind, "data", None, "suspended")


def test_no_task_is_suspended_in_a_job_with_no_event_loop(tmp_path):
    job = Run()
    for step in job.steps(100):
        with job.section("data"), job.suspended():
            job.spend(400 if step == 50 else 0.1, "start_workers")
        job.timed("parse", 5)
    (spike,) = found(job, tmp_path)
    assert spike["cause"] != "suspended"


@pytest.mark.parametrize(("stack", "is_named"), [("advance", False), ("advance save", True)])
def test_a_function_that_runs_in_every_step_is_not_to_be_run_less_often(tmp_path, stack, is_named):
    job = Run()
    for step in job.steps(400):
        job.spend(10, "advance")
        job.spend(100 * (step % 20 == 19), stack, BLOCKED)
    (periodic,) = [each for each in found(job, tmp_path) if each["kind"] == "periodic"]
    assert ("less often" in periodic["advice"]) == is_named


def awaiting(meanwhile, is_slow, section="wait"):
    job = Run()
    for step in job.steps(200):
        with job.section(section), job.suspended():
            for stack in meanwhile * is_slow(step):
                job.spend(200, stack)
            job.spend(1, EVENT_LOOP, BLOCKED)
        job.timed("store", 9, f"{TASK} store")
    return job


@pytest.mark.parametrize(
    ("kind", "section", "is_slow"),
    [
        ("spike", "wait", lambda step: step == 90),
        ("periodic", "wait", lambda step: step % 20 == 19),
        ("warmup", "wait", lambda step: step < 2),
        ("drift", "wait", lambda step: step >= 100),
        ("input_bound", "data", lambda step: True),
    ],
)
@pytest.mark.parametrize(
    ("meanwhile", "named"),
    [([f"{TASK} parse"], "parse"), ([EVENT_LOOP], None), ([f"{TASK} a", f"{TASK} b"], None)],
)
def test_the_task_that_held_the_event_loop_is_named(
    tmp_path, kind, section, is_slow, meanwhile, named
):
    (finding,) = found(awaiting(meanwhile, is_slow, section), tmp_path)
    assert (*gist(finding), finding["cause"]) == (kind, section, named, "suspended")
    assert ("the event loop, in parse (job.py:5)" in finding["text"]) == bool(named)
    assert ("off the event loop" in finding["advice"]) == bool(named)


def test_a_call_is_named_past_its_binding(tmp_path):
    job = Run()
    stack = "forward /lib/site-packages/e:pybind11::dispatcher /lib/site-packages/e:advance"
    train(job, plant=lambda step: step == 90 and job.spend(300, stack))
    assert "as it calls advance" in found(job, tmp_path)[0]["text"]


@pytest.mark.parametrize(
    ("own_ms", "words"), [(0, ") as it calls advance"), (300, "), partly as it calls advance")]
)
def test_a_call_is_not_given_its_callers_time(tmp_path, own_ms, words):
    job = Run()

    def plant(step):
        if step == 90:
            job.spend(own_ms, "forward")
            job.spend(700, "forward /lib/site-packages/e:advance")

    assert words in found(train(job, plant=plant), tmp_path)[0]["text"]


def in_library(names):
    return " ".join(f"/lib/site-packages/e.py:{name}" for name in names.split())


@pytest.mark.parametrize(
    ("slow_calls", "named"),
    [
        (["fit update make_state"], "make_state"),
        (["fit update a", "fit update b"], "update"),
        (["fit update Module._call_impl a", "fit update Module._call_impl b"], "update"),
        (["fit call model call a", "fit call model call b"], "model"),
        (
            ["fit update no_grad.<locals>.wrapper a", "fit update no_grad.<locals>.wrapper b"],
            "update",
        ),
    ],
)
def test_a_call_that_holds_the_whole_loop_is_looked_into(tmp_path, slow_calls, named):
    job = Run()

    def plant(step):
        for calls in slow_calls * (step == 90):
            job.spend(300, f"main {in_library(calls)}")

    for step in job.steps(200):
        with job.section("forward"):
            job.spend(6, f"main {in_library('fit forward')}")
            plant(step)
        job.timed("backward", 4, f"main {in_library('fit backward')}")
    (spike,) = found(job, tmp_path)
    assert spike["function"] == "main"
    assert f"in main (job.py:4), mostly down in {named} (e.py)." in spike["text"]


def test_untracked_time_in_a_frameworks_loop_goes_to_its_functions(tmp_path):
    job = Run()
    for _ in job.steps(100):
        with job.section("forward"):
            job.spend(40, f"main {in_library('fit step model')}")
            job.timed("[gc]", 0.01, f"main {in_library('fit step model')}")
        job.spend(30, f"main {in_library('fit step clip norm')}")
        job.spend(20, f"main {in_library('fit step')}")
        job.spend(10, f"main {in_library('fit')} callback {in_library('dumps')}")
    table = summary(job.save(tmp_path / "run")).partition("at step")[2].partition("hot f")[0]
    rows = re.findall(r"(\w+) \(\S+\) (\d+)%", table)
    assert rows == [("clip", "30"), ("step", "20"), ("callback", "10")]


def test_a_hotspots_time_comes_before_its_call(tmp_path):
    job = Run()
    for _ in job.steps(200):
        job.timed("forward", 10, "forward")
        job.spend(7, f"tidy {in_library('sort')}")
        job.spend(3, "tidy")
    text = found(job, tmp_path)[0]["text"]
    assert text.startswith("tidy (job.py:4) takes 10.0 ms a step, partly as it calls sort: ")


@pytest.mark.parametrize(
    ("stalls_ms", "step_counts"), [([600, 100, 90], [1, 2]), ([600, 400, 250, 100, 90], [5])]
)
def test_a_spike_stands_alone_only_if_it_dwarfs_the_rest(tmp_path, stalls_ms, step_counts):
    stalls = dict(zip([31, 77, 102, 160, 219], stalls_ms, strict=False))
    job = Run()
    train(job, plant=lambda step: job.spend(stalls.get(step, 0), "forward parse"))
    assert [finding["step_count"] for finding in found(job, tmp_path)] == step_counts


def test_a_call_is_named_however_its_time_is_spread_over_its_lines(tmp_path):
    def plant(step):
        for line in range(1, 5) if step == 90 else ():
            job.spend(100, f"forward prepare {in_library(f'sort@{line}')}")

    job = Run()
    (spike,) = found(train(job, plant=plant), tmp_path)
    assert "in prepare (job.py:7) as it calls sort." in spike["text"]


def test_plumbing_is_followed_along_its_heaviest_line(tmp_path):
    def plant(step):
        if step == 90:
            job.spend(20, f"forward prepare {in_library('<lambda>@1 check')}")
            job.spend(380, f"forward prepare {in_library('<lambda>@2 sort')}")

    job = Run()
    (spike,) = found(train(job, plant=plant), tmp_path)
    assert "in prepare (job.py:7) as it calls sort." in spike["text"]


def control_loop():
    """As with FlyGym, whose controller builds a skeleton anew in each step."""
    job = Run()
    for _ in job.steps(200):
        job.spend(20, f"work@17 {in_library('observe')}")
        for part in range(20):
            calls = f"control@1 no_grad.<locals>.inner rebuild build small{part}"
            job.spend(2, f"work@18 {in_library(calls)}")
        for part in range(15):
            job.spend(2, f"work@18 {in_library(f'control@{2 + part} other{part}')}")
        job.timed("physics", 10, f"work@19 {in_library('step')}")
    return job


def test_a_call_that_is_all_of_a_hotspot_is_not_called_a_part(tmp_path):
    text = found(control_loop(), tmp_path)[0]["text"]
    assert re.match(r"work \(job.py:18\) takes \S+ ms a step as it calls control: ", text)


def test_untracked_time_in_the_loops_own_function_goes_to_its_lines(tmp_path):
    text = summary(control_loop().save(tmp_path / "run"))
    table = text.partition("[untracked]")[2].partition("hot functions")[0]
    assert re.findall(r"job.py:(\d+)\) (\d+)%", table) == [("18", "70"), ("17", "20")]


def test_a_large_call_is_a_hot_line_though_its_callees_do_the_work(tmp_path):
    lines = summary(control_loop().save(tmp_path / "run")).partition("hot lines")[2]
    calls = re.findall(r"(\S+) \(e.py\) (\d+)%", lines)
    assert calls == [("control", "70"), ("rebuild", "40"), ("observe", "20"), ("step", "10")]


def test_one_sample_does_not_name_an_import(tmp_path):
    job = Run()
    for module, ms in (("heavy", 90), ("light", 10)):
        job.spend(ms, f"importlib:_find_and_load /home/{module}.py:<module>")
    assert "lines leave out: heavy 90.0 ms." in summary(train(job).save(tmp_path / "run"))


def test_data_that_blocks_is_blamed_though_the_task_awaits_elsewhere(tmp_path):
    job = Run()
    for _ in job.steps(100):
        job.timed("data", 10, "decode")
        with job.section("send"), job.suspended():
            job.spend(10, "select", BLOCKED)
    (finding,) = [each for each in found(job, tmp_path) if each["kind"] == "input_bound"]
    assert (finding["function"], finding["cause"]) == ("decode", "computed")


# After a pause, the first thread's last steps are written last, and its samples are the loop's.
@pytest.mark.parametrize("pause_s", [0, 1.5])
def test_another_thread_s_step_is_no_suspended_task(tmp_path, pause_s):
    source = f"""
        import laptime, threading, time
        def work(slow):
            for n in laptime.loop(range(20)): time.sleep(0.4 if n == slow else 0.002)
        def first():
            work(None); began.set(); done.wait(); time.sleep({pause_s}); work(None)
        def second():
            began.wait(); work(10); done.set()
        began, done = threading.Event(), threading.Event()
        for target in (first, second): threading.Thread(target=target).start()
    """
    record_script(tmp_path, source)
    causes = {
        each["steps"][0]: each["cause"]
        for each in report(tmp_path / "run")["findings"]
        if each["kind"] == "spike"
    }
    assert causes[30] not in ("suspended", "no_core")


def test_an_epoch_that_waits_in_its_batches_did_not_lack_a_core(tmp_path):
    job = Run()
    for epoch in job.steps(12, "epoch"):
        for _ in job.steps(range(epoch * 10, epoch * 10 + 10)):
            job.spend(200 if epoch == 5 else 2, "read", BLOCKED)
    assert "no_core" not in [finding["cause"] for finding in found(job, tmp_path)]


def test_a_step_is_not_said_to_lack_a_core_for_a_microsecond(tmp_path):
    job = Run(sampled=False)
    job.spend(1, has_core=False)
    for step in job.steps(100):
        job.spend(0.011 if step == 35 else 0.01)
    assert "1.00 µs more than usual outside any section." in summary(job.save(tmp_path))


def test_one_sample_blames_only_what_other_steps_do_not_do(tmp_path):
    named = set()
    for seed in range(12):
        job = Run(seed)
        for step in job.steps(200):
            job.spend(4, "pair")
            if step == 101:
                job.spend(4, "rebuild")
        (note,) = re.findall(r"Step 101 .*? usual[^.]*", summary(job.save(tmp_path / str(seed))))
        named.update(re.findall("pair|rebuild", note))
    assert named == {"rebuild"}

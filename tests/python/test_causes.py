"""From a place to a cause, on made-up recordings. Each rule has a case in which it stays silent."""

import re

import pytest
from made_up import BLOCKED, GIL, RUNNING, Run
from support import LAPTIME, report, run

LIBRARY = "/lib/python3.11/site-packages"
LAYER = f"{LIBRARY}/torch/nn/modules/module.py:_wrapped_call_impl !torch.conv2d"
ENGINE = f"{LIBRARY}/torch/autograd/graph.py:_engine_run_backward"
COMPILER = f"{LIBRARY}/torch/_dynamo/convert_frame.py:_compile"
IMPORT = "/lib/python3.11/importlib/_bootstrap.py:_find_and_load"


def made(noise=0.0, **facts):
    job = Run(noise=noise).facts(**facts)
    job.holds_gil = False
    return job


def train(job, steps=300, plant=lambda step: None, backward_ms=6):
    for step in job.steps(steps):
        job.timed("forward", 4, LAYER)
        job.timed("backward", backward_ms, ENGINE)
        plant(step)
    return job


@pytest.fixture
def found(tmp_path):
    return lambda job: report(job.save(tmp_path))["findings"]


def gists(findings):
    return [(each["kind"], each["diagnosis"]) for each in findings]


@pytest.mark.parametrize("state", [RUNNING, GIL])
def test_waiting_for_the_gil_is_not_the_cost_of_the_call_that_waits(found, state):
    job = made()
    copy = "clone /lib/python3.11/copy.py:deepcopy"
    train(job, plant=lambda step: job.spend(15, copy, state))
    assert [each["kind"] for each in found(job)] == ["contention" if state == GIL else "hotspot"]


@pytest.mark.parametrize(
    "call", ["threading.py:start", "threading.py:join", "concurrent/futures/thread.py:submit"]
)
def test_waiting_for_the_gil_while_the_loops_own_threads_work_loses_nothing(found, call):
    job = made()
    train(job, plant=lambda step: job.spend(15, f"advance /lib/python3.11/{call}", GIL))
    assert "gil" not in [each["diagnosis"] for each in found(job)]


def test_a_loop_that_its_producer_paces_gains_nothing_from_the_gil(tmp_path):
    producer = made()
    producer.is_worker = True
    producer.spend(3000, "produce")
    job = made()
    for _ in job.steps(300):
        job.spend(5, "/lib/python3.11/queue.py:get", BLOCKED)
        job.spend(5, "show", GIL)
    producer.save(tmp_path)
    assert "gil" not in [each["diagnosis"] for each in report(job.save(tmp_path))["findings"]]


@pytest.mark.parametrize("wait", ["time.sleep", "_socket.socket.recv"])
def test_a_pool_that_spins_through_a_wait_does_not_hide_it(found, wait):
    job = made(torch__threads=2)
    job.rates = {"runnable_s": 1.2}
    train(job, plant=lambda step: job.spend(60, f"read_sensor !{wait}", BLOCKED))
    assert [each["function"] for each in found(job)] == ["read_sensor"]


def test_a_step_that_waited_for_the_gil_gets_no_advice_on_the_call_that_waited(found):
    job = made()
    copy = "clone /lib/python3.11/copy.py:deepcopy"
    train(job, plant=lambda step: job.spend(900 * (step == 100), copy, GIL))
    (spike,) = found(job)
    assert (spike["kind"], spike["cause"], spike["diagnosis"]) == ("spike", "gil", None)


def test_a_hot_function_is_not_charged_for_its_wait_for_the_gil(found):
    job = Run()
    train(job, plant=lambda _: (job.spend(10, "physics"), job.spend(20, "physics", GIL)))
    costs = {each["kind"]: each["cost_s"] for each in found(job)}
    assert costs == pytest.approx({"contention": 6, "hotspot": 3}, rel=0.1)


def test_a_healthy_loop_is_told_what_bounds_it(tmp_path):
    document = report(train(made(noise=0.05)).save(tmp_path))
    assert (document["findings"], document["verdict"]) == (
        [],
        "Nothing to fix was found. "
        "The loop is bound by computing: 60% in backward, 40% in forward.",
    )
    assert document["verdict"] in " ".join(run(LAPTIME, "report", tmp_path).stdout.split())


def test_a_known_cost_gives_its_line_its_fix_and_its_saving(tmp_path):
    job = made()
    job.spend(1000, "set_up", BLOCKED)
    train(job, plant=lambda _: job.timed("draw", 10, "draw@22 !collections.deque.__getitem__@1"))
    document = report(job.save(tmp_path))
    (finding,) = document["findings"]
    assert finding["text"] == (
        "draw (job.py:22) spends 10.0 ms a step in collections.deque.__getitem__: 50% of the loop. "
        "A deque is a linked list of blocks, so reaching its middle walks half of it. "
        "The fix would save about 3.24 s, 46% of the run, "
        "counting the work around the call."
    )
    assert finding["advice"].startswith("At job.py:22, keep the items in a list")
    assert (finding["path"], finding["line"], document["verdict"]) == (["train", "draw"], 22, None)
    assert finding["evidence"] == [
        {"kind": "call", "name": "collections.deque.__getitem__", "value": "3.00 s"}
    ]


@pytest.mark.parametrize(
    ("ms", "stack"),
    [
        (0.5, "draw !collections.deque.__getitem__"),  # too little
        (4, "/home/copy.py:deepcopy !numpy.tanh"),  # the user's own file of that name
        (4, "draw !numpy.tanh"),  # hot, with no known cost
    ],
)
def test_what_is_no_known_cost_is_no_finding(found, ms, stack):
    job = made()
    assert found(train(job, plant=lambda _: job.spend(ms, stack))) == []


def test_a_library_that_outweighs_the_model_has_a_place_and_no_advice(found):
    job = made()
    (finding,) = found(train(job, plant=lambda _: job.spend(15, f"look {LIBRARY}/x.py:sense")))
    assert (finding["kind"], finding["function"], finding["advice"]) == ("hotspot", "look", "")
    assert "The cause is unknown." in finding["text"]


def test_a_pattern_gets_the_known_cost_that_it_is_made_of(found):
    job = made()
    save = f"save_model@9 {LIBRARY}/torch/serialization.py:save"
    (finding,) = found(train(job, plant=lambda step: step % 20 or job.spend(200, save)))
    assert gists([finding]) == [("periodic", "checkpoint")]
    assert finding["cost_s"] == pytest.approx(3, rel=0.05)


def test_a_model_s_own_rhythm_is_structure(found):
    job = made()
    assert found(train(job, plant=lambda step: step % 5 or job.timed("forward", 30, LAYER))) == []


def test_waits_for_results_that_jax_computes_meanwhile_are_structure(found):
    job = made()
    wait = "log !ArrayImpl.__float__"
    assert found(train(job, plant=lambda step: step % 50 or job.spend(300, wait, BLOCKED))) == []


@pytest.mark.parametrize(
    ("grows", "expected"), [(True, [("drift", "growing_tensor")]), (False, [])]
)
def test_concatenation_is_a_fault_only_if_it_grows(found, grows, expected):
    job = made()
    train(job, plant=lambda step: job.spend(step / 20 if grows else 5, "keep !torch.cat"))
    assert gists(found(job)) == expected


@pytest.mark.parametrize(
    ("caller", "expected"),
    [("", "table_written_again"), (f"{LIBRARY}/simulator/xml.py:to_string", None)],
)
def test_a_call_that_a_library_makes_is_not_the_user_s_to_change(found, caller, expected):
    job = made()
    stack = f"save {caller} {LIBRARY}/numpy/lib/_npyio_impl.py:savetxt"
    findings = found(train(job, plant=lambda step: job.spend(10, stack)))
    assert {each["diagnosis"] for each in findings} - {None} == {expected} - {None}


@pytest.mark.parametrize(
    "call",
    [
        f"{LIBRARY}/numpy/lib/_npyio_impl.py:loadtxt",
        f"{LIBRARY}/numpy/lib/_npyio_impl.py:load",
        f"{LIBRARY}/torch/serialization.py:load",
        "/lib/python3.11/json/__init__.py:load",
        "/lib/python3.11/glob.py:glob",
        "/lib/python3.11/re/_compiler.py:compile",
        "!io.open",
    ],
)
def test_reading_once_is_advised_only_if_the_input_stays_the_same(found, call):
    job = made()
    (finding,) = found(train(job, plant=lambda _: job.spend(30, f"read {call}")))
    assert re.search(r"\bif\b.*\bsame\b", finding["advice"])
    assert "again" not in finding["text"]


@pytest.mark.parametrize("caller", ["", f"{LIBRARY}/torch/utils/data/dataloader.py:_get_data"])
def test_chunksize_is_not_advised_for_a_loader(tmp_path, caller):
    queues = "/lib/python3.11/multiprocessing/queues.py"
    worker = made()
    worker.is_worker = True
    worker.spend(3000, f"{queues}:put")
    job = made()
    train(job, plant=lambda _: job.spend(30, f"fetch {caller} {queues}:get", BLOCKED))
    worker.save(tmp_path)
    findings = report(job.save(tmp_path))["findings"]
    assert any("chunksize" in each["advice"] for each in findings) == (not caller)


def test_a_call_that_waits_for_a_core_has_not_grown(found):
    job = made()

    def plant(step):
        wait = step / 400
        job.rates = {"cpu_wait_s": wait}
        job.spend(50 / (1 - wait), "keep !torch.cat")

    assert "growing_tensor" not in [each["diagnosis"] for each in found(train(job, plant=plant))]


@pytest.mark.parametrize(("retains", "diagnosis"), [("true", "kept_graph"), ("false", None)])
def test_a_backward_pass_that_grows(found, retains, diagnosis):
    job = made(backward__retain_graph=retains)
    train(job, plant=lambda step: job.timed("backward", step / 10, ENGINE))
    assert gists(found(job)) == [("drift", diagnosis)]


EVALUATING = {"model__training": "false", "model__requires_grad": "true"}
CPU = {"model__is_cpu": "true"}
SETTINGS = {
    "float64": ({"model__dtype": "torch.float64"}, {"model__dtype": "torch.float32"}),
    "float16_on_cpu": (
        CPU | {"model__dtype": "torch.float16", "machine__float16": 0},
        CPU | {"model__dtype": "torch.float16", "machine__float16": 1},
    ),
    "padding": ({"input__mean_padding": 0.6}, {"input__mean_padding": 0.1}),
    "old_cpu_kernels": (
        {"env__ATEN_CPU_CAPABILITY": "default"},
        {"env__ATEN_CPU_CAPABILITY": "avx2"},
    ),
}
INTERPRETER_SETTINGS = {
    "tracemalloc": ({"python__tracemalloc": "true"}, {"python__tracemalloc": "false"}),
    "tracer_left_on": ({"python__trace_function": "CTracer"}, {"python__trace_function": "none"}),
    "profiler_left_on": ({"python__profiler": "cProfile"}, {"python__profiler": "laptime"}),
    "development_mode": ({"python__dev_mode": "true"}, {"python__dev_mode": "false"}),
    "tiny_batches": ({"loader__batch_size": 1}, {"loader__batch_size": 64}),
}


@pytest.mark.parametrize("name", SETTINGS | INTERPRETER_SETTINGS)
def test_a_setting(found, name):
    def findings(facts, holds_gil):
        job = made(**facts)
        job.holds_gil = holds_gil
        return gists(found(train(job)))

    slow, harmless = (SETTINGS | INTERPRETER_SETTINGS)[name]
    in_python = name in INTERPRETER_SETTINGS
    assert findings(slow, in_python) == [("setting", name)]
    assert findings(harmless, in_python) == []
    assert not in_python or findings(slow, False) == []  # kernels are not slowed by it


def test_larger_batches_would_not_speed_up_a_dataset(found):
    job = made(loader__batch_size=1)
    for _ in job.steps(300):
        job.timed("data", 9, "/site-packages/torch/utils/data/_utils/fetch.py:fetch __getitem__")
        job.timed("forward", 1, LAYER)
    assert [each["kind"] for each in found(job)] == ["input_bound"]


def test_a_tracer_that_comes_on_only_at_the_end_is_not_blamed(found):
    job = Run().facts(python__tracemalloc="false")
    assert (
        found(train(job, plant=lambda s: s == 290 and job.facts(python__tracemalloc="true"))) == []
    )


@pytest.mark.parametrize(
    ("mode", "has_backward", "count"), [("true", 0, 1), ("false", 0, 0), ("true", 1, 0)]
)
def test_grad_mode_in_an_evaluation(found, mode, has_backward, count):
    job = made(model__grad_mode=mode, **EVALUATING)
    for _ in job.steps(200, "eval"):
        job.timed("forward", 10, LAYER)
        has_backward and job.timed("backward", 10, ENGINE)
    assert gists(found(job)) == [("setting", "grad_mode_in_evaluation")] * count


def in_a_stretch(job, plant, steps=600, slow=range(200, 300)):
    def each(step):
        job.rates = {}
        step in slow and plant()

    return train(job, steps, each)


@pytest.mark.parametrize("steps", [600, 30_000])
def test_a_stretch_of_slow_steps_that_ends(found, steps):
    job, slow = made(noise=0.03), range(steps // 3, steps // 2)
    (finding,) = found(in_a_stretch(job, lambda: job.timed("solve", 20, "solve"), steps, slow))
    assert (finding["kind"], finding["path"][1], finding["function"]) == (
        "stretch",
        "solve",
        "solve",
    )
    assert finding["steps"] == pytest.approx([slow[0], slow[-1]], abs=steps // 1000)
    assert finding["cost_s"] == pytest.approx(len(slow) * 0.02, rel=0.03)
    assert "The cause is unknown" in finding["text"]


def test_a_machine_that_is_slower_for_a_while_is_no_stretch(found):
    job = made(noise=0.03)

    def slower():
        job.timed("forward", 2.4, LAYER)
        job.timed("backward", 3.6, ENGINE)

    assert found(in_a_stretch(job, slower)) == []


def test_a_stretch_in_which_the_machine_was_busy(found):
    job = made()
    (finding,) = found(in_a_stretch(job, lambda: job.timed("forward", 20, LAYER, has_core=False)))
    assert gists([finding]) == [("stretch", "busy_machine")]
    assert (finding["path"], finding["function"]) == (["train"], None)


def test_a_stretch_names_the_counter_that_rose_with_it(found):
    job = made()

    def plant(step):
        job.counter("seen", step**2)
        job.counter("iterations", 50 if 200 <= step < 300 else 10)
        job.timed("solve", 20 * (200 <= step < 300), "solve")

    (finding,) = found(train(job, 600, plant))
    assert "Meanwhile the counter iterations rose from 10 to 50." in finding["text"]


@pytest.mark.parametrize(("since", "diagnosis"), [(300, "denormals"), (0, None)])
def test_denormals_are_blamed_only_if_they_came_with_the_slowdown(found, since, diagnosis):
    job = made()

    def plant(step):
        job.rates = {"denormal_s": 1.0 * (step >= since)}
        job.timed("optimizer", 2 + 20 * (step >= 300), "update !torch.addcdiv")

    assert gists(found(train(job, 600, plant))) == [("drift", diagnosis)]


def with_signals(job, levels=None, **rates):
    job.levels, job.rates = levels or {}, rates
    return train(job)


@pytest.mark.parametrize(
    ("rates", "count"),
    [
        ({"kernel_s": 0.6, "minor_faults": 500_000}, 1),
        ({"kernel_s": 0.1, "minor_faults": 80_000}, 0),
        ({"kernel_s": 0.6, "minor_faults": 100}, 0),  # the kernel is at other work
        ({"kernel_s": 0.6, "minor_faults": 500_000, "context_switches": 100_000}, 0),
    ],
)
def test_page_faults(tmp_path, rates, count):
    job = made()
    job.has_io = True
    with_signals(job, **{"user_s": 1 - rates["kernel_s"], "context_switches": 0} | rates)
    findings = report(job.save(tmp_path))["findings"]
    assert gists(findings) == [("page_faults", "large_temporaries")] * count
    assert all(each["cost_s"] == pytest.approx(1.8, rel=0.02) for each in findings)


@pytest.mark.parametrize(
    ("torch_threads", "kernel", "count"), [(8, 0.1, 1), (1, 0.5, 1), (1, 0.01, 0)]
)
def test_more_threads_than_cores_matter_only_if_they_lose_time(found, torch_threads, kernel, count):
    job = made(torch__threads=torch_threads, machine__cores=1)
    rates = {"runnable_s": 6, "kernel_s": kernel, "user_s": 1 - kernel, "context_switches": 100}
    findings = found(with_signals(job, {"busy_threads": 8, "allowed_cores": 1}, **rates))
    assert gists(findings) == [("contention", "too_many_threads")] * count


@pytest.mark.parametrize(("cores", "runnable", "count"), [(4, 2, 1), (1, 2, 0), (4, 1, 0)])
def test_affinity_matters_only_if_more_cores_are_there_and_wanted(found, cores, runnable, count):
    job = made(machine__cores=cores)
    findings = found(
        with_signals(job, {"busy_threads": 1, "allowed_cores": 1}, runnable_s=runnable)
    )
    assert gists(findings) == [("contention", "affinity")] * count
    assert all(each["cost_s"] == pytest.approx(1.5, rel=0.02) for each in findings)


@pytest.mark.parametrize(("throttled", "count"), [(0.5, 1), (0.02, 0)])
def test_a_cpu_quota(found, throttled, count):
    levels = {"cpu_quota_millicores": 500, "allowed_cores": 4, "busy_threads": 1}
    findings = found(with_signals(made(), levels, throttled_s=throttled))
    assert gists(findings) == [("contention", "cpu_quota")] * count


@pytest.mark.parametrize(("cores", "saved_s"), [(8, 2.88), (1, None)])
def test_workers_save_only_what_can_overlap(found, cores, saved_s):
    job = made(loader__num_workers=0)
    job.levels = {"allowed_cores": cores}
    (finding,) = found(train(job, plant=lambda _: job.timed("data", 10, "decode !zlib.decompress")))
    assert finding["kind"] == "input_bound"
    assert ("num_workers from 0" in finding["advice"]) == bool(saved_s)
    assert finding["cost_s"] == pytest.approx(saved_s or 3, rel=0.01)


@pytest.mark.parametrize(("persistent", "count"), [("false", 1), ("true", 0)])
def test_persistent_workers_are_advised_only_if_they_are_off(found, persistent, count):
    job = made(loader__num_workers=2, loader__persistent_workers=persistent)
    for first in range(0, 400, 50):
        train(
            job,
            range(first, first + 50),
            lambda s: job.timed("data", 50 * (s % 50 == 0), state=BLOCKED),
        )
        job.spend(1)
    assert gists(found(job)) == [("periodic", "workers_restart")] * count


@pytest.mark.parametrize(
    ("again", "expected"), [([9, 40, 77], [("recompile", "recompilation")]), ([], [])]
)
def test_compiling_again_and_again(found, again, expected):
    job = made()

    def plant(step):
        if step in again:
            job.facts(compilation="forward: the shape of x changed")
        step in (0, *again) and job.timed("forward", 300, f"main@30 {COMPILER}")

    findings = found(train(job, plant=plant))
    assert gists(findings) == expected
    for finding in findings:
        assert (finding["steps"], finding["cost_s"]) == (again, pytest.approx(0.9, abs=0.03))
        assert "recompiled forward, because the shape of x changed" in finding["text"]


@pytest.mark.parametrize(("eval_steps", "rounds", "count"), [(30, 10, 1), (4, 10, 0), (300, 1, 0)])
def test_evaluation_that_rivals_the_training(found, eval_steps, rounds, count):
    job = made()
    for turn in range(rounds):
        train(job, range(20 * turn, 20 * turn + 20))
        for _ in job.steps(range(eval_steps * turn, eval_steps * (turn + 1)), "eval"):
            job.timed("forward", 10, LAYER)
    assert gists(found(job)) == [("evaluation", "frequent_evaluation")] * count


def test_one_evaluation_with_gaps_of_its_own_is_not_frequent(found):
    job = train(made(), range(50))
    for _ in job.steps(100, "eval"):
        job.timed("forward", 10, LAYER)
    for turn in range(1, 20):
        job.spend(50, "next_loader")
        for _ in job.steps(range(100 * turn, 100 * turn + 100), "eval"):
            job.timed("forward", 10, LAYER)
    assert "evaluation" not in [each["kind"] for each in found(train(job, range(50, 100)))]


TABLE = {"model__largest_size": 8e6, "optimizer__tensors": 4, "optimizer__mean_size": 2.1e6}


@pytest.mark.parametrize(
    ("facts", "backward_ms", "diagnosis"),
    [
        ({"optimizer__untrained": 0.8}, 8, "untrained_layers"),
        ({"optimizer__untrained": 0.1}, 8, None),
        (TABLE | {"model__sparse": "false"}, 20, "dense_embedding"),
        (TABLE | {"model__sparse": "true"}, 20, None),
        (TABLE | {"model__sparse": "false"}, 8, None),
    ],
)
def test_gradients_that_are_of_no_use(found, facts, backward_ms, diagnosis):
    findings = found(train(made(**facts), backward_ms=backward_ms))
    assert gists(findings) == [("wasted_gradients", diagnosis)] * bool(diagnosis)


@pytest.mark.parametrize(
    ("facts", "stack", "diagnosis"),
    [
        ({"mujoco__mean_contacts": 200}, "", "many_contacts"),
        ({"mujoco__tolerance": 0.0, "mujoco__iterations": 100}, "", "solver_iterations"),
        ({"mujoco__solver": 0}, "", "slow_solver"),
        ({"mujoco__noslip_iterations": 20}, "", "noslip"),
        ({"mujoco__integrator": 1}, "", "rk4"),
        ({"mujoco__integrator": 1}, f"{LIBRARY}/gymnasium/ant.py:step", None),
        ({"mujoco__tolerance": 1e-8, "mujoco__iterations": 100}, "", None),
    ],
)
def test_a_mujoco_scene(found, facts, stack, diagnosis):
    job = made(**{"mujoco__mean_contacts": 30, "mujoco__nbody": 9} | facts)
    for _ in job.steps(300, "sim"):
        with job.section("mj_step"):
            for phase, ms in (("collision", 1), ("constraints", 4)):
                with job.section(phase, kind=2):
                    job.spend(ms, f"{stack} !mujoco._functions.mj_step")
    assert gists(found(job)) == [("scene", diagnosis)] * bool(diagnosis)


def test_the_whole_run_adds_up(tmp_path):
    job = made()
    job.spend(1000, f"{IMPORT} {LIBRARY}/torch/__init__.py:<module>")
    job.spend(500, COMPILER)
    train(job, range(100), lambda step: step or job.timed("forward", 300, COMPILER))
    job.spend(200, f"{LIBRARY}/torch/serialization.py:save")
    for _ in job.steps(30, "eval"):
        job.timed("forward", 10, LAYER)
    job.spend(400, "clean_up")
    document = report(job.save(tmp_path))
    parts = {"startup_s": 1, "compile_s": 0.8, "steps_s": 1.3, "between_s": 0.2, "shutdown_s": 0.4}
    assert document["time"] == pytest.approx(parts, abs=0.011)
    assert sum(document["time"].values()) == pytest.approx(document["wall_s"], abs=1e-9)
    activities = {"import_s": 1, "evaluation_s": 0.3, "checkpoint_s": 0.2}
    assert document["activities"] == pytest.approx(activities, abs=0.011)
    assert run(LAPTIME, "report", tmp_path).stdout.startswith("Wall time 3.70 s: start-up 1.0")


def test_the_step_that_a_job_was_killed_in_is_no_shutdown(tmp_path):
    job = train(made(), 100)
    job.spend(5000, "stuck", BLOCKED)
    job.kill(100, "train")
    document = report(job.save(tmp_path))
    assert (document["time"]["steps_s"], document["time"]["shutdown_s"]) == (pytest.approx(6), 0)
    assert document["findings"] == []


@pytest.mark.parametrize(
    ("ms", "stack", "expected"),
    [
        (2000, "build_index@7", [("startup", None)]),
        (2000, f"{IMPORT} {LIBRARY}/plots/__init__.py:<module>", [("startup", "unused_import")]),
        (2000, f"{IMPORT} {LIBRARY}/torch/__init__.py:<module>", []),  # the loop uses it
        (2000, f"build {LIBRARY}/a.py:make {IMPORT} {LIBRARY}/b.py:<module>", []),
        (2000, f"build {COMPILER}", []),
        (2000, f"build {LIBRARY}/transformers/modeling_utils.py:Model.from_pretrained", []),
        (500, "build_index", []),
    ],
)
def test_slow_set_up(found, ms, stack, expected):
    job = made()
    job.spend(ms, stack)
    findings = found(train(job))
    assert gists(findings) == expected
    assert all(each["cost_s"] == pytest.approx(2, abs=0.011) for each in findings)


DEEPCOPY = "reset@97 /lib/python3.11/copy.py:deepcopy"


@pytest.mark.parametrize(("calls", "expected"), [(40, [("hotspot", "deep_copy")]), (1, [])])
def test_with_no_loop_a_known_cost_is_named_only_if_it_recurs(found, calls, expected):
    job = Run()
    for _ in range(calls):
        job.spend(2000 / calls, DEEPCOPY)
        job.spend(2000 / calls, "simulate")
    findings = found(job)
    assert gists(findings) == expected
    assert [(each["line"], round(each["cost_s"])) for each in findings] == [(97, 2)] * len(expected)


@pytest.mark.parametrize("section", ["[gc]", "forward"])
def test_one_pause_within_a_call_is_no_steady_cost(found, section):
    def plant(step):
        if step == 150:
            job.timed(section, 2000, DEEPCOPY)

    job = made()
    assert [each["kind"] for each in found(train(job, plant=plant))] == ["spike"]


@pytest.mark.parametrize(("own_ms", "expected"), [(10, "deep_copy"), (0, "garbage_collection")])
def test_collections_are_a_calls_doing_only_if_it_takes_time_itself(found, own_ms, expected):
    def plant(_):
        job.spend(own_ms, DEEPCOPY)
        job.timed("[gc]", 8, DEEPCOPY)

    job = made()
    assert found(train(job, plant=plant))[0]["diagnosis"] == expected


@pytest.mark.parametrize(("axes", "expected"), [(4, [("hotspot", "channels_first")]), (2, [])])
def test_only_a_model_of_images_is_told_to_change_its_layout(found, axes, expected):
    job = made(model__is_cpu="true", model__contiguous="true", model__most_axes=axes)
    norm = LAYER.replace("conv2d", "batch_norm")
    findings = found(train(job, plant=lambda _: job.timed("forward", 10, norm)))
    assert gists(findings) == expected
    assert all(each["advice"].startswith("Convert the model") for each in findings)


def test_steps_that_get_faster_little_by_little_are_no_warm_up(tmp_path):
    job = Run()
    for step in job.steps(1000):
        job.timed("move", 2 + 10 * 0.97**step, LAYER)
    assert report(job.save(tmp_path))["findings"] == []
    assert "Steps get faster as the run goes on" in run(LAPTIME, "report", tmp_path).stdout


def test_what_most_of_a_few_steps_do_is_no_spike(found):
    job = Run()
    for step in job.steps(12):
        job.spend(200 if step > 2 and step % 2 else 1700, LAYER)
    assert found(job) == []


def test_a_whole_optimisation_in_one_step_is_no_spike(tmp_path):
    def plant(step):
        job.timed("optimizer", 5000 * (step == 299), f"{LIBRARY}/torch/optim/lbfgs.py:step")

    job = made()
    assert report(train(job, plant=plant).save(tmp_path))["findings"] == []
    assert "L-BFGS runs many" in " ".join(run(LAPTIME, "report", tmp_path).stdout.split())


def test_time_that_is_spread_over_functions_is_given_to_their_caller(tmp_path):
    job = Run()
    for _ in job.steps(100):
        for name in ("first", "second", "third", "fourth"):
            job.spend(20, f"step forces {name} !numpy.einsum_like")
        job.spend(20, "step move !numpy.einsum_like")
    assert ", and 80% beneath forces (job.py:6)." in report(job.save(tmp_path))["verdict"]


@pytest.mark.parametrize(("launcher", "is_own"), [("/env/bin/tool", True), ("/home/a.py", False)])
def test_an_installed_program_counts_as_the_users(tmp_path, launcher, is_own):
    job = Run()
    job.main_file = launcher
    job.spend(1000, f"{LIBRARY}/tool/cli.py:main {LIBRARY}/tool/grid.py:draw@25 {LAYER}")
    brief = run(LAPTIME, "report", job.save(tmp_path), "--brief").stdout
    assert (f"100% in draw at {LIBRARY}/tool/grid.py:25" in brief) == is_own


def test_a_step_that_hangs_does_not_divide_the_others_time(tmp_path):
    job = Run()
    for _ in job.steps(50):
        job.spend(2, "compute")
        job.timed("log", 0.1)
    with job.announced("train", 50):
        job.spend(8000, "next_batch", BLOCKED)
    job.kill(50, "train")
    text = run(LAPTIME, "report", job.save(tmp_path)).stdout
    assert "next_batch" not in text[text.index("\nsection") : text.index("\nhot functions")]


def test_files_of_one_name_are_told_apart(tmp_path):
    job = Run()
    for stack in ("/p/a/util.py:work", "/p/b/util.py:work", "/p/b/main.py:work"):
        job.spend(500, f"{stack} {LIBRARY}/c/main.py:call")
    text = run(LAPTIME, "report", job.save(tmp_path)).stdout
    assert all(f"work ({name}:4)" in text for name in ("a/util.py", "b/util.py", "main.py"))

"""The loops of JAX, Keras and reinforcement learning. The exact cases are in *_cases.py."""

import pytest
from cases import cases_in, run_case, server
from laptime import _auto
from samples import read_samples, seconds, within
from support import (
    LAPTIME,
    ROOT,
    loops,
    need_module,
    record_script,
    report,
    run,
    run_script,
    sections,
)

FILES = {
    "auto_jax_cases.py": ("jax", "keras", "optax"),
    "auto_rl_cases.py": ("dm_control", "gymnasium", "imageio", "stable_baselines3"),
}


@pytest.fixture(scope="module")
def cases(request):
    need_module(*FILES[request.param])
    with server(request.param, MUJOCO_GL="disable") as process:
        yield process


@pytest.mark.parametrize(
    ("cases", "name"),
    [(file, name) for file in FILES for name in cases_in(file)],
    indirect=["cases"],
    scope="module",
)
def test_case(cases, name):
    run_case(cases, name)


def test_laptime_loads_before_any_framework_begins_to():
    startup = (ROOT / "src/job/preload/agent/_laptime_startup.py").read_text()
    names = {}
    exec(startup, names)
    assert {name.partition(".")[0] for name in _auto._INTEGRATIONS} <= set(names["_FRAMEWORKS"])


def test_workers_of_a_vector_have_no_loop_and_the_vector_waits_for_them(tmp_path):
    need_module("gymnasium")
    source = """
        import gymnasium
        vector = gymnasium.make_vec("Pendulum-v1", 2, vectorization_mode="async")
        vector.reset(seed=0)
        vector.action_space.seed(0)
        for _ in range(30):
            print(vector.step(vector.action_space.sample())[0].tobytes().hex())
        vector.close()
    """
    assert record_script(tmp_path, source).stdout == run_script(tmp_path, source).stdout
    document = report(tmp_path / "run")
    assert [(loop["steps"], loop["items"]) for loop in document["loops"]] == [(30, 60)]
    assert sections(document=document)["rollout/environment/wait"]["calls"] == 30
    assert sections("worker", document)["environment"]["calls"] == 60


def test_keras_on_torch(tmp_path):
    need_module("keras", "torch")
    source = """
        import keras, numpy
        model = keras.Sequential([keras.layers.Dense(1)])
        model.compile("sgd", "mse", steps_per_execution=2)
        model.fit(numpy.ones((18, 2)), numpy.ones(18), batch_size=4, epochs=2, verbose=0)
    """
    record_script(tmp_path, source, env={"KERAS_BACKEND": "torch"})
    document = report(tmp_path / "run")
    assert [(loop["steps"], loop["items"]) for loop in document["loops"]] == [(6, 36)]
    rows = sections(document=document)
    assert [rows[f"train/{name}"]["calls"] for name in ("backward", "optimizer")] == [10, 10]


def test_no_finding_blames_the_line_that_waits_for_jax(tmp_path):
    need_module("jax")
    source = """
        import jax, jax.numpy as jnp
        update = jax.jit(lambda field: jnp.tanh(field @ field.T / 500))
        def log(field): print(float(field[0, 0]))
        field = jnp.ones((500, 500))
        for step in range(300):
            field = update(field)
            if step % 20 == 19: log(field)
    """
    record_script(tmp_path, source, env={"JAX_PLATFORMS": "cpu"})
    document = report(tmp_path / "run")
    assert sections(document=document)["<lambda> loop/<lambda>/[jax wait]"]["calls"] > 0
    assert [each for each in document["findings"] if each["function"] == "log"] == []
    assert [each for each in document["findings"] if each["kind"] == "periodic"] == []


def test_a_pool_of_threads_has_the_rate_of_all(tmp_path):
    source = """
        import laptime, time
        from concurrent.futures import ThreadPoolExecutor
        def work(_):
            for _ in laptime.loop(range(20), "sim"): time.sleep(0.01)
        list(ThreadPoolExecutor(4).map(work, range(4)))
    """
    record_script(tmp_path, source)
    document = report(tmp_path / "run")
    loop = loops(document)["sim"]
    assert loop["steps"] / document["wall_s"] < loop["steps_per_s"] <= 400
    assert "steps at a time" in " ".join(run(LAPTIME, "report", tmp_path / "run").stdout.split())


def test_each_greenlet_has_its_own_sections(tmp_path):
    need_module("gevent")
    source = """
        import gevent, laptime
        def work(name):
            for _ in range(5):
                with laptime.section(name), laptime.section("inner"): gevent.sleep(0)
        with laptime.section("main"):
            gevent.joinall([gevent.spawn(work, "fetch"), gevent.spawn(work, "store")])
        print({"/".join(r["path"]): r["calls"] for r in laptime.stats().to_dict()["sections"]})
    """
    calls = eval(run_script(tmp_path, source).stdout)
    assert calls == {"main": 1, "fetch": 5, "fetch/inner": 5, "store": 5, "store/inner": 5}


def test_each_mjx_step_is_a_step_of_sim(tmp_path):
    need_module("jax", "mujoco.mjx")
    source = """
        import jax, mujoco
        from mujoco import mjx
        ball = '<mujoco><worldbody><body><freejoint/><geom size="1"/></body></worldbody></mujoco>'
        model = mjx.put_model(mujoco.MjModel.from_xml_string(ball))
        data, step = mjx.make_data(model), jax.jit(mjx.step)
        for _ in range(30):
            data = step(model, data)
        print("height", float(data.qpos[2]).hex())
    """
    env = {"JAX_PLATFORMS": "cpu", "MUJOCO_GL": "disable"}
    recorded = record_script(tmp_path, source, env=env).stdout
    assert "height -0x" in recorded
    assert recorded == run_script(tmp_path, source, env=env).stdout
    document = report(tmp_path / "run")
    assert {path: loop["steps"] for path, loop in loops(document).items()} == {"sim": 30}
    assert sections(document=document)["sim/step"]["calls"] == 30


def test_each_trio_task_has_its_own_sections(tmp_path):
    need_module("trio")
    source = """
        import laptime, trio
        async def serve(name):
            with laptime.section(name):
                await trio.sleep(0.01)
                with laptime.section("reply"):
                    await trio.sleep(0.01)
        async def main():
            async with trio.open_nursery() as nursery:
                nursery.start_soon(serve, "first")
                nursery.start_soon(serve, "second")
        trio.run(main)
    """
    record_script(tmp_path, source)
    paths = [row["path"] for row in report(tmp_path / "run")["sections"]]
    assert sorted(paths) == [["first"], ["first", "reply"], ["second"], ["second", "reply"]]


@pytest.mark.parametrize(
    ("pause_s", "options"), [(0.05, ()), (0.05, ("--native",)), (0.7, ("--hang-after", "1"))]
)
def test_samples_lie_in_their_phase_in_rounds_of_any_length(tmp_path, pause_s, options):
    """The last case pauses for longer than a sample can wait."""
    need_module("gymnasium", "torch")
    source = f"""
        import gymnasium, time, torch
        environment, model = gymnasium.make("Pendulum-v1"), torch.nn.Linear(3, 1)
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        def act(): time.sleep(0.02)
        def returns(): time.sleep({pause_s})
        def log(): time.sleep({pause_s})
        environment.reset()
        environment.step([0])
        for length in (2, 5, 3):
            for _ in range(length):
                model(torch.ones(3))
                act()
                environment.step([0])
            returns()
            model(torch.ones(3)).backward()
            optimizer.step()
            log()
        environment.step([0])
    """
    record_script(tmp_path, source, "--rate", "500", *options)
    samples = read_samples(tmp_path / "run")
    places = {"act": ("train", "rollout"), "returns": ("train", "update"), "log": ("train",)}
    for function, place in places.items():
        own = within(samples, function)
        # The recorder may lose its core between reading a stack and reading its section.
        assert seconds([each for each in own if each.section == place]) > 0.9 * seconds(own)
    steps = [each.step for each in within(samples, "returns") if each.section == places["returns"]]
    assert steps == sorted(steps)
    assert set(steps) <= {0, 1, 2}

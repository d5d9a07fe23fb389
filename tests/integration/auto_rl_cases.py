"""Reinforcement learning. On the test clock an environment's step takes 16 ms, and a reset 32."""

import asyncio
import collections
import contextlib
import copy
import gc
import inspect
import random
import weakref

import cloudpickle
import laptime
import numpy
import pytest
from cases import serve
from installing import fail_each_line, import_untouched, installer_of
from laptime import _core
from support import loops, spend, tick, totals

import_untouched("gymnasium", "stable_baselines3", "dm_control.suite", "torch._dynamo")

import gymnasium  # noqa: E402
import stable_baselines3  # noqa: E402
import torch  # noqa: E402
from dm_control import suite  # noqa: E402
from stable_baselines3.common.callbacks import EvalCallback  # noqa: E402
from stable_baselines3.common.monitor import Monitor  # noqa: E402
from tiny_torch import Model, Optimizer, loader  # noqa: E402

STATE = torch.ones(1, 2)


class Corridor(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(0, 1, (2,))
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        tick(32)
        return numpy.zeros(2, "f4"), {}

    def step(self, action):
        tick(16 / (action != -1))
        return numpy.zeros(2, "f4"), 0.0, False, False, {}


def at_exit():
    _core.end_found_steps(True)
    return totals()


def parts():
    laptime.auto()
    model = Model()
    return gymnasium.Wrapper(Corridor()), model, Optimizer(model)


def roll_out(environment, model, steps):
    for _ in range(steps):
        with torch.no_grad():
            model(STATE)
        environment.step(0)


def update(model, optimizer, times):
    for _ in range(times):
        model(STATE)["loss"].backward()
        optimizer.step()


def check_rounds(rounds, steps, updates, found):
    """The very first pass of the policy comes before any step shows that there is a loop."""
    assert found["train"][0] == rounds
    assert found["train/rollout"] == (steps, 18 * steps - 2)
    assert found["train/rollout/environment"] == (steps, 16 * steps)
    assert found["train/rollout/policy"] == (steps - 1, 2 * steps - 2)
    assert found["train/update"][0] == rounds
    assert found["train/update/backward"] == (updates, 4 * updates)
    assert found["train/update/optimizer"] == (updates, 8 * updates)
    assert loops()["train"]["items"] == loops()["train/rollout"]["items"] == steps


def case_rounds_hold_a_rollout_and_an_update():
    environment, model, optimizer = parts()
    environment.reset()
    for _ in range(4):
        roll_out(environment, model, 5)
        with torch.no_grad():
            model(STATE)  # the last state's value
        update(model, optimizer, 3)
    tick(1000)
    found = at_exit()
    check_rounds(4, 20, 12, found)
    assert found["train/update"] == (4, 4 * 44)
    assert found["train"] == (4, 358 + 4 * 44)
    assert "environment steps/s" in str(laptime.stats())


def case_an_update_after_every_step():
    environment, model, optimizer = parts()
    roll_out(environment, model, 9)
    for _ in range(6):
        roll_out(environment, model, 1)
        update(model, optimizer, 1)
    check_rounds(6, 15, 6, at_exit())


def evaluate_agent(environment, model, steps):
    environment.reset()
    roll_out(environment, model, steps)


def steps_and_items():
    at_exit()
    return {name: (row["steps"], row["items"]) for name, row in loops().items()}


def case_a_function_that_is_named_for_it_evaluates():
    environment, model, optimizer = parts()
    evaluate_agent(environment, model, 7)
    for _ in range(3):
        roll_out(environment, model, 5)
        update(model, optimizer, 1)
        evaluate_agent(environment, model, 7)
    assert steps_and_items() == {
        "train": (3, 15),
        "train/rollout": (15, 15),
        "train/eval": (28, 28),
    }
    assert totals()["train/eval/policy"] == (27, 54)


def case_a_second_environment_evaluates():
    (environment, model, optimizer), other = parts(), Corridor()
    for index in range(6):
        roll_out(environment, model, 2)
        if index % 2:
            for _ in range(7):
                other.step(0)
        roll_out(environment, model, 3)
        update(model, optimizer, 1)
    assert steps_and_items() == {
        "train": (6, 30),
        "train/rollout": (30, 30),
        "train/eval": (21, 21),
    }


def case_a_second_environment_evaluates_though_it_also_did_before_any_learning():
    (environment, model, optimizer), other = parts(), Corridor()
    for index in range(8):
        roll_out(environment, model, 2)
        if index in (0, 5, 7):
            for _ in range(7):
                other.step(0)
        roll_out(environment, model, 3)
        if index > 0:
            update(model, optimizer, 1)
    assert steps_and_items()["train/eval"] == (14, 14)


def case_several_environments_may_all_train():
    environment, model, optimizer = parts()
    for _ in range(3):
        for each in (environment, Corridor()):
            roll_out(each, model, 2)
        update(model, optimizer, 1)
    check_rounds(3, 12, 3, at_exit())


def case_a_curriculum_adds_and_replaces_environments():
    _, model, optimizer = parts()
    tasks = [Corridor() for _ in range(3)]
    for chosen in (tasks[:1], tasks[:1], tasks[:2], tasks[2:], tasks):
        for environment in chosen:
            environment.reset()
            roll_out(environment, model, 5)
        update(model, optimizer, 1)
    assert steps_and_items() == {"train": (5, 40), "train/rollout": (40, 40)}


def case_an_environment_that_an_update_follows_is_taken_to_train():
    (environment, model, optimizer), other = parts(), Corridor()
    roll_out(environment, model, 5)
    update(model, optimizer, 1)
    for _ in range(5):
        other.step(0)
        update(model, optimizer, 1)
    found = steps_and_items()
    assert (found["train/rollout"], found["train/eval"]) == ((9, 9), (1, 1))


def case_a_test_that_makes_the_optimizer_is_no_evaluation():
    environment, model, optimizer = parts()
    for _ in range(3):
        roll_out(environment, model, 4)
        update(model, optimizer, 1)
    check_rounds(3, 12, 3, at_exit())


def case_the_users_steps_count_no_evaluated_items():
    environment, model, optimizer = parts()
    for _ in laptime.loop(range(3), "mine"):
        evaluate_agent(environment, model, 7)
        roll_out(environment, model, 2)
        evaluate_agent(environment, model, 7)
        update(model, optimizer, 1)
    assert steps_and_items() == {"mine": (3, 6)}


def case_stable_baselines_with_an_evaluation():
    laptime.auto()
    agent = stable_baselines3.PPO("MlpPolicy", Corridor(), n_steps=8, batch_size=4, n_epochs=2)
    other = Monitor(gymnasium.wrappers.TimeLimit(Corridor(), 5))
    agent.learn(24, EvalCallback(other, n_eval_episodes=2, eval_freq=6, verbose=0))
    assert steps_and_items() == {
        "train": (3, 24),
        "train/rollout": (24, 24),
        "train/eval": (40, 40),
    }


def case_a_loader_feeds_the_updates():
    environment, model, optimizer = parts()
    for _ in range(3):
        roll_out(environment, model, 4)
        for batch in loader(2):
            model(**batch)["loss"].backward()
            optimizer.step()
    found = at_exit()
    check_rounds(3, 12, 6, found)
    assert found["train/update/data"] == (6, 6)


def case_a_policy_with_gradients_and_episodes_of_any_length():
    environment, model, optimizer = parts()
    for length in (3, 7, 2, 5):
        environment.reset()
        losses = []
        for _ in range(length):
            losses.append(model(STATE)["loss"])
            environment.step(0)
        sum(losses).backward()
        optimizer.step()
    found = at_exit()
    assert (found["train"][0], found["train/rollout"][0]) == (4, 17)
    assert found["train/rollout/policy"] == (16, 32)
    assert found["train/rollout/reset"] == (3, 96)
    assert found["train/update"] == (4, 17 * 4 + 4 * 8)


def case_the_users_sections_and_collections_lie_where_they_ran():
    environment, model, optimizer = parts()
    for _ in range(3):
        for _ in range(4):
            gc.collect(0)
            roll_out(environment, model, 1)
        update(model, optimizer, 2)
        spend("log", 100)
    found = at_exit()
    check_rounds(3, 12, 6, found)
    assert found["train/update/log"] == (3, 300)
    # A round begins with its policy, so what comes before that is still the last round's.
    assert (found["train/rollout/[gc]"][0], found["train/[gc]"][0]) == (9, 2)


LENGTHS = (3, 7, 2, 7, 7, 5)
STEPS = sum(LENGTHS)


def case_the_users_sections_lie_where_they_ran_in_rounds_of_any_length():
    environment, model, optimizer = parts()
    environment.step(0)
    for length, updates in zip(LENGTHS, (2, 1, 3, 1, 1, 2), strict=True):
        for _ in range(length):
            with laptime.section("act"), torch.no_grad():
                model(STATE)
            environment.step(0)
        spend("returns", 100)
        for _ in range(updates):
            spend("act", 1)
            with laptime.section("learn"):
                update(model, optimizer, 1)
    found = at_exit()
    assert (found["train"][0], found["train/rollout"]) == (6, (STEPS + 1, 18 * STEPS + 16))
    assert found["train/rollout/act"] == found["train/rollout/act/policy"] == (STEPS, 2 * STEPS)
    assert (found["train/update/returns"], found["train/update/act"]) == ((6, 600), (10, 10))
    assert found["train/update/learn"] == (10, 140)
    assert found["train/update"] == (6, 750)


def case_the_users_values_move_no_phase():
    environment, model, optimizer = parts()
    for length in LENGTHS:
        for _ in range(length):
            roll_out(environment, model, 1)
            laptime.counter("reward", 1)
            laptime.add("simulated", 0.001)
        tick(100)
        update(model, optimizer, 1)
        laptime.counter("loss", 2)
    found = at_exit()
    assert (found["train"][0], found["train/update"]) == (6, (6, 6 * 114))
    assert found["train/rollout/simulated"][0] + found["train/update/simulated"][0] == STEPS
    counters = laptime.stats().to_dict()["counters"]
    assert sum(each["count"] for each in counters if each["name"] == "reward") == STEPS


def case_a_section_that_the_user_names_as_laptime_does_counts_once():
    environment, model, optimizer = parts()
    environment.step(0)
    for length in LENGTHS:
        for _ in range(length):
            with laptime.section("policy"):
                model(STATE)
            environment.step(0)
        with laptime.section("update"):
            with laptime.section("forward"):
                loss = model(STATE)["loss"]
            loss.backward()
            optimizer.step()
    found = at_exit()
    assert found["train/rollout/policy"] == (STEPS, 2 * STEPS)
    assert (found["train/update"], found["train/update/forward"]) == ((6, 84), (6, 12))
    assert max(name.count("/") for name in found) == 2


def case_a_loader_begins_the_update_in_rounds_of_any_length():
    environment, model, optimizer = parts()
    for length in LENGTHS:
        roll_out(environment, model, length)
        tick(100)
        for batch in loader(2):
            model(**batch)["loss"].backward()
            optimizer.step()
    found = at_exit()
    check_rounds(6, STEPS, 12, found)
    assert found["train/update"] == (6, 6 * 130)


def case_what_cannot_wait_adds_no_round():
    @laptime.timed
    def observe():
        yield

    environment, model, optimizer = parts()
    for length in LENGTHS:
        for _ in range(length):
            list(observe())
            environment.step(0)
        update(model, optimizer, 1)
    found = at_exit()
    assert (found["train"][0], found["train/update"][0], found["train/rollout"][0]) == (6, 6, STEPS)


def case_a_section_that_waits_for_its_phase_is_never_lost():
    async def elsewhere():
        spend("task", 1)

    environment, model, optimizer = parts()
    roll_out(environment, model, 3)
    spend("seen", 5)
    assert sum(calls for name, (calls, _) in totals().items() if name.endswith("seen")) == 1
    roll_out(environment, model, 1)
    with laptime.section("around"):
        asyncio.run(elsewhere())
    roll_out(environment, model, 1)
    for _ in range(500):
        spend("many", 1)
    update(model, optimizer, 1)
    roll_out(environment, model, 1)
    spend("last", 7)
    found = at_exit()
    calls = collections.Counter()
    for name, (count, _) in found.items():
        calls[name.rpartition("/")[2]] += count
    assert [calls[name] for name in ("around", "task", "many", "last")] == [1, 1, 500, 1]


def case_a_section_that_is_disabled_costs_no_other():
    environment, model, optimizer = parts()
    for length in LENGTHS:
        roll_out(environment, model, length)
        spend("prepare", 10)
        laptime.disable()
        spend("hidden", 100)
        laptime.counter("hidden", 1)
        laptime.enable()
        update(model, optimizer, 1)
    found = at_exit()
    assert (found["train/update"], found["train/update/prepare"]) == ((6, 6 * 124), (6, 60))
    assert ("train/update/hidden" in found, laptime.stats().to_dict()["counters"]) == (False, [])


def case_work_around_an_update_or_an_evaluation_is_in_no_step():
    environment, model, optimizer = parts()
    for length in LENGTHS:
        roll_out(environment, model, length)
        spend("prepare", 10)
        tick(1000)
        evaluate_agent(environment, model, 2)
        for batch in loader(2):
            model(**batch)["loss"].backward()
            optimizer.step()
        gc.collect(0)
        tick(1000)
    found = at_exit()
    assert (found["train/rollout"], found["train/prepare"]) == ((STEPS, 18 * STEPS - 2), (6, 60))
    assert found["train/eval"] == (12, 12 * 18 + 6 * 32)


def case_a_section_around_each_step():
    environment, model, optimizer = parts()
    for length in LENGTHS:
        for _ in range(length):
            with laptime.section("act"):
                roll_out(environment, model, 1)
        update(model, optimizer, 1)
    found = at_exit()
    assert (found["act"], found["train/update"], found["train"][0]) == ((1, 18), (6, 84), 6)
    assert found["train/rollout"] == found["train/rollout/act"] == (STEPS - 1, 18 * STEPS - 18)


def case_a_section_around_each_rollout():
    environment, model, optimizer = parts()
    for length in LENGTHS:
        with laptime.section("collect"):
            roll_out(environment, model, length)
        with laptime.section("learn"):
            update(model, optimizer, 1)
    found, steps = at_exit(), STEPS - LENGTHS[0]
    assert (found["train"][0], found["train/update/learn"]) == (6, (6, 84))
    assert (found["train/rollout"], found["train/rollout/collect"]) == (
        (steps, 18 * steps),
        (5, 18 * steps),
    )
    assert "environment steps/s" in str(laptime.stats())


def case_a_section_around_a_step_and_its_update():
    environment, model, optimizer = parts()
    for index in range(9):
        with laptime.section("iteration"):
            environment.step(0)
            update(model, optimizer, index >= 3)
    found = at_exit()
    assert (found["train"][0], found["train/rollout"][0], found["train/update"][0]) == (6, 8, 6)
    assert found["train/update/iteration/backward"] == (6, 24)


def case_any_order_of_work_keeps_every_call_and_all_the_time():
    environment, model, optimizer = parts()
    chance, made = random.Random(0), collections.Counter()

    @laptime.timed("generator")
    def generator():
        yield

    def in_section():
        name = chance.choice("abc")
        with contextlib.suppress(KeyError), laptime.section(name):
            made[name] += 1
            work(chance.choice((0, 1, 1, 3)))
            if chance.random() < 0.1:
                raise KeyError

    pieces = {
        "environment": lambda: environment.step(0),
        "reset": environment.reset,
        "backward": lambda: model(STATE)["loss"].backward(),
        "optimizer": optimizer.step,
        "generator": lambda: list(generator()),
        "added": lambda: laptime.add("added", 0),
        "evaluation": lambda: evaluate_agent(environment, model, 0),
        "stats": laptime.stats,
        "section": in_section,
    }

    def work(count):
        for name in chance.choices(list(pieces), (8, 1, 2, 2, 1, 1, 1, 0.2, 8), k=count):
            made["reset" if name == "evaluation" else name] += 1
            pieces[name]()

    roll_out(environment, model, 1)
    made["environment"] += 1
    work(3000)
    calls, ms = collections.Counter(), collections.Counter()
    for path, (count, total) in at_exit().items():
        calls[path.rpartition("/")[2]] += count
        ms[path.rpartition("/")[2]] += total
    for name in ("a", "b", "c", "generator", "added"):
        assert calls[name] == made[name], name
    for name, each in {"environment": 16, "reset": 32, "backward": 4, "optimizer": 8}.items():
        assert (calls[name], ms[name]) == (made[name], each * made[name]), name


def case_the_users_own_steps_come_first():
    environment, model, optimizer = parts()
    for _ in laptime.loop(range(3), "mine"):
        roll_out(environment, model, 2)
        update(model, optimizer, 1)
    assert (at_exit()["mine/environment"], list(loops())) == ((6, 96), ["mine"])


def case_a_rollout_without_training():
    laptime.auto()
    roll_out(Corridor(), Model().eval(), 20)
    found = at_exit()
    assert (found["rollout"], found["rollout/policy"]) == ((20, 358), (19, 38))


def case_a_vector_takes_one_step_for_all():
    laptime.auto()
    vector = gymnasium.vector.SyncVectorEnv(
        [lambda: gymnasium.wrappers.TimeLimit(Corridor(), 5)] * 3
    )
    vector.reset()
    for _ in range(6):
        vector.step([0, 0, 0])
    found = at_exit()
    assert found["rollout"] == found["rollout/environment"] == (6, 15 * 16 + 3 * 32)
    assert (found["rollout/environment/reset"], loops()["rollout"]["items"]) == ((3, 96), 18)


def case_the_engine_is_a_part_of_the_environment():
    laptime.auto()
    vector = gymnasium.make_vec("HalfCheetah-v5", 2, vectorization_mode="sync")
    vector.reset(seed=0)
    for _ in range(10):
        vector.step(vector.action_space.sample())
    assert (at_exit()["rollout/environment/mj_step"][0], list(loops())) == (20, ["rollout"])


def case_dm_control():
    laptime.auto()
    environment = suite.load("cheetah", "run")
    environment.reset()  # it settles for 200 steps of the engine
    for _ in range(10):
        environment.step(numpy.zeros(6))
    at_exit()
    assert {name: loop["steps"] for name, loop in loops().items()} == {"rollout": 10}


def case_stable_baselines():
    laptime.auto()
    agent = stable_baselines3.PPO("MlpPolicy", Corridor(), n_steps=8, batch_size=4, n_epochs=2)
    agent.learn(24)
    found = at_exit()
    assert (found["train"][0], found["train/rollout"]) == (3, (agent.num_timesteps, 24 * 16))
    assert found["train/update/optimizer"][0] == 12


def case_a_step_that_raises_is_not_counted():
    laptime.auto()
    environment = Corridor()
    environment.step(0)
    with pytest.raises(ZeroDivisionError):
        environment.step(-1)
    environment.step(0)
    assert at_exit()["rollout"] == (2, 32)


def case_environments_look_the_same():
    signature, function = inspect.signature(Corridor().reset), Corridor.step
    laptime.auto()

    class Later(Corridor):
        def step(self, action):
            return super().step(action)

    assert (inspect.signature(Corridor().reset), Corridor.step) == (signature, function)
    assert b"laptime" not in cloudpickle.dumps((Later(), Later().step))
    copy.deepcopy(Later()).step(0)
    assert at_exit()["rollout"] == (1, 16)
    kind = weakref.ref(Later)
    del Later
    gc.collect()
    assert kind() is None


def case_each_installs_whole_or_not_at_all():
    for name in ("_gymnasium", "_stable_baselines", "_dm_env"):
        fail_each_line(installer_of(f"integrations.{name}"))


serve(globals())

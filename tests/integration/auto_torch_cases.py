import collections
import contextlib
import dataclasses
import gc
import inspect
import itertools
import json
import pickle
import threading
import warnings
import weakref

import accelerate
import laptime
import numpy
import pytest
import torch
import torch._dynamo
from cases import serve
from laptime import _core
from support import LAPTIME, loops, report, run, sections, spend, tick, totals
from tiny_torch import Items, Model, Optimizer, evaluation, loader, training
from torch.utils.data import DataLoader

laptime.auto()
BATCH = {"x": torch.ones(1, 2)}


def parts():
    model = Model()
    return model, Optimizer(model)


def learn(model, optimizer, batch=BATCH):
    model(**batch)["loss"].backward()
    optimizer.step()


def validate(model, size):
    with torch.no_grad():
        for batch in loader(size):
            model(**batch)


def at_exit():
    _core.end_found_steps(True)
    return totals()


def steps_of_loops():
    at_exit()
    return {name: row["steps"] for name, row in loops().items()}


def case_training_and_validation():
    model, optimizer = parts()
    for _ in range(2):
        for batch in loader(5):
            learn(model, optimizer, batch)
        validate(model, 3)
    assert at_exit() == training(10) | evaluation(6)
    train = loops()["train"]
    assert (train["min_s"], train["max_s"], train["between_s"]) == (0.015, 0.015, 0.009)


def case_validation_comes_first():
    model, optimizer = parts()
    validate(model.eval(), 1)
    for batch in loader(2):
        learn(model.train(), optimizer, batch)
    assert at_exit() == evaluation(1) | training(2)


def case_validation_within_an_epoch():
    model, optimizer = parts()
    for index, batch in enumerate(loader(6)):
        learn(model, optimizer, batch)
        if index % 3 == 0:
            validate(model, 2)
    assert at_exit() == training(6) | evaluation(4)


def run_with_gradients(model, batches):
    for batch in batches:
        model(**batch)


def case_validation_with_neither_eval_nor_no_grad():
    (model, optimizer), batches = parts(), loader(5)
    for _ in range(3):
        for batch in batches:
            learn(model, optimizer, batch)
        run_with_gradients(model, loader(3))
        run_with_gradients(model, loader(1))
    assert at_exit() == training(15) | evaluation(12)


def case_careless_validation_within_an_epoch():
    model, optimizer = parts()
    for index, batch in enumerate(loader(6)):
        learn(model, optimizer, batch)
        if index % 3 == 0:
            run_with_gradients(model, loader(2))
    assert at_exit() == training(6) | evaluation(4)


def case_careless_validation_between_steps_with_no_loader():
    model, optimizer = parts()
    for _ in range(2):
        for _ in range(5):
            learn(model, optimizer)
        run_with_gradients(model, loader(3))
    assert at_exit() == training(10, data=0) | evaluation(6)


def case_careless_validation_on_the_training_loader():
    (model, optimizer), batches = parts(), loader(5)
    for _ in range(2):
        for batch in batches:
            learn(model, optimizer, batch)
        run_with_gradients(model, batches)
    assert at_exit() == training(10) | evaluation(10)


def case_careless_validation_after_one_that_came_first():
    (model, optimizer), batches = parts(), loader(10)
    run_with_gradients(model, batches)
    for _ in range(3):
        for batch in loader(6):
            learn(model, optimizer, batch)
        run_with_gradients(model, batches)
    assert at_exit() == training(18) | evaluation(40)


def case_careless_validation_that_comes_first_ends_with_its_pass():
    model, optimizer = parts()
    for index, batch in enumerate(loader(9)):
        model(**batch)
        if index == 3:
            break
    tick(500)
    gc.collect()
    for batch in loader(5):
        learn(model, optimizer, batch)
    assert at_exit() == evaluation(4) | training(5)


def case_careless_validation_that_comes_first_and_is_slow():
    model, optimizer = parts()
    for batch in loader(6):
        model(**batch)
        tick(3000)
    for batch in loader(5):
        learn(model, optimizer, batch)
    found = at_exit()
    assert (found["eval"], found["train"]) == ((6, 6 * 3003), training(5)["train"])


def case_a_job_that_only_validates_carelessly():
    model, _optimizer = parts()
    run_with_gradients(model, loader(4))
    assert at_exit() == evaluation(4)


def get_accuracy(model, batches):
    run_with_gradients(model, batches)


def case_careless_validation_whose_name_says_so_may_come_first_and_use_any_loader():
    (model, optimizer), batches = parts(), loader(5)
    get_accuracy(model, loader(3))
    for _ in range(2):
        for batch in batches:
            learn(model, optimizer, batch)
        get_accuracy(model, batches)
    assert at_exit() == training(10) | evaluation(13)


def case_a_function_that_is_named_for_validation_may_train():
    (model, optimizer), batches = parts(), loader(5)

    def validate_settings():
        for batch in batches:
            learn(model, optimizer, batch)

    for _ in range(3):
        validate_settings()
    assert at_exit() == training(15)


def case_careless_validation_that_comes_first_and_is_longer_than_any_sum_of_losses():
    model, optimizer = parts()
    run_with_gradients(model, loader(30))
    for batch in loader(5):
        learn(model, optimizer, batch)
    assert at_exit() == evaluation(30) | training(5)


def case_a_second_phase_that_sums_its_losses_is_training():
    (model, optimizer), first, second = parts(), loader(6), loader(3)
    for batch in first:
        learn(model, optimizer, batch)
    for _ in range(5):
        sum([model(**batch)["loss"] for batch in second]).backward()
        optimizer.step()
    assert steps_of_loops() == {"train": 21}


def steps_with_a_second_phase(batches, pause_ms):
    """Six ordinary batches, and then some whose losses are summed in fours."""
    (model, optimizer), losses = parts(), []
    for batch in loader(6):
        learn(model, optimizer, batch)
    for batch in loader(batches):
        losses.append(model(**batch)["loss"])
        tick(pause_ms)
        if len(losses) == 4:
            sum(losses).backward()
            optimizer.step()
            losses = []
    return steps_of_loops()


def case_a_second_phase_that_sums_the_losses_of_some_batches_is_training():
    assert steps_with_a_second_phase(12, pause_ms=0) == {"train": 18}


def case_a_second_phase_that_sums_slow_losses_is_training():
    assert steps_with_a_second_phase(8, pause_ms=1500) == {"train": 14}


def summed_loss(model, batches, pause_ms=0):
    total = 0
    for batch in batches:
        total = total + model(**batch)["loss"]
        tick(pause_ms)
    return total


def case_many_slow_losses_that_are_summed_are_training():
    model, optimizer = parts()
    for _ in range(2):
        summed_loss(model, loader(40), pause_ms=500).backward()
        optimizer.step()
    assert steps_of_loops() == {"train": 80}


def case_a_second_phase_that_sums_thousands_of_losses_is_training():
    model, optimizer = parts()
    for batch in loader(6):
        learn(model, optimizer, batch)
    summed_loss(model, loader(3000)).backward()
    optimizer.step()
    assert steps_of_loops() == {"train": 3006}
    assert totals()["train/forward"] == (3006, 6012)


def case_losses_that_are_summed_over_several_loaders_are_training():
    (model, optimizer), loaders = parts(), [loader(30), loader(1), loader(4)]
    for _ in range(3):
        total = 0
        for batches in loaders:
            total = total + summed_loss(model, batches, pause_ms=100)
        total.backward()
        optimizer.step()
        run_with_gradients(model, loader(5))
    assert steps_of_loops() == {"train": 105, "eval": 15}


def case_losses_that_are_summed_over_two_loops_are_training():
    model, optimizer = parts()
    for _ in range(3):
        total = 0
        for batch in loader(3):
            total = total + model(**batch)["loss"]
        for batch in loader(2):
            total = total + model(**batch)["loss"]
        total.backward()
        optimizer.step()
    assert steps_of_loops() == {"train": 15}


def descend(optimizer, loss):
    loss.backward()
    optimizer.step()


def case_summed_losses_that_a_helper_learns_from_are_training():
    model, optimizer = parts()
    descend(optimizer, summed_loss(model, loader(30), 200) + summed_loss(model, loader(3)))
    assert steps_of_loops() == {"train": 33}


def case_one_loop_may_train_and_then_validate_with_its_graphs_kept():
    model, optimizer = parts()

    def one_pass(batches, learns):
        total = 0
        for batch in batches:
            loss = model(**batch)["loss"]
            total = total + loss
            tick(200)
            if learns:
                loss.backward()
                optimizer.step()
        return total

    for _ in range(2):
        one_pass(loader(5), learns=True)
        _kept = one_pass(loader(30), learns=False)
    assert steps_of_loops() == {"train": 10, "eval": 60}


def case_careless_validation_after_losses_that_were_left_over():
    model, optimizer = parts()
    for _ in range(2):
        losses = []
        for batch in loader(10):
            losses.append(model(**batch)["loss"])
            if len(losses) == 4:
                descend(optimizer, sum(losses))
                losses = []
        run_with_gradients(model, loader(3))
    assert steps_of_loops() == {"train": 20, "eval": 6}


def case_losses_that_are_summed_are_seen_before_their_backward_pass():
    """Their graphs may fill the memory before it comes."""
    (model, _optimizer), total = parts(), 0
    for batch in loader(30):
        total = total + model(**batch)["loss"]
        tick(200)
        seen = loops()
    total.backward()
    assert {name: row["steps"] for name, row in seen.items()} == {"train": 29}


def case_careless_validation_that_keeps_its_graphs_is_seen_while_it_runs():
    """It may soon run out of memory."""
    (model, optimizer), kept = parts(), []
    for batch in loader(6):
        learn(model, optimizer, batch)
    for batch in loader(30):
        kept.append(model(**batch))
        tick(200)
        seen = loops()
    assert seen["eval"]["steps"] == 29


def case_careless_validation_that_keeps_its_graphs():
    model, optimizer = parts()
    kept = []
    for _ in range(3):
        kept += [summed_loss(model, loader(size), pause_ms=100) for size in (30, 2)]
        for batch in loader(5):
            model(**batch)["loss"].backward()
            optimizer.step()
    kept.append(summed_loss(model, loader(4)))
    assert steps_of_loops() == {"train": 15, "eval": 100}
    assert totals()["train"] == training(15)["train"]


def case_careless_validation_that_keeps_its_graphs_in_a_job_that_sums_its_losses():
    (model, optimizer), batches, others = parts(), loader(8), loader(3)
    for _ in range(3):
        summed_loss(model, batches).backward()
        optimizer.step()
        _kept = summed_loss(model, others)
    assert steps_of_loops() == {"train": 24, "eval": 9}


def case_following_a_graph_does_not_keep_it():
    class Saved:
        pass

    class Saves(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            context.saved = Saved()
            references.append(weakref.ref(context.saved))
            return x.clone()

    model, references = torch.nn.Linear(2, 1), []
    model.register_forward_hook(lambda module, inputs, output: Saves.apply(output))
    for batch in loader(3):
        model(batch["x"])
        assert references[-1]() is None


def case_a_sum_of_losses_with_one_more_term_is_training():
    model, optimizer = parts()
    for _ in range(3):
        loss = sum([model(**batch)["loss"] for batch in loader(4)])
        (loss + model(**BATCH)["loss"]).backward()
        optimizer.step()
    assert "eval" not in at_exit()


def case_careless_validation_in_a_job_that_sums_some_losses():
    (model, optimizer), batches, losses = parts(), loader(10), []
    for _ in range(3):
        for batch in batches:
            losses.append(model(**batch)["loss"])
            if len(losses) == 5:
                sum(losses).backward()
                optimizer.step()
                losses = []
        run_with_gradients(model, loader(4))
    assert steps_of_loops() == {"train": 30, "eval": 12}


def case_careless_validation_in_a_job_that_sums_a_long_pass():
    (model, optimizer), batches, others = parts(), loader(100), loader(30)
    for _ in range(3):
        sum([model(**batch)["loss"] for batch in batches]).backward()
        optimizer.step()
        run_with_gradients(model, others)
    assert steps_of_loops() == {"train": 300, "eval": 90}


def case_a_pass_that_runs_no_model_is_no_training():
    batches = loader(9)
    for _ in batches:
        tick(5)
    model, optimizer = parts()
    for batch in batches:
        learn(model, optimizer, batch)
    assert at_exit() == training(9) | {"loader": (9, 54), "loader/data": (9, 9)}


def case_training_that_resumes_in_the_middle_of_a_pass():
    model, optimizer = parts()
    for epoch in range(2):
        for index, batch in enumerate(loader(20)):
            tick(1)
            if epoch > 0 or index >= 10:
                learn(model, optimizer, batch)
    found = at_exit()
    assert (found["train"][0], found["train/backward"][0]) == (30, 30)


def case_careless_inference_with_no_optimizer():
    run_with_gradients(Model(), loader(4))
    assert at_exit() == evaluation(4)


def check_summed_losses(group):
    model, optimizer = parts()
    for _ in range(3):
        losses = []
        for batch in loader(7):
            losses.append(model(**batch)["loss"])
            if len(losses) == group:
                sum(losses).backward()
                optimizer.step()
                losses = []
        sum(losses).backward()
        optimizer.step()
    assert steps_of_loops() == {"train": 21}


def case_losses_that_are_summed_over_some_batches_are_training():
    check_summed_losses(3)


def case_losses_that_are_summed_over_sixteen_batches_are_training():
    (model, optimizer), losses = parts(), []
    for batch in loader(32):
        losses.append(model(**batch)["loss"])
        if len(losses) == 16:
            sum(losses).backward()
            optimizer.step()
            losses = []
    found = at_exit()
    assert (set(loops()), found["train"][0], found["train/backward"][0]) == ({"train"}, 32, 2)
    assert (found["train/data"], found["train/forward"]) == ((32, 32), (32, 64))


def case_losses_that_are_summed_over_an_epoch_are_training():
    check_summed_losses(99)


def case_a_first_batch_that_is_skipped_is_training():
    (model, optimizer), batches = parts(), loader(8)
    for epoch in range(2):
        for index, batch in enumerate(batches):
            loss = model(**batch)["loss"]
            if (epoch, index) != (1, 0):
                loss.backward()
                optimizer.step()
    assert at_exit() == training(16, backward=15, optimizer=15)


def case_accumulation():
    model, optimizer = parts()
    for index, batch in enumerate(loader(6)):
        model(**batch)["loss"].backward()
        if index % 3 == 2:
            optimizer.step()
    assert at_exit() == training(6, optimizer=2)


def case_no_loader():
    model, optimizer = parts()
    for _ in range(4):
        learn(model, optimizer)
    tick(100)
    assert at_exit() == training(4, data=0)


def case_no_loader_with_accumulation():
    model, optimizer = parts()
    for _ in range(3):
        model(**BATCH)["loss"].backward()
        learn(model, optimizer)
    assert at_exit() == training(3, data=0, forward=6, backward=6)


def case_a_compiled_optimizer():
    model = torch.nn.Sequential(torch.nn.Linear(2, 1))
    optimizer = torch.optim.SGD(model.parameters(), 0.1)

    @torch.compile(backend="eager")
    def update():
        model(BATCH["x"]).sum().backward()
        optimizer.step()

    for _ in range(6):
        update()
        tick(10)
    # Until it is compiled, it is not known of. Before 2.4, torch runs its hooks uncompiled.
    assert at_exit()["train"] == (6 if torch.__version__ < "2.4" else 5, 50)


def case_batches_that_are_put_aside():
    model, optimizer = parts()
    for batch in list(loader(11)):
        learn(model, optimizer, batch)
    assert (at_exit()["train"], totals()["data"][0]) == (training(11, data=0)["train"], 11)


def case_a_loader_in_a_cycle():
    model, optimizer = parts()
    for batch in itertools.islice(itertools.cycle(loader(3)), 30):
        learn(model, optimizer, batch)
        tick(100)
    train = loops()["train"]
    assert (train["steps"], train["between_s"]) == (30, 0.4)  # four may have been read ahead


def case_the_optimizers_signature():
    assert inspect.getfullargspec(torch.optim.Optimizer.__init__).args[:2] == ["self", "params"]


def case_two_optimizers_end_one_step():
    first, second = parts(), parts()
    for _ in range(5):
        learn(*first)
        learn(*second)
    assert at_exit()["train"] == (6, 140)  # until the second has run, it is not known of


def case_a_critic_is_updated_several_times_in_a_step():
    generator, critic = parts(), parts()
    for _ in range(4):
        for _ in range(5):
            generator[0](**BATCH)
            learn(*critic)
        learn(*generator)
    assert at_exit() == training(4, data=0, forward=44, backward=24, optimizer=24)


def case_optimizers_for_later_are_not_waited_for():
    (model, optimizer), _unused_model = parts(), parts()
    _second_phase = Optimizer(model)
    for _ in range(4):
        learn(model, optimizer)
    assert at_exit() == training(4, data=0)


def case_a_closure():
    model, optimizer = parts()
    for batch in loader(3):
        optimizer.step(lambda batch=batch: model(**batch)["loss"].backward())
    assert at_exit() == training(3)


def case_an_optimizer_that_raises():
    model, optimizer = parts()
    for index in range(4):
        model(**BATCH)["loss"].backward()
        try:
            optimizer.step(lambda index=index: 1 / index)
        except ZeroDivisionError:
            optimizer.step()
    assert at_exit()["train"] == (4, 56)


def case_a_look_at_one_batch_is_no_loop():
    model, optimizer = parts()
    next(iter(loader(5)))
    for batch in loader(2):
        learn(model, optimizer, batch)
    assert at_exit() == {"data": (1, 1)} | training(2)


def case_break_and_exception():
    model, optimizer = parts()
    for batch in itertools.islice(loader(9), 2):
        learn(model, optimizer, batch)
    try:
        for batch in loader(9):
            learn(model, optimizer, batch)
            raise KeyError
    except KeyError:
        tick(100)
    assert at_exit() == training(3)


def case_an_endless_iterator():
    model, optimizer = parts()
    batches = (batch for _ in itertools.count() for batch in loader(3))
    for _ in range(7):
        learn(model, optimizer, next(batches))
    tick(100)
    assert at_exit() == training(7)


def take(batches, steps, model, optimizer):
    """Each step ends with 16 ms of untracked work."""
    for _ in range(steps):
        learn(model, optimizer, next(batches))
        tick(16)


def with_tail(steps):
    return training(steps) | {"train": (steps, steps * 31)}


def collect(ms):
    gc.callbacks.append(lambda phase, _: tick(ms * (phase == "start")))
    gc.collect(0)
    gc.callbacks.pop()


def case_a_collection_counts_only_if_the_loop_goes_on():
    model, optimizer = parts()
    batches = iter(loader(9))
    for _ in range(3):
        learn(model, optimizer, next(batches))
        collect(100)
    collect(2000)
    assert at_exit() == training(3) | {"train": (3, 245), "train/[gc]": (2, 200)}


def case_a_collection_before_an_epochs_first_backward_pass():
    (model, optimizer), batches = parts(), loader(5)
    for _ in range(2):
        for batch in batches:
            loss = model(**batch)["loss"]
            collect(100)
            loss.backward()
            optimizer.step()
    assert at_exit() == training(10) | {"train": (10, 1150), "train/[gc]": (10, 1000)}


def case_a_collection_after_steps_with_no_loader():
    model, optimizer = parts()
    for _ in range(3):
        learn(model, optimizer)
        collect(100)
    assert at_exit() == training(3, data=0) | {"train": (3, 242), "train/[gc]": (2, 200)}


def case_work_after_a_kept_iterator():
    batches = iter(loader(9))
    take(batches, 4, *parts())
    tick(2000)
    assert at_exit() == with_tail(4)


def case_work_before_a_kept_iterator_is_released():
    batches = iter(loader(9))
    take(batches, 4, *parts())
    tick(2000)
    del batches
    assert totals() == with_tail(4)


def case_work_between_epochs_that_each_keep_an_iterator():
    model, optimizer = parts()
    for _ in range(3):
        batches = enumerate(loader(9))
        take((batch for _, batch in batches), 4, model, optimizer)
        tick(2000)
    assert at_exit() == with_tail(12)
    assert loops()["train"]["between_s"] == 4


def case_work_between_a_kept_iterator_and_an_evaluation():
    model, optimizer = parts()
    batches = iter(loader(9))
    take(batches, 4, model, optimizer)
    tick(2000)
    validate(model, 3)
    assert at_exit() == with_tail(4) | evaluation(3)


def check_plots_that_use(look):
    model, optimizer = parts()
    batches = iter(loader(9))
    take(batches, 4, model, optimizer)
    tick(200)
    collect(3000)
    look(model)
    tick(2000)
    at_exit()
    train = loops()["train"]
    assert (train["steps"], train["total_s"]) == (4, 0.124)
    assert (sections()["train/forward"]["last_s"], "train/[gc]" in sections()) == (0.002, False)


def case_plots_that_call_the_model():
    check_plots_that_use(lambda model: model(**BATCH))


def case_plots_that_call_the_model_under_no_grad():
    check_plots_that_use(torch.no_grad()(lambda model: model(**BATCH)))


def case_plots_that_look_at_a_batch():
    check_plots_that_use(lambda model: next(iter(loader(3))))


def case_a_last_step_with_a_long_wait_between_two_updates():
    first, second = parts(), parts()
    for batch in itertools.islice(loader(9), 3):
        learn(*first, batch)
        tick(1000)
        learn(*second, batch)
    assert at_exit()["train"] == (3, 3 * 1029)


def case_sections_and_collections_after_a_kept_iterator():
    model, optimizer = parts()
    with laptime.section("fit"):
        batches = iter(loader(9))
        for _ in range(4):
            learn(model, optimizer, next(batches))
            spend("log", 32)
            tick(16)
        spend("plots", 2000)
        collect(500)
    (train,) = loops().values()
    assert (train["steps"], train["min_s"], train["max_s"]) == (4, 0.063, 0.063)
    rows = sections()
    assert (rows["fit"]["total_s"], rows["fit/train"]["self_s"]) == (2.752, 0.064)


def case_a_slow_step_within_the_loop_keeps_its_time():
    model, optimizer = parts()
    batches = iter(loader(9))
    for index in range(5):
        take(batches, 1, model, optimizer)
        tick(2000 * (index == 3))
    tick(3000)
    at_exit()
    train = loops()["train"]
    assert (train["total_s"], train["max_step"]) == (2.155, 3)


def case_a_last_step_that_is_a_little_slower_keeps_its_time():
    model, optimizer = parts()
    for index, batch in enumerate(loader(9)):
        learn(model, optimizer, batch)
        if index == 3:
            tick(10)
            break
    tick(2000)
    assert at_exit()["train"] == (4, 70)


@contextlib.contextmanager
def switched(model):
    model.eval()
    yield
    model.train()


@contextlib.contextmanager
def switched_without_gradients(model):
    with switched(model), torch.no_grad():
        yield


def infer(model, passes, manner=lambda model: torch.no_grad()):
    with manner(model):
        for _ in range(passes):
            model(**BATCH)
            tick(1)


def inferred(steps):
    return {"eval": (steps, 3 * steps), "eval/forward": (steps, 2 * steps)}


def check_evaluation_from_a_list(manner):
    model, optimizer = parts()
    infer(model, 12, manner)
    for _ in range(3):
        tick(1000)
        for _ in range(10):
            learn(model, optimizer)
        tick(1000)
        infer(model, 5, manner)
    tick(1000)
    assert at_exit() == training(30, data=0) | inferred(27)
    assert loops()["train"]["between_s"] == 2 * 2.015


def case_evaluation_in_eval_mode_without_gradients():
    check_evaluation_from_a_list(switched_without_gradients)


def case_evaluation_in_eval_mode_only():
    check_evaluation_from_a_list(switched)


def case_evaluation_under_no_grad_only():
    check_evaluation_from_a_list(lambda model: torch.no_grad())


def case_evaluation_in_inference_mode_only():
    check_evaluation_from_a_list(lambda model: torch.inference_mode())


def case_evaluation_of_an_averaged_copy():
    (model, optimizer), copy = parts(), Model().eval()
    for _ in range(2):
        for _ in range(10):
            learn(model, optimizer)
        infer(copy, 4)
    assert at_exit() == training(20, data=0) | inferred(8)


def case_work_between_two_evaluations():
    model, optimizer = parts()
    for _ in range(10):
        learn(model, optimizer)
    for _ in range(2):
        infer(model, 4, switched_without_gradients)
        tick(1000)
    assert at_exit() == training(10, data=0) | inferred(8)


def case_a_teacher_that_joins_late_is_training():
    (model, optimizer), teacher = parts(), Model().eval()
    for step in range(40):
        infer(teacher, 3 * (step >= 30))
        learn(model, optimizer)
    assert (at_exit()["eval"][0], totals()["train/forward"][0]) == (3, 67)  # at first it is new


def case_one_evaluation_pass_after_every_step():
    model, optimizer = parts()
    for _ in range(6):
        learn(model, optimizer)
        with switched_without_gradients(model):
            model(**BATCH)
    assert at_exit() == training(6, data=0) | {"eval": (6, 12), "eval/forward": (6, 12)}


def case_one_long_pass_under_no_grad_now_and_then():
    model, optimizer = parts()
    model.layers.register_forward_hook(lambda *_: tick(100 * (not torch.is_grad_enabled())))
    for _ in range(3):
        for _ in range(10):
            learn(model, optimizer)
        with torch.no_grad():
            model(**BATCH)
    assert at_exit() == training(30, data=0) | {"eval": (3, 306), "eval/forward": (3, 306)}


def case_evaluation_from_a_list_within_and_after_a_loaders_epochs():
    model, optimizer = parts()
    for _ in range(2):
        for index, batch in enumerate(loader(12)):
            learn(model, optimizer, batch)
            if index == 5:
                infer(model, 4, switched_without_gradients)
        infer(model, 4, switched_without_gradients)
    assert at_exit() == training(24) | inferred(16)


def case_evaluation_from_a_loader_between_steps_with_no_loader():
    model, optimizer = parts()
    for _ in range(2):
        for _ in range(5):
            learn(model, optimizer)
        validate(model, 3)
        tick(1000)
    assert at_exit() == training(10, data=0) | evaluation(6)


def case_a_teachers_pass_is_training():
    (model, optimizer), teacher = parts(), Model().eval()
    for _ in range(3):
        for _ in range(10):
            with torch.no_grad():
                teacher(**BATCH)
            learn(model, optimizer)
        infer(model, 5)
    # The teacher's first pass comes before the loop is known of.
    assert at_exit() == {"forward": (1, 2)} | training(30, data=0, forward=59) | inferred(15)


def case_a_target_network_and_acting_are_training():
    (model, optimizer), target = parts(), Model()
    acts = [0] * 6 + [1, 0, 0, 1, 2, 1, 4, 3, 4, 4]
    for passes in acts:
        with torch.no_grad():
            for _ in range(passes):
                model(**BATCH)
            target(**BATCH)
        learn(model, optimizer)
    assert at_exit() == {"forward": (1, 2)} | training(16, data=0, forward=31 + sum(acts))


def case_a_generator_in_eval_mode_within_a_loaders_step_is_training():
    generator, critic = parts(), parts()
    for batch in loader(4):
        learn(*generator, batch)
        with switched_without_gradients(generator[0]):
            generator[0](**batch)
        learn(*critic, batch)
    assert at_exit() == training(4, forward=12, backward=8, optimizer=8)


def case_a_model_that_is_trained_in_eval_mode():
    model, optimizer = parts()
    model.eval()
    for _ in range(2):
        for _ in range(10):
            learn(model, optimizer)
        infer(model, 5)
    assert at_exit() == {"forward": (1, 2)} | training(20, data=0, forward=19) | inferred(10)


def case_evaluation_inside_a_section_of_the_users():
    model, optimizer = parts()
    for _ in range(3):
        for _ in range(10):
            learn(model, optimizer)
        with laptime.section("validate"):
            infer(model, 5)
    at_exit()
    train = loops()["train"]
    assert (train["steps"], train["total_s"], train["between_s"]) == (30, 0.42, 0.03)


def case_training_resumes_in_a_section_of_the_users():
    model, optimizer = parts()
    for _ in range(3):
        for _ in range(10):
            with laptime.section("update"):
                learn(model, optimizer)
        infer(model, 5)
    rows = at_exit()
    assert (rows["train"], rows["eval"]) == ((29, 29 * 14), (15, 45))  # the first shows the loop


def items_of(batches, **options):
    """The items of a loop over a DataLoader, with no model."""
    laptime.reset()
    for _ in laptime.loop(DataLoader(batches, **options), "mine"):
        tick(1)
    return loops()["mine"]["items"]


@dataclasses.dataclass
class Fields:
    name: str
    x: torch.Tensor


def case_items_of_batches_of_any_shape():
    rows = torch.ones(10, 4)
    pair = collections.namedtuple("pair", "x y")
    for samples in (
        rows,
        list(rows.numpy()),
        [(row, 1) for row in rows],
        [pair("name", row) for row in rows],
        [{"name": "a", "inputs": {"x": row}} for row in rows],
        ["text"] * 10,
    ):
        assert items_of(samples, batch_size=4) == 10
    for collate in (
        list,
        numpy.stack,
        lambda rows: torch.ones(7, len(rows), 3),
        lambda rows: (torch.ones(3 * len(rows) + 5, 2), torch.ones(len(rows))),
        lambda rows: collections.UserDict(x=torch.stack(rows)),
        lambda rows: Fields("name", torch.stack(rows)),
    ):
        assert items_of(torch.ones(10, 5), batch_size=4, collate_fn=collate) == 10
    assert items_of(rows, batch_sampler=[[0], [1, 2, 3], [4, 5]]) == 6
    assert items_of(rows, batch_size=4, drop_last=True, collate_fn=lambda rows: None) == 8
    assert items_of(rows, batch_size=4, collate_fn=lambda rows: None) is None
    assert items_of(rows, batch_size=None) is None


def case_counting_items_runs_none_of_the_jobs_code():
    calls = []

    class Watched:
        def __len__(self):
            calls.append("len")

        def __getattribute__(self, name):
            calls.append(name)

    class Mode(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            calls.append(function)
            return function(*args, **kwargs or {})

    full = torch.ones(2, 3)
    batches = DataLoader(range(6), batch_size=2, collate_fn=lambda _: (Watched(), full))
    steps = iter(laptime.loop(batches, "mine"))
    with Mode():
        list(steps)
        with_laptime = calls.copy()
    assert not [call for call in with_laptime if "profiler" not in str(call)]
    assert loops()["mine"]["items"] == 6


def case_items_of_found_loops():
    model, optimizer = parts()
    for batch, _ in zip(DataLoader(Items(10), 4), loader(3), strict=True):
        learn(model, optimizer, batch)
    with torch.no_grad():
        for batch in DataLoader(Items(7), 3):
            model(**batch)
    at_exit()
    assert {name: row["items"] for name, row in loops().items()} == {"train": 10, "eval": 7}
    assert loops()["eval"]["items_per_s"] == 7 / 0.013
    assert "538 items/s" in str(laptime.stats())


def case_items_with_no_loader_are_the_models_input():
    (model, optimizer), teacher = parts(), Model().eval()
    for _ in range(5):
        for _ in range(2):
            with torch.no_grad():
                teacher(torch.ones(50, 2))
            views = model(torch.ones(8, 2))["loss"] + model(x=torch.ones(8, 2))["loss"]
            views.backward()
        optimizer.step()
    with switched_without_gradients(model):
        for size in (3, 3, 3, 1):
            model(torch.ones(size, 2))
    at_exit()
    assert {name: row["items"] for name, row in loops().items()} == {"train": 80, "eval": 10}


def case_items_are_unknown_where_time_may_come_first():
    model = torch.nn.Sequential(torch.nn.GRU(2, 2))
    optimizer = Optimizer(model)
    for _ in range(3):
        model(torch.ones(35, 4, 2))[0].sum().backward()
        optimizer.step()
    train = loops()["train"]
    assert (train["steps"], train["items"], train["items_per_s"]) == (3, None, None)


def case_items_of_the_users_steps_leave_out_an_evaluation_in_them():
    model, optimizer = parts()
    for index in laptime.loop(range(4), "mine"):
        if index == 2:
            validate(model, 3)
        learn(model, optimizer, {"x": torch.ones(8, 2)})
        validate(model, index)
    assert loops()["mine"]["items"] == 32


def case_batches_of_other_sizes_are_compared_per_item():
    for size in (2, 16):
        model, optimizer = parts()
        with laptime.record(f"by{size}"):
            for batch in DataLoader(Items(128), size):
                learn(model, optimizer, batch)
    assert loops(report("by16"))["train"]["items"] == 128
    result = json.loads(run(LAPTIME, "compare", "by2", "by16", "--json").stdout)
    # The interval is not checked, since it allows for real waits for a core.
    assert (result["unit"], result["runs"][1]["items_per_step"]) == ("item", 16)
    assert (result["before_s"], result["after_s"]) == pytest.approx((0.016 / 2, 0.030 / 16))
    changes = {row["path"][-1]: row["change_s"] for row in result["sections"]}
    assert (changes["data"], changes["optimizer"]) == pytest.approx((0, -0.0035))
    text = run(LAPTIME, "compare", "by16", "by2").stdout
    assert "an item of train takes 8.00 ms against 1.88 ms" in text


def case_two_loaders_in_zip():
    model, optimizer = parts()
    for batch, _ in zip(loader(4), loader(4), strict=False):
        learn(model, optimizer, batch)
    assert at_exit() == training(4, data=8)


def case_the_users_own_loop_and_sections_come_first():
    model, optimizer = parts()
    for batch in laptime.loop(loader(3), "mine"):
        with laptime.section("forward"):
            loss = model(**batch)["loss"]
        loss.backward()
        with laptime.section("optimizer"):
            optimizer.step()
    assert at_exit() == training(3, "mine")


def case_the_users_own_steps_inside_a_loader():
    model, optimizer = parts()
    for batch in loader(3):
        with laptime.step("mine"):
            learn(model, optimizer, batch)
    assert at_exit() == {"data": (3, 3)} | training(3, "mine", data=0)


def case_the_users_sections_in_found_steps():
    model, optimizer = parts()
    with laptime.section("epoch"):
        for batch in loader(3):
            spend("augment", 0)
            learn(model, optimizer, batch)
    expected = training(3, "epoch/train") | {"epoch": (1, 45), "epoch/train/augment": (3, 0)}
    assert at_exit() == expected


def case_losses_transforms_and_recomputation_are_no_forward_pass():
    model, optimizer = parts()
    transform = torch.nn.Linear(2, 2).requires_grad_(False)
    for x in DataLoader(Items(3), collate_fn=lambda items: transform(items[0]["x"])):
        out = torch.utils.checkpoint.checkpoint(model.layers, x, use_reentrant=False)
        torch.nn.MSELoss()(out, torch.ones(1)).backward()
        optimizer.step()
    assert [calls for calls, _ in at_exit().values()] == [3] * 5


def case_a_thread_that_reads_ahead():
    model, optimizer = parts()
    batches = []
    reader = threading.Thread(target=lambda: batches.extend(loader(3)))
    reader.start()
    reader.join()
    for batch in batches:
        learn(model, optimizer, batch)
    assert at_exit() == training(3, data=0)
    assert list(loops()) == ["train"]


def case_accelerate_gives_even_steps():
    model, optimizer, batches = accelerate.Accelerator(cpu=True).prepare(*parts(), loader(6))
    for batch in batches:
        learn(model, optimizer, batch)
    assert at_exit() == training(6)
    train = loops()["train"]
    assert (train["min_s"], train["max_s"]) == (0.014, 0.016)


def case_the_iterator_passes_for_the_loaders_own():
    batches = iter(loader(3))
    assert isinstance(batches, torch.utils.data.dataloader._SingleProcessDataLoaderIter)
    assert iter(batches) is batches
    assert (len(batches), batches._num_yielded) == (3, 0)
    assert len(list(batches)) == 3
    assert next(batches, None) is None
    assert pickle.loads(pickle.dumps(DataLoader.__iter__)) is DataLoader.__iter__
    assert len(list(pickle.loads(pickle.dumps(loader(2))))) == 2


class Plain(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.Linear(2, 1))

    def forward(self, x):
        return self.layers(x).relu()


def compiled_graphs(make_step):
    graphs = []

    def backend(graph, inputs):
        graphs.append(graph)
        return graph.forward

    model = Plain()
    step = make_step(model, torch.optim.Adam(model.parameters()), backend)
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        for batch in loader(4):
            step(batch["x"])
    return len(graphs), {
        path: calls for path, (calls, _) in at_exit().items() if "[gc]" not in path
    }


def case_a_compiled_model():
    def make_step(model, optimizer, backend):
        compiled = torch.compile(model, backend=backend, fullgraph=True)
        return lambda x: (compiled(x).sum().backward(), optimizer.step())

    outcome = compiled_graphs(make_step)
    assert outcome == (1, dict.fromkeys(training(4), 4)), outcome


def case_a_model_compiled_through_autograd():
    def make_step(model, optimizer, backend):
        model.compile(backend="aot_eager", fullgraph=True)
        return lambda x: (model(x).sum().backward(), optimizer.step())

    assert compiled_graphs(make_step)[1] == dict.fromkeys(training(4), 4)


def case_a_compiled_optimizer_is_one_graph():
    def make_step(model, optimizer, backend):
        update = torch.compile(lambda: optimizer.step(), backend=backend)
        return lambda x: (model(x).sum().backward(), update())

    graphs, calls = compiled_graphs(make_step)
    assert (graphs, calls["train"], calls["train/backward"]) == (1, 4, 4)


def case_a_scripted_model():
    model = torch.jit._script.script(torch.nn.Linear(2, 1))  # not public from 2.16
    with torch.no_grad():
        for batch in loader(3):
            model(batch["x"])
    assert sections()["eval/forward"]["calls"] == 3


serve(globals())

import gc
import weakref

import laptime
import pytest
import torch
from cases import serve
from ignite.engine import Engine, EventEnum, Events
from ignite.metrics import Average
from support import loops, sections, slowly, tick, totals
from tiny_torch import Model, Optimizer, loader

laptime.auto()


class Data:
    def __iter__(self):
        return slowly(range(4), 1)


def plain_engine():
    return Engine(lambda engine, batch: tick(2))


def case_a_handler_s_own_arguments_follow_the_event_s():
    engine, seen = plain_engine(), []
    engine.register_events("custom")
    engine.add_event_handler("custom", lambda engine, *args: seen.append(args), "own")
    engine.add_event_handler(Events.STARTED, lambda: engine._fire_event("custom", "event's"))
    engine.run(Data())
    assert seen == [("event's", "own")]


def case_a_trainer_and_its_evaluator():
    model = Model()
    optimizer = Optimizer(model)
    trainer = Engine(lambda _, batch: (model(**batch)["loss"].backward(), optimizer.step()))
    evaluator = Engine(torch.no_grad()(lambda _, batch: model(**batch)["loss"]))
    Average().attach(evaluator, "loss")

    @trainer.on(Events.EPOCH_COMPLETED)
    def validate():
        evaluator.run(loader(3))

    trainer.run(loader(4), max_epochs=2)
    inner = "validate (EPOCH_COMPLETED)/eval"
    assert {path: row for path, row in totals().items() if row[1]} == {
        "train": (8, 120),
        "train/data": (8, 8),
        "train/processing": (8, 112),
        "train/processing/forward": (8, 16),
        "train/processing/backward": (8, 32),
        "train/processing/optimizer": (8, 64),
        "validate (EPOCH_COMPLETED)": (2, 18),
        inner: (6, 18),
        f"{inner}/data": (6, 6),
        f"{inner}/processing": (6, 12),
        f"{inner}/processing/forward": (6, 12),
    }
    assert totals()[f"{inner}/Average.iteration_completed (ITERATION_COMPLETED)"][0] == 6


def case_filtered_custom_and_nameless_handlers():
    class Custom(EventEnum):
        PING = "ping"

    engine = Engine(lambda engine, batch: engine.fire_event(Custom.PING))
    engine.register_events(*Custom)
    asked = []
    engine.add_event_handler(Custom.PING, lambda: tick(1))
    engine.add_event_handler(Events.ITERATION_COMPLETED, lambda: tick(2))
    engine.add_event_handler(Events.ITERATION_COMPLETED, lambda: tick(4))

    @engine.on(Events.ITERATION_COMPLETED(lambda _, n: asked.append(n) or n % 2 == 0))
    def log(engine):
        tick(8)

    engine.run(range(9))
    assert asked == list(range(1, 10))
    assert totals() == {
        "train": (9, 95),
        "train/data": (9, 0),
        "train/processing": (9, 9),
        "train/processing/<lambda> (PING)": (9, 9),
        "train/<lambda> (ITERATION_COMPLETED)": (9, 18),
        "train/<lambda> #2 (ITERATION_COMPLETED)": (9, 36),
        "train/log (ITERATION_COMPLETED)": (4, 32),
    }


def case_a_wait_belongs_to_the_step_that_it_feeds():
    plain_engine().run(tick(50 * (index == 5)) for index in range(9))
    assert (loops()["train"]["steps"], sections()["train/data"]["max_step"]) == (9, 5)


def case_data_of_unknown_length():
    plain_engine().run(Data(), max_epochs=3)
    assert totals() == {"train": (12, 36), "train/data": (12, 12), "train/processing": (12, 24)}


def case_no_data():
    plain_engine().run(epoch_length=3, max_epochs=2)
    assert totals() == {"train": (6, 12), "train/processing": (6, 12)}
    assert loops()["train"]["max_step"] == 0


def case_a_resumed_engine_keeps_its_numbers():
    engine = plain_engine()
    engine.load_state_dict({"iteration": 8, "epoch_length": 4, "max_epochs": 3})
    engine.run(Data())
    assert (loops()["train"]["steps"], loops()["train"]["max_step"]) == (4, 8)


def case_termination_interruption_and_failure():
    for stop in ("terminate", "interrupt"):
        engine = plain_engine()
        engine.add_event_handler(Events.ITERATION_COMPLETED(once=3), getattr(engine, stop))
        engine.run(range(5))
    engine.run(range(5))
    with pytest.raises(ZeroDivisionError):
        Engine(lambda engine, batch: 1 / batch).run([1, 0])
    assert totals()["train"] == (3 + 5 + 2, 16)
    assert laptime.stats().to_dict()["end"]["path"] is None


def case_handlers_come_and_go_as_they_would():
    engine = plain_engine()
    calls = []

    def once():
        calls.append(engine.state.iteration)
        engine.remove_event_handler(once, Events.ITERATION_STARTED)

    @engine.on(Events.ITERATION_COMPLETED(every=2))
    def again():
        engine.add_event_handler(Events.ITERATION_STARTED, once)

    engine.run(range(6))
    assert calls == [3, 5]
    assert totals()["train/once (ITERATION_STARTED)"][0] == 2


def case_an_engine_is_not_kept_alive():
    engine = plain_engine()
    engine.add_event_handler(Events.ITERATION_COMPLETED(every=2), lambda: None)
    engine.run(range(4))
    reference = weakref.ref(engine)
    del engine
    gc.collect()
    assert reference() is None


serve(globals())

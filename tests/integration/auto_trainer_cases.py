import pickle

import laptime
import lightning
import pytest
import pytorch_lightning
import torch
import transformers
from cases import serve
from laptime.integrations.lightning import LaptimeProfiler
from laptime.integrations.transformers import LaptimeCallback
from support import loops, tick, totals
from tiny_torch import Items, Model, Optimizer, evaluation, loader, training
from transformers import Trainer


def timed_rows():
    return {path: row for path, row in totals().items() if row[1]}


def fit(package=lightning, data=None, **options):
    class Module(package.LightningModule):
        def __init__(self):
            super().__init__()
            self.model = Model()

        def training_step(self, batch):
            return self.model(**batch)["loss"]

        validation_step = training_step

        def configure_optimizers(self):
            return Optimizer(self)

    class Logger(package.Callback):
        def on_train_batch_end(self, *arguments):
            tick(16)

    defaults = {"max_epochs": 2, "num_sanity_val_steps": 0, "callbacks": [Logger()]}
    trainer = package.Trainer(accelerator="cpu", logger=False, **defaults | options)
    trainer.fit(Module(), loader(4) if data is None else data, loader(3))
    return trainer


def fitted(steps, evaluated, updates=None):
    updates = updates or steps
    return {
        "train": (steps, steps * 23 + updates * 8),
        "train/data": (steps, steps),
        "train/training_step": (steps, 2 * steps),
        "train/training_step/forward": (steps, 2 * steps),
        "train/backward": (steps, 4 * steps),
        "train/optimizer": (updates, 8 * updates),
        "train/Logger.on_train_batch_end": (steps, 16 * steps),
        "eval": (evaluated, 3 * evaluated),
        "eval/data": (evaluated, evaluated),
        "eval/validation_step": (evaluated, 2 * evaluated),
        "eval/validation_step/forward": (evaluated, 2 * evaluated),
    }


def case_lightning_with_the_profiler():
    trainer = fit(profiler=LaptimeProfiler())
    assert timed_rows() == fitted(8, 6)
    assert isinstance(
        pickle.loads(pickle.dumps(trainer.profiler)), lightning.pytorch.profilers.Profiler
    )
    assert totals()[f"train/{type(trainer.progress_bar_callback).__name__}"][0] == 8


def case_lightning_by_itself():
    laptime.auto()
    fit(num_sanity_val_steps=2, val_check_interval=2, accumulate_grad_batches=2)
    assert timed_rows() == fitted(8, 14, updates=4)


def case_lightning_under_its_older_name():
    laptime.auto()
    fit(pytorch_lightning)
    assert timed_rows() == fitted(8, 6)


def case_lightning_reads_ahead_without_a_length():
    class Stream(torch.utils.data.IterableDataset):
        def __iter__(self):
            return (Items(4)[index] for index in range(4))

    laptime.auto()
    fit(data=torch.utils.data.DataLoader(Stream()))
    assert (loops()["train"]["steps"], totals()["train/backward"][0]) == (8, 8)
    assert (loops()["train"]["items"], loops()["eval"]["items"]) == (8, 6)


def case_lightning_keeps_the_users_profiler():
    laptime.auto()
    assert type(fit(profiler="simple").profiler).__name__ == "SimpleProfiler"
    assert (loops()["train"]["steps"], loops()["eval"]["steps"]) == (8, 6)


def case_lightning_after_an_exception():
    class Failure(lightning.Callback):
        def on_validation_batch_end(self, *arguments):
            raise KeyError

    laptime.auto()
    with pytest.raises(KeyError):
        fit(callbacks=[Failure()])
    assert laptime.stats().to_dict()["end"]["path"] is None
    assert (loops()["train"]["steps"], loops()["eval"]["steps"]) == (4, 1)


def case_a_profiler_that_fails_warns():
    profiler = LaptimeProfiler()
    profiler._plan = None
    assert fit(profiler=profiler).global_step == 8


def train(callbacks=(), resume=None, **options):
    class Logger(transformers.TrainerCallback):
        def on_log(self, args, state, control, logs, **kwargs):
            tick(16 * ("loss" in logs))

    model = Model()
    defaults = {"num_train_epochs": 2, "save_strategy": "no", "logging_strategy": "no"}
    if "eval_strategy" in options and not hasattr(transformers.TrainingArguments, "eval_strategy"):
        options["evaluation_strategy"] = options.pop("eval_strategy")
    arguments = transformers.TrainingArguments(
        "out",
        use_cpu=True,
        per_device_train_batch_size=1,
        per_device_eval_batch_size=1,
        disable_tqdm=True,
        **defaults | options,
    )
    Trainer(
        model,
        arguments,
        train_dataset=Items(6),
        eval_dataset=Items(3),
        optimizers=(Optimizer(model), None),
        callbacks=[Logger(), *callbacks],
    ).train(resume)


def case_transformers_with_the_callback():
    train([LaptimeCallback()])
    assert totals() == training(12)


def case_transformers_with_a_copy_of_the_callback():
    # Made without __init__, as in a worker that has only unpickled it.
    callback = LaptimeCallback.__new__(LaptimeCallback)
    callback._open = "save"
    train([pickle.loads(pickle.dumps(callback))])
    assert totals() == training(12)


def case_transformers_with_both():
    laptime.auto()
    train([LaptimeCallback()], eval_strategy="epoch")
    assert totals() == training(12) | evaluation(6)


def case_transformers_accumulates_into_one_step():
    laptime.auto()
    train(gradient_accumulation_steps=3)
    assert totals() == training(4, data=12, forward=12, backward=12)
    assert (loops()["train"]["min_s"], loops()["train"]["max_s"]) == (0.028, 0.03)
    assert loops()["train"]["items"] == 12


def case_transformers_logs_evaluates_and_saves():
    laptime.auto()
    every = {f"{kind}_strategy": "steps" for kind in ("logging", "eval", "save")}
    train(**every, logging_steps=3, eval_steps=4, save_steps=6)
    rows = totals()
    assert (rows["train/log"], rows["train"], rows["eval"]) == ((4, 64), (12, 244), (9, 27))
    assert sum(calls for path, (calls, _) in rows.items() if path.endswith("save")) == 2
    assert loops()["train"]["max_step"] in (2, 5, 8, 11)


serve(globals())

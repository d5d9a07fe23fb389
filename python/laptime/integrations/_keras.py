"""Keras 3: a batch of fit(), evaluate() or predict() is a step.

A callback of laptime's would stop Keras from running the job's own in the background, so this
listens to the list of callbacks itself.

The callbacks for an epoch run between steps. Items are known where Keras knows the size of a batch.
"""

from __future__ import annotations

import functools
import threading
import weakref
from collections.abc import Callable
from typing import Any

import keras

from .. import _core
from .._integration import Integration

_integration = Integration("Keras")


class _Run:
    """One call of fit(), evaluate() or predict()."""

    def __init__(self, loop: str) -> None:
        self.feed = _core.Feed(loop)
        self.batches: Any = None  # Keras's EpochIterator

    def items(self) -> int:
        adapter, together = self.batches.data_adapter, self.batches.steps_per_execution
        size, last = adapter.batch_size or 0, adapter.partial_batch_size
        beyond = self.batches._steps_seen - (adapter.num_batches or self.batches._steps_seen + 1)
        if not size or beyond < 0:
            return int(size * together)
        return int(size * (together - beyond - 1) + (last or size))


class _Latest(threading.local):
    run: Callable[[], _Run | None] | None = None


# A run that an exception has ended is closed when its callbacks are freed.
_runs: weakref.WeakKeyDictionary[object, list[_Run]] = weakref.WeakKeyDictionary()
_latest = _Latest()


def _begin_pass(callbacks: object) -> None:
    for run in _runs.get(callbacks, [])[-1:]:
        _latest.run = weakref.ref(run)
        run.feed.ask()


def _end_pass(callbacks: object) -> None:
    for run in _runs.get(callbacks, [])[-1:]:
        run.feed.end_step()


def _begin_training(callbacks: object) -> None:
    _runs[callbacks] = [_Run("train")]


def _begin_inference(loop: str, callbacks: object) -> None:
    _end_pass(callbacks)
    _runs.setdefault(callbacks, []).append(_Run(loop))
    _begin_pass(callbacks)


def _end_run(callbacks: object) -> None:
    del _runs.get(callbacks, [])[-1:]


def _begin_callbacks(callbacks: object) -> None:
    _core.found_begin("callbacks")


def _end_batch(callbacks: object) -> None:
    _core.found_end("callbacks")
    for run in _runs.get(callbacks, [])[-1:]:
        run.feed.confirm()
        if run.batches is not None:
            _core.found_items(run.items())
        run.feed.ask()


def _note_batches(batches: object) -> None:
    run = _latest.run and _latest.run()
    if run:
        run.batches = batches
        _latest.run = None


def _listen(
    kind: type,
    name: str,
    before: Callable[[object], None] | None = None,
    after: Callable[[object], None] | None = None,
) -> None:
    method = getattr(kind, name)
    first, last = (_integration.guard(each) if each else None for each in (before, after))

    @functools.wraps(method)
    def listened(self: object, *args: Any, **kwargs: Any) -> Any:
        if first:
            first(self)
        result = method(self, *args, **kwargs)
        if last:
            last(self)
        return result

    _integration.set(kind, name, listened)


def _hide_building(trainer: Any) -> None:
    """Keras builds a model by running it on one batch, which must not make a loop."""
    build = trainer._symbolic_build

    @functools.wraps(build)
    def build_unseen(*args: Any, **kwargs: Any) -> Any:
        feed = _core.Feed("build")
        try:
            return build(*args, **kwargs)
        finally:
            del feed

    _integration.set(trainer, "_symbolic_build", build_unseen)


@functools.cache
@_integration.installer
def install() -> None:
    if keras.__version__.startswith("2."):
        return
    from keras.src.optimizers.base_optimizer import BaseOptimizer
    from keras.src.trainers.epoch_iterator import EpochIterator

    callbacks = keras.callbacks.CallbackList
    _integration.on_removal(_runs.clear)
    _listen(callbacks, "on_train_begin", after=_begin_training)
    _listen(callbacks, "on_epoch_begin", after=_begin_pass)
    _listen(callbacks, "on_epoch_end", before=_end_pass)
    _listen(callbacks, "on_test_begin", after=functools.partial(_begin_inference, "eval"))
    _listen(callbacks, "on_predict_begin", after=functools.partial(_begin_inference, "predict"))
    for mode in ("train", "test", "predict"):
        _listen(callbacks, f"on_{mode}_batch_end", _begin_callbacks, _end_batch)
        _listen(callbacks, f"on_{mode}_end", before=_end_run)
    _listen(EpochIterator, "__iter__", before=_note_batches)
    if keras.backend.backend() == "torch":
        _hide_building(keras.Model)
        _integration.set(
            BaseOptimizer, "apply", _core.section_hook(BaseOptimizer.apply, "optimizer")
        )
    elif keras.backend.backend() == "jax":
        from keras.src.backend.jax.trainer import JAXEpochIterator

        batches = _core.loader_hook(JAXEpochIterator._get_iterator, "data")
        _integration.set(JAXEpochIterator, "_get_iterator", batches)

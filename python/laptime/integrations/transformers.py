"""Transformers: `Trainer(callbacks=[LaptimeCallback()])`. A step is one of the Trainer's.

The callback also turns on PyTorch's sections for the process.
"""

from __future__ import annotations

import functools
import weakref
from typing import Any

from transformers.trainer_callback import CallbackHandler, TrainerCallback

from .. import _auto, _core
from .._integration import Integration

__all__ = ["LaptimeCallback", "install"]

_integration = Integration("Transformers")
_callbacks: weakref.WeakSet[LaptimeCallback] = weakref.WeakSet()


class LaptimeCallback(TrainerCallback):  # type: ignore[misc]
    """Times data, forward, backward, optimizer, log and save, and evaluation as its own loop."""

    def __init__(self) -> None:
        _auto.turn_on("torch", "accelerate.data_loader")
        self._open: str | None = None

    def __setstate__(self, state: dict[str, Any]) -> None:
        # A copy may be in another process, and has no part in the original's open section.
        self.__dict__.update(state)
        LaptimeCallback.__init__(self)

    def _switch_to(self, section: str | None) -> None:
        if self._open:
            _core.found_end(self._open)
        self._open = section if section and _core.found_begin(section) else None

    def _end_training(self) -> None:
        self._switch_to(None)
        _core.group_batches(False)

    def _expect_save(self, control: Any) -> None:
        self._switch_to("save" if control.should_save and not control.should_evaluate else None)

    @_integration.guard
    def on_train_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        _callbacks.add(self)
        # The Trainer fetches all of a step's batches before it says that the step begins.
        _core.group_batches(True, state.global_step)

    @_integration.guard
    def on_step_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self._switch_to(None)

    @_integration.guard
    def on_step_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        _core.finish_step()
        if control.should_log:
            self._switch_to("log")
        else:
            self._expect_save(control)

    @_integration.guard
    def on_log(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if self._open == "log":
            self._expect_save(control)

    @_integration.guard
    def on_evaluate(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self._expect_save(control)

    @_integration.guard
    def on_save(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self._switch_to(None)

    @_integration.guard
    def on_epoch_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        _core.end_found_steps(False)
        self._expect_save(control)

    @_integration.guard
    def on_train_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self._end_training()


class _AutoCallback(LaptimeCallback):
    """What auto() adds. It pickles as an empty callback, so loading needs no laptime."""

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return TrainerCallback, ()


def _end_callbacks() -> None:
    for callback in _callbacks:
        callback._end_training()


@_integration.guard
def _join(handler: Any) -> None:
    if not any(isinstance(callback, LaptimeCallback) for callback in handler.callbacks):
        handler.add_callback(_AutoCallback())


@functools.cache
@_integration.installer
def install() -> None:
    """Give the callback to every Trainer, as laptime.auto() does."""
    begin = CallbackHandler.on_train_begin

    # Ours goes last, so that the other callbacks' logging falls inside the section "log".
    @functools.wraps(begin)
    def join_and_begin(handler: Any, *args: Any, **kwargs: Any) -> Any:
        _join(handler)
        return begin(handler, *args, **kwargs)

    _integration.set(CallbackHandler, "on_train_begin", join_and_begin)


_integration.on_removal(_end_callbacks)
_auto.finish_import(__name__)

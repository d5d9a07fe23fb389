"""PyTorch: a DataLoader's batches are steps, with data, forward, backward and optimizer."""

from __future__ import annotations

import functools
import inspect
import sys
import threading
import weakref
from types import FrameType
from typing import Any

import torch
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)

from .. import _auto, _core
from .._after_import import after_import

__all__ = ["install"]

# If the optimizer that ends the steps sits out this many updates, another takes over.
_LONGEST_ROUND = 1000


class _Updates(threading.local):
    """Of several optimizers that take turns, the last to join ends each step."""

    def __init__(self) -> None:
        self.outermost_call = 0
        self._seen: weakref.WeakValueDictionary[int, object] = weakref.WeakValueDictionary()
        self._closer = 0
        self._round = 0

    def ends_step(self, optimizer: object) -> bool:
        key = id(optimizer)
        self._round += 1
        if key not in self._seen or self._closer not in self._seen or self._round > _LONGEST_ROUND:
            self._seen[key] = optimizer
            self._closer = key
        if key == self._closer:
            self._round = 0
        return key == self._closer


_updates = _Updates()


def _is_nested(call: FrameType) -> bool:
    """One optimizer may wrap another."""
    outer = call.f_back
    while outer and outer.f_code is not call.f_code:
        outer = outer.f_back
    return outer is not None


def _note_compiled_optimizer() -> None:
    _core.note_compiled_optimizer()


def _before_update(optimizer: object, args: object, kwargs: object) -> None:
    if torch.compiler.is_compiling():
        _note_compiled_optimizer()
    else:
        call = sys._getframe(1)
        _core.found_optimizer()
        if _core.found_begin("optimizer", _core.WORK_UPDATES) or not _is_nested(call):
            _updates.outermost_call = id(call)


def _after_update(optimizer: object, args: object, kwargs: object) -> None:
    if not torch.compiler.is_compiling() and _updates.outermost_call == id(sys._getframe(1)):
        _core.found_end("optimizer")
        if _updates.ends_step(optimizer):
            _core.found_update()


def _watch_optimizers() -> None:
    register_optimizer_step_pre_hook(_before_update)
    register_optimizer_step_post_hook(_after_update)
    construct = torch.optim.Optimizer.__init__

    # So that the first forward pass is known to begin a step.
    @functools.wraps(construct)
    def construct_and_tell(*args: Any, **kwargs: Any) -> None:
        if not torch.compiler.is_compiling():
            _core.found_optimizer()
        construct(*args, **kwargs)

    vars(construct_and_tell)["__signature__"] = inspect.signature(construct)
    torch.optim.Optimizer.__init__ = construct_and_tell


def _watch_compiled_code() -> None:
    # The compiler then calls it once, as it traces, and leaves it out of the graph.
    torch.compiler.assume_constant_result(_note_compiled_optimizer)
    _core.intercept_module_calls(torch._dynamo.eval_frame.OptimizedModule.__call__)


@functools.cache
def install() -> None:
    """Turn it on for the whole process, as laptime.auto() does."""
    loader = torch.utils.data.DataLoader
    worker = torch.utils.data._utils.worker
    _core.learn_torch(torch.is_grad_enabled, vars(torch.compiler), vars(worker))
    loader.__iter__ = _core.loader_hook(loader.__iter__, "data")
    # torch's own global module hooks slow every layer, and make torch.compile warn.
    _core.intercept_module_calls(torch.nn.Module.__call__)
    after_import("torch._dynamo", _watch_compiled_code)
    _watch_optimizers()
    torch.autograd._engine_run_backward = _core.backward_hook(
        torch.autograd._engine_run_backward, "backward", _core.WORK_LEARNS
    )


_auto.finish_import(__name__)

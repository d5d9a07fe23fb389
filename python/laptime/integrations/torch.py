"""PyTorch: a DataLoader's batches are steps, with data, forward, backward and optimizer.

Before torch 2.4, the step() of a compiled optimizer may still be the section `optimizer`.
"""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any

import torch
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)

from .. import _auto, _core
from .._integration import Integration
from .._torch_version import RELEASE
from . import _code_ahead, _torch_facts
from ._collectives import watch_collectives
from ._loaders import watch_loaders
from ._optimizers import Updates

__all__ = ["install"]


_integration = Integration("PyTorch")
_is_compiling = getattr(torch.compiler, "is_compiling", None) or torch._utils.is_compiling
_hook_callers: set[CodeType] = set()
_updates = Updates()


def _is_nested(call: FrameType) -> bool:
    """Returns whether this step() was called by another optimizer, which wraps this one."""
    outer = call.f_back
    while outer and outer.f_code not in _hook_callers:
        outer = outer.f_back
    return outer is not None


def _note_compiled_optimizer() -> None:
    _core.note_compiled_optimizer()


def _before_update(optimizer: object, args: object, kwargs: object) -> None:
    if _is_compiling():
        _note_compiled_optimizer()
    else:
        if RELEASE < (2, 4):
            # Dynamo may trace this hook, then give up on the optimizer and run both uncompiled.
            _core.forget_compiled_optimizer()
        call = sys._getframe(1)
        _hook_callers.add(call.f_code)
        _core.found_optimizer()
        if _core.found_begin("optimizer", _core.WORK_UPDATES) or not _is_nested(call):
            _updates.outermost_call = id(call)


def _after_update(optimizer: object, args: object, kwargs: object) -> None:
    if not _is_compiling() and _updates.outermost_call == id(sys._getframe(1)):
        _core.found_end("optimizer")
        if _updates.ends_step(optimizer):
            _core.found_update()


def _watch_optimizers() -> None:
    _integration.on_removal(register_optimizer_step_pre_hook(_before_update).remove)
    _integration.on_removal(register_optimizer_step_post_hook(_after_update).remove)
    construct = torch.optim.Optimizer.__init__

    # Knowing of an optimizer early lets the very first forward pass begin a step.
    @functools.wraps(construct)
    def hooked_init(*args: Any, **kwargs: Any) -> None:
        if not _is_compiling():
            _core.found_new_optimizer()
            _updates.note_created(args[0] if args else kwargs["self"])
        construct(*args, **kwargs)

    vars(hooked_init)["__signature__"] = inspect.signature(construct)
    _integration.set(torch.optim.Optimizer, "__init__", hooked_init)


def _with_own_hooks(step: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(step)
    def hooked_step(self: object, *args: Any, **kwargs: Any) -> Any:
        _before_update(self, args, kwargs)
        result = step(self, *args, **kwargs)
        _after_update(self, args, kwargs)
        return result

    return hooked_step


@functools.cache
@_integration.installer
def _hook_optimizers_again() -> None:
    for kind in vars(torch.optim).values():
        if torch.optim.Optimizer in getattr(kind, "__mro__", ()):
            _integration.set(kind, "step", _with_own_hooks(kind.step))


def _rehook_after_compile(patcher: Any) -> None:
    """Before 2.3, the first torch.compile stops torch's own optimizers from calling any hook."""
    unhook = patcher.patch

    @functools.wraps(unhook)
    def unhook_and_hook_again() -> None:
        unhook()
        _hook_optimizers_again()

    _integration.set(patcher, "patch", staticmethod(unhook_and_hook_again))
    if unhook.cache_info().currsize:
        _hook_optimizers_again()


def _watch_modules(kind: type) -> None:
    """Intercepts __call__, since torch's global hooks slow every layer and make compile warn."""
    call = kind.__call__
    _integration.on_removal(lambda: _core.release_module_calls(call))
    _core.intercept_module_calls(call)


def _watch_backward_passes() -> None:
    def hooked(function: Any) -> Any:
        return _core.backward_hook(function, "backward", _core.WORK_LEARNS)

    if hasattr(torch.autograd, "_engine_run_backward"):
        run = hooked(torch.autograd._engine_run_backward)
        _integration.set(torch.autograd, "_engine_run_backward", run)
    else:
        engine = torch.autograd.Variable._execution_engine
        kind = type(engine)
        hooked_kind = type(kind.__name__, (kind,), {"run_backward": hooked(engine.run_backward)})
        _integration.set(torch.autograd.Variable, "_execution_engine", hooked_kind())


def _watch_compiled_code() -> None:
    dynamo = torch._dynamo
    # Dynamo then calls it once, while tracing, and leaves it out of the graph.
    torch.compiler.assume_constant_result(_note_compiled_optimizer)
    _watch_modules(dynamo.eval_frame.OptimizedModule)
    # The compiler runs forward and backward passes on fake tensors, which must not count.
    compile_frame = _core.compiler_hook(
        dynamo.convert_frame._compile, _torch_facts.note_compilation
    )
    _integration.set(dynamo.convert_frame, "_compile", compile_frame)
    if RELEASE < (2, 3):
        _rehook_after_compile(dynamo.eval_frame.TorchPatcher)


@functools.cache
@_integration.installer
def install() -> None:
    """Turn it on for the whole process, as laptime.auto() does."""
    worker = torch.utils.data._utils.worker
    _core.learn_torch(
        torch.is_grad_enabled,
        _code_ahead.has_backward,
        _code_ahead.note_training,
        vars(torch.compiler),
        vars(worker),
    )
    watch_loaders(_integration, torch.utils.data.DataLoader)
    _watch_modules(torch.nn.Module)
    _watch_optimizers()
    _watch_backward_passes()
    watch_collectives(_integration)
    _torch_facts.watch_modes()
    _integration.after_import("torch._dynamo", _watch_compiled_code)


_auto.finish_import(__name__)

"""Lightning: `Trainer(profiler=LaptimeProfiler())`. A step is one batch.

The profiler also turns on PyTorch's sections for the process.
"""

from __future__ import annotations

import functools
import importlib.util
import multiprocessing.context
import sys
import weakref
from collections.abc import Callable
from typing import Any

from .. import _auto, _core
from .._integration import Integration

__all__ = ["LaptimeProfiler", "install"]

_PACKAGES = ("lightning.pytorch", "pytorch_lightning")
_STEPS = ("training_step", "validation_step", "test_step", "predict_step")
_EMPTY_HOOKS = (".callbacks.callback", ".core.hooks", ".core.module", ".core.datamodule")
_ENDS_EVALUATION = ("on_validation_epoch_end", "on_test_epoch_end", "on_predict_epoch_end")

_integration = Integration("Lightning")
_profilers: weakref.WeakSet[LaptimeProfiler] = weakref.WeakSet()


def _base() -> Any:
    """Returns Profiler from either of Lightning's packages, since each Trainer accepts both."""
    imported = [name for name in _PACKAGES if name in sys.modules]
    package = imported or _PACKAGES[not importlib.util.find_spec("lightning") :]
    return importlib.import_module(f"{package[0]}.profilers").Profiler


def _hook_section(trainer: Any, kind: str, owner: str, hook: str) -> str | None:
    """Names a section for a hook that the user wrote, or for a built-in callback as a whole."""
    owners = {
        "[LightningModule": [trainer.lightning_module],
        "[LightningDataModule": [trainer.datamodule],
        "[Callback": [callback for callback in trainer.callbacks if callback.state_key == owner],
    }
    for each in owners.get(kind, ()):
        module = getattr(getattr(each, hook, None), "__module__", None) or ""
        if not module.startswith(_PACKAGES):
            return f"{type(each).__name__}.{hook}"
        if not module.endswith(_EMPTY_HOOKS) and hook.endswith("_end"):
            return type(each).__name__
    return None


class LaptimeProfiler(_base()):  # type: ignore[misc]
    """Times data, each step's hook with the passes inside it, the optimizer and the callbacks."""

    def __init__(self) -> None:
        super().__init__()
        _auto.turn_on("torch")
        self._plans: dict[str, tuple[Callable[[], None] | None, str | None, int]] = {}
        self._open: list[tuple[str, str]] = []
        self._training: _core.Feed | None = None
        self._evaluation: _core.Feed | None = None
        self._has_asked = False
        _profilers.add(self)

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return type(self), ()

    def _begin_epoch(self) -> None:
        done = self._lightning_module.trainer.fit_loop.total_batch_idx + 1
        self._training = _core.Feed("train", done)

    def _begin_evaluation(self) -> None:
        if self._training:
            self._training.end_step()
        self._evaluation = self._evaluation or _core.Feed("eval")

    def _end_evaluation(self) -> None:
        self._evaluation = None

    def _end_loops(self) -> None:
        self._evaluation = self._training = None
        self._has_asked = False

    def _end_everything(self) -> None:
        while self._open:
            _core.found_end(self._open.pop()[1])
        self._end_loops()

    def _ask(self) -> None:
        feed = self._evaluation or self._training
        # A step that is given dataloader_iter fetches its own batches, which begin no new step.
        if feed and not any(section in _STEPS for _, section in self._open):
            self._has_asked = True
            feed.ask()

    def _ask_evaluation(self) -> None:
        self._begin_evaluation()
        self._ask()

    def _take_batch(self) -> None:
        if not self._has_asked:
            self._ask()
        self._has_asked = False
        feed = self._evaluation or self._training
        if feed:
            feed.confirm()

    def _plan(self, action: str) -> tuple[Callable[[], None] | None, str | None, int]:
        """Returns what to do to the loops when the action starts, its section, and its work."""
        kind, _, rest = action.partition("]")
        owner, _, hook = rest.rpartition(".")
        if hook.endswith("_next"):
            return self._ask if hook.startswith("train") else self._ask_evaluation, "data", 0
        if kind == "[Strategy" and hook in _STEPS:
            return self._take_batch, hook, _core.WORK_INFERS
        if action in ("run_training_epoch", "save_checkpoint"):
            return (self._begin_epoch, None, 0) if "epoch" in action else (None, action, 0)
        section = _hook_section(self._lightning_module.trainer, kind, owner, hook)
        if hook in ("on_validation_model_zero_grad", "on_validation_model_eval"):
            return self._begin_evaluation, section, 0
        ends = hook in _ENDS_EVALUATION or hook == "on_exception"
        return self._end_evaluation if ends else None, section, 0

    def setup(self, *args: Any, **kwargs: Any) -> None:
        super().setup(*args, **kwargs)
        self._plans.clear()

    @_integration.guard
    def start(self, action_name: str) -> None:
        if action_name not in self._plans:
            if not self._is_attached():
                return
            self._plans[action_name] = self._plan(action_name)
        act, section, work = self._plans[action_name]
        if act:
            act()
        if section and _core.found_begin(section, work):
            self._open.append((action_name, section))

    def _is_attached(self) -> bool:
        try:
            return self._lightning_module.trainer is not None
        except (AttributeError, ReferenceError, RuntimeError):
            return False  # some hooks run before the Trainer is attached

    @_integration.guard
    def stop(self, action_name: str) -> None:
        if self._open and self._open[-1][0] == action_name:
            found_nothing = sys.exc_info()[0] is StopIteration and action_name.endswith("_next")
            _core.found_end(self._open.pop()[1], not found_nothing)
        elif action_name == "run_training_epoch":
            self._end_loops()


class _AutoProfiler(LaptimeProfiler):
    """What auto() adds. It pickles as the profiler it replaced, so loading needs no laptime."""

    def __init__(self, replaced: type) -> None:
        super().__init__()
        self._replaced = replaced

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        is_for_a_rank = multiprocessing.context.get_spawning_popen() is not None
        return (type(self), (self._replaced,)) if is_for_a_rank else (self._replaced, ())


def _end_profilers() -> None:
    for profiler in _profilers:
        profiler._end_everything()


@_integration.guard
def _replace_default_profiler(trainer: Any) -> None:
    if type(getattr(trainer, "profiler", None)).__name__ == "PassThroughProfiler":
        trainer.profiler = _AutoProfiler(type(trainer.profiler))


@functools.cache
def _install_in(package: str) -> None:
    setup: Any = importlib.import_module(f"{package}.trainer.setup")
    choose = setup._init_profiler

    @functools.wraps(choose)
    def choose_ours_by_default(trainer: Any, *args: Any, **kwargs: Any) -> None:
        choose(trainer, *args, **kwargs)
        _replace_default_profiler(trainer)

    _integration.set(setup, "_init_profiler", choose_ours_by_default)


@_integration.installer
def install() -> None:
    """Give the profiler to every Trainer that has no other, as laptime.auto() does."""
    for package in _PACKAGES:
        if f"{package}.trainer.setup" in sys.modules:
            _install_in(package)


_integration.on_removal(_end_profilers)
_auto.finish_import(__name__)

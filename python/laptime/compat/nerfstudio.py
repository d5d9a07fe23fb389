"""A stand-in for nerfstudio.utils.profiler. What it times is also a section of laptime's.

Its averages stay correct with recursion and threads.
"""

from __future__ import annotations

import functools
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from time import perf_counter
from typing import Any, TypeVar, cast, overload

from .._core import section

__all__ = ["flush_profiler", "setup_profiler", "time_function"]

_Function = TypeVar("_Function", bound=Callable[..., Any])

_TRACED_STEPS = {12: "_blocking", 17: ""}

_starts: ContextVar[tuple[float, ...]] = ContextVar("start times", default=())
_lock = threading.Lock()
_traces: str | None = None  # the traces' directory, if the profiler is "pytorch"
_totals: dict[str, tuple[float, int]] | None = None  # seconds and calls, once it is set up


@contextmanager
def _trace_of(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Iterator[None]:
    from .._torch_steps import Trace

    stage = name.rpartition(".")[2].removesuffix("_iteration")
    step = args[1] if len(args) > 1 else kwargs.get("step")
    if not name.endswith(("train_iteration", "eval_iteration")) or step not in tuple(_TRACED_STEPS):
        yield
        return
    how = _TRACED_STEPS[cast(int, step)]
    trace = Trace(f"{_traces}/trace_{stage}_{step}{how}.json", bool(how))
    trace.start()
    try:
        yield
    finally:
        trace.stop()


class _Timer:
    def __init__(self, name: str) -> None:
        self.name = name

    def __enter__(self) -> None:
        section(self.name).start()
        _starts.set((*_starts.get(), perf_counter()))

    def __exit__(self, *exception: object) -> None:
        now = perf_counter()
        section(self.name).stop()
        *outer, start = _starts.get() or (now,)
        _starts.set(tuple(outer))
        if _totals is not None:
            with _lock:
                seconds, calls = _totals.get(self.name, (0.0, 0))
                _totals[self.name] = seconds + now - start, calls + 1

    def __call__(self, function: _Function) -> _Function:
        @functools.wraps(function)
        def timed(*args: Any, **kwargs: Any) -> Any:
            with _trace_of(self.name, args, kwargs) if _traces else nullcontext(), self:
                return function(*args, **kwargs)

        return cast(_Function, timed)


@overload
def time_function(name_or_func: str) -> _Timer: ...
@overload
def time_function(name_or_func: _Function) -> _Function: ...
def time_function(name_or_func: Any) -> Any:
    """`@time_function`, `@time_function("name")` or `with time_function("name")`."""
    if isinstance(name_or_func, str):
        return _Timer(name_or_func)
    if not callable(name_or_func):
        raise ValueError(f"time_function takes a name or a function, not {name_or_func!r}")
    return _Timer(name_or_func.__qualname__)(name_or_func)


def _is_first_rank() -> bool:
    distributed = sys.modules.get("torch.distributed")
    return not (distributed and distributed.is_initialized() and distributed.get_rank())


def setup_profiler(config: Any, log_dir: str | os.PathLike[str]) -> None:
    """Start keeping averages, unless `config.profiler` is "none". "pytorch" adds traces."""
    global _totals, _traces
    if config.profiler != "none" and _is_first_rank() and _totals is None:
        _totals = {}
        _traces = os.path.join(log_dir, "profiler_traces") if config.profiler == "pytorch" else None


def flush_profiler(config: Any) -> None:
    """Print each name's average, the longest first."""
    if config.profiler != "none" and _totals is not None:
        with _lock:
            means = {name: seconds / calls for name, (seconds, calls) in _totals.items()}
        print("Printing profiling stats, from longest to shortest duration in seconds")
        for name in sorted(means, key=means.__getitem__, reverse=True):
            print(f"{name:<20}: {means[name]:<20.4f}")

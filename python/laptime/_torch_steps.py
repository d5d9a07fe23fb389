"""Runs torch.profiler for chosen steps, saves its traces, and hands them to the recorder.

The report names the profiled steps, and does not call them spikes. Their operators appear in the
JSON's `functions`. torch prints some lines of its own as a trace starts and stops.
"""

from __future__ import annotations

import atexit
import functools
import gc
import os
import threading
import time
import warnings
from collections.abc import Callable
from typing import Any

import torch

from . import _core, _ranks, _torch_trace
from ._after_import import after_import
from ._integration import Integration

_integration = Integration("torch.profiler")
_running: Trace | None = None


def _guarded(action: Any) -> bool:
    """Runs the action, and warns if it fails. GC is off, so that it is not charged to the job."""
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            action()
    except Exception as error:
        _core.warn(f"torch.profiler failed, and the job goes on without that trace: {error!a}")
        return False
    finally:
        if was_collecting:
            gc.enable()
    return True


def _wait_for_gpu() -> None:
    if torch.cuda.is_initialized() and not torch.cuda.is_current_stream_capturing():
        torch.cuda.synchronize()


def _new_profiler() -> Any:
    if not torch.autograd.kineto_available():
        # Older conda-forge builds lack Kineto, and torch.profiler would print a warning there.
        return torch.autograd.profiler.profile(profile_memory=True, record_shapes=True)
    # Tracing CUDA would initialise it, and the job may mean to fork first or not to use it.
    activities = torch.profiler.supported_activities() if torch.cuda.is_initialized() else None
    return torch.profiler.profile(
        activities=activities or [torch.profiler.ProfilerActivity.CPU],
        profile_memory=True,
        record_shapes=True,
    )


class Trace:
    """One run of torch.profiler, on one thread. start() and stop() never raise."""

    def __init__(self, path: str, blocks: bool) -> None:
        self._path = path
        self._blocks = blocks
        self._profiler: Any = None
        self._pid = os.getpid()
        self.is_discarded = False

    def _start(self) -> None:
        global _running
        if _running or torch.autograd._profiler_enabled():
            raise RuntimeError("it is running already")
        profiler = _new_profiler()
        if self._blocks:
            _wait_for_gpu()
        profiler.__enter__()
        _running, self._profiler = self, profiler
        _core.begin_trace(self._blocks)

    def _stop(self) -> None:
        global _running
        _running, profiler, self._profiler = None, self._profiler, None
        self.is_discarded |= not _core.end_trace()
        profiler.__exit__(None, None, None)
        if not self.is_discarded:
            os.makedirs(os.path.dirname(self._path), exist_ok=True)
            profiler.export_chrome_trace(self._path)
            shift = time.monotonic_ns() - time.time_ns()
            if torch.autograd.kineto_available():
                _torch_trace.send_trace(self._path, shift)
            else:
                _torch_trace.send_events(profiler, shift)

    def start(self) -> None:
        _yield_to_jobs_profiler()
        if not _integration.has_failed:
            _guarded(self._start)

    def stop(self) -> None:
        if self._profiler and self._pid == os.getpid():
            _guarded(self._stop)


@functools.cache
@_integration.installer
def _yield_to_jobs_profiler() -> None:
    """Only one profiler can run, so ours stops when the job starts its own."""
    prepare = torch.autograd.profiler.profile._prepare_trace

    @functools.wraps(prepare)
    def make_room_and_prepare(*args: Any, **kwargs: Any) -> Any:
        if _running:
            _core.warn("the job started torch.profiler itself, so laptime's trace ends early")
            _running.stop()
        _core.give_cupti_up()
        return prepare(*args, **kwargs)

    _integration.set(torch.autograd.profiler.profile, "_prepare_trace", make_room_and_prepare)
    atexit.register(_finish)


class _Steps:
    """Traces the wanted steps of the named loop, or of the first innermost loop to reach one."""

    def __init__(self, text: str, directory: str) -> None:
        items = (item.partition(":") for item in text.split(",") if item)
        self.wanted = {int(number): how == "blocking" for number, _, how in items}
        self._directory = directory
        self._loop = self._outer = 0
        self._thread = 0
        self._trace: Trace | None = None
        self._number = 0
        self._first_numbers: dict[int, int] = {}  # by loop
        self._pid = os.getpid()

    def _start(self, number: int) -> None:
        rank = _ranks.note()
        rank = _core.rank_from_environment() if rank is None else rank
        name = f"step_{number}{'_blocking' * self.wanted[number]}"
        name += "" if rank is None else f"_rank_{rank}"
        self._trace = Trace(os.path.join(self._directory, name + ".json"), self.wanted[number])
        self._number = number
        _core.call_excused(self._trace.start)

    def stop(self) -> None:
        trace, self._trace = self._trace, None
        if trace:
            _core.call_excused(trace.stop)
            if not trace.is_discarded:
                del self.wanted[self._number]

    def _prefer_inner_loop(self, steps: list[tuple[int, int, bool]]) -> None:
        """Switches to an inner loop. An epoch's loop looks innermost until its first batch."""
        first = (self._loop, self._first_numbers.get(self._loop))
        if self._trace and steps[0][2] and any(step[:2] == first for step in steps[1:]):
            self._trace.is_discarded = True
            self.stop()
            self._outer, self._loop = self._loop, 0
        elif not self._trace and steps[0][0] == self._outer and steps[0][1] in self.wanted:
            self._loop = 0  # the inner loop runs only now and then, like an evaluation

    def on_steps(self, steps: list[tuple[int, int, bool]]) -> None:
        """Takes the open steps, innermost first, as (loop, number, matches the loop's name)."""
        if self._pid != os.getpid() or self._thread not in (0, threading.get_ident()):
            return
        if steps:
            self._first_numbers.setdefault(steps[0][0], steps[0][1])
            self._prefer_inner_loop(steps)
        if not self._loop and steps and steps[0][2] and steps[0][1] in self.wanted:
            self._loop, self._thread = steps[0][0], threading.get_ident()
        number = next((number for loop, number, _ in steps if loop == self._loop), None)
        if number != self._number:
            self.stop()
        if number in self.wanted and not self._trace:
            self._start(number)
        if not self.wanted:
            _core.listen_to_steps(None, None)

    def finish(self) -> None:
        self.stop()
        if self.wanted and self._pid == os.getpid() and self._loop:
            _core.warn(f"no trace was taken of steps {sorted(self.wanted)}, which never came")


_steps: _Steps | None = None


def _finish() -> None:
    global _steps
    _core.listen_to_steps(None, None)
    steps, _steps = _steps, None
    if steps:
        steps.finish()


def _listen(wrap: Callable[[Any], Any]) -> None:
    if _steps and _steps.wanted:
        _core.listen_to_steps(wrap(_steps.on_steps), os.environ.get("LAPTIME_TORCH_LOOP") or None)


def follow_variables() -> None:
    global _steps
    _yield_to_jobs_profiler()
    _finish()
    text, directory = (os.environ.get(f"LAPTIME_TORCH_{name}") for name in ("STEPS", "TRACES"))
    if text and directory and not _integration.has_failed:
        _steps = _Steps(text, directory)
        _listen(lambda listener: listener)
        # Steps may begin inside a compiled function, which would then compile the listener too.
        after_import("torch._dynamo", lambda: _listen(torch.compiler.disable))

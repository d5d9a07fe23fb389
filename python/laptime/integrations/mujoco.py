"""MuJoCo: mj_step ends a step, with the engine's own timers beneath it.

Call install(), or use this module's mj_step in place of MuJoCo's.

The items of a call of mujoco.rollout are the engine's steps in all its trajectories. The multiple
of real time comes from data.time, even in a loop of the job's own that has no dt.
"""

from __future__ import annotations

import ctypes
import functools
import sys
from _ctypes import CFuncPtr
from collections.abc import Callable
from typing import Any, NamedTuple

import mujoco

from .. import _auto, _core
from .._integration import Integration
from ._substeps import count_substeps

__all__ = ["install", "mj_step"]

_integration = Integration("MuJoCo")

_WHOLE_CALLS = ("STEP", "FORWARD", "INVERSE")
_PARENTS = {"POS": ("position",), "COL": ("position", "collision")}
_NAMES = {
    "constraint": "constraints",
    "make": "make constraints",
    "project": "project constraints",
    "broad": "broad phase",
    "mid": "mid phase",
    "narrow": "narrow phase",
}
_RENDERING = {
    "mjv_updateScene": "update scene",
    "mjr_render": "render",
    "mjr_readPixels": "read pixels",
}


def _path_of(timer: str) -> tuple[str, ...]:
    prefix, _, rest = timer.partition("_")
    name = (rest if prefix in _PARENTS else timer).lower()
    return (*_PARENTS.get(prefix, ()), _NAMES.get(name, name))


class _Layout(NamedTuple):
    """Tells mujoco_calls.c where the timers are. Offsets are from the start of an mjData."""

    likely_time_offset: int
    phases: list[tuple[int, int, str]]  # each one's offset, parent and name
    whole_call_offsets: list[int]  # mj_step's comes first
    clock_address: int
    clock_runs_python: Callable[[], bool]
    iterations: tuple[int, int]  # the offset and the length of an array


def _clock_runs_python() -> bool:
    clock = mujoco.get_mjcb_time()
    return not (clock is None or isinstance(clock, CFuncPtr))


def _solver_iterations(data: Any) -> tuple[int, int]:
    """The solver has a count for each island of bodies. MuJoCo 2 has no such array."""
    counts = getattr(data, "solver_niter", None)
    if counts is None or counts.dtype != "int32" or counts.flags.owndata:
        return 0, 0
    return counts.ctypes.data - data._address, counts.size


@Integration("MuJoCo's timers").guard
def _describe_data(data: Any) -> _Layout:
    durations = data.timer.duration
    if durations.dtype != "float64" or durations.flags.owndata:
        raise TypeError("they are not doubles that lie in the mjData")
    first = durations.ctypes.data - data._address
    timers = {
        name.removeprefix("mjTIMER_"): first + int(index) * durations.strides[0]
        for name, index in mujoco.mjtTimer.__members__.items()
        if name.startswith("mjTIMER_")
    }
    offsets = {_path_of(name): at for name, at in timers.items() if name not in _WHOLE_CALLS}
    paths = sorted(offsets, key=len)
    phases = [(offsets[p], paths.index(p[:-1]) if p[:-1] in offsets else -1, p[-1]) for p in paths]
    before_energy = data.energy.ctypes.data - data._address - durations.itemsize
    clock = ctypes.c_void_p.in_dll(ctypes.CDLL(mujoco._functions.__file__), "mjcb_time")
    return _Layout(
        before_energy if 0 < before_energy < 2**20 else 0,
        phases,
        [timers[name] for name in _WHOLE_CALLS],
        ctypes.addressof(clock),
        _clock_runs_python,
        _solver_iterations(data),
    )


def _stepping(name: str, ends_step: bool, module: str | None = None) -> Any:
    return _core.engine_hook(getattr(mujoco, name), name, _core.WORK_SIMULATES, ends_step, module)


@_integration.guard
def _work_done(result: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[int, float]:
    """Returns the steps that a call of rollout() took, and the time that they simulated."""
    model = args[0] if args else kwargs["model"]
    model = model if isinstance(model, mujoco.MjModel) else model[0]
    outputs = [each for each in result if each is not None and each.ndim == 3]
    if outputs:
        steps = outputs[0].shape[0] * outputs[0].shape[1]
    else:
        steps = len(args[2] if len(args) > 2 else kwargs["initial_state"]) * kwargs["nstep"]
    return steps, steps * model.opt.timestep


def _watch_rollouts() -> None:
    module = sys.modules["mujoco.rollout"]
    # Before MuJoCo 3.2.7 there is only the function.
    owner, skipped = (module.Rollout, 1) if hasattr(module, "Rollout") else (module, 0)
    roll_out = owner.rollout

    @functools.wraps(roll_out)
    def timed_rollout(*args: Any, **kwargs: Any) -> Any:
        if not _core.begin_batch("rollout"):
            return roll_out(*args, **kwargs)
        done = None
        try:
            result = roll_out(*args, **kwargs)
            done = _work_done(result, args[skipped:], kwargs)
            return result
        finally:
            _core.end_batch("rollout", *done or (0, 0))

    _integration.set(owner, "rollout", timed_rollout)


_core.learn_mujoco(mujoco.MjData, _describe_data, count_substeps)
mj_step = _stepping("mj_step", True, __name__)


@functools.cache
@_integration.installer
def install() -> None:
    """Time MuJoCo's own functions for the whole process, as laptime.auto() does."""
    hooks = {
        "mj_step": _stepping("mj_step", True),
        "mj_step1": _stepping("mj_step1", False),
        "mj_step2": _stepping("mj_step2", True),
        "mj_forward": _core.in_step_hook(mujoco.mj_forward, "mj_forward"),
    }
    # With no OpenGL, some of these are missing.
    for name in _RENDERING.keys() & vars(mujoco).keys():
        hooks[name] = _core.section_hook(getattr(mujoco, name), _RENDERING[name])
    for module in filter(None, (mujoco, mujoco._functions, getattr(mujoco, "_render", None))):
        for name in hooks.keys() & vars(module).keys():
            _integration.set(module, name, hooks[name])
    if hasattr(mujoco, "Renderer"):
        render = _core.section_hook(mujoco.Renderer.render, "render")
        _integration.set(mujoco.Renderer, "render", render)
    _integration.after_import("mujoco.rollout", _watch_rollouts)


_auto.finish_import(__name__)

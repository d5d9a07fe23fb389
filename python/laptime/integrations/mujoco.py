"""MuJoCo: mj_step ends a step, with the engine's own timers beneath it.

Call install(), or use this module's mj_step in place of MuJoCo's.
"""

from __future__ import annotations

import functools
from typing import Any

import mujoco

from .. import _auto, _core
from ._guard import Guard

__all__ = ["install", "mj_step"]

_WHOLE_CALLS = ("STEP", "FORWARD", "INVERSE")
_PARENTS = {"POS": ("position",), "COL": ("position", "collision")}
_NAMES = {
    "constraint": "constraints",
    "make": "make constraints",
    "project": "project constraints",
    "broad": "broad phase",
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


@Guard("MuJoCo's timers")
def _describe_data(data: Any) -> tuple[int, list[tuple[int, int, str]]]:
    """Where the time may lie in an mjData. Then each timer's place, parent and name."""
    durations = data.timer.duration
    if durations.dtype != "float64" or durations.flags.owndata:
        raise TypeError("they are not doubles that lie in the mjData")
    first = durations.ctypes.data - data._address
    timers = {
        name.removeprefix("mjTIMER_"): first + int(index) * durations.strides[0]
        for name, index in mujoco.mjtTimer.__members__.items()
        if name.startswith("mjTIMER_")
    }
    places = {_path_of(name): at for name, at in timers.items() if name not in _WHOLE_CALLS}
    paths = sorted(places, key=len)
    phases = [(places[p], paths.index(p[:-1]) if p[:-1] in places else -1, p[-1]) for p in paths]
    before_energy = data.energy.ctypes.data - data._address - durations.itemsize
    return before_energy if 0 < before_energy < 2**20 else 0, phases


def _stepping(name: str, ends_step: bool) -> Any:
    return _core.engine_hook(getattr(mujoco, name), name, _core.WORK_SIMULATES, ends_step)


_core.learn_mujoco(mujoco.MjData, _describe_data)
mj_step = _stepping("mj_step", True)


@functools.cache
def install() -> None:
    """Time MuJoCo's own functions for the whole process, as laptime.auto() does."""
    hooks = {
        "mj_step": mj_step,
        "mj_step1": _stepping("mj_step1", False),
        "mj_step2": _stepping("mj_step2", True),
        "mj_forward": _core.in_step_hook(mujoco.mj_forward, "mj_forward"),
    }
    # With no OpenGL, some of these are missing.
    for name in _RENDERING.keys() & vars(mujoco).keys():
        hooks[name] = _core.section_hook(getattr(mujoco, name), _RENDERING[name])
    for module in filter(None, (mujoco, mujoco._functions, getattr(mujoco, "_render", None))):
        vars(module).update({name: hook for name, hook in hooks.items() if name in vars(module)})
    if hasattr(mujoco, "Renderer"):
        mujoco.Renderer.render = _core.section_hook(mujoco.Renderer.render, "render")


_auto.finish_import(__name__)

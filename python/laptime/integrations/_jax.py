"""JAX: a jitted function is a section, with the waits for its results. No program is changed.

JAX has no public hook for a call or a wait, so this depends on its internals. If a loop waits only
now and then, its slow steps cost it nothing, and cause no finding.
"""

from __future__ import annotations

import functools
import re
import sys
import weakref
from typing import Any

import jax
from jax._src import array, pjit, pmap
from jax._src.interpreters import pxla
from jax._src.lib import xla_client

from .. import _core
from .._after_import import is_importing
from .._integration import Integration
from ._jax_compilations import note_compilation

_integration = Integration("JAX")
_COMPILE_EVENT = "/jax/core/compile/backend_compile_duration"
# What these libraries jit for themselves is a single operation, as jnp.add is.
_OPERATIONS = ("jax", "jaxlib", "optax", "chex")
_INFERS = re.compile(r"eval|valid|(^|_)val(_|$)|test|predict|infer|accuracy|metric", re.IGNORECASE)
_LEARNS = re.compile(r"train|update|learn|(^|_)fit|optimi|sgd", re.IGNORECASE)

# Whether the job has jitted a function, apart from those that libraries jit as they are imported.
has_jitted = False


def _describe(name: str) -> tuple[str, str, int]:
    """Returns the section, the loop and the kind of work. Only the name tells what it does."""
    if _INFERS.search(name):
        return name, "eval", _core.WORK_INFERS
    if _LEARNS.search(name):
        _core.found_new_optimizer()
        return name, "train", _core.WORK_LEARNS
    if re.search("step|grad|loss", name) and "optax" in sys.modules:
        return name, "train", 0
    is_simulation = "step" in name and "mujoco.mjx" in sys.modules
    return name, "sim" if is_simulation else f"{name} loop", 0


@_integration.guard
def _time_function(jitted: Any, function: Any) -> None:
    global has_jitted
    while isinstance(function, functools.partial):
        function = function.func
    if str(getattr(function, "__module__", "")).partition(".")[0] not in _OPERATIONS:
        name = str(getattr(function, "__name__", type(function).__name__))
        _core.time_jitted(jitted, *_describe(name))
        is_installed = "-packages/" in getattr(
            getattr(function, "__code__", None), "co_filename", ""
        )
        has_jitted |= not (is_installed and is_importing())


def _watch_jit() -> None:
    make_jit = pjit.make_jit

    @functools.wraps(make_jit)
    def make_timed_jit(fun: Any, **options: Any) -> Any:
        jitted = make_jit(fun, **options)
        _time_function(jitted, fun)
        return jitted

    _integration.set(pjit, "make_jit", make_timed_jit)


def _watch_pmap() -> None:
    """pmap jits a function of its own, and looks that up at each call."""
    find = pmap._cached_shard_map
    timed: weakref.WeakSet[Any] = weakref.WeakSet()

    @_integration.guard
    def time_once(found: Any, function: Any) -> None:
        if found.jitted_f not in timed:
            timed.add(found.jitted_f)
            _time_function(found.jitted_f, function.f)
            _time_function(found.jitted_f_with_shardings, function.f)

    @functools.wraps(find)
    def find_timed(fun: Any, *args: Any) -> Any:
        found = find(fun, *args)
        time_once(found, fun)
        return found

    _integration.set(pmap, "_cached_shard_map", find_timed)


def _watch_ahead_of_time() -> None:
    create = pxla.MeshExecutable.create_cpp_call

    @_integration.guard
    def timed(call: Any, executable: Any) -> Any:
        name = re.sub(r"^jit\((.*)\)$", r"\1", executable.unsafe_call.name)
        return _core.launch_hook(call, *_describe(name))

    @functools.wraps(create)
    def create_timed(self: Any, *args: Any, **kwargs: Any) -> Any:
        call = create(self, *args, **kwargs)
        return call and (timed(call, self) or call)

    _integration.set(pxla.MeshExecutable, "create_cpp_call", create_timed)


def _watch_waits() -> None:
    for owner, name in (
        (array.ArrayImpl, "block_until_ready"),
        (array.ArrayImpl, "_single_device_array_to_np_array_did_copy"),
        (xla_client, "batched_block_until_ready"),
    ):
        _integration.set(owner, name, _core.wait_hook(vars(owner)[name]))


def _hear(event: str, seconds: float, **details: object) -> None:
    if event == _COMPILE_EVENT:
        _core.note_compiling()


@functools.cache
@_integration.installer
def install() -> None:
    _core.learn_jax(array.ArrayImpl, note_compilation)
    _watch_jit()
    _watch_waits()
    _watch_ahead_of_time()
    if hasattr(pmap, "_cached_shard_map"):
        _watch_pmap()
    jax.monitoring.register_event_duration_secs_listener(_hear)

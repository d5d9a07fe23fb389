"""loop(): the wrapper around an iterable. Its iterators are in C."""

from __future__ import annotations

import sys
from _weakref import ref

from . import _core

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import AsyncIterable, AsyncIterator, Coroutine, Iterable, Iterator
    from types import FrameType
    from typing import Any, Protocol, SupportsFloat, SupportsIndex, TypeVar

    from typing_extensions import Self

    _T = TypeVar("_T")
    _T_co = TypeVar("_T_co", covariant=True)
    _Options = tuple[str, SupportsIndex | None, SupportsFloat | None]

    class Loop(Protocol[_T_co]):
        """To a type checker. At run time it has only what the wrapped iterable supports."""

        def __iter__(self) -> Iterator[_T_co]: ...
        def __aiter__(self) -> AsyncIterator[_T_co]: ...
        def __len__(self) -> int: ...
        def __enter__(self) -> Self: ...
        def __exit__(self, *exception: object) -> None: ...
        async def __aenter__(self) -> Self: ...
        async def __aexit__(self, *exception: object) -> None: ...
        def __getattr__(self, name: str) -> Any: ...


_GENERATOR_FLAGS = 0x20 | 0x200


class _Loop:
    __slots__ = ("__weakref__", "_laptime_iterable", "_laptime_options", "_laptime_passes")

    _laptime_iterable: Any
    _laptime_options: _Options
    _laptime_passes: set[ref[_core.Pass[Any]]]

    def __getattr__(self, name: str) -> Any:
        # Forwarding special names would let deepcopy, NumPy and others bypass the wrapper.
        if name.startswith(("__", "_laptime_")):
            raise AttributeError(name)
        return getattr(self._laptime_iterable, name)

    def __setattr__(self, name: str, value: object) -> None:
        if name.startswith("_laptime_"):
            object.__setattr__(self, name, value)
        else:
            setattr(self._laptime_iterable, name, value)

    def __bool__(self) -> bool:
        return bool(self._laptime_iterable)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for reference in list(self._laptime_passes):
            if (alive := reference()) is not None:
                alive._end_step()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        self.__exit__()

    def __reduce__(self) -> tuple[object, ...]:
        return _wrap, (self._laptime_iterable, self._laptime_options)

    def _laptime_reduce_pass(self, source: Iterator[Any]) -> tuple[object, ...]:
        return _resume, (source, self._laptime_options)

    def _laptime_copy_pass(self, source: Iterator[Any]) -> Iterator[Any]:
        import copy

        return _resume(copy.copy(source), self._laptime_options)

    def __repr__(self) -> str:
        return f"laptime.loop({self._laptime_iterable!r}, {self._laptime_options[0]!r})"


def _starts_for_statement(frame: FrameType) -> bool:
    """Returns whether the frame is entering a `for`. Generators, which may pause, are excluded."""
    try:
        from opcode import opmap
    except ImportError:  # the interpreter is shutting down
        return False

    operations = frame.f_code.co_code[frame.f_lasti : frame.f_lasti + 16 : 2]
    real = [code for code in operations if code not in (0, opmap["EXTENDED_ARG"])]
    is_for = real[:2] == [opmap["GET_ITER"], opmap["FOR_ITER"]]
    return is_for and not frame.f_code.co_flags & _GENERATOR_FLAGS


def _new_pass(owner: _Loop) -> _core.Pass[Any]:
    caller = sys._getframe(1).f_back
    site = hash((id(caller), caller.f_code, caller.f_lasti)) if caller else id(owner)
    in_for = bool(caller and _starts_for_statement(caller))
    fresh: _core.Pass[Any] = _core.Pass(owner, site, in_for, *owner._laptime_options)
    owner._laptime_passes.add(ref(fresh, owner._laptime_passes.discard))
    return fresh


class _AsyncPass:
    def __init__(self, steps: _core.Pass[Any], iterable: AsyncIterable[Any]) -> None:
        self._steps = steps  # first, so that the step ends before the source shuts down
        ticket = steps._ask()
        try:
            self._source = aiter(iterable)
        finally:
            steps._hold(ticket)

    def __aiter__(self) -> Self:
        return self

    def __anext__(self) -> Coroutine[Any, Any, Any]:
        # Begin the step here, in the caller's task, since wait_for awaits the result in another.
        return self._wait(self._steps._ask())

    async def _wait(self, ticket: bytes) -> Any:
        try:
            item = await anext(self._source)
        except BaseException as error:
            self._steps._missed(ticket, not isinstance(error, StopAsyncIteration))
            raise
        self._steps._got(ticket)
        return item

    async def aclose(self) -> None:
        """End the open step, and close the wrapped iterator if it can be."""
        self._steps._end_step()
        if hasattr(self._source, "aclose"):
            await self._source.aclose()


def _iterate(self: _Loop) -> Iterator[Any]:
    return _new_pass(self)._open(self._laptime_iterable)


def _iterate_asynchronously(self: _Loop) -> AsyncIterator[Any]:
    return _AsyncPass(_new_pass(self), self._laptime_iterable)


def _length(self: _Loop) -> int:
    return len(self._laptime_iterable)


_METHODS = {"__iter__": _iterate, "__aiter__": _iterate_asynchronously, "__len__": _length}
_classes: dict[tuple[str, ...], type[_Loop]] = {}


def _class_for(iterable: object) -> type[_Loop]:
    """Returns a class with only the iterable's own protocols, since libraries test for them."""
    kind = type(iterable)
    supported = [name for name in _METHODS if getattr(kind, name, None) is not None]
    if not hasattr(kind, "__iter__") and hasattr(kind, "__getitem__"):
        supported.append("__iter__")
    if "__iter__" not in supported and "__aiter__" not in supported:
        raise TypeError(f"loop() takes an iterable, not {kind.__name__}")
    key = tuple(supported)
    if key not in _classes:
        methods = {name: _METHODS[name] for name in supported}
        _classes[key] = type("Loop", (_Loop,), {"__slots__": (), **methods})
    return _classes[key]


# Pickles refer to this function and the next two by name, so the names must stay.
def _wrap(iterable: object, options: _Options) -> Any:
    wrapper = _class_for(iterable)()
    wrapper._laptime_iterable = iterable
    wrapper._laptime_options = options
    wrapper._laptime_passes = set()
    return wrapper


def _resume(source: Iterator[Any], options: _Options) -> Iterator[Any]:
    owner = _wrap(source, options)
    copied: _core.Pass[Any] = _core.Pass(owner, id(owner), False, *options)
    return copied._take(source)


def _step(name: str, start: int | None, dt: float | None) -> _core.Step:
    return _core.step(name, start=start, dt=dt)


def loop(
    iterable: Iterable[_T] | AsyncIterable[_T],
    name: str = "loop",
    *,
    start: SupportsIndex | None = None,
    dt: SupportsFloat | None = None,
) -> Loop[_T]:
    """Time one step per item. The wait for each item is the section "data".

    The result can be iterated again, keeps len(), and forwards other attributes. As a context
    manager, it ends the open step on exit.

    A request for an item that raises is not a step, though its time stays in "data". If a loop
    begins while a step of the same name is open, it starts that loop again if it is the same
    object, if it comes from the same statement, or if nothing drives the old iterator any longer.
    Otherwise, or if the old one is plainly still in its `for` statement, it is nested in it.

    A copy of the result or of its iterator goes on timing, if the iterable can be copied. An
    asynchronous iterator cannot be.

    start: the first step's number, for a resumed job. On a later pass it applies only if it is
        ahead of the count, so no number repeats.
    dt: simulated seconds per step, which adds the multiple of real time to the summary.
    """
    _core.step(name, start=start, dt=dt)  # so that bad arguments fail here, not when iterated
    wrapper: Loop[_T] = _wrap(iterable, (name, start, dt))
    return wrapper

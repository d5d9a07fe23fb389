"""@timed.

The wrapper is a real function of the same kind, with the same parameters, globals and closure.
That is what keeps inspect, pickle, torch.compile and TorchScript working.
"""

from __future__ import annotations

import sys

from . import _core

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import AsyncGenerator, Awaitable, Callable
    from types import CodeType
    from typing import Any, TypeVar, overload

    _Timeable = TypeVar(
        "_Timeable",
        bound=Callable[..., Any] | classmethod[Any, Any, Any] | staticmethod[Any, Any] | property,
    )

# The values of inspect.CO_*; importing inspect is slow.
_VARARGS, _VARKEYWORDS = 0x04, 0x08
_GENERATOR, _COROUTINE, _ITERABLE_COROUTINE, _ASYNC_GENERATOR = 0x20, 0x80, 0x100, 0x200
_KINDS = _GENERATOR | _COROUTINE | _ASYNC_GENERATOR

# A closure's cells are sorted by name. The shortcut in timed.c relies on the first two.
_OWN_CELLS = ("_laptime_0_name", "_laptime_1_target", "_laptime_2_timer")
_BODIES = {
    0: """
        with _laptime_2_timer(_laptime_0_name):
            return {call}""",
    _COROUTINE: """
        with _laptime_2_timer(_laptime_0_name):
            return await {call}""",
    _GENERATOR: """
        return (yield from _laptime_2_timer(_laptime_0_name, {call}))""",
    _ASYNC_GENERATOR: """
        _laptime_relay = _laptime_2_timer(_laptime_0_name, {call})
        while await _laptime_relay.advance():
            try:
                _laptime_relay.sent = yield _laptime_relay.items.pop()
            except BaseException as _laptime_error:
                _laptime_relay.thrown = _laptime_error""",
}
_TEMPLATE = """\
def enclosing({cells}):
    {keyword} wrapper({parameters}):
        if False: {cells}{body}
    return wrapper
"""


class _AsyncRelay:
    """Drives a timed asynchronous generator for its wrapper, as `yield from` would."""

    def __init__(self, name: str, generator: AsyncGenerator[Any, Any]) -> None:
        self._call = _core.timed_call(name)
        self._generator = generator
        self._started = False
        self.items: list[object] = []
        self.sent: object = None
        self.thrown: BaseException | None = None

    def _request(self) -> Awaitable[object]:
        sent, thrown, self.sent, self.thrown = self.sent, self.thrown, None, None
        if self._started:
            return self._generator.asend(sent) if thrown is None else self._generator.athrow(thrown)
        # Hide the inner generator from the event loop, which would close both at the same time.
        self._started = True
        hooks = sys.get_asyncgen_hooks()
        sys.set_asyncgen_hooks(None, lambda _: None)
        try:
            return self._generator.asend(None)
        finally:
            sys.set_asyncgen_hooks(*hooks)

    async def advance(self) -> bool:
        self._call.resume(isinstance(self.thrown, GeneratorExit))
        try:
            self.items.append(await self._request())
        except StopAsyncIteration:
            pass
        finally:
            self._call.leave(not self.items)
        return bool(self.items)


_TIMERS: dict[int, Callable[..., object]] = {
    0: _core.section,
    _COROUTINE: _core.section,
    _GENERATOR: _core.timed_call,
    _ASYNC_GENERATOR: _AsyncRelay,
}


def _parameters_and_arguments(code: CodeType) -> tuple[list[str], list[str]]:
    names = iter(code.co_varnames)
    positional = [next(names) for _ in range(code.co_argcount)]
    keywords = [next(names) for _ in range(code.co_kwonlyargcount)]
    rest = [f"*{next(names)}"] if code.co_flags & _VARARGS else []
    other_keywords = [f"**{next(names)}"] if code.co_flags & _VARKEYWORDS else []
    arguments = [*positional, *rest, *(f"{name}={name}" for name in keywords), *other_keywords]
    if code.co_posonlyargcount:
        positional.insert(code.co_posonlyargcount, "/")
    return [*positional, *(rest or ["*"] * bool(keywords)), *keywords, *other_keywords], arguments


def _wrapper_code(original: CodeType, kind: int) -> CodeType:
    parameters, arguments = _parameters_and_arguments(original)
    placeholders = [f"_laptime_3_{index:05}" for index in range(len(original.co_freevars))]
    source = _TEMPLATE.format(
        cells=", ".join([*_OWN_CELLS, *placeholders]),
        keyword="async def" if kind in (_COROUTINE, _ASYNC_GENERATOR) else "def",
        parameters=", ".join(parameters),
        body=_BODIES[kind].format(call=f"_laptime_1_target({', '.join(arguments)})"),
    )
    scope: dict[str, Any] = {}
    exec(compile(source, "<laptime.timed>", "exec"), scope)
    code: CodeType = scope["enclosing"](*_OWN_CELLS, *placeholders).__code__
    # The wrapped function may be a wrapper itself, and the names must stay distinct.
    inherited = [
        f"_laptime_{name}" if "_laptime_" in name else name for name in original.co_freevars
    ]
    return code.replace(
        co_freevars=(*_OWN_CELLS, *inherited),
        co_flags=code.co_flags | original.co_flags & _ITERABLE_COROUTINE,
    )


def _kind_of_callable(target: Any) -> int:
    import inspect

    tests: dict[int, Callable[[Any], bool]] = {
        _GENERATOR: inspect.isgeneratorfunction,
        _COROUTINE: inspect.iscoroutinefunction,
        _ASYNC_GENERATOR: inspect.isasyncgenfunction,
    }
    call = type(target).__call__
    return next((kind for kind, test in tests.items() if test(target) or test(call)), 0)


def _wrap_callable(target: Callable[..., Any], name: str | None) -> Callable[..., Any]:
    from functools import WRAPPER_UPDATES, update_wrapper
    from types import CellType, FunctionType

    def any_arguments(*args: object, **kwargs: object) -> None: ...

    is_function = isinstance(target, FunctionType)
    original: Any = target if is_function else any_arguments
    kind = original.__code__.co_flags & _KINDS if is_function else _kind_of_callable(target)
    qualified_name = getattr(target, "__qualname__", type(target).__qualname__)
    code = _wrapper_code(original.__code__, kind)
    code = code.replace(co_name=qualified_name.rpartition(".")[2])
    if sys.version_info >= (3, 11):
        code = code.replace(co_qualname=qualified_name)

    own = (qualified_name if name is None else name, target, _TIMERS[kind])
    closure = (*map(CellType, own), *(original.__closure__ or ()))
    wrapper = FunctionType(code, original.__globals__, None, original.__defaults__, closure)
    wrapper.__kwdefaults__ = original.__kwdefaults__
    for helper in ("cache_info", "cache_clear", "cache_parameters"):
        if hasattr(target, helper):
            setattr(wrapper, helper, getattr(target, helper))
    if kind == 0:
        _core.add_shortcut(wrapper)
    return update_wrapper(wrapper, target, updated=WRAPPER_UPDATES if is_function else ())


def _wrap(target: Any, name: str | None) -> Any:
    from contextlib import asynccontextmanager, contextmanager
    from functools import cached_property

    if isinstance(target, cached_property):
        return type(target)(_wrap(target.func, name))
    if isinstance(target, (classmethod, staticmethod)):
        return type(target)(_wrap(target.__func__, name))
    if isinstance(target, property):
        for accessor, replace in (("fget", "getter"), ("fset", "setter"), ("fdel", "deleter")):
            if function := getattr(target, accessor):
                target = getattr(target, replace)(_wrap(function, name))
        return target
    if isinstance(target, type) or not callable(target):
        raise TypeError(f"timed() takes a function or a name, not {target!r}")
    # Such a function only makes a context, and its generator does the work.
    code = getattr(target, "__code__", None)
    for decorator in (contextmanager, asynccontextmanager):
        if any(code is constant for constant in decorator.__code__.co_consts if constant):
            return decorator(_wrap(target.__wrapped__, name))
    return _wrap_callable(target, name)


if TYPE_CHECKING:

    @overload
    def timed(name: _Timeable) -> _Timeable: ...
    @overload
    def timed(name: str | None = None) -> Callable[[_Timeable], _Timeable]: ...


def timed(name: Any = None) -> Any:
    """Time each call as a section: @timed, named by __qualname__, or @timed("name").

    A generator is one call, whose time is what was spent inside it. A coroutine is one call, from
    start to finish.

    The function keeps its kind and signature, and is pickled by its name. The decorator may go
    above or below classmethod, staticmethod and property. It adds a frame, so a recursive function
    meets the recursion limit at half the depth. With @contextmanager it times only entering and
    leaving, so put a section inside to time the block too.
    """
    if name is None or isinstance(name, str):
        from functools import partial

        return partial(_wrap, name=name)
    return _wrap(name, None)

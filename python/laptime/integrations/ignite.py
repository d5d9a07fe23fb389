"""ignite: an iteration is a step, with data, processing, and each handler by name and event.

`data` is ignite's dataflow. Handlers with the same name are numbered. An engine that runs in
another's handler is a loop beneath it.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from time import perf_counter
from types import CellType, FunctionType
from typing import Any, Protocol

from ignite.engine.engine import Engine

from .. import _auto, _core
from .._integration import Integration

__all__ = ["install"]

_ENDS_EPOCH = ("EPOCH_COMPLETED", "TERMINATE", "TERMINATE_SINGLE_EPOCH", "COMPLETED")
_LISTENERS = "_laptime_listeners"

_integration = Integration("ignite")
_runs: dict[int, Run] = {}  # by the engine's id
_watches_all = False


class Listener(Protocol):
    """A stand-in for one of ignite's profilers."""

    def _begin(self, run: Run) -> None: ...
    def _note_part(self, part: str, seconds: float) -> None: ...
    def _note_handler(self, event: Any, name: str, seconds: float) -> None: ...


def event_name(event: Any) -> str:
    return str(getattr(event, "name", event))


def _short_name(handler: Any, name: str) -> str:
    """Names a method by its object's class, since every metric inherits Metric's handlers."""
    name = name.rpartition("<locals>.")[2]
    owner = getattr(handler, "__self__", None)
    return name if owner is None else f"{type(owner).__name__}.{name.rpartition('.')[2]}"


class _EngineProxy:
    """A proxy for the engine, passed to _fire_event, whose handlers are the timed ones."""

    def __init__(self, engine: Any, event: Any, handlers: Iterator[Any]) -> None:
        vars(self).update(_engine=engine, _event_handlers={event: handlers})

    def __getattr__(self, name: str) -> Any:
        return getattr(self._engine, name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self._engine, name, value)

    # Some versions look for the engine among a handler's arguments.
    def __eq__(self, other: object) -> bool:
        return other is self or other is self._engine

    def __hash__(self) -> int:
        return hash(self._engine)


class Run:
    """One call of Engine.run."""

    def __init__(self, engine: Any) -> None:
        self.engine = engine
        self._listeners: list[Listener] = vars(engine).get(_LISTENERS, [])
        self._is_nested = bool(_runs)
        self._handlers: dict[tuple[Any, int, int], tuple[object, str, Any]] = {}
        self._feed: _core.Feed | None = None
        self._part: str | None = None
        self._part_is_timed = False
        self._part_began = 0.0

    def _time(self, event: Any, name: str, handler: Any) -> Callable[..., Any]:
        section = f"{_short_name(handler, name)} ({event_name(event)})"

        def timed(*args: Any, **kwargs: Any) -> Any:
            is_timed = _core.found_begin(section)
            began = perf_counter()
            try:
                return handler(*args, **kwargs)
            finally:
                seconds = perf_counter() - began
                if is_timed:
                    _core.found_end(section)
                for listener in self._listeners:
                    listener._note_handler(event, name, seconds)

        return timed

    def _time_inside_filter(self, event: Any, name: str, handler: Any) -> Callable[..., Any]:
        """Puts the timer inside ignite's event filter, so a handler counts only when it runs."""
        variables = handler.__code__.co_freevars if hasattr(handler, "_parent") else ()
        if "handler" not in variables:
            return self._time(event, name, handler)
        cells = dict(zip(variables, handler.__closure__, strict=True))
        cells["handler"] = CellType(self._time(event, name, cells["handler"].cell_contents))
        return FunctionType(handler.__code__, handler.__globals__, closure=tuple(cells.values()))

    def known(self, event: Any, entry: Any) -> tuple[object, str, Any]:
        """Returns a handler's entry in the engine, a unique name, and the timed handler."""
        handler = entry[0]
        key = (event, id(handler), id(entry))
        if key not in self._handlers:
            listed = {id(other) for other in self.engine._event_handlers[event]}
            self._handlers = {
                k: v for k, v in self._handlers.items() if k[0] != event or k[2] in listed
            }
            taken = {known[1] for k, known in self._handlers.items() if k[0] == event}
            name = plain = getattr(handler, "__qualname__", type(handler).__name__)
            for number in range(2, len(taken) + 2):
                name = f"{plain} #{number}" if name in taken else name
            is_function = isinstance(handler, FunctionType)
            time = self._time_inside_filter if is_function else self._time
            self._handlers[key] = entry, name, time(event, name, handler)
        return self._handlers[key]

    def handler_names(self) -> dict[Any, list[str]]:
        entries = self.engine._event_handlers
        return {
            event: [self.known(event, entry)[1] for entry in entries[event]]
            for event in self.engine._allowed_events
        }

    def timed_handlers(self, event: Any) -> Iterator[Any]:
        for entry in self.engine._event_handlers[event]:
            yield _timed_entry(self, event, entry) or entry

    def _begin_part(self, part: str) -> None:
        self._part = part
        self._part_is_timed = _core.found_begin(part)
        self._part_began = perf_counter()

    def _end_part(self, counts: bool) -> None:
        seconds = perf_counter() - self._part_began
        part, self._part = self._part, None
        if part and self._part_is_timed:
            _core.found_end(part, counts)
        for listener in self._listeners if part and counts else ():
            listener._note_part(part or "", seconds)

    def _open_feed(self) -> _core.Feed:
        self._feed = self._feed or _core.Feed(None, self._steps_done, self._is_nested)
        return self._feed

    def end_epoch(self) -> None:
        self._end_part(self._part == "processing")
        self._feed = None

    @property
    def _steps_done(self) -> int:
        return max(self.engine.state.iteration - (self.engine.state.dataloader is None), 0)

    def _waits_for_data(self, event: str) -> bool:
        """Before 0.5, ignite fires this event also in a run that has no data."""
        return event == "GET_BATCH_STARTED" and self.engine.state.dataloader is not None

    @_integration.guard
    def before(self, event: str) -> None:
        if event == "ITERATION_STARTED":
            if self.engine.state.dataloader is None:
                self._open_feed().ask()
            self._open_feed().confirm()
        elif event in ("GET_BATCH_COMPLETED", "ITERATION_COMPLETED"):
            self._end_part(True)
        elif self._waits_for_data(event):
            self._open_feed().ask()
        elif event in _ENDS_EPOCH:
            self.end_epoch()
        elif event == "STARTED":
            for listener in self._listeners:
                listener._begin(self)

    @_integration.guard
    def after(self, event: str) -> None:
        if self._waits_for_data(event):
            self._begin_part("data")
        elif event == "ITERATION_STARTED":
            self._begin_part("processing")
        elif event == "EPOCH_STARTED":
            self._feed = None
            self._open_feed()


@_integration.guard
def _timed_entry(run: Run, event: Any, entry: Any) -> Any:
    return run.known(event, entry)[2], *entry[1:]


@_integration.guard
def _with_timed_handlers(run: Run, event: Any) -> _EngineProxy | None:
    has_handlers = run.engine._event_handlers[event]
    return _EngineProxy(run.engine, event, run.timed_handlers(event)) if has_handlers else None


def _end_runs() -> None:
    for run in _runs.values():
        run.end_epoch()


@functools.cache
@_integration.installer
def _patch_engines() -> None:
    """ignite has no public hook around a single handler."""
    run_engine, fire_event = Engine.run, Engine._fire_event

    @functools.wraps(run_engine)
    def run(engine: Any, *args: Any, **kwargs: Any) -> Any:
        if id(engine) in _runs or not (_watches_all or _LISTENERS in vars(engine)):
            return run_engine(engine, *args, **kwargs)
        _runs[id(engine)] = Run(engine)
        try:
            return run_engine(engine, *args, **kwargs)
        finally:
            _runs.pop(id(engine)).end_epoch()

    @functools.wraps(fire_event)
    def fire(engine: Any, event: Any, *args: Any, **kwargs: Any) -> None:
        watched = _runs.get(id(engine))
        if not watched:
            fire_event(engine, event, *args, **kwargs)
            return
        name = event_name(event)
        watched.before(name)
        fire_event(_with_timed_handlers(watched, event) or engine, event, *args, **kwargs)
        watched.after(name)

    _integration.on_removal(_end_runs)
    _integration.set(Engine, "_fire_event", fire)
    _integration.set(Engine, "run", run)


def listen(engine: Any, listener: Listener) -> None:
    _patch_engines()
    listeners = vars(engine).setdefault(_LISTENERS, [])
    if listener not in listeners:
        listeners.append(listener)


@_integration.installer
def install() -> None:
    """Time every Engine, as laptime.auto() does."""
    global _watches_all
    _patch_engines()
    _auto.turn_on("torch")
    _watches_all = True


_auto.finish_import(__name__)

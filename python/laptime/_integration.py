"""Changes a framework wholly or not at all, and keeps laptime's own failures from the job."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, MutableMapping
from typing import Any, ParamSpec, TypeVar

from . import _core
from ._after_import import after_import

_P = ParamSpec("_P")
_T = TypeVar("_T")

_ABSENT = object()


class Integration:
    """The support for one framework. Its first failure warns, and takes back all of its changes."""

    def __init__(self, framework: str) -> None:
        self._framework = framework
        self._removals: list[Callable[[], object]] = []
        self.has_failed = False

    def on_removal(self, action: Callable[[], object]) -> None:
        """For what must be undone after a failure. The latest action runs first."""
        self._removals.append(action)

    def set(self, owner: object, name: str, value: object) -> None:
        """Sets an attribute of a module or a class."""
        original = vars(owner).get(name, _ABSENT)

        def restore() -> None:
            # Another library may have put its own wrapper on top since, and that must stay.
            if vars(owner).get(name) is value:
                delattr(owner, name) if original is _ABSENT else setattr(owner, name, original)

        self.on_removal(restore)
        setattr(owner, name, value)

    def add(self, registry: MutableMapping[Any, Any], key: object, value: object) -> None:
        """Adds an entry, under a key of laptime's, to one of the framework's tables."""
        self.on_removal(lambda: registry.pop(key, None))
        registry[key] = value

    def after_import(self, module: str, function: Callable[[], None]) -> None:
        """For changes to a part of the framework that the job may import later, or never."""
        if module in sys.modules:
            function()
        else:
            after_import(module, self.installer(function))

    def _fail(self, message: str) -> None:
        if not self.has_failed:
            self.has_failed = True
            _core.warn(message)

    def _remove(self) -> None:
        while self._removals:
            try:
                self._removals.pop()()
            except Exception:
                continue  # the change that it undoes is the one that could not be made

    def installer(self, function: Callable[_P, None]) -> Callable[_P, None]:
        """A decorator for each function that changes the framework, at whatever time it runs."""

        @functools.wraps(function)
        def install(*args: _P.args, **kwargs: _P.kwargs) -> None:
            if self.has_failed:
                return
            try:
                function(*args, **kwargs)
            except BaseException as error:
                what = f"could not set up support for {self._framework}"
                self._fail(f"{what}, and goes on without it: {error!a}")
                if not isinstance(error, Exception):
                    raise
            finally:
                # An installer that this one called may have failed, with more changes after it.
                if self.has_failed:
                    self._remove()

        return install

    def guard(self, function: Callable[_P, _T]) -> Callable[_P, _T | None]:
        """A decorator for what the framework calls. After a failure it does nothing."""

        @functools.wraps(function)
        def guarded(*args: _P.args, **kwargs: _P.kwargs) -> _T | None:
            if self.has_failed:
                return None
            try:
                return function(*args, **kwargs)
            except (AttributeError, LookupError, TypeError, ValueError) as error:
                # Not any Exception: one from the job's own signal handler must get through.
                self._fail(f"support for {self._framework} failed, and is now off: {error!a}")
                self._remove()
                return None

        return guarded

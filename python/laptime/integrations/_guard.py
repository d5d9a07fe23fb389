"""Keeps an integration's own failure from reaching the job."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from .. import _core

_P = ParamSpec("_P")
_T = TypeVar("_T")


class Guard:
    """A decorator. After one failure, all that it decorates does nothing and gives None."""

    def __init__(self, framework: str) -> None:
        self._framework = framework
        self.has_failed = False

    def __call__(self, function: Callable[_P, _T]) -> Callable[_P, _T | None]:
        @functools.wraps(function)
        def guarded(*args: _P.args, **kwargs: _P.kwargs) -> _T | None:
            if self.has_failed:
                return None
            try:
                return function(*args, **kwargs)
            except (AttributeError, LookupError, TypeError, ValueError) as error:
                # Not any Exception: one from the job's own signal handler must get through.
                self.has_failed = True
                _core.warn(f"support for {self._framework} failed, and is now off: {error!a}")
                return None

        return guarded

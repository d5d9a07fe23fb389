"""--step-function: decides which Python functions the name means.

A plain name means the job's own functions of that name, or an installed package's if it has none.
"""

from __future__ import annotations

import functools
import gc
import os
from types import CodeType, FunctionType

from . import _core
from ._after_import import is_importing

_VARIABLE = "LAPTIME_STEP_FUNCTION"
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep


def _is_installed(code: CodeType) -> bool:
    return "-packages" + os.sep in code.co_filename


def _is_own(code: CodeType) -> bool:
    return not _is_installed(code) and not code.co_filename.startswith(
        (_STANDARD_LIBRARY, "<frozen", "<laptime")
    )


def _functions_named(name: str) -> list[FunctionType]:
    everything = gc.get_objects()
    return [f for f in everything if type(f) is FunctionType and f.__code__.co_name == name]


def _full_name(code: CodeType) -> str:
    """Returns the file and the qualified name, as in `.home.me.solver.Grid.advance`."""
    name = getattr(code, "co_qualname", None) or next(
        (f.__qualname__ for f in _functions_named(code.co_name) if f.__code__ is code), code.co_name
    )
    module = code.co_filename.removesuffix(".py").removesuffix(os.sep + "__init__")
    return f".{module.replace(os.sep, '.')}.{name.replace('.<locals>', '')}"


@functools.lru_cache(maxsize=256)
def _matches(wanted: str, code: CodeType, file: str) -> bool:
    """Equal code may be in two files, so the file is a part of the cache's key."""
    if "." in wanted:
        return _full_name(code).endswith(f".{wanted}")
    # Libraries are full of names such as `step`, so the job's own function goes first.
    return _is_own(code) or (
        _is_installed(code) and not any(_is_own(f.__code__) for f in _functions_named(wanted))
    )


def _is_step_function(wanted: str, code: CodeType) -> bool:
    return (_is_own(code) or not is_importing()) and _matches(wanted, code, code.co_filename)


def follow_variable() -> None:
    """Starts to watch for the function that the variable names, or stops if it is unset."""
    name = os.environ.get(_VARIABLE)
    if name:
        wanted = name.replace(".py:", ".").replace(":", ".").replace(os.sep, ".")
        last = wanted.rpartition(".")[2]
        _matches.cache_clear()
        _core.watch_step_function(last, last, functools.partial(_is_step_function, wanted))
    else:
        _core.forget_step_function()

"""Finds a rank that a process learns only after it has started, as under Ray or torch's spawn.

The process takes that rank at its first step.
"""

from __future__ import annotations

import os
import sys

from . import _core

_at_start = _core.rank_from_environment()
_announced: int | None = None
_is_inherited = False


def _from_frameworks() -> tuple[int, int] | None:
    distributed = sys.modules.get("torch.distributed")
    if distributed and getattr(distributed, "is_initialized", bool)():
        return distributed.get_rank(), distributed.get_world_size()
    rank = _core.rank_from_environment()
    return None if rank in (None, _at_start) else (rank or 0, 0)


def note() -> int | None:
    """Announces and returns the rank. Call it early too, before torch.distributed shuts down."""
    global _announced
    found = None if _is_inherited else _from_frameworks()
    if found:
        _announced = found[0]
        _core.announce_rank(*found)
    return _announced


def _forget_in_child() -> None:
    global _announced, _is_inherited
    _is_inherited |= _announced is not None
    _announced = None


def install() -> None:
    if sys.platform != "win32":
        os.register_at_fork(before=note, after_in_child=_forget_in_child)

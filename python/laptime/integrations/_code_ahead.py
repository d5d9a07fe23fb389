"""Reads the callers' bytecode, to tell a loop that sums its losses from one that only validates."""

from __future__ import annotations

import dis
import functools
import sys
from collections.abc import Iterator
from types import CodeType, FrameType, FunctionType

# A loop that has given each batch a backward pass validates when it gives none, as it does with
# `if training: loss.backward()`.
_training_places: set[tuple[CodeType, int]] = set()


def _callers() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe(2)
    while frame:
        yield frame
        frame = frame.f_back


@functools.lru_cache(maxsize=256)
def _names_ahead(code: CodeType, offset: int) -> frozenset[str]:
    """A later loop with a backward pass in it trains on its own batches, so it is passed over.

    The current line counts whole, since `f(g())` loads `f` before it calls `g`.
    """
    line_start = max((at for at, _ in dis.findlinestarts(code) if at <= offset), default=0)
    names = set()
    skipped_to = line_start
    for instruction in dis.get_instructions(code):
        if instruction.offset < skipped_to:
            continue
        if instruction.opname == "FOR_ITER" and instruction.offset > offset:
            skipped_to = instruction.argval
        elif instruction.opcode in dis.hasname:
            names.add(instruction.argval)
    return frozenset(names)


def _goes_on_to_backward(frame: FrameType) -> bool:
    names = _names_ahead(frame.f_code, frame.f_lasti)
    helpers = (frame.f_globals.get(name) for name in names)
    return "backward" in names or any(
        type(helper) is FunctionType
        and "backward" in helper.__code__.co_names
        and "backward" in _names_ahead(helper.__code__, 0)
        for helper in helpers
    )


def has_backward() -> bool:
    return any(
        (frame.f_code, frame.f_lasti) not in _training_places and _goes_on_to_backward(frame)
        for frame in _callers()
    )


def note_training() -> None:
    _training_places.update((frame.f_code, frame.f_lasti) for frame in _callers())

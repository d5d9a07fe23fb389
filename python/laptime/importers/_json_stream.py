"""Walks a JSON document of any size, and leaves each small value to the standard parser."""

from __future__ import annotations

import json
import re
from typing import IO, TYPE_CHECKING, Any

from ._writer import BadFile

if TYPE_CHECKING:
    from collections.abc import Iterator

LONGEST_VALUE = 64 << 20
_PIECE = 1 << 20
_DEEPEST_SKIPPED = 100
_SPACE = re.compile(r"[ \t\n\r]*")
_COMMA = re.compile(r"[ \t\n\r]*,[ \t\n\r]*")
_TORCH_NAME = re.compile(r' *"ph": "X", "cat": "\w+", "name": "(.*)", "pid": ')


class CutShort(BadFile):
    pass


class JsonStream:
    def __init__(self, file: IO[str]) -> None:
        self._file = file
        self._text = ""
        self._at = 0
        self._lines_before = 0
        self._columns_before = 0
        self._decode = json.JSONDecoder(strict=False).raw_decode

    def fail(self, cause: str, at: int | None = None, kind: type[BadFile] = BadFile) -> BadFile:
        at = self._at if at is None else at
        lines = self._text.count("\n", 0, at)
        column = at - self._text.rfind("\n", 0, at) + (0 if lines else self._columns_before)
        return kind(f"line {self._lines_before + lines + 1}, column {column}: {cause}")

    def _read_more(self) -> bool:
        if not (more := self._file.read(max(_PIECE, len(self._text) - self._at))):
            return False
        lines = self._text.count("\n", 0, self._at)
        self._lines_before += lines
        start = self._text.rfind("\n", 0, self._at) + 1
        self._columns_before = self._at - start + (0 if lines else self._columns_before)
        self._text, self._at = self._text[self._at :] + more, 0
        return True

    def peek(self) -> str:
        """The next character that is no space, or "" at the end."""
        while True:
            self._at = _SPACE.match(self._text, self._at).end()  # type: ignore[union-attr]
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def _take(self, choices: str) -> str:
        found = self.peek()
        if not found:
            raise self.fail("the file ends too soon", kind=CutShort)
        if found not in choices:
            raise self.fail(f"expected {' or '.join(map(repr, choices))}, not {found!r}")
        self._at += 1
        return found

    def _mend_quotes(self, at: int) -> bool:
        """Some versions of torch.profiler do not escape the quotes in a name."""
        line = _TORCH_NAME.match(self._text, self._text.rfind("\n", 0, at) + 1)
        if not line or not self._at <= line.start(1) <= at <= line.end(1) + 1:
            return False
        mended = re.sub(r'(?<!\\)"', r'\\"', line[1])
        self._text = self._text[: line.start(1)] + mended + self._text[line.end(1) :]
        return mended != line[1]

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, end = self._decode(self._text, self._at)
            except json.JSONDecodeError as error:
                if self._mend_quotes(error.pos):
                    continue
                if error.pos < len(self._text) - 16 and "Unterminated" not in error.msg:
                    raise self.fail(f"not JSON: {error.msg.lower()}", error.pos) from None
                if len(self._text) - self._at > LONGEST_VALUE:
                    raise self.fail(f"one value is over {LONGEST_VALUE >> 20} MB") from None
                if not self._read_more():
                    raise self.fail("the file ends too soon", len(self._text), CutShort) from None
            except (RecursionError, ValueError):
                raise self.fail("a value is nested too deeply, or a number is too long") from None
            else:
                # A number may go on in the next piece.
                if end < len(self._text) - 2 or not self._read_more():
                    self._at = end
                    return value

    def elements(self) -> Iterator[None]:
        """Stops before each element of an array, for the caller to read. It may end in a comma."""
        self._take("[")
        while self.peek() != "]":
            yield
            if self._take(",]") == "]":
                return
        self._at += 1

    def items(self) -> Iterator[Any]:
        """The elements themselves. Most go the short way, far from the end of the piece."""
        for _ in self.elements():
            text, decode, comma_at = self._text, self._decode, _COMMA.match
            try:
                while True:
                    value, end = decode(text, self._at)
                    if not (comma := comma_at(text, end)) or text[comma.end()] == "]":
                        break
                    yield value
                    self._at = comma.end()
            except (ValueError, IndexError, RecursionError):
                pass
            yield self.value()

    def keys(self) -> Iterator[str]:
        """Stops before each value of an object, for the caller to read."""
        self._take("{")
        while self.peek() != "}":
            key = self.value()
            if not isinstance(key, str):
                raise self.fail("expected a key")
            self._take(":")
            yield key
            if self._take(",}") == "}":
                return
        self._at += 1

    def skip(self, depth: int = 0) -> None:
        first = self.peek()
        if depth > _DEEPEST_SKIPPED:
            raise self.fail("a value is nested too deeply")
        if first in ("[", "{"):
            for _ in self.elements() if first == "[" else self.keys():
                self.skip(depth + 1)
        else:
            self.value()

    def pass_rest(self) -> bool:
        """Whether there was any."""
        was_left, self._at = self._at < len(self._text), len(self._text)
        return was_left

    def expect_end(self) -> None:
        if self.peek():
            raise self.fail("there is more after the end of the JSON")

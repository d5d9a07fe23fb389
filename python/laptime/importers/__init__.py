"""Private: turns other profilers' files into recordings. One module per format."""

from __future__ import annotations

import contextlib
import gzip
import io
import json
import os
import re
import sys
import zlib
from collections.abc import Iterator

from .. import _core
from . import _chrome, _folded, _nsight, _pstats, _speedscope
from ._json_stream import JsonStream
from ._progress import ProgressFile
from ._writer import BadFile, Writer

_GZIP = b"\x1f\x8b"
_JSON_START = re.compile(r'\s*(\{\s*["}]|\[\s*(\{|\]|$))')
_CHOICES = "not a laptime recording, pstats, speedscope, collapsed stacks or a Chrome trace"


def _read_json(
    stream: JsonStream, trace: _chrome.Trace, profiles: _speedscope.Profiles | None
) -> None:
    if stream.peek() == "[":
        trace.read(stream, may_be_cut=True)
    else:
        for key in stream.keys():  # noqa: SIM118
            if key == "traceEvents":
                trace.read(stream, may_be_cut=False)
            elif key == "distributedInfo":
                trace.distributed = stream.value()
            elif not (profiles and profiles.read_member(key, stream)):
                stream.skip()
    stream.expect_end()


def _read_one_json(stream: JsonStream, writer: Writer) -> None:
    trace = _chrome.Trace(writer)
    profiles = _speedscope.Profiles(writer)
    _read_json(stream, trace, profiles)
    if trace.was_read:
        trace.finish()
        writer.builder.finish("Chrome trace", 0)
    elif profiles.was_read:
        profiles.finish()
    else:
        raise BadFile(f"{_CHOICES}: this JSON has neither traceEvents nor profiles")


def _as_text(file: io.BufferedIOBase) -> io.TextIOWrapper:
    encoding = json.detect_encoding(file.read(4))
    file.seek(0)
    errors = "surrogateescape" if encoding.startswith("utf-8") else "replace"
    return io.TextIOWrapper(file, encoding, errors)  # type: ignore[arg-type]


def _read(file: io.BufferedIOBase, writer: Writer) -> None:
    head = file.read(4096)
    file.seek(0)
    if _pstats.recognises(head):
        return _pstats.read(file, writer)
    text = _as_text(file)
    start = ""
    while not start.strip() and (more := text.read(4096)):
        start = more + text.read(64)
    text.seek(0)
    if _JSON_START.match(start):
        _read_one_json(JsonStream(text), writer)
    else:
        _folded.read(text, writer, _CHOICES)


@contextlib.contextmanager
def _opened(path: str) -> Iterator[io.BufferedIOBase]:
    """Unzips it, and puts its path on each complaint."""
    with ProgressFile(path) as raw:
        file = io.BufferedReader(raw, 1 << 20)
        try:
            yield gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == _GZIP else file
        except BadFile as error:
            raise ValueError(f"{path}: {error}") from None
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise ValueError(
                f"{path}: its gzip data is damaged or cut, before byte {raw.position}: {error}"
            ) from None


def _number_in(distributed: object, key: str) -> int | None:
    value = distributed.get(key) if isinstance(distributed, dict) else None
    return value if type(value) is int and 0 <= value < 2**24 else None


def _read_ranks(folder: str, writer: Writer) -> None:
    """Each trace is a rank. Several of one rank, or of none, are stretches of one run."""
    names = sorted(name for name in os.listdir(folder) if name.endswith((".json", ".json.gz")))
    threads = world_size = 0
    for name in (name for name in names if not name.startswith(".")):
        with _opened(os.path.join(folder, name)) as file:
            trace = _chrome.Trace(writer, threads)
            _read_json(JsonStream(_as_text(file)), trace, None)
            if trace.has_events:
                rank = _number_in(trace.distributed, "rank")
                trace.finish(-1 if rank is None else rank)
                threads = trace.next_thread
                world_size = max(world_size, _number_in(trace.distributed, "world_size") or 0)
            else:
                writer.builder.notice(f"{name!a} is no trace, and is left out.")
    if not threads:
        raise ValueError(
            f"{folder}: not a laptime recording, and none of its JSON files is a trace"
        )
    writer.builder.finish("Chrome traces", 0, world_size)


def convert(path: str, descriptor: int) -> None:
    """Writes a recording to the descriptor. What cannot be read is a ValueError."""
    writer = Writer(descriptor, path)
    if os.path.isdir(path):
        return _read_ranks(path, writer)
    with _opened(path) as file:
        head = file.read(32)
        file.seek(0)
        if head.startswith(_nsight.SQLITE):
            if isinstance(file, gzip.GzipFile):
                raise BadFile("SQLite cannot be read through gzip. Unpack it first")
            _nsight.read(path, writer)
        elif _nsight.is_report(path, head):
            _nsight.read_report(path, writer)
        else:
            _read(file, writer)


def _main() -> None:
    """For the executable: converts the file named to stdout."""
    try:
        convert(sys.argv[1], sys.stdout.fileno())
    except (ValueError, OSError, MemoryError) as error:
        _core.warn((str(error) or "out of memory").encode(errors="backslashreplace").decode())
        os._exit(2)
    except KeyboardInterrupt:
        os._exit(2)

"""Profile: the views of a set of totals. The figures and the formatting are done in C."""

from __future__ import annotations

import os
import sys

from . import _core

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import IO, Any, Literal

_TABLE_FORMATS = ("text", "markdown", "csv")
_FORMATS = (*_TABLE_FORMATS, "html", "json", "postfix")
_SUMMARY_WIDTHS = (100, 80, 60, 40)
_SECTION_COLUMNS = {
    "path": "str",
    "role": "str",
    "calls": "int64",
    **dict.fromkeys(("total_s", "self_s", "last_s", "mean_s", "std_s", "min_s"), "float64"),
    "min_step": "Int64",
    "max_s": "float64",
    "max_step": "Int64",
    **dict.fromkeys(("p50_s", "p99_s"), "float64"),
}


def _pandas(user: str) -> Any:
    try:
        import pandas
    except ImportError as error:
        raise ImportError(f"{user}() needs pandas: pip install pandas") from error
    return pandas


def _scratch_file() -> IO[bytes]:
    from . import _reader

    return open(_reader.scratch_file(), "r+b", 0)


def _path_of(file: IO[bytes]) -> bytes:
    return b"/proc/self/fd/%d" % file.fileno()


def _write_as_calls(sections: list[dict[str, Any]], descriptor: int) -> None:
    """Makes a recording of the sections of stats(), so that they can be exported."""
    from . import _reader

    builder = _reader.Builder(descriptor, b"laptime.stats()")
    frames: dict[tuple[str, ...], int] = {(): 0}
    for row in sections:
        path = tuple(row["path"])
        name = path[-1].replace("\0", "\\0").encode(errors="backslashreplace")
        times = (max(round(row[key] * 1e9), 0) for key in ("self_s", "total_s"))
        frames[path] = builder.totals(frames[path[:-1]], name, row["calls"], *times)
    builder.finish("totals")


class _Views:
    """What a pickled profile has in place of its totals: all that they can be shown as.

    It is plain text and numbers, so it opens in any later release. Pickles refer to it by name.
    """

    def __init__(self, totals: _core.Totals) -> None:
        widths = {_core.terminal_columns(1) or _SUMMARY_WIDTHS[0], *_SUMMARY_WIDTHS}
        self._summaries = {columns: totals.summary(columns) for columns in widths}
        self._texts = {format: totals.render(format) for format in _FORMATS}
        self._metrics = totals.metrics()

    def summary(self, columns: int) -> str:
        fitting = [width for width in self._summaries if width <= (columns or _SUMMARY_WIDTHS[0])]
        return self._summaries[max(fitting, default=min(self._summaries))]

    def render(self, format: str) -> str:
        return self._texts[format]

    def metrics(self) -> dict[str, float]:
        return dict(self._metrics)


class Profile:
    """Totals at one moment, from stats() or load(). str() gives the summary. It can be pickled.

    The summary fits 100 columns, or a narrower terminal or COLUMNS. Once unpickled, it has one of a
    few fixed widths, and steps() and export() need the original file.
    """

    __module__ = "laptime"

    def __init__(
        self,
        totals: _core.Totals | _Views,
        source: bytes | None = None,
        imported: IO[bytes] | None = None,
    ) -> None:
        self._imported = imported  # the recording that another profiler's file was turned into
        self._totals = totals
        self._source = source

    def __del__(self) -> None:
        if self._imported:
            self._imported.close()

    def __deepcopy__(self, memo: object = None) -> Profile:
        return self  # it never changes

    __copy__ = __deepcopy__

    def __reduce__(self) -> tuple[object, ...]:
        views = self._totals if isinstance(self._totals, _Views) else _Views(self._totals)
        return Profile, (views, self._source)

    def _recording(self, source: bytes) -> bytes:
        """The path of its recording. A pickled profile must open its source again to have one."""
        if isinstance(self._totals, _Views) and not self._imported:
            reopened = load(os.fsdecode(source))
            self._imported, reopened._imported = reopened._imported, None
        return _path_of(self._imported) if self._imported else source

    def __str__(self) -> str:
        return self._totals.summary(_core.terminal_columns(1)).rstrip("\n")

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return self._totals.render("html")

    def table(self, format: Literal["text", "markdown", "csv"] = "text") -> str:
        """Every section, with the summary's columns and min, deviation and the latest step.

        CSV has unrounded seconds.
        """
        if format not in _TABLE_FORMATS:
            raise ValueError(f"unknown format {format!r}; use one of {', '.join(_TABLE_FORMATS)}")
        return self._totals.render(format)

    def to_dict(self) -> dict[str, Any]:
        """Everything, as plain data that json.dumps takes."""
        import json

        document: dict[str, Any] = json.loads(self._totals.render("json"))
        return document

    def to_pandas(self) -> Any:
        """A DataFrame with a row per section, and the columns of to_dict()["sections"]."""
        pd = _pandas("to_pandas")
        rows = [{**row, "path": "/".join(row["path"])} for row in self.to_dict()["sections"]]
        return pd.DataFrame(rows, columns=list(_SECTION_COLUMNS)).astype(_SECTION_COLUMNS)

    def steps(self, loop: str | None = None, *, usage: bool = False) -> Any:
        """A DataFrame indexed by step: start_s, total_s, seconds per "a/b" path, then counters.

        It has the steps that the recording kept whole, and reads the recording again to get them.
        Ranks are averaged, while other processes each get their own rows.

        loop: a name or an "a/b" path. By default, the innermost loop with the most time.
        usage: also estimate each series that the recorder read, such as cpu_s and rss_bytes.
        """
        if self._source is None:
            raise ValueError("only a recording has single steps: use record(), then load()")
        pd = _pandas("steps")
        import numpy as np

        from . import _reader

        names, series, cells = _reader.read_steps(self._recording(self._source), loop)
        first = ["step", "start_s", "total_s"]
        # A counter may be named like one of ours.
        own = [f"[counter] {name}" if name in first or name in series else name for name in names]
        rows = np.frombuffer(cells).reshape(-1, 1 + len(first) + len(own) + len(series))
        frame = pd.DataFrame(rows[:, 1:], columns=first + own + series)
        frame = frame.astype({"step": "int64"}).set_index("step")
        has_ranks = len(np.unique(rows[:, 0])) > 1
        frame = frame.groupby("step").mean() if has_ranks else frame.sort_index(kind="stable")
        return frame if usage else frame.drop(columns=series)

    def export(
        self,
        path: str | os.PathLike[str],
        format: str | None = None,
        *,
        steps: str | range | None = None,
        loop: str | None = None,
        source: Literal["calls", "samples", "sections", "memory"] | None = None,
    ) -> None:
        """Write it for a viewer, as `laptime export` does. By default the name gives the format.

        A profile from stats() has only its tree of sections, so it has no steps and no timeline.
        """
        if sys.platform != "linux":
            _core.warn("not exporting: that needs Linux. table() and to_dict() work here too")
            return
        from . import _reader

        if isinstance(steps, range):
            if steps.step != 1:
                raise ValueError("steps must be a range with no gaps")
            steps = f"{steps.start}:{steps.stop}"
        with _scratch_file() as scratch:
            if self._source is None:
                _write_as_calls(self.to_dict()["sections"], scratch.fileno())
            recording = self._recording(self._source) if self._source else _path_of(scratch)
            warnings = _reader.export(recording, os.fsencode(path), format, steps, loop, source)
        for warning in warnings.splitlines():
            _core.warn(warning)

    def postfix(self) -> str:
        """Short text for a progress bar: the step time and the largest sections.

        The shares cover the run so far.
        """
        return self._totals.render("postfix")

    def metrics(self) -> dict[str, float]:
        """For a logger: "laptime/train/forward/last_s", and the same with per_step_s and mean_s.

        In a loop, last_s is the time in the latest step, and per_step_s is its mean. mean_s is the
        mean of one call. The keys of other threads start with "laptime/[thread]/".
        """
        return self._totals.metrics()


def stats() -> Profile:
    """The totals so far. Safe while sections are open, and no slower as the run gets longer."""
    return Profile(_core.take_totals())


def load(path: str | os.PathLike[str]) -> Profile:
    """Read a recording, also of a job that is still running or was killed, or a file in the format
    of pstats, speedscope, pprof, collapsed stacks, Chrome's traces and profiles or Nsight Systems;
    or a folder of traces.

    Anything else is a ValueError. Damage to a recording is skipped, and the profile says so.
    """
    os.stat(path)
    if sys.platform != "linux":
        raise OSError(f"{os.fsdecode(path)} cannot be read here: that needs Linux")
    from . import _reader

    source = os.path.abspath(os.fsencode(path))
    try:
        return Profile(_core.totals_of(_reader.read_profile(source)), source)
    except LookupError:
        scratch = _scratch_file()
    try:
        if not _reader.import_file(os.fsencode(path), scratch.fileno()):
            from . import _nsight

            _nsight.convert(os.fsdecode(path), scratch.fileno())
    except BaseException:
        scratch.close()
        raise
    return Profile(_core.totals_of(_reader.read_profile(_path_of(scratch))), source, scratch)

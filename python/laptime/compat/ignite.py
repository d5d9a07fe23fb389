"""Stand-ins for ignite's two time profilers. What they time is also timed by laptime.

A wait for data belongs to the iteration that it feeds. Filtered handlers count when they run, so
EVENT_FILTER_THESHOLD_TIME has no effect. The second of two handlers with the same name is called
`name #2`. The index in min/index and max/index counts every iteration, including those in which no
handler ran. write_results works without pandas.
"""

from __future__ import annotations

import csv
import itertools
import math
import os
import statistics
from collections import OrderedDict, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch
from ignite.engine import Engine

from ..integrations.ignite import Run, event_name, listen

__all__ = ["BasicTimeProfiler", "HandlersTimeProfiler"]

_OF_RUN = ("STARTED", "COMPLETED")
_OF_EPOCH = ("EPOCH_STARTED", "EPOCH_COMPLETED")
_OF_BATCH = ("GET_BATCH_STARTED", "GET_BATCH_COMPLETED")
_OF_ITERATION = ("ITERATION_STARTED", "ITERATION_COMPLETED", *_OF_BATCH)
_EVENTS = (*_OF_EPOCH, *_OF_RUN, *_OF_ITERATION)


def _write_csv(path: str | os.PathLike[str], rows: Iterable[Sequence[object]]) -> None:
    with open(path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file, lineterminator="\n").writerows(rows)


def _figures(times: Mapping[int, float]) -> dict[str, Any]:
    """Summarises times, which are keyed by index. There must be at least one."""
    lowest, highest = min(times, key=times.__getitem__), max(times, key=times.__getitem__)
    return {
        "total": math.fsum(times.values()),
        "min/index": (times[lowest], lowest),
        "max/index": (times[highest], highest),
        "mean": statistics.fmean(times.values()),
        "std": statistics.stdev(times.values()) if len(times) > 1 else None,
    }


class _Profiler:
    def attach(self, engine: Engine) -> None:
        """Profile each later run of the engine. The results are those of the latest."""
        if not isinstance(engine, Engine):
            raise TypeError(f"Argument engine should be ignite.engine.Engine, not {type(engine)}")
        listen(engine, self)  # type: ignore[arg-type]


class BasicTimeProfiler(_Profiler):
    """Processing, dataflow, and each event's handlers together, for each iteration."""

    def __init__(self) -> None:
        self._state: Any = None
        self._names: dict[str, list[str]] = {event: [] for event in _EVENTS}
        self._times: defaultdict[str, dict[int, float]] = defaultdict(dict)
        self._epochs: dict[int, int] = {}  # each iteration's epoch, both counted from 0

    def _begin(self, run: Run) -> None:
        self._state = run.engine.state
        self._times.clear()
        self._epochs.clear()
        for event, names in run.handler_names().items():
            if event_name(event) in _EVENTS:
                self._names[event_name(event)] = names

    def _note_part(self, part: str, seconds: float) -> None:
        # The engine counts an iteration only once it has its batch.
        index = self._state.iteration - (part == "processing")
        self._times[part][index] = seconds
        self._epochs[index] = self._state.epoch - 1

    def _note_handler(self, event: Any, name: str, seconds: float) -> None:
        kind = event_name(event)
        if kind in _EVENTS:
            index = 0 if kind in _OF_RUN else self._state.epoch - 1
            if kind in _OF_ITERATION:
                index = self._state.iteration - (kind not in _OF_BATCH)
            self._times[kind][index] = self._times[kind].get(index, 0) + seconds

    def _stats(self, key: str) -> OrderedDict[str, Any]:
        times = self._times[key]
        if len(times) > 1:
            return OrderedDict(_figures(times))
        return OrderedDict(total=sum(times.values()) if times else "not yet triggered")

    def _series(self, key: str) -> Any:
        return torch.tensor([self._times[key].get(index, 0.0) for index in self._epochs])

    @property
    def processing_times(self) -> Any:
        return self._series("processing")

    @property
    def dataflow_times(self) -> Any:
        return self._series("data")

    def get_results(self) -> dict[str, dict[str, Any]]:
        total = torch.tensor(math.fsum(sum(self._times[event].values()) for event in _EVENTS))
        return OrderedDict(
            processing_stats=self._stats("processing"),
            dataflow_stats=self._stats("data"),
            event_handlers_stats={**{e: self._stats(e) for e in _EVENTS}, "total_time": total},
            event_handlers_names={f"{event}_names": names for event, names in self._names.items()},
        )

    def write_results(self, output_path: str | os.PathLike[str]) -> None:
        """A CSV file with a row for each iteration."""
        events = (*_OF_RUN, *_OF_EPOCH, *_OF_ITERATION)
        titles = ["epoch", "iteration", "processing_stats", "dataflow_stats"]
        rows: list[Sequence[object]] = [titles + [f"Event_{event}" for event in events]]
        for index, epoch in self._epochs.items():
            places = dict.fromkeys(_OF_RUN, 0) | dict.fromkeys(_OF_EPOCH, epoch)
            keys = ("processing", "data", *events)
            times = [self._times[key].get(places.get(key, index), 0.0) for key in keys]
            rows.append([epoch + 1.0, index + 1.0, *times])
        _write_csv(output_path, rows)

    @staticmethod
    def print_results(results: Mapping[str, Any]) -> str:
        def cell(value: Any) -> str:
            if isinstance(value, tuple):
                return f"{value[0]:.5f}/{value[1]}"
            return value if isinstance(value, str) else f"{value:.5f}"

        def line(stats: Mapping[str, Any]) -> str:
            return " | ".join(map(cell, stats.values()))

        rule = " " + "-" * 52
        handlers, names = results["event_handlers_stats"], results["event_handlers_names"]
        shown = (_OF_RUN[0], _OF_EPOCH[0], *_OF_ITERATION[:2], _OF_EPOCH[1], _OF_RUN[1])
        parts = [
            f"\n{rule}\n|{' Time profiling stats (in seconds):':<52}|\n{rule}\n"
            + "  |  ".join(("total", "min/index", "max/index", "mean", "std")),
            f"Processing function:\n{line(results['processing_stats'])}",
            f"Dataflow:\n{line(results['dataflow_stats'])}",
            f"Event handlers:\n{cell(handlers['total_time'])}",
            *(f"- Events.{e}: {names[e + '_names']}\n{line(handlers[e])}" for e in shown),
        ]
        text = "\n\n".join(parts) + "\n"
        print(text)
        return text


def _rounded(value: Any) -> Any:
    if isinstance(value, tuple):
        return round(value[0], 5), value[1]
    return "None" if value is None else round(value, 5)


def _row(name: str, event: str, times: Sequence[float]) -> list[Any]:
    if not times:
        return [name, event, "not triggered", ("None", "None"), ("None", "None"), "None", "None"]
    return [name, event, *map(_rounded, _figures(dict(enumerate(times))).values())]


class HandlersTimeProfiler(_Profiler):
    """Processing, dataflow, and each call of each handler, on custom events too."""

    # The original drops a filtered handler's calls below this. Here, those that ran all count.
    EVENT_FILTER_THESHOLD_TIME = 0.0001

    def __init__(self) -> None:
        self.dataflow_times: list[float] = []
        self.processing_times: list[float] = []
        self.event_handlers_times: dict[Any, dict[str, list[float]]] = {}

    def _begin(self, run: Run) -> None:
        self.dataflow_times, self.processing_times = [], []
        self.event_handlers_times = {
            event: {name: [] for name in names} for event, names in run.handler_names().items()
        }

    def _note_part(self, part: str, seconds: float) -> None:
        (self.dataflow_times if part == "data" else self.processing_times).append(seconds)

    def _note_handler(self, event: Any, name: str, seconds: float) -> None:
        self.event_handlers_times.setdefault(event, {}).setdefault(name, []).append(seconds)

    def _handlers(self) -> list[tuple[str, str, list[float]]]:
        return [
            (name, event_name(event), times)
            for event, handlers in self.event_handlers_times.items()
            for name, times in handlers.items()
        ]

    def get_results(self) -> list[list[Any]]:
        total = math.fsum(sum(times) for _, _, times in self._handlers())
        return [
            *itertools.starmap(_row, self._handlers()),
            ["Total", "", round(total, 5), "", "", "", ""],
            _row("Processing", "None", self.processing_times),
            _row("Dataflow", "None", self.dataflow_times),
        ]

    def write_results(self, output_path: str | os.PathLike[str]) -> None:
        """A CSV file with a column for each handler, and a row for each call."""
        columns = {"processing_stats": self.processing_times, "dataflow_stats": self.dataflow_times}
        columns |= {f"{name} ({event})": times for name, event, times in self._handlers()}
        rows = enumerate(itertools.zip_longest(*columns.values(), fillvalue=0.0), 1)
        _write_csv(output_path, [["#", *columns], *([float(n), *row] for n, row in rows)])

    @staticmethod
    def print_results(results: Sequence[Sequence[Any]]) -> None:
        widths = [max(len(row[i]) for row in results) + 4 for i in range(2)] + [14] * 5

        def line(cells: Sequence[Any]) -> str:
            texts = [f"{c[0]}/{c[1]}" if isinstance(c, tuple) else str(c) for c in cells]
            return "".join(
                f"{text:{'<' if i < 2 else '>'}{widths[i]}}  " for i, text in enumerate(texts)
            )

        rule = line(["-" * width for width in widths])
        titles = (
            "Handler",
            "Event Name",
            "Total(s)",
            "Min(s)/IDX",
            "Max(s)/IDX",
            "Mean(s)",
            "Std(s)",
        )
        *handlers, total = results[:-2]
        lines = ["", rule, line(titles), rule, *map(line, handlers), rule, line(total), rule]
        lines += [
            f"{name} took total {seconds}s [min/index: {low[0]}s/{low[1]}, "
            f"max/index: {high[0]}s/{high[1]}, mean: {mean}s, std: {std}s]"
            for name, _, seconds, low, high, mean, std in results[-2:]
        ]
        print("\n".join(lines) + "\n")

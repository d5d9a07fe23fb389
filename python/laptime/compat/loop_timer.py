"""A stand-in for clean_loop_timer. Its timers are also laptime's sections.

Its table leaves out timers that are still running, where the original raises an error. Its memory
grows with each call, which that of laptime.section does not.
"""

from __future__ import annotations

import functools
from collections import defaultdict
from contextvars import ContextVar
from time import perf_counter_ns
from typing import TYPE_CHECKING, Any

from .._core import section

if TYPE_CHECKING:
    from typing_extensions import Self

__all__ = ["LoopTimer", "SectionTimer", "get_loop_timer_instance"]

_running: ContextVar[tuple[SectionTimer, ...]] = ContextVar("running timers", default=())


class SectionTimer:
    """Times one stretch, as a context manager or with start() and stop()."""

    def __init__(self, section_name: str, print_timing: bool = False) -> None:
        self.section_name = section_name
        self.print_timing = print_timing
        self.start_time: int | None = None
        self.end_time: int | None = None

    def _leave_section(self) -> None:
        """Timers may overlap but sections must nest, so later sections stop and start again."""
        running = _running.get()
        if self in running:
            at = running.index(self)
            for timer in reversed(running[at:]):
                section(str(timer.section_name)).stop()
            for timer in running[at + 1 :]:
                section(str(timer.section_name)).start()
            _running.set(running[:at] + running[at + 1 :])

    def start(self) -> Self:
        self._leave_section()
        _running.set((*_running.get(), self))
        section(str(self.section_name)).start()
        self.start_time = perf_counter_ns()
        return self

    def stop(self) -> Self:
        self.end_time = perf_counter_ns()
        self._leave_section()
        return self

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *exception: object) -> None:
        self.stop()
        if self.print_timing:
            print(f"Time elapsed for '{self.section_name}' is {self.elapsed_time_ms} ms")

    @property
    def elapsed_time_ns(self) -> int:
        if self.start_time is None or self.end_time is None:
            missing = "started" if self.start_time is None else "stopped"
            raise ValueError(f"Timer has not been {missing} yet.")
        return self.end_time - self.start_time

    @property
    def elapsed_time_ms(self) -> float:
        return self.elapsed_time_ns / 1e6

    @property
    def elapsed_time_s(self) -> float:
        return self.elapsed_time_ns / 1e9


class LoopTimer:
    """Holds timers by name. Each LoopTimer has figures of its own."""

    def __init__(self) -> None:
        self.section_names_to_timers: defaultdict[str, list[SectionTimer]] = defaultdict(list)

    def reset_section_timers(self) -> None:
        self.section_names_to_timers = defaultdict(list)

    def add_section_timer(self, section_name: str) -> SectionTimer:
        timers = self.section_names_to_timers[section_name]
        timers.append(timer := SectionTimer(section_name))
        return timer

    def get_section_times_df(self) -> Any:
        """A row for each section. Timers that are still running are left out."""
        import pandas

        times = {
            name: finished
            for name, timers in self.section_names_to_timers.items()
            if (finished := [each.elapsed_time_ms for each in timers if each.end_time is not None])
        }
        frame = pandas.DataFrame({"Section": list(times)})
        for title, column in (
            ("Most Recent Time", [each[-1] for each in times.values()]),
            ("Sum Time", [sum(each) for each in times.values()]),
        ):
            frame[f"{title} (ms)"] = column
            frame[f"{title} (%)"] = frame[f"{title} (ms)"] / sum(column) * 100
        return frame

    def pretty_print_section_times(self, df: Any = None, n_decimal_places: int = 1) -> None:
        table = self.get_section_times_df() if df is None else df
        print(table.to_markdown(floatfmt=f".{n_decimal_places}f"))


@functools.cache
def get_loop_timer_instance() -> LoopTimer:
    """The process's shared LoopTimer."""
    return LoopTimer()

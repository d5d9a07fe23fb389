"""What recording costs the job, and how the recorder and the reader cope with long runs."""

import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import repeat
from pathlib import Path

import laptime
from python_sections import REPEATS, case, in_a_step
from results import Results, output_of

LAPTIME = Path(sys.executable).with_name("laptime")
PAIRS = 160

LONG_RUN = """
import time, laptime
for step in laptime.loop(range(20_000_000)):
    with laptime.section("work"):
        if step == 10_000_000:
            with laptime.section("planted"):
                time.sleep(0.2)
"""


def seconds_of(function, *arguments) -> float:
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def disk_bytes(run: Path) -> int:
    total = 0
    for entry in os.scandir(run) if run.exists() else ():
        try:
            total += entry.stat().st_size
        except FileNotFoundError:
            pass
    return total


def measure_pairs(
    measure, run: Path, pairs: int = PAIRS, **options
) -> tuple[list[float], list[float], int]:
    """Without and with a recorder, in turns, and which goes first takes turns too."""
    plain, recorded, lost = [], [], 0
    for pair in range(2 * pairs):
        if pair % 4 in (0, 3):
            plain.append(measure())
            continue
        with laptime.record(run, overwrite=True, **options):
            recorded.append(measure())
        lost += laptime.load(run).to_dict()["lost"]["events"]
    return plain, recorded, lost


def median_change(plain: list[float], recorded: list[float]) -> tuple[float, str]:
    """In percent. The median, since on a shared machine some pairs differ by tens either way."""
    pairs = zip(plain, recorded, strict=True)
    changes = sorted(100 * (after / before - 1) for before, after in pairs)
    outside = max(math.floor(len(changes) / 2 - 0.98 * math.sqrt(len(changes))), 1)
    return statistics.median(changes), f"{changes[outside - 1]:.1f} to {changes[-outside]:.1f}"


def section_cost(results: Results, run: Path) -> None:
    empty, sections = case("pass"), in_a_step(case('with laptime.section("a"): pass'))

    def measure() -> float:
        best = min(seconds_of(sections) for _ in range(15))
        return (best - min(seconds_of(empty) for _ in range(5))) / REPEATS * 1e9

    plain, recorded, _ = measure_pairs(measure, run)
    results.figure("a section, not recorded", min(plain), "ns")
    results.figure("a section, recorded", min(recorded), "ns")
    results.at_most("recorded / not recorded", min(recorded) / min(plain), 1.3)


def short_steps(results: Results, run: Path) -> None:
    items = 1000

    def steps(count: int = 2000) -> None:
        for _ in laptime.loop(range(count), "sim"):
            for name in ("a", "b", "c", "d"):
                with laptime.section(name):
                    sum(repeat(1, items))

    for _ in range(3):
        items = round(items * 0.1 / statistics.median(seconds_of(steps) for _ in range(9)))
    plain, recorded, lost = measure_pairs(lambda: seconds_of(steps), run)
    change, interval = median_change(plain, recorded)
    results.figure("a step with four sections", statistics.median(plain) / 2000 * 1e6, "µs")
    results.at_most(f"its slowdown (95%: {interval})", change, 3, "%")
    results.at_most("events lost", lost, 0, "")
    with laptime.record(run, overwrite=True):
        steps(50_000)
    results.at_most("bytes on disk per section or step", disk_bytes(run) / (50_000 * 6), 6, "B")


def report(run: Path, *options: object) -> tuple[dict, float, float]:
    """The document, the seconds that it took, and the peak megabytes."""
    start = time.perf_counter()
    command = [str(word) for word in (LAPTIME, "report", run, "--json", *options)]
    with (
        tempfile.TemporaryFile() as output,
        subprocess.Popen(command, stdout=output, stderr=subprocess.DEVNULL) as reader,
    ):
        peak = 0.0
        while reader.poll() is None:
            peak = max(peak, peak_megabytes(reader.pid))
            time.sleep(0.001)
        seconds = time.perf_counter() - start
        output.seek(0)
        return json.load(output), seconds, peak


def peak_megabytes(pid: int) -> float:
    try:
        lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    except OSError:
        return 0
    return sum(int(line.split()[1]) for line in lines if line.startswith("VmHWM")) / 1000


def reading(results: Results, run: Path) -> None:
    for steps in (1_000_000, 10_000_000):
        job = LONG_RUN.replace("20_000_000", str(steps))
        output_of(LAPTIME, "run", "-q", "-o", run, "--overwrite", sys.executable, "-c", job)
        document, whole_s, _ = report(run)
        _, one_step_s, peak = report(run, "--step", document["loops"][0]["max_step"])
        events = document["recording"]["events"]
        results.figure(f"report --step's memory, over {events / 1e6:.0f} million", peak, "MB")
    results.at_least("report, in millions of sections a second", events / whole_s / 1e6, 20, "")
    results.at_least("report --step, the same", events / one_step_s / 1e6, 20, "")


def long_run(results: Results, run: Path) -> None:
    command = [
        LAPTIME,
        "run",
        "-q",
        "-o",
        run,
        "--max-size",
        "16MB",
        sys.executable,
        "-c",
        LONG_RUN,
    ]
    largest = recorder_mb = 0
    with subprocess.Popen(command) as supervisor:
        children = Path(f"/proc/{supervisor.pid}/task/{supervisor.pid}/children")
        time.sleep(0.1)
        recorder = int(children.read_text().split()[1])
        while supervisor.poll() is None:
            largest = max(largest, disk_bytes(run))
            recorder_mb = max(recorder_mb, peak_megabytes(recorder))
            time.sleep(0.01)
    document = report(run)[0]
    calls = {row["path"][-1]: row["calls"] for row in document["sections"]}
    planted = {row["path"][-1]: row["calls"] for row in report(run, "--step", 10**7)[0]["sections"]}
    results.at_most("20 million steps: largest size seen", largest / 1e6, 16, "MB")
    results.at_most("the recorder's peak memory", recorder_mb, 64, "MB")
    results.at_most("calls missing from the totals", abs(20_000_000 - calls["work"]), 0, "")
    results.at_least("calls found in the planted step", sum(planted.values()), 4, "")
    results.figure("events lost", document["lost"]["events"] / 600_000, "%")


def run(results: Results) -> None:
    laptime.configure(report_at_exit=False)
    for part in (section_cost, short_steps, reading, long_run):
        with tempfile.TemporaryDirectory() as scratch:
            part(results, Path(scratch, "run"))

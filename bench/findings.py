"""Scores the findings on programs with planted faults, and on programs with none."""

import collections
import json
import os
import sys
import tempfile
from pathlib import Path

from planted import Fault, Program, faulty, work_rate
from results import Results, output_of

LAPTIME = Path(sys.executable).with_name("laptime")
FIRST_SEED = int(os.environ.get("SEED", "0"))
FAULTY_RUNS = 140
CLEAN_RUNS = 100


def record(directory: Path, name: str, text: str) -> Path:
    """A run that is there already is used again, so that rules can be tried on the same data."""
    script, run = directory / f"{name}.py", directory / f"{name}.lap"
    if not run.exists():
        script.write_text(text)
        output_of(LAPTIME, "run", "--quiet", "-o", run, script)
    return run


def findings_of(run: Path) -> list[dict]:
    return json.loads(output_of(LAPTIME, "report", "--json", run))["findings"]


def names(finding: dict, fault: Fault) -> bool:
    section = [name for name in finding["path"][1:] if name != "[gc]"]
    # Where only the planted function calls the shared helper, either one is the place.
    function = finding["caller"] if finding["function"] == "compute" else finding["function"]
    return (
        finding["kind"] == fault.kind
        and (fault.section is None or "/".join(section) == fault.section)
        and (fault.function is None or function == fault.function)
        and (fault.step is None or abs(finding["steps"][0] - fault.step) <= fault.slack)
        and (fault.period is None or finding["period"] == fault.period)
    )


def score_faulty(results: Results, directory: Path, rate: int) -> None:
    tries: collections.Counter[str] = collections.Counter()
    hits: collections.Counter[str] = collections.Counter()
    whole_runs = 0
    for seed in range(FIRST_SEED, FIRST_SEED + FAULTY_RUNS):
        program = faulty(seed, rate)
        first = findings_of(record(directory, f"faulty-{seed}", program.text()))[:3]
        missed = [f for f in program.faults if not any(names(each, f) for each in first)]
        tries.update(fault.kind for fault in program.faults)
        hits.update(fault.kind for fault in program.faults if fault not in missed)
        whole_runs += not missed
        for fault in missed:
            print(f"  seed {seed} missed {fault}", flush=True)
    for kind, count in tries.items():
        results.figure(f"{kind}: right kind, step and place, of {count}", hits[kind], "")
    label = f"all planted causes among the first three, in {FAULTY_RUNS} runs"
    results.at_least(label, 100 * whole_runs / FAULTY_RUNS, 95, "%")


def score_clean(results: Results, directory: Path, rate: int) -> None:
    false_patterns = silent = 0
    for seed in range(FIRST_SEED, FIRST_SEED + CLEAN_RUNS):
        found = findings_of(record(directory, f"clean-{seed}", Program(seed, rate).text()))
        false_patterns += any(finding["kind"] in ("periodic", "drift") for finding in found)
        silent += not found
        for finding in found:
            print(f"  clean seed {seed}: {finding['kind']}: {finding['text']}", flush=True)
    results.figure(f"no finding at all, in {CLEAN_RUNS} clean runs", 100 * silent / CLEAN_RUNS, "%")
    results.at_most("a false periodic or drift in those", 100 * false_patterns / CLEAN_RUNS, 2, "%")


def run(results: Results) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        directory = Path(os.environ.get("KEEP", scratch))
        directory.mkdir(exist_ok=True)
        rate = work_rate()
        score_faulty(results, directory, rate)
        score_clean(results, directory, rate)

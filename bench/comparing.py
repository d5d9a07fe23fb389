"""Scores `laptime compare` on identical programs, and on ones that are 20% slower."""

import json
import os
import tempfile
from pathlib import Path

from planted import Program, work_rate
from results import Results, output_of

from findings import FIRST_SEED, LAPTIME, record

PROGRAMS = 60
RUNS_A_SIDE = 3
STEADY = 0.04


def compare(before: list[Path], after: list[Path]) -> dict:
    return json.loads(output_of(LAPTIME, "compare", "--json", *before, "--to", *after))


def share(verdicts: list[str], *wanted: str) -> float:
    return 100 * sum(verdict in wanted for verdict in verdicts) / max(len(verdicts), 1)


def run(results: Results) -> None:
    identical, single, steady, unsteady = [], [], [], []
    rate = work_rate()
    with tempfile.TemporaryDirectory() as scratch:
        directory = Path(os.environ.get("KEEP", scratch))
        directory.mkdir(exist_ok=True)
        for seed in range(FIRST_SEED, FIRST_SEED + PROGRAMS):
            program = Program(seed, rate)
            program.steps = max(round(0.4 / program.step_s), 10)
            texts = {"base": program.text(), "same": program.text(), "slow": program.text(1.2)}
            runs: dict[str, list[Path]] = {side: [] for side in texts}
            for turn in range(RUNS_A_SIDE):
                for side, text in texts.items():
                    runs[side].append(record(directory, f"{side}-{seed}-{turn}", text))
            identical.append(compare(runs["base"], runs["same"])["verdict"])
            for before, after in zip(runs["base"], runs["same"], strict=True):
                single.append(compare([before], [after])["verdict"])
            slowed = compare(runs["base"], runs["slow"])
            (steady if slowed["run_deviation"] <= STEADY else unsteady).append(slowed["verdict"])
    for label, verdicts in (("three runs a side", identical), ("one run a side", single)):
        label = f"identical, called different, {label}, of {len(verdicts)}"
        results.at_most(label, share(verdicts, "faster", "slower"), 5, "%")
    label = f"20% slower, caught where runs vary by 4% or less, of {len(steady)}"
    results.at_least(label, share(steady, "slower"), 95, "%")
    for verdicts in (("slower",), ("unclear",), ("same", "faster")):
        label = f"called {' or '.join(verdicts)} where they vary more, of {len(unsteady)}"
        results.figure(label, share(unsteady, *verdicts), "%")

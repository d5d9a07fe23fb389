"""Runs Debian's LAMMPS or GROMACS on two ranks, and sets the report beside the program's own table.

A figure is a share of the time of the steps. The recordings stay in BUILD/trials, to be read.
"""

import json
import os
import re
import shutil
import statistics
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from recording import LAPTIME, median_change
from results import Results, output_of

PAIRS = 12
PERF = ["perf", "record", "-e", "cpu-clock"]  # the event that laptime samples
MPIRUN = [
    "mpirun.openmpi",
    "--allow-run-as-root",
    "--oversubscribe",
    "--mca",
    "pml",
    "ob1",
    "--mca",
    "btl",
    "self,vader",
    "--mca",
    "oob_tcp_if_include",
    "lo",
    "-n",
    "2",
]

MELT = """
lattice fcc 0.8442
region box block 0 16 0 16 0 16
create_box 1 box
create_atoms 1 box
mass 1 1.0
velocity all create 1.44 87287
pair_style lj/cut 2.5
pair_coeff 1 1 1.0 1.0
neigh_modify delay 0 every 20 check no
fix 1 all nve
run ${steps}
"""
WATER = {
    "topol.top": '#include "oplsaa.ff/forcefield.itp"\n#include "oplsaa.ff/spce.itp"\n'
    "[ system ]\nwater\n[ molecules ]\n",
    "grompp.mdp": "dt = 0.001\ncoulombtype = PME\nrcoulomb = 0.9\nrvdw = 0.9\ngen-vel = yes\n"
    "gen-seed = 1\ntcoupl = v-rescale\ntc-grps = system\ntau-t = 0.1\nref-t = 300\n",
}


def prepare_lammps() -> None:
    Path("in.melt").write_text(MELT)


def prepare_gromacs() -> None:
    for name, text in WATER.items():
        Path(name).write_text(text)
    for command in ("solvate -cs -box 4 -o conf.gro -p", "grompp -maxwarn 2"):
        subprocess.run(["gmx", *command.split()], check=True, capture_output=True)


def lammps_table() -> tuple[float, dict[str, float]]:
    log = Path("log.lammps").read_text()
    rows = re.findall(r"^(\w+) *\|.*\| *([\d.]+)$", log, re.M)
    return float(re.findall(r"Loop time of (\S+)", log)[0]), {name: float(x) for name, x in rows}


def gromacs_table() -> tuple[float, dict[str, float]]:
    log = Path("md.log").read_text()
    rows = re.findall(r"^ (\S.{18}) .* ([\d.]+) +[\d.]+ +([\d.]+)$", log, re.M)
    total_s = next(float(seconds) for name, seconds, _ in rows if name.strip() == "Total")
    return total_s, {name.strip(): float(share) for name, _, share in rows}


@dataclass(frozen=True)
class Simulator:
    prepare: Callable[[], None]
    command: str  # the number of steps follows
    steps: int
    table: Callable[[], tuple[float, dict[str, float]]]
    functions: dict[
        str, str
    ]  # for each row of its table, a pattern for the functions that it times


SIMULATORS = {
    "lammps": Simulator(
        prepare_lammps,
        "lmp -in in.melt -screen none -var steps",
        1000,
        lammps_table,
        {
            "Pair": "PairLJCut::compute",
            "Neigh": "Neighbor::build",
            "Comm": "CommBrick::(forward_comm|reverse_comm|exchange|borders)",
            "Modify": "Modify::(initial|final)_integrate|FixNVE::",
        },
    ),
    "gromacs": Simulator(
        prepare_gromacs,
        "gmx_mpi mdrun -ntomp 1 -notunepme -nobackup -noconfout -nsteps",
        1000,
        gromacs_table,
        {
            "Force": "dispatch(Nonbonded|Prune)Kernel|ListedForces::calculate",
            "PME mesh": "gmx_pme_do",
            "Neighbor search": "constructPairlist",
            "Constraints": "Constraints::apply",
        },
    ),
}


def run_with(tool: list[object], simulator: Simulator, steps: int) -> float:
    command = [*map(str, tool), *MPIRUN, *simulator.command.split(), str(steps)]
    subprocess.run(
        command, check=True, capture_output=True, env={**os.environ, "OMP_NUM_THREADS": "1"}
    )
    return simulator.table()[0]


def compare_shares(results: Results, simulator: Simulator) -> None:
    steps = 10 * simulator.steps
    run_with([LAPTIME, "run", "-o", "long.lap"], simulator, steps)
    (loop,) = json.loads(output_of(LAPTIME, "report", "long.lap", "--json"))["loops"]
    # GROMACS runs steps 0 to nsteps, which is one more than it is asked for.
    results.at_most("steps more or fewer than its own count", abs(loop["steps"] - steps), 1, "")
    output_of(
        LAPTIME,
        "export",
        "long.lap",
        "-o",
        "md.folded",
        "--steps",
        f"0:{steps}",
        "--thread",
        "main",
    )
    lines = [line.rsplit(" ", 1) for line in Path("md.folded").read_text().splitlines()]
    in_steps = [(stack, float(count)) for stack, count in lines]

    def share(pattern: str) -> float:
        own = sum(count for stack, count in in_steps if re.search(pattern, stack))
        return 100 * own / sum(count for _, count in in_steps)

    table = simulator.table()[1]
    for row, pattern in simulator.functions.items():
        label = f"{row}: {share(pattern):.1f}% against its own {table[row]:.1f}%"
        results.at_most(label, abs(share(pattern) - table[row]), 2, "pt")
    results.at_most("samples with no native stack", share("no native stack"), 2, "%")


def compare_speeds(results: Results, simulator: Simulator) -> None:
    tools = {"alone": [], "laptime": [LAPTIME, "run", "--overwrite", "-o", "short.lap", "--"]}
    if (
        shutil.which("perf")
        and subprocess.run([*PERF, "true"], capture_output=True).returncode == 0
    ):
        tools["perf record"] = [*PERF, "-F", 100, "--call-graph", "dwarf", "--"]
    times = {name: [] for name in tools}
    for turn in range(PAIRS):
        for name in list(tools)[:: 1 if turn % 2 else -1]:
            times[name].append(run_with(tools[name], simulator, simulator.steps))
    results.figure("a step", 1e3 * statistics.median(times["alone"]) / simulator.steps, "ms")
    for name in list(tools)[1:]:
        change, interval = median_change(times["alone"], times[name])
        label = f"slowdown with {name} (95%: {interval})"
        if name == "laptime":
            results.at_most(label, change, 2, "%")
        else:
            results.figure(label, change, "%")


def main() -> None:
    build, name = sys.argv[1:]
    directory = Path(build, "trials", name)
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir(parents=True)
    os.chdir(directory)
    print(name)
    results = Results()
    SIMULATORS[name].prepare()
    compare_shares(results, SIMULATORS[name])
    compare_speeds(results, SIMULATORS[name])


if __name__ == "__main__":
    main()

"""How close sampled times come to those that the job measures itself. Needs a quiet machine."""

import json
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

from recording import LAPTIME
from results import Results, output_of

SANDBOX = Path(__file__).parent.parent / "tests" / "sandbox.py"
NO_PERF = (sys.executable, SANDBOX, "deny", "perf_event_open")

# Each job prints the true seconds of some of its functions, as JSON.
PYTHON_PRELUDE = """
import collections, json, sys, threading, time
spent = collections.Counter()
def until(moment):
    while time.perf_counter() < moment: pass
def spin(seconds): until(time.perf_counter() + seconds)
def timed(function, *arguments):
    start = time.perf_counter()
    function(*arguments)
    spent[function.__name__] += time.perf_counter() - start
"""

SPLIT = """
    def a(): spin(0.06)
    def b(): spin(0.03)
    def c(): time.sleep(0.01)
    for _ in range(30): timed(a), timed(b), timed(c)
"""

IN_STEP = """
    def early(start): until(start + 0.005)
    def late(start): until(start + 0.01)
    start = time.perf_counter()
    for lap in range(1000):
        timed(early, start + lap / 100), timed(late, start + lap / 100)
"""

SHORT_THREADS = """
    def brief(): spin({seconds})
    for _ in range(round(3 / {seconds})):
        (thread := threading.Thread(target=timed, args=[brief])).start()
        thread.join()
"""

IDLE_THREADS = """
    def idle(): time.sleep(10)
    for _ in range(200): threading.Thread(target=timed, args=[idle]).start()
    for thread in threading.enumerate()[1:]: thread.join()
"""

RIVALS = """
    sys.setswitchinterval(0.05)
    threads = [threading.Thread(target=spin, args=[3]) for _ in range(2)]
    for thread in threads: thread.start()
    for thread in threads: thread.join()
"""

C_PRELUDE = r"""
    #include <stdio.h>
    #include <time.h>
    static double now(void) {
        struct timespec time;
        clock_gettime(CLOCK_MONOTONIC, &time);
        return time.tv_sec + time.tv_nsec / 1e9;
    }
    static void spin(double seconds) { for (double end = now() + seconds; now() < end;) {} }
    static void rest(long ns) { nanosleep(&(struct timespec){0, ns}, 0); }
    #define PHASE(name, work) static double name##_s; __attribute__((noinline)) void name(void) { \
        double start = now(); work; name##_s += now() - start; }
"""

NATIVE_SPLIT = r"""
    PHASE(a, spin(0.06)) PHASE(b, spin(0.03)) PHASE(c, rest(10000000))
    int main(void) {
        for (int i = 0; i < 50; i++) a(), b(), c();
        printf("{\"a\": %f, \"b\": %f, \"c\": %f}", a_s, b_s, c_s);
    }
"""

BURSTS = r"""
    PHASE(early, spin(0.0024)) PHASE(late, spin(0.0024))
    int main(void) {
        for (int i = 0; i < 800; i++) early(), late(), rest(4000000 + i * 7919 % 2000000);
        printf("{\"early\": %f, \"late\": %f}", early_s, late_s);
    }
"""

CALLS_OF_MILLISECONDS = """
    import ctypes
    library = ctypes.CDLL(sys.argv[0].replace("job.py", "library.so"))
    def caller(): library.burn()
    def neighbour(): sum(range(200_000))
    for _ in range(400): caller(), neighbour()
"""


def python_job(directory: Path, source: str) -> Path:
    script = directory / "job.py"
    script.write_text(PYTHON_PRELUDE + textwrap.dedent(source) + "print(json.dumps(spent))")
    return script


def compiled(output: Path, source: str, *flags: str) -> Path:
    command = ["cc", "-O2", "-xc", "-", "-o", output, *flags]
    subprocess.run(command, input=C_PRELUDE + source, text=True, check=True)
    return output


def sample(job: Path, *options: object, prefix: tuple = ()) -> tuple[dict, dict]:
    """The true seconds, and the report's rows, by function."""
    recording = job.with_name("run")
    printed = output_of(
        *prefix, LAPTIME, "run", "-q", "--overwrite", "-o", recording, *options, job
    )
    rows = json.loads(output_of(LAPTIME, "report", "--json", recording))["functions"]
    return json.loads(printed), {row["name"]: row for row in rows}


def largest_error(true: dict, rows: dict) -> float:
    """Of the functions' shares, in percentage points."""
    sampled_s = sum(rows[name]["total_s"] for name in true)
    return 100 * max(
        abs(rows[name]["total_s"] / sampled_s - true[name] / sum(true.values())) for name in true
    )


def percent_kept(true: dict, rows: dict) -> float:
    return 100 * sum(rows[name]["total_s"] for name in true) / sum(true.values())


def python_stacks(results: Results, directory: Path) -> None:
    error = largest_error(*sample(python_job(directory, SPLIT), "--rate", 200))
    results.at_most("error of a 60/30/10 split, at 200 Hz", error, 3, "pts")
    error = largest_error(*sample(python_job(directory, IN_STEP)))
    results.at_most("error of a loop in step with the rate", error, 5, "pts")
    for ms in (2, 0.3, 0.05):
        job = python_job(directory, SHORT_THREADS.format(seconds=ms / 1000))
        kept = percent_kept(*sample(job, "--rate", 300))
        results.at_least(f"time kept of threads that live {ms} ms, at 300 Hz", kept, 75, "%")
    kept = percent_kept(*sample(python_job(directory, IDLE_THREADS)))
    results.at_most("error in the time of 200 idle threads", abs(kept - 100), 20, "%")
    row = sample(python_job(directory, RIVALS))[1]["until"]
    error = abs(100 * row["gil_wait_s"] / row["self_s"] - 50)
    results.at_most("error in two busy threads' wait for the GIL", error, 10, "pts")


def native_stacks(results: Results, directory: Path) -> None:
    has_perf = "NO   --native --pid" not in output_of(LAPTIME, "doctor")
    for way, prefix in [("the timer", NO_PERF), *[("perf", ())] * has_perf]:
        job = compiled(directory / "split", NATIVE_SPLIT)
        error = largest_error(*sample(job, "--native", prefix=prefix))
        results.at_most(f"error of a native 60/30/10 split, with {way}", error, 10, "pts")
        job = compiled(directory / "bursts", BURSTS)
        error = largest_error(*sample(job, "--native", "--rate", 250, prefix=prefix))
        results.at_most(f"error within bursts of 5 ms, with {way}", error, 10, "pts")
    if not has_perf:
        results.skipped("native stacks with perf", "perf_event_open is not allowed here")
        return
    compiled(
        directory / "library.so", "void burn(void) { spin(0.004); }", "-shared", "-fPIC", "-O0"
    )
    sample(python_job(directory, CALLS_OF_MILLISECONDS), "--native", "--rate", 500)
    output_of(LAPTIME, "export", directory / "run", "-o", directory / "stacks.folded")
    lines = (directory / "stacks.folded").read_text().splitlines()
    in_call = [(line, int(line.split()[-1])) for line in lines if ";burn (" in line]
    share = sum(n for line, n in in_call if ";caller (" in line) / sum(n for _, n in in_call)
    results.at_least("a call of 4 ms under its own line, with perf", 100 * share, 85, "%")


def run(results: Results) -> None:
    for part in (python_stacks, native_stacks):
        with tempfile.TemporaryDirectory() as directory:
            part(results, Path(directory))

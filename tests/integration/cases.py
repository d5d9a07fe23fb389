"""Runs many small programs after one slow import, each in a forked process of its own.

A file of cases ends with `serve(globals())`. Its tests call `run_case`, through `server`.
"""

import contextlib
import gc
import json
import os
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path

from support import ROOT, job_environment


def serve(namespace):
    from laptime import _core

    for line in sys.stdin:
        with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryDirectory() as directory:
            child = os.fork()
            if child == 0:
                try:
                    os.dup2(output.fileno(), 1)
                    os.dup2(output.fileno(), 2)
                    os.chdir(directory)
                    gc.disable()
                    _core.advance_test_clock(0)
                    namespace[line.strip()]()
                except BaseException:
                    traceback.print_exc()
                    os._exit(1)
                sys.stdout.flush()
                os._exit(0)
            status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
            output.seek(0)
            print(json.dumps([status, output.read()]), flush=True)


def cases_in(name):
    lines = Path(__file__).with_name(name).read_text().splitlines()
    return [line[4:].partition("(")[0] for line in lines if line.startswith("def case_")]


@contextlib.contextmanager
def server(name, **variables):
    environment = job_environment(PYTHONPATH=str(ROOT / "tests"), OMP_NUM_THREADS="1", **variables)
    command = [sys.executable, Path(__file__).with_name(name)]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=environment) as process:
        yield process


def run_case(process, name):
    print(name, file=process.stdin, flush=True)
    status, output = json.loads(process.stdout.readline())
    assert status == 0, f"it ended with {status}: {output}"
    assert ("laptime: " in output) == name.endswith("_warns"), output

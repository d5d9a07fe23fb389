"""Long runs and many kills. `make stress` runs these; SOAK_MINUTES shortens the soak."""

import os
import random
import re
import signal
import time
from pathlib import Path

from support import LAPTIME, Job, check_sums, eventually, is_gone, loops, recorder_of, report, run

CHURN = Path(__file__).with_name("churn.py").read_text()
LIMIT = 8_000_000


def resident_mb(pid):
    return int(re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1e3


def test_memory_stays_flat(tmp_path):
    minutes = float(os.environ.get("SOAK_MINUTES", "30"))
    with Job(tmp_path, CHURN, "--max-size", str(LIMIT)) as job:
        pids = {"job": int(job.hear()), "recorder": recorder_of(job.run)}
        readings = []
        for _ in range(60):
            time.sleep(minutes)
            readings.append({name: resident_mb(pid) for name, pid in pids.items()})
        os.kill(pids["job"], signal.SIGKILL)
        job.finish()
    document = report(job.run)
    recording = document["recording"]
    print(f"\n{loops(document)['train']['steps']} steps, {recording['folded_processes']} workers")
    for name in pids:
        thirds = [max(each[name] for each in readings[at : at + 20]) for at in (0, 20, 40)]
        print(f"{name}: at most", ", ".join(f"{mb:.1f}" for mb in thirds), "MB in each third")
        assert thirds[2] < thirds[1] + 1
    check_sums(document)
    assert recording["thinned_events"] > 0
    assert sum(path.stat().st_size for path in job.run.iterdir()) <= LIMIT


def test_every_kill_leaves_a_readable_run(tmp_path):
    generator = random.Random(1)
    thinned = 0
    for number in range(200):
        (directory := tmp_path / str(number)).mkdir()
        victims = generator.choice([["job"], ["recorder", "job"], ["group"], ["recorder", "group"]])
        with Job(directory, CHURN, "--max-size", "100kB") as job:
            pids = {
                "job": int(job.hear()),
                "recorder": recorder_of(job.run),
                "group": -job.process.pid,
            }
            time.sleep(generator.uniform(0, 2))
            for victim in victims:
                os.kill(pids[victim], signal.SIGKILL)
            job.finish()
            eventually(lambda pid=pids["recorder"]: is_gone(pid))
        document = report(job.run)
        check_sums(document)
        assert document["recording"]["damaged_bytes"] == 0
        if "recorder" not in victims:
            assert document["end"]["state"] in ("killed", "unknown")
            steps = loops(document).get("train", {"steps": 0})["steps"]
            assert steps - (document["end"]["step"] or 0) in (0, 1)
        run(LAPTIME, "view", job.run, "--no-open")
        thinned += document["recording"]["thinned_events"] > 0
    assert thinned > 20

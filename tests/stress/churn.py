"""A loop whose workers and threads keep coming and going. It runs until it is killed."""

import itertools
import os
import threading
import time

import laptime


def work():
    for _ in laptime.loop(range(20), "work"):
        with laptime.section("decode"):
            time.sleep(0.001)


def fork_worker():
    if (pid := os.fork()) == 0:
        work()
        os._exit(0)
    return pid


print(os.getpid(), flush=True)
workers, threads = [], []
for step in laptime.loop(itertools.count(), "train"):
    with laptime.section("forward"):
        for layer in "abcdefgh":
            with laptime.section(layer):
                sum(range(500))
    laptime.counter("samples", step % 32)
    if step % 500 == 0:
        with laptime.section("replace"):
            for pid in workers:
                os.waitpid(pid, 0)
            for thread in threads:
                thread.join()
            workers = [fork_worker()]
            threads = [threading.Thread(target=work) for _ in range(2)]
            for thread in threads:
                thread.start()
    if step % 5000 == 0:
        laptime.stats()

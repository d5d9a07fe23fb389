"""Jobs whose steps stop. Each defines stop(), which its loop calls in step 20."""

START = """
import concurrent.futures, multiprocessing, os, queue, socket, subprocess, sys, threading, time
import laptime
fork = multiprocessing.get_context("fork")
first, second, never = threading.Lock(), threading.Lock(), threading.Event()
def start(function, *arguments):
    thread = threading.Thread(target=function, args=arguments, daemon=True)
    thread.start()
    return thread
def heartbeat():
    while True: time.sleep(0.2)
start(heartbeat)
def after(): pass
"""
LOOP = """
if __name__ == "__main__":
    for step in laptime.loop(range(21), "train"):
        time.sleep(0.01)
        if step == 20: print("stopping"); stop()
    after()
"""

# Each has its source, the function at fault, the diagnosis, and words of the text.
HUNG = {
    "locks in opposite orders": (
        """
both = threading.Barrier(2)
def forwards():
    with first: both.wait(); second.acquire()
def backwards():
    with second:
        both.wait()
        with first: pass
def stop(): start(forwards); start(backwards).join()
""",
        {"forwards", "backwards"},
        "deadlock",
        "waits for a thread to end in stop",
    ),
    "a lock between the loop and a thread": (
        """
both = threading.Barrier(2)
def log():
    with second: both.wait(); first.acquire()
def stop():
    with first: start(log); both.wait(); second.acquire()
""",
        {"log"},
        "deadlock",
        "The main thread waits for a lock in stop",
    ),
    "one lock that a third thread holds": (
        """
held = threading.Event()
def save():
    with first: held.set(); time.sleep(9999)
def log(): held.wait(); first.acquire()
def stop():
    start(log); start(save); held.wait()
    with first: pass
""",
        {"save"},
        None,
        "sleeps in save",
    ),
    "a lock held at a fork": (
        """
def read():
    with first: pass
def stop():
    first.acquire()
    worker = fork.Process(target=read)
    worker.start(); first.release(); worker.join()
""",
        {"read"},
        "lock_inherited",
        "waits for a worker process in stop",
    ),
    "a producer that failed": (
        """
items = queue.Queue()
def decode(): int("x")
def produce(): time.sleep(0.5); decode()
def stop(): start(produce); items.get()
""",
        {"stop"},
        "producer_gone",
        "in decode (job.py:",
    ),
    "a producer that returned": (
        """
items = queue.Queue()
def produce(): time.sleep(0.5)
def stop(): start(produce); items.get()
""",
        {"stop"},
        "producer_gone",
        "was last seen in produce",
    ),
    "a pool's worker that was killed": (
        """
def task(): time.sleep(1.5); os.kill(os.getpid(), 9)
def stop(): fork.Pool(1).apply(task)
""",
        {"task"},
        "producer_gone",
        "was last seen in task",
    ),
    "a server that does not answer": (
        """
near, far = socket.socketpair()
def download(): near.recv(1)
def stop(): concurrent.futures.ThreadPoolExecutor().submit(download).result()
""",
        {"download"},
        "stalled_io",
        "waits for I/O in download",
    ),
    "a loop over a flag": (
        """
class Loader: is_ready = False
def stop():
    while not Loader.is_ready: pass
""",
        {"stop"},
        None,
        "spins while it waits in stop",
    ),
    "a wait that spins": (
        """
def stop():
    while not never.is_set(): pass
""",
        {"stop"},
        None,
        "spins while it waits in stop",
    ),
}

HEALTHY = {
    "computing": """
def stop():
    while True: sum(range(999))
""",
    "counting": """
def stop():
    left = 10**15
    while left: left -= 1
""",
    "a worker that computes": """
def stop(): subprocess.run(["sh", "-c", "while :; do :; done"])
""",
    "a search in a worker": """
def draw(): return sum(range(99))
def is_free(cell): return sum(range(99)) < 0
def search():
    while not is_free(draw()): pass
def stop(): fork.Pool(1).apply(search)
""",
    "slow writing": """
def stop():
    with open(os.devnull, "wb", 0) as file:
        while True: file.write(bytes(100_000)); time.sleep(0.05)
""",
    "moving between functions": """
def fetch(): time.sleep(0.03)
def score(): time.sleep(0.03)
def stop():
    while True: fetch(); score()
""",
    "a prompt": "def stop(): input()",
    "resting after the loop": """
def stop(): pass
def after():
    while True: time.sleep(0.01)
""",
}


MPI_IN_C = """
#include <laptime.h>
#include <mpi.h>
#include <unistd.h>
int main(int count, char **words) {
    int rank, size, sum;
    MPI_Comm half;
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_split(MPI_COMM_WORLD, rank, 0, &half);
    for (int step = 0; step < 30; step++) {
        lap_step_begin("sim");
        if (rank == 0) MPI_Barrier(half);
        if (step == 20 && rank == 1) pause();
        MPI_Allreduce(&(int){1}, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        int ones[] = {1, 1}, places[] = {0, 1}, ranks[2];
        MPI_Gatherv(&rank, 1, MPI_INT, ranks, ones, places, MPI_INT, 0, MPI_COMM_WORLD);
        if (sum != 2 || (rank == 0 && ranks[1] != 1)) return 1;
        lap_step_end();
    }
}
"""
MPI_IN_PYTHON = """
import numpy as np, laptime
from mpi4py import MPI
world, value = MPI.COMM_WORLD, np.ones(1)
def save(): world.Barrier()
for step in laptime.loop(range(30), "sim"):
    if step == 20 and world.rank == 1: save()
    world.Allreduce(MPI.IN_PLACE, value)
"""
DDP = """
import os, sys, time, torch, torch.distributed as dist
rank = int(os.environ["RANK"])
dist.init_process_group("gloo", f"file://{sys.argv[1]}/store", rank=rank, world_size=2)
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 1))
alone = dist.new_group([0])
def wait_for_file():
    while not os.path.exists("never"): time.sleep(0.1)
for step, batch in enumerate(torch.utils.data.DataLoader(torch.ones(30, 2))):
    if rank == 0: dist.all_reduce(torch.ones(1), group=alone)
    loss = model(batch).sum()
    if step == 20 and rank == 1: wait_for_file()
    loss.backward()
    dist.all_reduce(loss.detach(), dist.ReduceOp.SUM, dist.group.WORLD)
"""

#include "analysis/waits.h"

#include "analysis/patterns.h"

static const double MIN_WORK = 0.15; /* of the window */
static const double STEADY = 0.9;    /* of the thread's samples */
static const double MIN_POLLING = 0.15;

#define COLLECTIVE_CALLS                                                                           \
    "torch/distributed/{distributed_c10d,rendezvous}.py:* "                                        \
    "torch._C._distributed_c10d.* mpi4py.*"

/* Waits are built on each other, as a queue is on a lock, so the first that fits is taken. */
static const struct {
    const char *phrase;
    const char *calls;
} kinds[] = {
    [WAIT_UNKNOWN] = {"is blocked", NULL},
    [WAIT_USER] = {"waits for the user",
                   "input {pdb,bdb,code,getpass,socketserver}.py:* matplotlib/*:{show,pause} "
                   "{debugpy,_pydevd_bundle,ipykernel}/*:* mujoco/viewer.py:*"},
    [WAIT_COLLECTIVE] = {"waits for the other ranks",
                         COLLECTIVE_CALLS " torch/nn/parallel/distributed.py:_sync*"},
    [WAIT_LOADER] = {"waits for a DataLoader worker",
                     "torch/utils/data/dataloader.py:{_get_data,_shutdown_workers}"},
    [WAIT_PROCESS] = {"waits for a worker process",
                      "multiprocessing/{pool,process}.py:{get,wait,next,join} "
                      "subprocess.py:{wait,communicate} posix.{waitpid,system} "
                      "{gymnasium,gym}/vector/async_vector_env.py:*_wait"},
    [WAIT_TASK] = {"waits for a task's result",
                   "concurrent/futures/*:{result,wait,as_completed,shutdown}"},
    [WAIT_THREAD] = {"waits for a thread to end", "threading.py:{join,_shutdown}"},
    [WAIT_ITEM] = {"waits for an item from an empty queue", QUEUE_GETS},
    [WAIT_ROOM] = {"waits for a queue to be emptied",
                   "{queue,multiprocessing/queues}.py:{put,join}"},
    [WAIT_EVENT] = {"waits for another thread's signal",
                    "{threading,multiprocessing/synchronize}.py:{wait,wait_for}"},
    [WAIT_LOCK] = {"waits for a lock",
                   "_thread.{lock,RLock}.{acquire,__enter__} _multiprocessing.SemLock.* "
                   "fcntl.{flock,lockf}"},
    [WAIT_IO] = {"waits for I/O",
                 "{socket,ssl,multiprocessing/connection}.py:* _socket.* socket.* {_io,io}.* "
                 "posix.{read,write,open,stat,fsync,listdir}"},
    [WAIT_SLEEP] = {"sleeps", "time.sleep"},
    [WAIT_SPIN] =
        {"spins while it waits", MARK_SPIN
         " threading.py:{is_set,is_alive} {queue,multiprocessing/queues}.py:{empty,qsize} "
         "concurrent/futures/_base.py:done multiprocessing/pool.py:ready"},
    [WAIT_GPU] = {"waits for the GPU", NULL},
};

const char *wait_phrase(enum wait_kind kind) { return kinds[kind].phrase; }

/* Only the frames beneath the user's code say what that code waits for. */
static uint32_t call_beneath_user(const struct folding *folding, const struct sample_key *key,
                                  const char *patterns) {
    const struct stacks *stacks = &folding->profile->sampled.stacks;
    uint32_t found = 0;
    for (uint32_t frame = stack_with_call(key); frame != folding->frames[key->stack].user;
         frame = stacks_frame(stacks, frame)->parent) {
        found =
            symbol_matches(stacks, stacks_frame(stacks, frame)->symbol, patterns) ? frame : found;
    }
    return found;
}

static bool is_in_mpi(const struct thread_wait *wait) {
    const struct collective *collective = &wait->process->collective;
    return collective->is_open && starts_with(collective->name, "MPI_") &&
           wait->thread->id == wait->process->pid;
}

static void classify(const struct folding *folding, struct thread_wait *wait) {
    wait->user = folding->frames[wait->key.stack].user;
    for (size_t kind = 0; kind < COUNT_OF(kinds) && !wait->call; kind++) {
        wait->call = call_beneath_user(folding, &wait->key, kinds[kind].calls);
        wait->kind = wait->call ? (enum wait_kind)kind : WAIT_UNKNOWN;
    }
    /* Nothing shows a call of MPI from native code, but the rank's own count does. */
    if (!wait->call && is_in_mpi(wait)) {
        wait->kind = WAIT_COLLECTIVE;
    }
    /* DistributedDataParallel reduces the gradients within the backward pass. */
    if (!wait->call && wait->process->rank != NO_RANK && wait->key.state == STATE_BLOCKED &&
        (wait->call = call_beneath_user(folding, &wait->key,
                                        "torch/{_tensor,autograd/__init__}.py:backward"))) {
        wait->kind = WAIT_COLLECTIVE;
    }
}

static uint32_t user_function(const struct folding *folding, uint32_t stack) {
    uint32_t user = folding->frames[stack].user;
    return user ? stacks_frame(&folding->profile->sampled.stacks, user)->symbol : 0;
}

struct shares {
    double commonest_s;
    double running_s;
    double in_place_s;
    double polling_s;
    double collective_s;
};

static bool has_function(const struct stacks *stacks, uint32_t stack, uint32_t symbol) {
    bool has = false;
    EACH_FRAME (frame, stacks, stack) {
        has |= stacks_frame(stacks, frame)->symbol == symbol;
    }
    return has;
}

static uint32_t lasting_frame(const struct folding *folding, const struct thread_wait *wait) {
    const struct stall *stall = &folding->profile->stall;
    const struct stacks *stacks = &folding->profile->sampled.stacks;
    uint32_t frame = wait->user;
    for (; frame; frame = folding->frames[stacks_frame(stacks, frame)->parent].user) {
        double within_s = 0;
        ARRAY_EACH (sum, stall->sums.rows) {
            bool counts = &stall->threads.items[sum->key.process] == wait->thread &&
                          has_function(stacks, sum->key.stack, stacks_frame(stacks, frame)->symbol);
            within_s += counts ? seconds_of((double)sum->ns) : 0;
        }
        if (within_s >= STEADY * wait->thread->seen_s) {
            break;
        }
    }
    return frame;
}

static void judge(const struct folding *folding, struct thread_wait *wait,
                  const struct shares *shares) {
    const struct stall *stall = &folding->profile->stall;
    double seen_s = wait->thread->seen_s;
    wait->is_steady = seen_s > 0 && shares->in_place_s >= STEADY * seen_s;
    bool polls = wait->is_steady && shares->polling_s >= MIN_POLLING * seen_s;
    /* A job that keeps its GPU busy also spends its time there, but in waits that end. */
    uint32_t section = wait->thread->last.key.section;
    bool awaits_gpu =
        wait->is_steady && wait->process->gpu_waits == 0 && section &&
        strcmp(frame_name(&folding->profile->sampled.stacks, section), GPU_WAIT_NAME) == 0;
    bool spins = polls || awaits_gpu || (wait->is_steady && is_in_mpi(wait)) ||
                 (seen_s > 0 && shares->collective_s >= STEADY * seen_s);
    wait->kind = awaits_gpu ? WAIT_GPU : polls ? WAIT_SPIN : wait->kind;
    wait->is_working =
        wait->thread->changes_step ||
        (!spins && fmax(shares->running_s, wait->thread->cpu_s) >= MIN_WORK * stall->window_s);
    wait->lasting = wait->is_working ? lasting_frame(folding, wait) : wait->user;
}

struct thread_wait *waits_of(const struct folding *folding) {
    const struct stall *stall = &folding->profile->stall;
    struct thread_wait *waits = calloc(stall->threads.count + 1, sizeof *waits);
    struct shares *shares = calloc(stall->threads.count + 1, sizeof *shares);
    if (!waits || !shares) {
        free(waits);
        free(shares);
        return NULL;
    }
    for (size_t i = 0; i < stall->threads.count; i++) {
        const struct stalled_thread *thread = &stall->threads.items[i];
        waits[i] = (struct thread_wait){thread, &stall->processes.items[thread->process],
                                        .key = thread->last.key};
    }
    ARRAY_EACH (sum, stall->sums.rows) {
        double seconds = seconds_of((double)sum->ns);
        if (seconds > shares[sum->key.process].commonest_s) {
            shares[sum->key.process].commonest_s = seconds;
            waits[sum->key.process].key = sum->key;
        }
    }
    ARRAY_EACH (sum, stall->sums.rows) {
        struct shares *own = &shares[sum->key.process];
        double seconds = seconds_of((double)sum->ns);
        bool is_running = sum->key.state == STATE_RUNNING;
        own->running_s += seconds * is_running;
        own->in_place_s += seconds * (user_function(folding, sum->key.stack) ==
                                      user_function(folding, waits[sum->key.process].key.stack));
        own->polling_s +=
            seconds * (is_running && call_beneath_user(folding, &sum->key, kinds[WAIT_SPIN].calls));
        own->collective_s += seconds * !!call_beneath_user(folding, &sum->key, COLLECTIVE_CALLS);
    }
    for (size_t i = 0; i < stall->threads.count; i++) {
        classify(folding, &waits[i]);
        judge(folding, &waits[i], &shares[i]);
    }
    free(shares);
    return waits;
}

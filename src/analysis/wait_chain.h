/* Follows a stalled job's wait from the thread that takes the steps to the one that holds it up,
 * across ranks, workers and threads.
 *
 * Ownership: a chain points into the waits. Threading: only reads the profile. Failure: none.
 */
#pragma once

#include "analysis/waits.h"

/* Each but `loop` may be NULL. */
struct wait_chain {
    const struct thread_wait
        *peer; /* a rank that waits for the one of `loop`, or for one that is gone */
    const struct thread_wait *loop;  /* the main thread that the chain goes through */
    const struct thread_wait *stuck; /* the thread or worker that it waits for */
    const struct thread_wait
        *also_stuck;                /* another of that process, which waits for a lock elsewhere */
    const struct thread_wait *gone; /* a rank, worker or thread that it waits for in vain */
    bool ranks_agree;               /* all of them wait at the same place, in the same step */
};

/* Returns false if the job is not hung: something in it works, or it only rests. */
bool follow_waits(const struct folding *folding, const struct thread_wait *waits,
                  struct wait_chain *chain);

/* For a job that is not hung. Sets `loop`, and `stuck` to the thread or worker that computes for
 * it unless that is `loop` itself. Returns false if nothing computes in the user's code. */
bool find_busy_thread(const struct folding *folding, const struct thread_wait *waits,
                      struct wait_chain *chain);

bool has_sampled_rank(const struct stall *stall);

struct rank_wait {
    const struct stalled_process *waiting;
    const struct stalled_process *late;
};

/* Does the same with no stacks, from the collectives that each rank has entered. */
bool follow_counts(const struct stall *stall, struct rank_wait *ranks);

static inline bool is_main_thread(const struct thread_wait *wait) {
    return wait->thread->id == wait->process->pid;
}

/* NCCL's collectives run on the GPU, so a rank waits for them where it next needs a result. */
static inline bool may_await_ranks(const struct thread_wait *wait) {
    return wait->kind == WAIT_COLLECTIVE ||
           (wait->kind == WAIT_GPU && wait->process->rank != NO_RANK);
}

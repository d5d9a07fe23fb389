/* What each thread of a stalled job is waiting for, if anything.
 *
 * Ownership: the caller frees the array. Threading: only reads the profile.
 * Failure: NULL when memory runs out.
 */
#pragma once

#include "analysis/hot_places.h"

enum wait_kind {
    WAIT_UNKNOWN,
    WAIT_USER, /* for a person, as at a prompt */
    WAIT_COLLECTIVE,
    WAIT_LOADER,
    WAIT_PROCESS,
    WAIT_TASK,
    WAIT_THREAD,
    WAIT_ITEM,
    WAIT_ROOM,
    WAIT_EVENT,
    WAIT_LOCK,
    WAIT_IO,
    WAIT_SLEEP,
    WAIT_SPIN,
    WAIT_GPU,
};

struct thread_wait {
    const struct stalled_thread *thread;
    const struct stalled_process *process;
    enum wait_kind kind;
    struct sample_key key; /* its commonest sample in the window, or else its last one */
    uint32_t user;         /* the innermost frame of the user's code there, or 0 */
    uint32_t call;         /* the frame by which it enters the wait, or 0 */
    uint32_t lasting;      /* the innermost of the user's frames that it stayed within, or 0 */
    bool is_working;
    bool is_steady; /* it was sampled in the window, and stayed in one function */
};

/* One for each of the stall's threads, in their order. */
struct thread_wait *waits_of(const struct folding *folding);

/* Such as "waits for a lock". */
const char *wait_phrase(enum wait_kind kind);

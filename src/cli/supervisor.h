/* Stands in for the job while it runs: forwards signals to it, and exits as it did.
 *
 * In a shell this process leads a process group, so the job leads one too, but never the
 * session. SIGKILL reaches the job at once. SIGSTOP to this process alone cannot be passed on,
 * and a signal to just this process and the job arrives twice, since no witness sees it.
 *
 * Ownership: the process's signal state, and its terminal. Threading: main thread. Failure: none.
 */
#pragma once

#include <stdbool.h>

#include "cli/hang_watch.h"
#include "cli/witness.h"

/* Blocks signals until supervise handles them. Call it before any fork. A process that will not
 * call supervise passes false, which leaves stop signals and SIGCONT alone. */
void supervisor_hold_signals(bool with_job_control);

/* Restores the original signal state. The job calls it before its exec. */
void supervisor_restore_signals(void);

struct supervised {
    pid_t job;
    pid_t recorder; /* 0 once it has been reaped */
    int control;    /* a socket to the recorder */
    int warnings;   /* a pipe from the recorder */
    struct witnesses witnesses;
    struct hang_watch hangs;
    bool recorder_failed;
    bool has_warned;
};

/* Call it before the job's exec. If this process leads a process group, the job gets a group of its
 * own, and the terminal. */
void supervisor_place_job(struct supervised *children);

/* Closes the descriptors that it does not need, waits for the job, and returns its wait status. */
int supervise(struct supervised *children);

/* Warns if the recorder has stopped or died, and reaps it if it has ended. */
void check_recorder(struct supervised *children, bool waits_for_end);

/* Returns the job's exit status, or kills this process with the signal that killed the job. */
int end_like(int wait_status);

/* Opens /proc/PID/mem for the recorder: Yama allows that to an ancestor of the job, which the
 * recorder is not. It also passes news of stalls to `hangs`, which may be NULL. It does not block.
 * Returns false once the recorder has disconnected. */
bool serve_recorder(int control, struct hang_watch *hangs);

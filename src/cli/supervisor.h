/* Standing in for the job while it runs: passing signals on, and ending as it ended.
 *
 * Ownership: the process's signal state, and its terminal. Threading: main thread. Failure: none.
 */
#ifndef LAPTIME_CLI_SUPERVISOR_H
#define LAPTIME_CLI_SUPERVISOR_H

#include <stdbool.h>

#include "cli/witness.h"

/* Before any fork. Signals then wait until supervise. Those of job control are held only for a
 * process that is to supervise. */
void supervisor_hold_signals(bool with_job_control);

/* In the job before its exec, and here after it ends: signals are as they were at the start. */
void supervisor_restore_signals(void);

struct supervised {
    pid_t job;
    pid_t recorder; /* or 0, once it has been collected */
    int control;    /* to the recorder */
    int warnings;   /* from it */
    struct witnesses witnesses;
    bool recorder_failed;
    bool has_warned;
};

/* Before the job's exec. If this process leads a group, the job gets one to lead, and the
 * terminal. */
void supervisor_place_job(struct supervised *children);

/* Closes all descriptors but its own, and returns the job's wait status. */
int supervise(struct supervised *children);

/* Takes the news of a recorder that has stopped or ended. */
void check_recorder(struct supervised *children, bool waits_for_end);

/* Returns the exit status, or dies of the same signal. */
int end_like(int wait_status);

#endif

/* The recorder: a process of its own, which drains a job's probes into a run's directory.
 *
 * Files are not synced, so a crash of the machine loses what the kernel had not yet written. A
 * recorder that is stopped or falls behind loses events, and counts them. The totals stay exact,
 * and so do the times within each loop's 8 slowest steps, since the job keeps those itself. If
 * hundreds of processes come and go meanwhile, their steps are lost, and the report says so.
 *
 * If the recorder is stuck, as on a file server that hangs, the job starts within 2 s, or 10 s
 * if it starts the recorder itself. At exit the recorder is waited for until it has done nothing
 * for 2 s, and at most for 10 s. It may finish later.
 *
 * Ownership: the options, and the strings in them, must outlive it. recorder_run frees it.
 * Threading: one thread. Failure: the recording ends with one warning; the job is never held up.
 */
#pragma once

#include "collect/recorder/options.h"

/* Creates the first segment. Returns NULL on failure, with the cause in `error`. */
struct recorder *recorder_open(const struct recorder_options *options, struct buffer *error);

/* Records until the job ends or stops the recording. If the job outlives the command, it says so
 * through `control`, and closes stderr. Returns false if the recording failed. */
bool recorder_run(struct recorder *recorder);

/* Leaves the job's session, pipes and cores, keeping only the descriptors listed up to a -1. */
void recorder_detach(const int *kept);

/* Closes all but the listed descriptors, so that it does not hold the job's pipes open. Standard
 * descriptors are redirected to /dev/null instead. */
void close_descriptors_except(const int *kept);

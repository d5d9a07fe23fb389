/* Numbers that the user hands in: durations measured elsewhere, and counters.
 *
 * A duration makes no sense if it is negative or not finite. A counter's value that is not finite
 * still becomes its `last`.
 *
 * Ownership: nothing is kept but the names. Threading: acts on the calling thread's running stack.
 * Failure: a number that makes no sense warns once and is left out, since it may come from the
 *   job's data and must not stop the job.
 */
#pragma once

#include "job/probe/names.h"

/* Longer paths are cut here, because all deeper levels would go to the same [other]. */
enum { MAX_ADDED_PATH = DEPTH_LIMIT + 1 };

void duration_add(const lap_name *const *names, size_t count, double seconds);

enum { MAX_DURATIONS = 32 };

struct duration {
    const lap_name *name;
    size_t parent; /* the index of an earlier duration that contains it, or SIZE_MAX */
    double seconds;
};

/* Adds a tree of at most MAX_DURATIONS durations. Those that are zero are left out. */
void durations_add(const struct duration *durations, size_t count);

void counter_add(const lap_name *name, double value);

/* These two add a value that the finder has kept since the time `now`, in ticks. */
struct thread;
void duration_add_at(struct thread *thread, const lap_name *const *names, size_t count,
                     double seconds, uint64_t now);
void counter_add_at(struct thread *thread, const lap_name *name, double value, uint64_t now);

/* Compiled functions whose calls only launch their work, as JAX's do.
 *
 * The first function to be launched three times sets the pace: each of its launches begins a step.
 * Another that is launched three times within one step takes over. Until then its launches wait in
 * the journal, so that the new loop has all of its steps.
 *
 * If each launch lies in a section of the user's, the first few iterations are left out. A wait for
 * a result is the section [jax wait], beneath the function that was launched most often since the
 * previous wait. It includes any operations outside jit that came in between.
 *
 * Ownership: only names are kept. Threading: acts on the calling thread's running stack.
 * Failure: as in found.h.
 */
#pragma once

#include "job/autoloop/finder.h"

struct launch {
    const lap_name *name;
    const lap_name *loop; /* what the loop is called if this function sets the pace */
    enum work work;       /* for a loop that something else makes */
};

/* Begins the function's section, which found_end ends if this returns true. */
bool launch_begin(const struct launch *launch);

/* Returns the function that a wait for a result is most likely for, or NULL if none is running. */
const lap_name *launch_awaited(void);

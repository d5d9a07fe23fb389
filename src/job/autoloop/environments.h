/* Calls of an environment in reinforcement learning. Each step of the outermost one ends a step of
 * the loop `rollout`, and whatever it simulates or infers is only a part of that.
 *
 * A rollout's step includes the work that leads up to the call. A vector takes one step for all its
 * environments, and has that many items. A reset is timed also where a vector calls it inside its
 * step. A vector's workers have the sections `environment` and `reset`, and no loop.
 *
 * Ownership: only names are kept. Threading: acts on the calling thread's running stack.
 * Failure: as in found.h.
 */
#pragma once

#include "job/autoloop/finder.h"

/* Only for the outermost call. `items` is the number of environments, or 0 if the call failed. */
void environment_begin(struct environment_call *call);
void environment_end(const struct environment_call *call, uint64_t items);

/* Finds the rank that the others wait for, in a loop that balance.h could not replay. In a
 * synchronous job every rank's step takes equally long, so the straggler has more time in one
 * section, and that much less where the others wait.
 *
 * If half of the ranks differ from the other half, and their stacks do not show which half
 * waits, no rank is blamed.
 *
 * Ownership: results belong to the profile. Threading: one thread per profile.
 * Failure: false when memory runs out.
 */
#pragma once

#include "model/profile.h"

/* Sets each loop's straggler, once the profile has its samples. */
bool find_stragglers(struct profile *profile);

/* Whether time lost in `late` is more likely the cause of time lost in `waiting` than the reverse.
 */
bool is_waited_for(const struct profile *profile, uint32_t late, uint32_t waiting);

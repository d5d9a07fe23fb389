/* How evenly the ranks share their work, going by their time in MPI and torch.distributed.
 *
 * The last rank to reach a call waits for no other, so the shortest time that any rank spends in it
 * is what moving the data takes. The rest is waiting. Ranks are matched by step number.
 *
 * The saving is found by replaying the steps with each section's work shared evenly among the
 * ranks. A step's calls are matched by their order (matched_calls.h), or else by the clock
 * (timed_calls.h).
 *
 * Ownership: results belong to the profile. Threading: one thread per recording.
 * Failure: a failed allocation sets the recording's `out_of_memory`.
 */
#pragma once

#include "model/profile.h"
#include "model/selection.h"

/* Sets the balance of each loop that has such sections, with its straggler if it has one. */
void find_balance(struct profile *profile, struct recording *recording,
                  const struct selection *selection);

/* Where a found step ends, if no next step follows to show it.
 *
 * An iterator may be kept alive long after its loop is over, and an evaluation just stops. So such
 * a step is given the loop's usual tail, which is the untracked time after a step's last found
 * section, unless its measured length is at most twice what that gives.
 *
 * The rest of its time lies between steps or after the loop. A section of the user's that runs
 * there is listed under the loop, but is in no step.
 *
 * Ownership: nothing is kept. Threading: the step's own thread only. Failure: none.
 */
#pragma once

#include "job/probe/state.h"

/* Call before a found section, other than a backward pass or an update. If it begins long after the
 * open step's training, the step is marked as overdue, since its loop may be over. */
void step_before_section(struct thread *thread, uint64_t now);

/* Call when a found section of the step has ended. `step` may be NULL. */
void step_note_activity(struct step *step, uint64_t now);

/* Call when the next step begins, to record this step's tail as one of the loop's usual tails. */
void step_note_tail(struct thread *thread, struct step *step, uint64_t now);

/* Like step_note_tail, but also confirms that the step lasted until now. */
void step_note_successor(struct thread *thread, struct step *step, uint64_t now);

/* Returns the end of an open-ended step, which is at most `now`, and removes the sections that ran
 * after it from the step's parts. Their events keep the step's number. The step must be on top. */
uint64_t last_step_trim(struct thread *thread, struct step *step, uint64_t now);

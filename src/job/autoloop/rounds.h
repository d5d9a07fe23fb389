/* The rounds of reinforcement learning. Each is a step of the loop `train`, and holds the loop
 * `rollout` and then the section `update`. An evaluation's steps are the loop `eval` in it.
 *
 * A forward pass may be the policy's or the update's, and only the next environment step or
 * backward pass tells which. So whatever comes between those waits in the journal, with the user's
 * own sections and values. The recorder holds back the samples of that time in the same way.
 *
 * A phase is guessed only for what cannot wait: a timed generator, more calls than the
 * journal has room for, and the work and sections of a GPU mode. A wrongly guessed update adds no
 * round.
 *
 * A user's section that spans several steps or phases is split among them, as a generator's is.
 *
 * Rounds begin only if the job has made an optimizer, and only outside the user's sections. An
 * agent that updates after every step, as SAC does, has rounds of one step. A last rollout with no
 * update after it is listed under `train`, but is not counted as a round.
 *
 * Steps are an evaluation if they run beneath a function that is named as one (see
 * job/cpython/evaluators.c), or if they are in a second environment that another line steps, in a
 * job whose latest rollouts have stepped only one. If an update follows such steps with no rollout
 * in its round, they were training after all, and no more evaluations are looked for.
 *
 * Ownership: part of a thread's finder. Threading: that thread only. Failure: as in finder.h.
 */
#pragma once

#include "job/autoloop/finder.h"

/* Call before an environment steps or resets. Only a step can begin the first round. The other
 * functions do nothing until one has. */
void rounds_enter_environment(struct thread *thread, const struct environment_call *call);

/* Call before a backward pass or an optimizer's step. */
void rounds_enter_update(struct thread *thread);

/* Returns true if the user's call now waits in the journal. */
bool rounds_keep(struct thread *thread, const struct user_call *call);

/* Empties the journal into the likelier phase, before something that cannot wait there. `section`
 * may be NULL. */
void rounds_guess(struct thread *thread, const lap_name *section);

/* Counts a finished step of the environment, before its section ends. */
void rounds_count_step(struct thread *thread, struct items items);

/* Counts an optimizer's update, after its section has ended. */
void rounds_count_update(struct thread *thread);

/* Call when any section has ended. Ends the rollout's step if it is due, and starts the journal. */
void rounds_after_section(struct thread *thread);

/* Ends the last round where its last known work ended. */
void rounds_end(struct thread *thread);

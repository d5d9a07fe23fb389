/* Evaluations that no loader feeds, told apart from the inference that training steps do. A job
 * that only infers is one long evaluation.
 * docs/architecture.md has the rules.
 *
 * A forward pass that does not train may begin an evaluation, or be a teacher's pass at the start
 * of the next training step. One that the loop does not usually make is held back until later
 * events show which it is, and is then replayed with its original times.
 *
 * In a process that never trains, every pass is a step of `eval`, on any thread, once a model has
 * made nine.
 *
 * Ownership: part of a thread's finder. A model's address is never dereferenced.
 * Threading: that thread only. Failure: as in finder.h.
 */
#pragma once

#include "job/autoloop/finder.h"

/* Returns true if the pass is held back. Otherwise it makes sure that the pass's step is open. */
bool evaluation_holds(struct thread *thread, const struct forward_pass *pass);

/* Returns true if the section `name` that is ending is a held pass. */
bool evaluation_end_pass(struct thread *thread, const lap_name *name, uint64_t now);

/* Call before any found section other than a forward pass. */
void evaluation_before_work(struct thread *thread, enum work work);

/* Call before a user's section begins, or with a NULL name before one ends or a value is added. */
void evaluation_before_section(struct thread *thread, const lap_name *name);

/* Call when no more passes can follow, because a loader is asked for a batch or the job ends. */
void evaluation_end(struct thread *thread);

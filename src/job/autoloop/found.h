/* Steps and sections that an integration finds in a job, from what its frameworks do.
 * docs/frameworks.md says which source of steps comes first.
 *
 * Each source's rules are in its own header: feeds.h for loaders and frameworks, boundaries.h for
 * optimizers and simulators, rounds.h for reinforcement learning, and launches.h for JAX.
 * evaluation.h and validation.h tell an evaluation from training, and last_step.h ends a loop.
 *
 * A loop is `train` if its first step has a backward pass, or a forward pass in training mode with
 * gradients. An evaluation that follows a step's backward pass ends that step. After the user's
 * first step no loop is found in the process, and a section that the user has named is not counted
 * twice.
 *
 * Ownership: only names are kept. Threading: acts on the calling thread's running stack.
 * Failure: on allocation failure nothing is found. An unmatched end is silently ignored.
 */
#pragma once

#include "job/autoloop/finder.h"

enum occasion { AT_EPOCH_END, AT_RECORDING_END, AT_EXIT };

/* Ends the open step, or drops it if it had only begun. A framework's step ends only at exit, and
 * a loader's goes on after a recording. */
void found_end_steps(enum occasion occasion);

/* Begins a section. Returns false, and does nothing, if one of that name is open in this step. */
bool found_begin(const lap_name *name, enum work work);
void found_end(const lap_name *name, enum ending ending);

/* Like found_begin, for a forward pass. Returns the name to end it with, or NULL. */
const lap_name *found_begin_forward(const struct forward_pass *pass);

/* Returns true if it takes the collection, which found_end must then end. */
bool found_begin_collection(const lap_name *name, bool is_in_step);

/* Returns true while adding a duration would force the name of a loop to be guessed. */
bool found_is_deferred(void);

/* These report an optimizer's update or a simulator's step. Without a feed, each ends a step. */
void found_update(void);
void found_hidden_update(void); /* a backward pass stands in for a compiled optimizer's update */
void found_advance(double simulated_s, bool ends_step); /* a controller's substeps end none */

/* Brackets a call that simulates a batch of trajectories. It is a step, unless found_advance ends
 * one before the next such call, as in a planner. */
bool found_begin_batch(const lap_name *name);
void found_end_batch(const lap_name *name, uint64_t items, double simulated_s);

void found_note_optimizer(void);

/* Counts items for the innermost step, which may still be in the journal. Items outside any step
 * are ignored. `items` in docs/report.schema.json has the rules. */
void items_add(struct items items);

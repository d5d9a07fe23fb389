/* Loops without a feed, whose steps end at a boundary: an optimizer's update, or a step of a
 * simulator or an environment.
 *
 * The first step lacks what came before its first forward pass or mj_step. If that call lies in a
 * section of the user's, the first iteration is left out. Work after the last step is in no step.
 * Work between two epochs belongs to the next step, unless an evaluation comes between them.
 *
 * Ownership: nothing is kept. Threading: the given thread only. Failure: as in finder.h.
 */
#pragma once

#include "job/autoloop/finder.h"

/* Opens a step, or switches loops, if this work belongs to such a loop. */
void boundary_note_work(struct thread *thread, enum work work);

/* Opens a step of that loop, now or once it is known which of the user's sections are in steps. */
void boundary_offer_step(struct thread *thread, const lap_name *name);

/* Opens the watched loop's step, once the user's sections that are part of a step have ended. */
void boundary_open_if_due(struct thread *thread);

/* Opens a step of the training loop, which counts once the optimizer ends it. */
void boundary_resume_training(struct thread *thread, uint64_t now);

/* Ends the open step of the loop `name`, and begins the next. */
void boundary_cross(struct thread *thread, const lap_name *name);

/* Returns the innermost step if it is of such a loop, else NULL. */
struct step *boundary_step(const struct thread *thread);

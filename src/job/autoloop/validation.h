/* A loader's validation loop that uses neither eval() nor no_grad().
 *
 * Its forward passes look just like those of training. But where a job's batches are each followed
 * by a backward pass, a loader whose first batch has none only evaluates. So the first step of any
 * loader but the one that last trained stays in the journal until it shows which it is.
 * Under a function that is named as an evaluation, so does that of any loader, in any job.
 *
 * With neither sign, such a loop cannot be told from training that sums the losses of several
 * batches. With --layers, --gpu or an option for chosen steps no step is held, so its first counts
 * as training. If its losses are used in a backward pass after all, it was training, and no more
 * such loops are looked for.
 *
 * Ownership: part of a thread's finder. A loader's address is never dereferenced.
 * Threading: that thread only. Failure: none.
 */
#pragma once

#include "job/autoloop/finder.h"

/* Returns true if the feed is read by a function whose name says that it evaluates. */
bool validation_is_named(const struct finder *finder, const struct feed *feed);

/* Returns true if a training pass in the feed's first step would not prove that it trains. */
bool validation_is_possible(const struct thread *thread, const struct feed *feed);

/* Call when the feed is asked for a batch. `step` is its open step, or NULL. Returns true if that
 * was its first, was taken for training, and had no backward pass. */
bool validation_note_ask(struct finder *finder, const struct feed *feed, const struct step *step);

/* Call before a backward pass or an update. `step` is the open found step, or NULL. */
void validation_note_learning(struct finder *finder, const struct step *step);

/* A loader's validation loop that uses neither eval() nor no_grad().
 *
 * Its forward passes look just like those of training. So a loader's first steps stay in the
 * journal until a backward pass shows that they train. They evaluate if none comes for more steps
 * than a job is likely to sum the losses of. A pass that ends sooner is judged by what follows it:
 * it trains if that is a backward pass, and evaluates if a loader begins or the job ends, unless
 * the job sums whole passes. Otherwise it evaluates only if the job's other batches each had a
 * backward pass, or if the function is named as an evaluation.
 *
 * With --layers, --gpu or an option for chosen steps no step is held, so the first counts as
 * training. If an evaluation's losses are used in a backward pass after all, it was training, and
 * no more such loops are looked for.
 *
 * Ownership: part of a thread's finder. A loader's address is never dereferenced.
 * Threading: that thread only. Failure: none.
 */
#pragma once

#include "job/autoloop/finder.h"

/* Returns true if a training pass in the feed's first step would not prove that it trains. */
bool validation_is_possible(const struct thread *thread, const struct feed *feed);

/* Returns true if the journal's step has ended, and another should be held before it is judged. */
bool validation_is_in_doubt(struct thread *thread);

/* Call when the feed is asked for a batch. `step` is its open step, or NULL. Returns true if that
 * was its first, was taken for training, and had no backward pass. */
bool validation_note_ask(struct finder *finder, const struct feed *feed, const struct step *step);

/* Call before a backward pass or an update. `step` is the open found step, or NULL. */
void validation_note_learning(struct finder *finder, const struct step *step);

/* Call when the journal's feed has ended. Returns true if its steps are to wait for what follows.
 */
bool validation_holds_pass(struct thread *thread);

enum sequel { SEQUEL_BACKWARD, SEQUEL_LOADER_OR_EXIT, SEQUEL_OTHER };

/* Judges and replays the pass that waits, if there is one. `thread` may be NULL. */
void validation_settle(struct thread *thread, enum sequel sequel);

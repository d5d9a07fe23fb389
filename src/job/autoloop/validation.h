/* A loader's validation loop that uses neither eval() nor no_grad().
 *
 * Its forward passes look just like those of training. So a loader's first steps stay in the
 * journal until a backward pass shows that they train. They cannot stay for long, since a job that
 * keeps their graphs may soon run out of memory. If no backward pass has come by then, they
 * evaluate unless the job sums their losses: the first step's graph is alive, and a caller's code
 * goes on to backward() outside any later loop.
 *
 * A pass that ends sooner is judged by what follows it. It trains if that is a backward pass, and
 * evaluates if the job ends, or if a loader begins and the losses are not being summed. Otherwise
 * it evaluates only if the job's other batches each had a backward pass, or if the function is
 * named as an evaluation.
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

/* Few jobs sum the losses of this many batches. Those that do mostly have small models, so further
 * steps are held only while they are quick. A feed must set `sums_losses` by this many requests. */
enum { MAX_SUMMED = 20 };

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

/* The same, before the feed's iter() or request. */
void validation_before_loader(struct thread *thread, const struct feed *feed);

/* Returns true if the forward pass that has just ended has the graph that `sums_losses` is about.
 */
bool validation_needs_graph(void);

/* Returns true if the open step is a loader's, and has had a backward pass. */
bool validation_has_backward(void);

/* Steps that begin when a data loader or a framework's loop is asked for its next batch.
 *
 * A loader's step lasts from asking for a batch to asking for the next, and loaders in a zip() make
 * one loop. Taking a single batch, list(loader), and reading ahead in another thread count as
 * `data` outside any loop.
 *
 * Ownership: a feed is the caller's, and no pointer to it is kept.
 * Threading: acts on the calling thread's running stack. Failure: as in finder.h.
 */
#pragma once

#include "job/autoloop/finder.h"

/* Gives the feed its id. While a framework's feed is open, no other source makes steps. */
void feed_open(struct feed *feed);

/* Call before iter(). The work from here to the first feed_ask belongs to the feed's first step. */
void feed_prepare(const struct feed *feed);

/* Ends the feed's step and begins the next, which counts only after feed_confirm. */
void feed_ask(const struct feed *feed);
void feed_confirm(const struct feed *feed);

/* Call when a request brought no batch. The feed may ask again. */
void feed_missed(const struct feed *feed);
void feed_close(struct feed *feed);

/* With `groups`, a loader's training step spans all its batches up to feeds_finish_step, as
 * gradient accumulation needs. `start` is the number of the first such step. */
void feeds_group_batches(bool groups, int64_t start);
void feeds_finish_step(void);

/* The journal defers a feed's first step. Only that step shows whether the feed is a loop and what
 * its name is, so its events are logged here and replayed later with their original times.
 * launches.c and rounds.c use it in the same way, for events whose step is not known yet.
 *
 * Ownership: part of a thread's finder. Threading: that thread only. Failure: as in finder.h.
 */
#pragma once

#include "job/autoloop/finder.h"

void journal_start(struct thread *thread, const struct feed *feed);
void journal_ask(struct thread *thread, const struct feed *feed, bool may_validate);

/* Logs a request that ends one step and begins the next, while the loop's name is in doubt. */
void journal_hold_step(struct thread *thread);

/* Starts the journal for another use than a feed's. */
void journal_hold(struct thread *thread, enum journal_use use, uint64_t now);

/* Tells samples where the held events probably belong: in that loop's next step, or that section.
 */
void journal_expect(struct thread *thread, struct path *path, const lap_name *forward_as);

/* Notes that the function is launched, which may turn out to begin a step. */
void journal_launch(struct thread *thread, const lap_name *name);

static inline bool journal_is_for(const struct journal *journal, enum journal_use use) {
    return journal->stack && journal->use == use;
}

bool journal_is_full(const struct journal *journal);
bool journal_has_open(const struct journal *journal, const lap_name *name);
void journal_begin(struct thread *thread, const lap_name *name);
void journal_end(struct thread *thread, const lap_name *name, enum ending ending);
void journal_add_items(struct thread *thread, struct items items);

/* Logs one of the user's calls. Returns false if there is no room, or if it ends a section that is
 * not the innermost one here. */
bool journal_keeps(struct thread *thread, const struct user_call *call);

/* Replays and removes that many entries, in which every section that begins must also end. */
void journal_replay_first(struct thread *thread, size_t count);

/* Each of these replays the journal and empties it: as sections outside any loop; as steps of the
 * loop `name`; by what its finished first step shows; or by a guess in the middle of that step. */
void journal_replay_sections(struct thread *thread);
void journal_replay_as(struct thread *thread, const lap_name *name, bool asks_are_steps);
void journal_replay_finished(struct thread *thread);
void journal_replay_guessed(struct thread *thread);

/* Replays the journal with a step of the loop `name` for each launch of the function. The first
 * ends the open step, if there is one. Does nothing unless the journal holds such a launch. */
void journal_replay_launches(struct thread *thread, const lap_name *function, const lap_name *name,
                             struct found_step found);

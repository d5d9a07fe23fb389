#include "job/autoloop/feeds.h"

#include "job/autoloop/evaluation.h"
#include "job/autoloop/found_steps.h"
#include "job/autoloop/hooks.h"
#include "job/autoloop/journal.h"
#include "job/autoloop/rounds.h"
#include "job/autoloop/validation.h"
#include "job/probe/frames.h"

/* An iter() that came longer than this before the first request is not part of the first step. */
enum { MAX_LEAD_NS = 250000000 };

void feed_open(struct feed *feed) {
    static _Atomic uint64_t opened;
    /* A framework that is called inside a loader's first step, as generate() is, nests in it. */
    struct thread *thread = feed->is_framework ? finder_enter_if_started() : NULL;
    if (thread && thread->finder->journal.has_work && thread->finder->journal.depth > 0) {
        journal_replay_guessed(thread);
    }
    feed->id = atomic_fetch_add(&opened, 1) + 1;
    feed->is_open = true;
    atomic_fetch_add(&open_frameworks, feed->is_framework);
}

static struct step *step_of(const struct thread *thread, const struct feed *feed) {
    struct step *step = thread->stack->top->step;
    while (step && (step->found.source == FOUND_NONE || step->found.feed != feed->id)) {
        step = frame_of(step)[-1].step;
    }
    return step;
}

static bool is_journalled(const struct finder *finder, const struct feed *feed) {
    return finder->journal.stack && finder->journal.feed.id == feed->id;
}

static bool awaits_first_ask(struct thread *thread) {
    const struct journal *journal = &thread->finder->journal;
    return journal_is_for(journal, FOR_FEED) && journal->asks == 0 && !journal_is_full(journal) &&
           (journal->count == 0 ||
            ticks_span_ns(&thread->rate, journal->entries[journal->count - 1].at, ticks_now()) <
                MAX_LEAD_NS);
}

void feed_prepare(const struct feed *feed) {
    validation_before_loader(finder_enter_if_started(), feed);
    struct thread *thread = may_find_steps(feed->is_framework) ? finder_enter() : NULL;
    if (thread && !awaits_first_ask(thread)) {
        rounds_guess(thread, NULL);
        evaluation_end(thread);
        journal_replay_finished(thread);
        journal_start(thread, feed);
        thread->finder->journal.is_fresh = true;
    }
}

/* Returns true if the journal handled the request. Otherwise the journal has been replayed. */
static bool ask_in_journal(struct thread *thread, const struct feed *feed) {
    struct finder *finder = thread->finder;
    struct journal *journal = &finder->journal;
    bool is_own = is_journalled(finder, feed);
    bool has_step = step_of(thread, feed) != NULL;
    bool reads_ahead = is_own && !feed->is_framework && !journal->has_work &&
                       !journal_is_full(journal) &&
                       (journal->asks < MAX_READ_AHEAD || finder->groups_batches);
    if (reads_ahead || (!has_step && awaits_first_ask(thread))) {
        journal_ask(thread, feed, validation_is_possible(thread, feed));
        return true;
    }
    if (is_own && validation_is_in_doubt(thread)) {
        journal_hold_step(thread);
        return true;
    }
    if (!is_own && !has_step && !feed->is_framework && journal->asks > 0 &&
        journal->second_feed != feed->id) {
        journal->second_feed = feed->id;
        return true;
    }
    if (has_step && !journal->feed.is_framework) {
        journal_replay_sections(thread);
    } else {
        /* A second request shows that it drives a loop. */
        journal->asks += is_own && journal->has_work;
        journal_replay_finished(thread);
    }
    return false;
}

static bool takes_more_batches(const struct finder *finder, const struct step *step) {
    return finder->groups_batches && frame_of(step)->name == finder->train &&
           step->found.is_confirmed && !step->found.is_finished;
}

void feed_ask(const struct feed *feed) {
    validation_before_loader(finder_enter_if_started(), feed);
    struct thread *thread = finder_enter();
    if (!thread) {
        return;
    }
    evaluation_end(thread);
    if (validation_note_ask(thread->finder, feed, step_of(thread, feed))) {
        found_step_end(thread, step_of(thread, feed), ticks_now());
    }
    bool may_step = may_find_steps(feed->is_framework);
    if (may_step && !journal_is_for(&thread->finder->journal, FOR_FEED)) {
        rounds_guess(thread, NULL);
        journal_replay_sections(thread);
    }
    if (may_step && thread->finder->journal.stack && ask_in_journal(thread, feed)) {
        return;
    }
    struct step *step = step_of(thread, feed);
    if (step && !takes_more_batches(thread->finder, step)) {
        journal_replay_finished(thread);
        step = step_of(thread, feed);
        if (step) {
            found_step_next(thread, step);
        }
    } else if (!step && may_step) {
        journal_start(thread, feed);
        journal_ask(thread, feed, validation_is_possible(thread, feed));
    }
}

void feed_confirm(const struct feed *feed) {
    struct thread *thread = finder_enter();
    struct step *step = thread ? step_of(thread, feed) : NULL;
    if (step) {
        step->found.is_confirmed = true;
    } else if (thread && is_journalled(thread->finder, feed)) {
        thread->finder->journal.confirmed = thread->finder->journal.asks;
    }
}

static void end_step_of(const struct feed *feed, bool may_go_on) {
    /* A loader that has run out is closed just afterwards. */
    const struct thread *started = finder_enter_if_started();
    bool has_ended =
        started && is_journalled(started->finder, feed) && started->finder->journal.ended_at;
    struct thread *thread = has_ended ? NULL : finder_enter();
    if (!thread) {
        return;
    }
    const struct finder *finder = thread->finder;
    if (finder->evaluation.held_count > 0 && step_of(thread, feed)) {
        evaluation_end(thread);
    }
    /* After `batches = iter(loader)`, the next pass begins before the old iterator is released. */
    const struct journal *journal = &finder->journal;
    struct step *old =
        journal_is_for(journal, FOR_FEED) && journal->asks == 0 && journal->count > 0 && !may_go_on
            ? step_of(thread, feed)
            : NULL;
    if (old && step_is_on_top(old)) {
        found_step_end(thread, old, journal->entries[0].at);
    }
    bool is_held = is_journalled(finder, feed) && validation_holds_pass(thread);
    if (journal->stack && !is_held && (is_journalled(finder, feed) || step_of(thread, feed))) {
        journal_replay_finished(thread);
    }
    thread->finder->read_ahead.source = NULL;
    struct step *step = step_of(thread, feed);
    if (step && !(may_go_on && takes_more_batches(finder, step))) {
        frames_abandon(thread, thread->stack, frame_of(step));
        thread->finder->next_step_pending = false;
        finder_update_check(thread);
    }
}

void feed_missed(const struct feed *feed) { end_step_of(feed, true); }

void feed_close(struct feed *feed) {
    if (feed->is_open) {
        feed->is_open = false;
        end_step_of(feed, false);
        atomic_fetch_sub(&open_frameworks, feed->is_framework);
    }
}

void feeds_group_batches(bool groups, int64_t start) {
    struct thread *thread = finder_enter();
    if (thread) {
        thread->finder->groups_batches = groups;
        thread->finder->group_start = start;
    }
}

void feeds_finish_step(void) {
    struct thread *thread = finder_enter();
    if (thread && thread->finder->journal.stack && thread->finder->journal.asks > 0) {
        journal_replay_as(thread, thread->finder->train, false);
    }
    struct step *step = thread ? found_step(thread) : NULL;
    if (step) {
        step->found.is_finished = step->found.has_backward = true;
    }
}

#include "job/autoloop/validation.h"

#include "job/autoloop/journal.h"
#include "job/probe/frames.h"

/* A job that sums the losses of its batches never has this many in a row with a backward pass. */
enum { MIN_IN_A_ROW = 4 };
enum { ENTRIES_OF_A_STEP = 16 };
/* Held steps are not seen live, and a kill loses them. */
static const uint64_t MAX_HELD_NS = 2ULL * NS_PER_S;

static bool expects_backward(const struct finder *finder) {
    const struct validation *validation = &finder->validation;
    return !validation->was_wrong && !finder->groups_batches &&
           (finder->has_learned || !LOAD(job_has_optimizer)) &&
           (!validation->has_skipped || validation->in_a_row >= MIN_IN_A_ROW);
}

static bool may_validate(const struct finder *finder, const struct feed *feed) {
    return (feed->is_in_evaluator && !finder->validation.was_wrong) || expects_backward(finder);
}

bool validation_is_possible(const struct thread *thread, const struct feed *feed) {
    const struct finder *finder = thread->finder;
    const struct step *outer = found_step(thread);
    bool feeds_open_step = outer && outer->found.source == FOUND_LOADER &&
                           frame_of(outer)->name == finder->train && !outer->found.has_backward;
    bool is_watched = feed->is_watched || LOAD(thread->checks) & CHECK_OBSERVER;
    return !finder->validation.was_wrong && !finder->groups_batches && !feed->is_framework &&
           !is_watched && !feeds_open_step && !(outer && finder->evaluation.awaits_backward);
}

static bool is_in_little_doubt(const struct finder *finder) {
    const struct feed *feed = &finder->journal.feed;
    return feed->is_in_evaluator ||
           (feed->loader == finder->validation.known && !finder->validation.sums_passes);
}

bool validation_is_in_doubt(struct thread *thread) {
    const struct journal *journal = &thread->finder->journal;
    if (!journal->has_training_pass || journal->depth > 0 ||
        journal->count + JOURNAL_DEPTH + ENTRIES_OF_A_STEP >= JOURNAL_ROOM) {
        return false;
    }
    bool are_few = journal->held_steps < MAX_SUMMED;
    bool are_quick =
        ticks_span_ns(&thread->rate, journal->entries[0].at, ticks_now()) < MAX_HELD_NS;
    return is_in_little_doubt(thread->finder) ? are_few && are_quick : are_few || are_quick;
}

bool validation_holds_pass(struct thread *thread) {
    struct journal *journal = &thread->finder->journal;
    if (journal->held_steps > 0 && journal->depth == 0 && !is_in_little_doubt(thread->finder)) {
        journal->ended_at = ticks_now();
        publish_step_and_path(thread, thread->stack);
    }
    return journal->ended_at != 0;
}

static bool has_ended_pass(const struct thread *thread) {
    return thread && thread->finder->journal.stack && thread->finder->journal.ended_at;
}

void validation_settle(struct thread *thread, enum sequel sequel) {
    if (!has_ended_pass(thread)) {
        return;
    }
    struct finder *finder = thread->finder;
    struct validation *validation = &finder->validation;
    if (sequel == SEQUEL_BACKWARD) {
        validation->evaluated = NULL;
        validation->is_latest_work = false;
        validation->sums_passes = true;
    } else if (sequel == SEQUEL_LOADER_OR_EXIT ||
               finder->journal.feed.loader == validation->known) {
        validation->evaluated = finder->journal.feed.loader;
        validation->is_latest_work = true;
        finder->evaluation.awaits_backward = false;
    }
    journal_replay_finished(thread);
}

void validation_before_loader(struct thread *thread, const struct feed *feed) {
    if (has_ended_pass(thread)) {
        /* In a job that sums each pass alone, the backward pass ahead is that of the new loader. */
        struct validation *validation = &thread->finder->validation;
        bool goes_on = feed->sums_losses && (validation->sums_loaders || !validation->sums_passes);
        validation->sums_loaders |= goes_on;
        validation_settle(thread, goes_on ? SEQUEL_BACKWARD : SEQUEL_LOADER_OR_EXIT);
    }
}

bool validation_needs_graph(void) {
    const struct thread *thread = finder_enter_if_started();
    const struct journal *journal = thread ? &thread->finder->journal : NULL;
    return journal && journal_is_for(journal, FOR_FEED) && journal->has_training_pass &&
           journal->held_steps == 0;
}

bool validation_note_ask(struct finder *finder, const struct feed *feed, const struct step *step) {
    struct validation *validation = &finder->validation;
    const struct journal *journal = &finder->journal;
    bool is_held = journal->stack && journal->feed.id == feed->id && journal->has_training_pass &&
                   (may_validate(finder, feed) || journal->held_steps >= MAX_SUMMED);
    bool is_training = step && step->found.source == FOUND_LOADER && step->found.has_work &&
                       frame_of(step)->name == finder->train;
    bool is_mistaken = is_training && step->found.is_first && !step->found.has_backward &&
                       step_is_on_top(step) && !journal->stack && may_validate(finder, feed);
    if (is_held && feed->sums_losses && !is_in_little_doubt(finder)) {
        validation->evaluated = NULL;
        validation->is_latest_work = false;
        return false;
    }
    if (is_held || is_mistaken) {
        validation->evaluated = feed->loader;
    } else if (is_training) {
        validation->has_skipped |= !step->found.has_backward;
        validation->in_a_row = step->found.has_backward ? validation->in_a_row + 1 : 0;
    }
    if (is_held || is_mistaken || validation->feed == feed->id) {
        finder->evaluation.awaits_backward = false;
        validation->is_latest_work = true;
    }
    return is_mistaken;
}

void validation_note_learning(struct finder *finder, const struct step *step) {
    struct validation *validation = &finder->validation;
    if (finder->journal.stack && finder->journal.feed.loader == validation->evaluated) {
        validation->evaluated = NULL;
    }
    /* With no training pass of its own, the backward pass is that of the validation's losses. */
    validation->was_wrong |= (validation->is_latest_work && !finder->evaluation.awaits_backward) ||
                             (!finder->journal.stack && step && step->found.feed &&
                              step->found.feed == validation->feed);
    validation->is_latest_work = false;
}

bool validation_has_backward(void) {
    const struct thread *thread = finder_enter_if_started();
    const struct step *step = thread ? found_step(thread) : NULL;
    return step && step->found.source == FOUND_LOADER && step->found.has_backward;
}

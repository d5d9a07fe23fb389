#include "job/autoloop/validation.h"

/* A job that sums the losses of its batches never has this many in a row with a backward pass. */
enum { MIN_IN_A_ROW = 4 };

static bool expects_backward(const struct finder *finder) {
    const struct validation *validation = &finder->validation;
    return !validation->was_wrong && !finder->groups_batches &&
           (finder->has_learned || !LOAD(job_has_optimizer)) &&
           (!validation->has_skipped || validation->in_a_row >= MIN_IN_A_ROW);
}

bool validation_is_named(const struct finder *finder, const struct feed *feed) {
    return feed->is_in_evaluator && !finder->validation.was_wrong;
}

bool validation_is_possible(const struct thread *thread, const struct feed *feed) {
    const struct finder *finder = thread->finder;
    const struct step *outer = found_step(thread);
    bool feeds_open_step = outer && outer->found.source == FOUND_LOADER &&
                           frame_of(outer)->name == finder->train && !outer->found.has_backward;
    bool is_watched = feed->is_watched || LOAD(thread->checks) & CHECK_OBSERVER;
    bool is_suspect = validation_is_named(finder, feed) ||
                      (feed->loader != finder->validation.trained && expects_backward(finder));
    return is_suspect && !feed->is_framework && !is_watched && !feeds_open_step &&
           !finder->evaluation.awaits_backward;
}

bool validation_note_ask(struct finder *finder, const struct feed *feed, const struct step *step) {
    struct validation *validation = &finder->validation;
    const struct journal *journal = &finder->journal;
    bool is_held = journal->stack && journal->feed.id == feed->id && journal->has_training_pass;
    bool is_training = step && step->found.source == FOUND_LOADER && step->found.has_work &&
                       frame_of(step)->name == finder->train;
    bool is_mistaken = is_training && step->found.is_first && !step->found.has_backward &&
                       step_is_on_top(step) && !journal->stack &&
                       (validation_is_named(finder, feed) || expects_backward(finder));
    if (is_held || is_mistaken) {
        validation->evaluated = feed->loader;
        validation->trained = validation->trained == feed->loader ? NULL : validation->trained;
    } else if (is_training) {
        validation->has_skipped |= !step->found.has_backward;
        validation->in_a_row = step->found.has_backward ? validation->in_a_row + 1 : 0;
        validation->trained = step->found.has_backward ? feed->loader : validation->trained;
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

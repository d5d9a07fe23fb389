#include "job/autoloop/hooks.h"

#include <string.h>

#include "job/autoloop/boundaries.h"
#include "job/autoloop/evaluation.h"
#include "job/autoloop/found_steps.h"
#include "job/autoloop/held_collections.h"
#include "job/autoloop/journal.h"
#include "job/autoloop/last_step.h"
#include "job/autoloop/rounds.h"
#include "job/autoloop/validation.h"
#include "job/probe/controls.h"
#include "job/probe/thread.h"

static bool keeps(struct thread *thread, const struct user_call *call) {
    finder_follow_task(thread);
    return rounds_keep(thread, call);
}

static void release_kept(struct thread *thread) {
    finder_follow_task(thread);
    if (thread->finder->journal.has_user_calls) {
        rounds_guess(thread, NULL);
    }
}

static void before_begin(struct thread *thread, const lap_name *section) {
    finder_follow_task(thread);
    rounds_guess(thread, section);
    evaluation_before_section(thread, section);
    journal_replay_guessed(thread);
    collections_replay(thread);
    boundary_open_if_due(thread);
}

static void before_end(struct thread *thread) {
    release_kept(thread);
    evaluation_before_section(thread, NULL);
    journal_replay_finished(thread);
}

static void after_end(struct thread *thread) {
    struct finder *finder = thread->finder;
    struct step *step = found_step(thread);
    finder->min_depth = MIN_OF(finder->min_depth, depth_of(thread->stack));
    if (finder->next_step_pending && step && step_is_on_top(step)) {
        found_step_next(thread, step);
    }
    finder->next_step_pending &= step != NULL;
    rounds_after_section(thread);
    finder_update_check(thread);
}

static void before_first_user_step(struct thread *thread) {
    finder_follow_task(thread);
    validation_settle(thread, SEQUEL_OTHER);
    rounds_end(thread);
    evaluation_end(thread);
    journal_replay_sections(thread);
    for (struct step *step; (step = found_step(thread)) && has_only_found_sections(step);) {
        step->found.is_confirmed &= step->found.has_backward;
        found_step_end(thread, step, ticks_now());
    }
    STORE(thread->nodes.lane->is_open_ended, false);
    thread->finder->watched_loop = NULL;
    finder_update_check(thread);
}

static void before_thread_exit(struct thread *thread) {
    struct finder *finder = thread->finder;
    before_end(thread);
    evaluation_end(thread);
    struct step *step = found_step(thread);
    if (step && step->found.is_open_ended && step_is_on_top(step)) {
        found_step_end(thread, step, ticks_now());
    }
    STORE(thread->nodes.lane->is_open_ended, false);
    frames_forget(&finder->paused_update);
    memset(&finder->journal, 0, sizeof *finder - offsetof(struct finder, journal));
    finder_update_check(thread);
}

static bool is_undecided(const struct thread *thread) {
    const struct finder *finder = thread->finder;
    return journal_is_for(&finder->journal, FOR_FEED) || finder->evaluation.held_count > 0;
}

static const struct finder_hooks hooks = {
    keeps,       release_kept,           before_begin,       before_end,
    after_end,   before_first_user_step, before_thread_exit, last_step_trim,
    is_undecided};

struct thread *finder_enter(void) {
    struct thread *thread = thread_enter();
    if (thread && !thread->finder && (thread->finder = probe_allocate(sizeof *thread->finder))) {
        thread->finder_hooks = &hooks;
        thread->finder->train = name_from_string("train");
        thread->finder->eval = name_from_string("eval");
        thread->finder->loader = name_from_string("loader");
        thread->finder->sim = name_from_string("sim");
        thread->finder->rollout = name_from_string(ROLLOUT_NAME);
        thread->finder->update = name_from_string("update");
        thread->finder->policy = name_from_string("policy");
        thread->finder->forward = name_from_string("forward");
    }
    if (!thread || !thread->finder) {
        return NULL;
    }
    finder_follow_task(thread);
    if (UNLIKELY(thread->finder->journal.stack)) {
        validation_settle(thread, SEQUEL_OTHER);
    }
    return thread;
}

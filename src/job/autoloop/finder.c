#include "job/autoloop/finder.h"

#include "job/probe/controls.h"
#include "job/probe/thread.h"

atomic_bool job_has_optimizer;
atomic_int open_frameworks;

bool may_find_steps(bool as_framework) {
    return !LOAD(controls.has_user_steps) && (as_framework || LOAD(open_frameworks) == 0);
}

void finder_update_check(struct thread *thread) {
    const struct finder *finder = thread->finder;
    bool should = finder->journal.stack || finder->next_step_pending || finder->watched_loop ||
                  evaluation_is_pending(&finder->evaluation) || finder->collections.count > 0 ||
                  finder->rounds.are_on || finder->rounds.are_due;
    if (should != finder_needs_hooks(thread)) {
        atomic_fetch_xor(&thread->checks, CHECK_FINDER);
    }
}

void finder_close_journal(struct thread *thread) {
    thread->finder->journal.stack = NULL;
    PUBLISH(thread->nodes.lane->guessed_since, 0);
    finder_update_check(thread);
}

void finder_follow_task(struct thread *thread) {
    const struct journal *journal = &thread->finder->journal;
    struct evaluation *evaluation = &thread->finder->evaluation;
    if (journal->stack && journal->stack != thread->stack) {
        finder_close_journal(thread);
    }
    if (evaluation->held_count > 0 && evaluation->stack != thread->stack) {
        evaluation->held_count = 0;
        finder_update_check(thread);
    }
}

struct thread *finder_enter_if_started(void) {
    const struct thread *joined = thread_if_joined();
    struct thread *thread = joined && joined->finder ? thread_enter() : NULL;
    if (thread) {
        finder_follow_task(thread);
    }
    return thread;
}

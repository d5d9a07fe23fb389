#include "job/autoloop/environments.h"

#include "job/autoloop/boundaries.h"
#include "job/autoloop/found.h"
#include "job/autoloop/hooks.h"
#include "job/autoloop/rounds.h"
#include "job/probe/steps.h"

void environment_begin(struct environment_call *call) {
    struct thread *thread = finder_enter();
    if (thread) {
        rounds_enter_environment(thread, call);
        call->is_timed = found_begin(call->name, call->takes_step ? WORK_ACTS : WORK_NONE);
        thread->finder->is_in_environment = true;
    }
}

void environment_end(const struct environment_call *call, uint64_t items) {
    struct thread *thread = finder_enter();
    if (!thread) {
        return;
    }
    struct finder *finder = thread->finder;
    bool has_stepped = call->takes_step && items > 0;
    finder->is_in_environment = false;
    if (has_stepped) {
        /* An evaluation's items count only in a step that has no others. */
        bool evaluates =
            finder->rounds.are_on ? finder->rounds.is_evaluating : call->is_in_evaluator;
        struct items steps = {finder->rollout, items, .are_for_training = !evaluates,
                              .are_exact = true};
        struct step *step = thread->stack->top->step;
        /* In a loop that trains on batches, the environment only evaluates. */
        bool is_fed = step && step->items.are_from_loader && step->items.source;
        step_add_items(is_fed ? NULL : step, steps);
        rounds_count_step(thread, steps);
    }
    if (call->is_timed) {
        found_end(call->name, END_COUNTED);
    }
    if (has_stepped) {
        boundary_cross(thread, finder->rollout);
    }
}

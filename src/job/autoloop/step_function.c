#include "job/autoloop/step_function.h"

#include "job/autoloop/found_steps.h"
#include "job/autoloop/hooks.h"
#include "job/autoloop/last_step.h"
#include "job/probe/loops.h"

static struct step *open_step(const struct thread *thread) {
    struct step *step = found_step(thread);
    return step && step->found.source == FOUND_CALL ? step : NULL;
}

void step_function_enter(const lap_name *loop, bool is_native) {
    static _Atomic int first_kind;
    if (!LOAD(first_kind)) {
        STORE(first_kind, 1 + is_native);
    }
    struct thread *thread =
        LOAD(first_kind) == 1 + is_native && finder_enter() ? enter_for_user_step() : NULL;
    if (!thread) {
        return;
    }
    finder_before_begin(thread, NULL);
    struct step *step = open_step(thread);
    if (step) {
        found_step_next(thread, step);
    } else {
        found_step_open(thread, loop, NO_STEP, (struct found_step){.source = FOUND_CALL},
                        ticks_now());
    }
    step = open_step(thread);
    if (step) {
        /* Until the function returns, the step is surely going on. */
        step->found.is_confirmed = true;
        step->found.is_open_ended = false;
        step->found.is_all_tail = is_native;
    }
}

void step_function_leave(void) {
    const struct thread *thread = finder_enter_if_started();
    struct step *step = thread ? open_step(thread) : NULL;
    if (step) {
        step->found.is_open_ended = true;
        STORE(thread->nodes.lane->is_open_ended, true);
        step_note_activity(step, ticks_now());
    }
}

bool step_function_is_open(void) {
    const struct thread *thread = thread_if_joined();
    return thread && thread->finder && open_step(thread);
}

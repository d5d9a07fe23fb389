#include "job/autoloop/launches.h"

#include "job/autoloop/boundaries.h"
#include "job/autoloop/found.h"
#include "job/autoloop/found_steps.h"
#include "job/autoloop/held_collections.h"
#include "job/autoloop/hooks.h"
#include "job/autoloop/journal.h"
#include "job/probe/steps.h"

/* Two launches may be a warm-up, or one metric on two sets of data. */
enum { LAUNCHES_OF_A_LOOP = 3 };

/* When the table is full, its last place goes to the newest function. */
static struct launch_count *count_of(struct launch_counts *counts, const lap_name *name) {
    for (size_t i = 0; i < counts->count; i++) {
        if (counts->functions[i].name == name) {
            return &counts->functions[i];
        }
    }
    counts->count += counts->count < COUNTED_FUNCTIONS;
    counts->functions[counts->count - 1] = (struct launch_count){.name = name};
    return &counts->functions[counts->count - 1];
}

static bool may_set_pace(const struct thread *thread) {
    const struct finder *finder = thread->finder;
    const struct step *step = thread->stack->top->step;
    return may_find_steps(false) && !finder->is_in_environment &&
           !journal_is_for(&finder->journal, FOR_FEED) &&
           (step ? step->found.source == FOUND_LAUNCH
                 : thread->is_main || step_current_loop() == path_root());
}

static void begin_step(struct thread *thread, const struct launch *launch) {
    struct found_step found = {FOUND_LAUNCH, (uintptr_t)launch->name, .is_confirmed = true,
                               .has_backward = true, .is_open_ended = true};
    journal_replay_launches(thread, launch->name, launch->loop, found);
    journal_replay_sections(thread);
    struct step *step = found_step(thread);
    if (step && step->found.feed == found.feed) {
        found_step_next(thread, step);
    } else if (!step || step_is_on_top(step)) {
        if (step) {
            found_step_end(thread, step, ticks_now());
        }
        found_step_open(thread, launch->loop, NO_STEP, found, ticks_now());
    }
    step = found_step(thread);
    if (step) {
        step->found.is_confirmed = step->found.has_backward = true;
    }
    thread->finder->launches.in_step.count = 0;
}

static void hold(struct thread *thread, const struct launch *launch) {
    const struct journal *journal = &thread->finder->journal;
    if (journal_is_full(journal)) {
        journal_replay_sections(thread);
    }
    if (!journal->stack) {
        collections_replay(thread);
        journal_hold(thread, FOR_LAUNCHES, ticks_now());
    }
    const struct frame *top = thread->stack->top;
    if (!top->step) {
        journal_expect(thread, path_child(top->node->path, launch->loop, PATH_LOOP), NULL);
    }
    journal_launch(thread, launch->name);
}

static void follow_pace(struct thread *thread, const struct launch *launch) {
    struct launches *launches = &thread->finder->launches;
    const struct frame *top = thread->stack->top;
    const struct step *step = top->step;
    if (step && step->found.feed == (uintptr_t)launch->name) {
        begin_step(thread, launch);
        return;
    }
    struct launch_count *count = count_of(&launches->in_step, launch->name);
    bool has_own_section = count->enclosed_since != top->start;
    count->enclosed_since = top->start;
    if (++count->launches < LAUNCHES_OF_A_LOOP) {
        hold(thread, launch);
    } else if (!step && has_own_section) {
        /* A step cannot begin inside that section, so it ends after it. */
        launches->ends_steps = launch->name;
        journal_replay_sections(thread);
        boundary_offer_step(thread, launch->loop);
    } else {
        begin_step(thread, launch);
    }
}

bool launch_begin(const struct launch *launch) {
    struct thread *thread = finder_enter();
    if (!thread) {
        return false;
    }
    struct launches *launches = &thread->finder->launches;
    count_of(&launches->unawaited, launch->name)->launches++;
    launches->latest = launch->name;
    bool is_own_loop = may_set_pace(thread);
    if (is_own_loop) {
        follow_pace(thread, launch);
    }
    is_own_loop |= launches->ends_steps != NULL;
    bool has_begun = found_begin(launch->name, is_own_loop ? WORK_NONE : launch->work);
    if (launches->ends_steps == launch->name) {
        boundary_cross(thread, launch->loop);
    } else if (!is_own_loop && launch->work == WORK_LEARNS) {
        found_update();
    }
    return has_begun;
}

const lap_name *launch_awaited(void) {
    const struct thread *thread = finder_enter_if_started();
    if (!thread) {
        return NULL;
    }
    struct launches *launches = &thread->finder->launches;
    const struct step *step = found_step(thread);
    struct launch_count most = {.name = launches->latest};
    for (size_t i = 0; i < launches->unawaited.count; i++) {
        const struct launch_count *own = &launches->unawaited.functions[i];
        bool keeps_pace = step && step->found.feed == (uintptr_t)own->name;
        most = own->launches + keeps_pace > most.launches ? *own : most;
    }
    /* Work runs in order, so only the latest launch can still be running after this wait. */
    launches->unawaited.count = 0;
    launches->latest = most.name == launches->latest ? NULL : launches->latest;
    return most.name;
}

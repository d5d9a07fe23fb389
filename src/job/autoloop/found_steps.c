#include "job/autoloop/found_steps.h"

#include "job/autoloop/last_step.h"
#include "job/probe/frames.h"
#include "job/probe/loops.h"

struct step *found_step_open(struct thread *thread, const lap_name *name, int64_t start,
                             struct found_step found, uint64_t now) {
    struct step *step = step_begin(thread, &(struct loop_options){name, start, 0}, BY_FOUND, now);
    if (step) {
        step->found = found;
        STORE(thread->nodes.lane->is_open_ended,
              found.source != FOUND_CALL && found.source != FOUND_FRAMEWORK);
    }
    return step;
}

void found_step_end(struct thread *thread, struct step *step, uint64_t now) {
    struct node *loop = step->node;
    /* If the first step is discarded, its simulated time must not set the loop's dt. */
    if (!step->found.is_confirmed && loop && loop->steps_numbered == 1 && loop->simulated_s > 0) {
        loop->simulated_s = 0;
        STORE(loop->path->shared->dt_s, 0);
    }
    frames_end_above(thread, thread->stack, frame_of(step), now);
    frame_end(thread, thread->stack, now);
    publish_step_and_path(thread, thread->stack);
}

bool has_only_found_sections(const struct step *step) {
    for (const struct frame *frame = frame_of(step) + 1; frame <= step->stack->top; frame++) {
        if ((frame->flags & OPENER_MASK) != BY_FOUND) {
            return false;
        }
    }
    return true;
}

void found_step_next(struct thread *thread, struct step *step) {
    struct finder *finder = thread->finder;
    bool is_boundary = step->found.source == FOUND_BOUNDARY;
    bool was_pending = finder->next_step_pending;
    finder->next_step_pending =
        is_boundary ? !step_is_on_top(step) : !has_only_found_sections(step);
    if (!finder->next_step_pending) {
        const lap_name *name = frame_of(step)->name;
        struct found_step next = {step->found.source, step->found.feed,
                                  .is_confirmed = was_pending && !is_boundary,
                                  .is_open_ended = step->found.is_open_ended};
        struct items items = step->items;
        uint64_t now = ticks_now();
        finder->evaluation.step_ticks = now - frame_of(step)->start;
        step_note_successor(thread, step, now);
        found_step_end(thread, step, now);
        finder->watched_loop = NULL;
        /* Updates just after a loader's pass use up prefetched batches, so no new step begins. */
        bool is_last = is_boundary && finder->feed_has_trained && name == finder->train &&
                       ++finder->steps_without_feed <= MAX_READ_AHEAD;
        bool may_go_on =
            next.source == FOUND_CALL || may_find_steps(next.source == FOUND_FRAMEWORK);
        step = !is_last && may_go_on ? found_step_open(thread, name, NO_STEP, next, now) : NULL;
        /* A framework may read ahead, and then its last step's batch is already counted. */
        if (step && next.source == FOUND_FRAMEWORK && items.are_from_loader && items.count > 0) {
            step->items = items;
            step->items.count = 0;
        }
    }
    finder_update_check(thread);
}

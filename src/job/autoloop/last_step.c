#include "job/autoloop/last_step.h"

#include <string.h>

#include "job/autoloop/finder.h"
#include "job/autoloop/held_collections.h"
#include "job/probe/rows.h"
#include "job/probe/steps.h"

void step_note_activity(struct step *step, uint64_t now) {
    if (!step || step->found.is_overdue) {
        return;
    }
    for (size_t i = 0; i < MIN_OF(step->parts.count, PARTS_REMEMBERED); i++) {
        step->found.part_ns_then[i] = step->parts.items[i].ns;
    }
    step->found.active_at = now;
    step->found.inner_ns_then = frame_of(step)->inner_ns;
    step->found.parts_then = step->parts.count;
}

static uint64_t sections_in_tail(const struct thread *thread, const struct step *step) {
    uint64_t ns = frame_of(step)->inner_ns - step->found.inner_ns_then;
    return ns ? ticks_from_ns(&thread->rate, ns) : 0;
}

static uint64_t untracked_tail(const struct thread *thread, const struct step *step, uint64_t now) {
    uint64_t tracked_until = step->found.active_at + sections_in_tail(thread, step);
    return now - MIN_OF(tracked_until, now);
}

void step_note_tail(struct thread *thread, struct step *step, uint64_t now) {
    struct node *loop = step->node;
    collections_replay(thread);
    if (step->found.is_open_ended && step->found.active_at) {
        uint64_t tail = untracked_tail(thread, step, now);
        loop->latest_tails[1] = loop->steps_numbered > 1 ? loop->latest_tails[0] : tail;
        loop->latest_tails[0] = tail;
    }
}

void step_note_successor(struct thread *thread, struct step *step, uint64_t now) {
    step_note_tail(thread, step, now);
    step->found.is_open_ended = false;
}

/* Returns true if the node is, or is inside, [gc] or a section that no earlier step has run. */
static bool is_unexpected(struct thread *thread, const struct step *step, const struct node *node) {
    while (node && node->parent != step->node->path) {
        const struct path *above = node->parent;
        node = above->parent ? node_find(&thread->nodes, above->parent, above->name, above->kind)
                             : NULL;
    }
    return node && (strcmp(node->name->text, GC_NAME) == 0 ||
                    LOAD(((const struct arena_row *)node->totals[VIEW_STATS])->stepped) == 0);
}

static uint64_t unexpected_ns_in_tail(struct thread *thread, const struct step *step) {
    uint64_t all_ns = frame_of(step)->inner_ns - step->found.inner_ns_then;
    uint64_t ns = step->found.is_overdue ? all_ns : 0;
    for (size_t i = step->found.parts_then; i < step->parts.count; i++) {
        const struct step_part *part = &step->parts.items[i];
        bool is_outermost = part->node->parent == step->node->path;
        ns += is_outermost && is_unexpected(thread, step, part->node) ? part->ns : 0;
    }
    return MIN_OF(ns, all_ns);
}

/* The paths of these sections are already under the loop, so their time stays there, in no step. */
static void drop_unexpected_parts(struct thread *thread, struct step *step, uint64_t ns) {
    size_t kept = MIN_OF(step->found.parts_then, step->parts.count);
    for (size_t i = 0; step->found.is_overdue && i < MIN_OF(kept, PARTS_REMEMBERED); i++) {
        step->parts.items[i].ns = step->found.part_ns_then[i];
    }
    for (size_t i = kept; !step->found.is_overdue && i < step->parts.count; i++) {
        if (!is_unexpected(thread, step, step->parts.items[i].node)) {
            step->parts.items[kept++] = step->parts.items[i];
        }
    }
    step->parts.count = kept;
    struct frame *frame = frame_of(step);
    for (enum view view = 0; view < thread->view_count; view++) {
        struct arena_row *row = node_row(&thread->nodes, frame->node, view);
        struct arena_row *parent_row = node_row(&thread->nodes, frame[-1].node, view);
        if (row && parent_row) {
            uint64_t settled = row_close_children(row, ns);
            BUMP(row->extra, (int64_t)settled);
            BUMP(parent_row->open, settled);
        }
    }
    frame->inner_ns -= ns;
    frame[-1].inner_ns += ns;
    if (frame[-1].step) {
        step_add_part(frame[-1].step, frame->node, ns);
    }
}

/* Returns where the step would end if it were like the others. */
static uint64_t usual_end(const struct thread *thread, const struct step *step,
                          uint64_t unexpected_ns) {
    uint64_t sections =
        sections_in_tail(thread, step) - ticks_from_ns(&thread->rate, unexpected_ns);
    /* Take the shorter of the last two tails, so that one outlier is not mistaken for the usual. */
    const uint64_t *tails = step->node->latest_tails;
    return step->found.active_at + sections + MIN_OF(tails[0], tails[1]);
}

/* Returns true if the step would be more than twice as long as it should be, if it ended now. */
static bool is_far_past(const struct step *step, uint64_t end, uint64_t now) {
    return now > end && now - end > end - frame_of(step)->start;
}

void step_before_section(struct thread *thread, uint64_t now) {
    struct step *step = found_step(thread);
    if (step && step->found.is_open_ended && step->found.has_backward && step->found.active_at &&
        step_is_on_top(step)) {
        /* Collections alone do not make it overdue, since the step's own work may set them off. */
        uint64_t end = usual_end(thread, step, unexpected_ns_in_tail(thread, step));
        step->found.is_overdue |= is_far_past(step, end, now - collections_held_ticks(thread));
    }
    (step && step->found.is_overdue ? collections_drop : collections_replay)(thread);
}

uint64_t last_step_trim(struct thread *thread, struct step *step, uint64_t now) {
    uint64_t unexpected_ns = step->found.active_at ? unexpected_ns_in_tail(thread, step) : 0;
    uint64_t end = step->found.active_at ? usual_end(thread, step, unexpected_ns) : now;
    bool has_usual_length = !step->found.is_all_tail || step->node->latest_tails[0] > 0;
    if (!has_usual_length || !is_far_past(step, end, now)) {
        collections_replay(thread);
        return now;
    }
    drop_unexpected_parts(thread, step, unexpected_ns);
    return end;
}

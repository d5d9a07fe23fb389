#include "job/probe/steps.h"

#include "job/probe/controls.h"
#include "job/probe/rows.h"

/* A thread may release steps that others acquired, so its surplus goes to a shared pool. */
enum { OWN_SPARE_STEPS = 64 };

static struct step *shared_spares;

static struct {
    _Atomic(const struct stack *) stack;
    atomic_bool on_main_thread;
    _Atomic(struct path *) loop;
    _Atomic(const struct arena_lane *) lane;
} current;

static struct step *shared_or_new_step(void) {
    probe_lock();
    struct step *step = shared_spares;
    if (step) {
        shared_spares = step->next_spare;
    }
    probe_unlock();
    if (!step && (step = probe_allocate(sizeof *step))) {
        STORE(step->version, 1);
    }
    return step;
}

struct step *step_acquire(struct thread *thread) {
    struct step *step = thread->spare_steps;
    if (UNLIKELY(!step)) {
        return shared_or_new_step();
    }
    thread->spare_steps = step->next_spare;
    thread->spare_step_count--;
    return step;
}

void step_release(struct thread *thread, struct step *step) {
    BUMP(step->version, 1);
    step->parts.count = 0;
    step->pass = NULL;
    step->items.source = NULL;
    step->found.source = FOUND_NONE;
    if (LIKELY(thread->spare_step_count < OWN_SPARE_STEPS)) {
        step->next_spare = thread->spare_steps;
        thread->spare_steps = step;
        thread->spare_step_count++;
        return;
    }
    probe_lock();
    step->next_spare = shared_spares;
    shared_spares = step;
    probe_unlock();
}

/* A resumed step keeps only the parts that still lie under it. */
static void reindex_parts(struct thread *thread, struct step *step) {
    size_t kept = 0;
    bool same_thread = LOAD(step->thread) == thread;
    ARRAY_EACH (part, step->parts) {
        const struct path *above = part->node->parent;
        while (above->parent && above->kind != PATH_LOOP) {
            above = above->parent;
        }
        if (same_thread && step->node && above == step->node->path) {
            part->node->part_serial = step->serial;
            part->node->part_index = kept;
            step->parts.items[kept++] = *part;
        }
    }
    step->parts.count = kept;
}

void step_attach(struct thread *thread, struct stack *stack, struct step *step) {
    struct frame *frame = stack->top;
    frame->flags |= FRAME_OWNS_STEP;
    frame->own_step = step;
    step->stack = stack;
    step->depth = (size_t)(frame - stack->frames);
    step->serial = ++thread->step_serial;
    if (LIKELY(frame->node->kind == PATH_LOOP && !(frame->flags & FRAME_FOLDED))) {
        frame->step = step;
        step->node = frame->node;
        step->node->open_steps++;
    }
    if (UNLIKELY(step->parts.count > 0)) {
        reindex_parts(thread, step);
    }
    STORE(step->thread, thread);
}

void step_detach(struct step *step) {
    if (step->node) {
        step->node->open_steps--;
    }
    step->node = NULL;
    step->stack = NULL;
}

static int64_t take_number(struct path *loop, int64_t start, bool may_skip_ahead) {
    int64_t next = LOAD(loop->next_step);
    int64_t number;
    do {
        bool starts_here = next == NO_STEP || (may_skip_ahead && start > next);
        number = starts_here ? MAX_OF(start, 0) : next;
    } while (!atomic_compare_exchange_weak_explicit(&loop->next_step, &next, number + 1,
                                                    memory_order_relaxed, memory_order_relaxed));
    if (UNLIKELY(next == NO_STEP)) {
        STORE(loop->shared->first_step, number);
    }
    return number;
}

void step_assign_number(struct thread *thread, struct step *step,
                        const struct loop_options *options, bool may_skip_ahead, uint64_t now) {
    struct node *loop = step->node;
    if (UNLIKELY(!loop)) {
        return;
    }
    step->number = take_number(loop->path, options->start, may_skip_ahead);
    loop->steps_numbered++;
    if (options->dt_s > 0 && LOAD(loop->path->shared->dt_s) != options->dt_s) {
        STORE(loop->path->shared->dt_s, options->dt_s);
    }
    step->idle_since = loop->open_steps == 1 ? loop->idle_since : 0;
    bool was_idle = step->idle_since != 0 && step->idle_since < now;
    step->gap_ns = was_idle ? ticks_span_ns(&thread->rate, step->idle_since, now) : 0;
}

void step_return_number(struct step *step) {
    if (step->node) {
        int64_t next = step->number + 1;
        step->node->steps_numbered--;
        atomic_compare_exchange_strong(&step->node->path->next_step, &next, step->number);
    }
}

void step_add_part_slow(struct step *step, struct node *node, uint64_t ns) {
    /* A newer step, in another task, has taken the node's index. */
    bool index_taken = node->part_serial > step->serial;
    for (size_t i = 0; index_taken && i < step->parts.count; i++) {
        if (step->parts.items[i].node == node) {
            step->parts.items[i].ns += ns;
            return;
        }
    }
    struct step_part *part = ARRAY_PUSH(step->parts);
    if (!part) {
        probe_warn_no_memory();
        return;
    }
    *part = (struct step_part){node, ns};
    if (!index_taken) {
        node->part_serial = step->serial;
        node->part_index = step->parts.count - 1;
    }
}

void step_add_items(struct step *step, struct items items) {
    if (!step || items.count == 0) {
        return;
    }
    struct items *own = &step->items;
    if (!own->source || (items.are_for_training && !own->are_for_training) ||
        (items.are_exact && !own->are_exact)) {
        *own = items;
    } else if (items.source == own->source && items.are_for_training == own->are_for_training &&
               !own->await_backward) {
        own->count += items.count;
        own->await_backward = items.await_backward;
    }
}

static uint64_t slot_ns(const struct arena_row *loop, size_t slot) {
    arena_ref ref = LOAD(loop->slow_steps[slot]);
    return ref ? LOAD(((struct arena_slow_step *)arena_at(ref))->ns) : 0;
}

static size_t fastest_slot(const struct arena_row *loop) {
    size_t fastest = 0;
    for (size_t slot = 1; slot < SLOW_STEPS_KEPT; slot++) {
        if (slot_ns(loop, slot) < slot_ns(loop, fastest)) {
            fastest = slot;
        }
    }
    return fastest;
}

static size_t smallest_part(const struct arena_slow_step *kept) {
    size_t smallest = 0;
    for (size_t i = 1; i < SLOW_STEP_PARTS; i++) {
        if (LOAD(kept->part_ns[i]) < LOAD(kept->part_ns[smallest])) {
            smallest = i;
        }
    }
    return smallest;
}

static void copy_largest_parts(struct arena_slow_step *kept, const struct step *step) {
    for (size_t i = 0; i < step->parts.count; i++) {
        const struct step_part *part = &step->parts.items[i];
        size_t slot = i < SLOW_STEP_PARTS ? i : smallest_part(kept);
        if (slot == i || part->ns > LOAD(kept->part_ns[slot])) {
            PUBLISH(kept->part_paths[slot], part->node->path_id);
            PUBLISH(kept->part_ns[slot], part->ns);
        }
    }
    PUBLISH(kept->part_count, (uint32_t)MIN_OF(step->parts.count, SLOW_STEP_PARTS));
}

/* Keeps the step's breakdown in place of the fastest kept step, unless the arena is full. */
static NOINLINE void keep_slow_step(struct arena_row *loop, const struct step *step, uint64_t ns) {
    size_t slot = fastest_slot(loop);
    arena_ref ref = LOAD(loop->slow_steps[slot]);
    struct arena_slow_step *kept = ref ? arena_at(ref) : arena_allocate(sizeof *kept);
    if (!kept) {
        return;
    }
    STORE(kept->ns, 0);
    PUBLISH(kept->number, step->number);
    copy_largest_parts(kept, step);
    PUBLISH(kept->ns, ns);
    PUBLISH(loop->slow_steps[slot], arena_ref_of(kept));
    STORE(loop->slow_floor, slot_ns(loop, fastest_slot(loop)));
}

void step_commit(struct thread *thread, const struct step *step, enum view view, uint64_t ns,
                 uint64_t stamp) {
    for (size_t i = 0; i < step->parts.count; i++) {
        const struct step_part *part = &step->parts.items[i];
        struct arena_row *row = node_row(&thread->nodes, part->node, view);
        if (LIKELY(row)) {
            BUMP(row->stepped, part->ns);
            if (part->node->kind != PATH_LOOP) {
                row_set_last(row, part->ns, stamp);
            }
        }
    }
    struct arena_row *loop = node_row(&thread->nodes, step->node, view);
    if (UNLIKELY(!loop)) {
        return;
    }
    if (step->idle_since >= thread->since[view]) {
        BUMP(loop->between, step->gap_ns);
    }
    if (step->items.source) {
        BUMP(loop->items, step->items.count);
        BUMP(loop->sized_steps, 1);
    }
    if (UNLIKELY(ns > LOAD(loop->slow_floor))) {
        /* A loop's first steps always come this way, so the others pay nothing for it. */
        uint64_t start = stamp - MIN_OF(ticks_from_ns(&thread->rate, ns), stamp - 1);
        STORE(loop->first_at, LOAD(loop->first_at) ? MIN_OF(LOAD(loop->first_at), start) : start);
        keep_slow_step(loop, step, ns);
    }
}

void step_publish(const struct stack *stack) {
    const struct step *step = stack->top->step;
    const struct stack *owner = LOAD(current.stack);
    STORE(stack->thread->nodes.lane->step, step ? step->number : NO_STEP);
    if (owner != stack) {
        bool outranks = !owner || (stack->thread->is_main && !LOAD(current.on_main_thread));
        if (!step || !outranks) {
            return;
        }
        STORE(current.on_main_thread, stack->thread->is_main);
    }
    STORE(arena_header()->step, step ? step->number : NO_STEP);
    PUBLISH(current.loop, step ? step->node->path : NULL);
    PUBLISH(current.lane, step ? stack->thread->nodes.lane : NULL);
    STORE(current.stack, step ? stack : NULL);
}

struct path *step_current_loop(void) {
    struct path *loop = ACQUIRE(current.loop);
    return loop ? loop : path_root();
}

const struct arena_lane *step_current_lane(void) { return ACQUIRE(current.lane); }

void steps_forget_current(void) {
    STORE(current.lane, NULL);
    STORE(current.stack, NULL);
    STORE(current.loop, NULL);
}

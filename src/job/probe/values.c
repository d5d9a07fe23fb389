#include "job/probe/values.h"

#include <math.h>
#include <string.h>

#include "base/warn.h"
#include "job/probe/frames.h"
#include "job/probe/thread.h"

/* About three years. A larger value is most likely a timestamp passed by mistake. */
static const double MAX_DURATION_S = 1e8;

static bool prepare_to_add(struct thread *thread) {
    finder_before_begin(thread, NULL);
    return thread && !thread->new_frame_flags;
}

/* Returns the path's node. Sets *contained if an ancestor has added durations of its own, since
 * those already include this one. */
static struct node *added_node(struct thread *thread, const lap_name *const *names, size_t count,
                               bool *contained) {
    struct node *node = thread->stack->top->node;
    for (size_t i = 0; node && i < count && node->name != name_other(); i++) {
        *contained |= i > 0 && LOAD(((struct arena_row *)node->totals[VIEW_STATS])->samples) > 0;
        node = node_child(&thread->nodes, node->path, names[i], PATH_ADDED);
    }
    return node;
}

static uint64_t time_for_adding(const struct thread *thread) {
    return !thread->stack->top->step || is_recording(thread) ? ticks_now() : 0;
}

ALWAYS_INLINE void add_to_node(struct thread *thread, struct node *node, double seconds,
                               bool contained, uint64_t now) {
    struct frame *parent = thread->stack->top;
    /* NOLINTNEXTLINE(bugprone-incorrect-roundings): it is never negative */
    uint64_t ns = (uint64_t)(int64_t)(seconds * NS_PER_S + 0.5);
    for (enum view view = 0; view < thread->view_count; view++) {
        struct arena_row *row = node_row(&thread->nodes, node, view);
        struct arena_row *parent_row = node_row(&thread->nodes, parent->node, view);
        if (row && parent_row) {
            row_add_sample(row, ns, step_number_of(parent->step));
            BUMP(parent_row->open, contained ? 0 : ns);
            if (!parent->step) {
                row_set_last(row, ns, now);
            }
        }
    }
    if (is_recording(thread)) {
        event_write(thread, EVENT_CALL, node->path_id, ns, now, step_number_of(parent->step));
    }
    parent->inner_ns += contained ? 0 : ns;
    if (parent->step) {
        step_add_part(parent->step, node, ns);
    }
}

void duration_add_at(struct thread *thread, const lap_name *const *names, size_t count,
                     double seconds, uint64_t now) {
    if (!(seconds >= 0 && seconds <= MAX_DURATION_S)) {
        static atomic_bool warned;
        warn_once(&warned, "the duration %g s added to \"%.80s\" is out of range, and is left out",
                  seconds, names[count - 1]->text);
        return;
    }
    struct frame *parent = thread->stack->top;
    bool contained = false;
    struct node *node = added_node(thread, names, count, &contained);
    if (!node || node == parent->node) {
        return;
    }
    add_to_node(thread, node, seconds, contained, now);
}

void duration_add(const lap_name *const *names, size_t count, double seconds) {
    struct thread *thread = thread_enter();
    bool is_kept = count == 1 && finder_keeps(thread, (struct user_call){USER_DURATION, names[0],
                                                                         .value = seconds});
    if (!is_kept && prepare_to_add(thread)) {
        duration_add_at(thread, names, count, seconds, time_for_adding(thread));
        finder_after_end(thread);
    }
}

void durations_add(const struct duration *durations, size_t count) {
    struct thread *thread = thread_enter();
    if (!prepare_to_add(thread)) {
        return;
    }
    struct node *nodes[MAX_DURATIONS];
    uint64_t now = time_for_adding(thread);
    for (size_t i = 0; i < count; i++) {
        const struct duration *own = &durations[i];
        struct node *above = own->parent < i ? nodes[own->parent] : thread->stack->top->node;
        bool is_wanted = above && above->name != name_other() && own->seconds > 0 &&
                         own->seconds <= MAX_DURATION_S;
        nodes[i] =
            is_wanted ? node_child(&thread->nodes, above->path, own->name, PATH_ADDED) : NULL;
        if (nodes[i]) {
            add_to_node(thread, nodes[i], own->seconds, own->parent < i, now);
        }
    }
    finder_after_end(thread);
}

static void count_value(struct arena_counter *counter, double value, uint64_t now) {
    STORE(counter->last, value);
    STORE(counter->last_at, now);
    if (isfinite(value)) {
        bool first = LOAD(counter->count) == 0;
        STORE(counter->sum, first ? value : LOAD(counter->sum) + value);
        STORE(counter->min, first ? value : MIN_OF(LOAD(counter->min), value));
        STORE(counter->max, first ? value : MAX_OF(LOAD(counter->max), value));
        PUBLISH(counter->count, LOAD(counter->count) + 1);
    }
}

void counter_add_at(struct thread *thread, const lap_name *name, double value, uint64_t now) {
    if (!isfinite(value)) {
        static atomic_bool warned;
        warn_once(&warned, "the counter \"%.80s\" got %g, which is left out of its statistics",
                  name->text, value);
    }
    const struct step *step = thread->stack->top->step;
    struct path *loop = step ? step->node->path : step_current_loop();
    struct node *node = node_child(&thread->nodes, loop, name, PATH_COUNTER);
    for (enum view view = 0; node && view < thread->view_count; view++) {
        struct arena_counter *counter = node_totals(&thread->nodes, node, view);
        if (counter) {
            count_value(counter, value, now);
        }
    }
    if (node && is_recording(thread)) {
        int64_t number = step ? step->number : LOAD(arena_header()->step);
        uint64_t bits;
        memcpy(&bits, &value, sizeof bits);
        event_write(thread, EVENT_COUNTER, node->path_id, bits, now, &number);
    }
}

void counter_add(const lap_name *name, double value) {
    struct thread *thread = thread_enter();
    if (!finder_keeps(thread, (struct user_call){USER_COUNTER, name, .value = value}) &&
        prepare_to_add(thread)) {
        counter_add_at(thread, name, value, ticks_now());
        finder_after_end(thread);
    }
}

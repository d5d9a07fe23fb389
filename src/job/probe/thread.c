#include "job/probe/thread.h"

#include <errno.h>
#include <stdlib.h>

#include "base/environment.h"
#include "base/platform.h"
#include "job/probe/controls.h"
#include "job/probe/frames.h"
#include "job/probe/process.h"

/* The first threads each get a new lane, so that their totals can be told apart. */
enum { LANES_BEFORE_REUSE = 64 };

static struct thread not_joined = {.checks = CHECK_NOTIFIED};
static struct thread not_timed = {.checks = CHECK_NOTIFIED};
_Thread_local struct thread *this_thread = &not_joined;
static void (*_Atomic task_follower)(void);

/* All guarded by the lock. */
static struct thread *unused_threads;
static size_t lane_count;
static const struct stack *inherited_stack;

void threads_set_task_follower(void (*follow)(void)) { PUBLISH(task_follower, follow); }

struct thread *thread_if_joined(void) { return this_thread->stack ? this_thread : NULL; }

/* A thread's first use of `this_thread` may allocate, so this goes by the kept record. */
uint32_t thread_open_path(void) {
    const struct thread *thread = thread_kept_record();
    return thread && thread->generation == LOAD(controls.generation)
               ? LOAD(thread->nodes.lane->open_path)
               : ROOT_PATH;
}

static void leave(void *record) {
    struct thread *thread = record;
    if (thread->generation != LOAD(controls.generation)) {
        return; /* it is the parent's, in a forked child */
    }
    this_thread = thread; /* some systems have reset the thread's variables by now */
    atomic_fetch_and(&thread->checks, ~(uint32_t)CHECK_TASK);
    thread_enter();
    thread->stack = &thread->own_stack;
    if (thread->finder) {
        thread->finder_hooks->before_thread_exit(thread);
    }
    frames_discard_all(thread, thread->stack);
    this_thread = &not_joined;
    if (!thread->is_main) {
        probe_lock();
        thread->next_unused = unused_threads;
        unused_threads = thread;
        probe_unlock();
    }
}

static struct thread *create(void) {
    struct arena_lane *lane = arena_allocate(sizeof *lane);
    struct thread *thread = lane ? probe_allocate(sizeof *thread) : NULL;
    if (!thread) {
        return NULL;
    }
    if (!node_table_init(&thread->nodes, lane) || !stack_init(&thread->own_stack, thread)) {
        free((void *)thread->nodes.slots);
        free(thread);
        return NULL;
    }
    thread->stack = &thread->own_stack;
    thread->generation = LOAD(controls.generation);
    thread->root.path = path_root();
    for (enum view view = 0; view < VIEW_COUNT; view++) {
        thread->root.totals[view] = &thread->root_totals;
    }
    process_add_thread(thread);
    lane_count++;
    lane->next = LOAD(arena_header()->lanes);
    PUBLISH(arena_header()->lanes, arena_ref_of(lane));
    return thread;
}

/* Sections open at a fork will be ended in the child too, but their time is the parent's. */
static void inherit_frames(struct stack *stack) {
    for (const struct frame *frame = inherited_stack->frames + 1; frame <= inherited_stack->top;
         frame++) {
        if (stack->top == stack->last && !stack_grow(stack)) {
            break;
        }
        *++stack->top = (struct frame){.name = frame->name,
                                       .node = &stack->thread->root,
                                       .flags = (frame->flags & OPENER_MASK) | FRAME_INERT};
    }
    inherited_stack = NULL;
}

static struct thread *join(void) {
    if (!process_open_arena()) {
        return NULL;
    }
    uint32_t id = native_thread_id();
    bool is_main = id == arena_header()->pid;
    struct thread *thread = unused_threads;
    if (thread && lane_count >= LANES_BEFORE_REUSE && !is_main) {
        unused_threads = thread->next_unused;
    } else if (!(thread = create())) {
        return NULL;
    }
    thread->is_main = is_main;
    STORE(thread->nodes.lane->thread_id, id);
    BUMP(thread->nodes.lane->threads_served, 1);
    if (is_main && inherited_stack) {
        inherit_frames(thread->stack);
    }
    thread_keep_record(thread, leave);
    thread_notify(thread);
    return thread;
}

/* The child inherits only the sections that are on the stack. */
static void prepare_to_fork(void) {
    finder_release_kept(thread_if_joined());
    probe_lock();
}

static void restart_in_forked_child(void) {
    if (thread_if_joined()) {
        inherited_stack = this_thread->stack;
    }
    this_thread = &not_joined;
    unused_threads = NULL;
    lane_count = 0;
    process_restart_after_fork();
    probe_unlock();
}

/* Starts the probe. The priority puts it before any of the job's constructors that time
 * sections. */
__attribute__((constructor(101))) static void load_probe(void) {
    int saved_errno = errno;
    ticks_init();
    STORE(controls.off, !environment_flag("LAPTIME", true));
    if (!call_at_fork(prepare_to_fork, probe_unlock, restart_in_forked_child)) {
        probe_warn_no_memory();
        STORE(controls.off, true);
    }
    process_restart_view(VIEW_STATS);
    errno = saved_errno;
}

static void copy_controls(struct thread *thread) {
    thread->new_frame_flags = LOAD(controls.disabled) ? FRAME_UNTIMED | FRAME_UNCOUNTED : 0;
    if (ACQUIRE(controls.observed) != !!(LOAD(thread->checks) & CHECK_OBSERVER)) {
        atomic_fetch_xor(&thread->checks, CHECK_OBSERVER);
    }
    thread->view_count = ACQUIRE(controls.recording) ? VIEW_COUNT : VIEW_RECORDING;
    for (enum view view = 0; view < thread->view_count; view++) {
        uint32_t epoch = ACQUIRE(controls.views[view].epoch);
        struct arena_lane_view *own = &thread->nodes.lane->views[view];
        if (epoch != LOAD(own->epoch)) {
            node_table_clear(&thread->nodes, view);
            thread->since[view] = LOAD(controls.views[view].since_ticks);
            if (LOAD(tick_source) == TICKS_TEST) {
                thread->rate = (struct tick_rate){0};
            }
            if (view == VIEW_RECORDING) {
                events_restart(thread);
            }
            PUBLISH(own->epoch, epoch);
        }
    }
}

static void free_retired_tasks(struct thread *thread) {
    struct stack *stack =
        LOAD(thread->retired_tasks) ? atomic_exchange(&thread->retired_tasks, NULL) : NULL;
    while (stack) {
        struct stack *next = stack->next_retired;
        if (thread->stack == stack) {
            thread->stack = &thread->own_stack;
        }
        frames_discard_all(thread, stack);
        *stack->previous_next = stack->next;
        if (stack->next) {
            stack->next->previous_next = stack->previous_next;
        }
        free(stack->frames);
        free(stack);
        stack = next;
    }
    if (!thread->tasks && LOAD(thread->checks) & CHECK_TASK) {
        atomic_fetch_and(&thread->checks, ~(uint32_t)CHECK_TASK);
    }
}

static bool take_notification(struct thread *thread) {
    return LOAD(thread->checks) & CHECK_NOTIFIED &&
           atomic_fetch_and(&thread->checks, ~(uint32_t)CHECK_NOTIFIED);
}

static NOINLINE struct thread *run_checks(struct thread *thread) {
    if (thread == &not_joined && !LOAD(controls.off)) {
        probe_lock();
        thread = join();
        probe_unlock();
        this_thread = thread = thread ? thread : &not_timed;
    }
    if (!thread->stack) {
        return NULL;
    }
    void (*follow)(void) = LOAD(thread->checks) & CHECK_TASK ? ACQUIRE(task_follower) : NULL;
    if (follow) {
        follow();
    }
    if (take_notification(thread)) {
        copy_controls(thread);
        free_retired_tasks(thread);
        if (frames_end_waiting(thread, thread->stack)) {
            thread_notify(thread);
        }
    }
    return thread;
}

struct thread *thread_enter(void) {
    struct thread *thread = this_thread;
    return UNLIKELY(LOAD(thread->checks)) ? run_checks(thread) : thread;
}

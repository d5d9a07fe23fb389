#include "job/probe/tasks.h"

#include <stdlib.h>

#include "job/probe/controls.h"
#include "job/probe/frames.h"
#include "job/probe/thread.h"

struct stack *task_create(void) {
    struct thread *thread = thread_enter();
    struct stack *stack = thread ? probe_allocate(sizeof *stack) : NULL;
    if (!stack || !stack_init(stack, thread)) {
        free(stack);
        return NULL;
    }
    stack->next = thread->tasks;
    stack->previous_next = &thread->tasks;
    if (stack->next) {
        stack->next->previous_next = &stack->next;
    }
    thread->tasks = stack;
    return stack;
}

void task_retire(struct stack *stack) {
    struct thread *owner = stack->thread;
    stack->next_retired = LOAD(owner->retired_tasks);
    while (!atomic_compare_exchange_weak(&owner->retired_tasks, &stack->next_retired, stack)) {
    }
    thread_notify(owner);
}

static void run_on(struct thread *thread, struct stack *stack) {
    if (thread->stack != stack) {
        finder_release_kept(thread);
        thread->stack = stack;
        publish_open_path(thread);
        /* Another thread may have asked for the end of a step on this stack. */
        atomic_fetch_or(&thread->checks, CHECK_NOTIFIED | CHECK_TASK);
    }
}

bool task_switch(struct stack *stack, const void *context) {
    struct thread *thread = thread_if_joined();
    if (stack && stack->thread != thread) {
        return false;
    }
    if (stack) {
        stack->context = context;
    }
    if (thread) {
        run_on(thread, stack ? stack : &thread->own_stack);
    }
    return true;
}

void task_switch_by_context(const void *context) {
    struct thread *thread = thread_if_joined();
    struct stack *stack = thread ? thread->tasks : NULL;
    while (stack && stack->context != context) {
        stack = stack->next;
    }
    task_switch(stack, context);
}

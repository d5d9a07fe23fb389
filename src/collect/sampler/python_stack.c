/* Reads one thread's Python frames, resolves their names, and stores them as a stack. */
#include <stdio.h>

#include "base/proc.h"
#include "collect/sampler/state.h"
#include "format/process_info.h"

enum { TRIES = 12 };

static struct code_reading reading_of(struct target *target) {
    return (struct code_reading){&target->codes,
                                 &target->python,
                                 view_clear(&target->code_view, &target->memory),
                                 memory_reader(&target->memory),
                                 target->sampler->options.stacks,
                                 target->sampler->now};
}

bool name_python_frames(struct target *target, const struct reader *stack) {
    struct sampler *sampler = target->sampler;
    struct raw_stack *raw = &sampler->capture.python;
    struct frame_list *list = &sampler->python_frames;
    struct code_reading reading = reading_of(target);
    list->count = 0;
    list->is_cut = raw->end == WALK_CUT;
    list->call = (struct native_call){0};
    if (raw->end >= WALK_TORN || (raw->count > 0 && target->search != PYTHON_FOUND)) {
        return false;
    }
    for (uint32_t i = 0; i < raw->count; i++) {
        struct named_frame frame = {.anchor = raw->frames[i].anchor};
        if (raw->frames[i].code_copy) {
            leave_code_copy(&reading, &raw->frames[i]);
        }
        if (!resolve_frame(&reading, &raw->frames[i], i == 0, &frame.symbol, &frame.line)) {
            list->count = 0;
            return false;
        }
        if (frame.line != 0) {
            list->frames[list->count++] = frame;
        } else if (list->count > 0 && list->frames[list->count - 1].anchor == 0) {
            list->frames[list->count - 1].anchor = frame.anchor;
        }
    }
    if (list->count > 0) {
        list->call = find_native_call(&reading, &raw->frames[0], stack);
    }
    return true;
}

static bool read_python_frames(struct target *target, struct thread *thread,
                               struct thread_sample *sample) {
    struct raw_stack *raw = &target->sampler->capture.python;
    const struct frame_layout *layout = &target->python.layout.frames;
    for (int tries = 0; tries < TRIES; tries++) {
        struct reader reader = view_refresh(&thread->view, &target->memory);
        struct position_addresses unused;
        target->sink.locate(target->sink.context, thread->inner_id, &sample->position, &unused);
        raw->count = 0;
        raw->end = WALK_WHOLE;
        if (thread->python.address) {
            walk_frames(raw, layout, reader, thread->python.address, target->is_native);
            sample->holds_gil =
                holds_gil(layout, reader, thread->python.gil, thread->python.address);
        }
        if (name_python_frames(target, &reader)) {
            return true;
        }
    }
    return false;
}

static bool add_python_name(struct buffer *name, struct target *target,
                            const struct thread *thread) {
    const struct sampler *sampler = target->sampler;
    const struct frame_list *list = &sampler->python_frames;
    const struct raw_stack *raw = &sampler->capture.python;
    if (thread->python.address && thread->id == target->pid) {
        buffer_add_text(name, "MainThread");
        return true;
    }
    const struct stacks *stacks = sampler->options.stacks;
    uint32_t root = list->count > 0 && !list->is_cut ? list->frames[list->count - 1].symbol : 0;
    return root && strstr(stacks_text(stacks, stacks_symbol(stacks, root)->name), "_bootstrap") &&
           python_add_thread_name(name, &target->python, memory_reader(&target->memory),
                                  raw->frames[raw->count - 1].address) &&
           name->length > 0;
}

static void name_thread(struct target *target, struct thread *thread) {
    const struct sampler *sampler = target->sampler;
    if (sampler->now < thread->name_due) {
        return;
    }
    struct buffer name = {0};
    char kernel_name[THREAD_NAME_SIZE];
    bool is_named = add_python_name(&name, target, thread);
    if (!is_named) {
        proc_thread_name(target->pid, thread->id, kernel_name, sizeof kernel_name);
    }
    /* A new thread inherits a name until it sets its own, so the first check is repeated soon. */
    thread->name_due = sampler->now + (thread->name_due ? NS_PER_S : 20 * NS_PER_MS);
    char handle[24] = "";
    if (thread->python.address) {
        (void)snprintf(handle, sizeof handle, "%llx", (unsigned long long)thread->python.handle);
    }
    if ((is_named || !thread->has_python_name) &&
        stacks_has_room_for_owner(sampler->options.stacks)) {
        thread->symbol = stacks_name_symbol(sampler->options.stacks, SYMBOL_THREAD,
                                            is_named ? buffer_text(&name) : kernel_name, handle, 0);
    }
    thread->has_python_name |= is_named;
    buffer_free(&name);
}

bool read_thread(struct target *target, struct thread *thread, struct thread_sample *sample) {
    bool is_whole = read_python_frames(target, thread, sample);
    if (is_whole && thread->python.address) {
        struct code_reading reading = reading_of(target);
        sample->has_left_loop = has_left_loop(&thread->loop_exit, &reading,
                                              &target->sampler->capture.python, &sample->position);
    }
    name_thread(target, thread);
    sample->thread = thread->symbol;
    sample->stack = is_whole ? 0 : stacks_add_mark(target->sampler->options.stacks, MARK_TORN);
    return is_whole;
}

/* Adds a frame under `parent`. Most match the thread's previous stack, which saves a lookup. */
static uint32_t extend(struct stacks *stacks, struct thread *thread, uint32_t parent,
                       struct named_frame frame) {
    size_t depth = parent ? stacks_frame(stacks, parent)->depth : 0;
    if (depth < thread->latest.count) {
        const struct stack_frame *known = stacks_frame(stacks, thread->latest.items[depth]);
        if (known->parent == parent && known->symbol == frame.symbol && known->line == frame.line) {
            return thread->latest.items[depth];
        }
    }
    uint32_t added = stacks_add_frame(stacks, parent, frame.symbol, frame.line);
    if (added && (depth < thread->latest.count ||
                  (depth == thread->latest.count && ARRAY_PUSH(thread->latest)))) {
        thread->latest.items[depth] = added;
    }
    return added;
}

uint32_t store_stack(struct sampler *sampler, struct thread *thread, const struct frame_list *list,
                     uint32_t mark) {
    struct stacks *stacks = sampler->options.stacks;
    /* A quarter of the table is kept for leaf frames, so that new functions still get named. */
    size_t limit = stacks->limit;
    stacks->limit -= limit / 4;
    uint32_t stack = 0;
    bool fits = !list->is_cut ||
                (stack = extend(stacks, thread, 0, (struct named_frame){.symbol = sampler->cut}));
    for (uint32_t i = list->count; fits && i-- > 0;) {
        fits = (stack = extend(stacks, thread, stack, list->frames[i])) != 0;
    }
    stacks->limit = limit;
    if (!fits) {
        uint32_t cut = stacks_add_mark(stacks, MARK_CUT);
        stack = stacks_add_frame(stacks, cut, list->frames[0].symbol, list->frames[0].line);
    }
    if (mark && (stack || fits)) {
        uint32_t marked = extend(stacks, thread, stack, (struct named_frame){.symbol = mark});
        stack = marked ? marked : stack;
    }
    if (stack && fits && list->call.symbol) {
        stacks->limit -= limit / 4;
        uint32_t call = extend(stacks, thread, stack,
                               (struct named_frame){list->call.symbol, list->call.traits, 0});
        stacks->limit = limit;
        stack = call ? call : stack;
    }
    return stack ? stack : stacks_add_mark(stacks, MARK_OTHER);
}

/* Copying a thread's registers, stack and Python frames, in its signal handler. */
#include <pthread.h>
#include <sys/auxv.h>

#include "job/preload/agent/guard.h"
#include "job/preload/agent/timers.h"

enum { PAGE = GUARDED_PAGE, MAX_STACK_SIZE = 256 << 20 };

/* A thread's descriptor lies at the top of its stack, and the program's name at the main one's. On
 * any other stack, such as a fiber's, what lies above the current page may be freed at any time. */
static uint64_t stack_end(uint64_t sp) {
    const uint64_t tops[] = {(uint64_t)pthread_self(), getauxval(AT_EXECFN)};
    for (size_t i = 0; i < COUNT_OF(tops); i++) {
        if (tops[i] > sp && tops[i] - sp < MAX_STACK_SIZE) {
            return tops[i] / 8 * 8;
        }
    }
    return (sp / PAGE + 1) * PAGE;
}

static void copy_stack(struct capture *capture, struct guard *guard) {
    uint64_t sp = capture->registers.values[STACK_REGISTER] / 8 * 8;
    uint64_t start = capture->stack_start = sp - RED_ZONE;
    uint64_t end = MIN_OF(stack_end(sp), start + CAPTURED_STACK_SIZE);
    uint64_t at = start;
    for (uint64_t size; at < end; at += size) {
        size = MIN_OF(end - at, PAGE - at % PAGE);
        if (!read_guarded(guard, at, (char *)capture->stack + (at - start), size)) {
            break;
        }
    }
    capture->stack_size = at - start;
}

void capture_thread(struct capture_area *area, size_t slot, const ucontext_t *context,
                    uint64_t now) {
    const struct capture_request *request = &area->requests[slot];
    struct capture *capture = &area->captures[slot][LOAD(request->written) % CAPTURES_PER_SLOT];
    struct guard guard = {0};
    struct reader reader = {read_guarded, &guard};
    capture->time = now;
    capture->python_thread = request->python_thread;
    capture->position =
        (struct position){(uint32_t)read_word(reader, request->position.path),
                          (int64_t)read_word(reader, request->position.lane_step),
                          (int64_t)read_word(reader, request->position.process_step),
                          read_word(reader, request->position.guessed_since) ? now : 0};
    capture->holds_gil = holds_gil(&area->layout, reader, request->gil, capture->python_thread);
    registers_from_context(&capture->registers, context);
    copy_stack(capture, &guard);
    capture->python.count = 0;
    capture->python.end = WALK_WHOLE;
    if (capture->python_thread) {
        walk_frames(&capture->python, &area->layout, reader, capture->python_thread, true);
    }
}

/* Tells that a thread has left the Python loop that took its steps.
 *
 * Nothing marks the end of a found loop, so its last step stays open. Without this, whatever the
 * job does afterwards would look like a step that hangs. A sample of an earlier step shows which
 * frame has the outermost loop. The thread has left it once that frame is gone or in no loop.
 *
 * Ownership: all zero is the first state; nothing needs freeing. Threading: one thread.
 * Failure: where the stack or its bytecode cannot be read, the thread is taken to be in its loop.
 */
#pragma once

#include "collect/sampler/python_code.h"
#include "shm/captures.h"

enum { OUTER_FRAMES = 24 };

struct outer_frames {
    uint32_t count;
    struct outer_frame {
        uint64_t code;
        uint64_t next_unit;
    } frames[OUTER_FRAMES]; /* the root first */
};

struct loop_exit {
    int64_t step;
    uint64_t judged_at;
    bool has_left;
    struct outer_frames latest;
    struct outer_frames in_loop; /* from the step before */
};

/* Call with each of the thread's stacks, once resolve_frame has accepted its frames. Returns false
 * until the step has lasted a second. */
bool has_left_loop(struct loop_exit *exit, const struct code_reading *reading,
                   const struct raw_stack *stack, const struct position *position);

/* Calls that leave the stack and come back: timed generators, with whatever is open inside them.
 *
 * If a generator is resumed under another section, that time is charged there, and the call is
 * counted where it began.
 *
 * Ownership: the caller owns a call, and starts it zeroed. It must not move while it runs, and
 *   call_finish must follow.
 * Threading: one thread at a time; a call may pause on one thread and resume on another.
 * Failure: if its frames cannot be saved, the call ends where it would have paused.
 */
#pragma once

#include "job/probe/state.h"

struct paused_frames {
    ARRAY(struct frame) frames;
};

struct call {
    bool begun;
    struct paused_frames paused;
};

/* Begins or resumes the call. A generator that is `closing` under another section than it began in
 * adds no time there. */
void call_resume(struct call *call, const lap_name *name, bool closing);
void call_pause(struct call *call);
void call_finish(struct call *call);

/* Moves `lowest` and the frames above it off the running stack. */
void frames_pause(struct thread *thread, struct frame *lowest, struct paused_frames *paused);

/* Puts paused frames back on top of the running stack. Returns the lowest one, or NULL. */
struct frame *frames_resume(struct thread *thread, struct paused_frames *paused,
                            uint32_t extra_flags);

/* Drops paused frames without counting them, and frees the list. */
void frames_forget(struct paused_frames *paused);

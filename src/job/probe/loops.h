/* The user's own steps: step() blocks, and passes. A pass is one run of loop() over its iterable.
 *
 * iter() belongs to the first step's `data`. The request that finds the iterable exhausted is not a
 * step: its time goes to the parent section, and to the time between steps if another pass follows.
 * Threads or tasks that share one iterator each have their own steps.
 *
 * Ownership: a pass is the caller's. It starts zeroed but for `options`, must not move, and ends
 *   with pass_close.
 * Threading: one thread at a time may use a pass, and it need not be the same one.
 * Failure: on allocation failure the step is not timed.
 */
#pragma once

#include "job/probe/pausing.h"
#include "job/probe/steps.h"
#include "job/probe/thread.h"

/* A weak reference to a pooled step, which is stale once the step's version has changed. */
struct step_handle {
    struct step *step;
    uint64_t version;
};

struct pass {
    struct loop_options options;
    struct step_handle latest;
    uint32_t latest_path;
    /* Once threads or tasks are seen to work on its items at the same time, each ends only its own
     * step, and the others' are kept here. */
    bool is_shared;
    uint32_t waiting;
    ARRAY(struct step_handle) others;
    struct paused_frames first_step;
};

/* Opens and numbers a step. Returns NULL on allocation failure. */
struct step *step_begin(struct thread *thread, const struct loop_options *options,
                        enum opener opener, uint64_t now);

struct step_handle step_block_begin(const struct loop_options *options);

/* Ends a step() block from outside it, as when its generator is closed. */
void step_block_abandon(struct step_handle handle);

/* Call before asking for an item. Ends the open step, and begins the next one's `data`. */
struct step_handle pass_ask(struct pass *pass);

/* Call when the item has arrived. Ends the `data` section. */
void pass_got(struct pass *pass, struct step_handle handle);

/* Call when no item came. The step is not counted, but its time is kept if `failed`. */
void pass_missed(struct pass *pass, struct step_handle handle, bool failed);

/* Call after iter(). Pauses the first step and its `data` section until the first pass_ask. */
void pass_hold(struct pass *pass, struct step_handle handle);

/* Ends the open steps. The pass may be used again. */
void pass_close(struct pass *pass);

/* Returns the innermost pass of that name with a step open on the running stack, or NULL. If
 * `within` is given, only the passes around it are searched. */
struct pass *pass_find_open(const lap_name *name, const struct pass *within);

/* Returns true if the calling thread, or else the process, is in a step. */
bool inside_a_step(void);

/* Returns true if `name` is the loop's name, its full path, or NULL. */
bool loop_has_name(const struct path *loop, const lap_name *name);

struct open_step {
    const void *loop; /* identifies the loop; never dereferenced */
    int64_t number;
    bool has_name;
};

/* Lists the calling thread's open steps, innermost first, and returns their number. `has_name` is
 * set where loop_has_name accepts `name`. */
size_t steps_open(struct open_step *steps, size_t capacity, const lap_name *name);

void note_first_user_step(struct thread *thread);

/* Like thread_enter. From then on, no loop is found in the process. */
ALWAYS_INLINE struct thread *enter_for_user_step(void) {
    struct thread *thread = thread_enter();
    if (UNLIKELY(thread && !thread->has_user_steps)) {
        note_first_user_step(thread);
    }
    return thread;
}

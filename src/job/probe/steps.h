/* A step in progress: its number, and the time of each section in it.
 *
 * A thread or task with no loop of its own takes the number of the process's current step. Steps
 * keep their numbers while laptime is disabled. A step that a reset cuts stays out of the step
 * statistics, where it would pass for a fast one.
 *
 * Ownership: step_acquire lends a step, and step_release takes it back, from any thread.
 * Threading: only the thread that has the step open may call the other functions on it.
 * Failure: on allocation failure step_acquire returns NULL, and step_add_part leaves the part out.
 */
#pragma once

#include "job/probe/state.h"

/* Step numbers that count up from here still fit exactly in a double. */
#define MAX_START (1LL << 52)

struct loop_options {
    const lap_name *name;
    int64_t start; /* or NO_STEP */
    double dt_s;   /* or 0 */
};

struct step *step_acquire(struct thread *thread);
void step_release(struct thread *thread, struct step *step);

/* Ties the step to the frame at the top of the stack, when it opens or resumes. */
void step_attach(struct thread *thread, struct stack *stack, struct step *step);

/* Undoes step_attach, when the step ends or pauses. */
void step_detach(struct step *step);

/* Gives an attached step the loop's next number, and notes the time since the step before. With
 * `may_skip_ahead`, a later `start` counts even if the loop has run before. */
void step_assign_number(struct thread *thread, struct step *step,
                        const struct loop_options *options, bool may_skip_ahead, uint64_t now);

/* Gives back the number of an attached step that turned out not to be a step. */
void step_return_number(struct step *step);

/* Counts a batch for the step, which may be NULL. A step counts only items from its first source,
 * so a loader's batch is not counted again as a model's input. But training items replace earlier
 * inference items, and exact ones replace both. */
void step_add_items(struct step *step, struct items items);

/* Adds a finished step and its parts to the view's totals. `stamp` is a time unique to the step. */
void step_commit(struct thread *thread, const struct step *step, enum view view, uint64_t ns,
                 uint64_t stamp);

/* Makes the stack's innermost step the process's current one, unless another stack already has that
 * role. The main thread takes it over from any other thread. */
void step_publish(const struct stack *stack);

/* Returns the loop of the process's current step, or the root if there is none. */
struct path *step_current_loop(void);

/* Returns the lane of the thread that runs the process's current step, or NULL. */
const struct arena_lane *step_current_lane(void);

/* Clears the process's current step in a forked child. */
void steps_forget_current(void);

void step_add_part_slow(struct step *step, struct node *node, uint64_t ns);

/* Returns true if the node's part can be found or added without a search or an allocation. */
ALWAYS_INLINE bool step_part_fits(const struct step *step, const struct node *node) {
    return node->part_serial == step->serial ||
           (node->part_serial < step->serial && step->parts.count < step->parts.capacity);
}

ALWAYS_INLINE void step_add_part_fast(struct step *step, struct node *node, uint64_t ns) {
    if (node->part_serial == step->serial) {
        step->parts.items[node->part_index].ns += ns;
    } else {
        node->part_serial = step->serial;
        node->part_index = step->parts.count++;
        step->parts.items[node->part_index] = (struct step_part){node, ns};
    }
}

ALWAYS_INLINE void step_add_part(struct step *step, struct node *node, uint64_t ns) {
    if (LIKELY(step_part_fits(step, node))) {
        step_add_part_fast(step, node, ns);
    } else {
        step_add_part_slow(step, node, ns);
    }
}

ALWAYS_INLINE const int64_t *step_number_of(const struct step *step) {
    return step ? &step->number : NULL;
}

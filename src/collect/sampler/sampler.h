/* Samples the threads of other processes (targets), by default without stopping them.
 *
 * A share p from n samples is good to about 2 * sqrt(p * (1 - p) / n) either way.
 *
 * Ownership: the sampler borrows its stacks, and must outlive its targets. A target owns the
 *   descriptors that it is given.
 * Threading: one thread.
 * Failure: `notice` is told what cannot be sampled. A stack that kept changing while it was read is
 *   recorded as [torn].
 */
#pragma once

#include <sys/types.h>

#include "format/samples.h"
#include "shm/allocation_area.h"
#include "shm/captures.h"

struct sampler_options {
    uint64_t period_ns;
    bool native;
    bool finds_native; /* also without `native`, sample a busy process that has no Python */
    bool blocking;     /* stop each running thread with ptrace while it is read */
    struct stacks *stacks;
    void (*notice)(void *context, const char *text);
    /* If not NULL, it is called when a process's memory cannot be opened. Pass the descriptor to
     * target_take_memory if one arrives. */
    void (*ask_for_memory)(void *context, pid_t pid);
    void *context;
};

struct thread_sample {
    pid_t thread_id;
    uint32_t thread; /* a SYMBOL_THREAD, or 0 */
    enum thread_state state;
    bool holds_gil;
    bool has_left_loop; /* see loop_exit.h */
    uint32_t stack;
    struct position position; /* read from the job, so not trusted */
    uint64_t time;            /* on CLOCK_MONOTONIC */
    uint64_t ns;
};

struct sample_sink {
    void *context;
    /* Gets the thread's current section and step, and their addresses in the process. The thread's
     * id is the one in the process's own pid namespace. */
    void (*locate)(void *context, pid_t thread_id, struct position *position,
                   struct position_addresses *addresses);
    void (*take)(void *context, const struct thread_sample *sample);
    /* Gets the section and step that the thread was in at a recent time on CLOCK_MONOTONIC, or
     * leaves `position` as it is. May be NULL. */
    void (*recall)(void *context, pid_t thread_id, uint64_t time, struct position *position);
};

/* Returns NULL when memory runs out. */
struct sampler *sampler_create(const struct sampler_options *options);
void sampler_free(struct sampler *sampler);

/* Returns whether the process can be sampled now. If not, appends the cause and the fix to `why`.
 * With `may_be_launcher`, the process need not be Python. */
bool sampler_can_attach(const struct sampler_options *options, pid_t pid, bool may_be_launcher,
                        struct buffer *why);

/* Returns NULL when memory runs out. The target follows the process through an exec. */
struct target *target_create(struct sampler *sampler, pid_t pid, struct sample_sink sink);

void target_set_sink(struct target *target, struct sample_sink sink);

/* These hand the target what the process's agent has sent: its open /proc/PID/mem, and the mapped
 * area that it copies stacks to. The target closes or unmaps them. */
void target_take_memory(struct target *target, int file);
void target_take_captures(struct target *target, struct capture_area *area);

bool target_lacks_memory(const struct target *target);

/* With `finds_native`, a main process that has no Python is sampled once it is busy, and at once if
 * it has sections. */
enum target_kind { ANY_PROCESS, MAIN_PROGRAM, TIMED_PROGRAM };

/* Takes one sample of each thread, with a weight of `ns`. Some may reach the sink in a later call.
 * When many threads are idle, each is sampled less often, with more weight. `keeps_main` exempts
 * the main thread from that. */
void target_sample(struct target *target, uint64_t ns, bool keeps_main, enum target_kind kind);

/* Returns the time on CLOCK_MONOTONIC before which no thread needs a sample. */
uint64_t target_rests_until(const struct target *target);

/* Returns a version such as "3.11.7", or NULL if no supported Python has been found. */
const char *target_python_version(const struct target *target);

/* `target` may be NULL. */
bool target_is_free_threaded(const struct target *target);

struct local_visitor {
    void *context;
    /* `depth` counts the thread's Python frames from 0 at the root. The texts are not printable. */
    void (*visit)(void *context, uint32_t depth, const char *name, bool is_argument,
                  const char *value);
};

/* Visits the variables that are set in each Python frame of the thread, after a call of
 * target_sample. Values that look like secrets are hidden. Returns the stack that they belong to,
 * or 0 if it cannot be read. */
uint32_t target_read_locals(struct target *target, pid_t thread_id, struct local_visitor visitor);

/* Returns NULL until a supported Python has been found. */
const struct frame_layout *target_frame_layout(const struct target *target);

/* Names the stack of a site that the process's agent has noted, and returns its id. */
uint32_t target_name_site(struct target *target, const struct allocation_area *area,
                          uint32_t index);

/* Sends any samples that the target still holds to its sink, then frees it. */
void target_free(struct target *target);

/* The sampler's private state, and the functions that its files share.
 *
 * Ownership, threading and failure: as in sampler.h.
 */
#pragma once

#include "base/ticks.h"
#include "collect/sampler/loop_exit.h"
#include "collect/sampler/memory.h"
#include "collect/sampler/native_call.h"
#include "collect/sampler/perf.h"
#include "collect/sampler/perf_map.h"
#include "collect/sampler/sampler.h"
#include "collect/sampler/unwind.h"

enum { NO_SLOT = -1 };

struct named_frame {
    uint32_t symbol;
    uint32_t line;
    uint64_t anchor;
};

struct frame_list {
    uint32_t count;
    bool is_cut;
    struct native_call call;                      /* that the innermost Python frame is in */
    struct named_frame frames[DEEPEST_STACK - 2]; /* leaf first; two places stay free for marks */
};

/* How an idle thread is sampled less often: see backoff.c. */
struct backoff {
    uint32_t waits; /* consecutive samples that found it blocked */
    uint64_t due;   /* the time of its next sample */
    uint64_t ns;    /* the weight of that sample, or 0 at the full rate */
    uint64_t end;   /* the end of the interval that the sample stands for */
};

struct thread {
    pid_t id;
    pid_t inner_id; /* in the process's own pid namespace */
    bool is_listed;
    bool is_new;                 /* Python has it, and it has not been listed or read yet */
    int status_file;             /* -1 until it is needed */
    bool has_call_status;        /* status_file is /proc's "syscall", not its "stat" */
    struct python_thread python; /* its address is 0 if the thread has no Python state */
    uint32_t symbol;
    bool has_python_name;
    uint64_t name_due;
    struct backoff backoff;
    struct loop_exit loop_exit;
    struct memory_view view;
    ARRAY(uint32_t) latest; /* the frames of its previous stack, root first */

    int slot; /* in the agent's capture area */
    unsigned missed_captures;
    ARRAY(struct thread_sample) waiting; /* Python-only samples, which captures will replace */
    ARRAY(struct thread_sample) captured;
    struct perf_source perf;
    int steadiness;  /* grows with each sample that finds it running its own code */
    bool is_delayed; /* the request to perf was for a later moment */
    /* While `waiting` waits for perf: the Python frames of that moment. */
    ARRAY(struct named_frame) pending_frames;
    struct native_call pending_call;
    bool pending_is_cut;
    uint64_t wait_key;
    uint32_t wait_stack;
};

struct thread_status {
    enum thread_state state;
    struct registers registers; /* pc and sp, if it is blocked and the kernel gives them */
    uint64_t wait_key;          /* constant during one wait on a futex or for events, or 0 */
};

struct target {
    struct sampler *sampler;
    pid_t pid;
    struct sample_sink sink;
    uint64_t started;
    struct memory memory;
    int error; /* the errno from opening the memory or the map */
    struct code_map map;
    uint64_t map_read_at;
    uint64_t search_due;
    uint64_t check_due;

    enum python_search search;
    struct python python;
    struct code_cache codes;
    struct memory_view code_view;
    struct memory_view view; /* caches Python's list of threads */

    ARRAY(struct thread) threads;
    uint64_t listed_at;
    uint64_t threads_changed_at;
    uint64_t threads_due;
    uint64_t idle_until;
    bool has_own_ids; /* it is in another pid namespace */
    size_t next_match;
    struct perf_map perf_map;

    bool is_native; /* its native stacks are sampled */
    bool has_run_python;
    struct capture_area *area;
    unsigned native_failures;
};

struct sampler {
    struct sampler_options options;
    struct image_set images;
    /* These are the symbols of the marks [cut] and [no native stack]. */
    uint32_t cut;
    uint32_t no_native_stack;
    uint64_t now;
    uint64_t idle_threads; /* summed over all targets */
    unsigned short random[3];
    int perf_error; /* set once perf is known to be refused */
    /* The rest is scratch space for the thread that is being sampled. */
    struct capture capture;
    struct native_stack native;
    struct frame_list python_frames;
    struct frame_list merged_frames;
    bool is_at_barrier; /* the latest merged stack ends in OpenMP's own code */
};

/* target.c */
void target_read_map(struct target *target);
void target_notice(const struct target *target, const char *lacking, struct buffer *why);

/* threads.c: updates the list of threads and their Python states. Returns false if Python's runtime
 * can no longer be read. */
bool threads_update(struct target *target);
bool thread_read_status(const struct target *target, struct thread *thread,
                        struct thread_status *status);
void threads_free(struct target *target);

/* backoff.c. If the thread is due, thread_is_due sets `ns` to its sample's weight. The caller then
 * calls thread_back_off if it found the thread blocked, and otherwise thread_end_backoff. */
bool thread_is_due(const struct sampler *sampler, struct thread *thread, uint64_t *ns);
void thread_back_off(struct sampler *sampler, struct thread *thread, uint64_t ns);
void thread_end_backoff(struct sampler *sampler, struct thread *thread);

/* python_stack.c: fills the sampler's `python_frames`, and all of the sample except its stack. If
 * the frames kept changing, it returns false and sets the sample's stack to [torn]. */
bool read_thread(struct target *target, struct thread *thread, struct thread_sample *sample);

/* Resolves the sampler's `capture` into `python_frames`. Returns false if the frames are torn.
 * `stack` reads the memory that they were found in, or is NULL if that is gone. */
bool name_python_frames(struct target *target, const struct reader *stack);

/* Stores the frames as a stack, and returns its id. A nonzero `mark` is added as the leaf. */
uint32_t store_stack(struct sampler *sampler, struct thread *thread, const struct frame_list *list,
                     uint32_t mark);

/* merge.c: unwinds the native stack, merges the sampler's `python_frames` into it, and returns its
 * id. The stack is read from the capture, if there is one, and beyond that from the live
 * process. */
uint32_t merged_stack(struct target *target, struct thread *thread, struct registers registers,
                      const struct capture *capture);

/* Returns the symbol of a native frame's function, and its line as a recording has it. */
struct named_frame name_native(struct stacks *stacks, const struct native_frame *frame);

/* native.c: takes the thread's sample with native frames, now or later. */
void sample_natively(struct target *target, struct thread *thread,
                     const struct thread_status *status, struct thread_sample sample);

/* Collects the agent's captures of a thread that has a slot, and sends each complete batch. */
void native_collect(struct target *target, struct thread *thread);

/* Sends any samples that wait for perf, if it has captured the thread since, or `gives_up`. */
void native_collect_late(struct target *target, struct thread *thread, bool gives_up);
void native_forget_thread(struct target *target, struct thread *thread);

/* stopping.c: calls `read` while the thread is stopped, with its registers and stack in the
 * capture. Returns 0 or an errno. */
int while_stopped(struct target *target, pid_t thread_id, void (*read)(void *context),
                  void *context);

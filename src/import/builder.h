/* Collects what a reader finds in another profiler's files, and then writes it as a recording.
 *
 * Beyond a depth of 2,048, or about 700,000 different stacks, stacks are shortened and marked
 * [cut]. Beyond about 150,000 short names, new ones become [other]. Each slice takes about 10
 * bytes of memory, and each kernel 200.
 *
 * Ownership: start with all zero except `file`; release it with builder_free.
 * Threading: the caller must lock.
 * Failure: the first errno stays in `error`. Past its limits, names and stacks are cut.
 */
#pragma once

#include <errno.h>

#include "base/environment.h"
#include "base/snapshot.h"
#include "base/units.h"
#include "format/chunk.h"
#include "format/gpu_work.h"
#include "format/records.h"
#include "format/sample_codec.h"
#include "import/ranges.h"
#include "import/slices.h"

enum { BUILT_CHUNK_SIZE = 256 << 10, MAX_TRACED_RANKS = 1 << 24 };

/* The part of the progress bar for reading. The rest is for nesting. */
static const double READING_SHARE = 0.7;

/* One file. A folder may have several for each rank, taken at different times. */
struct capture {
    int rank;
    int64_t start; /* these three cover its slices and its GPU work */
    int64_t end;
    uint64_t checksum;
    int64_t origin; /* its time that becomes 0 in the recording */
    bool is_left_out;
    bool follows_another; /* of its rank */
};

/* A process or a thread, as one file has it. Ids that are no numbers there are negative. */
struct traced_process {
    uint32_t capture;
    int64_t pid;
    uint32_t name; /* a text */
    int rank;      /* NO_RANK for that of its capture */
    bool is_device;
    bool has_loop;        /* or launches GPU work */
    uint32_t main_thread; /* 0 if it is left out */
    uint32_t leader;      /* the thread that takes the steps, or else the main one */
};

struct traced_thread {
    uint32_t process;
    int64_t id;
    uint32_t name;
    uint64_t slices;
    uint64_t kernels;
    bool has_steps;
    struct sample_key key; /* in the recording. Its process is 0 if the thread is left out */
    /* The thread's section over time, sorted by `since`. It is kept only if there is GPU work. */
    ARRAY(struct section_change {
        uint64_t since;
        uint32_t section; /* frames, or 0 */
        uint32_t loop;
        int64_t step;
    }) positions;
};

/* A process of the recording. */
struct built_process {
    uint32_t pid;
    int rank;
    size_t main; /* the first process of its rank */
    int64_t end; /* of its latest capture */
    uint32_t gpu_use;
    struct snapshot snapshot;  /* its paths */
    struct stacks paths;       /* frame N is path N */
    ARRAY(int64_t) next_steps; /* by path */
};

/* Ties GPU work to the call that launched it. Nsight Systems numbers calls for each process, and
 * other tools for each file; then `pid` is 0. */
struct correlation {
    int64_t id; /* NO_CORRELATION if there is none */
    int64_t pid;
    uint32_t capture;
};

enum { NO_CORRELATION = -1 };

struct gpu_call {
    struct correlation correlation;
    uint32_t thread;
    uint32_t wait_name; /* a frame, if the call synchronises */
    bool launches_graph;
    int64_t start;
    int64_t end;
};

struct gpu_activity {
    struct gpu_work work; /* `launcher` is a thread's number, until the work is charged */
    struct correlation correlation;
};

struct builder {
    int file;
    int error;
    void (*show_progress)(double fraction); /* or NULL */
    struct run_record run;
    uint32_t world_size;
    uint64_t wall_ns; /* if the file states it */

    ARRAY(struct capture) captures;
    ARRAY(struct traced_process) traced;
    ARRAY(struct traced_thread) threads;
    struct hash_index traced_index;
    struct hash_index thread_index;
    struct slices slices;
    bool has_stacks;
    bool has_xla_processes; /* the latest capture is a trace of JAX or TensorFlow */
    int64_t longest_step_ns;
    struct ranges ranges;
    ARRAY(struct gpu_call) gpu_calls;
    ARRAY(struct gpu_activity) gpu_work;
    struct sample_sums calls;
    struct stacks stacks;
    size_t names_size; /* how much of stacks.size the names take */
    bool was_cut;

    ARRAY(struct built_process) processes;
    uint64_t sequence;
    uint64_t end;
    uint64_t events;
    struct stack_counts written;
    struct buffer samples;
    struct sample_context context;
    struct buffer payload;
};

/* `path` is that of the file or the folder. */
void builder_start(struct builder *builder, const char *path);

/* What is added from now on is of one more file. */
void builder_next_capture(struct builder *builder);

/* These find or add one in the latest capture, and return its number. On allocation failure that is
 * 0, a spare one that is left out of the recording. */
uint32_t builder_process(struct builder *builder, int64_t pid);
uint32_t builder_thread(struct builder *builder, int64_t pid, int64_t id);

/* Returns 0 if there is no room for it. */
uint32_t builder_text(struct builder *builder, const char *text);

/* These never return 0. With no room left, a name becomes [other] and a stack starts at [cut]. */
uint32_t builder_symbol(struct builder *builder, enum symbol_kind kind, const char *name,
                        const char *file, uint32_t line);
uint32_t builder_frame(struct builder *builder, uint32_t parent, uint32_t symbol, uint32_t line);

/* Widens the latest capture to hold that span. */
void builder_cover(struct builder *builder, int64_t start, int64_t end);

void builder_slice(struct builder *builder, struct timed_slice slice);

/* Adds a sample at *time, and moves that on by `ns`. Returns false if it would pass MAX_TIME_NS. */
bool builder_stack(struct builder *builder, uint32_t thread, uint32_t stack, int64_t *time,
                   double ns);

/* Adds counted calls. Their key's `process` is a thread's number. */
void builder_calls(struct builder *builder, struct sample_sum sum);

void builder_notice(struct builder *builder, const char *format, ...) PRINTF_LIKE(2, 3);

void builder_free(struct builder *builder);

/* The rest is for writing the recording. */
void builder_sample(struct builder *builder, struct sample sample);
void builder_flush_samples(struct builder *builder);
void builder_chunk(struct builder *builder, struct chunk chunk, struct buffer *payload);

static inline void builder_require(struct builder *builder, bool has_memory) {
    builder->error = has_memory || builder->error ? builder->error : ENOMEM;
}

static inline struct capture *capture_of(const struct builder *builder, uint32_t thread) {
    uint32_t process = builder->threads.items[thread].process;
    return &builder->captures.items[builder->traced.items[process].capture];
}

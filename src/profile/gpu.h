/* GPU work, one piece at a time or summed, and a profile's totals of it.
 *
 * Ownership: all zero is empty; each has its function to free it. Threading: none of its own.
 * Failure: false when memory runs out.
 */
#ifndef LAPTIME_PROFILE_GPU_H
#define LAPTIME_PROFILE_GPU_H

#include "contract/gpu_kinds.h"
#include "profile/samples.h"

enum { MOST_DEVICES = 64, PROFILED_STEPS_KEPT = 256 };

/* Every figure adds up, over any set of pieces. */
enum gpu_figure {
    FIGURE_COUNT,
    FIGURE_NS,
    FIGURE_BYTES,
    FIGURE_HOST_NS,    /* in the call that launched it; an operator's own time */
    FIGURE_BLOCKED_NS, /* the part of that in which the host waited for it */
    FIGURE_BUSY_NS,    /* that no earlier piece on its device covers */
    FIGURE_IDLE_NS,    /* since its device was last busy */
    FIGURE_EXPOSED_NS, /* the change in communication that no other kernel hides; may be negative */
    GPU_FIGURES,
};

struct gpu_sum {
    /* The section that it is charged to, that section's thread, and its own name as the stack. */
    struct sighting seen;
    uint32_t kind;
    uint32_t flags;
    uint32_t device;
    int64_t figures[GPU_FIGURES];
};

struct gpu_work {
    struct gpu_sum sum;
    uint32_t stream;
    uint32_t launcher; /* the thread */
    uint64_t launch;
    uint64_t start;
    int64_t step;
};

struct gpu_sums {
    ARRAY(struct gpu_sum) rows;
    struct hash_index index;
};

/* The row that it would be added to, or NULL. */
struct gpu_sum *gpu_sums_find(const struct gpu_sums *sums, const struct gpu_sum *key);
bool gpu_sums_add(struct gpu_sums *sums, const struct gpu_sum *more);
void gpu_sums_free(struct gpu_sums *sums);

static inline bool runs_on_device(uint32_t kind) { return kind <= GPU_MEMSET; }

/* Means per rank. */
struct gpu_totals {
    double kernels;
    double kernel_s;
    double copies;
    double copy_s;
    double work_s; /* kernels, copies and memsets */
    double span_s;
    double busy_s;
    double idle_s;
    double exposed_s;
    double sync_wait_s;
    double wait_s; /* with copies that block */
    double graph_launches;
    double timed_steps; /* 0 if all were timed */
    double timed_s;
    double pause_s;
};

struct gpu_named {
    uint32_t name; /* a frame */
    uint32_t role;
    double count;
    double seconds;
    double self_s;
    double bytes;
};

typedef ARRAY(struct gpu_named) gpu_list; /* the most time first */

struct profile_gpu {
    bool has_pieces; /* kernels and copies were traced */
    bool has_spans;
    bool is_unmeasured; /* the job uses CUDA, and neither was taken */
    uint64_t lost;
    struct gpu_sums sums; /* `process` is the role, and `section` a node or NO_NODE */
    ARRAY(struct profiled_step {
        uint32_t loop;
        int64_t number;
    }) profiled;
    double devices; /* of one rank */
    /* Set by profile_sum_gpu. */
    struct gpu_totals all;
    ARRAY(struct gpu_totals) own; /* by node, as is the next */
    ARRAY(struct gpu_totals) within;
    struct gpu_named copies[COPY_DIRECTIONS];
    gpu_list kernels;
    gpu_list operators;
};

struct profile;
bool profile_sum_gpu(struct profile *profile);
void profile_gpu_free(struct profile_gpu *gpu);

/* NaN where it was not measured. */
double gpu_seconds_of(const struct profile *profile, uint32_t node);
double gpu_wait_seconds_of(const struct profile *profile, uint32_t node);

/* The share of a section's host time that fell in steps whose GPU work was timed. */
double timed_share_of(const struct profile *profile, uint32_t node);

#endif

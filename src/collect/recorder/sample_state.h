/* The recorder's sampling state: the schedule, and the samples and sums that are not yet written.
 *
 * Ownership: part of the recorder. Threading: its one thread.
 * Failure: with no memory or no room, a sample keeps its time and loses its stack.
 */
#pragma once

#include "base/source_text.h"
#include "collect/sampler/sampler.h"
#include "format/sample_codec.h"
#include "shm/call_area.h"

enum { HOT_SAMPLES = 3 };

/* The user's files, and which of their lines are hot. */
struct excerpts {
    uint64_t room; /* bytes of the recording that they may still take */
    size_t held_bytes;
    ARRAY(uint32_t) own_frames; /* for each frame, the innermost of the user's; 0 until known */
    ARRAY(struct own_file {
        uint32_t path; /* a text of the stacks */
        struct source_text text;
        struct {
            uint8_t samples; /* counted only up to HOT_SAMPLES */
            bool is_written;
        } *lines; /* by number */
    }) files;
    struct buffer pending;
};

struct sampling {
    struct sampler *sampler; /* NULL if sampling is off */
    uint64_t due;
    unsigned short random[3];
    uint64_t rounds; /* periods that were sampled or skipped so far */
    uint64_t taken;
    uint64_t skipped;
    struct stacks stacks;
    struct stack_counts written;
    struct buffer pending;
    struct sample_context context;
    struct sample_sums sums;
    size_t max_sums;
    struct excerpts excerpts;
    struct buffer notices; /* each ends in a newline */
};

/* The sampling state of one process. */
struct sampled_process {
    struct recorder *recorder;
    struct target *target;
    uint64_t rests_until; /* a copy, so that a round need not touch the target */
    uint32_t frame;       /* its SYMBOL_PROCESS */
    /* Its main thread has left a found loop, whose last step is still open. */
    bool is_past_its_loop;
    bool is_named_as_python;
    bool is_judged; /* whether it is a launcher */
    bool is_alone;
    ARRAY(uint32_t) sections; /* the frame of each path */
    /* The main thread's samples that wait for the job to find out where they belong. */
    ARRAY(struct held_sample {
        struct sample sample;
        struct position guess;
        uint32_t slow_guess; /* as in arena_lane */
    }) held;
};

/* The state of counted calls: for the whole recorder, and then for one process. */
struct counting {
    struct sample_sums ended;
    bool has_changes;
    uint64_t written_hash;
    uint64_t due;
};

struct counted_process {
    const struct call_area *area; /* or NULL */
    bool has_counted;
    ARRAY(uint32_t) symbols; /* by function */
    ARRAY(struct counted_node {
        uint32_t frame; /* 0 for a root, or for an invalid node */
        uint32_t parent;
        uint64_t children_ticks;
        bool is_cut;
    }) nodes;
};

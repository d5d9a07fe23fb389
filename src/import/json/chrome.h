/* Chrome's trace events, also as torch.profiler, JAX, VizTracer, py-spy and laptime write them.
 *
 * A trace may be an array or an object. Its slices (the X, B and E events) are read, and others
 * such as counters are skipped. If it holds a sampled profile, that gives the functions, and the
 * slices become sections. The traces of py-spy and laptime give samples, and laptime's also keep
 * ranks, steps, sections and GPU work.
 *
 * Ownership: start with all zero but `builder`; release it with chrome_trace_free.
 * Threading: the caller must lock. Failure: the cause is in the stream's input.
 */
#pragma once

#include "import/json/sampled.h"

typedef ARRAY(struct begun_slice {
    struct timed_slice slice;
    uint32_t range_name; /* a text of `range_names`, if it is an annotation */
}) begun_slices;

struct chrome_trace {
    struct builder *builder;
    struct sampled_trace *sampled;
    uint64_t events;
    bool skips_other_values; /* in an array that may be no trace at all */
    uint64_t spans;
    uint64_t unmatched_ends;
    int64_t latest;
    ARRAY(begun_slices) begun; /* by thread */
    struct stacks range_names;
    struct buffer name;
};

/* Reads the elements of an array that has been entered. */
void chrome_read_events(struct chrome_trace *trace, struct json_stream *stream);

/* Ends the slices that are still open, and says what was left out. */
void chrome_finish(struct chrome_trace *trace);

void chrome_trace_free(struct chrome_trace *trace);

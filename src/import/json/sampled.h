/* Chrome's sampled profiles: V8's, as a .cpuprofile or as events of a trace, and the samples and
 * stack frames of the trace format itself. Frames may come after the samples that name them.
 *
 * A .cpuprofile needs its timeDeltas.
 *
 * Ownership: start with all zero but `builder`; release it with sampled_free.
 * Threading: the caller must lock. Failure: the cause is in the stream's input.
 */
#pragma once

#include "import/json/event.h"
#include "import/labels.h"

enum node_state { NODE_MENTIONED, NODE_DESCRIBED, NODE_ON_THE_WAY, NODE_RESOLVED };

struct sampled_trace {
    struct builder *builder;
    ARRAY(struct sampled_node {
        int64_t id;
        uint32_t profile;
        uint32_t parent; /* a node's number, from 1 */
        struct function_line function;
        uint32_t frame;
        enum node_state state;
    }) nodes;
    struct hash_index index;
    ARRAY(struct sampled_profile {
        int64_t pid; /* these two are its key. A profile of the trace format has a thread's id. */
        int64_t id;
        bool is_of_v8;
        uint32_t thread;
        int64_t start;
        int64_t end;
        ARRAY(uint32_t) nodes;
        ARRAY(int64_t) times; /* for V8, each since the one before */
    }) profiles;
};

/* Takes an event of the phase P. */
void sampled_add_event(struct sampled_trace *trace, const struct trace_event *event);

/* Reads the value of the stream's latest member, if its key is one of these formats'. */
bool sampled_read_member(struct sampled_trace *trace, struct json_stream *stream);

/* Adds the samples to the builder, and returns whether there were any. */
bool sampled_finish(struct sampled_trace *trace, struct input *input);

void sampled_free(struct sampled_trace *trace);

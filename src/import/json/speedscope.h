/* speedscope's format. Its frames may come last, so its profiles are held until then.
 *
 * Both sampled and evented profiles are read. The unit "none" gives counts.
 *
 * Ownership: start with all zero but `builder`; release it with speedscope_free.
 * Threading: the caller must lock. Failure: the cause is in the stream's input.
 */
#pragma once

#include "import/json/stream.h"
#include "import/labels.h"

struct speedscope {
    struct builder *builder;
    bool has_profiles;
    struct stacks texts;
    ARRAY(struct speedscope_frame {
        uint32_t name; /* texts; 0 if it has none */
        uint32_t file;
        int64_t line;
        struct function_line functions[2]; /* by line_meaning, once it is used */
    }) frames;
    ARRAY(struct speedscope_profile {
        uint32_t name; /* texts */
        uint32_t type;
        uint32_t unit;
        /* As varints: each sample's depth and frames, or each event's frame and whether it closes.
         */
        struct buffer places;
        size_t place_count;
        ARRAY(double) values; /* the samples' weights, or the events' times */
    }) profiles;
};

/* Reads the value of the stream's latest member, if its key is one of this format's. */
bool speedscope_read_member(struct speedscope *file, struct json_stream *stream);

/* Adds the profiles to the builder. */
void speedscope_finish(struct speedscope *file, struct input *input);

void speedscope_free(struct speedscope *file);

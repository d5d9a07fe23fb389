#include "analysis/bounded_buffers.h"

static const double SAME_SHARE = 0.15;
/* malloc's own heap also has some pages that were reserved before they were touched. */
static const double MIN_PREALLOCATED = 0.3;

struct buffers containers_in(const struct step_table *table, const struct process_memory *memory,
                             const struct memory_trend *trend) {
    struct buffer_reading first = {0};
    struct buffer_reading filling = {0};
    struct buffer_reading last = {0};
    ARRAY_EACH (reading, memory->buffers) {
        last = *reading;
        first = first.bytes > 0 ? first : last;
        filling = last.bytes < last.full_bytes && last.bytes > filling.bytes ? last : filling;
    }
    double steps = step_at(table, trend->last.time) - step_at(table, trend->first.time);
    double filling_steps = step_at(table, filling.time) - step_at(table, first.time);
    double bytes = (filling.bytes - first.bytes) / filling_steps * steps;
    /* A buffer that stopped filling long ago says nothing of what has grown since. */
    if (last.time > filling.time) {
        bytes = fmin(bytes, (fmax(last.bytes, filling.bytes) - first.bytes) / ALL_IN_BUFFERS);
    }
    double since_bytes =
        bytes / steps * fmax(step_at(table, trend->last.time) - step_at(table, last.time), 0);
    return (struct buffers){filling_steps > 0 ? bytes / trend->bytes : 0,
                            fmax(last.full_bytes - last.bytes - since_bytes, 0),
                            filling.is_cache ? "an lru_cache that has a maxsize"
                                             : "a deque that has a maxlen",
                            filling.is_cache ? "by about" : "at about"};
}

struct buffers preallocated_in(const struct memory_trend *trend, double live_share) {
    double before = (double)trend->first.bytes[MEMORY_RESERVED];
    double reserved_share = ((double)trend->last.bytes[MEMORY_RESERVED] - before) / trend->bytes;
    double share = 1 - fmax(reserved_share, live_share);
    bool is_beside_leak = fmin(reserved_share, live_share) >= 1 - ALL_IN_BUFFERS;
    return (struct buffers){before > 0 && is_beside_leak && share > MIN_PREALLOCATED ? share : 0,
                            .largest = "a buffer that was allocated earlier"};
}

struct allocator line_beside(const struct folding *folding, const struct memory_record *record,
                             double buffers_share, struct allocator *rival) {
    struct allocator top = top_allocating_line(folding, record, 0);
    struct allocator next = top_allocating_line(folding, record, top.frame);
    if (!next.frame || fabs(top.bytes / top.all_bytes - buffers_share) >= SAME_SHARE) {
        return top;
    }
    *rival = next.bytes < ALL_IN_BUFFERS * top.bytes ? *rival : next;
    return rival->frame ? top : next;
}

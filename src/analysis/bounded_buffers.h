/* How much of a process's growth only fills a buffer, and so will stop.
 *
 * Ownership: plain values. Threading: only reads the profile. Failure: none.
 */
#pragma once

#include "analysis/memory_trend.h"

/* Shares of the growth. What lies beyond either is put down to the error in estimating sizes. */
static const double SOME_IN_BUFFERS = 0.15;
static const double ALL_IN_BUFFERS = 0.85;

struct buffers {
    double share;      /* of the growth */
    double room_bytes; /* that they have yet to fill */
    const char *largest;
    const char *stops; /* "at about", or "by about" if it may stop sooner; NULL for no container */
};

/* Its deques that have a maxlen, and its caches that have a maxsize. */
struct buffers containers_in(const struct step_table *table, const struct process_memory *memory,
                             const struct memory_trend *trend);

/* A buffer that was allocated in advance, if its pages are touched while new allocations stay too.
 * `live_share` is the share of those, going by the samples. */
struct buffers preallocated_in(const struct memory_trend *trend, double live_share);

/* Returns the line that leaks beside containers: one that has their share is what fills them. If
 * two lines allocate about as much, either may be the leak, and the second is the `rival`. */
struct allocator line_beside(const struct folding *folding, const struct memory_record *record,
                             double buffers_share, struct allocator *rival);

/* A series is a figure that has a value in each step, described by data alone. A recording lists
 * the series that its recorder read, so readers handle a new one with no new code.
 *
 * Ownership: lists are plain values. Threading: no state.
 * Failure: a list that is full refuses further series.
 */
#pragma once

#include "base/codec.h"

/* Recordings store these numbers, so new ones go at the end. */
enum series_unit { IN_COUNTS, IN_NS, IN_BYTES, SERIES_UNITS };
enum series_combine { COMBINE_SUM, COMBINE_LAST, COMBINE_MAX, SERIES_COMBINES };
enum series_owner { OWNER_PROCESS, OWNER_THREAD, SERIES_OWNERS };

enum { MAX_SERIES = 32, SERIES_NAME_SIZE = 32 };

struct series {
    char name[SERIES_NAME_SIZE]; /* its column in CSV and its key in JSON; times end in "_s" */
    enum series_unit unit;
    enum series_combine combine; /* how the values of two spans of time make one */
    enum series_owner owner;
};

/* A series is known by its place in a list. Every list begins with these. */
enum { SERIES_CPU, SERIES_CPU_WAIT, SERIES_RSS, SERIES_READ, SERIES_WRITTEN, STANDARD_SERIES };

#define HELD_SERIES_NAME "held_bytes"
#define SHARED_SERIES_NAME "shared_bytes"
#define GPU_ALLOCATED_SERIES_NAME "gpu_allocated_bytes"
#define GPU_RESERVED_SERIES_NAME "gpu_reserved_bytes"
#define GPU_RETRIES_SERIES_NAME "gpu_alloc_retries"

struct series_list {
    uint32_t count;
    struct series items[MAX_SERIES];
};

extern HIDDEN const struct series_list standard_series;

/* Returns the place of the series with that name, after adding it if it is new. Returns MAX_SERIES
 * if there is no room. */
uint32_t series_list_add(struct series_list *list, const struct series *series);

/* Returns the place of the series with that name, or MAX_SERIES. */
uint32_t series_list_find(const struct series_list *list, const char *name);

/* Writes the series that follow the standard ones. */
void put_series_list(struct buffer *out, const struct series_list *list);

/* For each series of one stream, its place in the list of the whole recording, or MAX_SERIES. */
typedef uint8_t series_map[MAX_SERIES];

/* Adds a stream's series to `list`. A cursor at its end stands for the standard ones alone. */
void get_series_list(struct cursor *cursor, struct series_list *list, series_map map);

/* Returns the value of a span of time that is made of two, where `later` is the second's. */
static inline double series_combined(enum series_combine combine, double earlier, double later) {
    if (combine == COMBINE_SUM) {
        return earlier + later;
    }
    return combine == COMBINE_MAX && earlier > later ? earlier : later;
}

/* Times are stored in nanoseconds and shown in seconds. */
static inline double series_shown(const struct series *series, double value) {
    return series->unit == IN_NS ? value / 1e9 : value;
}

/* Totals that can be merged exactly, across threads and processes.
 *
 * Ownership: all zero is empty; release a tally with tally_free. Threading: the caller must lock.
 * Failure: a function returns false when memory runs out.
 */
#pragma once

#include <math.h>

#include "base/histogram.h"
#include "base/sections.h"

/* The totals of one section. struct arena_row in shm/arena_layout.h explains the fields. */
struct tally {
    uint64_t samples;
    uint64_t folded;
    uint64_t sum;
    uint128 squares;
    uint64_t min;
    uint64_t max;
    int64_t min_step;
    int64_t max_step;
    int64_t extra;
    uint64_t open;
    uint64_t last;
    uint64_t last_at;
    uint64_t stepped;
    uint64_t between;
    uint64_t items;
    uint64_t sized_steps;
    uint64_t first_at; /* recordings do not keep it */
    struct histogram histogram;
};

struct counter_tally {
    uint64_t count;
    uint64_t last_at; /* 0 if it never had a value */
    double sum;
    double min;
    double max;
    double last;
};

struct slow_step {
    int64_t number;
    uint64_t ns;
    uint32_t part_count;
    /* Packed, since a report on a thousand ranks holds some 16,000 of these steps. */
    struct __attribute__((packed, aligned(4))) slow_step_part {
        uint32_t place; /* a path in a snapshot, a node in a profile */
        uint64_t ns;
    } parts[SLOW_STEP_PARTS];
};

/* A figure is NaN, or NO_STEP, if there are too few samples to give it. */
struct distribution {
    double mean_s;
    double std_s;
    double min_s;
    double max_s;
    double p50_s;
    double p99_s;
    int64_t min_step;
    int64_t max_step;
};

static inline double seconds_of(double ns) { return ns / 1e9; }
/* The result is clamped, since a damaged recording may hold any number. */
static inline uint64_t ns_of(double seconds) {
    return (uint64_t)fmin(fmax(seconds * 1e9, 0), 1e18);
}
static inline double step_as_double(int64_t step) { return step == NO_STEP ? NAN : (double)step; }

bool tally_is_empty(const struct tally *tally);
bool tally_add_sample(struct tally *tally, uint64_t ns, int64_t step);
bool tally_merge(struct tally *into, const struct tally *from);
struct distribution tally_distribution(const struct tally *tally);
void tally_free(struct tally *tally);

void counter_merge(struct counter_tally *into, const struct counter_tally *from);

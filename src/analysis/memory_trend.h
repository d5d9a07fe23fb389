/* What the rules on memory share: whether a curve keeps rising, in which steps, and which function
 * allocated what stayed. Times are nanoseconds from the start of the run.
 *
 * Ownership: plain values. Threading: only reads the profile. Failure: none.
 */
#pragma once

#include "analysis/analysis.h"

struct memory_trend {
    enum { MEMORY_FLAT, MEMORY_RISES, MEMORY_LEVELS_OFF } shape;
    struct memory_point first;
    struct memory_point last;
    double bytes; /* from the first to the last */
};

/* Looks at the points from `from` up to `to`. */
struct memory_trend memory_trend_of(const struct step_table *table, const memory_curve *curve,
                                    enum memory_measure measure, uint64_t from, uint64_t to);

static inline double bytes_per_ns(const struct memory_trend *trend) {
    return trend->bytes / (double)(trend->last.time - trend->first.time);
}

/* The step that the loop was in at that time, with the part of it that had passed. */
double step_at(const struct step_table *table, uint64_t time);

/* The user's function whose allocations hold the most, and its line that holds the most. */
struct allocator {
    uint32_t frame;                 /* 0 if there is none */
    const struct memory_site *site; /* its largest */
    double bytes;
    double all_bytes; /* of every function */
};

struct allocator top_allocator(const struct folding *folding, const struct memory_record *record,
                               bool is_at_peak);

/* Of what stayed, the largest line other than that of the frame `except`, which may be 0. */
struct allocator top_allocating_line(const struct folding *folding,
                                     const struct memory_record *record, uint32_t except);

/* The part of the trend's growth that those bytes, gained while it was sampled, account for. It is
 * 0 if the samples are from another time. */
double share_of_growth(const struct memory_record *record, const struct memory_trend *trend,
                       double gained_bytes);

/* A loss that is detached gives no gradients, so the advice must say which losses it is for. */
#define ADVICE_ON_GRAPHS                                                                           \
    "If a loss or a statistic is only logged, store its .item() or .detach(), so that its graph "  \
    "is freed. If losses are summed to be trained on, call backward() on each: gradients add up"

/* Makes the allocator the finding's culprit, says " in f (file:line)", and advises on it. */
void blame_allocator(struct finding *finding, const struct allocator *allocator);

/* Says "the machine's 24.0 GB", or the like. */
void say_limit(struct finding *finding, const struct memory_record *record);

/* Appends "worker 123", "rank 2", "the main process", or the like. */
void add_process_name(struct buffer *out, const struct profile *profile,
                      const struct process_memory *memory);

static inline void say_process(struct finding *finding, const struct process_memory *memory) {
    add_process_name(&finding->text, finding->analysis->profile, memory);
}

/* The times between which the loop's memory is judged: from after its warm-up to its end. */
uint64_t steady_from(const struct analysis *analysis);
uint64_t loop_end(const struct analysis *analysis);

/* Whether this is the loop to judge, and is long enough. */
bool can_show_a_leak(const struct analysis *analysis);

/* Adds a series of bytes, as MEMORY_HELD. It may be MAX_SERIES. False when memory runs out. */
bool add_series_curve(memory_curve *curve, const struct step_table *table, uint32_t series);

/* Says "1.00 MB a step: from 2.00 GB at step 5 to 3.00 GB at step 1005", and lists those steps. */
void say_rate_of_growth(struct finding *finding, const struct step_table *table,
                        const struct memory_trend *trend, enum memory_measure measure);

/* Rounds a step that is forecast to three digits. Returns NaN if it is too far off to matter. */
double rounded_step(double step);

/* Ranges with a number in their name. A job that pushes "step 1", "step 2" and so on has one loop,
 * and not a section for each, while "layer 1" and "layer 2" in every step are two sections. Names
 * that differ only in their numbers form a series, and the whole trace tells which it is.
 *
 * A series with a word such as "step", "iter", "batch" or "epoch" is one loop. If its numbers
 * restart, as in each epoch, there must be eight different ones, and the steps are renumbered.
 *
 * Any other series needs eight or more names that come once each, such as "solve 1" to "solve
 * 8". In a trace with no other loop, it is one loop if its ranges fill half of the time from the
 * first to the last, and contain the other numbered ranges. In a trace with steps, it is one
 * section. Names such as "layer 1", or "conv1" in every step, stay a section each.
 *
 * Ownership: all zero is empty; release it with ranges_free. Threading: the caller must lock.
 * Failure: with no room or no memory left, a range is taken by its name as it is.
 */
#pragma once

#include "format/stacks.h"
#include "import/slices.h"

/* Whether each name is a section, all are one section, or all are the steps of one loop. */
enum series_use { SERIES_APART, SERIES_JOINED, SERIES_LOOP };

struct ranges {
    struct stacks names; /* only the texts are used, in both */
    struct stacks patterns;
    ARRAY(struct range_name {
        uint32_t series;
        uint32_t thread; /* on which it was first seen */
        int64_t start;
        int64_t number;
    }) by_name;
    ARRAY(struct range_series {
        uint32_t thread; /* the figures are those of the first thread that had it */
        uint64_t names;
        uint64_t count;
        int64_t start;
        int64_t end;
        double total_ns;
        bool names_a_step; /* it has a word such as "iteration" */
        bool names_a_part; /* or one such as "layer" */
        bool counts_up;
        enum series_use use;
    }) series;
};

/* Returns the name's number from 1, or 0 if it has no digits. */
uint32_t ranges_add(struct ranges *ranges, const char *name, const struct timed_slice *slice);

/* Call it once all are added. `longest_step_ns` is 0 unless the trace marks its steps itself. */
void ranges_decide(struct ranges *ranges, int64_t longest_step_ns);

/* Makes a SLICE_NUMBERED a section or a step, and returns the name that it is to have. */
const char *ranges_resolve(const struct ranges *ranges, struct timed_slice *slice);

void ranges_free(struct ranges *ranges);

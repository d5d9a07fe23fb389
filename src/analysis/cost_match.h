/* Matches the table of known costs against a set of stack samples.
 *
 * Ownership: set `analysis`, and add to `sums`; release it with matcher_free. Threading: only reads
 * the profile. Failure: noted in the findings.
 */
#pragma once

#include "analysis/analysis.h"
#include "analysis/costs/known_cost.h"

/* The caller sorts samples into up to this many parts, which it keeps in a key's `owner`. */
enum part { PART_EARLY, PART_MIDDLE, PART_LATE, PART_BETWEEN, PART_WORKERS, PARTS };

struct matcher {
    const struct analysis *analysis;
    struct sample_sums sums; /* each key's `stack` includes its native call */
    ARRAY(const struct known_cost *) costs;
    ARRAY(uint8_t *) marks; /* for each symbol, how it bears on each cost */
    ARRAY(bool) is_present;
    ARRAY(bool) is_from_any_caller;
};

struct cost_match {
    const struct known_cost *cost;
    double seconds;
    double by_part[PARTS];
    double by_state[THREAD_STATES];
    double function_s; /* more that the fix removes, for WHOLE_FUNCTION */
    double gil_s;
    double growth; /* the caller may set this, in place of what the parts show */
    uint64_t samples;
    /* Where most of that time lies. */
    uint32_t call;
    uint32_t site; /* the user's frame above the call, or 0 */
    uint32_t section;
};

/* Leaves out imports, compiling and waits for the GIL, which are accounted for elsewhere. */
void matcher_add(struct matcher *matcher, struct sample_key key, enum part part, double seconds,
                 uint64_t count);

/* Call it once, after the last sample. Returns the number of known costs. */
size_t matcher_start(struct matcher *matcher);

/* Only samples that have not been taken count. */
struct cost_match match_cost(const struct matcher *matcher, size_t index);
void take_matched(struct matcher *matcher, size_t index);
void matcher_free(struct matcher *matcher);

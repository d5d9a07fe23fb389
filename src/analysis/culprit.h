/* Finds the function that some time lies in, from the stack samples that it is offered.
 *
 * It is the deepest of the user's own functions that holds most of the time. If the job is an
 * installed package, run with -m or by its own command, that package counts as the user's code.
 *
 * Ownership: search_finish releases a search that has started; its `total` stays. Threading: only
 * reads the profile. Failure: noted in the findings.
 */
#pragma once

#include "analysis/analysis.h"

/* A function is the culprit if it holds this much of the time in question, with its callees. */
static const double MAJORITY = 0.6;

struct weights {
    double slow;      /* seconds of a slow step, in the place that is searched */
    double usual;     /* seconds of a usual step, in that place */
    double elsewhere; /* in the rest of the loop; only its proportions matter */
};

struct search {
    const struct analysis *analysis;
    const struct stacks *stacks;
    struct weights *frames; /* both include what is called from there */
    struct weights *symbols;
    struct weights total;
    struct culprit culprit;
};

static inline double grown(struct weights weights) { return weights.slow - weights.usual; }

/* False if there are no stacks, or when memory runs out. */
bool search_start(struct search *search, const struct analysis *analysis);
void search_offer(struct search *search, uint32_t stack, uint32_t state, struct weights weights);
struct culprit search_finish(struct search *search);

/* Returns the function with most of the time that COUNTS. A function that also takes much of the
 * time that it COMPARES with gives way to its caller. */
enum sample_use { SAMPLE_IGNORED, SAMPLE_COUNTS, SAMPLE_COMPARES };
typedef enum sample_use sample_judge(const struct analysis *analysis, const struct sample_key *key,
                                     uint32_t node);
struct sample_filter {
    sample_judge *use;
    uint32_t node;
    const struct sample_sums *sums; /* NULL for all of the profile's */
};
struct culprit find_heaviest(const struct analysis *analysis, struct sample_filter filter);

/* Whether the steps of some runs are faster or slower than those of others.
 *
 * Ownership: start from zero but for `planned`; release with comparison_free. It keeps nothing of
 *   the profiles. Threading: none of its own.
 * Failure: `difference.names.failed` is set when memory runs out.
 */
#ifndef LAPTIME_FINDINGS_COMPARISON_H
#define LAPTIME_FINDINGS_COMPARISON_H

#include "findings/difference.h"

/* How much identical runs are taken to vary, where there are too few to tell. */
#define ASSUMED_RUN_DEVIATION 0.12
/* The largest change that still counts as none. */
#define SAME_WITHIN 0.05

enum verdict { VERDICT_FASTER, VERDICT_SLOWER, VERDICT_SAME, VERDICT_UNCLEAR };

struct compared_run {
    const char *name; /* borrowed */
    enum side side;
    uint64_t steps; /* after the warm-up */
    uint64_t warmup_steps;
    double step_s;
    double error;      /* of that mean, as a fraction of it, from within the run */
    double wait_share; /* for a core */
};

struct comparison {
    size_t planned[SIDES]; /* runs */
    ARRAY(struct compared_run) runs;
    struct buffer loop; /* its path; empty if whole runs are compared */
    struct difference difference;

    /* Set by comparison_finish. */
    enum verdict verdict;
    double change;
    double low; /* a 95% interval */
    double high;
    double run_deviation; /* NaN if there are too few runs */
};

/* Its `chosen_loop`, or the whole run if it has none. False if that took no time. */
bool comparison_add_run(struct comparison *comparison, enum side side, const char *name,
                        const struct profile *profile);

void comparison_finish(struct comparison *comparison);
void comparison_free(struct comparison *comparison, struct buffer *filled);

#endif

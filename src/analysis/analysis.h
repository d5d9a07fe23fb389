/* What a rule sees of one loop: its step table, its baseline, and the time that more specific rules
 * have not claimed.
 *
 * Ownership: release it with analysis_free, also after a failure. Threading: only reads the
 * profile. Failure: noted in the findings.
 */
#pragma once

#include "analysis/baseline.h"
#include "analysis/finding.h"

/* With N workers that cannot keep up, every Nth step does the waiting. */
enum { MAX_WORKERS = 64 };

/* What the rules of the present layer have explained. Where two claim one cell, the larger holds.
 */
struct claims {
    double *cells;                 /* NULL until a step is claimed */
    double steady_s[MAX_SECTIONS]; /* in steps that the table has no row for */
    size_t warmup_steps;
};

struct analysis {
    const struct folding *folding;
    const struct profile *profile;
    struct findings *findings;
    uint32_t node;
    const struct profile_loop *loop; /* with means over only the ranks that run it */
    const struct step_table *table;
    size_t width;     /* the table's sections */
    bool is_complete; /* the table has a row for every step */
    double whole_s;   /* what a cost is held against */
    struct baseline baseline;
    const struct level *typical; /* of the commonest kind of step */

    /* What earlier layers of rules have left. */
    double *cells;                 /* see cells_of */
    double steady_s[MAX_SECTIONS]; /* each section's own time over the run */
    size_t warmup_steps;           /* the first rows */
    size_t earlier_from;           /* their findings, as a range of the list */
    size_t earlier_to;

    const struct rule *rule; /* that is running */
    struct claims *claims;
    struct profile_loop own_loop;
    struct step_table *own_table; /* made from the totals, if the loop has none */
};

#define EACH_EARLIER(other, analysis)                                                              \
    for (size_t other##_at = (analysis)->earlier_from; other##_at < (analysis)->earlier_to;        \
         other##_at++)                                                                             \
        for (const struct finding *other = &(analysis)->findings->list.items[other##_at]; (other); \
             (other) = NULL)

/* Prepares the analysis of one loop. Returns false if the loop has no finished step, or on
 * allocation failure. */
bool analysis_start(struct analysis *analysis, const struct folding *folding, uint32_t loop,
                    struct findings *findings);
void analysis_free(struct analysis *analysis);

/* Each section's own time in a step, less what has been claimed. */
static inline double *cells_of(const struct analysis *analysis, const struct step_row *step) {
    return analysis->cells + table_index(analysis->table, step) * analysis->width;
}

static inline const struct stacks *stacks_of(const struct analysis *analysis) {
    return &analysis->profile->sampled.stacks;
}

static inline uint32_t node_of_column(const struct analysis *analysis, size_t column) {
    return analysis->table->columns.list.items[column].node;
}

static inline bool is_inner_loop(const struct analysis *analysis, uint32_t node) {
    return node != analysis->node && analysis->profile->nodes.items[node].loop;
}

bool is_gc_column(const struct analysis *analysis, size_t column);

/* The sum of a step's cells. */
double unclaimed_s(const struct analysis *analysis, const struct step_row *step);

/* A section's steady time, with all beneath it. */
double steady_within(const struct analysis *analysis, size_t column);

/* Fills `excess` with each section's time above its baseline, and returns their sum. */
double excess_of(const struct analysis *analysis, const struct step_row *step, double *excess);

/* Whether that loss is worth a finding: in all, or because each affected step is very slow. */
bool cost_matters(const struct analysis *analysis, double cost_s, double each_s);

/* These say that the rule has explained some time, so that later layers do not report it again. */
void claim_step(const struct analysis *analysis, const struct step_row *step, const double *excess);
void claim_steady(const struct analysis *analysis, size_t column, double seconds);

/* Ends a layer of rules: takes its claims out of the cells, and shows its findings to the next. */
void apply_claims(struct analysis *analysis);

/* Ranks and threads are never quite even, and never quite start together. */
static inline bool is_worth_balancing(const struct analysis *analysis, double saving_s) {
    static const double MIN_SAVING_S = 0.01;
    return saving_s >= fmax(0.05 * analysis->loop->total_s, MIN_SAVING_S) &&
           cost_matters(analysis, saving_s, 0);
}

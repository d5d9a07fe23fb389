/* A rule is one file of rules/ that detects a kind of finding, attributes it and words it. To add
 * one, define its `struct rule` there, and name it in EACH_RULE.
 *
 * Ownership: a finding's text passes to the findings when it is added. Threading: rules only read
 * the profile. Failure: noted in the findings.
 */
#pragma once

#include "analysis/analysis.h"

/* Explanations, from the most specific to the least. A rule sees the time that earlier layers have
 * not claimed, and their findings. Rules of one layer do not see each other, so the order of the
 * list below plays no part. */
enum layer {
    LAYER_COUNTER,     /* the steps' own work explains it */
    LAYER_PATTERN,     /* steps that recur */
    LAYER_FIRST_STEPS, /* the start of the run */
    LAYER_STRETCH,     /* slow steps that begin and end */
    LAYER_SINGLE_STEPS,
    LAYER_TREND,
    LAYER_KNOWN,  /* a steady cost with a known cause */
    LAYER_STEADY, /* every step */
    LAYER_RUN,    /* the job as a whole: it runs once, with no `loop` and no `table` */
};

struct rule {
    const char *kind; /* as in the JSON */
    enum layer layer;
    void (*find)(const struct analysis *analysis);
    /* Or NULL. Whether its own finding accounts for the other, which is then left out. That is
     * asked for findings on the same loop, and for the rule's own on other loops. */
    bool (*explains)(const struct profile *profile, const struct finding *own,
                     const struct finding *other);
    bool costs_only_the_host; /* so its fix saves nothing while a GPU sets the pace */
    bool needs_no_loop; /* it also runs, with no `loop` and no `table`, on a run that has none */
};

#define EACH_RULE(X)                                                                               \
    X(between_steps_rule)                                                                          \
    X(gpu_communication_rule)                                                                      \
    X(communication_rule)                                                                          \
    X(contention_rule)                                                                             \
    X(known_cost_rule)                                                                             \
    X(page_faults_rule)                                                                            \
    X(recompile_rule)                                                                              \
    X(repeated_cost_rule)                                                                          \
    X(scene_rule)                                                                                  \
    X(start_up_rule)                                                                               \
    X(stretch_rule)                                                                                \
    X(copy_bound_rule)                                                                             \
    X(counter_rule)                                                                                \
    X(drift_rule)                                                                                  \
    X(evaluation_rule)                                                                             \
    X(gc_rule)                                                                                     \
    X(gpu_idle_rule)                                                                               \
    X(gpu_wait_rule)                                                                               \
    X(growing_wait_rule)                                                                           \
    X(hang_rule)                                                                                   \
    X(hotspot_rule)                                                                                \
    X(imbalance_rule)                                                                              \
    X(input_bound_rule)                                                                            \
    X(memory_growth_rule)                                                                          \
    X(out_of_memory_rule)                                                                          \
    X(periodic_rule)                                                                               \
    X(spike_rule)                                                                                  \
    X(straggler_rule)                                                                              \
    X(uneven_region_rule)                                                                          \
    X(warmup_rule)                                                                                 \
    X(wasted_gradients_rule)

#define DECLARE_RULE(name) extern HIDDEN const struct rule name;
EACH_RULE(DECLARE_RULE)

/* Starts a finding of the rule that is running. */
struct finding new_finding(const struct analysis *analysis);

/* Adds a finding once it has its text, which needs no full stop. This looks for its cause, and says
 * what it costs the run. `advice` is used unless the finding has some by then. Give NULL if there
 * is nothing specific to say: the finding then says that its cause is unknown. */
void add_finding(struct finding *finding, const char *advice);

/* Adds a finding whose rule has given it its whole text and advice. */
void add_finding_as_worded(struct finding *finding);

/* Adds it as a note instead. */
void add_note(struct finding *finding);

/* Whether no earlier finding, other than a trend, covers the step. `context` is the analysis, so
 * that it can filter table_sum_samples. */
bool is_steady_step(const void *context, int64_t step);

/* Running the rules on a profile's loops. Each file of rules/ says what its rule needs.
 *
 * Without a recording, the rules have only the totals and each loop's SLOW_STEPS_KEPT slowest
 * steps. The report always mentions the slowest step.
 *
 * Ownership: release the findings with findings_free. Threading: only reads the profile.
 * Failure: `failed` is set when memory runs out.
 */
#pragma once

#include "analysis/rule.h"

struct rule_set {
    const struct rule *const *rules;
    size_t count;
};

extern HIDDEN const struct rule_set all_rules;

/* For a profile of one step, they are the findings of its run that concern that step. */
struct findings findings_of(const struct folding *folding, struct rule_set rules);

/* Runs the layers up to `last` on one loop. The findings are not yet merged. */
void run_rules(struct analysis *analysis, struct rule_set rules, enum layer last);

/* Passes its failure on to the buffer that it helped to fill. */
void findings_free(struct findings *findings, struct buffer *filled);

/* Evaluation takes its turn so often that it rivals the training. */
#include "analysis/patterns.h"
#include "analysis/rule.h"
#include "analysis/wording.h"

enum { MIN_PASSES = 3 };

static const double MIN_SHARE = 0.4; /* of both loops together */
static const double MIN_COST_S = 0.2;
static const double RARER = 10; /* what the advice asks for */

/* The largest training loop that takes turns with this one. */
static const struct profile_node *training_around(const struct analysis *analysis) {
    const struct profile *profile = analysis->profile;
    const struct profile_node *found = NULL;
    EACH_SECTION (node, profile) {
        const struct profile_node *own = &profile->nodes.items[node];
        const struct step_table *table = own->loop ? own->loop->table : NULL;
        if (table && node != analysis->node && text_matches("train*", own->name) &&
            table->from < analysis->table->to && table->to > analysis->table->from &&
            !node_is_under(profile, analysis->node, node) &&
            (!found || own->loop->total_s > found->loop->total_s)) {
            found = own;
        }
    }
    return found;
}

/* Counts the loop's gaps that have room for a step of the other. */
static double count_turns(const struct profile_loop *loop, const struct profile_loop *other) {
    double turns = 0;
    double rows = 0;
    EACH_ROW (step, loop->table) {
        bool counts = row_is_unbiased(loop->table, step);
        turns += counts && step->gap_s >= other->step_time.p50_s;
        rows += counts;
    }
    return round(turns * (double)loop->step_count / rows);
}

/* An evaluation may have gaps of its own, so the training must show the same turns. The last
 * evaluation comes after it, and is in none of its gaps. */
static double count_passes(const struct profile_loop *evaluation,
                           const struct profile_loop *training) {
    return training->between_s < evaluation->total_s / 2
               ? 0
               : fmin(count_turns(evaluation, training), count_turns(training, evaluation) + 1);
}

static void find(const struct analysis *analysis) {
    const struct profile_node *own = &analysis->profile->nodes.items[analysis->node];
    const struct profile_node *training = is_evaluation(own) ? training_around(analysis) : NULL;
    double passes = training ? count_passes(analysis->loop, training->loop) : 0;
    if (!training || !(passes >= MIN_PASSES)) {
        return;
    }
    struct finding finding = new_finding(analysis);
    finding.cost_s = analysis->loop->total_s * (1 - 1 / fmin(RARER, passes));
    finding.share = analysis->loop->total_s / (analysis->loop->total_s + training->loop->total_s);
    if (finding.share >= MIN_SHARE && finding.cost_s >= MIN_COST_S) {
        double interval = fmax(round((double)training->loop->step_count / passes), 1);
        finding.diagnosis = "frequent_evaluation";
        finding.cause = CAUSE_COMPUTED;
        buffer_printf(&finding.text,
                      "Evaluation runs about every %.0f steps of training, and takes ", interval);
        add_share(&finding.text, finding.share);
        say(&finding, " of the time of both");
        buffer_printf(&finding.advice,
                      "Evaluate less often, such as every %.0f steps, or on a subset.",
                      interval * fmin(RARER, passes));
        add_finding(&finding, NULL);
    }
}

const struct rule evaluation_rule = {"evaluation", LAYER_STEADY, .find = find};

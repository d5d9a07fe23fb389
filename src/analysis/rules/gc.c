/* A steady loss to the garbage collector. */
#include "analysis/blame.h"
#include "analysis/rule.h"
#include "analysis/wording.h"

enum { MIN_COLLECTIONS = 3 };

static const double MIN_SHARE = 0.05;
static const double MIN_COST_S = 0.02;

static enum sample_use use(const struct analysis *analysis, const struct sample_key *key,
                           uint32_t loop) {
    if (!node_is_under(analysis->profile, key->section, loop)) {
        return SAMPLE_IGNORED;
    }
    return node_is_named(&analysis->profile->nodes.items[key->section], GC_NAME) ? SAMPLE_COUNTS
                                                                                 : SAMPLE_IGNORED;
}

/* Collections that recur are one loss, even where each is a spike or they form a pattern. */
static bool explains(const struct profile *profile, const struct finding *own,
                     const struct finding *other) {
    (void)profile;
    return other->loop == own->loop && other->cause == CAUSE_GC && !other->diagnosis &&
           (other->rule->layer == LAYER_PATTERN ||
            (other->rule->layer == LAYER_SINGLE_STEPS && other->step_count >= MIN_COLLECTIONS));
}

static void find(const struct analysis *analysis) {
    const struct step_table *table = analysis->table;
    struct finding finding = new_finding(analysis);
    double seconds[MAX_SECTIONS] = {0};
    for (size_t column = 0; column < table->columns.sections; column++) {
        if (is_gc_column(analysis, column)) {
            seconds[column] = analysis->steady_s[column];
            finding.step_count +=
                analysis->profile->nodes.items[table->columns.list.items[column].node].calls;
        }
    }
    EACH_EARLIER (other, analysis) {
        if (explains(analysis->profile, &finding, other)) {
            seconds[table_column_of(table, other->place.node)] += other->cost_s;
        }
    }
    size_t largest = 0;
    for (size_t column = 0; column < table->columns.sections; column++) {
        finding.cost_s += seconds[column];
        largest = seconds[column] > seconds[largest] ? column : largest;
    }
    if (finding.step_count < MIN_COLLECTIONS ||
        finding.cost_s < fmax(MIN_SHARE * analysis->whole_s, MIN_COST_S)) {
        return;
    }
    finding.cause = CAUSE_GC;
    finding.diagnosis = "garbage_collection";
    finding.place = (struct place){table->columns.list.items[largest].node, false,
                                   seconds[largest] / (double)analysis->loop->step_count};
    finding.culprit = find_heaviest(analysis, (struct sample_filter){use, analysis->node, NULL});
    say_share(&finding, "Garbage collection takes ");
    buffer_printf(&finding.text, ", in %" PRIu64 " collections", finding.step_count);
    if (analysis->profile->nodes.items[finding.place.node].parent != analysis->node) {
        say(&finding, ". The largest part is");
        say_place(&finding);
    }
    say_function(&finding, ", set off by ");
    add_finding(&finding, advice_for_cause(&finding));
}

const struct rule gc_rule = {"gc", LAYER_STEADY, find, .explains = explains,
                             .costs_only_the_host = true};

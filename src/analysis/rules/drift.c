/* Steps get slower, gradually or from one step on.
 *
 * The cost includes steps whose events were lost, except at the very end of the run.
 */
#include "analysis/blame.h"
#include "analysis/difference.h"
#include "analysis/rule.h"
#include "analysis/trend.h"
#include "analysis/wording.h"
#include "base/statistics.h"

enum { LEVELS = 24, MIN_IN_LEVEL = 4, MIN_AT_AN_END = 2 };

static const double MIN_GROWTH = 0.1; /* of a step */
static const double MIN_SHARE = 0.03;
static const double MIN_COST_S = 0.02;
/* These are shares of the pairs of stretches in which the later is slower. */
static const double ORDERLY = 0.85;
static const double LOOSELY_ORDERED = 0.7;
static const double WOBBLES = 5; /* the growth must be this many times the noise of the levels */
static const double IN_THE_MEAN =
    1.0 / 3; /* the mean step must show this much of the usual one's growth */

struct trend {
    size_t change; /* the first level after a sudden one; 0 if it is gradual */
    size_t early_end;
    size_t late_start;
    double wobble;
    double order;
};

static double line_error(const double *values, size_t count) {
    double mean = mean_of(values, count);
    double middle = (double)(count - 1) / 2;
    double covariance = 0;
    double variance = 0;
    for (size_t i = 0; i < count; i++) {
        covariance += ((double)i - middle) * (values[i] - mean);
        variance += ((double)i - middle) * ((double)i - middle);
    }
    return squared_deviations(values, count) - covariance * covariance / variance;
}

/* Returns the share of pairs that rise: of those across the change, or of all if there is none. */
static double share_in_order(const double *values, size_t count, size_t change) {
    double rising = 0;
    double pairs = 0;
    for (size_t early = 0; early < (change ? change : count); early++) {
        for (size_t late = change ? change : early + 1; late < count; late++) {
            rising += values[late] > values[early];
            pairs++;
        }
    }
    return rising / pairs;
}

static struct trend fit(const double *values, size_t count) {
    struct trend trend = {0, MIN_AT_AN_END, count - MIN_AT_AN_END, 0, 0};
    double least = line_error(values, count) / 2;
    for (size_t change = MIN_AT_AN_END; change + MIN_AT_AN_END <= count; change++) {
        double error = squared_deviations(values, change) +
                       squared_deviations(values + change, count - change);
        if (error < least) {
            least = error;
            trend = (struct trend){change, change, change, 0, 0};
        }
    }
    /* By second differences, which neither a line nor one jump disturbs. */
    double bends[LEVELS];
    for (size_t i = 2; i < count; i++) {
        bends[i - 2] = fabs(values[i] - 2 * values[i - 1] + values[i - 2]);
    }
    trend.wobble = median_of(bends, count - 2);
    trend.order = share_in_order(values, count, trend.change);
    return trend;
}

static double usual_of(const level_list *levels, size_t from, size_t to, size_t column) {
    double values[LEVELS];
    for (size_t i = from; i < to; i++) {
        values[i - from] = levels->items[i].cells[column];
    }
    sort_values(values, to - from);
    return (values[(to - from - 1) / 2] + values[(to - from) / 2]) / 2;
}

static double wait_share_of(const struct analysis *analysis, const level_list *levels, size_t from,
                            size_t to) {
    double sum = 0;
    for (size_t i = from; i < to; i++) {
        struct core_use use = table_core_use(analysis->table, levels->items[i].steps);
        sum += use.metered_s > 0 ? fmin(use.wait_s / use.metered_s, 1) : 0;
    }
    return sum / (double)(to - from);
}

/* Returns the step that leaves the fewest rows on the wrong side of the midway time. */
static int64_t locate_change(const struct analysis *analysis, row_list rows, size_t column,
                             double midway) {
    int64_t change = 0;
    int64_t balance = 0;
    int64_t lowest = 0;
    ARRAY_EACH (each, rows) {
        const struct step_row *row = *each;
        double seconds = section_time_in(analysis, row, column);
        if (balance <= lowest) {
            lowest = balance;
            change = row->number;
        }
        balance += (seconds > midway) - (seconds < midway);
    }
    return change;
}

/* Whether the step has a cost that is too rare to even out between two parts of the run. */
static bool is_one_off(const struct analysis *analysis, int64_t step) {
    EACH_EARLIER (finding, analysis) {
        bool is_rare_pattern = finding->rule->layer == LAYER_PATTERN &&
                               (finding->affected.period == 0 || finding->period > MAX_WORKERS);
        bool is_rare = finding->step_count < MIN_STEPS / 2 || is_rare_pattern ||
                       finding->rule->layer == LAYER_FIRST_STEPS ||
                       finding->rule->layer == LAYER_STRETCH;
        if (is_rare && finding_covers(finding, step)) {
            return true;
        }
    }
    return false;
}

static size_t window_at(const struct analysis *analysis, const level_list *levels, size_t level) {
    const struct step_table *table = analysis->table;
    return level < levels->count ? table_window_index(table, levels->items[level].steps.first)
                                 : table->windows.count;
}

static double mean_step_of(const struct analysis *analysis, const level_list *levels, size_t from,
                           size_t to, size_t column) {
    const struct step_table *table = analysis->table;
    size_t start = window_at(analysis, levels, from);
    size_t end = MIN_OF(window_at(analysis, levels, to), table->windows.count);
    double seconds = 0;
    double steps = 0;
    for (size_t i = start; i < end; i++) {
        seconds += table->windows.items[i].cells[column];
        steps += (double)table->windows.items[i].steps;
    }
    EACH_ROW (step, table) {
        size_t window = table_window_index(table, step->number);
        if (window >= start && window < end && is_one_off(analysis, step->number)) {
            seconds -= step->cells[column];
            steps--;
        }
    }
    return seconds / steps;
}

/* Workers that begin in step fall out of it. One long wait in N steps then becomes a short one in
 * each: the usual step grows, and the loop is no slower. */
static bool has_only_evened_out(const struct analysis *analysis, const level_list *levels,
                                const double *values, size_t change, size_t column) {
    size_t count = levels->count;
    size_t early_end = change ? change : count / 3;
    size_t late_start = change ? change : count - count / 3;
    double usual = mean_of(values + late_start, count - late_start) - mean_of(values, early_end);
    double mean = mean_step_of(analysis, levels, late_start, count, column) -
                  mean_step_of(analysis, levels, 0, early_end, column);
    return mean < IN_THE_MEAN * usual;
}

/* Steps whose events were lost count too, and so do those of other kinds. */
static double steps_in_level(const struct analysis *analysis, const level_list *levels,
                             size_t level) {
    const struct step_table *table = analysis->table;
    if (analysis->is_complete) {
        const struct level *own = &levels->items[level];
        return (double)((level + 1 < levels->count ? own[1].steps.first - 1 : own->steps.last) -
                        own->steps.first) +
               1;
    }
    double windows =
        (double)(window_at(analysis, levels, level + 1) - window_at(analysis, levels, level));
    return windows * fmin(ldexp(1, (int)table->width_log2),
                          (double)analysis->loop->step_count / (double)table->windows.count);
}

static void report(struct finding *finding, bool is_sudden) {
    const struct analysis *analysis = finding->analysis;
    if (is_sudden) {
        bool is_approximate = !analysis->is_complete && analysis->table->width_log2 > 0;
        buffer_printf(&finding->text, "From %sstep %" PRId64, is_approximate ? "about " : "",
                      finding->steps[0]);
        say_of_loop(finding);
        say_duration(finding, " on, a step takes ", finding->slow_s);
        say_duration(finding, " instead of ", finding->usual_s);
    } else {
        say(finding, "Steps");
        say_of_loop(finding);
        say_duration(finding, " keep getting slower, from ", finding->usual_s);
        say_duration(finding, " to ", finding->slow_s);
    }
    say_growth(finding, ": ", " more");
    say_share(finding, ". So far that is ");
    add_finding(finding, advice_for_cause(finding));
}

static void examine(const struct analysis *analysis, row_list rows, const level_list *levels,
                    size_t column) {
    const struct step_table *table = analysis->table;
    size_t count = levels->count;
    double values[LEVELS] = {0};
    for (size_t i = 0; i < count; i++) {
        values[i] = levels->items[i].cells[column];
    }
    struct trend trend = fit(values, count);
    struct finding finding = new_finding(analysis);
    double growth[MAX_SECTIONS] = {0};
    finding.usual_s = finding.slow_s = 0;
    for (size_t each = 0; each < analysis->width; each++) {
        double early = usual_of(levels, 0, trend.early_end, each);
        growth[each] = usual_of(levels, trend.late_start, count, each) - early;
        finding.usual_s += early;
        finding.slow_s += early + growth[each];
    }
    for (size_t i = trend.change; i < count; i++) {
        double steps = steps_in_level(analysis, levels, i);
        for (size_t each = 0; each < analysis->width; each++) {
            finding.cost_s += levels->items[i].cells[each] * steps;
        }
        finding.cost_s -= finding.usual_s * steps;
    }
    double waited = finding.slow_s * wait_share_of(analysis, levels, trend.late_start, count) -
                    finding.usual_s * wait_share_of(analysis, levels, 0, trend.early_end);
    double early = usual_of(levels, 0, trend.early_end, column);
    bool has_lasted = fmin(values[count - 1], values[count - 2]) > early + growth[column] / 2;
    bool is_orderly =
        trend.order >= (trend.change ? 0.97 : ORDERLY) && growth[column] >= WOBBLES * trend.wobble;
    if (!has_lasted || trend.order < LOOSELY_ORDERED ||
        finding.slow_s - finding.usual_s - fmax(waited, 0) <
            fmax(MIN_GROWTH * finding.usual_s, (finding.slow_s - finding.usual_s) / 3) ||
        finding.cost_s < fmax(MIN_SHARE * analysis->whole_s, MIN_COST_S) ||
        has_only_evened_out(analysis, levels, values, trend.change, column)) {
        return;
    }
    int64_t first = levels->items[0].steps.first;
    int64_t last = analysis->is_complete
                       ? table_row(table, table->rows.count - 1)->number
                       : (int64_t)((uint64_t)table->first_step + analysis->loop->step_count - 1);
    int64_t change =
        trend.change ? locate_change(analysis, rows, column, early + growth[column] / 2) : first;
    finding.affected = steps_from(change, INT64_MAX);
    list_step(&finding, change);
    if (!trend.change) {
        list_step(&finding, last);
    }
    finding.step_count = (uint64_t)last - (uint64_t)change + 1;
    finding.place = find_place(analysis, growth);
    const struct step_set sets[SIDES] = {
        steps_from(first, trend.change ? change - 1 : levels->items[count / 3].steps.first),
        steps_from(trend.change ? change : levels->items[count * 2 / 3].steps.first, INT64_MAX)};
    blame_growth(&finding, sets[AFTER], sets[BEFORE]);
    bool is_smooth = !trend.change && trend.order >= 0.95;
    bool is_exact = trend.wobble * 100 < growth[column];
    /* A shared machine's speed can change twofold for everything at once. So a drift needs a
     * section or function that grew against the rest of the step, or one that waits, or a rise that
     * is smooth or larger than the machine could cause. */
    if (has_gained_share(&finding) ||
        (is_orderly &&
         is_beyond_the_machine(&finding, early, early + growth[column], is_smooth, is_exact))) {
        claim_steady(analysis, column, finding.cost_s);
        report(&finding, trend.change != 0);
    }
}

static void find(const struct analysis *analysis) {
    if (analysis->table->steps_seen == 0 || analysis->table->rows.count <= analysis->warmup_steps) {
        return;
    }
    row_list rows = {0};
    level_list levels = {0};
    analysis->findings->failed |=
        !gather_steady_rows(analysis, &rows) ||
        !measure_levels(&analysis->baseline, analysis->cells, rows,
                        MIN_OF(rows.count * (analysis->is_complete ? 1 : 2) / MIN_IN_LEVEL, LEVELS),
                        &levels);
    size_t count = levels.count;
    size_t leader = 0;
    double most = 0;
    for (size_t column = 0;
         count * MIN_IN_LEVEL >= MIN_STEPS_FOR_DRIFT - MIN_IN_LEVEL && column < analysis->width;
         column++) {
        double growth = usual_of(&levels, count - MIN_AT_AN_END, count, column) -
                        usual_of(&levels, 0, MIN_AT_AN_END, column);
        leader = growth > most ? column : leader;
        most = fmax(most, growth);
    }
    if (most > 0) {
        examine(analysis, rows, &levels, leader);
    }
    free((void *)rows.items);
    free(levels.items);
}

/* A function that has grown is hot for that reason. */
static bool explains(const struct profile *profile, const struct finding *own,
                     const struct finding *other) {
    return other->rule == &hotspot_rule && other->place.node == own->place.node &&
           have_same_culprit(profile, own, other);
}

const struct rule drift_rule = {"drift", LAYER_TREND, find, .explains = explains};

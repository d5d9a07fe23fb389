#include "findings/comparison.h"

#include "base/statistics.h"
#include "findings/analysis.h"

/* Neighbouring steps are correlated, and a few long batches of them much less so. */
enum { BATCHES = 10 };

/* What a few runs in a row cannot see of how much a machine changes. */
static const double UNSEEN_DEVIATION = 0.015;
static const double NORMAL_95 = 1.96;

static double error_within(const struct step_history *history, uint64_t warmup_steps) {
    size_t first =
        (size_t)((warmup_steps + (1ULL << history->width_log2) - 1) >> history->width_log2);
    size_t windows = history->windows.count - MIN_OF(first, history->windows.count);
    double seconds[BATCHES] = {0};
    double steps[BATCHES] = {0};
    for (size_t i = 0; i < windows; i++) {
        seconds[i * BATCHES / windows] += history->windows.items[first + i].seconds;
        steps[i * BATCHES / windows] += (double)history->windows.items[first + i].steps;
    }
    size_t count = 0;
    for (size_t i = 0; i < BATCHES; i++) {
        if (steps[i] > 0) {
            seconds[count++] = seconds[i] / steps[i];
        }
    }
    double error = sqrt(squared_deviations(seconds, count) / (double)(count * (count - 1))) /
                   mean_of(seconds, count);
    return count > 1 && error >= 0 ? error * student_95(count - 1) / NORMAL_95
                                   : ASSUMED_RUN_DEVIATION;
}

static bool is_steady(const void *end, int64_t step) { return step >= *(const int64_t *)end; }

static void add_steady_steps(struct comparison *comparison, struct compared_run *run,
                             struct analysis *analysis) {
    const struct step_history *history = analysis->history;
    double cells[MOST_COLUMNS];
    history_totals(history, analysis->profile, cells);
    find_periodic(analysis);
    find_warmup(analysis);
    run->warmup_steps = analysis->warmup_steps;
    run->steps = analysis->loop->step_count - run->warmup_steps;
    int64_t end = 0;
    for (size_t row = 0; row < run->warmup_steps; row++) {
        end = history->steps.items[row].number + 1;
        for (size_t column = 0; column < history->width; column++) {
            cells[column] -= history->cells.items[history->steps.items[row].cells_at + column];
        }
    }
    double weight = 1 / (double)comparison->planned[run->side];
    for (size_t column = 0; column < history->width; column++) {
        run->step_s += cells[column] / (double)run->steps;
        difference_add_section(&comparison->difference, run->side, analysis->profile,
                               history->columns[column].node,
                               weight * cells[column] / (double)run->steps);
    }
    difference_add_samples(
        &comparison->difference, run->side, analysis->folding,
        (struct sampled_steps){analysis->node, weight * run->step_s, is_steady, &end});
    run->error = error_within(history, run->warmup_steps);
    run->wait_share = history->metered_s > 0 ? history->wait_s / history->metered_s : 0;
}

static void add_whole_run(struct comparison *comparison, struct compared_run *run,
                          const struct folding *folding) {
    const struct profile *profile = folding->profile;
    double weight = 1 / (double)comparison->planned[run->side];
    double before_s = comparison->difference.step_s[run->side];
    run->steps = 1;
    run->step_s = profile->wall_s;
    for (uint32_t node = ROLE_MAIN; (node = profile_next(profile, node)) != NO_NODE;) {
        difference_add_section(&comparison->difference, run->side, profile, node,
                               weight * seconds_of((double)profile->nodes.items[node].self_ns));
    }
    comparison->difference.step_s[run->side] = before_s + weight * run->step_s;
    difference_add_samples(&comparison->difference, run->side, folding,
                           (struct sampled_steps){ROLE_MAIN, weight * run->step_s, NULL, NULL});
}

bool comparison_add_run(struct comparison *comparison, enum side side, const char *name,
                        const struct profile *profile) {
    struct compared_run *run = ARRAY_PUSH(comparison->runs);
    struct analysis *analysis = calloc(1, sizeof *analysis);
    struct folding folding = folding_of(profile);
    struct findings findings = {.failed = !run || !analysis};
    if (run && analysis) {
        *run = (struct compared_run){.name = name, .side = side};
        if (profile->chosen_loop == NO_NODE) {
            add_whole_run(comparison, run, &folding);
        } else if (analysis_start(analysis, &folding, profile->chosen_loop, &findings)) {
            add_steady_steps(comparison, run, analysis);
        }
        analysis_free(analysis);
    }
    comparison->difference.names.failed |= findings.failed;
    findings_free(&findings, &(struct buffer){0});
    free(folding.frames);
    free(analysis);
    return !run || run->step_s > 0;
}

/* On a log scale, where a change is a difference, and both sides vary alike. */
void comparison_finish(struct comparison *comparison) {
    double means[SIDES] = {0};
    double within = 0;
    ARRAY_EACH (run, comparison->runs) {
        double runs = (double)comparison->planned[run->side];
        means[run->side] += log(run->step_s) / runs;
        within += run->error * run->error / (runs * runs);
    }
    double squares = 0;
    ARRAY_EACH (run, comparison->runs) {
        squares += pow(log(run->step_s) - means[run->side], 2);
    }
    size_t freedom = comparison->runs.count - SIDES;
    double scale =
        sqrt(1 / (double)comparison->planned[BEFORE] + 1 / (double)comparison->planned[AFTER]);
    double deviation = freedom > 0 ? sqrt(squares / (double)freedom) : 0;
    double half =
        hypot(NORMAL_95 * fmax(deviation, ASSUMED_RUN_DEVIATION) * scale, NORMAL_95 * sqrt(within));
    comparison->run_deviation = freedom > 1 ? deviation : NAN;
    if (freedom > 1) {
        /* The spread of the runs already holds the error within each. */
        half = hypot(student_95(freedom) * deviation * scale, NORMAL_95 * UNSEEN_DEVIATION * scale);
    }
    double ratio = comparison->difference.step_s[AFTER] / comparison->difference.step_s[BEFORE];
    comparison->change = ratio - 1;
    comparison->low = ratio * exp(-half) - 1;
    comparison->high = ratio * exp(half) - 1;
    if (comparison->low > 0 || comparison->high < 0) {
        comparison->verdict = comparison->low > 0 ? VERDICT_SLOWER : VERDICT_FASTER;
    } else {
        bool is_narrow = comparison->low >= -SAME_WITHIN && comparison->high <= SAME_WITHIN;
        comparison->verdict = is_narrow ? VERDICT_SAME : VERDICT_UNCLEAR;
    }
    difference_finish(&comparison->difference);
}

void comparison_free(struct comparison *comparison, struct buffer *filled) {
    difference_free(&comparison->difference, filled);
    buffer_free_scratch(&comparison->loop, filled);
    free(comparison->runs.items);
}

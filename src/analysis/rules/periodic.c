/* Every Nth step, or the first of each pass, pays for something. */
#include "analysis/blame.h"
#include "analysis/evidence.h"
#include "analysis/patterns.h"
#include "analysis/rule.h"
#include "analysis/wording.h"
#include "base/statistics.h"

enum { MAX_FOUND = 8, NEIGHBOURS = 6, PERIODS_TRIED = 8, MIN_HITS = 3, LARGEST_GROUP = 512 };

static const double DEVIATIONS = 3;
static const double REGULAR = 0.75;       /* of the steps that the period predicts */
static const double MIN_SPAN = 0.5;       /* of the run */
static const double FALSE_ALARM = 0.0005; /* for one section of a loop */
static const double MIN_COST_S = 0.01;
static const double MIN_SHARE = 0.02;
static const double RHYTHM_SHARE = 0.1;

/* The probe's first write to each page of its ring costs up to this, once and in a mean step. */
static const double PAGE_FAULT_S = 10e-6;
static const double PAGE_FAULTS_A_STEP_S = 100e-9;

/* Any step takes up to this much longer after other work, which has evicted its code and data. */
static const double COLD_CACHES_S = 100e-6;

struct outlier {
    int64_t step;
    double excess;
};

struct pattern {
    struct step_set steps; /* with no period, the starts of passes */
    size_t column;
    size_t hits;
    double excess;
};

struct period_search {
    const struct analysis *analysis;
    size_t column;
    struct outlier *outliers; /* the largest first */
    size_t count;
    int64_t *numbers; /* scratch, for steps or the distances between them */
    struct pattern best;
};

static bool is_outlier(const struct analysis *analysis, const struct step_row *step, size_t column,
                       double *excess) {
    double seconds = cells_of(analysis, step)[column];
    double least = MIN_SHARE * analysis->typical->seconds;
    double spread;
    double baseline = baseline_at(&analysis->baseline, step, column, &spread);
    double beside =
        seconds > least ? baseline_beside(&analysis->baseline, analysis->cells, step, column) : NAN;
    baseline = isnan(beside) ? baseline : beside;
    *excess = seconds - baseline;
    return *excess > fmax(fmin(DEVIATIONS * spread, baseline / 2), fmax(baseline / 5, least));
}

static bool is_worth_it(const struct analysis *analysis, double excess, double times) {
    bool may_be_ours = excess < PAGE_FAULT_S &&
                       excess * times < PAGE_FAULTS_A_STEP_S * (double)analysis->loop->step_count;
    return !may_be_ours && excess * times >= MIN_COST_S &&
           (excess * times >= MIN_SHARE * analysis->whole_s || cost_matters(analysis, 0, excess));
}

/* How many of the set's steps would be outliers in the table, if they all had that excess. */
static double visible_steps(const struct analysis *analysis, struct step_set set, double excess) {
    const struct step_table *table = analysis->table;
    double count = 0;
    if (analysis->typical->seconds + excess <= table->floor_s) {
        EACH_ROW (step, table) {
            count += row_is_unbiased(table, step) && set_holds(NULL, set, step->number);
        }
        return count;
    }
    ARRAY_EACH (range, table->seen) {
        int64_t from = MAX_OF(range->first, set.first) - set.first;
        int64_t to = MIN_OF(range->last, set.last) - set.first;
        int64_t within = to / set.period - (from / set.period + (from % set.period != 0)) + 1;
        count += to >= from ? (double)within : 0;
    }
    return count;
}

/* Where steps are missing, the exact histogram must have room for all that the period predicts. */
static bool totals_agree(const struct analysis *analysis, int64_t period, double excess) {
    const struct histogram *histogram = &analysis->loop->steps.histogram;
    double threshold_ns = histogram_percentile(histogram, 10) + excess * 1e9 / 2;
    double slow = (double)histogram_count_above(histogram, (uint64_t)fmin(threshold_ns, 1e18));
    return slow >= REGULAR * (double)histogram->total / (double)period - 1;
}

static int64_t commonest(int64_t *numbers, size_t count, size_t *times) {
    qsort(numbers, count, sizeof *numbers, compare_uint64);
    int64_t value = 0;
    *times = 0;
    for (size_t start = 0, end = 0; start < count; start = end) {
        while (end < count && numbers[end] == numbers[start]) {
            end++;
        }
        if (end - start > *times) {
            *times = end - start;
            value = numbers[start];
        }
    }
    return value;
}

static bool is_regular(const struct period_search *search, const struct pattern *pattern) {
    const struct analysis *analysis = search->analysis;
    struct step_set set = pattern->steps;
    double run = (double)analysis->loop->step_count;
    double span = (double)(set.last - set.first) + (double)set.period;
    if (!analysis->is_complete) {
        return totals_agree(analysis, set.period, pattern->excess) &&
               (double)pattern->hits >= REGULAR * visible_steps(analysis, set, pattern->excess / 2);
    }
    /* A few could be chance, unless they are all that the run has room for. */
    return (double)pattern->hits >= REGULAR * span / (double)set.period &&
           span + (double)set.period > (pattern->hits < 6 ? run - 1 : MIN_SPAN * run);
}

static void try_period(struct period_search *search, int64_t period, size_t largest) {
    const struct analysis *analysis = search->analysis;
    /* Those of a like size count as hits, and the same as chances for a hit. */
    size_t count = largest;
    while (count < search->count &&
           search->outliers[count].excess >= search->outliers[largest / 2].excess / 2) {
        count++;
    }
    for (size_t i = 0; i < count; i++) {
        search->numbers[i] = search->outliers[i].step % period;
    }
    struct pattern pattern = {{INT64_MAX, 0, period}, search->column, 0, 0};
    int64_t phase = commonest(search->numbers, count, &pattern.hits);
    for (size_t i = 0, hit = 0; i < count; i++) {
        const struct outlier *outlier = &search->outliers[i];
        if (outlier->step % period == phase) {
            pattern.steps.first = MIN_OF(pattern.steps.first, outlier->step);
            pattern.steps.last = MAX_OF(pattern.steps.last, outlier->step);
            pattern.excess = hit++ == pattern.hits / 2 ? outlier->excess : pattern.excess;
        }
    }
    /* Any phase would do, and any period up to about twice this one. */
    double log_chance = log_chance_of((double)pattern.hits, (double)count, 1 / (double)period) +
                        2 * log((double)period);
    const struct profile_node *node =
        &analysis->profile->nodes.items[node_of_column(analysis, search->column)];
    bool only_runs_then = pattern.hits == search->count && node->calls == pattern.hits;
    bool is_better = pattern.hits > search->best.hits ||
                     (pattern.hits == search->best.hits && period > search->best.steps.period);
    if (is_better && pattern.hits >= MIN_HITS &&
        (log_chance < log(FALSE_ALARM) || only_runs_then) &&
        is_worth_it(analysis, pattern.excess,
                    (double)analysis->loop->step_count / (double)period) &&
        is_regular(search, &pattern)) {
        search->best = pattern;
    }
}

static int64_t common_divisor(int64_t a, int64_t b) {
    return b == 0 ? a : common_divisor(b, a % b);
}

/* Candidates are the commonest distances among the largest, and what divides two in a row. */
static void try_largest(struct period_search *search, size_t count) {
    int64_t steps[LARGEST_GROUP];
    count = MIN_OF(count, search->count);
    for (size_t i = 0; i < count; i++) {
        steps[i] = search->outliers[i].step;
    }
    qsort(steps, count, sizeof *steps, compare_uint64);
    size_t distances = 0;
    for (size_t i = 0; i + 1 < count; i++) {
        for (size_t next = i + 1; next < MIN_OF(count, i + NEIGHBOURS); next++) {
            search->numbers[distances++] = steps[next] - steps[i];
        }
        if (i + 2 < count && !search->analysis->is_complete) {
            search->numbers[distances++] =
                common_divisor(steps[i + 1] - steps[i], steps[i + 2] - steps[i + 1]);
        }
    }
    int64_t periods[PERIODS_TRIED] = {0};
    for (size_t i = 0; i < PERIODS_TRIED && distances > 0; i++) {
        size_t times;
        periods[i] = commonest(search->numbers, distances, &times);
        size_t kept = 0;
        for (size_t at = 0; at < distances; at++) {
            search->numbers[kept] = search->numbers[at];
            kept += search->numbers[at] != periods[i];
        }
        distances = kept;
    }
    for (size_t i = 0; i < PERIODS_TRIED; i++) {
        if (periods[i] > 1) {
            try_period(search, periods[i], count);
        }
    }
}

/* In a loop whose steps follow on one another, a gap marks a new pass. */
static bool starts_a_pass(const struct step_table *table, const struct step_row *step) {
    return step != table_row(table, 0) && step->gap_s > 0 &&
           table->gaps_seen * 3 <= table->steps_seen;
}

static void try_pass_starts(struct period_search *search) {
    const struct analysis *analysis = search->analysis;
    const struct step_table *table = analysis->table;
    size_t starts = 0;
    size_t hits = 0;
    EACH_ROW (step, table) {
        bool is_start = row_is_unbiased(table, step) && starts_a_pass(table, step);
        starts += is_start;
        hits += is_start &&
                is_outlier(analysis, step, search->column, &analysis->baseline.scratch[hits]);
    }
    double excess = median_of(analysis->baseline.scratch, hits);
    size_t alike = 0;
    while (alike < search->count && search->outliers[alike].excess >= excess / 2) {
        alike++;
    }
    /* A run has few epochs, so two slow starts will do, and chance may explain them once in 100. */
    double chance = (double)alike / (double)table->steps_seen;
    if (hits >= 2 && (double)hits >= REGULAR * (double)starts &&
        log_chance_of((double)hits, (double)starts, chance) < log(20 * FALSE_ALARM) &&
        is_worth_it(analysis, excess, (double)table->gaps_seen)) {
        search->best = (struct pattern){{0}, search->column, (size_t)table->gaps_seen, excess};
    }
}

static int largest_first(const void *a, const void *b) {
    return compare_falling(((const struct outlier *)a)->excess,
                           ((const struct outlier *)b)->excess);
}

static struct pattern search_column(struct period_search *search, size_t column) {
    const struct step_table *table = search->analysis->table;
    search->column = column;
    search->count = 0;
    search->best = (struct pattern){0};
    EACH_ROW (step, table) {
        struct outlier outlier = {.step = step->number};
        if (is_outlier(search->analysis, step, column, &outlier.excess)) {
            search->outliers[search->count++] = outlier;
        }
    }
    qsort(search->outliers, search->count, sizeof *search->outliers, largest_first);
    for (size_t count = 4; count <= LARGEST_GROUP && count / 2 < search->count; count *= 2) {
        try_largest(search, count);
    }
    struct pattern regular = search->best;
    if (search->count > 0 && table->gaps_seen > 1) {
        try_pass_starts(search);
    }
    return regular.hits > search->best.hits + 1 ? regular : search->best;
}

static bool is_hit(const struct analysis *analysis, const struct pattern *pattern,
                   const struct step_row *step) {
    double excess;
    return (pattern->steps.period
                ? (step->number - pattern->steps.first) % pattern->steps.period == 0
                : step == table_row(analysis->table, 0) || starts_a_pass(analysis->table, step)) &&
           is_outlier(analysis, step, pattern->column, &excess) && excess >= pattern->excess / 4;
}

/* Each column's usual excess in the pattern's steps; none, unless most of them have it. */
static void measure_pattern(const struct analysis *analysis, const struct pattern *pattern,
                            const struct step_row **rows, size_t count, double *usual) {
    for (size_t column = 0; column < analysis->width; column++) {
        size_t outliers = 0;
        for (size_t i = 0; i < count; i++) {
            outliers += is_outlier(analysis, rows[i], column, &analysis->baseline.scratch[i]);
        }
        bool takes_part = column == pattern->column || (double)outliers >= REGULAR * (double)count;
        usual[column] = takes_part ? median_of(analysis->baseline.scratch, count) : 0;
    }
}

static int64_t common_distance(const struct finding *finding) {
    for (size_t i = 2; i < finding->steps_listed; i++) {
        if (finding->steps[i] - finding->steps[i - 1] != finding->steps[1] - finding->steps[0]) {
            return 0;
        }
    }
    return finding->steps_listed > 1 ? finding->steps[1] - finding->steps[0] : 0;
}

/* The steps that the table has no row for are taken to cost what those in it do. */
static void extend_to_run(struct analysis *analysis, struct finding *finding, const double *usual,
                          double *beyond_rows_s) {
    const struct step_table *table = analysis->table;
    double steps = (double)analysis->loop->step_count;
    double times = finding->affected.period
                       ? round(steps / (double)finding->period)
                       : steps * (double)table->gaps_seen / (double)table->steps_seen;
    double missing = fmax(times - (double)finding->step_count, 0);
    for (size_t column = 0; column < analysis->width; column++) {
        double more_s = fmin(missing * usual[column], fmax(analysis->steady_s[column], 0));
        analysis->steady_s[column] -= more_s;
        beyond_rows_s[column] += more_s;
        finding->cost_s += more_s;
    }
    finding->step_count += (uint64_t)missing;
}

static void word(struct finding *finding) {
    static const char *const endings[] = {"th", "st", "nd", "rd"};
    int64_t last_digit = finding->period / 10 % 10 == 1 ? 0 : finding->period % 10;
    if (finding->affected.period) {
        buffer_printf(&finding->text, "Every %" PRId64 "%s step", finding->period,
                      endings[last_digit < 4 ? last_digit : 0]);
    } else {
        bool is_rollout =
            node_is_named(&finding->analysis->profile->nodes.items[finding->loop], ROLLOUT_NAME);
        say(finding, is_rollout ? "The first step of each pass" : "The first step of each epoch");
    }
    say_of_loop(finding);
    /* In a long run only some steps are examined, and a list of those would not look regular. */
    if (finding->affected.period && finding->steps_listed > 1 && !finding->analysis->is_complete &&
        common_distance(finding) != finding->period) {
        buffer_printf(&finding->text, " (such as %" PRId64 ")", finding->steps[0]);
    } else {
        say_steps(finding, 0);
    }
    say_growth(finding, " spends ", " more");
    say_share(finding, ": ");
}

static double time_to_stop_workers(const struct analysis *analysis) {
    double seconds = 0;
    ARRAY_EACH (sample, analysis->table->samples) {
        bool stops = sample->step == NO_STEP &&
                     find_in_stack(&analysis->profile->sampled.stacks, sample->stack,
                                   "torch/utils/data/dataloader.py:_shutdown_workers");
        seconds += stops ? sample->seconds : 0;
    }
    return seconds;
}

static bool runs_in_other_steps(const struct finding *finding, uint32_t frame) {
    const struct stacks *stacks = stacks_of(finding->analysis);
    double seconds[2] = {0};
    ARRAY_EACH (sample, finding->analysis->table->samples) {
        if (sample->step != NO_STEP && !finding_covers(finding, sample->step)) {
            seconds[stack_has_function(stacks, sample->stack, frame)] += sample->seconds;
        }
    }
    return seconds[true] > seconds[false] / 4;
}

/* Returns the user's function, or else the section, that runs only now and then; or NULL. */
static const char *name_of_extra_work(const struct finding *finding) {
    uint32_t frame = finding->culprit.frame;
    const struct analysis *analysis = finding->analysis;
    const struct profile_node *node = &analysis->profile->nodes.items[finding->place.node];
    const char *function = frame && analysis->folding->frames[frame].user == frame
                               ? frame_name(stacks_of(analysis), frame)
                               : "<module>";
    /* What a simulator computes every few steps, such as its neighbour lists, it usually needs. */
    bool is_simulators = frame && finding->cause == CAUSE_COMPUTED &&
                         is_native_symbol(symbol_of(stacks_of(analysis), frame));
    if (!finding->affected.period || node_is_named(node, DATA_NAME) || is_simulators) {
        return NULL;
    }
    return strcmp(function, "<module>") != 0 && !runs_in_other_steps(finding, frame) ? function
           : !node->loop && 2 * node->calls <= analysis->loop->step_count            ? node->name
                                                                                     : NULL;
}

static void advise(struct finding *finding) {
    const struct analysis *analysis = finding->analysis;
    bool is_data = node_is_named(&analysis->profile->nodes.items[finding->place.node], DATA_NAME);
    if (advice_for_cause(finding) || finding->cause == CAUSE_SUSPENDED) {
        return;
    }
    if (is_data && !finding->affected.period && fact_number(analysis, "loader.num_workers") > 0 &&
        fact_is(analysis, "loader.persistent_workers", "false")) {
        finding->diagnosis = "workers_restart";
        finding->cost_s += time_to_stop_workers(analysis);
        cite_fact(finding, "loader.num_workers");
        cite_fact(finding, "loader.persistent_workers");
        say(finding, ". The loader stops its workers and starts new ones for each epoch");
        advise_at(finding, finding->culprit.frame, "give the DataLoader persistent_workers=True");
    }
}

/* The loop's own work may well come in a rhythm, as when a generator is trained every fifth step.
 * So may the wait for a loader: its workers take turns, and have nothing ready as an epoch begins.
 */
static bool is_structure(const struct finding *finding) {
    const struct analysis *analysis = finding->analysis;
    const struct profile_node *node = &analysis->profile->nodes.items[finding->place.node];
    if (node_is_named(node, DATA_NAME) && fact_number(analysis, "loader.num_workers") > 0) {
        return finding->affected.period ? finding->period <= MAX_WORKERS &&
                                              finding->cost_s < RHYTHM_SHARE * analysis->whole_s
                                        : fact_is(analysis, "loader.persistent_workers", "true");
    }
    return slow_share_of(finding, finding->cause == CAUSE_COMPUTED ? is_expected_work
                                                                   : awaits_results) > MAJORITY &&
           finding->cause != CAUSE_GC && finding->cause != CAUSE_COMPILING;
}

static void report(struct analysis *analysis, const struct pattern *pattern,
                   const struct step_row **rows, double *beyond_rows_s) {
    struct finding finding = new_finding(analysis);
    size_t count = 0;
    size_t after_gaps = 0;
    EACH_ROW (step, analysis->table) {
        rows[count] = step;
        bool hits = is_hit(analysis, pattern, step);
        count += hits;
        after_gaps += hits && step->gap_s > pattern->excess;
    }
    if (count == 0) {
        return;
    }
    double usual[MAX_SECTIONS] = {0};
    measure_pattern(analysis, pattern, rows, count, usual);
    finding.slow_s = finding.usual_s =
        kind_of(&analysis->baseline, rows[count / 2])->typical.seconds;
    for (size_t column = 0; column < analysis->width; column++) {
        finding.slow_s += usual[column];
    }
    for (size_t i = 0; i < count; i++) {
        for (size_t column = 0; column < analysis->width; column++) {
            double excess;
            is_outlier(analysis, rows[i], column, &excess);
            /* Far more than usual is something else, on top of it. */
            excess = excess > 2 * usual[column] ? usual[column] : fmax(excess, 0);
            cells_of(analysis, rows[i])[column] -= excess;
            analysis->steady_s[column] -= excess;
            finding.cost_s += excess;
        }
        list_step(&finding, rows[i]->number);
    }
    finding.affected = (struct step_set){finding.steps[0], INT64_MAX, pattern->steps.period};
    finding.period = pattern->steps.period ? pattern->steps.period : common_distance(&finding);
    finding.place = find_place(analysis, usual);
    if (!analysis->is_complete) {
        extend_to_run(analysis, &finding, usual, beyond_rows_s);
    }
    blame_growth(&finding, finding.affected, steps_from(0, INT64_MAX));
    blame_rank(&finding);
    bool is_cold = pattern->excess < COLD_CACHES_S && (double)after_gaps >= REGULAR * (double)count;
    if (is_cold || is_structure(&finding)) {
        return;
    }
    word(&finding);
    advise(&finding);
    struct buffer advice = {0};
    if (name_of_extra_work(&finding)) {
        buffer_printf(&advice,
                      "Run %s less often than every %" PRId64 " steps, or in a background %s.",
                      name_of_extra_work(&finding), finding.period,
                      finding.cause == CAUSE_COMPUTED ? "process" : "thread");
    }
    add_finding(&finding, advice_for_cause(&finding) ? advice_for_cause(&finding) : advice.bytes);
    analysis->findings->failed |= advice.failed;
    buffer_free(&advice);
}

static const struct pattern *best_pattern(struct period_search *search, struct pattern *patterns,
                                          bool is_first) {
    const struct pattern *best = patterns;
    for (size_t column = 0; column < search->analysis->width; column++) {
        if (is_first || patterns[column].hits > 0) {
            patterns[column] = search_column(search, column);
        }
        best = patterns[column].hits > best->hits ? &patterns[column] : best;
    }
    return best->hits > 0 ? best : NULL;
}

/* The most frequent goes first, since a rarer one may fall on the same steps. Each is taken out of
 * a copy of the cells before the next is looked for. */
static bool report_patterns(struct period_search *search, struct pattern *patterns,
                            const struct pattern *best) {
    const struct analysis *analysis = search->analysis;
    size_t count = analysis->table->rows.count;
    struct analysis copy = *analysis;
    const struct step_row **rows = (const struct step_row **)calloc(count, sizeof *rows);
    copy.cells = rows ? malloc(count * analysis->width * sizeof(double)) : NULL;
    if (copy.cells) {
        double taken[MAX_SECTIONS] = {0};
        memcpy(copy.cells, analysis->cells, count * analysis->width * sizeof(double));
        search->analysis = &copy;
        for (size_t found = 0; best && found < MAX_FOUND; found++) {
            report(&copy, best, rows, taken);
            best = best_pattern(search, patterns, false);
        }
        search->analysis = analysis;
        for (size_t column = 0; column < analysis->width; column++) {
            claim_steady(analysis, column, taken[column]);
        }
        EACH_ROW (step, analysis->table) {
            for (size_t column = 0; column < analysis->width; column++) {
                taken[column] = cells_of(analysis, step)[column] - cells_of(&copy, step)[column];
            }
            claim_step(analysis, step, taken);
        }
    }
    bool had_room = copy.cells != NULL;
    free(copy.cells);
    free((void *)rows);
    return had_room;
}

static void find(const struct analysis *analysis) {
    size_t count = analysis->table->rows.count;
    if (analysis->loop->step_count < MIN_STEPS || count == 0) {
        return;
    }
    struct period_search search = {
        analysis, .outliers = malloc(count * sizeof(struct outlier)),
        .numbers = malloc(MAX_OF(count, LARGEST_GROUP * NEIGHBOURS) * sizeof(int64_t))};
    struct pattern patterns[MAX_SECTIONS] = {0};
    bool has_room = search.outliers && search.numbers;
    const struct pattern *best = has_room ? best_pattern(&search, patterns, true) : NULL;
    analysis->findings->failed |= !has_room || (best && !report_patterns(&search, patterns, best));
    free(search.outliers);
    free(search.numbers);
}

/* A pattern that grows leaves its last steps above its mean, where they look like spikes. */
static bool explains(const struct profile *profile, const struct finding *own,
                     const struct finding *other) {
    bool is_same = other->rule->layer == LAYER_SINGLE_STEPS &&
                   own->place.node == other->place.node && have_same_culprit(profile, own, other);
    for (size_t i = 0; is_same && i < other->steps_listed; i++) {
        is_same = finding_covers(own, other->steps[i]);
    }
    return is_same || (other->rule->layer == LAYER_SINGLE_STEPS && have_same_diagnosis(own, other));
}

const struct rule periodic_rule = {"periodic", LAYER_PATTERN, find, .explains = explains};

/* The loop waits longer and longer for its workers. With N of them only every Nth step waits, so
 * the usual step, which drift.c follows, does not show it. This rule follows the mean instead.
 *
 * The finding is a `drift` once the mean step has more than doubled. Until then the wait is
 * reported as `input_bound`.
 */
#include "analysis/blame.h"
#include "analysis/rule.h"
#include "analysis/trend.h"
#include "analysis/wording.h"

enum { PARTS = 6, PARTS_AT_AN_END = 2 };

static const double MIN_COST_S = 0.1;
/* A part may fall short of the one before by this share of the whole growth. */
static const double MAX_DIP = 0.15;

struct part {
    double steps;
    double step_s;
    double wait_s;
    int64_t first;
};

/* Divides the run after its warm-up into equal parts. Returns false if one has too few steps. */
static bool measure_parts(const struct analysis *analysis, size_t column, struct part *parts) {
    const struct step_table *table = analysis->table;
    size_t from = table_window_index(table, table_row(table, analysis->warmup_steps)->number) + 1;
    for (size_t i = from; i < table->windows.count; i++) {
        const struct step_row *window = &table->windows.items[i];
        struct part *part = &parts[(i - from) * PARTS / (table->windows.count - from)];
        part->first = part->steps > 0 ? part->first : window->number;
        part->steps += (double)window->steps;
        part->wait_s += window->steps ? window->cells[column] : 0;
        for (size_t each = 0; window->steps && each < analysis->width; each++) {
            part->step_s += window->cells[each];
        }
    }
    bool has_enough = true;
    for (struct part *part = parts; part < parts + PARTS; part++) {
        has_enough &= part->steps >= MIN_STEPS;
        part->step_s /= part->steps;
        part->wait_s /= part->steps;
    }
    return has_enough;
}

/* Both of the last parts must be slower than both of the first, so one stall is not enough. */
static bool keeps_growing(const struct part *parts) {
    const struct part *late = parts + PARTS - PARTS_AT_AN_END;
    double growth_s = fmin(late[0].wait_s, late[1].wait_s) - fmax(parts[0].wait_s, parts[1].wait_s);
    bool grows = late[1].step_s >= MACHINE_SWING * parts[0].step_s &&
                 growth_s >= (late[1].step_s - parts[0].step_s) / 3;
    for (size_t i = 1; i < PARTS; i++) {
        grows &= parts[i].wait_s >= parts[i - 1].wait_s - MAX_DIP * growth_s;
    }
    return grows;
}

static void find(const struct analysis *analysis) {
    uint32_t data =
        profile_find_child(analysis->profile, analysis->node, DATA_NAME, strlen(DATA_NAME));
    size_t column = data ? table_column_of(analysis->table, data) : NO_COLUMN;
    struct part parts[PARTS] = {{0}};
    if (column == NO_COLUMN || analysis->table->steps_seen == 0 ||
        analysis->table->rows.count <= analysis->warmup_steps ||
        !measure_parts(analysis, column, parts) || !keeps_growing(parts)) {
        return;
    }
    struct finding finding = new_finding(analysis);
    for (size_t i = 1; i < PARTS; i++) {
        finding.cost_s += (parts[i].wait_s - parts[0].wait_s) * parts[i].steps;
    }
    finding.place = (struct place){data, false, parts[PARTS - 1].wait_s - parts[0].wait_s};
    blame_wait_for_data(&finding);
    if (!blames_workers(analysis->profile, &finding) || finding.cost_s < MIN_COST_S) {
        return;
    }
    finding.usual_s = parts[0].step_s;
    finding.slow_s = parts[PARTS - 1].step_s;
    finding.affected = steps_from(parts[0].first, INT64_MAX);
    list_step(&finding, parts[0].first);
    list_step(&finding, parts[PARTS - 1].first);
    finding.step_count = analysis->loop->step_count;
    say(&finding, "The wait for data");
    say_of_loop(&finding);
    say_duration(&finding, " has grown from ", parts[0].wait_s);
    say_duration(&finding, " to ", parts[PARTS - 1].wait_s);
    say(&finding, " a step");
    say_share(&finding, ". So far that is ");
    say_workers(&finding);
    advise_at(&finding, finding.culprit.frame,
              "look for what makes later batches slower, such as a list that grows, or inputs "
              "that are sorted by size. More workers would only put the wait off");
    add_finding(&finding, NULL);
}

/* The same wait shows as a steady one, as the workers' rhythm, and as slow steps. */
static bool explains(const struct profile *profile, const struct finding *own,
                     const struct finding *other) {
    bool has_own_cause = other->diagnosis && other->rule != &input_bound_rule;
    return other->loop == own->loop && !has_own_cause &&
           node_is_under(profile, other->place.node, own->place.node);
}

const struct rule growing_wait_rule = {"drift", LAYER_TREND, find, .explains = explains};

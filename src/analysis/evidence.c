#include "analysis/evidence.h"

#include "analysis/patterns.h"
#include "base/platform.h"
#include "base/statistics.h"
#include "base/units.h"

enum { MAX_STEADY_VALUES = 3 };

const char *fact_text(const struct analysis *analysis, const char *name) {
    const struct fact *latest = NULL;
    size_t count = 0;
    const char *loop = analysis->loop ? analysis->profile->nodes.items[analysis->node].name : "";
    ARRAY_EACH (fact, analysis->profile->facts) {
        if (strcmp(fact->name, name) == 0 &&
            (!*fact->loop || strncmp(fact->loop, loop, sizeof fact->loop - 1) == 0)) {
            latest = fact;
            count++;
        }
    }
    bool came_late = count > 1 && analysis->loop &&
                     (double)latest->step > (double)analysis->loop->first_step +
                                                (double)analysis->loop->step_count / 2;
    /* An average is noted again whenever it moves. */
    bool is_average = strstr(name, ".mean_") != NULL;
    return latest && (is_average || (count <= MAX_STEADY_VALUES && !came_late)) ? latest->value
                                                                                : NULL;
}

double fact_number(const struct analysis *analysis, const char *name) {
    const char *text = fact_text(analysis, name);
    char *end = NULL;
    double number = text ? parse_plainly(text, &end) : NAN;
    return end == text ? NAN : number;
}

bool fact_is(const struct analysis *analysis, const char *name, const char *value) {
    const char *text = fact_text(analysis, name);
    return text && strcmp(text, value) == 0;
}

void cite_fact(struct finding *finding, const char *name) {
    const char *text = fact_text(finding->analysis, name);
    if (text) {
        add_evidence(finding, "fact", name, text);
    }
}

/* Returns 0 if the table has no such series. */
static size_t column_of_series(const struct step_table *table, const char *name) {
    for (size_t column = table->columns.first_series;
         column >= table->columns.sections && column < table->columns.list.count; column++) {
        if (strcmp(buffer_text(&table->columns.list.items[column].name), name) == 0) {
            return column;
        }
    }
    return 0;
}

typedef bool step_test(const struct finding *finding, int64_t step);

static double mean_over(const struct step_table *table, size_t column,
                        const struct finding *finding, step_test *counts) {
    double sum = 0;
    double whole = 0;
    ARRAY_EACH (window, table->windows) {
        if (column && window->steps > 0 && isfinite(window->cells[column]) &&
            (!counts || counts(finding, window->number))) {
            bool is_series = column >= table->columns.first_series;
            sum += is_series ? window->cells[column] : table_value(table, window, column);
            whole += is_series ? window->metered_s : 1;
        }
    }
    return whole > 0 ? sum / whole : NAN;
}

double series_rate(const struct analysis *analysis, const char *name) {
    const struct step_table *table = analysis->table;
    return table ? mean_over(table, column_of_series(table, name), NULL, NULL) : NAN;
}

bool gpu_sets_the_pace(const struct step_table *table) {
    static const double ALWAYS_BUSY = 0.95;
    return mean_over(table, column_of_series(table, "gpu_busy_s"), NULL, NULL) >= ALWAYS_BUSY;
}

double series_level(const struct analysis *analysis, const char *name) {
    size_t column = column_of_series(analysis->table, name);
    size_t count = 0;
    ARRAY_EACH (window, analysis->table->windows) {
        analysis->baseline.scratch[count] = window->cells[column];
        count += column && window->steps > 0 && window->cells[column] > 0;
    }
    return median_of(analysis->baseline.scratch, count);
}

static double cite_series(struct finding *finding, const char *name, double value,
                          const char *unit) {
    if (isfinite(value)) {
        struct buffer text = {0};
        add_quantity(&text, value);
        buffer_add_text(&text, unit);
        add_evidence(finding, "series", name, buffer_text(&text));
        buffer_free_scratch(&text, &finding->text);
    }
    return value;
}

double cite_rate(struct finding *finding, const char *name) {
    return cite_series(finding, name, series_rate(finding->analysis, name), " a second");
}

double cite_level(struct finding *finding, const char *name) {
    return cite_series(finding, name, series_level(finding->analysis, name), "");
}

struct contrast column_contrast(const struct finding *finding, size_t column) {
    const struct step_table *table = finding->analysis->table;
    return (struct contrast){mean_over(table, column, finding, is_slow_step),
                             mean_over(table, column, finding, is_usual_step)};
}

struct contrast series_contrast(const struct finding *finding, const char *name) {
    return column_contrast(finding, column_of_series(finding->analysis->table, name));
}

void cite_contrast(struct finding *finding, const char *kind, const char *name,
                   struct contrast contrast) {
    struct buffer text = {0};
    add_quantity(&text, contrast.slow);
    buffer_add_text(&text, strcmp(kind, "series") == 0 ? " a second, against " : ", against ");
    add_quantity(&text, contrast.usual);
    add_evidence(finding, kind, name, buffer_text(&text));
    buffer_free_scratch(&text, &finding->text);
}

double growth_from_core_waits(const struct analysis *analysis) {
    const struct step_table *table = analysis->table;
    size_t column = column_of_series(table, "cpu_wait_s");
    double wait_s[3] = {0};
    double metered_s[3] = {0};
    for (size_t i = 0; column && i < table->windows.count; i++) {
        const struct step_row *window = &table->windows.items[i];
        if (window->steps > 0 && isfinite(window->cells[column])) {
            wait_s[3 * i / table->windows.count] += window->cells[column];
            metered_s[3 * i / table->windows.count] += window->metered_s;
        }
    }
    /* The waits of several threads can add up to more than the time that passed. */
    double early = 1 - fmin(wait_s[0] / metered_s[0], 0.9);
    double late = 1 - fmin(wait_s[2] / metered_s[2], 0.9);
    return metered_s[0] > 0 && metered_s[2] > 0 ? fmax(early / late, 1) : 1;
}

double usable_cores(const struct analysis *analysis) {
    return fmin(series_level(analysis, "allowed_cores"),
                series_level(analysis, "cpu_quota_millicores") / 1000);
}

bool uses_jit(const struct profile *profile) {
    bool does = false;
    ARRAY_EACH (fact, profile->facts) {
        does |= strcmp(fact->name, "jax.compilation") == 0;
    }
    return does;
}

bool jits_again(const struct profile *profile, int64_t step) {
    bool does = false;
    ARRAY_EACH (fact, profile->facts) {
        does |= strcmp(fact->name, "jax.compilation") == 0 && fact->step == step &&
                !ends_with(fact->value, "first call");
    }
    return does;
}

enum engine_counter engine_counter_in(const struct analysis *analysis, size_t column) {
    const char *name = buffer_text(&analysis->table->columns.list.items[column].name);
    if (!fact_text(analysis, "mujoco.nbody")) {
        return NOT_THE_ENGINES;
    }
    bool is_other = strcmp(name, "constraints") == 0 || strcmp(name, "solver iterations") == 0;
    return strcmp(name, "contacts") == 0 ? ENGINE_CONTACTS
           : is_other                    ? ENGINE_OTHER
                                         : NOT_THE_ENGINES;
}

bool may_have_spinning_pool(const struct profile *profile, const struct step_table *table) {
    double blocked_s[2] = {0};
    ARRAY_EACH (sample, table->samples) {
        bool sleeps = sample->call &&
                      strcmp(frame_name(&profile->sampled.stacks, sample->call), "time.sleep") == 0;
        blocked_s[sleeps] += sample->state == STATE_BLOCKED ? sample->seconds : 0;
    }
    bool has_pool = false;
    ARRAY_EACH (fact, profile->facts) {
        has_pool |= strcmp(fact->name, "torch.threads") == 0 && strcmp(fact->value, "1") != 0;
    }
    return has_pool || blocked_s[true] > blocked_s[false];
}

double others_running_s(const struct profile *profile) {
    double seconds = 0;
    ARRAY_EACH (sum, profile->sampled.during_steps.rows) {
        bool counts = sum->key.process != ROLE_MAIN && sum->key.state == STATE_RUNNING;
        seconds += counts ? sampled_seconds(profile, sum) : 0;
    }
    return seconds;
}

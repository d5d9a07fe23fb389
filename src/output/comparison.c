/* What `laptime compare` prints. */
#include <inttypes.h>

#include "base/unicode.h"
#include "output/changes.h"
#include "output/grid.h"
#include "output/json_writer.h"
#include "output/units.h"

static const double NOTABLE_WAIT = 0.1;
static const char *const side_names[SIDES] = {"before", "after"};

void add_verdict(struct buffer *out, const struct comparison *comparison) {
    static const char *const verdicts[] = {"Faster", "Slower", "The same", "Unclear"};
    buffer_printf(out, "%s: %s%s takes ", verdicts[comparison->verdict],
                  comparison->loop.length ? "a step of " : "the run",
                  buffer_text(&comparison->loop));
    add_duration(out, comparison->difference.step_s[AFTER]);
    buffer_add_text(out, " against ");
    add_duration(out, comparison->difference.step_s[BEFORE]);
    buffer_add_text(out, ", ");
    add_percent_change(out, comparison->change);
    buffer_add_text(out, " (95% interval ");
    add_percent_change(out, comparison->low);
    buffer_add_text(out, " to ");
    add_percent_change(out, comparison->high);
    buffer_add_text(out, ").");
}

static void add_caveats(struct buffer *out, const struct comparison *comparison) {
    if (isnan(comparison->run_deviation)) {
        buffer_printf(
            out,
            "%s cannot show how much identical runs differ, so the interval assumes %.0f%%. "
            "To see a smaller change, record three runs a side, taking turns.\n",
            comparison->runs.count == SIDES ? "One run a side" : "So few runs",
            100 * ASSUMED_RUN_DEVIATION);
    } else if (comparison->verdict == VERDICT_UNCLEAR) {
        buffer_printf(out,
                      "Runs of one side differ by %.1f%%. More or longer runs, or a quieter "
                      "machine, would narrow the interval.\n",
                      100 * comparison->run_deviation);
    }
    if (comparison->loop.length == 0) {
        buffer_add_text(
            out, "The runs have no loop, so their whole times are compared, with start-up.\n");
    }
    double most_wait = 0;
    ARRAY_EACH (run, comparison->runs) {
        most_wait = fmax(most_wait, run->wait_share);
    }
    if (most_wait >= NOTABLE_WAIT) {
        buffer_printf(out, "A run spent %.0f%% of its steps waiting for a core.\n",
                      100 * most_wait);
    }
}

static void add_runs(struct buffer *out, const struct comparison *comparison, size_t width) {
    static const char *const titles[] = {"run", "side", "steps", "warm-up left out", "per step"};
    struct grid grid = {.columns = COUNT_OF(titles), .drop_order = {0, 0, 1, 2, 0}};
    for (size_t i = 0; i < COUNT_OF(titles); i++) {
        buffer_add_text(grid_cell(&grid), titles[i]);
    }
    ARRAY_EACH (run, comparison->runs) {
        unicode_add_printable(grid_cell(&grid), run->name, strlen(run->name));
        buffer_add_text(grid_cell(&grid), side_names[run->side]);
        add_quantity(grid_cell(&grid), (double)run->steps);
        add_quantity(grid_cell(&grid), (double)run->warmup_steps);
        add_duration(grid_cell(&grid), run->step_s);
    }
    buffer_add_text(out, "\n");
    grid_print(out, &grid, width);
}

void output_comparison(struct buffer *out, const struct comparison *comparison, int columns) {
    size_t width = page_width(columns);
    struct buffer text = {0};
    struct buffer line = {0};
    add_verdict(&text, comparison);
    unicode_add_printable(&line, text.bytes, text.length);
    add_wrapped(out, buffer_text(&line), 0, width);
    buffer_truncate(&text, 0);
    add_caveats(&text, comparison);
    buffer_add_text(out, text.length ? "\n" : "");
    EACH_LINE (at, end, buffer_text(&text)) {
        buffer_truncate(&line, 0);
        buffer_add(&line, at, (size_t)(end - at));
        add_wrapped(out, buffer_text(&line), 2, width);
    }
    add_change_tables(out, &comparison->difference, side_names, width);
    add_runs(out, comparison, width);
    buffer_free_scratch(&text, out);
    buffer_free_scratch(&line, out);
}

void output_comparison_json(struct buffer *out, const struct comparison *comparison) {
    static const char *const verdicts[] = {"faster", "slower", "same", "unclear"};
    static const char *const keys[SIDES] = {"before_s", "after_s"};
    buffer_printf(out, "{\"schema\": %d", JSON_SCHEMA);
    json_text(out, "verdict", verdicts[comparison->verdict]);
    json_text(out, "loop", comparison->loop.length ? buffer_text(&comparison->loop) : NULL);
    json_seconds(out, "change", comparison->change);
    json_seconds(out, "change_low", comparison->low);
    json_seconds(out, "change_high", comparison->high);
    json_seconds(out, keys[BEFORE], comparison->difference.step_s[BEFORE]);
    json_seconds(out, keys[AFTER], comparison->difference.step_s[AFTER]);
    json_seconds(out, "run_deviation", comparison->run_deviation);
    struct buffer caveats = {0};
    add_caveats(&caveats, comparison);
    json_lines(out, "caveats", &caveats);
    buffer_free_scratch(&caveats, out);
    buffer_add_text(out, ",\n \"runs\": [");
    ARRAY_EACH (run, comparison->runs) {
        json_item(out);
        json_text(out, "name", run->name);
        json_text(out, "side", side_names[run->side]);
        json_integer(out, "steps", (int64_t)run->steps, true);
        json_integer(out, "warmup_steps", (int64_t)run->warmup_steps, true);
        json_seconds(out, "step_s", run->step_s);
        buffer_add_text(out, "}");
    }
    buffer_add_text(out, "]");
    json_changes(out, &comparison->difference, keys);
    buffer_add_text(out, "}\n");
}

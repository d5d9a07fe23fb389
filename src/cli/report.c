/* laptime report: prints a run's summary or its JSON.
 *
 * --brief has only the verdict, the findings, the hot lines and the next commands, with one
 * sentence a line and whole file paths. --json also reports lost data on stderr. --step also shows
 * what other threads and workers finished during the step. If the job was killed in that step, it
 * shows the sections that had finished.
 */
#include "cli/report.h"

#include <poll.h>
#include <unistd.h>

#include "base/unicode.h"
#include "cli/options.h"
#include "cli/runs.h"
#include "render/output.h"

enum { OPTION_BRIEF, OPTION_JSON, OPTION_FUNCTIONS, OPTION_STEP, OPTION_LOOP };

static const struct option_info options[] = {
    [OPTION_BRIEF] = {"--brief", NULL, NULL, "only the verdict, findings and next commands"},
    [OPTION_JSON] = {"--json", NULL, NULL, "write one JSON document"},
    [OPTION_FUNCTIONS] = {"--functions", NULL, NULL, "list every sampled function, unfolded"},
    [OPTION_STEP] = {"--step", NULL, "N", "that step, beside a typical one"},
    [OPTION_LOOP] = SELECTION_OPTIONS,
    {0},
};

/* The ranks of a launch end at about the same time, so only rank 0 prints the report. It first
 * waits briefly for the other recorders to finish. */
static bool is_reporting_rank(const char *path, int rank) {
    enum { TIMEOUT_MS = 1000, POLL_MS = 100 };
    bool is_shared = false;
    bool is_running = rank != NO_RANK;
    for (int waited = 0; is_running && waited <= TIMEOUT_MS; waited += POLL_MS) {
        poll(NULL, 0, waited ? POLL_MS : 0);
        struct run_files files = {0};
        struct buffer error = {0};
        is_running = false;
        is_shared = open_files(&files, path, &error) && files.streams.count > 1;
        ARRAY_EACH (stream, files.streams) {
            is_running |= rank == 0 && stream->is_locked;
        }
        close_files(&files);
        buffer_free(&error);
    }
    return !is_shared || rank == 0;
}

void report_after_run(const char *path, int rank, int output) {
    if (!is_reporting_rank(path, rank)) {
        return;
    }
    struct profile *profile = load_run(path, &SELECT_ALL, false);
    if (!profile) {
        return;
    }
    struct buffer text = {0};
    output_summary(&text, profile, environment_columns(STDERR_FILENO));
    buffer_add_text(&text, "\nRecorded in ");
    unicode_add_printable(&text, path, strlen(path));
    buffer_add_text(&text, "\n");
    dup2(output, STDERR_FILENO);
    write_to_stderr(text.bytes, text.length);
    buffer_free(&text);
    profile_free(profile);
}

static int run(const char *const *values, char **words) {
    struct selection selection = selection_from(values + OPTION_LOOP);
    selection.step = whole_number_option("--step", values[OPTION_STEP], ANY);
    if (values[OPTION_BRIEF] && (values[OPTION_JSON] || values[OPTION_FUNCTIONS])) {
        fail_usage("--brief goes with neither --json nor --functions");
    }
    const char *path = run_named("report", words);
    struct profile *profile = load_run(path, &selection, false);
    struct buffer text = {0};
    if (profile && values[OPTION_JSON]) {
        output_json(&text, profile);
        warn_of_losses(profile);
    } else if (profile && values[OPTION_BRIEF]) {
        output_brief(&text, profile, path);
    } else if (profile && values[OPTION_FUNCTIONS]) {
        output_functions(&text, profile, environment_columns(STDOUT_FILENO));
    } else if (profile) {
        output_summary(&text, profile, environment_columns(STDOUT_FILENO));
    }
    bool written = print_text(&text);
    int status = profile && written ? EXIT_SUCCESS : EXIT_USAGE;
    buffer_free(&text);
    profile_free(profile);
    return status;
}

const struct verb report_verb = {
    .name = "report",
    .arguments = "[RUN] [options]",
    .summary = "Print the report of a run (the newest), or of another profiler's file.",
    .example = "laptime report --step 1501",
    .options = options,
    .run = run,
};

/* laptime dump: prints each thread's stack, step and section.
 *
 * By default, a command that it starts runs for 1 s.
 */
#include <time.h>

#include "base/progress.h"
#include "base/ticks.h"
#include "cli/dump_locals.h"
#include "cli/live.h"
#include "cli/runs.h"
#include "render/export/thread_dump.h"

enum { OPTION_JSON = LIVE_OPTIONS, OPTION_RANK, OPTION_LOCALS, OPTION_CORE };

static const struct option_info options[] = {
    LIVE_OPTION_TABLE,
    [OPTION_JSON] = {"--json", "-j", NULL, "write JSON"},
    [OPTION_RANK] = {"--rank", NULL, "N", "only that rank"},
    [OPTION_LOCALS] = {"--locals", "-l", NULL,
                       "each frame's variables, of a process that is running"},
    [OPTION_CORE] = {"--core", "-c", "FILE", "py-spy has this; here, a run holds the last stacks"},
    {0},
};

/* Warns if the samples are old, so that they are not mistaken for the current stacks. */
static void warn_if_old(const struct recording *recording) {
    ARRAY_EACH (stream, recording->streams) {
        double age_s = (double)time(NULL) - (double)stream->status.unix_ns / NS_PER_S;
        if (!stream_is_running(stream)) {
            warn_user("the recording has ended, so these are its last stacks");
            return;
        }
        if (stream->status.unix_ns != 0 && age_s > 5) {
            warn_user("the recorder on %s last wrote %.0f s ago", stream->run.host, age_s);
        }
    }
}

/* The ids of an ended run's processes may be those of others by now. */
static bool require_running(struct recording *recording) {
    bool is_running = false;
    ARRAY_EACH (stream, recording->streams) {
        is_running |= stream_is_running(stream);
    }
    if (!is_running) {
        buffer_add_text(&recording->error, "the job has ended, and locals are never recorded");
    }
    return is_running;
}

static int run(const char *const *values, char **words) {
    if (values[OPTION_CORE]) {
        fail_usage("core files are not read. A job that crashed under laptime run has its last "
                   "stacks in its run: laptime dump RUN");
    }
    /* A command needs time to start, and a native stack may take a few tries. */
    uint64_t period_ns = 0;
    struct buffer unused = {0};
    parse_rate(values[LIVE_RATE], &period_ns, &unused);
    buffer_free(&unused);
    double duration_s =
        (values[LIVE_PID] ? (values[LIVE_NATIVE] ? 0.08 : 0.03) : 1) + 2e-9 * (double)period_ns;
    struct selection selection = SELECT_ALL;
    selection.rank = whole_number_option("--rank", values[OPTION_RANK], ANY);
    struct live live;
    live_open(&live, &(struct live_request){"dump", values, words, .takes_run = true,
                                            .duration_s = duration_s});
    while (live_is_temporary(&live) && live_wait(&live, INFINITY, -1)) {
    }
    live_stop(&live);
    struct recording recording;
    bool found =
        open_run(&recording, buffer_text(&live.run), &selection) && require_samples(&recording);
    sample_list threads = found ? latest_samples(&recording, &selection) : (sample_list){0};
    local_list locals = {0};
    if (found && values[OPTION_LOCALS]) {
        found = (live_is_temporary(&live) || require_running(&recording)) &&
                read_locals(&locals, &recording, &threads);
    }
    const local_list *shown = values[OPTION_LOCALS] ? &locals : NULL;
    progress_end();
    warn_of_damage(&recording);
    struct buffer text = {.failed = recording.out_of_memory};
    if (!found) {
        warn_user("%s", buffer_text(&recording.error));
    } else if (values[OPTION_JSON]) {
        dump_as_json(&text, &recording.stacks, &threads, shown);
    } else {
        dump_as_text(&text, &recording.stacks, &threads, shown,
                     values[LIVE_FULL_FILENAMES] != NULL);
    }
    if (found && !live_is_temporary(&live)) {
        warn_if_old(&recording);
    }
    bool written = found && print_text(&text);
    buffer_free(&text);
    locals_free(&locals);
    free(threads.items);
    recording_close(&recording);
    live_close(&live);
    return written ? EXIT_SUCCESS : EXIT_USAGE;
}

const struct verb dump_verb = {
    .name = "dump",
    .arguments = "[options] --pid PID | [RUN] | [--] COMMAND ARGS",
    .summary = "Print each thread's stack, step and section. RUN defaults to the newest.",
    .example = "laptime dump --pid 4242",
    .options = options,
    .run = run,
};

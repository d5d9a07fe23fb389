#include "cli/publisher.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "base/platform/posix.h"
#include "base/proc.h"
#include "base/ticks.h"
#include "cli/live_findings.h"
#include "model/load.h"

enum { PAUSE_FACTOR = 100, FINISH_POLL_MS = 5, FINISH_MS = 1000 * LONGEST_FINISH_S / 2 };
static const double SHORTEST_PAUSE_S = 1;
static const double LONGEST_PAUSE_S = 15;

struct publisher {
    const struct record_plan *plan;
    struct live_run run;
    struct figures figures;
    struct live_findings findings;
    int events;            /* TensorBoard's file, or -1 */
    struct buffer written; /* what identifies the findings that it was last given */
    atomic_bool has_warned[2];
};

static void make_parents(const char *path) {
    char *copy = strdup(path);
    for (char *at = copy; at && (at = strchr(at + 1, '/'));) {
        *at = '\0';
        mkdir(copy, 0777);
        *at = '/';
    }
    free(copy);
}

static bool write_buffer(int file, const struct buffer *bytes) {
    errno = file < 0 ? errno : ENOMEM;
    return file >= 0 && !bytes->failed && write_whole(file, bytes->bytes, bytes->length);
}

/* A scraper must never see half a file, and ignores one whose name does not end in .prom. */
static void write_prometheus(struct publisher *publisher) {
    const char *path = publisher->plan->prometheus;
    struct buffer text = {0};
    struct buffer draft = {0};
    add_prometheus_text(&text, &publisher->figures, &publisher->findings.list);
    buffer_printf(&draft, "%s.%d.part", path, getpid());
    make_parents(path);
    int file = open(buffer_text(&draft), O_WRONLY | O_CREAT | O_EXCL, 0666);
    if (!write_buffer(file, &text) || rename(buffer_text(&draft), path) != 0) {
        warn_once(&publisher->has_warned[0], "could not write %s: %s", path, strerror(errno));
        unlink(buffer_text(&draft));
    }
    close(file);
    buffer_free(&text);
    buffer_free(&draft);
}

static int open_events(const char *directory, double now) {
    char host[HOST_NAME_SIZE] = {0};
    gethostname(host, sizeof host - 1);
    struct buffer path = {0};
    buffer_printf(&path, "%s/events.out.tfevents.%.0f.%s.%d.laptime", directory, floor(now), host,
                  getpid());
    make_parents(buffer_text(&path));
    int file = open(buffer_text(&path), O_WRONLY | O_CREAT | O_EXCL | O_APPEND, 0666);
    buffer_free(&path);
    return file;
}

static void write_tensorboard(struct publisher *publisher, bool is_last) {
    double now = seconds_of((double)clock_ns(CLOCK_REALTIME));
    struct buffer records = {0};
    if (publisher->events < 0) {
        publisher->events = open_events(publisher->plan->tensorboard, now);
        add_tensorboard_header(&records, now);
    }
    add_tensorboard_figures(&records, &publisher->figures, now);
    /* Their figures change all the time, so they are written again only when one comes or goes. */
    struct buffer identity = {0};
    ARRAY_EACH (finding, publisher->findings.list) {
        buffer_printf(&identity, "%s %s\n", finding->fields[BRIEF_KIND],
                      finding->fields[BRIEF_PLACE]);
    }
    if (is_last || !buffer_equals(&identity, &publisher->written)) {
        add_tensorboard_findings(&records, &publisher->findings.list, publisher->figures.step, now);
    }
    buffer_free(&publisher->written);
    publisher->written = identity;
    if (!write_buffer(publisher->events, &records)) {
        warn_once(&publisher->has_warned[1], "could not write to %s: %s",
                  publisher->plan->tensorboard, strerror(errno));
    }
    buffer_free(&records);
}

static void write_files(struct publisher *publisher, bool is_last) {
    if (publisher->plan->prometheus) {
        write_prometheus(publisher);
    }
    if (publisher->plan->tensorboard) {
        write_tensorboard(publisher, is_last);
    }
}

static void update(struct publisher *publisher) {
    struct profile *profile =
        live_run_profile(&publisher->run, publisher->findings.path, &SELECT_ALL);
    if (profile) {
        figures_update(&publisher->figures, profile);
    }
    profile_free(profile);
}

/* `recording` is a pipe that closes when the recorder has finished. */
static void publish(const struct record_plan *plan, int recording) {
    struct publisher publisher = {
        plan, .findings = {plan->recorder.directory, .pause_factor = PAUSE_FACTOR}, .events = -1};
    for (double pause_s = SHORTEST_PAUSE_S;
         poll(&(struct pollfd){recording, POLLIN, 0}, 1, (int)(pause_s * 1000)) == 0;) {
        uint64_t start = ticks_reference_ns();
        live_findings_update(&publisher.findings);
        update(&publisher);
        write_files(&publisher, false);
        /* A long run needs fewer points, and its event file should stay small. */
        pause_s = fmin(fmax(publisher.figures.wall_s / 100, SHORTEST_PAUSE_S), LONGEST_PAUSE_S);
        pause_s =
            fmax(pause_s, fmin(PAUSE_FACTOR * seconds_of((double)(ticks_reference_ns() - start)),
                               4 * LONGEST_PAUSE_S));
    }
    /* The last figures are written first, in case the findings take too long to wait for. */
    update(&publisher);
    write_files(&publisher, false);
    ARRAY_EACH (figure, publisher.figures.list) {
        figure->has_advanced = false;
    }
    live_findings_read(&publisher.findings);
    write_files(&publisher, true);
}

bool record_and_publish(struct recorder *recorder, const struct record_plan *plan) {
    int recording[2];
    if (!plan->tensorboard && !plan->prometheus) {
        return recorder_run(recorder);
    }
    pid_t child = pipe2(recording, O_CLOEXEC) == 0 ? fork() : -1;
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        prctl(PR_SET_NAME, "laptime-publish");
        close_descriptors_except((int[]){recording[0], STDERR_FILENO, -1});
        publish(plan, recording[0]);
        _exit(EXIT_SUCCESS);
    }
    if (child < 0) {
        warn_user("no live figures are written: %s", strerror(errno));
        return recorder_run(recorder);
    }
    bool recorded = recorder_run(recorder);
    close(recording[1]);
    for (int waited = 0; waited < FINISH_MS && waitpid(child, NULL, WNOHANG) == 0;
         waited += FINISH_POLL_MS) {
        poll(NULL, 0, FINISH_POLL_MS);
    }
    return recorded;
}

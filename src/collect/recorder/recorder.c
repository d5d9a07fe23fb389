#include "collect/recorder/recorder.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <time.h>
#include <unistd.h>

#include "base/environment.h"
#include "base/platform/posix.h"
#include "base/proc.h"
#include "base/warn.h"
#include "collect/recorder/run_directory.h"
#include "collect/recorder/state.h"

enum {
    DRAIN_NS = 10 * NS_PER_MS,
    MEASURE_NS = 50 * NS_PER_MS,
    WRITE_NS = 400 * NS_PER_MS,
    GRACE_NS = 300 * NS_PER_MS, /* for helpers of the job that end just after it */
    MANY_PROCESSES = 32,        /* with more, idle ones are drained only every few rounds */
    IDLE_DRAIN_ROUNDS = 4,
    MEASURE_PAUSE_FACTOR = 100, /* measuring may take a hundredth of a core, */
    MEASURE_CREDIT_S = 3,       /* over this long, so that one slow reading leaves no gap */
};

static const double BUSY_RING = 0.03;

void describe_failure(const struct recorder *recorder, char text[FAILURE_SIZE]) {
    int error = recorder->segments.error;
    *text = '\0';
    if (error != 0) {
        (void)snprintf(
            text, FAILURE_SIZE,
            "could not write to %.300s (%s), so the recording stops here. The job goes on",
            recorder->options->directory, error == ENOENT ? "it was removed" : strerror(error));
    }
}

static void recorder_free(struct recorder *recorder) {
    segments_close(&recorder->segments);
    thinning_free(&recorder->thinning);
    fold_free(&recorder->fold);
    sampling_free(&recorder->sampling);
    sample_sums_free(&recorder->calls.ended);
    gpu_sums_free(&recorder->gpu_sums);
    buffer_free(&recorder->payload);
    buffer_free(&recorder->signals);
    free((void *)recorder->processes.items);
    free(recorder->slow_of_ended.items);
    free(recorder->unfoldable.items);
    close(recorder->exit_epoll);
    free(recorder->attempts.ended.items);
    free(recorder->folded.exceptions.items);
    free(recorder);
}

struct recorder *recorder_open(const struct recorder_options *options, struct buffer *error) {
    struct recorder *recorder = calloc(1, sizeof *recorder);
    if (!recorder) {
        buffer_add_text(error, strerror(ENOMEM));
        return NULL;
    }
    recorder->options = options;
    recorder->exit_epoll = epoll_create1(EPOLL_CLOEXEC);
    recorder->start_ticks = ticks_now();
    recorder->start_ns = ticks_reference_ns();

    struct run_record run = {.job_pid = (uint32_t)options->job,
                             .started_unix_ns = (int64_t)clock_ns(CLOCK_REALTIME),
                             .max_size = options->max_size,
                             .sample_period_ns = options->sampling.period_ns,
                             .has_native_stacks = options->sampling.native,
                             .rank_plus_one = (uint32_t)(options->launch.rank + 1),
                             .restart_count = (uint32_t)options->launch.restart_count};
    gethostname(run.host, sizeof run.host - 1);
    (void)snprintf(run.job_id, sizeof run.job_id, "%s", options->launch.id);
    (void)snprintf(run.command, MIN_OF(sizeof run.command, options->max_size / 512), "%s",
                   options->command);
    (void)snprintf(run.calls, sizeof run.calls, "%s", options->calls ? options->calls : "");
    put_run(&recorder->payload, &run);
    put_series_list(&recorder->payload, metered_series());
    segments_open(&recorder->segments, options->directory, run.host, &recorder->payload);
    release_claim(options->directory);
    recorder->attempts.restart_count = MAX_OF(environment_restart_count(), 0);
    struct watched *job =
        recorder->segments.error ? NULL : watch_process(recorder, options->job, 0);
    if (!job) {
        buffer_printf(error, "could not write to %s: %s", options->directory,
                      strerror(recorder->segments.error ? recorder->segments.error : ENOMEM));
        recorder_free(recorder);
        return NULL;
    }
    budget_init(recorder);
    sampling_start(recorder);
    follow_oom_kills(recorder);
    if (options->job_was_running) {
        note_earlier_children(recorder);
    }
    write_record(recorder, job, false);
    return recorder;
}

static void wait_for_work(struct session *session, uint64_t ns) {
    struct recorder *recorder = session->recorder;
    session->polled.count = 0;
    struct listeners listeners = recorder->options->listeners;
    const int always[] = {recorder->exit_epoll, listeners.plain, listeners.with_descriptors,
                          session->control};
    for (size_t i = 0; i < COUNT_OF(always); i++) {
        ARRAY_APPEND(session->polled, (struct pollfd){always[i], POLLIN, 0});
    }
    ARRAY_EACH (connection, session->connections) {
        ARRAY_APPEND(session->polled, (struct pollfd){*connection, POLLIN, 0});
    }
    struct timespec timeout = {(time_t)(ns / NS_PER_S), (long)(ns % NS_PER_S)};
    uint64_t start = recorder_now(recorder);
    session->has_messages =
        ppoll(session->polled.items, session->polled.count, &timeout, NULL) != 0;
    recorder->was_stopped |= recorder_now(recorder) - start > ns + FROZEN_NS;
    if (session->polled.count > 0 && session->polled.items[0].revents) {
        check_exits(recorder);
    }
}

/* SIGCONT is blocked, so it stays pending until this takes it. A cgroup freezer sends none. */
static bool was_continued(void) {
    sigset_t continued;
    sigemptyset(&continued);
    sigaddset(&continued, SIGCONT);
    return sigtimedwait(&continued, NULL, &(struct timespec){0}) == SIGCONT;
}

static void do_timed_work(struct session *session) {
    struct recorder *recorder = session->recorder;
    uint64_t now = recorder_now(recorder);
    bool writes = now >= session->write_due;
    if (now >= session->measure_due) {
        recorder->was_stopped |= was_continued();
        /* The readings of what workers have copied bound their own time. */
        uint64_t start = thread_cpu_ns() - recorder->copies_ns;
        measure_processes(recorder, now >= session->search_due);
        recorder->was_stopped = false;
        session->search_due = now >= session->search_due ? now + WRITE_NS : session->search_due;
        uint64_t took_ns = thread_cpu_ns() - recorder->copies_ns - start;
        session->measuring_paid_at =
            MAX_OF(session->measuring_paid_at, now) + took_ns * MEASURE_PAUSE_FACTOR;
        uint64_t credit_ns = (uint64_t)MEASURE_CREDIT_S * NS_PER_S;
        uint64_t pause_ns = recorder->options->needs_only_stacks ? WRITE_NS : MEASURE_NS;
        session->measure_due =
            MAX_OF(now + pause_ns + credit_ns, session->measuring_paid_at) - credit_ns;
    }
    if (writes) {
        session->write_due = now + WRITE_NS;
        write_checkpoint(recorder);
        watch_for_stall(recorder);
        follow_oom_kills(recorder);
    }
}

/* Waking costs more than sampling does, so draining waits for a sample that is nearly due. */
static uint64_t pause_for(const struct session *session, double fullest_ring) {
    struct recorder *recorder = session->recorder;
    uint64_t now = recorder_now(recorder);
    uint64_t until_sample = recorder->sampling.due - MIN_OF(now, recorder->sampling.due);
    if (fullest_ring > BUSY_RING) {
        return fullest_ring >= 1 ? 0 : MIN_OF(until_sample, NS_PER_MS);
    }
    return until_sample < 2 * DRAIN_NS ? until_sample : DRAIN_NS;
}

/* Does one round of work, and returns how long the recorder may then sleep. */
static uint64_t work(struct session *session) {
    struct recorder *recorder = session->recorder;
    /* Messages come first, since a process may join and exit between two rounds. */
    if (session->has_messages) {
        serve_all(session);
    }
    sample_if_due(recorder);
    /* A backlog must not hold up the samples, nor a high rate the draining. */
    uint64_t until = MAX_OF(recorder->sampling.due, recorder_now(recorder) + DRAIN_NS);
    double fullest = 0;
    session->rounds++;
    for (size_t i = recorder->processes.count; i-- > 0;) {
        struct watched *process = recorder->processes.items[i];
        if (process->has_ended && process->id != JOB_ID) {
            retire_process(recorder, i);
            keep_budget(recorder);
        } else if (!process->is_idle || recorder->processes.count < MANY_PROCESSES ||
                   (session->rounds + i) % IDLE_DRAIN_ROUNDS == 0) {
            double fullness = drain_process(recorder, process, until);
            process->is_idle &= fullness == 0;
            follow_allocations(recorder, process);
            fullest = MAX_OF(fullest, fullness);
        }
    }
    do_timed_work(session);
    return keep_budget(recorder) ? 0 : pause_for(session, fullest);
}

/* Releases the laptime command and closes stderr, so that neither it nor a pipe's reader waits for
 * a job that runs on in the background. */
static void outlive_command(struct recorder *recorder) {
    recorder->outlives_command = true;
    write_checkpoint(recorder);
    channel_send(recorder->options->control, (struct message){.kind = MESSAGE_LEAVE}, -1);
    (void)!freopen("/dev/null", "w", stderr);
}

static bool is_over(struct session *session) {
    struct recorder *recorder = session->recorder;
    if (session->is_stopped || recorder->segments.error) {
        return true;
    }
    if (!session->command_ended_at) {
        return recorder->processes.items[0]->has_ended &&
               (session->control < 0 || recorder->options->only_observes);
    }
    if (!job_goes_on(recorder)) {
        return true;
    }
    if (!recorder->outlives_command &&
        recorder_now(recorder) > session->command_ended_at + GRACE_NS) {
        outlive_command(recorder);
    }
    return false;
}

bool recorder_run(struct recorder *recorder) {
    struct session session = {.recorder = recorder,
                              .control = recorder->options->control,
                              .has_messages = true,
                              .write_due = WRITE_NS / 4};
    for (uint64_t pause = work(&session); !is_over(&session); pause = work(&session)) {
        wait_for_work(&session, pause);
    }
    serve_all(&session);
    segments_check(&recorder->segments);
    recorder->is_finishing = true;
    while (recorder->processes.count > 0) {
        struct watched *last = ARRAY_LAST(recorder->processes);
        if (!check_ended(last)) {
            last->record.info.end.state = END_UNKNOWN;
        }
        retire_process(recorder, recorder->processes.count - 1);
        keep_budget(recorder);
    }
    write_detail(recorder);
    write_calls(recorder, true);
    finish_and_compact(recorder);

    char failure[FAILURE_SIZE];
    describe_failure(recorder, failure);
    if (*failure && recorder->options->control >= 0) {
        warn_user("%s", failure);
    }
    ARRAY_EACH (connection, session.connections) {
        close(*connection);
    }
    free(session.connections.items);
    free(session.polled.items);
    recorder_free(recorder);
    return !*failure;
}

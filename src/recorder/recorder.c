#include "recorder/state.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#include "base/warn.h"

enum {
    DRAIN_NS = 10 * NS_PER_MS,
    MEASURE_NS = 50 * NS_PER_MS,
    WRITE_NS = 400 * NS_PER_MS,
    MEASURE_REST = 50, /* times as long as measuring took, for jobs with very many threads */
};

static const double BUSY_RING = 0.03;

struct session {
    struct recorder *recorder;
    int control;
    ARRAY(int) connections; /* that have yet to send their message */
    ARRAY(struct pollfd) polled;
    bool is_stopped;
    bool has_mail;
    uint64_t measure_due;
    uint64_t search_due; /* for children that do not use laptime */
    uint64_t write_due;
};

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
    buffer_free(&recorder->usage);
    free((void *)recorder->processes.items);
    free(recorder->slow_of_ended.items);
    free(recorder->unfoldable.items);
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
    recorder->start_ticks = ticks_now();
    recorder->start_ns = ticks_reference_ns();

    struct timespec real;
    clock_gettime(CLOCK_REALTIME, &real);
    struct run_record run = {.job_pid = (uint32_t)options->job,
                             .started_unix_ns = (int64_t)real.tv_sec * NS_PER_S + real.tv_nsec,
                             .max_size = options->max_size,
                             .sample_period_ns = options->sampling.period_ns,
                             .has_native_stacks = options->sampling.native};
    gethostname(run.host, sizeof run.host - 1);
    (void)snprintf(run.job_id, sizeof run.job_id, "%s", options->job_id);
    (void)snprintf(run.command, MIN_OF(sizeof run.command, options->max_size / 512), "%s",
                   options->command);
    (void)snprintf(run.calls, sizeof run.calls, "%s", options->calls ? options->calls : "");
    put_run(&recorder->payload, &run);
    segments_open(&recorder->segments, options->directory, run.host, &recorder->payload);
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
    if (options->job_was_running) {
        note_earlier_children(recorder);
    }
    write_record(recorder, job, false);
    return recorder;
}

static void stop(struct session *session, int wait_status) {
    /* A short look may be over before the recorder first gets a core. */
    if (session->recorder->options->only_observes) {
        sample_if_due(session->recorder);
    }
    session->is_stopped = true;
    ARRAY_EACH (process, session->recorder->processes) {
        if ((*process)->pid == session->recorder->options->job) {
            set_end(*process, MAX_OF(wait_status, 0));
            (*process)->record.info.end.code =
                wait_status < 0 ? UNKNOWN_CODE : (*process)->record.info.end.code;
        }
    }
}

/* False if the message has yet to come. */
static bool serve(struct session *session, int connection) {
    struct message message;
    int attached;
    if (!channel_receive(connection, &message, &attached)) {
        return errno != EAGAIN;
    }
    pid_t peer = channel_peer(connection);
    if (peer > 0 && message.kind == MESSAGE_JOIN && attached >= 0) {
        accept_arena(session->recorder, peer, &message, attached);
    } else if (peer > 0 && message.kind >= MESSAGE_MEMORY) {
        accept_agent(session->recorder, peer, &message, attached);
    } else if (peer > 0 && message.kind == MESSAGE_LEAVE) {
        part_from_process(session->recorder, peer);
    } else if (message.kind == MESSAGE_STOP &&
               (connection == session->control || peer == session->recorder->options->job)) {
        stop(session, message.wait_status);
    }
    if (attached >= 0) {
        close(attached);
    }
    return true;
}

static void serve_all(struct session *session) {
    if (session->control >= 0 && serve(session, session->control)) {
        session->control = -1;
        session->is_stopped |= session->recorder->options->only_observes;
    }
    size_t waiting = 0;
    ARRAY_EACH (connection, session->connections) {
        if (serve(session, *connection)) {
            close(*connection);
        } else {
            session->connections.items[waiting++] = *connection;
        }
    }
    session->connections.count = waiting;
    int listener = session->recorder->options->listener;
    for (int connection; (connection = accept4(listener, NULL, NULL, SOCK_CLOEXEC)) >= 0;) {
        bool waits = channel_peer(connection) > 0 && !serve(session, connection);
        int *slot = waits ? ARRAY_PUSH(session->connections) : NULL;
        if (slot) {
            *slot = connection;
        } else {
            close(connection);
        }
    }
}

static void poll_for(struct session *session, int descriptor) {
    struct pollfd *entry = ARRAY_PUSH(session->polled);
    if (entry) {
        *entry = (struct pollfd){.fd = descriptor, .events = POLLIN};
    }
}

static void wait_for_news(struct session *session, uint64_t ns) {
    const struct recorder *recorder = session->recorder;
    session->polled.count = 0;
    ARRAY_EACH (process, recorder->processes) {
        poll_for(session, (*process)->has_ended ? -1 : (*process)->pid_descriptor);
    }
    size_t process_count = session->polled.count;
    poll_for(session, recorder->options->listener);
    poll_for(session, session->control);
    ARRAY_EACH (connection, session->connections) {
        poll_for(session, *connection);
    }
    struct timespec patience = {(time_t)(ns / NS_PER_S), (long)(ns % NS_PER_S)};
    session->has_mail = ppoll(session->polled.items, session->polled.count, &patience, NULL) != 0;
    for (size_t i = 0; i < process_count; i++) {
        if (session->polled.items[i].revents) {
            check_ended(recorder->processes.items[i]);
        }
    }
}

static void do_timed_work(struct session *session) {
    struct recorder *recorder = session->recorder;
    uint64_t now = recorder_now(recorder);
    bool writes = now >= session->write_due;
    if (now >= session->measure_due) {
        measure_processes(recorder, now >= session->search_due);
        session->search_due = now >= session->search_due ? now + WRITE_NS : session->search_due;
        session->measure_due =
            now + MAX_OF(MEASURE_NS, (recorder_now(recorder) - now) * MEASURE_REST);
    }
    if (writes) {
        session->write_due = now + WRITE_NS;
        write_news(recorder);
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

/* Returns how long it may then wait. */
static uint64_t work(struct session *session) {
    struct recorder *recorder = session->recorder;
    /* First, since a process may join and end between two looks. */
    if (session->has_mail) {
        serve_all(session);
    }
    sample_if_due(recorder);
    /* A backlog must not hold up the samples, nor a high rate the draining. */
    uint64_t until = MAX_OF(recorder->sampling.due, recorder_now(recorder) + DRAIN_NS);
    double fullest = 0;
    for (size_t i = recorder->processes.count; i-- > 0;) {
        struct watched *process = recorder->processes.items[i];
        if (process->has_ended && process->id != JOB_ID) {
            retire_process(recorder, i);
            keep_budget(recorder);
        } else {
            double fullness = drain_process(recorder, process, until);
            fullest = MAX_OF(fullest, fullness);
        }
    }
    do_timed_work(session);
    return keep_budget(recorder) ? 0 : pause_for(session, fullest);
}

bool recorder_run(struct recorder *recorder) {
    struct session session = {.recorder = recorder,
                              .control = recorder->options->control,
                              .has_mail = true,
                              .write_due = WRITE_NS / 4};
    const struct watched *job = recorder->processes.items[0];
    while (!session.is_stopped &&
           !(job->has_ended && (session.control < 0 || recorder->options->only_observes)) &&
           !recorder->segments.error) {
        uint64_t pause = work(&session);
        wait_for_news(&session, session.is_stopped ? 0 : pause);
    }
    serve_all(&session);
    segments_check(&recorder->segments);
    recorder->is_finishing = true;
    while (recorder->processes.count > 0) {
        struct watched *last = recorder->processes.items[recorder->processes.count - 1];
        if (!check_ended(last)) {
            last->record.info.end.state = END_UNKNOWN;
        }
        retire_process(recorder, recorder->processes.count - 1);
        keep_budget(recorder);
    }
    write_detail(recorder);
    write_calls(recorder, true);
    tidy_finished(recorder);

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

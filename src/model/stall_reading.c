#include "model/stall_reading.h"

#include <signal.h>
#include <stdio.h>

#include "base/sections.h"
#include "base/stall.h"
#include "model/sample_reading.h"

/* What a job does once it is interrupted, such as printing a traceback, is left out. */
static const double KILL_TAKES_S = 0.3;
static const double EXIT_TAKES_S = 2.5;

struct reading {
    struct stall *stall;
    struct recording *recording;
    struct stream *stream;
    size_t first_process; /* the index of the stream's first */
    struct hash_index threads;
};

double run_time(const struct recording *recording, const struct stream *stream, uint64_t ns) {
    double offset = (double)stream->run.started_unix_ns - (double)recording->started_unix_ns;
    return seconds_of((double)ns + fmax(offset, 0));
}

static bool takes_steps(const struct recorded_process *process) {
    return process->is_selected && process->record.info.role == ROLE_MAIN && !process->is_launcher;
}

static uint64_t last_seen_ns(const struct stream *stream, const struct recorded_process *process) {
    return process->record.info.end.state == END_RUNNING ? stream->status.time
                                                         : process->record.seen_at;
}

/* Returns 0 if the job's last main process ended well. */
static double end_of_window(const struct recording *recording) {
    double latest = 0;
    double end = 0;
    EACH_PROCESS (stream, process, recording) {
        const struct process_end *how = &process->record.info.end;
        double seen = run_time(recording, stream, last_seen_ns(stream, process));
        if (takes_steps(process) && seen > latest &&
            (process->record.is_sampled || process->record.info.collective.number > 0)) {
            bool cleaned_up =
                how->state == END_EXITED || (how->state == END_KILLED && how->signal == SIGINT);
            latest = seen;
            end = how->state == END_EXITED && how->code <= 0
                      ? 0
                      : seen - (cleaned_up ? EXIT_TAKES_S : KILL_TAKES_S);
        }
    }
    return end;
}

static uint32_t index_of(const struct reading *reading, const struct recorded_process *process) {
    return (uint32_t)(reading->first_process +
                      (size_t)(process - reading->stream->processes.items));
}

/* Finds or adds it. Returns NULL when memory runs out. */
static struct stalled_thread *thread_of(struct reading *reading, uint32_t process, uint32_t id) {
    struct stall *stall = reading->stall;
    uint32_t hash = hash_pair(process, id);
    INDEX_EACH (known, &reading->threads, hash) {
        struct stalled_thread *thread = &stall->threads.items[known - 1];
        if (thread->process == process && thread->id == id) {
            return thread;
        }
    }
    if (!ARRAY_APPEND(stall->threads, (struct stalled_thread){.process = process, .id = id})) {
        reading->recording->out_of_memory = true;
        return NULL;
    }
    index_add(&reading->threads, hash, stall->threads.count);
    return &ARRAY_LAST(stall->threads);
}

static void add_sample(void *context, const struct read_sample *read) {
    struct reading *reading = context;
    struct stall *stall = reading->stall;
    const struct sample_key *key = &read->sample.key;
    double time = run_time(reading->recording, reading->stream, read->sample.time);
    struct stalled_thread *thread =
        read->process && time <= stall->end
            ? thread_of(reading, index_of(reading, read->process), key->thread_id)
            : NULL;
    if (!thread) {
        return;
    }
    if (time >= stall->end - stall->window_s) {
        thread->changes_step |= thread->seen_s > 0 && read->sample.step != thread->last.step;
        thread->seen_s += seconds_of((double)read->sample.ns);
        struct sample_key place = {(uint32_t)(thread - stall->threads.items), .stack = key->stack,
                                   .state = key->state, .call = key->call};
        reading->recording->out_of_memory |= !sample_sums_add(
            &stall->sums, (struct sample_sum){place, .count = 1, .ns = read->sample.ns});
    }
    thread->first_seen = thread->last_seen > 0 ? thread->first_seen : time;
    thread->last_seen = time;
    thread->last = read->sample;
}

static void add_signals(void *context, struct recorded_process *process,
                        const struct signal_sample *sample) {
    struct reading *reading = context;
    struct stall *stall = reading->stall;
    uint32_t index = index_of(reading, process);
    double time = run_time(reading->recording, reading->stream, sample->to);
    bool is_in_window = time >= stall->end - stall->window_s;
    for (size_t i = 0; time <= stall->end && i < sample->values.count; i++) {
        const struct signal_value *value = &sample->values.items[i];
        struct stalled_thread *thread =
            value->series == SERIES_CPU ? thread_of(reading, index, value->thread_id) : NULL;
        if (thread) {
            thread->last_ran = time;
            thread->cpu_s += is_in_window ? seconds_of((double)value->value) : 0;
        }
        if (is_in_window && (value->series == SERIES_READ || value->series == SERIES_WRITTEN)) {
            stall->processes.items[index].io_bytes += (double)value->value;
        }
    }
}

static void add_events(void *context, struct lane_reading *lane, const struct event *events,
                       size_t count) {
    struct reading *reading = context;
    struct stall *stall = reading->stall;
    const struct snapshot *snapshot = &lane->process->snapshot;
    for (const struct event *event = events; event < events + count; event++) {
        double time = run_time(reading->recording, reading->stream, event->end);
        stall->processes.items[index_of(reading, lane->process)].gpu_waits +=
            time >= stall->end - stall->window_s && time <= stall->end &&
            path_is_named(snapshot, event->path, GPU_WAIT_NAME);
    }
}

/* The fact's value is the thread's id, the exception's type, and its line, function and file. */
static void add_thread_error(struct reading *reading, uint32_t process, struct fact *fact) {
    char *words[4];
    char *file = fact->value;
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        words[i] = strsep(&file, " ");
    }
    struct stalled_thread *thread =
        file ? thread_of(reading, process, (uint32_t)strtoul(words[0], NULL, 10)) : NULL;
    struct stacks *stacks = &reading->recording->stacks;
    uint32_t frame =
        thread && thread->last_seen > 0
            ? stacks_add_frame(stacks, 0,
                               stacks_name_symbol(stacks, SYMBOL_PYTHON, words[3], file, 0),
                               (uint32_t)strtoul(words[2], NULL, 10))
            : 0;
    if (frame) {
        thread->last.key.stack = frame;
        thread->last.key.call = 0;
        (void)snprintf(thread->error, sizeof thread->error, "%s", words[1]);
    }
}

static void add_thread_errors(struct reading *reading) {
    ARRAY_EACH (process, reading->stream->processes) {
        for (struct cursor cursor = cursor_over(&process->facts); cursor_left(cursor) > 0;) {
            struct fact fact = {0};
            get_fact(&cursor, &fact);
            if (!cursor.failed && strcmp(fact.name, "thread.error") == 0) {
                add_thread_error(reading, index_of(reading, process), &fact);
            }
        }
    }
}

static bool add_processes(const struct reading *reading) {
    struct stall *stall = reading->stall;
    const struct stream *stream = reading->stream;
    double origin = run_time(reading->recording, stream, 0);
    uint64_t from = (uint64_t)fmin(fmax(stall->end - stall->window_s - origin, 0) * 1e9, 0x1p63);
    bool added = true;
    ARRAY_EACH (process, stream->processes) {
        const struct process_info *info = &process->record.info;
        added &= ARRAY_APPEND(
            stall->processes,
            (struct stalled_process){
                (uint32_t)(stream - reading->recording->streams.items), info->pid, info->rank,
                takes_steps(process), process->is_launcher,
                process_stopped_ns(info, from, UINT64_MAX) > 0, info->end.state, info->end.code,
                info->end.signal,
                .last_seen = run_time(reading->recording, stream, last_seen_ns(stream, process)),
                .collective = info->collective, .step = info->end.step});
    }
    return added;
}

void read_stall(struct stall *stall, struct recording *recording) {
    uint64_t chosen_ns = 0;
    ARRAY_EACH (stream, recording->streams) {
        chosen_ns = MAX_OF(chosen_ns, stream->status.hang_after_ns);
    }
    double threshold_s = stall_threshold_s(seconds_of((double)chosen_ns), stall->usual_step_s);
    stall->end = end_of_window(recording);
    if (!(stall->end - stall->since >= threshold_s)) {
        return;
    }
    stall->window_s = threshold_s;
    struct reading reading = {stall, .recording = recording};
    ARRAY_EACH (stream, recording->streams) {
        reading.stream = stream;
        reading.first_process = stall->processes.count;
        if (!add_processes(&reading)) {
            recording->out_of_memory = true;
            break;
        }
        read_stream_samples(
            recording, stream,
            &(struct sample_visitor){&reading, add_sample, .selection = &SELECT_ALL});
        read_detail(
            recording, stream,
            &(struct detail_visitor){&reading, .events = add_events, .signals = add_signals});
        add_thread_errors(&reading);
    }
    ARRAY_EACH (thread, stall->threads) {
        stall->processes.items[thread->process].unsampled_cpu_s +=
            thread->seen_s > 0 ? 0 : thread->cpu_s;
    }
    index_free(&reading.threads);
}

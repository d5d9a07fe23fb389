#include "model/load.h"

#include <poll.h>
#include <unistd.h>

#include "base/proc.h"
#include "model/memory_reading.h"
#include "model/one_step.h"
#include "model/replay.h"

enum { FINISH_TRIES = 20, FINISH_POLL_MS = 50 };

static bool is_about_to_finish(const struct recording *recording) {
    char host[HOST_NAME_SIZE] = {0};
    gethostname(host, sizeof host - 1);
    ARRAY_EACH (stream, recording->streams) {
        struct proc_status job;
        if (stream_is_running(stream) && strcmp(stream->run.host, host) == 0 &&
            stream->run.job_pid && !stream->status.outlives_command &&
            (!proc_read_status((pid_t)stream->run.job_pid, &job) || proc_has_ended(&job))) {
            return true;
        }
    }
    return false;
}

/* Says that there are other attempts or runs, so that this one is not taken for the whole story. */
static void note_other_attempts(struct recording *recording, const char *path,
                                const struct selection *selection) {
    struct buffer text = {0};
    uint32_t count = count_attempts(recording);
    if (count > 1) {
        buffer_printf(&text,
                      "The job was started %u times, and this is attempt %u. --attempt N shows "
                      "another.",
                      count,
                      selection->attempt == LAST_ATTEMPT ? count : (uint32_t)selection->attempt);
        notices_add(&recording->notices, buffer_text(&text));
    }
    int last = 1;
    do {
        buffer_truncate(&text, 0);
        buffer_printf(&text, "%s/" LATER_RUN_NAME, path, last + 1);
    } while (access(buffer_text(&text), F_OK) == 0 && ++last);
    if (last > 1) {
        buffer_truncate(&text, 0);
        buffer_printf(
            &text,
            "%d runs were sent to this directory. The others are within it, up to " LATER_RUN_NAME
            ".",
            last, last);
        notices_add(&recording->notices, buffer_text(&text));
    }
    buffer_free(&text);
}

static bool bring_up_to_date(struct recording *recording, const char *path,
                             const struct selection *selection) {
    /* Threads are known only from the totals, so every process is replayed. */
    struct selection all = SELECT_ALL;
    all.attempt = ANY;
    select_processes(recording, &all);
    ARRAY_EACH (stream, recording->streams) {
        replay_after_totals(recording, stream);
    }
    note_other_attempts(recording, path, selection);
    return select_processes(recording, selection);
}

bool recording_load(struct recording *recording, const char *path,
                    const struct selection *selection) {
    for (int tries = 1;; tries++) {
        if (!recording_open(recording, path)) {
            return false;
        }
        if (tries == FINISH_TRIES || !is_about_to_finish(recording)) {
            break;
        }
        recording_close(recording);
        poll(NULL, 0, FINISH_POLL_MS);
    }
    return bring_up_to_date(recording, path, selection);
}

static void narrow_lanes(struct recorded_process *process, const struct selection *selection,
                         const struct loop_choice *choice) {
    struct snapshot *snapshot = &process->snapshot;
    uint32_t loop = choice ? chosen_loop_in(process, choice) : ROOT_PATH;
    ARRAY_EACH (lane, snapshot->lanes) {
        bool wanted = thread_is_selected(process, lane->thread_id, selection) && (loop || !choice);
        size_t kept = 0;
        ARRAY_EACH (row, lane->rows) {
            if (wanted && snapshot_path_is_under(snapshot, row->path, loop)) {
                lane->rows.items[kept++] = *row;
            } else {
                tally_free(&row->tally);
                free(row->slow_steps.items);
            }
        }
        lane->rows.count = kept;
        ARRAY_KEEP(counter, lane->counters,
                   wanted && snapshot_path_is_under(snapshot, counter->path, loop));
    }
}

static int end_severity(const struct process_end *end) {
    static const int by_state[END_STATES] = {
        [END_UNKNOWN] = 2, [END_KILLED] = 4, [END_RUNNING] = 5};
    return end->state == END_EXITED && end->code > 0 ? 3 : by_state[end->state];
}

/* The job's exit status is that of its first process. If that is a launcher, the step and section
 * at the end come from a main process. */
static bool note_end(struct profile *profile, const struct stream *stream, bool is_first) {
    const struct recorded_process *job = stream_process(stream, 1);
    if (!job || (!is_first && end_severity(&job->record.info.end) <= end_severity(&profile->end))) {
        return true;
    }
    struct process_end end = job->record.info.end;
    if (stream->status.outlives_command && stream_is_running(stream)) {
        end = (struct process_end){.state = END_RUNNING, .step = NO_STEP};
    }
    ARRAY_EACH (process, stream->processes) {
        const struct process_info *info = &process->record.info;
        if (end.step == NO_STEP && end.path.length == 0 && info->role == ROLE_MAIN &&
            process->record.attempt == job->record.attempt) {
            end.step = info->end.step;
            end.path = info->end.path;
        }
    }
    return process_end_copy(&profile->end, &end);
}

static void note_stream(struct profile *profile, const struct stream *stream) {
    struct profile_source *source = &profile->source;
    const struct status_record *status = &stream->status;
    if (source->started_unix_ns == 0 && source->command.length == 0) {
        source->started_unix_ns = stream->run.started_unix_ns;
        buffer_add_text(&source->command, stream->run.command);
        buffer_add_text(&source->origin, stream->run.origin);
        source->has_only_counts = *stream->run.origin && stream->run.sample_period_ns > 0;
        buffer_add_text(&profile->sampled.calls_wanted, stream->run.calls);
    }
    profile->sampled.period_ns = MAX_OF(profile->sampled.period_ns, stream->run.sample_period_ns);
    profile->sampled.is_native |= stream->run.has_native_stacks;
    profile->sampled.skipped += status->skipped_samples;
    source->is_cut_short |= stream->is_cut || (!status->is_final && !stream->files->is_locked);
    source->missed_processes += status->missed_processes;
    source->events += stream->events;
    source->thinned_events += status->events_thinned;
    source->folded_processes += stream->fold.processes;
    uint64_t accounted = stream->events + status->events_thinned;
    profile->lost_events += stream->fold.lost_events + status->events_written -
                            MIN_OF(accounted, status->events_written);
    profile->wall_s = fmax(profile->wall_s, seconds_of((double)status->time));
}

static void narrow_stops(struct recorded_process *process) {
    for (size_t i = 0; i < STOPS_KEPT; i++) {
        struct stop *stop = &process->record.info.stops[i];
        stop->ns = stop_overlap(*stop, process->span.from, process->span.to);
    }
}

static bool add_facts(struct profile *profile, const struct recorded_process *process) {
    size_t of_others = profile->facts.count;
    bool added = !process->facts.failed;
    for (struct cursor cursor = cursor_over(&process->facts);
         cursor_left(cursor) > 0 && profile->facts.count < 2 * (size_t)MAX_FACTS;) {
        struct fact fact = {0};
        get_fact(&cursor, &fact);
        bool is_new = !cursor.failed && strcmp(fact.name, BUFFERS_FACT) != 0;
        for (size_t i = 0; i < of_others; i++) {
            is_new &= memcmp(&profile->facts.items[i], &fact, offsetof(struct fact, step)) != 0;
        }
        added &= !is_new || ARRAY_APPEND(profile->facts, fact);
    }
    return added;
}

static bool add_process(struct profile *profile, const struct recorded_process *process) {
    struct process_info *info = ARRAY_PUSH(profile->processes);
    profile->lost_events += process->record.lost_events;
    profile->wall_s = fmax(profile->wall_s, seconds_of((double)process->record.seen_at));
    return info && process_info_copy(info, &process->record.info) && add_facts(profile, process) &&
           profile_add_snapshot(profile, &process->snapshot, info->role, info->rank);
}

/* Counts only the ranks that did work, since SLURM also gives a rank to a launcher. */
static bool count_ranks(struct profile *profile, const struct recording *recording) {
    bool counted = true;
    EACH_PROCESS (stream, process, recording) {
        const struct process_info *info = &process->record.info;
        bool is_sampled_main =
            process->record.is_sampled && info->role == ROLE_MAIN && !process->is_launcher;
        if (process->is_selected && info->rank != NO_RANK &&
            (process->snapshot.lanes.count > 0 || is_sampled_main)) {
            counted &= ARRAY_APPEND(profile->rank_list, (uint32_t)info->rank);
        }
    }
    ARRAY_SORT(profile->rank_list, compare_uint32);
    size_t kept = 0;
    ARRAY_EACH (rank, profile->rank_list) {
        if (kept == 0 || *rank != profile->rank_list.items[kept - 1]) {
            profile->rank_list.items[kept++] = *rank;
        }
    }
    profile->rank_list.count = kept;
    profile->ranks = MAX_OF((uint32_t)kept, 1);
    return counted;
}

static bool add_detail(struct profile *profile, struct recording *recording,
                       const struct selection *selection, const struct loop_choice *only_loop) {
    struct reducer reducer = {recording, *selection, .only_loop = only_loop};
    bool added = reduce(&reducer, profile, selection->step == ANY);
    reducer_free(&reducer);
    return added;
}

static void take_stacks(struct profile *profile, struct recording *recording) {
    profile->sampled.stacks = recording->stacks;
    profile->sampled.notices = recording->notices;
    profile->sampled.is_borrowed = false;
    recording->stacks = (struct stacks){0};
    recording->notices = (struct buffer){0};
    if (profile->whole) {
        profile->whole->sampled.stacks = profile->sampled.stacks;
    }
}

bool recording_add_stacks(struct profile *profile, struct recording *recording,
                          const struct selection *selection, const struct loop_choice *only_loop) {
    bool added = add_detail(profile, recording, selection, only_loop);
    take_stacks(profile, recording);
    return added;
}

static bool fill(struct profile *profile, struct recording *recording,
                 const struct selection *selection, const struct loop_choice *only_loop) {
    bool is_whole = selection_is_whole(selection);
    bool filled = count_ranks(profile, recording);
    ARRAY_EACH (stream, recording->streams) {
        note_stream(profile, stream);
        filled = filled && note_end(profile, stream, stream == recording->streams.items);
        ARRAY_EACH (process, stream->processes) {
            narrow_lanes(process, selection, only_loop);
            if (selection->step != ANY) {
                narrow_stops(process);
            }
            filled = filled && (!process->is_selected || add_process(profile, process));
            filled = filled && (!process->is_selected || selection->step != ANY ||
                                add_process_memory(profile, recording, stream, process));
        }
        for (size_t role = 0; is_whole && role < MIN_OF(stream->folded.lanes.count, ROLE_COUNT);
             role++) {
            struct snapshot of_role = stream->folded;
            of_role.lanes.items += role;
            of_role.lanes.count = 1;
            filled = filled && profile_add_snapshot(profile, &of_role, role, NO_RANK);
        }
    }
    profile->series = recording->series;
    profile->source.is_recording = true;
    profile->source.has_all_ranks = is_whole;
    profile->source.damaged_bytes = recording->damaged_bytes;
    return filled;
}

/* Returns NULL on allocation failure. */
static struct profile *read_profile(struct recording *recording, const struct selection *selection,
                                    const struct loop_choice *only_loop, bool with_stacks) {
    struct profile *profile = profile_create();
    bool filled = profile && fill(profile, recording, selection, only_loop);
    if (filled) {
        profile_finish(profile);
    }
    recording->out_of_memory |=
        !filled || (with_stacks && !add_detail(profile, recording, selection, only_loop));
    if (recording->out_of_memory) {
        profile_free(profile);
        return NULL;
    }
    return profile;
}

static uint32_t node_of_choice(const struct profile *profile, const struct loop_choice *choice) {
    struct buffer path = {0};
    uint32_t found = NO_NODE;
    EACH_SECTION (node, profile) {
        const struct profile_node *own = &profile->nodes.items[node];
        if (!found && own->loop && (own->root == ROLE_WORKER) == (choice->role == ROLE_WORKER)) {
            buffer_truncate(&path, 0);
            profile_add_path(&path, profile, own->root, node);
            found = buffer_equals(&path, &choice->path) ? node : NO_NODE;
        }
    }
    buffer_free(&path);
    return found;
}

static struct profile *read_steps(struct recording *recording, const struct selection *selection,
                                  const struct loop_choice *loop, bool with_stacks) {
    int64_t last_step = MAX_OF(selection->step, selection->steps_end - 1);
    recording->indexes_events = true;
    struct selection all_steps = *selection;
    all_steps.step = ANY;
    all_steps.loop = NULL;
    struct profile *whole = with_stacks && last_step == selection->step
                                ? read_profile(recording, &all_steps, NULL, true)
                                : NULL;
    struct step_outcome step = {0};
    struct profile *profile = narrow_to_step(recording, loop, selection->step, last_step, &step)
                                  ? read_profile(recording, selection, NULL, with_stacks)
                                  : NULL;
    if (!profile) {
        profile_free(whole);
        return NULL;
    }
    profile->wall_s = seconds_of((double)step.ns);
    profile->source.is_step_range = true;
    profile->source.lacks_calls = step.lacks_calls;
    profile->source.step = selection->step;
    profile->whole = whole;
    if (whole) {
        whole->chosen_loop = node_of_choice(whole, loop);
    }
    return profile;
}

static struct profile *read_selection(struct recording *recording,
                                      const struct selection *selection, bool with_stacks) {
    struct loop_choice loop = {0};
    struct profile *profile = NULL;
    bool has_loop = choose_loop(recording, selection, &loop);
    if (!selection->loop && selection->step == ANY) {
        buffer_truncate(&recording->error, 0);
        profile = read_profile(recording, selection, NULL, with_stacks);
    } else if (has_loop) {
        profile = selection->step == ANY ? read_profile(recording, selection, &loop, with_stacks)
                                         : read_steps(recording, selection, &loop, with_stacks);
    }
    if (profile && has_loop) {
        profile->chosen_loop = node_of_choice(profile, &loop);
    }
    buffer_free(&loop.path);
    if (recording->out_of_memory) {
        buffer_truncate(&recording->error, 0);
        buffer_add_text(&recording->error, "out of memory");
    }
    return profile;
}

struct profile *recording_profile(struct recording *recording, const struct selection *selection) {
    struct profile *profile = read_selection(recording, selection, true);
    if (profile) {
        take_stacks(profile, recording);
    }
    return profile;
}

struct profile *recording_sections(struct recording *recording, const struct selection *selection) {
    return read_selection(recording, selection, false);
}

/* The reducer's sums are by role, and hold only selected processes. So it has to start again when
 * either changes for a process that it has read. */
static bool note_roles(struct recording *recording) {
    bool are_same = true;
    EACH_PROCESS (stream, process, recording) {
        bool is_main = process->record.info.role == ROLE_MAIN && !process->is_launcher;
        int role = 1 + process->is_selected + 2 * is_main;
        are_same &= process->reduced_as == 0 || process->reduced_as == role;
        process->reduced_as = role;
    }
    return are_same;
}

struct profile *live_run_profile(struct live_run *run, const char *path,
                                 const struct selection *selection) {
    struct recording *recording = &run->recording;
    bool goes_on = run->reducer.recording && !is_about_to_finish(recording) &&
                   recording_update(recording, path) &&
                   bring_up_to_date(recording, path, selection) && note_roles(recording);
    if (!goes_on) {
        live_run_close(run);
        if (!recording_load(recording, path, selection)) {
            return NULL;
        }
        note_roles(recording);
        run->reducer = (struct reducer){recording, .selection = *selection};
    }
    struct profile *profile = recording_sections(recording, selection);
    if (profile && !reduce(&run->reducer, profile, false)) {
        buffer_add_text(&recording->error, "out of memory");
        profile_free(profile);
        return NULL;
    }
    return profile;
}

void live_run_close(struct live_run *run) {
    reducer_free(&run->reducer);
    run->reducer = (struct reducer){0};
    recording_close(&run->recording);
}

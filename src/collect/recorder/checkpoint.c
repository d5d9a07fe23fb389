/* Writes the chunks that hold state: each process's record and totals, and the run's status. */
#include "collect/recorder/state.h"

#include <errno.h>
#include <time.h>

#include "base/platform/posix.h"
#include "base/proc.h"
#include "format/totals_codec.h"

/* Large totals are written less often, since readers can replay the events that follow them. */
enum { NS_PER_TOTALS_BYTE = 10000, QUIET_RECORD_NS = 2 * NS_PER_S, QUIET_RECORDS = 32 };
enum { FORK_SETTLES_NS = 300 * NS_PER_MS };
#define MAX_MAPS_INTERVAL_NS (60ULL * NS_PER_S)

void write_state(struct recorder *recorder, struct watched *process, enum chunk_kind kind,
                 bool lasting) {
    struct chunk chunk = {
        .kind = kind, .flags = lasting ? CHUNK_LASTING : 0, .process = process ? process->id : 0};
    size_t bytes = segments_append(&recorder->segments, chunk, &recorder->payload, PACK_SMALL);
    struct latest_chunks *latest = process ? &process->latest : &recorder->latest;
    if (lasting && process) {
        process->lasting_bytes += bytes;
    }
    if (lasting) {
        recorder->lasting_bytes += bytes;
    } else {
        latest->sequences[kind][1] = latest->sequences[kind][0];
        latest->sequences[kind][0] = recorder->segments.sequence;
        latest->bytes[kind] = bytes;
    }
}

void write_record(struct recorder *recorder, struct watched *process, bool lasting) {
    struct process_end *end = &process->record.info.end;
    uint32_t path = ROOT_PATH;
    if (process->arena) {
        const struct arena_lane *lane = lane_of_thread(process, process->arena->pid);
        path = lane ? LOAD(lane->open_path) : ROOT_PATH;
        learn_paths(process);
        follow_announced_rank(process);
        path = snapshot_is_timed_path(&process->snapshot, path) ? path : ROOT_PATH;
        path = process->sampled.is_past_its_loop ? ROOT_PATH : path;
        end->step = process->sampled.is_past_its_loop ? NO_STEP : LOAD(process->arena->step);
        struct collective *collective = &process->record.info.collective;
        if (memcmp(collective, &process->arena->collective, sizeof *collective) != 0) {
            *collective = process->arena->collective;
            process->record_due = 0;
        }
        buffer_truncate(&end->path, 0);
        snapshot_add_names(&end->path, &process->snapshot, path);
    }
    uint64_t now = recorder_now(recorder);
    uint64_t position = (uint64_t)end->step * PATH_SLOTS + path;
    if (lasting || position != process->record_position || now >= process->record_due) {
        process->record_position = position;
        process->record_due =
            now + QUIET_RECORD_NS * (1 + recorder->processes.count / QUIET_RECORDS);
        process->record.seen_at = now;
        buffer_truncate(&recorder->payload, 0);
        put_process(&recorder->payload, &process->record);
        write_state(recorder, process, CHUNK_PROCESS, lasting);
    }
}

void write_totals(struct recorder *recorder, struct watched *process, bool is_final) {
    if (!has_joined(process) && !process->is_observed) {
        return;
    }
    snapshot_free(&process->totals);
    if (!snapshot_read_arena(&process->totals, process->arena, process->arena_size,
                             process->is_observed ? VIEW_STATS : VIEW_RECORDING)) {
        recorder->segments.error = ENOMEM;
        return;
    }
    /* Readers add later events to the totals, so every event that they include is written first. */
    drain_process(recorder, process, UINT64_MAX);
    write_detail(recorder);
    buffer_truncate(&recorder->payload, 0);
    put_snapshot(&recorder->payload, &process->totals);
    write_state(recorder, process, CHUNK_TOTALS, is_final);
    /* With events missing, a reader could not rebuild damaged totals, so write a second copy. */
    if (is_final && (recorder->thinning.events_thinned > 0 || process->record.lost_events > 0)) {
        write_state(recorder, process, CHUNK_TOTALS, true);
    }
}

void write_status(struct recorder *recorder, bool is_final) {
    struct status_record status = {.time = recorder_now(recorder),
                                   .unix_ns = (int64_t)clock_ns(CLOCK_REALTIME),
                                   .events_written = recorder->events_written,
                                   .events_thinned = recorder->thinning.events_thinned,
                                   .missed_processes = recorder->missed_processes,
                                   .is_final = is_final,
                                   .skipped_samples = recorder->sampling.skipped,
                                   .outlives_command = recorder->outlives_command,
                                   .hang_after_ns = ns_of(recorder->options->hang_after_s)};
    buffer_truncate(&recorder->payload, 0);
    put_status(&recorder->payload, &status);
    write_state(recorder, NULL, CHUNK_STATUS, false);
}

/* This runs less and less often, since reading /proc/PID/maps blocks the process's mmap calls. */
static void check_libraries(struct recorder *recorder, struct watched *process) {
    uint64_t now = recorder_now(recorder);
    if (now < process->libraries_due ||
        (process->is_idle && process->record.info.role != ROLE_MAIN)) {
        return;
    }
    process->libraries_due = now + MIN_OF(now - process->record.joined_at, MAX_MAPS_INTERVAL_NS);
    /* For a moment after a fork, a child still shows its parent's arena. */
    bool is_settled = now - process->record.joined_at > FORK_SETTLES_NS;
    if (is_settled && !process->arena && !recorder->options->job_was_running &&
        !recorder->options->only_observes) {
        process->has_totals |= proc_has_library(process->pid, "/memfd:laptime ");
    }
    if (process->record.info.role != ROLE_MAIN) {
        return;
    }
    if (!(process->record.gpu_use & USES_CUDA) && proc_has_library(process->pid, "/libcuda.so")) {
        process->record.gpu_use |= USES_CUDA;
    }
    if (recorder->options->finds_loops && process->sampled.is_named_as_python && !process->arena &&
        (proc_has_library(process->pid, "/libtorch_python.so") ||
         proc_has_library(process->pid, "/libmujoco.so")) &&
        !proc_has_library(process->pid, "/liblaptime.so")) {
        write_notice(recorder,
                     "The loops of PyTorch or MuJoCo were not found, since the job's Python "
                     "does not have laptime. Install it there, with pip.");
    }
}

void write_checkpoint(struct recorder *recorder) {
    write_detail(recorder);
    ARRAY_EACH (item, recorder->processes) {
        struct watched *process = *item;
        if ((process->has_changes || process->is_observed) && !process->has_left &&
            recorder_now(recorder) >= process->totals_due) {
            process->has_changes = false;
            process->totals_due =
                recorder_now(recorder) + process->latest.bytes[CHUNK_TOTALS] * NS_PER_TOTALS_BYTE;
            write_totals(recorder, process, false);
            snapshot_free(&process->totals);
        }
        write_gpu_work(recorder, process, false);
        write_facts(recorder, process);
        write_memory(recorder, process, false);
        check_libraries(recorder, process);
        write_record(recorder, process, false);
        keep_budget(recorder);
    }
    write_calls(recorder, false);
    write_status(recorder, false);
    segments_check(&recorder->segments);
}

void write_notice(struct recorder *recorder, const char *text) {
    if (notices_add(&recorder->sampling.notices, text)) {
        buffer_truncate(&recorder->payload, 0);
        put_text(&recorder->payload, text);
        write_state(recorder, NULL, CHUNK_NOTICE, true);
    }
}

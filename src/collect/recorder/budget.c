/* Keeps the recording within its size limit: decides when to thin, and which chunks to drop.
 *
 * Stacks may take a tenth of the limit, and the rarest in the sum of the samples become [other]
 * if there are too many. Processes that have ended may take another tenth. Beyond that they are
 * summed by role, without their series, though ranks and the first MAINS_KEPT_APART main
 * processes stay apart. Since totals are never dropped, a limit is exceeded if it cannot hold
 * those of the running processes about three times over. */
#include "collect/recorder/state.h"

#include <sys/resource.h>

#include "base/environment.h"
#include "format/totals_codec.h"

/* These are percentages of the limit. Above HURRY_AT the recorder does nothing but thin, so that
 * there is always room for the temporary copy of a segment. */
enum { THIN_AT = 75, HURRY_AT = 85, THIN_TO = 45, MIN_DETAIL = 5, FOLD_AT = 10, SPARES_UP_TO = 30 };
enum {
    SEGMENTS_PER_LIMIT = 32,
    GROUPS_PER_LIMIT = 1024,
    MAX_RANGES_OF_ENDED = 256,
    MAINS_KEPT_APART = 16
};

static uint64_t percent_of_limit(const struct recorder *recorder, unsigned percent) {
    return recorder->options->max_size / recorder->sharers / 100 * percent;
}

static uint64_t clamp(uint64_t value, uint64_t low, uint64_t high) {
    return MIN_OF(MAX_OF(value, low), high);
}

static void set_sizes(struct recorder *recorder) {
    uint64_t limit = percent_of_limit(recorder, 100);
    struct rlimit file = {RLIM_INFINITY, 0};
    getrlimit(RLIMIT_FSIZE, &file);
    recorder->segments.segment_size =
        clamp(MIN_OF(limit / SEGMENTS_PER_LIMIT, file.rlim_cur / 4), 1024, 64 << 20);
    recorder->thinning.group_bytes = MAX_OF(limit / GROUPS_PER_LIMIT, 512);
    recorder->chunk_size = clamp(recorder->thinning.group_bytes, 512, 128 << 10);
    recorder->window_count = (uint32_t)clamp(limit / 32768, 16, 1024) & ~1U;
    recorder->thin_at = percent_of_limit(recorder, THIN_AT);
    recorder->sampling.stacks.limit = clamp(limit / 10, 1, LARGEST_STACKS);
    recorder->sampling.max_sums = clamp(limit / 256, 64, 1 << 17);
}

/* The limit is per host, so the recorders of one host that write to one run divide it. */
static void count_sharers(struct recorder *recorder) {
    recorder->counted_at = ARRAY_LAST(recorder->segments.list).number;
    uint32_t sharers = segments_count_on_host(&recorder->segments, recorder->options->directory);
    if (sharers > recorder->sharers) {
        recorder->sharers = sharers;
        set_sizes(recorder);
    }
}

void budget_init(struct recorder *recorder) {
    recorder->sharers = 1;
    set_sizes(recorder);
    count_sharers(recorder);
}

/* Lists each loop's slowest step, then each loop's second slowest, and so on. Inner loops go first,
 * since one step of an outer loop may use up all the room. */
static void add_slow_ranges(group_ranges *ranges, struct watched *const *processes, size_t count,
                            size_t max_per_loop) {
    for (size_t place = 0; place < max_per_loop; place++) {
        for (size_t i = 0; i < count; i++) {
            for (size_t loop = processes[i]->windows.loops.count; loop-- > 0;) {
                const struct protected_step *step =
                    &processes[i]->windows.loops.items[loop]->slowest[place];
                if (step->ns) {
                    ARRAY_APPEND(*ranges, step->groups);
                }
            }
        }
    }
}

/* A hang's cause shows in what happened around the last step, and may be hours old by now. */
static void add_last_steps(group_ranges *ranges, const struct recorder *recorder) {
    struct group_range last = {0};
    ARRAY_EACH (process, recorder->processes) {
        ARRAY_EACH (loop, (*process)->windows.loops) {
            last.last = MAX_OF(last.last, (*loop)->latest_groups[0] + 1);
        }
    }
    last.first = last.last - MIN_OF(last.last, 2);
    if (last.last > 0 && last.last < recorder->thinning.open.ordinal) {
        ARRAY_APPEND(*ranges, last);
    }
    if (recorder->last_failure.last > 0) {
        ARRAY_APPEND(*ranges, recorder->last_failure);
    }
}

void budget_note_ended(struct recorder *recorder, struct watched *process) {
    if (recorder->slow_of_ended.count < MAX_RANGES_OF_ENDED) {
        add_slow_ranges(&recorder->slow_of_ended, &process, 1, SLOW_STEPS_KEPT);
    }
    const struct process_info *info = &process->record.info;
    if (info->end.state == END_KILLED || (info->end.state == END_EXITED && info->end.code > 0)) {
        /* Its last samples are in the open group, the one before, or not yet written. */
        uint64_t group = recorder->thinning.open.ordinal;
        recorder->last_failure = (struct group_range){group - MIN_OF(group, 1), group + 1};
    }
    bool stays_apart = info->role == ROLE_MAIN &&
                       (info->rank != NO_RANK || recorder->unfoldable.count < MAINS_KEPT_APART);
    if (!stays_apart && process->id != JOB_ID &&
        fold_add(&recorder->fold, &process->totals, info->role)) {
        recorder->fold.lost_events += process->record.lost_events;
        recorder->foldable_bytes += process->lasting_bytes;
    } else {
        ARRAY_APPEND(recorder->unfoldable, process->id);
    }
}

static void fold_ended(struct recorder *recorder) {
    struct fold_record *folded = &recorder->folded;
    if (!ARRAY_RESERVE(folded->exceptions,
                       recorder->unfoldable.count + recorder->processes.count + 1)) {
        return;
    }
    folded->limit = recorder->next_id + 1;
    folded->processes = recorder->fold.processes;
    folded->lost_events = recorder->fold.lost_events;
    folded->exceptions.count = 0;
    ARRAY_EACH (id, recorder->unfoldable) {
        folded->exceptions.items[folded->exceptions.count++] = *id;
    }
    ARRAY_EACH (process, recorder->processes) {
        folded->exceptions.items[folded->exceptions.count++] = (*process)->id;
    }
    ARRAY_SORT(folded->exceptions, compare_uint32);
    buffer_truncate(&recorder->payload, 0);
    put_fold(&recorder->payload, folded);
    put_snapshot(&recorder->payload, &recorder->fold.sum);
    write_state(recorder, NULL, CHUNK_FOLDED, false);
    write_state(recorder, NULL, CHUNK_FOLDED, false); /* the backup copy must be current too */
    recorder->lasting_bytes -= recorder->foldable_bytes;
    recorder->foldable_bytes = 0;
}

static uint64_t latest_bytes(const struct latest_chunks *latest) {
    uint64_t bytes = 0;
    for (size_t kind = 0; kind < CHUNK_KINDS; kind++) {
        bytes += COUNT_OF(latest->sequences[kind]) * latest->bytes[kind];
    }
    return bytes;
}

void write_windows(struct recorder *recorder, struct watched *process, bool lasting) {
    if (process->windows.loops.count > 0) {
        buffer_truncate(&recorder->payload, 0);
        put_windows(&recorder->payload, &process->windows);
        write_state(recorder, process, CHUNK_WINDOWS, lasting);
    }
}

static void start_thinning(struct recorder *recorder) {
    if (recorder->foldable_bytes > percent_of_limit(recorder, FOLD_AT)) {
        fold_ended(recorder);
    }
    ARRAY_EACH (process, recorder->processes) {
        write_windows(recorder, *process, false);
    }
    write_sample_sums(recorder);
    write_gpu_sums(recorder);
    uint64_t state_bytes = recorder->lasting_bytes + latest_bytes(&recorder->latest);
    ARRAY_EACH (process, recorder->processes) {
        state_bytes += latest_bytes(&(*process)->latest);
        (*process)->totals_due = 0; /* write totals soon, since thinning may drop newer events */
    }
    recorder->spare_copy = state_bytes < percent_of_limit(recorder, SPARES_UP_TO);
    group_ranges slow = {0};
    add_last_steps(&slow, recorder);
    add_slow_ranges(&slow, recorder->processes.items, recorder->processes.count,
                    SLOW_STEPS_PROTECTED);
    ARRAY_EACH (range, recorder->slow_of_ended) {
        ARRAY_APPEND(slow, *range);
    }
    uint64_t target = percent_of_limit(recorder, THIN_TO);
    uint64_t allowance =
        MAX_OF(target - MIN_OF(target, state_bytes), percent_of_limit(recorder, MIN_DETAIL));
    thinning_choose(&recorder->thinning, allowance, slow.items, slow.count);
    free(slow.items);
    write_status(recorder, false);
    segments_start_next(&recorder->segments);
    recorder->next_rewrite = 0;
    recorder->rewrite_limit = recorder->segments.list.count - 1;
}

static bool is_wanted(void *context, const struct chunk *chunk) {
    const struct recorder *recorder = context;
    if (chunk_kind_is_detail(chunk->kind)) {
        return thinning_keeps(&recorder->thinning, chunk->sequence);
    }
    if (chunk->flags & CHUNK_LASTING || chunk->kind >= CHUNK_KINDS) {
        return !fold_covers(&recorder->folded, chunk->process);
    }
    if (chunk->process == 0) {
        return chunk->sequence >= recorder->latest.sequences[chunk->kind][1];
    }
    const struct watched *live = live_process(recorder, chunk->process);
    return live && chunk->sequence >= live->latest.sequences[chunk->kind][recorder->spare_copy];
}

static bool is_rewriting(const struct recorder *recorder) {
    return recorder->next_rewrite < recorder->rewrite_limit && recorder->segments.error == 0;
}

/* Rewrites one segment per call, so that the rings are drained in between. */
bool keep_budget(struct recorder *recorder) {
    struct segments *segments = &recorder->segments;
    if (ARRAY_LAST(segments->list).number != recorder->counted_at) {
        count_sharers(recorder);
    }
    if (!is_rewriting(recorder) && segments->bytes >= recorder->thin_at && segments->error == 0) {
        start_thinning(recorder);
    }
    for (bool hurry = true; hurry && is_rewriting(recorder);) {
        recorder->rewrite_limit -= segments_rewrite(segments, recorder->next_rewrite++,
                                                    recorder->rewrite_limit, is_wanted, recorder);
        hurry = segments->bytes >= percent_of_limit(recorder, HURRY_AT);
        /* Totals are never dropped. If they alone are too large, do not rewrite them without end.
         */
        recorder->thin_at =
            MAX_OF(percent_of_limit(recorder, THIN_AT), segments->bytes + segments->bytes / 8);
    }
    return is_rewriting(recorder);
}

void finish_and_compact(struct recorder *recorder) {
    while (keep_budget(recorder)) {
    }
    write_status(recorder, true);
    bool is_complete = recorder->segments.error == 0;
    struct segments *segments = &recorder->segments;
    for (size_t i = 0; i < segments->list.count && segments->error == 0; i++) {
        if (segments->list.items[i].replaceable_bytes >
            MAX_OF(segments->list.items[i].bytes / 32, 256)) {
            segments_rewrite(segments, i, i + 1, is_wanted, recorder);
        }
    }
    /* The recording is complete, even if there was no room to compact it. */
    segments->error = is_complete ? 0 : segments->error;
}

/* Follows each process's memory: keeps its curve, has its allocations sampled while it grows, and
 * notices if it dies for want of more. */
#include <signal.h>
#include <unistd.h>

#include "base/proc.h"
#include "collect/recorder/state.h"

enum {
    FIRST_POINT_NS = 100 * NS_PER_MS,
    WARM_STEPS = 3,
    MIN_GROWTH_BYTES = 12000000, /* the probe's own ring takes 8 MB as it fills */
    MIN_RISES = 6,
    ENOUGH_GROWTH_BYTES = 8000000, /* to tell where it comes from */
    MIN_FAULTS = 1024,             /* between two readings of what a worker has copied */
    COPIES_PAUSE_NS = 400 * NS_PER_MS,
    COPIES_PAUSE_FACTOR = 100,             /* those readings may take a hundredth of the time, */
    COPIES_ALLOWANCE_NS = 100 * NS_PER_MS, /* and this much more, for the sake of a short run */
    UNMAPPED_BYTES_PER_S = 2000000000,     /* a process takes this long to die */
};

static uint64_t seconds(uint64_t count) { return count * NS_PER_S; }

static void add_point(struct memory_watch *watch, struct memory_point point) {
    memory_curve *points = &watch->record.points;
    if (points->count > 0 && point.time < watch->point_ends_at) {
        bool is_lower = point.bytes[MEMORY_HELD] <= ARRAY_LAST(*points).bytes[MEMORY_HELD];
        ARRAY_LAST(*points) = is_lower ? point : ARRAY_LAST(*points);
        return;
    }
    if (points->count == MAX_MEMORY_POINTS) {
        for (size_t i = 0; i < MAX_MEMORY_POINTS; i += 2) {
            const struct memory_point *pair = &points->items[i];
            points->items[i / 2] = pair[pair[1].bytes[MEMORY_HELD] <= pair[0].bytes[MEMORY_HELD]];
        }
        points->count /= 2;
        watch->point_ns *= 2;
    }
    watch->point_ns = points->count > 0 ? watch->point_ns : FIRST_POINT_NS;
    watch->point_ends_at = point.time + watch->point_ns;
    ARRAY_APPEND(*points, point);
}

/* A copied page is resident before and after, so only the private memory shows it. */
static void follow_copies(struct recorder *recorder, struct watched *process) {
    struct memory_watch *watch = &process->memory;
    struct signal_source *source = &process->meter.source;
    uint64_t start = recorder_now(recorder);
    if (!process->is_forked || source->is_main) {
        return;
    }
    if (source->shared_bytes == 0) { /* at first it shares everything */
        source->shared_bytes = source->memory.held;
        source->has_news = true;
    }
    if (start < watch->copies_due ||
        source->status.minor_faults < watch->faults_then + MIN_FAULTS) {
        return;
    }
    uint64_t cpu_ns = thread_cpu_ns();
    uint64_t private_bytes = read_private_bytes(process->pid);
    struct memory_use use;
    read_memory_use(process->pid, &use);
    int64_t unshared = (int64_t)private_bytes - (int64_t)use.anonymous;
    watch->first_unshared = watch->has_read_copies ? watch->first_unshared : unshared;
    watch->has_read_copies = true;
    uint64_t held = MIN_OF(use.held, source->memory.held); /* it may have grown meanwhile */
    source->shared_bytes = MAX_OF(held - MIN_OF(private_bytes, held), 1);
    source->has_news = true;
    watch->faults_then = source->status.minor_faults;
    uint64_t cost_ns = thread_cpu_ns() - cpu_ns;
    recorder->copies_ns += cost_ns;
    bool has_time = recorder->copies_ns < COPIES_ALLOWANCE_NS + start / COPIES_PAUSE_FACTOR;
    watch->copies_due =
        start + (has_time ? MAX_OF(COPIES_PAUSE_NS, (start - process->record.joined_at) / 16)
                          : cost_ns * COPIES_PAUSE_FACTOR * recorder->processes.count);
    /* Pages also become its own when the parent frees them, which takes no fault here. */
    uint64_t copied = MIN_OF((uint64_t)MAX_OF(unshared - watch->first_unshared, 0),
                             MIN_OF(private_bytes, watch->faults_then * (uint64_t)getpagesize()));
    watch->copied_bytes = MAX_OF(watch->copied_bytes, use.anonymous ? copied : 0);
    watch->is_notable |= watch->copied_bytes >= MIN_GROWTH_BYTES;
}

static void read_limit(struct watched *process) {
    const struct memory_use *use = &process->meter.source.memory;
    struct memory_record *record = &process->memory.record;
    struct memory_room room = read_memory_room(process->pid, use);
    /* A process that has begun to die is shown outside its control group. */
    struct memory_use afterwards;
    read_memory_use(process->pid, &afterwards);
    if (afterwards.held == 0 && record->limit != LIMIT_UNKNOWN) {
        return;
    }
    record->limit = room.limit;
    record->limit_bytes = room.limit_bytes;
    record->ceiling_bytes = use->held + room.room_bytes;
}

/* Before its steps, a job is expected to grow, so then it is sampled only near the limit. */
static bool grows_enough(const struct recorder *recorder, struct watched *process) {
    struct memory_watch *watch = &process->memory;
    uint64_t held = watch->highest_held;
    uint64_t earlier_growth = watch->base_held - MIN_OF(watch->first_held, watch->base_held);
    uint64_t needed = MAX_OF(MIN_GROWTH_BYTES, MAX_OF(earlier_growth, held / 50));
    if (watch->rises < MIN_RISES || held < watch->base_held + needed) {
        return false;
    }
    read_limit(process);
    watch->rises = 0;
    return recorder->stall.steps >= WARM_STEPS || held > watch->record.ceiling_bytes / 2;
}

static bool has_sampled_enough(const struct recorder *recorder, const struct memory_watch *watch,
                               uint64_t now) {
    const struct allocation_watch *samples = &watch->allocations;
    uint64_t age = now - samples->began_at;
    bool has_stopped = now > watch->progress_at + seconds(2) &&
                       (recorder->stall.steps == 0 ||
                        recorder->stall.steps > watch->progress_in_step + WARM_STEPS);
    bool has_grown = watch->highest_held >= samples->held_at_start + ENOUGH_GROWTH_BYTES;
    return has_stopped || (samples->periods >= FLOOR_PERIODS / 2 &&
                           age > (has_grown ? seconds(10) : MAX_OF(seconds(60), now / 4)));
}

/* Each round of samples waits for as much growth again as there has been, so the rounds get rare.
 */
static void follow_growth(struct recorder *recorder, struct watched *process, uint64_t now) {
    struct memory_watch *watch = &process->memory;
    uint64_t held = process->meter.source.memory.held;
    if (held > watch->highest_held) {
        watch->rises += recorder->stall.steps != watch->rose_in_step || recorder->stall.steps == 0;
        watch->highest_held = held;
        watch->rose_in_step = recorder->stall.steps;
        watch->record.last_stack = watch->running_stack;
    }
    if (!watch->allocations.is_on || held > watch->progress_held + watch->progress_bytes) {
        watch->progress_held = held;
        watch->progress_at = now;
        watch->progress_in_step = recorder->stall.steps;
    }
    if (watch->record.is_always_sampled) {
        return;
    }
    if (!watch->allocations.is_on && grows_enough(recorder, process)) {
        watch->is_notable = true;
        watch->progress_bytes = (uint64_t)((double)(watch->highest_held - watch->base_held) /
                                           seconds_of((double)(now - watch->base_at)) / 4);
        start_allocation_samples(recorder, process);
    } else if (watch->allocations.is_on && has_sampled_enough(recorder, watch, now)) {
        watch->base_held = watch->highest_held = held;
        watch->base_at = now;
        watch->rises = 0;
        stop_allocation_samples(process);
    }
}

static void follow_failures(struct allocation_watch *watch, uint64_t now) {
    uint32_t failures = watch->area ? LOAD(watch->area->failures) : 0;
    watch->failed_at = failures != watch->failures ? now : watch->failed_at;
    watch->failures = failures;
}

void follow_memory(struct recorder *recorder, struct watched *process) {
    struct memory_watch *watch = &process->memory;
    const struct memory_use *use = &process->meter.source.memory;
    uint64_t now = recorder_now(recorder);
    if (use->held == 0 || recorder->options->only_observes ||
        (process->is_idle && !watch->allocations.is_on)) {
        return;
    }
    /* The start-up would otherwise take up most of a short loop's curve. */
    bool is_new_phase = !watch->has_seen_steps && recorder->stall.steps >= WARM_STEPS;
    if (is_new_phase || watch->record.points.count == 0) {
        watch->has_seen_steps = is_new_phase;
        watch->record.points.count = watch->rises = 0;
        watch->first_held = watch->base_held = watch->highest_held = use->held;
        watch->base_at = now;
        if (watch->allocations.is_on) {
            start_allocation_samples(recorder, process);
        }
    }
    watch->record.most_held_bytes = MAX_OF(watch->record.most_held_bytes, use->held);
    follow_copies(recorder, process);
    /* A free-threaded Python reserves a gigabyte ahead. Unless its allocations are sampled, a leak
     * would pass for the filling of that. */
    bool is_telling = watch->allocations.area || !target_is_free_threaded(process->sampled.target);
    add_point(watch, (struct memory_point){
                         now, {use->held, is_telling ? use->reserved : 0, watch->copied_bytes}});
    follow_growth(recorder, process, now);
    follow_failures(&watch->allocations, now);
}

static void count_kills(struct recorder *recorder) {
    struct oom_watch *oom = &recorder->oom;
    uint64_t kills = count_oom_kills();
    uint64_t now = recorder_now(recorder);
    oom->killed_at = oom->due && kills != oom->kills ? now : oom->killed_at;
    oom->kills = kills;
    oom->due = now + seconds(2);
}

void follow_oom_kills(struct recorder *recorder) {
    if (recorder_now(recorder) >= recorder->oom.due) {
        count_kills(recorder);
    }
}

/* The kernel's count is for the whole machine. So if the signal is unknown, as for a worker on an
 * older kernel, the process must also have been large. */
static bool was_killed_by_kernel(struct recorder *recorder, struct watched *process) {
    const struct process_end *end = &process->record.info.end;
    const struct memory_record *record = &process->memory.record;
    bool may_be = end->state == END_KILLED ? end->signal == SIGKILL
                                           : end->state == END_UNKNOWN && process->has_ended &&
                                                 !process->is_replaced && record->limit_bytes > 0 &&
                                                 record->most_held_bytes > record->limit_bytes / 8;
    if (may_be) {
        count_kills(recorder);
    }
    uint64_t dying_ns = seconds(3 + record->most_held_bytes / UNMAPPED_BYTES_PER_S);
    return may_be && recorder->oom.killed_at > 0 &&
           recorder_now(recorder) < recorder->oom.killed_at + dying_ns;
}

static enum shortage shortage_of(struct recorder *recorder, struct watched *process) {
    const struct process_end *end = &process->record.info.end;
    struct allocation_watch *watch = &process->memory.allocations;
    bool has_failed =
        (end->state == END_EXITED && end->code > 0) ||
        (end->state == END_KILLED && (end->signal == SIGABRT || end->signal == SIGSEGV));
    uint64_t now = recorder_now(recorder);
    follow_failures(watch, now);
    if (watch->area && LOAD(watch->area->raised_memory_error) &&
        (has_failed || end->state == END_UNKNOWN)) {
        return LOAD(watch->area->raised_memory_error) == DEVICE_MEMORY_ERROR ? SHORTAGE_ON_DEVICE
                                                                             : SHORTAGE_RAISED;
    }
    if (has_failed && watch->failed_at > 0 && now < watch->failed_at + seconds(3)) {
        return SHORTAGE_REFUSED;
    }
    return was_killed_by_kernel(recorder, process) ? SHORTAGE_KILLED : SHORTAGE_NONE;
}

static bool is_due(struct recorder *recorder, const struct watched *process) {
    const struct memory_watch *watch = &process->memory;
    uint64_t age = recorder_now(recorder) - watch->written_at;
    uint64_t bytes = watch->highest_held + watch->copied_bytes;
    bool has_changed = watch->allocations.is_on || bytes > watch->written_bytes + bytes / 50;
    return age >= (has_changed ? process->latest.bytes[CHUNK_MEMORY] * NS_PER_MS : seconds(60));
}

void write_memory(struct recorder *recorder, struct watched *process, bool is_final) {
    enum { SITES_WITH_SOURCE = 8 };
    struct memory_watch *watch = &process->memory;
    struct memory_record *record = &watch->record;
    record->shortage = is_final ? shortage_of(recorder, process) : SHORTAGE_NONE;
    if (!(watch->is_notable || record->is_always_sampled || record->shortage != SHORTAGE_NONE) ||
        !(is_final || is_due(recorder, process))) {
        return;
    }
    /* The limits of a process that has ended can no longer be read. */
    if (record->limit == LIMIT_UNKNOWN ||
        (!process->has_ended && process->meter.source.memory.held > 0)) {
        read_limit(process);
    }
    watch->written_at = recorder_now(recorder);
    watch->written_bytes = watch->highest_held + watch->copied_bytes;
    list_allocation_sites(process);
    for (size_t i = 0; i < MIN_OF(record->sites.count, SITES_WITH_SOURCE); i++) {
        note_hot_stack(recorder, process, record->sites.items[i].stack, HOT_SAMPLES);
    }
    note_hot_stack(recorder, process, record->last_stack, HOT_SAMPLES);
    write_new_stacks(recorder);
    buffer_truncate(&recorder->payload, 0);
    put_memory_record(&recorder->payload, record);
    write_state(recorder, process, CHUNK_MEMORY, is_final);
}

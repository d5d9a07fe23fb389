/* Finds the section and step that a thread was in a moment ago, from the events in its ring. They
 * stay there after they are drained, until newer ones take their place. */
#include "collect/recorder/state.h"

/* A parent's id is smaller than its children's. */
static uint32_t common_ancestor(const struct snapshot *snapshot, uint32_t one, uint32_t other) {
    while (one != other) {
        uint32_t *deeper = one > other ? &one : &other;
        *deeper = snapshot->paths.items[*deeper].parent;
    }
    return one;
}

void recall_position(void *context, pid_t thread_id, uint64_t time, struct position *position) {
    struct watched *process = context;
    struct recorder *recorder = process->sampled.recorder;
    const struct snapshot *snapshot = &process->snapshot;
    const struct arena_lane *lane =
        has_joined(process) && LOAD(process->arena->tick_source) != TICKS_TEST
            ? lane_of_thread(process, (uint32_t)thread_id)
            : NULL;
    struct arena_ring *ring;
    uint64_t capacity = lane ? find_ring(process, lane, &ring) : 0;
    if (capacity == 0) {
        return;
    }
    bool is_guess = ACQUIRE(lane->guessed_since) != 0;
    uint32_t open = ACQUIRE(lane->open_path);
    int64_t step = ACQUIRE(lane->step);
    uint64_t latest_begin = ACQUIRE(lane->latest_begin);
    is_guess |= ACQUIRE(lane->guessed_since) != 0;
    uint64_t head = ACQUIRE(ring->head);
    learn_paths(process);
    const struct job_clock clock = clock_of(recorder, process);
    uint64_t now = recorder_now(recorder);
    uint64_t moment = now - MIN_OF(ticks_reference_ns() - time, now);
    open = snapshot_is_timed_path(snapshot, open) ? open : ROOT_PATH;

    /* Sections end from the inside out, so the first to end that spans the moment is the innermost.
     * If none does, the thread was in one that is still open. */
    uint32_t spanning = ROOT_PATH;
    uint32_t first_after = job_time(&clock, latest_begin) > moment ? open : ROOT_PATH;
    uint64_t numbered_at = 0;
    uint64_t oldest = head - MIN_OF(head, capacity / 2);
    for (uint64_t at = head; at-- > oldest;) {
        struct ring_event entry = ring->events[at & (capacity - 1)];
        uint32_t path = ring_event_path(entry);
        if (ring_event_kind(entry) > EVENT_SLICE || !snapshot_is_timed_path(snapshot, path)) {
            continue;
        }
        uint64_t end = job_time(&clock, entry.ticks);
        if (end <= moment) {
            break;
        }
        first_after = path;
        if (end - moment <= entry.word >> EVENT_NS_SHIFT) {
            spanning = path;
            numbered_at = at;
        } else if (is_guess && spanning == ROOT_PATH) {
            /* The lane does not say what is really open, but what ended since lay within that. */
            open = snapshot->paths.items[path].parent;
            numbered_at = at;
        }
    }
    for (uint64_t at = numbered_at; at-- > oldest;) {
        struct ring_event entry = ring->events[at & (capacity - 1)];
        if (ring_event_kind(entry) == EVENT_STEP_NUMBER) {
            step = (int64_t)entry.ticks;
            break;
        }
    }
    if (first_after != ROOT_PATH) {
        open = common_ancestor(snapshot, open, snapshot->paths.items[first_after].parent);
    }
    position->path = spanning != ROOT_PATH ? spanning : open;
    position->lane_step = step;
}

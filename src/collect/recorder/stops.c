/* Detects that the job was suspended, by Ctrl-Z, a scheduler or a container's freezer.
 *
 * That time stays in the totals, and causes no finding. */
#include "base/proc.h"
#include "collect/recorder/state.h"

static void note_stop(struct watched *process, uint64_t from, uint64_t to) {
    struct process_info *info = &process->record.info;
    struct stop *shortest = info->stops;
    struct stop *same = NULL;
    for (struct stop *stop = info->stops; stop < info->stops + STOPS_KEPT; stop++) {
        shortest = stop->ns < shortest->ns ? stop : shortest;
        same = stop->ns > 0 && stop->from + stop->ns >= from ? stop : same;
    }
    if (same) {
        same->ns = to - same->from;
    } else if (to - from > MAX_OF(shortest->ns, SHORTEST_STOP_NS)) {
        *shortest = (struct stop){from, to - from};
    }
}

void follow_stops(struct recorder *recorder, struct watched *process, uint64_t cpu_ns) {
    const struct signal_sample *sample = &process->meter.sample;
    struct proc_status status;
    bool is_in_step = process->arena && LOAD(process->arena->step) != NO_STEP;
    if (process->record.info.role != ROLE_MAIN && !is_in_step) {
        return;
    }
    /* A freezer suspends the recorder too. Afterwards it can only see that neither of them ran. */
    uint64_t ns = sample->to - sample->from;
    if (recorder->was_stopped && ns > FROZEN_NS && cpu_ns < ns / 4) {
        note_stop(process, sample->from, sample->to - cpu_ns);
    }
    if (cpu_ns == 0 && proc_read_status(process->pid, &status) && status.state == 'T') {
        process->stopped_since = process->stopped_since ? process->stopped_since : sample->from;
        note_stop(process, process->stopped_since, sample->to);
    } else {
        process->stopped_since = 0;
    }
}

bool is_stopped(struct watched *process) {
    struct proc_status status;
    return process->stopped_since && proc_read_status(process->pid, &status) && status.state == 'T';
}

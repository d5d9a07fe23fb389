/* Gives each sample its section and step.
 *
 * A job may know only later which loop or phase it was in (see job/autoloop/journal.h). The main
 * thread's samples of such a time wait here, and are then placed by the events that the job wrote.
 */
#include "base/stall.h"
#include "collect/recorder/state.h"

static void keep_in(struct watched *process, struct sample sample, struct position position) {
    const struct snapshot_path *section =
        position.path ? &process->snapshot.paths.items[position.path] : NULL;
    bool has_own_step = section && (section->kind == PATH_LOOP || section->loop != ROOT_PATH);
    sample.key.section = section_frame(process->sampled.recorder, process, position.path);
    sample.step = has_own_step ? position.lane_step : position.process_step;
    keep_sample(process->sampled.recorder, &sample);
}

/* The guess is right about how many sections were open, whereas the events can seem to put a sample
 * in one that began later and is still open. */
static void keep_where_it_was(struct watched *process, const struct held_sample *held) {
    struct position position = held->guess;
    recall_position(process, (pid_t)process->arena->pid, position.guessed_at, &position);
    const struct snapshot_path *paths = process->snapshot.paths.items;
    while (paths[position.path].depth > paths[held->guess.path].depth &&
           paths[position.path].kind != PATH_LOOP) {
        position.path = paths[position.path].parent;
    }
    position.process_step = position.path == ROOT_PATH ? NO_STEP : position.process_step;
    keep_in(process, held->sample, position);
}

/* Returns the likelier place of a sample whose doubt has lasted for seconds. */
static struct position slow_guess_for(struct watched *process, const struct held_sample *held) {
    struct position position = held->guess;
    if (held->slow_guess >= process->snapshot.paths.count) {
        learn_paths(process);
    }
    if (held->slow_guess && snapshot_is_timed_path(&process->snapshot, held->slow_guess)) {
        position.path = held->slow_guess;
        position.lane_step = position.process_step;
    }
    return position;
}

static const struct arena_lane *main_lane(struct watched *process) {
    return has_joined(process) && LOAD(process->arena->tick_source) != TICKS_TEST
               ? lane_of_thread(process, process->arena->pid)
               : NULL;
}

/* Converts a recent time in the job's ticks to CLOCK_MONOTONIC. */
static uint64_t reference_time(struct watched *process, uint64_t ticks) {
    const struct job_clock clock = clock_of(process->sampled.recorder, process);
    uint64_t now = recorder_now(process->sampled.recorder);
    return ticks_reference_ns() - (now - MIN_OF(job_time(&clock, ticks), now));
}

/* A report on a stall needs the latest samples, so none waits for long, or in a long pause. */
static bool has_waited_too_long(struct watched *process, const struct arena_lane *lane,
                                uint64_t doubt_began) {
    const struct sampled_process *sampled = &process->sampled;
    uint64_t paused_at = MAX_OF(doubt_began, reference_time(process, LOAD(lane->latest_begin)));
    uint64_t since = MIN_OF(paused_at, sampled->held.items[0].guess.guessed_at);
    return seconds_of((double)(ticks_reference_ns() - since)) >=
           stall_threshold_s(sampled->recorder->options->hang_after_s, 0) / 2;
}

static void release(struct watched *process, bool gives_up) {
    struct sampled_process *sampled = &process->sampled;
    const struct arena_lane *lane = main_lane(process);
    uint64_t since = lane ? ACQUIRE(lane->guessed_since) : 0;
    uint64_t doubt_began = since ? reference_time(process, since) : UINT64_MAX;
    bool is_slow = since && has_waited_too_long(process, lane, doubt_began);
    size_t waiting = 0;
    ARRAY_EACH (held, sampled->held) {
        if (lane && held->guess.guessed_at < doubt_began) {
            keep_where_it_was(process, held);
        } else if (!lane || is_slow || gives_up) {
            keep_in(process, held->sample, is_slow ? slow_guess_for(process, held) : held->guess);
        } else {
            sampled->held.items[waiting++] = *held;
        }
    }
    sampled->held.count = waiting;
}

void place_sample(struct watched *process, const struct sample *sample, struct position position) {
    bool is_main = sample->key.thread_id == (uint32_t)process->pid;
    const struct arena_lane *lane = is_main && position.guessed_at ? main_lane(process) : NULL;
    const struct held_sample held = {*sample, position, lane ? LOAD(lane->slow_guess) : ROOT_PATH};
    bool is_held = lane && ARRAY_APPEND(process->sampled.held, held);
    if (is_main && process->sampled.held.count > 0) {
        release(process, false);
    }
    if (!is_held) {
        keep_in(process, *sample, position);
    }
}

void place_held_samples(struct watched *process) {
    if (process->sampled.held.count > 0) {
        release(process, true);
    }
}

/* Schedules the samples, and adds each one's process, section and step. */
#include <signal.h>
#include <unistd.h>

#include "base/proc.h"
#include "base/secrets.h"
#include "collect/recorder/state.h"

enum { LONGEST_WEIGHT_NS = 100 * NS_PER_MS, COMMAND_SHOWN = 256, MAINS_ALWAYS_READ = 16 };
enum { LAUNCH_NS = 100 * NS_PER_MS }; /* by then a launcher has started a process */

static void note_notice(void *recorder, const char *text) { write_notice(recorder, text); }

/* Yama lets the job's parent open memory that the recorder cannot. SIGCHLD wakes the parent. */
static void ask_for_memory(void *context, pid_t pid) {
    const struct recorder *recorder = context;
    struct message request = {.kind = MESSAGE_MEMORY, .subject = pid};
    if (recorder->options->control >= 0 && channel_send(recorder->options->control, request, -1)) {
        kill(getppid(), SIGCHLD);
    }
}

void sampling_start(struct recorder *recorder) {
    struct sampler_options options = recorder->options->sampling;
    recorder->sampling.context.unit_ns = 1000;
    stacks_add_mark(&recorder->sampling.stacks, MARK_OTHER);
    excerpts_start(recorder);
    options.stacks = &recorder->sampling.stacks;
    options.notice = note_notice;
    options.ask_for_memory = ask_for_memory;
    options.context = recorder;
    recorder->sampling.sampler = options.period_ns ? sampler_create(&options) : NULL;
    recorder->sampling.due = recorder->sampling.sampler ? options.period_ns / 2 : UINT64_MAX;
}

static void locate(void *context, pid_t thread_id, struct position *position,
                   struct position_addresses *addresses) {
    struct watched *process = context;
    *position = (struct position){ROOT_PATH, NO_STEP, NO_STEP, 0};
    *addresses = (struct position_addresses){0};
    if (!process->arena) {
        return;
    }
    uint64_t base = process->arena->address;
    position->process_step = LOAD(process->arena->step);
    addresses->process_step = base + offsetof(struct arena_header, step);
    const struct arena_lane *lane = lane_of_thread(process, (uint32_t)thread_id);
    if (lane) {
        base += (uint64_t)((const char *)lane - (const char *)process->arena);
        position->path = LOAD(lane->open_path);
        position->lane_step = LOAD(lane->step);
        position->guessed_at = LOAD(lane->guessed_since) ? ticks_reference_ns() : 0;
        addresses->guessed_since = base + offsetof(struct arena_lane, guessed_since);
        addresses->path = base + offsetof(struct arena_lane, open_path);
        addresses->lane_step = base + offsetof(struct arena_lane, step);
    }
}

uint32_t section_frame(struct recorder *recorder, struct watched *process, uint32_t path) {
    struct sampled_process *sampled = &process->sampled;
    struct stacks *stacks = &recorder->sampling.stacks;
    if (path == ROOT_PATH || !ARRAY_EXTEND(sampled->sections, path + 1)) {
        return 0;
    }
    if (sampled->sections.items[path] == 0) {
        const struct snapshot_path *own = &process->snapshot.paths.items[path];
        uint32_t parent = section_frame(recorder, process, own->parent);
        uint32_t name =
            stacks_add_text(stacks, path_name(&process->snapshot, path), own->name_length);
        uint32_t symbol =
            stacks_add_symbol(stacks, (struct stack_symbol){SYMBOL_SECTION, name, 0, 0});
        sampled->sections.items[path] =
            parent || own->parent == ROOT_PATH ? stacks_add_frame(stacks, parent, symbol, 0) : 0;
    }
    return sampled->sections.items[path];
}

static void name_process(struct recorder *recorder, struct watched *process) {
    struct stacks *stacks = &recorder->sampling.stacks;
    const char *version = target_python_version(process->sampled.target);
    process->sampled.is_named_as_python = version != NULL;
    if (!stacks_has_room_for_owner(stacks)) {
        return;
    }
    struct watched *parent = find_process(recorder, process->parent_pid);
    if (parent && parent->id < process->id && !parent->sampled.frame && parent->sampled.target) {
        name_process(recorder, parent);
    }
    struct buffer command = {0};
    add_command_without_secrets(&command, proc_read_command(process->pid, &(struct proc_words){0}),
                                proc_read_variables(process->pid, &(struct proc_words){0}));
    buffer_truncate(&command, MIN_OF(command.length, COMMAND_SHOWN));
    uint32_t symbol = stacks_name_symbol(stacks, SYMBOL_PROCESS, buffer_text(&command),
                                         version ? version : "", 0);
    buffer_free(&command);
    process->sampled.frame = stacks_add_frame(stacks, parent ? parent->sampled.frame : 0, symbol,
                                              (uint32_t)process->pid);
}

/* A round of reinforcement learning stays open in its update. */
static bool is_past_its_loop(struct watched *process, const struct thread_sample *taken,
                             uint32_t path) {
    const struct snapshot *snapshot = &process->snapshot;
    bool may_be =
        taken->has_left_loop && path &&
        (snapshot->paths.items[path].kind == PATH_LOOP || path_is_named(snapshot, path, "update"));
    const struct arena_lane *lane =
        may_be ? lane_of_thread(process, (uint32_t)taken->thread_id) : NULL;
    return lane && LOAD(lane->is_open_ended);
}

static void take(void *context, const struct thread_sample *taken) {
    struct watched *process = context;
    struct recorder *recorder = process->sampled.recorder;
    bool is_python = target_python_version(process->sampled.target) != NULL;
    if (!process->record.is_sampled || is_python != process->sampled.is_named_as_python) {
        process->record.is_sampled = true;
        name_process(recorder, process);
        if (is_python && !process->arena) {
            assign_role(recorder, process, false);
            process->record_due = 0;
        }
    }
    struct position position = taken->position;
    if (process->arena && position.path >= process->snapshot.paths.count) {
        learn_paths(process);
    }
    position.path =
        snapshot_is_timed_path(&process->snapshot, position.path) ? position.path : ROOT_PATH;
    bool is_past = is_past_its_loop(process, taken, position.path);
    if (taken->thread_id == process->pid) {
        process->sampled.is_past_its_loop = is_past;
    }
    if (is_past) {
        position = (struct position){ROOT_PATH, NO_STEP, NO_STEP, 0};
    }
    uint64_t now = recorder_now(recorder);
    uint64_t age = ticks_reference_ns() - taken->time;
    uint32_t owner =
        process->sampled.frame
            ? stacks_add_frame(&recorder->sampling.stacks, process->sampled.frame, taken->thread, 0)
            : 0;
    struct sample sample = {.key = {process->id, (uint32_t)taken->thread_id, owner, 0, taken->stack,
                                    (uint16_t)taken->state, taken->holds_gil},
                            .time = now - MIN_OF(age, now),
                            .ns = taken->ns};
    if (taken->state == STATE_RUNNING) {
        process->memory.running_stack = taken->stack;
    }
    note_hot_stack(recorder, process, taken->stack, 1);
    place_sample(process, &sample, position);
}

static struct sample_sink sink_of(struct watched *process) {
    return (struct sample_sink){process, locate, take, recall_position};
}

struct target *target_of(struct recorder *recorder, struct watched *process) {
    struct sampled_process *sampled = &process->sampled;
    if (!sampled->target && recorder->sampling.sampler && !process->is_replaced) {
        sampled->recorder = recorder;
        sampled->target = target_create(recorder->sampling.sampler, process->pid, sink_of(process));
    }
    return sampled->target;
}

void move_sampling(struct watched *from, struct watched *to) {
    place_held_samples(from);
    to->sampled =
        (struct sampled_process){from->sampled.recorder, from->sampled.target, .frame = 0};
    from->sampled.target = NULL;
    if (to->sampled.target) {
        target_set_sink(to->sampled.target, sink_of(to));
    }
}

void stop_sampling_process(struct watched *process) {
    target_free(process->sampled.target);
    place_held_samples(process);
    free(process->sampled.held.items);
    free(process->sampled.sections.items);
    process->sampled = (struct sampled_process){0};
}

/* A program that mostly waits is never busy. It is told from a launcher or a shell by having
 * started nothing, and by not being one of the system's. */
static bool is_job_of_its_own(struct watched *process, uint64_t now) {
    struct sampled_process *sampled = &process->sampled;
    if (process->id == JOB_ID && !sampled->is_judged && now >= LAUNCH_NS) {
        char link[32];
        char text[16] = {0};
        (void)snprintf(link, sizeof link, "/proc/%d/exe", process->pid);
        bool is_own = readlink(link, text, sizeof text - 1) > 0 && !starts_with(text, "/bin/") &&
                      !starts_with(text, "/usr/bin/");
        sampled->is_judged = true;
        sampled->is_alone = is_own && proc_read(text, sizeof text, "%d/task/%d/children",
                                                process->pid, process->pid) <= 0;
    }
    return sampled->is_alone;
}

static enum target_kind kind_of(struct watched *process, uint64_t now) {
    if (process->record.info.role != ROLE_MAIN) {
        return ANY_PROCESS;
    }
    return process->arena || is_job_of_its_own(process, now) ? TIMED_PROGRAM : MAIN_PROGRAM;
}

/* Samples once in each period, at a random moment, so that it cannot alias with a loop. */
void sample_if_due(struct recorder *recorder) {
    struct sampling *sampling = &recorder->sampling;
    uint64_t period = recorder->options->sampling.period_ns;
    uint64_t start = recorder_now(recorder);
    if (start < sampling->due) {
        return;
    }
    uint64_t passed =
        1 + (start - sampling->due) / period + (sampling->due / period - sampling->rounds);
    uint64_t counted = MIN_OF(passed, MAX_OF(LONGEST_WEIGHT_NS / period, 2));
    size_t mains = 0;
    uint64_t now = ticks_reference_ns();
    uint64_t taken_before = sampling->taken;
    for (size_t i = 0; i < recorder->processes.count; i++) {
        struct watched *process = recorder->processes.items[i];
        struct target *target =
            process->has_ended || now < process->sampled.rests_until || is_stopped(process)
                ? NULL
                : target_of(recorder, process);
        if (target) {
            bool is_main = process->record.info.role == ROLE_MAIN && mains++ < MAINS_ALWAYS_READ;
            target_sample(target, counted * period, is_main, kind_of(process, start));
            process->sampled.rests_until = target_rests_until(target);
        }
    }
    sampling->skipped += (passed - counted) * (sampling->taken - taken_before);
    sampling->rounds += passed;
    /* With very many threads, sleep for as long as the round took, to bound the CPU use. */
    uint64_t end = recorder_now(recorder);
    uint64_t next =
        MAX_OF(sampling->rounds, (end + MIN_OF(end - start, LONGEST_WEIGHT_NS / 4)) / period);
    sampling->due = next * period + (uint64_t)((double)period * erand48(sampling->random));
}

void sampling_free(struct sampling *sampling) {
    sampler_free(sampling->sampler);
    stacks_free(&sampling->stacks);
    excerpts_free(&sampling->excerpts);
    sample_sums_free(&sampling->sums);
    buffer_free(&sampling->pending);
    buffer_free(&sampling->notices);
}

/* Tracks the job's processes: finds them, maps their arenas, and notices when they exit.
 *
 * A program that neither is Python nor uses laptime is found only by a search for children, so
 * it may be missed unless it lives for half a second. A child that has changed its environment,
 * user or network namespace cannot join, and the report says so if one is seen.
 *
 * If the job started its own recorder, how it ended is known only from Linux 6.15, or if the
 * recorder sees it before its parent does. */
#include "collect/recorder/state.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/environment.h"
#include "base/proc.h"

/* PIDFD_GET_INFO, from Linux 6.15, gives a process's exit status even after it has been reaped. */
struct pid_information {
    uint64_t mask;
    uint64_t control_group;
    uint32_t ids[11];
    int32_t wait_status;
};
enum { PID_EXIT_INFORMATION = 1 << 3 };
#define GET_PID_INFORMATION _IOWR(0xFF, 11, struct pid_information)

/* Returns the newest entry with that pid, since each exec adds one. */
struct watched *find_process(const struct recorder *recorder, pid_t pid) {
    for (size_t i = recorder->processes.count; i-- > 0;) {
        if (recorder->processes.items[i]->pid == pid) {
            return recorder->processes.items[i];
        }
    }
    return NULL;
}

static int by_id(const void *id, const void *item) {
    return compare_uint32(id, &(*(struct watched *const *)item)->id);
}

struct watched *live_process(const struct recorder *recorder, uint32_t id) {
    struct watched *const *found =
        recorder->processes.count == 0
            ? NULL
            : (struct watched *const *)bsearch(&id, (const void *)recorder->processes.items,
                                               recorder->processes.count, sizeof(struct watched *),
                                               by_id);
    return found ? *found : NULL;
}

struct watched *watch_process(struct recorder *recorder, pid_t pid, pid_t parent_pid) {
    const struct watched *parent = find_process(recorder, parent_pid);
    struct watched *process = calloc(1, sizeof *process);
    if (!process || !ARRAY_APPEND(recorder->processes, process)) {
        free(process);
        return NULL;
    }
    struct proc_status status = {0};
    proc_read_status(pid, &status);
    process->id = ++recorder->next_id;
    process->pid = pid;
    process->parent_pid = parent_pid;
    process->started = status.started;
    process->launcher = parent ? parent->launcher : 0;
    process->launch_rank = parent ? parent->launch_rank : NO_RANK;
    process->is_left_over = parent && parent->is_left_over;
    process->record.attempt = recorder->attempts.current;
    process->pid_descriptor = proc_keep_if_spare((int)syscall(SYS_pidfd_open, pid, 0));
    struct epoll_event ending = {EPOLLIN | EPOLLONESHOT, {.u32 = process->id}};
    if (process->pid_descriptor >= 0 &&
        epoll_ctl(recorder->exit_epoll, EPOLL_CTL_ADD, process->pid_descriptor, &ending) != 0) {
        close(process->pid_descriptor);
        process->pid_descriptor = -1;
    }
    process->meter.time = process->record.joined_at = recorder_now(recorder);
    process->record.info =
        (struct process_info){.pid = (uint32_t)pid,
                              .rank = parent ? parent->record.info.rank : NO_RANK,
                              .role = process->id == JOB_ID ? ROLE_MAIN : ROLE_WORKER,
                              .end = {.state = END_RUNNING, .step = NO_STEP}};
    return process;
}

static const char *cause_of_loss(const struct message *join, int descriptor) {
    if (join->descriptor < 0) {
        return MISSING_STEPS "they could not share memory. Raise ulimit -f and -n, or see laptime "
                             "doctor.";
    }
    return descriptor < 0 ? MISSING_STEPS RECORDER_WAS_BEHIND
                          : MISSING_STEPS "the recorder had no room for them. Raise ulimit -v.";
}

void accept_arena(struct recorder *recorder, pid_t pid, const struct message *join,
                  int descriptor) {
    size_t size = sizeof(struct arena_header);
    struct arena_header *arena = map_shared(descriptor, PROT_READ | PROT_WRITE, &size);
    if (!arena) {
        write_notice(recorder, cause_of_loss(join, descriptor));
        struct watched *known = find_process(recorder, pid);
        if (known) {
            known->has_totals = false; /* the notice above already covers it */
            known->libraries_due = UINT64_MAX;
        }
        return;
    }
    struct watched *earlier = find_process(recorder, pid);
    struct watched *process = earlier;
    bool has_executed = process && process->arena;
    enum role old_role = has_executed ? process->record.info.role : ROLE_WORKER;
    if (has_executed) {
        /* The process has called exec, or has returned from a recording of its own. The job's first
         * entry stays open, to receive the job's exit status. */
        process->has_ended = process->id != JOB_ID;
        process->record.info.end.state = process->has_ended ? END_UNKNOWN : END_RUNNING;
        process->is_replaced = true;
    }
    if ((!process || has_executed) && !(process = watch_process(recorder, pid, join->parent_pid))) {
        munmap(arena, size);
        return;
    }
    if (has_executed) {
        move_sampling(earlier, process);
        process->memory.allocations = earlier->memory.allocations;
        process->memory.record.is_always_sampled = earlier->memory.record.is_always_sampled;
        earlier->memory.allocations = (struct allocation_watch){0};
        meter_read(&process->meter, pid, recorder_now(recorder), NULL);
    }
    note_launch_rank(process, join);
    assign_role(recorder, process, true);
    process->record.info.role = has_executed ? old_role : process->record.info.role;
    process->arena = arena;
    process->arena_size = size;
    process->epoch = ACQUIRE(arena->epochs[VIEW_RECORDING]);
    process->windows.count = recorder->window_count;
    write_record(recorder, process, true);
}

void accept_agent(struct recorder *recorder, pid_t pid, const struct message *message,
                  int attached) {
    struct watched *process = find_process(recorder, pid);
    if (!process && !recorder->options->skips_children) {
        process = watch_process(recorder, pid, message->parent_pid);
    }
    if (process) {
        process->sampled.rests_until = 0;
    }
    struct target *target = process && !process->has_ended ? target_of(recorder, process) : NULL;
    size_t size = sizeof(struct capture_area);
    struct capture_area *area = message->kind == MESSAGE_CAPTURES
                                    ? map_shared(attached, PROT_READ | PROT_WRITE, &size)
                                    : NULL;
    if (process && message->kind == MESSAGE_CALLS) {
        accept_calls(recorder, process, attached);
    } else if (target && message->kind == MESSAGE_ALLOCATIONS) {
        accept_allocations(recorder, process, attached);
    } else if (area && target) {
        target_take_captures(target, area);
    } else if (area) {
        STORE(area->period_ns, 0);
        munmap(area, size);
    } else if (target && message->kind == MESSAGE_MEMORY) {
        if (!process->arena) {
            note_launch_rank(process, message);
        }
        target_take_memory(target, fcntl(attached, F_DUPFD_CLOEXEC, 0));
    }
}

void accept_memory(struct recorder *recorder, pid_t pid, int file) {
    const struct watched *process = find_process(recorder, pid);
    if (process && process->sampled.target && target_lacks_memory(process->sampled.target)) {
        target_take_memory(process->sampled.target, fcntl(file, F_DUPFD_CLOEXEC, 0));
    }
}

void set_end(struct watched *process, int wait_status) {
    struct process_end *end = &process->record.info.end;
    process->has_ended = true;
    end->state = WIFSIGNALED(wait_status) ? END_KILLED : END_EXITED;
    end->code = WEXITSTATUS(wait_status);
    end->signal = WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) : 0;
    if (wait_status < 0) {
        end->state = END_UNKNOWN;
    }
}

bool check_ended(struct watched *process) {
    struct proc_status status;
    if (process->has_ended) {
        return true;
    }
    bool exists = proc_read_status(process->pid, &status) && status.started == process->started;
    if (exists && proc_has_ended(&status)) {
        set_end(process, status.wait_status);
    } else if (!exists) {
        struct pid_information information = {.mask = PID_EXIT_INFORMATION};
        bool known = ioctl(process->pid_descriptor, GET_PID_INFORMATION, &information) == 0 &&
                     information.mask & PID_EXIT_INFORMATION;
        set_end(process, known ? information.wait_status : -1);
    }
    return process->has_ended;
}

void check_exits(struct recorder *recorder) {
    struct epoll_event events[64];
    for (int count; (count = epoll_wait(recorder->exit_epoll, events, COUNT_OF(events), 0)) > 0;) {
        for (int i = 0; i < count; i++) {
            struct watched *process = live_process(recorder, events[i].data.u32);
            /* The pidfd fires only once, so from now on measure_processes polls this process. */
            if (process && !check_ended(process)) {
                close(process->pid_descriptor);
                process->pid_descriptor = -1;
            }
        }
    }
}

static void copy_from_arena(struct signal_source *source, const struct arena_header *arena) {
    source->denormal_ns = LOAD(arena->denormal_ns);
    source->gpu_address = LOAD(arena->device.address);
    source->gpu_allocated_bytes = LOAD(arena->device.allocated_bytes);
    source->gpu_reserved_bytes = LOAD(arena->device.reserved_bytes);
    source->gpu_retries = LOAD(arena->device.retries);
}

static void measure(struct recorder *recorder, struct watched *process) {
    if (process->is_replaced) {
        return;
    }
    struct signal_sample *sample = &process->meter.sample;
    uint64_t cpu_before = process->meter.latest[SERIES_CPU];
    process->meter.source.is_main = process->record.info.role == ROLE_MAIN;
    if (process->arena) {
        copy_from_arena(&process->meter.source, process->arena);
    }
    meter_read(&process->meter, process->pid, recorder_now(recorder), &process->record.info.usage);
    process->is_idle = process->meter.latest[SERIES_CPU] == cpu_before;
    follow_stops(recorder, process, process->meter.latest[SERIES_CPU] - cpu_before);
    follow_memory(recorder, process);
    sample->process = process->id;
    /* A main process's idle samples are written too, so that its steps tell idle from unknown. */
    if (process->meter.has_run || process->record.info.role == ROLE_MAIN) {
        recorder->signals_end = recorder->signals.length ? recorder->signals_end : 0;
        put_signal_sample(&recorder->signals, sample, &recorder->signals_end);
    }
}

struct parent {
    struct recorder *recorder;
    pid_t pid;
};

static void watch_child(void *context, pid_t child) {
    const struct parent *parent = context;
    struct proc_status status;
    if (child != getpid() && !find_process(parent->recorder, child) &&
        proc_read_status(child, &status) && !proc_has_ended(&status)) {
        watch_process(parent->recorder, child, parent->pid);
    }
}

void measure_processes(struct recorder *recorder, bool look_for_children) {
    for (size_t i = 0; i < recorder->processes.count; i++) {
        struct watched *process = recorder->processes.items[i];
        if (process->has_ended) {
            continue;
        }
        measure(recorder, process);
        if (look_for_children && recorder->options->only_observes && !process->arena) {
            observe_arena(process);
        }
        bool has_run = process->meter.latest[SERIES_CPU] != process->searched_at_cpu_ns ||
                       !process->meter.latest[SERIES_CPU];
        if (look_for_children && !recorder->options->skips_children && has_run) {
            process->searched_at_cpu_ns = process->meter.latest[SERIES_CPU];
            meter_each_child(&process->meter, process->pid, watch_child,
                             &(struct parent){recorder, process->pid});
        }
        if (process->pid_descriptor < 0) {
            check_ended(process);
        }
    }
}

void note_earlier_children(struct recorder *recorder) {
    measure_processes(recorder, true);
    ARRAY_EACH (item, recorder->processes) {
        struct watched *process = *item;
        recorder->missed_processes += process->id != JOB_ID && !process->arena &&
                                      proc_has_library(process->pid, "/liblaptime.so");
        /* Discard the usage so far, which came before the recording started. */
        free(process->record.info.usage.threads.items);
        process->record.info.usage = (struct usage){0};
    }
    buffer_truncate(&recorder->signals, 0);
}

void accept_leave(struct recorder *recorder, pid_t pid) {
    struct watched *process = find_process(recorder, pid);
    if (process && process->arena) {
        write_totals(recorder, process, true);
        process->has_left = true;
    }
}

static void write_last_chunks(struct recorder *recorder, struct watched *process) {
    measure(recorder, process);
    if (process->arena) {
        write_totals(recorder, process, true);
    }
    write_gpu_work(recorder, process, true);
    write_memory(recorder, process, true);
    write_facts(recorder, process);
    /* Windows are needed if the steps were thinned, or may still be. */
    if (recorder->thinning.events_thinned > 0 || !recorder->is_finishing) {
        write_windows(recorder, process, true);
    }
    write_record(recorder, process, true);
    budget_note_ended(recorder, process);
}

static void close_arena(struct watched *process, const char *failure) {
    if (has_joined(process)) {
        (void)snprintf(process->arena->failure, FAILURE_SIZE, "%s", failure);
        PUBLISH(process->arena->closed_epoch, process->epoch);
    }
}

void retire_process(struct recorder *recorder, size_t index) {
    struct watched *process = recorder->processes.items[index];
    if (recorder->options->calls && starts_with(recorder->options->calls, "::") &&
        process->sampled.is_named_as_python && !process->counted.has_counted &&
        !process->is_replaced && !recorder->options->job_was_running) {
        write_notice(recorder,
                     "Some processes' calls are missing: their Python does not have laptime, "
                     "or was started with -I, -E or -S.");
    }
    if (process->has_totals && !process->arena) {
        write_notice(recorder, MISSING_STEPS "they had another environment, user or network "
                                             "namespace, or a recording of their own.");
    }
    attempts_note_ended(recorder, process);
    retire_calls(recorder, process);
    if (has_joined(process)) {
        drain_gpu_work(recorder, process);
    }
    follow_allocations(recorder, process);
    stop_sampling_process(process);
    write_last_chunks(recorder, process);
    note_leftovers(recorder, process);
    memmove((void *)&recorder->processes.items[index],
            (const void *)&recorder->processes.items[index + 1],
            (--recorder->processes.count - index) * sizeof(struct watched *));
    char failure[FAILURE_SIZE];
    describe_failure(recorder, failure);
    close_arena(process, failure);
    if (process->arena) {
        munmap(process->arena, process->arena_size);
    }
    if (process->pid_descriptor >= 0) {
        close(process->pid_descriptor);
    }
    ARRAY_EACH (lane, process->lanes) {
        buffer_free(&lane->events);
    }
    free(process->lanes.items);
    free(process->gpu.held.items);
    free(process->gpu.names.items);
    snapshot_free(&process->snapshot);
    snapshot_free(&process->totals);
    windows_free(&process->windows);
    release_allocations(process);
    memory_record_free(&process->memory.record);
    meter_free(&process->meter);
    process_info_free(&process->record.info);
    free(process);
}

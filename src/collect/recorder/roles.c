/* Decides each process's rank, and whether it is a main process or a worker.
 *
 * The job is a main process, and its descendants are workers, which belong to their parent's
 * rank. A descendant is a main process too if it has a rank of its own, or if only programs
 * without laptime, such as a shell, lie between it and the command. A launcher that times
 * nothing and starts such a process counts as a worker, and so does a Ray actor with no rank. */
#include "collect/recorder/state.h"

#include "base/environment.h"
#include "base/proc.h"

enum { DEEPEST_ANCESTRY = 64 };

void note_launch_rank(struct watched *process, const struct message *message) {
    process->launcher = message->launcher;
    process->restart_count = message->restart_count;
    process->is_forked = message->is_forked;
    process->was_launched = message->rank >= 0 && (message->rank != environment_rank() ||
                                                   message->launcher != environment_launcher() ||
                                                   message->world_size != environment_world_size());
    process->launch_rank = process->record.info.rank = MAX_OF(message->rank, NO_RANK);
}

static int announced_rank(const struct watched *process) {
    return process->arena ? MAX_OF(LOAD(process->arena->rank_plus_one), 0) - 1 : NO_RANK;
}

void follow_announced_rank(struct watched *process) {
    int rank = announced_rank(process);
    struct process_info *info = &process->record.info;
    info->world_size = (uint32_t)MAX_OF(LOAD(process->arena->world_size), 0);
    if (rank != NO_RANK && (rank != info->rank || info->role != ROLE_MAIN)) {
        info->rank = rank;
        info->role = ROLE_MAIN;
        process->record_due = 0;
    }
}

/* Returns the nearest ancestor that is not just a launcher, such as a shell, or NULL. If the
 * process uses laptime, a Python that does not also counts as a launcher. */
static const struct watched *owner_of(const struct recorder *recorder,
                                      const struct watched *process, bool is_joining,
                                      bool *is_orphan) {
    pid_t pid = process->parent_pid;
    for (int depth = 0; depth < DEEPEST_ANCESTRY; depth++) {
        const struct watched *above = find_process(recorder, pid);
        struct proc_status status;
        if (above && (above->arena || (above->id == JOB_ID && recorder->options->job_is_python) ||
                      (above->sampled.is_named_as_python && !is_joining))) {
            return above;
        }
        if (above && above->id == JOB_ID) {
            return NULL;
        }
        if (!above && (pid <= 1 || !proc_read_status(pid, &status))) {
            break;
        }
        pid = above ? above->parent_pid : status.parent;
    }
    *is_orphan = true;
    return NULL;
}

static bool has_own_rank(const struct watched *process, const struct watched *owner) {
    bool is_inherited = process->launch_rank == owner->launch_rank &&
                        (process->launcher == owner->launcher || owner->launcher == 0);
    return process->launch_rank != NO_RANK && !is_inherited &&
           process->launch_rank != announced_rank(owner);
}

/* An orphan may be the job itself, as under nohup or srun. But while another main process is
 * running, an orphan with no rank of its own is taken for a daemon's child. */
static bool orphan_is_main(const struct recorder *recorder, const struct watched *process) {
    bool is_beside_job = false;
    ARRAY_EACH (other, recorder->processes) {
        is_beside_job |= *other != process && (*other)->arena && !(*other)->has_ended &&
                         (*other)->record.info.role == ROLE_MAIN;
    }
    return !process->is_forked && !process->is_left_over &&
           (process->was_launched || !is_beside_job || recorder->processes.items[0]->has_ended);
}

void assign_role(struct recorder *recorder, struct watched *process, bool is_joining) {
    struct process_info *info = &process->record.info;
    bool is_orphan = false;
    const struct watched *owner =
        process->id == JOB_ID ? NULL : owner_of(recorder, process, is_joining, &is_orphan);
    bool is_worker =
        is_orphan ? !orphan_is_main(recorder, process) : owner && !has_own_rank(process, owner);
    info->role = is_worker ? ROLE_WORKER : ROLE_MAIN;
    if (is_worker && owner) {
        int announced = announced_rank(owner);
        info->rank = announced == NO_RANK ? owner->record.info.rank : announced;
    }
    if (!is_worker) {
        attempts_note_main(recorder, process);
    }
}

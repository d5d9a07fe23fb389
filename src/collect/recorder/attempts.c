/* Detects that a launcher has restarted the job, so that its attempts are not added up.
 *
 * That is so when torchrun's count of restarts goes up, or when a main process repeats the
 * command of one that failed or had the same rank of a launcher. The same command after a
 * success is more work. The children of a Python script that is itself the job are workers, and
 * have no attempts. */
#include "base/proc.h"
#include "collect/recorder/state.h"

enum { MAX_REMEMBERED = 4096 };

/* Returns whether running this process's command again would mean a restart. That holds if it
 * failed, or if a launcher gave it its rank: when one rank fails, the others may exit cleanly. */
static bool rerun_means_restart(const struct recorder *recorder, const struct watched *process) {
    const struct process_end *end = &process->record.info.end;
    bool is_in_step = process->arena && LOAD(process->arena->step) != NO_STEP;
    bool has_failed = end->state == END_KILLED || (end->state == END_EXITED && end->code > 0) ||
                      (end->state == END_UNKNOWN && is_in_step);
    return process->attempt_key && !process->is_replaced &&
           process->record.attempt == recorder->attempts.current &&
           (has_failed || process->was_launched);
}

void attempts_note_ended(struct recorder *recorder, const struct watched *process) {
    struct attempts *attempts = &recorder->attempts;
    if (rerun_means_restart(recorder, process) && attempts->ended.count < MAX_REMEMBERED) {
        ARRAY_APPEND(attempts->ended, process->attempt_key);
    }
}

static bool is_repeat(struct recorder *recorder, uint64_t wanted) {
    bool is_known = false;
    ARRAY_EACH (key, recorder->attempts.ended) {
        is_known |= *key == wanted;
    }
    ARRAY_EACH (other, recorder->processes) {
        is_known |= (*other)->attempt_key == wanted && check_ended(*other) &&
                    rerun_means_restart(recorder, *other);
    }
    return is_known;
}

void attempts_note_main(struct recorder *recorder, struct watched *process) {
    struct attempts *attempts = &recorder->attempts;
    if (process->attempt_key || process->id == JOB_ID) {
        return;
    }
    /* Each prefix of the command is tried, since a restart may add arguments such as --resume. */
    struct proc_words command;
    uint64_t key = (uint64_t)process->launch_rank;
    bool is_rerun = false;
    for (char **word = proc_read_command(process->pid, &command); *word; word++) {
        key = (key * 31 + hash_bytes(*word, strlen(*word))) | 1;
        is_rerun |= is_repeat(recorder, key);
    }
    process->attempt_key = key | 1;
    bool is_announced = process->restart_count > attempts->restart_count;
    attempts->restart_count = MAX_OF(attempts->restart_count, process->restart_count);
    if (is_announced || is_rerun) {
        attempts->current++;
        attempts->ended.count = 0;
        /* Processes that are still running, such as the launcher, belong to the new attempt. */
        ARRAY_EACH (other, recorder->processes) {
            if (!check_ended(*other) && !(*other)->is_left_over) {
                (*other)->record.attempt = attempts->current;
                (*other)->record_due = 0;
            }
        }
    }
    process->record.attempt = attempts->current;
}

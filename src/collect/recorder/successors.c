/* Decides whether the job goes on after its command has ended, as it does under nohup.
 *
 * `laptime run` then exits, and the recording goes on. Workers and daemons that a job leaves
 * behind after its steps do not keep it going. */
#include <dirent.h>
#include <poll.h>
#include <stdio.h>

#include "base/proc.h"
#include "collect/recorder/state.h"

enum { EXEC_TRIES = 10 };

static bool has_timed(const struct watched *process) {
    return process->arena && LOAD(process->arena->path_count) > ROOT_PATH + 1;
}

/* A launcher may time a section too, but only the job takes steps. */
static bool has_stepped(const struct watched *process) {
    bool has_loop = false;
    ARRAY_EACH (path, process->snapshot.paths) {
        has_loop |= path->kind == PATH_LOOP;
    }
    return has_loop;
}

void note_leftovers(struct recorder *recorder, const struct watched *ended) {
    if (!has_stepped(ended) || ended->is_replaced) {
        return;
    }
    ARRAY_EACH (item, recorder->processes) {
        const struct watched *parent = find_process(recorder, (*item)->parent_pid);
        (*item)->is_left_over |= parent && (parent == ended || parent->is_left_over);
    }
}

/* This retries, since /proc/PID/environ is empty for a moment during an exec. */
static bool has_variable(pid_t pid, const char *entry) {
    char path[32];
    (void)snprintf(path, sizeof path, "/proc/%d/environ", pid);
    char *line = NULL;
    size_t size = 0;
    bool is_found = false;
    bool is_empty = true;
    for (int tries = 0; is_empty && tries < EXEC_TRIES; tries++) {
        FILE *file = fopen(path, "re");
        while (file && !is_found && getdelim(&line, &size, '\0', file) > 0) {
            is_found = strcmp(line, entry) == 0;
            is_empty = false;
        }
        is_empty &= file && fclose(file) == 0;
        poll(NULL, 0, is_empty);
    }
    free(line);
    return is_found;
}

/* Orphans cannot be found through a parent, so look for this recorder's address in every
 * environment. */
static void adopt_orphans(struct recorder *recorder) {
    enum { KERNEL_THREADS_PARENT = 2 };
    char entry[sizeof ADDRESS_VARIABLE + ADDRESS_SIZE + 1];
    (void)snprintf(entry, sizeof entry, ADDRESS_VARIABLE "=%s", recorder->options->address);
    DIR *directory = opendir("/proc");
    for (const struct dirent *item; directory && (item = readdir(directory));) {
        pid_t pid = (pid_t)strtol(item->d_name, NULL, 10);
        struct proc_status status;
        if (pid > 0 && !find_process(recorder, pid) && proc_read_status(pid, &status) &&
            status.started >= recorder->processes.items[0]->started && !proc_has_ended(&status) &&
            status.parent != KERNEL_THREADS_PARENT && has_variable(pid, entry)) {
            watch_process(recorder, pid, status.parent);
        }
    }
    if (directory) {
        closedir(directory);
    }
}

static bool has_surviving_job(const struct recorder *recorder, bool command_was_job) {
    ARRAY_EACH (item, recorder->processes) {
        const struct watched *process = *item;
        bool is_at_work = has_timed(process) && (process->record.info.role == ROLE_MAIN ||
                                                 LOAD(process->arena->step) != NO_STEP);
        if (!process->has_ended && (is_at_work || !(command_was_job || process->is_left_over))) {
            return true;
        }
    }
    return false;
}

bool job_goes_on(struct recorder *recorder) {
    bool command_was_job = has_stepped(recorder->processes.items[0]);
    if (!command_was_job && !has_surviving_job(recorder, false)) {
        adopt_orphans(recorder);
    }
    return has_surviving_job(recorder, command_was_job);
}

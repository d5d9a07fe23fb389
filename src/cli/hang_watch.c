#include "cli/hang_watch.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "analysis/findings.h"
#include "base/proc.h"
#include "base/ticks.h"
#include "base/warn.h"
#include "collect/recorder/recorder.h"
#include "model/load.h"

/* A long evaluation is looked at again and again, which may take a hundredth of a core. */
enum { PAUSE_FACTOR = 100, EXIT_TOLD = 3 };

/* A file that is opened anew has a position of its own, so the job would later write over what is
 * said there, unless it appends. Taking the job's own descriptor avoids that, where it is allowed.
 */
static void borrow_stderr(pid_t job) {
    int file = (int)syscall(SYS_pidfd_getfd, syscall(SYS_pidfd_open, job, 0), STDERR_FILENO, 0);
    char text[128];
    proc_read(text, sizeof text, "%d/fdinfo/2", job);
    bool appends = strstr(text, "flags:") && strtol(strstr(text, "flags:") + 6, NULL, 8) & O_APPEND;
    struct stat status;
    (void)snprintf(text, sizeof text, "/proc/%d/fd/2", job);
    if (file < 0 && stat(text, &status) == 0 && (appends || !S_ISREG(status.st_mode))) {
        file = open(text, O_WRONLY | O_APPEND | O_NOCTTY | O_NONBLOCK);
    }
    if (file >= 0) {
        dup2(file, STDERR_FILENO);
    }
}

static pid_t start_child(const struct hang_watch *watch) {
    pid_t child = fork();
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        close_descriptors_except((int[]){STDERR_FILENO, -1});
    }
    if (child == 0 && watch->job) {
        borrow_stderr(watch->job);
    }
    return child;
}

static bool tell_if_hung(const char *directory) {
    struct recording recording = {0};
    struct profile *profile = recording_load(&recording, directory, &SELECT_ALL)
                                  ? recording_profile(&recording, &SELECT_ALL)
                                  : NULL;
    if (!profile || profile->stall.window_s == 0) {
        return false;
    }
    struct folding folding = folding_of(profile);
    const struct rule *const rules[] = {&hang_rule};
    struct findings findings = findings_of(&folding, (struct rule_set){rules, 1});
    const struct finding *hang = findings.list.items;
    bool is_hung = findings.list.count > 0 && strcmp(hang->kind, hang_rule.kind) == 0;
    if (is_hung) {
        warn_user("%s", buffer_text(&hang->text));
        warn_user("%s The job has been left running.", buffer_text(&hang->advice));
    }
    return is_hung;
}

void hang_watch_stalled(struct hang_watch *watch) {
    if (!watch->directory || watch->child || watch->has_told ||
        ticks_reference_ns() < watch->next_look) {
        return;
    }
    pid_t child = start_child(watch);
    if (child == 0) {
        _exit(tell_if_hung(watch->directory) ? EXIT_TOLD : EXIT_SUCCESS);
    }
    watch->child = MAX_OF(child, 0);
    watch->has_moved = false;
}

void hang_watch_moving(struct hang_watch *watch) {
    if (watch->has_told && (!watch->job || start_child(watch) == 0)) {
        warn_user("the job has gone on, so that was no hang");
        if (watch->job) {
            _exit(EXIT_SUCCESS);
        }
    }
    watch->has_told = false;
    watch->has_moved = true;
}

void hang_watch_reaped(struct hang_watch *watch, int wait_status, const struct rusage *usage) {
    watch->child = 0;
    watch->next_look = ticks_reference_ns() + PAUSE_FACTOR * cpu_ns_of(usage);
    watch->has_told = WIFEXITED(wait_status) && WEXITSTATUS(wait_status) == EXIT_TOLD;
    if (watch->has_moved) {
        hang_watch_moving(watch);
    }
}

void hang_watch_end(struct hang_watch *watch, int job_status) {
    if (watch->child) {
        kill(watch->child, SIGKILL);
    }
    if (job_status == 0) {
        hang_watch_moving(watch);
    }
}

void hang_watch_follow(struct hang_watch *watch, bool has_moved) {
    int status;
    struct rusage usage;
    for (pid_t child; (child = wait4(-1, &status, WNOHANG, &usage)) > 0;) {
        if (child == watch->child) {
            hang_watch_reaped(watch, status, &usage);
        }
    }
    (has_moved ? hang_watch_moving : hang_watch_stalled)(watch);
}

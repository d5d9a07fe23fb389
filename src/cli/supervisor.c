#include "cli/supervisor.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/channel.h"
#include "cli/options.h"

enum { WITNESS_PATIENCE_NS = 20000000, SIGNAL_EXIT_BASE = 128 };

static sigset_t held;
static sigset_t first_mask;
static struct sigaction first_child_action;

void supervisor_hold_signals(void) {
    /* Job control stops and continues the whole group, this process with it. */
    static const int left_alone[] = {SIGTSTP, SIGTTIN, SIGTTOU, SIGCONT};
    sigfillset(&held);
    for (size_t i = 0; i < COUNT_OF(left_alone); i++) {
        sigdelset(&held, left_alone[i]);
    }
    sigprocmask(SIG_BLOCK, &held, &first_mask);
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &first_child_action);
}

void supervisor_restore_signals(void) {
    sigaction(SIGCHLD, &first_child_action, NULL);
    sigprocmask(SIG_SETMASK, &first_mask, NULL);
}

/* A signal does not say whether it was sent to this process or to its group, where the job got it
 * too and must not get it twice. So an idle member of the group is asked whether it has one. */
struct witness {
    pid_t pid;
    int socket;
};

static struct witness start_witness(void) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0) {
        return (struct witness){-1, -1};
    }
    pid_t pid = fork();
    if (pid == 0) {
        prctl(PR_SET_NAME, "laptime-signals");
        dup2(ends[1], STDIN_FILENO);
        for (int descriptor = STDOUT_FILENO; descriptor <= MAX_OF(ends[0], ends[1]); descriptor++) {
            close(descriptor);
        }
        for (int signal; recv(STDIN_FILENO, &signal, sizeof signal, 0) == sizeof signal;) {
            sigset_t one;
            sigemptyset(&one);
            sigaddset(&one, signal);
            bool has_it =
                sigtimedwait(&one, NULL, &(struct timespec){.tv_nsec = WITNESS_PATIENCE_NS}) > 0;
            send(STDIN_FILENO, &has_it, sizeof has_it, MSG_NOSIGNAL);
        }
        _exit(EXIT_SUCCESS);
    }
    close(ends[1]);
    setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){.tv_sec = 5},
               sizeof(struct timeval));
    return (struct witness){pid, ends[0]};
}

static bool job_got_it_too(struct witness witness, pid_t job, const siginfo_t *info) {
    bool has_it;
    if (witness.socket < 0 ||
        send(witness.socket, &info->si_signo, sizeof info->si_signo, MSG_NOSIGNAL) < 0 ||
        recv(witness.socket, &has_it, sizeof has_it, 0) != sizeof has_it) {
        has_it = info->si_code == SI_KERNEL;
    }
    if (has_it && info->si_signo < SIGRTMIN) {
        /* `timeout` sends to this process and then to the group. Alone, the job would get one. */
        sigset_t same;
        sigemptyset(&same);
        sigaddset(&same, info->si_signo);
        sigtimedwait(&same, NULL, &(struct timespec){0});
    }
    /* What the job sends to its parent is not sent back. */
    return (has_it && getpgid(job) == getpgrp()) || (info->si_code <= 0 && info->si_pid == job);
}

static void note_recorder(struct supervised *children, int status) {
    if (!children->has_warned && (WIFSTOPPED(status) || WIFSIGNALED(status))) {
        warn_user("%s",
                  WIFSTOPPED(status)
                      ? "the recorder was stopped, so some detail may be lost. The job goes on"
                      : RECORDER_GONE);
        children->has_warned = true;
    }
    if (!WIFSTOPPED(status)) {
        children->recorder = 0;
        children->recorder_failed = status != 0; /* if it exited, it has said why */
    }
}

int supervise(struct supervised *children) {
    struct witness witness = start_witness();
    int status = 0;
    for (siginfo_t info; waitpid(children->job, &status, WNOHANG) == 0;) {
        if (children->recorder && waitpid(children->recorder, &status, WNOHANG | WUNTRACED) > 0) {
            note_recorder(children, status);
        }
        if (sigwaitinfo(&held, &info) > 0 && info.si_signo != SIGCHLD && info.si_pid != getpid() &&
            !job_got_it_too(witness, children->job, &info)) {
            kill(children->job, info.si_signo);
        }
    }
    close(witness.socket);
    if (witness.pid > 0) {
        kill(witness.pid, SIGCONT);
        waitpid(witness.pid, NULL, 0);
    }
    return status;
}

void wait_for_recorder(struct supervised *children) {
    while (children->recorder) {
        int status;
        kill(children->recorder, SIGCONT);
        if (waitpid(children->recorder, &status, WUNTRACED) < 0) {
            return;
        }
        note_recorder(children, status);
    }
    /* What came for the job as it ended must not cut the report short. */
    while (sigtimedwait(&held, NULL, &(struct timespec){0}) > 0) {
    }
}

int end_like(int wait_status) {
    if (!WIFSIGNALED(wait_status)) {
        return WEXITSTATUS(wait_status);
    }
    int cause = WTERMSIG(wait_status);
    sigset_t none;
    sigemptyset(&none);
    prctl(PR_SET_DUMPABLE, 0); /* a core of this process could overwrite the job's */
    (void)signal(cause, SIG_DFL);
    sigprocmask(SIG_SETMASK, &none, NULL);
    (void)raise(cause);
    return SIGNAL_EXIT_BASE + cause;
}

/* Reads what /proc says about processes and threads.
 *
 * Ownership: nothing is kept. Threading: no state.
 * Failure: a function returns false or -1 if the file cannot be read.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/types.h>

#include "base/compiler.h"

/* A wheel is built with the headers of an old kernel. These numbers hold for every processor. */
#ifndef SYS_pidfd_open
#define SYS_pidfd_open 434
#endif
#ifndef SYS_pidfd_getfd
#define SYS_pidfd_getfd 438
#endif

struct proc_status {
    char state; /* such as 'T' for stopped and 'Z' for ended */
    pid_t parent;
    long threads;
    unsigned long long faults_of_children; /* grows whenever it reaps a child */
    unsigned long long started;            /* start time, which detects a reused pid */
    int wait_status;                       /* valid once it has ended */
    unsigned long long cpu_ticks;
    unsigned long long kernel_ticks; /* a part of those */
    unsigned long long minor_faults;
    unsigned long long major_faults;
};

/* Reads up to `size` - 1 bytes of the file under /proc, and ends them with a NUL. Returns their
 * number, or -1. */
ssize_t proc_read(char *text, size_t size, const char *format, ...) PRINTF_LIKE(3, 4);

/* The same, for a whole path. */
ssize_t read_short_file(char *text, size_t size, const char *format, ...) PRINTF_LIKE(3, 4);

/* Returns the decimal number that follows the label in the text, or 0. */
uint64_t number_after(const char *text, const char *label);

bool proc_read_status(pid_t pid, struct proc_status *status);

struct proc_words {
    char text[32768];
    char *words[512];
};

/* These return a NULL-terminated list of the process's arguments or environment variables, as far
 * as they fit. The list and its strings are stored in `words`. */
char **proc_read_command(pid_t pid, struct proc_words *words);
char **proc_read_variables(pid_t pid, struct proc_words *words);

/* Returns the first number after that label in /proc/PID/status, or -1. */
long long proc_status_number(pid_t pid, const char *label, int base);

/* Converts a status's `started` to Unix time. */
int64_t proc_start_unix_ns(unsigned long long started);

/* Reads the CPU time of all of the process's threads, also of those that have ended. */
bool proc_cpu_ns(pid_t pid, uint64_t *ns);

/* Returns the calling thread's CPU time. Work is paced by this and not by the wall clock, which
 * also counts the wait for a core. */
uint64_t thread_cpu_ns(void);

/* Returns 0 if it is not known. */
size_t proc_count_threads(pid_t pid);
void proc_each_thread(pid_t pid, void (*visit)(void *context, pid_t thread), void *context);

bool proc_thread_name(pid_t pid, pid_t thread, char *name, size_t size);

/* A process whose main thread has ended shows as a zombie while its other threads still run. */
static inline bool proc_has_ended(const struct proc_status *status) {
    return (status->state == 'Z' || status->state == 'X') && status->threads <= 1;
}

bool proc_has_library(pid_t pid, const char *part_of_path);

/* Raises one of this process's soft limits, such as RLIMIT_NOFILE, to the hard limit. */
void proc_raise_limit(int resource);

/* Pass each descriptor that will stay open through this. Near the limit on open files it closes the
 * descriptor and returns -1, so that a few stay free for files that are opened briefly. */
int proc_keep_if_spare(int descriptor);

static inline uint64_t cpu_ns_of(const struct rusage *usage) {
    return (uint64_t)(usage->ru_utime.tv_sec + usage->ru_stime.tv_sec) * 1000000000 +
           (uint64_t)(usage->ru_utime.tv_usec + usage->ru_stime.tv_usec) * 1000;
}

struct proc_progress {
    uint64_t at;
    unsigned long long work;
};

enum { STUCK_AFTER_S = 2, LONGEST_FINISH_S = 10 };

/* Returns whether the process has not run for STUCK_AFTER_S. Call it repeatedly with the same
 * `progress`, which starts as all zero. */
bool proc_is_stuck(pid_t pid, struct proc_progress *progress);

/* Reading /proc.
 *
 * Ownership: nothing is kept. Threading: no state. Failure: false if the file cannot be read.
 */
#ifndef LAPTIME_BASE_PROC_H
#define LAPTIME_BASE_PROC_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/resource.h>
#include <sys/types.h>

#include "base/compiler.h"

struct proc_status {
    char state; /* such as 'T' for stopped and 'Z' for ended */
    pid_t parent;
    long threads;
    unsigned long long faults_of_children; /* grows with each that it collects */
    unsigned long long started;            /* tells it from a later process with its pid */
    int wait_status;                       /* once it has ended */
    unsigned long long cpu_ticks;
};

/* Reads up to `size` - 1 bytes of the file under /proc, and ends them with a NUL. Returns their
 * number, or -1. */
ssize_t proc_read(char *text, size_t size, const char *format, ...) PRINTF_LIKE(3, 4);

bool proc_read_status(pid_t pid, struct proc_status *status);

struct proc_words {
    char text[32768];
    char *words[512];
};

/* Return the first words of its command line, or the first of its variables, up to a NULL. They lie
 * in `words`. */
char **proc_read_command(pid_t pid, struct proc_words *words);
char **proc_read_variables(pid_t pid, struct proc_words *words);

/* The first number after that label in /proc/PID/status, or -1. */
long long proc_status_number(pid_t pid, const char *label, int base);

void proc_each_thread(pid_t pid, void (*visit)(void *context, pid_t thread), void *context);

/* Its name in the kernel. */
bool proc_thread_name(pid_t pid, pid_t thread, char *name, size_t size);

/* Its main thread may end before the others. */
static inline bool proc_has_ended(const struct proc_status *status) {
    return (status->state == 'Z' || status->state == 'X') && status->threads <= 1;
}

bool proc_has_library(pid_t pid, const char *part_of_path);

/* Raises one of this process's limits, such as RLIMIT_NOFILE, as far as it may. */
void proc_raise_limit(int resource);

/* For a descriptor that would stay open. Near the limit it is closed instead, and the result is -1,
 * so that some are always left for what is opened only for a moment. */
int proc_keep_if_spare(int descriptor);

/* Starts as all zero. */
struct proc_progress {
    uint64_t at;
    unsigned long long work;
};

enum { STUCK_AFTER_S = 2, LONGEST_FINISH_S = 10 };

/* Whether it has not run for STUCK_AFTER_S, over the calls with this `progress`. */
bool proc_is_stuck(pid_t pid, struct proc_progress *progress);

#endif

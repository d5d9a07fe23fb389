#include "base/proc.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/platform/posix.h"
#include "base/ticks.h"

/* The fields of /proc/PID/stat, numbered as in proc(5). */
enum {
    STATE_FIELD = 3,
    PARENT_FIELD = 4,
    MINOR_FAULTS_FIELD = 10,
    CHILD_FAULTS_FIELD = 11,
    MAJOR_FAULTS_FIELD = 12,
    USER_TIME_FIELD = 14,
    KERNEL_TIME_FIELD = 15,
    THREADS_FIELD = 20,
    STARTED_FIELD = 22,
    EXIT_FIELD = 52
};

static ssize_t read_under(const char *root, char *text, size_t size, const char *format,
                          va_list arguments) {
    char path[512];
    size_t start = (size_t)snprintf(path, sizeof path, "%s", root);
    (void)vsnprintf(path + start, sizeof path - start, format, arguments);
    int file = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = file < 0 ? -1 : read(file, text, size - 1);
    if (file >= 0) {
        close(file);
    }
    text[MAX_OF(length, 0)] = '\0';
    return length;
}

ssize_t proc_read(char *text, size_t size, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    ssize_t length = read_under("/proc/", text, size, format, arguments);
    va_end(arguments);
    return length;
}

ssize_t read_short_file(char *text, size_t size, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    ssize_t length = read_under("", text, size, format, arguments);
    va_end(arguments);
    return length;
}

uint64_t number_after(const char *text, const char *label) {
    const char *at = strstr(text, label);
    return at ? strtoull(at + strlen(label), NULL, 10) : 0;
}

bool proc_read_status(pid_t pid, struct proc_status *status) {
    char text[2048];
    /* The name before the state may hold spaces and brackets. */
    char *at = proc_read(text, sizeof text, "%d/stat", pid) > 0 ? strrchr(text, ')') : NULL;
    if (!at || strlen(at) < 3) {
        return false;
    }
    unsigned long long fields[EXIT_FIELD + 1] = {0};
    char state = at[2];
    at += 3;
    for (size_t field = STATE_FIELD + 1; field <= EXIT_FIELD; field++) {
        fields[field] = strtoull(at, &at, 10);
    }
    *status = (struct proc_status){state,
                                   (pid_t)fields[PARENT_FIELD],
                                   (long)fields[THREADS_FIELD],
                                   fields[CHILD_FAULTS_FIELD],
                                   fields[STARTED_FIELD],
                                   (int)fields[EXIT_FIELD],
                                   fields[USER_TIME_FIELD] + fields[KERNEL_TIME_FIELD],
                                   fields[KERNEL_TIME_FIELD],
                                   fields[MINOR_FAULTS_FIELD],
                                   fields[MAJOR_FAULTS_FIELD]};
    return true;
}

static char **read_words(pid_t pid, const char *file, struct proc_words *command) {
    ssize_t length = proc_read(command->text, sizeof command->text, "%d/%s", pid, file);
    size_t count = 0;
    for (ssize_t at = 0; at < length && count + 1 < COUNT_OF(command->words);
         at += (ssize_t)strlen(command->text + at) + 1) {
        /* A process that has renamed itself pads the name with empty words. */
        if (command->text[at]) {
            command->words[count++] = command->text + at;
        }
    }
    command->words[count] = NULL;
    return command->words;
}

char **proc_read_command(pid_t pid, struct proc_words *words) {
    return read_words(pid, "cmdline", words);
}

char **proc_read_variables(pid_t pid, struct proc_words *words) {
    return read_words(pid, "environ", words);
}

long long proc_status_number(pid_t pid, const char *label, int base) {
    char text[8192];
    const char *at =
        proc_read(text, sizeof text, "%d/status", pid) > 0 ? strstr(text, label) : NULL;
    return at ? (long long)strtoull(at + strlen(label), NULL, base) : -1;
}

int64_t proc_start_unix_ns(unsigned long long started) {
    int64_t booted = (int64_t)clock_ns(CLOCK_REALTIME) - (int64_t)clock_ns(CLOCK_BOOTTIME);
    return booted + (int64_t)started * (NS_PER_S / sysconf(_SC_CLK_TCK));
}

bool proc_cpu_ns(pid_t pid, uint64_t *ns) {
    clockid_t clock;
    struct timespec used = {0};
    bool is_read = clock_getcpuclockid(pid, &clock) == 0 && clock_gettime(clock, &used) == 0;
    *ns = (uint64_t)timespec_ns(used);
    return is_read;
}

uint64_t thread_cpu_ns(void) { return clock_ns(CLOCK_THREAD_CPUTIME_ID); }

size_t proc_count_threads(pid_t pid) {
    char path[32];
    (void)snprintf(path, sizeof path, "/proc/%d/task", pid);
    struct stat directory; /* it has a link from each thread's directory, and two of its own */
    return stat(path, &directory) == 0 && directory.st_nlink > 2 ? directory.st_nlink - 2 : 0;
}

void proc_each_thread(pid_t pid, void (*visit)(void *context, pid_t thread), void *context) {
    char path[32];
    (void)snprintf(path, sizeof path, "/proc/%d/task", pid);
    DIR *directory = opendir(path);
    for (const struct dirent *entry; directory && (entry = readdir(directory));) {
        pid_t thread = (pid_t)strtol(entry->d_name, NULL, 10);
        if (thread > 0) {
            visit(context, thread);
        }
    }
    if (directory) {
        closedir(directory);
    }
}

bool proc_thread_name(pid_t pid, pid_t thread, char *name, size_t size) {
    bool found = proc_read(name, size, "%d/task/%d/comm", pid, thread) > 0;
    name[strcspn(name, "\n")] = '\0';
    return found;
}

void proc_raise_limit(int resource) {
    struct rlimit limit;
    if (getrlimit(resource, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(resource, &limit);
    }
}

int proc_keep_if_spare(int descriptor) {
    enum { RESERVED = 10 };
    struct rlimit files = {RLIM_INFINITY, 0};
    getrlimit(RLIMIT_NOFILE, &files);
    /* A new descriptor has the lowest free number. */
    if (descriptor >= 0 && (rlim_t)descriptor + RESERVED >= files.rlim_cur) {
        close(descriptor);
        errno = EMFILE;
        return -1;
    }
    return descriptor;
}

bool proc_is_stuck(pid_t pid, struct proc_progress *progress) {
    struct proc_status status = {0};
    uint64_t now = ticks_reference_ns();
    proc_read_status(pid, &status);
    /* A process that waits for a slow disk uses no CPU time, but its context switches go on. */
    unsigned long long work = status.cpu_ticks + (unsigned long long)proc_status_number(
                                                     pid, "\nvoluntary_ctxt_switches:", 10);
    if (!progress->at || status.state == 'R' || work != progress->work) {
        *progress = (struct proc_progress){now, work};
    }
    return now - progress->at > (uint64_t)STUCK_AFTER_S * NS_PER_S;
}

bool proc_has_library(pid_t pid, const char *part_of_path) {
    char line[512];
    (void)snprintf(line, sizeof line, "/proc/%d/maps", pid);
    FILE *maps = fopen(line, "re");
    bool found = false;
    while (maps && !found && fgets(line, sizeof line, maps)) {
        found = strstr(line, part_of_path) != NULL;
    }
    if (maps) {
        (void)fclose(maps);
    }
    return found;
}

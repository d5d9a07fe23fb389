/* A signal is a series that the recorder reads from outside a process, about 20 times a second.
 * To add one, define it in a file of this folder and name it in EACH_SIGNAL.
 *
 * Ownership: signals keep no state. Threading: the recorder's one thread.
 * Failure: a signal that cannot be read is unknown for that process.
 */
#pragma once

#include "base/proc.h"
#include "collect/signals/control_group.h"
#include "collect/signals/memory_use.h"
#include "collect/signals/nvml.h"
#include "format/series.h"

/* What the meter knows of a process at one reading. Counts and times run from when it began. */
struct signal_source {
    pid_t pid;
    bool is_main;
    struct proc_status status; /* its state is 0 if it could not be read */
    struct control_group group;
    struct memory_use memory;
    uint64_t context_switches;
    uint64_t runnable_ns;
    uint64_t busy_threads;
    uint64_t disk_wait_ns;
    struct gpu_state gpu;
    uint64_t shared_bytes; /* of a forked worker; the recorder reads this less often */
    bool has_news;         /* it has just done so, which even an idle process must show */
    /* The recorder copies these from the arena. */
    uint64_t denormal_ns;
    uint64_t gpu_address;
    uint64_t gpu_allocated_bytes;
    uint64_t gpu_reserved_bytes;
    uint64_t gpu_retries;
};

struct signal {
    struct series series;
    /* Gives the present value, or returns false. For a series that is summed, that is a running
     * count, and the meter takes the differences. */
    bool (*read)(const struct signal_source *source, uint64_t *value);
    /* It is the same for the whole machine, so only main processes get it, and a count starts at
     * the first reading. */
    bool is_of_machine;
};

#define EACH_SIGNAL(X)                                                                             \
    X(resident_memory_signal)                                                                      \
    X(held_memory_signal)                                                                          \
    X(shared_memory_signal)                                                                        \
    X(minor_faults_signal)                                                                         \
    X(major_faults_signal)                                                                         \
    X(user_time_signal)                                                                            \
    X(kernel_time_signal)                                                                          \
    X(context_switches_signal)                                                                     \
    X(runnable_signal)                                                                             \
    X(busy_threads_signal)                                                                         \
    X(allowed_cores_signal)                                                                        \
    X(cpu_quota_signal)                                                                            \
    X(throttled_signal)                                                                            \
    X(cpu_pressure_signal)                                                                         \
    X(io_pressure_signal)                                                                          \
    X(memory_pressure_signal)                                                                      \
    X(disk_wait_signal)                                                                            \
    X(denormal_signal)                                                                             \
    X(gpu_allocated_signal)                                                                        \
    X(gpu_reserved_signal)                                                                         \
    X(gpu_retries_signal)                                                                          \
    X(gpu_clock_signal)                                                                            \
    X(gpu_power_throttled_signal)                                                                  \
    X(gpu_heat_throttled_signal)                                                                   \
    X(gpu_busy_signal)

#define DECLARE_SIGNAL(name) extern HIDDEN const struct signal name;
EACH_SIGNAL(DECLARE_SIGNAL)

/* Captures a running thread's registers and stack with perf_event_open, which sends it no signal.
 *
 * Python's frames are read a moment later, so a call of microseconds may show under a
 * neighbouring line. That affects a few such calls in a hundred, and a third on a busy machine.
 *
 * Ownership: start from all zero, and release with perf_close. Threading: one thread.
 * Failure: perf_open returns an errno, and the others return false if no sample came.
 */
#pragma once

#include <sys/types.h>

#include "shm/captures.h"

struct perf_source {
    int file;
    struct perf_event_mmap_page *ring; /* NULL unless it is open */
    bool is_armed; /* the last request got no sample, so the kernel still allows one */
    uint64_t delay_ns;
    uint64_t counted_ns; /* the thread's CPU time under requests, up to the latest sample */
    /* How much later than asked that sample came. One that is due while the thread is in the kernel
     * is put off for another delay. */
    uint64_t missed_ns;
};

int perf_open(struct perf_source *source, pid_t thread_id);

bool perf_is_allowed(void);

/* Asks for one sample of user code, after the thread has run for that long. The request stands
 * until perf_has_sample sees its answer, or perf_cancel ends it. */
void perf_request(struct perf_source *source, uint64_t delay_ns);

/* Waits a moment for the answer, and returns whether it came. */
bool perf_await(struct perf_source *source);
bool perf_has_sample(struct perf_source *source);
void perf_cancel(struct perf_source *source);

/* Repeats a request that is overdue. The kernel turns the event off a moment after it has written a
 * sample, which can undo a request that was made in between. */
void perf_renew(struct perf_source *source);

/* Fills the capture's registers and stack from that sample. */
bool perf_read(struct perf_source *source, struct capture *capture);

void perf_close(struct perf_source *source);

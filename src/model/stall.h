/* What each thread was doing at the end of a recording whose steps have stopped. Whether that is a
 * hang is for the analysis to say.
 *
 * Ownership: all zero is no stall; release it with stall_free. Frames are the recording's.
 * Threading: the caller must lock. Failure: none.
 */
#pragma once

#include "format/process_info.h"
#include "format/samples.h"

/* Times are seconds from the start of the run. The window is the last stretch of the recording, as
 * long as the threshold for a stall. */
struct stalled_process {
    uint32_t stream;
    uint32_t pid;
    int rank;
    bool takes_steps; /* it is a main process, and no launcher */
    bool is_launcher;
    bool was_suspended; /* in the window */
    enum end_state state;
    int code;
    int signal;
    double last_seen;
    double unsampled_cpu_s; /* in the window, of threads that have no samples */
    double io_bytes;        /* in the window */
    uint64_t gpu_waits;     /* that ended in the window */
    struct collective collective;
    int64_t step;
};

struct stalled_thread {
    uint32_t process; /* an index */
    uint32_t id;
    struct sample last;
    double first_seen;
    double last_seen; /* 0 if it has no samples */
    double last_ran;
    char error[48]; /* the type of the exception that ended it, which was raised in `last` */
    /* These are of the window. */
    double seen_s;
    double cpu_s;
    bool changes_step;
};

struct stall {
    double window_s; /* 0 if there is no stall */
    double end;
    double since; /* the end of the last step, or 0 if none has ended */
    double usual_step_s;
    uint32_t loop; /* the node of that step's loop */
    ARRAY(struct stalled_process) processes;
    ARRAY(struct stalled_thread) threads;
    struct sample_sums sums; /* of the window; a key's `process` is the index of its thread */
};

static inline void stall_free(struct stall *stall) {
    free(stall->processes.items);
    free(stall->threads.items);
    sample_sums_free(&stall->sums);
}

/* Choosing a run's directory, and deciding whether a recorder may write to it.
 *
 * Ownership: the caller frees the buffers. Threading: no state.
 * Failure: LAP_ERROR_EXISTS if it holds another run, LAP_ERROR_RECORDER if it cannot be made.
 */
#ifndef LAPTIME_RECORDER_RUN_DIRECTORY_H
#define LAPTIME_RECORDER_RUN_DIRECTORY_H

#include "base/buffer.h"
#include "laptime.h"

#define RUNS_DIRECTORY "laptime-runs"

struct directory_request {
    const char *path; /* or NULL, for one named after the program */
    const char *program;
    const char *job_id;
    bool overwrite;
    bool may_number; /* a default name that is taken, even if it has a job id */
};

/* Appends the id that SLURM or torchrun gives the job, if any. */
void add_job_id_from_environment(struct buffer *out);

/* `result` gets the directory's path, or the cause of the failure. */
lap_error claim_directory(const struct directory_request *request, struct buffer *result);

/* But for those of a recorder of that job that is alive. The id may be empty. */
void remove_segments(const char *directory, const char *job_id);

#endif

/* Chooses a run's directory, and decides whether a recorder may write to it.
 *
 * The default for a launch is <script>-<id>.lap, with a number added if that is taken. If a job
 * has to move to DIR/run-N.lap, the report of DIR says so.
 *
 * Ownership: the caller frees the buffers. Threading: no state.
 * Failure: LAP_ERROR_EXISTS if it holds another run, LAP_ERROR_RECORDER if it cannot be made.
 */
#pragma once

#include "collect/recorder/launch.h"
#include "laptime.h"

#define RUNS_DIRECTORY "laptime-runs"

struct directory_request {
    const char *path; /* or NULL, for one named after the program */
    const char *program;
    const struct launch *launch;
    bool overwrite;
};

/* `result` gets the directory's path, or the cause of the failure. If `path` holds another run and
 * the launch is managed, a new directory is made inside it. */
lap_error claim_directory(const struct directory_request *request, struct buffer *result);

/* Call this once the first segment exists, which then shows other recorders whose run it is. */
void release_claim(const char *directory);

/* Removes a run's segments, except those of running recorders of `launch`, which may be NULL. */
void remove_segments(const char *directory, const struct launch *launch);

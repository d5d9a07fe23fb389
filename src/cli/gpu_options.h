/* --gpu, --gpu-steps and --torch-steps: checking them, and passing them to the job.
 *
 * Ownership: the strings are borrowed. Threading: main thread. Failure: false, with the cause.
 */
#ifndef LAPTIME_CLI_GPU_OPTIONS_H
#define LAPTIME_CLI_GPU_OPTIONS_H

#include "base/buffer.h"

/* Each is NULL if it was not given. */
struct gpu_options {
    const char *mode;
    const char *steps;
    const char *torch_steps;
    const char *loop;
};

bool check_gpu_options(const struct gpu_options *options, struct buffer *error);

/* In the job's process. `libraries` is the agent's directory, or NULL. */
void set_gpu_variables(const struct gpu_options *options, const char *run, const char *libraries,
                       bool takes_ranges);

#endif

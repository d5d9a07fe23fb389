/* The variables that bring laptime's agent into a job that does not import it. A Python that has
 * laptime installed needs none of them, since it reads laptime.pth.
 *
 * Ownership: the process's environment. Threading: in the job, before its exec.
 * Failure: where the agent is not found, nothing is set.
 */
#ifndef LAPTIME_CLI_INJECTION_H
#define LAPTIME_CLI_INJECTION_H

#include <limits.h>
#include <stdbool.h>

bool find_agents_directory(char directory[PATH_MAX]);

/* Uses PYTHONPATH, but only where no launch script could be misled by that. `arguments` are those
 * of the command if it is an interpreter, and else NULL. */
void inject_into_python(char *const *arguments);

/* Uses LD_PRELOAD. Only the agent's timers need it in every program. */
void inject_into_all(void);

#endif

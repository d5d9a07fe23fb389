/* Starting the job that a verb was given.
 *
 * Ownership: commands point into argv. Threading: main thread.
 * Failure: a command that cannot run prints the cause, and exits as a shell would.
 */
#ifndef LAPTIME_CLI_JOB_H
#define LAPTIME_CLI_JOB_H

#include "cli/record_options.h"

/* `words` lies within argv, after the verb, so there is room for one more in front. */
char **job_command(const char *verb, char **words, bool *is_python);
void check_program(const char *name);

/* A closed standard descriptor stays closed for the job, but none of ours may take its number. */
void reserve_standard_descriptors(void);

/* The job waits for the end of `gate`, so that the recording is open before it starts. */
pid_t start_job(char **command, const int gate[2], const struct record_plan *plan);
_Noreturn void become_job(char **command);

/* Written to the gate in place of a pid, if the job is not to start. */
enum { GATE_REFUSED = -2 };

/* Closes `gate`. Returns the recorder's pid once it has begun, 0 if it could not, or -1 if it is
 * taking too long. */
pid_t wait_at_gate(int gate);

/* In the recorder's process. NULL, with the cause printed, if it cannot begin. */
struct recorder *open_recorder_and_gate(const struct record_plan *plan, int gate);

#endif

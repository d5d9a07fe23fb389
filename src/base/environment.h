/* What the environment says about this process.
 *
 * Ownership: nothing is kept. Threading: as getenv. Failure: bad values give the fallback.
 */
#ifndef LAPTIME_BASE_ENVIRONMENT_H
#define LAPTIME_BASE_ENVIRONMENT_H

#include <stdbool.h>

enum { NO_RANK = -1 };

/* Reads 1/0, true/false, yes/no or on/off. Anything else gets a warning. */
bool environment_flag(const char *variable, bool fallback);

/* The rank that torchrun, MPI or SLURM gave this process, or NO_RANK. */
int environment_rank(void);

/* Tells apart the kinds of launcher that a rank may come from. 0 for none, as is the next. */
int environment_launcher(void);
int environment_world_size(void);

/* The width of the terminal at `descriptor`, or 0 if there is none. COLUMNS overrides it. */
int environment_columns(int descriptor);

/* How often torchrun has started the job again; -1 without torchrun. */
int environment_restart_count(void);

/* -1 unless it is a whole number. */
int environment_number(const char *variable);

#endif

/* Times a program that knows nothing of laptime: its steps, MPI calls and OpenMP regions.
 * liblaptime is loaded only into a process that has one of those, so shells and launchers stay as
 * they are.
 *
 * The step function may be in a library that Python or dlopen loads later. A step lasts until
 * the next call, or until MPI_Finalize or the exit, so the last one stays unfinished if the
 * process leaves by _exit. An ambiguous name has its candidates listed as the job starts. For
 * one that is not found, the report lists the most similar sampled functions, or says that it
 * was inlined if the debug information shows that.
 *
 * Ownership: static. Threading: call it once, as the agent is loaded.
 * Failure: a step function that is found but cannot be used gets a warning, and the job goes on.
 */
#pragma once

#include <stdbool.h>

void follow_program(bool is_python);

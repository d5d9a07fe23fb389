/* MuJoCo's contacts, constraints and solver iterations, as counters of the open step.
 *
 * They hold the engine's figures at the end of each step.
 *
 * Ownership: static. Threading: needs the GIL. Failure: a counter that cannot be read is left out.
 */
#pragma once

#include "job/cpython/extension.h"

/* Takes offsets within an mjData: of its time, or 0, and of the solver's array of iterations. */
void engine_counters_learn(size_t time_offset, size_t iterations_offset, size_t islands);

/* `address` is that of the object's mjData. */
void engine_counters_add(PyObject *data, const char *address);

/* Estimates the memory that an item of a container keeps alive. It runs none of the job's code.
 *
 * Ownership: see below. Threading: needs the GIL, and a build that has one. Failure: what cannot be
 * sized counts as a small object, and no exception remains.
 */
#pragma once

#include "job/cpython/extension.h"

/* Steals the reference to `item`, which may be NULL after an error. */
double bytes_kept_by(PyObject *item);

/* Estimates the memory that only a container's items keep alive. As in a garbage collector, an
 * object counts once every reference to it has been found among those items and their parts.
 *
 * It runs none of the job's code, and holds no references. So the collector must be off, and no
 * Python code may run, between the first call and the last.
 *
 * Ownership: free an item_sizer with free(). Threading: needs the GIL, and a build that has one.
 * Failure: what cannot be sized counts as a small object, and no exception remains.
 */
#pragma once

#include "job/cpython/extension.h"

struct item_sizer;

/* Returns NULL when memory runs out. */
struct item_sizer *item_sizer_create(void);

/* Returns what the item adds to those before it. The container holds that many references to it. */
double item_sizer_add(struct item_sizer *sizer, PyObject *item, Py_ssize_t references);

/* Returns true once it has seen so many objects that no more items should be added. */
bool item_sizer_is_full(const struct item_sizer *sizer);

/* What the hooks read of autograd's graphs. None of the job's code runs, and no node is kept alive.
 *
 * Ownership: one node's metadata is kept, for the whole process. Threading: needs the GIL, and no
 *   exception to be set. Failure: what cannot be read is taken to be absent.
 */
#pragma once

#include "job/cpython/extension.h"

/* Returns a new reference to the newest node among the tensors in the values, and updates `number`
 * to its sequence number. Returns NULL if none has a number above `number`. */
PyObject *newest_graph_node(PyObject *const *values, size_t count, long long *number);

/* Follows the graph of a model's output, in place of the one before. */
void follow_graph(PyObject *output);
bool is_followed_graph_alive(void);

bool prepare_graph_reading(void);

/* --layers: the time of each submodule, in the forward and the backward pass.
 *
 * A pass sums its layers' times, and adds them beneath its own section as it ends. Autograd runs
 * its nodes in the reverse of the order in which they were made. So a hook on the last node before
 * each submodule's start and end shows where the backward pass moves from one layer to another.
 *
 * A layer has one call for each pass. In the backward pass it gets the nodes that were made while
 * it ran, with any recomputation. Layers are left out while a loop's name is not yet known.
 *
 * Ownership: static. Threading: needs the GIL; one thread's pass is followed at a time.
 * Failure: a layer that cannot be followed stays in its caller's time. No exception is left set.
 */
#pragma once

#include "job/cpython/extension.h"

/* True while this thread's forward pass is followed. */
extern HIDDEN _Thread_local bool follows_layers;

bool layers_are_on(void);

/* Each takes the arguments of a module's __call__, and runs it with `call`. */
PyObject *call_model_by_layers(vectorcallfunc call, PyObject *function, PyObject *const *args,
                               size_t count, PyObject *keywords);
PyObject *call_layer(vectorcallfunc call, PyObject *function, PyObject *const *args, size_t count,
                     PyObject *keywords);

/* Call these inside the backward pass's section. */
void layers_begin_backward(void);
void layers_end_backward(void);

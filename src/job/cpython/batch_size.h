/* How many items a batch or a model's input holds. It reads only plain tensors, arrays and
 * containers, so it runs none of the job's code and never waits for a device.
 *
 * Ownership: nothing is kept. Threading: needs the GIL, and no exception to be set.
 * Failure: a size that cannot be read is 0. No exception is left set.
 */
#pragma once

#include "job/cpython/extension.h"

/* Where a batch may show its size, with the likeliest place first. */
enum size_place { FIRST_DIMENSION, SEQUENCE_LENGTH, SECOND_DIMENSION, SIZE_PLACES };

/* Counts the items of one pass over a loader. A zeroed counter counts nothing. */
struct batch_counter {
    const void *loader;
    Py_ssize_t batch_size; /* the loader's setting, or 0 */
    bool drops_last;
    /* The size is the `index`th value of its kind in the batch. */
    bool knows_place;
    enum size_place place;
    size_t index;
};

/* The counter counts nothing unless `loader` is a DataLoader that makes batches. */
struct batch_counter batch_counter_for(PyObject *loader);

/* Counts the batch's items for the open step. */
void count_batch(struct batch_counter *counter, PyObject *batch, bool is_for_training);

/* Returns true for a hooked loader's iterator, which counts its own items. Defined in batches.c. */
bool counts_its_batches(PyObject *iterator);

/* Returns the length of the first tensor or array among the inputs with two or more dimensions. */
uint64_t input_size(PyObject *const *inputs, size_t count);

/* Returns true for a tensor or parameter whose attributes can be read with no Python code running.
 */
bool is_plain_tensor(PyObject *object);

/* Steals the reference to `number`, which may be NULL. Returns 0 unless it is a positive integer.
 */
Py_ssize_t as_size(PyObject *number);

/* Reads facts about the job's set-up. It calls only C functions, so neither torch.compile nor a
 * tracer sees a frame of ours.
 *
 * Ownership: static. Threading: needs the GIL. Failure: a fact that cannot be read is left out, and
 * no exception remains.
 */
#pragma once

#include "job/cpython/extension.h"

/* Counts down to the next look at the clock. */
extern HIDDEN PER_THREAD_WITHOUT_GIL int calls_until_poll;

/* Grows each time that the facts are read again, about once a second. */
extern HIDDEN unsigned fact_round;

/* Grows at each look at the clock, about every 10 ms. */
extern HIDDEN uint64_t fact_polls;

void poll_facts(void);

/* Makes the next poll a round, for a recording that has just begun. */
void restart_facts(void);

/* Numbers, booleans and strings are noted as they are, and any other object as its type. Steals the
 * reference to `value`, which may be NULL after an error. */
void note_value(const char *name, PyObject *value, enum fact_scope scope);

/* Notes each attribute, from a NULL-terminated list, as a fact "PREFIX.ATTRIBUTE" of the loop. */
void note_attributes(const char *prefix, PyObject *object, const char *const *attributes);

/* torch_facts.c. own_attributes returns a new reference to the instance's dict, or NULL. Reading
 * that runs none of the job's code. */
PyObject *own_attributes(PyObject *object);
void note_loader_facts(PyObject *attributes);
void note_model_facts(PyObject *model, bool is_training, bool has_gradients);
/* Takes a model's arguments, as a vectorcall has them. */
void note_input_facts(PyObject *const *inputs, size_t count, PyObject *keywords);
PyObject *learn_autocast(PyObject *module, PyObject *args);

/* device_memory.c: reads torch's CUDA allocator, if that is due. learn_cuda takes the dictionaries
 * of torch._C and torch.cuda. */
void poll_device_memory(uint64_t now);
PyObject *learn_cuda(PyObject *module, PyObject *args);

/* buffers.c: from the first call during a recording, each new deque that has a maxlen is followed,
 * and each new lru_cache that has a maxsize. BUFFERS_FACT is noted whenever what they hold has
 * grown by a quarter, or `regardless`. A worker takes no steps to poll from, so it looks when a
 * cache is called or a deque is appended to. */
void follow_buffers(void);
void note_buffers(bool regardless);

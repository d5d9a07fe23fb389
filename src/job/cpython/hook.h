/* A callable that stands in for a framework's function, and adds no Python frame to the job.
 *
 * Ownership: a hook owns its target. Threading: needs the GIL.
 * Failure: only the target's own exceptions come out of a call.
 */
#pragma once

#include "job/cpython/step_watch.h"
#include "job/cpython/tasks.h"

typedef struct {
    PyObject_HEAD
    vectorcallfunc call;
    PyObject *target;
    PyObject *module; /* the module name that pickle should use; None for the target's */
    const lap_name *name;
    const lap_name *loop; /* of a compiled function: see struct launch */
    enum work work;
    bool ends_step;
    bool is_vector;   /* of an environment, which then says how many it steps */
    bool is_unlisted; /* its class and pickle give its target, and only instances get the hook */
    const lap_name *section; /* of a collective */
    Py_ssize_t group_at;     /* the place of a collective's process group among its arguments */
} Hook;

/* Creates a hook from the arguments (target, name, work=0, ends_step=False, module=None). */
PyObject *hook_new(PyObject *args, vectorcallfunc call);

/* Calls the target inside its section. */
PyObject *hook_call(PyObject *hook, PyObject *const *args, size_t count, PyObject *keywords);

/* Wrappers of found_begin and found_end that first switch to the running task. They preserve any
 * exception that is set. */
bool begin_found(const lap_name *name, enum work work);
void end_found(const lap_name *name, enum ending ending);
void note_first_found_step(void);

/* Set inside a model, a backward pass or a loader, so that nested ones are not timed. */
extern HIDDEN _Thread_local bool is_inside_torch_work;

/* environment_calls.c: set inside an environment's outermost step() or reset(). */
extern HIDDEN _Thread_local bool is_inside_environment;
extern HIDDEN _Thread_local uint64_t environment_steps; /* such calls so far */

/* torch_calls.c: whether a loop that began now would be an evaluation. */
bool looks_like_evaluation(void);
bool is_loader_worker(void);

/* Returns true if a caller's code goes on to a backward pass, outside any later loop. */
bool has_backward_ahead(void);

/* Notes that the running loops do not sum their losses, so has_backward_ahead leaves them out. */
void note_callers_train_each_batch(void);

/* collectives.c: call these inside a backward pass's section. They count and time the all-reduce
 * that DistributedDataParallel does in it. Call the second only if the first returns true. */
bool begin_gradient_reduction(PyObject *outputs);
void end_gradient_reduction(void);

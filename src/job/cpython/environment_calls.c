/* The methods of environments, in Gymnasium and the libraries that are like it. */
#include "job/cpython/evaluators.h"
#include "job/cpython/hook.h"

#include <frameobject.h>

_Thread_local bool is_inside_environment;
_Thread_local uint64_t environment_steps;

static PyObject *worker_codes; /* a list of the code that vector environments' workers run */
static PyObject *count_name;
static const lap_name *environment_name;

/* A worker's steps are parts of the vector's, and it idles between them, so it gets no loop. */
static bool is_called_by_worker(void) {
    PyFrameObject *frame = PyEval_GetFrame();
    PyCodeObject *code = frame ? PyFrame_GetCode(frame) : NULL;
    bool is_worker = false;
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(worker_codes); i++) {
        is_worker |= PyList_GET_ITEM(worker_codes, i) == (PyObject *)code;
    }
    Py_XDECREF(code);
    return is_worker;
}

static uint64_t calling_line(void) {
    PyFrameObject *frame = PyEval_GetFrame();
    PyCodeObject *code = frame ? PyFrame_GetCode(frame) : NULL;
    Py_XDECREF(code);
    return code ? (uintptr_t)code ^ (uint64_t)PyFrame_GetLineNumber(frame) << 48 : 0;
}

/* An evaluation begins with a reset or in another environment, so most steps need not look. */
static void describe_caller(struct environment_call *call) {
    static _Thread_local struct environment_call latest;
    if (latest.is_in_evaluator || !latest.takes_step || !call->takes_step ||
        call->environment != latest.environment) {
        latest = *call;
        latest.is_in_evaluator = is_called_by_evaluator();
        latest.site = calling_line();
    }
    call->is_in_evaluator = latest.is_in_evaluator;
    call->site = latest.site;
}

static uint64_t environments_in(const Hook *self, PyObject *environment) {
    PyObject *number = self->is_vector ? PyObject_GetAttr(environment, count_name) : NULL;
    Py_ssize_t count = number ? PyNumber_AsSsize_t(number, NULL) : 1;
    Py_XDECREF(number);
    drop_result(NULL);
    return (uint64_t)MAX_OF(count, 1);
}

static PyObject *call_environment(PyObject *hook, PyObject *const *args, size_t count,
                                  PyObject *keywords) {
    const Hook *self = (Hook *)hook;
    if (is_inside_environment || PyVectorcall_NARGS(count) == 0) {
        /* Each wrapper's step() is a part of the outermost one's section. */
        return self->name == environment_name
                   ? PyObject_Vectorcall(self->target, args, count, keywords)
                   : hook_call(hook, args, count, keywords);
    }
    bool is_in_worker = is_called_by_worker();
    struct environment_call call = {self->name, args[0],
                                    .takes_step = self->ends_step && !is_in_worker};
    if (!is_in_worker) {
        describe_caller(&call);
    }
    if (call.takes_step) {
        note_first_found_step();
    }
    follow_task();
    probe.environment_begin(&call);
    note_step_changed();
    is_inside_environment = true;
    environment_steps++;
    PyObject *result = PyObject_Vectorcall(self->target, args, count, keywords);
    is_inside_environment = false;
    uint64_t items = result && call.takes_step ? environments_in(self, args[0]) : 0;
    follow_task();
    probe.environment_end(&call, items);
    note_step_changed();
    return result;
}

static PyObject *environment_hook(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *target;
    PyObject *name;
    int takes_step;
    int is_vector;
    PyObject *own = PyArg_ParseTuple(args, "OOpp", &target, &name, &takes_step, &is_vector)
                        ? Py_BuildValue("OOii", target, name, WORK_NONE, takes_step)
                        : NULL;
    Hook *hook = own ? (Hook *)hook_new(own, call_environment) : NULL;
    if (hook) {
        hook->is_vector = is_vector;
        hook->is_unlisted = true;
    }
    Py_XDECREF(own);
    return (PyObject *)hook;
}

bool add_environment_call_api(PyObject *module) {
    static PyMethodDef functions[] = {{"environment_hook", environment_hook, METH_VARARGS, NULL},
                                      {0}};
    environment_name = probe.name_intern("environment", strlen("environment"));
    return (worker_codes = PyList_New(0)) &&
           PyModule_AddObjectRef(module, "worker_codes", worker_codes) == 0 &&
           (count_name = PyUnicode_InternFromString("num_envs")) &&
           PyModule_AddFunctions(module, functions) == 0;
}

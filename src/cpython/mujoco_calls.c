/* MuJoCo's stepping functions, with the engine's own timers beneath them. */
#include "cpython/hook.h"

enum { MOST_PHASES = 32, DEEPEST_PHASE = 4 };

struct phase {
    size_t offset; /* of its cumulative seconds, in an mjData */
    size_t depth;
    const lap_name *path[DEEPEST_PHASE];
};

static struct {
    PyTypeObject *data_type;
    PyObject *describe; /* until it has been called, on the first MjData */
    PyObject *address_name;
    PyObject *time_name;
    size_t phase_count;
    struct phase phases[MOST_PHASES]; /* parents first */
} engine;

static bool learn_phase(PyObject *item, struct phase *phase) {
    Py_ssize_t offset;
    PyObject *path;
    if (!PyArg_ParseTuple(item, "nO!", &offset, &PyTuple_Type, &path)) {
        return false;
    }
    *phase =
        (struct phase){(size_t)offset, MIN_OF((size_t)PyTuple_GET_SIZE(path), DEEPEST_PHASE), {0}};
    for (size_t i = 0; i < phase->depth; i++) {
        if (!(phase->path[i] = name_of(PyTuple_GET_ITEM(path, (Py_ssize_t)i)))) {
            return false;
        }
    }
    return phase->depth > 0;
}

static void learn_phases(PyObject *data) {
    PyObject *describe = engine.describe;
    engine.describe = NULL;
    PyObject *list = PyObject_CallOneArg(describe, data);
    Py_ssize_t count = list && PyList_Check(list) ? MIN_OF(PyList_GET_SIZE(list), MOST_PHASES) : 0;
    for (Py_ssize_t i = 0; i < count && learn_phase(PyList_GET_ITEM(list, i), &engine.phases[i]);
         i++) {
        engine.phase_count = (size_t)i + 1;
    }
    PyErr_Clear();
    Py_XDECREF(list);
    Py_DECREF(describe);
}

/* NULL if the call is about to fail for its arguments. */
static PyObject *data_among(PyObject *const *args, size_t count, PyObject *keywords) {
    Py_ssize_t all = PyVectorcall_NARGS(count) + (keywords ? PyTuple_GET_SIZE(keywords) : 0);
    for (Py_ssize_t i = all; i-- > 0;) {
        if (PyObject_TypeCheck(args[i], engine.data_type)) {
            return args[i];
        }
    }
    return NULL;
}

static const char *address_of(PyObject *data) {
    PyObject *number = PyObject_GetAttr(data, engine.address_name);
    const char *address = number ? PyLong_AsVoidPtr(number) : NULL;
    Py_XDECREF(number);
    if (!address) {
        PyErr_Clear();
    }
    return address;
}

static double time_of(PyObject *data) {
    PyObject *number = PyObject_GetAttr(data, engine.time_name);
    double seconds = number && PyFloat_Check(number) ? PyFloat_AS_DOUBLE(number) : 0;
    if (!number) {
        PyErr_Clear();
    }
    Py_XDECREF(number);
    return seconds;
}

static double timer_of(const char *address, size_t phase) {
    double seconds;
    memcpy(&seconds, address + engine.phases[phase].offset, sizeof seconds);
    return seconds;
}

/* An unstable simulation resets itself, timers and all, in the middle of a call. */
static void add_phases(const char *address, const double *before, size_t count, bool was_reset) {
    for (size_t i = 0; i < count; i++) {
        was_reset |= timer_of(address, i) < before[i];
    }
    for (size_t i = 0; i < count; i++) {
        double seconds = timer_of(address, i) - (was_reset ? 0 : before[i]);
        if (seconds > 0) {
            probe.duration_add(engine.phases[i].path, engine.phases[i].depth, seconds);
        }
    }
}

static PyObject *call_engine(PyObject *hook, PyObject *const *args, size_t count,
                             PyObject *keywords) {
    const Hook *self = (Hook *)hook;
    PyObject *data = data_among(args, count, keywords);
    if (!data) {
        return PyObject_Vectorcall(self->target, args, count, keywords);
    }
    if (UNLIKELY(engine.describe)) {
        learn_phases(data);
    }
    bool is_timed = begin_found(self->name, self->work);
    const char *address = is_timed ? address_of(data) : NULL;
    size_t phases = address ? engine.phase_count : 0;
    double before[MOST_PHASES];
    for (size_t i = 0; i < phases; i++) {
        before[i] = timer_of(address, i);
    }
    double time_before = time_of(data);
    PyObject *result = PyObject_Vectorcall(self->target, args, count, keywords);
    double simulated_s = result ? time_of(data) - time_before : 0;
    if (is_timed) {
        follow_task();
        add_phases(address, before, phases, simulated_s < 0);
        end_found(self->name, END_COUNTED);
    }
    if (result && self->ends_step) {
        probe.found_advance(simulated_s);
        note_step_changed();
    }
    return result;
}

static PyObject *learn_mujoco(PyObject *Py_UNUSED(module), PyObject *args) {
    if (!PyArg_ParseTuple(args, "O!O", &PyType_Type, &engine.data_type, &engine.describe)) {
        return NULL;
    }
    Py_INCREF(engine.data_type);
    Py_INCREF(engine.describe);
    Py_RETURN_NONE;
}

static PyObject *engine_hook(PyObject *Py_UNUSED(module), PyObject *args) {
    if (!engine.data_type) {
        PyErr_SetString(PyExc_RuntimeError, "learn_mujoco() comes first");
        return NULL;
    }
    return hook_new(args, call_engine);
}

bool add_mujoco_call_api(PyObject *module) {
    static PyMethodDef functions[] = {{"learn_mujoco", learn_mujoco, METH_VARARGS, NULL},
                                      {"engine_hook", engine_hook, METH_VARARGS, NULL},
                                      {0}};
    return (engine.address_name = PyUnicode_InternFromString("_address")) &&
           (engine.time_name = PyUnicode_InternFromString("time")) &&
           PyModule_AddFunctions(module, functions) == 0;
}

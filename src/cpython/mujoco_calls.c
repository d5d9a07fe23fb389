/* MuJoCo's stepping functions, with the engine's own timers beneath them. */
#include "cpython/hook.h"

static struct {
    PyTypeObject *data_type;
    PyObject *describe; /* until it has been called, on the first MjData */
    PyObject *address_name;
    PyObject *time_name;
    /* In an mjData. That of the time is trusted once it has been seen to hold it. */
    size_t time_offset;
    bool trusts_time_offset;
    size_t timer_offsets[MOST_DURATIONS];
    size_t phase_count;
    struct duration phases[MOST_DURATIONS];
    /* Asking an MjData for a field costs more than all the rest. */
    PyObject *latest; /* a weak reference */
    const char *latest_address;
} engine;

static bool learn_phase(PyObject *item, size_t index) {
    Py_ssize_t offset;
    Py_ssize_t parent;
    PyObject *name;
    if (!PyArg_ParseTuple(item, "nnO", &offset, &parent, &name)) {
        return false;
    }
    engine.timer_offsets[index] = (size_t)offset;
    engine.phases[index] = (struct duration){name_of(name), (size_t)parent, 0};
    return engine.phases[index].name != NULL;
}

static void learn_phases(PyObject *data) {
    PyObject *describe = engine.describe;
    engine.describe = NULL;
    PyObject *layout = PyObject_CallOneArg(describe, data);
    PyObject *list = NULL;
    Py_ssize_t time_offset = 0;
    bool is_known = layout && PyTuple_Check(layout) &&
                    PyArg_ParseTuple(layout, "nO!", &time_offset, &PyList_Type, &list);
    Py_ssize_t count = is_known ? MIN_OF(PyList_GET_SIZE(list), MOST_DURATIONS) : 0;
    engine.time_offset = (size_t)time_offset;
    for (Py_ssize_t i = 0; i < count && learn_phase(PyList_GET_ITEM(list, i), (size_t)i); i++) {
        engine.phase_count = (size_t)i + 1;
    }
    put_off_interrupt();
    PyErr_Clear();
    Py_XDECREF(layout);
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
    /* A weak reference forgets its object before that is freed. */
    if (LIKELY(engine.latest && ((PyWeakReference *)engine.latest)->wr_object == data)) {
        return engine.latest_address;
    }
    PyObject *number = PyObject_GetAttr(data, engine.address_name);
    const char *address = number ? PyLong_AsVoidPtr(number) : NULL;
    Py_XDECREF(number);
    Py_XSETREF(engine.latest, address ? PyWeakref_NewRef(data, NULL) : NULL);
    engine.latest_address = address;
    PyErr_Clear();
    return address;
}

static double double_at(const char *address, size_t offset) {
    double value;
    memcpy(&value, address + offset, sizeof value);
    return value;
}

static double time_of(PyObject *data, const char *address) {
    if (LIKELY(address && engine.trusts_time_offset)) {
        return double_at(address, engine.time_offset);
    }
    PyObject *number = PyObject_GetAttr(data, engine.time_name);
    double seconds = number && PyFloat_Check(number) ? PyFloat_AS_DOUBLE(number) : 0;
    Py_XDECREF(number);
    PyErr_Clear();
    engine.trusts_time_offset = address && engine.time_offset && seconds > 0 &&
                                double_at(address, engine.time_offset) == seconds;
    return seconds;
}

/* An unstable simulation resets itself, timers and all, in the middle of a call. */
static void add_phases(const char *address, const double *before, size_t count, bool was_reset) {
    for (size_t i = 0; i < count; i++) {
        was_reset |= double_at(address, engine.timer_offsets[i]) < before[i];
    }
    for (size_t i = 0; i < count; i++) {
        engine.phases[i].seconds =
            double_at(address, engine.timer_offsets[i]) - (was_reset ? 0 : before[i]);
    }
    probe.durations_add(engine.phases, count);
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
    const char *address = address_of(data);
    size_t phases = address && is_timed ? engine.phase_count : 0;
    double before[MOST_DURATIONS];
    for (size_t i = 0; i < phases; i++) {
        before[i] = double_at(address, engine.timer_offsets[i]);
    }
    double time_before = time_of(data, address);
    PyObject *result = PyObject_Vectorcall(self->target, args, count, keywords);
    double simulated_s = result ? time_of(data, address) - time_before : 0;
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

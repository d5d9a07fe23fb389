#include "job/cpython/facts.h"

#include "base/ticks.h"

enum { POLL_NS = 10 * NS_PER_MS, ROUND_NS = NS_PER_S, MAX_CALLS_PER_POLL = 512 };

PER_THREAD_WITHOUT_GIL int calls_until_poll;
unsigned fact_round;
uint64_t fact_polls;

static struct {
    PyObject *watched; /* a list of (name, function, arguments...) */
    int calls_per_poll;
    uint64_t polled_at;
    uint64_t round_due;
} polling;

static PyObject *text_of(PyObject *value) {
    if (PyBool_Check(value) || value == Py_None) {
        return PyUnicode_FromString(value == Py_None   ? "none"
                                    : value == Py_True ? "true"
                                                       : "false");
    }
    const char *type = Py_TYPE(value)->tp_name;
    bool is_plain = PyLong_CheckExact(value) || PyFloat_CheckExact(value) ||
                    PyUnicode_CheckExact(value) || strcmp(type, "torch.dtype") == 0;
    return is_plain ? PyObject_Str(value) : PyUnicode_FromString(type);
}

void note_value(const char *name, PyObject *value, enum fact_scope scope) {
    PyObject *text = value ? text_of(value) : NULL;
    const char *bytes = text ? PyUnicode_AsUTF8(text) : NULL;
    if (bytes) {
        probe.fact_note(name, bytes, scope);
    }
    Py_XDECREF(text);
    Py_XDECREF(value);
    PyErr_Clear();
}

void note_attributes(const char *prefix, PyObject *object, const char *const *attributes) {
    for (; object && *attributes; attributes++) {
        char name[64];
        (void)snprintf(name, sizeof name, "%s.%s", prefix, *attributes);
        note_value(name,
                   PyDict_Check(object) ? Py_XNewRef(PyDict_GetItemString(object, *attributes))
                                        : PyObject_GetAttrString(object, *attributes),
                   FACT_OF_LOOP);
    }
    PyErr_Clear();
}

static void read_watched(void) {
    /* Untracking an address that was never tracked does nothing, but says whether tracing is on. */
    note_value("python.tracemalloc", PyBool_FromLong(PyTraceMalloc_Untrack(0, 0) != -2),
               FACT_OF_PROCESS);
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(polling.watched); i++) {
        PyObject *entry = PyList_GET_ITEM(polling.watched, i);
        PyObject **items = PySequence_Fast_ITEMS(entry);
        note_value(
            PyUnicode_AsUTF8(items[0]),
            PyObject_Vectorcall(items[1], items + 2, (size_t)PyTuple_GET_SIZE(entry) - 2, NULL),
            FACT_OF_PROCESS);
    }
}

/* Reading the clock at every step would show in a fast loop, so the calls in between are counted.
 */
void poll_facts(void) {
    if (!probe.facts_are_wanted()) {
        calls_until_poll = 16;
        return;
    }
    /* Only the thread that takes the steps matters, and an exception must be left alone. */
    if (!probe.inside_a_step() || PyErr_Occurred()) {
        calls_until_poll = 0;
        return;
    }
    TAKE_TURN();
    uint64_t now = ticks_reference_ns();
    uint64_t elapsed = polling.polled_at ? now - polling.polled_at : 0;
    uint64_t fitting = (uint64_t)polling.calls_per_poll * POLL_NS / MAX_OF(elapsed, 1);
    polling.calls_per_poll =
        (int)MIN_OF(MIN_OF(fitting, 2 * (uint64_t)polling.calls_per_poll) + 1, MAX_CALLS_PER_POLL);
    calls_until_poll = polling.calls_per_poll - 1;
    polling.polled_at = now;
    fact_polls++;
    probe.denormals_check(elapsed);
    poll_device_memory(now);
    if (now >= polling.round_due) {
        /* The second round comes early, since a first step often finishes the set-up. */
        polling.round_due = now + (fact_round++ == 0 ? ROUND_NS / 10 : ROUND_NS);
        read_watched();
        note_buffers(false);
        probe.gpu_follow_waits();
    }
}

void restart_facts(void) {
    TAKE_TURN();
    polling.round_due = polling.polled_at = 0;
    calls_until_poll = 0;
    follow_buffers();
}

static PyObject *watch_fact(PyObject *Py_UNUSED(module), PyObject *args) {
    TAKE_TURN();
    if (PyTuple_GET_SIZE(args) < 2 || !PyUnicode_Check(PyTuple_GET_ITEM(args, 0)) ||
        !PyUnicode_AsUTF8(PyTuple_GET_ITEM(args, 0))) {
        PyErr_SetString(PyExc_TypeError, "watch_fact() takes a name and a function");
        return NULL;
    }
    /* A library may have replaced the function with Python code, which must not run in a poll. */
    bool is_native = PyCFunction_Check(PyTuple_GET_ITEM(args, 1));
    return is_native && PyList_Append(polling.watched, args) < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *note_fact(PyObject *Py_UNUSED(module), PyObject *args) {
    const char *name;
    PyObject *value;
    int is_event = false;
    if (!PyArg_ParseTuple(args, "sO|p", &name, &value, &is_event)) {
        return NULL;
    }
    note_value(name, Py_NewRef(value), is_event ? FACT_OF_EVENT : FACT_OF_PROCESS);
    Py_RETURN_NONE;
}

static PyObject *wants_facts(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing)) {
    return PyBool_FromLong(probe.facts_are_wanted());
}

static PyObject *note_last_buffers(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing)) {
    note_buffers(true);
    Py_RETURN_NONE;
}

bool add_fact_api(PyObject *module) {
    static PyMethodDef functions[] = {{"watch_fact", watch_fact, METH_VARARGS, NULL},
                                      {"note_fact", note_fact, METH_VARARGS, NULL},
                                      {"wants_facts", wants_facts, METH_NOARGS, NULL},
                                      {"note_buffers", note_last_buffers, METH_NOARGS, NULL},
                                      {0}};
    follow_buffers();
    return (polling.watched = PyList_New(0)) && PyModule_AddFunctions(module, functions) == 0;
}

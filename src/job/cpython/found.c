/* job/autoloop/found.h, for the integrations that are written in Python. */
#include "job/cpython/hook.h"

#include "job/cpython/evaluators.h"

/* A framework's feed, which stays open until the object is freed. */
typedef struct {
    PyObject_HEAD
    struct feed feed;
} Feed;

static _Thread_local bool is_thread_watched;

/* After a fork, and at exit, one thread clears the states of all the others. */
static void end_steps_of_thread(PyObject *capsule) {
    if (PyCapsule_GetPointer(capsule, NULL) == &is_thread_watched && Py_IsInitialized()) {
        probe.found_end_steps(AT_EXIT);
    }
}

/* join() returns once a thread's Python state is cleared, and the process may exit before the
 * thread itself does. So its last step ends with that state. */
static void watch_thread(void) {
    is_thread_watched = true;
    PyObject *state = PyThreadState_GetDict();
    PyObject *capsule = state ? PyCapsule_New(&is_thread_watched, NULL, end_steps_of_thread) : NULL;
    if (!capsule || PyDict_SetItemString(state, "laptime", capsule) != 0) {
        PyErr_Clear();
    }
    Py_XDECREF(capsule);
}

void note_first_found_step(void) {
    if (UNLIKELY(!is_thread_watched)) {
        watch_thread();
    }
    if (!note_step_begins() && !defer_interrupt()) {
        PyErr_WriteUnraisable(NULL);
    }
}

bool begin_found(const lap_name *name, enum work work) {
    if (work != WORK_NONE) {
        note_first_found_step();
    }
    follow_task();
    bool has_begun = probe.found_begin(name, work);
    note_step_changed();
    return has_begun;
}

void end_found(const lap_name *name, enum ending ending) {
    follow_task();
    probe.found_end(name, ending);
}

static PyObject *feed_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    PyObject *text;
    long long start = NO_STEP;
    int guesses_eval = false;
    if (!PyArg_ParseTuple(args, "O|Lp", &text, &start, &guesses_eval)) {
        return NULL;
    }
    const lap_name *name = text == Py_None ? NULL : name_of(text);
    Feed *self = name || text == Py_None ? (Feed *)type->tp_alloc(type, 0) : NULL;
    if (self) {
        note_first_found_step();
        self->feed = (struct feed){
            .is_framework = true, .guesses_eval = guesses_eval, .name = name, .start = start};
        probe.feed_open(&self->feed);
        follow_task();
        probe.feed_prepare(&self->feed);
    }
    return (PyObject *)self;
}

static PyObject *call_with_feed(const Feed *self, void (*callback)(const struct feed *feed)) {
    follow_task();
    callback(&self->feed);
    note_step_changed();
    Py_RETURN_NONE;
}

static PyObject *feed_ask_method(Feed *self, PyObject *Py_UNUSED(nothing)) {
    return call_with_feed(self, probe.feed_ask);
}

static PyObject *feed_confirm_method(Feed *self, PyObject *Py_UNUSED(nothing)) {
    return call_with_feed(self, probe.feed_confirm);
}

static PyObject *feed_end_step(Feed *self, PyObject *Py_UNUSED(nothing)) {
    return call_with_feed(self, probe.feed_missed);
}

static void feed_dealloc(Feed *self) {
    follow_task();
    probe.feed_close(&self->feed);
    note_step_changed();
    Py_TYPE(self)->tp_free(self);
}

static PyMethodDef feed_methods[] = {
    {"ask", METHOD(feed_ask_method), METH_NOARGS, NULL},
    {"confirm", METHOD(feed_confirm_method), METH_NOARGS, NULL},
    {"end_step", METHOD(feed_end_step), METH_NOARGS, NULL},
    {0},
};

static PyTypeObject feed_type = {
    .ob_base = STATIC_TYPE_HEAD,
    .tp_name = "laptime._core.Feed",
    .tp_basicsize = sizeof(Feed),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = feed_new,
    .tp_dealloc = (destructor)feed_dealloc,
    .tp_methods = feed_methods,
};

static PyObject *begin(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *text;
    int work = WORK_NONE;
    const lap_name *name = PyArg_ParseTuple(args, "O|i", &text, &work) ? name_of(text) : NULL;
    return name ? PyBool_FromLong(begin_found(name, work)) : NULL;
}

static PyObject *end(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *text;
    int counts = true;
    const lap_name *name = PyArg_ParseTuple(args, "O|p", &text, &counts) ? name_of(text) : NULL;
    if (!name) {
        return NULL;
    }
    end_found(name, counts ? END_COUNTED : END_DISCARDED);
    Py_RETURN_NONE;
}

static PyObject *note_update(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing)) {
    probe.found_update();
    note_step_changed();
    Py_RETURN_NONE;
}

static PyObject *note_optimizer(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing)) {
    probe.found_note_optimizer();
    Py_RETURN_NONE;
}

static PyObject *note_new_optimizer(PyObject *module, PyObject *nothing) {
    note_callers_train();
    return note_optimizer(module, nothing);
}

static PyObject *end_steps(PyObject *Py_UNUSED(module), PyObject *at_exit) {
    follow_task();
    probe.found_end_steps(at_exit == Py_True ? AT_EXIT : AT_EPOCH_END);
    note_step_changed();
    Py_RETURN_NONE;
}

static PyObject *end_recorded_steps(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing)) {
    follow_task();
    probe.found_end_steps(AT_RECORDING_END);
    note_step_changed();
    Py_RETURN_NONE;
}

/* A framework knows its own batches best, so they take the place of what a loader or a model saw.
 */
static PyObject *count_items(PyObject *module, PyObject *number) {
    unsigned long long count = PyLong_AsUnsignedLongLong(number);
    if (PyErr_Occurred()) {
        return NULL;
    }
    follow_task();
    probe.items_add((struct items){module, count, .are_for_training = true, .are_exact = true});
    Py_RETURN_NONE;
}

static PyObject *begin_batch(PyObject *Py_UNUSED(module), PyObject *text) {
    const lap_name *name = name_of(text);
    if (!name) {
        return NULL;
    }
    note_first_found_step();
    follow_task();
    bool has_begun = probe.found_begin_batch(name);
    note_step_changed();
    return PyBool_FromLong(has_begun);
}

static PyObject *end_batch(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *text;
    unsigned long long items;
    double simulated_s;
    const lap_name *name =
        PyArg_ParseTuple(args, "OKd", &text, &items, &simulated_s) ? name_of(text) : NULL;
    if (!name) {
        return NULL;
    }
    follow_task();
    probe.found_end_batch(name, items, simulated_s);
    Py_RETURN_NONE;
}

static PyObject *group_batches(PyObject *Py_UNUSED(module), PyObject *args) {
    int groups;
    long long start = NO_STEP;
    if (!PyArg_ParseTuple(args, "p|L", &groups, &start)) {
        return NULL;
    }
    probe.feeds_group_batches(groups, start);
    Py_RETURN_NONE;
}

static PyObject *finish_step(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing)) {
    probe.feeds_finish_step();
    Py_RETURN_NONE;
}

bool add_found_api(PyObject *module) {
    static PyMethodDef functions[] = {
        {"found_begin", begin, METH_VARARGS, NULL},
        {"found_end", end, METH_VARARGS, NULL},
        {"found_update", note_update, METH_NOARGS, NULL},
        {"found_optimizer", note_optimizer, METH_NOARGS, NULL},
        {"found_new_optimizer", note_new_optimizer, METH_NOARGS, NULL},
        {"end_found_steps", end_steps, METH_O, NULL},
        {"end_recorded_steps", end_recorded_steps, METH_NOARGS, NULL},
        {"found_items", count_items, METH_O, NULL},
        {"begin_batch", begin_batch, METH_O, NULL},
        {"end_batch", end_batch, METH_VARARGS, NULL},
        {"group_batches", group_batches, METH_VARARGS, NULL},
        {"finish_step", finish_step, METH_NOARGS, NULL},
        {0}};
    return PyModule_AddType(module, &feed_type) == 0 &&
           PyModule_AddFunctions(module, functions) == 0 &&
           PyModule_AddIntMacro(module, WORK_SIMULATES) == 0 &&
           PyModule_AddIntMacro(module, WORK_INFERS) == 0 &&
           PyModule_AddIntMacro(module, WORK_LEARNS) == 0 &&
           PyModule_AddIntMacro(module, WORK_UPDATES) == 0;
}

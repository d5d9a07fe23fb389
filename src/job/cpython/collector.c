/* Times garbage collection inside a step as the section [gc]. */
#include "job/cpython/tasks.h"

static const lap_name *gc_name;
/* One collection runs at a time. */
static PER_THREAD_WITHOUT_GIL enum { UNTIMED, TIMED, HELD_BACK, JOURNALLED } state;

static void begin_collection(void) {
    bool is_in_step = probe.inside_a_step();
    if (is_in_step) {
        follow_task();
    }
    state = probe.found_begin_collection(gc_name, is_in_step) ? JOURNALLED
            : !is_in_step                                     ? UNTIMED
            : probe.collection_hold_begin(gc_name)            ? HELD_BACK
                                                              : TIMED;
    if (state == TIMED) {
        probe.section_begin(gc_name, gc_name);
    }
}

static void end_collection(void) {
    if (state != UNTIMED) {
        follow_task();
        if (state == JOURNALLED) {
            probe.found_end(gc_name, END_COUNTED);
        } else if (state == TIMED || !probe.collection_hold_end()) {
            probe.section_abandon(gc_name, gc_name);
        }
    }
    state = UNTIMED;
}

static PyObject *gc_callback(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count) {
    bool starts = count > 0 && PyUnicode_Check(args[0]) &&
                  PyUnicode_CompareWithASCIIString(args[0], "start") == 0;
    (starts ? begin_collection : end_collection)();
    Py_RETURN_NONE;
}

bool add_gc_api(PyObject *module) {
    static PyMethodDef functions[] = {{"gc_callback", METHOD(gc_callback), METH_FASTCALL, NULL},
                                      {0}};
    gc_name = probe.name_intern(GC_NAME, strlen(GC_NAME));
    return PyModule_AddFunctions(module, functions) == 0;
}

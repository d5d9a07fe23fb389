/* Times garbage collection inside a step as the section [gc]. */
#include "cpython/tasks.h"

static const lap_name *gc_name;
static bool timing; /* one collection runs at a time */

static PyObject *gc_callback(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count) {
    bool starts = count > 0 && PyUnicode_Check(args[0]) &&
                  PyUnicode_CompareWithASCIIString(args[0], "start") == 0;
    if (starts) {
        timing = probe.inside_a_step();
    }
    if (timing) {
        follow_task();
        (starts ? probe.section_begin : probe.section_abandon)(gc_name, &timing);
        timing = starts;
    }
    Py_RETURN_NONE;
}

bool add_gc_api(PyObject *module) {
    static PyMethodDef functions[] = {{"gc_callback", METHOD(gc_callback), METH_FASTCALL, NULL},
                                      {0}};
    gc_name = probe.name_intern(GC_NAME, strlen(GC_NAME));
    return PyModule_AddFunctions(module, functions) == 0;
}

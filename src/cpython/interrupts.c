/* A signal handler of the job's may raise while laptime's own Python code runs, in a place that
 * cannot fail. */
#include "cpython/extension.h"

static int raise_again(void *exception) {
    PyErr_SetObject((PyObject *)Py_TYPE(exception), exception);
    Py_DECREF(exception);
    return -1;
}

bool put_off_interrupt(void) {
    if (!PyErr_Occurred() || PyErr_ExceptionMatches(PyExc_Exception)) {
        return false;
    }
    PyObject *parts[3];
    PyErr_Fetch(&parts[0], &parts[1], &parts[2]);
    PyErr_NormalizeException(&parts[0], &parts[1], &parts[2]);
    Py_XDECREF(parts[0]);
    Py_XDECREF(parts[2]);
    if (Py_AddPendingCall(raise_again, parts[1]) != 0) {
        Py_DECREF(parts[1]);
    }
    return true;
}

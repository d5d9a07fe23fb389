/* --step-function, for a Python function.
 *
 * It uses the interpreter's hook for evaluating frames, which sees a call however the function is
 * reached, and changes none of the job's objects. Calls are slower while that hook is set, so it is
 * taken off inside the step function, where nearly all the time goes.
 *
 * A recursive call begins no step.
 */
#include "job/cpython/hook.h"

#if PY_VERSION_HEX < 0x030B0000
#include <frameobject.h>
typedef PyFrameObject frame_type;
#else
typedef struct _PyInterpreterFrame frame_type;
#endif
#if PY_VERSION_HEX >= 0x030B0000 && PY_VERSION_HEX < 0x030C0000
#include <internal/pycore_frame.h>
#endif

/* Under the hook each Python call takes C stack, so it is taken off for a deep recursion too. */
enum { MAX_HOOKED_DEPTH = 200 };

static struct {
    _Atomic(PyObject *) name; /* interned; NULL while no function is watched */
    PyObject *judge;
    const lap_name *loop;
    _PyFrameEvalFunction next;
    bool is_installed;
    unsigned long thread; /* the one that asked, which is usually the main thread */
    PyObject *accepted;   /* the latest code that the judge accepted */
} watch;

static _Thread_local int depth;
static _Thread_local bool is_inside;

static PyCodeObject *code_of(frame_type *frame) {
#if PY_VERSION_HEX < 0x030C0000
    return frame->f_code;
#else
    PyObject *code = PyUnstable_InterpreterFrame_GetCode(frame);
    Py_DECREF(code); /* the frame keeps it alive */
    return (PyCodeObject *)code;
#endif
}

/* A generator's or coroutine's frame is evaluated again each time that it goes on. */
static bool is_resumed(frame_type *frame) {
#if PY_VERSION_HEX < 0x030B0000
    return frame->f_lasti >= 0;
#elif PY_VERSION_HEX < 0x030C0000
    return _PyInterpreterFrame_LASTI(frame) >= 0;
#elif PY_VERSION_HEX < 0x030D0000
    return PyUnstable_InterpreterFrame_GetLasti(frame) >= 0;
#else
    return PyUnstable_InterpreterFrame_GetLasti(frame) > 0;
#endif
}

static bool is_step_function(PyCodeObject *code) {
    TAKE_TURN();
    if ((PyObject *)code == watch.accepted) {
        return true;
    }
    is_inside = true;
    PyObject *verdict = PyObject_CallOneArg(watch.judge, (PyObject *)code);
    is_inside = false;
    if (verdict == Py_True) {
        Py_XSETREF(watch.accepted, Py_NewRef(code));
    }
    drop_result(verdict);
    return (PyObject *)code == watch.accepted && watch.name;
}

static PyObject *evaluate(PyThreadState *state, frame_type *frame, int throws);

/* Sets `to` unless another tool, such as torch.compile, has put its own hook on top meanwhile. */
static bool replace_hook(_PyFrameEvalFunction from, _PyFrameEvalFunction to) {
    PyInterpreterState *interpreter = PyInterpreterState_Get();
    bool is_current = _PyInterpreterState_GetEvalFrameFunc(interpreter) == from;
    if (is_current) {
        _PyInterpreterState_SetEvalFrameFunc(interpreter, to);
    }
    return is_current;
}

static PyObject *evaluate_unhooked(PyThreadState *state, frame_type *frame, int throws) {
    TAKE_TURN();
    bool is_off = replace_hook(evaluate, watch.next);
    PyObject *result = OUT_OF_TURN(watch.next(state, frame, throws));
    if (is_off) {
        watch.is_installed = watch.name && replace_hook(watch.next, evaluate);
    }
    return result;
}

static PyObject *evaluate_step(PyThreadState *state, frame_type *frame) {
    note_first_found_step();
    follow_task();
    probe.step_function_enter(watch.loop, false);
    note_step_changed();
    is_inside = true;
    /* The hook is the whole interpreter's, so a pool's threads leave it on for each other. */
    PyObject *result = PyThread_get_thread_ident() == watch.thread
                           ? evaluate_unhooked(state, frame, 0)
                           : watch.next(state, frame, 0);
    is_inside = false;
    follow_task();
    probe.step_function_leave();
    return result;
}

static PyObject *evaluate(PyThreadState *state, frame_type *frame, int throws) {
    PyCodeObject *code = code_of(frame);
    if (UNLIKELY(code->co_name == watch.name) && !is_inside && !throws && !is_resumed(frame) &&
        is_step_function(code)) {
        return evaluate_step(state, frame);
    }
    if (UNLIKELY(depth >= MAX_HOOKED_DEPTH || !watch.name)) {
        return evaluate_unhooked(state, frame, throws);
    }
    depth++;
    PyObject *result = watch.next(state, frame, throws);
    depth--;
    return result;
}

static PyObject *watch_calls(PyObject *Py_UNUSED(module), PyObject *args) {
    TAKE_TURN();
    PyObject *name;
    PyObject *loop;
    PyObject *judge;
    if (!PyArg_ParseTuple(args, "UOO", &name, &loop, &judge) || !(watch.loop = name_of(loop))) {
        return NULL;
    }
    Py_INCREF(name);
    PyUnicode_InternInPlace(&name);
    Py_XDECREF(atomic_exchange(&watch.name, name));
    Py_XSETREF(watch.judge, Py_NewRef(judge));
    Py_CLEAR(watch.accepted);
    watch.thread = PyThread_get_thread_ident();
    if (!watch.is_installed) {
        watch.next = _PyInterpreterState_GetEvalFrameFunc(PyInterpreterState_Get());
        watch.is_installed = replace_hook(watch.next, evaluate);
    }
    Py_RETURN_NONE;
}

static PyObject *stop_watching(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing)) {
    TAKE_TURN();
    Py_XDECREF(atomic_exchange(&watch.name, NULL));
    watch.is_installed = watch.is_installed && !replace_hook(evaluate, watch.next);
    Py_RETURN_NONE;
}

bool add_step_function_api(PyObject *module) {
    static PyMethodDef functions[] = {{"watch_step_function", watch_calls, METH_VARARGS, NULL},
                                      {"forget_step_function", stop_watching, METH_NOARGS, NULL},
                                      {0}};
    return PyModule_AddFunctions(module, functions) == 0;
}

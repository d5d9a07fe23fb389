/* Up to Python 3.11, calls come through each thread's one profile function.
 *
 * A thread that C code started is noticed only when a built-in returns in another thread, so its
 * calls before that are missed.
 */
#include "job/cpython/calls.h"

#if PY_VERSION_HEX < 0x030C0000
#include <frameobject.h>

/* This is a global because a profile function's only context is an object, which sys.getprofile()
 * would show to the job. */
static struct counter *all_threads_counter;
static bool is_setting;

static int on_all_threads(PyObject *owner, PyFrameObject *frame, int event, PyObject *argument);

static void set_hook(PyThreadState *thread, Py_tracefunc hook, PyObject *owner) {
    is_setting = true;
    if (_PyEval_SetProfile(thread, hook, owner) != 0) {
        PyErr_Clear();
    }
    is_setting = false;
}

static bool hook_new_threads(void) {
    for (PyThreadState *thread = PyInterpreterState_ThreadHead(PyInterpreterState_Get()); thread;
         thread = PyThreadState_Next(thread)) {
        if (thread->c_profilefunc && thread->c_profilefunc != on_all_threads) {
            return false;
        }
        if (!thread->c_profilefunc) {
            set_hook(thread, on_all_threads, NULL);
        }
    }
    return true;
}

ALWAYS_INLINE void count_event(struct counter *counter, PyFrameObject *frame, int event,
                               PyObject *argument) {
    if (event == PyTrace_CALL || event == PyTrace_RETURN) {
        PyCodeObject *code = PyFrame_GetCode(frame);
        Py_DECREF(code); /* the running frame keeps it alive */
        if (event == PyTrace_CALL) {
            call_enter(counter, code, NULL, NULL);
        } else {
            call_leave(counter, code);
        }
    } else if (counter->counts_builtins && PyCFunction_Check(argument)) {
        call_key key = ((PyCFunctionObject *)argument)->m_ml;
        if (event == PyTrace_C_CALL) {
            call_enter(counter, key, argument, NULL);
        } else {
            call_leave(counter, key);
        }
    }
}

static int on_own_thread(PyObject *owner, PyFrameObject *frame, int event, PyObject *argument) {
    count_event(&((CallCounter *)owner)->counter, frame, event, argument);
    return 0;
}

static int on_all_threads(PyObject *Py_UNUSED(owner), PyFrameObject *frame, int event,
                          PyObject *argument) {
    struct counter *counter = all_threads_counter;
    if (UNLIKELY(!counter)) {
        return 0;
    }
    count_event(counter, frame, event, argument);
    /* A thread that was just started is first in the list, and has yet to get the GIL. */
    if (event == PyTrace_C_RETURN &&
        UNLIKELY(PyInterpreterState_ThreadHead(counter->interpreter)->c_profilefunc !=
                 on_all_threads) &&
        counter->is_counting && !hook_new_threads()) {
        counter_fail(counter, COUNTS_HOOK_TAKEN);
    }
    return 0;
}

static int audit(const char *event, PyObject *Py_UNUSED(arguments), void *Py_UNUSED(context)) {
    if (!is_setting && strcmp(event, "sys.setprofile") == 0) {
        const PyThreadState *thread = PyThreadState_Get();
        if (thread->c_profilefunc == on_own_thread) {
            counter_fail(&((CallCounter *)thread->c_profileobj)->counter, COUNTS_HOOK_TAKEN);
        } else if (thread->c_profilefunc == on_all_threads && all_threads_counter) {
            counter_fail(all_threads_counter, COUNTS_HOOK_TAKEN);
        }
    }
    return 0;
}

bool hooks_init(void) { return true; }

bool counter_hook(struct counter *counter, PyObject *owner) {
    static bool is_audited;
    is_audited = is_audited || PySys_AddAuditHook(audit, NULL) == 0;
    PyErr_Clear();
    PyThreadState *own = PyThreadState_Get();
    if (!owner) {
        all_threads_counter = counter;
        counter->interpreter = PyInterpreterState_Get();
        return hook_new_threads();
    }
    /* The job's own profiler takes precedence over --calls. */
    if (own->c_profilefunc == on_all_threads && all_threads_counter) {
        counter_fail(all_threads_counter, COUNTS_HOOK_TAKEN);
    } else if (own->c_profilefunc && own->c_profileobj != owner) {
        return false;
    }
    set_hook(own, on_own_thread, owner);
    counter->hooked_thread = own->id;
    return true;
}

void counter_unhook_own_thread(struct counter *counter, PyObject *owner) {
    PyThreadState *own = PyThreadState_Get();
    if (own->c_profilefunc == on_own_thread && own->c_profileobj == owner) {
        set_hook(own, NULL, NULL);
    } else if (counter->is_counting) {
        counter_fail(counter, COUNTS_HOOK_TAKEN);
    }
    counter->hooked_thread = counter->hooked_thread == own->id ? 0 : counter->hooked_thread;
    uint64_t now = counter_read_timer(counter);
    ARRAY_EACH (stack, counter->stacks) {
        while ((*stack)->thread == own_thread() && (*stack)->top > (*stack)->calls) {
            pop_call(*stack, now);
        }
    }
}

void counter_unhook(struct counter *counter, PyObject *owner) {
    PyThreadState *own = PyThreadState_Get();
    for (PyThreadState *thread = PyInterpreterState_ThreadHead(PyInterpreterState_Get()); thread;
         thread = PyThreadState_Next(thread)) {
        bool is_ours = thread->c_profilefunc == (owner ? on_own_thread : on_all_threads) &&
                       thread->c_profileobj == owner;
        /* Some profilers write to the thread state directly, which bypasses the audit hook. */
        bool was_ours =
            owner ? thread->id == counter->hooked_thread : thread == own || thread->c_profilefunc;
        if (is_ours) {
            set_hook(thread, NULL, NULL);
        } else if (was_ours && counter->is_counting) {
            counter_fail(counter, COUNTS_HOOK_TAKEN);
        }
    }
    all_threads_counter = owner ? all_threads_counter : NULL;
}
#endif

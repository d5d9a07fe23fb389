#include "job/cpython/evaluators.h"

#include <frameobject.h>

/* A list of the functions that are named as evaluations, but in which an optimizer was made. */
static PyObject *trainer_codes;

static bool has_word(const char *name, const char *const *words) {
    for (size_t length; *name; name += length + (name[length] == '_')) {
        length = strcspn(name, "_");
        for (const char *const *word = words; *word; word++) {
            if (strlen(*word) == length && memcmp(name, *word, length) == 0) {
                return true;
            }
        }
    }
    return false;
}

static bool is_evaluator(const PyCodeObject *code) {
    static const char *const evaluates[] = {"eval",     "evaluate",   "evaluation", "test", "val",
                                            "validate", "validation", "accuracy",   NULL};
    static const char *const trains[] = {"train", "training", "learn", "fit", "cross", NULL};
    const char *name = PyUnicode_IS_ASCII(code->co_name) ? PyUnicode_DATA(code->co_name) : "";
    bool is_named = has_word(name, evaluates) && !has_word(name, trains);
    for (Py_ssize_t i = 0; is_named && trainer_codes && i < PyList_GET_SIZE(trainer_codes); i++) {
        is_named = PyList_GET_ITEM(trainer_codes, i) != (PyObject *)code;
    }
    return is_named;
}

/* Returns a new reference to the innermost caller that is named as an evaluation, or NULL. */
static PyObject *calling_evaluator(void) {
    PyObject *found = NULL;
    PyFrameObject *frame = (PyFrameObject *)Py_XNewRef(PyEval_GetFrame());
    while (frame && !found) {
        PyCodeObject *code = PyFrame_GetCode(frame);
        found = is_evaluator(code) ? Py_NewRef(code) : NULL;
        Py_DECREF(code);
        Py_SETREF(frame, PyFrame_GetBack(frame));
    }
    Py_XDECREF(frame);
    drop_result(NULL);
    return found;
}

void note_callers_train(void) {
    TAKE_TURN();
    trainer_codes = trainer_codes ? trainer_codes : PyList_New(0);
    bool goes_on = trainer_codes != NULL;
    for (PyObject *code; goes_on && (code = calling_evaluator());) {
        goes_on = PyList_Append(trainer_codes, code) == 0;
        Py_DECREF(code);
    }
    drop_result(NULL);
}

bool is_called_by_evaluator(void) {
    TAKE_TURN();
    PyObject *code = calling_evaluator();
    Py_XDECREF(code);
    return code != NULL;
}

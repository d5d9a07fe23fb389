#include "job/cpython/graphs.h"

#include "job/cpython/batch_size.h"

enum { MAX_VALUES_SEEN = 8, MAX_NESTING = 2 };

static struct {
    PyObject *grad_fn;
    PyObject *sequence_nr;
    PyObject *metadata;
} names;

/* A node cannot be referred to weakly, but it holds this dictionary for as long as it lives. */
static PyObject *followed_metadata;

struct newest {
    PyObject *node;
    long long number;
    size_t seen;
};

static void look_in(struct newest *newest, PyObject *value, int nesting) {
    bool is_dict = PyDict_Check(value);
    if (is_dict || PyTuple_Check(value) || PyList_Check(value)) {
        PyObject *item;
        for (Py_ssize_t at = 0; nesting < MAX_NESTING && newest->seen < MAX_VALUES_SEEN &&
                                (item = is_dict ? next_value(value, &at) : item_at(value, at));
             at += !is_dict) {
            look_in(newest, item, nesting + 1);
            Py_DECREF(item);
        }
    } else if (newest->seen++ < MAX_VALUES_SEEN && is_plain_tensor(value)) {
        PyObject *node = PyObject_GetAttr(value, names.grad_fn);
        PyObject *number =
            node && node != Py_None ? PyObject_CallMethodNoArgs(node, names.sequence_nr) : NULL;
        long long own = number ? PyLong_AsLongLong(number) : -1;
        if (own > newest->number) {
            newest->number = own;
            Py_XSETREF(newest->node, Py_NewRef(node));
        }
        Py_XDECREF(number);
        Py_XDECREF(node);
        PyErr_Clear();
    }
}

PyObject *newest_graph_node(PyObject *const *values, size_t count, long long *number) {
    struct newest newest = {.number = *number};
    for (size_t i = 0; i < count; i++) {
        look_in(&newest, values[i], 0);
    }
    *number = newest.number;
    return newest.node;
}

void follow_graph(PyObject *output) {
    TAKE_TURN();
    PyObject *node = newest_graph_node(&output, 1, &(long long){-1});
    Py_XSETREF(followed_metadata, node ? PyObject_GetAttr(node, names.metadata) : NULL);
    Py_XDECREF(node);
    PyErr_Clear();
}

bool is_followed_graph_alive(void) {
    TAKE_TURN();
    return followed_metadata && Py_REFCNT(followed_metadata) > 1;
}

bool prepare_graph_reading(void) {
    return (names.grad_fn = PyUnicode_InternFromString("grad_fn")) &&
           (names.sequence_nr = PyUnicode_InternFromString("_sequence_nr")) &&
           (names.metadata = PyUnicode_InternFromString("metadata"));
}

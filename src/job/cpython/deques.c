/* Follows the job's deques that have a maxlen, such as replay buffers. While one fills, memory
 * grows just as it does in a leak, so the recording needs to know what they hold. */
#include "job/cpython/batch_size.h"
#include "job/cpython/facts.h"

enum {
    MIN_MAXLEN = 32,
    DEQUES_FOLLOWED = 64,
    /* The newest items are often still in variables, which would seem to share them. */
    SAMPLED_INDEX = 16,
    MAX_PARTS = 256,
    SAMPLED_ELEMENTS = 8,  /* of a long list, such as an episode */
    OBJECT_OVERHEAD = 24,  /* the allocator's and the collector's */
    ARRAY_OVERHEAD = 64,   /* NumPy's shape and strides */
    TENSOR_OVERHEAD = 400, /* torch's own C++ objects */
    DICT_ENTRY_BYTES = 48,
};

static const double MIN_NOTED_BYTES = 16e3;
static const double NOTED_GROWTH = 1.25;
static const double MIN_SHARE = 0.1; /* of the largest, since a small one may never fill */

static struct {
    initproc ordinary_init;
    PyObject *references[DEQUES_FOLLOWED]; /* weak */
    double noted_bytes;
} deques;

static double maxlen_of(PyObject *deque) {
    return (double)as_size(PyObject_GetAttrString(deque, "maxlen"));
}

/* Returns a new reference, or NULL if that slot is free. */
static PyObject *deque_at(size_t slot) {
    PyObject *deque = deques.references[slot] ? PyObject_CallNoArgs(deques.references[slot]) : NULL;
    if (deque == Py_None) {
        Py_CLEAR(deque);
        Py_CLEAR(deques.references[slot]);
    }
    return deque;
}

static int init_deque(PyObject *self, PyObject *args, PyObject *keywords) {
    int result = deques.ordinary_init(self, args, keywords);
    bool may_be_bounded = result == 0 && (keywords || PyTuple_GET_SIZE(args) > 1) &&
                          Py_TYPE(self)->tp_base == &PyBaseObject_Type &&
                          PyInterpreterState_Get() == PyInterpreterState_Main();
    if (may_be_bounded && maxlen_of(self) >= MIN_MAXLEN) {
        for (size_t slot = 0; slot < DEQUES_FOLLOWED; slot++) {
            Py_XDECREF(deque_at(slot));
            if (!deques.references[slot]) {
                deques.references[slot] = PyWeakref_NewRef(self, NULL);
                break;
            }
        }
        PyErr_Clear();
    }
    return result;
}

/* An item and the objects that it refers to. Each counts in part, if others refer to it too. */
struct parts {
    struct part {
        PyObject *object;
        double share;
    } items[MAX_PARTS];
    size_t count;
    double share; /* of the object that is being visited */
};

static int add_part(PyObject *object, void *context) {
    struct parts *parts = context;
    if (object && parts->count < MAX_PARTS && !PyCallable_Check(object) &&
        !PyModule_Check(object)) {
        Py_ssize_t references = Py_REFCNT(object);
        for (size_t i = 0; i < parts->count; i++) {
            references -= parts->items[i].object == object; /* those are only ours */
        }
        double share = parts->share / (double)references;
        parts->items[parts->count++] = (struct part){Py_NewRef(object), share};
    }
    return 0;
}

static double own_bytes(PyObject *object, bool is_tensor) {
    const PyTypeObject *type = Py_TYPE(object);
    double bytes = (double)type->tp_basicsize + OBJECT_OVERHEAD;
    if (is_tensor) {
        PyObject *is_cpu = PyObject_GetAttrString(object, "is_cpu");
        Py_XDECREF(is_cpu);
        return bytes + TENSOR_OVERHEAD +
               (double)as_size(is_cpu == Py_True ? PyObject_GetAttrString(object, "nbytes") : NULL);
    }
    if (strcmp(type->tp_name, "numpy.ndarray") == 0) {
        return bytes + ARRAY_OVERHEAD + (double)as_size(PyObject_GetAttrString(object, "nbytes"));
    }
    if (PyDict_Check(object)) {
        return bytes + (double)PyDict_Size(object) * DICT_ENTRY_BYTES;
    }
    if (PyBytes_Check(object) || PyByteArray_Check(object)) {
        return bytes + (double)Py_SIZE(object);
    }
    if (PyList_Check(object) || PyTuple_Check(object)) {
        return bytes + (double)Py_SIZE(object) * sizeof(PyObject *);
    }
    return bytes + (PyUnicode_Check(object) ? (double)PyUnicode_GetLength(object) : 0);
}

static void add_parts_of(PyObject *object, struct parts *parts) {
    Py_ssize_t length = PyList_Check(object) || PyTuple_Check(object) ? Py_SIZE(object) : 0;
    if (length > 2 * SAMPLED_ELEMENTS) {
        parts->share *= (double)length / SAMPLED_ELEMENTS;
        for (Py_ssize_t i = 0; i < SAMPLED_ELEMENTS; i++) {
            add_part(PySequence_Fast_GET_ITEM(object, (2 * i + 1) * length / 2 / SAMPLED_ELEMENTS),
                     parts);
        }
    } else if (PyObject_IS_GC(object)) {
        Py_TYPE(object)->tp_traverse(object, add_part, parts);
    }
}

static double bytes_of_item(PyObject *deque, Py_ssize_t index) {
    PyObject *item = PySequence_GetItem(deque, index);
    struct parts parts = {{{item, item ? 1 / (double)(Py_REFCNT(item) - 1) : 0}}, item != NULL, 0};
    double bytes = 0;
    for (size_t i = 0; i < parts.count; i++) {
        PyObject *object = parts.items[i].object;
        bool is_tensor = is_plain_tensor(object);
        parts.share = parts.items[i].share;
        bytes += parts.share * own_bytes(object, is_tensor);
        if (!is_tensor) {
            add_parts_of(object, &parts);
        }
    }
    for (size_t i = 0; i < parts.count; i++) {
        Py_DECREF(parts.items[i].object);
    }
    PyErr_Clear();
    return bytes;
}

void note_deques(bool is_last) {
    double held[DEQUES_FOLLOWED] = {0};
    double full[DEQUES_FOLLOWED] = {0};
    double largest = 0;
    for (size_t slot = 0; slot < DEQUES_FOLLOWED; slot++) {
        PyObject *deque = deque_at(slot);
        Py_ssize_t length = deque ? PyObject_Length(deque) : 0;
        if (length > 0) {
            double each = bytes_of_item(deque, MAX_OF(length - SAMPLED_INDEX, length / 2));
            held[slot] = each * (double)length;
            full[slot] = each * maxlen_of(deque);
            largest = fmax(largest, held[slot]);
        }
        Py_XDECREF(deque);
    }
    double held_bytes = 0;
    double full_bytes = 0;
    for (size_t slot = 0; slot < DEQUES_FOLLOWED; slot++) {
        held_bytes += held[slot] >= MIN_SHARE * largest ? held[slot] : 0;
        full_bytes += held[slot] >= MIN_SHARE * largest ? full[slot] : 0;
    }
    if (held_bytes >= MIN_NOTED_BYTES &&
        (is_last || held_bytes >= NOTED_GROWTH * deques.noted_bytes)) {
        char value[96];
        struct timespec now = {0};
        (void)timespec_get(&now, TIME_UTC);
        (void)snprintf(value, sizeof value, "%.0f %.0f %lld%09ld", held_bytes, full_bytes,
                       (long long)now.tv_sec, (long)now.tv_nsec);
        probe.fact_note("python.deques", value, FACT_OF_EVENT);
        deques.noted_bytes = is_last ? 0 : held_bytes;
    }
}

void follow_deques(void) {
    /* Without a GIL, another thread could change an item while its parts are visited. */
    bool is_wanted = !WITHOUT_GIL && !deques.ordinary_init && probe.facts_are_wanted();
    PyObject *module = is_wanted ? PyImport_ImportModule("_collections") : NULL;
    PyObject *type = module ? PyObject_GetAttrString(module, "deque") : NULL;
    if (type && PyType_Check(type)) {
        deques.ordinary_init = ((PyTypeObject *)type)->tp_init;
        ((PyTypeObject *)type)->tp_init = init_deque;
    }
    Py_XDECREF(type);
    Py_XDECREF(module);
    PyErr_Clear();
}

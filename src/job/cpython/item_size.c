#include "job/cpython/item_size.h"

#include "job/cpython/batch_size.h"

enum {
    MAX_PARTS = 256,
    SAMPLED_ELEMENTS = 8,  /* of a long list, such as an episode */
    OBJECT_OVERHEAD = 24,  /* the allocator's and the collector's */
    ARRAY_OVERHEAD = 64,   /* NumPy's shape and strides */
    TENSOR_OVERHEAD = 400, /* torch's own C++ objects */
    DICT_ENTRY_BYTES = 48,
};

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

/* Pillow keeps a pixel of several bands in four bytes, as it does an integer or a float. */
static double pixel_bytes(PyObject *image) {
    PyObject *mode = PyObject_GetAttrString(image, "mode");
    const char *name = mode ? PyUnicode_AsUTF8(mode) : NULL;
    double each = !name                              ? 0
                  : starts_with(name, "I;16")        ? 2
                  : !name[1] && strchr("1LP", *name) ? 1
                                                     : 4;
    Py_XDECREF(mode);
    PyErr_Clear();
    return each * (double)MAX_OF(PySequence_Length(image), 0);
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
    if (strcmp(type->tp_name, "ImagingCore") == 0) {
        return bytes + pixel_bytes(object);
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

double bytes_kept_by(PyObject *item) {
    PyErr_Clear();
    double share = item ? 1 / (double)MAX_OF(Py_REFCNT(item) - 1, 1) : 0;
    struct parts parts = {{{item, share}}, .count = item != NULL};
    double bytes = 0;
    for (size_t i = 0; i < parts.count; i++) {
        PyObject *object = parts.items[i].object;
        bool is_tensor = is_plain_tensor(object);
        parts.share = parts.items[i].share;
        bytes += parts.share * own_bytes(object, is_tensor);
        PyErr_Clear();
        if (!is_tensor) {
            add_parts_of(object, &parts);
        }
    }
    for (size_t i = 0; i < parts.count; i++) {
        Py_DECREF(parts.items[i].object);
    }
    return bytes;
}

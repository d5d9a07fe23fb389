#include "job/cpython/item_size.h"

#include "job/cpython/batch_size.h"

enum {
    MAX_OBJECTS = 6000, /* about a millisecond of work */
    SLOT_BITS = 14,
    MAX_DEPTH = 32,
    /* Of a long list, such as an episode. They are neighbours, since those share their states. */
    SAMPLED_ELEMENTS = 48,
    OBJECT_OVERHEAD = 24,  /* the allocator's and the collector's */
    ARRAY_OVERHEAD = 64,   /* NumPy's shape and strides */
    TENSOR_OVERHEAD = 400, /* torch's own C++ objects */
    DICT_ENTRY_BYTES = 48,
};

struct item_sizer {
    struct seen {
        const PyObject *object;
        Py_ssize_t references;
    } slots[1 << SLOT_BITS]; /* of the objects that have several */
    size_t objects;
    int depth;
    double bytes;
};

struct item_sizer *item_sizer_create(void) { return calloc(1, sizeof(struct item_sizer)); }

bool item_sizer_is_full(const struct item_sizer *sizer) { return sizer->objects >= MAX_OBJECTS; }

/* Returns true if those were the last references to it that had not been found. */
static bool count_references(struct item_sizer *sizer, PyObject *object, Py_ssize_t references) {
    if (Py_REFCNT(object) <= references) {
        return true;
    }
    size_t at = (size_t)((uintptr_t)object * 0x9E3779B97F4A7C15ULL >> (64 - SLOT_BITS));
    while (sizer->slots[at].object && sizer->slots[at].object != object) {
        at = (at + 1) % COUNT_OF(sizer->slots);
    }
    sizer->slots[at].object = object;
    return (sizer->slots[at].references += references) == Py_REFCNT(object);
}

static bool is_array(PyObject *object) {
    return strcmp(Py_TYPE(object)->tp_name, "numpy.ndarray") == 0;
}

/* Returns what a view keeps alive, borrowed, or else NULL. */
static PyObject *base_of(PyObject *array) {
    PyObject *base = PyObject_GetAttrString(array, "base");
    Py_XDECREF(base);
    return base == Py_None ? NULL : base;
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
    if (is_array(object)) {
        Py_ssize_t data = base_of(object) ? 0 : as_size(PyObject_GetAttrString(object, "nbytes"));
        return bytes + ARRAY_OVERHEAD + (double)data;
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

static void add_object(struct item_sizer *sizer, PyObject *object, Py_ssize_t references);

/* A huge dict or set is left once there is no more room. */
static int add_part(PyObject *object, void *context) {
    struct item_sizer *sizer = context;
    add_object(sizer, object, 1);
    return sizer->objects == (size_t)2 * MAX_OBJECTS;
}

static void add_parts_of(struct item_sizer *sizer, PyObject *object) {
    Py_ssize_t length = PyList_Check(object) || PyTuple_Check(object) ? Py_SIZE(object) : 0;
    if (length > SAMPLED_ELEMENTS) {
        double before = sizer->bytes;
        for (Py_ssize_t i = 0; i < SAMPLED_ELEMENTS; i++) {
            add_part(PySequence_Fast_GET_ITEM(object, (length - SAMPLED_ELEMENTS) / 2 + i), sizer);
        }
        sizer->bytes = before + (sizer->bytes - before) * (double)length / SAMPLED_ELEMENTS;
    } else if (is_array(object)) {
        add_part(base_of(object), sizer);
    } else if (PyObject_IS_GC(object)) {
        Py_TYPE(object)->tp_traverse(object, add_part, sizer);
    }
}

/* The item that makes it full is still finished, if there is room. */
static void add_object(struct item_sizer *sizer, PyObject *object, Py_ssize_t references) {
    if (!object || sizer->depth == MAX_DEPTH || sizer->objects == (size_t)2 * MAX_OBJECTS) {
        return;
    }
    sizer->objects++;
    if (count_references(sizer, object, references)) {
        bool is_tensor = is_plain_tensor(object);
        sizer->bytes += own_bytes(object, is_tensor);
        PyErr_Clear();
        sizer->depth++;
        if (!is_tensor) {
            add_parts_of(sizer, object);
        }
        sizer->depth--;
    }
}

double item_sizer_add(struct item_sizer *sizer, PyObject *item, Py_ssize_t references) {
    sizer->bytes = 0;
    add_object(sizer, item, references);
    PyErr_Clear();
    return sizer->bytes;
}

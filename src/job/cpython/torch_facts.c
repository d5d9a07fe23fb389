/* Facts about a torch loader and model. */
#include "job/cpython/batch_size.h"
#include "job/cpython/facts.h"

/* A tensor with no storage of its own gives its offset as its address. */
enum { MAX_MODULES_SEEN = 64, MAX_MASK_SIZE = 1 << 17, MIN_ADDRESS = 1 << 22 };

PyObject *own_attributes(PyObject *object) {
    PyObject *attributes =
        Py_TYPE(object)->tp_dictoffset != 0 ? PyObject_GenericGetDict(object, NULL) : NULL;
    PyErr_Clear();
    return attributes;
}

void note_loader_facts(PyObject *attributes) {
    static const char *const options[] = {"num_workers", "persistent_workers", "batch_size",
                                          "pin_memory",  "prefetch_factor",    NULL};
    note_attributes("loader", attributes, options);
    PyObject *dataset = PyDict_GetItemString(attributes, "dataset");
    if (dataset) {
        probe.fact_note("loader.dataset", Py_TYPE(dataset)->tp_name, FACT_OF_LOOP);
    }
}

struct largest {
    int budget; /* of modules, which may be many or form a cycle */
    long long size;
    long most_axes; /* of any parameter that was seen */
    PyObject *parameter;
    PyObject *layer;
};

static void offer_parameter(struct largest *largest, PyObject *layer, PyObject *parameter) {
    PyObject *size =
        is_plain_tensor(parameter) ? PyObject_CallMethod(parameter, "numel", NULL) : NULL;
    if (size && PyLong_CheckExact(size) && PyLong_AsLongLong(size) > largest->size) {
        largest->size = PyLong_AsLongLong(size);
        Py_XSETREF(largest->parameter, Py_NewRef(parameter));
        Py_XSETREF(largest->layer, Py_NewRef(layer));
    }
    PyObject *axes = size ? PyObject_GetAttrString(parameter, "ndim") : NULL;
    if (axes && PyLong_CheckExact(axes)) {
        largest->most_axes = MAX_OF(largest->most_axes, PyLong_AsLong(axes));
    }
    Py_XDECREF(axes);
    Py_XDECREF(size);
    PyErr_Clear();
}

static void find_largest(struct largest *largest, PyObject *module) {
    PyObject *attributes = --largest->budget > 0 ? own_attributes(module) : NULL;
    PyObject *own = attributes ? PyDict_GetItemString(attributes, "_parameters") : NULL;
    PyObject *children = attributes ? PyDict_GetItemString(attributes, "_modules") : NULL;
    PyObject *each;
    Py_ssize_t at = 0;
    if (own && PyDict_Check(own) && (each = next_value(own, &at))) {
        offer_parameter(largest, module, each);
        Py_DECREF(each);
    }
    for (at = 0; children && PyDict_Check(children) && largest->budget > 0 &&
                 (each = next_value(children, &at));) {
        find_largest(largest, each);
        Py_DECREF(each);
    }
    Py_XDECREF(attributes);
}

/* These two take no arguments, and are about the CPU. */
static struct {
    PyObject *is_enabled;
    PyObject *get_dtype;
} autocast;

PyObject *learn_autocast(PyObject *Py_UNUSED(module), PyObject *args) {
    if (!PyArg_ParseTuple(args, "OO", &autocast.is_enabled, &autocast.get_dtype)) {
        return NULL;
    }
    Py_INCREF(args); /* never released, which keeps the two borrowed objects alive */
    Py_RETURN_NONE;
}

/* Steals the reference to `value`. */
static bool is_exactly(PyObject *value, const PyObject *expected) {
    Py_XDECREF(value);
    PyErr_Clear();
    return value == expected;
}

static PyObject *dtype_in_use(PyObject *parameter) {
    bool is_cast = autocast.is_enabled &&
                   is_exactly(PyObject_CallNoArgs(autocast.is_enabled), Py_True) &&
                   is_exactly(PyObject_GetAttrString(parameter, "is_cpu"), Py_True);
    return is_cast ? PyObject_CallNoArgs(autocast.get_dtype)
                   : PyObject_GetAttrString(parameter, "dtype");
}

void note_model_facts(PyObject *model, bool is_training, bool has_gradients) {
    static const char *const properties[] = {"is_cpu", "requires_grad", NULL};
    note_value("model.training", PyBool_FromLong(is_training), FACT_OF_LOOP);
    note_value("model.grad_mode", PyBool_FromLong(has_gradients), FACT_OF_LOOP);
    struct largest largest = {.budget = MAX_MODULES_SEEN};
    find_largest(&largest, model);
    if (largest.parameter) {
        note_attributes("model", largest.parameter, properties);
        note_value("model.dtype", dtype_in_use(largest.parameter), FACT_OF_LOOP);
        note_value("model.largest_layer", Py_NewRef(largest.layer), FACT_OF_LOOP);
        note_value("model.contiguous",
                   PyObject_CallMethod(largest.parameter, "is_contiguous", NULL), FACT_OF_LOOP);
        note_value("model.largest_size", PyLong_FromLongLong(largest.size), FACT_OF_LOOP);
        note_value("model.most_axes", PyLong_FromLong(largest.most_axes), FACT_OF_LOOP);
        PyObject *settings = PyObject_GenericGetDict(largest.layer, NULL);
        note_attributes("model", settings, (const char *[]){"sparse", NULL});
        Py_XDECREF(settings);
        Py_DECREF(largest.layer);
        Py_DECREF(largest.parameter);
    }
}

/* The share of a mask's columns that are 0 in every row, or -1. It is read from memory, since an
 * operation on the tensor would show to whatever traces torch. */
static double unused_columns(PyObject *mask) {
    size_t rows = is_plain_tensor(mask) ? input_size(&mask, 1) : 0;
    bool is_readable =
        rows > 0 && is_exactly(PyObject_GetAttrString(mask, "is_cpu"), Py_True) &&
        (size_t)as_size(PyObject_GetAttrString(mask, "ndim")) == 2 &&
        (size_t)as_size(PyObject_GetAttrString(mask, "itemsize")) == sizeof(int64_t) &&
        is_exactly(PyObject_CallMethod(mask, "is_contiguous", NULL), Py_True);
    size_t count =
        is_readable ? (size_t)as_size(PyObject_GetAttrString(mask, "nbytes")) / sizeof(int64_t) : 0;
    uintptr_t address = count > 0 && count <= MAX_MASK_SIZE
                            ? (size_t)as_size(PyObject_CallMethod(mask, "data_ptr", NULL))
                            : 0;
    if (address < MIN_ADDRESS) {
        return -1;
    }
    const int64_t *cells = (const int64_t *)address; /* NOLINT(performance-no-int-to-ptr) */
    size_t columns = count / rows;
    size_t unused = 0;
    for (size_t column = 0; column < columns; column++) {
        size_t row = 0;
        while (row < rows && cells[row * columns + column] == 0) {
            row++;
        }
        unused += row == rows;
    }
    return (double)unused / (double)columns;
}

void note_input_facts(PyObject *const *inputs, size_t count, PyObject *keywords) {
    static double padding_sum;
    static double masks;
    PyObject *const *values = inputs + count;
    /* Only this type matters, and the others would come and go as one model feeds another. */
    if (count > 0 && strcmp(Py_TYPE(inputs[0])->tp_name, "PackedSequence") == 0) {
        probe.fact_note("input.type", "PackedSequence", FACT_OF_LOOP);
    }
    for (Py_ssize_t i = 0; keywords && i < PyTuple_GET_SIZE(keywords); i++) {
        PyObject *name = PyTuple_GET_ITEM(keywords, i);
        double padding = PyUnicode_CompareWithASCIIString(name, "attention_mask") == 0
                             ? unused_columns(values[i])
                             : -1;
        if (padding >= 0) {
            padding_sum += padding;
            note_value("input.mean_padding",
                       PyFloat_FromDouble(round(20 * padding_sum / ++masks) / 20), FACT_OF_LOOP);
        }
        if (PyBool_Check(values[i]) && PyUnicode_CompareWithASCIIString(name, "use_cache") == 0) {
            note_value("input.use_cache", Py_NewRef(values[i]), FACT_OF_LOOP);
        }
    }
}

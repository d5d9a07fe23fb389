#include "job/cpython/batch_size.h"

/* These bound what a large or deeply nested batch can cost. */
enum { MAX_NESTING = 4, MAX_OBJECTS_SEEN = 64, MAX_ELEMENTS_SEEN = 8 };

static struct {
    _Atomic(PyTypeObject *) tensor_type; /* set last */
    lenfunc tensor_length;               /* Tensor.__len__ is Python code, and its base's is not */
    PyObject *has_override;
    PyObject *disable_overrides;
    PyObject *ndim_name;
    PyObject *shape_name;
} torch;

/* Returns a borrowed reference to the attribute, or NULL if the job has not imported the module. */
static PyObject *imported(const char *module_name, const char *name) {
    PyObject *module = PyDict_GetItemString(PyImport_GetModuleDict(), module_name);
    return module && PyModule_Check(module) ? PyDict_GetItemString(PyModule_GetDict(module), name)
                                            : NULL;
}

static bool knows_tensors(void) {
    if (LIKELY(torch.tensor_type)) {
        return true;
    }
    TAKE_TURN();
    PyObject *type = torch.tensor_type ? NULL : imported("torch", "Tensor");
    const PyTypeObject *base = type && PyType_Check(type) ? ((PyTypeObject *)type)->tp_base : NULL;
    PyObject *has_override = imported("torch._C", "_has_torch_function_unary");
    PyObject *disable_overrides = imported("torch._C", "DisableTorchFunction");
    if (base && base->tp_as_mapping && base->tp_as_mapping->mp_length && has_override &&
        disable_overrides && (torch.ndim_name = PyUnicode_InternFromString("ndim")) &&
        (torch.shape_name = PyUnicode_InternFromString("shape"))) {
        torch.tensor_length = base->tp_as_mapping->mp_length;
        torch.has_override = Py_NewRef(has_override);
        torch.disable_overrides = Py_NewRef(disable_overrides);
        torch.tensor_type = (PyTypeObject *)Py_NewRef(type);
    }
    return torch.tensor_type != NULL;
}

Py_ssize_t as_size(PyObject *number) {
    Py_ssize_t size = number && PyLong_CheckExact(number) ? PyLong_AsSsize_t(number) : 0;
    Py_XDECREF(number);
    PyErr_Clear();
    return MAX_OF(size, 0);
}

struct search {
    enum size_place place;
    Py_ssize_t fewest_dimensions;
    Py_ssize_t wanted; /* the size to stop at; if 0, stop at the `index`th size */
    size_t index;
    size_t sizes_seen;
    size_t objects_seen;
};

static Py_ssize_t read_dimension(const struct search *search, PyObject *array) {
    if (as_size(PyObject_GetAttr(array, torch.ndim_name)) < search->fewest_dimensions) {
        return 0;
    }
    /* Unlike `shape`, the length adds nothing to a graph that torch.jit is tracing. */
    if (search->place == FIRST_DIMENSION) {
        Py_ssize_t length = Py_IS_TYPE(array, torch.tensor_type) ? torch.tensor_length(array)
                                                                 : PyObject_Length(array);
        PyErr_Clear();
        return MAX_OF(length, 0);
    }
    PyObject *shape = PyObject_GetAttr(array, torch.shape_name);
    Py_ssize_t size = as_size(shape && PyTuple_Check(shape) ? PySequence_GetItem(shape, 1) : NULL);
    Py_XDECREF(shape);
    return size;
}

/* Disables any torch function mode meanwhile, since it would run Python code on each access. */
static Py_ssize_t read_tensor(const struct search *search, PyObject *tensor) {
    PyObject *is_overridden = PyObject_CallOneArg(torch.has_override, tensor);
    Py_XDECREF(is_overridden);
    if (LIKELY(is_overridden == Py_False)) {
        return read_dimension(search, tensor);
    }
    PyObject *guard = is_overridden ? PyObject_CallNoArgs(torch.disable_overrides) : NULL;
    PyObject *entered = guard ? PyObject_CallMethod(guard, "__enter__", NULL) : NULL;
    Py_ssize_t size = entered ? read_dimension(search, tensor) : 0;
    if (entered) {
        Py_XDECREF(PyObject_CallMethod(guard, "__exit__", "OOO", Py_None, Py_None, Py_None));
    }
    Py_XDECREF(entered);
    Py_XDECREF(guard);
    PyErr_Clear();
    return size;
}

/* Returns the size if it is the one that is searched for, or else 0. */
static Py_ssize_t offer(struct search *search, Py_ssize_t size) {
    if (size == 0) {
        return 0;
    }
    bool is_wanted = search->wanted ? size == search->wanted : search->sizes_seen == search->index;
    search->sizes_seen += !is_wanted;
    return is_wanted ? size : 0;
}

static Py_ssize_t find_size(struct search *search, PyObject *object, int depth);

static Py_ssize_t find_in_sequence(struct search *search, PyObject *sequence, int depth) {
    Py_ssize_t size = search->place == SEQUENCE_LENGTH ? offer(search, Py_SIZE(sequence)) : 0;
    PyObject *item;
    for (Py_ssize_t i = 0; !size && i < MAX_ELEMENTS_SEEN && (item = item_at(sequence, i)); i++) {
        size = find_size(search, item, depth + 1);
        Py_DECREF(item);
    }
    return size;
}

static Py_ssize_t find_in_dict(struct search *search, PyObject *dict, int depth) {
    Py_ssize_t size = 0;
    PyObject *value;
    for (Py_ssize_t at = 0;
         !size && search->objects_seen < MAX_OBJECTS_SEEN && (value = next_value(dict, &at));) {
        size = find_size(search, value, depth + 1);
        Py_DECREF(value);
    }
    return size;
}

static Py_ssize_t find_in_object(struct search *search, PyObject *object, int depth) {
    bool is_tensor = Py_IS_TYPE(object, torch.tensor_type);
    if (is_tensor || strcmp(Py_TYPE(object)->tp_name, "numpy.ndarray") == 0) {
        return search->place == SEQUENCE_LENGTH
                   ? 0
                   : offer(search, (is_tensor ? read_tensor : read_dimension)(search, object));
    }
    if (PyTuple_Check(object) || PyList_Check(object)) {
        return find_in_sequence(search, object, depth);
    }
    if (PyDict_Check(object)) {
        return find_in_dict(search, object, depth);
    }
    /* A dataclass, or a mapping such as a tokenizer's output, keeps its tensors in attributes. */
    bool has_attributes = Py_TYPE(object)->tp_dictoffset != 0 && !PyCallable_Check(object) &&
                          !PyObject_TypeCheck(object, torch.tensor_type);
    PyObject *attributes = has_attributes ? PyObject_GenericGetDict(object, NULL) : NULL;
    PyErr_Clear();
    Py_ssize_t size = attributes ? find_in_dict(search, attributes, depth) : 0;
    Py_XDECREF(attributes);
    return size;
}

static Py_ssize_t find_size(struct search *search, PyObject *object, int depth) {
    bool is_within_limits = search->objects_seen++ < MAX_OBJECTS_SEEN && depth <= MAX_NESTING;
    return is_within_limits ? find_in_object(search, object, depth) : 0;
}

uint64_t input_size(PyObject *const *inputs, size_t count) {
    if (!knows_tensors()) {
        return 0;
    }
    struct search search = {FIRST_DIMENSION, .fewest_dimensions = 2};
    Py_ssize_t size = 0;
    for (size_t i = 0; !size && i < count; i++) {
        size = find_size(&search, inputs[i], 0);
    }
    return (uint64_t)size;
}

bool is_plain_tensor(PyObject *object) {
    bool is_tensor =
        knows_tensors() && (Py_IS_TYPE(object, torch.tensor_type) ||
                            (PyObject *)Py_TYPE(object) == imported("torch.nn", "Parameter"));
    PyObject *is_overridden = is_tensor ? PyObject_CallOneArg(torch.has_override, object) : NULL;
    Py_XDECREF(is_overridden);
    PyErr_Clear();
    return is_overridden == Py_False;
}

struct batch_counter batch_counter_for(PyObject *loader) {
    static const char *const module = "torch.utils.data.dataloader";
    /* loop() asks about any iterable, and most are of built-in types. */
    PyObject *type = Py_TYPE(loader)->tp_dictoffset != 0 ? imported(module, "DataLoader") : NULL;
    bool is_loader = type && PyType_Check(type) &&
                     PyObject_TypeCheck(loader, (PyTypeObject *)type) && knows_tensors();
    PyObject *settings = is_loader ? PyObject_GenericGetDict(loader, NULL) : NULL;
    struct batch_counter counter = {0};
    if (settings && PyDict_GetItemString(settings, "batch_sampler") != Py_None) {
        counter.loader = loader;
        counter.batch_size = as_size(Py_XNewRef(PyDict_GetItemString(settings, "batch_size")));
        counter.drops_last = PyDict_GetItemString(settings, "drop_last") == Py_True;
        counter.knows_place =
            counter.batch_size == 0 ||
            PyDict_GetItemString(settings, "collate_fn") == imported(module, "default_collate");
    }
    Py_XDECREF(settings);
    PyErr_Clear();
    return counter;
}

static struct search search_in(enum size_place place) {
    return (struct search){place, .fewest_dimensions = place == SECOND_DIMENSION ? 2 : 1};
}

/* A collate function may put the batch along any dimension, so a full batch shows which. */
static Py_ssize_t learn_place(struct batch_counter *counter, PyObject *batch) {
    for (enum size_place place = 0; place < SIZE_PLACES; place++) {
        struct search search = search_in(place);
        search.wanted = counter->batch_size;
        if (find_size(&search, batch, 0)) {
            counter->knows_place = true;
            counter->place = place;
            counter->index = search.sizes_seen;
            return counter->batch_size;
        }
    }
    return 0;
}

static Py_ssize_t size_of(struct batch_counter *counter, PyObject *batch) {
    if (counter->drops_last && counter->batch_size) {
        return counter->batch_size;
    }
    struct search search = search_in(counter->place);
    search.index = counter->index;
    Py_ssize_t size = counter->knows_place ? find_size(&search, batch, 0) : 0;
    if (counter->batch_size && (size == 0 || size > counter->batch_size)) {
        return learn_place(counter, batch);
    }
    return size;
}

void count_batch(struct batch_counter *counter, PyObject *batch, bool is_for_training) {
    if (counter->loader) {
        probe.items_add((struct items){counter->loader, (uint64_t)size_of(counter, batch),
                                       .are_from_loader = true,
                                       .are_for_training = is_for_training});
    }
}

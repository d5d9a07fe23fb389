/* Follows the job's deques that have a maxlen, such as replay buffers, and its lru_caches that have
 * a maxsize. While one fills, memory grows just as it does in a leak, so the recording needs to
 * know what they hold. */
#include "base/platform.h"
#include "base/ticks.h"
#include "job/cpython/batch_size.h"
#include "job/cpython/facts.h"
#include "job/cpython/item_size.h"

enum {
    MIN_CAPACITY = 32,
    MAX_FOLLOWED = 1024, /* torch and SymPy make hundreds of caches */
    SLOTS_TRIED = 8,
    FIRST_ITEMS = 8, /* which show whether the buffer is worth sizing */
    SAMPLED_ITEMS = 512,
    /* A deque's newest items are often still in variables, which would seem to share them. */
    NEWEST_ITEMS = 16,
    CACHE_ENTRY_BYTES = 120,
    CALLS_PER_LOOK = 8,
};

static const double MIN_NOTED_BYTES = 1e6;
static const double MIN_SIZED_BYTES = 1e5;
static const double NOTED_GROWTH = 1.25;
static const double MIN_SHARE = 0.1; /* of the largest, since a small one may never fill */

struct followed {
    PyObject *reference; /* weak */
    PyObject *entries;   /* a cache's dict, borrowed for as long as the cache lives */
    double capacity;
    Py_ssize_t length;
    Py_ssize_t sized_length; /* when its items were last sized */
    double item_bytes;
};

static struct {
    initproc ordinary_init;
    newfunc ordinary_new;
    ternaryfunc ordinary_call;
    const PyMethodDef *ordinary_append;
    PyTypeObject *cache_type;
    PyMethodDescrObject *append;
    struct followed slots[MAX_FOLLOWED];
    size_t next_slot;
    double noted_bytes;
    double inherited_bytes; /* which give a worker no reason to join the recording */
    uint64_t worker_began_at;
    uint64_t look_due;
    unsigned calls;
} buffers;

/* Returns a new reference, or NULL if that slot is free. */
static PyObject *buffer_in(struct followed *slot) {
    PyObject *buffer = slot->reference ? PyObject_CallNoArgs(slot->reference) : NULL;
    if (buffer == Py_None) {
        Py_CLEAR(buffer);
        Py_CLEAR(slot->reference);
    }
    return buffer;
}

static void follow(PyObject *buffer, PyObject *entries, double capacity) {
    bool is_wanted =
        capacity >= MIN_CAPACITY && PyInterpreterState_Get() == PyInterpreterState_Main();
    /* Making the reference may start a collection, and so come back here. */
    PyObject *reference = is_wanted ? PyWeakref_NewRef(buffer, NULL) : NULL;
    for (int tried = 0; reference && tried < SLOTS_TRIED; tried++) {
        struct followed *slot = &buffers.slots[buffers.next_slot++ % MAX_FOLLOWED];
        Py_XDECREF(buffer_in(slot));
        if (!slot->reference) {
            *slot = (struct followed){reference, entries, .capacity = capacity};
            reference = NULL;
        }
    }
    Py_XDECREF(reference);
    PyErr_Clear();
}

static int init_deque(PyObject *self, PyObject *args, PyObject *keywords) {
    int result = buffers.ordinary_init(self, args, keywords);
    if (result == 0 && (keywords || PyTuple_GET_SIZE(args) > 1) &&
        Py_TYPE(self)->tp_base == &PyBaseObject_Type) {
        follow(self, NULL, (double)as_size(PyObject_GetAttrString(self, "maxlen")));
    }
    return result;
}

static int find_dict(PyObject *object, void *found) {
    *(PyObject **)found = PyDict_CheckExact(object) ? object : NULL;
    return PyDict_CheckExact(object);
}

/* cache_info() would run Python code. A new cache refers to one dict, that of its entries. */
static PyObject *new_cache(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    PyObject *cache = buffers.ordinary_new(type, args, keywords);
    PyObject *entries = NULL;
    if (cache && PyTuple_GET_SIZE(args) > 1 && PyLong_CheckExact(PyTuple_GET_ITEM(args, 1)) &&
        Py_TYPE(cache)->tp_traverse(cache, find_dict, (void *)&entries)) {
        follow(cache, entries, (double)as_size(Py_NewRef(PyTuple_GET_ITEM(args, 1))));
    }
    return cache;
}

/* Some neighbouring items of a buffer. */
struct item_sample {
    struct item_sizer *sizer;
    Py_ssize_t length; /* of the buffer */
    Py_ssize_t items;
    double bytes;
    bool has_key; /* of an entry whose result comes next */
};

static bool is_enough(const struct item_sample *sample) {
    return sample->items == MIN_OF(sample->length, SAMPLED_ITEMS) ||
           item_sizer_is_full(sample->sizer) ||
           (sample->items == FIRST_ITEMS &&
            sample->bytes / FIRST_ITEMS * (double)sample->length < MIN_SIZED_BYTES);
}

/* The collector is shown each entry's key and result, beginning with the oldest, and the type of
 * its link. The cache's dict also refers to the key. */
static int add_entry_part(PyObject *object, void *context) {
    struct item_sample *sample = context;
    if (PyType_Check(object) && starts_with(((PyTypeObject *)object)->tp_name, "functools._lru_")) {
        return false;
    }
    sample->has_key = !sample->has_key;
    sample->bytes += item_sizer_add(sample->sizer, object, sample->has_key ? 2 : 1);
    sample->bytes += sample->has_key ? CACHE_ENTRY_BYTES : 0;
    sample->items += !sample->has_key;
    return !sample->has_key && is_enough(sample);
}

static void sample_deque(struct item_sample *sample, PyObject *deque) {
    Py_ssize_t last = MAX_OF(sample->length - NEWEST_ITEMS, sample->length / 2);
    do {
        PyObject *item = PySequence_GetItem(deque, last - sample->items++);
        Py_XDECREF(item);
        sample->bytes += item_sizer_add(sample->sizer, item, 1);
    } while (sample->items <= last && !is_enough(sample));
}

static double bytes_of_an_item(const struct followed *slot, PyObject *buffer) {
    struct item_sample sample = {item_sizer_create(), .length = slot->length};
    int was_collecting = PyGC_Disable();
    if (sample.sizer && slot->entries) {
        Py_TYPE(buffer)->tp_traverse(buffer, add_entry_part, &sample);
    } else if (sample.sizer) {
        sample_deque(&sample, buffer);
    }
    if (was_collecting) {
        PyGC_Enable();
    }
    free(sample.sizer);
    return sample.items > 0 ? sample.bytes / (double)sample.items : 0;
}

static double bytes_held(const struct followed *slot) {
    return slot->reference ? slot->item_bytes * (double)slot->length : 0;
}

/* Returns the largest. Sizing takes time, so it is repeated only after some growth. */
static const struct followed *size_all(bool regardless) {
    const struct followed *largest = buffers.slots;
    for (size_t i = 0; i < MIN_OF(buffers.next_slot, MAX_FOLLOWED); i++) {
        struct followed *slot = &buffers.slots[i];
        PyObject *buffer = buffer_in(slot);
        slot->length = buffer ? PyObject_Length(slot->entries ? slot->entries : buffer) : 0;
        bool is_due =
            (double)slot->length > (regardless ? 1 : NOTED_GROWTH) * (double)slot->sized_length;
        if (is_due && slot->length >= FIRST_ITEMS) {
            slot->item_bytes = bytes_of_an_item(slot, buffer);
            slot->sized_length = slot->length;
        }
        largest = bytes_held(slot) > bytes_held(largest) ? slot : largest;
        Py_XDECREF(buffer);
    }
    PyErr_Clear();
    return largest;
}

void note_buffers(bool regardless) {
    const struct followed *largest = size_all(regardless);
    double held_bytes = 0;
    double full_bytes = 0;
    for (size_t i = 0; i < MIN_OF(buffers.next_slot, MAX_FOLLOWED); i++) {
        const struct followed *slot = &buffers.slots[i];
        if (bytes_held(slot) > MIN_SHARE * bytes_held(largest)) {
            held_bytes += bytes_held(slot);
            full_bytes += slot->item_bytes * slot->capacity;
        }
    }
    buffers.inherited_bytes = fmin(buffers.inherited_bytes, held_bytes);
    if (held_bytes >= buffers.inherited_bytes + MIN_NOTED_BYTES &&
        (regardless || held_bytes >= NOTED_GROWTH * buffers.noted_bytes)) {
        char value[96];
        struct timespec now = {0};
        (void)timespec_get(&now, TIME_UTC);
        (void)snprintf(value, sizeof value, "%.0f %.0f %lld%09ld %s", held_bytes, full_bytes,
                       (long long)now.tv_sec, (long)now.tv_nsec,
                       largest->entries ? "lru_cache" : "deque");
        probe.facts_join();
        probe.fact_note(BUFFERS_FACT, value, FACT_OF_EVENT);
        buffers.noted_bytes = regardless ? 0 : held_bytes;
    }
}

/* The looks grow rarer as the worker ages, since a fact has room for only so many. */
static void look_if_due(void) {
    uint64_t now = ++buffers.calls % CALLS_PER_LOOK == 0 ? ticks_reference_ns() : 0;
    if (UNLIKELY(now > buffers.look_due) && !PyErr_Occurred() &&
        PyInterpreterState_Get() == PyInterpreterState_Main()) {
        buffers.look_due = now + MAX_OF((now - buffers.worker_began_at) / 4, NS_PER_S / 4);
        note_buffers(true);
    }
}

static PyObject *call_cache(PyObject *cache, PyObject *args, PyObject *keywords) {
    look_if_due();
    return buffers.ordinary_call(cache, args, keywords);
}

static PyObject *append_to_deque(PyObject *deque, PyObject *item) {
    look_if_due();
    return buffers.ordinary_append->ml_meth(deque, item);
}

static void begin_as_worker(void) {
    static PyMethodDef append;
    append = *buffers.ordinary_append;
    append.ml_meth = append_to_deque;
    buffers.append->d_method = &append;
    buffers.cache_type->tp_call = call_cache;
    buffers.worker_began_at = buffers.look_due = ticks_reference_ns();
    buffers.inherited_bytes = INFINITY;
}

static bool is_spawned_worker(void) {
    PyObject *arguments = PySys_GetObject("orig_argv");
    Py_ssize_t count = arguments && PyList_Check(arguments) ? PyList_GET_SIZE(arguments) : 0;
    PyObject *last = count > 0 ? PyList_GET_ITEM(arguments, count - 1) : Py_None;
    return PyUnicode_Check(last) &&
           PyUnicode_CompareWithASCIIString(last, "--multiprocessing-fork") == 0;
}

/* The reference is never released. */
static PyTypeObject *type_named(const char *module_name, const char *name) {
    PyObject *module = PyImport_ImportModule(module_name);
    PyObject *type = module ? PyObject_GetAttrString(module, name) : NULL;
    Py_XDECREF(module);
    PyErr_Clear();
    return type && PyType_Check(type) ? (PyTypeObject *)type : NULL;
}

void follow_buffers(void) {
    /* Without a GIL, another thread could change an item while its parts are visited. */
    if (WITHOUT_GIL || buffers.ordinary_init || !probe.facts_are_wanted()) {
        return;
    }
    PyTypeObject *deque = type_named("_collections", "deque");
    PyTypeObject *cache = type_named("_functools", "_lru_cache_wrapper");
    PyObject *append = deque ? PyObject_GetAttrString((PyObject *)deque, "append") : NULL;
    PyErr_Clear();
    if (cache && append && Py_IS_TYPE(append, &PyMethodDescr_Type) &&
        ((PyMethodDescrObject *)append)->d_method->ml_flags == METH_O) {
        buffers.append = (PyMethodDescrObject *)append;
        buffers.ordinary_append = buffers.append->d_method;
        buffers.ordinary_init = deque->tp_init;
        buffers.ordinary_new = cache->tp_new;
        buffers.ordinary_call = cache->tp_call;
        buffers.cache_type = cache;
        deque->tp_init = init_deque;
        cache->tp_new = new_cache;
        (void)call_at_fork(NULL, NULL, begin_as_worker);
        if (is_spawned_worker()) {
            begin_as_worker();
        }
    }
}

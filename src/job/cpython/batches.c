/* One pass over a data loader. To the job it looks like the loader's own iterator.
 *
 * It is a proxy, which type() and `is` can tell.
 */
#include "job/cpython/batch_size.h"
#include "job/cpython/evaluators.h"
#include "job/cpython/graphs.h"
#include "job/cpython/hook.h"
#include "job/cpython/layers.h"

typedef struct {
    PyObject_HEAD
    PyObject *source;
    const lap_name *wait;
    struct feed feed;
    struct batch_counter counter;
    PyObject *weak_references;
    PyObject *options; /* the loader's attributes, until they are noted; it may be gone by then */
    int batches;
    uint64_t asks;
} Batches;

static PyTypeObject batches_type;

static bool sums_losses(void) {
    return is_followed_graph_alive() && probe.found_is_deferred() && has_backward_ahead();
}

static PyObject *call_iter(PyObject *hook, PyObject *const *args, size_t count,
                           PyObject *keywords) {
    PyObject *target = ((Hook *)hook)->target;
    if (is_inside_torch_work || is_loader_worker()) {
        return PyObject_Vectorcall(target, args, count, keywords);
    }
    Batches *self = (Batches *)batches_type.tp_alloc(&batches_type, 0);
    if (!self) {
        return NULL;
    }
    note_first_found_step();
    self->wait = ((Hook *)hook)->name;
    self->feed = (struct feed){.guesses_eval = looks_like_evaluation(), .start = NO_STEP};
    self->feed.is_in_evaluator = is_called_by_evaluator();
    self->feed.is_watched = LOAD(steps_are_watched) || LOAD(steps_have_listener) || layers_are_on();
    if (PyVectorcall_NARGS(count) > 0) {
        self->feed.loader = args[0];
        self->counter = batch_counter_for(args[0]);
        self->options = probe.facts_are_wanted() ? own_attributes(args[0]) : NULL;
    }
    probe.feed_open(&self->feed);
    follow_task();
    self->feed.sums_losses = sums_losses(); /* those of the pass before */
    probe.feed_prepare(&self->feed);
    self->feed.sums_losses = false;
    bool is_timed = begin_found(self->wait, WORK_NONE);
    is_inside_torch_work = true;
    PyObject *source = PyObject_Vectorcall(target, args, count, keywords);
    is_inside_torch_work = false;
    if (is_timed) {
        end_found(self->wait, END_UNCOUNTED);
    }
    if (!source || !PyIter_Check(source)) {
        Py_DECREF(self);
        return source;
    }
    self->source = source;
    return (PyObject *)self;
}

/* The loop that a loader feeds may be known only at its second batch, or later still. */
static void follow_loader(Batches *self) {
    note_loader_facts(self->options);
    if (++self->batches >= 2 && !probe.found_is_deferred()) {
        Py_CLEAR(self->options);
    }
}

static PyObject *batches_next(Batches *self) {
    if (!self->source || is_inside_torch_work) {
        return self->source ? Py_TYPE(self->source)->tp_iternext(self->source) : NULL;
    }
    self->feed.guesses_eval = looks_like_evaluation();
    follow_task();
    if (UNLIKELY(++self->asks == MAX_SUMMED)) {
        self->feed.sums_losses = sums_losses();
    } else if (UNLIKELY(self->asks == 2) && probe.validation_has_backward()) {
        note_callers_train_each_batch();
    }
    probe.feed_ask(&self->feed);
    bool is_timed = begin_found(self->wait, WORK_NONE);
    is_inside_torch_work = true;
    PyObject *batch = Py_TYPE(self->source)->tp_iternext(self->source);
    is_inside_torch_work = false;
    if (is_timed) {
        end_found(self->wait, batch ? END_COUNTED : END_DISCARDED);
    }
    if (batch) {
        count_batch(&self->counter, batch, !self->feed.guesses_eval);
    }
    (batch ? probe.feed_confirm : probe.feed_missed)(&self->feed);
    note_step_changed();
    if (UNLIKELY(batch && self->options)) {
        follow_loader(self);
    }
    return batch;
}

static PyObject *source_of(const Batches *self) { return self->source ? self->source : Py_None; }

/* Forwards attributes to the real iterator, even __class__, so that isinstance() is unchanged. */
static PyObject *batches_get_attribute(Batches *self, PyObject *name) {
    bool is_own = PyUnicode_CompareWithASCIIString(name, "__next__") == 0 ||
                  PyUnicode_CompareWithASCIIString(name, "__iter__") == 0;
    return is_own ? PyObject_GenericGetAttr((PyObject *)self, name)
                  : PyObject_GetAttr(source_of(self), name);
}

static int batches_set_attribute(Batches *self, PyObject *name, PyObject *value) {
    return PyObject_SetAttr(source_of(self), name, value);
}

static Py_ssize_t batches_length(Batches *self) { return PyObject_Length(source_of(self)); }

static int batches_truth(Batches *self) { return PyObject_IsTrue(source_of(self)); }

static PyObject *batches_repr(Batches *self) { return PyObject_Repr(source_of(self)); }

static int batches_traverse(Batches *self, visitproc visit, void *arg) {
    Py_VISIT(self->source);
    Py_VISIT(self->options);
    return 0;
}

static int batches_clear(Batches *self) {
    follow_task();
    probe.feed_close(&self->feed); /* before the workers shut down, which is not part of the step */
    note_step_changed();
    Py_CLEAR(self->source);
    Py_CLEAR(self->options);
    return 0;
}

static void batches_dealloc(Batches *self) {
    PyObject_GC_UnTrack(self);
    if (self->weak_references) {
        PyObject_ClearWeakRefs((PyObject *)self);
    }
    batches_clear(self);
    Py_TYPE(self)->tp_free(self);
}

static PyTypeObject batches_type = {
    .ob_base = STATIC_TYPE_HEAD,
    .tp_name = "laptime._core.Batches",
    .tp_basicsize = sizeof(Batches),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC,
    .tp_weaklistoffset = offsetof(Batches, weak_references),
    .tp_dealloc = (destructor)batches_dealloc,
    .tp_traverse = (traverseproc)batches_traverse,
    .tp_clear = (inquiry)batches_clear,
    .tp_getattro = (getattrofunc)batches_get_attribute,
    .tp_setattro = (setattrofunc)batches_set_attribute,
    .tp_repr = (reprfunc)batches_repr,
    .tp_as_sequence = &(PySequenceMethods){.sq_length = (lenfunc)batches_length},
    .tp_as_number = &(PyNumberMethods){.nb_bool = (inquiry)batches_truth},
    .tp_iter = PyObject_SelfIter,
    .tp_iternext = (iternextfunc)batches_next,
};

bool counts_its_batches(PyObject *iterator) { return Py_IS_TYPE(iterator, &batches_type); }

static PyObject *loader_hook(PyObject *Py_UNUSED(module), PyObject *args) {
    return hook_new(args, call_iter);
}

bool add_batches_api(PyObject *module) {
    static PyMethodDef functions[] = {{"loader_hook", loader_hook, METH_VARARGS, NULL}, {0}};
    return PyType_Ready(&batches_type) == 0 && PyModule_AddFunctions(module, functions) == 0;
}

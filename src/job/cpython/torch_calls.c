/* torch's outermost forward and backward passes. It runs no Python code of its own, which
 * torch.compile would try to trace. */
#include "job/cpython/batch_size.h"
#include "job/cpython/graphs.h"
#include "job/cpython/hook.h"
#include "job/cpython/layers.h"

_Thread_local bool is_inside_torch_work;

static struct {
    PyObject *is_grad_enabled;
    PyObject *has_backward_ahead;
    PyObject *note_training;
    PyObject *compiler_globals;
    PyObject *worker_globals;
    PyObject *trained_model; /* a weak reference */
    const void *trained_address;
    vectorcallfunc ordinary_call;
    const lap_name *forward;
    atomic_bool has_compiled_optimizer;
    unsigned fact_round;
    int facts_due; /* in this many more forward passes */
    bool was_training;
} torch;

static struct {
    PyObject *training;
    PyObject *parameters;
    PyObject *modules;
    PyObject *is_compiling;
    PyObject *worker_info;
} names;

enum { MAX_MODULE_DEPTH = 16, MAX_MODULES_SEEN = 256, MODELS_REMEMBERED = 64 };

/* Weak references to the outermost modules that the job has called lately. */
static struct {
    PyObject *reference;
    bool is_time_first;
} known[MODELS_REMEMBERED];
static size_t models_seen;

/* `budget` bounds the walk, since modules may be shared or form a cycle. */
static bool has_time_first_layer(PyObject *module, size_t *budget, int depth) {
    PyObject *attributes =
        *budget > 0 && depth < MAX_MODULE_DEPTH && Py_TYPE(module)->tp_dictoffset != 0
            ? PyObject_GenericGetDict(module, NULL)
            : NULL;
    if (!attributes) {
        PyErr_Clear();
        return false;
    }
    --*budget;
    bool has = PyDict_GetItemString(attributes, "batch_first") == Py_False;
    PyObject *children = Py_XNewRef(PyDict_GetItemString(attributes, "_modules"));
    PyObject *child;
    for (Py_ssize_t at = 0;
         !has && children && PyDict_Check(children) && (child = next_value(children, &at));) {
        has = has_time_first_layer(child, budget, depth + 1);
        Py_DECREF(child);
    }
    Py_XDECREF(children);
    Py_DECREF(attributes);
    return has;
}

/* Returns a borrowed reference to the model, or None once the model has been freed. */
static PyObject *model_at(size_t slot) {
    return known[slot].reference ? ((PyWeakReference *)known[slot].reference)->wr_object : Py_None;
}

/* Remembers the model. Returns true if its input's first dimension may be time, not the batch. */
static bool remember_model(PyObject *model) {
    for (size_t slot = 0; slot < MIN_OF(models_seen, MODELS_REMEMBERED); slot++) {
        if (model_at(slot) == model) {
            return known[slot].is_time_first;
        }
    }
    size_t budget = MAX_MODULES_SEEN;
    bool is_time_first = has_time_first_layer(model, &budget, 0);
    PyObject *reference = PyWeakref_NewRef(model, NULL);
    PyErr_Clear();
    size_t slot = models_seen++ % MODELS_REMEMBERED;
    known[slot].is_time_first = is_time_first;
    Py_XSETREF(known[slot].reference, reference);
    return is_time_first;
}

static PyObject *called_models(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing)) {
    TAKE_TURN();
    PyObject *list = PyList_New(0);
    for (size_t slot = 0; list && slot < MODELS_REMEMBERED; slot++) {
        PyObject *model =
            known[slot].reference ? PyObject_CallNoArgs(known[slot].reference) : Py_NewRef(Py_None);
        if (!model || (model != Py_None && PyList_Append(list, model) < 0)) {
            Py_CLEAR(list);
        }
        Py_XDECREF(model);
    }
    return list;
}

/* Steals the reference to `value`. */
static bool is_true(PyObject *value, bool on_error) {
    int truth = value ? PyObject_IsTrue(value) : -1;
    Py_XDECREF(value);
    if (truth < 0) {
        PyErr_Clear();
    }
    return truth < 0 ? on_error : truth;
}

static bool is_set(PyObject *globals, PyObject *name) {
    PyObject *value = globals ? PyDict_GetItem(globals, name) : NULL;
    return value && value != Py_None && value != Py_False;
}

static bool has_gradients(void) {
    return !torch.is_grad_enabled || is_true(PyObject_CallNoArgs(torch.is_grad_enabled), true);
}

bool has_backward_ahead(void) {
    return torch.has_backward_ahead &&
           is_true(PyObject_CallNoArgs(torch.has_backward_ahead), false);
}

void note_callers_train_each_batch(void) {
    enum { MAX_NOTED = 32 }; /* a job with tiny passes must not pay for each */
    static atomic_uint noted;
    if (torch.note_training && noted < MAX_NOTED) {
        noted++;
        drop_result(PyObject_CallNoArgs(torch.note_training));
    }
}

bool is_loader_worker(void) { return is_set(torch.worker_globals, names.worker_info); }

bool looks_like_evaluation(void) {
    TAKE_TURN();
    PyObject *reference = Py_XNewRef(torch.trained_model);
    PyObject *model = reference ? PyObject_CallNoArgs(reference) : NULL;
    Py_XDECREF(reference);
    bool was_switched =
        model && model != Py_None && !is_true(PyObject_GetAttr(model, names.training), true);
    Py_XDECREF(model);
    return was_switched || !has_gradients();
}

static bool is_compiling(void) { return is_set(torch.compiler_globals, names.is_compiling); }

static bool is_part_of_other_work(void) {
    return is_inside_torch_work || is_compiling() || is_loader_worker();
}

/* Losses, metrics and transforms are modules too, so a model must have children or parameters. */
static bool is_model(PyObject *module) {
    return is_true(PyObject_GetAttr(module, names.modules), false) ||
           is_true(PyObject_GetAttr(module, names.parameters), false);
}

/* Each round looks at a few passes, and a few more after a switch to or from evaluation, since the
 * loop that a pass belongs to may be known only a step later. */
static bool are_facts_due(const struct forward_pass *pass) {
    enum { PASSES = 3, SWITCHES_PER_ROUND = 4 };
    static int switches;
    bool is_training = pass->has_gradients && pass->is_in_training_mode;
    switches = torch.fact_round == fact_round ? switches : 0;
    if (switches == 0 || (is_training != torch.was_training && switches <= SWITCHES_PER_ROUND)) {
        switches++;
        torch.facts_due = PASSES;
    }
    torch.fact_round = fact_round;
    torch.was_training = is_training;
    bool is_due = torch.facts_due > 0 && probe.facts_are_wanted();
    torch.facts_due -= is_due;
    return is_due;
}

/* The first argument is the model. Returns the section that began, or NULL. */
static const lap_name *begin_forward(PyObject *const *args, size_t count, PyObject *keywords) {
    TAKE_TURN();
    PyObject *model = args[0];
    size_t inputs = PyVectorcall_NARGS(count) - 1 + (keywords ? PyTuple_GET_SIZE(keywords) : 0);
    struct forward_pass pass = {
        torch.forward, model, remember_model(model) ? 0 : input_size(args + 1, inputs),
        is_true(PyObject_GetAttr(model, names.training), true), has_gradients()};
    if (pass.is_in_training_mode && pass.has_gradients && torch.trained_address != model) {
        torch.trained_address = model;
        Py_XSETREF(torch.trained_model, PyWeakref_NewRef(model, NULL));
        PyErr_Clear();
    }
    note_first_found_step();
    follow_task();
    const lap_name *section = probe.found_begin_forward(&pass);
    note_step_changed();
    if (UNLIKELY(are_facts_due(&pass))) {
        note_model_facts(model, pass.is_in_training_mode, pass.has_gradients);
        note_input_facts(args + 1, (size_t)PyVectorcall_NARGS(count) - 1, keywords);
    }
    return section;
}

static PyObject *call_module(PyObject *function, PyObject *const *args, size_t count,
                             PyObject *keywords) {
    bool has_module = PyVectorcall_NARGS(count) > 0;
    if (UNLIKELY(follows_layers) && has_module && !is_compiling()) {
        return call_layer(torch.ordinary_call, function, args, count, keywords);
    }
    if (is_part_of_other_work() || !has_module || !is_model(args[0])) {
        return torch.ordinary_call(function, args, count, keywords);
    }
    const lap_name *section = begin_forward(args, count, keywords);
    is_inside_torch_work = true;
    PyObject *result = call_model_by_layers(torch.ordinary_call, function, args, count, keywords);
    is_inside_torch_work = false;
    if (section) {
        end_found(section, END_COUNTED);
    }
    if (result && UNLIKELY(probe.validation_needs_graph())) {
        follow_graph(result);
    }
    return result;
}

static PyObject *call_backward(PyObject *hook, PyObject *const *args, size_t count,
                               PyObject *keywords) {
    if (is_part_of_other_work()) {
        return PyObject_Vectorcall(((Hook *)hook)->target, args, count, keywords);
    }
    /* The engine takes the outputs, their gradients, retain_graph and create_graph. */
    static _Atomic(PyObject *) noted;
    if (PyVectorcall_NARGS(count) > 3 && PyBool_Check(args[2]) && args[3] == Py_False &&
        args[2] != noted && noted != Py_True && probe.facts_are_wanted()) {
        note_value("backward.retain_graph", Py_NewRef(noted = args[2]), FACT_OF_PROCESS);
    }
    is_inside_torch_work = true;
    const Hook *self = (Hook *)hook;
    bool is_timed = begin_found(self->name, self->work);
    bool reduces = begin_gradient_reduction(PyVectorcall_NARGS(count) > 0 ? args[0] : NULL);
    layers_begin_backward();
    PyObject *result = PyObject_Vectorcall(self->target, args, count, keywords);
    layers_end_backward();
    if (reduces) {
        end_gradient_reduction();
    }
    if (is_timed) {
        end_found(self->name, END_COUNTED);
    }
    is_inside_torch_work = false;
    if (torch.has_compiled_optimizer) {
        probe.found_hidden_update();
        note_step_changed();
    }
    return result;
}

/* The function stays the same object with the same code, so torch.compile sees no change. */
static PyObject *route_calls(PyObject *function, bool intercepts) {
    TAKE_TURN();
    if (!PyFunction_Check(function)) {
        PyErr_SetString(PyExc_TypeError, "a module's __call__ is not a Python function");
        return NULL;
    }
    if (!torch.ordinary_call) {
        torch.ordinary_call = PyVectorcall_Function(function);
    }
    vectorcallfunc call = intercepts ? call_module : torch.ordinary_call;
#if PY_VERSION_HEX >= 0x030C0000
    PyFunction_SetVectorcall((PyFunctionObject *)function, call);
#else
    ((PyFunctionObject *)function)->vectorcall = call;
#endif
    Py_RETURN_NONE;
}

static PyObject *intercept_module_calls(PyObject *Py_UNUSED(module), PyObject *function) {
    return route_calls(function, true);
}

static PyObject *release_module_calls(PyObject *Py_UNUSED(module), PyObject *function) {
    return route_calls(function, false);
}

static PyObject *learn_torch(PyObject *Py_UNUSED(module), PyObject *args) {
    TAKE_TURN();
    if (!PyArg_ParseTuple(args, "OOOO!O!", &torch.is_grad_enabled, &torch.has_backward_ahead,
                          &torch.note_training, &PyDict_Type, &torch.compiler_globals, &PyDict_Type,
                          &torch.worker_globals)) {
        return NULL;
    }
    Py_INCREF(args); /* never released, which keeps the borrowed objects alive */
    torch.forward = probe.name_intern("forward", strlen("forward"));
    Py_RETURN_NONE;
}

static PyObject *note_compiled_optimizer(PyObject *Py_UNUSED(module),
                                         PyObject *Py_UNUSED(nothing)) {
    torch.has_compiled_optimizer = true;
    Py_RETURN_NONE;
}

static PyObject *forget_compiled_optimizer(PyObject *Py_UNUSED(module),
                                           PyObject *Py_UNUSED(nothing)) {
    torch.has_compiled_optimizer = false;
    Py_RETURN_NONE;
}

static PyObject *backward_hook(PyObject *Py_UNUSED(module), PyObject *args) {
    return hook_new(args, call_backward);
}

bool add_torch_call_api(PyObject *module) {
    static PyMethodDef functions[] = {
        {"learn_torch", learn_torch, METH_VARARGS, NULL},
        {"learn_autocast", learn_autocast, METH_VARARGS, NULL},
        {"intercept_module_calls", intercept_module_calls, METH_O, NULL},
        {"release_module_calls", release_module_calls, METH_O, NULL},
        {"note_compiled_optimizer", note_compiled_optimizer, METH_NOARGS, NULL},
        {"forget_compiled_optimizer", forget_compiled_optimizer, METH_NOARGS, NULL},
        {"called_models", called_models, METH_NOARGS, NULL},
        {"backward_hook", backward_hook, METH_VARARGS, NULL},
        {0}};
    return (names.training = PyUnicode_InternFromString("training")) &&
           (names.parameters = PyUnicode_InternFromString("_parameters")) &&
           (names.modules = PyUnicode_InternFromString("_modules")) &&
           (names.is_compiling = PyUnicode_InternFromString("_is_compiling_flag")) &&
           (names.worker_info = PyUnicode_InternFromString("_worker_info")) &&
           prepare_graph_reading() && PyModule_AddFunctions(module, functions) == 0;
}

/* MuJoCo's stepping functions, with the engine's own timers beneath them.
 *
 * The timers are read around each call, so resets, nstep, RK4 and several MjData need no care. If a
 * step has several calls, a phase counts once for all of them.
 */
#include "job/cpython/hook.h"
#include "job/cpython/mujoco_clock.h"
#include "job/cpython/mujoco_counters.h"
#include "job/cpython/mujoco_substeps.h"

static struct {
    PyTypeObject *data_type;
    PyObject *describe; /* called once, on the first MjData, and then NULL */
    PyObject *address_name;
    PyObject *time_name;
    /* Offsets within an mjData. `time_offset` is used only once it has matched `data.time`. */
    size_t time_offset;
    bool trusts_time_offset;
    size_t timer_offsets[MAX_DURATIONS]; /* the phases, and then the timers of whole calls */
    size_t timer_count;
    size_t step_timer;
    size_t phase_count;
    struct duration phases[MAX_DURATIONS];
    PyObject *count_substeps;
    /* The latest MjData's address is cached, because reading its attributes is slow. */
    PyObject *latest; /* a weak reference */
    char *latest_address;
} engine;

static bool learn_phase(PyObject *item, size_t index) {
    Py_ssize_t offset;
    Py_ssize_t parent;
    PyObject *name;
    if (!PyArg_ParseTuple(item, "nnO", &offset, &parent, &name)) {
        return false;
    }
    engine.timer_offsets[index] = (size_t)offset;
    engine.phases[index] = (struct duration){name_of(name), (size_t)parent, 0};
    return engine.phases[index].name != NULL;
}

static bool learn_timers(PyObject *phases, PyObject *whole_calls) {
    size_t phase_count = (size_t)PyList_GET_SIZE(phases);
    size_t timer_count = phase_count + (size_t)PyList_GET_SIZE(whole_calls);
    if (timer_count == phase_count || timer_count > MAX_DURATIONS) {
        return false;
    }
    for (size_t i = 0; i < phase_count; i++) {
        if (!learn_phase(PyList_GET_ITEM(phases, (Py_ssize_t)i), i)) {
            return false;
        }
    }
    for (size_t i = phase_count; i < timer_count; i++) {
        PyObject *offset = PyList_GET_ITEM(whole_calls, (Py_ssize_t)(i - phase_count));
        engine.timer_offsets[i] = PyLong_AsSize_t(offset);
    }
    if (PyErr_Occurred()) {
        return false;
    }
    engine.step_timer = engine.phase_count = phase_count;
    engine.timer_count = timer_count;
    return true;
}

static void learn_layout(PyObject *data) {
    PyObject *describe = engine.describe;
    engine.describe = NULL;
    PyObject *layout = PyObject_CallOneArg(describe, data);
    Py_ssize_t time_offset;
    PyObject *phases;
    PyObject *whole_calls;
    PyObject *clock_address;
    PyObject *runs_python;
    Py_ssize_t iterations[2];
    if (layout && PyTuple_Check(layout) &&
        PyArg_ParseTuple(layout, "nO!O!O!O(nn)", &time_offset, &PyList_Type, &phases, &PyList_Type,
                         &whole_calls, &PyLong_Type, &clock_address, &runs_python, &iterations[0],
                         &iterations[1]) &&
        learn_timers(phases, whole_calls)) {
        engine.time_offset = (size_t)time_offset;
        engine_clock_learn((engine_clock *)PyLong_AsVoidPtr(clock_address), runs_python);
        engine_counters_learn(engine.time_offset, (size_t)iterations[0], (size_t)iterations[1]);
    }
    defer_interrupt();
    PyErr_Clear();
    Py_XDECREF(layout);
    Py_DECREF(describe);
}

/* Returns the MjData argument, or NULL if there is none and the call will therefore fail. */
static PyObject *data_among(PyObject *const *args, size_t count, PyObject *keywords) {
    Py_ssize_t all = PyVectorcall_NARGS(count) + (keywords ? PyTuple_GET_SIZE(keywords) : 0);
    for (Py_ssize_t i = all; i-- > 0;) {
        if (PyObject_TypeCheck(args[i], engine.data_type)) {
            return args[i];
        }
    }
    return NULL;
}

static char *address_of(PyObject *data) {
    /* A weak reference is cleared before its object is freed, so a reused address cannot match. */
    if (LIKELY(engine.latest && ((PyWeakReference *)engine.latest)->wr_object == data)) {
        return engine.latest_address;
    }
    PyObject *number = PyObject_GetAttr(data, engine.address_name);
    char *address = number ? PyLong_AsVoidPtr(number) : NULL;
    Py_XDECREF(number);
    Py_XSETREF(engine.latest, address ? PyWeakref_NewRef(data, NULL) : NULL);
    engine.latest_address = address;
    PyErr_Clear();
    return address;
}

static double double_at(const char *address, size_t offset) {
    double value;
    memcpy(&value, address + offset, sizeof value);
    return value;
}

static double time_of(PyObject *data, const char *address) {
    if (LIKELY(address && engine.trusts_time_offset)) {
        return double_at(address, engine.time_offset);
    }
    PyObject *number = PyObject_GetAttr(data, engine.time_name);
    double seconds = number && PyFloat_Check(number) ? PyFloat_AS_DOUBLE(number) : 0;
    Py_XDECREF(number);
    PyErr_Clear();
    engine.trusts_time_offset = address && engine.time_offset && seconds > 0 &&
                                double_at(address, engine.time_offset) == seconds;
    return seconds;
}

static void set_double_at(char *address, size_t offset, double value) {
    memcpy(address + offset, &value, sizeof value);
}

/* Adding the phases costs as much as a small model's call, so those of all the calls that one
 * function gets in a step are added with the last. In an environment, the step before says which
 * that is. */
struct batch {
    const lap_name *function;
    uint64_t environment_step;
    uint64_t calls;
    uint64_t usual_calls;
    double seconds[MAX_DURATIONS];
};

static struct batch *batch_of(const lap_name *function) {
    static _Thread_local struct batch batches[3]; /* for mj_step, mj_step1 and mj_step2 */
    struct batch *batch = batches;
    while (batch->function && batch->function != function &&
           batch < batches + COUNT_OF(batches) - 1) {
        batch++;
    }
    batch->function = function;
    return batch;
}

static bool is_last_in_environment(struct batch *batch) {
    if (batch->environment_step != environment_steps) {
        batch->environment_step = environment_steps;
        /* A step with a reset may have many more calls than the next. */
        batch->usual_calls =
            batch->usual_calls ? MIN_OF(batch->usual_calls, batch->calls) : batch->calls;
        batch->calls = 0;
    }
    return ++batch->calls >= batch->usual_calls;
}

/* An unstable simulation resets itself, timers and all, in the middle of a call. */
static void count_phases(char *address, const double *before, const struct engine_timing *timing,
                         bool was_reset, struct batch *batch) {
    double counted[MAX_DURATIONS];
    for (size_t i = 0; i < engine.timer_count; i++) {
        counted[i] = double_at(address, engine.timer_offsets[i]);
        was_reset |= counted[i] < before[i];
    }
    for (size_t i = 0; i < engine.timer_count; i++) {
        double start = was_reset ? 0 : before[i];
        counted[i] -= start;
        if (timing->is_lent) {
            set_double_at(address, engine.timer_offsets[i], start);
        }
    }
    double unit_s = engine_timing_end(timing, counted[engine.step_timer]);
    for (size_t i = 0; i < engine.phase_count; i++) {
        batch->seconds[i] += counted[i] * unit_s;
    }
}

static void add_phases(struct batch *batch) {
    for (size_t i = 0; i < engine.phase_count; i++) {
        engine.phases[i].seconds = batch->seconds[i];
        batch->seconds[i] = 0;
    }
    follow_task();
    probe.durations_add(engine.phases, engine.phase_count);
}

/* Reading an attribute is too slow to do at every step, so contacts are averaged over the polls. */
static void follow_scene(PyObject *model, PyObject *data) {
    static const char *const sizes[] = {"nbody", "ngeom", "nv", NULL};
    static const char *const options[] = {"integrator", "solver",    "cone",
                                          "iterations", "tolerance", "noslip_iterations",
                                          "timestep",   NULL};
    static struct {
        uint64_t polls;
        uint64_t looks;
        uint64_t contacts;
        unsigned round;
    } seen;
    if (LIKELY(seen.polls == fact_polls)) {
        return;
    }
    seen.polls = fact_polls;
    PyObject *contacts = PyObject_GetAttrString(data, "ncon");
    seen.contacts += contacts && PyLong_Check(contacts) ? PyLong_AsUnsignedLongMask(contacts) : 0;
    seen.looks++;
    Py_XDECREF(contacts);
    PyErr_Clear();
    if (seen.round != fact_round && seen.looks > 1) {
        seen.round = fact_round;
        note_value("mujoco.mean_contacts", PyLong_FromUnsignedLongLong(seen.contacts / seen.looks),
                   FACT_OF_LOOP);
        note_attributes("mujoco", model, sizes);
        PyObject *opt = PyObject_GetAttrString(model, "opt");
        note_attributes("mujoco", opt, options);
        Py_XDECREF(opt);
    }
}

static PyObject *call_engine(PyObject *hook, PyObject *const *args, size_t count,
                             PyObject *keywords) {
    const Hook *self = (Hook *)hook;
    PyObject *data = data_among(args, count, keywords);
    if (!data) {
        return PyObject_Vectorcall(self->target, args, count, keywords);
    }
    TAKE_TURN();
    if (UNLIKELY(engine.describe)) {
        learn_layout(data);
    }
    static _Thread_local long substeps_taken;
    long substeps = self->ends_step && !is_inside_environment
                        ? substeps_here(engine.count_substeps, args[0])
                        : 1;
    bool is_timed = begin_found(self->name, self->work);
    char *address = address_of(data);
    bool has_phases = address && is_timed && engine.timer_count > 0;
    double time_before = time_of(data, address);
    double before[MAX_DURATIONS];
    for (size_t i = 0; has_phases && i < engine.timer_count; i++) {
        before[i] = double_at(address, engine.timer_offsets[i]);
    }
    struct engine_timing timing = has_phases ? engine_timing_begin() : (struct engine_timing){0};
    PyObject *result = OUT_OF_TURN(PyObject_Vectorcall(self->target, args, count, keywords));
    double simulated_s = result ? time_of(data, address) - time_before : 0;
    struct batch *batch = batch_of(self->name);
    if (self->ends_step) {
        substeps_taken = substeps_taken + 1 < substeps ? substeps_taken + 1 : 0;
    }
    bool is_last = is_inside_environment ? is_last_in_environment(batch)
                                         : substeps_taken == 0 || !self->ends_step;
    if (has_phases) {
        count_phases(address, before, &timing, simulated_s < 0, batch);
    }
    if (has_phases && is_last) {
        add_phases(batch);
    }
    if (is_timed) {
        end_found(self->name, END_COUNTED);
    }
    if (result && self->ends_step) {
        if (PyVectorcall_NARGS(count) > 1) {
            follow_scene(args[0], data);
        }
        if (is_last && address && probe.inside_a_step()) {
            engine_counters_add(data, address);
        }
        probe.found_advance(simulated_s, substeps_taken == 0);
        note_step_changed();
    }
    return result;
}

static PyObject *learn_mujoco(PyObject *Py_UNUSED(module), PyObject *args) {
    if (!PyArg_ParseTuple(args, "O!OO", &PyType_Type, &engine.data_type, &engine.describe,
                          &engine.count_substeps)) {
        return NULL;
    }
    Py_INCREF(engine.data_type);
    Py_INCREF(engine.describe);
    Py_INCREF(engine.count_substeps);
    Py_RETURN_NONE;
}

static PyObject *engine_hook(PyObject *Py_UNUSED(module), PyObject *args) {
    if (!engine.data_type) {
        PyErr_SetString(PyExc_RuntimeError, "learn_mujoco() comes first");
        return NULL;
    }
    return hook_new(args, call_engine);
}

bool add_mujoco_call_api(PyObject *module) {
    static PyMethodDef functions[] = {{"learn_mujoco", learn_mujoco, METH_VARARGS, NULL},
                                      {"engine_hook", engine_hook, METH_VARARGS, NULL},
                                      {0}};
    return (engine.address_name = PyUnicode_InternFromString("_address")) &&
           (engine.time_name = PyUnicode_InternFromString("time")) &&
           PyModule_AddFunctions(module, functions) == 0;
}

/* --calls: one counter for the whole process, which the recorder reads.
 *
 * With a range of steps, all threads' calls are counted while one of those steps is open. A
 * function that was already running when counting began shows its time, but 0 calls. The report
 * says when a process's calls are missing, unless it ended before it was sampled.
 *
 * The recorder keeps call paths to a depth of 2,048, in a twentieth of the size limit. Beyond that,
 * a new path keeps only its last caller and callee. The counts for each function and each caller
 * stay exact, even if they exceed the size limit.
 */
#include "job/cpython/calls.h"
#include "job/cpython/step_watch.h"

#include "base/channel.h"

atomic_bool steps_are_watched;

static struct counter counter = {.counts_builtins = true};
static bool is_hooked;

/* The range of steps to count. Without a name, it applies to the first loop that reaches it. */
static struct {
    int64_t first;
    int64_t end;
    const lap_name *name;
    const void *loop;
    unsigned long thread;
} wanted;

static bool send_to_recorder(void) {
    const char *address = getenv(ADDRESS_VARIABLE);
    return address && counter_open(&counter, true) &&
           channel_tell(address, channel_introduction(MESSAGE_CALLS), counter.memory.descriptor) >=
               0;
}

static void start(void) {
    if (is_hooked || (!counter.area && !send_to_recorder()) ||
        LOAD(counter.area->state) != COUNTS_SOUND) {
        return;
    }
    is_hooked = counter.is_counting = true;
    counter_take_open_frames(&counter);
    if (!counter_hook(&counter, NULL)) {
        counter_fail(&counter, COUNTS_HOOK_HELD);
    }
}

static void stop(void) {
    if (is_hooked) {
        is_hooked = false;
        counter_unhook(&counter, NULL);
        counter_end_calls(&counter);
    }
}

static bool is_wanted(const struct open_step *step) {
    return step->number >= wanted.first && step->number < wanted.end && step->has_name;
}

static void forget_counts(void) {
    stop();
    for (uint32_t i = 1; counter.area && i <= LOAD(counter.area->node_count); i++) {
        struct call_node *node = &counter.area->nodes[i];
        node->calls = node->self_ticks = node->total_ticks = 0;
    }
}

static bool should_count(const struct open_step *steps, size_t count) {
    size_t chosen = 0;
    while (chosen < count && steps[chosen].loop != wanted.loop) {
        chosen++;
    }
    /* A loop inside the chosen loop's first step replaces it, as batches do within epochs. */
    bool is_first = chosen < count && steps[chosen].number == wanted.first && wanted.first == 0;
    if (count > 0 && is_wanted(&steps[0]) &&
        (!wanted.loop || (is_first && chosen > 0 && !wanted.name))) {
        forget_counts();
        wanted.loop = steps[0].loop;
        wanted.thread = own_thread();
        chosen = 0;
    }
    steps_are_watched = chosen == count || steps[chosen].number < wanted.end;
    return chosen < count && is_wanted(&steps[chosen]);
}

void follow_watched_steps(void) {
    TAKE_TURN();
    if (wanted.loop && wanted.thread != own_thread()) {
        return;
    }
    struct open_step steps[MAX_WATCHED_LOOPS];
    bool counts = should_count(steps, probe.steps_open(steps, MAX_WATCHED_LOOPS, wanted.name));
    if (counts != is_hooked) {
        PyObject *exception[3];
        PyErr_Fetch(&exception[0], &exception[1], &exception[2]);
        (counts ? start : stop)();
        PyErr_Restore(exception[0], exception[1], exception[2]);
    }
}

/* Stops a forked child from adding to its parent's counts, until Python code restarts counting. */
static void pause_in_child(void) {
    counter.is_counting = false;
    counter.stack = NULL;
    counter.area = NULL;
    ARRAY_EACH (stack, counter.stacks) {
        (*stack)->top = (*stack)->calls;
    }
}

static PyObject *stop_counting(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing)) {
    TAKE_TURN();
    steps_are_watched = false;
    stop();
    counter_free(&counter);
    Py_RETURN_NONE;
}

static PyObject *start_counting(PyObject *module, PyObject *args) {
    TAKE_TURN();
    static bool knows_of_forks;
    long long first;
    long long end;
    PyObject *loop;
    int has_steps;
    if (!PyArg_ParseTuple(args, "pLLO", &has_steps, &first, &end, &loop)) {
        return NULL;
    }
    const lap_name *name = loop == Py_None ? NULL : name_of(loop);
    if (PyErr_Occurred()) {
        return NULL;
    }
    knows_of_forks = knows_of_forks || call_at_fork(NULL, NULL, pause_in_child);
    Py_DECREF(stop_counting(module, NULL));
    wanted.first = first;
    wanted.end = end;
    wanted.name = name;
    wanted.loop = NULL;
    steps_are_watched = has_steps && knows_of_forks;
    if (!has_steps && knows_of_forks) {
        start();
    }
    Py_RETURN_NONE;
}

bool add_call_recording_api(PyObject *module) {
    static PyMethodDef functions[] = {{"start_counting", start_counting, METH_VARARGS, NULL},
                                      {"stop_counting", stop_counting, METH_NOARGS, NULL},
                                      {0}};
    return PyModule_AddFunctions(module, functions) == 0;
}

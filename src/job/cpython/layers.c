#include "job/cpython/layers.h"

#include "base/array.h"
#include "job/cpython/graphs.h"
#include "job/cpython/tasks.h"

enum { MAX_LAYERS = 4096, MAX_LAYER_DEPTH = 32 };
enum direction { FORWARD, BACKWARD, DIRECTIONS };

/* A node in the tree of calls. The first is the model, and a parent comes before its children. */
struct layer {
    const lap_name *name;
    uint32_t parent;
    uint32_t first_child;
    uint32_t next_sibling;
    uint32_t depth;
    PyObject *hook;
    uint64_t ns[DIRECTIONS]; /* in this pass, and at first without its children */
};

_Thread_local bool follows_layers;

static struct {
    PyObject *names; /* from a module's address to its name, or to None if it is not shown */
    PyObject *name_model;
    ARRAY(struct layer) tree;
    struct {
        bool is_on;
        uint32_t layer;
        uint64_t since;
    } passes[DIRECTIONS];
    const void *running;     /* the innermost module that has a layer */
    long long latest_hooked; /* the sequence number of an autograd node */
    PyObject *register_prehook;
} layers;

bool layers_are_on(void) {
    TAKE_TURN();
    return layers.names != NULL;
}

static void move_to(enum direction direction, uint32_t layer) {
    uint64_t now = probe.ticks_reference_ns();
    layers.tree.items[layers.passes[direction].layer].ns[direction] +=
        now - layers.passes[direction].since;
    layers.passes[direction].layer = layer;
    layers.passes[direction].since = now;
}

static bool begin_pass(enum direction direction) {
    if (layers.passes[direction].is_on) {
        return false;
    }
    layers.passes[direction].is_on = true;
    layers.passes[direction].layer = 0;
    layers.passes[direction].since = probe.ticks_reference_ns();
    return true;
}

static void end_pass(enum direction direction) {
    struct layer *tree = layers.tree.items;
    move_to(direction, 0);
    layers.passes[direction].is_on = false;
    for (size_t i = layers.tree.count; i-- > 1;) {
        tree[tree[i].parent].ns[direction] += tree[i].ns[direction];
    }
    follow_task();
    bool is_wanted = !probe.found_is_deferred();
    for (size_t i = 0; i < layers.tree.count; i++) {
        const lap_name *path[MAX_LAYER_DEPTH];
        if (is_wanted && i > 0 && tree[i].ns[direction] > 0) {
            for (size_t at = i; at > 0; at = tree[at].parent) {
                path[tree[at].depth - 1] = tree[at].name;
            }
            probe.duration_add(path, tree[i].depth, (double)tree[i].ns[direction] / NS_PER_S);
        }
        tree[i].ns[direction] = 0;
    }
}

/* Autograd may call it on a device's thread, so it only sums. */
static PyObject *enter_in_backward(PyObject *number, PyObject *Py_UNUSED(gradients)) {
    TAKE_TURN();
    if (layers.passes[BACKWARD].is_on) {
        move_to(BACKWARD, (uint32_t)PyLong_AsUnsignedLongMask(number));
    }
    Py_RETURN_NONE;
}

/* Returns the parent if there is no room for another layer. */
static uint32_t add_layer(uint32_t parent, const lap_name *name) {
    static PyMethodDef enter = {"enter_layer", enter_in_backward, METH_O, NULL};
    uint32_t index = (uint32_t)layers.tree.count;
    uint32_t depth = index ? layers.tree.items[parent].depth + 1 : 0;
    PyObject *number =
        index < MAX_LAYERS && depth <= MAX_LAYER_DEPTH ? PyLong_FromUnsignedLong(index) : NULL;
    PyObject *hook = number ? PyCFunction_New(&enter, number) : NULL;
    struct layer *layer = hook ? ARRAY_PUSH(layers.tree) : NULL;
    Py_XDECREF(number);
    if (!layer) {
        Py_XDECREF(hook);
        PyErr_Clear();
        return parent;
    }
    *layer = (struct layer){name, parent, .depth = depth, .hook = hook};
    if (index > 0) {
        layer->next_sibling = layers.tree.items[parent].first_child;
        layers.tree.items[parent].first_child = index;
    }
    return index;
}

/* Returns a borrowed reference, or NULL for a module that has not been named. */
static PyObject *name_of_module(PyObject *module) {
    PyObject *address = layers.names ? PyLong_FromVoidPtr(module) : NULL;
    PyObject *name = address ? PyDict_GetItem(layers.names, address) : NULL;
    Py_XDECREF(address);
    return name;
}

static uint32_t layer_of(PyObject *module, uint32_t caller) {
    PyObject *text = name_of_module(module);
    const lap_name *name = text && text != Py_None ? name_of(text) : NULL;
    PyErr_Clear();
    uint32_t child = name ? layers.tree.items[caller].first_child : 0;
    while (child && layers.tree.items[child].name != name) {
        child = layers.tree.items[child].next_sibling;
    }
    return !name ? caller : child ? child : add_layer(caller, name);
}

/* The autograd node that was made last, among those of the tensors in some values. */
/* Says that the nodes which were made since the last such call belong to the layer. */
static void claim_nodes(PyObject *const *values, size_t count, uint32_t layer) {
    PyObject *node = newest_graph_node(values, count, &layers.latest_hooked);
    if (node) {
        drop_result(PyObject_CallMethodOneArg(node, layers.register_prehook,
                                              layers.tree.items[layer].hook));
        Py_DECREF(node);
    }
}

static size_t inputs_among(size_t count, PyObject *keywords) {
    return (size_t)(PyVectorcall_NARGS(count) - 1 + (keywords ? PyTuple_GET_SIZE(keywords) : 0));
}

PyObject *call_layer(vectorcallfunc call, PyObject *function, PyObject *const *args, size_t count,
                     PyObject *keywords) {
    TAKE_TURN();
    uint32_t caller = layers.passes[FORWARD].layer;
    /* A compiled module passes the call on to its base class. */
    const void *outer = layers.running;
    uint32_t layer = args[0] == outer ? caller : layer_of(args[0], caller);
    if (layer == caller) {
        return OUT_OF_TURN(call(function, args, count, keywords));
    }
    claim_nodes(args + 1, inputs_among(count, keywords), caller);
    move_to(FORWARD, layer);
    layers.running = args[0];
    PyObject *result = OUT_OF_TURN(call(function, args, count, keywords));
    layers.running = outer;
    move_to(FORWARD, caller);
    claim_nodes(&result, result != NULL, layer);
    return result;
}

PyObject *call_model_by_layers(vectorcallfunc call, PyObject *function, PyObject *const *args,
                               size_t count, PyObject *keywords) {
    TAKE_TURN();
    if (layers.names && !name_of_module(args[0])) {
        drop_result(PyObject_CallOneArg(layers.name_model, args[0]));
    }
    if (!layers.names || !begin_pass(FORWARD)) {
        return OUT_OF_TURN(call(function, args, count, keywords));
    }
    layers.latest_hooked = -1; /* each thread numbers its nodes on its own */
    claim_nodes(args + 1, inputs_among(count, keywords), 0);
    layers.running = args[0];
    follows_layers = true;
    PyObject *result = OUT_OF_TURN(call(function, args, count, keywords));
    follows_layers = false;
    claim_nodes(&result, result != NULL, 0);
    end_pass(FORWARD);
    return result;
}

static _Thread_local bool follows_backward;

void layers_begin_backward(void) {
    TAKE_TURN();
    follows_backward = layers.names && begin_pass(BACKWARD);
}

void layers_end_backward(void) {
    if (follows_backward) {
        TAKE_TURN();
        follows_backward = false;
        end_pass(BACKWARD);
    }
}

static PyObject *follow_layers(PyObject *Py_UNUSED(module), PyObject *args) {
    TAKE_TURN();
    PyObject *names = NULL;
    PyObject *name_model = NULL;
    if (!PyArg_ParseTuple(args, "|O!O", &PyDict_Type, &names, &name_model)) {
        return NULL;
    }
    if (layers.tree.count == 0) {
        add_layer(0, NULL);
    }
    Py_XSETREF(layers.names, name_model && layers.tree.count > 0 ? Py_NewRef(names) : NULL);
    Py_XSETREF(layers.name_model, Py_XNewRef(name_model));
    Py_RETURN_NONE;
}

bool add_layer_api(PyObject *module) {
    static PyMethodDef functions[] = {{"follow_layers", follow_layers, METH_VARARGS, NULL}, {0}};
    return (layers.register_prehook = PyUnicode_InternFromString("register_prehook")) &&
           PyModule_AddFunctions(module, functions) == 0;
}

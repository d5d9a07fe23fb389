#include "analysis/hot_places.h"

#include "base/libraries.h"

enum { DEEPEST_SHOWN = 5, MAX_LAUNCHING_FRAMES = 2 };

/* A call is a step of its own below this part of the one shown above it. */
static const double SPLIT = 0.85;
/* A library's function is named for its own time from this part of the whole. */
static const double HEAVY = 0.04;
/* A library's Python function is named with its callees from this part. */
static const double LARGE = 0.15;

static bool starts_with_any(const char *text, const char *const *starts) {
    while (*starts && !starts_with(text, *starts)) {
        starts++;
    }
    return *starts != NULL;
}

const char *short_file_name(const char *path) {
    const char *slash = *path != '/' ? NULL : strrchr(path, '/');
    const char *within = within_library(path);
    return within && !strstr(path, ".so") ? within : (slash ? slash + 1 : path);
}

/* An installed program, whose code then counts as the user's. */
struct installed {
    uint32_t library;    /* the text of a native library's path, or 0 */
    const char *package; /* the start of the paths of a Python package's files, or NULL */
    size_t package_length;
};

static bool is_in_package(const char *file, struct installed program) {
    return program.package && strncmp(file, program.package, program.package_length) == 0;
}

static bool is_users(const struct stacks *stacks, uint32_t frame, struct folded_frame above,
                     struct installed program) {
    static const char *const system[] = {"/usr/lib", "/usr/include", "/lib", "/rustc/", "[", NULL};
    const char *file = frame_file(stacks, frame);
    if (symbol_of(stacks, frame)->kind == SYMBOL_PYTHON) {
        /* Beneath another file, it is what dataclasses and the like have generated. */
        bool is_generated = strcmp(file, "<string>") == 0 && above.user &&
                            strcmp(frame_file(stacks, above.user), file) != 0;
        return (!is_library_file(file) || is_in_package(file, program)) && !is_generated;
    }
    bool is_library =
        within_library(file) || starts_with_any(file, system) || is_runtime_library(file);
    return is_native_symbol(symbol_of(stacks, frame)) && !above.is_in_python && *file &&
           (!is_library || symbol_of(stacks, frame)->file == program.library);
}

/* A program may be all in one installed library, with an executable that only calls it. Returns the
 * text of that library's path, or 0. `seconds` has a zero for each text. */
static uint32_t find_main_library(const struct profile *profile, double *seconds) {
    static const double MIN_SHARE = 0.7;
    const struct stacks *stacks = &profile->sampled.stacks;
    double all_s = 0;
    uint32_t largest = 0;
    ARRAY_EACH (sum, profile->sampled.sums.rows) {
        uint32_t library = 0; /* the outermost that is no runtime */
        size_t own_frames = 0;
        EACH_FRAME (frame, stacks, sum->key.stack) {
            const struct stack_symbol *symbol = symbol_of(stacks, frame);
            bool is_own = symbol->kind == SYMBOL_PYTHON ||
                          is_users(stacks, frame, (struct folded_frame){0}, (struct installed){0});
            own_frames += symbol->kind == SYMBOL_PYTHON
                              ? MAX_LAUNCHING_FRAMES + 1
                              : is_own && !strstr(frame_name(stacks, frame), "+0x");
            bool is_other = symbol->kind == SYMBOL_NATIVE && !is_own && symbol->file &&
                            !is_runtime_library(frame_file(stacks, frame));
            library = is_other ? symbol->file : library;
        }
        if (sum->key.state == STATE_RUNNING && (library || own_frames > 0)) {
            library = own_frames <= MAX_LAUNCHING_FRAMES ? library : 0;
            all_s += sampled_seconds(profile, sum);
            seconds[library] += sampled_seconds(profile, sum);
            largest = seconds[library] > seconds[largest] ? library : largest;
        }
    }
    return seconds[largest] >= MIN_SHARE * all_s ? largest : 0;
}

/* Returns the package that a stack enters first, if it has none of the user's code. The script that
 * pip writes for a command is not the user's. */
static struct installed package_run_by(const struct stacks *stacks, uint32_t leaf) {
    struct installed found = {0};
    EACH_FRAME (frame, stacks, leaf) {
        const char *file = frame_file(stacks, frame);
        const char *within = within_library(file);
        const char *name = strrchr(file, '/');
        bool is_command =
            name && name - file >= 4 && starts_with(name - 4, "/bin/") && !ends_with(name, ".py");
        if (symbol_of(stacks, frame)->kind != SYMBOL_PYTHON) {
            continue;
        }
        if (!is_library_file(file) && !is_command && strcmp(file, "<string>") != 0) {
            return (struct installed){0};
        }
        if (within && strstr(file, "-packages/") && !starts_with(within, "laptime/")) {
            found = (struct installed){0, file, (size_t)(within - file) + strcspn(within, "/") + 1};
        }
    }
    return found;
}

/* As with "python -m package", or a command that pip has installed. */
static struct installed find_main_package(const struct profile *profile) {
    static const double MIN_SHARE = 0.8;
    struct installed chosen = {0};
    uint64_t ns[2] = {0};
    for (int pass = 0; pass < 2 && (pass == 0 || chosen.package); pass++) {
        uint64_t most_ns = 0;
        ARRAY_EACH (sum, profile->sampled.sums.rows) {
            if (sum->key.process != ROLE_MAIN || (pass == 0 && sum->ns <= most_ns)) {
                continue;
            }
            struct installed own = package_run_by(&profile->sampled.stacks, sum->key.stack);
            most_ns = sum->ns;
            chosen = pass == 0 ? own : chosen;
            ns[own.package && is_in_package(own.package, chosen)] += pass == 1 ? sum->ns : 0;
        }
    }
    return (double)ns[true] >= MIN_SHARE * (double)(ns[true] + ns[false]) ? chosen
                                                                          : (struct installed){0};
}

bool frame_starts_a_worker(const struct stacks *stacks, uint32_t frame) {
    return strstr(frame_name(stacks, frame), "_bootstrap") &&
           ends_with(frame_file(stacks, frame), "multiprocessing/process.py");
}

bool frame_is_inline(const struct stacks *stacks, uint32_t frame) {
    const char *name = frame_name(stacks, frame);
    return ends_with(name, "comp>") || ends_with(name, "<genexpr>");
}

/* These return what they made without running it. */
static bool enters_a_compiler(const struct stacks *stacks, uint32_t frame) {
    static const char *const files[] = {
        "torch/_dynamo/convert_frame.py", "jax/_src/compiler.py", "numba/core/compiler.py",
        "triton/compiler/code_generator.py", "triton/backends/nvidia/compiler.py"};
    /* JAX traces and lowers a function in the same file that also runs it. */
    static const char *const of_jax[] = {"_trace_for_jit", "_resolve_and_lower",
                                         "MeshComputation.compile", NULL};
    bool enters = starts_with_any(frame_name(stacks, frame), of_jax) &&
                  strstr(frame_file(stacks, frame), "/jax/_src/");
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        enters |= ends_with(frame_file(stacks, frame), files[i]);
    }
    return enters;
}

bool is_gpu_wait_call(const struct profile *profile, const struct stacks *stacks, uint32_t symbol) {
    static const char *const endings[] = {
        "ynchronize", "ynchronize_device", "ynchronize_stream", "asnumpy",  "copy_to_host", ".get",
        ".item",      ".tolist",           ".__float__",        ".__int__", ".__bool__"};
    static const char *const libraries[] = {"cupy", "numba/cuda/", "warp/", NULL};
    static const char *const of_cuda[] = {"cudaDeviceSynchronize", "cudaStreamSynchronize",
                                          "cudaEventSynchronize",  "cuCtxSynchronize",
                                          "cuStreamSynchronize",   "cuEventSynchronize",
                                          "cuMemcpyDtoH",          NULL};
    if (!may_wait_for_gpu(profile)) {
        return false;
    }
    const struct stack_symbol *own = stacks_symbol(stacks, symbol);
    const char *name = stacks_text(stacks, own->name);
    if (is_native_symbol(own)) {
        return starts_with_any(name, of_cuda) || strcmp(name, "cudaMemcpy") == 0;
    }
    /* A Python method named get() is as likely to be that of a cache. */
    bool is_call = own->kind == SYMBOL_NATIVE_CALL;
    const char *owner = is_call ? name : within_library(stacks_text(stacks, own->file));
    bool waits = false;
    for (size_t i = 0; owner && starts_with_any(owner, libraries) && i < COUNT_OF(endings); i++) {
        waits |= ends_with(name, endings[i]) && (is_call || *endings[i] != '.');
    }
    return waits;
}

bool waits_for_gpu(const struct folding *folding, const struct sample_key *key) {
    return may_wait_for_gpu(folding->profile) &&
           (folding->frames[stack_with_call(key)].waits_for_gpu ||
            node_is_named(&folding->profile->nodes.items[key->section], GPU_WAIT_NAME));
}

struct folding folding_of(const struct profile *profile) {
    const struct stacks *stacks = &profile->sampled.stacks;
    double *by_file = calloc(stacks->text_ends.count + 1, sizeof *by_file);
    struct folding folding = {
        profile, false, by_file ? calloc(stacks->frames.count + 1, sizeof *folding.frames) : NULL};
    struct installed program = find_main_package(profile);
    program.library = by_file ? find_main_library(profile, by_file) : 0;
    free(by_file);
    for (uint32_t frame = 1; folding.frames && frame <= stacks->frames.count; frame++) {
        struct folded_frame own = folding.frames[stacks_frame(stacks, frame)->parent];
        if (frame_starts_a_worker(stacks, frame)) {
            own = (struct folded_frame){0};
        }
        if (own.import && !own.imported && strcmp(frame_name(stacks, frame), "<module>") == 0) {
            own.imported = frame;
        }
        if (!own.import && strcmp(frame_name(stacks, frame), "_find_and_load") == 0 &&
            strstr(frame_file(stacks, frame), "importlib")) {
            own.import = frame;
        }
        own.user = is_users(stacks, frame, own, program) ? frame : own.user;
        own.is_in_python |= symbol_of(stacks, frame)->kind == SYMBOL_PYTHON;
        /* Importing the compiler is not compiling. */
        own.is_compiling =
            own.is_compiling || (own.import <= own.user && enters_a_compiler(stacks, frame));
        own.waits_for_gpu = own.waits_for_gpu ||
                            is_gpu_wait_call(profile, stacks, stacks_frame(stacks, frame)->symbol);
        folding.frames[frame] = own;
    }
    uint64_t ns[2] = {0};
    bool has_own_sections = false;
    ARRAY_EACH (sum, profile->sampled.sums.rows) {
        /* NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): a sum's stack is one of the frames */
        bool is_import = folding.frames && folding.frames[sum->key.stack].import;
        ns[is_import] += sum->key.process == ROLE_MAIN ? sum->ns : 0;
        has_own_sections |=
            !is_import && sum->key.section && profile->nodes.items[sum->key.section].enclosing_loop;
    }
    folding.is_all_imports = ns[false] < ns[true] / 20 && !has_own_sections;
    return folding;
}

/* CUDA spins as it waits. */
static struct spent spent_in(const struct folding *folding, const struct sample_sum *sum) {
    double seconds = sampled_seconds(folding->profile, sum);
    bool works = sum->key.state == STATE_RUNNING && !waits_for_gpu(folding, &sum->key);
    return (struct spent){seconds, works ? 0 : seconds, sum->count};
}

static bool passes(const struct folding *folding, struct hot_filter filter,
                   const struct sample_key *key) {
    return folding->frames && key->process == filter.role &&
           (!filter.only_running || key->state == STATE_RUNNING) &&
           (!folding->frames[key->stack].import || folding->is_all_imports);
}

static uint32_t leaf_function(const struct stacks *stacks, uint32_t leaf) {
    uint32_t parent = stacks_frame(stacks, leaf)->parent;
    return parent && frame_is_mark(stacks, leaf, MARK_NO_STACK) ? parent : leaf;
}

static void add_to_function(struct time_tree *tree, const struct folding *folding,
                            const struct sample_sum *sum, uint32_t chosen, bool by_line) {
    const struct stacks *stacks = &folding->profile->sampled.stacks;
    const struct stack_frame *frame =
        stacks_frame(stacks, chosen ? chosen : leaf_function(stacks, sum->key.stack));
    struct spent spent = spent_in(folding, sum);
    spent_add(&tree->root.total, spent);
    uint32_t function = tree_add(tree, 0, frame->symbol, by_line ? frame->line : 0, spent);
    tree_add(tree, function, frame->symbol, frame->line, spent);
}

struct time_tree hot_functions(const struct folding *folding, struct hot_filter filter) {
    struct time_tree tree = {.shape.failed = !folding->frames};
    ARRAY_EACH (sum, folding->profile->sampled.sums.rows) {
        if (passes(folding, filter, &sum->key)) {
            add_to_function(&tree, folding, sum, folding->frames[sum->key.stack].user, false);
        }
    }
    tree_order(&tree);
    return tree;
}

bool has_sections(const struct profile *profile, uint32_t node) {
    bool has = profile->nodes.items[node].loop != NULL;
    EACH_CHILD (child, profile, node) {
        has |= !node_is_named(&profile->nodes.items[child], GC_NAME);
    }
    return has;
}

struct presence {
    double here;
    double elsewhere;
};

/* A few samples at a section's edge are seen on its wrong side. */
static bool is_shared(struct presence presence) { return presence.elsewhere > presence.here / 4; }

/* Returns all the time elsewhere. */
static double measure_presence(const struct folding *folding, uint32_t section,
                               struct presence *user_frames, struct presence *symbols) {
    const struct profile *profile = folding->profile;
    double elsewhere = 0;
    ARRAY_EACH (sum, profile->sampled.sums.rows) {
        const struct profile_node *node = &profile->nodes.items[sum->key.section];
        bool is_here = sum->key.section == section;
        if (!is_here && (!(node->loop || node->enclosing_loop) || node_is_named(node, GC_NAME))) {
            continue;
        }
        struct presence *user = &user_frames[folding->frames[sum->key.stack].user];
        *(is_here ? &user->here : &user->elsewhere) += (double)sum->ns;
        elsewhere += is_here ? 0 : (double)sum->ns;
        EACH_FRAME (frame, &profile->sampled.stacks, sum->key.stack) {
            struct presence *own = &symbols[stacks_frame(&profile->sampled.stacks, frame)->symbol];
            *(is_here ? &own->here : &own->elsewhere) += (double)sum->ns;
        }
    }
    return elsewhere;
}

/* laptime's wrappers are named only for the time that they take themselves. */
static bool is_our_wrapper(const struct stacks *stacks, uint32_t frame) {
    return strstr(frame_file(stacks, frame), "/laptime/integrations/") != NULL;
}

/* Beneath the user's frame: the outermost Python function that is not shared, or else the
 * innermost. */
static uint32_t own_call(const struct stacks *stacks, const struct presence *symbols, uint32_t leaf,
                         uint32_t user) {
    uint32_t call = 0;
    for (uint32_t frame = leaf; frame != user; frame = stacks_frame(stacks, frame)->parent) {
        if (symbol_of(stacks, frame)->kind == SYMBOL_PYTHON && !frame_is_inline(stacks, frame) &&
            !is_plumbing(frame_name(stacks, frame)) &&
            (!call || !(is_shared(symbols[stacks_frame(stacks, frame)->symbol]) ||
                        is_our_wrapper(stacks, frame)))) {
            call = frame;
        }
    }
    return call;
}

struct time_tree hot_in_section(const struct folding *folding, uint32_t section) {
    const struct profile *profile = folding->profile;
    const struct stacks *stacks = &profile->sampled.stacks;
    struct presence *user_frames =
        calloc(stacks->frames.count + stacks->symbols.count + 2, sizeof *user_frames);
    struct time_tree tree = {.shape.failed = !folding->frames || !user_frames};
    if (tree.shape.failed) {
        free(user_frames);
        return tree;
    }
    struct presence *symbols = user_frames + stacks->frames.count + 1;
    double elsewhere = measure_presence(folding, section, user_frames, symbols);
    bool looks_inside = has_sections(profile, section);
    ARRAY_EACH (sum, profile->sampled.sums.rows) {
        if (sum->key.section != section || sum->key.process != profile->nodes.items[section].root) {
            continue;
        }
        uint32_t user = folding->frames[sum->key.stack].user;
        uint32_t call = user && is_shared(user_frames[user])
                            ? own_call(stacks, symbols, sum->key.stack, user)
                            : 0;
        if (call && !looks_inside) {
            spent_add(&tree.root.total, spent_in(folding, sum));
        } else {
            bool runs_the_loop =
                user && !call && looks_inside &&
                symbols[stacks_frame(stacks, user)->symbol].elsewhere > elsewhere / 2;
            add_to_function(&tree, folding, sum, call ? call : user, runs_the_loop);
        }
    }
    free(user_frames);
    tree_order(&tree);
    return tree;
}

/* A native stack already says what the line was calling. */
static uint32_t shown_stack(const struct profile_sampled *sampled, const struct sample_key *key) {
    return sampled->is_native ? key->stack : stack_with_call(key);
}

static struct time_tree all_calls(const struct folding *folding, struct hot_filter filter) {
    const struct profile_sampled *sampled = &folding->profile->sampled;
    const struct stacks *stacks = &sampled->stacks;
    struct time_tree tree = {.shape.failed = !folding->frames};
    uint32_t frames[DEEPEST_STACK];
    ARRAY_EACH (sum, sampled->sums.rows) {
        if (!passes(folding, filter, &sum->key)) {
            continue;
        }
        uint32_t user = folding->frames[sum->key.stack].user;
        user = user && has_source_lines(symbol_of(stacks, user)) ? user : 0;
        struct spent spent = spent_in(folding, sum);
        spent_add(&tree.root.total, spent);
        uint32_t depth = stacks_unfold(stacks, shown_stack(sampled, &sum->key), frames);
        for (uint32_t i = user ? stacks_frame(stacks, user)->depth - 1 : 0, node = 0; i < depth;
             i++) {
            const struct stack_frame *frame = stacks_frame(stacks, frames[i]);
            if (frames[i] == user || frames[i] == sum->key.stack ||
                !is_our_wrapper(stacks, frames[i])) {
                node = tree_add(&tree, node, frame->symbol, frames[i] == user ? frame->line : 0,
                                spent);
            }
        }
    }
    return tree;
}

bool is_plumbing(const char *name) {
    static const char *const starts[] = {"pybind11::", "nanobind::", "std::", "c10::", NULL};
    return starts_with_any(name, starts) || strstr(name, "+0x") || strstr(name, "+?") ||
           strstr(name, "lambda") || strstr(name, "redispatch");
}

bool is_wrapper(const char *name) {
    return strstr(name, "<locals>") || ends_with(name, "_call_impl");
}

/* The call through which a library was entered, a large or native one where the time splits, or any
 * that does much of the work itself. */
static bool says_much(const struct stacks *stacks, const struct time_tree *all, uint32_t node,
                      uint32_t shown_above, uint32_t shown_depth) {
    const struct stack_frame *own = stacks_frame(&all->shape, node);
    const struct stack_symbol *symbol = stacks_symbol(stacks, own->symbol);
    const struct stack_frame *above = stacks_frame(&all->shape, shown_above);
    double seconds = tree_seconds(all, node);
    if (own->symbol == above->symbol) {
        return false;
    }
    if (seconds - tree_node(all, node)->children_s >= HEAVY * tree_seconds(all, 0)) {
        return true;
    }
    const char *name = stacks_text(stacks, symbol->name);
    bool may_show = shown_depth < DEEPEST_SHOWN && !is_plumbing(name);
    bool splits = seconds < SPLIT * tree_seconds(all, shown_above);
    if (is_native_symbol(symbol)) {
        return may_show && (splits || symbol->file != stacks_symbol(stacks, above->symbol)->file);
    }
    return (own->depth == 2 && above->line != 0) ||
           (may_show && splits && seconds >= LARGE * tree_seconds(all, 0) && !is_wrapper(name));
}

struct time_tree hot_lines(const struct folding *folding, struct hot_filter filter) {
    struct time_tree all = all_calls(folding, filter);
    struct time_tree shown = {.root.total = all.root.total};
    /* For each of all: the nearest at or above it that is shown, in both trees. */
    struct nearest {
        uint32_t in_all;
        uint32_t in_shown;
    } *nearest = calloc(all.nodes.count + 1, sizeof *nearest);
    shown.shape.failed = all.shape.failed || !nearest;
    for (uint32_t node = 1; !shown.shape.failed && node <= all.nodes.count; node++) {
        const struct stack_frame *own = stacks_frame(&all.shape, node);
        struct nearest above = nearest[node] = nearest[own->parent];
        if (own->parent == 0 ||
            says_much(&folding->profile->sampled.stacks, &all, node, above.in_all,
                      stacks_frame(&shown.shape, above.in_shown)->depth)) {
            nearest[node] =
                (struct nearest){node, tree_add(&shown, above.in_shown, own->symbol, own->line,
                                                tree_node(&all, node)->total)};
        }
    }
    free(nearest);
    tree_free(&all, &(struct buffer){0});
    tree_order(&shown);
    return shown;
}

struct time_tree hot_imports(const struct folding *folding, enum role role) {
    const struct profile_sampled *sampled = &folding->profile->sampled;
    struct time_tree tree = {.shape.failed = !folding->frames};
    ARRAY_EACH (sum, sampled->sums.rows) {
        const struct folded_frame *folded =
            folding->frames ? &folding->frames[sum->key.stack] : NULL;
        if (folded && folded->import && sum->key.process == role) {
            struct spent spent = spent_in(folding, sum);
            spent_add(&tree.root.total, spent);
            if (folded->imported) {
                tree_add(&tree, 0, stacks_frame(&sampled->stacks, folded->imported)->symbol, 0,
                         spent);
            }
        }
    }
    tree_order(&tree);
    return tree;
}

void add_place(struct buffer *out, const char *name, const char *file, uint32_t line) {
    buffer_add_text(out, name);
    /* A native function with no name is named after its file already. */
    if (*file && !(starts_with(name, file) && name[strlen(file)] == '+')) {
        buffer_printf(out, line ? " (%s:%u)" : " (%s)", file, line);
    }
}

const char *distinct_file_name(const struct stacks *stacks, uint32_t file) {
    const char *path = stacks_text(stacks, file);
    const char *name = short_file_name(path);
    for (size_t i = 0; *path == '/' && !within_library(path) && i < stacks->symbols.count; i++) {
        const struct stack_symbol *other = &stacks->symbols.items[i];
        const char *its = stacks_text(stacks, other->file);
        while (other->file != file && has_source_lines(other) && name > path + 1 &&
               ends_with(its, name - 1) && !within_library(its)) {
            for (name--; name[-1] != '/'; name--) {
            }
        }
    }
    return name;
}

void add_symbol_place(struct buffer *out, const struct stacks *stacks, uint32_t symbol,
                      uint32_t line) {
    const struct stack_symbol *own = stacks_symbol(stacks, symbol);
    add_place(out, stacks_text(stacks, own->name), distinct_file_name(stacks, own->file),
              has_source_lines(own) ? line : 0);
}

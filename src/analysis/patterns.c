#include "analysis/patterns.h"

#include "base/libraries.h"

bool text_matches(const char *pattern, const char *text) {
    for (; !strchr("*{ :", *pattern); pattern++, text++) {
        if (*pattern == ',' || *pattern == '}') {
            return text_matches(strchr(pattern, '}') + 1, text); /* an alternative has matched */
        }
        if (*pattern != *text) {
            return false;
        }
    }
    if (*pattern == '*') {
        while (*text && !text_matches(pattern + 1, text)) {
            text++;
        }
        return text_matches(pattern + 1, text);
    }
    if (*pattern != '{') {
        return *text == '\0';
    }
    for (; *pattern != '}'; pattern += 1 + strcspn(pattern + 1, ",}")) {
        if (text_matches(pattern + 1, text)) {
            return true;
        }
    }
    return false;
}

bool symbol_matches(const struct stacks *stacks, uint32_t symbol, const char *patterns) {
    const struct stack_symbol *own = stacks_symbol(stacks, symbol);
    const char *name = stacks_text(stacks, own->name);
    const char *path = stacks_text(stacks, own->file);
    bool is_python = own->kind == SYMBOL_PYTHON;
    if (!patterns || (is_python ? !is_library_file(path) : own->kind != SYMBOL_NATIVE_CALL)) {
        return false;
    }
    const char *file = short_file_name(path);
    const char *bare = strrchr(name, '.') ? strrchr(name, '.') + 1 : name;
    for (const char *at = patterns; *at; at += strcspn(at, " "), at += *at == ' ') {
        const char *colon = at + strcspn(at, ": ");
        bool matches = *colon == ':'
                           ? is_python && text_matches(at, file) &&
                                 (text_matches(colon + 1, name) || text_matches(colon + 1, bare))
                           : !is_python && text_matches(at, name);
        if (matches) {
            return true;
        }
    }
    return false;
}

uint32_t find_in_stack(const struct stacks *stacks, uint32_t leaf, const char *patterns) {
    uint32_t found = 0;
    EACH_FRAME (frame, stacks, leaf) {
        found =
            symbol_matches(stacks, stacks_frame(stacks, frame)->symbol, patterns) ? frame : found;
    }
    return found;
}

bool is_expected_work(const struct folding *folding, const struct sample_key *key) {
    static const char *const work =
        "{gymnasium,gym,dm_control,pettingzoo}/*:{step,reset} torch/nn/modules/*:* "
        "torch/{autograd,optim,distributed,_dynamo,_functorch,_inductor}/*:* "
        "torch/nn/functional.py:* "
        "{jax,keras,scipy,sklearn,numba}/*:* {jaxlib,mujoco,torch,Tensor,ArrayImpl}.*";
    static const char *const neighbour_search =
        "{LAMMPS_NS*Neighbor*build,nonbonded_verlet_t*constructPairlist,dd_partition_system}";
    const struct stacks *stacks = &folding->profile->sampled.stacks;
    EACH_FRAME (frame, stacks, key->stack) {
        if (is_native_symbol(symbol_of(stacks, frame)) &&
            text_matches(neighbour_search, frame_name(stacks, frame))) {
            return true;
        }
    }
    for (uint32_t frame = stack_with_call(key); frame != folding->frames[key->stack].user;
         frame = stacks_frame(stacks, frame)->parent) {
        if (symbol_matches(stacks, stacks_frame(stacks, frame)->symbol, work)) {
            return true;
        }
    }
    return false;
}

bool is_own_python(const struct folding *folding, const struct sample_key *key) {
    /* These are so quick that their time is that of the Python loop around them. */
    static const char *const small = "{list,dict,set,str,tuple,range,math,time,Random,_random,"
                                     "collections}.* numpy.{float,int}*.__*__";
    const struct stacks *stacks = &folding->profile->sampled.stacks;
    bool is_small = !key->call || !strchr(frame_name(stacks, key->call), '.') ||
                    symbol_matches(stacks, stacks_frame(stacks, key->call)->symbol, small);
    return key->state == STATE_RUNNING && !waits_for_gpu(folding, key) &&
           folding->frames[key->stack].user == key->stack &&
           (is_native_symbol(symbol_of(stacks, key->stack)) || (key->holds_gil && is_small));
}

bool awaits_results(const struct folding *folding, const struct sample_key *key) {
    return node_is_named(&folding->profile->nodes.items[key->section], JAX_WAIT_NAME) ||
           waits_for_gpu(folding, key) ||
           (key->state == STATE_BLOCKED &&
            find_in_stack(&folding->profile->sampled.stacks, stack_with_call(key),
                          "jax/_src/{api,array}.py:* jaxlib.* ArrayImpl.*"));
}

bool is_in_sections(const struct profile *profile, uint32_t node, const char *pattern) {
    for (; pattern && node >= ROOT_COUNT; node = profile->nodes.items[node].parent) {
        if (text_matches(pattern, profile->nodes.items[node].name)) {
            return true;
        }
    }
    return !pattern;
}

bool stack_has_function(const struct stacks *stacks, uint32_t leaf, uint32_t frame) {
    EACH_FRAME (each, stacks, frame ? leaf : 0) {
        if (symbol_of(stacks, each) == symbol_of(stacks, frame)) {
            return true;
        }
    }
    return false;
}

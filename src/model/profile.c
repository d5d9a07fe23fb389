#include "model/profile.h"

static uint32_t hash_of(uint32_t parent, const char *name, size_t length) {
    return hash_pair(hash_bytes(name, length), parent);
}

struct profile *profile_create(void) {
    struct profile *profile = calloc(1, sizeof *profile);
    if (!profile || !ARRAY_RESERVE(profile->nodes, ROOT_COUNT)) {
        profile_free(profile);
        return NULL;
    }
    profile->ranks = 1;
    profile->series = standard_series;
    profile->end = (struct process_end){.state = END_UNKNOWN, .step = NO_STEP};
    for (uint32_t root = 0; root < ROOT_COUNT; root++) {
        profile->nodes.items[profile->nodes.count++] =
            (struct profile_node){.root = root, .parent = root};
    }
    return profile;
}

static uint32_t append_child(struct profile *profile, uint32_t parent_index, const char *name,
                             size_t length) {
    uint32_t index = (uint32_t)profile->nodes.count;
    char *copy = calloc(1, length + 1);
    if (!copy || !ARRAY_RESERVE(profile->nodes, (size_t)index + 1) ||
        !index_add(&profile->index, hash_of(parent_index, name, length), index)) {
        free(copy);
        return NO_NODE;
    }
    struct profile_node *node = ARRAY_PUSH(profile->nodes);
    struct profile_node *parent = &profile->nodes.items[parent_index];
    node->name = memcpy(copy, name, length);
    node->name_length = (uint32_t)length;
    node->root = parent->root;
    node->parent = parent_index;
    node->depth = parent->depth + 1;
    if (parent->last_child == NO_NODE) {
        parent->first_child = index;
    } else {
        profile->nodes.items[parent->last_child].next_sibling = index;
    }
    parent->last_child = index;
    return index;
}

uint32_t profile_find_child(const struct profile *profile, uint32_t parent, const char *name,
                            size_t length) {
    uint32_t hash = hash_of(parent, name, length);
    INDEX_EACH (index, &profile->index, hash) {
        const struct profile_node *node = &profile->nodes.items[index];
        if (node->parent == parent && node->name_length == length &&
            memcmp(node->name, name, length) == 0) {
            return index;
        }
    }
    return NO_NODE;
}

uint32_t profile_child(struct profile *profile, uint32_t parent, const char *name, size_t length) {
    uint32_t child = profile_find_child(profile, parent, name, length);
    return child != NO_NODE ? child : append_child(profile, parent, name, length);
}

uint32_t profile_next(const struct profile *profile, uint32_t node) {
    const struct profile_node *nodes = profile->nodes.items;
    if (nodes[node].first_child != NO_NODE) {
        return nodes[node].first_child;
    }
    while (node >= ROOT_COUNT && nodes[node].next_sibling == NO_NODE) {
        node = nodes[node].parent;
    }
    return nodes[node].next_sibling;
}

uint32_t profile_next_section(const struct profile *profile, uint32_t node) {
    uint32_t next = profile_next(profile, node);
    for (uint32_t root = profile->nodes.items[node].root + 1; !next && root < ROLE_COUNT; root++) {
        next = profile_next(profile, root);
    }
    return next;
}

void profile_add_path(struct buffer *out, const struct profile *profile, uint32_t ancestor,
                      uint32_t node) {
    const struct profile_node *own = &profile->nodes.items[node];
    if (own->parent != ancestor && own->depth > 1) {
        profile_add_path(out, profile, ancestor, own->parent);
        buffer_add_text(out, "/");
    }
    buffer_add(out, own->name, own->name_length);
}

bool node_is_under(const struct profile *profile, uint32_t node, uint32_t ancestor) {
    while (node > ancestor && node >= ROOT_COUNT) {
        node = profile->nodes.items[node].parent;
    }
    return node == ancestor;
}

uint64_t profile_activity(const struct profile *profile) {
    uint64_t activity = 0;
    ARRAY_EACH (node, profile->nodes) {
        activity += node->calls + node->counter.count;
    }
    return activity;
}

static void profile_gpu_free(struct profile_gpu *gpu) {
    gpu_sums_free(&gpu->sums);
    free(gpu->profiled.items);
    free(gpu->own.items);
    free(gpu->within.items);
    free(gpu->kernels.items);
    free(gpu->operators.items);
}

void profile_free(struct profile *profile) {
    if (!profile) {
        return;
    }
    profile_free(profile->whole);
    if (!profile->sampled.is_borrowed) {
        stacks_free(&profile->sampled.stacks);
        buffer_free(&profile->sampled.notices);
    }
    ARRAY_EACH (node, profile->nodes) {
        if (node->loop) {
            tally_free(&node->loop->steps);
            table_destroy(node->loop->table);
            free(node->loop->rank_steps.items);
        }
        free(node->loop);
        free(node->name);
        free(node->by_rank);
        tally_free(&node->tally);
    }
    ARRAY_EACH (process, profile->processes) {
        process_info_free(process);
    }
    ARRAY_EACH (memory, profile->memory) {
        memory_record_free(&memory->record);
        free(memory->buffers.items);
    }
    free(profile->memory.items);
    free(profile->sampled.entries.items);
    free(profile->rank_list.items);
    free(profile->facts.items);
    sample_sums_free(&profile->ends.before);
    sample_sums_free(&profile->ends.after);
    sample_sums_free(&profile->ends.of_others);
    sample_sums_free(&profile->sampled.during_steps);
    stall_free(&profile->stall);
    profile_gpu_free(&profile->gpu);
    buffer_free(&profile->end.path);
    buffer_free(&profile->source.command);
    sample_sums_free(&profile->sampled.sums);
    free(profile->sampled.functions.items);
    sample_sums_free(&profile->sampled.calls);
    buffer_free(&profile->sampled.calls_wanted);
    free(profile->sampled.called.items);
    buffer_free(&profile->source.origin);
    free(profile->nodes.items);
    index_free(&profile->index);
    free(profile->processes.items);
    free(profile);
}

bool profile_has_workers(const struct profile *profile) {
    bool has = false;
    ARRAY_EACH (process, profile->processes) {
        has |= process->role == ROLE_WORKER;
    }
    return has;
}

uint32_t section_node(const struct profile *profile, const struct stacks *stacks, uint32_t section,
                      enum role role) {
    if (section == 0) {
        return NO_NODE;
    }
    uint32_t above = stacks_frame(stacks, section)->parent;
    uint32_t parent = above ? section_node(profile, stacks, above, role) : role;
    uint32_t name = symbol_of(stacks, section)->name;
    return above && parent == NO_NODE
               ? NO_NODE
               : profile_find_child(profile, parent, stacks_text(stacks, name),
                                    stacks_text_length(stacks, name));
}

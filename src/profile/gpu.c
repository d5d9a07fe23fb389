#include "profile/profile.h"

static uint32_t hash_of(const struct gpu_sum *sum) {
    const struct sighting *seen = &sum->seen;
    return hash_pair((uint64_t)seen->section << 32 | seen->stack,
                     (uint64_t)seen->process << 32 ^ seen->thread_id ^ (uint64_t)sum->device << 24);
}

static bool has_same_key(const struct gpu_sum *a, const struct gpu_sum *b) {
    return a->seen.section == b->seen.section && a->seen.stack == b->seen.stack &&
           a->seen.process == b->seen.process && a->seen.thread_id == b->seen.thread_id &&
           a->kind == b->kind && a->flags == b->flags && a->device == b->device;
}

struct gpu_sum *gpu_sums_find(const struct gpu_sums *sums, const struct gpu_sum *key) {
    uint32_t hash = hash_of(key);
    INDEX_EACH (known, &sums->index, hash) {
        if (has_same_key(&sums->rows.items[known - 1], key)) {
            return &sums->rows.items[known - 1];
        }
    }
    return NULL;
}

bool gpu_sums_add(struct gpu_sums *sums, const struct gpu_sum *more) {
    struct gpu_sum *row = gpu_sums_find(sums, more);
    if (row) {
        for (size_t i = 0; i < GPU_FIGURES; i++) {
            row->figures[i] = (int64_t)((uint64_t)row->figures[i] + (uint64_t)more->figures[i]);
        }
        return true;
    }
    row = ARRAY_PUSH(sums->rows);
    if (row) {
        *row = *more;
    }
    return row && index_add(&sums->index, hash_of(more), sums->rows.count);
}

void gpu_sums_free(struct gpu_sums *sums) {
    free(sums->rows.items);
    index_free(&sums->index);
    *sums = (struct gpu_sums){0};
}

static double figure(const struct profile *profile, const struct gpu_sum *sum,
                     enum gpu_figure which) {
    double value = (double)sum->figures[which] / profile->ranks;
    return which == FIGURE_COUNT || which == FIGURE_BYTES ? value : seconds_of(value);
}

static void add_to_totals(struct gpu_totals *totals, const struct profile *profile,
                          const struct gpu_sum *sum) {
    double count = figure(profile, sum, FIGURE_COUNT);
    double seconds = figure(profile, sum, FIGURE_NS);
    double blocked_s = figure(profile, sum, FIGURE_BLOCKED_NS);
    if (runs_on_device(sum->kind)) {
        totals->work_s += seconds;
        totals->busy_s += figure(profile, sum, FIGURE_BUSY_NS);
        totals->idle_s += figure(profile, sum, FIGURE_IDLE_NS);
        totals->exposed_s += figure(profile, sum, FIGURE_EXPOSED_NS);
        totals->wait_s += blocked_s;
        totals->graph_launches += sum->flags & GPU_FIRST_OF_GRAPH ? count : 0;
    }
    if (sum->kind == GPU_KERNEL) {
        totals->kernels += count;
        totals->kernel_s += seconds;
    } else if (sum->kind == GPU_COPY) {
        totals->copies += count;
        totals->copy_s += seconds;
    } else if (sum->kind == GPU_WAIT) {
        totals->sync_wait_s += seconds;
        totals->wait_s += seconds;
    }
}

/* These hold what lies beneath them already. */
static void add_to_own_node(struct gpu_totals *totals, const struct profile *profile,
                            const struct gpu_sum *sum) {
    double seconds = figure(profile, sum, FIGURE_NS);
    totals->span_s += sum->kind == GPU_SPAN ? seconds : 0;
    totals->timed_steps += sum->kind == GPU_STEP ? figure(profile, sum, FIGURE_COUNT) : 0;
    totals->timed_s += sum->kind == GPU_STEP ? seconds : 0;
    totals->pause_s += sum->kind == GPU_PAUSE ? seconds : 0;
}

static void add_to_named(struct gpu_named *named, const struct profile *profile,
                         const struct gpu_sum *sum) {
    named->count += figure(profile, sum, FIGURE_COUNT);
    named->seconds += figure(profile, sum, FIGURE_NS);
    named->self_s += figure(profile, sum, sum->kind == GPU_OPERATOR ? FIGURE_HOST_NS : FIGURE_NS);
    named->bytes += figure(profile, sum, FIGURE_BYTES);
}

static int by_own_time(const void *a, const void *b) {
    const struct gpu_named *first = a;
    const struct gpu_named *second = b;
    int order = compare_falling(first->self_s, second->self_s);
    return order ? order : compare_uint32(&first->name, &second->name);
}

static bool list_by_name(const struct profile *profile, enum gpu_kind kind, gpu_list *list) {
    struct gpu_sums named = {0};
    bool has_memory = true;
    ARRAY_EACH (sum, profile->gpu.sums.rows) {
        struct gpu_sum by_name = {.seen = {.stack = sum->seen.stack}, .kind = kind};
        by_name.seen.process = kind == GPU_OPERATOR ? sum->seen.process : 0;
        memcpy(by_name.figures, sum->figures, sizeof by_name.figures);
        has_memory &= sum->kind != kind || gpu_sums_add(&named, &by_name);
    }
    ARRAY_EACH (sum, named.rows) {
        struct gpu_named *row = ARRAY_PUSH(*list);
        has_memory &= row != NULL;
        if (row) {
            *row = (struct gpu_named){.name = sum->seen.stack, .role = sum->seen.process};
            add_to_named(row, profile, sum);
        }
    }
    gpu_sums_free(&named);
    ARRAY_SORT(*list, by_own_time);
    return has_memory;
}

bool profile_sum_gpu(struct profile *profile) {
    struct profile_gpu *gpu = &profile->gpu;
    if (!gpu->has_pieces && !gpu->has_spans && gpu->sums.rows.count == 0) {
        return true;
    }
    if (!ARRAY_EXTEND(gpu->own, profile->nodes.count) ||
        !ARRAY_EXTEND(gpu->within, profile->nodes.count)) {
        return false;
    }
    ARRAY_EACH (sum, gpu->sums.rows) {
        uint32_t node = sum->seen.section;
        add_to_totals(&gpu->all, profile, sum);
        add_to_own_node(&gpu->all, profile, sum);
        add_to_totals(&gpu->own.items[node], profile, sum);
        add_to_own_node(&gpu->within.items[node], profile, sum);
        for (; node >= ROOT_COUNT; node = profile->nodes.items[node].parent) {
            add_to_totals(&gpu->within.items[node], profile, sum);
        }
        if (sum->kind == GPU_COPY && (sum->flags & GPU_DIRECTION_MASK) < COPY_DIRECTIONS) {
            add_to_named(&gpu->copies[sum->flags & GPU_DIRECTION_MASK], profile, sum);
        }
    }
    return list_by_name(profile, GPU_KERNEL, &gpu->kernels) &&
           list_by_name(profile, GPU_OPERATOR, &gpu->operators);
}

void profile_gpu_free(struct profile_gpu *gpu) {
    gpu_sums_free(&gpu->sums);
    free(gpu->profiled.items);
    free(gpu->own.items);
    free(gpu->within.items);
    free(gpu->kernels.items);
    free(gpu->operators.items);
}

double gpu_seconds_of(const struct profile *profile, uint32_t node) {
    const struct profile_gpu *gpu = &profile->gpu;
    if (node >= gpu->within.count || !(gpu->has_pieces || gpu->has_spans)) {
        return NAN;
    }
    double span_s = gpu->within.items[node].span_s;
    return gpu->has_spans ? (span_s > 0 ? span_s : NAN) : gpu->within.items[node].work_s;
}

double gpu_wait_seconds_of(const struct profile *profile, uint32_t node) {
    const struct profile_gpu *gpu = &profile->gpu;
    return gpu->has_pieces && node < gpu->within.count ? gpu->within.items[node].wait_s : NAN;
}

double timed_share_of(const struct profile *profile, uint32_t node) {
    const struct profile_node *nodes = profile->nodes.items;
    for (; node >= ROOT_COUNT && node < profile->gpu.within.count; node = nodes[node].parent) {
        double timed_s = profile->gpu.within.items[node].timed_s;
        if (nodes[node].loop && timed_s > 0) {
            return fmin(timed_s / nodes[node].loop->total_s, 1);
        }
    }
    return profile->gpu.all.timed_steps > 0 ? NAN : 1;
}

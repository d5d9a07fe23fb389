#include "analysis/verdict.h"

#include "analysis/evidence.h"
#include "analysis/patterns.h"
#include "analysis/rule.h"
#include "base/units.h"
#include "model/ranks.h"

enum { PARTS_NAMED = 3 };

static const double ENOUGH = 0.7; /* of the loop, after which no more parts are named */
static const double MIN_PART = 0.1;
static const double SPREAD_OUT = 0.3; /* if no function has this much, their caller is named too */
static const double SLIGHT = 0.05;    /* of the loop, for all of its findings together */

static const char *activity_of(const struct folding *folding, const struct step_table *table) {
    const struct profile *profile = folding->profile;
    double all_s = 0;
    double running_s = 0;
    double python_s = 0;
    double gpu_s = 0;
    ARRAY_EACH (sample, table->samples) {
        struct sample_key key = key_of_sample(sample);
        double seconds = sample->step == NO_STEP ? 0 : sample->seconds;
        all_s += seconds;
        bool spins = is_communication(&profile->nodes.items[key.section]);
        running_s += sample->state == STATE_RUNNING && !spins ? seconds : 0;
        gpu_s += waits_for_gpu(folding, &key) ? seconds : 0;
        python_s += is_own_python(folding, &key) && sample->holds_gil ? seconds : 0;
    }
    if (gpu_sets_the_pace(table)) {
        return "the GPU, which is never idle";
    }
    if (may_wait_for_gpu(profile)) {
        return gpu_s >= all_s / 2 ? "the GPU, for which it waits"
                                  : "the GPU, or by launching its work";
    }
    /* JAX and thread pools compute on other threads, while the loop's own thread waits. But MPI's
     * other ranks use their cores whether they work or wait. */
    struct core_use use = table_core_use(table, (struct step_range){0, INT64_MAX});
    double others_s =
        may_have_spinning_pool(profile, table) ? others_running_s(profile) : use.others_cpu_s;
    bool computes = running_s + (uses_mpi(profile) ? 0 : others_s) >= all_s / 2;
    return python_s >= all_s / 2 ? "your own Python code" : computes ? "computing" : "waiting";
}

/* Names the largest sections directly under the loop. Returns the share that they have. */
static double add_sections(struct buffer *out, const struct profile *profile, uint32_t loop) {
    const struct profile_node *nodes = profile->nodes.items;
    int64_t limit_ns = INT64_MAX;
    double named = 0;
    for (size_t count = 0; count < PARTS_NAMED && named < ENOUGH; count++) {
        uint32_t next = NO_NODE;
        EACH_CHILD (child, profile, loop) {
            bool is_larger = !next || nodes[child].total_ns > nodes[next].total_ns;
            next = nodes[child].total_ns < limit_ns && is_larger ? child : next;
        }
        double share = (double)nodes[next].total_ns / (double)nodes[loop].total_ns;
        if (!next || !(share >= MIN_PART)) {
            break;
        }
        buffer_add_text(out, count ? ", " : ": ");
        add_share(out, share);
        buffer_add_text(out, " in ");
        profile_add_path(out, profile, loop, next);
        limit_ns = nodes[next].total_ns;
        named += share;
    }
    return named;
}

/* Returns the innermost of the user's functions that most of the loop lies beneath, or 0. */
static uint32_t common_caller(const struct folding *folding, const struct step_table *table,
                              double *share) {
    const struct stacks *stacks = &folding->profile->sampled.stacks;
    struct time_tree tree = {0};
    ARRAY_EACH (sample, table->samples) {
        uint32_t frames[DEEPEST_STACK];
        uint32_t depth = sample->step == NO_STEP ? 0 : stacks_unfold(stacks, sample->stack, frames);
        struct spent spent = {depth ? sample->seconds : 0, 0, 1};
        spent_add(&tree.root.total, spent);
        for (uint32_t i = 0, node = 0; i < depth; i++) {
            if (folding->frames[frames[i]].user == frames[i]) {
                node = tree_add(&tree, node, stacks_frame(stacks, frames[i])->symbol, 0, spent);
            }
        }
    }
    tree_order(&tree);
    uint32_t symbol = 0;
    for (uint32_t node = tree.root.first_child;
         node && tree_seconds(&tree, node) >= ENOUGH * tree_seconds(&tree, 0);
         node = tree_node(&tree, node)->first_child) {
        symbol = stacks_frame(&tree.shape, node)->symbol;
        *share = tree_seconds(&tree, node) / tree_seconds(&tree, 0);
    }
    tree_free(&tree, &(struct buffer){0});
    return symbol;
}

static void add_function(struct buffer *out, const struct folding *folding, uint32_t loop,
                         bool is_first) {
    const struct profile_node *node = &folding->profile->nodes.items[loop];
    struct time_tree tree = hot_in_section(folding, loop);
    uint32_t first = tree.root.first_child;
    double share = first ? tree_seconds(&tree, first) / tree_seconds(&tree, 0) *
                               (double)node->self_ns / (double)node->total_ns
                         : 0;
    if (share >= MIN_PART) {
        const struct stack_frame *frame = stacks_frame(&tree.shape, first);
        buffer_add_text(out, is_first ? ": " : ", ");
        add_share(out, share);
        buffer_add_text(out, " in ");
        add_symbol_place(out, &folding->profile->sampled.stacks, frame->symbol, frame->line);
    }
    const struct stacks *stacks = &folding->profile->sampled.stacks;
    double beneath = 1;
    uint32_t caller =
        is_first && share < SPREAD_OUT ? common_caller(folding, node->loop->table, &beneath) : 0;
    if (caller && beneath < 0.995) {
        buffer_add_text(out, share >= MIN_PART ? ", and " : ": ");
        add_share(out, beneath);
        buffer_add_text(out, " beneath ");
        add_symbol_place(out, stacks, caller, stacks_symbol(stacks, caller)->line);
    }
    tree_free(&tree, out);
}

void say_what_bounds(struct findings *findings, const struct folding *folding) {
    const struct profile *profile = findings->profile;
    const struct profile_loop *loop = profile->nodes.items[profile->chosen_loop].loop;
    bool are_slight = true;
    double cost_s = 0;
    ARRAY_EACH (finding, findings->list) {
        are_slight &= finding->rule == &spike_rule && !finding->diagnosis;
        cost_s += finding->cost_s;
    }
    if (!are_slight || (loop && cost_s > SLIGHT * loop->total_s) || !folding->frames || !loop ||
        !loop->table || loop->step_count < MIN_STEPS || loop->table->samples.count < MIN_SAMPLES ||
        profile->source.origin.length > 0) {
        return;
    }
    struct buffer *out = &findings->verdict;
    buffer_add_text(out, findings->list.count > 0 ? "Nothing else to fix was found. "
                                                  : "Nothing to fix was found. ");
    if (findings->loops > 1) {
        buffer_add_text(out, "The loop ");
        profile_add_path(out, profile, profile->nodes.items[profile->chosen_loop].root,
                         profile->chosen_loop);
    }
    buffer_printf(out, "%s is bound by %s", findings->loops > 1 ? "" : "The loop",
                  activity_of(folding, loop->table));
    if (gpu_sets_the_pace(loop->table)) {
        buffer_add_text(out, "."); /* the host's sections do not show whose work that is */
        return;
    }
    double named = add_sections(out, profile, profile->chosen_loop);
    if (named < ENOUGH) {
        add_function(out, folding, profile->chosen_loop, named == 0);
    }
    buffer_add_text(out, ".");
}

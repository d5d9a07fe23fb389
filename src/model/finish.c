/* Computes each node's figures, so that its children and its self time add up to its total. */

#include "model/ranks.h"
#include "model/step_table.h"

/* Sums wrap instead of overflowing, since damaged totals may hold anything. */
static int64_t plus(int64_t a, int64_t b) { return (int64_t)((uint64_t)a + (uint64_t)b); }

static double last_seconds(const struct profile *profile, const struct profile_node *node) {
    if (node->loop || node->enclosing_loop == NO_NODE) {
        return node->tally.last_at ? seconds_of((double)node->tally.last) : NAN;
    }
    const struct tally *steps = &profile->nodes.items[node->enclosing_loop].loop->steps;
    if (steps->samples == 0) {
        return NAN;
    }
    return node->tally.last_at == steps->last_at ? seconds_of((double)node->tally.last) : 0;
}

void loop_average_over(struct profile_loop *loop, uint32_t ranks) {
    loop->step_count = count_per_rank(loop->steps.samples, ranks);
    loop->total_s = seconds_of((double)loop->steps.sum) / ranks;
    loop->between_s = seconds_of((double)loop->steps.between) / ranks;
}

double loop_items_per_step(const struct profile_loop *loop) {
    /* Steps that are known only from events, after the latest totals, have no count. */
    static const double MIN_SIZED_SHARE = 0.9;
    double sized = (double)loop->steps.sized_steps;
    bool is_known = loop->steps.items > 0 && sized > 0 &&
                    sized >= MIN_SIZED_SHARE * (double)loop->steps.samples;
    return is_known ? (double)loop->steps.items / sized : NAN;
}

double loop_elapsed_s(const struct profile *profile, const struct profile_loop *loop) {
    static const double OVERLAP = 1.05;
    const struct step_table *table = loop->table;
    bool is_whole = table && table->to > table->from && !profile->source.is_step_range &&
                    profile->lost_events == 0 && profile->source.damaged_bytes == 0 &&
                    profile->ranks == 1 && table->steps_seen == loop->step_count;
    double span_s = is_whole ? seconds_of((double)(table->to - table->from)) : INFINITY;
    span_s = loop->span_s > 0 ? loop->span_s : span_s;
    return loop->total_s > OVERLAP * span_s ? span_s : loop->total_s;
}

static uint32_t stepping_ranks(const struct profile *profile, const struct profile_node *loop) {
    uint32_t ranks = 0;
    for (size_t i = 0; loop->by_rank && i < profile->ranks; i++) {
        ranks += loop->by_rank[i].calls > 0;
    }
    return ranks ? ranks : profile->ranks;
}

static void finish_node(struct profile *profile, uint32_t index) {
    struct profile_node *node = &profile->nodes.items[index];
    int64_t children_ns = 0;
    int64_t children_stepped_ns = 0;
    double children_last_s = 0;
    bool has_added_child = false;
    node->open_ns = (int64_t)node->tally.open;
    EACH_CHILD (child_index, profile, index) {
        const struct profile_node *child = &profile->nodes.items[child_index];
        children_ns = plus(children_ns, child->total_ns);
        children_stepped_ns = plus(children_stepped_ns, child->stepped_ns);
        children_last_s += child->last_s;
        has_added_child |= child->is_added;
        node->open_ns = plus(node->open_ns, child->open_ns);
        node->has_inner_loop |= child->holds_loop;
    }
    node->holds_loop = node->loop || node->has_inner_loop;
    /* A call that is still open counts for as much as its finished children. */
    node->total_ns =
        plus(plus((int64_t)node->tally.sum, node->tally.extra), node->open_ns) / profile->ranks;
    /* Only durations measured elsewhere can really exceed their parent. Any other excess is
     * rounding, or a thread that was read in the middle of an update. */
    if (node->total_ns < children_ns && (!has_added_child || node->tally.samples == 0)) {
        node->total_ns = children_ns;
    }
    node->self_ns = (int64_t)((uint64_t)node->total_ns - (uint64_t)children_ns);
    node->calls = count_per_rank(node->tally.samples + node->tally.folded, profile->ranks);
    node->call_time = tally_distribution(&node->tally);
    node->stepped_ns = node_is_implied(node) ? children_stepped_ns : (int64_t)node->tally.stepped;
    node->last_s = node_is_implied(node) ? children_last_s : last_seconds(profile, node);
    if (node->loop) {
        node->loop->ranks = stepping_ranks(profile, node);
        loop_average_over(node->loop, profile->ranks);
        node->loop->step_time = tally_distribution(&node->loop->steps);
    }
}

void profile_finish(struct profile *profile) {
    struct profile_node *nodes = profile->nodes.items;
    for (size_t index = ROOT_COUNT; index < profile->nodes.count; index++) {
        uint32_t parent = nodes[index].parent;
        nodes[index].enclosing_loop = nodes[parent].loop ? parent : nodes[parent].enclosing_loop;
    }
    for (size_t index = profile->nodes.count; index-- > 0;) {
        finish_node(profile, (uint32_t)index);
    }
    ranks_finish(profile);
}

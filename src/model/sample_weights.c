#include "model/sample_weights.h"

#include "format/detail.h"
#include "model/ranks.h"

static const double DEVIATIONS = 3; /* of a count of samples, which chance does not explain */

struct weight {
    double sampled_ns;
    double excess_ns;
    /* Of an outermost loop, or of the root for what is in none. */
    double waits_excess_ns;
    double work_ns;
};

static uint32_t scope_of(const struct profile *profile, uint32_t node) {
    const struct profile_node *nodes = profile->nodes.items;
    while (nodes[node].enclosing_loop != NO_NODE) {
        node = nodes[node].enclosing_loop;
    }
    return nodes[node].loop ? node : NO_NODE;
}

/* No rank waits for another while it imports, so those samples are as they should be. */
static bool is_work(const struct sample_weights *weights, const struct sample_key *key) {
    const struct stacks *stacks = weights->stacks;
    const struct profile_node *node = &weights->profile->nodes.items[key->section];
    bool works = key->process == ROLE_MAIN && !is_communication(node) &&
                 !(node->name && is_mpi_set_up(node));
    EACH_FRAME (frame, stacks, works ? key->stack : 0) {
        works &= !strstr(frame_file(stacks, frame), "importlib");
    }
    return works;
}

static void note_events(void *context, struct lane_reading *lane, const struct event *events,
                        size_t count) {
    (void)context;
    uint64_t *last = &lane->process->last_event_at;
    *last = count > 0 ? MAX_OF(*last, events[count - 1].end) : *last;
}

/* A call that has not ended has samples, but no time yet. This is the longest that such calls can
 * have taken, in all ranks together. */
static double open_calls_ns(struct recording *recording) {
    double ns = 0;
    ARRAY_EACH (stream, recording->streams) {
        read_detail(recording, stream,
                    &(struct detail_visitor){.events = note_events, .from = stream->fresh});
        ARRAY_EACH (process, stream->processes) {
            uint64_t end =
                process->has_final_totals ? process->record.seen_at : stream->status.time;
            if (process->is_selected && process->record.info.role == ROLE_MAIN &&
                process->snapshot.lanes.count > 0) {
                ns += fmax((double)end - (double)process->last_event_at, 0);
            }
        }
    }
    return ns;
}

static bool find_excess(const struct profile *profile, const struct sample_sums *sums,
                        double open_ns, struct weight *weights) {
    memset(weights, 0, profile->nodes.count * sizeof *weights);
    ARRAY_EACH (sum, sums->rows) {
        weights[sum->key.section].sampled_ns += sum->key.process == ROLE_MAIN ? (double)sum->ns : 0;
    }
    bool has_any = false;
    double period_ns = (double)profile->sampled.period_ns;
    EACH_SECTION (node, profile) {
        const struct profile_node *own = &profile->nodes.items[node];
        double exact_ns = (double)own->self_ns * profile->ranks + open_ns;
        double excess_ns = weights[node].sampled_ns - exact_ns;
        if (is_communication(own) && own->calls > 0 &&
            excess_ns > DEVIATIONS * sqrt(weights[node].sampled_ns * period_ns)) {
            weights[node].excess_ns = excess_ns;
            weights[scope_of(profile, node)].waits_excess_ns += excess_ns;
            has_any = true;
        }
    }
    return has_any;
}

bool sample_weights_find(struct sample_weights *weights, struct recording *recording,
                         const struct sample_sums *sums) {
    const struct profile *profile = weights->profile;
    struct weight *by_node = weights->by_node = calloc(profile->nodes.count, sizeof *by_node);
    if (!by_node) {
        return false;
    }
    bool has_ended_well = profile->end.state == END_EXITED && profile->end.code <= 0;
    if (profile->source.origin.length > 0 || !find_excess(profile, sums, 0, by_node) ||
        !(has_ended_well || find_excess(profile, sums, open_calls_ns(recording), by_node))) {
        sample_weights_free(weights);
        return true;
    }
    ARRAY_EACH (sum, sums->rows) {
        by_node[scope_of(profile, sum->key.section)].work_ns +=
            is_work(weights, &sum->key) ? (double)sum->ns : 0;
    }
    return true;
}

uint64_t weighted_ns(const struct sample_weights *weights, const struct sample_key *key,
                     uint64_t ns) {
    if (!weights->by_node) {
        return ns;
    }
    const struct weight *own = &weights->by_node[key->section];
    const struct weight *scope = &weights->by_node[scope_of(weights->profile, key->section)];
    double change = scope->work_ns == 0     ? 0
                    : own->excess_ns > 0    ? -own->excess_ns / own->sampled_ns
                    : is_work(weights, key) ? scope->waits_excess_ns / scope->work_ns
                                            : 0;
    return (uint64_t)fmin(fmax((double)ns * (1 + change), 0), 0x1p62);
}

void sample_weights_free(struct sample_weights *weights) {
    free(weights->by_node);
    weights->by_node = NULL;
}

bool reweigh_waits(struct profile *profile, struct recording *recording) {
    struct sample_weights weights = {profile, .stacks = &recording->stacks};
    bool had_memory = sample_weights_find(&weights, recording, &profile->sampled.sums);
    ARRAY_EACH (sum, profile->sampled.sums.rows) {
        sum->ns = weighted_ns(&weights, &sum->key, sum->ns);
    }
    sample_weights_free(&weights);
    return had_memory;
}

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
static bool is_work(const struct profile *profile, const struct sample_key *key) {
    const struct stacks *stacks = &profile->sampled.stacks;
    const struct profile_node *node = &profile->nodes.items[key->section];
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

static bool find_excess(const struct profile *profile, double open_ns, struct weight *weights) {
    memset(weights, 0, profile->nodes.count * sizeof *weights);
    ARRAY_EACH (sum, profile->sampled.sums.rows) {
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

bool reweigh_waits(struct profile *profile, struct recording *recording) {
    if (profile->source.origin.length > 0) {
        return true;
    }
    struct weight *weights = calloc(profile->nodes.count, sizeof *weights);
    bool has_ended_well = profile->end.state == END_EXITED && profile->end.code <= 0;
    if (weights && find_excess(profile, 0, weights) &&
        (has_ended_well || find_excess(profile, open_calls_ns(recording), weights))) {
        ARRAY_EACH (sum, profile->sampled.sums.rows) {
            weights[scope_of(profile, sum->key.section)].work_ns +=
                is_work(profile, &sum->key) ? (double)sum->ns : 0;
        }
        ARRAY_EACH (sum, profile->sampled.sums.rows) {
            const struct weight *own = &weights[sum->key.section];
            const struct weight *scope = &weights[scope_of(profile, sum->key.section)];
            double change = scope->work_ns == 0           ? 0
                            : own->excess_ns > 0          ? -own->excess_ns / own->sampled_ns
                            : is_work(profile, &sum->key) ? scope->waits_excess_ns / scope->work_ns
                                                          : 0;
            sum->ns = (uint64_t)fmin(fmax((double)sum->ns * (1 + change), 0), 0x1p62);
        }
    }
    bool had_memory = weights != NULL;
    free(weights);
    return had_memory;
}

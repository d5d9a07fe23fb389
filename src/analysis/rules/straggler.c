/* The other ranks wait for one in every step. model/straggler.c has found which, since the step
 * table is that rank's. */
#include "analysis/blame.h"
#include "analysis/rule.h"
#include "analysis/wording.h"
#include "model/ranks.h"

#define ADVICE "Even out that work across the ranks, or check that rank's host and its data."

static enum sample_use in_place(const struct analysis *analysis, const struct sample_key *key,
                                uint32_t place) {
    bool is_in_loop = node_is_under(analysis->profile, key->section, analysis->node);
    bool is_there = place == NO_NODE ? !is_in_loop : key->section == place;
    return is_there ? SAMPLE_COUNTS : (is_in_loop ? SAMPLE_COMPARES : SAMPLE_IGNORED);
}

static void word(struct finding *finding, const struct straggler *straggler) {
    buffer_printf(&finding->text, "Rank %d holds the others up", straggler->rank);
    say_duration(finding, ". It spends ", straggler->lag_s);
    say(finding, " a step more than they do");
    say_lateness(finding, ". They wait for it in ", straggler->waiting);
    say_share(finding, ": ");
}

/* Ranks that do not meet in the loop wait only after it. With MPI every wait is timed, so the rank
 * that takes longest is known not to have been waiting itself. */
static void find_last_to_finish(const struct analysis *analysis) {
    static const double MIN_USEFUL = 0.8;
    static const double MIN_SAVING = 0.15; /* ranks may begin some way apart */
    const struct profile_node *loop = &analysis->profile->nodes.items[analysis->node];
    const struct balance *balance = &analysis->loop->balance;
    struct rank_time slowest = loop->spread[RANK_SLOWEST];
    double mean_s = seconds_of((double)loop->total_ns);
    struct finding finding = new_finding(analysis);
    finding.cost_s = slowest.seconds - mean_s;
    if (!loop->has_spread || loop->enclosing_loop || !uses_mpi(analysis->profile) ||
        analysis->loop->ranks < analysis->profile->ranks ||
        (balance->is_known && balance->most_useful_s < MIN_USEFUL * slowest.seconds) ||
        finding.cost_s < MIN_SAVING * slowest.seconds ||
        !is_worth_balancing(analysis, finding.cost_s)) {
        return;
    }
    finding.rank = slowest.rank;
    finding.share = finding.cost_s / slowest.seconds;
    finding.diagnosis = "uneven_ranks";
    buffer_printf(&finding.text, "Rank %d finishes the steps", slowest.rank);
    say_of_loop(&finding);
    say_duration(&finding, " last. It takes ", slowest.seconds);
    say_duration(&finding, " for them, and the mean rank ", mean_s);
    add_finding(&finding, ADVICE);
}

static void find(const struct analysis *analysis) {
    const struct straggler *straggler = &analysis->loop->straggler;
    if (analysis->loop->step_count < MIN_STEPS / 2) {
        return;
    }
    if (!is_worth_balancing(analysis, analysis->loop->balance.saving_s) &&
        (analysis->loop->balance.is_replayed || straggler->lag_s == 0)) {
        find_last_to_finish(analysis);
    }
    if (straggler->lag_s == 0) {
        return;
    }
    bool is_between = !node_is_under(analysis->profile, straggler->late, analysis->node);
    struct finding finding = new_finding(analysis);
    finding.rank = straggler->rank;
    finding.place = (struct place){is_between ? NO_NODE : straggler->late, false, straggler->lag_s};
    finding.cost_s = fmin(straggler->lag_s, straggler->wait_s) * (double)analysis->loop->step_count;
    blame_steady_cost(&finding, in_place);
    /* Then each rank waits, only in different places. */
    bool waits_too = finding.cause == CAUSE_WAITED && !is_between &&
                     analysis->profile->nodes.items[straggler->late].waits > WAITS_UNKNOWN &&
                     straggler->waiting == analysis->node;
    if (!waits_too && is_worth_balancing(analysis, finding.cost_s)) {
        word(&finding, straggler);
        finding.diagnosis = analysis->loop->balance.is_replayed ? "uneven_ranks" : NULL;
        add_finding(&finding, ADVICE);
    }
}

/* Time where the others wait is only a symptom, and so is a cost that is mostly the rank's lag. */
static bool explains(const struct profile *profile, const struct finding *own,
                     const struct finding *other) {
    const struct straggler *straggler = &profile->nodes.items[own->loop].loop->straggler;
    return (other->rule == &hotspot_rule || other->rule == &input_bound_rule) &&
           (other->place.node == straggler->waiting ||
            (other->place.node == straggler->late && other->place.seconds < 2 * straggler->lag_s));
}

const struct rule straggler_rule = {"straggler", LAYER_STEADY, find, .explains = explains};

/* Ranks wait for each other, and no one rank is the cause: the late one changes, or several are
 * late. model/balance.c has replayed their steps. */
#include <inttypes.h>

#include "analysis/blame.h"
#include "analysis/evidence.h"
#include "analysis/patterns.h"
#include "analysis/rule.h"
#include "analysis/wording.h"
#include "model/ranks.h"

/* Ranks that share cores with other work are late in turn, whatever their own work is. */
static const double MAX_WAIT_FOR_CORE = 0.5; /* of the saving */

static enum sample_use in_place(const struct analysis *analysis, const struct sample_key *key,
                                uint32_t place) {
    bool is_in_loop = node_is_under(analysis->profile, key->section, analysis->node);
    return (place == NO_NODE ? !is_in_loop : key->section == place) ? SAMPLE_COUNTS
                                                                    : SAMPLE_IGNORED;
}

static void word(struct finding *finding, const struct balance *balance) {
    if (balance->late_ranks > 0) {
        buffer_printf(&finding->text,
                      "%" PRIu32 " of %" PRIu32 " ranks, such as rank %d, hold the others up",
                      balance->late_ranks, finding->analysis->loop->ranks, balance->rank);
        say_duration(finding, ". They spend ", balance->excess_s);
    } else {
        say(finding, "The ranks wait for each other, and the late one changes");
        say(finding, balance->is_in_turn ? " within each step" : "");
        say_duration(finding, ". It spends ", balance->excess_s);
    }
    say(finding, " a step more than the mean");
    say_lateness(finding, ". The others wait in ", balance->waiting);
    say_share(finding, ": ");
}

static void find(const struct analysis *analysis) {
    const struct balance *balance = &analysis->loop->balance;
    if (!balance->is_replayed || balance->late_ranks == 1 || balance->waiting == NO_NODE ||
        analysis->loop->step_count < MIN_STEPS ||
        !is_worth_balancing(analysis, balance->saving_s)) {
        return;
    }
    double no_core_s = table_core_use(analysis->table, (struct step_range){0, INT64_MAX}).wait_s;
    if (balance->late_ranks == 0 && no_core_s > MAX_WAIT_FOR_CORE * balance->saving_s) {
        return;
    }
    bool is_between = !node_is_under(analysis->profile, balance->late, analysis->node);
    struct finding finding = new_finding(analysis);
    finding.place = (struct place){is_between ? NO_NODE : balance->late, false, balance->excess_s};
    finding.cost_s = balance->saving_s;
    finding.diagnosis = "uneven_ranks";
    blame_steady_cost(&finding, in_place);
    word(&finding, balance);
    /* Outside MPI's own calls, mpi4py's time is that of pickling. */
    if (balance->is_in_turn && finding.culprit.callee &&
        text_matches("mpi4py.MPI.*{send,recv,sendrecv}",
                     frame_name(stacks_of(analysis), finding.culprit.callee))) {
        advise_at(&finding, finding.culprit.frame,
                  "each rank waits while another pickles its message. Pass arrays to Send, Recv or "
                  "Sendrecv, which take them as they are");
    }
    add_finding(&finding,
                balance->is_in_turn
                    ? "Even out the work before each such call, and not only the step's total."
                : balance->late_ranks > 0
                    ? "Even out that work across the ranks."
                    : "Share out that work anew as it moves, or in smaller pieces.");
}

/* One rank's steps show the delay as a pattern, or as time where it waits. */
static bool explains(const struct profile *profile, const struct finding *own,
                     const struct finding *other) {
    bool is_pattern = other->rule == &periodic_rule || other->rule == &stretch_rule;
    return other->rule != own->rule && other->loop == own->loop &&
           (is_communication(&profile->nodes.items[other->place.node]) ||
            (is_pattern && other->place.node == own->place.node &&
             other->cost_s <= 2.5 * own->cost_s));
}

const struct rule imbalance_rule = {"imbalance", LAYER_STEADY, find, .explains = explains};

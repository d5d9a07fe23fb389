/* The threads of an OpenMP region wait for each other. */
#include "analysis/culprit.h"
#include "analysis/evidence.h"
#include "analysis/parallel.h"
#include "analysis/rule.h"
#include "analysis/wording.h"
#include "base/libraries.h"
#include "model/ranks.h"

static const double MIN_SHARE = 0.05;
static const double MIN_SHARE_OF_REGION = 0.15;
static const double MIN_COST_S = 0.05;
/* Below this a call, the wait is what starting and joining the threads takes. */
static const double MIN_UNEVEN_S = 20e-6;

/* Only the thread that forks has sections. The others are known by the region's body, which has
 * the name of the function around it. */
static enum sample_use works_in_region(const struct analysis *analysis,
                                       const struct sample_key *key, uint32_t region) {
    const struct stacks *stacks = &analysis->profile->sampled.stacks;
    const char *name = analysis->profile->nodes.items[region].name + strlen(REGION_PREFIX);
    uint32_t user = analysis->folding->frames[key->stack].user;
    bool is_inside = key->section == region;
    bool is_at_barrier = false;
    EACH_FRAME (frame, stacks, key->stack) {
        const char *own = frame_name(stacks, frame);
        is_at_barrier |= frame > user && is_openmp_library(frame_file(stacks, frame));
        is_inside |= key->process == ROLE_THREAD && starts_with(name, own) &&
                     strcmp(name + strlen(own), "]") == 0;
    }
    return is_inside && !is_at_barrier ? SAMPLE_COUNTS : SAMPLE_IGNORED;
}

/* While one thread is in MPI, the others wait for the ranks, which no sharing of work would end. */
static double wait_for_work(const struct profile *profile, uint32_t region, double threads) {
    double wait_s = barrier_wait_in(profile, region);
    EACH_CHILD (child, profile, region) {
        const struct profile_node *own = &profile->nodes.items[child];
        wait_s -= is_communication(own) && threads > 1
                      ? seconds_of((double)own->total_ns) * (1 - 1 / threads)
                      : 0;
    }
    return wait_s;
}

/* Threads that had no core are late, whatever their work is. */
static bool lacked_cores(const struct analysis *analysis, uint32_t loop, double threads,
                         double wait_s) {
    const struct profile_loop *own = analysis->profile->nodes.items[loop].loop;
    return threads * ranks_on_host(analysis->profile) > fact_number(analysis, "machine.cores") ||
           (own && own->table &&
            table_core_use(own->table, (struct step_range){0, INT64_MAX}).wait_s > wait_s);
}

static void report(const struct analysis *analysis, uint32_t node, double wait_s, double whole_s) {
    const struct profile_node *region = &analysis->profile->nodes.items[node];
    struct finding finding = new_finding(analysis);
    finding.loop = region->enclosing_loop;
    finding.place.node = node;
    finding.cost_s = wait_s;
    finding.share = finding.cost_s / whole_s;
    finding.cause = CAUSE_WAITED;
    finding.culprit = find_heaviest(analysis, (struct sample_filter){works_in_region, node, NULL});
    bool is_uneven = finding.cost_s >= MIN_UNEVEN_S * (double)region->calls;
    finding.diagnosis = is_uneven ? "uneven_threads" : "small_regions";
    buffer_printf(&finding.text, "The threads of %s wait for each other for ", region->name);
    add_share(&finding.text, finding.cost_s / seconds_of((double)region->total_ns));
    say_duration(&finding, " of its time, ", finding.cost_s / (double)region->calls);
    say(&finding, " a call");
    say_frame(&finding, ". Its work is in ");
    add_finding(&finding, is_uneven ? "Share that region's work evenly among its threads. For a "
                                      "loop, try schedule(dynamic)."
                                    : "Open one region around the loop that calls it, or run it on "
                                      "one thread.");
}

static void find(const struct analysis *analysis) {
    const struct profile *profile = analysis->profile;
    EACH_SECTION (node, profile) {
        const struct profile_node *own = &profile->nodes.items[node];
        if (!is_region(own) || own->calls == 0 || barrier_wait_in(profile, node) < MIN_COST_S) {
            continue;
        }
        struct thread_use use = thread_use_in(profile, own->enclosing_loop);
        double wait_s = wait_for_work(profile, node, use.threads);
        if (wait_s >= fmax(MIN_COST_S, MIN_SHARE_OF_REGION * seconds_of((double)own->total_ns)) &&
            wait_s >= MIN_SHARE * fmax(use.whole_s, profile->wall_s / 4) &&
            !lacked_cores(analysis, own->enclosing_loop, use.threads, wait_s)) {
            report(analysis, node, wait_s, use.whole_s);
        }
    }
}

static bool explains(const struct profile *profile, const struct finding *own,
                     const struct finding *other) {
    return other->rule == &hotspot_rule &&
           node_is_under(profile, other->place.node, own->place.node);
}

const struct rule uneven_region_rule = {"imbalance", LAYER_RUN, find, .explains = explains};

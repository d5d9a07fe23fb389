/* One section only waits for GPU work that another launched. */
#include "analysis/gpu_scope.h"
#include "analysis/rule.h"
#include "analysis/wording.h"

static const double MIN_SHARE = 0.15;
static const double MAIN_LAUNCHER = 0.25; /* of the GPU's work */

static double own_wait(const struct gpu_scope *scope, uint32_t node) {
    return scope->own[node].wait_s;
}

static double own_work(const struct gpu_scope *scope, uint32_t node) {
    return scope->own[node].work_s;
}

static void find(const struct analysis *analysis) {
    struct gpu_scope scope;
    uint32_t waiter =
        gpu_scope_of(analysis, &scope) ? highest_section(&scope, own_wait, NO_NODE) : NO_NODE;
    uint32_t launcher = waiter ? highest_section(&scope, own_work, waiter) : NO_NODE;
    /* A section that launched half as much work as it waits for is waiting for its own. */
    if (!launcher || own_wait(&scope, waiter) < MIN_SHARE * scope.seconds ||
        own_work(&scope, waiter) > own_wait(&scope, waiter) / 2) {
        return;
    }
    struct finding finding = gpu_finding(&scope, waiter, own_wait(&scope, waiter));
    finding.cause = CAUSE_WAITED;
    finding.launcher = launcher;
    say_each_step(&finding, "The host only waits for the GPU, for ", finding.place.seconds);
    say_place(&finding);
    say_function(&finding, ", in ");
    say_share(&finding, ": ");
    double share = own_work(&scope, launcher) / scope.totals->work_s;
    say(&finding, share < MAIN_LAUNCHER ? ". The work was launched in many places, at most "
                                        : ". The work was launched elsewhere, ");
    add_share(&finding.text, share);
    say(&finding, " of it by ");
    say_path(&finding, launcher);
    add_finding(&finding, "Speed up what was launched, not this line. If the result can wait, as a "
                          "logged loss can, read it less often.");
}

/* A line that waits for the GPU is not the one to make faster. */
static bool explains(const struct profile *profile, const struct finding *own,
                     const struct finding *other) {
    (void)profile;
    return other->rule == &hotspot_rule && other->place.node == own->place.node;
}

const struct rule gpu_wait_rule = {"gpu_wait", LAYER_STEADY, find, explains, .needs_no_loop = true};

/* The GPU waits for the host. If that is because its kernels are shorter than launching them, the
 * kind is "launch_bound". */
#include "analysis/gpu_scope.h"
#include "analysis/rule.h"
#include "analysis/wording.h"
#include "model/gpu.h"

static const double MIN_SHARE = 0.3;
static const double SHORT_KERNEL_S = 50e-6;
enum { MIN_LAUNCHES = 10 };

static double own_launches(const struct gpu_scope *scope, uint32_t node) {
    return scope->own[node].launches;
}

/* Host time that gives the GPU nothing to do for that long. */
static double own_slack(const struct gpu_scope *scope, uint32_t node) {
    double host_s =
        seconds_of((double)scope->analysis->profile->nodes.items[node].self_ns) * scope->share;
    return host_s - scope->own[node].wait_s - scope->own[node].work_s;
}

static bool is_launch_bound(const struct gpu_scope *scope, double idle_s) {
    double launching_s = 0;
    EACH_SECTION (node, scope->analysis->profile) {
        double slack_s = fmax(own_slack(scope, node), 0);
        /* A section that launches a kernel every few hundred microseconds does little else. */
        bool launches = own_launches(scope, node) * 10 * SHORT_KERNEL_S >= slack_s;
        launching_s += is_in_scope(scope, node) && launches ? slack_s : 0;
    }
    return launching_s >= idle_s / 2 && scope->totals->launches >= MIN_LAUNCHES * scope->steps &&
           scope->totals->kernel_s < SHORT_KERNEL_S * scope->totals->launches;
}

static void say_idle_share(struct finding *finding, const struct gpu_scope *scope) {
    say_share(finding,
              devices_of(scope) > 1 ? "The GPUs are all idle for " : "The GPU is idle for ");
    bool is_part_of_run =
        !scope->analysis->loop && scope->seconds < 0.9 * scope->analysis->profile->wall_s;
    say(finding, is_part_of_run ? " from its first work to its last" : "");
}

static void report_launches(const struct gpu_scope *scope, double idle_s) {
    struct finding finding =
        gpu_finding(scope, highest_section(scope, own_launches, NO_NODE), idle_s);
    finding.kind = "launch_bound";
    finding.culprit = (struct culprit){0};
    say_idle_share(&finding, scope);
    buffer_printf(&finding.text, ", since its kernels are shorter than launching them: %.0f%s",
                  scope->totals->kernels / scope->steps, scope->analysis->loop ? " a step" : "");
    say_duration(&finding, ", of ", scope->totals->kernel_s / scope->totals->kernels);
    say(&finding, finding.place.node ? " on average, the most of them" : " on average");
    say_place(&finding);
    add_finding(
        &finding,
        "Use larger batches, fuse kernels with torch.compile, or replay them as a CUDA graph.");
}

static void report_slack(const struct gpu_scope *scope, double idle_s) {
    struct finding finding = gpu_finding(scope, highest_section(scope, own_slack, NO_NODE), idle_s);
    say_idle_share(&finding, scope);
    /* With no loop, a section may also hold the time before the first kernel, which is not counted.
     */
    if (finding.place.node &&
        (scope->analysis->loop || own_slack(scope, finding.place.node) <= scope->seconds)) {
        say_each_step(&finding, ". The host gives it nothing to do for ",
                      own_slack(scope, finding.place.node) / scope->steps);
        say_place(&finding);
        say_function(&finding, ", in ");
    }
    add_finding(
        &finding,
        "Overlap that with the GPU's work: prepare ahead in workers, and synchronise less.");
}

/* While one of a process's devices works, the others may be waiting for it and not for the host.
 * Another thread or process that shares a device keeps it from being idle too. */
static double active_seconds(const struct gpu_scope *scope) {
    const struct profile *profile = scope->analysis->profile;
    double of_workers_s = 0;
    uint64_t main_devices = 0;
    double shared_s = 0;
    ARRAY_EACH (sum, profile->gpu.sums.rows) {
        bool is_own = runs_on_device(sum->kind) && is_in_scope(scope, sum->key.section);
        bool is_worker = sum->key.process == ROLE_WORKER;
        of_workers_s += is_own && is_worker ? gpu_active_seconds(profile, sum) : 0;
        main_devices |= (uint64_t)(is_own && !is_worker) << sum->device % MAX_DEVICES;
    }
    ARRAY_EACH (sum, profile->gpu.sums.rows) {
        bool is_others = sum->key.process == ROLE_WORKER ||
                         (sum->key.process == ROLE_THREAD && !is_in_scope(scope, sum->key.section));
        bool shares = is_others && main_devices >> sum->device % MAX_DEVICES & 1;
        shared_s += shares ? gpu_figure(profile, sum, FIGURE_BUSY_NS) : 0;
    }
    return scope->totals->active_s + (main_devices ? shared_s - of_workers_s : 0);
}

static void find(const struct analysis *analysis) {
    struct gpu_scope scope;
    if (gpu_scope_of(analysis, &scope) && scope.totals->work_s > 0) {
        double idle_s = scope.seconds - active_seconds(&scope);
        if (idle_s >= MIN_SHARE * scope.seconds) {
            (is_launch_bound(&scope, idle_s) ? report_launches : report_slack)(&scope, idle_s);
        }
    }
}

const struct rule gpu_idle_rule = {"gpu_idle", LAYER_STEADY, find, .needs_no_loop = true};

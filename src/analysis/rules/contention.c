/* A steady loss to the GIL, or to too few cores. */
#include "analysis/blame.h"
#include "analysis/evidence.h"
#include "analysis/patterns.h"
#include "analysis/rule.h"
#include "analysis/wording.h"
#include "model/ranks.h"

static const double MIN_SHARE = 0.15;
/* A shared machine always takes the cores for a little while. */
static const double MIN_FOREIGN_SHARE = 0.25;
/* A few more workers than cores lose nothing: the work has to be done either way. */
static const double MIN_CROWDED_SHARE = 0.4;
static const double MIN_COST_S = 0.1;
static const double MAX_LOST = 0.8;
static const double SWITCH_S = 2e-6; /* in user code, beyond the kernel's own time */

static enum sample_use holds_gil(const struct analysis *analysis, const struct sample_key *key,
                                 uint32_t loop) {
    if (node_is_under(analysis->profile, key->section, loop)) {
        return SAMPLE_COMPARES;
    }
    return key->process != ROLE_WORKER &&
                   key->process != analysis->profile->nodes.items[loop].root && key->holds_gil
               ? SAMPLE_COUNTS
               : SAMPLE_IGNORED;
}

/* Starting threads, or waiting for their results, takes as long as their work, whoever has the GIL
 * meanwhile. */
static bool awaits_own_threads(const struct analysis *analysis, uint32_t stack) {
    return find_in_stack(stacks_of(analysis), stack,
                         QUEUE_GETS
                         " threading.py:{start,join} multiprocessing/pool.py:{get,next} "
                         "concurrent/futures/*:{submit,result,wait,as_completed,shutdown}");
}

static void find_gil_waits(const struct analysis *analysis) {
    const struct profile *profile = analysis->profile;
    double seconds[2] = {0};
    double awaited_ns = 0;
    uint64_t waits = 0;
    ARRAY_EACH (sum, profile->sampled.sums.rows) {
        const struct profile_node *section = &profile->nodes.items[sum->key.section];
        if ((section->loop ? sum->key.section : section->enclosing_loop) == analysis->node) {
            bool awaits = sum->key.state != STATE_RUNNING &&
                          awaits_own_threads(analysis, stack_with_call(&sum->key));
            bool is_lost = sum->key.state == STATE_WAITING_FOR_GIL && !awaits;
            awaited_ns += awaits ? (double)sum->ns : 0;
            seconds[is_lost] += (double)sum->ns;
            waits += is_lost ? sum->count : 0;
        }
    }
    struct finding finding = new_finding(analysis);
    finding.cost_s = analysis->loop->total_s * seconds[true] / (seconds[true] + seconds[false]);
    /* A loop that depends on those threads can be no faster than they are. */
    if (awaited_ns >= MIN_SHARE * (seconds[true] + seconds[false])) {
        finding.cost_s = fmin(finding.cost_s, analysis->loop->total_s - others_running_s(profile));
    }
    EACH_EARLIER (other, analysis) {
        finding.cost_s -= other->cause == CAUSE_GIL ? other->cost_s : 0;
    }
    if (waits >= MIN_SAMPLES && finding.cost_s >= MIN_SHARE * analysis->whole_s) {
        finding.cause = CAUSE_GIL;
        finding.diagnosis = "gil";
        finding.culprit_role = ROLE_THREAD;
        finding.culprit =
            find_heaviest(analysis, (struct sample_filter){holds_gil, analysis->node, NULL});
        say_share(&finding, "Waiting for the GIL takes ");
        say_function(&finding, ". Another thread holds it, in ");
        advise_at(&finding, finding.culprit.frame,
                  "move that thread's work to a process, or into code that releases the GIL");
        add_finding(&finding, NULL);
    }
}

static enum sample_use in_other_thread(const struct analysis *analysis,
                                       const struct sample_key *key, uint32_t loop) {
    (void)analysis, (void)loop;
    return key->process == ROLE_THREAD && key->holds_gil ? SAMPLE_COUNTS : SAMPLE_IGNORED;
}

/* The loop waits for a pool of threads, which run Python and so can only take turns. */
static void find_pool_on_one_gil(const struct analysis *analysis) {
    double blocked_s = 0;
    ARRAY_EACH (sample, analysis->table->samples) {
        bool waits =
            sample->state == STATE_BLOCKED ||
            (sample->state == STATE_WAITING_FOR_GIL && awaits_own_threads(analysis, sample->stack));
        blocked_s += sample->step != NO_STEP && waits ? sample->seconds : 0;
    }
    double queued_s = 0;
    ARRAY_EACH (sum, analysis->profile->sampled.during_steps.rows) {
        bool is_queued = sum->key.process == ROLE_THREAD && sum->key.state == STATE_WAITING_FOR_GIL;
        queued_s += is_queued ? sampled_seconds(analysis->profile, sum) : 0;
    }
    double at_once = fmin(1 + queued_s / blocked_s, usable_cores(analysis));
    struct finding finding = new_finding(analysis);
    finding.cost_s = blocked_s * (1 - 1 / at_once);
    if (blocked_s >= analysis->whole_s / 2 && usable_cores(analysis) > 1 &&
        finding.cost_s >= 2 * MIN_SHARE * analysis->whole_s) {
        finding.cause = CAUSE_GIL;
        finding.diagnosis = "gil";
        finding.culprit_role = ROLE_THREAD;
        finding.culprit =
            find_heaviest(analysis, (struct sample_filter){in_other_thread, analysis->node, NULL});
        say(&finding, "The loop waits for threads that take turns at the GIL");
        say_function(&finding, ", in ");
        advise_at(&finding, finding.culprit.frame,
                  "run that in a pool of processes, such as ProcessPoolExecutor");
        add_finding(&finding, NULL);
    }
}

static bool matters(const struct finding *finding, double least) {
    return finding->cost_s >= fmax(least * finding->analysis->whole_s, MIN_COST_S);
}

/* The threads of a pool wait for each other at every operation, so each costs a turn on a core. */
static bool find_large_pool(struct finding finding, double cores) {
    const struct analysis *analysis = finding.analysis;
    double threads = series_level(analysis, "busy_threads");
    double kernel = series_rate(analysis, "kernel_s");
    double lost = (kernel + SWITCH_S * series_rate(analysis, "context_switches")) /
                  (kernel + series_rate(analysis, "user_s"));
    bool is_torch = fact_number(analysis, "torch.threads") > ceil(cores);
    /* torch's threads spin in their own code. Other threads may each have work of their own, so for
     * those only the time that goes to switching and yielding counts. */
    finding.cost_s =
        analysis->loop->total_s * fmin(is_torch ? fmax(lost, 1 - cores / threads) : lost, MAX_LOST);
    if (!(threads > ceil(cores)) || series_rate(analysis, "runnable_s") < 1.5 * cores ||
        !matters(&finding, MIN_SHARE)) {
        return false;
    }
    finding.diagnosis = "too_many_threads";
    cite_level(&finding, "busy_threads");
    cite_level(&finding, "allowed_cores");
    cite_rate(&finding, "context_switches");
    cite_fact(&finding, "torch.threads");
    buffer_printf(&finding.text, "%.0f threads compete for %.3g core%s",
                  is_torch ? fact_number(analysis, "torch.threads") : threads, cores,
                  cores == 1 ? "" : "s");
    say_of_loop(&finding);
    say(&finding, ", so the cores are oversubscribed, and the threads keep waiting for each other");
    buffer_printf(&finding.advice,
                  is_torch ? "Call torch.set_num_threads(%.0f) before the loop."
                           : "Size the thread pools to the cores, as with OMP_NUM_THREADS=%.0f.",
                  fmax(floor(cores), 1));
    add_finding(&finding, NULL);
    return true;
}

static bool find_narrow_affinity(struct finding finding, double wanted_cores) {
    const struct analysis *analysis = finding.analysis;
    double allowed = series_level(analysis, "allowed_cores");
    double cores = fact_number(analysis, "machine.cores");
    double available = cores / ranks_on_host(analysis->profile);
    finding.cost_s = analysis->loop->total_s * (1 - allowed / fmin(available, wanted_cores));
    if (!(allowed < available) || !matters(&finding, MIN_SHARE)) {
        return false;
    }
    finding.diagnosis = "affinity";
    cite_level(&finding, "allowed_cores");
    cite_fact(&finding, "machine.cores");
    buffer_printf(&finding.text,
                  "The job's CPU affinity binds it to %.0f of %.0f cores, which its threads and "
                  "workers have to share",
                  allowed, cores);
    add_finding(&finding, "Widen the mask with os.sched_setaffinity(0, range(os.cpu_count())) "
                          "before any worker starts, "
                          "or remove what narrows it: taskset, OMP_PROC_BIND or KMP_AFFINITY.");
    return true;
}

static bool find_throttling(struct finding finding) {
    const struct analysis *analysis = finding.analysis;
    double quota = series_level(analysis, "cpu_quota_millicores") / 1000;
    /* The kernel counts that time for each core on which a thread was stopped. */
    double cores = fmax(
        fmin(series_level(analysis, "busy_threads"), series_level(analysis, "allowed_cores")), 1);
    finding.cost_s =
        analysis->loop->total_s * fmin(series_rate(analysis, "throttled_s") / cores, 0.95);
    if (!(quota > 0) || !matters(&finding, MIN_SHARE)) {
        return false;
    }
    finding.diagnosis = "cpu_quota";
    cite_rate(&finding, "throttled_s");
    cite_level(&finding, "cpu_quota_millicores");
    say_share(&finding, "The job is throttled for ");
    buffer_printf(&finding.text, ", since its cgroup has a CPU quota of %.3g cores", quota);
    add_finding(&finding, "Raise the container's CPU limit.");
    return true;
}

/* The threads that wanted a core at an average moment of the loop, in its process and workers. */
static double wanted_cores(const struct analysis *analysis, struct core_use use) {
    const struct profile *profile = analysis->profile;
    double cpu = 0;
    double wait = 0;
    double of_ranks = 0;
    ARRAY_EACH (process, profile->processes) {
        double own = (double)process->usage.totals[SERIES_CPU];
        cpu += process->role == ROLE_WORKER ? own : 0;
        wait += process->role == ROLE_WORKER ? (double)process->usage.totals[SERIES_CPU_WAIT] : 0;
        of_ranks += process->role == ROLE_WORKER ? 0 : own;
    }
    /* What other processes used meanwhile includes the other ranks, and their workers. */
    double of_others = cpu + of_ranks * (1 - 1.0 / profile->ranks);
    double own_share = cpu > 0 ? (cpu + wait) / profile->ranks / of_others : 0;
    return series_rate(analysis, "runnable_s") + use.others_cpu_s / use.metered_s * own_share;
}

/* Each rank may be bound to a core of its own, so all of a host's are set against all its cores. */
static bool ranks_crowd_their_host(const struct analysis *analysis, double own_cores) {
    const struct profile *profile = analysis->profile;
    double each = fmax(series_rate(analysis, "runnable_s"),
                       series_rate(analysis, "cpu_s") + series_rate(analysis, "cpu_wait_s"));
    double wanted = 0;
    ARRAY_EACH (process, profile->processes) {
        double own_ns = (double)process->usage.totals[SERIES_CPU] +
                        (double)process->usage.totals[SERIES_CPU_WAIT];
        if (strcmp(process->host, profile->processes.items[0].host) == 0) {
            wanted += process->role == ROLE_MAIN && process->rank != NO_RANK
                          ? each
                          : seconds_of(own_ns) / profile->wall_s;
        }
    }
    return each > 1.2 * own_cores ||
           wanted > 1.2 * fmax(fact_number(analysis, "machine.cores"), own_cores);
}

/* A wait in steps that have a finding of their own is part of that one. */
static double reported_wait_s(const struct analysis *analysis) {
    double seconds = 0;
    EACH_ROW (step, analysis->table) {
        bool is_reported = false;
        EACH_EARLIER (other, analysis) {
            is_reported |= other->rule->layer >= LAYER_FIRST_STEPS &&
                           other->rule->layer <= LAYER_SINGLE_STEPS &&
                           finding_covers(other, step->number);
        }
        seconds += is_reported && step->metered_s > 0
                       ? fmax(step->cells[table_series(analysis->table, SERIES_CPU_WAIT)], 0)
                       : 0;
    }
    return seconds;
}

static void find_core_waits(const struct analysis *analysis) {
    struct core_use use = table_core_use(analysis->table, (struct step_range){0, INT64_MAX});
    struct finding finding = new_finding(analysis);
    finding.cause = CAUSE_NO_CORE;
    finding.culprit_role = ROLE_WORKER;
    double used = series_rate(analysis, "cpu_s") + use.others_cpu_s / use.metered_s;
    double cores = usable_cores(analysis);
    /* Otherwise it is other programs that its threads wait for. */
    bool fills_its_cores = used >= 0.75 * cores;
    if (analysis->profile->nodes.items[analysis->node].has_inner_loop || !(use.metered_s > 0) ||
        (fills_its_cores && find_large_pool(finding, cores)) || find_throttling(finding) ||
        (fills_its_cores && find_narrow_affinity(finding, wanted_cores(analysis, use)))) {
        return;
    }
    finding.cost_s =
        analysis->loop->total_s * fmin(use.wait_s / use.metered_s, 1) - reported_wait_s(analysis);
    bool is_own_load = analysis->profile->ranks > 1
                           ? ranks_crowd_their_host(analysis, cores)
                           : fills_its_cores || use.others_cpu_s >= use.wait_s;
    /* Threads that each run the loop would get no more of it done if there were fewer of them. */
    double overlap = analysis->loop->total_s / loop_elapsed_s(analysis->profile, analysis->loop);
    if (overlap > 1) {
        finding.cost_s = is_own_load ? 0 : finding.cost_s / overlap;
    }
    finding.culprit_role = is_own_load ? ROLE_WORKER : ROLE_COUNT;
    finding.diagnosis = is_own_load ? "crowded_cores" : "busy_machine";
    if (matters(&finding, is_own_load ? MIN_CROWDED_SHARE : MIN_FOREIGN_SHARE)) {
        cite_rate(&finding, "cpu_wait_s");
        cite_rate(&finding, "cpu_pressure_s");
        say_share(&finding, "Waiting for a core takes ");
        say(&finding, is_own_load
                          ? ". The job's own threads and workers are using them"
                          : ". The machine is busy with other programs, so this is not your code");
        add_finding(&finding, is_own_load ? "Run fewer workers or threads at once, as with "
                                            "OMP_NUM_THREADS=1, or on more cores."
                                          : "Run it on a quieter machine, or on cores of its own.");
    }
}

static void find(const struct analysis *analysis) {
    find_gil_waits(analysis);
    find_pool_on_one_gil(analysis);
    find_core_waits(analysis);
}

/* A lack of cores is the machine's state, so it is said once, of the loop that it costs most. It
 * also keeps the workers from delivering. */
static bool explains(const struct profile *profile, const struct finding *own,
                     const struct finding *other) {
    (void)profile;
    bool starves_workers =
        strcmp(own->diagnosis, "affinity") == 0 || strcmp(own->diagnosis, "cpu_quota") == 0;
    return own->cause == CAUSE_NO_CORE &&
           (other->rule == own->rule
                ? have_same_diagnosis(own, other)
                : starves_workers && !other->diagnosis &&
                      (other->cause == CAUSE_WAITED || other->cause == CAUSE_NO_CORE));
}

const struct rule contention_rule = {"contention", LAYER_STEADY, find, .explains = explains,
                                     .costs_only_the_host = true};

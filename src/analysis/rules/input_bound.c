/* The loop waits for its data. */
#include "analysis/blame.h"
#include "analysis/evidence.h"
#include "analysis/patterns.h"
#include "analysis/rule.h"
#include "analysis/wording.h"
#include "model/gpu.h"

static const double MIN_SHARE = 0.15;
static const double MIN_COST_S = 0.02;
/* What it costs the loop to take one batch from a worker. */
static const double HAND_OVER_S = 0.4e-3;

/* The same wait may show as the workers' rhythm, as many spikes, or as a hot function. */
static bool explains(const struct profile *profile, const struct finding *own,
                     const struct finding *other) {
    if (other->loop != own->loop || other->diagnosis ||
        !node_is_under(profile, other->place.node, own->place.node)) {
        return false;
    }
    if (own->place.node == own->loop) { /* a wait for a queue */
        return other->rule == &hotspot_rule && other->cause == CAUSE_WAITED &&
               other->culprit.callee &&
               symbol_matches(&profile->sampled.stacks,
                              stacks_frame(&profile->sampled.stacks, other->culprit.callee)->symbol,
                              QUEUE_GETS);
    }
    if (other->rule->layer == LAYER_PATTERN) {
        return blames_workers(profile, own) && other->affected.period > 0 &&
               other->period <= MAX_WORKERS;
    }
    if (other->rule->layer == LAYER_SINGLE_STEPS) {
        return other->place.node == own->place.node && other->step_count >= MIN_STEPS / 2;
    }
    return other->rule == &hotspot_rule;
}

/* The cores that are busy during an average step, with the workers'. */
static double busy_cores(const struct analysis *analysis) {
    struct core_use use = table_core_use(analysis->table, (struct step_range){0, INT64_MAX});
    return series_rate(analysis, "cpu_s") + use.others_cpu_s / use.metered_s;
}

/* With enough workers, a step takes as long as its other work, or as the cores need for all of it.
 * Returns the time that this saves, or NaN if the cores are unknown. */
static double saved_by_workers(const struct finding *finding, bool has_any) {
    const struct analysis *analysis = finding->analysis;
    double total_s = analysis->loop->total_s;
    double cores_s = total_s * busy_cores(analysis) / usable_cores(analysis);
    double hand_over_s = has_any ? 0 : HAND_OVER_S * (double)analysis->loop->step_count;
    return isnan(cores_s) ? NAN : total_s - fmax(total_s - finding->cost_s, cores_s) - hand_over_s;
}

/* Returns false if more workers would gain too little. */
static bool advise_workers(struct finding *finding) {
    const struct analysis *analysis = finding->analysis;
    double workers = fact_number(analysis, "loader.num_workers");
    double saved_s = saved_by_workers(finding, workers > 0);
    if (isnan(workers) || !(saved_s >= MIN_SHARE * analysis->whole_s)) {
        return false;
    }
    double new_total_s = analysis->loop->total_s - saved_s;
    double work_s = workers > 0 ? workers * analysis->loop->total_s : finding->cost_s;
    finding->share = finding->cost_s / analysis->loop->total_s;
    finding->cost_s = saved_s;
    finding->diagnosis = "too_few_workers";
    cite_fact(finding, "loader.num_workers");
    cite_level(finding, "allowed_cores");
    buffer_printf(
        &finding->advice,
        "Raise the DataLoader's num_workers from %.0f to %.0f, so that it loads ahead of the loop.",
        workers, fmin(ceil(work_s / new_total_s) + 1, MAX_WORKERS));
    return true;
}

static void report_workers(struct finding *finding) {
    bool computes = finding->culprit.by_state[STATE_RUNNING] >= 0.5;
    say_workers(finding);
    if (!advise_workers(finding)) {
        bool are_full = busy_cores(finding->analysis) >= 0.85 * usable_cores(finding->analysis);
        say(finding,
            computes && are_full ? ". The cores are full, so more workers would not help" : "");
        advise_at(finding, finding->culprit.frame,
                  computes
                      ? "do that work once before the loop, and keep the results"
                      : "have more of those waits run at once, or move the data to faster storage");
    }
    add_finding(finding, NULL);
}

static void report(struct finding *finding) {
    const struct analysis *analysis = finding->analysis;
    say_duration(finding, "Each step waits ", finding->place.seconds);
    say_share(finding, " for data: ");
    if (finding->cause == CAUSE_SUSPENDED) {
        say_function(finding, ". Meanwhile another task holds the event loop, in ");
        add_finding(finding, "Fetch ahead of the loop in another task, or several items at once.");
        return;
    }
    if (blames_workers(analysis->profile, finding)) {
        report_workers(finding);
        return;
    }
    bool prepares = finding->cause == CAUSE_COMPUTED && !profile_has_workers(analysis->profile);
    say_function(finding,
                 prepares ? ". The loop's own thread prepares it, in " : ". The time goes to ");
    double workers = fact_number(analysis, "loader.num_workers");
    if (isnan(workers) && !profile_has_workers(analysis->profile)) {
        add_finding(
            finding,
            "Load ahead of the loop in another process, or prepare the data once beforehand.");
    } else if ((workers == 0 && advise_workers(finding)) ||
               finding->cost_s >= 2 * MIN_SHARE * analysis->whole_s) {
        add_finding(finding, NULL);
    } else {
        finding_free(finding);
    }
}

static uint32_t data_of(const struct analysis *analysis) {
    return profile_find_child(analysis->profile, analysis->node, DATA_NAME, strlen(DATA_NAME));
}

static enum sample_use awaits_item(const struct analysis *analysis, const struct sample_key *key,
                                   uint32_t loop) {
    const struct profile_node *section = &analysis->profile->nodes.items[key->section];
    if ((section->loop ? key->section : section->enclosing_loop) != loop) {
        return SAMPLE_IGNORED;
    }
    uint32_t data = data_of(analysis);
    bool is_in_data = data && node_is_under(analysis->profile, key->section, data);
    uint32_t get = key->state == STATE_BLOCKED && !is_in_data
                       ? find_in_stack(stacks_of(analysis), stack_with_call(key), QUEUE_GETS)
                       : 0;
    uint32_t caller = get ? stacks_frame(stacks_of(analysis), get)->parent : 0;
    return caller && analysis->folding->frames[caller].user == caller ? SAMPLE_COUNTS
                                                                      : SAMPLE_COMPARES;
}

/* A job that prefetches through a queue of its own waits outside the section `data`. */
static void find_wait_for_queue(const struct analysis *analysis) {
    struct finding finding = new_finding(analysis);
    double seconds[SAMPLE_COMPARES + 1] = {0};
    ARRAY_EACH (sample, analysis->table->samples) {
        struct sample_key key = key_of_sample(sample);
        bool is_steady = is_steady_step(analysis, sample->step);
        seconds[is_steady ? awaits_item(analysis, &key, analysis->node) : SAMPLE_IGNORED] +=
            sample->seconds;
    }
    double share = seconds[SAMPLE_COUNTS] /
                   (seconds[SAMPLE_COUNTS] + seconds[SAMPLE_COMPARES] + seconds[SAMPLE_IGNORED]);
    finding.cost_s = share * analysis->loop->total_s;
    if (!(finding.cost_s >= fmax(2 * MIN_SHARE * analysis->whole_s, MIN_COST_S))) {
        return;
    }
    finding.culprit =
        find_heaviest(analysis, (struct sample_filter){awaits_item, analysis->node, NULL});
    size_t samples = finding.culprit.samples;
    finding.cause = CAUSE_WAITED;
    finding.place =
        (struct place){analysis->node, false, finding.cost_s / (double)analysis->loop->step_count};
    say_duration(&finding, "Each step waits ", finding.place.seconds);
    say(&finding, " for an item from a queue");
    say_frame(&finding, ", in ");
    say_share(&finding, ": ");
    blame_producers(&finding);
    bool computes = finding.culprit.by_state[STATE_RUNNING] >= 0.5;
    finding.share = finding.cost_s / analysis->loop->total_s;
    finding.cost_s = computes ? saved_by_workers(&finding, true) : finding.cost_s;
    if (samples < MIN_SAMPLES || !blames_workers(analysis->profile, &finding) ||
        !(finding.cost_s >= MIN_SHARE * analysis->whole_s)) {
        finding_free(&finding);
        return;
    }
    say_workers(&finding);
    advise_at(&finding, finding.culprit.frame,
              computes ? "share that work among more processes, or do it once before the loop"
                       : "start more producers, so that several of those waits run at once, unless "
                         "the source sets the pace");
    add_finding(&finding, NULL);
}

static void find(const struct analysis *analysis) {
    uint32_t data = data_of(analysis);
    size_t column = data ? table_column_of(analysis->table, data) : NO_COLUMN;
    if (analysis->loop->step_count >= MIN_STEPS && analysis->folding->frames) {
        find_wait_for_queue(analysis);
    }
    if (column == NO_COLUMN || analysis->loop->step_count < MIN_STEPS / 2) {
        return;
    }
    struct finding finding = new_finding(analysis);
    finding.place.node = data;
    finding.cost_s =
        fmax(steady_within(analysis, column) - timed_gpu_wait_s(analysis->profile, data), 0);
    blame_wait_for_data(&finding);
    /* Spikes alone do not make a loop input-bound. */
    double spikes_s = 0;
    EACH_EARLIER (other, analysis) {
        double cost_s = explains(analysis->profile, &finding, other) ? other->cost_s : 0;
        finding.cost_s += cost_s;
        spikes_s += other->rule->layer == LAYER_SINGLE_STEPS ? cost_s : 0;
    }
    finding.place.seconds = finding.cost_s / (double)analysis->loop->step_count;
    if (finding.cost_s - spikes_s >= fmax(MIN_SHARE * analysis->whole_s, MIN_COST_S)) {
        report(&finding);
    }
}

const struct rule input_bound_rule = {"input_bound", LAYER_STEADY, find, .explains = explains,
                                      .costs_only_the_host = true};

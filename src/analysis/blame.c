#include "analysis/blame.h"

#include "analysis/difference.h"
#include "analysis/patterns.h"
#include "analysis/rule.h"

/* Returns SIDES for a step that is in neither set, or that something else has made far slower. */
static enum side side_of(const struct analysis *analysis, const struct finding *finding,
                         const struct step_set sets[SIDES], int64_t number) {
    enum side side = set_holds(finding, sets[AFTER], number) ? AFTER : BEFORE;
    const struct step_row *step = table_find_step(analysis->table, number);
    double expected_s = side == AFTER ? finding->slow_s : finding->usual_s;
    bool is_disturbed = step && step->seconds > 3 * expected_s &&
                        (side == BEFORE || finding->rule->layer != LAYER_FIRST_STEPS);
    return set_holds(finding, sets[side], number) && !is_disturbed ? side : SIDES;
}

static bool lies_in(const struct analysis *analysis, struct place place, uint32_t section) {
    const struct profile *profile = analysis->profile;
    /* Time that was measured elsewhere is sampled in the section that it was added to. */
    while (profile->nodes.items[place.node].is_added && place.node != analysis->node) {
        place = (struct place){profile->nodes.items[place.node].parent, true, 0};
    }
    return place.untracked ? section == place.node : node_is_under(profile, section, place.node);
}

static enum cause cause_of(const struct analysis *analysis, const struct finding *finding) {
    static const enum cause causes[THREAD_STATES] = {CAUSE_COMPUTED, CAUSE_GIL, CAUSE_WAITED};
    if (node_is_named(&analysis->profile->nodes.items[finding->place.node], GC_NAME)) {
        return CAUSE_GC;
    }
    if (finding->culprit.compiling >= MAJORITY) {
        return CAUSE_COMPILING;
    }
    for (size_t state = 0; state < THREAD_STATES; state++) {
        if (finding->culprit.by_state[state] >= MAJORITY) {
            return causes[state];
        }
    }
    return CAUSE_UNKNOWN;
}

/* No function is at fault for the time that it waits for the GPU. */
static void blame_gpu(struct finding *finding) {
    if (finding->culprit.gpu_wait >= MAJORITY ||
        node_is_named(&finding->analysis->profile->nodes.items[finding->place.node],
                      GPU_WAIT_NAME)) {
        finding->cause = CAUSE_GPU;
        finding->culprit = (struct culprit){0};
    }
}

static bool lies_in_a_task(const struct stacks *stacks, uint32_t frame) {
    EACH_FRAME (above, stacks, frame ? stacks_frame(stacks, frame)->parent : 0) {
        if (ends_with(frame_file(stacks, above), "asyncio/events.py")) {
            return true;
        }
    }
    return false;
}

/* A found step may also have samples in no section, from before its loop was known. */
static bool runs_an_event_loop(const struct analysis *analysis) {
    bool runs = false;
    ARRAY_EACH (sample, analysis->table->meanwhile) {
        runs =
            runs || find_in_stack(stacks_of(analysis), sample->stack, "{asyncio,trio,curio}/*:*");
    }
    return runs;
}

/* The search has been offered what the thread did while the loop's task was suspended. */
static bool finish_suspension(struct search *search, struct finding *finding, double seconds,
                              double own_s) {
    struct culprit other = search_finish(search);
    if (other.samples < 2 || !(grown(search->total) > seconds / 2) || own_s >= seconds / 2 ||
        !runs_an_event_loop(finding->analysis)) {
        return false;
    }
    other.caller = 0;
    finding->cause = CAUSE_SUSPENDED;
    finding->culprit = lies_in_a_task(search->stacks, other.frame) ? other : (struct culprit){0};
    return true;
}

bool blame_suspension(struct finding *finding, double seconds) {
    const struct analysis *analysis = finding->analysis;
    struct search search;
    if (analysis->table->meanwhile.count == 0 || !search_start(&search, analysis)) {
        return false;
    }
    double kept_s = 0;
    EACH_ROW (step, analysis->table) {
        kept_s += step->seconds;
    }
    ARRAY_EACH (sample, analysis->table->meanwhile) {
        search_offer(&search, sample->stack, sample->state,
                     (struct weights){.slow = sample->seconds / kept_s * analysis->loop->total_s});
        search.culprit.samples++;
    }
    double period_s = seconds_of((double)analysis->profile->sampled.period_ns);
    return finish_suspension(&search, finding, seconds,
                             (double)finding->culprit.samples * period_s / analysis->loop->ranks);
}

struct growth {
    const struct analysis *analysis;
    const struct finding *finding;
    struct step_set sets[SIDES];
    double sampled_s[SIDES + 1];
};

static enum side side_in(const struct growth *growth, const struct step_sample *sample) {
    return side_of(growth->analysis, growth->finding, growth->sets, sample->step);
}

/* Samples give the shares, and the exact times give the scale. */
static void offer_growth(struct search *search, const struct growth *growth,
                         const struct step_sample *sample, bool counts) {
    enum side side = side_in(growth, sample);
    double share = counts ? sample->seconds / growth->sampled_s[side] : 0;
    struct weights weights = {0};
    if (side == AFTER) {
        weights.slow = share * growth->finding->slow_s;
        search->culprit.samples += counts;
    } else if (side == BEFORE) {
        weights.usual = share * growth->finding->usual_s;
        weights.elsewhere = sample->seconds;
    }
    search_offer(search, sample->call ? sample->call : sample->stack, sample->state, weights);
}

void blame_growth(struct finding *finding, struct step_set slow, struct step_set usual) {
    const struct analysis *analysis = finding->analysis;
    const struct step_table *table = analysis->table;
    struct growth growth = {analysis, finding, {usual, slow}, {0}};
    finding->has_contrast = true;
    finding->slow_steps = slow;
    finding->usual_steps = usual;
    ARRAY_EACH (sample, table->samples) {
        growth.sampled_s[side_in(&growth, sample)] += sample->seconds;
    }
    ARRAY_EACH (sample, table->meanwhile) {
        growth.sampled_s[side_in(&growth, sample)] += sample->seconds;
    }
    struct search search = {0};
    if (table->samples.count > 0 && search_start(&search, analysis)) {
        ARRAY_EACH (sample, table->samples) {
            offer_growth(&search, &growth, sample,
                         lies_in(analysis, finding->place, sample->section));
        }
        finding->culprit = search_finish(&search);
    }
    finding->cause = cause_of(analysis, finding);
    blame_gpu(finding);
    double own_s = grown(search.total);
    if (table->meanwhile.count > 0 && search_start(&search, analysis)) {
        ARRAY_EACH (sample, table->meanwhile) {
            offer_growth(&search, &growth, sample, true);
        }
        finish_suspension(&search, finding, finding->place.seconds, own_s);
    }
}

void blame_steady_cost(struct finding *finding, sample_judge *use) {
    const struct analysis *analysis = finding->analysis;
    struct sample_sums sums = {0};
    analysis->findings->failed |= !table_sum_samples(analysis->table, NULL, NULL, &sums);
    finding->culprit =
        find_heaviest(analysis, (struct sample_filter){use, finding->place.node, &sums});
    sample_sums_free(&sums);
    if (finding->culprit.frame) {
        finding->cause =
            finding->culprit.by_state[STATE_RUNNING] >= 0.5 ? CAUSE_COMPUTED : CAUSE_WAITED;
    }
    blame_gpu(finding);
}

double slow_share_of(const struct finding *finding, sample_test *passes) {
    const struct analysis *analysis = finding->analysis;
    double seconds[2] = {0};
    ARRAY_EACH (sample, analysis->table->samples) {
        if (is_slow_step(finding, sample->step) &&
            lies_in(analysis, finding->place, sample->section)) {
            struct sample_key key = key_of_sample(sample);
            seconds[passes(analysis->folding, &key)] += sample->seconds;
        }
    }
    return seconds[true] / (seconds[true] + seconds[false]);
}

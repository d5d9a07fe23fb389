/* A steady cost that is in the table of known costs. Its kind follows from where it lies.
 *
 * That is `hotspot`, `input_bound`, `between_steps` or `gc`, or `setting` if it slows everything.
 */
#include "analysis/cost_conditions.h"
#include "analysis/evidence.h"
#include "analysis/rule.h"
#include "analysis/wording.h"

/* Workers hold the loop up only if it waits for them for this much of its time. */
static const double MIN_WAIT_SHARE = 0.15;
static const double MIN_COST_S = 0.1;

static bool is_in_data(const struct analysis *analysis, uint32_t section) {
    uint32_t data =
        profile_find_child(analysis->profile, analysis->node, DATA_NAME, strlen(DATA_NAME));
    return data && node_is_under(analysis->profile, section, data);
}

/* The exact time that a section's samples stand for. */
static double own_seconds(const struct profile *profile, uint32_t node) {
    double ns = (double)profile->nodes.items[node].self_ns;
    EACH_CHILD (child, profile, node) {
        ns +=
            profile->nodes.items[child].is_added ? (double)profile->nodes.items[child].total_ns : 0;
    }
    return seconds_of(ns);
}

static enum part part_of(const struct analysis *analysis, int64_t step) {
    double place =
        ((double)step - (double)analysis->table->first_step) / (double)analysis->loop->step_count;
    return step == NO_STEP   ? PART_BETWEEN
           : place < 1.0 / 3 ? PART_EARLY
           : place < 2.0 / 3 ? PART_MIDDLE
                             : PART_LATE;
}

/* What one step did once is that step's finding, and no steady cost. */
static bool is_lone_spike(const struct analysis *analysis, int64_t step) {
    EACH_EARLIER (other, analysis) {
        if (other->rule == &spike_rule && other->step_count == 1 && other->steps[0] == step) {
            return true;
        }
    }
    return false;
}

/* Samples give the shares within a section, and its exact time gives the scale. Returns the time
 * for which the loop was blocked on its data. */
static double add_loop_samples(struct matcher *matcher) {
    const struct analysis *analysis = matcher->analysis;
    const struct step_table *table = analysis->table;
    double sampled_s[MAX_SECTIONS + 1] = {0};
    ARRAY_EACH (sample, table->samples) {
        sampled_s[table_column_of(table, sample->section)] +=
            sample->step == NO_STEP ? 0 : sample->seconds;
    }
    bool is_inner = analysis->profile->nodes.items[analysis->node].enclosing_loop != NO_NODE;
    int64_t first = table_row(table, MIN_OF(analysis->warmup_steps, table->rows.count - 1))->number;
    double period_s = seconds_of((double)analysis->profile->sampled.period_ns);
    double wait_s = 0;
    ARRAY_EACH (sample, table->samples) {
        size_t column =
            sample->step == NO_STEP ? NO_COLUMN : table_column_of(table, sample->section);
        bool has_scale = column != NO_COLUMN && sampled_s[column] >= MIN_SAMPLES * period_s;
        double seconds =
            sample->seconds *
            (has_scale ? own_seconds(analysis->profile, sample->section) / sampled_s[column] : 1);
        struct sample_key key = key_of_sample(sample);
        if ((sample->step == NO_STEP ? !is_inner : sample->step >= first) &&
            !waits_for_gpu(analysis->folding, &key) && !is_lone_spike(analysis, sample->step)) {
            matcher_add(matcher, key, part_of(analysis, sample->step), seconds, 1);
            wait_s += sample->state == STATE_BLOCKED && is_in_data(analysis, sample->section)
                          ? seconds
                          : 0;
        }
    }
    return wait_s;
}

/* Workers that the loop waits for set its pace, so their work stands for all of its time. */
static void add_worker_samples(struct matcher *matcher) {
    const struct analysis *analysis = matcher->analysis;
    double busy_s = 0;
    for (int pass = 0; pass < 2; pass++) {
        ARRAY_EACH (sum, analysis->profile->sampled.during_steps.rows) {
            const struct folded_frame *folded = &analysis->folding->frames[sum->key.stack];
            double seconds = sampled_seconds(analysis->profile, sum);
            if (sum->key.process != ROLE_WORKER || folded->import ||
                (!folded->user && sum->key.state != STATE_RUNNING)) {
                continue;
            }
            if (pass == 0) {
                busy_s += seconds;
            } else {
                matcher_add(matcher, sum->key, PART_WORKERS,
                            seconds * fmin(analysis->loop->total_s / busy_s, 1), sum->count);
            }
        }
    }
}

static void place_match(struct finding *finding, const struct cost_match *match) {
    const struct analysis *analysis = finding->analysis;
    const struct profile *profile = analysis->profile;
    bool is_in_workers = match->by_part[PART_WORKERS] > match->seconds / 2;
    bool is_between = match->by_part[PART_BETWEEN] > match->seconds / 2;
    uint32_t node =
        is_in_workers ? profile_find_child(profile, analysis->node, DATA_NAME, strlen(DATA_NAME))
        : is_between || !match->call || !node_is_under(profile, match->section, analysis->node)
            ? NO_NODE
            : match->section;
    bool is_gc = node && node_is_named(&profile->nodes.items[node], GC_NAME);
    finding->kind = !match->call                 ? "setting"
                    : is_between                 ? "between_steps"
                    : is_gc                      ? "gc"
                    : is_in_data(analysis, node) ? "input_bound"
                                                 : "hotspot";
    finding->place = (struct place){node, node && has_sections(profile, node),
                                    match->seconds / (double)analysis->loop->step_count};
    finding->cause = is_gc                                                 ? CAUSE_GC
                     : match->by_state[STATE_BLOCKED] > match->seconds / 2 ? CAUSE_WAITED
                                                                           : CAUSE_COMPUTED;
    finding->culprit_role = is_in_workers ? ROLE_WORKER : finding->culprit_role;
    finding->culprit.frame = match->site;
    finding->culprit.callee = match->call;
    finding->culprit.line =
        match->site ? stacks_frame(&profile->sampled.stacks, match->site)->line : 0;
}

static void word(struct finding *finding, const struct cost_match *match, double span_s) {
    const struct stacks *stacks = &finding->analysis->profile->sampled.stacks;
    bool is_in_workers = finding->culprit_role == ROLE_WORKER && match->by_part[PART_WORKERS] > 0;
    if (!match->call) {
        say(finding, "A setting slows every step");
        say_of_loop(finding);
        say_frame(finding, ", most of all in ");
        return;
    }
    say(finding, is_in_workers ? "The loop waits for its workers. There, " : "");
    say_frame(finding, "");
    say(finding, match->site ? " spends " : is_in_workers ? "they spend " : "The loop spends ");
    if (is_in_workers) {
        add_share(&finding->text, fmin(match->seconds / span_s, 1));
        say(finding, " of their time in ");
    } else {
        add_duration(&finding->text, finding->place.seconds);
        say(finding, strcmp(finding->kind, "between_steps") == 0 ? " a step, between steps, in "
                                                                 : " a step in ");
    }
    add_symbol_place(&finding->text, stacks, stacks_frame(stacks, match->call)->symbol, 0);
    if (!is_in_workers) {
        finding->share = fmin(match->seconds / span_s, 1);
        say_share(finding, ": ");
    }
}

/* A slower pattern or trend that has this diagnosis includes all of its time already. */
static bool is_reported(const struct analysis *analysis, const struct known_cost *cost) {
    EACH_EARLIER (other, analysis) {
        if (other->diagnosis && strcmp(other->diagnosis, cost->name) == 0 &&
            other->rule->layer != LAYER_SINGLE_STEPS) {
            return true;
        }
    }
    return false;
}

static void find(const struct analysis *analysis) {
    if (analysis->table->samples.count < MIN_SAMPLES || analysis->table->rows.count == 0 ||
        analysis->loop->step_count < MIN_STEPS / 2 || !analysis->folding->frames) {
        return;
    }
    struct matcher matcher = {.analysis = analysis};
    double wait_s = add_loop_samples(&matcher);
    double between_s = 0;
    ARRAY_EACH (row, matcher.sums.rows) {
        between_s += row->key.owner == PART_BETWEEN ? seconds_of((double)row->ns) : 0;
    }
    if (wait_s >= MIN_WAIT_SHARE * analysis->whole_s) {
        add_worker_samples(&matcher);
    }
    double span_s = analysis->loop->total_s + between_s;
    for (size_t i = 0, count = matcher_start(&matcher); i < count; i++) {
        struct cost_match match = match_cost(&matcher, i);
        double least = min_share_of(match.cost);
        bool was_reported = is_reported(analysis, match.cost);
        if (!was_reported && (match.seconds < least * (analysis->whole_s + between_s) ||
                              match.samples < MIN_SAMPLES || !conditions_hold(analysis, &match))) {
            continue;
        }
        if (match.call) {
            take_matched(&matcher, i);
        }
        struct finding finding = new_finding(analysis);
        double in_workers = match.by_part[PART_WORKERS] / match.seconds;
        double saving_s = saving_of(analysis, &match);
        finding.cost_s = fmin(saving_s * (1 - in_workers) + fmin(saving_s * in_workers, wait_s),
                              MAX_SAVED * span_s);
        bool is_hidden = match.call && !(match.cost->flags & LESS_GPU_WORK) &&
                         gpu_sets_the_pace(analysis->table);
        if (!was_reported && !is_hidden && finding.cost_s >= MIN_COST_S) {
            place_match(&finding, &match);
            word(&finding, &match, span_s);
            say_diagnosis(&finding, &match);
            if (!(match.cost->flags & WORKERS_COULD_HIDE) &&
                table_column_of(analysis->table, finding.place.node) != NO_COLUMN) {
                claim_steady(analysis, table_column_of(analysis->table, finding.place.node),
                             finding.cost_s);
            }
            add_finding(&finding, NULL);
        }
    }
    matcher_free(&matcher);
}

/* Less specific findings on the same time: by its function, its section, or the faults it causes.
 */
static bool explains(const struct profile *profile, const struct finding *own,
                     const struct finding *other) {
    if (other->loop != own->loop) {
        return have_same_diagnosis(own, other) && strcmp(other->kind, "between_steps") == 0;
    }
    if (other->diagnosis) {
        return other->rule != own->rule && have_same_diagnosis(own, other);
    }
    bool is_slowed = !own->culprit.callee && other->rule == &hotspot_rule;
    bool is_same_place = own->culprit.callee && own->place.node == other->place.node &&
                         (have_same_culprit(profile, own, other) || other->rule == &gc_rule ||
                          (strcmp(own->kind, other->kind) == 0 && other->rule != &hotspot_rule));
    return (is_slowed || is_same_place) && own->cost_s >= other->cost_s / 2;
}

const struct rule known_cost_rule = {"hotspot", LAYER_KNOWN, find, .explains = explains};

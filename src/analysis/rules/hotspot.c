/* One of the user's functions, or lines, takes most of a section or of the untracked time. Time in
 * a library with no known cost is only a row in the tables, unless it outweighs the loop's real
 * work. */
#include "analysis/blame.h"
#include "analysis/evidence.h"
#include "analysis/patterns.h"
#include "analysis/rule.h"
#include "analysis/wording.h"
#include "base/libraries.h"
#include "model/ranks.h"

static const double MIN_SHARE = 0.15;
static const double DOMINANT = 0.5;
static const double NEARLY_ALL = 0.9;
static const double LARGE_SECTION = 0.3;
static const double MIN_LIBRARY_SHARE = 0.4;
static const double SHARED = 0.25; /* of the rest of the loop */

static enum sample_use use(const struct analysis *analysis, const struct sample_key *key,
                           uint32_t node) {
    if (!node_is_under(analysis->profile, key->section, analysis->node) ||
        key->state == STATE_WAITING_FOR_GIL) {
        return SAMPLE_IGNORED;
    }
    return key->section == node ? SAMPLE_COUNTS : SAMPLE_COMPARES;
}

/* Sampled time in the node, and in the rest of the loop. */
struct presence {
    double all;
    double in_function;
    double on_line;
    double in_python; /* in that function's own code, or the user's that it calls */
    double in_expected_work;
    double blocked;
    double awaits_gil; /* in the node, but not in `all` */
    double elsewhere;
    double function_elsewhere;
    double call_elsewhere; /* from the same caller, which shows that it runs the loop */
};

static struct presence weigh(const struct analysis *analysis, const struct sample_sums *steady,
                             uint32_t node, uint32_t frame) {
    const struct profile_sampled *sampled = &analysis->profile->sampled;
    const struct stack_frame *wanted = stacks_frame(&sampled->stacks, frame);
    struct presence sums = {0};
    ARRAY_EACH (sum, steady->rows) {
        enum sample_use its_use = use(analysis, &sum->key, node);
        double in_function = 0;
        double on_line = 0;
        double in_call = 0;
        EACH_FRAME (each, &sampled->stacks, its_use == SAMPLE_IGNORED ? 0 : sum->key.stack) {
            const struct stack_frame *own = stacks_frame(&sampled->stacks, each);
            if (own->symbol == wanted->symbol) {
                in_function = (double)sum->ns;
                on_line = own->line == wanted->line ? in_function : on_line;
                in_call = own->parent == wanted->parent ? in_function : in_call;
            }
        }
        sums.awaits_gil += sum->key.section == node && sum->key.state == STATE_WAITING_FOR_GIL
                               ? (double)sum->ns
                               : 0;
        if (its_use == SAMPLE_COUNTS) {
            sums.all += (double)sum->ns;
            sums.in_function += in_function;
            sums.on_line += on_line;
            sums.in_python += is_own_python(analysis->folding, &sum->key) ? in_function : 0;
            sums.blocked += sum->key.state == STATE_BLOCKED ? in_function : 0;
            sums.in_expected_work +=
                is_expected_work(analysis->folding, &sum->key) ? in_function : 0;
        } else if (its_use == SAMPLE_COMPARES) {
            sums.elsewhere += (double)sum->ns;
            sums.function_elsewhere += in_function;
            sums.call_elsewhere += in_call;
        }
    }
    return sums;
}

/* As with forward() in the section "forward". */
static bool is_namesake(const struct profile_node *node, const char *function) {
    const char *last = strrchr(function, '.');
    return node_is_named(node, function) || (last && node_is_named(node, last + 1));
}

static bool has_other_sections(const struct analysis *analysis, uint32_t node) {
    bool has = false;
    for (size_t column = 1; column < analysis->width; column++) {
        uint32_t other = node_of_column(analysis, column);
        const struct profile_node *own = &analysis->profile->nodes.items[other];
        has |= !node_is_under(analysis->profile, node, other) && !is_gc_column(analysis, column) &&
               !node_is_named(own, DATA_NAME) && !is_of_runtime(own);
    }
    return has;
}

static bool has_added_children(const struct profile *profile, uint32_t node) {
    bool has = false;
    EACH_CHILD (child, profile, node) {
        has |= profile->nodes.items[child].is_added;
    }
    return has;
}

/* A thread that only watches while others do the work gains nothing from waiting less. */
static bool waits_for_busy_threads(const struct finding *finding) {
    static const double BUSY = 0.9; /* of a core */
    const struct analysis *analysis = finding->analysis;
    struct core_use use = table_core_use(analysis->table, (struct step_range){0, INT64_MAX});
    double waiting = finding->cost_s / analysis->loop->total_s;
    /* On a busy machine, threads that are ready to run get less of a core than they would use. */
    double others =
        fmax(use.others_cpu_s / use.metered_s, series_rate(analysis, "runnable_s") - (1 - waiting));
    if (may_have_spinning_pool(analysis->profile, analysis->table)) {
        others = others_running_s(analysis->profile) / analysis->loop->total_s;
    }
    return waiting >= DOMINANT && others >= BUSY && analysis->profile->ranks == 1;
}

static void report(struct finding *finding, double region_share, bool is_own_code) {
    bool waits = finding->cause == CAUSE_WAITED;
    const struct stacks *stacks = &finding->analysis->profile->sampled.stacks;
    if (waits && finding->culprit.callee &&
        is_openmp_library(frame_file(stacks, finding->culprit.callee))) {
        return; /* it waits for other threads' work, which uneven_region.c judges */
    }
    if (waits && waits_for_busy_threads(finding)) {
        return;
    }
    say_frame(finding, "");
    say_duration(finding, waits ? " waits " : " takes ", finding->place.seconds);
    say(finding, " a step");
    say_callee(finding);
    say(finding, ": ");
    add_share(&finding->text, region_share);
    say(finding, " of the time");
    say_place(finding);
    say_share(finding, ", and ");
    if (waits) {
        bool sleeps = finding->culprit.callee &&
                      strcmp(frame_name(stacks, finding->culprit.callee), "time.sleep") == 0;
        advise_at(finding, finding->culprit.frame,
                  sleeps
                      ? "remove the sleep, or do the waiting on an event or in a background thread"
                      : "wait less often, or in a background thread");
    } else if (is_own_code && symbol_of(stacks, finding->culprit.frame)->kind == SYMBOL_PYTHON) {
        say(finding, ". The interpreter spends that time in your own Python code");
        advise_at(finding, finding->culprit.frame,
                  "vectorise the Python loop with array operations, or move it out of the step if "
                  "its result does not change");
    }
    add_finding(finding, NULL);
}

static void examine(const struct analysis *analysis, const struct sample_sums *steady,
                    size_t column) {
    const struct profile *profile = analysis->profile;
    uint32_t node = node_of_column(analysis, column);
    struct finding finding = new_finding(analysis);
    finding.culprit = find_heaviest(analysis, (struct sample_filter){use, node, steady});
    uint32_t frame = finding.culprit.frame;
    if (!frame || analysis->folding->frames[frame].user != frame ||
        finding.culprit.samples < MIN_SAMPLES) {
        return;
    }
    struct presence seen = weigh(analysis, steady, node, frame);
    const char *name = frame_name(&profile->sampled.stacks, frame);
    bool runs_the_loop =
        seen.call_elsewhere > NEARLY_ALL * seen.elsewhere || strcmp(name, "<module>") == 0;
    bool is_helper = !runs_the_loop && seen.function_elsewhere > SHARED * seen.elsewhere;
    bool is_untracked = has_sections(profile, node);
    double region_share = (runs_the_loop ? seen.on_line : seen.in_function) / seen.all;
    finding.cost_s =
        analysis->steady_s[column] * region_share * seen.all / (seen.all + seen.awaits_gil);
    /* It is no news that a section, or the whole loop, does what it is there for. */
    bool is_the_loop = seen.in_function >= NEARLY_ALL * seen.all &&
                       !has_other_sections(analysis, node) &&
                       (runs_the_loop || !finding.culprit.caller);
    bool is_the_section = !is_untracked && region_share >= NEARLY_ALL &&
                          (runs_the_loop || is_helper || seen.in_python < DOMINANT * seen.all ||
                           finding.cost_s < LARGE_SECTION * analysis->whole_s);
    bool waits = finding.culprit.by_state[STATE_BLOCKED] >= DOMINANT;
    /* A native program with no sections has no other work to set a function against. */
    bool is_own_code = seen.in_python >= DOMINANT * seen.in_function &&
                       (has_other_sections(analysis, node) ||
                        !is_native_symbol(symbol_of(&profile->sampled.stacks, frame)));
    bool outweighs_work = is_untracked && finding.cost_s >= MIN_LIBRARY_SHARE * analysis->whole_s &&
                          has_other_sections(analysis, node);
    bool is_news = is_own_code || ((waits || outweighs_work) && !may_wait_for_gpu(profile) &&
                                   seen.in_expected_work < DOMINANT * seen.in_function);
    if (is_news && region_share >= DOMINANT && finding.cost_s >= MIN_SHARE * analysis->whole_s &&
        !is_the_loop && !is_the_section && !is_namesake(&profile->nodes.items[node], name)) {
        /* The fix for a wait leaves the function's other work as it is. */
        double part = waits && !runs_the_loop ? seen.blocked / seen.in_function : 1;
        finding.cost_s *= part;
        region_share *= part;
        finding.place =
            (struct place){node, is_untracked, finding.cost_s / (double)analysis->loop->step_count};
        /* The finding's time is the function's, not the whole place's. */
        finding.culprit.callee_share /= region_share;
        finding.cause = waits ? CAUSE_WAITED : CAUSE_COMPUTED;
        report(&finding, region_share, is_own_code);
    }
}

static void find(const struct analysis *analysis) {
    struct sample_sums steady = {0};
    analysis->findings->failed |=
        !table_sum_samples(analysis->table, is_steady_step, analysis, &steady);
    for (size_t column = 0; column < analysis->width; column++) {
        uint32_t node = node_of_column(analysis, column);
        /* Samples cannot tell the time that was added to a section from its own. */
        if (analysis->steady_s[column] >= MIN_SHARE * analysis->whole_s &&
            !is_gc_column(analysis, column) &&
            !is_communication(&analysis->profile->nodes.items[node]) &&
            !has_added_children(analysis->profile, node)) {
            examine(analysis, &steady, column);
        }
    }
    sample_sums_free(&steady);
}

const struct rule hotspot_rule = {"hotspot", LAYER_STEADY, .find = find,
                                  .costs_only_the_host = true};

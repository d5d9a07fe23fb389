#include "analysis/rule.h"

#include "analysis/culprit.h"
#include "analysis/diagnosis.h"
#include "analysis/evidence.h"
#include "analysis/wording.h"
#include "base/platform.h"

struct finding new_finding(const struct analysis *analysis) {
    return (struct finding){analysis,
                            analysis->rule,
                            analysis->rule->kind,
                            analysis->node,
                            NO_RANK,
                            .culprit_role = analysis->profile->nodes.items[analysis->node].root,
                            .slow_s = NAN,
                            .usual_s = analysis->typical ? analysis->typical->seconds : NAN};
}

static void add_to(finding_list *list, struct finding *finding) {
    const struct analysis *analysis = finding->analysis;
    struct finding *added = ARRAY_PUSH(*list);
    buffer_add_text(&finding->text, ".");
    analysis->findings->failed |= !added || finding->text.failed || finding->advice.failed;
    if (added) {
        *added = *finding;
        added->analysis = NULL;
        added->share = finding->share > 0 || !analysis->loop
                           ? finding->share
                           : finding->cost_s / analysis->loop->total_s;
    } else {
        finding_free(finding);
    }
}

static void say_cost(struct finding *finding, bool has_cause) {
    const struct profile *profile = finding->analysis->profile;
    say(finding, has_cause ? "" : ". The cause is unknown");
    if (finding->cost_s > 0 && profile->wall_s > 0) {
        say_duration(finding, finding->diagnosis ? ". The fix would save about " : ". It costs ",
                     finding->cost_s);
        say(finding, ", ");
        add_share(&finding->text, fmin(finding->cost_s / profile->wall_s, 1));
        say(finding, " of the run");
        bool saves_more = finding->call_s > 0 && finding->cost_s > 1.02 * finding->call_s;
        say(finding, saves_more ? ", counting the work around the call" : "");
    }
}

/* With no cause there is no fix to give, only the command that shows more. */
static void advise_closer_look(struct finding *finding) {
    const struct analysis *analysis = finding->analysis;
    if (!analysis->profile->source.is_recording) {
        buffer_add_text(&finding->advice,
                        CAN_RECORD
                            ? "Under laptime run, the report names the function and the cause."
                            : "Time the parts of that section, to see which one it is.");
    } else if (finding->steps_listed > 0) {
        bool is_trend = finding->rule->layer == LAYER_TREND;
        buffer_printf(&finding->advice, "laptime report --step %" PRId64,
                      finding->steps[is_trend ? finding->steps_listed - 1 : 0]);
        if (finding->loop != analysis->profile->chosen_loop) {
            buffer_printf(&finding->advice, " --loop %s",
                          analysis->profile->nodes.items[finding->loop].name);
        }
        buffer_add_text(&finding->advice, " shows all that ran in that step.");
    }
}

/* Launching takes longer now and then, as when a wait has left JAX's threads asleep. That is no
 * loss to speak of in a job that then waits far longer for those launches. */
static bool is_launch_jitter(const struct finding *finding) {
    enum { FAR_LONGER = 10 };
    const struct profile *profile = finding->analysis->profile;
    uint32_t wait = finding->place.node ? profile_find_child(profile, finding->place.node,
                                                             JAX_WAIT_NAME, strlen(JAX_WAIT_NAME))
                                        : NO_NODE;
    return wait && finding->cause != CAUSE_COMPILING && finding->rule != &recompile_rule &&
           seconds_of((double)profile->nodes.items[wait].total_ns) > FAR_LONGER * finding->cost_s;
}

/* A job that waits for its results only now and then has slow steps that cost it nothing. And no
 * steady wait is the fault of the line that waits. */
static bool is_excused_wait(const struct finding *finding) {
    const struct analysis *analysis = finding->analysis;
    const struct profile_node *place = &analysis->profile->nodes.items[finding->place.node];
    bool is_timed = node_is_named(place, JAX_WAIT_NAME) || node_is_named(place, GPU_WAIT_NAME);
    if (!analysis->loop || finding->rule == &gpu_wait_rule ||
        !(is_timed || finding->cause == CAUSE_GPU || finding->culprit.gpu_wait >= MAJORITY)) {
        return false;
    }
    /* Samples do not tell how often a job waits. */
    return finding->rule->layer == LAYER_STEADY || !is_timed ||
           2 * place->calls < analysis->loop->step_count;
}

static bool is_hidden_by_gpu(const struct finding *finding) {
    return finding->rule->costs_only_the_host && finding->analysis->table &&
           gpu_sets_the_pace(finding->analysis->table);
}

void add_finding(struct finding *finding, const char *advice) {
    /* An inner loop has findings of its own. */
    if ((finding->analysis->loop && is_inner_loop(finding->analysis, finding->place.node)) ||
        is_excused_wait(finding) || is_launch_jitter(finding) || is_hidden_by_gpu(finding)) {
        finding->analysis->findings->failed |= finding->text.failed;
        finding_free(finding);
        return;
    }
    /* Whatever the kind of finding, the fault is then in the other task. */
    if (finding->cause == CAUSE_SUSPENDED && finding->culprit.frame) {
        advice =
            "Move that off the event loop: with asyncio.to_thread if it waits, or to a process "
            "if it computes.";
    }
    diagnose(finding);
    if (finding->advice.length == 0 && advice) {
        buffer_add_text(&finding->advice, advice);
    }
    say_cost(finding, finding->advice.length > 0);
    if (finding->advice.length == 0) {
        advise_closer_look(finding);
    }
    if (finding->rank != NO_RANK) {
        buffer_printf(&finding->advice, "%s--rank %d shows that rank alone.",
                      finding->advice.length ? " " : "", finding->rank);
    }
    add_to(&finding->analysis->findings->list, finding);
}

void add_finding_as_worded(struct finding *finding) {
    add_to(&finding->analysis->findings->list, finding);
}

void add_note(struct finding *finding) { add_to(&finding->analysis->findings->notes, finding); }

bool is_steady_step(const void *context, int64_t step) {
    const struct analysis *analysis = context;
    EACH_EARLIER (finding, analysis) {
        if (finding->rule->layer != LAYER_TREND && finding_covers(finding, step)) {
            return false;
        }
    }
    return step != NO_STEP;
}

/* Follows a loop's wait for data to the workers or threads that prepare it. */
#include "analysis/blame.h"
#include "analysis/patterns.h"
#include "analysis/wording.h"

static enum sample_use in_data(const struct analysis *analysis, const struct sample_key *key,
                               uint32_t data) {
    if (!node_is_under(analysis->profile, key->section, analysis->node)) {
        return SAMPLE_IGNORED;
    }
    return node_is_under(analysis->profile, key->section, data) ? SAMPLE_COUNTS : SAMPLE_COMPARES;
}

/* An idle worker is in no code of the user's, or waits there for something to do. */
static enum sample_use at_work(const struct analysis *analysis, const struct sample_key *key,
                               uint32_t role) {
    const struct folded_frame *folded = &analysis->folding->frames[key->stack];
    if (key->process != role || folded->import) {
        return key->section && node_is_under(analysis->profile, key->section, analysis->node)
                   ? SAMPLE_COMPARES
                   : SAMPLE_IGNORED;
    }
    bool is_idle = !folded->user || find_in_stack(stacks_of(analysis), stack_with_call(key),
                                                  QUEUE_GETS " threading.py:wait") > folded->user;
    return !is_idle || key->state == STATE_RUNNING ? SAMPLE_COUNTS : SAMPLE_IGNORED;
}

bool blames_workers(const struct profile *profile, const struct finding *finding) {
    return finding->culprit_role != profile->nodes.items[finding->loop].root;
}

void blame_producers(struct finding *finding) {
    const struct analysis *analysis = finding->analysis;
    static const enum role roles[] = {ROLE_WORKER, ROLE_THREAD};
    for (size_t i = 0; i < COUNT_OF(roles) && !blames_workers(analysis->profile, finding); i++) {
        struct culprit busy =
            find_heaviest(analysis, (struct sample_filter){at_work, roles[i], NULL});
        if (roles[i] != analysis->profile->nodes.items[analysis->node].root &&
            busy.samples >= MAX_OF(MIN_SAMPLES, finding->culprit.samples / 2)) {
            /* Where several threads wait, all that they have in common is how they were started. */
            bool is_shared = busy.by_state[STATE_RUNNING] < 0.5 &&
                             analysis->folding->frames[busy.frame].user != busy.frame;
            busy.frame = is_shared ? 0 : busy.frame;
            finding->culprit = busy;
            finding->culprit_role = roles[i];
        }
    }
}

void blame_wait_for_data(struct finding *finding) {
    const struct analysis *analysis = finding->analysis;
    finding->culprit =
        find_heaviest(analysis, (struct sample_filter){in_data, finding->place.node, NULL});
    finding->cause =
        finding->culprit.by_state[STATE_RUNNING] >= 0.5 ? CAUSE_COMPUTED : CAUSE_UNKNOWN;
    if (!blame_suspension(finding, finding->cost_s) && finding->culprit.samples > 0 &&
        finding->cause != CAUSE_COMPUTED) {
        finding->cause = CAUSE_WAITED;
        blame_producers(finding);
    }
}

void say_workers(struct finding *finding) {
    say(finding, finding->culprit_role == ROLE_WORKER ? ". Meanwhile the workers "
                                                      : ". Meanwhile other threads ");
    say(finding, finding->culprit.by_state[STATE_RUNNING] >= 0.5 ? "compute" : "are waiting too");
    say_function(finding, ", in ");
}

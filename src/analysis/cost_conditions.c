#include "analysis/cost_conditions.h"

#include <stdio.h>

#include "analysis/evidence.h"
#include "analysis/patterns.h"
#include "analysis/wording.h"
#include "base/platform.h"

/* A call also slows the code around it: it cools the caches, and its results have to be freed. This
 * is the median over the casebook. */
static const double SIDE_EFFECTS = 1.08;

/* Of all that the job does for its workers' tasks, the share that is only passing messages. NaN if
 * it has no workers. */
static double share_of_messages(const struct analysis *analysis) {
    static const char *const messages =
        "multiprocessing/{connection,reduction,queues,synchronize,managers}.py:* selectors.py:* "
        "torch/multiprocessing/*:* multiprocessing/pool.py:_handle_* "
        "concurrent/futures/process.py:run";
    double seconds[2] = {0};
    bool has_workers = false;
    ARRAY_EACH (sum, analysis->profile->sampled.sums.rows) {
        const struct folded_frame *folded = &analysis->folding->frames[sum->key.stack];
        bool is_worker = sum->key.process == ROLE_WORKER;
        bool is_running = sum->key.state == STATE_RUNNING;
        bool is_message =
            find_in_stack(stacks_of(analysis), sum->key.stack, messages) > folded->user;
        if (!folded->import &&
            (is_message ? is_running : is_worker && (is_running || folded->user))) {
            seconds[is_message] += (double)sum->ns;
        }
        has_workers |= is_worker;
    }
    return has_workers ? seconds[true] / (seconds[true] + seconds[false]) : NAN;
}

static double calls_a_step(const struct analysis *analysis, const char *section) {
    uint32_t node = profile_find_child(analysis->profile, analysis->node, section, strlen(section));
    return node && analysis->loop ? (double)analysis->profile->nodes.items[node].calls /
                                        (double)analysis->loop->step_count
                                  : 0;
}

/* A function that is running throughout is the one whose loop makes the steps. */
static bool is_helper(const struct analysis *analysis, uint32_t site) {
    double seconds[2] = {0};
    ARRAY_EACH (sample, analysis->table->samples) {
        seconds[stack_has_function(stacks_of(analysis), sample->stack, site)] += sample->seconds;
    }
    return seconds[true] > 0 && seconds[false] > 0.005 * seconds[true];
}

static double time_in(const struct analysis *analysis, const char *section) {
    uint32_t node = profile_find_child(analysis->profile, analysis->node, section, strlen(section));
    return node ? seconds_of((double)analysis->profile->nodes.items[node].total_ns) : 0;
}

/* Each operation that autograd records has about twice its cost again in the backward pass. */
static double factor_with_backward(const struct analysis *analysis,
                                   const struct cost_match *match) {
    bool is_in_forward = is_in_sections(analysis->profile, match->section, "forward");
    double own_s = match->seconds + match->function_s;
    double others_s = 2 * (time_in(analysis, "forward") - is_in_forward * own_s);
    return 1 + fmin(fmax(time_in(analysis, "backward") - others_s, 0) / own_s, 2);
}

/* A condition can name one of these measures, a fact, or a series for its rate. */
static double number_named(const struct analysis *analysis, const struct cost_match *match,
                           const char *name) {
    if (!analysis->loop && !strchr(name, '.') && !text_matches("{python,gpu,messages}", name)) {
        return NAN; /* the others are measured over steps */
    }
    if (strcmp(name, "growth") == 0) { /* its time in the last third of the steps, to the first */
        return match->growth / growth_from_core_waits(analysis);
    }
    if (strcmp(name, "python") == 0) { /* the share of its time with the GIL */
        return match->gil_s / match->seconds;
    }
    if (strcmp(name, "messages") == 0) {
        return share_of_messages(analysis);
    }
    if (strcmp(name, "memory") == 0) { /* the share of the machine's that the process has */
        return series_level(analysis, "rss_bytes") / 1e6 /
               fact_number(analysis, "machine.memory_mb");
    }
    if (strcmp(name, "in_helper") == 0) {
        return is_helper(analysis, match->site);
    }
    if (strcmp(name, "with_backward") == 0) {
        return factor_with_backward(analysis, match);
    }
    if (strcmp(name, "gpu") == 0) {
        return may_wait_for_gpu(analysis->profile);
    }
    if (strcmp(name, "traced_steps") == 0) { /* by --torch-steps */
        return (double)analysis->profile->gpu.profiled.count;
    }
    if (starts_with(name, "calls.")) {
        return calls_a_step(analysis, name + strlen("calls."));
    }
    return strchr(name, '.') ? fact_number(analysis, name) : series_rate(analysis, name);
}

struct condition {
    char name[32];
    char relation;
    const char *operand;
};

/* Returns false after the last. */
static bool next_condition(const char **at, struct condition *condition) {
    if (!*at || !**at) {
        return false;
    }
    size_t length = strcspn(*at, "=!<>");
    (void)snprintf(condition->name, sizeof condition->name, "%.*s", (int)length, *at);
    condition->relation = (*at)[length];
    condition->operand = *at + length + 1;
    *at += strcspn(*at, " ");
    *at += **at == ' ';
    return true;
}

bool conditions_hold(const struct analysis *analysis, const struct cost_match *match) {
    struct condition each;
    bool hold = match->seconds > 0;
    for (const char *at = match->cost->needs; hold && next_condition(&at, &each);) {
        if (each.relation == '=' || each.relation == '!') {
            const char *text = fact_text(analysis, each.name);
            hold = text && text_matches(each.operand, text) == (each.relation == '=');
        } else {
            double number = number_named(analysis, match, each.name);
            double limit = parse_plainly(each.operand, NULL);
            hold = each.relation == '<' ? number < limit : number > limit;
        }
    }
    return hold;
}

double saving_of(const struct analysis *analysis, const struct cost_match *match) {
    return match->cost->saves * (match->call ? SIDE_EFFECTS : 1) *
           (match->seconds + match->function_s) *
           (match->cost->saves_by ? number_named(analysis, match, match->cost->saves_by) : 1);
}

static void add_with_facts(struct buffer *out, const struct analysis *analysis, const char *text) {
    for (const char *open; (open = strchr(text, '{')); text = strchr(open, '}') + 1) {
        char name[32];
        (void)snprintf(name, sizeof name, "%.*s", (int)strcspn(open + 1, "}"), open + 1);
        buffer_add(out, text, (size_t)(open - text));
        buffer_add_text(out, fact_text(analysis, name) ? fact_text(analysis, name) : "?");
    }
    buffer_add_text(out, text);
}

void say_diagnosis(struct finding *finding, const struct cost_match *match) {
    const struct analysis *analysis = finding->analysis;
    finding->diagnosis = match->cost->name;
    if (match->call) {
        finding->call_s = match->seconds;
        struct buffer seconds = {0};
        add_duration(&seconds, match->seconds);
        add_evidence(finding, "call", frame_name(stacks_of(analysis), match->call),
                     buffer_text(&seconds));
        buffer_free_scratch(&seconds, &finding->text);
    }
    struct condition each;
    for (const char *at = match->cost->needs; next_condition(&at, &each);) {
        cite_fact(finding, each.name);
        cite_rate(finding, each.name);
    }
    say(finding, ". ");
    add_with_facts(&finding->text, analysis, match->cost->why);
    struct buffer fix = {0};
    add_with_facts(&fix, analysis, match->cost->fix);
    bool is_at_call = match->call && !(match->cost->flags & SET_ELSEWHERE);
    advise_at(finding, is_at_call ? match->site : 0, buffer_text(&fix));
    buffer_free_scratch(&fix, &finding->advice);
}

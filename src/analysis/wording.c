#include "analysis/wording.h"

#include "analysis/evidence.h"

enum { STEPS_NAMED = 3 };

void say(struct finding *finding, const char *text) { buffer_add_text(&finding->text, text); }

void say_duration(struct finding *finding, const char *before, double seconds) {
    say(finding, before);
    add_duration(&finding->text, seconds);
}

void say_path(struct finding *finding, uint32_t node) {
    profile_add_path(&finding->text, finding->analysis->profile,
                     finding->analysis->profile->nodes.items[node].root, node);
}

void say_of_loop(struct finding *finding) {
    if (finding->analysis->findings->loops > 1) {
        say(finding, " of ");
        say_path(finding, finding->loop);
    }
}

void say_share(struct finding *finding, const char *before) {
    const struct analysis *analysis = finding->analysis;
    say(finding, before);
    add_share(&finding->text,
              finding->share > 0 ? finding->share : finding->cost_s / analysis->loop->total_s);
    if (analysis->findings->loops > 1) {
        say_of_loop(finding);
    } else {
        say(finding, analysis->loop ? " of the loop" : " of the time");
    }
}

void say_place(struct finding *finding) {
    struct place place = finding->place;
    if (place.node == finding->loop && finding->analysis->loop) {
        say(finding, " outside any section");
    } else if (place.node != NO_NODE) {
        say(finding, " in ");
        profile_add_path(&finding->text, finding->analysis->profile,
                         finding->analysis->loop
                             ? finding->loop
                             : finding->analysis->profile->nodes.items[place.node].root,
                         place.node);
        say(finding, place.untracked ? "/[untracked]" : "");
    }
}

void say_frame(struct finding *finding, const char *before) {
    const struct stacks *stacks = &finding->analysis->profile->sampled.stacks;
    const struct culprit *culprit = &finding->culprit;
    if (culprit->frame) {
        say(finding, before);
        add_symbol_place(&finding->text, stacks, stacks_frame(stacks, culprit->frame)->symbol,
                         culprit->line);
    }
    if (culprit->frame && culprit->caller && !culprit->callee) {
        say(finding, " called by ");
        say(finding, frame_name(stacks, culprit->caller));
    }
}

void say_callee(struct finding *finding) {
    const struct stacks *stacks = &finding->analysis->profile->sampled.stacks;
    const struct culprit *culprit = &finding->culprit;
    if (culprit->inner) {
        say(finding, ", mostly down in ");
        add_symbol_place(&finding->text, stacks, stacks_frame(stacks, culprit->inner)->symbol, 0);
    } else if (culprit->callee) {
        /* Unqualified, the sentence's time would be read as all the callee's. */
        say(finding, culprit->callee_share < 0.9 ? ", partly as it calls " : " as it calls ");
        say(finding, frame_name(stacks, culprit->callee));
    }
}

void say_function(struct finding *finding, const char *before) {
    say_frame(finding, before);
    say_callee(finding);
}

void say_activity(struct finding *finding) {
    static const char *const doing[CAUSES] = {[CAUSE_COMPUTED] = ", computing",
                                              [CAUSE_WAITED] = ", waiting",
                                              [CAUSE_GIL] = ", waiting for the GIL",
                                              [CAUSE_GC] = ", collecting garbage",
                                              [CAUSE_COMPILING] = ", compiling",
                                              [CAUSE_SUSPENDED] = ", while its task was suspended",
                                              [CAUSE_GPU] = ", waiting for the GPU",
                                              [CAUSE_STOPPED] = ", while the job was suspended",
                                              [CAUSE_NO_CORE] = ", while it had no core to run on"};
    const char *activity = doing[finding->cause];
    say(finding, activity ? activity : "");
    if (finding->cause == CAUSE_SUSPENDED) {
        say_function(finding, " and another held the event loop, in ");
    } else {
        say_function(finding, activity ? " in " : ", in ");
    }
}

void say_lateness(struct finding *finding, const char *before, uint32_t waiting) {
    say(finding, finding->place.node == NO_NODE ? " between steps" : "");
    say_place(finding);
    say_activity(finding);
    say(finding, before);
    say_path(finding, waiting);
    say(finding, waiting == finding->loop ? "/[untracked]" : "");
    say(finding, finding->analysis->loop->balance.has_other_waits ? " and other calls" : "");
}

void say_growth(struct finding *finding, const char *before, const char *more) {
    if (finding->place.seconds > 0) {
        say_duration(finding, before, finding->place.seconds);
        say(finding, more);
        say_place(finding);
        if (finding->rank != NO_RANK) {
            buffer_printf(&finding->text, " of rank %d", finding->rank);
        }
        say_activity(finding);
    }
}

void say_steps(struct finding *finding, size_t first) {
    size_t end = MIN_OF(finding->steps_listed, first + STEPS_NAMED);
    for (size_t i = first; i < end; i++) {
        buffer_printf(&finding->text, "%s%" PRId64, i == first ? " (" : ", ", finding->steps[i]);
    }
    say(finding, finding->step_count > end ? ", ...)" : ")");
}

void advise_at(struct finding *finding, uint32_t frame, const char *fix) {
    const struct stacks *stacks = &finding->analysis->profile->sampled.stacks;
    if (frame && has_source_lines(symbol_of(stacks, frame))) {
        buffer_printf(&finding->advice, "At %s:%u, %s.",
                      distinct_file_name(stacks, symbol_of(stacks, frame)->file),
                      stacks_frame(stacks, frame)->line, fix);
    } else {
        buffer_printf(&finding->advice, "%c%s.", *fix >= 'a' ? *fix - 'a' + 'A' : *fix, fix + 1);
    }
}

const char *advice_for_cause(const struct finding *finding) {
    static const char *const advice[CAUSES] = {
        [CAUSE_GIL] = "Move the other thread's long stretch of Python to a process.",
        [CAUSE_GC] = "Call gc.freeze() after set-up, so that collections skip what lives on, and "
                     "gc.set_threshold(100_000), so that they are rare.",
        [CAUSE_COMPILING] =
            "Keep the shapes and constants of its inputs the same. To see what changed, "
            "set TORCH_LOGS=recompiles, or JAX_EXPLAIN_CACHE_MISSES=1.",
        [CAUSE_GPU] = "That is the time of work that was launched earlier, and not of the line "
                      "that waits. Run with --torch-steps or --gpu=trace to see the kernels.",
        [CAUSE_STOPPED] = "It was stopped from outside, which is not your code's doing.",
        [CAUSE_NO_CORE] = "The machine was busy, which is not your code's doing. If it recurs, "
                          "give the job cores of its own."};
    if (finding->cause == CAUSE_GC && fact_is(finding->analysis, "python.gc_frozen", "true")) {
        return "Raise the first number of gc.set_threshold(), or make fewer objects that outlive a "
               "step.";
    }
    return advice[finding->cause];
}

void add_step_rates(struct buffer *out, const struct profile_loop *loop, uint64_t ns) {
    double rate = (double)loop->steps.samples / seconds_of((double)ns);
    add_significant(out, rate);
    buffer_add_text(out, " steps/s");
    if (loop->dt_s > 0) {
        buffer_add_text(out, ", ");
        add_significant(out, rate * loop->dt_s);
        buffer_add_text(out, "x real time");
    }
}

static uint32_t child_named(const struct profile *profile, uint32_t node, const char *name) {
    return node ? profile_find_child(profile, node, name, strlen(name)) : NO_NODE;
}

/* The user's own sections may lie between a rollout and its environment. */
static bool steps_an_environment(const struct profile *profile, uint32_t rollout) {
    bool steps = false;
    for (size_t i = 0; rollout && i < profile->nodes.count; i++) {
        const struct profile_node *node = &profile->nodes.items[i];
        steps |= node->enclosing_loop == rollout && node_is_named(node, "environment");
    }
    return steps;
}

static const char *unit_of_items(const struct profile *profile, uint32_t loop) {
    const struct profile_node *own = &profile->nodes.items[loop];
    uint32_t rollout =
        node_is_named(own, ROLLOUT_NAME) ? loop : child_named(profile, loop, ROLLOUT_NAME);
    if (child_named(profile, loop, "environment") || steps_an_environment(profile, rollout)) {
        return "environment steps";
    }
    return node_is_named(&profile->nodes.items[own->parent], "generate") ? "tokens" : NULL;
}

bool add_item_rate(struct buffer *out, const struct profile *profile, uint32_t loop,
                   const char *lead, double seconds) {
    const struct profile_loop *own = profile->nodes.items[loop].loop;
    const char *unit = own ? unit_of_items(profile, loop) : NULL;
    double per_step = own ? loop_items_per_step(own) : NAN;
    if (!own || !(unit ? per_step > 0 : per_step > 1)) {
        return false;
    }
    buffer_add_text(out, lead);
    add_significant(out, per_step * (double)own->steps.samples / seconds);
    buffer_printf(out, " %s/s", unit ? unit : "items");
    return true;
}

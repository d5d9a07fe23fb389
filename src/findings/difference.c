#include "findings/difference.h"

#include "findings/findings.h"

static void charge(struct difference *difference, enum change_kind kind, uint32_t frame,
                   enum side side, double seconds) {
    change_list *changes = &difference->changes[kind];
    difference->names.failed |= !ARRAY_EXTEND(*changes, frame + 1);
    if (frame != 0 && frame < changes->count) {
        changes->items[frame].frame = frame;
        changes->items[frame].seconds[side] += seconds;
    }
}

static uint32_t section_frame(struct stacks *names, const struct profile *profile, uint32_t index) {
    const struct profile_node *node = &profile->nodes.items[index];
    if (node->depth == 0) {
        return 0;
    }
    uint32_t parent = section_frame(names, profile, node->parent);
    uint32_t name = stacks_add_text(names, node->name, node->name_length);
    return stacks_add_frame(
        names, parent, stacks_add_symbol(names, (struct stack_symbol){SYMBOL_SECTION, name, 0, 0}),
        0);
}

void difference_add_section(struct difference *difference, enum side side,
                            const struct profile *profile, uint32_t node, double seconds) {
    uint32_t frame = section_frame(&difference->names, profile, node);
    charge(difference, CHANGE_OF_SECTION, frame, side, seconds);
    difference->step_s[side] += seconds;
}

/* With no line, and the file cut short, since an edit or another checkout changes those. */
static uint32_t add_call(struct stacks *names, uint32_t parent, const struct stacks *stacks,
                         uint32_t frame) {
    uint32_t symbol =
        stacks_name_symbol(names, symbol_of(stacks, frame)->kind, frame_name(stacks, frame),
                           short_file_name(frame_file(stacks, frame)), 0);
    uint32_t added = stacks_add_frame(names, parent, symbol, 0);
    return added ? added : parent;
}

static uint32_t user_from(const struct folding *folding, uint32_t frame) {
    const struct stacks *stacks = &folding->profile->sampled.stacks;
    uint32_t user = folding->frames[frame].user;
    while (user && frame_is_inline(stacks, user)) {
        user = folding->frames[stacks_frame(stacks, user)->parent].user;
    }
    return user;
}

static void add_sum(struct difference *difference, enum side side, const struct folding *folding,
                    const struct sighting *seen, double seconds) {
    const struct stacks *stacks = &folding->profile->sampled.stacks;
    struct stacks *names = &difference->names;
    uint32_t user = user_from(folding, seen->stack);
    uint32_t caller = user ? user_from(folding, stacks_frame(stacks, user)->parent) : 0;
    bool names_caller = caller && strcmp(frame_name(stacks, caller), "<module>") != 0;
    charge(difference, CHANGE_OF_FUNCTION,
           add_call(names, names_caller ? add_call(names, 0, stacks, caller) : 0, stacks,
                    user ? user : seen->stack),
           side, seconds);
    uint32_t frames[DEEPEST_STACK];
    uint32_t depth = stacks_unfold(stacks, seen->stack, frames);
    uint32_t stack = section_frame(names, folding->profile, seen->section);
    for (uint32_t i = 0; i < depth; i++) {
        stack = add_call(names, stack, stacks, frames[i]);
    }
    charge(difference, CHANGE_OF_STACK, stack, side, seconds);
}

static bool gather(struct sample_sums *sums, const struct profile *profile,
                   struct sampled_steps steps) {
    const struct profile_node *loop = &profile->nodes.items[steps.loop];
    const struct step_history *history =
        loop->loop && !loop->has_inner_loop ? loop->loop->history : NULL;
    if (steps.wants && history && history->samples.count > 0) {
        return history_sum_samples(history, steps.wants, steps.context, sums);
    }
    bool gathered = true;
    ARRAY_EACH (sum, profile->sampled.sums.rows) {
        gathered &= sum->seen.process != loop->root ||
                    !node_is_under(profile, sum->seen.section, steps.loop) ||
                    sample_sums_add(sums, *sum);
    }
    return gathered;
}

void difference_add_samples(struct difference *difference, enum side side,
                            const struct folding *folding, struct sampled_steps steps) {
    struct sample_sums sums = {0};
    difference->names.failed |= !folding->frames || !gather(&sums, folding->profile, steps);
    double all_ns = 0;
    ARRAY_EACH (sum, sums.rows) {
        all_ns += (double)sum->ns;
        difference->samples[side] += sum->count;
    }
    ARRAY_EACH (sum, sums.rows) {
        if (folding->frames && all_ns > 0) {
            add_sum(difference, side, folding, &sum->seen, steps.step_s * (double)sum->ns / all_ns);
        }
    }
    sample_sums_free(&sums);
}

static int largest_first(const void *a, const void *b) {
    int order = compare_falling(fabs(change_s(a)), fabs(change_s(b)));
    return order ? order : compare_uint32(a, b);
}

static void mark_parents(struct difference *difference) {
    change_list *sections = &difference->changes[CHANGE_OF_SECTION];
    ARRAY_EACH (change, *sections) {
        if (change->frame && strcmp(frame_name(&difference->names, change->frame), GC_NAME) != 0) {
            sections->items[stacks_frame(&difference->names, change->frame)->parent].has_children =
                true;
        }
    }
}

void difference_finish(struct difference *difference) {
    mark_parents(difference);
    bool has_samples = difference->samples[BEFORE] > 0 && difference->samples[AFTER] > 0;
    for (enum change_kind kind = 0; kind < CHANGE_KINDS; kind++) {
        change_list *changes = &difference->changes[kind];
        ARRAY_KEEP(change, *changes,
                   change->frame != 0 && (kind == CHANGE_OF_SECTION || has_samples) &&
                       (change->seconds[BEFORE] != 0 || change->seconds[AFTER] != 0));
        ARRAY_SORT(*changes, largest_first);
    }
}

void difference_free(struct difference *difference, struct buffer *filled) {
    filled->failed |= difference->names.failed;
    stacks_free(&difference->names);
    for (enum change_kind kind = 0; kind < CHANGE_KINDS; kind++) {
        free(difference->changes[kind].items);
    }
}

bool difference_has_stacks(const struct difference *difference) {
    return MIN_OF(difference->samples[BEFORE], difference->samples[AFTER]) >= FEWEST_SAMPLES;
}

#include "analysis/cost_match.h"

#include <stdio.h>

#include "analysis/patterns.h"

enum mark { IS_CALL = 1, IS_WITHIN = 2, IS_UNLESS = 4, IS_BESIDE = 8, IS_OTHER_LIBRARY = 16 };

static const double MIN_BESIDE = 0.05;
static const double MAX_COLLECTING = 0.75;

#define TABLE_ENTRY(name, flags) {name, flags},
static const struct {
    const struct known_cost *costs;
    unsigned flags;
} tables[] = {EACH_COST_TABLE(TABLE_ENTRY)};

void matcher_add(struct matcher *matcher, struct sample_key key, enum part part, double seconds,
                 uint64_t count) {
    const struct folding *folding = matcher->analysis->folding;
    const struct folded_frame *folded = &folding->frames[key.stack];
    /* A job may do all its work as it is imported, and its own code is then beneath the import. */
    if (key.state != STATE_WAITING_FOR_GIL && !folded->is_compiling &&
        (folded->import <= folded->user || !folded->imported)) {
        key = (struct sample_key){.owner = part,
                                  .section = key.section,
                                  .stack = stack_with_call(&key),
                                  .state = key.state,
                                  .holds_gil = key.holds_gil};
        matcher->analysis->findings->failed |=
            !sample_sums_add(&matcher->sums, (struct sample_sum){key, count, .ns = ns_of(seconds)});
    }
}

/* Returns the installed package that a function belongs to, or an empty name. */
static void package_of(char *name, size_t size, const struct stacks *stacks, uint32_t symbol) {
    const char *file = stacks_text(stacks, stacks_symbol(stacks, symbol)->file);
    const char *folder = strstr(file, "-packages/");
    const char *package = folder && !strstr(file, "/laptime/") ? strchr(folder, '/') + 1 : "";
    (void)snprintf(name, size, "%.*s", (int)strcspn(package, "/."), package);
}

static bool mark_symbol(struct matcher *matcher, uint32_t symbol) {
    const struct stacks *stacks = stacks_of(matcher->analysis);
    uint8_t *marks = matcher->marks.items[symbol] = calloc(matcher->costs.count, 1);
    char package[64];
    package_of(package, sizeof package, stacks, symbol);
    for (size_t i = 0; marks && i < matcher->costs.count; i++) {
        const struct known_cost *cost = matcher->costs.items[i];
        bool is_other = !matcher->is_from_any_caller.items[i] && cost->calls &&
                        !strstr(cost->calls, package) && !cost->within;
        marks[i] = (uint8_t)(symbol_matches(stacks, symbol, cost->calls) * IS_CALL |
                             symbol_matches(stacks, symbol, cost->within) * IS_WITHIN |
                             symbol_matches(stacks, symbol, cost->unless) * IS_UNLESS |
                             symbol_matches(stacks, symbol, cost->beside) * IS_BESIDE |
                             is_other * IS_OTHER_LIBRARY);
        matcher->is_present.items[i] |= marks[i] & IS_CALL || !cost->calls;
    }
    return marks != NULL;
}

size_t matcher_start(struct matcher *matcher) {
    const struct stacks *stacks = stacks_of(matcher->analysis);
    bool has_room = true;
    for (size_t i = 0; matcher->sums.rows.count > 0 && i < COUNT_OF(tables); i++) {
        for (const struct known_cost *cost = tables[i].costs; cost->name; cost++) {
            bool is_from_any = (tables[i].flags | cost->flags) & FROM_ANY_CALLER;
            has_room &= ARRAY_APPEND(matcher->costs, cost) &&
                        ARRAY_APPEND(matcher->is_from_any_caller, is_from_any);
        }
    }
    has_room = has_room && ARRAY_EXTEND(matcher->is_present, matcher->costs.count) &&
               ARRAY_EXTEND(matcher->marks, matcher->costs.count ? stacks->symbols.count + 1 : 0);
    ARRAY_EACH (row, matcher->sums.rows) {
        EACH_FRAME (frame, stacks, has_room ? row->key.stack : 0) {
            uint32_t symbol = stacks_frame(stacks, frame)->symbol;
            has_room &= matcher->marks.items[symbol] || mark_symbol(matcher, symbol);
        }
    }
    matcher->analysis->findings->failed |= !has_room;
    return has_room ? matcher->costs.count : 0;
}

/* Only native calls have traits. */
static bool is_given(const struct stacks *stacks, uint32_t frame, uint32_t traits) {
    return !traits || symbol_of(stacks, frame)->kind != SYMBOL_NATIVE_CALL ||
           stacks_frame(stacks, frame)->line & traits;
}

/* Returns the outermost of the cost's calls in the row, or for a setting the leaf; or 0. */
static uint32_t matched_frame(const struct matcher *matcher, size_t index,
                              const struct sample_sum *row) {
    const struct stacks *stacks = stacks_of(matcher->analysis);
    const struct known_cost *cost = matcher->costs.items[index];
    uint32_t user = matcher->analysis->folding->frames[row->key.stack].user;
    uint32_t found = cost->calls ? 0 : row->key.stack;
    unsigned all = 0;
    bool is_called_by_library = false;
    EACH_FRAME (frame, stacks, row->count > 0 ? row->key.stack : 0) {
        const struct stack_frame *own = stacks_frame(stacks, frame);
        unsigned marks = matcher->marks.items[own->symbol][index];
        bool has_traits = !(marks & IS_CALL) || is_given(stacks, frame, cost->given);
        /* A frame's number is above its parent's, so a higher one lies beneath the user's code. */
        if (marks & IS_CALL && has_traits && (frame > user || cost->flags & CALLS_BACK)) {
            found = frame;
            is_called_by_library = false;
        } else if (found && user && frame > user) {
            is_called_by_library |= marks & IS_OTHER_LIBRARY;
        }
        all |= frame > user || cost->flags & CALLS_BACK ? marks : 0;
        if (row->key.owner == PART_WORKERS && frame_starts_a_worker(stacks, frame)) {
            break;
        }
    }
    bool fits = row->count > 0 && !is_called_by_library && !(all & IS_UNLESS) &&
                (!cost->within || all & IS_WITHIN) &&
                (!(cost->flags & ONLY_PYTHON) || row->key.holds_gil) &&
                is_in_sections(matcher->analysis->profile, row->key.section, cost->sections);
    return fits ? found : 0;
}

/* Boyer and Moore's vote, which finds the value with most of the weight if there is one. */
struct vote {
    uint64_t key;
    uint32_t value;
    double lead;
};

static void cast_vote(struct vote *vote, uint64_t key, uint32_t value, double weight) {
    vote->lead += key == vote->key ? weight : -weight;
    if (vote->lead < 0 || vote->value == 0) {
        *vote = (struct vote){key, value, fabs(vote->lead)};
    }
}

static uint64_t line_key(const struct stacks *stacks, uint32_t frame) {
    const struct stack_frame *own = frame ? stacks_frame(stacks, frame) : NULL;
    return own ? (uint64_t)own->symbol << 32 | own->line : 0;
}

static double rest_of_function(const struct matcher *matcher, size_t index, uint32_t site) {
    const struct stacks *stacks = stacks_of(matcher->analysis);
    double ns = 0;
    ARRAY_EACH (row, matcher->sums.rows) {
        uint32_t user = matcher->analysis->folding->frames[row->key.stack].user;
        bool is_its_own = user && symbol_of(stacks, user) == symbol_of(stacks, site);
        ns += is_its_own && row->count > 0 && row->key.state == STATE_RUNNING &&
                      !matched_frame(matcher, index, row)
                  ? (double)row->ns
                  : 0;
    }
    return seconds_of(ns);
}

static double time_beside(const struct matcher *matcher, size_t index) {
    const struct stacks *stacks = stacks_of(matcher->analysis);
    double ns = 0;
    ARRAY_EACH (row, matcher->sums.rows) {
        unsigned all = 0;
        EACH_FRAME (frame, stacks, row->key.stack) {
            all |= matcher->marks.items[stacks_frame(stacks, frame)->symbol][index];
        }
        ns += all & IS_BESIDE ? (double)row->ns : 0;
    }
    return seconds_of(ns);
}

/* Each time is moved by its standard error, so that a few lucky samples are no growth. */
static double least_growth(const struct cost_match *match) {
    double sample_s = match->seconds / (double)match->samples;
    double early_s = match->by_part[PART_EARLY];
    double late_s = match->by_part[PART_LATE];
    return (late_s - sqrt(late_s * sample_s)) / (early_s + sqrt(early_s * sample_s));
}

struct cost_match match_cost(const struct matcher *matcher, size_t index) {
    const struct stacks *stacks = stacks_of(matcher->analysis);
    struct cost_match match = {.cost = matcher->costs.items[index]};
    struct vote call = {0};
    struct vote site = {0};
    struct vote section = {0};
    double collecting_s = 0;
    for (size_t i = 0; matcher->is_present.items[index] && i < matcher->sums.rows.count; i++) {
        const struct sample_sum *row = &matcher->sums.rows.items[i];
        uint32_t frame = matched_frame(matcher, index, row);
        double seconds = seconds_of((double)row->ns);
        if (frame) {
            uint32_t user = matcher->analysis->folding->frames[frame].user;
            match.seconds += seconds;
            match.by_part[row->key.owner] += seconds;
            match.by_state[row->key.state] += seconds;
            match.gil_s += row->key.holds_gil ? seconds : 0;
            match.samples += row->count;
            const struct profile_node *node =
                &matcher->analysis->profile->nodes.items[row->key.section];
            collecting_s += node_is_named(node, GC_NAME) ? seconds : 0;
            cast_vote(&call, stacks_frame(stacks, frame)->symbol, frame, seconds);
            cast_vote(&site, line_key(stacks, user), user, seconds);
            cast_vote(&section, row->key.section, row->key.section, seconds);
        }
    }
    /* A collection strikes whatever call is running. It is the call's doing only if the call also
     * takes time of its own. */
    bool was_struck = match.cost->calls && collecting_s > MAX_COLLECTING * match.seconds &&
                      strcmp(frame_name(stacks, call.value), "gc.collect") != 0;
    if (was_struck || (match.seconds > 0 && match.cost->beside &&
                       time_beside(matcher, index) < MIN_BESIDE * match.seconds)) {
        return (struct cost_match){.cost = match.cost};
    }
    match.call = match.cost->calls ? call.value : 0;
    match.site = site.value;
    match.section = section.value;
    match.growth = least_growth(&match);
    if (match.cost->flags & WHOLE_FUNCTION && match.site &&
        strcmp(frame_name(stacks, match.site), "<module>") != 0) {
        match.function_s = rest_of_function(matcher, index, match.site);
    }
    return match;
}

void take_matched(struct matcher *matcher, size_t index) {
    ARRAY_EACH (row, matcher->sums.rows) {
        row->count = matched_frame(matcher, index, row) ? 0 : row->count;
    }
}

void matcher_free(struct matcher *matcher) {
    ARRAY_EACH (marks, matcher->marks) {
        free(*marks);
    }
    free((void *)matcher->marks.items);
    free((void *)matcher->costs.items);
    free(matcher->is_present.items);
    free(matcher->is_from_any_caller.items);
    sample_sums_free(&matcher->sums);
}

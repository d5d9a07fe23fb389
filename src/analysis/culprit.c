#include "analysis/culprit.h"

enum { MIN_FOR_INNER = 3 }; /* samples */
static const double MAX_CHANCE = 0.1;

bool search_start(struct search *search, const struct analysis *analysis) {
    const struct stacks *stacks = &analysis->profile->sampled.stacks;
    *search = (struct search){.analysis = analysis, .stacks = stacks};
    if (stacks->frames.count == 0 || !analysis->folding->frames) {
        return false;
    }
    search->frames =
        calloc(stacks->frames.count + stacks->symbols.count + 2, sizeof(struct weights));
    search->symbols = search->frames ? search->frames + stacks->frames.count + 1 : NULL;
    analysis->findings->failed |= !search->frames;
    return search->frames != NULL;
}

static void add_weights(struct weights *sum, struct weights more) {
    sum->slow += more.slow;
    sum->usual += more.usual;
    sum->elsewhere += more.elsewhere;
}

static uint32_t user_above(const struct search *search, uint32_t frame) {
    return search->analysis->folding->frames[stacks_frame(search->stacks, frame)->parent].user;
}

static bool is_user(const struct search *search, uint32_t frame) {
    return search->analysis->folding->frames[frame].user == frame;
}

static bool recurs(const struct stacks *stacks, uint32_t frame) {
    const struct stack_frame *own = stacks_frame(stacks, frame);
    EACH_FRAME (above, stacks, own->parent) {
        if (stacks_frame(stacks, above)->symbol == own->symbol) {
            return true;
        }
    }
    return false;
}

static void sum_up(struct search *search) {
    for (uint32_t frame = (uint32_t)search->stacks->frames.count; frame > 0; frame--) {
        const struct stack_frame *own = stacks_frame(search->stacks, frame);
        struct weights weights = search->frames[frame];
        add_weights(&search->frames[own->parent], weights);
        if (weights.slow + weights.usual + weights.elsewhere == 0) {
            continue;
        }
        add_weights(&search->symbols[own->symbol],
                    recurs(search->stacks, frame) ? (struct weights){0} : weights);
    }
    search->total = search->frames[0];
}

static struct weights of_function(const struct search *search, uint32_t frame) {
    return search->symbols[stacks_frame(search->stacks, frame)->symbol];
}

static double commonness(const struct search *search, uint32_t frame) {
    double all = search->total.elsewhere;
    return all > 0 ? of_function(search, frame).elsewhere / all : 0;
}

static bool holds_most(const struct search *search, uint32_t frame) {
    return grown(of_function(search, frame)) >= MAJORITY * grown(search->total) &&
           grown(search->frames[frame]) > 0;
}

typedef bool frame_test(const struct search *search, uint32_t frame);

static bool is_any(const struct search *search, uint32_t frame) {
    (void)search, (void)frame;
    return true;
}

/* Not a decorator's wrapper, nor a dispatcher that each layer passes through. */
static bool is_telling_beneath_callee(const struct search *search, uint32_t frame) {
    const char *name = frame_name(search->stacks, frame);
    return search->analysis->folding->frames[frame].user == search->culprit.frame &&
           stacks_frame(search->stacks, frame)->depth >
               stacks_frame(search->stacks, search->culprit.callee)->depth &&
           !is_plumbing(name) && !is_wrapper(name) && !recurs(search->stacks, frame);
}

static bool is_function(const struct stacks *stacks, uint32_t frame) {
    uint32_t kind = symbol_of(stacks, frame)->kind;
    return kind != SYMBOL_MARK && kind != SYMBOL_NATIVE_CALL;
}

/* The frame that grew most, of those whose function holds most and calls none that does. */
static uint32_t deepest(const struct search *search, frame_test *may_be) {
    uint32_t best = 0;
    for (uint32_t frame = 1; frame <= search->stacks->frames.count; frame++) {
        if (!holds_most(search, frame) || frame_is_inline(search->stacks, frame) ||
            !is_function(search->stacks, frame) || !may_be(search, frame)) {
            continue;
        }
        uint32_t symbol = stacks_frame(search->stacks, frame)->symbol;
        bool is_same = best && stacks_frame(search->stacks, best)->symbol == symbol;
        bool is_beneath = false;
        EACH_FRAME (above, search->stacks, best ? stacks_frame(search->stacks, frame)->parent : 0) {
            is_beneath |= stacks_frame(search->stacks, above)->symbol ==
                          stacks_frame(search->stacks, best)->symbol;
        }
        if (!best ||
            (is_same ? grown(search->frames[frame]) > grown(search->frames[best]) : is_beneath)) {
            best = frame;
        }
    }
    return best;
}

struct call {
    uint32_t frame;
    double grown;
};

/* A function has a frame for each of its lines, so those are summed, and the heaviest stands for
 * it. */
static struct call heaviest_call(const struct search *search, uint32_t caller) {
    const struct stacks *stacks = search->stacks;
    double *by_symbol = calloc(stacks->symbols.count + 1, sizeof *by_symbol);
    search->analysis->findings->failed |= !by_symbol;
    struct call best = {0};
    for (uint32_t frame = caller + 1; by_symbol && frame <= stacks->frames.count; frame++) {
        const struct stack_frame *own = stacks_frame(stacks, frame);
        by_symbol[own->symbol] += own->parent == caller ? grown(search->frames[frame]) : 0;
    }
    for (uint32_t frame = caller + 1; by_symbol && frame <= stacks->frames.count; frame++) {
        const struct stack_frame *own = stacks_frame(stacks, frame);
        if (own->parent != caller || is_user(search, frame) ||
            symbol_of(stacks, frame)->kind == SYMBOL_MARK) {
            continue;
        }
        bool is_heavier_line = best.frame &&
                               symbol_of(stacks, frame) == symbol_of(stacks, best.frame) &&
                               grown(search->frames[frame]) > grown(search->frames[best.frame]);
        if (by_symbol[own->symbol] > best.grown || is_heavier_line) {
            best = (struct call){frame, by_symbol[own->symbol]};
        }
    }
    free(by_symbol);
    return best.grown >= MAJORITY * grown(search->frames[caller]) ? best : (struct call){0};
}

static struct call heaviest_callee(const struct search *search, uint32_t caller) {
    struct call first = heaviest_call(search, caller);
    struct call call = first;
    while (call.frame && is_plumbing(frame_name(search->stacks, call.frame))) {
        call = heaviest_call(search, call.frame);
    }
    return call.frame ? call : first;
}

/* The few samples of one slow step may all have fallen in work that every step does. */
static bool may_be_chance(const struct search *search, uint32_t frame) {
    uint32_t callee = heaviest_callee(search, frame).frame;
    double usual_share = of_function(search, callee ? callee : frame).usual / search->total.slow;
    return usual_share > 0 && pow(usual_share, (double)search->culprit.samples) > MAX_CHANCE;
}

struct culprit search_finish(struct search *search) {
    sum_up(search);
    struct culprit culprit = search->culprit;
    uint32_t frame = grown(search->total) > 0 ? deepest(search, is_user) : 0;
    /* A helper that all of the loop calls says less than the function that called it here. */
    for (uint32_t above = frame; above && (above = user_above(search, above));) {
        if (holds_most(search, above) && !frame_is_inline(search->stacks, above) &&
            commonness(search, frame) > 1.5 * commonness(search, above) + 0.1) {
            frame = above;
        }
    }
    frame = frame || !(grown(search->total) > 0) ? frame : deepest(search, is_any);
    if (frame && !may_be_chance(search, frame)) {
        uint32_t caller = user_above(search, frame);
        culprit.frame = frame;
        bool says_more = caller && commonness(search, caller) < MAJORITY &&
                         strcmp(frame_name(search->stacks, caller), "<module>") != 0;
        culprit.caller = says_more ? caller : 0;
        struct call callee = heaviest_callee(search, frame);
        culprit.callee = callee.frame;
        culprit.callee_share = fmin(callee.grown / grown(search->total), 1);
        culprit.line = stacks_frame(search->stacks, frame)->line;
        culprit.share = fmin(grown(of_function(search, frame)) / grown(search->total), 1);
    }
    /* A call such as trainer.fit() holds the whole loop, and so says nothing. */
    if (culprit.callee && commonness(search, culprit.callee) >= MAJORITY &&
        culprit.samples >= MIN_FOR_INNER) {
        search->culprit = culprit;
        culprit.inner = deepest(search, is_telling_beneath_callee);
    }
    double all = 0;
    bool has_states = search->analysis->profile->source.origin.length == 0;
    for (size_t state = 0; state < THREAD_STATES; state++) {
        all += culprit.by_state[state] = has_states ? fmax(culprit.by_state[state], 0) : 0;
    }
    for (size_t state = 0; state < THREAD_STATES && all > 0; state++) {
        culprit.by_state[state] /= all;
    }
    culprit.compiling = all > 0 ? culprit.compiling / all : 0;
    culprit.gpu_wait = all > 0 ? culprit.gpu_wait / all : 0;
    free(search->frames);
    return culprit;
}

void search_offer(struct search *search, uint32_t stack, uint32_t state, struct weights weights) {
    add_weights(&search->frames[stack], weights);
    search->culprit.by_state[state] += grown(weights);
    search->culprit.gpu_wait +=
        search->analysis->folding->frames[stack].waits_for_gpu ? grown(weights) : 0;
    search->culprit.compiling +=
        search->analysis->folding->frames[stack].is_compiling ? grown(weights) : 0;
}

struct culprit find_heaviest(const struct analysis *analysis, struct sample_filter filter) {
    struct search search;
    if (!search_start(&search, analysis)) {
        return (struct culprit){0};
    }
    ARRAY_EACH (sum, (filter.sums ? filter.sums : &analysis->profile->sampled.during_steps)->rows) {
        enum sample_use use = filter.use(analysis, &sum->key, filter.node);
        double seconds = sampled_seconds(analysis->profile, sum);
        search_offer(&search, stack_with_call(&sum->key), sum->key.state,
                     (struct weights){use == SAMPLE_COUNTS ? seconds : 0, 0,
                                      use == SAMPLE_COMPARES ? seconds : 0});
        search.culprit.samples += use == SAMPLE_COUNTS ? sum->count : 0;
    }
    return search_finish(&search);
}

/* Computes each function's self and total time from the sums of samples and of calls.
 *
 * A recursive function counts once in a stack. */
#include "model/profile.h"

struct function_place {
    uint32_t number;   /* in `functions`, from 1 */
    size_t counted_in; /* the last sum (from 1) that counted it, so recursion counts once */
};

/* Finds or adds the function. Returns NULL on allocation failure. */
static struct profile_function *function_at(function_list *list, struct function_place *place,
                                            uint32_t symbol, enum role role) {
    if (place->number == 0 &&
        ARRAY_APPEND(*list, (struct profile_function){.symbol = symbol, .role = role})) {
        place->number = (uint32_t)list->count;
    }
    return place->number ? &list->items[place->number - 1] : NULL;
}

static bool add_calls(struct profile *profile, const struct sample_sum *sum,
                      struct function_place (*places)[ROLE_COUNT]) {
    uint32_t symbol = stacks_frame(&profile->sampled.stacks, sum->key.stack)->symbol;
    struct profile_function *function = function_at(
        &profile->sampled.called, &places[symbol][sum->key.process], symbol, sum->key.process);
    if (function) {
        function->self_s += sampled_seconds(profile, sum);
        function->total_s += seconds_of((double)sum->of_function.ns) / profile->ranks;
        function->calls += sum->count;
        function->primitive_calls += sum->of_function.count;
    }
    return function != NULL;
}

static bool add_sum(struct profile *profile, const struct sample_sum *sum,
                    struct function_place (*places)[ROLE_COUNT]) {
    struct profile_sampled *sampled = &profile->sampled;
    size_t ordinal = (size_t)(sum - sampled->sums.rows.items) + 1;
    double seconds = sampled_seconds(profile, sum);
    EACH_FRAME (frame, &sampled->stacks, sum->key.stack) {
        uint32_t symbol = stacks_frame(&sampled->stacks, frame)->symbol;
        struct function_place *place = &places[symbol][sum->key.process];
        struct profile_function *function =
            function_at(&sampled->functions, place, symbol, sum->key.process);
        if (!function) {
            return false;
        }
        function->total_s += place->counted_in == ordinal ? 0 : seconds;
        place->counted_in = ordinal;
        if (frame == sum->key.stack) {
            function->self_s += seconds;
            function->self_by_state_s[sum->key.state] += seconds;
        }
    }
    sampled->count += sum->count;
    sampled->torn += frame_is_mark(&sampled->stacks, sum->key.stack, MARK_TORN) ? sum->count : 0;
    return true;
}

static int by_role_and_time(const void *a, const void *b) {
    const struct profile_function *first = a;
    const struct profile_function *second = b;
    if (first->role != second->role) {
        return first->role < second->role ? -1 : 1;
    }
    int order = compare_falling(first->self_s, second->self_s);
    order = order ? order : compare_falling(first->total_s, second->total_s);
    return order ? order : compare_uint32(&first->symbol, &second->symbol);
}

bool profile_sum_functions(struct profile *profile) {
    struct profile_sampled *sampled = &profile->sampled;
    struct function_place(*places)[ROLE_COUNT] =
        calloc(sampled->stacks.symbols.count + 1, sizeof *places);
    bool summed = places != NULL;
    ARRAY_EACH (sum, sampled->sums.rows) {
        summed = summed && add_sum(profile, sum, places);
    }
    if (places) {
        memset((void *)places, 0, (sampled->stacks.symbols.count + 1) * sizeof *places);
    }
    ARRAY_EACH (sum, sampled->calls.rows) {
        summed = summed && add_calls(profile, sum, places);
    }
    ARRAY_EACH (function, sampled->called) {
        function->calls = count_per_rank(function->calls, profile->ranks);
        function->primitive_calls = count_per_rank(function->primitive_calls, profile->ranks);
    }
    free((void *)places);
    ARRAY_SORT(sampled->called, by_role_and_time);
    ARRAY_SORT(sampled->functions, by_role_and_time);
    return summed;
}

#include "model/matched_calls.h"

#include <math.h>
#include <stdlib.h>

/* Less work than this share of the step's longest phase only prepares the next call. */
static const float MIN_PHASE = 0.05F;

void match_calls(struct call_list *least, const struct call_list *own, bool is_first) {
    size_t count = own->calls.count;
    least->is_unmatched |=
        own->is_unmatched ||
        (is_first ? count > 0 && !ARRAY_EXTEND(least->calls, count) : count != least->calls.count);
    for (size_t i = 0; i < count && !least->is_unmatched; i++) {
        struct collective_call *kept = &least->calls.items[i];
        struct collective_call call = own->calls.items[i];
        least->is_unmatched = !is_first && call.column != kept->column;
        *kept = is_first || call.seconds < kept->seconds ? call : *kept;
    }
}

float seconds_in_calls(const struct call_list *list, uint32_t column) {
    double seconds = 0;
    ARRAY_EACH (call, list->calls) {
        seconds += call->column == column ? call->seconds : 0;
    }
    return (float)seconds;
}

static void add_phases(struct phase_list *all, const struct phase_list *own, bool is_first) {
    size_t count = own->phases.count;
    all->is_unmatched |=
        own->is_unmatched ||
        (is_first ? count > 0 && !ARRAY_EXTEND(all->phases, count) : count != all->phases.count);
    for (size_t i = 0; i < count && !all->is_unmatched; i++) {
        struct phase *kept = &all->phases.items[i];
        float seconds = own->phases.items[i].sum;
        *kept = is_first ? (struct phase){seconds, .sum = seconds}
                         : (struct phase){fmaxf(kept->most, seconds), .sum = kept->sum + seconds};
    }
}

static void join_calls(struct phase_list *own, bool joins_any) {
    float longest = 0;
    ARRAY_EACH (phase, own->phases) {
        longest = fmaxf(longest, phase->sum);
    }
    size_t kept = 0;
    ARRAY_EACH (phase, own->phases) {
        if (phase->sum >= MIN_PHASE * longest || !(joins_any || phase->continues)) {
            own->phases.items[kept++] = *phase;
        }
    }
    own->phases.count = kept;
}

void match_phases(struct matched_phases *all, struct phase_list *own, bool is_first) {
    for (int way = BY_CALL; way < WAYS_TO_MATCH; way++) {
        if (way != BY_CALL) {
            join_calls(own, way == BY_EXCHANGE);
        }
        add_phases(&all->ways[way], own, is_first);
    }
}

static const struct phase_list *first_matched(const struct matched_phases *all) {
    const struct phase_list *list = all->ways;
    while (list->is_unmatched && list < &all->ways[BY_EXCHANGE]) {
        list++;
    }
    return list;
}

bool has_matched(const struct matched_phases *all) { return !first_matched(all)->is_unmatched; }

double uneven_seconds(const struct matched_phases *all, uint32_t ranks) {
    const struct phase_list *list = first_matched(all);
    double seconds = 0;
    ARRAY_EACH (phase, list->phases) {
        seconds += phase->most - (double)phase->sum / ranks;
    }
    return list->is_unmatched ? 0 : seconds;
}

void matched_phases_free(struct matched_phases *all) {
    for (int way = BY_CALL; way < WAYS_TO_MATCH; way++) {
        free(all->ways[way].phases.items);
    }
}

#include "model/matched_calls.h"

#include <math.h>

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

void match_phases(struct phase_list *all, const struct phase_list *own, bool is_first) {
    size_t count = own->phases.count;
    all->is_unmatched |=
        own->is_unmatched ||
        (is_first ? count > 0 && !ARRAY_EXTEND(all->phases, count) : count != all->phases.count);
    for (size_t i = 0; i < count && !all->is_unmatched; i++) {
        struct phase *kept = &all->phases.items[i];
        float seconds = own->phases.items[i].sum;
        *kept = is_first ? (struct phase){seconds, seconds}
                         : (struct phase){fmaxf(kept->most, seconds), kept->sum + seconds};
    }
}

double uneven_seconds(const struct phase_list *all, uint32_t ranks) {
    double seconds = 0;
    ARRAY_EACH (phase, all->phases) {
        seconds += phase->most - (double)phase->sum / ranks;
    }
    return all->is_unmatched ? 0 : seconds;
}

#include "model/timed_calls.h"

#include <math.h>
#include <stdlib.h>

enum { MAX_CALLS = 1 << 21, MAX_NEIGHBOURS = 64 /* on each side, in the order of their ends */ };

/* Of a call's time. Another call ends with it if their ends are no further apart. */
static const double TOGETHER = 0.1;

void timed_calls_begin_rank(struct timed_calls *list, uint32_t host) {
    list->first = (uint32_t)list->calls.count;
    list->host = host;
}

void timed_calls_add(struct timed_calls *list, double start, double end) {
    struct timed_call call = {start, end, 0, list->first, list->host};
    if (list->calls.count > list->first) {
        const struct timed_call *last = &ARRAY_LAST(list->calls);
        call.start = fmin(fmax(start, last->end), end);
        call.worked_s = last->worked_s + fmax(start - last->end, 0);
    }
    if (list->calls.count < MAX_CALLS) {
        (void)ARRAY_APPEND(list->calls, call);
    }
}

/* Returns how long the call's rank worked between `from` and that call. */
static double worked_since(const struct timed_calls *list, const struct timed_call *call,
                           double from) {
    const struct timed_call *low = list->calls.items + call->first;
    for (const struct timed_call *high = call; low < high;) {
        const struct timed_call *middle = low + (high - low) / 2;
        low = middle->end < from ? middle + 1 : low;
        high = middle->end < from ? high : middle;
    }
    return call->worked_s - low->worked_s + fmax(low->start - from, 0);
}

static int by_host_and_end(const void *first, const void *second) {
    const struct timed_call *a = *(const struct timed_call *const *)first;
    const struct timed_call *b = *(const struct timed_call *const *)second;
    return a->host != b->host ? (a->host > b->host) - (a->host < b->host)
                              : (a->end > b->end) - (a->end < b->end);
}

static double waited_s(const struct timed_calls *list, const struct timed_call **sorted,
                       size_t index) {
    const struct timed_call *own = sorted[index];
    double seconds = own->end - own->start;
    double longest = 0;
    for (int side = -1; side <= 1; side += 2) {
        size_t at = index + (size_t)side;
        for (int seen = 0; seen < MAX_NEIGHBOURS && at < list->calls.count; seen++) {
            const struct timed_call *other = sorted[at];
            if (other->host != own->host || fabs(other->end - own->end) > TOGETHER * seconds) {
                break;
            }
            if (other->first != own->first && other->start < own->end) {
                longest = fmax(longest, worked_since(list, other, own->start));
            }
            at += (size_t)side;
        }
    }
    return fmin(longest, seconds);
}

double share_of_waiting(const struct timed_calls *list) {
    size_t count = list->calls.count;
    const struct timed_call **sorted =
        count > 0 ? (const struct timed_call **)malloc(count * sizeof *sorted) : NULL;
    if (!sorted) {
        return 0;
    }
    for (size_t i = 0; i < count; i++) {
        sorted[i] = &list->calls.items[i];
    }
    qsort((void *)sorted, count, sizeof *sorted, by_host_and_end);
    double called_s = 0;
    double waiting_s = 0;
    for (size_t i = 0; i < count; i++) {
        called_s += sorted[i]->end - sorted[i]->start;
        waiting_s += waited_s(list, sorted, i);
    }
    free((void *)sorted);
    return called_s > 0 ? waiting_s / called_s : 0;
}

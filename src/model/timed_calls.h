/* Matches the ranks' calls by the clock, for steps whose calls cannot be matched by their order.
 *
 * A call that waits for a late rank ends at about the same time as one of that rank's. So it waited
 * for as long as such a rank worked during it. Only ranks on one host are compared, since the
 * clocks of two hosts may differ by more than a call takes.
 *
 * Ownership: all zero is an empty list; free its array's `items`. Threading: the caller must lock.
 * Failure: a call that there is no room for is left out, which makes the waits seem shorter.
 */
#pragma once

#include "base/array.h"

struct timed_calls {
    ARRAY(struct timed_call {
        double start;
        double end;
        double worked_s; /* by its rank, since that rank's first call */
        uint32_t first;  /* the index of that call */
        uint32_t host;
    }) calls;
    uint32_t first;
    uint32_t host;
};

/* Add the ranks one after another, and each one's calls in the order of time. */
void timed_calls_begin_rank(struct timed_calls *list, uint32_t host);
void timed_calls_add(struct timed_calls *list, double start, double end);

/* Returns the share of the calls' time that was waiting. */
double share_of_waiting(const struct timed_calls *list);

/* Matches one step's collectives across the ranks, by their order. Ranks may wait for each other in
 * turn within a step, which the step's totals would hide.
 *
 * Ownership: all zero is an empty list; free its array's `items`. Threading: the caller must lock.
 * Failure: a list that cannot grow is marked as unmatched.
 */
#pragma once

#include "base/array.h"

struct collective_call {
    uint32_t column;
    float seconds;
};

struct call_list {
    ARRAY(struct collective_call) calls;
    bool is_unmatched;
};

/* Keeps the shortest time of each call in `least`. It is unmatched once a rank has made other
 * calls, as one in another communicator may. */
void match_calls(struct call_list *least, const struct call_list *own, bool is_first);

/* Returns the time of the calls in that column. */
float seconds_in_calls(const struct call_list *list, uint32_t column);

/* The work that comes before each of a step's calls, whatever their kind. It serves for sends and
 * receives, whose times cannot be matched: one rank may send where another receives. */
struct phase_list {
    ARRAY(struct phase {
        float most;
        float sum;
        bool continues; /* its call is like the one before, or that one could not wait */
    }) phases;
    bool is_unmatched;
};

/* Ranks may make different numbers of calls, as at the edge of a grid. So calls with next to no
 * work between them are also matched as one: first those that continue each other, and then all. */
enum { BY_CALL, BY_RUN, BY_EXCHANGE, WAYS_TO_MATCH };

struct matched_phases {
    struct phase_list ways[WAYS_TO_MATCH];
};

/* Adds one rank's phases to `all`, and uses `own` up. A list is unmatched once a rank has another
 * number of phases in it. */
void match_phases(struct matched_phases *all, struct phase_list *own, bool is_first);

bool has_matched(const struct matched_phases *all);

/* Returns how far the slowest rank is above the mean, summed over the phases of the first list that
 * is matched; or 0. */
double uneven_seconds(const struct matched_phases *all, uint32_t ranks);

void matched_phases_free(struct matched_phases *all);

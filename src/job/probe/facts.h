/* Hands facts about the job's set-up to the recorder. With no recorder, these do nothing.
 *
 * Ownership: texts are copied. Threading: safe from any thread; fact_note and facts_join take the
 * lock. Failure: a fact that there is no room for is left out.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum fact_scope {
    FACT_OF_PROCESS,
    FACT_OF_LOOP, /* of the current step's loop; it is left out while that is unknown */
    FACT_OF_EVENT,
};

bool facts_are_wanted(void);

/* A forked child that has timed nothing has not joined its parent's recording. This joins it. */
void facts_join(void);

/* Does nothing if the fact has that value already, unless it is an event. */
void fact_note(const char *name, const char *value, enum fact_scope scope);

/* Counts the time since the previous call if the calling thread has met a denormal number since. */
void denormals_check(uint64_t elapsed_ns);

/* A fact about a job's set-up, such as a loader's number of workers. It is noted once, and again
 * when it changes. docs/report.schema.json lists them. None holds any of the job's data.
 *
 * Ownership: a plain value. Threading: no state. Failure: longer texts are cut.
 */
#pragma once

#include <stdint.h>

/* A fact that keeps changing must leave room for the others. Events, such as compilations, are
 * noted even if they repeat, and get more. */
enum { MAX_FACTS = 192, MAX_CHANGES_OF_FACT = 8, MAX_EVENTS_OF_FACT = 64 };

/* The bytes that bounded containers hold and would hold if they were full, the Unix time in
 * nanoseconds, and the kind of the largest. It is a process's own, and not among a profile's facts.
 */
#define BUFFERS_FACT "python.buffers"

struct fact {
    char name[32];
    char value[112];
    char loop[48]; /* the name of the loop that it holds for, or empty for the whole process */
    int64_t step;  /* at which it was noted, or NO_STEP */
};

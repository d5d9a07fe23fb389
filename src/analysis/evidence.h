/* Looks up the facts and series of the loop that is being analysed.
 *
 * Ownership: texts are the profile's. Threading: only reads the profile.
 * Failure: what is unknown is NULL or NaN, so a comparison with it is false.
 */
#pragma once

#include "analysis/analysis.h"

/* Returns the value that held for the second half of the loop, unless it kept changing. */
const char *fact_text(const struct analysis *analysis, const char *name);
double fact_number(const struct analysis *analysis, const char *name);
bool fact_is(const struct analysis *analysis, const char *name, const char *value);

/* Adds the fact to the finding's evidence, if it is known. */
void cite_fact(struct finding *finding, const char *name);

/* A summed series for each second of the loop's steps. */
double series_rate(const struct analysis *analysis, const char *name);

/* The median of a series that is not summed. */
double series_level(const struct analysis *analysis, const char *name);

/* Adds one of those two figures to the finding's evidence, and returns it. */
double cite_rate(struct finding *finding, const char *name);
double cite_level(struct finding *finding, const char *name);

/* A column's figure in the slow and the usual steps of a finding with a contrast: a series' rate,
 * or a counter's mean. */
struct contrast {
    double slow;
    double usual;
};
struct contrast column_contrast(const struct finding *finding, size_t column);
struct contrast series_contrast(const struct finding *finding, const char *name);
void cite_contrast(struct finding *finding, const char *kind, const char *name,
                   struct contrast contrast);

/* The factor, 1 at least, by which waiting for a core makes the last third of the steps slower than
 * the first. */
double growth_from_core_waits(const struct analysis *analysis);

/* Whether the CPU time of the job's other threads says nothing of what the loop waits for. The
 * pools of torch and BLAS spin for some milliseconds after each operation, and so right through a
 * short wait. They have no Python stack, so `others_running_s` leaves them out. */
bool may_have_spinning_pool(const struct profile *profile, const struct step_table *table);
double others_running_s(const struct profile *profile);

/* The cores that the loop's process may use, within its affinity and its quota. */
double usable_cores(const struct analysis *analysis);

/* Whether the GPU had work all through the loop. The host is then ahead of it, and spends its spare
 * time in whichever launch finds the queue full. So a steady cost on the host loses no time. */
bool gpu_sets_the_pace(const struct step_table *table);

/* Whether JAX compiled any of the job's functions, and whether it compiled one again in that step.
 */
bool uses_jit(const struct profile *profile);
bool jits_again(const struct profile *profile, int64_t step);

/* MuJoCo's own counters are known to drive a step's time, and contacts drive the others. */
enum engine_counter { NOT_THE_ENGINES, ENGINE_CONTACTS, ENGINE_OTHER };
enum engine_counter engine_counter_in(const struct analysis *analysis, size_t column);

#define ADVICE_ON_CONTACTS                                                                         \
    "Set contype and conaffinity to 0 on geoms that need not collide, or remove bodies that are "  \
    "done."

/* Attribution: from a finding's time to its section, function, cause and rank.
 *
 * Ownership: nothing is kept. Threading: only reads the profile. Failure: noted in the findings.
 */
#pragma once

#include "analysis/culprit.h"

/* Returns the section in which that growth of the columns lies. */
struct place find_place(const struct analysis *analysis, const double *growth);

/* Sets the culprit and cause of a finding that has its place, `slow_s` and `usual_s`: what grew in
 * the slow steps against the usual ones. A step that is in both sets counts as slow. */
void blame_growth(struct finding *finding, struct step_set slow, struct step_set usual);

/* Sets the culprit and cause from the stepping thread's samples, between its first step and its
 * last. */
void blame_steady_cost(struct finding *finding, sample_judge *use);

/* If those seconds of the loop are mostly missing from the finding's samples, and its asyncio task
 * was suspended for as long, this sets that cause and returns true. The culprit is then the task
 * that ran meanwhile, if there was one. */
bool blame_suspension(struct finding *finding, double seconds);

/* Sets the culprit and cause of a finding that has its cost, and whose place is the loop's `data`.
 * If the loop only waits there, the culprit is what the workers or other threads do meanwhile. */
void blame_wait_for_data(struct finding *finding);

/* Makes the culprit what the workers or other threads were doing, if they have at least half as
 * many samples as the present culprit. */
void blame_producers(struct finding *finding);
bool blames_workers(const struct profile *profile, const struct finding *finding);

/* Says ". Meanwhile the workers compute, in f (file:line)", or the like. */
void say_workers(struct finding *finding);

/* A slow step may only have waited for another rank. This then moves the finding to the rank and
 * the section that were late. */
void blame_rank(struct finding *finding);

/* For a finding with a contrast: the share of its place's samples in the slow steps that pass the
 * test, or NaN if there are none. */
typedef bool sample_test(const struct folding *folding, const struct sample_key *key);
double slow_share_of(const struct finding *finding, sample_test *passes);

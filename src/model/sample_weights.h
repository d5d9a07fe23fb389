/* Corrects the samples of ranks for the wait that taking them causes.
 *
 * Where no core is free, the recorder displaces one rank, and in a loop of short steps the others
 * are waiting for it by the time they are read. That wait is brief, but it is in most samples. The
 * calls are timed exactly, so their samples are scaled down to that time, and the rest of their
 * loop is scaled up.
 *
 * Ownership: release weights with sample_weights_free. Threading: one thread per profile.
 * Failure: false when memory runs out.
 */
#pragma once

#include "model/profile.h"

#include "format/recording.h"

struct sample_weights {
    const struct profile *profile;
    const struct stacks *stacks;
    struct weight *by_node; /* NULL if the samples need no correction */
};

/* `sums` and the keys below are as the profile's own: by role and node. */
bool sample_weights_find(struct sample_weights *weights, struct recording *recording,
                         const struct sample_sums *sums);
uint64_t weighted_ns(const struct sample_weights *weights, const struct sample_key *key,
                     uint64_t ns);
void sample_weights_free(struct sample_weights *weights);

/* Corrects the profile's own sums. */
bool reweigh_waits(struct profile *profile, struct recording *recording);

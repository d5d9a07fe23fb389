/* Corrects the samples of ranks for the wait that taking them causes.
 *
 * Where no core is free, the recorder displaces one rank, and in a loop of short steps the others
 * are waiting for it by the time they are read. That wait is brief, but it is in most samples. The
 * calls are timed exactly, so their samples are scaled down to that time, and the rest of their
 * loop is scaled up.
 *
 * Ownership: changes the profile's sums. Threading: one thread per profile.
 * Failure: false when memory runs out.
 */
#pragma once

#include "model/profile.h"

#include "format/recording.h"

bool reweigh_waits(struct profile *profile, struct recording *recording);

/* What Linux and macOS share.
 *
 * Ownership: nothing is kept. Threading: safe from any thread. Failure: as each function says.
 */
#pragma once

#include <time.h>

#include "base/platform.h"

static inline int64_t timespec_ns(struct timespec time) {
    return (int64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}

uint64_t clock_ns(clockid_t clock);

/* Returns false, with errno set, if not all of the bytes could be written. */
bool write_whole(int descriptor, const char *bytes, size_t length);

/* The memory that a process has in RAM. What it holds leaves out the pages of files, which the
 * kernel can take back, and includes swap. */
#include "collect/signals/signals.h"

static bool read_resident_memory(const struct signal_source *source, uint64_t *bytes) {
    *bytes = source->memory.resident;
    return *bytes > 0;
}

static bool read_held_memory(const struct signal_source *source, uint64_t *bytes) {
    *bytes = source->memory.held;
    return *bytes > 0;
}

static bool read_shared_memory(const struct signal_source *source, uint64_t *bytes) {
    *bytes = MIN_OF(source->shared_bytes, source->memory.held);
    return *bytes > 0;
}

const struct signal resident_memory_signal = {{"rss_bytes", IN_BYTES, COMBINE_MAX, OWNER_PROCESS},
                                              .read = read_resident_memory};
const struct signal held_memory_signal = {{HELD_SERIES_NAME, IN_BYTES, COMBINE_LAST, OWNER_PROCESS},
                                          .read = read_held_memory};
const struct signal shared_memory_signal = {
    {SHARED_SERIES_NAME, IN_BYTES, COMBINE_LAST, OWNER_PROCESS}, .read = read_shared_memory};

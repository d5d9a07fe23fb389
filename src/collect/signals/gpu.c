/* The GPU that a process mostly works on: what torch's allocator holds there, and its clock. */
#include "collect/signals/signals.h"

static bool read_allocated(const struct signal_source *source, uint64_t *value) {
    *value = source->gpu_allocated_bytes;
    return source->gpu_reserved_bytes > 0;
}

static bool read_reserved(const struct signal_source *source, uint64_t *value) {
    *value = source->gpu_reserved_bytes;
    return source->gpu_reserved_bytes > 0;
}

static bool read_retries(const struct signal_source *source, uint64_t *value) {
    *value = source->gpu_retries;
    return source->gpu_reserved_bytes > 0;
}

static bool read_clock(const struct signal_source *source, uint64_t *value) {
    *value = source->gpu.clock_mhz;
    return source->gpu.is_known;
}

static bool read_busy(const struct signal_source *source, uint64_t *value) {
    *value = source->gpu.busy_ns;
    return source->gpu.has_use;
}

static bool read_power_throttled(const struct signal_source *source, uint64_t *value) {
    *value = source->gpu.power_throttled_ns;
    return source->gpu.is_known;
}

static bool read_heat_throttled(const struct signal_source *source, uint64_t *value) {
    *value = source->gpu.heat_throttled_ns;
    return source->gpu.is_known;
}

const struct signal gpu_allocated_signal = {
    {GPU_ALLOCATED_SERIES_NAME, IN_BYTES, COMBINE_LAST, OWNER_PROCESS}, .read = read_allocated};
const struct signal gpu_reserved_signal = {
    {GPU_RESERVED_SERIES_NAME, IN_BYTES, COMBINE_LAST, OWNER_PROCESS}, .read = read_reserved};
const struct signal gpu_retries_signal = {
    {GPU_RETRIES_SERIES_NAME, IN_COUNTS, COMBINE_SUM, OWNER_PROCESS}, .read = read_retries};
const struct signal gpu_clock_signal = {{"gpu_clock_mhz", IN_COUNTS, COMBINE_LAST, OWNER_PROCESS},
                                        .read = read_clock};
const struct signal gpu_power_throttled_signal = {
    {"gpu_power_throttled_s", IN_NS, COMBINE_SUM, OWNER_PROCESS}, .read = read_power_throttled};
const struct signal gpu_heat_throttled_signal = {
    {"gpu_heat_throttled_s", IN_NS, COMBINE_SUM, OWNER_PROCESS}, .read = read_heat_throttled};
const struct signal gpu_busy_signal = {{"gpu_busy_s", IN_NS, COMBINE_SUM, OWNER_PROCESS},
                                       .read = read_busy};

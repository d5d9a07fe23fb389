/* How busy a GPU is, its clock, and why that is held down, from NVIDIA's management library. That
 * comes with the driver, and is loaded only once a process says that it uses a GPU.
 *
 * Ownership: the library stays loaded. Threading: the recorder's one thread.
 * Failure: without the library, or if it refuses, the state stays unknown.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Start with all zero. */
struct gpu_state {
    bool is_known;
    bool has_use;
    unsigned clock_mhz;
    uint64_t busy_ns;            /* in which it ran a kernel of any process */
    uint64_t power_throttled_ns; /* in all */
    uint64_t heat_throttled_ns;

    uint64_t address;
    void *device;
    unsigned long long reasons;
    unsigned busy_percent;
    uint64_t counted_to;
    uint64_t due;
};

/* `address` is as in struct arena_device. */
void gpu_state_follow(struct gpu_state *state, uint64_t address, uint64_t now);

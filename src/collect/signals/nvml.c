#include "collect/signals/nvml.h"

#include <dlfcn.h>
#include <stdio.h>

#include "base/ticks.h"

/* Each reading takes a lock in the driver, which the job may want too. */
enum { READ_EVERY_NS = 250 * NS_PER_MS, PAUSE_FACTOR = 200 };

/* As in nvml.h, which torch's packages lack. The tests' double is built on the real one. */
enum {
    SM_CLOCK = 1,
    POWER_CAP = 0x4,
    SOFTWARE_HEAT = 0x20,
    HARDWARE_HEAT = 0x40,
    POWER_BRAKE = 0x80
};

struct utilization {
    unsigned kernels;
    unsigned memory;
};

/* Each returns 0 on success. */
static struct {
    int (*start)(void);
    int (*find)(const char *address, void **device);
    int (*read_clock)(void *device, int clock, unsigned *mhz);
    int (*read_reasons)(void *device, unsigned long long *reasons);
    int (*read_use)(void *device, struct utilization *percents);
} nvml;

static bool load_once(void) {
    static enum { UNTRIED, LOADED, MISSING } outcome;
    if (outcome == UNTRIED) {
        void *library = dlopen("libnvidia-ml.so.1", RTLD_NOW);
        if (library) {
            *(void **)&nvml.start = dlsym(library, "nvmlInit_v2");
            *(void **)&nvml.find = dlsym(library, "nvmlDeviceGetHandleByPciBusId_v2");
            *(void **)&nvml.read_clock = dlsym(library, "nvmlDeviceGetClockInfo");
            *(void **)&nvml.read_use = dlsym(library, "nvmlDeviceGetUtilizationRates");
            /* Its newer name, with Event for Throttle, is missing before CUDA 12.2. */
            *(void **)&nvml.read_reasons =
                dlsym(library, "nvmlDeviceGetCurrentClocksThrottleReasons");
        }
        outcome =
            nvml.start && nvml.find && nvml.read_clock && nvml.read_reasons && nvml.start() == 0
                ? LOADED
                : MISSING;
    }
    return outcome == LOADED;
}

static void find_device(struct gpu_state *state, uint64_t address) {
    char text[32];
    uint64_t parts = address - 1;
    (void)snprintf(text, sizeof text, "%08X:%02X:%02X.0", (unsigned)(parts >> 16),
                   (unsigned)(parts >> 8 & 0xFF), (unsigned)(parts & 0xFF));
    state->address = address;
    if (!load_once() || nvml.find(text, &state->device) != 0) {
        state->device = NULL;
    }
}

void gpu_state_follow(struct gpu_state *state, uint64_t address, uint64_t now) {
    uint64_t elapsed = state->is_known ? now - state->counted_to : 0;
    state->counted_to = now;
    if (address && now >= state->due) {
        if (address != state->address) {
            find_device(state, address);
        }
        uint64_t start = ticks_reference_ns();
        state->is_known = state->device &&
                          nvml.read_clock(state->device, SM_CLOCK, &state->clock_mhz) == 0 &&
                          nvml.read_reasons(state->device, &state->reasons) == 0;
        /* A GPU that is divided by MIG does not give this. */
        struct utilization use = {0};
        state->has_use =
            state->is_known && nvml.read_use && nvml.read_use(state->device, &use) == 0;
        state->busy_percent = use.kernels;
        /* A reading's wait counts too, since the driver may be busy with it. */
        uint64_t pause = MIN_OF(PAUSE_FACTOR * (ticks_reference_ns() - start), 5ULL * NS_PER_S);
        state->due = now + MAX_OF(READ_EVERY_NS, pause);
    }
    state->busy_ns += elapsed * state->busy_percent / 100;
    state->power_throttled_ns += state->reasons & (POWER_CAP | POWER_BRAKE) ? elapsed : 0;
    state->heat_throttled_ns += state->reasons & (SOFTWARE_HEAT | HARDWARE_HEAT) ? elapsed : 0;
}

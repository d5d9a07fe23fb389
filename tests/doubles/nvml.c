/* A double for NVML, built on its real header. Its GPU is busy and too hot while the file
 * DOUBLE_HOT exists.
 */
#include <nvml.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool has_started;

static bool is_hot(void) {
    const char *path = getenv("DOUBLE_HOT");
    return path && access(path, F_OK) == 0;
}

nvmlReturn_t nvmlInit_v2(void) {
    has_started = true;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByPciBusId_v2(const char *pciBusId, nvmlDevice_t *device) {
    char own[NVML_DEVICE_PCI_BUS_ID_BUFFER_SIZE];
    (void)snprintf(own, sizeof own, NVML_DEVICE_PCI_BUS_ID_FMT, 1, 0x3B, 0);
    *device = (nvmlDevice_t)&has_started;
    return !has_started                 ? NVML_ERROR_UNINITIALIZED
           : strcmp(pciBusId, own) != 0 ? NVML_ERROR_NOT_FOUND
                                        : NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetClockInfo(nvmlDevice_t device, nvmlClockType_t type, unsigned *clock) {
    (void)device;
    *clock = is_hot() ? 600 : 1980;
    return type == NVML_CLOCK_SM ? NVML_SUCCESS : NVML_ERROR_NOT_SUPPORTED;
}

nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t *utilization) {
    (void)device;
    *utilization = (nvmlUtilization_t){.gpu = is_hot() ? 100 : 0, .memory = 50};
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetCurrentClocksThrottleReasons(nvmlDevice_t device,
                                                       unsigned long long *clocksThrottleReasons) {
    (void)device;
    *clocksThrottleReasons =
        is_hot() ? nvmlClocksThrottleReasonHwThermalSlowdown : nvmlClocksEventReasonSwPowerCap;
    return NVML_SUCCESS;
}

/* The CUDA driver, if the job has loaded it.
 *
 * Ownership: static. Threading: safe from any thread. Failure: NULL or false.
 */
#ifndef LAPTIME_GPU_NVIDIA_DRIVER_H
#define LAPTIME_GPU_NVIDIA_DRIVER_H

#include <cuda.h>

#include "gpu/modes.h"

struct driver {
    __typeof__(cuCtxGetCurrent) *current_context;
    __typeof__(cuCtxGetDevice) *current_device;
    __typeof__(cuCtxSynchronize) *synchronize;
    __typeof__(cuStreamIsCapturing) *is_capturing;
    __typeof__(cuThreadExchangeStreamCaptureMode) *exchange_capture_mode;
    __typeof__(cuEventCreate) *create_event;
    __typeof__(cuEventRecord) *record_event;
    __typeof__(cuEventQuery) *query_event;
    __typeof__(cuEventElapsedTime) *elapsed_ms;
    CUresult (*start_profiler)(void);
    CUresult (*stop_profiler)(void);
};

/* Looks for it only a few times a second, unless `now`. */
const struct driver *driver_if_loaded(bool now);

struct current_stream {
    CUcontext context;
    CUdevice device;
    CUstream stream; /* torch's current one, else the default */
};

/* False if the thread has no context, or if work there would go into a graph. */
bool find_current_stream(const struct driver *driver, struct current_stream *current);

#endif

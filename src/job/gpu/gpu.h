/* Timing the GPU from inside the job. docs/gpu.md describes each mode.
 *
 * The test doubles of NVIDIA's libraries are built on its headers, and fail on calls that its
 * documentation forbids. Neither `trace` nor `events` may become the default before it has
 * passed `make test-gpu` on hardware, with a slowdown under 1%.
 *
 * Ownership: static. NVIDIA's libraries are loaded on demand, and stay.
 * Threading: only one thread at a time may switch modes. The modes run on the job's and CUPTI's
 *   threads.
 * Failure: a mode that cannot run warns once and turns off. All modes are off in a child that was
 *   forked after CUDA had started.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "shm/gpu_variables.h"

struct device_memory {
    uint64_t allocated;
    uint64_t reserved; /* by the allocator, which keeps what is freed */
    uint64_t retries;  /* in all: allocations that needed its cache to be emptied */
};

/* Ends the modes that are on, and starts those that the variables ask for. */
void gpu_follow_environment(void);

/* Call when the CUDA driver starts, which is the earliest that tracing can begin. */
void gpu_note_cuda_starts(void);

/* Releases CUPTI, which allows only one subscriber, to another profiler that is about to start. */
void gpu_release_cupti(void);

/* Returns true if the job has loaded CUDA, so that its host times may not show its GPU time. */
bool gpu_is_unmeasured(void);

/* Whether a mode records the calls that wait for the GPU. */
bool gpu_traces_waits(void);

/* Passes on what the job's allocator says of the device on which it holds the most. */
void gpu_note_memory(int device, struct device_memory memory);

/* Call when another profiler starts tracing the calling thread; see external_trace.h. With
 * `blocks`, each section waits for the GPU before it ends. */
void external_trace_begin(bool blocks);

/* Returns false if the step in which the trace began was discarded. */
bool external_trace_end(void);

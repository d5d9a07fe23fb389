/* Tracing through CUPTI: loading it, subscribing, and unsubscribing.
 *
 * It records kernels, copies, graph launches and synchronisations. Dropped records are counted
 * as lost, and so is work that has not run by the exit. A kill loses up to a few hundred
 * records. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>

#include "base/warn.h"
#include "job/gpu/nvidia/cupti_api.h"
#include "job/gpu/nvidia/driver.h"
#include "job/probe/controls.h"
#include "job/probe/thread.h"

/* 18 is CUDA 11.8, with CUpti_ActivityKernel8. From CUDA 13 the version is the toolkit's. */
enum { OLDEST_VERSION = 18, FIRST_UNKNOWN_VERSION = 140000 };
#define FLUSH_EVERY_NS (2ULL * NS_PER_S)
#define LAST_WORK_NS (1ULL * NS_PER_S) /* for the chosen steps' work to finish */

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic enum { WAITING, SUBSCRIBED, TRACING, REFUSED } state;
static bool is_wanted;
static uint64_t finished_at; /* when the chosen steps ended, or 0 */
static CUpti_SubscriberHandle subscriber;
static uint64_t next_flush;

static const CUpti_ActivityKind kinds[] = {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
                                           CUPTI_ACTIVITY_KIND_MEMCPY, CUPTI_ACTIVITY_KIND_MEMCPY2,
                                           CUPTI_ACTIVITY_KIND_MEMSET};

static void refuse(const char *reason, int code) {
    static atomic_bool warned;
    warn_once(&warned, code ? "the GPU is not traced: %s (%d)" : "the GPU is not traced: %s",
              reason, code);
    state = REFUSED;
}

/* Prefers the copy that the job uses, because two copies would compete for the driver. */
static void *open_cupti(void) {
    static const char *const names[] = {"libcupti.so", "libcupti.so.13", "libcupti.so.12",
                                        "/usr/local/cuda/lib64/libcupti.so",
                                        "/usr/local/cuda/extras/CUPTI/lib64/libcupti.so"};
    void *library = loaded_library("libcupti");
    library = library ? library : load_jobs_library("libcupti.so");
    for (size_t i = 0; !library && i < COUNT_OF(names); i++) {
        library = dlopen(names[i], RTLD_NOW);
    }
    return library;
}

static void stop(void);

static void subscribe(void) {
#define CUPTI_WANTED(function) {#function, (void *)&cupti.function},
    const struct wanted_function wanted[] = {CUPTI_FUNCTIONS(CUPTI_WANTED)};
    uint32_t version = 0;
    CUptiResult result;
    cuda_note_started();
    if (!find_functions(open_cupti(), wanted, COUNT_OF(wanted))) {
        refuse("libcupti.so was not found. Add its directory to LD_LIBRARY_PATH", 0);
    } else if (cupti.cuptiGetVersion(&version) != CUPTI_SUCCESS || version < OLDEST_VERSION ||
               version >= FIRST_UNKNOWN_VERSION) {
        refuse("this version of CUPTI is not one of CUDA 11.8 to 13", (int)version);
    } else if ((result = cupti.cuptiSubscribe(&subscriber, on_api_call, NULL)) != CUPTI_SUCCESS) {
        bool is_taken = result == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
        refuse(is_taken ? "another profiler is using CUPTI" : "CUPTI refused",
               is_taken ? 0 : (int)result);
    } else if (!calls_prepare() || (result = cupti.cuptiActivityRegisterCallbacks(
                                        allocate_buffer, read_buffer)) != CUPTI_SUCCESS) {
        cupti.cuptiUnsubscribe(subscriber);
        refuse("CUPTI could not be set up", (int)result);
    } else {
        state = SUBSCRIBED;
        (void)atexit(stop); /* registered now, so that it runs before CUPTI's exit handler */
    }
}

static void switch_tracing(bool is_on) {
    CUptiResult failure = CUPTI_SUCCESS;
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        CUptiResult result =
            (is_on ? cupti.cuptiActivityEnable : cupti.cuptiActivityDisable)(kinds[i]);
        failure = is_on && i == 0 ? result : failure;
    }
    calls_switch(subscriber, is_on);
    state = is_on ? TRACING : SUBSCRIBED;
    if (failure != CUPTI_SUCCESS) {
        switch_tracing(false);
        cupti.cuptiUnsubscribe(subscriber);
        refuse("CUPTI cannot record kernels here", (int)failure);
    } else if (is_on) {
        outbox_note_use(HAS_GPU_ACTIVITY);
    }
}

/* Subscribing may start the driver, which re-enters this function, so it only tries the lock. */
static void apply_wanted(bool cuda_is_there) {
    if (pthread_mutex_trylock(&lock) != 0) {
        return;
    }
    /* It subscribes before the chosen steps, since CUPTI may miss a graph that was built earlier.
     */
    if (state == WAITING && !finished_at && cuda_is_there && LOAD(controls.recording)) {
        subscribe();
    }
    if (state == (is_wanted ? SUBSCRIBED : TRACING)) {
        switch_tracing(is_wanted);
    }
    pthread_mutex_unlock(&lock);
}

static void set_wanted(bool wants_tracing) {
    pthread_mutex_lock(&lock);
    is_wanted = wants_tracing;
    finished_at = wants_tracing ? 0 : finished_at;
    pthread_mutex_unlock(&lock);
    apply_wanted(driver_has_started(driver_if_loaded(true)));
}

static void resume(void) { set_wanted(true); }

static void pause_tracing(void) { set_wanted(false); }

static void cuda_starts(void) {
    /* A forked child joins the recording only at its first section, which may come later. */
    thread_enter();
    apply_wanted(true);
}

static void unsubscribe(void) {
    pthread_mutex_lock(&lock);
    if (state == SUBSCRIBED || state == TRACING) {
        switch_tracing(false);
        cupti.cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
        cupti.cuptiUnsubscribe(subscriber);
    }
    state = WAITING;
    pthread_mutex_unlock(&lock);
}

static void finish(void) {
    pthread_mutex_lock(&lock);
    finished_at = ticks_reference_ns();
    pthread_mutex_unlock(&lock);
}

/* Once the chosen steps' work is done, it unsubscribes. It does not call cuptiFinalize, which torch
 * too avoids in a job with CUDA graphs, since it has been seen to crash those. */
static void after_step(void) {
    apply_wanted(driver_has_started(driver_if_loaded(false)));
    uint64_t now = ticks_reference_ns();
    pthread_mutex_lock(&lock);
    bool is_over = state == SUBSCRIBED && finished_at && now >= finished_at + LAST_WORK_NS;
    if ((state == SUBSCRIBED || state == TRACING) && now >= next_flush) {
        next_flush = now + FLUSH_EVERY_NS;
        cupti.cuptiActivityFlushAll(0);
    }
    pthread_mutex_unlock(&lock);
    if (is_over) {
        unsubscribe();
    }
}

static bool is_tracing(void) { return state == TRACING; }

static void stop(void) {
    if (!cuda_is_inherited()) {
        unsubscribe();
    }
}

static void release_cupti(void) {
    unsubscribe();
    pthread_mutex_lock(&lock);
    refuse("from here on, torch.profiler is using CUPTI", 0);
    pthread_mutex_unlock(&lock);
}

const struct gpu_mode trace_mode = {"trace",
                                    resume,
                                    pause_tracing,
                                    .finish = finish,
                                    .after_step = after_step,
                                    .traces_waits = is_tracing,
                                    .stop = stop,
                                    .cuda_starts = cuda_starts,
                                    .release_cupti = release_cupti};

#include "job/parallel/openmp.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/float_traps.h"
#include "base/forwarding.h"
#include "base/rebind.h"
#include "job/autoloop/found.h"
#include "job/autoloop/step_function.h"
#include "job/parallel/region_names.h"
#include "job/probe/facts.h"
#include "job/probe/values.h"

/* NOLINTBEGIN(performance-no-int-to-ptr) */

/* Each of libgomp's ways to fork takes the region's function, its data and the number of threads
 * first. */
/* clang-format off */
#define EACH_CALL(X) \
    X(GOMP_parallel, fork) X(GOMP_parallel_sections, fork) X(GOMP_parallel_loop_static, fork) \
    X(GOMP_parallel_loop_dynamic, fork) X(GOMP_parallel_loop_nonmonotonic_dynamic, fork) \
    X(GOMP_parallel_loop_guided, fork) X(GOMP_parallel_loop_nonmonotonic_guided, fork) \
    X(GOMP_parallel_loop_runtime, fork) X(GOMP_parallel_loop_nonmonotonic_runtime, fork) \
    X(GOMP_parallel_loop_maybe_nonmonotonic_runtime, fork) \
    X(GOMP_barrier, wait) X(GOMP_barrier_cancel, wait) X(GOMP_loop_end, wait) \
    X(GOMP_loop_end_cancel, wait) X(GOMP_sections_end, wait) X(GOMP_sections_end_cancel, wait) \
    X(__kmpc_barrier, wait) X(__kmpc_cancel_barrier, wait) X(__kmpc_reduce, wait) \
    X(__kmpc_end_reduce, wait) X(__kmpc_reduce_nowait, wait) \
    X(GOMP_task, task) X(GOMP_taskloop, task) X(GOMP_taskloop_ull, task) \
    X(__kmpc_omp_task_alloc, task)
/* clang-format on */

#define INDEX_OF(name, kind) AT_##name,
enum { EACH_CALL(INDEX_OF) AT_FORK_CALL, CALLS };
static struct rebinding calls[CALLS];
static int (*default_threads)(void);

/* It lies on the stack of the thread that forks, until all the others have left it. */
struct region {
    void *function;
    const word *arguments;
    uint64_t start;
    _Atomic uint64_t work_ns; /* of all threads, without their waits */
    _Atomic uint32_t threads;
    atomic_bool has_tasks; /* threads run those while they are at a barrier */
};

static _Thread_local struct {
    struct region *region;
    uint64_t since; /* the start of its work, moved on by each wait */
    bool was_in_step;
} own;

static void begin_share(struct region *region) {
    own.region = region;
    own.was_in_step = step_function_is_open();
    own.since = ticks_reference_ns();
}

static void end_share(struct region *region) {
    atomic_fetch_add(&region->work_ns, ticks_reference_ns() - own.since);
    atomic_fetch_add(&region->threads, 1);
    own.region = NULL;
    /* One region may hold the whole time loop. Its last step then ends with it. */
    if (!own.was_in_step && step_function_is_open()) {
        found_end_steps(AT_EXIT);
    }
}

static void run_share(struct region *region) {
    begin_share(region);
    ((void (*)(word))region->function)(region->arguments[0]);
    end_share(region);
}

static void note_team(uint32_t threads) {
    static _Atomic uint32_t largest;
    if (threads > LOAD(largest)) {
        char text[16];
        STORE(largest, threads);
        (void)snprintf(text, sizeof text, "%u", threads);
        fact_note("openmp.threads", text, FACT_OF_PROCESS);
    }
}

static void end_region(const struct region *region, const lap_name *name) {
    static _Atomic(const lap_name *) barrier;
    HOLD_FLOAT_TRAPS();
    uint32_t threads = LOAD(region->threads);
    if (threads > 1 && !LOAD(region->has_tasks)) {
        const lap_name *wait = ACQUIRE(barrier);
        if (!wait) {
            PUBLISH(barrier, wait = name_from_string(BARRIER_NAME));
        }
        double whole_ns = (double)(ticks_reference_ns() - region->start);
        duration_add(&wait, 1,
                     fmax(whole_ns - (double)LOAD(region->work_ns) / threads, 0) / NS_PER_S);
    }
    found_end(name, END_COUNTED);
    note_team(threads);
}

static word on_fork(size_t call, word *given) {
    /* A region on one thread has no waits, and the samples show its time. */
    unsigned asked = (unsigned)given[2];
    bool is_team = !own.region && (asked ? asked > 1 : default_threads() > 1);
    const lap_name *name =
        is_team ? region_name((const void *)given[0], (const char *)given[RETURN_ADDRESS] - 1, NULL)
                : NULL;
    if (!name || !found_begin(name, WORK_NONE)) {
        return forward(calls[call].from, given);
    }
    struct region region = {(void *)given[0], &(word){given[1]}, .start = ticks_reference_ns()};
    given[0] = (word)run_share;
    given[1] = (word)&region;
    word result = forward(calls[call].from, given);
    end_region(&region, name);
    return result;
}

static word on_wait(size_t call, const word *given) {
    uint64_t start = own.region ? ticks_reference_ns() : 0;
    word result = forward(calls[call].from, given);
    own.since += start ? ticks_reference_ns() - start : 0;
    return result;
}

static word on_task(size_t call, const word *given) {
    if (own.region) {
        STORE(own.region->has_tasks, true);
    }
    return forward(calls[call].from, given);
}

#define DEFINE_HOOK(name, kind) DEFINE_FORWARDING_HOOK(name, on_##kind, AT_##name)
EACH_CALL(DEFINE_HOOK)

#ifdef __x86_64__
/* libomp gives a region each shared variable as an argument of its own. */
#define MAX_SHARED 64
#define WORDS_4(w, at) w[at], w[(at) + 1], w[(at) + 2], w[(at) + 3]
#define WORDS_16(w, at)                                                                            \
    WORDS_4(w, at), WORDS_4(w, (at) + 4), WORDS_4(w, (at) + 8), WORDS_4(w, (at) + 12)
#define ALL_SHARED(w) WORDS_16(w, 0), WORDS_16(w, 16), WORDS_16(w, 32), WORDS_16(w, 48)
#define QUOTED(text) #text
#define TEXT_OF(number) QUOTED(number)

/* libomp's ident_t. */
struct source_location {
    int32_t unused[4];
    const char *source;
};

typedef void fork_call(const struct source_location *place, int count, void *function, ...);
/* NOLINTBEGIN(misc-use-internal-linkage): the assembly below uses them */
HIDDEN fork_call *libomp_fork;
HIDDEN fork_call hook_libomp_fork;
HIDDEN fork_call timed_libomp_fork;
/* NOLINTEND(misc-use-internal-linkage) */

/* C cannot pass on any number of arguments, so a region with more goes straight to libomp. */
__asm__(
    ".text\n.globl hook_libomp_fork\n.hidden hook_libomp_fork\nhook_libomp_fork:\n"
    "endbr64\ncmp $" TEXT_OF(MAX_SHARED) ", %esi\njle timed_libomp_fork\njmp *libomp_fork(%rip)\n");

static void run_libomp_share(void *thread, void *bound_thread, struct region *region) {
    begin_share(region);
    ((void (*)(void *, void *, ...))region->function)(thread, bound_thread,
                                                      ALL_SHARED(region->arguments));
    end_share(region);
}

__attribute__((used)) void timed_libomp_fork(const struct source_location *place, int count,
                                             void *function, ...) {
    word shared[MAX_SHARED] = {0};
    va_list arguments;
    va_start(arguments, function);
    for (int i = 0; i < count; i++) {
        shared[i] = va_arg(arguments, word);
    }
    va_end(arguments);
    const char *caller = (const char *)__builtin_return_address(0) - 1;
    const lap_name *name =
        own.region ? NULL : region_name(function, caller, place ? place->source : NULL);
    if (!name || !found_begin(name, WORK_NONE)) {
        libomp_fork(place, count, function, ALL_SHARED(shared));
        return;
    }
    struct region region = {function, shared, .start = ticks_reference_ns()};
    libomp_fork(place, 1, (void *)run_libomp_share, &region);
    end_region(&region, name);
}
#endif

/* NOLINTEND(performance-no-int-to-ptr) */

static void find_calls(void) {
    void *runtime = find_definition("GOMP_parallel");
    default_threads = (int (*)(void))find_definition("omp_get_max_threads");
    if (!runtime || !default_threads) {
        return;
    }
#define FIND_CALL(name, kind)                                                                      \
    calls[AT_##name] =                                                                             \
        (struct rebinding){#name, find_definition(#name), (void *)hook_##name, {runtime}};
    EACH_CALL(FIND_CALL)
#ifdef __x86_64__
    libomp_fork = (fork_call *)find_definition("__kmpc_fork_call");
    calls[AT_FORK_CALL] = (struct rebinding){
        "__kmpc_fork_call", (void *)libomp_fork, (void *)hook_libomp_fork, {runtime}};
#endif
}

void openmp_follow(void) {
    static struct rebind_progress progress;
    if (!calls[AT_GOMP_parallel].from) {
        find_calls();
    }
    if (calls[AT_GOMP_parallel].from) {
        uint64_t unloads = progress.unloads;
        rebind_new(calls, CALLS, &progress);
        if (progress.unloads != unloads) {
            region_names_forget();
        }
    }
}

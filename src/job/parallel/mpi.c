#include "job/parallel/mpi.h"

#include <dlfcn.h>

#include "base/forwarding.h"
#include "base/rebind.h"
#include "base/ticks.h"
#include "job/autoloop/found.h"
#include "job/probe/collectives.h"
#include "job/probe/controls.h"
#include "job/probe/values.h"

/* A blocking collective comes with the place of its communicator among its arguments. Names that
 * end in _c take large counts, and are what mpi4py calls where they exist. A call that polls
 * comes with the place of the flag that says whether it succeeded. */
enum { NONE = -1, FIRST_POLL = 100 };
/* clang-format off */
#define WITH_LARGE(X, name, place) X(name, name, place) X(name##_c, name, place)
#define SENDS(X, name) WITH_LARGE(X, name, NONE)
#define OTHER(X, name) X(name, name, NONE)
#define POLLS(X, name, place) X(name, name, FIRST_POLL + (place))
#define EACH_CALL(X) \
    X(Barrier, Barrier, 0) WITH_LARGE(X, Bcast, 4) WITH_LARGE(X, Reduce, 6) \
    WITH_LARGE(X, Allreduce, 5) WITH_LARGE(X, Gather, 7) WITH_LARGE(X, Gatherv, 8) \
    WITH_LARGE(X, Allgather, 6) WITH_LARGE(X, Allgatherv, 7) WITH_LARGE(X, Scatter, 7) \
    WITH_LARGE(X, Scatterv, 8) WITH_LARGE(X, Alltoall, 6) WITH_LARGE(X, Alltoallv, 8) \
    WITH_LARGE(X, Alltoallw, 8) WITH_LARGE(X, Reduce_scatter, 5) \
    WITH_LARGE(X, Reduce_scatter_block, 5) WITH_LARGE(X, Scan, 5) WITH_LARGE(X, Exscan, 5) \
    SENDS(X, Send) SENDS(X, Ssend) SENDS(X, Bsend) SENDS(X, Rsend) SENDS(X, Recv) \
    SENDS(X, Mrecv) SENDS(X, Sendrecv) SENDS(X, Sendrecv_replace) SENDS(X, Isend) \
    SENDS(X, Issend) SENDS(X, Irecv) SENDS(X, Iallreduce) SENDS(X, Ibcast) SENDS(X, Ireduce) \
    SENDS(X, Iallgather) SENDS(X, Ialltoall) SENDS(X, Ialltoallv) \
    SENDS(X, Neighbor_allgather) SENDS(X, Neighbor_alltoall) SENDS(X, Neighbor_alltoallv) \
    SENDS(X, Neighbor_alltoallw) SENDS(X, Put) SENDS(X, Get) SENDS(X, Accumulate) \
    SENDS(X, File_read) SENDS(X, File_read_all) SENDS(X, File_read_at) \
    SENDS(X, File_read_at_all) SENDS(X, File_write) SENDS(X, File_write_all) \
    SENDS(X, File_write_at) SENDS(X, File_write_at_all) OTHER(X, Wait) OTHER(X, Waitall) \
    OTHER(X, Waitany) OTHER(X, Waitsome) OTHER(X, Probe) OTHER(X, Mprobe) OTHER(X, Start) \
    OTHER(X, Startall) OTHER(X, Ibarrier) OTHER(X, Win_fence) OTHER(X, Win_lock) \
    OTHER(X, Win_unlock) OTHER(X, Win_flush) OTHER(X, Win_flush_all) OTHER(X, Win_wait) \
    OTHER(X, Win_complete) OTHER(X, Comm_dup) OTHER(X, Comm_split) OTHER(X, Comm_split_type) \
    OTHER(X, Comm_create) OTHER(X, Cart_create) OTHER(X, File_open) OTHER(X, File_close) \
    POLLS(X, Test, 1) POLLS(X, Testall, 2) POLLS(X, Testany, 3) POLLS(X, Testsome, 2) \
    POLLS(X, Iprobe, 3) POLLS(X, Improbe, 3) \
    OTHER(X, Init) OTHER(X, Init_thread) OTHER(X, Finalize)
/* clang-format on */

#define INDEX_OF(symbol, name, place) AT_##symbol,
enum { EACH_CALL(INDEX_OF) CALLS };

#define DESCRIBE(symbol, name, place) {"PMPI_" #symbol, "MPI_" #name, MPI_PREFIX #name "]", place},
static const struct {
    const char *symbol;
    const char *name;
    const char *section;
    int place;
} calls[] = {EACH_CALL(DESCRIBE)};

/* Each call has two names. The Fortran bindings use the second, PMPI_, and another tool may take
 * the first. */
enum { BY_MPI, BY_PMPI, WAYS };
static struct rebinding rebindings[WAYS][CALLS];
static _Atomic(const lap_name *) names[CALLS];
static int (*read_size)(word communicator, int *size);
static _Thread_local bool is_inside;

static bool begin_collective(size_t call, const word *given) {
    int size = 0;
    return calls[call].place != NONE && LOAD(controls.recording) &&
           read_size(given[calls[call].place], &size) == 0 && size > 0 &&
           collective_begin(calls[call].name, size);
}

/* A job may poll millions of times a second, so a spin is added up, and handed in now and then. A
 * quick poll between two pieces of work is not counted. */
static word time_poll(void *function, const word *given, const lap_name *name, int flag_place) {
    enum { SPIN_GAP_NS = 2000, SLOW_POLL_NS = 20000, HAND_IN_NS = NS_PER_MS };
    static _Thread_local uint64_t spun_ns;
    static _Thread_local uint64_t polled_at;
    uint64_t start = ticks_reference_ns();
    uint64_t gap_ns = start - polled_at;
    /* A spin that the kernel has interrupted goes on, without the gap. */
    spun_ns = gap_ns < SPIN_GAP_NS ? spun_ns + gap_ns : spun_ns >= SPIN_GAP_NS ? spun_ns : 0;
    word result = forward(function, given);
    polled_at = ticks_reference_ns();
    spun_ns += polled_at - start;
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    bool has_succeeded = (int)result == 0 && *(const int *)given[flag_place] != 0;
    if (spun_ns >= (has_succeeded ? SPIN_GAP_NS : HAND_IN_NS) ||
        polled_at - start >= SLOW_POLL_NS) {
        if (!found_is_deferred()) {
            duration_add(&name, 1, (double)spun_ns / NS_PER_S);
        }
        spun_ns = 0;
    }
    return result;
}

static word pass_on(size_t index, const word *given) {
    size_t call = index % CALLS;
    void *function = rebindings[index / CALLS][call].from;
    if (is_inside) {
        return forward(function, given);
    }
    is_inside = true;
    const lap_name *name = ACQUIRE(names[call]);
    if (UNLIKELY(!name)) {
        PUBLISH(names[call], name = name_from_string(calls[call].section));
    }
    if (calls[call].place >= FIRST_POLL) {
        word result = time_poll(function, given, name, calls[call].place - FIRST_POLL);
        is_inside = false;
        return result;
    }
    if (call == AT_Finalize) {
        found_end_steps(AT_EXIT);
    }
    bool is_counted = begin_collective(call, given);
    bool is_timed = found_begin(name, WORK_NONE);
    word result = forward(function, given);
    if (is_timed) {
        found_end(name, END_COUNTED);
    }
    if (is_counted) {
        collective_end();
    }
    is_inside = false;
    return result;
}

#define DEFINE_HOOKS(symbol, name, place)                                                          \
    DEFINE_FORWARDING_HOOK(MPI_##symbol, pass_on, AT_##symbol)                                     \
    DEFINE_FORWARDING_HOOK(PMPI_##symbol, pass_on, CALLS + AT_##symbol)
EACH_CALL(DEFINE_HOOKS)

#define HOOKS_OF(symbol, name, place) {(void *)hook_MPI_##symbol, (void *)hook_PMPI_##symbol},
static void *const hooks[CALLS][WAYS] = {EACH_CALL(HOOKS_OF)};

static void find_calls(void) {
    Dl_info info;
    void *size = find_definition("PMPI_Comm_size");
    void *library =
        size && dladdr(size, &info) ? dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    for (size_t call = 0; library && call < CALLS; call++) {
        const char *symbol = calls[call].symbol;
        void *own = dlsym(library, symbol);
        /* What one call makes within the library depends on the rank, so that is spared. */
        rebindings[BY_PMPI][call] = (struct rebinding){symbol, own, hooks[call][BY_PMPI], {size}};
        rebindings[BY_MPI][call] = (struct rebinding){
            symbol + 1, own ? find_definition(symbol + 1) : NULL, hooks[call][BY_MPI], {size}};
    }
    dlerror();
    read_size = library ? (int (*)(word, int *))size : NULL;
}

void mpi_follow(void) {
    enum { TRIES = 3 };
    static atomic_flag is_busy = ATOMIC_FLAG_INIT;
    static struct rebind_progress progress;
    /* MPI loads and unloads dozens of its own components, whose calls are of no interest. */
    if (is_inside || atomic_flag_test_and_set(&is_busy)) {
        return;
    }
    if (!read_size && has_loaded("libmpi")) {
        find_calls();
    }
    for (int tries = 0; read_size && tries < TRIES &&
                        !rebind_new(&rebindings[0][0], (size_t)WAYS * CALLS, &progress);
         tries++) {
    }
    atomic_flag_clear(&is_busy);
}

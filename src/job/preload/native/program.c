#include "job/preload/native/program.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <pthread.h>

#include "base/brackets.h"
#include "base/channel.h"
#include "base/demangle.h"
#include "base/environment.h"
#include "base/rebind.h"
#include "base/warn.h"
#include "job/api/binding.h"
#include "job/preload/native/entry_hooks.h"
#include "job/preload/native/functions.h"
#include "shm/agent.h"

#define LIBRARY "liblaptime.so.1"

/* Each step function is called once a step by the program's usual integrators. */
static const struct known_program {
    const char *library;
    const char *command; /* how its name begins, for a build with no library */
    const char *step;
    const char *end; /* it is called after the last step of a run */
} known_programs[] = {
    {"liblammps", "lmp", "LAMMPS_NS::Modify::initial_integrate", "LAMMPS_NS::Finish::end"},
    {"libgromacs", "gmx", "do_force", "walltime_accounting_end_time"},
};

static const struct binding *probe;
static const lap_name *loop;

static struct {
    struct buffer name; /* of the step function */
    size_t place;
    uint64_t loads;
    bool is_python;
    bool lacks_function;
    bool finds_runtimes; /* of MPI, OpenMP and CUDA */
} wanted;

static void end_steps(void) { probe->found_end_steps(AT_EXIT); }

static bool load_probe(void) {
    Dl_info agent;
    void *library = probe ? NULL : dlopen(LIBRARY, RTLD_NOW | RTLD_NOLOAD);
    if (!probe && !library && dladdr(&wanted, &agent) && strrchr(agent.dli_fname, '/')) {
        struct buffer path = {0};
        buffer_printf(&path, "%.*s/../" LIBRARY,
                      (int)(strrchr(agent.dli_fname, '/') - agent.dli_fname), agent.dli_fname);
        library = dlopen(buffer_text(&path), RTLD_NOW);
        buffer_free(&path);
    }
    __typeof__(&lap_private_binding) bind =
        library ? (__typeof__(&lap_private_binding))dlsym(library, "lap_private_binding") : NULL;
    if (bind && (probe = bind(LAP_VERSION))) {
        (void)atexit(end_steps);
    }
    dlerror();
    return probe != NULL;
}

/* Nothing says when the function returns. But while an earlier call is still running, its return
 * address is still in its place on the stack. */
static void on_step(const uintptr_t *return_slot) {
    static _Thread_local struct {
        const uintptr_t *slot;
        uintptr_t address;
    } outer;
    enum { MAX_FRAMES_BYTES = 1 << 20 }; /* further away, it may be another stack that is gone */
    if (outer.slot > return_slot && outer.slot - return_slot < MAX_FRAMES_BYTES / 8 &&
        *outer.slot == outer.address) {
        return;
    }
    outer.slot = return_slot;
    outer.address = *return_slot;
    int saved_errno = errno;
    probe->step_function_enter(loop, true);
    probe->step_function_leave();
    errno = saved_errno;
}

static void on_end(const uintptr_t *return_slot) {
    (void)return_slot;
    int saved_errno = errno;
    end_steps();
    errno = saved_errno;
}

static void hook_copies(const struct functions *found, entry_handler *handler) {
    const char *reason = NULL;
    if (found->others.length > 0) {
        warn_user("the step function \"%s\" could be any of %s%s. Give more of its name",
                  buffer_text(&wanted.name), buffer_text(&found->name),
                  buffer_text(&found->others));
        return;
    }
    for (size_t i = 0; i < found->count; i++) {
        const char *own = hook_entry(found->copies[i].code, found->copies[i].size, handler);
        reason = own ? own : reason;
    }
    if (reason) {
        warn_user("the calls of %s cannot be made steps, since %s. Name its caller, or a function "
                  "that it calls",
                  buffer_text(&found->name), reason);
    }
}

static bool hook_by_name(const char *name, const char *loop_name, entry_handler *handler,
                         size_t *place) {
    struct functions found = {0};
    find_functions(&found, name, place, wanted.is_python);
    bool is_found = found.count > 0 && load_probe();
    if (is_found) {
        loop = probe->name_intern(loop_name, strlen(loop_name));
        hook_copies(&found, handler);
    }
    functions_free(&found);
    return is_found;
}

/* Under Python, a library's OpenMP regions would only crowd the framework's own sections. */
static void follow_runtimes(void) {
    if (has_loaded("/libmpi") && load_probe()) {
        probe->mpi_follow();
    }
    if (wanted.is_python) {
        return;
    }
    if (has_loaded("/libcudart") && load_probe()) {
        probe->gpu_follow_waits();
    }
    if ((has_loaded("/libgomp") || has_loaded("/libomp") || has_loaded("/libiomp")) &&
        load_probe()) {
        probe->openmp_follow();
    }
}

static void search_new_libraries(const uintptr_t *return_slot);

/* A program asks dlsym for what it needs of a library that it has just loaded. Hooking dlopen
 * itself would change which directories it searches. */
static void watch_for_libraries(bool watches) {
    static struct rebinding lookup = {.name = "dlsym"};
    static struct rebind_progress progress;
    if (watches && !lookup.from) {
        lookup.from = find_definition(lookup.name);
        lookup.spared[0] = &wanted;
        lookup.to = lookup.from ? make_prefix(lookup.from, search_new_libraries) : NULL;
    }
    if (lookup.to && watches) {
        rebind_new(&lookup, 1, &progress);
    } else if (lookup.to) {
        rebind(&lookup, 1, REBIND_BACK);
    }
}

static void search_new_libraries(const uintptr_t *return_slot) {
    (void)return_slot;
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    if (pthread_mutex_trylock(&lock) != 0) {
        return;
    }
    int saved_errno = errno;
    if ((wanted.lacks_function || wanted.finds_runtimes) && wanted.loads != count_loads()) {
        wanted.loads = count_loads();
        const char *name = buffer_text(&wanted.name);
        const char *last = strrchr(name, ':');
        bool has_found = wanted.lacks_function &&
                         hook_by_name(name, last ? last + 1 : name, on_step, &wanted.place);
        wanted.lacks_function &= !has_found;
        if (wanted.finds_runtimes) {
            follow_runtimes();
        }
        watch_for_libraries(wanted.lacks_function || wanted.finds_runtimes);
    }
    errno = saved_errno;
    pthread_mutex_unlock(&lock);
}

static void follow_known_program(void) {
    for (const struct known_program *known = known_programs;
         known < known_programs + COUNT_OF(known_programs); known++) {
        if ((has_loaded(known->library) ||
             starts_with(program_invocation_short_name, known->command)) &&
            hook_by_name(known->step, "md", on_step, &(size_t){0})) {
            hook_by_name(known->end, "md", on_end, &(size_t){0});
        }
    }
}

static int count_library(struct dl_phdr_info *library, size_t size, void *count) {
    (void)library, (void)size;
    ++*(size_t *)count;
    return 0;
}

/* A rank's forked workers call no MPI, and may have inherited one of the loader's locks. */
static void stop_finding_runtimes(void) { wanted.finds_runtimes = false; }

void follow_program(bool is_python) {
    if (!secure_getenv(ADDRESS_VARIABLE) || !environment_flag("LAPTIME", true)) {
        return;
    }
    const char *name = getenv(STEP_FUNCTION_VARIABLE);
    add_without_brackets(&wanted.name, name ? name : "");
    wanted.is_python = is_python;
    wanted.lacks_function = wanted.name.length > 0;
    /* Python loads hundreds of libraries, so it is watched only under a launcher of MPI's. */
    bool is_mpi_rank = getenv("PMIX_RANK") || getenv("PMI_RANK");
    wanted.finds_runtimes = (!is_python || is_mpi_rank) && environment_flag(AUTO_VARIABLE, false);
    if (is_python) { /* the interpreter's own functions are not meant */
        dl_iterate_phdr(count_library, &wanted.place);
        pthread_atfork(NULL, NULL, stop_finding_runtimes);
    } else if (wanted.finds_runtimes && !wanted.lacks_function) {
        follow_known_program();
    }
    search_new_libraries(NULL);
}

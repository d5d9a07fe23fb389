/* Under LD_PRELOAD the agent takes itself out of the environment, and puts itself back for each
 * program that the process starts. So a script that sets that variable, or gives it a default, sees
 * the same value as without laptime.
 *
 * It does the same with its option in ASAN_OPTIONS. Programs that are started by system, popen
 * or execl do not get it back. */
#include <dlfcn.h>
#include <libgen.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/channel.h"
#include "base/preloading.h"
#include "base/variables.h"
#include "job/preload/agent/cpython_api.h"
#include "shm/agent.h"

#define EXPORTED __attribute__((visibility("default")))

enum { VARIABLES = 2, MAX_PATH = 4096 };

static const char *const names[VARIABLES] = {PRELOAD_VARIABLE "=", SANITIZER_VARIABLE "="};
static char own_path[MAX_PATH]; /* empty unless the agent was preloaded */
static const char *const additions[VARIABLES] = {own_path, SANITIZER_OPTION};

/* Looked up at the start, since a child of vfork must not enter the loader. */
static struct {
    __typeof__(&execve) execve;
    __typeof__(&execvpe) execvpe;
    __typeof__(&posix_spawn) posix_spawn;
    __typeof__(&posix_spawnp) posix_spawnp;
} real;

#define LOOK_UP(function) (real.function = (__typeof__(function) *)dlsym(RTLD_NEXT, #function))

static void look_up(void) {
    LOOK_UP(posix_spawn);
    LOOK_UP(posix_spawnp);
    LOOK_UP(execvpe);
    LOOK_UP(execve);
}

static char *const *entry_of(char *const *variables, const char *start) {
    while (variables && *variables && !starts_with(*variables, start)) {
        variables++;
    }
    return variables && *variables ? variables : NULL;
}

/* Removes our addition from the entry in place, because bash has its own unsetenv, and some
 * programs find their auxiliary vector by the length of the environment. */
static void remove_addition(char **entry, size_t which) {
    size_t length = strlen(additions[which]);
    if (!entry || !ends_with(*entry, additions[which])) {
        return;
    }
    if (strlen(*entry) == strlen(names[which]) + length) {
        /* These replace an entry that held only our addition. bash needs them to be writable. */
        static char fillers[VARIABLES][32] = {"LAPTIME_PRELOADED=1", "LAPTIME_PRELOADED_OPTION=1"};
        *entry = fillers[which];
    } else {
        (*entry)[strlen(*entry) - length - 1] = '\0';
    }
}

/* A Python that lacks laptime has no laptime.pth either, so it is given our sitecustomize. */
static void enter_python(char *const *arguments) {
    char directory[MAX_PATH];
    if (arguments[0] && names_python(arguments[0]) && Py_IsInitialized &&
        getenv(ADDRESS_VARIABLE)) {
        add_to_python_path(dirname(memcpy(directory, own_path, MAX_PATH)), arguments + 1);
    }
}

/* glibc gives a constructor the arguments of main. */
__attribute__((constructor)) static void leave_environment(int count, char *const *arguments) {
    (void)count;
    look_up();
    Dl_info self;
    char *const *preload = entry_of(environ, names[0]);
    if (preload && dladdr(own_path, &self) && strlen(self.dli_fname) < MAX_PATH &&
        ends_with(*preload, self.dli_fname)) {
        memcpy(own_path, self.dli_fname, strlen(self.dli_fname));
        for (size_t i = 0; i < VARIABLES; i++) {
            remove_addition((char **)entry_of(environ, names[i]), i);
        }
        enter_python(arguments);
    }
}

struct start {
    const char *program;
    char *const *arguments;
    bool searches;
    bool spawns;
    pid_t *pid;
    const posix_spawn_file_actions_t *actions;
    const posix_spawnattr_t *attributes;
};

static int start_with(struct start start, char *const *variables) {
    if (!real.execve) {
        look_up(); /* another library's constructor came first */
    }
    if (start.spawns) {
        return (start.searches ? real.posix_spawnp : real.posix_spawn)(
            start.pid, start.program, start.actions, start.attributes, start.arguments, variables);
    }
    return (start.searches ? real.execvpe : real.execve)(start.program, start.arguments, variables);
}

/* Builds the environment on the stack, because nothing may allocate between vfork and exec. */
static int start_with_agent(struct start start, char *const *variables) {
    bool is_needed =
        entry_of(variables, SAMPLING_VARIABLE "=") || entry_of(variables, ADDRESS_VARIABLE "=");
    if (!*own_path || !is_needed || !can_preload_into(start.program, start.searches)) {
        return start_with(start, variables);
    }
    size_t count = 0;
    while (variables[count]) {
        count++;
    }
    char *const *old[VARIABLES];
    size_t size = 0;
    for (size_t i = 0; i < VARIABLES; i++) {
        old[i] = entry_of(variables, names[i]);
        size += strlen(old[i] ? *old[i] : names[i]) + strlen(additions[i]) + 2;
    }
    char *copy[count + VARIABLES + 1];
    char text[size];
    char *at = text;
    memcpy((void *)copy, (const void *)variables, count * sizeof *copy);
    for (size_t i = 0; i < VARIABLES; i++) {
        if (!old[i] || !ends_with(*old[i], additions[i])) {
            copy[old[i] ? (size_t)(old[i] - variables) : count++] = at;
            at = old[i] ? stpcpy(stpcpy(at, *old[i]), ":") : stpcpy(at, names[i]);
            at = stpcpy(at, additions[i]) + 1;
        }
    }
    copy[count] = NULL;
    return start_with(start, copy);
}

EXPORTED int execve(const char *path, char *const argv[], char *const envp[]) {
    return start_with_agent((struct start){path, argv, .searches = false}, envp);
}

EXPORTED int execv(const char *path, char *const argv[]) { return execve(path, argv, environ); }

EXPORTED int execvpe(const char *file, char *const argv[], char *const envp[]) {
    return start_with_agent((struct start){file, argv, .searches = true}, envp);
}

EXPORTED int execvp(const char *file, char *const argv[]) { return execvpe(file, argv, environ); }

EXPORTED int posix_spawn(pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions,
                         const posix_spawnattr_t *attributes, char *const argv[],
                         char *const envp[]) {
    return start_with_agent((struct start){path, argv, false, true, pid, actions, attributes},
                            envp);
}

EXPORTED int posix_spawnp(pid_t *pid, const char *file, const posix_spawn_file_actions_t *actions,
                          const posix_spawnattr_t *attributes, char *const argv[],
                          char *const envp[]) {
    return start_with_agent((struct start){file, argv, true, true, pid, actions, attributes}, envp);
}

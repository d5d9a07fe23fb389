#include "cli/job.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/channel.h"
#include "base/proc.h"
#include "cli/python.h"
#include "cli/supervisor.h"
#include "contract/agent.h"
#include "contract/call_area.h"

enum { EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127 };

char **job_command(const char *verb, char **words, bool *is_python) {
    const char *first = words[0] ? words[0] : "";
    bool is_module = strcmp(first, "-m") == 0;
    if (!*first || ((is_module || strcmp(first, "--") == 0) && !words[1])) {
        fail_usage("%s needs a script, -m MODULE, or a command. See laptime %s --help", verb, verb);
    }
    *is_python = is_module || ends_with(first, ".py");
    if (*is_python && !is_module && access(first, R_OK) != 0) {
        fail_usage("%s: %s", first, strerror(errno));
    }
    if (*is_python) {
        *--words = (char *)find_python();
    }
    return words + (strcmp(first, "--") == 0);
}

void check_program(const char *name) {
    const char *search = strchr(name, '/') ? "" : getenv("PATH");
    int error = search ? ENOENT : 0;
    for (const char *at = search; at && error; at = strchr(at, ':') ? strchr(at, ':') + 1 : NULL) {
        struct buffer path = {0};
        int length = (int)strcspn(at, ":");
        buffer_printf(&path, "%.*s%s%s", length, at, length ? "/" : "", name);
        error = access(buffer_text(&path), X_OK) == 0 ? 0 : (errno == EACCES ? EACCES : error);
        struct stat status;
        error = !error && stat(buffer_text(&path), &status) == 0 && S_ISDIR(status.st_mode) ? EISDIR
                                                                                            : error;
        buffer_free(&path);
    }
    if (error) {
        warn_user("%s: %s", name, error == ENOENT ? "command not found" : strerror(error));
        exit(error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
    }
}

_Noreturn void become_job(char **command) {
    supervisor_restore_signals();
    execvp(command[0], command);
    int error = errno;
    warn_user("%s: %s", command[0], strerror(error));
    _exit(error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
}

static void add_to_list(const char *name, const char *item, bool at_front) {
    const char *old = getenv(name);
    old = old ? old : "";
    struct buffer value = {0};
    buffer_printf(&value, "%s%s%s", at_front ? item : old, *old ? ":" : "", at_front ? old : item);
    if (!value.failed && !strstr(old, item)) {
        setenv(name, buffer_text(&value), 1);
    }
    buffer_free(&value);
}

static bool find_agents_directory(char directory[PATH_MAX]) {
    struct buffer path = {0};
    add_own_directory(&path);
    buffer_add_text(&path, LAPTIME_LIB_FROM_BIN "/" AGENT_DIRECTORY);
    bool exists = realpath(buffer_text(&path), directory) != NULL;
    buffer_free(&path);
    return exists;
}

/* Any Python loads it through sitecustomize. Only its timers need it in every program. */
static void bring_agent(bool everywhere) {
    struct buffer path = {0};
    char directory[PATH_MAX];
    if (find_agents_directory(directory) && !strchr(directory, ':')) {
        add_to_list("PYTHONPATH", directory, true);
        buffer_printf(&path, "%s/" AGENT_FILE, directory);
        if (everywhere && !strchr(directory, ' ')) {
            add_to_list("LD_PRELOAD", buffer_text(&path), false);
            /* Or a program built with AddressSanitizer would refuse to start. */
            add_to_list("ASAN_OPTIONS", "verify_asan_link_order=0", true);
        }
    }
    buffer_free(&path);
}

pid_t wait_at_gate(int gate) {
    pid_t recorder;
    bool has_begun = read(gate, &recorder, sizeof recorder) == sizeof recorder;
    close(gate);
    return has_begun ? recorder : 0;
}

pid_t start_job(char **command, const int gate[2], const struct record_plan *plan,
                const char *address) {
    pid_t job = fork();
    if (job != 0) {
        close(gate[0]);
        return job;
    }
    close(gate[1]);
    pid_t recorder = wait_at_gate(gate[0]);
    bool is_recorded = recorder > 0;
    if (is_recorded && !plan->recorder.only_observes) {
        setenv(ADDRESS_VARIABLE, address, 1);
        unsetenv(SAMPLING_VARIABLE);
        unsetenv(CALLS_VARIABLE);
    }
    if (is_recorded && plan->finds_loops) {
        setenv(AUTO_VARIABLE, plan->finds_loops, 1);
        char libraries[PATH_MAX];
        set_gpu_variables(&plan->gpu, plan->recorder.directory,
                          find_agents_directory(libraries) ? libraries : NULL,
                          *plan->finds_loops == '1');
        if (*plan->finds_loops == '1' || plan->gpu.mode || plan->gpu.torch_steps) {
            bring_agent(false);
        }
    }
    if (is_recorded && plan->recorder.calls) {
        setenv(CALLS_VARIABLE, plan->recorder.calls, 1);
        bring_agent(false);
    }
    if (is_recorded && plan->sampling.length > 0) {
        setenv(SAMPLING_VARIABLE, buffer_text(&plan->sampling), 1);
        bring_agent(starts_with(buffer_text(&plan->sampling), SAMPLING_TIMERS));
        prctl(PR_SET_PTRACER, recorder);
    }
    become_job(command);
}

struct recorder *open_recorder_and_gate(const struct record_plan *plan, int gate) {
    struct buffer cause = {0};
    struct recorder *recorder = recorder_open(&plan->recorder, &cause);
    pid_t self = getpid();
    if (!recorder) {
        warn_user("not recording: %s", buffer_text(&cause));
    }
    bool has_begun = recorder && write(gate, &self, sizeof self) == sizeof self;
    close(gate);
    buffer_free(&cause);
    return has_begun ? recorder : NULL;
}

void reserve_standard_descriptors(void) {
    int spare;
    do {
        spare = open("/dev/null", O_RDWR | O_CLOEXEC);
    } while (spare >= 0 && spare <= STDERR_FILENO);
    if (spare >= 0) {
        close(spare);
    }
}

/* Builds the id that the recorders of one launch share. It comes from the first of `launchers`
 * that fits, or else from the address of MPICH's mpiexec, or else from the number of ranks. The
 * scheduler's job id and the restart count are part of it too, so a second line of a batch
 * script, each job of a sweep and a requeued job are launches of their own.
 *
 * --run-id replaces all of that but the restart count. Recorders that share it and have no rank
 * must overlap in time. Where an id can recur, run_directory.c lets a rank join a finished run
 * only if that ended well, and after this rank's launcher began. */
#include "collect/recorder/launch.h"

#include <stdio.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/environment.h"
#include "base/proc.h"
#include "base/ticks.h"

enum { MAX_PARTS = 3, MAX_ANCESTORS = 8 };

/* Variables whose values together make an id. The first one must be set. */
typedef const char *id_variables[MAX_PARTS];

static const id_variables schedulers[] = {
    {"SLURM_JOB_ID"}, {"PBS_JOBID"}, {"LSB_JOBID", "LSB_JOBINDEX"}, {"FLUX_JOB_ID"}};

/* These variables show a system that starts and restarts jobs, but gives them no usable id. */
static const char *const other_managers[] = {"KUBERNETES_SERVICE_HOST", "SGE_ROOT",
                                             "_CONDOR_JOB_AD", "WANDB_SWEEP_ID"};

/* Inner launchers come first. torchrun's own id is often just "none", so its address is added. */
static const struct {
    const char *world_size; /* or NULL if it has no such variable */
    id_variables id;
} launchers[] = {{"WORLD_SIZE", {"TORCHELASTIC_RUN_ID", "MASTER_ADDR", "MASTER_PORT"}},
                 {"OMPI_COMM_WORLD_SIZE", {"PMIX_NAMESPACE"}},
                 {"JSM_NAMESPACE_SIZE", {"PMIX_NAMESPACE"}},
                 {"SLURM_STEP_NUM_TASKS", {"SLURM_STEP_ID"}},
                 {"WORLD_SIZE", {"MASTER_ADDR", "MASTER_PORT"}},
                 {NULL, {"PALS_APID"}}};

static const char *variable(const char *name) {
    const char *value = name ? getenv(name) : NULL;
    return value && *value ? value : NULL;
}

static bool add_id(struct buffer *out, const id_variables names) {
    for (size_t i = 0; i < MAX_PARTS && variable(names[0]); i++) {
        if (variable(names[i])) {
            buffer_printf(out, "%s%s", out->length ? "-" : "", variable(names[i]));
        }
    }
    return variable(names[0]) != NULL;
}

/* Containers that share a folder may all use the same port of their own loopback. */
static void add_network(struct buffer *out) {
    const char *master = variable("MASTER_ADDR");
    char boot[64];
    struct stat network = {0};
    if (master && (starts_with(master, "127.") || strcmp(master, "localhost") == 0)) {
        stat("/proc/self/ns/net", &network);
        proc_read(boot, sizeof boot, "sys/kernel/random/boot_id");
        buffer_printf(out, "-%.4s%x", boot, (unsigned)network.st_ino & UINT16_MAX);
    }
}

/* MPICH's mpiexec sets no id, but its helper on each host is told where to reach it. */
static bool add_hydra_id(struct buffer *out, pid_t parent) {
    struct proc_words command;
    struct proc_status status = {.parent = parent};
    for (int depth = 0; depth < MAX_ANCESTORS && status.parent > 1; depth++) {
        for (char **word = proc_read_command(status.parent, &command); word[0] && word[1]; word++) {
            if (strcmp(word[0], "--control-port") == 0) {
                buffer_printf(out, "%s%s", out->length ? "-" : "", word[1]);
                return true;
            }
        }
        if (!proc_read_status(status.parent, &status)) {
            break;
        }
    }
    return false;
}

static void add_job_id(struct buffer *out, bool with_step) {
    for (size_t i = 0; i < COUNT_OF(schedulers) && !add_id(out, schedulers[i]); i++) {
    }
    if (with_step && variable("SLURM_JOB_ID")) {
        buffer_printf(out, ".%s.%d",
                      variable("SLURM_STEP_ID") ? variable("SLURM_STEP_ID") : "batch",
                      MAX_OF(environment_number("SLURM_RESTART_COUNT"), 0));
    }
}

/* Appends an id that all ranks of this launch share. Returns false unless it has several ranks. */
static bool add_launch_id(struct buffer *out, int world_size, pid_t parent, bool *recurs) {
    for (size_t i = 0; i < COUNT_OF(launchers); i++) {
        const char *size = launchers[i].world_size;
        if (!variable(launchers[i].id[0]) || (size && environment_number(size) != world_size)) {
            continue;
        }
        bool is_step = strcmp(launchers[i].id[0], "SLURM_STEP_ID") == 0;
        add_job_id(out, is_step);
        if (!is_step) {
            add_id(out, launchers[i].id);
        }
        if (size && strcmp(size, "WORLD_SIZE") == 0) {
            add_network(out);
            buffer_printf(out, "-%d", world_size);
            *recurs = true;
        }
        return true;
    }
    if (world_size > 1) {
        add_job_id(out, false);
        if (!variable("PMI_RANK") || !add_hydra_id(out, parent)) {
            buffer_printf(out, "%s%d-ranks", out->length ? "-" : "", world_size);
            *recurs = true;
        }
    }
    return world_size > 1;
}

static int64_t began_unix_ns(pid_t pid) {
    struct proc_status status = {0};
    proc_read_status(pid, &status);
    return proc_start_unix_ns(status.started);
}

struct launch launch_from_environment(const char *given_id, pid_t parent) {
    struct buffer id = {0};
    int rank = environment_rank();
    int world_size = environment_world_size();
    bool recurs = false;
    bool has_ranks =
        rank != NO_RANK && world_size != 1 && add_launch_id(&id, world_size, parent, &recurs);
    if (!has_ranks) {
        add_job_id(&id, true);
    }
    if (id.length == 0) {
        add_id(&id, launchers[0].id);
    }
    struct launch launch = {.parent_began_unix_ns = began_unix_ns(parent),
                            .is_given = given_id != NULL,
                            .id_recurs = recurs || given_id,
                            .has_peers = has_ranks || (given_id && *given_id),
                            .is_managed = id.length > 0 || world_size > 0,
                            .rank = has_ranks ? rank : NO_RANK,
                            .restart_count = MAX_OF(environment_number("SLURM_RESTART_COUNT"), 0) +
                                             MAX_OF(environment_restart_count(), 0)};
    for (size_t i = 0; i < COUNT_OF(other_managers); i++) {
        launch.is_managed |= variable(other_managers[i]) != NULL;
    }
    (void)snprintf(launch.id, sizeof launch.id, "%s", given_id ? given_id : buffer_text(&id));
    buffer_free(&id);
    return launch;
}

/* laptime run: this process starts the job and its recorder, waits, and prints the report. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/channel.h"
#include "base/environment.h"
#include "cli/job.h"
#include "cli/report.h"
#include "cli/supervisor.h"

static pid_t start_recorder(struct record_plan *plan, int gate) {
    pid_t pid = fork();
    if (pid != 0) {
        return pid;
    }
    recorder_detach(
        (int[]){STDERR_FILENO, plan->recorder.listener, plan->recorder.control, gate, -1});
    struct recorder *recorder = open_recorder_and_gate(plan, gate);
    _exit(recorder && recorder_run(recorder) ? EXIT_SUCCESS : EXIT_FAILURE);
}

static int record(struct record_plan *plan, char **command, const char *address, bool quiet) {
    int gate[2];
    int control[2];
    struct supervised children = {0};
    if (pipe2(gate, O_CLOEXEC) != 0 ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, control) != 0 ||
        (children.job = start_job(command, gate, plan, address)) < 0) {
        warn_user("not recording: %s", strerror(errno));
        become_job(command);
    }
    plan->recorder.job = children.job;
    plan->recorder.control = control[1];
    if ((children.recorder = start_recorder(plan, gate[1])) < 0) {
        warn_user("not recording: %s", strerror(errno));
        children = (struct supervised){.job = children.job, .recorder_failed = true};
    }
    close_descriptors_except((int[]){STDERR_FILENO, control[0], -1});

    int status = supervise(&children);
    channel_send(control[0], (struct message){.kind = MESSAGE_STOP, .wait_status = status}, -1);
    wait_for_recorder(&children);
    supervisor_restore_signals();
    /* After a failure the job prints its own summary, which is the more complete. */
    if (!quiet && !children.recorder_failed) {
        report_after_run(plan->recorder.directory);
    }
    return status;
}

static int run(const char *const *values, char **words) {
    bool is_python;
    char **command = job_command("run", words, &is_python);
    check_program(command[0]);
    reserve_standard_descriptors();
    supervisor_hold_signals();
    char address[ADDRESS_SIZE];
    channel_new_address(address);
    struct record_plan plan;
    lap_error error = plan_recording(&plan, values, command, address, false);
    if (error == LAP_ERROR_RECORDER) {
        warn_user("not recording: %s", buffer_text(&plan.directory));
        become_job(command);
    }
    if (error != LAP_OK) {
        bool can_overwrite = strstr(buffer_text(&plan.directory), "overwrite it") != NULL;
        fail_usage("%s%s", buffer_text(&plan.directory), can_overwrite ? " with --overwrite" : "");
    }
    plan.recorder.job_is_python = is_python;
    plan.finds_loops = !values[OPTION_NO_AUTO] && environment_flag(AUTO_VARIABLE, true) ? "1" : "0";
    int status = record(&plan, command, address, values[OPTION_QUIET] != NULL);
    plan_free(&plan);
    return end_like(status);
}

const struct verb run_verb = {
    .name = "run",
    .arguments = "[options] SCRIPT.py ARGS | -m MODULE ARGS | [--] COMMAND ARGS",
    .summary = "Record a job, then print the report to stderr. Exits as the job did.",
    .example = "laptime run -o runs/baseline train.py --epochs 3",
    .options = record_options,
    .stops_at_first_word = true,
    .run = run,
};

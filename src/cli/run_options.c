#include "cli/run_options.h"

#include <errno.h>
#include <unistd.h>

#include "base/buffer.h"

const struct option_info record_options[] = {
    [OPTION_OUTPUT] = {"--output", "-o", "DIR",
                       "the run's directory (laptime-runs/<script>-<time>.lap)"},
    [OPTION_OVERWRITE] = {"--overwrite", NULL, NULL, "replace a run that is already there"},
    [OPTION_RUN_ID] = {"--run-id", NULL, "ID", "recorders with one id and directory join one run"},
    [OPTION_MAX_SIZE] = {"--max-size", NULL, "SIZE", "thin the detail to stay within this (256MB)"},
    [OPTION_RATE] = {"--rate", "-r", "HZ", "stack samples a second (100); 0 takes none"},
    [OPTION_NATIVE] = {"--native", "-n", NULL, "sample C and C++ frames too"},
    [OPTION_CALLS] = {"--calls", NULL, "[=A:B]",
                      "count every Python call, or those of these steps"},
    [OPTION_GPU] = {"--gpu", NULL, "MODE",
                    "nvtx, events or trace; the last two are untried on hardware"},
    [OPTION_GPU_STEPS] = {"--gpu-steps", NULL, "A:B", "use that mode for these steps only"},
    [OPTION_TORCH_STEPS] = {"--torch-steps", NULL, "LIST",
                            "run torch.profiler in these steps, such as 12,17:blocking"},
    [OPTION_CALLS_LOOP] = {"--loop", NULL, "NAME", "the loop that those step numbers refer to"},
    [OPTION_STEP_FUNCTION] = {"--step-function", NULL, "NAME", "each call of it begins a step"},
    [OPTION_LAYERS] = {"--layers", NULL, NULL, "time each submodule of a PyTorch model"},
    [OPTION_MEMORY] = {"--memory", NULL, NULL,
                       "sample allocations all the time, for peaks and what is live"},
    [OPTION_HANG_AFTER] = {"--hang-after", NULL, "SECONDS",
                           "call it a hang after this long (5, or 20 usual steps if longer)"},
    [OPTION_TENSORBOARD] = {"--tensorboard", NULL, "DIR", "write live figures for TensorBoard"},
    [OPTION_PROMETHEUS] = {"--prometheus", NULL, "FILE",
                           "keep live figures in this file, for Prometheus"},
    [OPTION_NO_AUTO] = {"--no-auto", NULL, NULL, "leave PyTorch, MuJoCo and the rest untimed"},
    [OPTION_QUIET] = {"--quiet", "-q", NULL, "print no report"},
    {0},
};

bool starts_python_job(const char *verb, char *const *words) {
    const char *first = words[0] ? words[0] : "";
    bool is_module = strcmp(first, "-m") == 0;
    if (!*first || ((is_module || strcmp(first, "--") == 0) && !words[1])) {
        fail_usage("%s needs a script, -m MODULE, or a command. See laptime %s --help", verb, verb);
    }
    bool is_script = ends_with(first, ".py");
    if (is_script && access(first, R_OK) != 0) {
        fail_usage("%s: %s", first, strerror(errno));
    }
    return is_module || is_script;
}

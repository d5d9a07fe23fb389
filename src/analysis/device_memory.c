#include "analysis/device_memory.h"

#include "analysis/evidence.h"
#include "analysis/memory_trend.h"
#include "analysis/rule.h"
#include "analysis/wording.h"

static const char ADVICE_ON_LEAK[] =
    "Look for tensors that each step keeps. Of an output that you need "
    "later, keep .detach().cpu(). " ADVICE_ON_GRAPHS ".";

/* Growth by less of the device than this is not why it ran out. */
static const double MIN_SHARE_OF_DEVICE = 0.05;

static struct memory_trend trend_of(const struct analysis *analysis) {
    memory_curve curve = {0};
    uint32_t series = series_list_find(&analysis->profile->series, GPU_ALLOCATED_SERIES_NAME);
    analysis->findings->failed |= !add_series_curve(&curve, analysis->table, series);
    struct memory_trend trend = memory_trend_of(analysis->table, &curve, MEMORY_HELD,
                                                steady_from(analysis), loop_end(analysis));
    free(curve.items);
    return trend;
}

static void say_retries(struct finding *finding) {
    const struct profile *profile = finding->analysis->profile;
    uint32_t series = series_list_find(&profile->series, GPU_RETRIES_SERIES_NAME);
    uint64_t retries = 0;
    ARRAY_EACH (process, profile->processes) {
        retries = MAX_OF(retries, series < MAX_SERIES ? process->usage.totals[series] : 0);
    }
    if (retries > 0) {
        buffer_printf(&finding->text,
                      ". The allocator had to empty its cache and try again %" PRIu64
                      " time%s, which stalls the GPU",
                      retries, retries > 1 ? "s" : "");
    }
}

static void say_leak(struct finding *finding, const struct step_table *table,
                     const struct memory_trend *trend) {
    finding->diagnosis = "gpu_leak";
    say_rate_of_growth(finding, table, trend, MEMORY_HELD);
    buffer_add_text(&finding->advice, ADVICE_ON_LEAK);
}

void find_device_growth(const struct analysis *analysis) {
    struct memory_trend trend = trend_of(analysis);
    if (trend.shape != MEMORY_RISES) {
        return;
    }
    struct finding finding = new_finding(analysis);
    cite_level(&finding, GPU_ALLOCATED_SERIES_NAME);
    say(&finding, "The tensors on the GPU grow by ");
    say_leak(&finding, analysis->table, &trend);
    /* A step needs more at its peak than it leaves, so the job fails before this. */
    double size = fact_number(analysis, "gpu.memory_bytes");
    double room = size - (double)trend.last.bytes[MEMORY_HELD];
    double step =
        rounded_step((double)finding.steps[1] + room / trend.bytes * (double)finding.step_count);
    if (!isnan(step)) {
        say(&finding, ". At this rate they fill its ");
        add_bytes(&finding.text, size);
        buffer_printf(&finding.text, " by step %.0f", step);
    }
    say_retries(&finding);
    add_finding_as_worded(&finding);
}

void explain_device_shortage(struct finding *finding) {
    struct analysis of_loop = *finding->analysis;
    const struct profile *profile = of_loop.profile;
    const struct profile_loop *loop = profile->nodes.items[profile->chosen_loop].loop;
    of_loop.table = loop && loop->table && loop->table->steps_seen > 0 ? loop->table : NULL;
    bool is_known = of_loop.table && fact_text(&of_loop, "gpu.memory_bytes") &&
                    (finding->rank == NO_RANK || finding->rank == of_loop.table->rank);
    struct memory_trend trend = is_known ? trend_of(&of_loop) : (struct memory_trend){MEMORY_FLAT};
    if (trend.shape == MEMORY_RISES &&
        !(trend.bytes < MIN_SHARE_OF_DEVICE * fact_number(&of_loop, "gpu.memory_bytes"))) {
        say(finding, ". Its tensors there had grown by ");
        say_leak(finding, of_loop.table, &trend);
    } else if (is_known && of_loop.table->steps_seen >= MIN_STEPS) {
        say(finding, ". Its tensors there had not grown much from step to step, so this step "
                     "needed more than the others");
        buffer_add_text(&finding->advice,
                        "Look for a larger batch or a longer sequence in that step. If the job's "
                        "error shows much memory as reserved but unallocated, set "
                        "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True.");
    } else {
        buffer_add_text(&finding->advice,
                        "The job's own error shows the request, and what was in use.");
    }
    say_retries(finding);
}

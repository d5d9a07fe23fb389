/* The kernel spends the loop's time on memory that each step maps, touches and gives back. */
#include "analysis/blame.h"
#include "analysis/evidence.h"
#include "analysis/rule.h"
#include "analysis/wording.h"

static const double MIN_SHARE = 0.3;
static const double MIN_COST_S = 0.2;
/* Even a huge page is cleared faster than this, so with fewer faults the kernel is at other work.
 */
static const double MAX_FAULT_S = 50e-6;
/* What the kernel takes for its other common work, to tell that from faults. */
static const double COPY_S_PER_BYTE = 0.5e-9;
static const double SWITCH_S = 5e-6;
static const double PAGE_BYTES = 4096;

static enum sample_use use(const struct analysis *analysis, const struct sample_key *key,
                           uint32_t loop) {
    return node_is_under(analysis->profile, key->section, loop) && key->state == STATE_RUNNING
               ? SAMPLE_COUNTS
               : SAMPLE_IGNORED;
}

static void find(const struct analysis *analysis) {
    double kernel = series_rate(analysis, "kernel_s");
    double faults = series_rate(analysis, "minor_faults");
    double other_work =
        (series_rate(analysis, "read_bytes") + series_rate(analysis, "written_bytes")) *
            COPY_S_PER_BYTE +
        series_rate(analysis, "context_switches") * SWITCH_S;
    struct finding finding = new_finding(analysis);
    finding.cost_s = analysis->loop->total_s * fmin(series_rate(analysis, "cpu_s"), 1) *
                     (kernel - other_work) / (kernel + series_rate(analysis, "user_s"));
    /* Memory that is touched once and kept is no temporary. If it grows all along, it ends at
     * twice its median. */
    bool is_kept =
        faults * analysis->loop->total_s * PAGE_BYTES < 2 * series_level(analysis, "rss_bytes");
    if (!(finding.cost_s >= fmax(MIN_SHARE * analysis->whole_s, MIN_COST_S)) || is_kept ||
        kernel > faults * MAX_FAULT_S || other_work > kernel / 2 ||
        analysis->profile->nodes.items[analysis->node].has_inner_loop) {
        return;
    }
    const struct stacks *stacks = &analysis->profile->sampled.stacks;
    finding.diagnosis = "large_temporaries";
    finding.cause = CAUSE_COMPUTED;
    finding.culprit = find_heaviest(analysis, (struct sample_filter){use, analysis->node, NULL});
    cite_rate(&finding, "kernel_s");
    cite_rate(&finding, "minor_faults");
    say_share(&finding, "Page faults take ");
    say(&finding, ", at ");
    add_quantity(&finding.text,
                 round(faults * analysis->loop->total_s / (double)analysis->loop->step_count));
    say(&finding, " a step");
    say_frame(&finding, ", while most of the time is in ");
    say(&finding,
        ". Large temporaries are allocated, cleared by the kernel and given back in every step");
    /* A model's layers allocate their own results, so the user cannot reuse those. */
    if (!fact_text(analysis, "model.dtype") ||
        (finding.culprit.callee &&
         symbol_of(stacks, finding.culprit.callee)->kind != SYMBOL_PYTHON)) {
        advise_at(&finding, finding.culprit.frame,
                  "reuse one buffer, with out= or in-place operations");
    }
    buffer_printf(&finding.advice,
                  "%s malloc keep that memory, with MALLOC_MMAP_MAX_=0 and "
                  "MALLOC_TRIM_THRESHOLD_=4000000000.",
                  finding.advice.length > 0 ? " Or have" : "Have");
    add_finding(&finding, NULL);
}

const struct rule page_faults_rule = {"page_faults", LAYER_STEADY, .find = find,
                                      .costs_only_the_host = true};

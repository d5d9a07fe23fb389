/* The GPU spends much of its time copying memory. */
#include "analysis/gpu_scope.h"
#include "analysis/rule.h"
#include "analysis/wording.h"
#include "model/gpu.h"

static const double MIN_SHARE = 0.2;

static double own_copies(const struct gpu_scope *scope, uint32_t node) {
    return scope->own[node].copy_s;
}

/* Returns the direction and the kind of memory of the copies that take the longest. */
static unsigned heaviest_flags(const struct gpu_scope *scope) {
    enum { MEMORY_KINDS = 3 };
    const struct profile *profile = scope->analysis->profile;
    double seconds[GPU_DIRECTION_MASK + 1][MEMORY_KINDS] = {0};
    double longest_s = 0;
    unsigned heaviest = 0;
    ARRAY_EACH (sum, profile->gpu.sums.rows) {
        size_t memory = sum->flags & GPU_PAGEABLE ? 1 : sum->flags & GPU_PINNED ? 2 : 0;
        double *own_s = &seconds[sum->flags & GPU_DIRECTION_MASK][memory];
        bool counts = sum->kind == GPU_COPY && is_in_scope(scope, sum->key.section);
        *own_s += counts ? gpu_figure(profile, sum, FIGURE_NS) : 0;
        heaviest = *own_s > longest_s ? sum->flags : heaviest;
        longest_s = fmax(longest_s, *own_s);
    }
    return heaviest;
}

static const char *advice_for(unsigned flags) {
    switch (flags & GPU_DIRECTION_MASK) {
    case COPY_TO_DEVICE:
        return flags & GPU_PAGEABLE
                   ? "Pin what is copied, as with DataLoader(pin_memory=True), and pass "
                     "non_blocking=True to .to()."
                   : "Copy the next batch on a stream of its own while this one is computed, or "
                     "copy a smaller dtype and convert it on the GPU.";
    case COPY_TO_HOST:
        return flags & GPU_PAGEABLE ? "Keep results on the GPU and read less of them, or copy them "
                                      "into a pinned tensor with non_blocking=True."
                                    : "Keep results on the GPU and read less of them, or copy them "
                                      "on a stream of their own.";
    case COPY_ON_DEVICE:
        return "Look there for clone() and copy_() of large tensors, and use views or work in "
               "place.";
    case COPY_BETWEEN_DEVICES:
        return "Keep each tensor on the GPU that uses it. DistributedDataParallel does, and "
               "DataParallel does not.";
    default:
        return NULL;
    }
}

static void say_kind(struct finding *finding, unsigned flags) {
    static const char *const directions[GPU_DIRECTION_MASK + 1] = {
        [COPY_TO_DEVICE] = " from the host",
        [COPY_TO_HOST] = " to the host",
        [COPY_ON_DEVICE] = " within itself",
        [COPY_BETWEEN_DEVICES] = " to or from other GPUs"};
    const char *direction = directions[flags & GPU_DIRECTION_MASK];
    say(finding, "The GPU copies memory");
    say(finding, direction ? direction : "");
    say(finding, flags & GPU_PAGEABLE ? ", where it is pageable,"
                 : flags & GPU_PINNED ? ", where it is pinned,"
                                      : "");
}

static void find(const struct analysis *analysis) {
    struct gpu_scope scope;
    if (!gpu_scope_of(analysis, &scope)) {
        return;
    }
    /* A copy that runs beside kernels costs nothing. The copies must also take at least half as
     * long as the kernels. */
    const struct gpu_totals *totals = scope.totals;
    double copy_s = fmin(totals->copy_s, totals->busy_s - totals->kernel_s) / devices_of(&scope);
    if (copy_s >= MIN_SHARE * scope.seconds && totals->copy_s >= totals->kernel_s / 2) {
        struct finding finding =
            gpu_finding(&scope, highest_section(&scope, own_copies, NO_NODE), copy_s);
        unsigned flags = heaviest_flags(&scope);
        say_kind(&finding, flags);
        say_each_step(&finding, " for ", finding.place.seconds);
        say_share(&finding, ": ");
        say(&finding, finding.place.node ? ". The largest part is launched" : "");
        say_place(&finding);
        say_function(&finding, ", in ");
        add_finding(&finding, advice_for(flags));
    }
}

/* If the copies and a wait together take more than all of the time, the wait is for them. */
static bool explains(const struct profile *profile, const struct finding *own,
                     const struct finding *other) {
    (void)profile;
    return other->rule == &gpu_wait_rule && own->share + other->share > 1;
}

const struct rule copy_bound_rule = {"copy_bound", LAYER_STEADY, find, explains,
                                     .needs_no_loop = true};

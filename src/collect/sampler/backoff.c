/* A job may have hundreds of idle threads, and reading each in every round would take most of a
 * core. So an idle thread is read once per interval, at a random moment, and that sample stands for
 * the whole interval. The interval is chosen before it begins, so the samples are not biased.
 *
 * But a thread that wakes is seen late: by about two seconds if 200 are idle. */
#include "collect/sampler/state.h"

enum {
    WAITS_BEFORE_BACKOFF = 10,
    MIN_IDLE_THREADS = 32, /* idle threads in the whole job */
};

bool thread_is_due(const struct sampler *sampler, struct thread *thread, uint64_t *ns) {
    struct backoff *backoff = &thread->backoff;
    if (sampler->now < backoff->due) {
        return false;
    }
    *ns = backoff->ns > 0 ? backoff->ns : *ns;
    return true;
}

void thread_end_backoff(struct sampler *sampler, struct thread *thread) {
    sampler->idle_threads -= thread->backoff.waits == WAITS_BEFORE_BACKOFF;
    thread->backoff = (struct backoff){.due = thread->backoff.end};
}

void thread_back_off(struct sampler *sampler, struct thread *thread, uint64_t ns) {
    struct backoff *backoff = &thread->backoff;
    sampler->idle_threads += backoff->waits + 1 == WAITS_BEFORE_BACKOFF;
    backoff->waits = MIN_OF(backoff->waits + 1, WAITS_BEFORE_BACKOFF);
    if (backoff->waits < WAITS_BEFORE_BACKOFF || sampler->idle_threads < MIN_IDLE_THREADS) {
        *backoff = (struct backoff){.waits = backoff->waits, .due = backoff->end};
        return;
    }
    uint64_t period = sampler->options.period_ns;
    /* The interval doubles until about one idle thread is read per round. It must not grow faster,
     * since readers treat a thread as ended once its last sample is three times as old as its
     * weight. */
    backoff->ns = MIN_OF(2 * ns, sampler->idle_threads * period);
    uint64_t start = backoff->end + 2 * period > sampler->now ? backoff->end : sampler->now;
    backoff->end = start + backoff->ns;
    backoff->due = start + (uint64_t)((double)backoff->ns * erand48(sampler->random));
}

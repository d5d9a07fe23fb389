/* The clock: the CPU's counter where it is steady, and otherwise the system's monotonic clock.
 *
 * Ownership: each thread keeps its own tick_rate, so converting ticks shares nothing.
 * Threading: call ticks_init once, first; the rest is safe from any thread. Failure: none.
 */
#pragma once

#include <stdint.h>

#include "base/compiler.h"

enum { NS_PER_MS = 1000000, NS_PER_S = 1000000000, TICK_SCALE_BITS = 32 };

enum tick_source { TICKS_MONOTONIC, TICKS_COUNTER, TICKS_TEST };

/* Start with all zero. The rate is then measured on first use. */
struct tick_rate {
    uint64_t scale; /* ns per tick, in fixed point */
    uint64_t valid_until;
};

static const struct tick_rate TICKS_OF_A_NANOSECOND = {.scale = 1ULL << TICK_SCALE_BITS};

extern HIDDEN _Atomic(enum tick_source) tick_source;

void ticks_init(void);

/* Switches to a test clock that only this function advances, at one tick a nanosecond. After the
 * first call, zero every tick_rate so that it is measured again. */
void ticks_advance_test_clock(uint64_t ns);

/* Returns nanoseconds on the monotonic clock, or on the test clock. */
uint64_t ticks_reference_ns(void);

void tick_rate_measure(struct tick_rate *rate);

ALWAYS_INLINE uint64_t ticks_read_counter(void) {
#if defined(__x86_64__)
    return __builtin_ia32_rdtsc();
#elif defined(__aarch64__)
    uint64_t value;
    __asm__ volatile("mrs %0, cntvct_el0" : "=r"(value));
    return value;
#else
    return ticks_reference_ns();
#endif
}

ALWAYS_INLINE uint64_t ticks_now(void) {
    return LIKELY(LOAD(tick_source) == TICKS_COUNTER) ? ticks_read_counter() : ticks_reference_ns();
}

/* The span must end before the rate's `valid_until`. */
ALWAYS_INLINE uint64_t ticks_to_ns(const struct tick_rate *rate, uint64_t ticks) {
    return (uint64_t)(((uint128)ticks * rate->scale) >> TICK_SCALE_BITS);
}

static inline uint64_t ticks_from_ns(const struct tick_rate *rate, uint64_t ns) {
    return (uint64_t)(((uint128)ns << TICK_SCALE_BITS) / MAX_OF(rate->scale, 1));
}

/* Returns 0 if the counter went backwards, as it may across a suspend. */
ALWAYS_INLINE uint64_t ticks_span_ns(struct tick_rate *rate, uint64_t start, uint64_t end) {
    if (UNLIKELY(end >= rate->valid_until)) {
        tick_rate_measure(rate);
    }
    return ticks_to_ns(rate, end > start ? end - start : 0);
}

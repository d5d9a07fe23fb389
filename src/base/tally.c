#include "base/tally.h"

bool tally_is_empty(const struct tally *tally) {
    return tally->samples == 0 && tally->folded == 0 && tally->extra == 0 && tally->open == 0;
}

bool tally_add_sample(struct tally *tally, uint64_t ns, int64_t step) {
    struct tally one = {.samples = 1,
                        .sum = ns,
                        .squares = (uint128)ns * ns,
                        .min = ns,
                        .max = ns,
                        .min_step = step,
                        .max_step = step};
    return histogram_add(&tally->histogram, histogram_bucket(ns), 1) && tally_merge(tally, &one);
}

bool tally_merge(struct tally *into, const struct tally *from) {
    if (!histogram_merge(&into->histogram, &from->histogram)) {
        return false;
    }
    if (from->samples > 0 && (into->samples == 0 || from->min < into->min)) {
        into->min = from->min;
        into->min_step = from->min_step;
    }
    if (from->samples > 0 && (into->samples == 0 || from->max > into->max)) {
        into->max = from->max;
        into->max_step = from->max_step;
    }
    if (from->last_at > into->last_at) {
        into->last = from->last;
        into->last_at = from->last_at;
    }
    if (from->first_at && (!into->first_at || from->first_at < into->first_at)) {
        into->first_at = from->first_at;
    }
    into->samples += from->samples;
    into->folded += from->folded;
    into->sum += from->sum;
    into->squares += from->squares;
    into->extra = (int64_t)((uint64_t)into->extra + (uint64_t)from->extra);
    into->open += from->open;
    into->stepped += from->stepped;
    into->between += from->between;
    into->items += from->items;
    into->sized_steps += from->sized_steps;
    return true;
}

/* This uses integers where it can, since rounding would swamp a steady section's variance. */
static double deviation_ns(const struct tally *tally) {
    if (tally->samples < 2) {
        return NAN;
    }
    uint128 sum_squared = (uint128)tally->sum * tally->sum;
    uint128 whole = sum_squared / tally->samples;
    double fraction = (double)(sum_squared % tally->samples) / (double)tally->samples;
    double spread = tally->squares > whole ? (double)(tally->squares - whole) - fraction : 0;
    return sqrt(spread / (double)(tally->samples - 1));
}

static double percentile_ns(const struct tally *tally, unsigned percent) {
    if (tally->histogram.total < tally->samples) {
        return NAN; /* the arena had no room for some of the buckets */
    }
    if ((uint128)(tally->samples - 1) * 100 < (uint128)tally->samples * percent) {
        return (double)tally->max; /* this percentile is the maximum, which is exact */
    }
    double estimate = histogram_percentile(&tally->histogram, percent);
    return fmin(fmax(estimate, (double)tally->min), (double)tally->max);
}

struct distribution tally_distribution(const struct tally *tally) {
    if (tally->samples == 0) {
        return (struct distribution){NAN, NAN, NAN, NAN, NAN, NAN, NO_STEP, NO_STEP};
    }
    return (struct distribution){
        .mean_s = seconds_of((double)tally->sum / (double)tally->samples),
        .std_s = seconds_of(deviation_ns(tally)),
        .min_s = seconds_of((double)tally->min),
        .max_s = seconds_of((double)tally->max),
        .p50_s = seconds_of(percentile_ns(tally, 50)),
        .p99_s = seconds_of(percentile_ns(tally, 99)),
        .min_step = tally->min_step,
        .max_step = tally->max_step,
    };
}

void tally_free(struct tally *tally) { histogram_free(&tally->histogram); }

void counter_merge(struct counter_tally *into, const struct counter_tally *from) {
    if (from->count > 0) {
        into->min = into->count > 0 ? fmin(into->min, from->min) : from->min;
        into->max = into->count > 0 ? fmax(into->max, from->max) : from->max;
        into->sum += from->sum;
        into->count += from->count;
    }
    if (from->last_at > into->last_at) {
        into->last = from->last;
        into->last_at = from->last_at;
    }
}

#include "job/probe/rows.h"

static void note_extremes(struct arena_row *row, uint64_t ns, const int64_t *step) {
    bool is_min = LOAD(row->samples) == 0 || ns < LOAD(row->min);
    bool is_max = LOAD(row->samples) == 0 || ns > LOAD(row->max);
    if (UNLIKELY(is_min)) {
        STORE(row->min, ns);
        STORE(row->min_step, step ? *step : LOAD(arena_header()->step));
    }
    if (UNLIKELY(is_max)) {
        STORE(row->max, ns);
        STORE(row->max_step, step ? *step : LOAD(arena_header()->step));
    }
}

static NOINLINE _Atomic uint64_t *bucket_in_new_octave(struct arena_row *row) {
    const struct arena_octave *octave = arena_allocate(sizeof *octave);
    if (octave) {
        PUBLISH(row->octaves[histogram_bucket(LOAD(row->newest)) / OCTAVE_BUCKETS],
                arena_ref_of(octave));
    }
    return row_newest_bucket(row);
}

void row_add_sample(struct arena_row *row, uint64_t ns, const int64_t *step) {
    if (LIKELY(LOAD(row->samples) > 0)) {
        _Atomic uint64_t *bucket = row_newest_bucket(row);
        if (LIKELY(bucket) || (bucket = bucket_in_new_octave(row))) {
            BUMP(*bucket, 1);
        }
    }
    note_extremes(row, ns, step);
    row_add_to_sums(row, ns);
}

static void clear_octave(struct arena_octave *octave) {
    for (size_t i = 0; i < OCTAVE_BUCKETS; i++) {
        STORE(octave->counts[i], 0);
    }
}

void row_clear(struct arena_row *row) {
    _Atomic uint64_t *const fields[] = {
        &row->samples,      &row->sum,     &row->squares_low, &row->open,    &row->last,
        &row->squares_high, &row->last_at, &row->stepped,     &row->folded,  &row->between,
        &row->slow_floor,   &row->items,   &row->sized_steps, &row->first_at};
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        STORE(*fields[i], 0);
    }
    STORE(row->extra, 0);
    STORE(row->min, UINT64_MAX); /* sends the next call down the slow path */
    for (size_t i = 0; i < HISTOGRAM_OCTAVES; i++) {
        if (LOAD(row->octaves[i])) {
            clear_octave(arena_at(LOAD(row->octaves[i])));
        }
    }
    for (size_t i = 0; i < SLOW_STEPS_KEPT && LOAD(row->slow_steps[i]); i++) {
        STORE(((struct arena_slow_step *)arena_at(LOAD(row->slow_steps[i])))->ns, 0);
    }
}

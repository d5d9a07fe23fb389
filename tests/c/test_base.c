/* The clock, the histogram and text. */
#include <string.h>
#include <time.h>

#include "base/histogram.h"
#include "base/ticks.h"
#include "base/unicode.h"
#include "support.h"

static void every_bucket_is_within_two_percent(void **state) {
    for (uint64_t value = 1; value < UINT64_MAX / 2; value += 1 + value / 97) {
        struct histogram histogram = {0};
        assert_true(histogram_add(&histogram, histogram_bucket(value), 1));
        assert_near(histogram_percentile(&histogram, 50), (double)value, 0.016 * (double)value);
        histogram_free(&histogram);
    }
    assert_int_equal(histogram_bucket(UINT64_MAX), HISTOGRAM_BUCKETS - 1);
}

static void merged_histograms_keep_their_order(void **state) {
    struct histogram low = {0};
    struct histogram both = {0};
    histogram_add(&both, histogram_bucket(1 << 20), 1);
    histogram_add(&both, histogram_bucket(7), 1);
    histogram_add(&low, histogram_bucket(20), 97);
    histogram_add(&low, histogram_bucket(50), 1);
    assert_true(histogram_merge(&both, &low));
    assert_near(histogram_percentile(&both, 1), 7, 0);
    assert_near(histogram_percentile(&both, 98), 20, 0);
    assert_near(histogram_percentile(&both, 99), 50, 0);
    histogram_free(&low);
    histogram_free(&both);
}

static void check_a_sleep(void) {
    uint64_t before = ticks_reference_ns();
    LAP_BEGIN("sleep");
    nanosleep(&(struct timespec){.tv_nsec = 30000000}, NULL);
    LAP_END();
    double around_s = (double)(ticks_reference_ns() - before) / NS_PER_S;
    assert_true(figure("sleep", LAP_TOTAL_S) >= 0.03 * 0.999);
    assert_true(figure("sleep", LAP_TOTAL_S) <= around_s * 1.001);
}

static void the_chosen_clock_is_true(void **state) { check_a_sleep(); }

static void the_fallback_clock_is_true(void **state) {
    STORE(tick_source, TICKS_MONOTONIC);
    lap_reset();
    check_a_sleep();
}

static void bad_utf8_is_spelled_out(void **state) {
    static const char text[] = "é\xc0\x80|\xed\xa0\x80|\xf4\x90\x80\x80|\xc2\x9b|\xe6\xbc";
    struct buffer out = {0};
    unicode_add_printable(&out, text, strlen(text));
    assert_string_equal(out.bytes,
                        "é\\xc0\\x80|\\xed\\xa0\\x80|\\xf4\\x90\\x80\\x80|\\u009b|\\xe6\\xbc");
    buffer_truncate(&out, 0);
    unicode_add_fitted(&out, "漢字漢字", 6);
    assert_string_equal(out.bytes, "漢字…");
    buffer_truncate(&out, 0);
    unicode_add_fitted(&out, "(a.py:123)", 9);
    assert_string_equal(out.bytes, "(a.py:…");
    buffer_free(&out);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_bucket_is_within_two_percent),
        cmocka_unit_test(merged_histograms_keep_their_order),
        cmocka_unit_test(the_chosen_clock_is_true),
        cmocka_unit_test(the_fallback_clock_is_true),
        cmocka_unit_test(bad_utf8_is_spelled_out),
    };
    return run_each_alone(tests, COUNT_OF(tests));
}

/* The time in which the thread that takes the steps met denormal numbers. Only that thread can see
 * the processor's flag, so the job counts this itself.
 *
 * On x86-64 it reads and clears the flag between steps. Neither <fenv.h> nor NumPy shows that
 * flag, so the job cannot notice through them. */
#include "collect/signals/signals.h"

static bool read_denormal_time(const struct signal_source *source, uint64_t *value) {
    *value = source->denormal_ns;
    return *value > 0;
}

const struct signal denormal_signal = {{"denormal_s", IN_NS, COMBINE_SUM, OWNER_PROCESS},
                                       .read = read_denormal_time};

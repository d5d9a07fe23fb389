/* The unit of MuJoCo's timers. They count whatever its global clock, mjcb_time, returns: the job or
 * the viewer may set any clock at any time, and older versions of MuJoCo have none.
 *
 * A compiled clock's unit is measured once, in 0.2 ms. If the clock is a Python function, which is
 * never called from here, or is too coarse, the phases are shares of the time that the call took.
 * If there is no clock, as by default up to MuJoCo 3.2, one is lent for the call, and data.timer
 * stays as it would be.
 *
 * Ownership: nothing is allocated. Threading: needs the GIL. Failure: none.
 */
#pragma once

#include "job/cpython/extension.h"

typedef double (*engine_clock)(void);

struct engine_timing {
    engine_clock clock;
    double unit_s; /* 0 if it must be worked out from the length of the call */
    bool is_lent;  /* the job has no clock, so the call must leave its timers as they were */
    bool was_lent; /* an enclosing call had already lent the clock */
    uint64_t began_ns;
};

/* `variable` is mjcb_time. Calling `runs_python` tells whether that clock is Python code. */
void engine_clock_learn(engine_clock *variable, PyObject *runs_python);

/* Call it right before calling MuJoCo. */
struct engine_timing engine_timing_begin(void);

/* Call it right afterwards, with how far MuJoCo's timer for the whole call advanced. Returns the
 * seconds in one unit, or 0 if the timers are of no use. */
double engine_timing_end(const struct engine_timing *timing, double counted);

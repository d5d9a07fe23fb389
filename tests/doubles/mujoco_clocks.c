/* Compiled clocks for MuJoCo's timers, such as its viewer sets. */
#include <time.h>

double seconds(void);
double milliseconds(void);
double cycles(void);
double whole_milliseconds(void);

double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

double milliseconds(void) { return seconds() * 1e3; }

double cycles(void) { return seconds() * 2.4e9; }

double whole_milliseconds(void) { return (double)(long long)milliseconds(); }

// Stands for a user's extension, loaded with ctypes.
#include <laptime.h>
#include <stdexcept>

extern "C" void solve(void (*callback)()) {
    LAP_SCOPE("solve");
    try {
        LAP_SCOPE("throws");
        throw std::runtime_error("expected");
    } catch (const std::runtime_error &) {
    }
    if (callback) {
        callback();
    }
}

extern "C" void in_a_pair(void (*callback)()) {
    LAP_BEGIN("pair");
    callback();
    LAP_END();
}

/* Turns another profiler's file, or a folder of traces, into a recording.
 *
 * Text may be in UTF-16, and may have CRLF, blank lines or a byte-order mark. A pstats file, an
 * unpacked pprof file and one JSON value, apart from the long arrays, may each have 256 MB.
 * Nsight Systems' SQLite needs the Python beside the `laptime` executable.
 *
 * Ownership: the descriptor stays the caller's. Threading: safe from any thread.
 * Failure: IMPORT_FAILED, with the path and the cause in `error`.
 */
#pragma once

#include "base/buffer.h"

enum import_result {
    IMPORT_DONE,
    IMPORT_FAILED,
    /* Nothing was written. The package's _nsight.py reads these, since Python comes with SQLite. */
    IMPORT_IS_NSIGHT,
};

/* `show_progress` may be NULL. */
enum import_result import_recording(const char *path, int descriptor,
                                    void (*show_progress)(double fraction), struct buffer *error);

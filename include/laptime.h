/* laptime: time the steps of a loop and the sections inside them. C11 and C++; link with
 * -llaptime. Compile with -DLAP_DISABLE and every call goes away, the library included.
 * Arguments with side effects are still evaluated.
 *
 * Ownership: names are copied. The only thing to free is a lap_stats.
 * Threading: call anything from any thread, but not from a signal handler. Each thread has its own
 *   stack of open sections. A forked child starts with empty totals.
 * Failure: timing calls never fail: on misuse or lack of memory they warn once on stderr and the
 *   program goes on. They leave errno alone. The others return a lap_error.
 */
#ifndef LAPTIME_H
#define LAPTIME_H

#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#define LAP_VERSION "0.1.0"

#ifdef __cplusplus
extern "C" {
#endif

#define LAP_ERROR_LIST_(X)                                                                         \
    X(LAP_OK, "success")                                                                           \
    X(LAP_ERROR_ARGUMENT, "invalid argument")                                                      \
    X(LAP_ERROR_MEMORY, "out of memory")                                                           \
    X(LAP_ERROR_WRITE, "could not write to the stream")                                            \
    X(LAP_ERROR_NOT_FOUND, "no such section")                                                      \
    X(LAP_ERROR_DISABLED, "laptime was compiled out with LAP_DISABLE")                             \
    X(LAP_ERROR_EXISTS, "the directory holds another run")                                         \
    X(LAP_ERROR_BUSY, "a recording is already running")                                            \
    X(LAP_ERROR_RECORDER, "the recorder could not start, or ended early")

#define LAP_ERROR_CODE_(code, message) code,
typedef enum lap_error { LAP_ERROR_LIST_(LAP_ERROR_CODE_) } lap_error;

/* What lap_stats_get can read. The meanings are those of the JSON keys with the same names. */
typedef enum lap_field {
    LAP_CALLS,
    LAP_TOTAL_S,
    LAP_SELF_S,
    LAP_LAST_S,
    LAP_MEAN_S,
    LAP_STD_S,
    LAP_MIN_S,
    LAP_MIN_STEP,
    LAP_MAX_S,
    LAP_MAX_STEP,
    LAP_P50_S,
    LAP_P99_S
} lap_field;

typedef struct lap_name lap_name;
typedef struct lap_stats lap_stats;

#if !defined(_WIN32)
#define LAP_EXPORT_ __attribute__((visibility("default")))
#elif defined(LAP_BUILDING_DLL_)
#define LAP_EXPORT_ __declspec(dllexport)
#else
#define LAP_EXPORT_
#endif

#ifndef LAP_DISABLE
#define LAP_FUNCTION_(declaration, when_disabled) LAP_EXPORT_ declaration;
#else
#define LAP_FUNCTION_(declaration, when_disabled)                                                  \
    static inline declaration { when_disabled; }
#ifdef __GNUC__
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wunused-parameter"
#endif
#endif

/* clang-format off */

/* Starts one step of the loop `name`. Steps count from 0 and go on counting when it runs again. */
LAP_FUNCTION_(void lap_step_begin(const char *name), return)

/* Like lap_step_begin. `start` numbers the loop's first step, for a resumed job. `dt_s` is the
 * simulated time of one step, or 0. */
LAP_FUNCTION_(void lap_step_begin_with(const char *name, int64_t start, double dt_s), return)

/* Ends this thread's innermost step, and any section still open inside it. */
LAP_FUNCTION_(void lap_step_end(void), return)

/* Starts a section named at run time. For a literal, LAP_BEGIN is faster. */
LAP_FUNCTION_(void lap_begin(const char *name), return)

/* Ends the innermost section that lap_begin or LAP_BEGIN started. */
LAP_FUNCTION_(void lap_end(void), return)

/* Adds a duration measured elsewhere, as a child of the open section. */
LAP_FUNCTION_(void lap_add(const char *name, double seconds), return)

/* Like lap_add, for a path of `count` names: {"solve", "factor"} is a part of "solve". */
LAP_FUNCTION_(void lap_add_path(const char *const *names, size_t count, double seconds), return)

/* Attaches a number to the current step. */
LAP_FUNCTION_(void lap_counter(const char *name, double value), return)

/* Forgets the totals so far. Open sections count from now; step numbers carry on. */
LAP_FUNCTION_(void lap_reset(void), return)

/* A section is timed if laptime was enabled when it began. LAPTIME=0 overrides lap_enable. */
LAP_FUNCTION_(void lap_enable(void), return)
LAP_FUNCTION_(void lap_disable(void), return)

/* Writes the summary. It is also printed to stderr at exit, unless nothing was timed since the
 * last lap_report, or LAPTIME_REPORT_AT_EXIT=0. No signal handler is installed, so a program that
 * dies of a signal prints none. */
LAP_FUNCTION_(lap_error lap_report(FILE *stream), return LAP_OK)

/* Writes the totals as one JSON document. */
LAP_FUNCTION_(lap_error lap_report_json(FILE *stream), return LAP_OK)

/* Copies the totals so far into *stats, which is NULL after a failure. The copy never changes, so
 * threads may share it. */
LAP_FUNCTION_(lap_error lap_stats_take(lap_stats **stats),
              if (stats) { *stats = NULL; } return LAP_ERROR_DISABLED)

/* Reads one figure of the section at `path`, such as "sim/solve": the main thread's if it has that
 * section, else that of the other threads together. An unknown figure is NaN. */
LAP_FUNCTION_(lap_error lap_stats_get(const lap_stats *stats, const char *path, lap_field field,
                                      double *value),
              return LAP_ERROR_DISABLED)

/* Frees the copy. Does nothing if `stats` is NULL. */
LAP_FUNCTION_(void lap_stats_free(lap_stats *stats), return)

/* Starts a recorder, which writes this process and its later children to the directory `path`, or
 * with NULL to a new one under laptime-runs. `options` is NULL, or a NULL-terminated list of
 * `laptime run` arguments, such as {"--max-size", "16MB", NULL}. The cause of a failure is also
 * printed to stderr. It sets an environment variable, so it must not race with getenv. It needs
 * Linux: elsewhere it returns LAP_ERROR_RECORDER. */
LAP_FUNCTION_(lap_error lap_record_start(const char *path, const char *const *options),
              return LAP_OK)

/* Ends that recording, and waits until it is written. It also ends at exit. */
LAP_FUNCTION_(lap_error lap_record_stop(void), return LAP_OK)

/* Returns a static string that describes the error. */
LAP_FUNCTION_(const char *lap_error_message(lap_error error), return "laptime is compiled out")

/* For the macros below. `site` caches the name at one place in the source. */
LAP_FUNCTION_(void lap_site_begin(const lap_name **site, const char *name), return)
LAP_FUNCTION_(const lap_name *lap_scope_begin(const lap_name **site, const char *name), return NULL)
LAP_FUNCTION_(void lap_scope_end(const lap_name *const *scope), return)

/* clang-format on */

/* LAP_SCOPE("name") times the rest of its block, on every path out. LAP_BEGIN("name") times up to
 * the matching LAP_END(). Both take a string literal. */
#ifndef LAP_DISABLE
#define LAP_JOIN_(a, b) a##b
#if defined(_MSC_VER) && defined(__cplusplus)
/* Microsoft's compiler has no cleanup attribute, so there LAP_SCOPE needs C++. */
struct lap_scope_guard_ {
    const lap_name *scope;
    ~lap_scope_guard_() { lap_scope_end(&scope); }
};
#define LAP_SCOPE_NUMBERED_(name, n)                                                               \
    static const lap_name *LAP_JOIN_(lap_site_, n);                                                \
    const lap_scope_guard_ LAP_JOIN_(lap_scope_,                                                   \
                                     n) = {lap_scope_begin(&LAP_JOIN_(lap_site_, n), "" name)}
#else
#define LAP_SCOPE_NUMBERED_(name, n)                                                               \
    static const lap_name *LAP_JOIN_(lap_site_, n);                                                \
    const lap_name *const LAP_JOIN_(lap_scope_, n)                                                 \
        __attribute__((cleanup(lap_scope_end), unused)) =                                          \
            lap_scope_begin(&LAP_JOIN_(lap_site_, n), "" name)
#endif
#define LAP_SCOPE(name) LAP_SCOPE_NUMBERED_(name, __COUNTER__)
#define LAP_BEGIN(name)                                                                            \
    do {                                                                                           \
        static const lap_name *lap_site_;                                                          \
        lap_site_begin(&lap_site_, "" name);                                                       \
    } while (0)
#define LAP_END() lap_end()
#else
#ifdef __GNUC__
#pragma GCC diagnostic pop
#endif
#define LAP_SCOPE(name) ((void)sizeof("" name))
#define LAP_BEGIN(name) ((void)sizeof("" name))
#define LAP_END() ((void)0)
#endif

#ifdef __cplusplus
}
#endif

#endif

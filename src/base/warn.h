/* Messages on stderr that cannot hurt the job: no stdio lock, no SIGPIPE, errno kept.
 *
 * Ownership: nothing is kept. Threading: safe from any thread. Failure: ignored.
 */
#ifndef LAPTIME_BASE_WARN_H
#define LAPTIME_BASE_WARN_H

#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

#include "base/compiler.h"

/* Prints "laptime: " and the message as one printable line. */
void warn_user(const char *format, ...) PRINTF_LIKE(1, 2);
void warn_with(const char *format, va_list arguments) PRINTF_LIKE(1, 0);

/* The same, unless *warned is already set. */
void warn_once(atomic_bool *warned, const char *format, ...) PRINTF_LIKE(2, 3);

void write_to_stderr(const char *bytes, size_t length);

#endif

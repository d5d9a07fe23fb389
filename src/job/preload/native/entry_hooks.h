/* Calls a handler at the start of a function, by replacing its first instructions with a jump. The
 * function then runs with every register as it was, and returns straight to its caller, so
 * exceptions and stack samples see nothing of it. Only x86-64 is supported.
 *
 * A function cannot be used if it is shorter than the jump's five bytes, or starts with a loop.
 *
 * Ownership: a hook stays for good. Threading: no thread may be running the function meanwhile.
 * Failure: the function is left as it is, and the reason is returned.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Gets the place on the stack that holds the function's return address. */
typedef void entry_handler(const uintptr_t *return_slot);

/* Returns NULL on success. */
const char *hook_entry(uint8_t *function, size_t size, entry_handler *handler);

/* Returns code that calls the handler and then jumps to the function, or NULL. */
void *make_prefix(void *function, entry_handler *handler);

/* Puts the sampling of allocations between the loaded libraries and malloc, and takes it out again.
 *
 * That covers malloc's relatives too, and writable mappings that are anonymous or shared. The
 * calls of a library that is loaded later are seen from about 10 ms after that.
 *
 * Ownership: static. Threading: one thread at a time, and never within an allocator.
 * Failure: as in base/rebind.h.
 */
#pragma once

#include "base/rebind.h"

bool rebind_allocators(enum rebind_mode mode);

/* Returns the bytes that glibc's malloc holds but has not handed out, or 0 if that is unknown. */
uint64_t free_heap_bytes(void);

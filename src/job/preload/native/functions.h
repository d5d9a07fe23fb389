/* Finds the loaded functions that a name means: a symbol, or the end of a demangled name.
 *
 * Parameters and template arguments are ignored, and Fortran's names may be in any letter case.
 *
 * Ownership: release the result with functions_free. Threading: it takes the loader's lock.
 * Failure: a library that cannot be read has none.
 */
#pragma once

#include <stdint.h>

#include "base/buffer.h"

enum { MAX_COPIES = 64 };

/* Overloads, instances of a template and a compiler's clones are copies of one function. */
struct functions {
    struct buffer name;
    struct buffer others; /* the other functions that it could mean, if it is ambiguous */
    bool is_exact;
    size_t count;
    struct copy {
        uint8_t *code;
        size_t size;
    } copies[MAX_COPIES];
};

/* Searches the libraries from that place in the loader's list on, and moves the place to its end.
 * In a Python, an installed package's function needs its whole name. */
void find_functions(struct functions *found, const char *wanted, size_t *place, bool is_python);

void functions_free(struct functions *found);

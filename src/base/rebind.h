/* Redirects the calls that loaded libraries make to a function of another library, by changing
 * their entries for it in the global offset table.
 *
 * Ownership: nothing is kept. Threading: other threads may run, and load libraries, meanwhile. It
 *   takes the loader's locks, so it must not be called from a signal handler or an allocator.
 * Failure: an entry that cannot be changed stays as it is.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct rebinding {
    const char *name;
    /* Only entries that hold `from` are changed, so a library that is bound to another function of
     * that name keeps it. NULL matches none. */
    void *from;
    void *to;
    const void *spared[2]; /* the libraries that hold these addresses are left alone */
};

enum rebind_mode {
    REBIND_RESOLVED,
    REBIND_ALL, /* also the entries, by name, that the loader would fill at their first use */
    REBIND_BACK,
};

/* Returns the function that calls by that name end in, or NULL. */
void *find_definition(const char *name);

/* Returns false if it gave way to a library that was being loaded, and must be called again. */
bool rebind(const struct rebinding *list, size_t count, enum rebind_mode mode);

/* How far rebind_new has come. All zero is the start. */
struct rebind_progress {
    size_t libraries;
    uint64_t unloads;
};

/* As rebind with REBIND_ALL, for the libraries that were loaded since the last call. */
bool rebind_new(const struct rebinding *list, size_t count, struct rebind_progress *progress);

/* Grows with each library that is loaded. */
uint64_t count_loads(void);

bool has_loaded(const char *part_of_path);

/* Finds the CPython in a process, and reads its threads, their names, and strings.
 *
 * It may be static or shared, in a venv or in conda, and need not have laptime installed. A
 * preview of a version is not sampled. On 3.10, methods have no class in their names.
 *
 * Ownership: a struct python points to one of the sampler's images. Threading: no state.
 * Failure: the process's memory is not trusted, so every walk is bounded and may return false.
 */
#pragma once

#include "collect/sampler/images.h"
#include "collect/sampler/python_layout.h"

struct python {
    struct python_layout layout;
    const struct image *image;
    uint64_t runtime;
    uint64_t code_type;
    char version[16]; /* such as "3.11.7", or "3.10" */
};

enum python_search { PYTHON_ABSENT, PYTHON_UNREADABLE, PYTHON_UNSUPPORTED, PYTHON_FOUND };

/* If it returns PYTHON_UNSUPPORTED, it appends the reason to `why`. */
enum python_search python_find(struct python *python, const struct code_map *map,
                               struct reader reader, struct buffer *why);

struct python_thread {
    uint64_t address;
    uint64_t handle;
    uint32_t id; /* in the process's pid namespace; 0 or stale in some versions */
    uint64_t interpreter;
    uint64_t gil;
};

/* Returns false if the runtime cannot be read. */
bool python_each_thread(const struct python *python, struct reader reader,
                        void (*visit)(void *context, const struct python_thread *thread),
                        void *context);

/* python_objects.c. Appends a str as UTF-8, cut if it is very long. */
bool python_add_text(struct buffer *out, const struct python *python, struct reader reader,
                     uint64_t address);

/* Appends the name of the threading.Thread that is the frame's first argument. */
bool python_add_thread_name(struct buffer *out, const struct python *python, struct reader reader,
                            uint64_t frame);

/* Appends the text that an instance has in its own dictionary under that name. */
bool python_add_attribute(struct buffer *out, const struct python *python, struct reader reader,
                          uint64_t object, const char *name);

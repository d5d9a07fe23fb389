/* Names an OpenMP region after the function that it is written in.
 *
 * Ownership: names are interned. Threading: safe from any thread. It reads the program's symbols
 *   from its file, once for each region.
 * Failure: a region with no symbol is named by its library and address.
 */
#pragma once

#include "job/probe/names.h"

/* `body` is the function that the compiler has made of the region, `caller` is an address in the
 * one that forks, and `source` is libomp's ";file;function;line;column;;", or NULL. */
const lap_name *region_name(const void *body, const void *caller, const char *source);

/* Call it once a library has been unloaded, since another may now have its addresses. */
void region_names_forget(void);

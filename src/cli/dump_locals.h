/* Reads the local variables of live processes straight from their memory, so that they are never
 * in any file.
 *
 * Numbers, strings, lists and tuples are shown, and only the type of other objects.
 *
 * Ownership: release the list with locals_free. Threading: main thread.
 * Failure: false, with the cause in the recording's `error`, if no process could be read.
 */
#pragma once

#include "render/export/thread_dump.h"

/* A Python thread's stack is replaced by the one that its variables were read with. */
bool read_locals(local_list *locals, struct recording *recording, sample_list *threads);
void locals_free(local_list *locals);

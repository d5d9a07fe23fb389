/* Names the built-in or native function that a Python frame is in, by reading the callable or the
 * operands from the frame's value stack. It needs no native stack, and works in every sandbox.
 *
 * A call is not named if it is in an `except` block, or has called back into Python. Before
 * Python 3.13, some calls through a bound method or a partial are missed too.
 *
 * Ownership: what it learns stays in the code cache. Threading: one thread.
 * Failure: the objects may have been freed since, so whatever does not check out gets no name.
 */
#pragma once

#include "collect/sampler/python_code.h"

/* The frame must be a leaf that resolve_frame has accepted. `stack` reads it as it was at that
 * moment. With no `stack`, this gives the name that the same instruction had last time. */
struct native_call find_native_call(const struct code_reading *reading,
                                    const struct raw_frame *frame, const struct reader *stack);

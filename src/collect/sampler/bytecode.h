/* Works out from a function's bytecode what one instruction calls, and where on the frame's value
 * stack its operands lie. CPython does not store the stack's depth while a frame runs.
 *
 * Ownership: plain values. Threading: no state.
 * Failure: an instruction that cannot be reached, or bytes that make no sense, give no operation.
 */
#pragma once

#include "collect/sampler/python_layout.h"

struct operation {
    enum {
        NO_OPERATION,
        OPERATION_CALL,
        OPERATION_BINARY,
        OPERATION_INDEX,
        OPERATION_IN,
        OPERATION_ENTER,
        OPERATION_SPIN
    } kind;
    const char *method; /* such as "__add__"; NULL for a call */
    uint32_t first;     /* the depth of the callable, or of the first operand */
    uint32_t count;
    bool is_in_loop; /* in the body of a `for` */
};

/* `code` holds the instructions up to and including the one at `unit`, at two bytes each. */
struct operation operation_at(const uint8_t *code, uint32_t unit, uint32_t minor_version);

/* Whether the instruction lies in a loop that calls nothing and changes nothing, which can only be
 * waiting for another thread. `code` holds `units` instructions. */
bool is_in_spin(const uint8_t *code, uint32_t unit, uint32_t units, uint32_t minor_version);

/* Whether the instruction lies in a loop, or in a handler of exceptions, where that is not known.
 */
bool may_repeat(const uint8_t *code, uint32_t unit, uint32_t units, uint32_t minor_version);

/* opcode_tables.c */
extern const char *const opcode_tables[NEWEST_PYTHON - OLDEST_PYTHON + 1];

#include "collect/sampler/bytecode.h"

#include <stdlib.h>
#include <string.h>

#include "base/compiler.h"

/* One entry of an opcode table. The letter 'm' stands for an effect of 0, 'l' for -1, and so on. */
struct opcode {
    char role;
    char caches; /* the units that follow the instruction, counted from 'a' */
    char form;   /* how its effect on the stack's depth depends on its argument */
    char effect;
    char other; /* the effect when it jumps, or for OWN_OPERATOR, which operator it is */
};

enum role {
    EXTENDED_ARGUMENT = 'e',
    NEVER_GOES_ON = 'x', /* it returns or raises, or is unknown */
    MAY_JUMP = 'j',
    FOR_LOOP = 'f', /* it jumps past the loop's body at the end */
    JUMPS = 'J',
    JUMPS_BACK = 'B',
    MAY_JUMP_BACK = 'b',
    STORES = 'S', /* or yields */
    PLAIN = '.',
    MAY_JUMP_ABSOLUTE = 'a',
    JUMPS_ABSOLUTE = 'A',
    CALL = 'c',
    CALL_WITH_KEYWORDS = 'k',
    CALL_WITH_TUPLE = 'v',
    PRECALL = 'p', /* 3.11 calls many built-ins here, one instruction early */
    GET_ITEM = 'g',
    SET_ITEM = 's',
    DELETE_ITEM = 'd',
    CONTAINS = 'i',
    ENTER = 'w',
    ENTER_AND_MAY_JUMP = 'W', /* on 3.10, to the block's handler */
    NUMBERED_OPERATOR = 'o',
    OWN_OPERATOR = 'O',
};

enum { UNKNOWN_DEPTH = -1, MAX_DEPTH = 30000, SUBSCRIPT_OPERATOR = 26 };

static const char *const operators[SUBSCRIPT_OPERATOR] = {
    "__add__",      "__and__",  "__floordiv__", "__lshift__",    "__matmul__",  "__mul__",
    "__mod__",      "__or__",   "__pow__",      "__rshift__",    "__sub__",     "__truediv__",
    "__xor__",      "__iadd__", "__iand__",     "__ifloordiv__", "__ilshift__", "__imatmul__",
    "__imul__",     "__imod__", "__ior__",      "__ipow__",      "__irshift__", "__isub__",
    "__itruediv__", "__ixor__"};

static int64_t effect_of(const struct opcode *opcode, int64_t argument) {
    int64_t effect = opcode->effect - 'm';
    switch (opcode->form) {
    case 'l':
        return effect + argument;
    case 'm':
        return effect - argument;
    case 'd':
        return effect - 2 * argument;
    case 'o':
        return effect + (argument & 1);
    case 'p':
        return effect - (argument & 1);
    case 'u':
        return effect + (argument & 255) + (argument >> 8);
    case 'b':
        return effect - __builtin_popcount(argument & 15);
    case 'f':
        return effect - (argument >> 2 & 1);
    default:
        return effect;
    }
}

static struct operation operation_of(const struct opcode *opcode, uint32_t argument,
                                     uint32_t before, uint32_t minor_version) {
    uint32_t after = (uint32_t)(before + effect_of(opcode, argument));
    uint32_t number = opcode->role == OWN_OPERATOR ? (uint32_t)opcode->other - 'a' : argument;
    switch (opcode->role) {
    case CALL:
        /* On 3.11, the arguments were counted off at PRECALL, but they are still there. */
        return (struct operation){OPERATION_CALL, NULL, after - 1,
                                  before - after + 1 + (minor_version == 11 ? argument : 0), false};
    case CALL_WITH_KEYWORDS:
        return (struct operation){OPERATION_CALL, NULL, after - 1, before - after, false};
    case CALL_WITH_TUPLE:
        return (struct operation){OPERATION_CALL, NULL, after - 1, minor_version == 10 ? 1 : 2,
                                  false};
    case PRECALL:
        return (struct operation){OPERATION_CALL, NULL, after - 2, before - after + 2, false};
    case GET_ITEM:
        return (struct operation){OPERATION_INDEX, "__getitem__", after - 1, before - after + 1,
                                  false};
    case SET_ITEM:
        return (struct operation){OPERATION_INDEX, "__setitem__", after + 1, 2, false};
    case DELETE_ITEM:
        return (struct operation){OPERATION_INDEX, "__delitem__", after, 2, false};
    case CONTAINS:
        return (struct operation){OPERATION_IN, "__contains__", after, 1, false};
    case ENTER:
    case ENTER_AND_MAY_JUMP:
        return (struct operation){OPERATION_ENTER, "__enter__", before - 1, 1, false};
    case NUMBERED_OPERATOR:
    case OWN_OPERATOR:
        return number < SUBSCRIPT_OPERATOR
                   ? (struct operation){OPERATION_BINARY, operators[number], after - 1, 2, false}
                   : (struct operation){OPERATION_INDEX, "__getitem__", after - 1, 2, false};
    default:
        return (struct operation){NO_OPERATION};
    }
}

static bool only_reads(const struct opcode *opcode, uint8_t argument) {
    return strchr((char[]){PLAIN, NEVER_GOES_ON, MAY_JUMP, JUMPS, JUMPS_BACK, MAY_JUMP_BACK,
                           MAY_JUMP_ABSOLUTE, JUMPS_ABSOLUTE, GET_ITEM, CONTAINS, '\0'},
                  opcode->role) ||
           (opcode->role == NUMBERED_OPERATOR && argument == SUBSCRIPT_OPERATOR);
}

bool is_in_spin(const uint8_t *code, uint32_t unit, uint32_t units, uint32_t minor_version) {
    const struct opcode *table =
        (const struct opcode *)opcode_tables[minor_version - OLDEST_PYTHON];
    uint64_t idle_from = 0; /* no instruction since then has done any work */
    for (uint64_t at = 0, next; at < units && idle_from <= unit; at = next) {
        const struct opcode *opcode = &table[code[2 * at]];
        uint8_t argument = code[2 * at + 1];
        next = at + 1 + (uint64_t)(opcode->caches - 'a');
        bool is_relative = opcode->role == JUMPS_BACK || opcode->role == MAY_JUMP_BACK;
        bool is_absolute = opcode->role == JUMPS_ABSOLUTE || opcode->role == MAY_JUMP_ABSOLUTE;
        uint64_t target = is_relative ? next - argument : argument;
        if ((is_relative || is_absolute) && idle_from <= target && target <= unit && unit <= at) {
            return true;
        }
        idle_from = only_reads(opcode, argument) ? idle_from : next;
    }
    return false;
}

/* From 3.12 a handler lies at the end of its function and jumps back, so only jumps count that can
 * be reached without an exception. */
bool may_repeat(const uint8_t *code, uint32_t unit, uint32_t units, uint32_t minor_version) {
    const struct opcode *table =
        (const struct opcode *)opcode_tables[minor_version - OLDEST_PYTHON];
    bool *is_jumped_to = calloc(units, sizeof *is_jumped_to);
    bool repeats = !is_jumped_to;
    bool is_reached = true;
    uint32_t argument = 0;
    for (uint64_t at = 0, next; !repeats && at < units; at = next) {
        const struct opcode *opcode = &table[code[2 * at]];
        char role = opcode->role;
        next = at + 1 + (uint64_t)(opcode->caches - 'a');
        argument = argument << 8 | code[2 * at + 1];
        is_reached |= is_jumped_to[at];
        bool is_absolute = role == MAY_JUMP_ABSOLUTE || role == JUMPS_ABSOLUTE;
        bool is_backward = role == JUMPS_BACK || role == MAY_JUMP_BACK;
        bool jumps = is_absolute || is_backward || role == MAY_JUMP || role == JUMPS ||
                     role == FOR_LOOP || role == ENTER_AND_MAY_JUMP;
        uint64_t target = is_absolute ? argument : is_backward ? next - argument : next + argument;
        if (is_reached && jumps && target < units) {
            is_jumped_to[target] = true;
            repeats = (target <= unit && unit < next) ||
                      (role == FOR_LOOP && at <= unit && unit < target);
        }
        repeats |= !is_reached && at <= unit && unit < next;
        is_reached &=
            role != NEVER_GOES_ON && role != JUMPS_BACK && role != JUMPS && role != JUMPS_ABSOLUTE;
        argument = role == EXTENDED_ARGUMENT ? argument : 0;
    }
    free(is_jumped_to);
    return repeats;
}

/* Every way to an instruction gives the stack the same depth, so one pass that follows the forward
 * jumps is enough. It does not reach exception handlers, which only a separate table leads to. */
struct operation operation_at(const uint8_t *code, uint32_t unit, uint32_t minor_version) {
    const struct opcode *table =
        (const struct opcode *)opcode_tables[minor_version - OLDEST_PYTHON];
    uint16_t *jumped_to = calloc((size_t)unit + 1, sizeof *jumped_to); /* each depth, plus one */
    struct operation operation = {NO_OPERATION};
    int64_t depth = 0;
    uint32_t argument = 0;
    bool is_in_loop = false;
    for (uint64_t at = 0, next; jumped_to && at <= unit; at = next) {
        const struct opcode *opcode = &table[code[2 * at]];
        char role = opcode->role;
        next = at + 1 + (uint64_t)(opcode->caches - 'a');
        depth = jumped_to[at] ? jumped_to[at] - 1 : depth;
        argument = argument << 8 | code[2 * at + 1];
        if (at == unit && depth >= 0) {
            operation = operation_of(opcode, argument, (uint32_t)depth, minor_version);
        }
        bool is_absolute = role == MAY_JUMP_ABSOLUTE || role == JUMPS_ABSOLUTE;
        uint64_t target = argument + (is_absolute ? 0 : next);
        bool jumps = is_absolute || role == MAY_JUMP || role == JUMPS || role == FOR_LOOP ||
                     role == ENTER_AND_MAY_JUMP;
        if (jumps && depth >= 0 && target <= unit) {
            jumped_to[target] = (uint16_t)MAX_OF(depth + (opcode->other - 'm') + 1, 0);
        }
        is_in_loop |= role == FOR_LOOP && target > unit;
        bool goes_on =
            role != NEVER_GOES_ON && role != JUMPS_BACK && role != JUMPS && role != JUMPS_ABSOLUTE;
        depth = goes_on && depth >= 0 ? depth + effect_of(opcode, argument) : UNKNOWN_DEPTH;
        depth = depth <= MAX_DEPTH ? depth : UNKNOWN_DEPTH;
        argument = role == EXTENDED_ARGUMENT ? argument : 0;
    }
    free(jumped_to);
    operation.is_in_loop = is_in_loop;
    return operation.first <= MAX_DEPTH ? operation : (struct operation){NO_OPERATION};
}

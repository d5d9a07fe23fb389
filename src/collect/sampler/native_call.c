#include "collect/sampler/native_call.h"

#include "base/ticks.h"
#include "collect/sampler/python_values.h"

/* These offsets are the same in every version. */
enum { TYPE_CALL = 128, TYPE_FLAGS = 168 };
enum { FUNCTION_DEFINITION = 16, FUNCTION_SELF = 24, FUNCTION_MODULE = 32 };
enum { DESCRIPTOR_TYPE = 16, DESCRIPTOR_NAME = 24 };
enum {
    ARRAY_AXES = 24,
    ARRAY_SHAPE = 32,
    ARRAY_DTYPE = 56,
    DTYPE_CODE = 25,
    UFUNC_NAME = 56
}; /* in NumPy 1 and 2 */
static const uint64_t TYPE_IS_METATYPE = 1ULL << 31;

enum {
    NAME_SIZE = 96,
    MAX_OPERANDS = 8,
    MAX_WRAPPERS = 4,
    LONGEST_SPIN = 128,
    MAX_SCANNED_UNITS = 1 << 18
};
enum { LARGE_FACTOR = 64, MAX_SITES = 512, REFERENCE_TAG = 3, RENAME_AFTER_NS = 250 * NS_PER_MS };

/* Callables that only pass a call on, and where each keeps the one that it wraps. */
static const struct {
    const char *type;
    uint32_t offset;
} wrappers[] = {{"method", 16},
                {"instancemethod", 16},
                {"functools.partial", 16},
                {"laptime._core.Hook", 24},
                {"numpy._ArrayFunctionDispatcher", 40}};

struct name {
    char text[NAME_SIZE];
};

static bool is(const struct name *name, const char *text) { return strcmp(name->text, text) == 0; }

/* Only identifiers are accepted, so a stale pointer cannot bring the job's data into a name. */
static bool is_identifier(const char *text) {
    return *text && !text[strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
                                       "0123456789_.")];
}

static struct name read_c_name(struct reader reader, uint64_t address) {
    struct name name = {{0}};
    for (size_t i = 0; i + 1 < NAME_SIZE && (i == 0 || name.text[i - 1]); i++) {
        reader.read(reader.context, address + i, &name.text[i], 1);
    }
    return is_identifier(name.text) ? name : (struct name){{0}};
}

static uint64_t field(const struct code_reading *reading, uint64_t object, uint64_t offset) {
    return read_field(reading->python, reading->reader, object, offset);
}

static bool is_type(const struct code_reading *reading, uint64_t object) {
    return field(reading, field(reading, object, OBJECT_TYPE), TYPE_FLAGS) & TYPE_IS_METATYPE;
}

static struct name name_of_type(const struct code_reading *reading, uint64_t type) {
    return is_type(reading, type) ? read_c_name(reading->reader, field(reading, type, TYPE_NAME))
                                  : (struct name){{0}};
}

static struct name type_of(const struct code_reading *reading, uint64_t object) {
    return name_of_type(reading, field(reading, object, OBJECT_TYPE));
}

static bool add_str(struct buffer *out, const struct code_reading *reading, uint64_t object) {
    struct name type = type_of(reading, object);
    return is(&type, "str") && python_add_text(out, reading->python, reading->reader, object);
}

/* A function of a module, or a method that is bound to its object or class. */
static void add_c_function(struct buffer *out, const struct code_reading *reading,
                           uint64_t function) {
    uint64_t self = field(reading, function, FUNCTION_SELF);
    if (!add_str(out, reading, field(reading, function, FUNCTION_MODULE))) {
        buffer_add_text(
            out,
            (is_type(reading, self) ? name_of_type(reading, self) : type_of(reading, self)).text);
    }
    bool needs_no_owner = out->length == 0 || strcmp(buffer_text(out), "builtins") == 0;
    buffer_truncate(out, needs_no_owner ? 0 : out->length);
    uint64_t definition = field(reading, function, FUNCTION_DEFINITION);
    buffer_printf(out, "%s%s", needs_no_owner ? "" : ".",
                  read_c_name(reading->reader, read_word(reading->reader, definition)).text);
}

static uint32_t offset_of_wrapped(const struct name *type) {
    for (size_t i = 0; i < COUNT_OF(wrappers); i++) {
        if (is(type, wrappers[i].type)) {
            return wrappers[i].offset;
        }
    }
    return 0;
}

static void add_callable(struct buffer *out, const struct code_reading *reading, uint64_t object) {
    struct name type = type_of(reading, object);
    for (int i = 0; i < MAX_WRAPPERS && offset_of_wrapped(&type); i++) {
        object = field(reading, object, offset_of_wrapped(&type));
        type = type_of(reading, object);
    }
    if (starts_with(type.text, "builtin_") || ends_with(type.text, "_function_or_method") ||
        ends_with(type.text, "fused_cython_function")) {
        add_c_function(out, reading, object);
    } else if (is(&type, "method_descriptor") || is(&type, "wrapper_descriptor")) {
        buffer_printf(out, "%s.",
                      name_of_type(reading, field(reading, object, DESCRIPTOR_TYPE)).text);
        add_str(out, reading, field(reading, object, DESCRIPTOR_NAME));
    } else if (is(&type, "numpy.ufunc")) {
        buffer_printf(out, "numpy.%s",
                      read_c_name(reading->reader, field(reading, object, UFUNC_NAME)).text);
    } else if (is_type(reading, object)) {
        buffer_add_text(out, name_of_type(reading, object).text);
    } else if (!is(&type, "function") &&
               field(reading, field(reading, object, OBJECT_TYPE), TYPE_CALL)) {
        buffer_printf(out, "%s.__call__", type.text);
    }
}

static uint64_t first_item(const struct code_reading *reading, uint64_t object, bool is_list) {
    if (field(reading, object, OBJECT_SIZE) == 0) {
        return 0;
    }
    return is_list ? read_word(reading->reader, field(reading, object, LIST_ITEMS))
                   : field(reading, object, tuple_items(reading->python));
}

static bool is_array(const struct name *type) {
    return is(type, "numpy.ndarray") || is(type, "Tensor") || is(type, "Parameter");
}

static uint32_t traits_of_dtype(const struct code_reading *reading, uint64_t array) {
    char code = (char)field(reading, field(reading, array, ARRAY_DTYPE), DTYPE_CODE);
    if (code && strchr("bBhHiIlLqQ", code)) {
        return GIVEN_INTEGER_ARRAY;
    }
    return code == 'O' ? GIVEN_OBJECT_ARRAY : code == 'e' || code == 'g' ? GIVEN_EMULATED_ARRAY : 0;
}

static uint32_t trait_of_length(const struct code_reading *reading, uint64_t array) {
    uint64_t axes = (uint32_t)field(reading, array, ARRAY_AXES);
    uint64_t length =
        axes ? read_word(reading->reader, field(reading, array, ARRAY_SHAPE) + 8 * (axes - 1)) : 0;
    for (uint64_t factor = 2; factor < LARGE_FACTOR && length > 1;) {
        bool divides = length % factor == 0;
        length /= divides ? factor : 1;
        factor += !divides;
    }
    return length > 1 ? GIVEN_AWKWARD_LENGTH : 0;
}

static uint32_t traits_of_argument(const struct code_reading *reading, uint64_t object) {
    struct name type = type_of(reading, object);
    if (is(&type, "list") || is(&type, "tuple")) {
        struct name item = type_of(reading, first_item(reading, object, is(&type, "list")));
        return is_array(&item) ? GIVEN_LIST_OF_ARRAYS : is(&type, "list") ? GIVEN_LIST : 0;
    }
    if (is(&type, "bool")) {
        /* From 3.12 the number of digits lies above three bits of flags. */
        uint64_t size = field(reading, object, OBJECT_SIZE);
        return size >> (reading->python->layout.frames.minor_version >= 12 ? 3 : 0) ? 0
                                                                                    : GIVEN_FALSE;
    }
    return (is_array(&type) ? GIVEN_ARRAY : 0) |
           (is(&type, "numpy.ndarray")
                ? traits_of_dtype(reading, object) | trait_of_length(reading, object)
                : 0);
}

static uint32_t traits_of_index(const struct code_reading *reading, uint64_t index) {
    struct name type = type_of(reading, index);
    type = is(&type, "tuple") ? type_of(reading, first_item(reading, index, false)) : type;
    return is(&type, "int") || is(&type, "numpy.int64") ? GIVEN_INTEGER : 0;
}

static bool is_number(const struct name *type) { return is(type, "int") || is(type, "float"); }

static uint32_t trait_of_numbers(const struct code_reading *reading, const uint64_t *operands,
                                 size_t count) {
    bool are_all = count > 0;
    for (size_t i = 0; are_all && i < count; i++) {
        struct name type = type_of(reading, operands[i]);
        are_all = is_number(&type) || starts_with(type.text, "numpy.float") ||
                  starts_with(type.text, "numpy.int");
    }
    return are_all ? GIVEN_NUMBERS : 0;
}

static bool is_tiny(const struct code_reading *reading, uint64_t array) {
    uint64_t axes = (uint32_t)field(reading, array, ARRAY_AXES);
    uint64_t size = 1;
    for (uint64_t axis = 0; axis < MIN_OF(axes, 2); axis++) {
        uint64_t length = read_word(reading->reader, field(reading, array, ARRAY_SHAPE) + 8 * axis);
        size *= MIN_OF(length, TINY_ARRAY + 1);
    }
    return axes <= 2 && size > 0 && size <= TINY_ARRAY;
}

static uint32_t trait_of_sizes(const struct code_reading *reading, const uint64_t *operands,
                               size_t count) {
    bool has_array = false;
    for (size_t i = 0; i < count; i++) {
        struct name type = type_of(reading, operands[i]);
        bool is_numpys = is(&type, "numpy.ndarray");
        if (is_numpys ? !is_tiny(reading, operands[i])
                      : !trait_of_numbers(reading, &operands[i], 1)) {
            return 0;
        }
        has_array |= is_numpys;
    }
    return has_array ? GIVEN_TINY_ARRAYS : 0;
}

static struct native_call name_call(const struct code_reading *reading,
                                    const struct operation *operation, const uint64_t *operands,
                                    size_t count) {
    struct buffer name = {0};
    struct native_call call = {0};
    struct name callable = type_of(reading, operands[0]);
    if (operation->kind == OPERATION_CALL && is(&callable, "CPUDispatcher") &&
        python_add_attribute(&name, reading->python, reading->reader, operands[0], "__name__")) {
        /* What Numba has compiled is a function of the job's, not a call that a line makes. */
        call.symbol =
            is_identifier(buffer_text(&name))
                ? stacks_name_symbol(reading->stacks, SYMBOL_NATIVE, buffer_text(&name), "numba", 0)
                : 0;
        buffer_free(&name);
        return call;
    }
    if (operation->kind == OPERATION_CALL) {
        add_callable(&name, reading, operands[0]);
        call.traits = name.length > 0 ? trait_of_numbers(reading, operands + 1, count - 1) : 0;
        for (size_t i = 1; i < count && name.length > 0; i++) {
            call.traits |= traits_of_argument(reading, operands[i]);
        }
    } else if (operation->kind == OPERATION_ENTER) {
        /* Up to 3.11, the object has been replaced by its bound __exit__ by now. */
        struct name type = type_of(reading, operands[0]);
        type = starts_with(type.text, "builtin_")
                   ? type_of(reading, field(reading, operands[0], FUNCTION_SELF))
                   : type;
        buffer_printf(&name, "%s.%s", is(&type, "method") ? "" : type.text, operation->method);
    } else {
        /* Arithmetic on plain numbers is the interpreter's own work. */
        struct name type = type_of(reading, operands[0]);
        type = is_number(&type) && count > 1 ? type_of(reading, operands[1]) : type;
        /* None has no operators, so it was read from a slot that had already been used again. */
        bool is_native = !is_number(&type) && !is(&type, "NoneType");
        buffer_printf(&name, "%s.%s", is_native ? type.text : "", operation->method);
        bool has_index = operation->kind == OPERATION_INDEX && count == 2;
        call.traits = has_index ? traits_of_index(reading, operands[1])
                                : trait_of_numbers(reading, operands, count);
        call.traits |=
            operation->kind == OPERATION_BINARY ? traits_of_argument(reading, operands[0]) : 0;
    }
    if (call.traits & GIVEN_ARRAY && starts_with(buffer_text(&name), "numpy.")) {
        size_t first = operation->kind == OPERATION_CALL;
        call.traits |= trait_of_sizes(reading, operands + first, count - first);
    }
    call.traits |= operation->is_in_loop ? GIVEN_IN_LOOP : 0;
    const char *text = buffer_text(&name);
    if (is_identifier(text) && *text != '.' && !ends_with(text, ".")) {
        call.symbol = stacks_name_symbol(reading->stacks, SYMBOL_NATIVE_CALL, text, "", 0);
    }
    buffer_free(&name);
    return call;
}

static struct call_site *site_of(const struct code_reading *reading, struct code *code,
                                 uint32_t unit) {
    ARRAY_EACH (site, code->sites) {
        if (site->unit == unit) {
            return site;
        }
    }
    uint32_t units = (uint32_t)MIN_OF(code->units, unit + LONGEST_SPIN);
    size_t size = 2 * (size_t)MAX_OF(units, unit + 1);
    struct reader reader = reading->bulk_reader;
    uint8_t *bytes = unit < MAX_SCANNED_UNITS ? malloc(size) : NULL;
    code->sites.count %= MAX_SITES;
    struct call_site *site = bytes && reader.read(reader.context, code->instructions, bytes, size)
                                 ? ARRAY_PUSH(code->sites)
                                 : NULL;
    if (site) {
        site->unit = unit;
        uint32_t minor = reading->python->layout.frames.minor_version;
        site->operation = operation_at(bytes, unit, minor);
        if (is_in_spin(bytes, unit, units, minor)) {
            site->operation.kind = OPERATION_SPIN;
            site->call.symbol =
                stacks_name_symbol(reading->stacks, SYMBOL_NATIVE_CALL, MARK_SPIN, "", 0);
        }
    }
    free(bytes);
    return site;
}

/* Leaves out the empty slot that a call has in place of `self`. Returns how many there are. */
static size_t read_operands(const struct code_reading *reading, const struct code *code,
                            const struct raw_frame *frame, const struct operation *operation,
                            struct reader stack, uint64_t operands[MAX_OPERANDS]) {
    const struct python_layout *layout = &reading->python->layout;
    uint64_t values = layout->frame_values
                          ? read_word(stack, frame->address + layout->frame_values)
                          : frame->address + layout->frame_locals + 8 * code->locals;
    size_t count = 0;
    for (uint64_t i = 0; i < MIN_OF(operation->count, MAX_OPERANDS); i++) {
        operands[count] =
            read_word(stack, values + 8 * (operation->first + i)) & ~(uint64_t)REFERENCE_TAG;
        count += operands[count] != 0;
    }
    return count;
}

/* Naming takes a dozen reads, so it is repeated only when this changes, or after a while. */
static uint64_t identity_of(const struct code_reading *reading, const struct operation *operation,
                            uint64_t object, struct reader stack) {
    uint64_t head[3] = {0}; /* a count of references, the type, and for most callables the target */
    /* A callable tends to stay, so it is fetched with the next stack and needs no read of its own.
     */
    struct reader reader = operation->kind == OPERATION_CALL ? stack : reading->bulk_reader;
    reader.read(reader.context, fields_of(&reading->python->layout, object), head, sizeof head);
    return operation->kind == OPERATION_CALL ? (object * 31 + head[1]) * 31 + head[2] : head[1];
}

struct native_call find_native_call(const struct code_reading *reading,
                                    const struct raw_frame *frame, const struct reader *stack) {
    struct code *code = find_code(reading->cache, frame->code);
    uint64_t next_unit = next_unit_of(&reading->python->layout, frame);
    struct call_site *site =
        code && next_unit > 0 ? site_of(reading, code, (uint32_t)next_unit - 1) : NULL;
    if (!site || site->operation.kind == NO_OPERATION || site->operation.kind == OPERATION_SPIN ||
        !stack) {
        return site ? site->call : (struct native_call){0};
    }
    uint64_t operands[MAX_OPERANDS];
    size_t count = read_operands(reading, code, frame, &site->operation, *stack, operands);
    if (count == 0) {
        return (struct native_call){0};
    }
    uint64_t identity = identity_of(reading, &site->operation, operands[0], *stack);
    /* A failure is not kept, since an operand may just have been freed at that moment. */
    if (identity != site->identity || !site->call.symbol || reading->now >= site->rename_at) {
        site->identity = identity;
        struct native_call call = name_call(reading, &site->operation, operands, count);
        /* The operands may be read as they change, and a thread that has no core stays like that
         * for several samples. So a name is trusted only for as long again as it has held. */
        bool is_same = call.symbol == site->call.symbol && call.traits == site->call.traits;
        site->same_since = is_same ? site->same_since : reading->now;
        site->rename_at = reading->now + MIN_OF(reading->now - site->same_since, RENAME_AFTER_NS);
        site->call = call;
    }
    return site->call;
}

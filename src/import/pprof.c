/* pprof's profile.proto. Samples name locations, those name functions, and those name strings.
 *
 * In a profile with no times, a count is multiplied by the period, or else stays a plain count. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "base/pprof_fields.h"
#include "import/readers.h"

struct field {
    unsigned number; /* 0 at the end of the message */
    bool has_bytes;
    uint64_t value;
    struct cursor bytes;
};

struct numbered {
    uint64_t id;
    struct cursor message;
};

typedef ARRAY(struct numbered) numbered_list;

struct pprof {
    struct builder *builder;
    struct input *input;
    struct buffer texts;
    ARRAY(size_t) text_starts;
    numbered_list sample_types;
    numbered_list mappings;
    numbered_list locations;
    numbered_list functions;
    size_t value_index;
    double unit_ns;
    ARRAY(uint64_t) stack;
    ARRAY(struct cursor) lines;
    ARRAY(int64_t) times; /* by thread */
};

static struct field next_field(struct cursor *message) {
    uint64_t tag = cursor_left(*message) > 0 ? get_varint(message) : 0;
    struct field field = {(unsigned)(tag >> 3), .has_bytes = (tag & 7) == WIRE_BYTES};
    if (field.has_bytes) {
        field.bytes = get_string(message, UINT32_MAX);
    } else if ((tag & 7) == WIRE_8_BYTES || (tag & 7) == WIRE_4_BYTES) {
        field.value = get_fixed(message, (tag & 7) == WIRE_8_BYTES ? 8 : 4);
    } else if (tag > 0) {
        field.value = (tag & 7) == 0 ? get_varint(message) : cursor_fail(message);
    }
    return message->failed ? (struct field){0} : field;
}

#define EACH_FIELD(field, message) for (struct field field; (field = next_field(message)).number;)

/* Returns the last field with that number, or one of zeros. */
static struct field field_in(struct cursor message, unsigned number) {
    struct field found = {0};
    EACH_FIELD (field, &message) {
        found = field.number == number ? field : found;
    }
    return found;
}

bool is_pprof(const struct buffer *head) {
    enum { LAST_FIELD = 15, SNIFFED = 64 };
    bool is_binary = false;
    for (size_t i = 0; i < MIN_OF(head->length, SNIFFED); i++) {
        is_binary |= (unsigned char)head->bytes[i] < '\t';
    }
    unsigned tag = (unsigned char)*buffer_text(head);
    return is_binary && tag >> 3 >= 1 && tag >> 3 <= LAST_FIELD &&
           (tag & 7) ==
               (tag >> 3 <= PROFILE_STRING || tag >> 3 == PROFILE_PERIOD_TYPE ? WIRE_BYTES : 0);
}

static const char *text_at(struct pprof *pprof, uint64_t index) {
    if (index >= pprof->text_starts.count) {
        input_fail(pprof->input, "not a whole pprof file: it has no string %" PRIu64, index);
        return "";
    }
    return pprof->texts.bytes + pprof->text_starts.items[index];
}

static const char *text_of(struct pprof *pprof, struct cursor message, unsigned number) {
    return text_at(pprof, field_in(message, number).value);
}

static struct cursor find(struct pprof *pprof, const numbered_list *list, uint64_t id,
                          const char *what) {
    const struct numbered *found = ARRAY_FLOOR(*list, id);
    if (!found || found->id != id) {
        input_fail(pprof->input, "not a whole pprof file: it has no %s %" PRIu64, what, id);
        return (struct cursor){0};
    }
    return found->message;
}

static bool index_tables(struct pprof *pprof) {
    numbered_list *const lists[] = {[PROFILE_SAMPLE_TYPE] = &pprof->sample_types,
                                    [PROFILE_MAPPING] = &pprof->mappings,
                                    [PROFILE_LOCATION] = &pprof->locations,
                                    [PROFILE_FUNCTION] = &pprof->functions};
    struct cursor file = cursor_over(&pprof->input->window);
    size_t left = cursor_left(file);
    EACH_FIELD (field, &file) {
        if (field.number == PROFILE_STRING) {
            builder_require(pprof->builder, ARRAY_APPEND(pprof->text_starts, pprof->texts.length));
            buffer_add(&pprof->texts, field.bytes.at, cursor_left(field.bytes));
            buffer_add(&pprof->texts, "", 1);
        } else if (field.number < COUNT_OF(lists) && lists[field.number]) {
            struct numbered item = {field_in(field.bytes, FIELD_ID).value, field.bytes};
            builder_require(pprof->builder, ARRAY_APPEND(*lists[field.number], item));
        }
        left = cursor_left(file);
    }
    for (size_t i = PROFILE_MAPPING; i < COUNT_OF(lists); i++) {
        ARRAY_SORT(*lists[i], compare_uint64);
    }
    builder_require(pprof->builder, !pprof->texts.failed);
    if (left > 0 || pprof->sample_types.count == 0) {
        input_fail(pprof->input, "byte %zu: " UNKNOWN_FORMAT ", or a pprof file that is cut short",
                   pprof->input->window.length - left);
    }
    return !input_failed(pprof->input) && !pprof->builder->error;
}

/* Takes the last kind of value that is a time, as pprof does, or else a count of samples. */
static void choose_value(struct pprof *pprof) {
    struct cursor file = cursor_over(&pprof->input->window);
    const char *unit = "";
    for (size_t i = 0; i < pprof->sample_types.count; i++) {
        const char *own = text_of(pprof, pprof->sample_types.items[i].message, VALUE_UNIT);
        if (ns_per_unit(own) > 0 || pprof->unit_ns == 0) {
            unit = own;
            pprof->unit_ns = ns_per_unit(own);
            pprof->value_index = i;
        }
    }
    if (pprof->unit_ns == 0 && strcmp(unit, "bytes") == 0) {
        input_fail(pprof->input, "its unit, bytes, is not one of time");
    } else if (pprof->unit_ns == 0) {
        pprof->unit_ns =
            (double)field_in(file, PROFILE_PERIOD).value *
            ns_per_unit(text_of(pprof, field_in(file, PROFILE_PERIOD_TYPE).bytes, VALUE_UNIT));
    }
    uint64_t duration = field_in(file, PROFILE_DURATION).value;
    pprof->builder->wall_ns = pprof->unit_ns > 0 && duration < MAX_TIME_NS ? duration : 0;
    pprof->builder->run.sample_period_ns = pprof->unit_ns > 0 ? 0 : NS_PER_COUNT;
    pprof->unit_ns = pprof->unit_ns > 0 ? pprof->unit_ns : NS_PER_COUNT;
}

/* A location's lines are inlined calls, the innermost first. With none, it is a bare address. */
static uint32_t add_location(struct pprof *pprof, uint32_t parent, struct cursor location) {
    struct builder *builder = pprof->builder;
    struct cursor rest = location;
    EACH_FIELD (field, &rest) {
        builder_require(builder,
                        field.number != LOCATION_LINE || ARRAY_APPEND(pprof->lines, field.bytes));
    }
    if (pprof->lines.count == 0) {
        uint64_t mapping = field_in(location, LOCATION_MAPPING).value;
        const char *library =
            mapping
                ? text_of(pprof, find(pprof, &pprof->mappings, mapping, "mapping"), MAPPING_FILE)
                : "";
        char name[32];
        (void)snprintf(name, sizeof name, "0x%" PRIx64, field_in(location, LOCATION_ADDRESS).value);
        return builder_frame(builder, parent,
                             builder_symbol(builder, SYMBOL_NATIVE, name, library, 0), 0);
    }
    while (pprof->lines.count > 0) {
        struct cursor line = pprof->lines.items[--pprof->lines.count];
        struct cursor function =
            find(pprof, &pprof->functions, field_in(line, LINE_FUNCTION).value, "function");
        struct function_line own =
            function_named(builder, text_of(pprof, function, FUNCTION_NAME),
                           text_of(pprof, function, FUNCTION_FILE),
                           (int64_t)field_in(function, FUNCTION_FIRST_LINE).value, FIRST_LINE);
        uint64_t number = field_in(line, LINE_NUMBER).value;
        bool has_lines = has_source_lines(stacks_symbol(&builder->stacks, own.symbol));
        parent = builder_frame(builder, parent, own.symbol,
                               has_lines && number <= INT32_MAX ? (uint32_t)number : 0);
    }
    return parent;
}

/* laptime's labels tell ranks, workers and threads apart. Other files have one thread. */
static uint32_t thread_of_sample(struct pprof *pprof, struct cursor sample) {
    struct builder *builder = pprof->builder;
    int rank = NO_RANK;
    const char *role = "main";
    const char *name = "";
    EACH_FIELD (field, &sample) {
        const char *key =
            field.number == SAMPLE_LABEL ? text_of(pprof, field.bytes, LABEL_KEY) : "";
        if (strcmp(key, "rank") == 0) {
            rank = (int)(field_in(field.bytes, LABEL_NUMBER).value % MAX_TRACED_RANKS);
        } else if (strcmp(key, "role") == 0 || strcmp(key, "thread") == 0) {
            *(*key == 'r' ? &role : &name) = text_of(pprof, field.bytes, LABEL_TEXT);
        }
    }
    bool is_worker = strcmp(role, "worker") == 0;
    int64_t pid = 2 * (rank + 1) + is_worker + 1;
    bool is_other = strcmp(role, "thread") == 0;
    uint32_t thread =
        builder_thread(builder, pid, is_other ? -1 - (int64_t)hash_bytes(name, strlen(name)) : pid);
    builder->threads.items[thread].name = is_other ? builder_text(builder, name) : 0;
    builder->traced.items[builder->threads.items[thread].process].rank = rank;
    return thread;
}

/* A repeated number comes as fields of its own, or packed into one. */
static void list_numbers(struct pprof *pprof, struct cursor message, unsigned number) {
    pprof->stack.count = 0;
    EACH_FIELD (field, &message) {
        for (bool is_single = !field.has_bytes;
             field.number == number && (is_single || cursor_left(field.bytes) > 0);
             is_single = false) {
            uint64_t value = is_single ? field.value : get_varint(&field.bytes);
            builder_require(pprof->builder, ARRAY_APPEND(pprof->stack, value));
        }
    }
}

static void add_sample(struct pprof *pprof, struct cursor sample) {
    struct builder *builder = pprof->builder;
    list_numbers(pprof, sample, SAMPLE_VALUES);
    int64_t value = pprof->value_index < pprof->stack.count
                        ? (int64_t)pprof->stack.items[pprof->value_index]
                        : -1;
    list_numbers(pprof, sample, SAMPLE_LOCATIONS);
    uint32_t stack = 0;
    for (size_t i = pprof->stack.count; i-- > 0 && !input_failed(pprof->input);) {
        stack = add_location(pprof, stack,
                             find(pprof, &pprof->locations, pprof->stack.items[i], "location"));
    }
    uint32_t thread = thread_of_sample(pprof, sample);
    builder_require(builder, ARRAY_EXTEND(pprof->times, thread + 1));
    if (!builder->error &&
        !builder_stack(builder, thread,
                       stack ? stack : stacks_add_mark(&builder->stacks, MARK_OTHER),
                       &pprof->times.items[thread], (double)value * pprof->unit_ns)) {
        input_fail(pprof->input,
                   "a sample's value is missing, too large, or negative as in a difference");
    }
}

const char *read_pprof(struct builder *builder, struct input *input) {
    struct pprof pprof = {builder, .input = input};
    if (input_read_all(input, "pprof") && index_tables(&pprof)) {
        choose_value(&pprof);
        struct cursor file = cursor_over(&input->window);
        EACH_FIELD (field, &file) {
            if (field.number == PROFILE_SAMPLE && !input_failed(input) && !builder->error) {
                add_sample(&pprof, field.bytes);
            }
        }
        if (builder->slices.count == 0) {
            input_fail(input, "this pprof file has no samples");
        }
    }
    buffer_free(&pprof.texts);
    void *const arrays[] = {pprof.text_starts.items, pprof.sample_types.items, pprof.mappings.items,
                            pprof.locations.items,   pprof.functions.items,    pprof.stack.items,
                            pprof.lines.items,       pprof.times.items};
    for (size_t i = 0; i < COUNT_OF(arrays); i++) {
        free(arrays[i]);
    }
    return input_failed(input) ? NULL : "pprof";
}

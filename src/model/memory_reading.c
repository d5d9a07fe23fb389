#include "model/memory_reading.h"

#include "base/platform.h"
#include "model/stall_reading.h"

static void translate(struct memory_record *record, struct recording *recording,
                      const struct stream *stream) {
    uint64_t origin = ns_of(run_time(recording, stream, 0));
    ARRAY_EACH (point, record->points) {
        point->time += origin;
    }
    record->sampled_from += origin;
    record->sampled_to += origin;
    ARRAY_EACH (site, record->sites) {
        struct sample_key key = {.section = site->section, .stack = site->stack};
        translate_sample_key(&key, &stream->stack_ids, &recording->stacks);
        site->stack = key.stack;
        site->section = key.section;
    }
    if (record->last_stack) {
        struct sample_key key = {.stack = record->last_stack};
        translate_sample_key(&key, &stream->stack_ids, &recording->stacks);
        record->last_stack = key.stack;
    }
}

static bool add_buffers(struct process_memory *memory, const struct recorded_process *process,
                        double started_unix_ns) {
    bool added = true;
    for (struct cursor cursor = cursor_over(&process->facts); cursor_left(cursor) > 0;) {
        struct fact fact = {0};
        get_fact(&cursor, &fact);
        if (!cursor.failed && strcmp(fact.name, BUFFERS_FACT) == 0) {
            char *rest;
            struct buffer_reading reading = {.bytes = parse_plainly(fact.value, &rest)};
            reading.full_bytes = parse_plainly(rest, &rest);
            double ns = parse_plainly(rest, &rest) - started_unix_ns;
            reading.time = (uint64_t)fmin(fmax(ns, 0), 0x1p63);
            reading.is_cache = strcmp(rest, " lru_cache") == 0;
            added &= ARRAY_APPEND(memory->buffers, reading);
        }
    }
    return added;
}

bool add_process_memory(struct profile *profile, struct recording *recording,
                        const struct stream *stream, const struct recorded_process *process) {
    struct buffer payload = {0};
    struct process_memory memory = {profile->processes.count - 1,
                                    .role = process->is_launcher ? ROLE_WORKER
                                                                 : process->record.info.role};
    bool is_read = stream_read_payload(stream, process->memory, &payload);
    struct cursor cursor = cursor_over(&payload);
    if (is_read) {
        get_memory_record(&cursor, &memory.record);
        translate(&memory.record, recording, stream);
    }
    bool is_valid = is_read && !cursor.failed;
    bool is_added = is_valid && add_buffers(&memory, process, (double)recording->started_unix_ns) &&
                    ARRAY_APPEND(profile->memory, memory);
    if (!is_added) {
        free(memory.buffers.items);
        memory_record_free(&memory.record);
    }
    bool has_failed = payload.failed || recording->stacks.failed || is_added != is_valid;
    buffer_free(&payload);
    return !has_failed;
}

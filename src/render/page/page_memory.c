/* A page's memory curves: those of the processes that the findings blame, then of the largest.
 *
 * The panel needs a finding on memory, or --memory. */
#include "analysis/memory_trend.h"
#include "render/page/page.h"

enum { MAX_CURVES = 7 };

struct curve {
    const struct process_memory *memory;
    size_t finding; /* the index of the first that is about it, or SIZE_MAX */
};

static int by_interest(const void *a, const void *b) {
    const struct curve *first = a;
    const struct curve *second = b;
    return first->finding != second->finding
               ? (first->finding < second->finding ? -1 : 1)
               : compare_uint64(&second->memory->record.most_held_bytes,
                                &first->memory->record.most_held_bytes);
}

/* Each point is its time, its step, and megabytes. */
static void add_curve(struct page_data *page, struct curve curve) {
    struct buffer *out = &page->json;
    const struct memory_record *record = &curve.memory->record;
    struct buffer name = {0};
    add_process_name(&name, page->profile, curve.memory);
    json_item(out);
    json_text(out, "name", buffer_text(&name));
    json_integer(out, "finding", (int64_t)curve.finding, curve.finding != SIZE_MAX);
    json_number(out, "ceiling",
                record->limit == LIMIT_UNKNOWN ? NAN : (double)record->ceiling_bytes / 1e6);
    json_open(out, "points", "[");
    ARRAY_EACH (point, record->points) {
        bool is_in_loop = page->table && page->table->steps_seen > 0 &&
                          point->time >= page->table->origin + page->table->from &&
                          point->time <= page->table->origin + page->table->to;
        page_add_number(out, (double)point->time / 1e3);
        page_add_number(out, is_in_loop ? floor(step_at(page->table, point->time)) : NAN);
        page_add_number(
            out, ((double)point->bytes[MEMORY_HELD] + (double)point->bytes[MEMORY_COPIED]) / 1e6);
    }
    buffer_add_text(out, "]}");
    buffer_free_scratch(&name, out);
}

void page_add_memory(struct page_data *page, const struct findings *findings) {
    ARRAY(struct curve) curves = {0};
    bool is_wanted = false;
    ARRAY_EACH (memory, page->profile->memory) {
        struct curve curve = {memory, SIZE_MAX};
        for (size_t i = findings->list.count; i-- > 0;) {
            curve.finding = findings->list.items[i].grower == memory ? i : curve.finding;
        }
        is_wanted |= curve.finding != SIZE_MAX || memory->record.is_always_sampled;
        page->json.failed |= memory->record.points.count > 1 && !ARRAY_APPEND(curves, curve);
    }
    ARRAY_SORT(curves, by_interest);
    json_open(&page->json, "memory", "[");
    for (size_t i = 0; is_wanted && i < MIN_OF(curves.count, MAX_CURVES); i++) {
        add_curve(page, curves.items[i]);
    }
    buffer_add_text(&page->json, "]");
    free(curves.items);
}

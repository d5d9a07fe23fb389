/* The page of a comparison. */
#include "export/page.h"
#include "output/changes.h"
#include "output/labels.h"

enum { MOST_STACKS = 20000 };

/* Each is a frame and its own time on each side; each frame is its parent and its name. */
static void add_stacks(struct buffer *out, const struct difference *difference) {
    const struct stacks *names = &difference->names;
    const change_list *changes =
        &difference
             ->changes[difference_has_stacks(difference) ? CHANGE_OF_STACK : CHANGE_OF_SECTION];
    page_open(out, "frames", "[null");
    for (uint32_t frame = 1; frame <= names->frames.count; frame++) {
        buffer_printf(out, ",[%u,%u]", stacks_frame(names, frame)->parent,
                      stacks_frame(names, frame)->symbol);
    }
    buffer_add_text(out, "]");
    page_open(out, "names", "[null");
    for (uint32_t symbol = 1; symbol <= names->symbols.count; symbol++) {
        struct buffer label = {0};
        add_printable_place(&label, names, symbol, 0);
        json_comma(out);
        add_json_string(out, buffer_text(&label), label.length);
        buffer_free_scratch(&label, out);
    }
    buffer_add_text(out, "]");
    page_open(out, "changes", "[");
    for (size_t i = 0; i < MIN_OF(changes->count, MOST_STACKS); i++) {
        json_comma(out);
        buffer_printf(out, "[%u", changes->items[i].frame);
        page_add_number(out, changes->items[i].seconds[BEFORE] * 1e6);
        page_add_number(out, changes->items[i].seconds[AFTER] * 1e6);
        buffer_add_text(out, "]");
    }
    buffer_add_text(out, "]");
}

void write_comparison_page(struct export *export) {
    struct buffer json = {0};
    struct buffer verdict = {0};
    buffer_add_text(&json, "{\"comparison\":");
    output_comparison_json(&json, export->comparison);
    add_verdict(&verdict, export->comparison);
    json_text(&json, "verdict", buffer_text(&verdict));
    buffer_printf(&json, ",\"sides\":[%s,%s]", buffer_text(&export->side_steps[BEFORE]),
                  buffer_text(&export->side_steps[AFTER]));
    add_stacks(&json, &export->comparison->difference);
    buffer_add_text(&json, "}");
    buffer_free_scratch(&verdict, &json);
    write_page_around(export, "Comparison", &json);
}

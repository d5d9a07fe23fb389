/* The report page: one HTML file, which holds web/page/ and the figures that it draws.
 *
 * To stay under 10 MB, a page has at most the first 8,192 steps and the 2,048 slowest one by
 * one, and the rest as means over at most 2,048 windows. It lists every section, so tens of
 * thousands of sections take it past that size.
 *
 * The script computes the sums for a range and the running median from this reduced data. Every
 * other figure comes from the report.
 *
 * Ownership: a page borrows its export. Threading: one thread per export.
 * Failure: it is marked in the export.
 */
#pragma once

#include "render/export/export.h"
#include "render/json_writer.h"

struct page_data {
    struct export *export;
    const struct profile *profile;
    const struct step_table *table; /* of the chosen loop, or NULL */
    struct buffer json;
};

/* page.c: writes the page with that JSON object as its data, and frees the JSON. */
void write_page_around(struct export *export, const char *title, struct buffer *json);

/* Appends a number rounded to four digits, to keep the page small. Times are in microseconds. */
void page_add_number(struct buffer *out, double value);

/* Each adds its keys to the open object. */
void page_add_steps(struct buffer *out, const struct profile *profile);
void page_add_stacks(struct page_data *page);
void page_add_tables(struct page_data *page);
void page_add_source(struct page_data *page, const struct folding *folding,
                     const struct findings *findings);
void page_add_memory(struct page_data *page, const struct findings *findings);
void page_add_timeline(struct page_data *page, const struct findings *findings);

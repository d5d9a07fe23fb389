#include "render/sentences.h"

#include <inttypes.h>

#include "analysis/parallel.h"
#include "analysis/wording.h"
#include "base/unicode.h"
#include "render/parallel.h"

enum { FINDINGS_SHOWN = 5 };
/* Any more loops are named after the findings, which must be on the first screen. */
enum { LEADING_LOOPS = 4 };

static const double NOTABLE_UNCOUNTED = 0.05; /* of a loop's time */
static const double NOTABLE_EXCESS = 0.01;    /* of the parent */

struct writer {
    const struct sentence_sink *sink;
    const struct profile *profile;
    struct buffer text;
    const struct findings *findings;
};

void sentence_send(const struct sentence_sink *sink, enum sentence_kind kind, struct buffer *text) {
    struct buffer printable = {0};
    unicode_move_printable(&printable, text);
    sink->write(sink, kind, buffer_text(&printable));
    buffer_free_scratch(&printable, sink->out);
}

static void send_text(struct writer *writer, enum sentence_kind kind) {
    sentence_send(writer->sink, kind, &writer->text);
}

static void add_whole_path(struct writer *writer, uint32_t node) {
    profile_add_path(&writer->text, writer->profile, writer->profile->nodes.items[node].root, node);
}

static void say_headline(struct writer *writer, uint32_t index) {
    const struct profile_node *node = &writer->profile->nodes.items[index];
    const struct tally *steps = &node->loop->steps;
    struct buffer *text = &writer->text;
    add_whole_path(writer, index);
    if (node->root != ROLE_MAIN) {
        buffer_printf(text, " (%s)", table_block_title(&(struct table_block){.role = node->root}));
    }
    if (steps->samples == 0) {
        buffer_add_text(text, ": no finished step");
        send_text(writer, SENTENCE_HEADLINE);
        return;
    }
    buffer_printf(text, ": %" PRIu64 " step%s in ", node->loop->step_count,
                  node->loop->step_count == 1 ? "" : "s");
    add_duration(text, node->loop->total_s);
    buffer_add_text(text, ", ");
    double overlap = node->loop->total_s / loop_elapsed_s(writer->profile, node->loop);
    uint64_t elapsed_ns = overlap > 1 ? (uint64_t)((double)steps->sum / overlap) : steps->sum;
    add_step_rates(text, node->loop, elapsed_ns);
    add_item_rate(text, writer->profile, index, ", ", seconds_of((double)elapsed_ns));
    if (overlap > 1) {
        buffer_printf(text, ", with %.1f steps at a time", overlap);
    }
    buffer_add_text(text, ", median ");
    add_duration(text, node->loop->step_time.p50_s);
    if (steps->between > 0) {
        buffer_add_text(text, "; ");
        add_duration(text, node->loop->between_s);
        buffer_add_text(text, " between steps in all");
    }
    send_text(writer, SENTENCE_HEADLINE);
}

void describe_loop(const struct sentence_sink *sink, const struct profile *profile, uint32_t loop) {
    say_headline(&(struct writer){.sink = sink, .profile = profile}, loop);
}

static void say_words(struct writer *writer, enum sentence_kind kind, const struct buffer *words) {
    buffer_add(&writer->text, words->bytes, words->length);
    send_text(writer, kind);
}

void describe_findings(const struct sentence_sink *sink, const struct findings *findings) {
    struct writer *writer = &(struct writer){.sink = sink};
    for (size_t i = 0; i < MIN_OF(findings->list.count, FINDINGS_SHOWN); i++) {
        say_words(writer, SENTENCE_FINDING, &findings->list.items[i].text);
        if (findings->list.items[i].advice.length > 0) {
            say_words(writer, SENTENCE_ADVICE, &findings->list.items[i].advice);
        }
    }
    if (findings->verdict.length > 0) {
        say_words(writer, SENTENCE_NOTE, &findings->verdict);
    }
    if (findings->list.count > FINDINGS_SHOWN) {
        buffer_printf(&writer->text, "The JSON has %zu more.",
                      findings->list.count - FINDINGS_SHOWN);
        send_text(writer, SENTENCE_NOTE);
    }
    EACH_LINE (at, end, buffer_text(&findings->caveats)) {
        buffer_add(&writer->text, at, (size_t)(end - at));
        send_text(writer, SENTENCE_NOTE);
    }
}

static void say_notes(struct writer *writer, uint32_t index) {
    const struct profile_node *node = &writer->profile->nodes.items[index];
    if (node->loop) {
        ARRAY_EACH (note, writer->findings->notes) {
            if (note->loop == index) {
                say_words(writer, SENTENCE_NOTE, &note->text);
            }
        }
        if (node->loop->step_count > 0 && node->loop->ranks < writer->profile->ranks) {
            const struct profile_loop *own = node->loop;
            add_whole_path(writer, index);
            buffer_printf(&writer->text,
                          " ran in only %u of the %u ranks, with %llu steps in each. Its counts "
                          "and totals are means over all of them.",
                          own->ranks, (unsigned)writer->profile->ranks,
                          (unsigned long long)count_per_rank(own->steps.samples, own->ranks));
            send_text(writer, SENTENCE_NOTE);
        }
        double outside_s = seconds_of((double)node->total_ns) - node->loop->total_s;
        if (node->loop->step_count > 0 &&
            outside_s > NOTABLE_UNCOUNTED * seconds_of((double)node->total_ns)) {
            add_duration(&writer->text, outside_s);
            buffer_add_text(&writer->text, " of ");
            add_whole_path(writer, index);
            buffer_add_text(&writer->text,
                            " is in no counted step: in one that is open or was cut by a reset, or "
                            "after a found loop ended. "
                            "It is in the shares and totals, but not in the time per step.");
            send_text(writer, SENTENCE_NOTE);
        }
    }
    if (-(double)node->self_ns > NOTABLE_EXCESS * (double)node->total_ns) {
        bool has_threads = is_region(node);
        buffer_add_text(&writer->text,
                        has_threads ? "The threads' waits in " : "The durations added to ");
        add_whole_path(writer, index);
        buffer_add_text(&writer->text,
                        has_threads ? " overlap its other sections" : " exceed its own time");
        buffer_add_text(&writer->text, ", so its [untracked] is negative.");
        send_text(writer, SENTENCE_NOTE);
    }
}

static void say_efficiency(struct writer *writer, uint32_t loop) {
    add_rank_efficiency(&writer->text, writer->profile, loop);
    if (writer->text.length > 0) {
        send_text(writer, SENTENCE_HEADLINE);
    }
    add_thread_efficiency(&writer->text, writer->profile, loop);
    if (writer->text.length > 0) {
        send_text(writer, SENTENCE_HEADLINE);
    }
}

/* Says the headlines of up to `count` loops. Returns the row after the last of them. */
static const struct table_row *say_loops(struct writer *writer, const struct table_row *row,
                                         const struct table_row *end, size_t count) {
    for (; row < end && count > 0; row++) {
        if (row->kind == ROW_SECTION && writer->profile->nodes.items[row->node].loop) {
            say_headline(writer, row->node);
            say_efficiency(writer, row->node);
            count--;
        }
    }
    return row;
}

void describe_block(const struct sentence_sink *sink, const struct table *table,
                    const struct table_block *block, const struct findings *findings) {
    struct writer writer = {.sink = sink, .profile = table->profile, .findings = findings};
    const struct table_row *first = &table->rows.items[block->first_row];
    const struct table_row *end = first + block->row_count;
    if (!block->has_loop) {
        bool alone = table->blocks.count == 1 && block->role == ROLE_MAIN;
        buffer_printf(&writer.text, "%s: ", alone ? "sections" : table_block_title(block));
        add_duration(&writer.text, block->total_s);
        if (block->role == ROLE_MAIN && block->total_s > 1.01 * table->profile->wall_s) {
            buffer_add_text(&writer.text, ", a sum of times that overlap");
        }
        send_text(&writer, SENTENCE_HEADLINE);
    }
    const struct table_row *rest = say_loops(&writer, first, end, LEADING_LOOPS);
    if (block == table->blocks.items && findings->loops == 0) {
        say_efficiency(&writer, NO_NODE);
    }
    if (block == table->blocks.items) {
        describe_findings(sink, findings);
    }
    say_loops(&writer, rest, end, SIZE_MAX);
    for (const struct table_row *row = first; row < end; row++) {
        if (row->kind == ROW_SECTION) {
            say_notes(&writer, row->node);
        }
    }
}

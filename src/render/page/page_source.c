/* A page's source text: the lines around the findings' places and the hottest lines. Python's are
 * in the recording. Native code's are read here, if they are no newer than the program.
 *
 * A line's time includes the calls that it makes. */
#include <unistd.h>

#include "base/environment.h"
#include "base/source_text.h"
#include "render/labels.h"
#include "render/page/page.h"

enum { MAX_HOT_LINES = 60 };
static const double MIN_SHARE = 0.002;

struct wanted_line {
    uint32_t file; /* a text of the stacks */
    uint32_t number;
    bool is_written;
    double seconds;
};

typedef ARRAY(struct wanted_line) wanted_lines;

static int by_place(const void *a, const void *b) {
    const struct wanted_line *first = a;
    const struct wanted_line *second = b;
    int order = compare_uint32(&first->file, &second->file);
    return order ? order : compare_uint32(&first->number, &second->number);
}

static int by_falling_time(const void *a, const void *b) {
    return compare_falling(((const struct wanted_line *)a)->seconds,
                           ((const struct wanted_line *)b)->seconds);
}

static void merge_same_lines(wanted_lines *lines) {
    ARRAY_SORT(*lines, by_place);
    size_t kept = 0;
    ARRAY_EACH (line, *lines) {
        if (kept > 0 && by_place(line, &lines->items[kept - 1]) == 0) {
            lines->items[kept - 1].seconds += line->seconds;
        } else {
            lines->items[kept++] = *line;
        }
    }
    lines->count = kept;
}

static wanted_lines hottest_lines(const struct folding *folding, const struct stacks *stacks) {
    wanted_lines hot = {0};
    double all_s = 0;
    ARRAY_EACH (sum, folding->profile->sampled.sums.rows) {
        uint32_t frame = folding->frames[sum->key.stack].user;
        if (frame && has_source_lines(symbol_of(stacks, frame))) {
            double seconds = sampled_seconds(folding->profile, sum);
            all_s += seconds;
            ARRAY_APPEND(hot,
                         (struct wanted_line){symbol_of(stacks, frame)->file,
                                              stacks_frame(stacks, frame)->line, false, seconds});
        }
    }
    merge_same_lines(&hot);
    ARRAY_SORT(hot, by_falling_time);
    hot.count = MIN_OF(hot.count, MAX_HOT_LINES);
    ARRAY_KEEP(line, hot, line->seconds >= MIN_SHARE * all_s);
    return hot;
}

static wanted_lines lines_to_show(const struct folding *folding, const struct stacks *stacks,
                                  const struct findings *findings) {
    wanted_lines hot = hottest_lines(folding, stacks);
    ARRAY_EACH (finding, findings->list) {
        uint32_t frame = finding->culprit.frame;
        if (frame && has_source_lines(symbol_of(stacks, frame))) {
            ARRAY_APPEND(hot, (struct wanted_line){symbol_of(stacks, frame)->file,
                                                   finding->culprit.line, false, 0});
        }
    }
    wanted_lines wanted = {0};
    ARRAY_EACH (line, hot) {
        for (uint32_t number = line->number - MIN_OF(line->number - 1, LINES_AROUND);
             line->number > 0 && number <= line->number + LINES_AROUND; number++) {
            ARRAY_APPEND(wanted, (struct wanted_line){line->file, number, false, 0});
        }
    }
    free(hot.items);
    merge_same_lines(&wanted);
    return wanted;
}

/* Writes [file, number, text]. */
static void add_line(struct buffer *out, struct wanted_line *line, const char *text,
                     size_t length) {
    line->is_written = true;
    json_comma(out);
    buffer_printf(out, "[%u,%u,", line->file, line->number);
    add_json_string(out, text, length);
    buffer_add_text(out, "]");
}

static void add_from_chunk(struct buffer *out, struct cursor cursor, const struct stacks *stacks,
                           wanted_lines *wanted) {
    while (cursor_left(cursor) > 0) {
        char path[LONGEST_TEXT + 1];
        get_text(&cursor, path, sizeof path);
        uint32_t number = get_at_most(&cursor, UINT32_MAX);
        struct cursor text = get_string(&cursor, LONGEST_SOURCE_LINE);
        ARRAY_EACH (line, *wanted) {
            if (line->number == number && !line->is_written && !cursor.failed &&
                strcmp(stacks_text(stacks, line->file), path) == 0) {
                add_line(out, line, (const char *)text.at, cursor_left(text));
            }
        }
    }
}

/* Ranks run the same code, so a few of their recorders have all that is hot. The latest go first,
 * since the code may have been changed for a restart. */
static void add_recorded(struct buffer *out, struct recording *recording, wanted_lines *wanted) {
    enum { MAX_STREAMS = 64 };
    struct buffer payload = {0};
    size_t walked = 0;
    for (size_t i = recording->streams.count; i-- > 0 && walked < MAX_STREAMS;) {
        struct chunk_walk walk = {recording, &recording->streams.items[i], .purpose = WALK_AHEAD,
                                  .wanted = 1U << CHUNK_SOURCE};
        uint64_t last = walk.stream->latest[CHUNK_SOURCE];
        walked += last > 0;
        while (walk.place.sequence < last && walk_next(&walk)) {
            if (walk.chunk.kind == CHUNK_SOURCE && chunk_unpack(&walk.chunk, &payload)) {
                add_from_chunk(out, cursor_over(&payload), &recording->stacks, wanted);
            }
        }
        walk_end(&walk);
    }
    buffer_free_scratch(&payload, out);
}

static void add_native(struct buffer *out, const struct recording *recording,
                       wanted_lines *wanted) {
    struct buffer text = {0};
    ARRAY_EACH (file, recording->source_lines.files) {
        struct source_text source = {0};
        ARRAY_EACH (line, *wanted) {
            bool is_read = line->file == file->path &&
                           (source.lines.count > 0 ||
                            source_text_read(&source, stacks_text(&recording->stacks, file->path),
                                             file->built_unix_ns));
            if (is_read && !line->is_written && line->number <= source.lines.count) {
                buffer_truncate(&text, 0);
                add_source_line(&text, &source, line->number, environ);
                add_line(out, line, buffer_text(&text), text.length);
            }
        }
        source_text_free(&source);
    }
    buffer_free_scratch(&text, out);
}

void page_add_source(struct page_data *page, const struct folding *folding,
                     const struct findings *findings) {
    struct recording *recording = page->export->recording;
    struct buffer *out = &page->json;
    wanted_lines wanted = {0};
    if (folding->frames && environment_flag(SOURCE_VARIABLE, true)) {
        wanted = lines_to_show(folding, &recording->stacks, findings);
    }
    json_open(out, "source", "[");
    add_recorded(out, recording, &wanted);
    add_native(out, recording, &wanted);
    buffer_add_text(out, "]");
    json_open(out, "findingFiles", "[");
    ARRAY_EACH (finding, findings->list) {
        uint32_t frame = finding->culprit.frame;
        page_add_number(out, frame ? symbol_of(&recording->stacks, frame)->file : 0);
    }
    buffer_add_text(out, "]");
    free(wanted.items);
}

#include "format/source_lines.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/debug_files.h"
#include "base/demangle.h"
#include "base/platform/posix.h"
#include "base/ticks.h"

enum { MAX_INLINED = 32, MAX_LIBRARIES = 64 };

/* addr2line does not say how many lines an answer has, so each question is followed by this one. */
#define LAST_ADDRESS "0xffffffffffffffff"

struct answer {
    size_t count;
    struct answered {
        uint32_t name; /* texts of the stacks */
        uint32_t file;
        uint32_t line;
    } frames[MAX_INLINED]; /* the innermost first */
};

static uint32_t text_of(struct stacks *stacks, const char *text, size_t length) {
    return stacks_add_text(stacks, text, MIN_OF(length, LONGEST_TEXT));
}

static uint32_t readable_name(struct source_lines *lines, struct stacks *stacks, uint32_t text) {
    const char *name = stacks_text(stacks, text);
    if (!starts_with(name, "_R") ||
        name[strspn(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_")]) {
        return text;
    }
    struct coprocess *own = &lines->demangler;
    bool is_asked = (own->pid || coprocess_start(own, (const char *[]){"c++filt", "-i", NULL})) &&
                    coprocess_send(own, name) && coprocess_send(own, "\n");
    const char *plain = is_asked ? coprocess_read(own) : NULL;
    const char *generic = plain ? strstr(plain, "::<") : NULL;
    size_t length = generic ? (size_t)(generic - plain) : plain ? strlen(plain) : 0;
    return length ? text_of(stacks, plain, length) : text;
}

uint32_t add_recorded_symbol(struct source_lines *lines, struct stacks *stacks,
                             struct stack_symbol symbol) {
    if (symbol.kind != SYMBOL_NATIVE) {
        return stacks_add_symbol(stacks, symbol);
    }
    symbol.name = readable_name(lines, stacks, symbol.name);
    const char *file = stacks_text(stacks, symbol.file);
    if (!strchr(file, '\t')) {
        return stacks_add_symbol(stacks, symbol);
    }
    uint32_t own = stacks_name_symbol(&lines->recorded, SYMBOL_NATIVE,
                                      stacks_text(stacks, symbol.name), file, symbol.line);
    return own ? own | HAS_ADDRESSES : 0;
}

static void start_reader(struct source_lines *lines, struct source_library *library) {
    const char *file = stacks_text(&lines->recorded, library->file);
    const char *stamp = strrchr(file, '\t') + 1;
    struct buffer path = {0};
    struct buffer now = {0};
    buffer_add(&path, file, (size_t)(stamp - 1 - file));
    int descriptor = open(buffer_text(&path), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    bool is_same = descriptor >= 0 && add_file_stamp(&now, descriptor) &&
                   strcmp(stamp, buffer_text(&now)) == 0;
    struct stat status;
    if (is_same && fstat(descriptor, &status) == 0) {
        library->built_unix_ns = timespec_ns(status.st_mtim);
    }
    if (descriptor >= 0) {
        close(descriptor);
    }
    const char *command[] = {"addr2line", "-afi", "-e", buffer_text(&path), NULL};
    if (!is_same) {
        buffer_printf(&lines->notices,
                      "Source lines are missing for %s, which has changed or is gone.\n",
                      buffer_text(&path));
    } else if (!coprocess_start(&library->reader, command)) {
        buffer_add_text(&lines->notices,
                        "Source lines are missing for native code, since addr2line is "
                        "not installed. It is a part of binutils.\n");
    }
    buffer_free(&path);
    buffer_free(&now);
}

static struct source_library *library_of(struct source_lines *lines, uint32_t file) {
    ARRAY_EACH (library, lines->libraries) {
        if (library->file == file) {
            return library;
        }
    }
    struct source_library *library =
        lines->libraries.count < MAX_LIBRARIES ? ARRAY_PUSH(lines->libraries) : NULL;
    if (library) {
        *library = (struct source_library){.file = file};
        start_reader(lines, library);
    }
    return library;
}

static void note_file(struct source_lines *lines, struct source_file noted) {
    ARRAY_EACH (file, lines->files) {
        if (file->path == noted.path) {
            file->built_unix_ns = MIN_OF(file->built_unix_ns, noted.built_unix_ns);
            return;
        }
    }
    ARRAY_APPEND(lines->files, noted);
}

/* The answer has no frames unless all of them have a file and a line. */
static struct answer ask(struct source_lines *lines, struct coprocess *reader,
                         struct stacks *stacks, uint32_t address) {
    struct answer answer = {0};
    char question[48];
    (void)snprintf(question, sizeof question, "%#x\n" LAST_ADDRESS "\n", address);
    bool is_whole = reader && coprocess_send(reader, question) && coprocess_read(reader);
    bool has_lines = true;
    for (char *line;
         is_whole && (line = coprocess_read(reader)) && strcmp(line, LAST_ADDRESS) != 0;) {
        struct buffer name = {0};
        add_demangled(&name, line);
        const char *place = coprocess_read(reader);
        const char *colon = place ? strrchr(place, ':') : NULL;
        uint32_t number = colon ? (uint32_t)MIN_OF(strtoul(colon + 1, NULL, 10), INT32_MAX) : 0;
        /* With no debug information, a static function still has the name of its file. */
        has_lines &= colon && *place != '?' && (number > 0 || *place == '/');
        if (has_lines) { /* past the limit, the last place goes to the outermost */
            answer.count += answer.count < MAX_INLINED;
            answer.frames[answer.count - 1] = (struct answered){
                readable_name(lines, stacks, text_of(stacks, buffer_text(&name), name.length)),
                text_of(stacks, place, (size_t)(colon - place)), number};
        }
        buffer_free(&name);
    }
    is_whole = is_whole && coprocess_read(reader) && coprocess_read(reader);
    answer.count = is_whole && has_lines ? answer.count : 0;
    return answer;
}

static void add_places(struct source_lines *lines, struct stacks *stacks,
                       const struct stack_frame *frame) {
    const struct stack_symbol *symbol = stacks_symbol(&lines->recorded, frame->symbol);
    const char *name = stacks_text(&lines->recorded, symbol->name);
    const char *file = stacks_text(&lines->recorded, symbol->file);
    struct source_library *library = library_of(lines, symbol->file);
    struct coprocess *reader = library ? &library->reader : NULL;
    struct answer answer = ask(lines, reader, stacks, frame->line / 2);
    /* At first addr2line gives an inlined static function of C++ the name of its caller. */
    if (answer.count > 1 && answer.frames[0].name == answer.frames[answer.count - 1].name) {
        answer = ask(lines, reader, stacks, frame->line / 2);
    }
    /* clang inlines a second copy of an OpenMP region's body into the first, for debuggers. */
    if (answer.count > 1 &&
        strstr(stacks_text(stacks, answer.frames[answer.count - 2].name), "omp_outlined")) {
        struct answered *copy = &answer.frames[--answer.count - 1];
        copy->line = copy->line ? copy->line : copy[1].line;
    }
    struct answer start = answer.count ? ask(lines, reader, stacks, symbol->line) : answer;
    for (size_t i = 0; library && i < answer.count; i++) {
        struct answered own = answer.frames[i];
        note_file(lines, (struct source_file){own.file, library->built_unix_ns});
        bool is_inlined = i + 1 < answer.count;
        const struct answered *first = &start.frames[start.count ? start.count - 1 : 0];
        struct stack_symbol source = {
            SYMBOL_SOURCE, is_inlined ? own.name : text_of(stacks, name, strlen(name)), own.file,
            !is_inlined && first->file == own.file ? first->line : 0};
        ARRAY_APPEND(lines->places,
                     (struct source_place){stacks_add_symbol(stacks, source), own.line});
    }
    if (answer.count == 0) {
        struct stack_symbol plain = {SYMBOL_NATIVE, text_of(stacks, name, strlen(name)),
                                     text_of(stacks, file, (size_t)(strrchr(file, '\t') - file)),
                                     0};
        ARRAY_APPEND(lines->places, (struct source_place){stacks_add_symbol(stacks, plain),
                                                          frame->line & LINE_GUESSED});
    }
}

uint32_t add_recorded_frame(struct source_lines *lines, struct stacks *stacks, uint32_t parent,
                            uint32_t symbol, uint32_t line) {
    if (!(symbol & HAS_ADDRESSES)) {
        return stacks_add_frame(stacks, parent, symbol, line);
    }
    uint32_t address = stacks_add_frame(&lines->recorded, 0, symbol & ~HAS_ADDRESSES, line);
    if (!address || !ARRAY_EXTEND(lines->spans, address + 1)) {
        stacks->failed = true;
        return 0;
    }
    struct source_span *span = &lines->spans.items[address];
    if (span->count == 0) {
        span->first = (uint32_t)lines->places.count;
        add_places(lines, stacks, stacks_frame(&lines->recorded, address));
        span->count = (uint32_t)lines->places.count - span->first;
    }
    for (uint32_t i = span->count; i-- > 0;) {
        const struct source_place *place = &lines->places.items[span->first + i];
        parent =
            place->symbol ? stacks_add_frame(stacks, parent, place->symbol, place->line) : parent;
    }
    return parent;
}

void source_lines_rest(struct source_lines *lines) {
    ARRAY_EACH (library, lines->libraries) {
        coprocess_stop(&library->reader);
    }
    lines->libraries.count = 0;
    coprocess_stop(&lines->demangler);
}

void source_lines_free(struct source_lines *lines) {
    source_lines_rest(lines);
    stacks_free(&lines->recorded);
    free(lines->spans.items);
    free(lines->places.items);
    free(lines->libraries.items);
    free(lines->files.items);
    buffer_free(&lines->notices);
}

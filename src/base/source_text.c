/* Code is shown as it is. Strings and comments are searched for secrets as a command line is, and
 * a string is hidden whole if its statement mentions one. */
#include "base/source_text.h"

#include <ctype.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/platform/posix.h"
#include "base/secrets.h"
#include "base/ticks.h"
#include "base/unicode.h"

enum { LONGEST_SEARCHED = 4096, MAX_STATEMENT_LINES = 100, MIN_PASSWORD_LENGTH = 7 };

/* A piece of a line. A string's quotes, and the marks of a comment, are code. */
struct piece {
    enum { PIECE_CODE, PIECE_STRING, PIECE_COMMENT } kind;
    const char *from;
    const char *to;
};

struct lexer {
    const char *at;
    const char *open;
    bool is_python;
};

/* Each opens a string or a comment. An end of "\n" is never met, since a line has none. */
static const struct mark {
    const char *start;
    const char *end;
    bool in_python;
    bool in_others;
} marks[] = {{"\"\"\"", "\"\"\"", true, false}, {"'''", "'''", true, false},
             {"\"", "\"", true, true},          {"'", "'", true, true},
             {"#", "\n", true, false},          {"//", "\n", false, true},
             {"/*", "*/", false, true},         {"! ", "\n", false, true}};

static const struct mark *mark_at(const struct lexer *lexer) {
    for (const struct mark *mark = marks; mark < marks + COUNT_OF(marks); mark++) {
        if ((lexer->is_python ? mark->in_python : mark->in_others) &&
            starts_with(lexer->at, mark->start)) {
            return mark;
        }
    }
    return NULL;
}

static bool is_quote(const char *mark) { return *mark == '"' || *mark == '\''; }

/* Returns the next piece. The mark that closed the piece before it is skipped. */
static struct piece next_piece(struct lexer *lexer) {
    struct piece piece = {PIECE_CODE, lexer->at, NULL};
    if (lexer->open) {
        piece.kind = is_quote(lexer->open) ? PIECE_STRING : PIECE_COMMENT;
        while (*lexer->at && !starts_with(lexer->at, lexer->open)) {
            lexer->at += piece.kind == PIECE_STRING && *lexer->at == '\\' && lexer->at[1] ? 2 : 1;
        }
        piece.to = lexer->at;
        if (*lexer->at) {
            lexer->at += strlen(lexer->open);
            lexer->open = NULL;
        }
        return piece;
    }
    while (!lexer->open && *(lexer->at += strcspn(lexer->at, "\"'#/!"))) {
        const struct mark *mark = mark_at(lexer);
        lexer->at += mark ? strlen(mark->start) : 1;
        lexer->open = mark ? mark->end : NULL;
    }
    piece.to = lexer->at;
    return piece;
}

static struct lexer lexer_of(const struct source_text *source, const struct text_line *line) {
    return (struct lexer){source->bytes.bytes + line->offset, line->open, source->is_python};
}

/* Returns how the next line begins. `depth` counts the brackets that are open. */
static struct text_line read_line(const struct source_text *source, const struct text_line *line,
                                  uint32_t *depth) {
    struct lexer lexer = lexer_of(source, line);
    char last = ' ';
    while (*lexer.at) {
        struct piece piece = next_piece(&lexer);
        for (const char *at = piece.from; piece.kind == PIECE_CODE && at < piece.to; at++) {
            bool is_bracket = source->is_python || !strchr("{}", *at);
            *depth += is_bracket && strchr("([{", *at);
            *depth -= is_bracket && strchr(")]}", *at) && *depth > 0;
            last = strchr(" \t#", *at) ? last : *at;
        }
    }
    bool is_escaped = lexer.at > source->bytes.bytes + line->offset && lexer.at[-1] == '\\';
    bool stays_open = lexer.open && (lexer.open[1] || (is_escaped && is_quote(lexer.open)));
    bool goes_on = stays_open || *depth > 0 || strchr("=\\&", last);
    return (struct text_line){(uint32_t)(lexer.at + 1 - source->bytes.bytes),
                              goes_on ? line->statement : (uint32_t)source->lines.count,
                              stays_open ? lexer.open : NULL};
}

/* Lines end where Python ends them, so that they have its numbers. */
static void split_lines(struct source_text *source) {
    static const char byte_order_mark[] = "\xEF\xBB\xBF";
    struct buffer *bytes = &source->bytes;
    size_t kept = 0;
    for (size_t i = starts_with(bytes->bytes, byte_order_mark) ? strlen(byte_order_mark) : 0;
         i < bytes->length; i++) {
        i += bytes->bytes[i] == '\r' && bytes->bytes[i + 1] == '\n';
        bytes->bytes[kept++] = strchr("\r\n", bytes->bytes[i]) ? '\0' : bytes->bytes[i];
    }
    buffer_truncate(bytes, kept);
    uint32_t depth = 0;
    for (struct text_line line = {0}; line.offset < kept && ARRAY_APPEND(source->lines, line);) {
        line = read_line(source, &ARRAY_LAST(source->lines), &depth);
    }
}

bool source_text_read(struct source_text *source, const char *path, int64_t unix_ns) {
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    struct stat status;
    bool fits = file >= 0 && fstat(file, &status) == 0 && S_ISREG(status.st_mode) &&
                status.st_size <= LARGEST_SOURCE;
    char *room = fits ? buffer_room(&source->bytes, (size_t)status.st_size) : NULL;
    /* The time of the last change comes after the reading, so that it covers one made meanwhile. */
    bool is_read = room && read(file, room, (size_t)status.st_size) == status.st_size &&
                   (buffer_commit(&source->bytes, (size_t)status.st_size), !fstat(file, &status)) &&
                   timespec_ns(status.st_ctim) <= unix_ns;
    if (file >= 0) {
        close(file);
    }
    /* Templates and settings are compiled under their own names too, and are no program's text. */
    const char *text = buffer_text(&source->bytes);
    const char *type = strrchr(path, '.') ? strrchr(path, '.') + 1 : "";
    source->is_python = is_among(type, strlen(type), " py pyw ") ||
                        (starts_with(text, "#!") && memmem(text, strcspn(text, "\n"), "python", 6));
    if (is_read && (source->is_python ||
                    is_among(type, strlen(type),
                             " c h cc cpp cxx hh hpp hxx cu cuh f for f90 f95 f03 f08 rs "))) {
        split_lines(source);
    } else {
        source_text_free(source);
    }
    return source->lines.count > 0;
}

static size_t name_length(const char *at, const char *end) {
    size_t length = 0;
    while (at + length < end && (isalnum((unsigned char)at[length]) || at[length] == '_')) {
        length++;
    }
    return length;
}

/* A bare "key" is mostly a dict's, and "pass" a statement, unless the string is its value. */
static bool names_a_secret(const char *from, const char *to, const char *string) {
    static const char calls[] = " login log_in signin sign_in connect authenticate HTTPBasicAuth ";
    for (size_t length; from < to; from += length + 1) {
        length = name_length(from, to);
        const char *after = from + length;
        bool is_plain = is_among(from, length, " key pass ") && islower((unsigned char)*from) &&
                        (!string || after + strspn(after, " =:(\"'") < string - 1);
        if (length > 0 && !is_plain &&
            (is_secret(from, length, "word", 4) || is_among(from, length, calls))) {
            return true;
        }
    }
    return false;
}

/* As in "hunter2" or "Tr0ub4dor". A size or a version, as in "float32" or "Conv2d", is no sign. */
static bool is_mixed_word(const char *word, size_t length) {
    static const char known[] =
        " float bfloat int uint complex resnet vgg densenet conv sha utf llama gpt qwen mistral "
        "cifar layer block stage hidden linear step epoch rank seed fold version ";
    size_t digits = 0;
    size_t stem = 0;
    for (size_t i = 0; i < length; i++) {
        digits += isdigit((unsigned char)word[i]) != 0;
        stem += digits == 0;
    }
    bool is_layer = stem + 2 == length && is_among(word + stem, 2, " 1d 2d 3d ");
    return length >= MIN_PASSWORD_LENGTH && digits > 0 && digits < length && !is_layer &&
           !is_among(word, stem, known);
}

/* Returns the first such word of the piece, which is empty if there is none. */
static struct piece mixed_word_in(struct piece piece) {
    for (const char *end; piece.from < piece.to; piece.from = end + 1) {
        for (end = piece.from;
             end < piece.to && (isalnum((unsigned char)*end) || strchr("!@#$%^&", *end)); end++) {
        }
        if (is_mixed_word(piece.from, (size_t)(end - piece.from))) {
            return (struct piece){piece.kind, piece.from, end};
        }
    }
    return (struct piece){piece.kind, piece.to, piece.to};
}

/* The string's own words do not count: "HF_TOKEN" names a secret, and is none. */
static bool could_be_secret(const struct source_text *source, const struct text_line *line,
                            struct piece string) {
    const struct text_line *last = line;
    while (last < &ARRAY_LAST(source->lines) && last[1].statement == line->statement &&
           last - line < MAX_STATEMENT_LINES) {
        last++;
    }
    const char *start = source->bytes.bytes + source->lines.items[line->statement].offset;
    const char *end = strchr(source->bytes.bytes + last->offset, '\0');
    start = string.from - MIN_OF(string.from - start, 2 * LONGEST_SEARCHED);
    end = string.to + MIN_OF(end - string.to, 2 * LONGEST_SEARCHED);
    bool is_one_word = string.from + strcspn(string.from, " /{") >= string.to;
    return (is_one_word && mixed_word_in(string).from < string.to) ||
           names_a_secret(start, string.from, string.from) || names_a_secret(string.to, end, NULL);
}

/* Returns where the secret part of a comment begins, or its end. Code that is commented out keeps
 * its secrets in quotes, and prose has them after the word "password". */
static const char *secret_in_comment(struct piece comment) {
    for (const char *at = comment.from; at < comment.to; at += name_length(at, comment.to) + 1) {
        if (is_among(at, name_length(at, comment.to), " password passwd passphrase pwd ")) {
            return MIN_OF(at + name_length(at, comment.to) + 1, comment.to);
        }
        bool opens_string = is_quote(at) && at > comment.from && !isalnum((unsigned char)at[-1]);
        if (opens_string && names_a_secret(comment.from, comment.to, at + 1)) {
            return at;
        }
    }
    return comment.to;
}

static void add_searched(struct buffer *out, struct piece piece, char *const *variables) {
    const char *end = piece.to;
    piece.to = piece.from + MIN_OF(piece.to - piece.from, LONGEST_SEARCHED);
    piece.to = piece.kind == PIECE_COMMENT ? secret_in_comment(piece) : piece.to;
    struct buffer raw = {0};
    struct buffer text = {0};
    buffer_add(&raw, piece.from, (size_t)(piece.to - piece.from));
    add_text_without_secrets(&text, buffer_text(&raw), variables);
    struct piece rest = {piece.kind, buffer_text(&text), buffer_text(&text) + text.length};
    for (struct piece word; rest.from < rest.to; rest.from = word.to) {
        word = mixed_word_in(rest);
        buffer_add(out, rest.from, (size_t)(word.from - rest.from));
        buffer_add_text(out, word.from < word.to ? HIDDEN_SECRET : "");
    }
    buffer_add_text(out, piece.to < end ? HIDDEN_SECRET : "");
    buffer_free_scratch(&raw, out);
    buffer_free_scratch(&text, out);
}

void add_source_line(struct buffer *out, const struct source_text *source, uint32_t number,
                     char *const *variables) {
    const struct text_line *line = &source->lines.items[number - 1];
    size_t start = out->length;
    for (struct lexer lexer = lexer_of(source, line);
         *lexer.at && out->length - start <= LONGEST_SOURCE_LINE && !out->failed;) {
        struct piece piece = next_piece(&lexer);
        if (piece.kind == PIECE_CODE) {
            buffer_add(out, piece.from, (size_t)(piece.to - piece.from));
        } else if (piece.kind == PIECE_STRING &&
                   piece.from + strspn(piece.from, " \t") < piece.to &&
                   could_be_secret(source, line, piece)) {
            buffer_add_text(out, HIDDEN_SECRET);
        } else {
            add_searched(out, piece, variables);
        }
        buffer_add(out, piece.to, (size_t)(lexer.at - piece.to));
    }
    if (out->length - start > LONGEST_SOURCE_LINE) {
        size_t room = LONGEST_SOURCE_LINE - strlen("…");
        buffer_truncate(out, start + unicode_cut(out->bytes + start, out->length - start, room));
        buffer_add_text(out, "…");
    }
}

void source_text_free(struct source_text *source) {
    buffer_free(&source->bytes);
    free(source->lines.items);
    *source = (struct source_text){0};
}

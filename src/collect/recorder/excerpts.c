/* Records the user's Python source around its hot lines. People edit a file while its job runs, so
 * it is read when it is first seen in a stack, and only if it is as old as the process.
 *
 * It keeps the lines around any line that was sampled three times or that allocated much. A
 * notebook's cells are left out. */
#include <sys/stat.h>

#include "base/environment.h"
#include "base/libraries.h"
#include "base/platform/posix.h"
#include "base/proc.h"
#include "collect/recorder/state.h"

enum { MAX_HELD_BYTES = 16 << 20, MAX_EXCERPT_BYTES = 256 << 10, EXCERPTS_PER_LIMIT = 100 };
#define NO_OWN_LINE UINT32_MAX

void excerpts_start(struct recorder *recorder) {
    if (environment_flag(SOURCE_VARIABLE, true)) {
        recorder->sampling.excerpts.room =
            MIN_OF(recorder->options->max_size / EXCERPTS_PER_LIMIT, MAX_EXCERPT_BYTES);
    }
}

/* A forked worker has the code that its parent loaded. The kernel rounds a start down to a tick. */
static int64_t start_of_code(struct recorder *recorder, const struct watched *process) {
    for (const struct watched *parent; process->record.info.role == ROLE_WORKER &&
                                       (parent = find_process(recorder, process->parent_pid)) &&
                                       parent->id < process->id;) {
        process = parent;
    }
    return proc_start_unix_ns(process->started + 1);
}

static struct own_file *file_of(struct excerpts *excerpts, uint32_t path) {
    ARRAY_EACH (file, excerpts->files) {
        if (file->path == path) {
            return file;
        }
    }
    return NULL;
}

/* A link may have been pointed at another version of the code, as by a deployment. */
static bool has_newer_link(char *path, size_t from, int64_t unix_ns) {
    bool has = false;
    for (char *end = path + from; *end;) {
        end += 1 + strcspn(end + 1, "/");
        char kept = *end;
        *end = '\0';
        struct stat status;
        has |= lstat(path, &status) == 0 && S_ISLNK(status.st_mode) &&
               timespec_ns(status.st_ctim) > unix_ns;
        *end = kept;
    }
    return has;
}

/* The path is the process's own, so that of a container leads into the container. */
static void read_file(struct recorder *recorder, const struct watched *process, uint32_t path) {
    struct excerpts *excerpts = &recorder->sampling.excerpts;
    struct own_file *file =
        excerpts->held_bytes < MAX_HELD_BYTES ? ARRAY_PUSH(excerpts->files) : NULL;
    if (!file) {
        return;
    }
    struct buffer whole = {0};
    if (!process->has_ended) {
        buffer_printf(&whole, "/proc/%d/root", process->pid);
    }
    size_t root_length = whole.length;
    buffer_add_text(&whole, stacks_text(&recorder->sampling.stacks, path));
    *file = (struct own_file){.path = path};
    int64_t since = start_of_code(recorder, process);
    if (!whole.failed && !has_newer_link(whole.bytes, root_length, since)) {
        source_text_read(&file->text, whole.bytes, since);
    }
    if (!file->text.is_python ||
        !(file->lines = calloc(file->text.lines.count + 1, sizeof *file->lines))) {
        source_text_free(&file->text);
    }
    excerpts->held_bytes += file->text.bytes.length + LONGEST_TEXT;
    buffer_free(&whole);
}

/* Returns the innermost frame of the user's own, or NO_OWN_LINE. */
static uint32_t own_frame(struct recorder *recorder, const struct watched *process,
                          uint32_t frame) {
    struct excerpts *excerpts = &recorder->sampling.excerpts;
    const struct stacks *stacks = &recorder->sampling.stacks;
    if (frame == 0 || !ARRAY_EXTEND(excerpts->own_frames, frame + 1)) {
        return NO_OWN_LINE;
    }
    if (excerpts->own_frames.items[frame] == 0) {
        uint32_t above = own_frame(recorder, process, stacks_frame(stacks, frame)->parent);
        const struct stack_symbol *symbol = symbol_of(stacks, frame);
        const char *path = frame_file(stacks, frame);
        bool is_own = symbol->kind == SYMBOL_PYTHON && *path == '/' && !is_library_file(path);
        if (is_own && !file_of(excerpts, symbol->file)) {
            read_file(recorder, process, symbol->file);
        }
        excerpts->own_frames.items[frame] = is_own ? frame : above;
    }
    return excerpts->own_frames.items[frame];
}

static void put_lines_around(struct excerpts *excerpts, const struct stacks *stacks,
                             const struct watched *process, struct own_file *file, uint32_t hot) {
    struct proc_words words;
    char **variables = proc_read_variables(process->pid, &words);
    struct buffer text = {0};
    uint32_t last = (uint32_t)MIN_OF(hot + LINES_AROUND, file->text.lines.count);
    for (uint32_t number = hot - MIN_OF(hot - 1, LINES_AROUND); number <= last; number++) {
        if (!file->lines[number].is_written) {
            file->lines[number].is_written = true;
            buffer_truncate(&text, 0);
            add_source_line(&text, &file->text, number, variables);
            put_text(&excerpts->pending, stacks_text(stacks, file->path));
            put_varint(&excerpts->pending, number);
            put_text(&excerpts->pending, buffer_text(&text));
        }
    }
    buffer_free(&text);
}

void note_hot_stack(struct recorder *recorder, const struct watched *process, uint32_t stack,
                    uint8_t samples) {
    struct excerpts *excerpts = &recorder->sampling.excerpts;
    const struct stacks *stacks = &recorder->sampling.stacks;
    uint32_t frame = excerpts->pending.length < excerpts->room ? own_frame(recorder, process, stack)
                                                               : NO_OWN_LINE;
    struct own_file *file =
        frame == NO_OWN_LINE ? NULL : file_of(excerpts, symbol_of(stacks, frame)->file);
    uint32_t line = file ? stacks_frame(stacks, frame)->line : 0;
    if (line > 0 && line <= file->text.lines.count && file->lines[line].samples < HOT_SAMPLES &&
        (file->lines[line].samples += samples) >= HOT_SAMPLES) {
        put_lines_around(excerpts, stacks, process, file, line);
    }
}

void write_excerpts(struct recorder *recorder) {
    struct excerpts *excerpts = &recorder->sampling.excerpts;
    if (excerpts->pending.length > 0) {
        uint64_t before = recorder->lasting_bytes;
        buffer_truncate(&recorder->payload, 0);
        buffer_add(&recorder->payload, excerpts->pending.bytes, excerpts->pending.length);
        write_state(recorder, NULL, CHUNK_SOURCE, true);
        excerpts->room -= MIN_OF(excerpts->room, recorder->lasting_bytes - before);
        buffer_truncate(&excerpts->pending, 0);
    }
}

void excerpts_free(struct excerpts *excerpts) {
    ARRAY_EACH (file, excerpts->files) {
        source_text_free(&file->text);
        free(file->lines);
    }
    free(excerpts->files.items);
    free(excerpts->own_frames.items);
    buffer_free(&excerpts->pending);
}

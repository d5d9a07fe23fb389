#include "model/selection.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/environment.h"

enum { LONGEST_LIST = 300 };

static void add_choice(struct buffer *choices, const char *text) {
    struct buffer item = {0};
    buffer_printf(&item, " %s,", text);
    if (!strstr(buffer_text(choices), buffer_text(&item)) && choices->length < LONGEST_LIST) {
        buffer_add_text(choices, buffer_text(&item));
        buffer_add_text(choices, choices->length < LONGEST_LIST ? "" : " ...,");
    }
    buffer_free(&item);
}

static void add_number_choice(struct buffer *choices, int64_t number) {
    char text[24];
    (void)snprintf(text, sizeof text, "%" PRId64, number);
    add_choice(choices, text);
}

static void end_with_choices(struct buffer *error, struct buffer *choices) {
    buffer_truncate(choices, choices->length - (choices->length > 0));
    buffer_printf(error, "; there is%s%s", choices->length ? "" : " none", buffer_text(choices));
}

bool parse_step_range(const char *text, struct selection *selection, struct buffer *error) {
    enum { MAX_DIGITS = 18 };
    size_t first = strspn(text, "0123456789");
    size_t second = text[first] == ':' ? strspn(text + first + 1, "0123456789") : 0;
    bool is_valid =
        text[first] == ':' && !text[first + 1 + second] && MAX_OF(first, second) <= MAX_DIGITS;
    if (is_valid) {
        selection->step = strtoll(text, NULL, 10);
        selection->steps_end = second ? strtoll(text + first + 1, NULL, 10) : INT64_MAX;
    }
    if (!is_valid || selection->steps_end <= selection->step) {
        buffer_printf(error, "steps are given as A:B, from A up to but not including B, not \"%s\"",
                      text);
    }
    return is_valid && selection->steps_end > selection->step;
}

bool thread_is_selected(const struct recorded_process *process, uint32_t thread_id,
                        const struct selection *selection) {
    const char *wanted = selection->thread;
    char *end = NULL;
    if (!wanted || (strtoull(wanted, &end, 10) == thread_id && *wanted && !*end) ||
        (strcmp(wanted, "main") == 0 && thread_id == process->snapshot.pid)) {
        return true;
    }
    ARRAY_EACH (thread, process->record.info.usage.threads) {
        if (thread->id == thread_id && strcmp(thread->name, wanted) == 0) {
            return true;
        }
    }
    return false;
}

static bool has_selected_thread(const struct recorded_process *process,
                                const struct selection *selection, struct buffer *choices) {
    bool found = !selection->thread;
    ARRAY_EACH (lane, process->snapshot.lanes) {
        found = found || thread_is_selected(process, lane->thread_id, selection);
        if (!found) {
            add_number_choice(choices, lane->thread_id);
        }
    }
    ARRAY_EACH (thread, process->record.info.usage.threads) {
        found = found || thread_is_selected(process, thread->id, selection);
    }
    return found;
}

static uint32_t attempts_of(const struct stream *stream) {
    uint32_t count = 1;
    ARRAY_EACH (process, stream->processes) {
        count = MAX_OF(count, process->record.attempt + 1);
    }
    return count;
}

uint32_t count_attempts(const struct recording *recording) {
    uint32_t count = 1;
    ARRAY_EACH (stream, recording->streams) {
        count = MAX_OF(count, attempts_of(stream));
    }
    return count;
}

bool select_processes(struct recording *recording, const struct selection *selection) {
    if (selection->attempt > count_attempts(recording)) {
        buffer_printf(&recording->error, "there is no attempt %" PRId64 "; the last is %u",
                      selection->attempt, count_attempts(recording));
        return false;
    }
    enum { RANK, PID, THREAD, FILTERS };
    struct buffer choices[FILTERS] = {{0}};
    size_t furthest = RANK; /* the filter that no process got past, or FILTERS */
    ARRAY_EACH (stream, recording->streams) {
        int64_t attempt =
            selection->attempt == LAST_ATTEMPT ? attempts_of(stream) : selection->attempt;
        ARRAY_EACH (process, stream->processes) {
            const struct process_info *info = &process->record.info;
            if (attempt != ANY && process->record.attempt + 1 != attempt) {
                process->is_selected = false;
                continue;
            }
            size_t reached = FILTERS;
            if (selection->rank != ANY && info->rank != selection->rank) {
                reached = RANK;
            } else if (selection->pid != ANY && info->pid != selection->pid) {
                reached = PID;
                add_number_choice(&choices[PID], info->pid);
            } else if (!has_selected_thread(process, selection, &choices[THREAD])) {
                reached = THREAD;
            }
            if (reached == RANK && info->rank != NO_RANK) {
                add_number_choice(&choices[RANK], info->rank);
            }
            process->is_selected = reached == FILTERS;
            furthest = MAX_OF(furthest, reached);
        }
    }
    bool narrowed = selection->rank != ANY || selection->pid != ANY || selection->thread;
    if (narrowed && furthest == THREAD) {
        buffer_printf(&recording->error, "there is no thread %s", selection->thread);
    } else if (narrowed && furthest < THREAD) {
        buffer_printf(&recording->error, "there is no %s %" PRId64,
                      furthest == PID ? "process" : "rank",
                      furthest == PID ? selection->pid : selection->rank);
    }
    if (narrowed && furthest < FILTERS) {
        end_with_choices(&recording->error, &choices[furthest]);
    }
    for (size_t i = 0; i < FILTERS; i++) {
        buffer_free(&choices[i]);
    }
    return !narrowed || furthest == FILTERS;
}

void add_path_text(struct buffer *out, const struct snapshot *snapshot, uint32_t path) {
    const struct snapshot_path *own = &snapshot->paths.items[path];
    if (own->parent != ROOT_PATH) {
        add_path_text(out, snapshot, own->parent);
        buffer_add_text(out, "/");
    }
    buffer_add(out, path_name(snapshot, path), own->name_length);
}

struct loop_search {
    const struct selection *selection;
    struct loop_choice *choice;
    struct buffer choices;
    uint128 best_score;
};

static void consider_loops(struct loop_search *search, const struct recorded_process *process,
                           const struct snapshot_lane *lane, const bool *is_outer) {
    const struct snapshot *snapshot = &process->snapshot;
    const char *wanted = search->selection->loop;
    struct buffer text = {0};
    ARRAY_EACH (row, lane->rows) {
        const struct snapshot_path *path = &snapshot->paths.items[row->path];
        if (path->kind != PATH_LOOP) {
            continue;
        }
        buffer_truncate(&text, 0);
        add_path_text(&text, snapshot, row->path);
        add_choice(&search->choices, buffer_text(&text));
        bool is_exact = wanted && strcmp(wanted, buffer_text(&text)) == 0;
        bool matches = !wanted || is_exact ||
                       strcmp(wanted, buffer_text(&text) + text.length - path->name_length) == 0;
        bool is_main = process->record.info.role == ROLE_MAIN;
        unsigned preference = 1 + 8 * is_exact + 4 * is_main + 2 * !is_outer[row->path];
        uint128 score = (uint128)preference << 64 | row->tally.sum;
        if (matches && score > search->best_score) {
            search->best_score = score;
            search->choice->role = process->record.info.role;
            buffer_truncate(&search->choice->path, 0);
            buffer_add(&search->choice->path, text.bytes, text.length);
        }
    }
    buffer_free(&text);
}

static bool consider_process(struct loop_search *search, const struct recorded_process *process) {
    const struct snapshot *snapshot = &process->snapshot;
    bool *is_outer = calloc(snapshot->paths.count, sizeof *is_outer);
    if (!is_outer) {
        return false;
    }
    ARRAY_EACH (path, snapshot->paths) {
        is_outer[path->loop] |= path->kind == PATH_LOOP;
    }
    ARRAY_EACH (path, snapshot->paths) {
        /* A rollout is only one half of a round, so the round goes first. */
        bool is_rollout =
            path_is_named(snapshot, (size_t)(path - snapshot->paths.items), ROLLOUT_NAME);
        is_outer[path->loop] &= path->kind != PATH_LOOP || !is_rollout;
    }
    ARRAY_EACH (lane, snapshot->lanes) {
        consider_loops(search, process, lane, is_outer);
    }
    free(is_outer);
    return true;
}

bool choose_loop(struct recording *recording, const struct selection *selection,
                 struct loop_choice *choice) {
    struct loop_search search = {.selection = selection, .choice = choice};
    EACH_PROCESS (stream, process, recording) {
        recording->out_of_memory |= process->is_selected && !consider_process(&search, process);
    }
    if (search.best_score == 0 && selection->loop) {
        buffer_printf(&recording->error, "there is no loop \"%s\"", selection->loop);
        end_with_choices(&recording->error, &search.choices);
    } else if (search.best_score == 0) {
        buffer_add_text(&recording->error, "the recording has no loop, so it has no steps");
    }
    buffer_free(&search.choices);
    return search.best_score != 0;
}

uint32_t chosen_loop_in(const struct recorded_process *process, const struct loop_choice *choice) {
    const struct snapshot *snapshot = &process->snapshot;
    struct buffer text = {0};
    uint32_t found = ROOT_PATH;
    bool has_role = process->record.info.role == choice->role;
    for (uint32_t id = ROOT_PATH + 1; has_role && !found && id < snapshot->paths.count; id++) {
        if (snapshot->paths.items[id].kind == PATH_LOOP) {
            buffer_truncate(&text, 0);
            add_path_text(&text, snapshot, id);
            found = buffer_equals(&text, &choice->path) ? id : ROOT_PATH;
        }
    }
    buffer_free(&text);
    return found;
}

/* Decides which of the traced processes and threads are the main ones, which files are ranks, and
 * which are later captures of the same rank.
 *
 * The captures of one rank are joined, and a file with the same events as another is left out.
 * The report says when that happens, or when files are taken for ranks. Within one file, further
 * processes count as workers. */
#include "import/finish.h"

static const char *name_of(const struct builder *builder, uint32_t text) {
    return stacks_text(&builder->stacks, text);
}

static bool is_valid_id(int64_t id) { return id > 0 && id <= INT32_MAX; }

static double claim_to_be_main(const struct builder *builder, const struct traced_thread *thread) {
    bool has_process_id = thread->id == builder->traced.items[thread->process].pid;
    return 8 * !strcmp(name_of(builder, thread->name), "MainThread") + 4 * has_process_id +
           2 * thread->has_steps + 1 - 1 / (double)thread->slices;
}

static void choose_threads(struct builder *builder) {
    ARRAY_EACH (series, builder->ranges.series) {
        builder->threads.items[series->thread].has_steps |= series->use == SERIES_LOOP;
    }
    for (uint32_t number = 1; number < builder->threads.count; number++) {
        const struct traced_thread *thread = &builder->threads.items[number];
        struct traced_process *process = &builder->traced.items[thread->process];
        if (thread->slices == 0 || builder->captures.items[process->capture].is_left_out) {
            continue;
        }
        process->has_loop |= thread->has_steps || thread->kernels > 0;
        if (!process->main_thread ||
            claim_to_be_main(builder, thread) >
                claim_to_be_main(builder, &builder->threads.items[process->main_thread])) {
            process->main_thread = process->leader = number;
        }
    }
}

/* Sorted by `key`, captures are in order of time, and the main process of each comes first. */
struct candidate {
    int64_t key[4];
    struct traced_process *process;
};

static int by_key(const void *a, const void *b) {
    const struct candidate *first = a;
    const struct candidate *second = b;
    size_t i = 0;
    while (i + 1 < COUNT_OF(first->key) && first->key[i] == second->key[i]) {
        i++;
    }
    return (first->key[i] > second->key[i]) - (first->key[i] < second->key[i]);
}

static struct candidate candidate_of(const struct builder *builder,
                                     struct traced_process *process) {
    const char *name = name_of(builder, process->name);
    int lowliness = 8 * process->is_device + 4 * !!strcmp(name, "MainProcess") +
                    2 * ends_with(name, "worker") + !process->has_loop;
    return (struct candidate){{builder->captures.items[process->capture].start, process->capture,
                               lowliness, is_valid_id(process->pid) ? process->pid : INT64_MAX},
                              process};
}

typedef ARRAY(struct candidate) candidate_list;

static bool starts_capture(const candidate_list *list, const struct candidate *candidate) {
    return candidate == list->items ||
           candidate->process->capture != candidate[-1].process->capture;
}

/* Files that state no rank, but whose loops ran at the same time, are ranks all the same. */
static void infer_ranks(struct builder *builder, const candidate_list *list) {
    ARRAY(int64_t) ends = {0}; /* by rank */
    ARRAY_EACH (capture, builder->captures) {
        if (capture->rank != NO_RANK) {
            return;
        }
    }
    ARRAY_EACH (candidate, *list) {
        struct capture *capture = &builder->captures.items[candidate->process->capture];
        if (starts_capture(list, candidate) && candidate->process->has_loop) {
            size_t rank = 0;
            while (rank < ends.count && ends.items[rank] > capture->start) {
                rank++;
            }
            if (ARRAY_EXTEND(ends, rank + 1)) {
                ends.items[rank] = capture->end;
                capture->rank = (int)rank;
            }
        }
    }
    ARRAY_EACH (capture, builder->captures) {
        capture->rank = ends.count > 1 ? MAX_OF(capture->rank, 0) : NO_RANK;
    }
    if (ends.count > 1) {
        builder_notice(builder,
                       "The files state no ranks, so those are in the order of their starts.");
    }
    free(ends.items);
}

/* Returns the process's index in the recording. */
static size_t place_process(struct builder *builder, const struct traced_process *traced,
                            bool is_first) {
    struct capture *capture = &builder->captures.items[traced->capture];
    int rank = traced->rank != NO_RANK ? traced->rank : capture->rank;
    size_t count = builder->processes.count;
    uint32_t pid = is_valid_id(traced->pid) ? (uint32_t)traced->pid
                   : count > 0              ? INT32_MAX - (uint32_t)count
                                            : 1;
    size_t main = count;
    size_t place = count;
    for (size_t i = 0; i < count && place == count; i++) {
        const struct built_process *known = &builder->processes.items[i];
        bool goes_on =
            is_first && traced->has_loop && known->main == i && known->end <= capture->start;
        if (known->rank == rank) {
            main = known->main;
            place = goes_on || known->pid == pid ? i : count;
            capture->follows_another |= goes_on;
        }
    }
    if (place == count) {
        builder_require(builder, ARRAY_APPEND(builder->processes,
                                              (struct built_process){pid, rank, .main = main}));
    }
    if (!builder->error) {
        builder->processes.items[place].end = capture->end;
    }
    return place;
}

static void name_thread(struct builder *builder, uint32_t number, size_t place) {
    struct traced_thread *thread = &builder->threads.items[number];
    struct traced_process *traced = &builder->traced.items[thread->process];
    uint32_t pid = builder->processes.items[place].pid;
    bool keeps_id = is_valid_id(thread->id) && thread->id != pid;
    uint32_t id = number == traced->main_thread ? pid
                  : keeps_id                    ? (uint32_t)thread->id
                                                : INT32_MAX / 2 - number;
    if (thread->has_steps && !builder->threads.items[traced->leader].has_steps) {
        traced->leader = number;
    }
    struct stacks *stacks = &builder->stacks;
    const struct stack_symbol names[] = {
        {SYMBOL_PROCESS, .name = traced->name ? traced->name : stacks_add_text(stacks, "", 0)},
        {SYMBOL_THREAD, .name = thread->name ? thread->name : stacks_add_text(stacks, "", 0)}};
    uint32_t above = stacks_add_frame(stacks, 0, stacks_add_symbol(stacks, names[0]), pid);
    thread->key = (struct sample_key){
        (uint32_t)place + 1, id,
        .owner = stacks_add_frame(stacks, above, stacks_add_symbol(stacks, names[1]), 0)};
}

/* The time in which nothing was captured is cut out, since it would count as between the steps. */
static void join_captures(struct builder *builder, const candidate_list *list) {
    int64_t first = builder->captures.items[list->items[0].process->capture].start;
    int64_t origin = first;
    int64_t end = first;
    bool has_later = false;
    ARRAY_EACH (candidate, *list) {
        struct capture *capture = &builder->captures.items[candidate->process->capture];
        origin += MAX_OF(capture->start - end, 0);
        end = MAX_OF(end, capture->end);
        capture->origin = origin;
        has_later |= capture->follows_another;
    }
    if (has_later && origin > first) {
        struct buffer gap = {0};
        add_duration(&gap, seconds_of((double)(origin - first)));
        builder_notice(builder, "The captures are joined, without the %s between them.",
                       buffer_text(&gap));
        buffer_free(&gap);
    }
}

void arrange_processes(struct builder *builder) {
    choose_threads(builder);
    candidate_list list = {0};
    ARRAY_EACH (process, builder->traced) {
        builder_require(builder, !process->main_thread ||
                                     ARRAY_APPEND(list, candidate_of(builder, process)));
    }
    size_t *places = calloc(builder->traced.count, sizeof *places);
    builder_require(builder, places);
    if (places && list.count > 0) {
        ARRAY_SORT(list, by_key);
        infer_ranks(builder, &list);
        ARRAY_EACH (candidate, list) {
            places[candidate->process - builder->traced.items] =
                place_process(builder, candidate->process, starts_capture(&list, candidate));
        }
        join_captures(builder, &list);
    }
    for (uint32_t number = 1; places && number < builder->threads.count && !builder->error;
         number++) {
        const struct traced_thread *thread = &builder->threads.items[number];
        if (thread->slices > 0 && builder->traced.items[thread->process].main_thread) {
            name_thread(builder, number, places[thread->process]);
        }
    }
    free(places);
    free(list.items);
}

/* Nests a trace's slices. Functions become samples and calls, and sections become events. The two
 * nest apart, since an annotation begins inside one call and ends inside another.
 *
 * A slice that outlasts its parent is shortened, and the report says so. */
#include <inttypes.h>

#include "format/event_codec.h"
#include "import/finish.h"

enum { BLOCK_SIZE = 128 << 10, ROUNDING_NS = 1000, PROGRESS_EVERY = 1 << 16 };

typedef ARRAY(struct open_slice {
    struct timed_slice slice;
    uint32_t frame;
    uint32_t path; /* of a section */
    uint32_t loop; /* the frame of the step that it is, or lies in */
    uint64_t self_ns;
    int64_t step;
}) open_slices;

struct nesting {
    struct builder *builder;
    open_slices functions;
    open_slices sections;
    ARRAY(uint32_t) times_open; /* by symbol */
    uint64_t shortened;
    uint64_t shortened_ns;
    struct buffer events;

    struct lane {
        struct traced_thread *thread;
        int64_t now;
        struct block_head head;
        struct event_context context;
        struct predictor predictor;
        uint32_t event_count;
    } lane;
};

static struct open_slice innermost(const open_slices *open) {
    return open->count ? ARRAY_LAST(*open) : (struct open_slice){.step = NO_STEP};
}

static void write_block(struct nesting *nesting) {
    struct builder *builder = nesting->builder;
    struct lane *lane = &nesting->lane;
    if (nesting->events.length > 0) {
        put_block_head(&builder->payload, &lane->head);
        put_string(&builder->payload, nesting->events.bytes, nesting->events.length);
        builder_chunk(builder, (struct chunk){.kind = CHUNK_EVENTS, .events = lane->event_count},
                      &builder->payload);
        builder->events += lane->event_count;
        lane->head.number++;
        lane->head.context = lane->context;
        lane->predictor = (struct predictor){0};
        lane->event_count = 0;
    }
    buffer_free_scratch(&nesting->events, &builder->payload);
}

static void add_sample(struct nesting *nesting, uint32_t stack, int64_t start, int64_t end) {
    struct sample sample = {nesting->lane.thread->key, (uint64_t)start, (uint64_t)(end - start),
                            NO_STEP};
    sample.key.stack = stack;
    if (nesting->sections.count > 0) {
        sample.key.section = ARRAY_LAST(nesting->sections).frame;
        sample.step = ARRAY_LAST(nesting->sections).step;
    }
    builder_sample(nesting->builder, sample);
}

static void pass_time(struct nesting *nesting, int64_t until) {
    if (nesting->functions.count > 0 && until > nesting->lane.now) {
        struct open_slice *top = &ARRAY_LAST(nesting->functions);
        top->self_ns += (uint64_t)(until - nesting->lane.now);
        add_sample(nesting, top->frame, nesting->lane.now, until);
    }
    nesting->lane.now = until;
}

static void note_position(struct nesting *nesting) {
    if (nesting->builder->gpu_work.count > 0) {
        struct open_slice top = innermost(&nesting->sections);
        builder_require(nesting->builder,
                        ARRAY_APPEND(nesting->lane.thread->positions,
                                     (struct section_change){(uint64_t)nesting->lane.now, top.frame,
                                                             top.loop, top.step}));
    }
}

static bool edge_recurs(const open_slices *functions) {
    const struct open_slice *open = functions->items;
    size_t last = functions->count - 1;
    for (size_t i = last - 1; i >= 1 && last - i < DEEPEST_STACK; i--) {
        if (open[i].slice.symbol == open[last].slice.symbol &&
            open[i - 1].slice.symbol == open[last - 1].slice.symbol) {
            return true;
        }
    }
    return false;
}

static void close_function(struct nesting *nesting) {
    const struct open_slice *top = &ARRAY_LAST(nesting->functions);
    pass_time(nesting, top->slice.end);
    bool recurs = --nesting->times_open.items[top->slice.symbol] > 0;
    if (top->slice.kind == SLICE_CALL) {
        struct sample_key key = {top->slice.thread, .stack = top->frame};
        builder_calls(nesting->builder,
                      sum_of_calls(key, 1, top->self_ns,
                                   (uint64_t)(top->slice.end - top->slice.start), recurs,
                                   recurs && edge_recurs(&nesting->functions)));
    }
    nesting->functions.count--;
}

static void close_section(struct nesting *nesting) {
    const struct open_slice *top = &ARRAY_LAST(nesting->sections);
    struct lane *lane = &nesting->lane;
    pass_time(nesting, top->slice.end);
    if (top->path != ROOT_PATH) {
        uint8_t bytes[LONGEST_EVENT];
        struct event event = {EVENT_CALL, top->path, top->step, (uint64_t)top->slice.end,
                              (uint64_t)(top->slice.end - top->slice.start)};
        buffer_add(&nesting->events, bytes,
                   (size_t)(write_event(bytes, &lane->context, &lane->predictor, &event) - bytes));
        nesting->builder->end = MAX_OF(nesting->builder->end, event.end);
        lane->event_count++;
    }
    nesting->sections.count--;
    note_position(nesting);
    if (nesting->events.length >= BLOCK_SIZE) {
        write_block(nesting);
    }
}

/* An empty slice at the very end of another counts as inside it. */
static bool has_ended(const open_slices *open, const struct timed_slice *next) {
    return open->count > 0 && ARRAY_LAST(*open).slice.end <= next->start &&
           ARRAY_LAST(*open).slice.end < next->end;
}

static void close_before(struct nesting *nesting, const struct timed_slice *next) {
    for (;;) {
        bool closes_function = has_ended(&nesting->functions, next);
        if (has_ended(&nesting->sections, next) &&
            (!closes_function ||
             ARRAY_LAST(nesting->sections).slice.end < ARRAY_LAST(nesting->functions).slice.end)) {
            close_section(nesting);
        } else if (closes_function) {
            close_function(nesting);
        } else {
            return;
        }
    }
}

/* Finds or adds the section's path, and numbers it if it is a step. The path stays ROOT_PATH if it
 * would exceed a limit. */
static void place_section(struct nesting *nesting, struct open_slice *open, uint32_t parent) {
    struct builder *builder = nesting->builder;
    const struct timed_slice *slice = &open->slice;
    struct built_process *process =
        &builder->processes.items[nesting->lane.thread->key.process - 1];
    bool has_room = process->paths.frames.count < PATH_LIMIT &&
                    (!parent || stacks_frame(&process->paths, parent)->depth < DEPTH_LIMIT);
    process->paths.limit = has_room ? 0 : 1;
    uint32_t path = stacks_add_frame(&process->paths, parent, slice->symbol, slice->kind);
    if (slice->kind == SLICE_STEP && ARRAY_EXTEND(process->next_steps, path + 1)) {
        int64_t *next = &process->next_steps.items[path];
        int64_t own = (int64_t)slice->line_or_step - 1;
        /* Two runs in one folder may use the same numbers. */
        bool is_taken = own < *next && capture_of(builder, slice->thread)->follows_another;
        open->step = own < 0 || is_taken ? *next : own;
        *next = open->step + 1;
    }
    uint32_t name = stacks_symbol(&builder->stacks, slice->symbol)->name;
    struct snapshot_path fresh = {parent, slice->kind == SLICE_STEP ? PATH_LOOP : PATH_SECTION,
                                  (uint32_t)stacks_text_length(&builder->stacks, name),
                                  .first_step = open->step};
    process->snapshot.pid = process->pid;
    bool exists =
        snapshot_add_root(&process->snapshot) &&
        (path < process->snapshot.paths.count ||
         snapshot_add_path(&process->snapshot, fresh, stacks_text(&builder->stacks, name)));
    builder->was_cut |= !path;
    open->path = exists ? path : ROOT_PATH;
}

static void open_slice(struct nesting *nesting, struct timed_slice slice) {
    struct builder *builder = nesting->builder;
    bool is_section = slice.kind >= SLICE_SECTION;
    open_slices *stack = is_section ? &nesting->sections : &nesting->functions;
    struct open_slice parent = innermost(stack);
    if (stack->count > 0 && slice.end > parent.slice.end) {
        bool is_rounding = slice.end - parent.slice.end <= ROUNDING_NS;
        nesting->shortened += !is_rounding;
        nesting->shortened_ns += is_rounding ? 0 : (uint64_t)(slice.end - parent.slice.end);
        slice.end = parent.slice.end;
    }
    pass_time(nesting, slice.start);
    struct open_slice open = {
        slice,
        builder_frame(builder, parent.frame, slice.symbol, is_section ? 0 : slice.line_or_step),
        .step = parent.step};
    if (is_section) {
        open.loop = slice.kind == SLICE_STEP ? open.frame : parent.loop;
        place_section(nesting, &open, parent.path);
    }
    bool is_added = (slice.symbol < nesting->times_open.count ||
                     ARRAY_EXTEND(nesting->times_open, slice.symbol + 1)) &&
                    ARRAY_APPEND(*stack, open);
    builder_require(builder, is_added);
    if (is_added && is_section) {
        note_position(nesting);
    } else if (is_added) {
        nesting->times_open.items[slice.symbol]++;
    }
}

static void end_lane(struct nesting *nesting) {
    close_before(nesting, &(struct timed_slice){INT64_MAX, .end = INT64_MAX});
    write_block(nesting);
}

/* Settles what could not be known while the slice was read. */
static void resolve(struct builder *builder, struct timed_slice *slice) {
    int64_t origin = capture_of(builder, slice->thread)->origin;
    slice->start -= origin;
    slice->end -= origin;
    if (slice->kind == SLICE_NUMBERED) {
        const char *name = ranges_resolve(&builder->ranges, slice);
        slice->symbol = builder_symbol(builder, SYMBOL_SECTION, name, "", 0);
    } else if (slice->kind == SLICE_CALL && builder->has_stacks) {
        /* The samples give the functions, and these would count the same time again. */
        struct stack_symbol section = {
            SYMBOL_SECTION, .name = stacks_symbol(&builder->stacks, slice->symbol)->name};
        slice->kind = SLICE_SECTION;
        slice->symbol = MAX_OF(stacks_add_symbol(&builder->stacks, section), 1);
    }
}

void nest_slices(struct builder *builder) {
    struct nesting nesting = {.builder = builder};
    struct timed_slice slice;
    for (uint64_t taken = 0; !builder->error && slices_take(&builder->slices, &slice); taken++) {
        struct traced_thread *thread = &builder->threads.items[slice.thread];
        if (builder->show_progress && taken % PROGRESS_EVERY == 0) {
            builder->show_progress(READING_SHARE + (1 - READING_SHARE) * (double)taken /
                                                       (double)builder->slices.count);
        }
        if (!thread->key.process) {
            continue;
        }
        if (thread != nesting.lane.thread) {
            end_lane(&nesting);
            nesting.lane = (struct lane){
                thread, .head = {thread->key.process, slice.thread, thread->key.thread_id}};
        }
        resolve(builder, &slice);
        close_before(&nesting, &slice);
        if (slice.kind == SLICE_STACK) {
            add_sample(&nesting, slice.symbol, slice.start, slice.end);
        } else {
            open_slice(&nesting, slice);
        }
    }
    end_lane(&nesting);
    free(nesting.functions.items);
    free(nesting.sections.items);
    free(nesting.times_open.items);
    if (nesting.shortened > 0) {
        builder_notice(builder,
                       "Slices that outlast the one around them are shortened: %" PRIu64
                       ", by %.6f s in all.",
                       nesting.shortened, (double)nesting.shortened_ns / 1e9);
    }
}

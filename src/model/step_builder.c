#include "model/step_builder.h"

#include "format/detail.h"

/* A step whose end was lost stays open, so there has to be a limit. */
enum { MAX_OPEN_STEPS = 16384, MAX_OPEN_CELLS = 1 << 22, BUCKETS = 512 };
enum { CLOCK_SLACK_NS = 50000 };

/* What the events of one path mean to the loop. */
struct route {
    enum { ROUTE_NONE, ROUTE_STEP, ROUTE_PART, ROUTE_INNER } kind;
    bool is_optimizer;
    uint32_t column;
};

struct open_step {
    struct open_step *next; /* in its bucket, or among the spare ones */
    int64_t number;
    uint64_t from; /* its events so far lie between these two times */
    uint64_t to;
    uint32_t thread_id;
    uint32_t optimizer_calls;
    uint64_t *ends; /* of each section's latest event; they lie after the cells */
    double cells[]; /* sections are in nanoseconds, so that their sums are exact */
};

struct builder {
    struct step_request request;
    struct recording *recording;
    struct route *routes; /* by path */
    size_t width;
    size_t sections;
    struct open_step *current; /* in which the latest event fell; it is in no bucket */
    struct open_step *buckets[BUCKETS];
    size_t in_buckets;
    struct open_step *spare;
    bool has_inner_events;
    uint64_t previous_end;
};

struct sweep {
    const struct selection *selection;
    struct step_range range;
    struct builder *builders;
    size_t count;
};

/* Takes the step out of its bucket. Returns NULL if it is in none. */
static struct open_step *take_step(struct builder *builder, int64_t number) {
    struct open_step **link = &builder->buckets[(uint64_t)number % BUCKETS];
    while (*link && (*link)->number != number) {
        link = &(*link)->next;
    }
    struct open_step *step = *link;
    if (step) {
        *link = step->next;
        builder->in_buckets--;
    }
    return step;
}

static void make_spare(struct builder *builder, struct open_step *step) {
    step->next = builder->spare;
    builder->spare = step;
}

/* Forgets the open steps that have been quiet for longer than the average. */
static void drop_stale_steps(struct builder *builder) {
    uint64_t mean = 0;
    for (size_t i = 0; i < BUCKETS; i++) {
        for (const struct open_step *step = builder->buckets[i]; step; step = step->next) {
            mean += step->to / builder->in_buckets + 1;
        }
    }
    for (size_t i = 0; i < BUCKETS; i++) {
        for (struct open_step *step = builder->buckets[i], *next; step; step = next) {
            next = step->next;
            if (step->to <= mean) {
                make_spare(builder, take_step(builder, step->number));
            }
        }
    }
}

static NOINLINE void put_current_aside(struct builder *builder) {
    if (builder->in_buckets >= MAX_OPEN_STEPS ||
        builder->in_buckets * builder->width >= MAX_OPEN_CELLS) {
        drop_stale_steps(builder);
    }
    struct open_step **bucket = &builder->buckets[(uint64_t)builder->current->number % BUCKETS];
    builder->current->next = *bucket;
    *bucket = builder->current;
    builder->current = NULL;
    builder->in_buckets++;
}

/* Makes that step the current one, and opens it on first use. Returns NULL when memory runs out. */
static struct open_step *switch_to_step(struct builder *builder, int64_t number) {
    if (UNLIKELY(builder->current)) {
        put_current_aside(builder);
    }
    struct open_step *step = UNLIKELY(builder->in_buckets) ? take_step(builder, number) : NULL;
    if (step) {
        return builder->current = step;
    }
    if ((step = builder->spare)) {
        builder->spare = step->next;
    } else if (!(step = malloc(sizeof *step +
                               (builder->width + builder->sections) * sizeof(double)))) {
        builder->recording->out_of_memory = true;
        return NULL;
    }
    *step = (struct open_step){
        .number = number, .from = UINT64_MAX, .ends = (uint64_t *)(step->cells + builder->width)};
    for (size_t column = 0; column < builder->width; column++) {
        step->cells[column] = column < builder->sections ? 0 : NAN;
    }
    return builder->current = step;
}

/* An inner loop's events carry that loop's step numbers. So they are gathered for each lane, under
 * a number that no step has, until the step around them ends. */
static int64_t inner_number(const struct lane_reading *lane) { return -1 - (int64_t)lane->id; }

static void take_inner_events(struct builder *builder, const struct lane_reading *lane,
                              struct open_step *step) {
    struct open_step *inner = take_step(builder, inner_number(lane));
    for (size_t column = 1; inner && column < builder->width; column++) {
        if (!isnan(inner->cells[column])) {
            combine_into(&step->cells[column], COMBINE_SUM, inner->cells[column]);
        }
    }
    if (inner) {
        make_spare(builder, inner);
    }
}

/* A found loop's last step is ended retroactively, once the loop is known to be over. Sections that
 * ran in the meantime carry that step's number, but are not part of it. */
static void drop_later_sections(const struct builder *builder, struct open_step *step,
                                uint64_t end) {
    for (size_t column = 1; column < builder->sections; column++) {
        bool is_timed =
            step->cells[column] > 0 && !builder->request.columns->list.items[column].is_implied;
        step->cells[column] =
            is_timed && step->ends[column] > end + CLOCK_SLACK_NS ? 0 : step->cells[column];
    }
}

static void end_step(struct builder *builder, const struct lane_reading *lane,
                     const struct event *event, struct open_step *step) {
    struct step_row row = {
        .number = event->step,
        .steps = 1,
        .start = MIN_OF(event_start(event), step->from),
        .end = event->end,
        .seconds = seconds_of((double)(int64_t)MIN_OF(event->value, (uint64_t)INT64_MAX / 2)),
        .cells = step->cells,
        .gap_s = (float)gap_before_step(lane, builder->previous_end, event) * 1e-9F,
        .thread_id = lane->thread_id,
        .kind = (uint8_t)MIN_OF(step->optimizer_calls, STEP_KINDS - 1),
        .is_whole = call_is_whole(lane, event),
        .max_cpu_s = NAN,
        .max_wait_s = NAN};
    builder->previous_end = event->end;
    if (UNLIKELY(step->to > event->end + CLOCK_SLACK_NS)) {
        drop_later_sections(builder, step, event->end);
    }
    if (UNLIKELY(builder->has_inner_events)) {
        take_inner_events(builder, lane, step);
    }
    for (size_t column = 1; column < builder->sections; column++) {
        step->cells[column] = step->cells[column] > 0 ? seconds_of(step->cells[column]) : 0;
    }
    step->cells[0] = row.seconds;
    if (row.is_whole || !builder->request.columns) {
        builder->request.visit(builder->request.context, &row);
    }
    make_spare(builder, step);
    builder->current = NULL;
}

static void add_events(struct builder *builder, const struct lane_reading *lane,
                       const struct event *events, size_t count, struct step_range range) {
    const struct columns *columns = builder->request.columns;
    for (const struct event *event = events; event < events + count; event++) {
        struct route route = builder->routes[event->path];
        if (event->step < range.first || event->step > range.last || route.kind == ROUTE_NONE) {
            continue;
        }
        int64_t number = UNLIKELY(route.kind == ROUTE_INNER) ? inner_number(lane) : event->step;
        struct open_step *step = builder->current;
        if ((!step || step->number != number) && !(step = switch_to_step(builder, number))) {
            return;
        }
        if (route.kind == ROUTE_STEP && event_ends_a_call(event)) {
            end_step(builder, lane, event, step);
            continue;
        }
        step->to = event->end;
        step->optimizer_calls += route.is_optimizer && event_ends_a_call(event);
        if (UNLIKELY(!columns)) {
            /* A duration that was measured elsewhere says nothing about when the step began. */
            bool is_added = lane->process->snapshot.paths.items[event->path].kind == PATH_ADDED;
            step->from = MIN_OF(step->from, is_added ? event->end : event_start(event));
            step->thread_id = lane->thread_id;
        } else if (LIKELY(event_has_time(event))) {
            add_section_time(columns, step->cells, route.column, (double)(int64_t)event->value);
            step->ends[route.column] = event->end;
            if (UNLIKELY(builder->request.visit_call) && route.kind == ROUTE_PART) {
                builder->request.visit_call(builder->request.context, number, route.column,
                                            event->end, seconds_of((double)(int64_t)event->value));
            }
        } else if (event->kind == EVENT_COUNTER) {
            combine_into(&step->cells[route.column], COMBINE_SUM, event_counter_value(event));
        }
    }
}

static void visit_events(void *context, struct lane_reading *lane, const struct event *events,
                         size_t count) {
    const struct sweep *sweep = context;
    for (size_t i = 0; i < sweep->count; i++) {
        if (sweep->builders[i].request.process == lane->process &&
            thread_is_selected(lane->process, lane->thread_id, sweep->selection)) {
            add_events(&sweep->builders[i], lane, events, count, sweep->range);
        }
    }
}

static bool wants_process(void *context, const struct recorded_process *process,
                          uint64_t sequence) {
    (void)sequence;
    const struct sweep *sweep = context;
    bool wants = false;
    for (size_t i = 0; i < sweep->count; i++) {
        wants |= sweep->builders[i].request.process == process;
    }
    return wants;
}

static bool wants_range(void *context, const struct event_range *events) {
    struct step_range range = ((const struct sweep *)context)->range;
    return events->lowest_step <= range.last && events->highest_step >= range.first;
}

static void route_paths(struct builder *builder) {
    const struct step_request *request = &builder->request;
    const struct snapshot *snapshot = &request->process->snapshot;
    builder->routes[request->loop].kind = ROUTE_STEP;
    for (uint32_t id = request->loop + 1; id < snapshot->paths.count; id++) {
        const struct snapshot_path *path = &snapshot->paths.items[id];
        struct route *route = &builder->routes[id];
        bool is_part = path->loop == request->loop && path->kind != PATH_LOOP;
        route->column = request->columns ? request->column_of_path[id] : 0;
        route->is_optimizer = is_part && path_is_named(snapshot, id, OPTIMIZER_NAME);
        if (route->column || route->is_optimizer ||
            (is_part && !request->columns && path->kind != PATH_COUNTER)) {
            route->kind = is_part ? ROUTE_PART : ROUTE_INNER;
            builder->has_inner_events |= !is_part;
        }
    }
}

static bool start_builder(struct builder *builder) {
    const struct columns *columns = builder->request.columns;
    builder->width = columns ? columns->list.count : 1;
    builder->sections = columns ? columns->sections : 1;
    builder->routes = calloc(builder->request.process->snapshot.paths.count, sizeof(struct route));
    if (builder->routes) {
        route_paths(builder);
    }
    return builder->routes != NULL;
}

static void finish_builder(struct builder *builder) {
    if (builder->current) {
        put_current_aside(builder);
    }
    for (size_t i = 0; builder->in_buckets > 0 && i < BUCKETS; i++) {
        for (const struct open_step *step; (step = builder->buckets[i]);) {
            if (!builder->request.columns) {
                builder->request.visit(builder->request.context,
                                       &(struct step_row){step->number, 1, step->from, step->to,
                                                          .thread_id = step->thread_id,
                                                          .is_unfinished = true});
            }
            make_spare(builder, take_step(builder, step->number));
        }
    }
    for (struct open_step *step; (step = builder->spare); free(step)) {
        builder->spare = step->next;
    }
    free(builder->routes);
}

void build_steps(struct recording *recording, struct stream *stream,
                 const struct selection *selection, const struct step_request *requests,
                 size_t count, const struct step_range *range) {
    struct sweep sweep = {selection, range ? *range : (struct step_range){0, INT64_MAX},
                          calloc(count + 1, sizeof(struct builder)), 0};
    bool is_ready = sweep.builders != NULL;
    for (; is_ready && sweep.count < count; sweep.count++) {
        sweep.builders[sweep.count].request = requests[sweep.count];
        sweep.builders[sweep.count].recording = recording;
        is_ready = start_builder(&sweep.builders[sweep.count]);
    }
    recording->out_of_memory |= !is_ready;
    if (is_ready && count > 0) {
        read_detail(recording, stream,
                    &(struct detail_visitor){&sweep, visit_events, .wants_process = wants_process,
                                             .wants_range = range ? wants_range : NULL});
    }
    for (size_t i = 0; i < sweep.count; i++) {
        finish_builder(&sweep.builders[i]);
    }
    free(sweep.builders);
}

/* A process's memory rises step by step. It is a leak, pages that a forked worker copies, a heap
 * that is fragmented, or a buffer that fills. */
#include "analysis/bounded_buffers.h"
#include "analysis/device_memory.h"
#include "analysis/memory_trend.h"
#include "analysis/rule.h"
#include "analysis/wording.h"
#include "base/platform.h"

static const double MIN_SHARE = 0.3;   /* of the growth, for what is named as its cause */
static const double MIN_COPIED = 64e6; /* any forked Python copies some tens of megabytes */
static const double MIN_NOTED = 64e6;

struct growth {
    const struct process_memory *memory;
    enum memory_measure measure;
    struct memory_trend trend;
    size_t others; /* processes of its role that grow too */
};

/* Copying stops once every page is the worker's own, and is read too seldom for stretches. It only
 * has to come in several parts, since one jump is the parent's doing, or a collection's. */
static struct memory_trend copying_of(const memory_curve *curve, uint64_t to) {
    enum { MIN_PARTS = 3 };
    struct memory_trend trend = {MEMORY_FLAT};
    size_t parts = 0;
    double largest = 0;
    ARRAY_EACH (point, *curve) {
        double rise = (double)point->bytes[MEMORY_COPIED] - trend.bytes;
        trend.first =
            point->bytes[MEMORY_COPIED] == 0 || point == curve->items ? *point : trend.first;
        if (rise > 0 && point->time > trend.first.time && point->time < to) {
            parts++;
            largest = fmax(largest, rise);
            trend.last = *point;
            trend.bytes += rise;
        }
    }
    trend.shape =
        parts >= MIN_PARTS && trend.bytes - largest >= MIN_COPIED ? MEMORY_RISES : MEMORY_FLAT;
    return trend;
}

static struct memory_trend trend_in_loop(const struct analysis *analysis,
                                         const struct process_memory *memory,
                                         enum memory_measure measure) {
    const memory_curve *curve = &memory->record.points;
    uint64_t to = loop_end(analysis);
    if (measure == MEMORY_COPIED) {
        return copying_of(curve, to);
    }
    uint64_t from = steady_from(analysis);
    if (memory->role == ROLE_WORKER && curve->count > 0) {
        /* A worker has a warm-up of its own, and frees its memory as it ends. */
        uint64_t life = ARRAY_LAST(*curve).time - curve->items[0].time;
        from = MAX_OF(from, curve->items[0].time + life / 16);
        to = MIN_OF(to, ARRAY_LAST(*curve).time - life / 16);
    }
    struct memory_trend trend = memory_trend_of(analysis->table, curve, measure, from, to);
    double steps =
        step_at(analysis->table, trend.last.time) - step_at(analysis->table, trend.first.time);
    trend.shape = steps >= MIN_STEPS / 2.0 ? trend.shape : MEMORY_FLAT;
    return trend;
}

static bool lasts_to_the_end(const struct analysis *analysis, const struct growth *growth) {
    uint64_t span = growth->trend.last.time - growth->trend.first.time;
    return growth->trend.shape == MEMORY_RISES &&
           growth->trend.last.time + span / 2 >= loop_end(analysis);
}

static void say_rate(struct finding *finding, const struct growth *growth) {
    say_rate_of_growth(finding, finding->analysis->table, &growth->trend, growth->measure);
    if (growth->others > 0) {
        buffer_printf(&finding->text, ". It does so in %zu more %s%s", growth->others,
                      growth->memory->role == ROLE_WORKER ? "worker" : "rank",
                      growth->others > 1 ? "s" : "");
    }
}

static double steps_per_ns(const struct step_table *table, uint64_t from, uint64_t to) {
    return (step_at(table, to) - step_at(table, from)) / (double)(to - from);
}

/* A machine's or a group's limit is used up by all of its processes together. */
static void say_forecast(struct finding *finding, const struct growth *growth) {
    const struct analysis *analysis = finding->analysis;
    const struct profile *profile = analysis->profile;
    const struct memory_record *record = &growth->memory->record;
    if (record->limit == LIMIT_UNKNOWN || !lasts_to_the_end(analysis, growth)) {
        return;
    }
    double rate = 0;
    ARRAY_EACH (memory, profile->memory) {
        struct growth other = {memory, .trend = trend_in_loop(analysis, memory, MEMORY_HELD)};
        bool shares_limit = memory == growth->memory ||
                            (record->limit != LIMIT_OF_PROCESS &&
                             !strcmp(profile->processes.items[memory->process].host,
                                     profile->processes.items[growth->memory->process].host));
        rate += shares_limit && lasts_to_the_end(analysis, &other) ? bytes_per_ns(&other.trend) : 0;
    }
    const struct memory_trend *trend = &growth->trend;
    double room = fmax((double)record->ceiling_bytes - (double)trend->last.bytes[MEMORY_HELD], 0);
    double last = step_at(analysis->table, trend->last.time);
    double pace = steps_per_ns(analysis->table, trend->first.time, trend->last.time);
    double step = rounded_step(last + room / rate * pace);
    if (!isnan(step)) {
        say(finding, ". At this rate it reaches ");
        say_limit(finding, record);
        buffer_printf(&finding->text, " at about step %.0f", step);
    }
}

static struct finding start_finding(const struct analysis *analysis, const struct growth *growth) {
    const struct profile *profile = analysis->profile;
    struct finding finding = new_finding(analysis);
    bool is_worker = growth->memory->role == ROLE_WORKER;
    finding.culprit_role = growth->memory->role;
    ARRAY_EACH (memory, profile->memory) {
        finding.grower = memory == growth->memory ? memory : finding.grower;
    }
    if (is_worker || (profile->ranks > 1 && profile->memory.count > 0)) {
        finding.rank = profile->processes.items[growth->memory->process].rank;
        say(&finding, "In ");
        say_process(&finding, growth->memory);
        say(&finding, ", memory");
    } else {
        say(&finding, "Memory");
    }
    return finding;
}

static void report_copying(const struct analysis *analysis, const struct growth *growth) {
    struct finding finding = start_finding(analysis, growth);
    finding.diagnosis = "copy_on_write";
    say(&finding, " that it shared with its parent is being copied, at ");
    say_rate(&finding, growth);
    say(&finding,
        ". That is copy-on-write: reading a Python object changes its count of references");
    struct time_tree hot = hot_functions(analysis->folding, (struct hot_filter){ROLE_WORKER, true});
    uint32_t busiest = tree_node(&hot, 0)->first_child;
    uint32_t line = busiest ? tree_node(&hot, busiest)->first_child : 0;
    const struct stacks *stacks = stacks_of(analysis);
    for (uint32_t frame = 1; line && !finding.culprit.frame && frame <= stacks->frames.count;
         frame++) {
        const struct stack_frame *wanted = stacks_frame(&hot.shape, line);
        if (stacks_frame(stacks, frame)->symbol == wanted->symbol &&
            stacks_frame(stacks, frame)->line == wanted->line) {
            finding.culprit = (struct culprit){frame, .line = wanted->line};
        }
    }
    tree_free(&hot, &finding.text);
    say_frame(&finding, ". The workers mostly run in ");
    advise_at(&finding, 0,
              "keep the dataset's large lists and dicts as NumPy arrays, tensors or Arrow tables, "
              "whose items are no Python objects");
    add_finding_as_worded(&finding);
}

static void note_levelling(const struct analysis *analysis, const struct growth *growth) {
    struct finding note = start_finding(analysis, growth);
    say(&note, " grew by ");
    say_rate(&note, growth);
    say(&note, ". It has been level since, as with a buffer that is full");
    add_note(&note);
}

/* Returns whether the buffer will fit within the limit when it is full. */
static bool say_filling(struct finding *finding, const struct growth *growth, const char *buffer,
                        const char *when, double full_bytes) {
    bool fits = full_bytes <= (double)growth->memory->record.ceiling_bytes;
    buffer_printf(&finding->text, ". It fills %s, and so stops %s ", buffer, when);
    add_bytes(&finding->text, full_bytes);
    if (!fits) {
        finding->diagnosis = "buffer_too_large";
        advise_at(finding, 0, "make that buffer smaller, or give the job more memory");
    }
    return fits;
}

/* A leak grows by the step, so it gains less in a given time if the steps were slower while it was
 * sampled. Samples of a loop that had nearly stopped say too little to be scaled up further. */
static double sampled_share(const struct step_table *table, const struct growth *growth,
                            double gained_bytes) {
    static const double least_pace = 0.1;
    const struct memory_record *record = &growth->memory->record;
    double pace = steps_per_ns(table, record->sampled_from, record->sampled_to) /
                  steps_per_ns(table, growth->trend.first.time, growth->trend.last.time);
    return share_of_growth(record, &growth->trend, gained_bytes) / fmin(fmax(pace, least_pace), 1);
}

static struct culprit culprit_of(const struct analysis *analysis,
                                 const struct allocator *allocator) {
    uint32_t frame = allocator->frame;
    return (struct culprit){frame,
                            .line = frame ? stacks_frame(stacks_of(analysis), frame)->line : 0};
}

static void say_fragmentation(struct finding *finding, const struct memory_record *record) {
    const struct analysis *analysis = finding->analysis;
    finding->diagnosis = "fragmented_heap";
    say(finding, ". That is no leak: the heap is fragmented, as small blocks that stay keep "
                 "the room of larger ones that were freed from being used again");
    struct allocator large = top_allocator(analysis->folding, record, true);
    finding->culprit = culprit_of(analysis, &large);
    say_frame(finding, ". Most of those are allocated in ");
    advise_at(finding, 0,
              "keep what stays from each step as Python numbers, or in one array that is "
              "allocated in advance, and not as small tensors or arrays. Or set "
              "MALLOC_MMAP_THRESHOLD_=65536, which keeps large blocks out of the heap "
              "at some cost in speed");
}

static void report_growth(const struct analysis *analysis, const struct growth *growth) {
    const struct memory_record *record = &growth->memory->record;
    const struct memory_trend *trend = &growth->trend;
    struct finding finding = start_finding(analysis, growth);
    say(&finding, " grows by ");
    say_rate(&finding, growth);
    struct allocator top = top_allocator(analysis->folding, record, false);
    double reserved =
        (double)trend->last.bytes[MEMORY_RESERVED] - (double)trend->first.bytes[MEMORY_RESERVED];
    double live_share = sampled_share(analysis->table, growth, top.all_bytes);
    double free_share =
        sampled_share(analysis->table, growth, (double)record->free_heap_gained_bytes);
    struct buffers buffers = containers_in(analysis->table, growth->memory, trend);
    buffers = buffers.share >= SOME_IN_BUFFERS || !top.frame ? buffers
                                                             : preallocated_in(trend, live_share);
    bool is_partly_bounded = buffers.share >= SOME_IN_BUFFERS && buffers.share < ALL_IN_BUFFERS;
    if (is_partly_bounded) {
        say(&finding, ". About ");
        add_share(&finding.text, buffers.share);
        buffer_printf(&finding.text, " of that fills %s, and will stop", buffers.largest);
    }
    struct allocator rival = {0};
    top = is_partly_bounded && top.frame && buffers.stops
              ? line_beside(analysis->folding, record, buffers.share, &rival)
              : top;
    bool is_bounded = false;
    if (buffers.share >= ALL_IN_BUFFERS) {
        is_bounded = say_filling(&finding, growth, buffers.largest, buffers.stops,
                                 (double)trend->last.bytes[MEMORY_HELD] + buffers.room_bytes);
        finding.culprit = culprit_of(analysis, &top);
        say_frame(&finding, ". Its items are allocated in ");
    } else if (top.frame && (live_share >= MIN_SHARE || (is_partly_bounded && !buffers.stops)) &&
               live_share >= free_share / 2) {
        say(&finding, ". Of what stays, ");
        add_share(&finding.text, top.bytes / top.all_bytes);
        say(&finding, " is allocated");
        blame_allocator(&finding, &top);
        if (rival.frame) {
            const struct stack_frame *frame = stacks_frame(stacks_of(analysis), rival.frame);
            say(&finding, ". If that is what fills it, the leak is in ");
            add_symbol_place(&finding.text, stacks_of(analysis), frame->symbol, frame->line);
        }
    } else if (free_share >= MIN_SHARE) {
        say_fragmentation(&finding, record);
    } else if (trend->first.bytes[MEMORY_RESERVED] > 0 && reserved < MIN_SHARE * trend->bytes) {
        is_bounded = say_filling(&finding, growth, "a buffer that was allocated earlier", "by",
                                 (double)trend->last.bytes[MEMORY_RESERVED]);
    } else {
        say(&finding, ". Where it is allocated is unknown");
        buffer_add_text(&finding.advice,
                        record->is_always_sampled
                            ? ""
                            : "laptime run --memory samples the allocations from the start.");
    }
    if (is_bounded) {
        add_note(&finding);
        return;
    }
    if (!is_partly_bounded) {
        say_forecast(&finding, growth);
    }
    add_finding_as_worded(&finding);
}

/* One process's buffer must not hide a smaller leak in another. */
static double unbounded_bytes(const struct analysis *analysis, const struct growth *growth) {
    double share = growth->measure == MEMORY_HELD
                       ? containers_in(analysis->table, growth->memory, &growth->trend).share
                       : 0;
    return growth->trend.bytes * (1 - fmin(fmax(share, 0), ALL_IN_BUFFERS));
}

static void look_at(const struct analysis *analysis, enum role role, enum memory_measure measure) {
    struct growth largest = {.measure = measure};
    size_t rising = 0;
    double largest_bytes = 0;
    ARRAY_EACH (memory, analysis->profile->memory) {
        struct memory_trend trend = trend_in_loop(analysis, memory, measure);
        bool is_rising = trend.shape == MEMORY_RISES;
        bool was_rising = largest.trend.shape == MEMORY_RISES;
        if (memory->role == role && trend.shape != MEMORY_FLAT) {
            rising += is_rising;
            struct growth growth = {memory, measure, .trend = trend};
            double bytes = unbounded_bytes(analysis, &growth);
            if (is_rising != was_rising ? is_rising : bytes > largest_bytes) {
                largest = growth;
                largest_bytes = bytes;
            }
        }
    }
    if (rising > 0 && largest.memory) {
        largest.others = rising - 1;
        (measure == MEMORY_COPIED ? report_copying : report_growth)(analysis, &largest);
    } else if (largest.memory && largest.trend.bytes >= MIN_NOTED) {
        note_levelling(analysis, &largest);
    }
}

/* A recording with no series of held memory has no curves, but the steps have the resident size. */
static void look_at_steps(const struct analysis *analysis) {
    struct process_memory memory = {.role = ROLE_MAIN};
    analysis->findings->failed |=
        !add_series_curve(&memory.record.points, analysis->table, SERIES_RSS);
    struct growth growth = {&memory, MEMORY_HELD,
                            .trend = trend_in_loop(analysis, &memory, MEMORY_HELD)};
    if (growth.trend.shape == MEMORY_RISES) {
        report_growth(analysis, &growth);
    }
    memory_record_free(&memory.record);
}

static void find(const struct analysis *analysis) {
    const struct profile *profile = analysis->profile;
    if (!can_show_a_leak(analysis)) {
        return;
    }
    if (series_list_find(&profile->series, HELD_SERIES_NAME) == MAX_SERIES) {
        look_at_steps(analysis);
    }
    look_at(analysis, ROLE_MAIN, MEMORY_HELD);
    look_at(analysis, ROLE_WORKER, MEMORY_HELD);
    look_at(analysis, ROLE_WORKER, MEMORY_COPIED);
    find_device_growth(analysis);
}

const struct rule memory_growth_rule = {"memory_growth", LAYER_STEADY, .find = find};

#include "analysis/memory_trend.h"

#include "analysis/patterns.h"
#include "analysis/wording.h"
#include "base/libraries.h"

enum { STRETCHES = 8, MIN_RISES = 6, MIN_RISES_TO_LEVEL = 3, LATE_STARTS = 2 };
enum { CANDIDATES = 256 }; /* sites come largest first */

/* The probe's own ring takes 8 MB as it fills. */
static const double MIN_BYTES = 20e6;
static const double MIN_GROWTH = 0.05;

/* Part of a curve. Its stretches hold equal numbers of steps, and not equal times, so that a pause
 * in the job does not look like memory that has stopped growing. */
struct curve_part {
    const struct step_table *table;
    const struct memory_point *first;
    const struct memory_point *last;
    enum memory_measure measure;
};

/* The lowest point of each stretch, so that what is taken and given back does not count. A stretch
 * with none repeats the one before. */
static void find_floors(struct curve_part part, const struct memory_point *floors[STRETCHES]) {
    double from = step_at(part.table, part.first->time);
    double steps = fmax(step_at(part.table, part.last->time) - from, 1);
    floors[0] = part.first;
    for (const struct memory_point *point = part.first; point <= part.last; point++) {
        double stretch = (step_at(part.table, point->time) - from) / steps * STRETCHES;
        const struct memory_point **floor = &floors[(size_t)fmin(fmax(stretch, 0), STRETCHES - 1)];
        bool is_lower = !*floor || point->bytes[part.measure] < (*floor)->bytes[part.measure];
        *floor = is_lower ? point : *floor;
    }
    for (size_t i = 1; i < STRETCHES; i++) {
        floors[i] = floors[i] ? floors[i] : floors[i - 1];
    }
}

/* A recorder that was held up leaves stretches with no point. If they are few, the change across
 * them is spread evenly, so that it does not look like one jump. */
static void bridge_gaps(const struct memory_point *const floors[STRETCHES],
                        double bytes[STRETCHES]) {
    size_t empty = 0;
    for (size_t i = 1; i < STRETCHES; i++) {
        empty += floors[i] == floors[i - 1];
    }
    for (size_t i = 1, known = 0; i < STRETCHES && empty < STRETCHES / 2; i++) {
        for (size_t j = known + 1; floors[i] != floors[known] && j < i; j++) {
            bytes[j] += (bytes[i] - bytes[known]) * (double)(j - known) / (double)(i - known);
        }
        known = floors[i] == floors[known] ? known : i;
    }
}

static struct memory_trend trend_within(struct curve_part part) {
    const struct memory_point *floors[STRETCHES] = {0};
    find_floors(part, floors);
    double bytes[STRETCHES];
    for (size_t i = 0; i < STRETCHES; i++) {
        bytes[i] = (double)floors[i]->bytes[part.measure];
    }
    bridge_gaps(floors, bytes);
    struct memory_trend trend = {MEMORY_FLAT, *floors[0], *floors[STRETCHES - 1],
                                 bytes[STRETCHES - 1] - bytes[0]};
    size_t rises = 0;
    size_t last_rise = 0;
    for (size_t i = 1; i < STRETCHES; i++) {
        bool has_risen = bytes[i] - bytes[i - 1] >= trend.bytes / (4 * STRETCHES);
        rises += has_risen;
        last_rise = has_risen ? i : last_rise;
    }
    if (trend.bytes < fmax(MIN_BYTES, MIN_GROWTH * bytes[0])) {
        return trend;
    }
    /* A container grows in jumps, so the last two stretches alone may hold little of its rise. */
    bool keeps_pace = bytes[STRETCHES - 1] - bytes[STRETCHES - 3] >= trend.bytes / 8 ||
                      bytes[STRETCHES - 1] - bytes[STRETCHES - 4] >= trend.bytes / 4;
    if (keeps_pace && last_rise == STRETCHES - 1) {
        trend.shape = rises >= MIN_RISES ? MEMORY_RISES : MEMORY_FLAT;
    } else if (rises >= MIN_RISES_TO_LEVEL && last_rise < STRETCHES - 1) {
        trend.shape = MEMORY_LEVELS_OFF;
        trend.last = *floors[last_rise];
    }
    return trend;
}

/* Memory that is given back now and then, as after each epoch, never passes its earlier height. */
static bool passes_earlier(struct curve_part whole, const struct memory_trend *trend) {
    double height = (double)trend->last.bytes[whole.measure] - trend->bytes / 2;
    bool passes = true;
    for (const struct memory_point *point = whole.first; point <= whole.last; point++) {
        passes &= point->time >= trend->first.time || (double)point->bytes[whole.measure] < height;
    }
    return passes;
}

static struct curve_part later_half(struct curve_part part) {
    double middle =
        (step_at(part.table, part.first->time) + step_at(part.table, part.last->time)) / 2;
    while (part.first < part.last && step_at(part.table, part.first->time) < middle) {
        part.first++;
    }
    return part;
}

struct memory_trend memory_trend_of(const struct step_table *table, const memory_curve *curve,
                                    enum memory_measure measure, uint64_t from, uint64_t to) {
    struct curve_part whole = {table, .measure = measure};
    ARRAY_EACH (point, *curve) {
        if (point->time >= from && point->time < to) {
            whole.first = whole.first ? whole.first : point;
            whole.last = point;
        }
    }
    if (!whole.first) {
        return (struct memory_trend){MEMORY_FLAT};
    }
    struct memory_trend trend = trend_within(whole);
    /* A leak may begin well into the run. */
    struct curve_part part = whole;
    for (int halvings = 1; trend.shape == MEMORY_FLAT && halvings <= LATE_STARTS; halvings++) {
        part = later_half(part);
        struct memory_trend late = trend_within(part);
        if (late.shape == MEMORY_RISES && passes_earlier(whole, &late)) {
            trend = late;
        }
    }
    return trend;
}

double step_at(const struct step_table *table, uint64_t time) {
    double now = (double)time - (double)table->origin;
    double start = (double)table->from;
    double step = (double)table->first_step;
    ARRAY_EACH (window, table->windows) {
        double end = (double)window->end;
        if (window->steps > 0 && end > start) {
            double part = fmin(fmax((now - start) / (end - start), 0), 1);
            step = part > 0 ? (double)window->number + part * (double)window->steps : step;
            start = end;
        }
    }
    return step;
}

static uint32_t function_frame(const struct folding *folding, const struct memory_site *site) {
    const struct stacks *stacks = &folding->profile->sampled.stacks;
    uint32_t user = folding->frames[site->stack].user;
    while (user && frame_is_inline(stacks, user) &&
           folding->frames[stacks_frame(stacks, user)->parent].user) {
        user = folding->frames[stacks_frame(stacks, user)->parent].user;
    }
    return user || symbol_of(stacks, site->stack)->kind == SYMBOL_MARK ? user : site->stack;
}

static double bytes_of(const struct memory_site *site, bool is_at_peak) {
    return (double)(is_at_peak ? site->bytes_at_peak : site->gained_bytes);
}

static bool is_same_line(const struct stacks *stacks, uint32_t a, uint32_t b) {
    return symbol_of(stacks, a) == symbol_of(stacks, b) &&
           stacks_frame(stacks, a)->line == stacks_frame(stacks, b)->line;
}

static struct allocator largest_allocator(const struct folding *folding,
                                          const struct memory_record *record, bool is_at_peak,
                                          bool by_line, uint32_t except) {
    const struct stacks *stacks = &folding->profile->sampled.stacks;
    struct allocator top = {0};
    double top_line_bytes = 0;
    double all_bytes = 0;
    for (size_t i = 0; folding->frames && i < record->sites.count; i++) {
        const struct memory_site *site = &record->sites.items[i];
        uint32_t frame =
            i < CANDIDATES && bytes_of(site, is_at_peak) > 0 ? function_frame(folding, site) : 0;
        frame = frame && except && is_same_line(stacks, frame, except) ? 0 : frame;
        double bytes = 0;
        double line_bytes = 0;
        all_bytes += bytes_of(site, is_at_peak);
        for (size_t j = 0; frame && j < record->sites.count; j++) {
            uint32_t other = function_frame(folding, &record->sites.items[j]);
            if (other && symbol_of(stacks, other) == symbol_of(stacks, frame)) {
                double own = bytes_of(&record->sites.items[j], is_at_peak);
                bytes += !by_line || is_same_line(stacks, other, frame) ? own : 0;
                line_bytes += is_same_line(stacks, other, frame) ? own : 0;
            }
        }
        if (bytes > top.bytes || (bytes == top.bytes && line_bytes > top_line_bytes)) {
            top = (struct allocator){frame, site, .bytes = bytes};
            top_line_bytes = line_bytes;
        }
    }
    top.all_bytes = all_bytes;
    return top;
}

struct allocator top_allocator(const struct folding *folding, const struct memory_record *record,
                               bool is_at_peak) {
    return largest_allocator(folding, record, is_at_peak, false, 0);
}

struct allocator top_allocating_line(const struct folding *folding,
                                     const struct memory_record *record, uint32_t except) {
    return largest_allocator(folding, record, false, true, except);
}

double share_of_growth(const struct memory_record *record, const struct memory_trend *trend,
                       double gained_bytes) {
    bool overlaps = record->sampled_to > MAX_OF(trend->first.time, record->sampled_from) &&
                    record->sampled_from < trend->last.time;
    return overlaps ? gained_bytes / (double)(record->sampled_to - record->sampled_from) /
                          bytes_per_ns(trend)
                    : 0;
}

static const char *fix_for(const struct stacks *stacks, uint32_t stack, bool is_own_native) {
    if (is_own_native) {
        return "free what that native function allocates, or reuse one buffer";
    }
    if (find_in_stack(stacks, stack, "torch/multiprocessing/reductions.py:*")) {
        return "do not keep the loader's batches; clone the part that you need";
    }
    if (find_in_stack(stacks, stack, "torch/utils/data/_utils/worker.py:_worker_loop")) {
        return "each worker keeps these results. Bound the cache or the list that holds them, as "
               "with functools.lru_cache(maxsize=...), or lower the bound that it has";
    }
    if (find_in_stack(stacks, stack, "matplotlib/*:*")) {
        return "pyplot keeps every figure, and a figure all that is drawn on it: call plt.close() "
               "on it, or update one figure's data";
    }
    if (find_in_stack(stacks, stack, "torch/nn/modules/*:_call_impl")) {
        return "what the model computes here outlives its step. " ADVICE_ON_GRAPHS
               ". Empty the lists that hooks fill";
    }
    return "this result is kept in every step. Unless that fills a buffer of a fixed size, keep "
           "only a copy of the part that you need, or bound the list or the cache";
}

void blame_allocator(struct finding *finding, const struct allocator *allocator) {
    const struct stacks *stacks = stacks_of(finding->analysis);
    uint32_t leaf = allocator->site->stack;
    bool is_own_native = is_native_symbol(symbol_of(stacks, leaf)) &&
                         !is_library_file(frame_file(stacks, leaf)) &&
                         !text_matches("/{usr/,}{lib,include}*", frame_file(stacks, leaf)) &&
                         !starts_with(frame_name(stacks, leaf), "std::");
    finding->diagnosis = "leak";
    finding->culprit.frame = allocator->frame;
    finding->culprit.line = stacks_frame(stacks, allocator->frame)->line;
    say_frame(finding, " in ");
    if (is_own_native && leaf != allocator->frame) {
        say(finding, " as it calls ");
        add_symbol_place(&finding->text, stacks, stacks_frame(stacks, leaf)->symbol, 0);
    }
    if (allocator->site->section && stacks_frame(stacks, allocator->site->section)->parent) {
        say(finding, ", in ");
        add_section_text(&finding->text, stacks, allocator->site->section);
    }
    advise_at(finding, allocator->frame, fix_for(stacks, leaf, is_own_native));
}

void say_limit(struct finding *finding, const struct memory_record *record) {
    static const char *const owners[LIMIT_KINDS] = {
        "the limit of ", "the machine's ", "its control group's limit of ", "its ulimit of "};
    say(finding, owners[record->limit]);
    add_bytes(&finding->text, (double)record->limit_bytes);
}

void add_process_name(struct buffer *out, const struct profile *profile,
                      const struct process_memory *memory) {
    const struct process_info *process = &profile->processes.items[memory->process];
    if (memory->role == ROLE_WORKER) {
        buffer_printf(out, "worker %u%s", process->pid, process->rank == NO_RANK ? "" : " of ");
    }
    if (process->rank != NO_RANK) {
        buffer_printf(out, "rank %d", process->rank);
    } else if (memory->role != ROLE_WORKER) {
        buffer_add_text(out, "the main process");
    }
}

uint64_t loop_end(const struct analysis *analysis) {
    return analysis->table->origin + analysis->table->to;
}

uint64_t steady_from(const struct analysis *analysis) {
    const struct step_table *table = analysis->table;
    size_t skipped = (analysis->warmup_steps >> table->width_log2) + table->windows.count / 16;
    uint64_t from = table->from;
    for (size_t i = 0; i < MIN_OF(skipped, table->windows.count); i++) {
        from = MAX_OF(from, table->windows.items[i].end);
    }
    return table->origin + from;
}

/* A generation's cache grows with each token and goes when the call ends, so only the memory that
 * stays over many calls can be a leak. */
static bool is_few_generations(const struct analysis *analysis) {
    enum { MIN_CALLS = 8 };
    const struct profile_node *nodes = analysis->profile->nodes.items;
    const struct profile_node *parent = &nodes[nodes[analysis->node].parent];
    return node_is_named(parent, "generate") && parent->calls < MIN_CALLS;
}

bool can_show_a_leak(const struct analysis *analysis) {
    return analysis->node == analysis->profile->chosen_loop &&
           analysis->table->steps_seen >= MIN_STEPS && !is_few_generations(analysis);
}

bool add_series_curve(memory_curve *curve, const struct step_table *table, uint32_t series) {
    bool has_memory = true;
    ARRAY_EACH (window, table->windows) {
        /* A reading from after the last step may show memory that was freed at the end. */
        double bytes =
            series < MAX_SERIES ? table_value(table, window, table_series(table, series)) : 0;
        if (bytes > 0 && window->read_at <= table->to) {
            has_memory &=
                ARRAY_APPEND(*curve, (struct memory_point){table->origin + window->end,
                                                           {(uint64_t)fmin(bytes, 0x1p62)}});
        }
    }
    return has_memory;
}

void say_rate_of_growth(struct finding *finding, const struct step_table *table,
                        const struct memory_trend *trend, enum memory_measure measure) {
    double first = step_at(table, trend->first.time);
    double last = step_at(table, trend->last.time);
    list_step(finding, (int64_t)first);
    list_step(finding, (int64_t)last);
    finding->affected = NO_STEPS;
    finding->step_count = (uint64_t)(finding->steps[1] - finding->steps[0]);
    add_bytes(&finding->text, trend->bytes / fmax(last - first, 1));
    say(finding, " a step");
    say_of_loop(finding);
    say(finding, ": from ");
    add_bytes(&finding->text, (double)trend->first.bytes[measure]);
    buffer_printf(&finding->text, " at step %" PRId64 " to ", finding->steps[0]);
    add_bytes(&finding->text, (double)trend->last.bytes[measure]);
    buffer_printf(&finding->text, " at step %" PRId64, finding->steps[1]);
}

double rounded_step(double step) {
    static const double FARTHEST_STEP = 1e15;
    double unit = pow(10, fmax(floor(log10(fmax(step, 1))) - 2, 0));
    return step < FARTHEST_STEP ? round(step / unit) * unit : NAN;
}

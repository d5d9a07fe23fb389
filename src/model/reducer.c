#include "model/reducer.h"

#include "model/balance.h"
#include "model/gpu.h"
#include "model/ranks.h"
#include "model/sample_weights.h"
#include "model/stall_reading.h"
#include "model/step_samples.h"
#include "model/straggler.h"

struct pass {
    struct reducer *reducer;
    struct profile *profile;
    struct sample_assigner assigners[MAX_TABLES];
    size_t table_count;
    const struct recorded_process *stepper; /* whose main thread's start and end are kept */
    const struct stream *stepper_stream;
    const struct recorded_process *followed; /* whose entries are counted */
    uint32_t previous_stack;
};

static struct sample_sum sum_of(const struct read_sample *read) {
    const struct sample_key *key = &read->sample.key;
    struct sample_sum sum = read->calls
                                ? *read->calls
                                : (struct sample_sum){.count = read->count, .ns = read->sample.ns};
    sum.key =
        (struct sample_key){read->role,          .section = key->section,     .stack = key->stack,
                            .state = key->state, .holds_gil = key->holds_gil, .call = key->call};
    return sum;
}

static void count_entries(struct pass *pass, uint32_t stack) {
    const struct stacks *stacks = &pass->reducer->recording->stacks;
    struct profile_sampled *sampled = &pass->profile->sampled;
    uint32_t before = pass->previous_stack;
    pass->previous_stack = stack;
    pass->reducer->recording->out_of_memory |= !ARRAY_EXTEND(sampled->entries, stack + 1);
    /* A frame's number is above its parent's, so the higher of two is not one that they share. */
    while (stack != before && stack < sampled->entries.count) {
        if (stack > before) {
            sampled->entries.items[stack] += sampled->entries.items[stack] < UINT8_MAX;
            stack = stacks_frame(stacks, stack)->parent;
        } else {
            before = stacks_frame(stacks, before)->parent;
        }
    }
}

static void add_sample(void *context, const struct read_sample *read) {
    struct pass *pass = context;
    struct reducer *reducer = pass->reducer;
    if (!pass->profile->chosen_loop && read->role == ROLE_MAIN && read->sample.time > 0 &&
        (!pass->followed || pass->followed == read->process)) {
        pass->followed = read->process;
        count_entries(pass, read->sample.key.stack);
    }
    reducer->recording->out_of_memory |= !sample_sums_add(&reducer->samples, sum_of(read));
}

/* A job's start-up and shutdown lie around the loops of the process that has its largest one. */
static void find_ends(struct pass *pass, const struct table_source *sources) {
    struct profile_ends *ends = &pass->profile->ends;
    const struct table_source *largest = NULL;
    for (const struct table_source *each = sources; each < sources + pass->table_count; each++) {
        const struct step_table *table = each->table;
        if (table->steps_seen == 0) {
            continue;
        }
        largest = largest ? largest : each;
        if (each->stream == largest->stream) {
            ends->first_step_at =
                ends->are_known ? MIN_OF(ends->first_step_at, table->from) : table->from;
            ends->last_step_at = MAX_OF(ends->last_step_at, table->to);
            ends->are_known = true;
        }
    }
    pass->stepper = largest ? largest->process : NULL;
    pass->stepper_stream = largest ? largest->stream : NULL;
}

/* Any loop's step is a sign of life, so a stall begins when the last of them has ended. */
static void find_stall(const struct pass *pass, const struct table_source *sources, size_t count) {
    struct profile *profile = pass->profile;
    struct recording *recording = pass->reducer->recording;
    struct stall *stall = &profile->stall;
    for (const struct table_source *each = sources; each < sources + count; each++) {
        double end = run_time(recording, each->stream, each->table->to);
        uint32_t node = each->table->columns.list.items[0].node;
        if (each->table->steps_seen > 0 && end > stall->since) {
            stall->since = end;
            stall->loop = node;
            stall->usual_step_s = profile->nodes.items[node].loop->step_time.p50_s;
        }
    }
    read_stall(stall, recording);
}

static void add_to_ends(const struct pass *pass, const struct read_sample *read) {
    struct profile_ends *ends = &pass->profile->ends;
    uint64_t time = read->sample.time;
    if (!read->process || (time >= ends->first_step_at && time <= ends->last_step_at)) {
        return;
    }
    struct recording *recording = pass->reducer->recording;
    struct sample_sum sum = sum_of(read);
    if (read->process == pass->stepper &&
        read->sample.key.thread_id == read->process->record.info.pid) {
        /* Waiting for the other ranks to finish is no work of shutting down. */
        const char *section =
            sum.key.section ? frame_name(&recording->stacks, sum.key.section) : "";
        bool waits = time > ends->last_step_at &&
                     (names_communication(section) || strcmp(section, MPI_PREFIX "Finalize]") == 0);
        sum.key.process = sum.key.section = 0;
        recording->out_of_memory |=
            !waits &&
            !sample_sums_add(time < ends->first_step_at ? &ends->before : &ends->after, sum);
    } else if (read->role != ROLE_MAIN && read->stream == pass->stepper_stream &&
               read->process->is_selected) {
        sum.key.section =
            section_node(pass->profile, &recording->stacks, sum.key.section, read->role);
        recording->out_of_memory |= !sample_sums_add(&ends->of_others, sum);
    }
}

static void add_to_tables(void *context, const struct read_sample *read) {
    struct pass *pass = context;
    struct reducer *reducer = pass->reducer;
    add_to_ends(pass, read);
    for (size_t i = 0; i < pass->table_count; i++) {
        struct sample_sum stray = sum_of(read);
        if (assign_sample(&pass->assigners[i], read) &&
            sample_sums_take(&reducer->samples, &stray)) {
            stray.key.section =
                stacks_frame(&reducer->recording->stacks, stray.key.section)->parent;
            reducer->recording->out_of_memory |= !sample_sums_add(&reducer->samples, stray);
        }
    }
}

/* A step that ran under torch.profiler has its number in place of its bytes. */
static void note_profiled_step(struct reducer *reducer, const struct gpu_sum *sum) {
    bool is_new = reducer->profiled_steps.count < PROFILED_STEPS_KEPT;
    ARRAY_EACH (known, reducer->profiled_steps) {
        is_new &=
            known->key.section != sum->key.section || known->step != sum->figures[FIGURE_BYTES];
    }
    if (is_new) {
        ARRAY_APPEND(reducer->profiled_steps,
                     (struct sample){sum->key, .step = sum->figures[FIGURE_BYTES]});
    }
}

static void add_gpu_work(void *context, const struct read_sample *owner,
                         const struct gpu_work *work) {
    struct reducer *reducer = ((struct pass *)context)->reducer;
    struct gpu_sum sum = work->sum;
    struct recorded_process *process = stream_process(owner->stream, sum.key.process);
    *(process ? &process->gpu_devices : &reducer->folded_devices) |=
        (uint64_t)runs_on_device(sum.kind) << sum.device % MAX_DEVICES;
    sum.key = (struct sample_key){owner->role, .section = sum.key.section, .stack = sum.key.stack};
    if (sum.kind == GPU_STEP && sum.flags & GPU_PROFILED) {
        note_profiled_step(reducer, &sum);
    }
    reducer->recording->out_of_memory |= !gpu_sums_add(&reducer->gpu_work, &sum);
}

static void read_stacks(struct pass *pass, bool with_sums) {
    struct reducer *reducer = pass->reducer;
    ARRAY_EACH (stream, reducer->recording->streams) {
        struct sample_visitor visitor = {pass,
                                         with_sums ? add_sample : NULL,
                                         &reducer->selection,
                                         reducer->only_loop,
                                         true,
                                         .visit_gpu = with_sums ? add_gpu_work : NULL};
        for (size_t i = 0; i < pass->table_count; i++) {
            visitor.visit_each =
                pass->assigners[i].source.stream == stream ? add_to_tables : visitor.visit_each;
        }
        read_stream_samples(reducer->recording, stream, &visitor);
    }
}

static struct sample_key with_node(const struct pass *pass, struct sample_key key) {
    key.section = section_node(pass->profile, &pass->reducer->recording->stacks, key.section,
                               (enum role)key.process);
    return key;
}

static void add_calls(void *context, const struct read_sample *read) {
    const struct pass *pass = context;
    struct sample_sum sum = sum_of(read);
    sum.key = with_node(pass, sum.key);
    pass->reducer->recording->out_of_memory |= !sample_sums_add(&pass->profile->sampled.calls, sum);
}

static bool fill_samples(const struct pass *pass) {
    struct profile_sampled *sampled = &pass->profile->sampled;
    bool filled = true;
    sample_sums_free(&sampled->sums);
    ARRAY_EACH (each, pass->reducer->samples.rows) {
        struct sample_sum sum = *each;
        sum.key = with_node(pass, sum.key);
        filled &= sample_sums_add(&sampled->sums, sum);
    }
    sampled->stacks = pass->reducer->recording->stacks;
    sampled->notices = pass->reducer->recording->notices;
    sampled->is_borrowed = true;
    return filled;
}

static bool keep_samples_during_steps(struct profile *profile) {
    struct sample_sums *during = &profile->sampled.during_steps;
    bool kept = true;
    ARRAY_EACH (sum, profile->sampled.sums.rows) {
        kept &= sample_sums_add(during, *sum);
    }
    ARRAY_EACH (sum, profile->ends.of_others.rows) {
        sample_sums_take(during,
                         &(struct sample_sum){sum->key, .count = sum->count, .ns = sum->ns});
    }
    return kept;
}

static bool fill_gpu(const struct pass *pass) {
    const struct reducer *reducer = pass->reducer;
    struct profile *profile = pass->profile;
    struct profile_gpu *gpu = &profile->gpu;
    uint64_t *devices = calloc(profile->ranks, sizeof *devices); /* a bit for each, by rank */
    if (!devices) {
        return false;
    }
    uint32_t use = 0;
    devices[0] = reducer->folded_devices;
    EACH_PROCESS (stream, process, reducer->recording) {
        size_t rank = rank_index(profile, process->record.info.rank);
        devices[rank == SIZE_MAX ? 0 : rank] |= process->is_selected ? process->gpu_devices : 0;
        use |= process->is_selected ? process->record.gpu_use : 0;
        gpu->lost += process->is_selected ? process->record.lost_gpu_work : 0;
    }
    for (size_t rank = 0; rank < profile->ranks; rank++) {
        gpu->devices = fmax(gpu->devices, MAX_OF(__builtin_popcountll(devices[rank]), 1));
    }
    free(devices);
    bool filled = ARRAY_EXTEND(gpu->profiled, reducer->profiled_steps.count);
    for (size_t i = 0; i < gpu->profiled.count; i++) {
        const struct sample *step = &reducer->profiled_steps.items[i];
        gpu->profiled.items[i] =
            (struct profiled_step){with_node(pass, step->key).section, step->step};
    }
    ARRAY_EACH (each, reducer->gpu_work.rows) {
        struct gpu_sum sum = *each;
        sum.key = with_node(pass, sum.key);
        filled &= gpu_sums_add(&gpu->sums, &sum);
    }
    gpu->is_unmeasured = (use & (USES_CUDA | HAS_GPU_ACTIVITY | HAS_GPU_SPANS)) == USES_CUDA;
    /* A step that was not timed has no figures, rather than zeros. */
    bool was_timed = !(use & HAS_SOME_STEPS) || gpu->sums.rows.count > 0;
    gpu->has_activity = was_timed && use & HAS_GPU_ACTIVITY;
    gpu->has_spans = was_timed && use & HAS_GPU_SPANS;
    return filled && profile_sum_gpu(profile);
}

bool reduce(struct reducer *reducer, struct profile *profile, bool with_tables) {
    struct recording *recording = reducer->recording;
    struct pass pass = {reducer, .profile = profile};
    /* With several ranks, a table holds the straggler's steps, and finding that rank needs the
     * samples. Otherwise the events are read first, since samples are assigned to their steps. */
    bool sums_go_first = with_tables && profile->ranks > 1;
    if (sums_go_first) {
        read_stacks(&pass, true);
        find_balance(profile, recording, &reducer->selection);
        recording->out_of_memory |= !fill_samples(&pass) || !find_stragglers(profile);
    }
    struct table_source sources[MAX_TABLES];
    size_t table_count =
        with_tables ? read_tables(profile, recording, &reducer->selection, sources) : 0;
    pass.table_count = table_count;
    for (size_t i = 0; i < table_count; i++) {
        sources[i].table->origin = ns_of(run_time(recording, sources[i].stream, 0));
        pass.assigners[i] =
            (struct sample_assigner){profile, &recording->stacks, .source = sources[i]};
    }
    find_ends(&pass, sources);
    read_stacks(&pass, !sums_go_first);
    for (size_t i = 0; i < table_count; i++) {
        recording->out_of_memory |= sources[i].table->failed;
    }
    /* With a part of the job left out, the rest could be blamed for what it only waits for. */
    if (with_tables && selection_is_whole(&reducer->selection) && !profile->source.origin.length) {
        find_stall(&pass, sources, table_count);
    }
    if (reducer->selection.step == ANY && !reducer->selection.loop) {
        read_calls(recording,
                   &(struct sample_visitor){&pass, add_calls, .selection = &reducer->selection});
    } else {
        buffer_truncate(&profile->sampled.calls_wanted, 0);
    }
    recording->out_of_memory |= !fill_samples(&pass) || !reweigh_waits(profile, recording) ||
                                !keep_samples_during_steps(profile) || !fill_gpu(&pass) ||
                                !profile_sum_functions(profile);
    return !recording->out_of_memory;
}

void reducer_free(struct reducer *reducer) {
    sample_sums_free(&reducer->samples);
    gpu_sums_free(&reducer->gpu_work);
    free(reducer->profiled_steps.items);
}

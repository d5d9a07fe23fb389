/* Where an export's stacks come from: counted calls, samples, or else the tree of sections.
 *
 * It warns if counted calls go unused, or cover too little. */
#include "render/export/export.h"

#include "model/ranks.h"
#include "model/sample_weights.h"

/* Counted calls carry no step numbers, so they match only the exact range that was counted. */
static bool calls_match_selection(const struct export *export, const struct stream *stream) {
    const struct selection *selection = &export->selection;
    struct selection counted = SELECT_ALL;
    struct buffer steps = {0};
    buffer_add(&steps, stream->run.calls, calls_steps_length(stream->run.calls));
    struct buffer unused = {0};
    parse_step_range(buffer_text(&steps), &counted, &unused);
    buffer_free(&unused);
    buffer_free(&steps);
    return selection->step == ANY
               ? !selection->loop
               : counted.step == selection->step && counted.steps_end == selection->steps_end;
}

static void note_sample(void *found, const struct read_sample *read) {
    *(bool *)found = read != NULL;
}

static void warn_of_source(struct export *export, const struct export_format *format,
                           const struct run_record *run, bool was_named) {
    const char *counted = run->calls;
    int steps = (int)calls_steps_length(counted);
    if (steps == 0 || run->origin[0] || format->traits & IS_TABLE) {
        return;
    }
    if (export->source == SOURCE_CALLS && format->traits & NEEDS_TIMES) {
        buffer_add_text(&export->warnings,
                        "counted calls have no times of their own, so a trace holds none\n");
    } else if (export->source == SOURCE_CALLS && export->selection.step == ANY && steps > 1 &&
               !was_named) {
        buffer_printf(&export->warnings,
                      "this holds only the calls counted in steps %.*s. For the whole run, export "
                      "from samples\n",
                      steps, counted);
    } else if (export->source != SOURCE_CALLS && format->shows != SHOWS_TIMES && !was_named) {
        buffer_printf(&export->warnings,
                      "no calls were counted for just that, so this is made of %s\n",
                      export->source == SOURCE_SAMPLES ? "samples" : "sections");
    }
}

static void check_memory(struct export *export, const struct export_format *format) {
    bool was_sampled = false;
    ARRAY_EACH (memory, export->profile->memory) {
        was_sampled |= memory->record.is_always_sampled;
    }
    if (format->shows != SHOWS_PATHS) {
        buffer_add_text(&export->recording->error,
                        "memory goes to a flame graph, folded stacks or pprof");
    } else if (export->selection.step != ANY || export->selection.loop) {
        buffer_add_text(&export->recording->error,
                        "memory is that of the whole run's peak, and not of a loop or its steps");
    } else if (!was_sampled) {
        buffer_add_text(&export->recording->error,
                        "no allocations were sampled. Record with --memory");
    }
}

void choose_source(struct export *export, const struct export_format *format) {
    if (export->source == SOURCE_MEMORY) {
        check_memory(export, format);
        return;
    }
    if (export->profile->source.has_only_counts && format->traits & NEEDS_SECONDS) {
        buffer_add_text(&export->recording->error,
                        "that format needs times, and this file has only counts. Export it as a "
                        "flame graph, or for speedscope or pprof");
        return;
    }
    bool was_named = export->source != SOURCE_BEST;
    const struct run_record *run = NULL;
    bool has_calls = false;
    bool has_fit_calls = false;
    bool has_samples = false;
    ARRAY_EACH (stream, export->recording->streams) {
        run = &stream->run;
        /* pstats has no whole stacks. The importer estimated them, and stored them as samples. */
        bool has_paths = strcmp(stream->run.origin, "pstats") != 0;
        bool matches = stream->calls.sequence > 0 && calls_match_selection(export, stream);
        has_calls |= matches && (has_paths || format->shows == SHOWS_EDGES);
        has_fit_calls |= matches && (format->shows == SHOWS_EDGES ||
                                     (format->shows == SHOWS_PATHS && has_paths));
        has_samples |= stream->latest[CHUNK_SAMPLES] > 0 || stream->sample_sums.sequence > 0;
    }
    if (has_samples && export->selection.step != ANY) {
        has_samples = false;
        read_samples(export->recording,
                     &(struct sample_visitor){&has_samples, note_sample, &export->selection,
                                              .takes_sums = true});
    }
    bool has_sections = profile_next_section(export->profile, ROLE_MAIN) != NO_NODE;
    if (export->source == SOURCE_BEST &&
        (has_fit_calls || (has_calls && !has_samples && !has_sections))) {
        export->source = SOURCE_CALLS;
    } else if (export->source == SOURCE_BEST) {
        export->source = has_samples ? SOURCE_SAMPLES : SOURCE_SECTIONS;
    } else if (export->source == SOURCE_CALLS && !has_calls) {
        buffer_add_text(&export->recording->error, "no calls were counted for just that. Record "
                                                   "with --calls, or --calls=A:B for those steps");
    } else if (export->source == SOURCE_SAMPLES && !has_samples) {
        buffer_add_text(&export->recording->error, "there are no samples to export");
    }
    if (export->source == SOURCE_SECTIONS && !has_sections && !export->recording->error.length &&
        !(format->traits & IS_TABLE)) {
        buffer_add_text(&export->recording->error,
                        has_samples || has_calls
                            ? "the recording has no sections"
                            : "the recording has no samples, calls or sections");
    }
    if (run) {
        warn_of_source(export, format, run, was_named);
    }
}

static void read_sections(struct export *export, const struct sample_visitor *visitor) {
    const struct profile *profile = export->profile;
    struct stacks *stacks = &export->recording->stacks;
    uint32_t *frames = calloc(profile->nodes.count, sizeof *frames);
    export->out.failed |= !frames;
    EACH_SECTION (index, profile) {
        const struct profile_node *node = &profile->nodes.items[index];
        uint32_t symbol = stacks_name_symbol(stacks, SYMBOL_SECTION, node->name, "", 0);
        if (!frames ||
            !(frames[index] = stacks_add_frame(stacks, frames[node->parent], symbol, 0))) {
            break;
        }
        bool recurs = false;
        EACH_FRAME (above, stacks, frames[node->parent]) {
            recurs |= stacks_frame(stacks, above)->symbol == symbol;
        }
        struct sample_key key = {.stack = frames[index], .section = frames[index]};
        struct sample_sum sum = sum_of_calls(key, node->calls, (uint64_t)MAX_OF(node->self_ns, 0),
                                             (uint64_t)MAX_OF(node->total_ns, 0), recurs, false);
        visitor->visit(visitor->context, &(struct read_sample){{key, 0, sum.ns, NO_STEP},
                                                               sum.count,
                                                               &sum,
                                                               export->recording->streams.items,
                                                               NULL,
                                                               node->root});
    }
    free(frames);
}

static void read_memory(struct export *export, const struct sample_visitor *visitor) {
    ARRAY_EACH (memory, export->profile->memory) {
        ARRAY_EACH (site, memory->record.sites) {
            struct sample_key key = {.stack = site->stack, .section = site->section};
            if (site->bytes_at_peak > 0) {
                visitor->visit(visitor->context,
                               &(struct read_sample){{key, 0, site->bytes_at_peak, NO_STEP},
                                                     1,
                                                     .stream = export->recording->streams.items,
                                                     .role = memory->role});
            }
        }
    }
}

struct weighing {
    const struct sample_visitor *visitor;
    struct sample_weights weights;
    struct sample_sums sums;
    bool failed;
};

static struct sample_key key_by_node(const struct weighing *weighing,
                                     const struct read_sample *read) {
    const struct sample_weights *weights = &weighing->weights;
    return (struct sample_key){read->role, .stack = read->sample.key.stack,
                               .section = section_node(weights->profile, weights->stacks,
                                                       read->sample.key.section, read->role)};
}

static void add_to_sums(void *context, const struct read_sample *read) {
    struct weighing *weighing = context;
    weighing->failed |= !sample_sums_add(
        &weighing->sums, (struct sample_sum){key_by_node(weighing, read), .ns = read->sample.ns});
}

static void visit_weighted(void *context, const struct read_sample *read) {
    const struct weighing *weighing = context;
    struct sample_key key = key_by_node(weighing, read);
    struct read_sample weighted = *read;
    weighted.sample.ns = weighted_ns(&weighing->weights, &key, read->sample.ns);
    weighing->visitor->visit(weighing->visitor->context, &weighted);
}

/* Gives ranks' samples the weights that they have in the report. */
static void read_weighted_samples(struct export *export, const struct sample_visitor *visitor) {
    struct weighing weighing = {visitor,
                                .weights = {export->profile, .stacks = &export->recording->stacks}};
    struct sample_visitor own = {&weighing, add_to_sums, visitor->selection, visitor->loop,
                                 .takes_sums = true};
    bool communicates = false;
    EACH_SECTION (node, export->profile) {
        communicates |= is_communication(&export->profile->nodes.items[node]);
    }
    if (communicates) {
        read_samples(export->recording, &own);
        export->out.failed |=
            weighing.failed ||
            !sample_weights_find(&weighing.weights, export->recording, &weighing.sums);
    }
    own.visit = visit_weighted;
    read_samples(export->recording, weighing.weights.by_node ? &own : visitor);
    sample_weights_free(&weighing.weights);
    sample_sums_free(&weighing.sums);
}

void read_stacks(struct export *export,
                 void (*visit)(void *context, const struct read_sample *read), void *context,
                 bool takes_sums) {
    struct sample_visitor visitor = {context, visit, &export->selection, only_loop_of(export),
                                     .takes_sums = takes_sums};
    if (export->source == SOURCE_SECTIONS) {
        read_sections(export, &visitor);
    } else if (export->source == SOURCE_MEMORY) {
        read_memory(export, &visitor);
    } else if (export->source == SOURCE_CALLS) {
        read_calls(export->recording, &visitor);
    } else if (takes_sums) {
        read_weighted_samples(export, &visitor);
    } else {
        read_samples(export->recording, &visitor);
    }
}

uint64_t count_unit_ns(const struct export *export) {
    uint64_t period = export->profile->sampled.period_ns;
    if (export->source == SOURCE_MEMORY) {
        return 1;
    }
    return export->source == SOURCE_SAMPLES && period > 0 ? period : 1000;
}

void require_stacks(struct export *export, bool found) {
    if (!found && !export->may_be_empty && export->recording->error.length == 0) {
        buffer_add_text(
            &export->recording->error,
            "no stack was sampled in that part of the run. Choose more, or pass --from sections");
    }
}

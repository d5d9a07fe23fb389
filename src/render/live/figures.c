#include "render/live/figures.h"

#include "analysis/findings.h"
#include "base/unicode.h"
#include "base/units.h"

/* A dashboard keeps every series that it is ever shown. */
enum { MAX_FIGURES = 256 };

/* Takes over the key's path. Returns NULL if there is no room. */
static struct figure *figure_of(struct figures *figures, struct figure key) {
    ARRAY_EACH (figure, figures->list) {
        if (figure->kind == key.kind && figure->role == key.role &&
            buffer_equals(&figure->path, &key.path)) {
            buffer_free(&key.path);
            return figure;
        }
    }
    key.per_step_s = key.items_per_s = NAN;
    if (figures->list.count >= MAX_FIGURES || !ARRAY_APPEND(figures->list, key)) {
        buffer_free(&key.path);
        return NULL;
    }
    return &ARRAY_LAST(figures->list);
}

/* A mean over the ranks falls when a late one joins, and the figure then waits for it to recover.
 */
static void advance(struct figure *figure, double steps, double seconds, double items) {
    double more_steps = steps - figure->steps;
    double more_s = seconds - figure->seconds;
    if (more_steps > 0 && more_s >= 0) {
        figure->per_step_s = more_s / more_steps;
        figure->items_per_s = (items - fmin(fmax(figure->items, 0), items)) / more_s;
        figure->items = isnan(items) ? NAN : fmax(figure->items, items);
        figure->steps = steps;
        figure->has_advanced = true;
    }
    figure->seconds =
        more_steps > 0 || steps == 0 ? fmax(figure->seconds, seconds) : figure->seconds;
}

static void update_section(struct figures *figures, const struct profile *profile, uint32_t index) {
    const struct profile_node *node = &profile->nodes.items[index];
    const struct profile_loop *loop =
        node->loop ? node->loop : profile->nodes.items[node->enclosing_loop].loop;
    struct figure key = {node->loop ? FIGURE_OF_LOOP : FIGURE_OF_SECTION, node->root, .items = NAN};
    struct buffer path = {0};
    profile_add_path(&path, profile, node->root, index);
    unicode_move_printable(&key.path, &path);
    struct figure *figure = figure_of(figures, key);
    double steps = loop ? (double)loop->step_count : 0;
    if (figure && node->loop) {
        advance(figure, steps, loop->total_s, round(loop_items_per_step(loop) * steps));
    } else if (figure) {
        advance(figure, steps, seconds_of((double)(loop ? node->stepped_ns : node->total_ns)), NAN);
    }
}

static void update_memory(struct figures *figures, const struct profile *profile, enum role role) {
    uint32_t series = series_list_find(&profile->series, HELD_SERIES_NAME);
    uint32_t shared = series_list_find(&profile->series, SHARED_SERIES_NAME);
    double bytes = 0;
    ARRAY_EACH (process, profile->processes) {
        if (series < MAX_SERIES && process->role == role && process->end.state == END_RUNNING) {
            const uint64_t *totals = process->usage.totals;
            /* What a forked worker still shares with its parent counts for the parent. */
            bytes += (double)totals[series] - (shared < MAX_SERIES ? (double)totals[shared] : 0);
        }
    }
    struct figure *figure =
        figure_of(figures, (struct figure){FIGURE_OF_MEMORY, role, .items = NAN});
    if (figure) {
        figure->bytes = bytes;
        figure->has_advanced = bytes > 0;
    }
}

void figures_update(struct figures *figures, const struct profile *profile) {
    ARRAY_EACH (figure, figures->list) {
        figure->has_advanced = false;
    }
    update_memory(figures, profile, ROLE_MAIN);
    update_memory(figures, profile, ROLE_WORKER);
    /* Loops go first, so that they have room. */
    for (int takes_loops = 1; takes_loops >= 0; takes_loops--) {
        EACH_SECTION (node, profile) {
            if ((profile->nodes.items[node].loop != NULL) == takes_loops) {
                update_section(figures, profile, node);
            }
        }
    }
    const struct profile_loop *main_loop = profile->nodes.items[profile->chosen_loop].loop;
    figures->step = MAX_OF(figures->step,
                           main_loop ? main_loop->first_step + (int64_t)main_loop->step_count : 0);
    figures->wall_s = fmax(figures->wall_s, profile->wall_s);
}

void figures_free(struct figures *figures) {
    ARRAY_EACH (figure, figures->list) {
        buffer_free(&figure->path);
    }
    free(figures->list.items);
}

static void pack_finding(struct buffer *out, const struct profile *profile,
                         const struct finding *finding) {
    const struct stacks *stacks = &profile->sampled.stacks;
    struct buffer fields[BRIEF_FIELDS] = {0};
    buffer_add_text(&fields[BRIEF_KIND], finding->kind);
    buffer_add_text(&fields[BRIEF_DIAGNOSIS], finding->diagnosis ? finding->diagnosis : "");
    profile_add_path(&fields[BRIEF_LOOP], profile, profile->nodes.items[finding->loop].root,
                     finding->loop);
    if (finding->culprit.frame) {
        add_symbol_place(&fields[BRIEF_PLACE], stacks,
                         stacks_frame(stacks, finding->culprit.frame)->symbol,
                         finding->culprit.line);
    }
    add_exact(&fields[BRIEF_COST], finding->cost_s);
    buffer_add(&fields[BRIEF_TEXT], buffer_text(&finding->text), finding->text.length);
    buffer_add(&fields[BRIEF_ADVICE], buffer_text(&finding->advice), finding->advice.length);
    for (size_t i = 0; i < BRIEF_FIELDS; i++) {
        unicode_move_printable(out, &fields[i]);
        buffer_add(out, "", 1);
    }
}

void pack_findings(struct buffer *out, const struct profile *profile) {
    struct folding folding = folding_of(profile);
    struct findings findings = findings_of(&folding, all_rules);
    ARRAY_EACH (finding, findings.list) {
        pack_finding(out, profile, finding);
    }
    findings_free(&findings, out);
    free(folding.frames);
}

void unpack_findings(brief_findings *list, const struct buffer *packed) {
    struct brief_finding finding;
    list->count = 0;
    for (size_t at = 0, field = 0; at < packed->length; at += strlen(packed->bytes + at) + 1) {
        finding.fields[field++] = packed->bytes + at;
        if (field == BRIEF_FIELDS) {
            ARRAY_APPEND(*list, finding);
            field = 0;
        }
    }
}

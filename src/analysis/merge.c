#include "analysis/merge.h"

#include "analysis/rule.h"

static int costliest_first(const void *a, const void *b) {
    const struct finding *first = a;
    const struct finding *second = b;
    /* A job that has stopped comes before one that is slow. */
    int order = (second->rule->layer == LAYER_RUN) - (first->rule->layer == LAYER_RUN);
    order = order ? order : compare_falling(first->cost_s, second->cost_s);
    order = order ? order : compare_uint32(&first->loop, &second->loop);
    order = order ? order : strcmp(first->kind, second->kind);
    order = order ? order : compare_uint64(first->steps, second->steps);
    return order ? order : compare_uint32(&first->place.node, &second->place.node);
}

static int most_specific_first(const void *a, const void *b) {
    int order = (int)((const struct finding *)a)->rule->layer -
                (int)((const struct finding *)b)->rule->layer;
    return order ? order : costliest_first(a, b);
}

/* Most known costs fault pages in too, as by copying or forking, and their fix removes both. */
static bool is_side_effect(const struct finding *cause, const struct finding *finding) {
    return finding->rule == &page_faults_rule && cause != finding && cause->loop == finding->loop &&
           cause->diagnosis && cause->cost_s >= finding->cost_s / 2;
}

/* Of two that explain each other, the one that is ranked first stays. */
static bool is_explained(const struct findings *findings, const struct finding *finding) {
    ARRAY_EACH (other, findings->list) {
        const struct rule *rule = other->rule;
        if (is_side_effect(other, finding)) {
            return true;
        }
        if (other != finding && rule->explains &&
            (other->loop == finding->loop || rule == finding->rule) &&
            rule->explains(findings->profile, other, finding) &&
            (other < finding || !finding->rule->explains ||
             !finding->rule->explains(findings->profile, finding, other))) {
            return true;
        }
    }
    return false;
}

/* A note on memory lists the steps of its readings, but is not about how long those took. */
static bool has_finding_on_its_step(const struct findings *findings, const struct finding *note) {
    if (note->steps_listed == 0 || !finding_covers(note, note->steps[0])) {
        return false;
    }
    bool has = false;
    ARRAY_EACH (finding, findings->list) {
        has |= finding->loop == note->loop && finding_covers(finding, note->steps[0]);
    }
    ARRAY_EACH (other, findings->notes) {
        has |= other->loop == note->loop && other->rule->layer < note->rule->layer &&
               finding_covers(other, note->steps[0]);
    }
    return has;
}

/* A finding is marked for removal by freeing its text, so that it can still explain others. */
static void remove_marked(finding_list *list) { ARRAY_KEEP(each, *list, each->text.length > 0); }

void merge_findings(struct findings *findings) {
    ARRAY_SORT(findings->list, costliest_first);
    ARRAY_EACH (finding, findings->list) {
        if (is_explained(findings, finding)) {
            finding_free(finding);
        }
    }
    remove_marked(&findings->list);
    ARRAY_EACH (note, findings->notes) {
        if (has_finding_on_its_step(findings, note)) {
            finding_free(note);
        }
    }
    remove_marked(&findings->notes);
    ARRAY_SORT(findings->notes, most_specific_first);
}

void narrow_findings(struct findings *findings, uint32_t loop, int64_t step) {
    ARRAY_EACH (finding, findings->list) {
        if (finding->loop != loop || !finding_covers(finding, step)) {
            finding_free(finding);
        }
    }
    remove_marked(&findings->list);
    while (findings->notes.count > 0) {
        finding_free(&findings->notes.items[--findings->notes.count]);
    }
    buffer_truncate(&findings->caveats, 0);
    buffer_truncate(&findings->verdict, 0);
}

/* The sentence that opens the report of a run. */
#include "analysis/patterns.h"
#include "analysis/wall_time.h"
#include "analysis/wording.h"
#include "base/units.h"
#include "render/sentences.h"

static const double MIN_SHARE = 0.005; /* smaller parts are left out of the sentence */

static void add_part(struct buffer *text, const struct profile *profile, const char *name,
                     double seconds) {
    if (seconds >= MIN_SHARE * profile->wall_s) {
        buffer_printf(text, "%s %s ", ends_with(buffer_text(text), ":") ? "" : ",", name);
        add_duration(text, seconds);
    }
}

/* An evaluation may take longer than the training, but its items are not the run's progress. */
static uint32_t headline_loop(const struct profile *profile) {
    const struct profile_node *chosen = &profile->nodes.items[profile->chosen_loop];
    uint32_t train = profile->chosen_loop && is_evaluation(chosen)
                         ? profile_find_child(profile, chosen->parent, "train", strlen("train"))
                         : NO_NODE;
    return train && profile->nodes.items[train].loop ? train : profile->chosen_loop;
}

void describe_wall_time(const struct sentence_sink *sink, const struct folding *folding) {
    const struct profile *profile = folding->profile;
    struct wall_time time = wall_time_of(folding);
    bool has_no_loop = !profile->chosen_loop && profile->source.is_recording &&
                       profile->source.origin.length == 0 && profile->sampled.count >= MIN_SAMPLES;
    if (!(time.is_known || has_no_loop) || !(profile->wall_s > 0)) {
        return;
    }
    struct buffer text = {0};
    buffer_add_text(&text, "Wall time ");
    add_duration(&text, profile->wall_s);
    if (!time.is_known) {
        buffer_add_text(&text, ".");
        sentence_send(sink, SENTENCE_HEADLINE, &text);
        return;
    }
    buffer_add_text(&text, ":");
    add_part(&text, profile, "start-up", time.startup_s);
    add_part(&text, profile, "compiling", time.compile_s);
    add_part(&text, profile, "steps", time.steps_s);
    add_part(&text, profile, "between steps", time.between_s);
    add_part(&text, profile, profile->end.state == END_RUNNING ? "since then" : "shutdown",
             time.shutdown_s);
    buffer_add_text(&text, ".");
    if (fmax(time.import_s, fmax(time.evaluation_s, time.checkpoint_s)) >=
        MIN_SHARE * profile->wall_s) {
        buffer_add_text(&text, " Within those:");
        add_part(&text, profile, "imports", time.import_s);
        add_part(&text, profile, "evaluation", time.evaluation_s);
        add_part(&text, profile, "checkpoints", time.checkpoint_s);
        buffer_add_text(&text, ".");
    }
    if (add_item_rate(&text, profile, headline_loop(profile), " Over the whole run that is ",
                      profile->wall_s)) {
        buffer_add_text(&text, ".");
    }
    sentence_send(sink, SENTENCE_HEADLINE, &text);
}

/* The report for a program to read: one sentence a line, with whole paths and the next commands. */
#include <inttypes.h>

#include "analysis/hot_places.h"
#include "analysis/rule.h"
#include "analysis/wording.h"
#include "base/unicode.h"
#include "base/units.h"
#include "render/output.h"
#include "render/sentences.h"

/* With the headings and the commands, these keep it under 60 lines. */
enum { HEADLINES = 8, LOOPS = 3, FINDINGS = 5, CAVEATS = 3, PLACES = 5 };
static const double MIN_SHARE = 0.02;

struct limited_sink {
    struct sentence_sink sink;
    size_t *lines_left;
};

static void write_line(const struct sentence_sink *sink, enum sentence_kind kind,
                       const char *text) {
    size_t *lines_left = ((const struct limited_sink *)sink)->lines_left;
    if (*lines_left > 0) {
        --*lines_left;
        buffer_printf(sink->out, "%s%s\n", kind == SENTENCE_ADVICE ? "   Advice: " : "", text);
    }
}

#define AT_MOST(lines, out) (&(struct limited_sink){{out, write_line, 0}, &(size_t){lines}}.sink)

static void add_source_line(struct buffer *text, const struct stacks *stacks, uint32_t symbol,
                            uint32_t line) {
    const struct stack_symbol *own = stacks_symbol(stacks, symbol);
    buffer_add_text(text, stacks_text(stacks, own->name));
    if (own->file) {
        buffer_printf(text, " at %s", stacks_text(stacks, own->file));
    }
    if (own->file && has_source_lines(own) && line > 0) {
        buffer_printf(text, ":%" PRIu32, line);
    }
}

static void add_finding_lines(struct buffer *out, const struct profile *profile,
                              const struct finding *finding, size_t number) {
    const struct sentence_sink *sink = AT_MOST(3, out);
    const struct stacks *stacks = &profile->sampled.stacks;
    struct buffer text = {0};
    buffer_printf(&text, "%zu. [%s] %s", number, finding->kind, buffer_text(&finding->text));
    sentence_send(sink, SENTENCE_FINDING, &text);
    if (finding->culprit.frame) {
        buffer_add_text(&text, "   Place: ");
        add_source_line(&text, stacks, stacks_frame(stacks, finding->culprit.frame)->symbol,
                        finding->culprit.line);
        sentence_send(sink, SENTENCE_NOTE, &text);
    }
    if (finding->advice.length > 0) {
        buffer_add_text(&text, buffer_text(&finding->advice));
        sentence_send(sink, SENTENCE_ADVICE, &text);
    }
}

static void add_findings(struct buffer *out, const struct findings *findings) {
    struct buffer text = {0};
    buffer_add_text(out, findings->list.count > 0 ? "\nFindings:\n" : "\nNo findings.\n");
    for (size_t i = 0; i < MIN_OF(findings->list.count, FINDINGS); i++) {
        add_finding_lines(out, findings->profile, &findings->list.items[i], i + 1);
    }
    if (findings->list.count > FINDINGS) {
        buffer_printf(out, "The JSON has %zu more.\n", findings->list.count - FINDINGS);
    }
    const struct sentence_sink *sink = AT_MOST(1 + CAVEATS, out);
    if (findings->verdict.length > 0) {
        buffer_add_text(&text, buffer_text(&findings->verdict));
        sentence_send(sink, SENTENCE_NOTE, &text);
    }
    EACH_LINE (at, end, buffer_text(&findings->caveats)) {
        buffer_add(&text, at, (size_t)(end - at));
        sentence_send(sink, SENTENCE_NOTE, &text);
    }
}

static void add_hot_lines(struct buffer *out, const struct folding *folding) {
    struct time_tree tree = hot_lines(folding, (struct hot_filter){ROLE_MAIN, false});
    const struct sentence_sink *sink = AT_MOST(PLACES, out);
    const char *heading = "\nHot lines of the main thread:\n";
    EACH_BRANCH (node, &tree, 0) {
        double share = tree_seconds(&tree, node) / tree_seconds(&tree, 0);
        const struct stack_frame *frame = stacks_frame(&tree.shape, node);
        if (share >= MIN_SHARE) {
            struct buffer text = {0};
            buffer_add_text(out, heading);
            heading = "";
            add_share(&text, share);
            buffer_add_text(&text, " in ");
            add_source_line(&text, &folding->profile->sampled.stacks, frame->symbol, frame->line);
            sentence_send(sink, SENTENCE_NOTE, &text);
        }
    }
    tree_free(&tree, out);
}

static void add_shell_word(struct buffer *out, const char *word) {
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=/.,:@%";
    const char *quote = *word && !word[strspn(word, plain)] ? "" : "'";
    struct buffer raw = {0};
    buffer_add_text(&raw, quote);
    for (; *word; word++) {
        buffer_add(&raw, *word == '\'' ? "'\\''" : word, *word == '\'' ? 4 : 1);
    }
    buffer_add_text(&raw, quote);
    unicode_move_printable(out, &raw);
}

static void begin_command(struct buffer *out, const char *verb, const char *run) {
    buffer_printf(out, "laptime %s ", verb);
    add_shell_word(out, run);
}

static void add_commands(struct buffer *out, const struct findings *findings, const char *run) {
    const struct profile *profile = findings->profile;
    const struct finding *first = findings->list.count > 0 ? findings->list.items : NULL;
    buffer_add_text(out, "\nNext:\n");
    if (first && first->rule == &hang_rule) {
        begin_command(out, "dump", run);
        buffer_add_text(out, "  # every thread's last stack\n");
    } else if (first && first->steps_listed > 0 && first->loop == profile->chosen_loop) {
        begin_command(out, "report", run);
        buffer_printf(out, " --step %" PRId64 "  # one of those steps, beside a typical one\n",
                      first->steps[first->steps_listed == 2 && first->step_count > 2]);
    }
    begin_command(out, "report", run);
    buffer_add_text(out, " --json  # every figure\n");
    begin_command(out, "view", run);
    buffer_add_text(out, "  # a page for people\n");
    begin_command(out, "compare", run);
    buffer_add_text(out, " NEW_RUN  # after a change, whether it helped\n");
}

void output_brief(struct buffer *out, const struct profile *profile, const char *run) {
    struct folding folding = folding_of(profile);
    struct findings findings = findings_of(&folding, all_rules);
    describe_job(AT_MOST(HEADLINES, out), profile);
    describe_wall_time(AT_MOST(1, out), &folding);
    const struct sentence_sink *loops = AT_MOST(LOOPS, out);
    if (profile->nodes.items[profile->chosen_loop].loop) {
        describe_loop(loops, profile, profile->chosen_loop);
    }
    EACH_SECTION (node, profile) {
        if (profile->nodes.items[node].loop && node != profile->chosen_loop) {
            describe_loop(loops, profile, node);
        }
    }
    add_findings(out, &findings);
    add_hot_lines(out, &folding);
    add_commands(out, &findings, run);
    findings_free(&findings, out);
    free(folding.frames);
}

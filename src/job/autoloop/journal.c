#include "job/autoloop/journal.h"

#include <string.h>

#include "job/autoloop/found_steps.h"
#include "job/autoloop/held_collections.h"
#include "job/autoloop/last_step.h"
#include "job/probe/frames.h"
#include "job/probe/values.h"

static const lap_name *guess_of(const struct finder *finder) {
    const struct journal *journal = &finder->journal;
    if (journal->feed.name) {
        return journal->feed.name;
    }
    if (journal->has_training_pass) {
        return journal->feed.loader == finder->validation.evaluated ? finder->eval : finder->train;
    }
    return journal->has_work || journal->feed.guesses_eval ? finder->eval : finder->train;
}

static struct path *with_open_sections(const struct finder *finder, struct path *path,
                                       const lap_name *forward_as) {
    for (size_t i = 0; path && i < finder->journal.depth; i++) {
        const struct held_section *open = &finder->journal.open[i];
        bool is_renamed = forward_as && open->opener == BY_FOUND && open->name == finder->forward;
        path = path_child(path, is_renamed ? forward_as : open->name, PATH_SECTION);
    }
    return path;
}

/* Publishes the likeliest path, for samples and for the report after a kill. A wrong guess does no
 * harm to the totals, because a path with no calls is not shown. */
static void publish_guess(struct thread *thread) {
    const struct journal *journal = &thread->finder->journal;
    const struct step *outer = found_step(thread);
    struct path *path = thread->stack->top->node->path;
    if (journal->use != FOR_FEED) {
        path = journal->likely_path;
        STORE(thread->nodes.lane->step, journal->likely_step);
    } else if (!outer || journal->is_fresh || journal->feed.is_framework) {
        path = outer && path == outer->node->path ? path->parent : path;
        path = path_child(path, guess_of(thread->finder), PATH_LOOP);
        STORE(thread->nodes.lane->step,
              path ? MAX_OF(LOAD(path->next_step), 0) + journal->held_steps : NO_STEP);
    }
    path = with_open_sections(thread->finder, path, journal->forward_as);
    if (path) {
        STORE(thread->nodes.lane->open_path, path->id);
    }
    path = with_open_sections(thread->finder, journal->slow_path, NULL);
    STORE(thread->nodes.lane->slow_guess, path ? path->id : ROOT_PATH);
}

static void start(struct thread *thread, const struct feed *feed, uint64_t now) {
    struct journal *journal = &thread->finder->journal;
    memset(journal, 0, offsetof(struct journal, entries));
    journal->stack = thread->stack;
    journal->feed = *feed;
    journal->feed.id = 0;
    STORE(thread->nodes.lane->slow_guess, ROOT_PATH);
    PUBLISH(thread->nodes.lane->guessed_since, MAX_OF(now, 1));
    finder_update_check(thread);
}

void journal_start(struct thread *thread, const struct feed *feed) {
    start(thread, feed, ticks_now());
}

void journal_hold(struct thread *thread, enum journal_use use, uint64_t now) {
    struct journal *journal = &thread->finder->journal;
    const struct frame *top = thread->stack->top;
    start(thread, &(struct feed){0}, now);
    journal->use = use;
    journal->likely_path = top->node->path;
    journal->likely_step = top->step ? top->step->number : NO_STEP;
}

void journal_expect(struct thread *thread, struct path *path, const lap_name *forward_as) {
    struct journal *journal = &thread->finder->journal;
    journal->forward_as = forward_as;
    if (path && path != journal->likely_path) {
        journal->likely_path = path;
        if (path->kind == PATH_LOOP) {
            journal->likely_step = MAX_OF(LOAD(path->next_step), 0);
        }
        publish_guess(thread);
    }
}

void journal_launch(struct thread *thread, const lap_name *name) {
    struct journal *journal = &thread->finder->journal;
    journal->entries[journal->count++] =
        (struct journal_entry){ENTRY_ASK, .name = name, .at = ticks_now()};
}

static size_t room_of(const struct journal *journal) {
    return journal->held_steps > 0 ? JOURNAL_ROOM : JOURNAL_ENTRIES;
}

bool journal_is_full(const struct journal *journal) {
    return journal->depth == JOURNAL_DEPTH || journal->count + JOURNAL_DEPTH + 3 > room_of(journal);
}

void journal_ask(struct thread *thread, const struct feed *feed, bool may_validate) {
    struct journal *journal = &thread->finder->journal;
    journal->feed = *feed;
    journal->may_validate = may_validate;
    journal->asks++;
    journal->entries[journal->count++] = (struct journal_entry){ENTRY_ASK, .at = ticks_now()};
    publish_guess(thread);
}

void journal_hold_step(struct thread *thread) {
    struct journal *journal = &thread->finder->journal;
    journal->asks++;
    journal->held_steps++;
    journal->entries[journal->count++] =
        (struct journal_entry){ENTRY_ASK, .at = ticks_now(), .begins_step = true};
    publish_guess(thread);
}

bool journal_has_open(const struct journal *journal, const lap_name *name) {
    bool has = false;
    for (size_t i = 0; journal->stack && i < journal->depth; i++) {
        has |= journal->open[i].name == name && journal->open[i].opener == BY_FOUND;
    }
    return has;
}

static void begin_section(struct thread *thread, struct held_section section, const void *block) {
    struct journal *journal = &thread->finder->journal;
    journal->open[journal->depth++] = section;
    publish_guess(thread);
    uint64_t now = ticks_now();
    STORE(thread->nodes.lane->latest_begin, now);
    journal->entries[journal->count++] = (struct journal_entry){
        ENTRY_BEGIN,    .name = section.name,     .at = now,
        .block = block, .opener = section.opener, .flags = thread->new_frame_flags};
}

static struct held_section end_section(struct journal *journal, enum ending ending, uint64_t now) {
    struct held_section ended = journal->open[--journal->depth];
    journal->entries[journal->count++] =
        (struct journal_entry){ENTRY_END, ending, ended.name, now, .opener = ended.opener};
    return ended;
}

void journal_begin(struct thread *thread, const lap_name *name) {
    begin_section(thread, (struct held_section){name, BY_FOUND}, NULL);
}

void journal_end(struct thread *thread, const lap_name *name, enum ending ending) {
    uint64_t now = ticks_now();
    for (struct held_section ended = {0}; ended.name != name || ended.opener != BY_FOUND;) {
        ended = end_section(&thread->finder->journal, ending, now);
    }
    publish_guess(thread);
}

bool journal_keeps(struct thread *thread, const struct user_call *call) {
    struct journal *journal = &thread->finder->journal;
    if (call->kind == USER_END) {
        const struct held_section *top = journal->depth ? &journal->open[journal->depth - 1] : NULL;
        bool ends_top = top && top->opener == call->opener &&
                        (call->opener == BY_PAIR || top->name == call->name);
        if (ends_top) {
            end_section(journal, END_COUNTED, ticks_now());
            publish_guess(thread);
        }
        return ends_top;
    }
    if (journal_is_full(journal)) {
        return false;
    }
    if (call->kind == USER_BEGIN) {
        begin_section(thread, (struct held_section){call->name, call->opener}, call->block);
    } else if (!thread->new_frame_flags) {
        journal->entries[journal->count++] =
            (struct journal_entry){call->kind == USER_COUNTER ? ENTRY_COUNTER : ENTRY_DURATION,
                                   .name = call->name, .at = ticks_now(), .value = call->value};
    }
    journal->has_user_calls = true;
    return true;
}

void journal_add_items(struct thread *thread, struct items items) {
    struct journal *journal = &thread->finder->journal;
    if (journal->count + journal->depth + 1 < room_of(journal)) {
        journal->entries[journal->count++] =
            (struct journal_entry){ENTRY_ITEMS, .at = ticks_now(), .items = items};
    }
}

/* iter() and the first wait for a batch count as one call. If entry `at` ends iter(), returns the
 * index of the entry that begins the wait. Otherwise returns `at`. */
static size_t skip_iter_gap(const struct journal *journal, size_t at) {
    const struct journal_entry *end = &journal->entries[at];
    size_t next = at + 1;
    next += next < journal->count && journal->entries[next].kind == ENTRY_ASK;
    bool is_gap = journal->use == FOR_FEED && end->kind == ENTRY_END &&
                  end->ending == END_UNCOUNTED && next < journal->count &&
                  journal->entries[next].kind == ENTRY_BEGIN &&
                  journal->entries[next].name == end->name;
    return is_gap ? next : at;
}

static void replay_items(struct thread *thread, struct items items) {
    struct step *step = thread->stack->top->step;
    struct items *read_ahead = &thread->finder->read_ahead;
    if (step && step->found.source == FOUND_FRAMEWORK && read_ahead->source == items.source) {
        items.count += read_ahead->count;
    }
    *read_ahead = step ? (struct items){0} : items;
    step_add_items(step, items);
}

static void replay_begin(struct thread *thread, const struct journal_entry *entry) {
    bool is_named_by_user = thread->finder->journal.has_user_calls && entry->opener == BY_FOUND &&
                            is_open_in_this_step(thread->stack, entry->name);
    if (is_named_by_user) {
        return;
    }
    step_before_section(thread, entry->at);
    uint32_t flags_now = thread->new_frame_flags;
    thread->new_frame_flags = entry->flags;
    struct frame *frame = frame_push(thread, entry->name, PATH_SECTION, entry->opener, entry->at);
    thread->new_frame_flags = flags_now;
    if (frame) {
        frame->block = entry->block;
    }
}

static void replay_end(struct thread *thread, const struct journal_entry *entry) {
    const struct frame *top = thread->stack->top;
    if (top->name == entry->name && (top->flags & OPENER_MASK) == entry->opener) {
        frame_pop(thread, thread->stack, entry->at, entry->ending);
        step_note_activity(found_step(thread), entry->at);
    }
}

/* With a step, a later request that is like the one at `from` begins another if it is marked so, or
 * if `asks_are_steps`. */
static void replay_entries(struct thread *thread, size_t from, size_t to, struct step *step,
                           bool asks_are_steps) {
    struct journal *journal = &thread->finder->journal;
    const lap_name *asker = journal->use == FOR_LAUNCHES ? journal->entries[from].name : NULL;
    uint32_t asks = 0;
    for (size_t i = from; i < to; i++) {
        const struct journal_entry *entry = &journal->entries[i];
        size_t after_gap = asks == 0 ? skip_iter_gap(journal, i) : i;
        if (after_gap > i) {
            asks += after_gap > i + 1;
            i = after_gap;
        } else if (entry->kind == ENTRY_BEGIN) {
            replay_begin(thread, entry);
        } else if (entry->kind == ENTRY_END) {
            replay_end(thread, entry);
        } else if (entry->kind == ENTRY_COUNTER) {
            counter_add_at(thread, entry->name, entry->value, entry->at);
        } else if (entry->kind == ENTRY_DURATION) {
            duration_add_at(thread, &entry->name, 1, entry->value, entry->at);
        } else if (entry->kind == ENTRY_ITEMS) {
            replay_items(thread, entry->items);
        } else if (entry->kind == ENTRY_ASK && entry->name == asker && asks++ > 0 && step &&
                   (asks_are_steps || entry->begins_step)) {
            struct found_step next = {step->found.source, step->found.feed, step->found.second_feed,
                                      .is_confirmed = asker || journal->confirmed >= asks,
                                      .is_open_ended = step->found.is_open_ended};
            const lap_name *name = frame_of(step)->name;
            step_note_successor(thread, step, entry->at);
            found_step_end(thread, step, entry->at);
            step = found_step_open(thread, name, NO_STEP, next, entry->at);
        }
    }
}

static void replay(struct thread *thread, size_t from, struct step *step, bool asks_are_steps) {
    replay_entries(thread, from, thread->finder->journal.count, step, asks_are_steps);
    publish_step_and_path(thread, thread->stack);
    finder_close_journal(thread);
}

void journal_replay_launches(struct thread *thread, const lap_name *function, const lap_name *name,
                             struct found_step found) {
    const struct journal *journal = &thread->finder->journal;
    for (size_t i = 0; journal->stack && i < journal->count; i++) {
        const struct journal_entry *entry = &journal->entries[i];
        if (entry->kind == ENTRY_ASK && entry->name == function) {
            replay_entries(thread, 0, i, NULL, false);
            if (found_step(thread)) {
                found_step_end(thread, found_step(thread), entry->at);
            }
            replay(thread, i, found_step_open(thread, name, NO_STEP, found, entry->at), true);
        }
    }
}

void journal_replay_first(struct thread *thread, size_t count) {
    struct journal *journal = &thread->finder->journal;
    replay_entries(thread, 0, count, NULL, false);
    journal->count -= count;
    memmove(journal->entries, journal->entries + count, journal->count * sizeof *journal->entries);
}

void journal_replay_sections(struct thread *thread) {
    if (thread->finder->journal.stack) {
        replay(thread, 0, NULL, false);
    }
}

/* A second loader, as in zip(), only adds to the first one's steps, while that one still asks. */
static bool is_second_loader(const struct finder *finder, const struct step *outer,
                             const lap_name *name) {
    const struct journal *journal = &finder->journal;
    const struct found_step *found = &outer->found;
    bool is_over = found->has_backward || name == finder->eval;
    return found->source == FOUND_LOADER && !journal->feed.is_framework &&
           frame_of(outer)->name == name && journal->asks < 2 &&
           !(is_over && (journal->is_fresh || found->second_feed == journal->feed.id));
}

/* Returns true if the outer step must end before the loop `name` starts. Otherwise the new loop
 * nests inside it, as when an evaluation comes between fetching a batch and using it. */
static bool ends_outer_step(const struct finder *finder, const struct step *outer,
                            const lap_name *name) {
    bool holds_loops =
        outer->found.source == FOUND_ROUND || frame_of(outer)->name == finder->rollout;
    return step_is_on_top(outer) && !holds_loops &&
           (outer->found.has_backward || outer->found.source != FOUND_LOADER ||
            frame_of(outer)->name == name || frame_of(outer)->name != finder->train);
}

void journal_replay_as(struct thread *thread, const lap_name *name, bool asks_are_steps) {
    struct finder *finder = thread->finder;
    const struct journal *journal = &finder->journal;
    const struct feed *feed = &journal->feed;
    struct step *outer = found_step(thread);
    name = feed->name ? feed->name : name;
    if (feed->id == 0 || !may_find_steps(feed->is_framework) ||
        (outer && is_second_loader(finder, outer, name))) {
        if (outer) {
            outer->found.second_feed = feed->id;
        }
        replay(thread, 0, NULL, false);
        return;
    }
    uint64_t start = journal->entries[0].at;
    for (; outer && ends_outer_step(finder, outer, name); outer = found_step(thread)) {
        found_step_end(thread, outer, start);
    }
    collections_replay(thread);
    bool is_grouped = finder->groups_batches && name == finder->train;
    finder->feed_has_trained |= name == finder->train;
    finder->steps_without_feed = name == finder->train ? 0 : finder->steps_without_feed;
    finder->watched_loop = NULL;
    struct found_step found = {feed->is_framework ? FOUND_FRAMEWORK : FOUND_LOADER,
                               feed->id,
                               journal->second_feed,
                               .is_confirmed = journal->confirmed > 0,
                               .is_first = true,
                               .has_work = journal->has_training_pass,
                               .is_open_ended = !feed->is_framework};
    if (journal->has_training_pass && name == finder->eval) {
        finder->validation.feed = feed->id;
        finder->validation.known = feed->loader;
    } else if (journal->held_steps > 0) {
        finder->validation.has_skipped = true;
        finder->validation.in_a_row = 0;
    }
    struct step *step =
        found_step_open(thread, name, is_grouped ? finder->group_start : feed->start, found, start);
    replay(thread, 0, is_grouped ? NULL : step, asks_are_steps);
    step = found_step(thread);
    if (journal->ended_at && step && step->found.feed == feed->id) {
        found_step_end(thread, step, journal->ended_at);
    }
}

void journal_replay_guessed(struct thread *thread) {
    const struct journal *journal = &thread->finder->journal;
    if (journal->stack) {
        journal_replay_as(thread, guess_of(thread->finder), !journal->has_work);
    }
}

/* Returns true if the job asks again as soon as it has a batch, as list(loader) does. */
static bool only_collects_batches(struct thread *thread) {
    enum { MAX_GAP_NS = 20000 };
    struct finder *finder = thread->finder;
    const struct journal *journal = &finder->journal;
    if (finder->collected_feed == journal->feed.id) {
        return true;
    }
    bool collects = !finder->groups_batches;
    for (size_t i = 1, asks = 0; collects && i < journal->count; i++) {
        const struct journal_entry *entry = &journal->entries[i];
        collects = entry->kind != ENTRY_ASK || (asks++ == 0 && journal->is_fresh) ||
                   ticks_span_ns(&thread->rate, entry[-1].at, entry->at) < MAX_GAP_NS;
    }
    finder->collected_feed = collects ? journal->feed.id : 0;
    return collects;
}

/* If no model ran, neither a single batch nor another thread's prefetching makes a loop, and a pass
 * that computes the data's mean, say, is no training. */
void journal_replay_finished(struct thread *thread) {
    const struct finder *finder = thread->finder;
    const struct journal *journal = &finder->journal;
    bool has_batch = journal->stack && journal->confirmed > 0;
    if (has_batch && (journal->feed.is_framework || journal->has_work)) {
        journal_replay_guessed(thread);
    } else if (has_batch && journal->asks > 1 && thread->is_main &&
               !only_collects_batches(thread)) {
        bool may_train = finder->groups_batches || finder->loader_fed_a_model;
        const lap_name *guess = guess_of(finder);
        journal_replay_as(thread, guess != finder->train || may_train ? guess : finder->loader,
                          true);
    } else {
        journal_replay_sections(thread);
    }
}

#include "job/autoloop/rounds.h"

#include <string.h>

#include "job/autoloop/evaluation.h"
#include "job/autoloop/found_steps.h"
#include "job/autoloop/journal.h"
#include "job/probe/frames.h"

/* A round is always the outermost frame, with the rollout's step or the update just inside it. */
enum { ROUND_DEPTH = 1, PHASE_DEPTH = 2 };
/* Where the rollout's steps are quicker than this, a pause of seconds is no part of one. */
enum { SLOW_STEP_NS = NS_PER_S };

static struct step *round_of(const struct thread *thread) {
    const struct stack *stack = thread->stack;
    struct step *step = depth_of(stack) >= ROUND_DEPTH ? stack->frames[ROUND_DEPTH].step : NULL;
    return step && step->found.source == FOUND_ROUND ? step : NULL;
}

/* Returns true if no section is open, so that a phase or a step may end. */
static bool is_between_sections(const struct thread *thread) {
    const struct frame *top = thread->stack->top;
    const struct step *step = found_step(thread);
    bool is_phase = (top->flags & OPENER_MASK) == BY_FOUND &&
                    (top->name == thread->finder->update || is_rollout_step(thread, step));
    return thread->finder->rounds.are_on && round_of(thread) &&
           (depth_of(thread->stack) == ROUND_DEPTH ||
            (depth_of(thread->stack) == PHASE_DEPTH && is_phase &&
             (step_is_on_top(step) || step == round_of(thread))));
}

static bool is_holding(const struct thread *thread) {
    return journal_is_for(&thread->finder->journal, FOR_ROUNDS);
}

/* The time at which the latest work that is not in the journal ended. */
static uint64_t settled_until(const struct thread *thread) {
    return is_holding(thread) ? thread->finder->rounds.held_since : ticks_now();
}

static void end_phase(struct thread *thread, uint64_t now) {
    const struct rounds *rounds = &thread->finder->rounds;
    if (depth_of(thread->stack) == PHASE_DEPTH) {
        thread->stack->top->flags |=
            rounds->is_updating && rounds->is_guessed ? FRAME_UNCOUNTED : 0;
        frame_end(thread, thread->stack, now);
        publish_step_and_path(thread, thread->stack);
    }
}

static void open_round(struct thread *thread, uint64_t now) {
    found_step_open(thread, thread->finder->train, NO_STEP,
                    (struct found_step){.source = FOUND_ROUND}, now);
}

/* A job that has already trained without an environment only evaluates in one. */
static void begin_rounds(struct thread *thread, bool may_wait) {
    struct finder *finder = thread->finder;
    finder->rounds.are_due = false;
    if (!LOAD(job_has_optimizer) || finder->has_updated || finder->feed_has_trained ||
        !thread->is_main || !may_find_steps(false)) {
        return;
    }
    evaluation_end(thread);
    journal_replay_guessed(thread);
    struct step *step = found_step(thread);
    if (step && step->found.source == FOUND_BOUNDARY && depth_of(thread->stack) == ROUND_DEPTH) {
        if (frame_of(step)->name == finder->train) {
            step->found =
                (struct found_step){.source = FOUND_ROUND}; /* the policy ran with gradients */
            step->items.source = NULL;
        } else {
            found_step_end(thread, step, ticks_now());
        }
    }
    if (depth_of(thread->stack) == 0) {
        open_round(thread, ticks_now());
    }
    finder->rounds.are_due = may_wait;
    if (depth_of(thread->stack) > 0 && !round_of(thread)) {
        finder->rounds.first_section = thread->stack->frames[1].name;
    }
    if (round_of(thread)) {
        /* Later rounds count once they update. The first counts anyway, in case none does. */
        round_of(thread)->found.is_confirmed = true;
        finder->rounds = (struct rounds){
            .are_on = true,
            .first_section = finder->rounds.first_section,
            .update_path = path_child(round_of(thread)->node->path, finder->update, PATH_SECTION)};
        finder->watched_loop = NULL;
        atomic_fetch_add(&open_frameworks, 1);
        finder_update_check(thread);
    }
}

static void name_the_policy(struct finder *finder) {
    struct journal *journal = &finder->journal;
    bool has_ended = !journal_has_open(journal, finder->forward);
    for (size_t i = 0; has_ended && i < journal->count; i++) {
        if (journal->entries[i].name == finder->forward && journal->entries[i].opener == BY_FOUND) {
            journal->entries[i].name = finder->policy;
        }
    }
}

static const lap_name *acting_loop(const struct finder *finder) {
    return finder->rounds.is_evaluating ? finder->eval : finder->rollout;
}

/* Returns how many entries come before the policy's first work: collections, and a loader's end. */
static size_t entries_before_acting(const struct journal *journal) {
    size_t count = 0;
    for (size_t i = 0, depth = 0; i < journal->count; i++) {
        const struct journal_entry *entry = &journal->entries[i];
        depth += entry->kind == ENTRY_BEGIN;
        if (entry->kind == ENTRY_END && --depth == 0 &&
            (entry->ending == END_DISCARDED || strcmp(entry->name->text, GC_NAME) == 0)) {
            count = i + 1;
        } else if (depth == 0) {
            break;
        }
    }
    return count;
}

/* Leaves what ran before the next step in the round, outside its phases. Returns that step's start.
 * An evaluation that begins with a reset has done nothing yet. */
static uint64_t leave_in_round(struct thread *thread, bool begins_evaluation) {
    const struct journal *journal = &thread->finder->journal;
    if (is_holding(thread)) {
        journal_replay_first(thread, begins_evaluation && journal->depth == 0
                                         ? journal->count
                                         : entries_before_acting(journal));
    }
    return is_holding(thread) && journal->count > 0 ? journal->entries[0].at : ticks_now();
}

static void begin_next_round(struct thread *thread, uint64_t start) {
    struct rounds *rounds = &thread->finder->rounds;
    found_step_end(thread, round_of(thread), start);
    open_round(thread, start);
    rounds->usual_steps = rounds->steps;
    rounds->usual_updates = rounds->updates;
    rounds->steps = rounds->updates = 0;
    rounds->had_several = rounds->has_several;
    rounds->has_evaluated = rounds->has_several = false;
}

static void enter_rollout(struct thread *thread, bool begins_evaluation) {
    struct finder *finder = thread->finder;
    struct rounds *rounds = &finder->rounds;
    if (!is_between_sections(thread)) {
        return;
    }
    uint64_t start = settled_until(thread);
    if (thread->stack->top->name != acting_loop(finder)) {
        end_phase(thread, start);
    }
    bool has_updated = rounds->is_updating && !rounds->is_guessed;
    rounds->is_updating = false;
    if (has_updated || begins_evaluation) {
        start = leave_in_round(thread, begins_evaluation);
    }
    if (has_updated) {
        begin_next_round(thread, start);
    }
    if (depth_of(thread->stack) == ROUND_DEPTH) {
        found_step_open(thread, acting_loop(finder), NO_STEP,
                        (struct found_step){.source = FOUND_ROLLOUT}, start);
    }
    if (is_holding(thread)) {
        name_the_policy(finder);
        journal_replay_sections(thread);
    }
}

/* A step or a phase cannot end beneath the user's open sections, so they are paused for that. The
 * caller resumes them. */
static void pause_sections(struct thread *thread, struct paused_frames *paused) {
    struct stack *stack = thread->stack;
    bool can = thread->finder->rounds.are_on && round_of(thread) &&
               !thread->finder->journal.stack && !thread->finder->is_in_environment &&
               depth_of(stack) > PHASE_DEPTH &&
               (stack->frames[PHASE_DEPTH].flags & OPENER_MASK) == BY_FOUND;
    for (const struct frame *frame = stack->frames + PHASE_DEPTH + 1; can && frame <= stack->top;
         frame++) {
        can = (frame->flags & OPENER_MASK) != BY_FOUND && !(frame->flags & FRAME_OVERFLOW);
    }
    if (can) {
        frames_pause(thread, stack->frames + PHASE_DEPTH + 1, paused);
    }
}

static void resume_sections(struct thread *thread, struct paused_frames *paused) {
    if (paused->frames.count > 0) {
        frames_resume(thread, paused, 0);
        frames_forget(paused);
    }
}

static void enter_step(struct thread *thread, bool takes_step, bool begins_evaluation) {
    const struct step *step = found_step(thread);
    bool has_stepped = step && step->found.source == FOUND_ROLLOUT && step->found.is_confirmed;
    struct paused_frames paused = {0};
    if (takes_step && (has_stepped || thread->finder->rounds.is_updating)) {
        pause_sections(thread, &paused);
    }
    if (paused.frames.count > 0 && has_stepped) {
        end_phase(thread, ticks_now());
    }
    enter_rollout(thread, begins_evaluation);
    resume_sections(thread, &paused);
}

void rounds_enter_environment(struct thread *thread, const struct environment_call *call) {
    struct rounds *rounds = &thread->finder->rounds;
    if (!rounds->are_on && call->takes_step) {
        begin_rounds(thread, !call->is_in_evaluator);
    }
    /* An agent that has learnt from one environment alone is evaluated in a second, unless that is
     * stepped by the same line, as in a curriculum. */
    bool is_other = rounds->environment && call->environment != rounds->environment;
    bool has_learnt = (rounds->is_updating && !rounds->is_guessed) || rounds->usual_steps > 0;
    bool is_apart =
        call->takes_step ? call->site != rounds->site : call->environment == rounds->evaluated;
    bool was_evaluating = rounds->is_evaluating;
    rounds->is_evaluating =
        rounds->are_on && !rounds->misjudged_evaluation &&
        (call->is_in_evaluator ||
         (is_other && is_apart && has_learnt && !rounds->has_several && !rounds->had_several));
    enter_step(thread, call->takes_step,
               rounds->is_evaluating && !was_evaluating && !call->takes_step);
    rounds->guesses_in_rollouts |= rounds->is_guessed;
    rounds->is_guessed &= rounds->is_updating;
    if (call->takes_step && rounds->is_evaluating) {
        rounds->evaluated = call->environment;
    } else if (call->takes_step) {
        rounds->has_several |= is_other;
        rounds->environment = call->environment;
        rounds->site = call->site;
    }
}

static void open_update(struct thread *thread) {
    struct rounds *rounds = &thread->finder->rounds;
    if (!rounds->is_updating) {
        uint64_t start = settled_until(thread);
        end_phase(thread, start);
        rounds->is_updating = true;
        frame_push(thread, thread->finder->update, PATH_SECTION, BY_FOUND, start);
    }
    if (is_holding(thread)) {
        journal_replay_sections(thread);
    }
}

void rounds_enter_update(struct thread *thread) {
    struct rounds *rounds = &thread->finder->rounds;
    struct paused_frames paused = {0};
    if (!rounds->is_updating) {
        pause_sections(thread, &paused);
    }
    if (is_between_sections(thread)) {
        open_update(thread);
    }
    resume_sections(thread, &paused);
    if (rounds->are_on && rounds->is_updating && round_of(thread)) {
        round_of(thread)->found.is_confirmed = true;
        rounds->misjudged_evaluation |= rounds->has_evaluated && rounds->steps == 0;
        rounds->is_evaluating = false;
    }
    rounds->is_guessed = false;
}

/* Guesses that this round is as long as the one before. */
static bool expects_update(const struct rounds *rounds) {
    if (rounds->is_evaluating) {
        return false;
    }
    return rounds->is_updating ? rounds->updates < rounds->usual_updates || !rounds->usual_updates
                               : rounds->steps == rounds->usual_steps && rounds->steps > 0;
}

static struct path *rollout_path(const struct thread *thread) {
    return path_child(round_of(thread)->node->path, acting_loop(thread->finder), PATH_LOOP);
}

/* What no rollout has had, such as a section for logging, does not begin the next round. */
static bool is_known_in_rollout(struct thread *thread, const lap_name *name, enum path_kind kind) {
    struct path *rollout = rollout_path(thread);
    return name && (name == thread->finder->rounds.first_section ||
                    (rollout && node_find(&thread->nodes, rollout, name, kind)));
}

bool rounds_keep(struct thread *thread, const struct user_call *call) {
    if (!is_holding(thread)) {
        return false;
    }
    enum path_kind kind = call->kind == USER_COUNTER    ? PATH_COUNTER
                          : call->kind == USER_DURATION ? PATH_ADDED
                                                        : PATH_SECTION;
    const struct finder *finder = thread->finder;
    /* A GPU mode must see a section as it begins. */
    bool may_wait = !(LOAD(thread->checks) & CHECK_OBSERVER) && is_between_sections(thread);
    return (call->kind == USER_END ||
            (may_wait && (!finder->rounds.is_updating || finder->journal.has_user_calls ||
                          is_known_in_rollout(thread, call->name, kind)))) &&
           journal_keeps(thread, call);
}

void rounds_guess(struct thread *thread, const lap_name *section) {
    if (!is_holding(thread) || !is_between_sections(thread)) {
        return;
    }
    struct rounds *rounds = &thread->finder->rounds;
    /* What has never come between two steps of a rollout, such as a generator, begins the update.
     */
    bool is_update = rounds->is_updating ? !is_known_in_rollout(thread, section, PATH_SECTION)
                                         : !rounds->guesses_in_rollouts && !rounds->is_evaluating &&
                                               rounds->steps > 1;
    rounds->is_guessed |= !rounds->is_updating;
    if (is_update || expects_update(rounds)) {
        open_update(thread);
    } else {
        enter_rollout(thread, false);
    }
}

void rounds_count_step(struct thread *thread, struct items items) {
    struct step *step = found_step(thread);
    if (step && step->found.source == FOUND_ROLLOUT) {
        step->found.is_confirmed = true;
    }
    struct rounds *rounds = &thread->finder->rounds;
    rounds->has_evaluated |= rounds->is_evaluating;
    if (rounds->are_on && !rounds->is_evaluating) {
        rounds->steps++;
        step_add_items(step != round_of(thread) ? round_of(thread) : NULL, items);
    }
}

static void publish_expected_phase(struct thread *thread) {
    const struct rounds *rounds = &thread->finder->rounds;
    struct journal *journal = &thread->finder->journal;
    if (expects_update(rounds)) {
        journal_expect(thread, rounds->update_path, NULL);
    } else {
        bool are_steps_quick = !rounds->has_slow_steps && found_step(thread) == round_of(thread);
        journal->slow_path = are_steps_quick ? rounds->update_path : NULL;
        journal_expect(thread, rollout_path(thread), thread->finder->policy);
    }
    /* A pause after the last update, as for a checkpoint, lies in the round but in neither phase.
     */
    if (rounds->is_updating && rounds->updates >= MAX_OF(rounds->usual_updates, 1)) {
        STORE(thread->nodes.lane->slow_guess, round_of(thread)->node->path_id);
    }
}

void rounds_count_update(struct thread *thread) {
    thread->finder->rounds.updates++;
    if (is_holding(thread)) {
        publish_expected_phase(thread);
    }
}

void rounds_after_section(struct thread *thread) {
    struct finder *finder = thread->finder;
    if (finder->rounds.are_due && depth_of(thread->stack) == 0) {
        begin_rounds(thread, false);
    }
    if (!is_between_sections(thread) || finder->journal.stack) {
        return;
    }
    const struct step *step = found_step(thread);
    uint64_t now = ticks_now();
    bool has_learned = step->found.source == FOUND_ROLLOUT && step->found.has_backward;
    if (step->found.source == FOUND_ROLLOUT && step->found.is_confirmed) {
        finder->rounds.has_slow_steps =
            ticks_span_ns(&thread->rate, frame_of(step)->start, now) >= SLOW_STEP_NS;
        end_phase(thread, now);
    }
    if (has_learned) { /* inside a found section, where the phase could not change */
        rounds_enter_update(thread);
        now = ticks_now();
    }
    finder->rounds.held_since = now;
    journal_hold(thread, FOR_ROUNDS, now);
    publish_expected_phase(thread);
}

void rounds_end(struct thread *thread) {
    if (is_between_sections(thread)) {
        uint64_t end = settled_until(thread);
        end_phase(thread, end);
        found_step_end(thread, round_of(thread), end);
        /* Collections are timed only inside steps. */
        struct journal *journal = &thread->finder->journal;
        while (journal->count > 0 && journal->entries[journal->count - 1].name &&
               strcmp(journal->entries[journal->count - 1].name->text, GC_NAME) == 0) {
            journal->count--;
        }
        journal_replay_sections(thread);
    }
    if (thread->finder->rounds.are_on) {
        thread->finder->rounds.are_on = false;
        atomic_fetch_sub(&open_frameworks, 1);
        finder_update_check(thread);
    }
}

#include "job/autoloop/found.h"

#include "base/float_traps.h"
#include "job/autoloop/boundaries.h"
#include "job/autoloop/evaluation.h"
#include "job/autoloop/found_steps.h"
#include "job/autoloop/held_collections.h"
#include "job/autoloop/hooks.h"
#include "job/autoloop/journal.h"
#include "job/autoloop/last_step.h"
#include "job/autoloop/rounds.h"
#include "job/autoloop/validation.h"
#include "job/probe/frames.h"
#include "job/probe/thread.h"

static void note_in_journal(struct thread *thread, enum work work) {
    struct journal *journal = &thread->finder->journal;
    if (journal->use == FOR_ROUNDS) {
        if (journal_is_full(journal)) {
            rounds_guess(thread, NULL);
        }
    } else if (work == WORK_TRAINS && journal->may_validate && !journal_is_full(journal)) {
        journal->has_work = journal->has_training_pass = true;
    } else if (work >= WORK_TRAINS || (work != WORK_NONE && journal->asks == 0)) {
        journal_replay_as(thread, thread->finder->train, false);
    } else if (work == WORK_SIMULATES || work == WORK_ACTS || journal_is_full(journal)) {
        journal_replay_guessed(thread);
    } else {
        journal->has_work |= work == WORK_INFERS;
    }
}

static void note_in_step(struct thread *thread, enum work work) {
    struct step *step = found_step(thread);
    /* Training has resumed, so the evaluation is over even though its iterator is still alive. */
    bool keeps_gradients = step && step->found.feed == thread->finder->validation.feed;
    if (step && work >= (keeps_gradients ? WORK_LEARNS : WORK_TRAINS) &&
        step->found.source == FOUND_LOADER && frame_of(step)->name == thread->finder->eval &&
        step_is_on_top(step)) {
        found_step_end(thread, step, ticks_now());
    } else if (step && frame_of(step)->name == thread->finder->loader && step_is_on_top(step)) {
        /* Its batches were skipped, as when a job resumes, or put aside for later. */
        thread->finder->loader_fed_a_model = true;
        found_step_end(thread, step, ticks_now());
    }
    boundary_note_work(thread, work);
    step = found_step(thread);
    if (step) {
        step->found.has_work = true;
        step->found.has_backward |= work >= WORK_LEARNS;
        step->found.is_overdue &= work < WORK_LEARNS;
        step->found.has_simulated |= work == WORK_SIMULATES || work == WORK_ACTS;
    }
    if (work >= WORK_LEARNS && thread->stack->top->step) {
        thread->stack->top->step->items.await_backward = false;
    }
}

/* Pauses the optimizer's section, so that a closure's passes are its siblings, not its children. */
static bool pause_update(struct thread *thread) {
    struct finder *finder = thread->finder;
    struct frame *top = thread->stack->top;
    bool is_updating = top->name == finder->updating && (top->flags & OPENER_MASK) == BY_FOUND;
    if (is_updating) {
        frames_forget(&finder->paused_update);
        frames_pause(thread, top, &finder->paused_update);
        finder->paused_depth = depth_of(thread->stack);
    }
    return is_updating;
}

static bool begin(struct thread *thread, const lap_name *name, enum work work) {
    struct finder *finder = thread->finder;
    work = finder->is_in_environment ? WORK_NONE : work;
    if (work >= WORK_LEARNS) {
        finder->has_learned = true;
        rounds_enter_update(thread);
    }
    if (finder->journal.stack) {
        note_in_journal(thread, work);
    }
    if (finder->journal.stack) {
        bool is_new =
            !journal_has_open(&finder->journal, name) &&
            (finder->journal.feed.is_framework || !is_open_in_this_step(thread->stack, name));
        if (is_new) {
            journal_begin(thread, name);
        }
        return is_new;
    }
    if (work != WORK_NONE) {
        note_in_step(thread, work);
    }
    if (is_open_in_this_step(thread->stack, name)) {
        return false;
    }
    uint64_t now = ticks_now();
    if (work >= WORK_LEARNS) {
        collections_replay(thread);
    } else {
        step_before_section(thread, now);
    }
    if (work == WORK_UPDATES) {
        finder->updating = name;
    } else if (work >= WORK_INFERS) {
        now = pause_update(thread) ? ticks_now() : now;
    }
    return frame_push(thread, name, PATH_SECTION, BY_FOUND, now) != NULL;
}

bool found_begin(const lap_name *name, enum work work) {
    if (work >= WORK_LEARNS) {
        validation_settle(finder_enter_if_started(), SEQUEL_BACKWARD);
    }
    struct thread *thread = finder_enter();
    if (thread && work >= WORK_LEARNS) {
        validation_note_learning(thread->finder, found_step(thread));
    }
    if (thread) {
        evaluation_before_work(thread, work);
    }
    return thread && begin(thread, name, work);
}

const lap_name *found_begin_forward(const struct forward_pass *pass) {
    struct thread *thread = finder_enter();
    if (!thread) {
        return NULL;
    }
    const struct finder *finder = thread->finder;
    bool trains = pass->is_in_training_mode && pass->has_gradients;
    if (evaluation_holds(thread, pass)) {
        return pass->name;
    }
    bool acts = is_rollout_step(thread, found_step(thread)) && !finder->journal.stack &&
                !finder->is_in_environment;
    const lap_name *name = acts ? finder->policy : pass->name;
    bool has_begun = begin(thread, name, trains ? WORK_TRAINS : WORK_INFERS);
    if (!finder->rounds.are_on && !is_rollout_step(thread, found_step(thread))) {
        items_add((struct items){pass->model, pass->items, .are_for_training = trains,
                                 .await_backward = pass->has_gradients});
    }
    return has_begun ? name : NULL;
}

bool found_begin_collection(const lap_name *name, bool is_in_step) {
    struct thread *thread = finder_enter_if_started();
    const struct journal *journal = thread ? &thread->finder->journal : NULL;
    if (!journal || !journal->stack || journal->ended_at ||
        !(journal->use == FOR_FEED ? journal->has_training_pass && !journal_is_full(journal)
                                   : is_in_step)) {
        return false;
    }
    /* A function's first launch compiles it, which sets off more than the journal has room for. */
    bool is_left_out = journal->use == FOR_LAUNCHES && journal->depth > 0;
    return is_left_out || begin(thread, name, WORK_NONE);
}

bool found_is_deferred(void) {
    const struct thread *thread = finder_enter_if_started();
    const struct finder *finder = thread ? thread->finder : NULL;
    return finder && ((finder->journal.stack && !finder->journal.feed.name) ||
                      finder->evaluation.held_count > 0);
}

static struct frame *find_open(const struct stack *stack, const lap_name *name) {
    for (struct frame *frame = stack->top; frame > stack->frames; frame--) {
        if (frame->name == name && (frame->flags & (OPENER_MASK | FRAME_OWNS_STEP)) == BY_FOUND) {
            return frame;
        }
    }
    return NULL;
}

void found_end(const lap_name *name, enum ending ending) {
    uint64_t now = ticks_now();
    struct thread *thread = finder_enter();
    if (!thread) {
        return;
    }
    struct finder *finder = thread->finder;
    struct stack *stack = thread->stack;
    if (evaluation_end_pass(thread, name, now)) {
        return;
    }
    if (journal_has_open(&finder->journal, name)) {
        journal_end(thread, name, ending);
        return;
    }
    if (finder->journal.stack && find_open(stack, name)) {
        journal_replay_finished(thread);
    }
    struct frame *frame = find_open(stack, name);
    if (!frame) {
        return;
    }
    frames_end_above(thread, stack, frame, now);
    if (frame->flags != BY_FOUND || ending != END_COUNTED || !frame_try_pop_fast(thread, now)) {
        frame_pop(thread, stack, now, ending);
        publish_open_path(thread);
    }
    step_note_activity(found_step(thread), now);
    if (finder->paused_update.frames.count > 0 && depth_of(stack) == finder->paused_depth) {
        frames_resume(thread, &finder->paused_update, 0);
    }
    finder_after_end(thread);
}

void items_add(struct items items) {
    struct thread *thread = thread_enter();
    if (thread && thread->finder && thread->finder->journal.stack == thread->stack &&
        !thread->finder->journal.ended_at) {
        journal_add_items(thread, items);
    } else if (thread) {
        step_add_items(thread->stack->top->step, items);
    }
}

/* Sets the loop's dt to the mean simulated time per step so far, unless the user gave a dt. */
static void add_simulated_time(struct node *loop, double seconds) {
    _Atomic double *dt_s = &loop->path->shared->dt_s;
    if (loop->simulated_s > 0 || (seconds > 0 && LOAD(*dt_s) == 0)) {
        loop->simulated_s += seconds > 0 ? seconds : 0;
        STORE(*dt_s, loop->simulated_s / (double)loop->steps_numbered);
    }
}

void found_update(void) {
    struct thread *thread = finder_enter();
    if (thread) {
        struct step *step = found_step(thread);
        if (step) {
            step->found.is_finished = true;
            add_simulated_time(step->node, 0);
        }
        thread->finder->has_updated = true;
        thread->finder->evaluation.updates++;
        rounds_count_update(thread);
        boundary_cross(thread, thread->finder->train);
    }
}

void found_hidden_update(void) {
    const struct thread *thread = finder_enter();
    if (thread && boundary_step(thread)) {
        found_update();
    }
}

void found_advance(double simulated_s, bool ends_step) {
    struct thread *thread = finder_enter();
    if (!thread) {
        return;
    }
    if (thread->stack->top->step) {
        add_simulated_time(thread->stack->top->step->node, simulated_s);
    }
    thread->finder->advances++;
    if (ends_step && !thread->finder->is_in_environment) {
        boundary_cross(thread, thread->finder->sim);
    }
}

bool found_begin_batch(const lap_name *name) {
    struct thread *thread = finder_enter();
    const struct step *step = thread ? boundary_step(thread) : NULL;
    if (step && step->found.is_confirmed) {
        boundary_cross(thread, thread->finder->sim);
    }
    return found_begin(name, WORK_SIMULATES);
}

void found_end_batch(const lap_name *name, uint64_t items, double simulated_s) {
    found_end(name, END_COUNTED);
    const struct thread *thread = finder_enter();
    struct step *step = thread ? boundary_step(thread) : NULL;
    if (step && frame_of(step)->name == thread->finder->sim && items > 0) {
        step->found.is_confirmed = step->found.is_open_ended = true;
        step_add_items(step, (struct items){name, items, .are_for_training = true});
        add_simulated_time(step->node, simulated_s);
    }
}

void found_note_optimizer(void) { STORE(job_has_optimizer, true); }

static bool ends_on(const struct step *step, enum occasion occasion) {
    if (occasion == AT_EXIT) {
        return step_is_on_top(step);
    }
    bool goes_on = step->found.source == FOUND_FRAMEWORK ||
                   (occasion == AT_EPOCH_END ? step->found.source == FOUND_CALL
                                             : step->found.source == FOUND_LOADER);
    return !goes_on && has_only_found_sections(step);
}

void found_end_steps(enum occasion occasion) {
    struct thread *thread = finder_enter_if_started();
    if (!thread) {
        return;
    }
    HOLD_FLOAT_TRAPS();
    validation_settle(thread, occasion == AT_EXIT ? SEQUEL_LOADER_OR_EXIT : SEQUEL_OTHER);
    rounds_end(thread);
    evaluation_end(thread);
    if (occasion != AT_RECORDING_END || !journal_is_for(&thread->finder->journal, FOR_FEED)) {
        journal_replay_finished(thread);
    }
    struct step *step = found_step(thread);
    if (step && !thread->finder->journal.stack && ends_on(step, occasion)) {
        step->found.is_open_ended |= occasion == AT_EXIT;
        found_step_end(thread, step, ticks_now());
    }
    if (occasion == AT_RECORDING_END) {
        /* The next recording, as of a notebook's next cell, may be of another kind of loop. */
        thread->finder->has_updated &= found_step(thread) != NULL;
        thread->finder->feed_has_trained &= found_step(thread) != NULL;
        thread->finder->launches = (struct launches){0};
    }
}

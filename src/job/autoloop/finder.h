/* The state of the loop finder, which finds the loops of a job that does not mark its own.
 *
 * Ownership: a thread's finder is created on first use, and stays with its record.
 * Threading: only its own thread uses it. Failure: on allocation failure nothing is found.
 */
#pragma once

#include "job/probe/pausing.h"

/* What kind of work a section does, which tells the finder what loop it is in. */
enum work {
    WORK_NONE,
    WORK_ACTS, /* a step of an environment */
    WORK_SIMULATES,
    WORK_INFERS,
    WORK_TRAINS, /* a forward pass that a backward one can follow */
    WORK_LEARNS, /* a backward pass */
    WORK_UPDATES /* the optimizer */
};

/* A source of batches: one pass of a data loader, or one run of a framework's loop. */
struct feed {
    uint64_t id;
    bool is_framework;
    bool is_open;
    bool guesses_eval;    /* the fallback if its first step does not show which it is */
    const lap_name *name; /* if NULL, the first step decides between train and eval */
    int64_t start;        /* or NO_STEP */
    bool is_watched; /* a trace or the like needs its steps at once, so none is held in doubt */
    bool is_in_evaluator; /* a caller's name says that it evaluates the model */
    bool sums_losses;     /* the held steps' graph is kept, and a backward pass lies ahead */
    const void *loader;   /* never dereferenced; NULL for a framework */
};

/* One call of an outermost module. */
struct forward_pass {
    const lap_name *name;
    const void *model; /* never dereferenced */
    uint64_t items;    /* 0 if unknown */
    bool is_in_training_mode;
    bool has_gradients;
};

/* One call of an outermost environment's step() or reset(). */
struct environment_call {
    const lap_name *name;
    const void *environment; /* never dereferenced */
    uint64_t site;           /* stands for the line that stepped it since its latest reset */
    bool is_in_evaluator;    /* a caller's name says that it evaluates the agent */
    bool takes_step; /* false for a reset, and in a worker that steps for another process's loop */
    bool is_timed;   /* set by environment_begin */
};

enum { KNOWN_MODELS = 16, HELD_PASSES = 16 };

/* A run is a model's inference passes between one piece of training or simulation and the next. */
struct inference_runs {
    uint64_t current; /* passes in the current run */
    uint64_t finished;
    uint64_t passes;        /* passes in all finished runs */
    uint64_t latest_update; /* the count of updates when the latest run finished */
};

struct known_model {
    const void *address;
    bool is_trained;
    bool learns_in_eval_mode;
    struct inference_runs runs[2]; /* without gradients, and with them */
};

struct held_pass {
    struct forward_pass pass;
    bool is_usual;
    uint64_t start;
    uint64_t end; /* 0 while it runs */
};

struct evaluation {
    struct known_model models[KNOWN_MODELS];
    size_t models_seen;
    uint64_t updates;
    uint64_t step_ticks;  /* the length of the latest step that was followed by another */
    bool awaits_backward; /* after a training pass, so inference is part of the same step */
    bool has_runs;
    struct forward_pass latest; /* the latest inference pass */

    /* Each pass of this model begins a step. NULL unless an evaluation is going on. */
    const void *evaluated;

    const struct stack *stack; /* the stack that the held passes ran on */
    size_t held_count;
    struct held_pass held[HELD_PASSES];
};

struct validation {
    const void *evaluated; /* the latest loader whose first training pass had no backward */
    const void *known;     /* the latest loader whose held pass was judged to evaluate */
    uint64_t feed;         /* the latest pass of such a loader, which is the loop `eval` */
    bool sums_passes;      /* a backward pass has come just after a loader's last batch */
    bool sums_loaders;     /* it has waited for the passes of several loaders */
    bool has_skipped;      /* some batch of the loop `train` had no backward pass */
    uint64_t in_a_row;     /* the batches since then */
    bool is_latest_work;   /* nothing has been learnt since that pass began */
    bool was_wrong;        /* such a pass was learnt from after all, so no more are trusted */
};

enum { HELD_COLLECTIONS = 2048 };

struct held_collections {
    const lap_name *name;
    const struct step *step;
    uint64_t step_version;
    size_t count;
    struct held_collection {
        uint64_t start;
        uint64_t end; /* 0 while it runs */
    } spans[HELD_COLLECTIONS];
};

/* The room beyond JOURNAL_ENTRIES is for a loader's held steps. */
enum { JOURNAL_ENTRIES = 192, JOURNAL_ROOM = 2048, JOURNAL_DEPTH = 8 };

/* More requests than this before any model runs are taken for steps, not for prefetching. */
enum { MAX_READ_AHEAD = 4 };

struct journal_entry {
    enum { ENTRY_ASK, ENTRY_BEGIN, ENTRY_END, ENTRY_ITEMS, ENTRY_COUNTER, ENTRY_DURATION } kind;
    enum ending ending;
    const lap_name *name;
    uint64_t at;
    union {
        struct items items;
        const void *block; /* of a user's section */
        double value;
    };
    /* Of a section: what opened it, and the thread's new_frame_flags at the time. */
    enum opener opener;
    uint32_t flags;
    bool begins_step; /* a request that is known not to be reading ahead */
};

enum journal_use { FOR_FEED, FOR_LAUNCHES, FOR_ROUNDS };

struct journal {
    const struct stack *stack; /* NULL unless it is in use */
    enum journal_use use;
    /* Unless it is for a feed: where its events probably belong, which samples are told. */
    struct path *likely_path;
    struct path *slow_path; /* where they belong if they take seconds, or NULL */
    int64_t likely_step;
    const lap_name *forward_as; /* what a forward pass is then called, or NULL */
    struct feed feed;           /* its id is 0 until one asks */
    uint64_t second_feed;       /* another feed that asked meanwhile */
    bool is_fresh;              /* it began at iter(), not in the middle of a pass */
    bool has_work;
    bool may_validate; /* see validation.h */
    bool has_training_pass;
    uint32_t held_steps; /* that have ended with no backward pass */
    uint64_t ended_at;   /* of a pass that is over but not yet judged, or 0 */
    uint32_t asks;
    uint32_t confirmed;
    bool has_user_calls;
    size_t depth;
    struct held_section {
        const lap_name *name;
        enum opener opener;
    } open[JOURNAL_DEPTH];
    size_t count;
    struct journal_entry entries[JOURNAL_ROOM];
};

struct rounds {
    bool are_on;
    bool are_due; /* they begin once the user's sections have ended */
    bool is_updating;
    const lap_name *first_section; /* the user's outermost one around the first step, or NULL */
    uint64_t held_since;
    /* The rollout's steps and the optimizer's updates, in this round and in the one before. */
    uint64_t steps;
    uint64_t updates;
    uint64_t usual_steps;
    uint64_t usual_updates;
    bool is_guessed;          /* the open phase, since something could not wait in the journal */
    bool guesses_in_rollouts; /* an environment's step has followed such a guess */
    bool has_slow_steps;      /* the latest step of the rollout was one */
    struct path *update_path;

    bool is_evaluating;
    bool has_evaluated;        /* in this round */
    bool misjudged_evaluation; /* an update followed only an evaluation, so no more are found */
    const void *environment;   /* the latest that a rollout stepped */
    uint64_t site;             /* from where it did */
    bool has_several;          /* this round's rollout has stepped several environments */
    bool had_several;          /* that of the round before did */
    const void *evaluated;     /* the latest other one that was taken to evaluate */
};

enum { COUNTED_FUNCTIONS = 16 };

struct launch_counts {
    size_t count;
    struct launch_count {
        const lap_name *name;
        uint64_t launches;
        uint64_t enclosed_since; /* the start of the frame that was on top at its latest launch */
    } functions[COUNTED_FUNCTIONS];
};

struct launches {
    struct launch_counts in_step;
    struct launch_counts unawaited;
    const lap_name *latest;
    const lap_name *ends_steps; /* a function that is always launched inside a user's section */
};

struct finder {
    const lap_name *train;
    const lap_name *eval;
    const lap_name *loader;
    const lap_name *sim;
    const lap_name *rollout;
    const lap_name *update;
    const lap_name *policy;
    const lap_name *forward;
    /* All that follows is cleared when the thread exits. */
    struct journal journal;
    struct evaluation evaluation;
    struct validation validation;
    struct rounds rounds;
    struct launches launches;
    bool is_in_environment;

    int64_t group_start;
    bool groups_batches;
    bool feed_has_trained;
    bool loader_fed_a_model; /* in the loop `loader`, so such a loop may be training */
    bool has_updated;
    bool has_learned;            /* it has run a backward pass */
    uint64_t steps_without_feed; /* steps that the optimizer has ended since a feed last trained */
    uint64_t collected_feed;     /* a feed whose batches are only collected, as by list(loader) */
    uint64_t advances;           /* how many steps the simulator has taken */
    struct items read_ahead;     /* a batch that a framework took before its first step began */

    /* The step is due to end, but must wait for a user's section inside it to end. */
    bool next_step_pending;
    /* Work of this loop began inside the user's sections, and it is not known yet which of them are
     * around the loop and which are inside its steps. `min_depth` is the lowest stack depth seen
     * since, and the next step opens at that depth. */
    const lap_name *watched_loop;
    size_t min_depth;
    bool saw_boundary;

    /* The optimizer's section, which is paused while its closure runs the model. */
    const lap_name *updating;
    struct paused_frames paused_update;
    size_t paused_depth;

    struct held_collections collections;
};

/* Process-wide: whether the job has made an optimizer, and how many frameworks' feeds are open. */
extern HIDDEN atomic_bool job_has_optimizer;
extern HIDDEN atomic_int open_frameworks;

/* Returns false if the user's own steps, or a framework's, take precedence. */
bool may_find_steps(bool as_framework);

/* Like thread_enter, but returns NULL unless the thread already has a finder. */
struct thread *finder_enter_if_started(void);

/* Marks the journal as unused, and tells the recorder that the lane's path is no guess. */
void finder_close_journal(struct thread *thread);

/* Drops what another task deferred, since it cannot be replayed on this task's stack. */
void finder_follow_task(struct thread *thread);

/* Sets CHECK_FINDER while anything is deferred, and clears it otherwise. */
void finder_update_check(struct thread *thread);

/* Returns the innermost step, or NULL if there is none or it is the user's. */
static inline struct step *found_step(const struct thread *thread) {
    struct step *step = thread->stack->top->step;
    return step && step->found.source != FOUND_NONE ? step : NULL;
}

static inline bool step_is_on_top(const struct step *step) {
    return step->stack->top == frame_of(step);
}

/* Returns true if the job's own code has the top frame, or there is none. */
static inline bool is_outside_found_frames(const struct thread *thread) {
    return (thread->stack->top->flags & OPENER_MASK) != BY_FOUND;
}

static inline bool is_open_in_this_step(const struct stack *stack, const lap_name *name) {
    for (const struct frame *frame = stack->top;
         frame > stack->frames && !(frame->flags & FRAME_OWNS_STEP); frame--) {
        if (frame->name == name) {
            return true;
        }
    }
    return false;
}

static inline bool is_rollout_step(const struct thread *thread, const struct step *step) {
    return step &&
           (frame_of(step)->name == thread->finder->rollout || step->found.source == FOUND_ROLLOUT);
}

static inline bool evaluation_is_pending(const struct evaluation *evaluation) {
    return evaluation->held_count > 0 || evaluation->evaluated;
}

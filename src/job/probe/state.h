/* What the probe keeps for a thread, outside the arena: its stacks of open frames, and their steps.
 *
 * Ownership: threads and steps are pooled and never freed, so an old pointer to one is safe to
 *   read. A task's stack belongs to its thread until it is retired.
 * Threading: atomic fields may be touched by other threads; the rest only by the owning thread.
 * Failure: none here.
 */
#pragma once

#include "base/ticks.h"
#include "job/probe/nodes.h"

/* What opened a frame decides what may end it. */
enum opener {
    BY_NOTHING, /* the root */
    BY_NAME,    /* section(), @timed */
    BY_SCOPE,   /* LAP_SCOPE */
    BY_PAIR,    /* lap_begin, LAP_BEGIN */
    BY_STEP,    /* step(), lap_step_begin */
    BY_PASS,    /* a step of loop(), or its wait for data */
    BY_CALL,    /* a timed generator */
    BY_FOUND,   /* an integration: see found.h */
    OPENER_MASK = 7,
};

enum ending {
    END_COUNTED,   /* a finished call */
    END_PAUSED,    /* its time so far is kept, and noted in its history */
    END_UNCOUNTED, /* its time is kept, but it is not a call */
    END_DISCARDED, /* only its children's time is kept */
};

/* Any of these flags sends a frame's end down the slow path. */
enum frame_flag {
    FRAME_FOLDED = 1 << 3,    /* recursive or past a limit: its time stays with its parent */
    FRAME_UNTIMED = 1 << 4,   /* has no start time */
    FRAME_UNCOUNTED = 1 << 5, /* will not count as a call */
    FRAME_RESUMED = 1 << 6,   /* was paused before, so `history` is valid */
    FRAME_OVERFLOW = 1 << 7,  /* `overflow` sections inside it got no frame */
    FRAME_OWNS_STEP = 1 << 8,
    FRAME_ABANDONED = 1 << 9, /* ends once the sections inside it have */
    FRAME_OBSERVED = 1 << 10,
    FRAME_INERT = FRAME_FOLDED | FRAME_UNTIMED | FRAME_UNCOUNTED,
};

/* The earlier slices of a call that has been paused. */
struct pause_history {
    struct path *origin; /* where it began, and where it will count */
    bool began_folded;
    uint64_t began_at;
    uint64_t paused_at;
    uint64_t earlier_ns[VIEW_COUNT];
};

struct frame {
    const lap_name *name;
    struct node *node;
    struct step *step; /* the innermost open step, or NULL */
    uint64_t start;
    uint64_t inner_ns; /* time in its finished children */
    uint32_t flags;    /* an enum opener, or-ed with enum frame_flag values */
    /* Each remaining field is valid only with the flag or opener that uses it. */
    uint32_t overflow;
    union {
        struct step *own_step;
        const void *call;
        const void *block; /* BY_NAME: see section_begin */
    };
    struct pause_history history;
};

struct stack {
    struct frame *top;
    struct frame *last; /* the last allocated frame */
    struct frame *frames;
    struct thread *thread;
    uint64_t busy_until; /* the earliest time at which a frame that waits to end may end */
    /* The remaining fields are used only by the stacks of tasks. */
    const void *context;
    struct stack *next;
    struct stack **previous_next;
    struct stack *next_retired;
};

struct step_part {
    struct node *node;
    uint64_t ns;
};

struct items {
    const void *source; /* the loader that gave them, or the model that took them; NULL if none */
    uint64_t count;
    bool are_from_loader;
    bool are_for_training;
    bool await_backward; /* until the backward pass, more inputs are the same batch */
    bool are_exact;      /* a framework counted them, so they replace any others */
};

enum { PARTS_REMEMBERED = 12 };

/* What is known of a step that an integration found. */
struct found_step {
    enum {
        FOUND_NONE,
        FOUND_FRAMEWORK,
        FOUND_LOADER,
        FOUND_BOUNDARY,
        FOUND_LAUNCH,
        FOUND_CALL,
        FOUND_ROUND,
        FOUND_ROLLOUT
    } source;
    uint64_t feed;
    uint64_t second_feed; /* a second feed that also gave this step a batch */
    /* An unconfirmed step is discarded when it ends. It is confirmed by its batch arriving, or by
     * reaching its update or simulator step. */
    bool is_confirmed;
    bool is_first; /* of its feed */
    bool has_work;
    bool has_backward;
    bool is_finished;
    bool has_simulated;
    bool holds_evaluation; /* an evaluation ran in a user's section, so the step could not end */
    bool is_open_ended;    /* nothing but the start of the next step marks its end */
    bool is_all_tail;      /* a native step function's return is not seen */
    bool is_overdue;       /* a section began so late that the loop may be over */
    /* When its latest found section ended, and a copy of `inner_ns` and the parts from then. */
    uint64_t active_at;
    uint64_t inner_ns_then;
    size_t parts_then;
    uint64_t part_ns_then[PARTS_REMEMBERED];
};

struct step {
    int64_t number;
    struct node *node; /* NULL while paused, or if a limit left its loop without a node */
    uint64_t serial;   /* grows with each step that its thread opens */
    ARRAY(struct step_part) parts;
    uint64_t idle_since;
    uint64_t gap_ns;
    struct items items;

    struct stack *stack; /* NULL while paused */
    size_t depth;
    struct pass *pass; /* NULL if it is not a step of loop() */
    struct step *next_spare;
    struct found_step found;

    _Atomic(struct thread *) thread;
    _Atomic uint64_t version; /* grows each time it goes back to the pool */
    /* Another thread requests the step's end by storing its `version` and the time here. */
    _Atomic uint64_t end_request;
    _Atomic uint64_t end_requested_at;
};

struct event_writer {
    struct arena_ring *ring;
    uint64_t head;
    uint64_t limit; /* below this, an event fits along with its step number and value */
    uint64_t mask;
    int64_t step;
    bool has_lost;
};

/* While any of these bits is set, every operation of the thread takes the slow path. */
enum thread_check {
    CHECK_NOTIFIED = 1, /* the controls changed, or another thread left a request */
    CHECK_TASK = 2,     /* the running task must be checked */
    CHECK_FINDER = 4,   /* the finder's hooks must be called */
    CHECK_OBSERVER = 8,
};

/* One of the user's own calls, which the finder may keep until it knows where that belongs. */
struct user_call {
    enum { USER_BEGIN, USER_END, USER_COUNTER, USER_DURATION } kind;
    const lap_name *name;
    enum opener opener; /* of a section */
    const void *block;
    double value;
};

/* How the probe calls the loop finder (job/autoloop), which sits above it. The finder installs
 * these on a thread when it first runs there. The first five are called only while CHECK_FINDER
 * is set, so an ordinary section never calls a hook. */
struct finder_hooks {
    /* Returns true if the finder has kept the call, and will carry it out itself. */
    bool (*keeps)(struct thread *thread, const struct user_call *call);
    /* Carries out the kept calls now, before something that needs the user's sections in place. */
    void (*release_kept)(struct thread *thread);
    void (*before_begin)(struct thread *thread, const lap_name *section); /* NULL for a value */
    void (*before_end)(struct thread *thread);
    void (*after_end)(struct thread *thread);
    void (*before_first_user_step)(struct thread *thread);
    void (*before_thread_exit)(struct thread *thread);
    /* Returns the time at which an open-ended step really ended. */
    uint64_t (*trim_last_step)(struct thread *thread, struct step *step, uint64_t now);
    /* Returns true while the finder cannot tell yet which loop the thread is in. */
    bool (*is_undecided)(const struct thread *thread);
};

struct thread {
    _Atomic uint32_t checks;
    uint32_t new_frame_flags; /* nonzero while disabled, and added to each new frame */
    struct stack *stack;
    struct node_table nodes;
    struct tick_rate rate;
    enum view view_count; /* 1, or 2 while recording */
    uint64_t since[VIEW_COUNT];
    struct event_writer events;

    uint64_t step_serial;
    uint64_t last_stamp;
    struct step *spare_steps;
    uint32_t spare_step_count;

    bool has_user_steps;
    struct finder *finder; /* opaque to the probe; set together with the hooks */
    const struct finder_hooks *finder_hooks;

    bool is_main;
    uint32_t generation; /* the fork generation in which its lane is valid */
    struct node root;
    struct arena_row root_totals; /* written like any parent's, never read */
    struct stack own_stack;
    struct stack *tasks;
    _Atomic(struct stack *) retired_tasks;

    struct thread *next;
    struct thread *next_unused;
};

/* Makes the thread check its controls and requests at its next operation. Safe from any thread. */
static inline void thread_notify(struct thread *thread) {
    atomic_fetch_or(&thread->checks, CHECK_NOTIFIED);
}

ALWAYS_INLINE bool finder_needs_hooks(const struct thread *thread) {
    return UNLIKELY(thread && LOAD(thread->checks) & CHECK_FINDER);
}

ALWAYS_INLINE bool finder_keeps(struct thread *thread, struct user_call call) {
    return finder_needs_hooks(thread) && thread->finder_hooks->keeps(thread, &call);
}

ALWAYS_INLINE void finder_release_kept(struct thread *thread) {
    if (finder_needs_hooks(thread)) {
        thread->finder_hooks->release_kept(thread);
    }
}

ALWAYS_INLINE void finder_before_begin(struct thread *thread, const lap_name *section) {
    if (finder_needs_hooks(thread)) {
        thread->finder_hooks->before_begin(thread, section);
    }
}

ALWAYS_INLINE void finder_before_end(struct thread *thread) {
    if (finder_needs_hooks(thread)) {
        thread->finder_hooks->before_end(thread);
    }
}

ALWAYS_INLINE void finder_after_end(struct thread *thread) {
    if (finder_needs_hooks(thread)) {
        thread->finder_hooks->after_end(thread);
    }
}

static inline struct frame *frame_of(const struct step *step) {
    return step->stack->frames + step->depth;
}

static inline size_t depth_of(const struct stack *stack) {
    return (size_t)(stack->top - stack->frames);
}

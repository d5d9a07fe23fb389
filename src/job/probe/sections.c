#include "job/probe/sections.h"

#include "job/probe/controls.h"
#include "job/probe/frames.h"
#include "job/probe/thread.h"

static NOINLINE const lap_name *begin_slow(const lap_name *name, enum opener opener,
                                           const void *block) {
    struct thread *thread = thread_enter();
    if (finder_keeps(thread, (struct user_call){USER_BEGIN, name, opener, .block = block})) {
        return name;
    }
    finder_before_begin(thread, name);
    struct frame *frame = thread ? frame_push(thread, name, PATH_SECTION, opener, 0) : NULL;
    if (frame) {
        frame->block = block;
        frame->start = ticks_now(); /* read last, because a path's first use is slow */
    } else if (thread) {
        frames_overflow(thread, name);
    }
    return name;
}

/* Returns the name, which spares LAP_SCOPE a saved register. */
ALWAYS_INLINE const lap_name *begin(const lap_name *name, enum opener opener, const void *block) {
    struct thread *thread = this_thread;
    struct frame *frame =
        LIKELY(!LOAD(thread->checks) && LOAD(tick_source) == TICKS_COUNTER)
            ? frame_push_fast(thread, name, PATH_SECTION, opener, ticks_read_counter())
            : NULL;
    if (UNLIKELY(!frame)) {
        return begin_slow(name, opener, block);
    }
    if (opener == BY_NAME) {
        frame->block = block;
    }
    return name;
}

ALWAYS_INLINE bool is_on_top(const struct thread *thread, enum opener opener,
                             const lap_name *name) {
    const struct frame *top = thread->stack->top;
    return top->flags == opener && (opener == BY_PAIR || top->name == name);
}

static NOINLINE void end_slow(enum opener opener, const lap_name *name, uint64_t now) {
    struct thread *thread = thread_enter();
    if (finder_keeps(thread, (struct user_call){USER_END, name, .opener = opener})) {
        return;
    }
    finder_before_end(thread);
    if (!thread || (is_on_top(thread, opener, name) && frame_try_pop_fast(thread, now)) ||
        frames_end_matching(thread, thread->stack, opener, name, now)) {
        finder_after_end(thread);
        return;
    }
    /* Native code may have begun on the thread's own stack, before its task was known. */
    const struct frame *top = thread->own_stack.top;
    bool ended = (name ? top->name == name : (top->flags & OPENER_MASK) == opener) &&
                 frames_end_matching(thread, &thread->own_stack, opener, name, now);
    /* A scope may have ended with its step, or been jumped into, and then `name` is garbage. */
    if (!ended && opener != BY_SCOPE) {
        warn_unmatched_end(name);
    }
}

static NOINLINE void end_opened_by(enum opener opener, const lap_name *name) {
    if (!LOAD(controls.off)) {
        end_slow(opener, name, ticks_now());
    }
}

static NOINLINE void end_recorded(struct thread *thread, enum opener opener, const lap_name *name,
                                  uint64_t now) {
    if (UNLIKELY(!frame_pop_fast(thread, now, true))) {
        end_slow(opener, name, now);
    }
}

ALWAYS_INLINE void end(enum opener opener, const lap_name *name) {
    struct thread *thread = this_thread;
    if (UNLIKELY(LOAD(thread->checks) || LOAD(tick_source) != TICKS_COUNTER)) {
        end_opened_by(opener, name);
        return;
    }
    /* The slow path reuses this reading. A second one would inflate every new minimum. */
    uint64_t now = ticks_read_counter();
    bool on_top = LIKELY(is_on_top(thread, opener, name));
    if (on_top && is_recording(thread)) {
        end_recorded(thread, opener, name, now);
    } else if (UNLIKELY(!on_top || !frame_pop_fast(thread, now, false))) {
        end_slow(opener, name, now);
    }
}

void section_begin(const lap_name *name, const void *block) { begin(name, BY_NAME, block); }

void section_end(const lap_name *name) { end(BY_NAME, name); }

void step_block_end(const lap_name *name) {
    struct thread *thread = this_thread;
    if (UNLIKELY(LOAD(thread->checks))) {
        end_opened_by(BY_STEP, name);
        return;
    }
    uint64_t now = ticks_now();
    const struct frame *top = thread->stack->top;
    if (LIKELY((top->flags & OPENER_MASK) == BY_STEP && (!name || top->name == name) &&
               frame_try_pop_step(thread, thread->stack, now))) {
        publish_step_and_path(thread, thread->stack);
    } else {
        end_slow(BY_STEP, name, now);
    }
}

void section_abandon(const lap_name *name, const void *block) {
    struct thread *thread = thread_enter();
    finder_before_end(thread);
    for (struct frame *frame = thread ? thread->stack->top : NULL;
         thread && frame > thread->stack->frames; frame--) {
        if ((frame->flags & (OPENER_MASK | FRAME_ABANDONED)) == BY_NAME && frame->name == name &&
            frame->block == block) {
            frames_abandon(thread, thread->stack, frame);
            return;
        }
    }
}

/* The public entry points are defined here, so that the hot path is inlined into them. */

static NOINLINE const lap_name *begin_at_new_site(const lap_name **site, const char *text,
                                                  enum opener opener) {
    const lap_name *name = name_from_string(text);
    __atomic_store_n(site, name, __ATOMIC_RELEASE);
    return begin_slow(name, opener, NULL);
}

ALWAYS_INLINE const lap_name *begin_at_site(const lap_name **site, const char *text,
                                            enum opener opener) {
    const lap_name *name = __atomic_load_n(site, __ATOMIC_ACQUIRE);
    return LIKELY(name) ? begin(name, opener, NULL) : begin_at_new_site(site, text, opener);
}

void lap_begin(const char *name) { begin(name_from_string(name), BY_PAIR, NULL); }

void lap_site_begin(const lap_name **site, const char *name) { begin_at_site(site, name, BY_PAIR); }

void lap_end(void) { end(BY_PAIR, NULL); }

const lap_name *lap_scope_begin(const lap_name **site, const char *name) {
    return begin_at_site(site, name, BY_SCOPE);
}

void lap_scope_end(const lap_name *const *scope) { end(BY_SCOPE, *scope); }

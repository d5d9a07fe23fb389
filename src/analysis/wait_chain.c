#include "analysis/wait_chain.h"

#include "analysis/patterns.h"

static const double MIN_WORK = 0.15; /* of the window */
/* More than a heartbeat or a progress bar writes. */
static const double MIN_BYTES_PER_S = 16e3;
/* A producer runs ahead of the loop, so it stops that many steps before the loop does. */
static const double MAX_LEAD_STEPS = 64;
static const double SLACK_S = 1;

struct search {
    const struct stacks *stacks;
    const struct stall *stall;
    const struct thread_wait *waits;
};

#define EACH_WAIT(wait, search)                                                                    \
    for (const struct thread_wait *wait = (search)->waits;                                         \
         (wait) < (search)->waits + (search)->stall->threads.count; (wait)++)

static bool takes_steps(const struct thread_wait *wait) {
    return wait->process->takes_steps && is_main_thread(wait) && wait->thread->last_seen > 0;
}

/* With many idle threads, each is sampled only now and then. */
static bool is_there(const struct search *search, const struct thread_wait *wait) {
    return wait->thread->last_seen >= search->stall->end - search->stall->window_s / 2;
}

/* NCCL's and the driver's threads spin while a GPU is stuck, and no other can end the wait. */
static bool awaits_gpu(const struct search *search, const struct stalled_process *process) {
    bool awaits = false;
    EACH_WAIT(wait, search) {
        awaits |= wait->process == process && takes_steps(wait) && wait->kind == WAIT_GPU;
    }
    return awaits;
}

static bool something_works(const struct search *search, const struct folding *folding) {
    const struct stall *stall = search->stall;
    bool works = false;
    ARRAY_EACH (process, stall->processes) {
        bool computes =
            process->unsampled_cpu_s >= MIN_WORK * stall->window_s && !awaits_gpu(search, process);
        works |= !process->is_launcher &&
                 (computes || process->io_bytes >= MIN_BYTES_PER_S * stall->window_s);
    }
    EACH_WAIT(wait, search) {
        bool steps = takes_steps(wait) && is_there(search, wait);
        works |=
            wait->is_working && !wait->process->is_launcher && !awaits_gpu(search, wait->process);
        works |= steps && (!wait->is_steady || wait->kind == WAIT_USER ||
                           folding->frames[wait->key.stack].is_compiling);
    }
    return works;
}

static uint32_t line_of(const struct search *search, const struct thread_wait *wait) {
    return wait->user ? stacks_frame(search->stacks, wait->user)->line : 0;
}

static bool are_at_one_place(const struct search *search, const struct thread_wait *a,
                             const struct thread_wait *b) {
    return a->user && b->user
               ? symbol_of(search->stacks, a->user) == symbol_of(search->stacks, b->user) &&
                     line_of(search, a) == line_of(search, b)
               : a->user == b->user;
}

static bool agree(const struct search *search, const struct thread_wait *a,
                  const struct thread_wait *b) {
    return are_at_one_place(search, a, b) && a->thread->last.step == b->thread->last.step;
}

static bool is_in_collective(const struct search *search, const struct thread_wait *wait) {
    return takes_steps(wait) && is_there(search, wait) && may_await_ranks(wait);
}

/* Of two ranks that differ, the one that is behind is waiting for what the other left out. In the
 * same step, the odd one is the one that has gone on into a function, as for a rank's own work. */
static bool is_more_usual(const struct search *search, const struct thread_wait *a,
                          const struct thread_wait *b) {
    bool calls_on = false;
    for (uint32_t frame = b->user;
         a->user && frame && (frame = stacks_frame(search->stacks, frame)->parent);) {
        calls_on |= symbol_of(search->stacks, frame) == symbol_of(search->stacks, a->user);
    }
    int64_t step = a->thread->last.step;
    return step == b->thread->last.step ? calls_on : step < b->thread->last.step;
}

/* The rank at the place where most of them wait, by majority vote. */
static const struct thread_wait *usual_rank(const struct search *search) {
    const struct thread_wait *usual = NULL;
    size_t lead = 0;
    EACH_WAIT(wait, search) {
        if (is_in_collective(search, wait)) {
            usual = lead == 0 ? wait : usual;
            bool agrees = agree(search, usual, wait);
            lead = agrees ? lead + 1 : lead - 1;
            usual = lead == 0 && is_more_usual(search, wait, usual) ? wait : usual;
        }
    }
    return usual;
}

/* A rank that is gone is blamed before one that is elsewhere, and that before one that is in
 * another collective. */
static void choose_rank(const struct search *search, struct wait_chain *chain) {
    const struct thread_wait *usual = usual_rank(search);
    const struct thread_wait *elsewhere = NULL;
    const struct thread_wait *odd = NULL;
    EACH_WAIT(wait, search) {
        if (!takes_steps(wait)) {
            continue;
        }
        if (!is_there(search, wait)) {
            bool is_first =
                !chain->gone || wait->thread->last_seen < chain->gone->thread->last_seen;
            bool is_rank = usual && wait->process->rank != NO_RANK &&
                           wait->process->rank != usual->process->rank;
            chain->gone = is_rank && is_first ? wait : chain->gone;
        } else if (!may_await_ranks(wait)) {
            /* A script that only starts the job is a main process too, but is in no step. */
            bool is_better = !elsewhere || (wait->thread->last.key.section &&
                                            !elsewhere->thread->last.key.section);
            elsewhere = is_better ? wait : elsewhere;
        } else if (!odd && usual && !agree(search, usual, wait)) {
            odd = wait;
        }
    }
    chain->loop = chain->gone ? usual : elsewhere ? elsewhere : odd ? odd : usual;
    chain->peer = chain->loop == usual ? NULL : usual;
    chain->ranks_agree = usual && chain->loop == usual && !chain->gone;
}

static bool belongs_to(const struct search *search, const struct thread_wait *wait,
                       const struct stalled_process *process) {
    bool belongs = wait->process == process;
    EACH_FRAME (frame, search->stacks, wait->thread->last.key.owner) {
        belongs |= wait->process->stream == process->stream &&
                   symbol_of(search->stacks, frame)->kind == SYMBOL_PROCESS &&
                   stacks_frame(search->stacks, frame)->line == process->pid;
    }
    return belongs;
}

/* This tells a thread that the loop depends on from a listener, which stopped long before, and from
 * a heartbeat, which still runs. */
static bool stopped_with_loop(const struct stall *stall, double time) {
    return time >= stall->since - SLACK_S - MAX_LEAD_STEPS * stall->usual_step_s;
}

/* How likely the thread is the cause, or 0 if it is not. */
static int suspicion_of(const struct search *search, const struct thread_wait *loop,
                        const struct thread_wait *wait) {
    const struct stall *stall = search->stall;
    const struct stalled_thread *thread = wait->thread;
    bool is_worker = wait->process != loop->process && is_main_thread(wait);
    bool still_runs = thread->last_ran > stall->end - stall->window_s / 2;
    bool is_new = thread->first_seen >= stall->since && stall->since > 0;
    bool is_loaders = find_in_stack(search->stacks, wait->key.stack,
                                    "torch/utils/data/_utils/worker.py:_worker_loop");
    bool is_awaited = is_worker && loop->kind == (is_loaders ? WAIT_LOADER : WAIT_PROCESS);
    if (wait == loop || !wait->user || !wait->is_steady || !is_there(search, wait) ||
        !belongs_to(search, wait, loop->process) ||
        !(is_awaited || is_new || (!still_runs && stopped_with_loop(stall, thread->last_ran)))) {
        return 0;
    }
    /* Of two that are stuck alike, the one of the kind that the loop waits for comes first. */
    switch (wait->kind) {
    case WAIT_LOCK:
        return 6 + is_awaited;
    case WAIT_IO:
    case WAIT_UNKNOWN:
    case WAIT_COLLECTIVE:
        return 4 + is_awaited;
    case WAIT_SLEEP:
    case WAIT_SPIN:
        return 2 + is_awaited;
    default: /* it waits in turn, as an idle worker does for its next task */
        return is_awaited || loop->kind == WAIT_THREAD || loop->kind == WAIT_TASK;
    }
}

static bool died(const struct stalled_process *process) {
    return process->state == END_KILLED || (process->state == END_EXITED && process->code > 0);
}

/* A worker that failed, or else the latest thread or worker to end that could have fed the loop. */
static const struct thread_wait *find_gone(const struct search *search,
                                           const struct thread_wait *loop) {
    const struct thread_wait *gone = NULL;
    bool needs_feeding = loop->kind == WAIT_ITEM || loop->kind == WAIT_ROOM ||
                         loop->kind == WAIT_EVENT || loop->kind == WAIT_SPIN;
    bool has_died = false;
    EACH_WAIT(wait, search) {
        bool is_worker = wait->process != loop->process;
        bool has_failed = is_worker
                              ? died(wait->process) && wait->process->last_seen < search->stall->end
                              : *wait->thread->error && needs_feeding;
        if (wait->thread->last_seen > 0 && !is_there(search, wait) &&
            stopped_with_loop(search->stall, wait->thread->last_seen) &&
            (!is_worker || is_main_thread(wait)) && belongs_to(search, wait, loop->process) &&
            (has_failed || (needs_feeding && wait->user && !has_died)) &&
            (!gone || has_failed != has_died ||
             wait->thread->last_seen > gone->thread->last_seen)) {
            gone = wait;
            has_died = has_failed;
        }
    }
    return gone;
}

static void choose_thread(const struct search *search, struct wait_chain *chain) {
    const struct thread_wait *loop = chain->loop;
    int most = 0;
    EACH_WAIT(wait, search) {
        int suspicion = suspicion_of(search, loop, wait);
        chain->stuck = suspicion > most ? wait : chain->stuck;
        most = MAX_OF(most, suspicion);
    }
    const struct thread_wait *gone = find_gone(search, loop);
    if (gone && (!chain->stuck || (gone->process != loop->process && died(gone->process)))) {
        chain->gone = gone;
        chain->stuck = NULL;
    }
    EACH_WAIT(wait, search) {
        const struct thread_wait *stuck = chain->stuck;
        if (stuck && stuck->kind == WAIT_LOCK && wait->kind == WAIT_LOCK && wait->user &&
            wait->process == stuck->process && is_there(search, wait) &&
            !are_at_one_place(search, stuck, wait)) {
            chain->also_stuck = wait;
        }
    }
    /* Two that wait for locks are in no deadlock if a third has one. A thread that began just as
     * the steps stopped, and now waits for something else, probably does. */
    EACH_WAIT(wait, search) {
        if (chain->also_stuck && wait->thread->first_seen >= search->stall->since &&
            (wait->kind == WAIT_SLEEP || wait->kind == WAIT_IO) && wait->process == loop->process &&
            suspicion_of(search, loop, wait) > 0 && search->stall->since > 0) {
            chain->stuck = wait;
            chain->also_stuck = NULL;
        }
    }
}

/* Outside a step, a job may rest on purpose: it serves a viewer, or sleeps until it is told to end.
 */
static bool is_stuck_for_sure(const struct wait_chain *chain) {
    enum wait_kind kind = chain->loop->kind;
    if (chain->ranks_agree && kind != WAIT_GPU && chain->loop->key.state == STATE_RUNNING) {
        return false; /* MPI also spins while it moves data */
    }
    return chain->loop->thread->last.key.section || chain->peer || kind == WAIT_COLLECTIVE ||
           kind == WAIT_LOADER || kind == WAIT_LOCK ||
           (chain->stuck && chain->stuck->kind == WAIT_LOCK) ||
           (chain->gone && chain->gone->process != chain->loop->process &&
            died(chain->gone->process));
}

bool follow_waits(const struct folding *folding, const struct thread_wait *waits,
                  struct wait_chain *chain) {
    struct search search = {&folding->profile->sampled.stacks, &folding->profile->stall, waits};
    *chain = (struct wait_chain){0};
    if (something_works(&search, folding)) {
        return false;
    }
    choose_rank(&search, chain);
    if (!chain->loop || chain->loop->process->was_suspended) {
        return false;
    }
    enum wait_kind kind = chain->loop->kind;
    if (kind != WAIT_COLLECTIVE && kind != WAIT_IO && kind != WAIT_SLEEP && kind != WAIT_UNKNOWN &&
        kind != WAIT_GPU) {
        choose_thread(&search, chain);
    }
    return is_stuck_for_sure(chain);
}

bool find_busy_thread(const struct folding *folding, const struct thread_wait *waits,
                      struct wait_chain *chain) {
    struct search search = {&folding->profile->sampled.stacks, &folding->profile->stall, waits};
    const struct thread_wait *busy = NULL;
    bool goes_on = false;
    EACH_WAIT(wait, &search) {
        goes_on |= wait->thread->changes_step;
        if (wait->is_working && wait->lasting && !wait->process->is_launcher &&
            is_there(&search, wait) &&
            (!busy || (takes_steps(wait) != takes_steps(busy)
                           ? takes_steps(wait)
                           : wait->thread->cpu_s > busy->thread->cpu_s))) {
            busy = wait;
        }
    }
    *chain = (struct wait_chain){0};
    EACH_WAIT(wait, &search) {
        if (busy && takes_steps(wait) && is_there(&search, wait) &&
            belongs_to(&search, busy, wait->process) && (!chain->loop || wait == busy)) {
            *chain = (struct wait_chain){.loop = wait, .stuck = wait == busy ? NULL : busy};
        }
    }
    return chain->loop && !goes_on && chain->loop->kind != WAIT_USER &&
           !chain->loop->process->was_suspended;
}

bool has_sampled_rank(const struct stall *stall) {
    bool has = false;
    ARRAY_EACH (thread, stall->threads) {
        has |= thread->last_seen > 0 && stall->processes.items[thread->process].takes_steps;
    }
    return has;
}

static bool are_in_same_collective(const struct stalled_process *a,
                                   const struct stalled_process *b) {
    return a->collective.is_open && b->collective.is_open &&
           a->collective.number == b->collective.number &&
           strcmp(a->collective.name, b->collective.name) == 0;
}

bool follow_counts(const struct stall *stall, struct rank_wait *ranks) {
    *ranks = (struct rank_wait){0};
    size_t lead = 0;
    bool works = false;
    ARRAY_EACH (process, stall->processes) {
        bool waits = process->collective.is_open && process->last_seen >= stall->end;
        if (waits) {
            ranks->waiting = lead == 0 ? process : ranks->waiting;
            lead = are_in_same_collective(process, ranks->waiting) ? lead + 1 : lead - 1;
        }
        works |= process->was_suspended ||
                 (!process->is_launcher &&
                  ((!waits && process->unsampled_cpu_s >= MIN_WORK * stall->window_s) ||
                   process->io_bytes >= MIN_BYTES_PER_S * stall->window_s));
    }
    ARRAY_EACH (process, stall->processes) {
        const struct stalled_process *waiting = ranks->waiting;
        /* A rank may leave a collective early, as the root of a broadcast does. */
        bool is_late = waiting && process->collective.number > 0 &&
                       (process->collective.number < waiting->collective.number ||
                        (process->collective.number == waiting->collective.number &&
                         strcmp(process->collective.name, waiting->collective.name) != 0));
        if (is_late &&
            (!ranks->late || process->collective.number < ranks->late->collective.number)) {
            ranks->late = process;
        }
    }
    return ranks->late && !works && stall->since > 0;
}

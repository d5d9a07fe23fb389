/* The steps have stopped. It is a hang if nothing that they wait for makes progress. If something
 * computes, no one can tell whether it will ever finish, so that is only called an unfinished step.
 */
#include <stdio.h>

#include "analysis/patterns.h"
#include "analysis/rule.h"
#include "analysis/wait_chain.h"
#include "analysis/wording.h"

static uint32_t place_of(const struct thread_wait *wait) {
    return wait->lasting ? wait->lasting : wait->key.stack;
}

static void say_where(struct finding *finding, const char *before, const struct thread_wait *wait) {
    const struct stacks *stacks = stacks_of(finding->analysis);
    const struct stack_frame *frame = stacks_frame(stacks, place_of(wait));
    say(finding, before);
    add_symbol_place(&finding->text, stacks, frame->symbol, frame->line);
}

static void say_wait(struct finding *finding, const struct thread_wait *wait) {
    const struct stacks *stacks = stacks_of(finding->analysis);
    buffer_printf(&finding->text, " %s",
                  wait->is_working ? "still computes" : wait_phrase(wait->kind));
    say_where(finding, " in ", wait);
    uint32_t call = wait->call ? wait->call : wait->key.call;
    bool names_call =
        wait->kind == WAIT_COLLECTIVE || wait->kind == WAIT_IO || wait->kind == WAIT_UNKNOWN;
    if (call && names_call && !wait->is_working) {
        buffer_printf(&finding->text, " as it calls %s", frame_name(stacks, call));
    }
}

/* Where the subject of a sentence lies in the finding's text. */
struct subject {
    size_t from;
    size_t to;
};

/* The sentence that has just been said is also one link of the chain, which the page draws. */
static void add_link(struct finding *finding, struct subject subject) {
    if (!finding->text.failed) {
        const char *text = finding->text.bytes;
        char name[sizeof finding->evidence->name];
        (void)snprintf(name, sizeof name, "%.*s", (int)(subject.to - subject.from),
                       text + subject.from);
        add_evidence(finding, "wait", name, text + subject.to + strspn(text + subject.to, ", "));
    }
}

static struct subject say_rank_first(struct finding *finding, int rank) {
    size_t from = finding->text.length + strlen(". ");
    buffer_printf(&finding->text, ". Rank %d", rank);
    return (struct subject){from, finding->text.length};
}

/* Begins a sentence with the thread, as seen from the loop's process. */
static struct subject say_who(struct finding *finding, const struct wait_chain *chain,
                              const struct thread_wait *wait) {
    uint32_t owner = wait->thread->last.key.owner;
    size_t from = finding->text.length + strlen(". ");
    if (wait->process->takes_steps && is_main_thread(wait) && wait->process->rank != NO_RANK) {
        say_rank_first(finding, wait->process->rank);
    } else if (wait == chain->loop) {
        say(finding, ". The main thread");
    } else if (wait->process != chain->loop->process) {
        buffer_printf(&finding->text, ". Worker %u", wait->process->pid);
    } else if (owner && *frame_name(stacks_of(finding->analysis), owner)) {
        buffer_printf(&finding->text, ". The thread \"%s\"",
                      frame_name(stacks_of(finding->analysis), owner));
    } else {
        buffer_printf(&finding->text, ". Thread %u", wait->thread->id);
    }
    return (struct subject){from, finding->text.length};
}

static void say_link(struct finding *finding, const struct wait_chain *chain,
                     const struct thread_wait *wait) {
    if (wait) {
        struct subject subject = say_who(finding, chain, wait);
        if (chain->peer && wait->process->takes_steps && is_main_thread(wait) &&
            wait->thread->last.step != NO_STEP &&
            chain->peer->thread->last.step != chain->loop->thread->last.step) {
            buffer_printf(&finding->text, ", at step %" PRId64 ",", wait->thread->last.step);
        }
        say_wait(finding, wait);
        add_link(finding, subject);
    }
}

static void say_end(struct finding *finding, const struct wait_chain *chain) {
    const struct stall *stall = &finding->analysis->profile->stall;
    const struct thread_wait *gone = chain->gone;
    const struct stalled_process *process = gone->process;
    bool has_ended = is_main_thread(gone) && process->last_seen < stall->end;
    struct subject subject = say_who(finding, chain, gone);
    if (*gone->thread->error) {
        buffer_printf(&finding->text, " died of %s", gone->thread->error);
    } else if (has_ended && process->state == END_KILLED && process->signal) {
        buffer_printf(&finding->text, " was killed by signal %d", process->signal);
    } else if (has_ended && process->state == END_EXITED && process->code >= 0) {
        buffer_printf(&finding->text, " exited with code %d", process->code);
    } else {
        say(finding, is_main_thread(gone) ? " stopped" : " ended");
    }
    say_duration(finding, " ", stall->end - gone->thread->last_seen);
    say_where(finding, *gone->thread->error ? " earlier, in " : " earlier, and was last seen in ",
              gone);
    add_link(finding, subject);
}

static void say_collective(struct finding *finding, const struct collective *collective) {
    int length = (int)strlen(collective->name) - (ends_with(collective->name, "_c") ? 2 : 0);
    buffer_printf(&finding->text, "%.*s", length, collective->name);
}

/* Ranks may differ by more if they began to count at different times, and then nothing is said. */
static void say_counts(struct finding *finding, const struct stalled_process *waiting,
                       const struct stalled_process *late) {
    uint64_t number = waiting->collective.number;
    if (waiting->collective.is_open && late->collective.number + 1 == number) {
        buffer_printf(&finding->text, ". Rank %d never entered ", late->rank);
        say_collective(finding, &waiting->collective);
        buffer_printf(&finding->text, ", the job's collective number %" PRIu64, number);
    } else if (number > 0 && late->collective.number == number &&
               strcmp(late->collective.name, waiting->collective.name) != 0) {
        buffer_printf(&finding->text, ". The job's collective number %" PRIu64 " is ", number);
        say_collective(finding, &waiting->collective);
        buffer_printf(&finding->text, " in rank %d, but ", waiting->rank);
        say_collective(finding, &late->collective);
        buffer_printf(&finding->text, " in rank %d", late->rank);
    }
}

static void advise(struct finding *finding, const char *diagnosis, const struct thread_wait *at,
                   const char *fix) {
    finding->diagnosis = diagnosis;
    advise_at(finding, at ? at->user : 0, fix);
}

static bool is_only_thread_of_fork(const struct analysis *analysis,
                                   const struct thread_wait *wait) {
    bool is_only = find_in_stack(stacks_of(analysis), wait->key.stack,
                                 "multiprocessing/popen_fork.py:_launch") &&
                   wait->call &&
                   starts_with(frame_name(stacks_of(analysis), wait->call), "_thread.");
    ARRAY_EACH (other, analysis->profile->stall.threads) {
        is_only &= other == wait->thread || other->process != wait->thread->process ||
                   !analysis->folding->frames[other->last.key.stack].user;
    }
    return is_only;
}

static void diagnose_chain(struct finding *finding, const struct wait_chain *chain) {
    const struct thread_wait *stuck = chain->stuck ? chain->stuck : chain->loop;
    if (chain->gone && may_await_ranks(chain->loop)) {
        advise(finding, "rank_gone", NULL,
               "see that rank's output for why it stopped, and have the launcher end all ranks "
               "when one does");
    } else if (chain->gone) {
        advise(finding, "producer_gone", chain->loop,
               "wait with a timeout, and fail if that thread or worker is no longer alive");
    } else if (stuck->kind == WAIT_LOCK && is_only_thread_of_fork(finding->analysis, stuck)) {
        say(finding, ". It was forked, and has none of its parent's threads, so a lock that one of "
                     "them held at that moment is never released");
        advise(finding, "lock_inherited", NULL,
               "start the workers with the \"spawn\" or \"forkserver\" method, or make the lock "
               "anew in the child with os.register_at_fork");
    } else if (chain->also_stuck) {
        advise(finding, "deadlock", NULL, "make both threads take their locks in the same order");
    } else if (stuck->kind == WAIT_GPU) {
        advise(finding, "stalled_gpu", NULL,
               stuck->process->rank == NO_RANK
                   ? "run with CUDA_LAUNCH_BLOCKING=1, so that the job stops at the line that "
                     "launched the kernel"
                   : "check that every rank calls the same collectives, with tensors of the same "
                     "size. If they do, CUDA_LAUNCH_BLOCKING=1 stops the job at the line that "
                     "launched the kernel");
    } else if (chain->peer && !chain->stuck && stuck->kind == WAIT_COLLECTIVE) {
        advise(finding, "collective_mismatch", stuck,
               "make every rank call the same collectives, in the same order and as often");
    } else if (chain->peer && !chain->stuck && stuck->kind != WAIT_IO) {
        advise(finding, "rank_absent", stuck,
               "do not wait while the other ranks expect this one in a collective, and check that "
               "no branch skips one on some ranks");
    } else if (stuck->kind == WAIT_IO) {
        advise(finding, "stalled_io", stuck,
               "check what is at the other end, and give the call a timeout");
    }
    buffer_printf(&finding->advice, "%slaptime dump shows every thread's stack.",
                  finding->advice.length ? " " : "");
}

static struct finding start_finding(const struct analysis *analysis, const char *subject,
                                    int64_t step) {
    const struct stall *stall = &analysis->profile->stall;
    struct finding finding = new_finding(analysis);
    finding.loop = stall->loop;
    finding.cause = CAUSE_WAITED;
    finding.cost_s = stall->since > 0 ? stall->end - stall->since : stall->window_s;
    finding.share = fmin(finding.cost_s / stall->end, 1);
    say(&finding, subject);
    if (step != NO_STEP) {
        list_step(&finding, step);
        buffer_printf(&finding.text, " in step %" PRId64, step);
    }
    say_duration(&finding,
                 stall->since > 0 ? ": no step has ended for "
                                  : ": nothing has moved for at least ",
                 finding.cost_s);
    return finding;
}

static int64_t step_of(const struct thread_wait *wait) {
    return wait->thread->last.key.section ? wait->thread->last.step : NO_STEP;
}

static void blame_thread(struct finding *finding, const struct thread_wait *cause) {
    finding->culprit.frame = place_of(cause);
    finding->culprit.line = stacks_frame(stacks_of(finding->analysis), place_of(cause))->line;
    finding->culprit_role = !cause->process->takes_steps ? ROLE_WORKER
                            : is_main_thread(cause)      ? ROLE_MAIN
                                                         : ROLE_THREAD;
}

static void report_busy(const struct analysis *analysis, const struct wait_chain *chain) {
    const struct thread_wait *busy = chain->stuck ? chain->stuck : chain->loop;
    struct finding finding = start_finding(analysis, "The job is held up", step_of(chain->loop));
    finding.kind = "unfinished_step";
    finding.cause = CAUSE_COMPUTED;
    finding.rank = chain->loop->process->rank;
    blame_thread(&finding, busy);
    say_link(&finding, chain, chain->loop);
    say_link(&finding, chain, chain->stuck);
    advise_at(&finding, busy->lasting,
              "if this is not meant to take so long, look for a loop that cannot end. While the "
              "job runs, laptime dump --locals shows its variables");
    add_finding_as_worded(&finding);
}

static void report(const struct analysis *analysis, const struct wait_chain *chain) {
    const struct thread_wait *cause = chain->stuck ? chain->stuck : chain->loop;
    bool is_rank_gone = chain->gone && may_await_ranks(chain->loop);
    cause = chain->gone && (is_rank_gone || (chain->gone->user && is_main_thread(chain->gone)))
                ? chain->gone
                : cause;
    struct finding finding =
        start_finding(analysis, "The job hangs", step_of(chain->peer ? chain->peer : chain->loop));
    finding.rank =
        chain->ranks_agree ? NO_RANK : (is_rank_gone ? cause : chain->loop)->process->rank;
    blame_thread(&finding, cause);
    say_link(&finding, chain, chain->peer);
    say_link(&finding, chain, chain->loop);
    say(&finding, chain->ranks_agree && analysis->profile->ranks > 1
                      ? ", as does every rank that was recorded"
                      : "");
    say_link(&finding, chain, chain->stuck);
    say_link(&finding, chain, chain->also_stuck == chain->loop ? NULL : chain->also_stuck);
    if (chain->gone) {
        say_end(&finding, chain);
    }
    if (chain->peer || is_rank_gone) {
        say_counts(&finding, (is_rank_gone ? chain->loop : chain->peer)->process,
                   (is_rank_gone ? cause : chain->loop)->process);
    }
    diagnose_chain(&finding, chain);
    add_finding_as_worded(&finding);
}

/* A native job has no stacks unless they were asked for, so only its ranks' counts can tell. */
static void report_ranks(const struct analysis *analysis, struct rank_wait ranks) {
    const struct stalled_process *late = ranks.late;
    struct finding finding = start_finding(analysis, "The job hangs", ranks.waiting->step);
    finding.rank = late->rank;
    struct subject subject = say_rank_first(&finding, ranks.waiting->rank);
    say(&finding, " waits in ");
    say_collective(&finding, &ranks.waiting->collective);
    add_link(&finding, subject);
    char name[sizeof finding.evidence->name];
    (void)snprintf(name, sizeof name, "Rank %d", late->rank);
    bool has_ended = late->last_seen < analysis->profile->stall.end;
    add_evidence(&finding, "wait", name,
                 has_ended                  ? "has ended"
                 : late->collective.is_open ? "waits in another collective"
                                            : "has not entered it");
    say_counts(&finding, ranks.waiting, late);
    if (has_ended) {
        buffer_printf(&finding.text, ". Rank %d has ended", late->rank);
        advise(&finding, "rank_gone", NULL, "see that rank's output for why it stopped");
    } else {
        advise(&finding, late->collective.is_open ? "collective_mismatch" : "rank_absent", NULL,
               "make every rank call the same collectives, in the same order and as often. With "
               "--native, the report names the function");
    }
    add_finding_as_worded(&finding);
}

static void find(const struct analysis *analysis) {
    if (analysis->profile->stall.window_s == 0 || !analysis->folding->frames) {
        return;
    }
    struct rank_wait ranks;
    if (!has_sampled_rank(&analysis->profile->stall)) {
        if (follow_counts(&analysis->profile->stall, &ranks)) {
            report_ranks(analysis, ranks);
        }
        return;
    }
    struct thread_wait *waits = waits_of(analysis->folding);
    struct wait_chain chain;
    analysis->findings->failed |= !waits;
    if (waits && follow_waits(analysis->folding, waits, &chain)) {
        report(analysis, &chain);
    } else if (waits && analysis->profile->stall.since > 0 &&
               find_busy_thread(analysis->folding, waits, &chain) &&
               (step_of(chain.loop) != NO_STEP || chain.loop->process->state == END_KILLED)) {
        /* Work between or after the steps is expected to be long, unless someone gave up on it. */
        report_busy(analysis, &chain);
    }
    free(waits);
}

const struct rule hang_rule = {"hang", LAYER_RUN, .find = find};

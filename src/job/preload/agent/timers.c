/* A timer of CPU time for each thread. Its signal comes as the thread returns to user code, so it
 * interrupts no system call. Each expiry sets the next, so a job that takes the signal for itself
 * gets at most one of ours per thread.
 *
 * It expires at every kernel tick, and a random subset of the ticks is captured. A longer timer
 * would tend to expire late in a burst of work.
 *
 * That one signal can end a ppoll or a sigwait. A thread that blocks or handles the signal has
 * no native stack while it runs, and nor has one whose stack is under MIN_STACK_SIZE. While the
 * timers are in use, Python's signal.getsignal(SIGURG) gives None. */
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "base/hash_index.h"
#include "base/platform/posix.h"
#include "base/shared_memory.h"
#include "base/ticks.h"
#include "job/preload/agent/timers.h"
#include "shm/safe_kernel.h"

/* It is ignored by default, so one that is pending at an exec does no harm. */
#define CAPTURE_SIGNAL SIGURG

enum { MAX_TIMERS = 4 * CAPTURE_SLOTS, NEXT_TICK_NS = 50000, BEING_SET = -1, NO_TIMER = -1 };
enum { MIN_STACK_SIZE = 64 << 10 }; /* the least stack on which the handler is assumed to fit */

static struct thread_timer {
    _Atomic pid_t thread_id;
    int id;
} timers[MAX_TIMERS];

static struct capture_area *_Atomic current_area;
static _Atomic uint32_t adopted_generation;
static uint64_t tick_ns;

static void set_timer(int id, uint64_t ns) {
    struct itimerspec once = {.it_value = {(time_t)(ns / NS_PER_S), (long)(ns % NS_PER_S)}};
    syscall(SYS_timer_settime, id, 0, &once, NULL);
}

static void delete_timers_of_ended(void) {
    for (struct thread_timer *timer = timers; timer < timers + MAX_TIMERS; timer++) {
        pid_t thread_id = LOAD(timer->thread_id);
        if (thread_id > 0 && syscall(SYS_tgkill, getpid(), thread_id, 0) != 0 &&
            atomic_compare_exchange_strong(&timer->thread_id, &thread_id, BEING_SET)) {
            syscall(SYS_timer_delete, timer->id);
            PUBLISH(timer->thread_id, 0);
        }
    }
}

static void on_signal(int signal, siginfo_t *info, void *context);

static bool signal_is_ours(void) {
    struct sigaction action;
    return sigaction(CAPTURE_SIGNAL, NULL, &action) == 0 && action.sa_sigaction == on_signal;
}

/* Creates the thread's timer. A thread that cannot take the signal is listed without one, so that
 * adopt_threads skips it. */
static void time_thread(pid_t thread_id, bool can_take_signal) {
    for (struct thread_timer *timer = timers; timer < timers + MAX_TIMERS; timer++) {
        if (ACQUIRE(timer->thread_id) == thread_id) {
            return;
        }
    }
    for (struct thread_timer *timer = timers; timer < timers + MAX_TIMERS; timer++) {
        pid_t unused = 0;
        if (atomic_compare_exchange_strong(&timer->thread_id, &unused, BEING_SET)) {
            struct sigevent event = {.sigev_value.sival_ptr = timer,
                                     .sigev_signo = CAPTURE_SIGNAL,
                                     .sigev_notify = SIGEV_THREAD_ID};
            event._sigev_un._tid = thread_id;
            clockid_t clock =
                /* The kernel's id for that thread's CPU clock. */
                (clockid_t)(~(unsigned)thread_id << 3 | 6);
            timer->id = NO_TIMER;
            bool made =
                can_take_signal && syscall(SYS_timer_create, clock, &event, &timer->id) == 0;
            PUBLISH(timer->thread_id, made || !can_take_signal ? thread_id : 0);
            if (made) {
                set_timer(timer->id, NEXT_TICK_NS);
            }
            return;
        }
    }
}

static void time_own_thread(bool has_room) {
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    time_thread((pid_t)syscall(SYS_gettid), has_room && !sigismember(&blocked, CAPTURE_SIGNAL));
}

/* Creates timers for threads that bypassed our pthread_create, once the recorder lists them. */
static void adopt_threads(struct capture_area *area) {
    uint32_t generation = ACQUIRE(area->generation);
    if (atomic_exchange(&adopted_generation, generation) == generation) {
        return;
    }
    delete_timers_of_ended();
    for (size_t slot = 0; slot < CAPTURE_SLOTS; slot++) {
        pid_t thread_id = (pid_t)LOAD(area->requests[slot].thread_id);
        if (thread_id > 0) {
            time_thread(thread_id, true);
        }
    }
}

static void on_tick(struct capture_area *area, const struct thread_timer *timer, void *context) {
    uint64_t now = clock_ns(CLOCK_MONOTONIC);
    bool is_picked = hash_mix(now) % MAX_OF(LOAD(area->period_ns), 1) < tick_ns;
    for (size_t slot = 0; is_picked && slot < CAPTURE_SLOTS; slot++) {
        struct capture_request *request = &area->requests[slot];
        if (LOAD(request->thread_id) == (uint32_t)LOAD(timer->thread_id) &&
            LOAD(request->written) - ACQUIRE(request->read) < CAPTURES_PER_SLOT) {
            capture_thread(area, slot, context, now);
            PUBLISH(request->written, LOAD(request->written) + 1);
        }
    }
    adopt_threads(area);
    /* A silent recorder may be dead or only delayed, so slow the timer down rather than stop it. */
    uint64_t next_look = LOAD(area->next_look);
    bool is_silent = next_look != 0 && now > next_look + NS_PER_S;
    set_timer(timer->id, is_silent ? NS_PER_S : NEXT_TICK_NS);
}

static void on_signal(int signal, siginfo_t *info, void *context) {
    (void)signal;
    int saved_errno = errno;
    struct capture_area *area = ACQUIRE(current_area);
    const struct thread_timer *timer = info->si_value.sival_ptr;
    /* A wait such as ppoll let a blocked signal in. Rearming would interrupt more waits. */
    bool is_blocked = sigismember(&((ucontext_t *)context)->uc_sigmask, CAPTURE_SIGNAL);
    if (area && !is_blocked && LOAD(area->period_ns) != 0 && info->si_code == SI_TIMER &&
        (uintptr_t)timer - (uintptr_t)timers < sizeof timers) {
        on_tick(area, timer, context);
    }
    errno = saved_errno;
}

static enum agent_state take_signal(void) {
    struct sigaction action;
    if (!cpu_timers_are_safe()) {
        return AGENT_UNSAFE_KERNEL;
    }
    if (sigaction(CAPTURE_SIGNAL, NULL, &action) == 0 && action.sa_handler == SIG_DFL) {
        action = (struct sigaction){.sa_sigaction = on_signal,
                                    .sa_flags = SA_SIGINFO | SA_RESTART | SA_ONSTACK};
        sigaction(CAPTURE_SIGNAL, &action, NULL);
    }
    return signal_is_ours() ? AGENT_READY : AGENT_SIGNAL_TAKEN;
}

/* The previous area stays mapped for any handler still in it. Its recorder freed its pages. */
static void replace_area(struct capture_area *area) {
    static struct capture_area *retired;
    if (retired) {
        munmap(retired, sizeof *retired);
    }
    retired = atomic_exchange(&current_area, area);
}

int timers_start(void) {
    struct shared_memory memory;
    if (!shared_memory_create(&memory, "laptime-captures", sizeof(struct capture_area))) {
        return -1;
    }
    struct capture_area *area = memory.base;
    if (memory.descriptor < 0) {
        shared_memory_release(&memory);
        return -1;
    }
    STORE(area->period_ns, NS_PER_S);
    struct timespec tick;
    tick_ns = clock_getres(CLOCK_MONOTONIC_COARSE, &tick) == 0 ? (uint64_t)tick.tv_nsec : NS_PER_MS;
    STORE(area->agent_state, take_signal());
    if (LOAD(area->agent_state) == AGENT_READY) {
        STORE(adopted_generation, 0);
        replace_area(area);
        for (struct thread_timer *timer = timers; timer < timers + MAX_TIMERS; timer++) {
            if (ACQUIRE(timer->thread_id) > 0) {
                set_timer(timer->id, NEXT_TICK_NS);
            }
        }
        time_own_thread(true);
    } else {
        munmap(area, sizeof *area);
    }
    return memory.descriptor;
}

void timers_forget_in_child(void) {
    struct capture_area *area = atomic_exchange(&current_area, NULL);
    if (area) {
        munmap(area, sizeof *area);
        for (struct thread_timer *timer = timers; timer < timers + MAX_TIMERS; timer++) {
            STORE(timer->thread_id, 0);
        }
    }
}

typedef int thread_creator(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);

struct thread_start {
    void *(*function)(void *);
    void *argument;
    bool has_room;
};

static void *start_timed_thread(void *context) {
    struct thread_start start = *(struct thread_start *)context;
    free(context);
    static _Atomic unsigned started;
    if (atomic_fetch_add(&started, 1) % (MAX_TIMERS / 8) == 0) {
        delete_timers_of_ended();
    }
    time_own_thread(start.has_room);
    return start.function(start.argument);
}

/* This wrapper works only under LD_PRELOAD. Otherwise a new thread gets its timer in
 * adopt_threads. */
__attribute__((visibility("default"))) int pthread_create(pthread_t *thread,
                                                          const pthread_attr_t *attributes,
                                                          void *(*function)(void *),
                                                          void *argument) {
    static thread_creator *_Atomic create;
    if (!LOAD(create)) {
        STORE(create, (thread_creator *)dlsym(RTLD_NEXT, "pthread_create"));
    }
    const struct capture_area *area = ACQUIRE(current_area);
    struct thread_start *start =
        area && LOAD(area->period_ns) != 0 && signal_is_ours() ? malloc(sizeof *start) : NULL;
    if (!start) {
        return LOAD(create)(thread, attributes, function, argument);
    }
    size_t stack_size = MIN_STACK_SIZE;
    if (attributes) {
        pthread_attr_getstacksize(attributes, &stack_size);
    }
    *start = (struct thread_start){function, argument, stack_size >= MIN_STACK_SIZE};
    int error = LOAD(create)(thread, attributes, start_timed_thread, start);
    if (error != 0) {
        free(start);
    }
    return error;
}

/* One sampled process: opens its memory, follows it through an exec, and samples its threads. */
#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/proc.h"
#include "collect/sampler/permission.h"
#include "collect/sampler/state.h"

enum {
    CHECK_NS = 100 * NS_PER_MS,
    SEARCHES_PER_AGE = 4,               /* how often to look for a Python that may be loaded late */
    UPDATE_NS_PER_IDLE_THREAD = 500000, /* idle threads' Python states are read less often too */
    MIN_BUSY_NS = 60 * NS_PER_MS,       /* launchers and shells use less */
};

struct sampler *sampler_create(const struct sampler_options *options) {
    struct sampler *sampler = calloc(1, sizeof *sampler);
    struct stacks *stacks = options->stacks;
    /* Made now, so that there is room for them. */
    if (!sampler || !stacks_add_mark(stacks, MARK_OTHER) || !stacks_add_mark(stacks, MARK_TORN) ||
        !stacks_add_mark(stacks, MARK_CUT)) {
        free(sampler);
        return NULL;
    }
    sampler->options = *options;
    sampler->cut = stacks_name_symbol(stacks, SYMBOL_MARK, MARK_CUT, "", 0);
    sampler->no_native_stack = stacks_name_symbol(stacks, SYMBOL_MARK, MARK_NO_STACK, "", 0);
    return sampler;
}

void sampler_free(struct sampler *sampler) {
    if (sampler) {
        image_set_free(&sampler->images);
    }
    free(sampler);
}

void target_notice(const struct target *target, const char *lacking, struct buffer *why) {
    const struct sampler_options *options = &target->sampler->options;
    struct buffer text = {0};
    buffer_printf(&text, "%s are missing: %s.", lacking, buffer_text(why));
    options->notice(options->context, buffer_text(&text));
    buffer_free(&text);
    buffer_free(why);
}

static void release(struct target *target) {
    threads_free(target);
    if (target->area) {
        STORE(target->area->period_ns, 0);
        size_t head = (offsetof(struct capture_area, captures) | UINT16_MAX) + 1;
        madvise((char *)target->area + head, sizeof *target->area - head, MADV_REMOVE);
        munmap(target->area, sizeof *target->area);
    }
    memory_close(&target->memory);
    code_cache_free(&target->codes);
    view_free(&target->view);
    view_free(&target->code_view);
    free(target->map.ranges.items);
    perf_map_free(&target->perf_map);
}

static void begin(struct target *target, int memory_file) {
    *target = (struct target){.sampler = target->sampler,
                              .pid = target->pid,
                              .sink = target->sink,
                              .started = ticks_reference_ns(),
                              .map.pid = target->pid,
                              .is_native = target->sampler->options.native};
    target->error = memory_open(&target->memory, target->pid, memory_file);
    const struct sampler_options *options = &target->sampler->options;
    if (target_lacks_memory(target) && options->ask_for_memory) {
        options->ask_for_memory(options->context, target->pid);
    }
}

bool target_lacks_memory(const struct target *target) {
    return target->error == EACCES || target->error == EPERM;
}

struct target *target_create(struct sampler *sampler, pid_t pid, struct sample_sink sink) {
    struct target *target = calloc(1, sizeof *target);
    if (target) {
        *target = (struct target){.sampler = sampler, .pid = pid, .sink = sink};
        begin(target, -1);
    }
    return target;
}

void target_set_sink(struct target *target, struct sample_sink sink) { target->sink = sink; }

void target_take_memory(struct target *target, int file) {
    release(target);
    begin(target, file);
}

void target_take_captures(struct target *target, struct capture_area *area) {
    if (target->area || !(target->is_native || target->sampler->options.finds_native)) {
        STORE(area->period_ns, 0);
        munmap(area, sizeof *area);
        return;
    }
    target->area = area;
    STORE(area->period_ns, MIN_OF(target->sampler->options.period_ns, NS_PER_S));
}

void target_free(struct target *target) {
    if (target) {
        release(target);
    }
    free(target);
}

const char *target_python_version(const struct target *target) {
    return target->search == PYTHON_FOUND ? target->python.version : NULL;
}

bool target_is_free_threaded(const struct target *target) {
    return target && target->search == PYTHON_FOUND && target->python.layout.longer_head;
}

void target_read_map(struct target *target) {
    int error = code_map_read(&target->map, &target->sampler->images);
    target->error = target->error ? target->error : error;
    target->map_read_at = target->sampler->now;
}

static void search(struct target *target, struct buffer *why) {
    target_read_map(target);
    target->search =
        python_find(&target->python, &target->map, memory_reader(&target->memory), why);
}

static void search_again(struct target *target) {
    const struct sampler *sampler = target->sampler;
    uint64_t age = sampler->now - MIN_OF(target->started, sampler->now);
    target->search_due = sampler->now + MIN_OF(age / SEARCHES_PER_AGE, 2ULL * NS_PER_S);
    if (target->error) {
        memory_close(&target->memory); /* its agent or an exec may have granted access since */
        target->error = memory_open(&target->memory, target->pid, -1);
    }
    struct buffer why = {0};
    /* The first search may have seen a half-loaded library, so only a second failure counts. */
    bool was_unsupported = target->search == PYTHON_UNSUPPORTED;
    search(target, &why);
    struct proc_status status;
    bool is_denied = (target_lacks_memory(target) || target->error == EMFILE) &&
                     age > NS_PER_S / 2 && proc_read_status(target->pid, &status) &&
                     !proc_has_ended(&status);
    if (target->search == PYTHON_UNSUPPORTED && was_unsupported) {
        target_notice(target, "Python stacks", &why);
    } else if (is_denied && (target->search != PYTHON_ABSENT || target->map.ranges.count == 0 ||
                             sampler->options.native)) {
        buffer_truncate(&why, 0);
        explain_unreadable(&why, target->pid, target->error);
        target_notice(target, "Stacks", &why);
    }
    buffer_free(&why);
}

struct stopped_reading {
    struct target *target;
    struct thread *thread;
    struct thread_sample *sample;
};

static void read_stopped(void *context) {
    const struct stopped_reading *reading = context;
    read_thread(reading->target, reading->thread, reading->sample);
}

/* The recorder may lose its core after it has read the clock and before it reads the thread, which
 * can by then be in the next step. A later time is right for as long as it is still in that one. */
static void date_within_step(const struct target *target, const struct thread *thread,
                             struct thread_sample *sample) {
    uint64_t now = ticks_reference_ns();
    struct position position;
    target->sink.locate(target->sink.context, thread->inner_id, &position,
                        &(struct position_addresses){0});
    if (position.lane_step == sample->position.lane_step &&
        position.process_step == sample->position.process_step) {
        sample->time = now;
    }
}

static void sample_thread(struct target *target, struct thread *thread, uint64_t ns,
                          bool may_back_off) {
    struct sampler *sampler = target->sampler;
    bool native = target->is_native;
    struct thread_status status;
    if (thread->slot != NO_SLOT) {
        native_collect(target, thread);
    }
    native_collect_late(target, thread, false);
    if (!(native || thread->python.address) || !thread_is_due(sampler, thread, &ns)) {
        return;
    }
    if (!thread_read_status(target, thread, &status)) {
        target->threads_changed_at = sampler->now;
        return;
    }
    if (may_back_off && status.state == STATE_BLOCKED) {
        thread_back_off(sampler, thread, ns);
    } else {
        thread_end_backoff(sampler, thread);
    }
    struct thread_sample sample = {
        .thread_id = thread->id, .state = status.state, .time = ticks_reference_ns(), .ns = ns};
    bool was_stopped = sampler->options.blocking && status.state == STATE_RUNNING &&
                       while_stopped(target, thread->id, read_stopped,
                                     &(struct stopped_reading){target, thread, &sample}) == 0;
    if (native && !was_stopped) {
        sample_natively(target, thread, &status, sample);
        return;
    }
    if (!was_stopped) {
        read_thread(target, thread, &sample);
    }
    date_within_step(target, thread, &sample);
    if (!sample.stack && native) {
        sample.stack = merged_stack(target, thread, sampler->capture.registers, &sampler->capture);
    } else if (!sample.stack && sampler->python_frames.count > 0) {
        sample.stack = store_stack(sampler, thread, &sampler->python_frames, 0);
    }
    if (sample.stack) {
        target->sink.take(target->sink.context, &sample);
    }
}

/* It may be about to end, so its stack is read first and its status second. */
static void sample_new_thread(struct target *target, struct thread *thread, uint64_t ns) {
    struct sampler *sampler = target->sampler;
    struct thread_sample sample = {.thread_id = thread->id, .time = ticks_reference_ns(), .ns = ns};
    struct thread_status status;
    if (read_thread(target, thread, &sample) && sampler->python_frames.count > 0) {
        sample.state = sample.holds_gil || !thread_read_status(target, thread, &status)
                           ? STATE_RUNNING
                           : status.state;
        sample.stack = store_stack(sampler, thread, &sampler->python_frames, 0);
    }
    if (sample.stack) {
        target->sink.take(target->sink.context, &sample);
    }
}

static void sample_threads(struct target *target, uint64_t ns, bool keeps_main) {
    const struct sampler *sampler = target->sampler;
    uint64_t idle = 0;
    uint64_t first_due = UINT64_MAX;
    ARRAY_EACH (thread, target->threads) {
        if (thread->is_new) {
            sample_new_thread(target, thread, ns);
        }
    }
    ARRAY_EACH (thread, target->threads) {
        if (!thread->is_new) {
            sample_thread(target, thread, ns, !keeps_main || thread->id != target->pid);
        }
        thread->is_new = false;
        idle += thread->backoff.ns > 0;
        if (target->is_native || thread->python.address) {
            first_due = MIN_OF(first_due, thread->backoff.due);
        }
    }
    target->idle_until = idle > 0 ? first_due : 0;
    if (sampler->now >= target->threads_due) {
        target->threads_due = sampler->now + idle * UPDATE_NS_PER_IDLE_THREAD;
    }
}

static bool is_busy(const struct target *target) {
    uint64_t used_ns;
    return proc_cpu_ns(target->pid, &used_ns) && used_ns >= MIN_BUSY_NS;
}

/* A simulator may link libpython and never start it. */
static bool runs_python(struct target *target) {
    ARRAY_EACH (thread, target->threads) {
        target->has_run_python |= thread->python.address != 0;
    }
    return target->search == PYTHON_FOUND ? target->has_run_python
                                          : target->search != PYTHON_ABSENT;
}

void target_sample(struct target *target, uint64_t ns, bool keeps_main, enum target_kind kind) {
    struct sampler *sampler = target->sampler;
    sampler->now = ticks_reference_ns();
    if (sampler->now >= target->check_due ||
        (target->search != PYTHON_FOUND && sampler->now >= target->search_due)) {
        target->check_due = sampler->now + CHECK_NS;
        if (memory_is_stale(&target->memory)) {
            target_take_memory(target, -1);
        }
    }
    if (target->search != PYTHON_FOUND && sampler->now >= target->search_due) {
        search_again(target);
    }
    if (kind != ANY_PROCESS && !target->is_native && sampler->options.finds_native &&
        !runs_python(target) && (kind == TIMED_PROGRAM || is_busy(target))) {
        search_again(target); /* it may have started Python since the last look */
        target->is_native =
            (target->search != PYTHON_FOUND || threads_update(target)) && !runs_python(target);
    }
    if (target->error || (target->search != PYTHON_FOUND && !target->is_native)) {
        return;
    }
    if (sampler->now >= target->threads_due && !threads_update(target)) {
        target_take_memory(target, -1); /* the process has called exec */
        return;
    }
    if (target->area) {
        STORE(target->area->next_look, sampler->now + sampler->options.period_ns);
    }
    sample_threads(target, ns, keeps_main);
}

uint64_t target_rests_until(const struct target *target) { return target->idle_until; }

static void do_nothing(void *context) { (void)context; }

static void check_source(struct target *target, struct buffer *why) {
    const struct sampler_options *options = &target->sampler->options;
    struct perf_source perf = {0};
    int error = 0;
    if (options->blocking && (error = while_stopped(target, target->pid, do_nothing, NULL)) != 0) {
        buffer_printf(why, "process %d cannot be stopped with ptrace (%s). Is a debugger attached?",
                      target->pid, strerror(error));
    } else if (!options->blocking && options->native && (error = perf_open(&perf, target->pid))) {
        buffer_add_text(why, "native stacks cannot be read without stopping the process: ");
        explain_no_perf(why, error);
        buffer_add_text(why, ". Or pass --blocking, which stops it briefly for each sample");
    }
    perf_close(&perf);
}

bool sampler_can_attach(const struct sampler_options *options, pid_t pid, bool may_be_launcher,
                        struct buffer *why) {
    struct sampler *sampler = sampler_create(options);
    struct target *target = sampler ? target_create(sampler, pid, (struct sample_sink){0}) : NULL;
    if (!target) {
        buffer_add_text(why, strerror(ENOMEM));
    } else if (!target->error) {
        search(target, why);
    }
    if (target && (target->error || target->search == PYTHON_UNREADABLE)) {
        explain_unreadable(why, pid, target->error ? target->error : EIO);
    } else if (target && target->search == PYTHON_ABSENT && !options->native && !may_be_launcher) {
        buffer_printf(why,
                      "process %d is not a Python process. Pass --native to sample any program, "
                      "or --subprocesses if Python is among its children",
                      pid);
    } else if (target && (target->search != PYTHON_UNSUPPORTED || options->native)) {
        buffer_truncate(why, 0);
        check_source(target, why);
    }
    target_free(target);
    sampler_free(sampler);
    return why->length == 0;
}

#include "collect/signals/meter.h"

#include <stdlib.h>
#include <string.h>

#include "base/proc.h"
#include "base/ticks.h"

enum { THREADS_LISTED = 128 };

/* A thread is busy if it wants a core for this share of a reading. */
static const double BUSY_SHARE = 0.05;

#define SIGNAL_ADDRESS(name) &(name),
static const struct signal *const signals[] = {EACH_SIGNAL(SIGNAL_ADDRESS)};
static uint32_t series_of_signal[COUNT_OF(signals)];

const struct series_list *metered_series(void) {
    static struct series_list list;
    if (list.count == 0) {
        list = standard_series;
        for (size_t i = 0; i < COUNT_OF(signals); i++) {
            series_of_signal[i] = series_list_add(&list, &signals[i]->series);
        }
    }
    return &list;
}

static uint64_t advance(uint64_t *latest, uint64_t now) {
    uint64_t change = now > *latest ? now - *latest : 0;
    *latest += change;
    return change;
}

/* When the list is full, the thread that ran least gives way. */
static struct thread_usage *listed_thread(struct usage *total, uint32_t id) {
    struct thread_usage *least = total->threads.items;
    ARRAY_EACH (thread, total->threads) {
        if (thread->id == id) {
            return thread;
        }
        least = thread->cpu_ns < least->cpu_ns ? thread : least;
    }
    struct thread_usage *thread =
        total->threads.count < THREADS_LISTED ? ARRAY_PUSH(total->threads) : least;
    if (thread) {
        *thread = (struct thread_usage){.id = id};
    }
    return thread;
}

static void add_thread_use(struct meter *meter, pid_t pid, struct thread_usage used,
                           struct usage *total) {
    meter->has_run = true;
    signal_sample_add(&meter->sample, (struct signal_value){SERIES_CPU, used.id, used.cpu_ns});
    signal_sample_add(&meter->sample,
                      (struct signal_value){SERIES_CPU_WAIT, used.id, used.wait_ns});
    total->known |= CPU_SERIES;
    total->totals[SERIES_CPU_WAIT] += used.wait_ns;
    struct thread_usage *listed = listed_thread(total, used.id);
    if (!listed) {
        return;
    }
    /* A thread gets its name a moment after it starts, and a process at its exec. */
    char name[THREAD_NAME_SIZE];
    if (listed->cpu_ns < NS_PER_S && proc_thread_name(pid, (pid_t)used.id, name, sizeof name)) {
        memcpy(listed->name, name, sizeof name);
    }
    listed->cpu_ns += used.cpu_ns;
    listed->wait_ns += used.wait_ns;
}

struct thread_reading {
    struct meter *meter;
    pid_t pid;
    struct usage *total;
    thread_counts seen;
    uint64_t read_bytes;
    uint64_t written_bytes;
};

static void read_io(struct thread_reading *reading, struct thread_count *count) {
    char text[512];
    if (proc_read(text, sizeof text, "%d/task/%u/io", reading->pid, count->id) > 0) {
        reading->read_bytes += advance(&count->read_bytes, number_after(text, "rchar:"));
        reading->written_bytes += advance(&count->written_bytes, number_after(text, "wchar:"));
        reading->total->known |= IO_SERIES;
    }
}

static void read_thread(void *context, pid_t thread) {
    struct thread_reading *reading = context;
    const thread_counts *earlier = &reading->meter->threads;
    uint32_t id = (uint32_t)thread;
    struct thread_count *now = ARRAY_PUSH(reading->seen);
    if (!now) {
        return;
    }
    char text[96];
    proc_read(text, sizeof text, "%d/task/%u/schedstat", reading->pid, id);
    const struct thread_count *before =
        earlier->count ? bsearch(&id, earlier->items, earlier->count, sizeof *now, compare_uint32)
                       : NULL;
    *now = before ? *before : (struct thread_count){.id = id};
    char *rest;
    struct thread_usage used = {.id = id,
                                .cpu_ns = advance(&now->cpu_ns, strtoull(text, &rest, 10))};
    used.wait_ns = advance(&now->wait_ns, strtoull(rest, &rest, 10));
    struct meter *meter = reading->meter;
    meter->source.context_switches += advance(&now->turns, strtoull(rest, NULL, 10));
    meter->source.runnable_ns += used.cpu_ns + used.wait_ns;
    meter->source.busy_threads += (double)(used.cpu_ns + used.wait_ns) >
                                  BUSY_SHARE * (double)(meter->sample.to - meter->sample.from);
    if (used.cpu_ns > 0 || now->cpu_ns == 0) {
        read_io(reading, now);
    }
    if (used.cpu_ns > 0 || used.wait_ns > 0) {
        add_thread_use(reading->meter, reading->pid, used, reading->total);
    }
}

static void add_value(struct meter *meter, struct usage *total, uint32_t series, uint64_t value) {
    signal_sample_add(&meter->sample, (struct signal_value){series, 0, value});
    usage_add(total, metered_series(), series, value);
}

/* A process's own counts of I/O also hold its ended threads. But they take in each child that it
 * collects, and then the sum of its threads has to do. */
static void read_process_io(const struct thread_reading *threads) {
    struct meter *meter = threads->meter;
    char text[512];
    proc_read(text, sizeof text, "%d/io", threads->pid);
    uint64_t read = advance(&meter->latest[SERIES_READ], number_after(text, "rchar:"));
    uint64_t written = advance(&meter->latest[SERIES_WRITTEN], number_after(text, "wchar:"));
    bool has_collected =
        (read > threads->read_bytes || written > threads->written_bytes) &&
        advance(&meter->faults_of_children, meter->source.status.faults_of_children) > 0;
    add_value(meter, threads->total, SERIES_READ, has_collected ? threads->read_bytes : read);
    add_value(meter, threads->total, SERIES_WRITTEN,
              has_collected ? threads->written_bytes : written);
}

static void read_threads(struct meter *meter, pid_t pid, struct usage *total) {
    struct thread_reading reading = {meter, pid, .total = total};
    proc_each_thread(pid, read_thread, &reading);
    if (reading.seen.count > 0) {
        ARRAY_SORT(reading.seen, compare_uint32);
        free(meter->threads.items);
        meter->threads = reading.seen;
    }
    read_process_io(&reading);
    /* A process seen only as it began or ended has used an unknown time, not none. */
    total->known &= total->totals[SERIES_CPU] > 0 ? UINT32_MAX : ~(uint32_t)CPU_SERIES;
}

static void read_source(struct signal_source *source, const struct signal_sample *sample) {
    source->status.state = 0;
    proc_read_status(source->pid, &source->status);
    read_memory_use(source->pid, &source->memory);
    source->disk_wait_ns += source->status.state == 'D' ? sample->to - sample->from : 0;
    gpu_state_follow(&source->gpu, source->gpu_address, sample->to);
    if (source->is_main) {
        control_group_follow(&source->group, source->pid, sample->to);
    }
}

/* A series that is no sum keeps its latest value while it is not read. */
static void read_signals(struct meter *meter, struct usage *total, bool is_skipped) {
    const struct series_list *list = metered_series();
    for (size_t i = 0; i < COUNT_OF(signals) && series_of_signal[i] < MAX_SERIES; i++) {
        uint32_t series = series_of_signal[i];
        uint64_t value = 0;
        bool is_read = !is_skipped && (meter->source.is_main || !signals[i]->is_of_machine) &&
                       signals[i]->read(&meter->source, &value);
        if (signals[i]->is_of_machine && meter->latest[series] == 0) {
            meter->latest[series] = value;
        }
        total->known |= (uint32_t)is_read << series;
        if (list->items[series].combine == COMBINE_SUM) {
            add_value(meter, total, series, is_read ? advance(&meter->latest[series], value) : 0);
        } else {
            meter->latest[series] = is_read ? value : meter->latest[series];
            add_value(meter, total, series, meter->latest[series]);
        }
    }
}

void meter_read(struct meter *meter, pid_t pid, uint64_t now, struct usage *total) {
    struct usage unwanted = {0};
    total = total ? total : &unwanted;
    meter->sample.from = meter->time;
    meter->sample.to = meter->time = now;
    meter->sample.values.count = 0;
    meter->has_run = false;

    /* The process's own clock also holds the threads that came and went between readings. */
    uint64_t cpu_ns;
    bool is_idle = false; /* what has not run has not changed, and need not be read */
    if (proc_cpu_ns(pid, &cpu_ns)) {
        uint64_t used = advance(&meter->latest[SERIES_CPU], cpu_ns);
        is_idle = used == 0 && meter->threads.count > 0;
        total->totals[SERIES_CPU] += used;
    }
    /* An idle main process may be waiting for a disk, or for its quota. */
    bool is_skipped = is_idle && !meter->source.is_main && !meter->source.has_news;
    meter->source.has_news = false;
    meter->source.pid = pid;
    meter->source.busy_threads = 0;
    if (!is_skipped) {
        read_source(&meter->source, &meter->sample);
    }
    if (!is_idle) {
        read_threads(meter, pid, total);
    }
    read_signals(meter, total, is_skipped);
    free(unwanted.threads.items);
}

void meter_each_child(const struct meter *meter, pid_t pid,
                      void (*visit)(void *context, pid_t child), void *context) {
    ARRAY_EACH (thread, meter->threads) {
        char text[4096];
        proc_read(text, sizeof text, "%d/task/%u/children", pid, thread->id);
        /* Each ends in a space, so one that was cut off is not taken for another. */
        for (char *at = text; strchr(at, ' '); at = strchr(at, ' ') + 1) {
            visit(context, (pid_t)strtol(at, NULL, 10));
        }
    }
}

void meter_free(struct meter *meter) {
    free(meter->threads.items);
    free(meter->sample.values.items);
    control_group_free(&meter->source.group);
}

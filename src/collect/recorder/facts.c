/* Writes the facts that a job has noted, and those about the machine that it cannot know itself. */
#include <sched.h>
#include <stdio.h>
#include <unistd.h>

#include "collect/recorder/state.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

/* The cores that the job could have if it widened its affinity, which its cpuset bounds. */
static int available_cores(void) {
    cpu_set_t own;
    cpu_set_t all;
    memset(&all, 0xFF, sizeof all);
    if (sched_getaffinity(0, sizeof own, &own) != 0 ||
        sched_setaffinity(0, sizeof all, &all) != 0) {
        return 0;
    }
    sched_getaffinity(0, sizeof all, &all);
    sched_setaffinity(0, sizeof own, &own);
    return CPU_COUNT(&all);
}

static void put_number(struct buffer *out, const char *name, int value) {
    struct fact fact = {.step = NO_STEP};
    (void)snprintf(fact.name, sizeof fact.name, "%s", name);
    (void)snprintf(fact.value, sizeof fact.value, "%d", value);
    put_fact(out, &fact);
}

static void put_machine_facts(struct buffer *out) {
    static int cores;
    cores = cores ? cores : available_cores();
    put_number(out, "machine.cores", cores);
    put_number(out, "machine.memory_mb",
               (int)(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) / 1000000));
#ifdef __x86_64__
    enum { AVX512_FP16 = 1 << 23, AVX512_BF16 = 1 << 5 };
    unsigned first[4] = {0};
    unsigned second[4] = {0};
    __get_cpuid_count(7, 0, &first[0], &first[1], &first[2], &first[3]);
    __get_cpuid_count(7, 1, &second[0], &second[1], &second[2], &second[3]);
    put_number(out, "machine.float16", (first[3] & AVX512_FP16) != 0);
    put_number(out, "machine.bfloat16", (second[0] & AVX512_BF16) != 0);
#endif
}

void write_facts(struct recorder *recorder, struct watched *process) {
    const char *step_function = recorder->options->step_function;
    bool is_searched = step_function && (process->record.is_sampled || process->id == JOB_ID);
    bool is_main = process->record.info.role == ROLE_MAIN;
    if (!(has_joined(process) || (is_searched && is_main))) {
        return;
    }
    buffer_truncate(&recorder->payload, 0);
    if (is_main && !process->has_machine_facts) {
        process->has_machine_facts = true;
        put_machine_facts(&recorder->payload);
        struct fact fact = {"step_function", .step = NO_STEP};
        if (step_function && snprintf(fact.value, sizeof fact.value, "%s", step_function) > 0) {
            put_fact(&recorder->payload, &fact);
        }
    }
    const struct arena_facts *facts =
        has_joined(process) ? block_at(process, ACQUIRE(process->arena->facts), sizeof *facts)
                            : NULL;
    uint32_t count = facts ? MIN_OF(ACQUIRE(facts->count), MAX_FACTS) : 0;
    for (; process->facts_written < count; process->facts_written++) {
        struct fact fact = facts->items[process->facts_written];
        if (is_main || strncmp(fact.name, BUFFERS_FACT, sizeof fact.name) == 0) {
            put_fact(&recorder->payload, &fact);
        }
    }
    if (recorder->payload.length > 0) {
        write_state(recorder, process, CHUNK_FACTS, true);
    }
}

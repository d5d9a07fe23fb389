#include "job/probe/facts.h"

#include <stdio.h>
#include <string.h>

#include "job/probe/arena.h"
#include "job/probe/controls.h"
#include "job/probe/process.h"
#include "job/probe/steps.h"

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

bool facts_are_wanted(void) { return ACQUIRE(controls.recording) && !LOAD(controls.disabled); }

void facts_join(void) {
    probe_lock();
    process_open_arena();
    probe_unlock();
}

static bool is_news(const struct arena_facts *facts, const struct fact *fact, bool is_event) {
    const struct fact *latest = NULL;
    size_t count = 0;
    for (const struct fact *each = facts->items; each < facts->items + LOAD(facts->count); each++) {
        if (strcmp(each->name, fact->name) == 0 && strcmp(each->loop, fact->loop) == 0) {
            latest = each;
            count++;
        }
    }
    return is_event ? count < MAX_EVENTS_OF_FACT
                    : count < MAX_CHANGES_OF_FACT &&
                          (!latest || strcmp(latest->value, fact->value) != 0);
}

void fact_note(const char *name, const char *value, enum fact_scope scope) {
    const struct path *loop = facts_are_wanted() ? step_current_loop() : NULL;
    if (!loop || (scope == FACT_OF_LOOP && !loop->parent)) {
        return;
    }
    struct arena_header *header = arena_header();
    struct fact fact = {.step = LOAD(header->step)};
    (void)snprintf(fact.name, sizeof fact.name, "%s", name);
    (void)snprintf(fact.value, sizeof fact.value, "%s", value);
    (void)snprintf(fact.loop, sizeof fact.loop, "%s",
                   scope == FACT_OF_LOOP ? loop->name->text : "");
    probe_lock();
    struct arena_facts *facts =
        LOAD(header->facts) ? arena_at(LOAD(header->facts)) : arena_allocate(sizeof *facts);
    if (facts && LOAD(facts->count) < MAX_FACTS && is_news(facts, &fact, scope == FACT_OF_EVENT)) {
        facts->items[LOAD(facts->count)] = fact;
        PUBLISH(facts->count, LOAD(facts->count) + 1);
        PUBLISH(header->facts, arena_ref_of(facts));
    }
    probe_unlock();
}

/* The flag is sticky, and is not one of those that C's fenv.h or NumPy show, so clearing it changes
 * no result. Arm processors handle denormal numbers at full speed. */
void denormals_check(uint64_t elapsed_ns) {
#ifdef __x86_64__
    unsigned status = _mm_getcsr();
    if (status & _MM_EXCEPT_DENORM && facts_are_wanted()) {
        _mm_setcsr(status & ~(unsigned)_MM_EXCEPT_DENORM);
        BUMP(arena_header()->denormal_ns, elapsed_ns);
    }
#else
    (void)elapsed_ns;
#endif
}

/* The one model that every view reads: a tree of sections for each role, with loops and counters.
 *
 * Ownership: a profile owns all it points to; release it with profile_free.
 * Threading: build it on one thread. Once it is read it never changes, and may be shared.
 * Failure: NULL or false when memory runs out. The profile can then only be freed.
 */
#pragma once

#include "base/environment.h"
#include "base/facts.h"
#include "base/snapshot.h"
#include "format/memory_record.h"
#include "format/process_info.h"
#include "model/gpu_totals.h"
#include "model/stall.h"
#include "model/step_table.h"

/* Node N is the root of role N's tree. Counters hang under their loops in a tree of their own. */
enum { COUNTER_ROOT = ROLE_COUNT, ROOT_COUNT };

/* A root is never a child, a sibling or a loop, so 0 can mean none. */
enum { NO_NODE = 0 };

enum { RANK_FASTEST, RANK_MEDIAN, RANK_SLOWEST, RANK_PLACES };

struct rank_time {
    int rank;
    double seconds;
};

struct rank_totals {
    double seconds;
    double between_s;
    uint64_t calls;
};

struct rank_step {
    size_t rank_index;
    struct slow_step step;
};

/* The rank that the others wait for. The times are per step, and are 0 if there is no such rank. */
struct straggler {
    int rank;
    uint32_t late; /* the loop's parent, if it is late between steps */
    uint32_t waiting;
    double lag_s;
    double wait_s;
};

/* What the ranks' time in calls to MPI or torch.distributed says. Times are means over the ranks.
 */
struct balance {
    bool is_known;
    double runtime_s;
    double useful_s; /* outside those calls */
    double most_useful_s;

    /* The rest comes from replaying the steps, and is 0 if that was not possible. */
    bool is_replayed;
    double wait_s;     /* in those calls, for a late rank */
    double transfer_s; /* the rest of their time */
    double saving_s;   /* if every step's work were shared evenly */
    uint32_t late;     /* the section that is least even; the loop's parent for between steps */
    uint32_t waiting;
    bool may_miss_waits;  /* for ranks on other hosts, which `transfer_s` then includes */
    bool has_other_waits; /* much of the waiting is in other calls than that one */
    bool is_in_turn;      /* the late rank changes within a step */
    double excess_s;      /* in `late`, the slowest rank's time above the mean, in one step */
    int rank;             /* with the most time in `late` */
    uint32_t late_ranks;  /* how many have nearly as much; 0 if the late one changes */
};

struct profile_loop {
    struct tally steps;
    double span_s; /* from its first step to the end of its latest; set only without a recording */
    /* Set by profile_finish. */
    uint32_t ranks; /* the number of ranks that took a step of it */
    uint64_t step_count;
    double total_s;
    double between_s;
    struct distribution step_time;

    double dt_s;        /* 0 if unknown */
    int64_t first_step; /* the number that the loop began with */
    size_t slow_step_count;
    struct slow_step slow_steps[SLOW_STEPS_KEPT]; /* the slowest first */
    struct step_table *table;                     /* only a recording's largest loops have one */
    ARRAY(struct rank_step) rank_steps;           /* each rank's slowest */
    struct straggler straggler;
    struct balance balance;
};

struct profile_node {
    char *name; /* ends in a NUL; may hold others, and need not be valid UTF-8 */
    uint32_t name_length;
    uint32_t root;
    uint32_t parent;
    uint32_t depth; /* 1 at the top level */
    uint32_t first_child;
    uint32_t last_child;
    uint32_t next_sibling;
    bool is_added; /* its time was measured elsewhere */
    struct profile_loop *loop;
    struct tally tally;
    struct counter_tally counter;
    struct rank_totals *by_rank; /* as in `rank_list`; NULL unless there are several */

    /* Set by profile_finish. */
    uint32_t enclosing_loop;
    bool has_inner_loop;
    bool holds_loop; /* it is a loop, or has one beneath it */
    uint64_t calls;
    int64_t total_ns;
    int64_t self_ns;
    int64_t open_ns;
    int64_t stepped_ns;
    double last_s;
    struct distribution call_time;
    struct rank_time spread[RANK_PLACES];
    bool has_spread;

    /* Set by find_stragglers: the evidence that ranks wait for each other here, weakest first. */
    enum { WAITS_NOT = -1, WAITS_UNKNOWN, WAITS_IN_AUTOGRAD, WAITS_IN_COLLECTIVE } waits;
};

/* What a profile knows of the recording that it was read from. */
struct profile_source {
    bool is_recording;
    struct buffer command;
    struct buffer origin;    /* the format that it was imported from, or empty */
    int64_t started_unix_ns; /* 0 if unknown */
    bool has_only_counts;    /* that file had no times: see NS_PER_COUNT */
    bool is_cut_short;
    bool has_all_ranks; /* none was left out by a selection */
    uint64_t damaged_bytes;
    uint64_t events;
    uint64_t thinned_events;
    uint64_t folded_processes;
    uint64_t missed_processes;
    bool is_step_range; /* it is narrowed to one step, or to a range that begins at `step` */
    int64_t step;
    bool lacks_calls; /* its events are gone, so only its section times are known */
};

struct profile_function {
    uint32_t symbol;
    enum role role;
    double self_s;
    double total_s;                        /* once for each stack, however often it recurs there */
    double self_by_state_s[THREAD_STATES]; /* if it was sampled */
    /* If its calls were counted. A file from pyinstrument gives -1. */
    uint64_t calls;
    uint64_t primitive_calls;
};

typedef ARRAY(struct profile_function) function_list; /* by role, then by falling self time */

/* What the stack samples and the counted calls say. */
struct profile_sampled {
    uint64_t period_ns; /* 0 if it was not sampled */
    bool is_native;
    bool is_borrowed; /* `stacks` and `notices` are a recording's, or another profile's */
    struct stacks stacks;
    struct sample_sums sums; /* `process` is the role, and `section` a node or NO_NODE */
    /* The same, less what other threads and workers did before the first step and after the last,
     * which cannot be why a step was slow. */
    struct sample_sums during_steps;
    struct sample_sums calls;
    struct buffer calls_wanted; /* as in CALLS_VARIABLE, or empty */
    /* In a run with no loop, how often one main thread was seen to enter each frame, up to 255. */
    ARRAY(uint8_t) entries;
    uint64_t skipped;
    struct buffer notices; /* on what could not be sampled; each ends in a newline */
    /* Set by profile_sum_functions. */
    uint64_t count;
    uint64_t torn;
    function_list functions;
    function_list called;
};

/* The length of the "A:B" in `calls_wanted`, which is 1 for the whole run; 0 if it is empty. */
static inline size_t calls_steps_length(const char *wanted) {
    const char *first = strchr(wanted, ':');
    const char *second = first ? strchr(first + 1, ':') : NULL;
    return second ? (size_t)(second - wanted) : 0;
}

/* What the main thread did before the first step of any loop, and after the last. */
struct profile_ends {
    bool are_known;
    uint64_t first_step_at;
    uint64_t last_step_at;
    struct sample_sums before; /* the keys have only their stacks and states */
    struct sample_sums after;
    struct sample_sums of_others; /* other threads and workers at those times, keyed as `sums` */
};

/* Its times are from the start of the run, and its frames are the profile's. */
struct process_memory {
    size_t process; /* an index */
    enum role role; /* ROLE_MAIN or ROLE_WORKER, which a launcher counts as */
    struct memory_record record;
    /* What its deques with a maxlen and its caches with a maxsize held, in the order of time. */
    ARRAY(struct buffer_reading {
        uint64_t time;
        double bytes;
        double full_bytes;
        bool is_cache; /* the largest of them */
    }) buffers;
};

struct profile {
    double wall_s;
    uint64_t lost_events;
    uint32_t ranks;            /* with several, counts and totals are means over them */
    ARRAY(uint32_t) rank_list; /* rising; empty if the job has no ranks */
    struct process_end end;    /* the job's as a whole */
    struct profile_source source;
    struct profile_sampled sampled;
    struct profile_gpu gpu;
    struct profile_ends ends;
    struct stall stall;
    struct balance balance;    /* of the whole run, if it has no loop */
    struct series_list series; /* the series in each process's usage totals */
    ARRAY(struct process_info) processes;
    ARRAY(struct process_memory) memory; /* of the processes that grew, ran out or were sampled */
    ARRAY(struct fact) facts; /* in the order noted, without those that ranks have in common */
    ARRAY(struct profile_node) nodes; /* parents come before their children */
    struct hash_index index;
    uint32_t chosen_loop;  /* of a recording: the one that step numbers refer to, or NO_NODE */
    struct profile *whole; /* for one step: the whole run's profile, which borrows the stacks */
};

struct profile *profile_create(void);

/* Adds the totals of a process with that role and rank. */
bool profile_add_snapshot(struct profile *profile, const struct snapshot *snapshot, enum role role,
                          int rank);

/* Sums the samples and the counted calls by function. */
bool profile_sum_functions(struct profile *profile);

static inline double sampled_seconds(const struct profile *profile, const struct sample_sum *sum) {
    return seconds_of((double)(int64_t)sum->ns) / profile->ranks;
}

/* Returns the mean over the ranks, rounded up so that what only one rank did does not vanish. */
static inline uint64_t count_per_rank(uint64_t count, uint32_t ranks) {
    return count / ranks + (count % ranks != 0);
}

/* Sets its count and times to their means over that many ranks. */
void loop_average_over(struct profile_loop *loop, uint32_t ranks);

/* Returns the mean items per step in one rank, or NaN unless nearly every step counted them. */
double loop_items_per_step(const struct profile_loop *loop);

/* The time that rates are taken over: the steps' own, or for steps that overlap, as those of a pool
 * of threads do, the time from the first to the last. Only a recording knows that. */
double loop_elapsed_s(const struct profile *profile, const struct profile_loop *loop);

void profile_finish(struct profile *profile);
void profile_free(struct profile *profile);

/* Finds or adds the child, which may move the nodes. Returns NO_NODE on allocation failure. */
uint32_t profile_child(struct profile *profile, uint32_t parent, const char *name, size_t length);

/* Returns NO_NODE if there is no such child. */
uint32_t profile_find_child(const struct profile *profile, uint32_t parent, const char *name,
                            size_t length);

/* Returns the node of a sample's section in that role's tree, or NO_NODE. */
uint32_t section_node(const struct profile *profile, const struct stacks *stacks, uint32_t section,
                      enum role role);

/* Returns the next node of the same tree in pre-order, or NO_NODE after the last. */
uint32_t profile_next(const struct profile *profile, uint32_t node);

/* Like profile_next, but goes on through the trees of all roles. Start it with ROLE_MAIN. */
uint32_t profile_next_section(const struct profile *profile, uint32_t node);

#define EACH_SECTION(node, profile)                                                                \
    for (uint32_t node = profile_next_section(profile, ROLE_MAIN); (node) != NO_NODE;              \
         (node) = profile_next_section(profile, node))

#define EACH_CHILD(child, profile, parent)                                                         \
    for (uint32_t child = (profile)->nodes.items[parent].first_child; (child) != NO_NODE;          \
         (child) = (profile)->nodes.items[child].next_sibling)

/* Appends the names below `ancestor`, down to `node`, joined by slashes and not yet escaped. */
void profile_add_path(struct buffer *out, const struct profile *profile, uint32_t ancestor,
                      uint32_t node);

/* Whether `node` is `ancestor` or lies beneath it. */
bool node_is_under(const struct profile *profile, uint32_t node, uint32_t ancestor);

static inline bool node_is_named(const struct profile_node *node, const char *name) {
    return node->name_length == strlen(name) && strcmp(node->name, name) == 0;
}

/* An implied node, such as "a" in add("a/b"), has no duration but the sum of its children. */
static inline bool node_is_implied(const struct profile_node *node) {
    return node->is_added && tally_is_empty(&node->tally);
}

bool profile_has_workers(const struct profile *profile);

/* Returns the total number of calls and counter values. */
uint64_t profile_activity(const struct profile *profile);

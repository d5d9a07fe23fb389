/* The recorder's state, which the files of this directory share.
 *
 * Ownership: the recorder owns it all. Threading: it has one thread.
 * Failure: whatever cannot be written ends the recording, through `segments.error`. Arenas are
 *   mapped from the job, and nothing in them is trusted.
 */
#pragma once

#include "base/ticks.h"
#include "collect/recorder/fold.h"
#include "collect/recorder/memory_state.h"
#include "collect/recorder/options.h"
#include "collect/recorder/sample_state.h"
#include "collect/recorder/segments.h"
#include "collect/recorder/windows.h"
#include "collect/signals/meter.h"
#include "format/gpu_codec.h"
#include "shm/arena_reader.h"

#define MISSING_STEPS "The steps and sections of some processes are missing: "
#define RECORDER_WAS_BEHIND "they came and went while the recorder was held up."

enum { JOB_ID = 1 };
enum { FROZEN_NS = 500 * NS_PER_MS }; /* longer than a busy machine keeps the recorder waiting */

struct watched_lane {
    arena_ref ref;
    uint64_t tail;
    uint64_t lost;
    uint64_t next_value;
    int64_t step;
    struct block_head head;       /* of the block in `events` */
    struct event_context context; /* after the last of those events */
    struct predictor predictor;
    struct buffer events;
    bool has_steps; /* among those events */
};

/* The two latest chunks of each replaceable kind. The older is kept as a backup against damage. */
struct latest_chunks {
    uint64_t sequences[CHUNK_KINDS][2];
    uint64_t bytes[CHUNK_KINDS];
};

struct gpu_process {
    ARRAY(struct gpu_work) held;
    id_map names;    /* frames, by the job's numbers for them */
    uint64_t origin; /* of the recording, on CLOCK_MONOTONIC */
    struct gpu_occupancy occupancy;
    uint64_t busy_until;
};

struct watched {
    uint32_t id;
    pid_t pid;
    pid_t parent_pid;
    unsigned long long started;
    int pid_descriptor; /* or -1 */
    bool has_ended;
    bool is_replaced; /* by another program, through exec */
    int launcher;     /* the kind of launcher that set `launch_rank` */
    int launch_rank;
    bool was_launched; /* its rank was not inherited from the laptime command */
    int restart_count;
    bool is_forked;
    bool has_totals; /* it has an arena that it has not sent to the recorder */
    bool is_idle;    /* it had not run at the latest reading, nor has it sent events since */
    uint64_t libraries_due;
    uint64_t stopped_since;      /* or 0 */
    uint64_t searched_at_cpu_ns; /* its CPU time when its children were last listed */
    bool is_left_over;           /* a daemon or worker whose job has ended */
    uint64_t attempt_key;        /* a hash of a main process's command and rank */
    struct process_record record;
    struct meter meter;
    struct sampled_process sampled;
    struct counted_process counted;
    struct gpu_process gpu;
    struct memory_watch memory;

    /* NULL until the process joins. One that does not use laptime never joins. */
    struct arena_header *arena;
    size_t arena_size;
    uint32_t epoch;
    bool has_left;    /* it left for a recording of its own, so its totals are final */
    bool is_observed; /* it has not joined, and its arena is mapped read-only */
    ARRAY(struct watched_lane) lanes;
    struct snapshot snapshot; /* only its paths */
    struct snapshot totals;   /* while they are being written */
    size_t paths_written;
    struct windows windows;
    uint32_t facts_written;
    bool has_machine_facts;

    bool has_changes;
    uint64_t totals_due;
    uint64_t record_due;
    uint64_t record_position;
    uint64_t lasting_bytes;
    struct latest_chunks latest;
};

typedef ARRAY(struct group_range) group_ranges;

struct attempts {
    uint32_t current;
    int restart_count;
    ARRAY(uint64_t) ended; /* attempt keys that mean a restart if they are seen again */
};

/* Times are seconds of the recording. */
struct stall_watch {
    uint64_t steps; /* of all loops and processes */
    uint64_t steps_seen;
    double moved_at;
    double step_s;
    double told_at; /* 0 while the steps go on */
};

struct recorder {
    const struct recorder_options *options;
    uint64_t start_ticks;
    uint64_t start_ns;
    struct tick_rate rate;

    struct segments segments;
    struct latest_chunks latest;
    struct buffer payload;
    size_t chunk_size;
    uint32_t window_count;
    uint64_t events_written;
    /* Detail that waits for the next chunk. */
    size_t pending_bytes;
    uint64_t pending_events;
    uint64_t pending_steps;
    struct buffer signals;
    uint64_t signals_end; /* of the latest sample in `signals` */
    bool is_behind;
    bool is_finishing;
    struct sampling sampling;
    struct counting calls;
    struct gpu_sums gpu_sums;

    ARRAY(struct watched *) processes; /* by rising id */
    uint32_t next_id;
    int exit_epoll; /* an epoll of their pid descriptors, or -1 */
    uint64_t missed_processes;
    struct attempts attempts;
    struct stall_watch stall;
    struct oom_watch oom;
    uint64_t copies_ns; /* spent on reading what workers have copied */
    bool outlives_command;
    bool was_stopped; /* since the latest reading of the meters */

    uint32_t sharers;    /* recorders that share the size limit */
    uint32_t counted_at; /* the segment at which they were counted */
    bool spare_copy;     /* thinning keeps a backup of each process's state */
    struct thinning thinning;
    uint64_t thin_at; /* bytes on disk */
    size_t next_rewrite;
    size_t rewrite_limit;
    uint64_t lasting_bytes;
    group_ranges slow_of_ended;
    struct group_range last_failure; /* of a process */
    struct fold fold;
    uint64_t foldable_bytes;
    ARRAY(uint32_t) unfoldable; /* ended processes that are not in the fold */
    struct fold_record folded;  /* as last written */
};

/* The state of the main loop. */
struct session {
    struct recorder *recorder;
    int control;
    ARRAY(int) connections; /* that have yet to send their message */
    ARRAY(struct pollfd) polled;
    uint32_t rounds;
    bool is_stopped;
    uint64_t command_ended_at; /* or 0 */
    bool has_messages;
    uint64_t measure_due;
    uint64_t measuring_paid_at; /* when its cost so far will be down to its share of the time */
    uint64_t search_due;        /* for children that do not use laptime */
    uint64_t write_due;
};

static inline uint64_t recorder_now(struct recorder *recorder) {
    return ticks_span_ns(&recorder->rate, recorder->start_ticks, ticks_now());
}

/* recorder.c: writes the warning for a write error, or an empty string if there was none. */
void describe_failure(const struct recorder *recorder, char text[FAILURE_SIZE]);

/* messages.c: handles every message that has arrived, without blocking. */
void serve_all(struct session *session);

/* drain.c: drains a process's rings. Returns how full the fullest one was, from 0 to 1, or 1 if it
 * ran out of time at `until`. */
double drain_process(struct recorder *recorder, struct watched *process, uint64_t until);
void write_detail(struct recorder *recorder);
void write_detail_chunk(struct recorder *recorder, enum chunk_kind kind,
                        const struct buffer *payload, uint64_t events, uint64_t steps);
/* Returns NULL unless the whole block lies within the arena. */
void *block_at(const struct watched *process, arena_ref ref, size_t size);
void learn_paths(struct watched *process);
const struct arena_lane *lane_of_thread(struct watched *process, uint32_t thread_id);

/* Returns the ring's capacity, or 0 if the lane has no valid ring. */
uint64_t find_ring(const struct watched *process, const struct arena_lane *lane,
                   struct arena_ring **ring);

/* Turns the job's ticks into the recording's time. */
struct job_clock {
    uint64_t origin;
    struct tick_rate rate;
};

struct job_clock clock_of(struct recorder *recorder, const struct watched *process);

static inline uint64_t job_time(const struct job_clock *clock, uint64_t ticks) {
    return ticks_to_ns(&clock->rate, MAX_OF(ticks, clock->origin) - clock->origin);
}

/* recall.c: a sample_sink's `recall`, whose context is the watched process. */
void recall_position(void *context, pid_t thread_id, uint64_t time, struct position *position);

/* If the epoch has changed, the rings belong to a later recorder. */
static inline bool has_joined(const struct watched *process) {
    return process->arena && !process->is_observed &&
           ACQUIRE(process->arena->epochs[VIEW_RECORDING]) == process->epoch;
}

/* sampling.c. target_of is NULL if the process is not to be sampled. */
void sampling_start(struct recorder *recorder);
void sample_if_due(struct recorder *recorder);
struct target *target_of(struct recorder *recorder, struct watched *process);
uint32_t section_frame(struct recorder *recorder, struct watched *process, uint32_t path);
void move_sampling(struct watched *from, struct watched *to);
void stop_sampling_process(struct watched *process);
void sampling_free(struct sampling *sampling);

/* sample_placement.c. The second gives up waiting, and is for a process that has ended. */
void place_sample(struct watched *process, const struct sample *sample, struct position position);
void place_held_samples(struct watched *process);

/* sample_store.c */
void keep_sample(struct recorder *recorder, const struct sample *sample);
void write_new_stacks(struct recorder *recorder);
void write_samples(struct recorder *recorder);
void write_sample_sums(struct recorder *recorder);

/* excerpts.c: a line of the user's is hot once its stacks have been noted for HOT_SAMPLES. */
void excerpts_start(struct recorder *recorder);
void note_hot_stack(struct recorder *recorder, const struct watched *process, uint32_t stack,
                    uint8_t samples);
void write_excerpts(struct recorder *recorder);
void excerpts_free(struct excerpts *excerpts);

/* facts.c: writes those that are new. */
void write_facts(struct recorder *recorder, struct watched *process);

/* memory.c. Call follow_memory after each reading of the process's meter. */
void follow_memory(struct recorder *recorder, struct watched *process);
void follow_oom_kills(struct recorder *recorder);
void write_memory(struct recorder *recorder, struct watched *process, bool is_final);

/* allocations.c: asks the job for samples of its allocations, and works out which of them stay. */
void accept_allocations(struct recorder *recorder, struct watched *process, int descriptor);
void start_allocation_samples(struct recorder *recorder, struct watched *process);
void stop_allocation_samples(struct watched *process);
void follow_allocations(struct recorder *recorder, struct watched *process);
void list_allocation_sites(struct watched *process);
void release_allocations(struct watched *process);

/* gpu_store.c */
void drain_gpu_work(struct recorder *recorder, struct watched *process);
void write_gpu_work(struct recorder *recorder, struct watched *process, bool is_all);
void write_gpu_sums(struct recorder *recorder);

/* calls.c */
void accept_calls(struct recorder *recorder, struct watched *process, int descriptor);
void retire_calls(struct recorder *recorder, struct watched *process);
void write_calls(struct recorder *recorder, bool is_final);

/* shared.c. *size is the minimum on entry, and the mapped size on return. Returns NULL on
 * failure. */
void *map_shared(int descriptor, int protection, size_t *size);
/* Opens descriptor `number` of that process. Returns -1 unless it is laptime's shared memory. */
int open_shared(pid_t pid, int number);
void observe_arena(struct watched *process);

/* checkpoint.c: the chunks that hold state. `process` is NULL for one about the whole run. */
void write_state(struct recorder *recorder, struct watched *process, enum chunk_kind kind,
                 bool lasting);
void write_record(struct recorder *recorder, struct watched *process, bool lasting);
void write_totals(struct recorder *recorder, struct watched *process, bool is_final);
void write_status(struct recorder *recorder, bool is_final);
void write_notice(struct recorder *recorder, const char *text); /* skips a repeat */
void write_checkpoint(struct recorder *recorder);

/* processes.c: tracks the job's processes. `wait_status` is -1 if unknown. */
struct watched *watch_process(struct recorder *recorder, pid_t pid, pid_t parent_pid);
struct watched *find_process(const struct recorder *recorder, pid_t pid);
struct watched *live_process(const struct recorder *recorder, uint32_t id);
void accept_agent(struct recorder *recorder, pid_t pid, const struct message *message,
                  int attached);
void accept_memory(struct recorder *recorder, pid_t pid, int file);
void note_earlier_children(struct recorder *recorder);
void accept_leave(struct recorder *recorder, pid_t pid);
void accept_arena(struct recorder *recorder, pid_t pid, const struct message *join, int arena);
void measure_processes(struct recorder *recorder, bool look_for_children);
bool check_ended(struct watched *process);
void check_exits(struct recorder *recorder);
void set_end(struct watched *process, int wait_status);
void retire_process(struct recorder *recorder, size_t index);

/* roles.c: which rank a process belongs to, and whether it is a main one. */
void note_launch_rank(struct watched *process, const struct message *message);
void follow_announced_rank(struct watched *process);
void assign_role(struct recorder *recorder, struct watched *process, bool is_joining);

/* attempts.c */
void attempts_note_main(struct recorder *recorder, struct watched *process);
void attempts_note_ended(struct recorder *recorder, const struct watched *process);

/* stops.c. `cpu_ns` is the process's CPU time in the meter's latest reading. */
void follow_stops(struct recorder *recorder, struct watched *process, uint64_t cpu_ns);
bool is_stopped(struct watched *process);

/* stalls.c: call it after each checkpoint. */
void watch_for_stall(struct recorder *recorder);

/* successors.c */
void note_leftovers(struct recorder *recorder, const struct watched *ended);
bool job_goes_on(struct recorder *recorder);

/* budget.c: enforces the size limit. keep_budget returns true while it has more to do. */
void budget_init(struct recorder *recorder);
void budget_note_ended(struct recorder *recorder, struct watched *process);
void write_windows(struct recorder *recorder, struct watched *process, bool lasting);
bool keep_budget(struct recorder *recorder);
void finish_and_compact(struct recorder *recorder);

/* The arena: one process's totals, laid out so that another process can map and read them.
 *
 * Under a `ulimit -f` of less than 1 MB it cannot be shared, and the report then says that the
 * totals are missing.
 *
 * Ownership: the probe writes it and frees nothing in it. It holds no pointers: an arena_ref is an
 *   offset from its start, and 0 stands for NULL.
 * Threading: only a lane's own thread writes the lane, its rows and its ring. A reader may see a
 *   row in which only some fields include the latest call.
 * Failure: readers must check every ref and count, since the job may have overwritten them.
 */
#pragma once

#include <stdint.h>

#include "base/collective.h"
#include "base/facts.h"
#include "base/gpu_kinds.h"
#include "base/histogram.h"
#include "base/sections.h"

#define ARENA_MAGIC 0x31414E4552414C4CULL

enum {
    LARGEST_ARENA = 256 << 20,
    SMALLEST_ARENA = 1000 << 10,
    FAILURE_SIZE = 512,
    GPU_NAME_LIMIT = 65536,
};

/* The totals are kept once per view, each counting from its own start, so that reset() cannot
 * touch a recording. */
enum view { VIEW_STATS, VIEW_RECORDING, VIEW_COUNT };

typedef uint32_t arena_ref;

/* A parent's id is smaller than its children's. A counter's parent is its loop, or the root. */
struct arena_path {
    uint32_t parent;
    arena_ref name;
    uint32_t name_length;
    uint32_t kind;
    _Atomic double dt_s;
    _Atomic int64_t first_step;
};

struct arena_octave {
    _Atomic uint64_t counts[OCTAVE_BUCKETS];
};

/* One of a loop's slowest steps, with its largest sections. `ns` is 0 while it is rewritten. */
struct arena_slow_step {
    _Atomic uint64_t ns;
    _Atomic int64_t number;
    _Atomic uint32_t part_count;
    _Atomic uint32_t part_paths[SLOW_STEP_PARTS];
    _Atomic uint64_t part_ns[SLOW_STEP_PARTS];
};

struct arena_link {
    arena_ref next;
    uint32_t path;
};

/* One path's totals in one lane. Times are nanoseconds. */
struct arena_row {
    struct arena_link link;
    /* These fields describe finished calls, leaving out recursive ones. */
    _Atomic uint64_t samples;
    _Atomic uint64_t sum;
    _Atomic uint64_t squares_low;
    _Atomic uint64_t squares_high;
    _Atomic uint64_t min;
    _Atomic uint64_t max;
    /* The histogram lags one sample behind, so that its update does not depend on the latest clock
     * read. This is the sample that it lacks. */
    _Atomic uint64_t newest;
    _Atomic uint64_t open; /* time in finished children of calls that are still open */
    _Atomic uint64_t last;
    _Atomic uint64_t last_at; /* in ticks; equals the loop's if it ran in the last step */
    _Atomic uint64_t stepped; /* time within the innermost loop's finished steps */
    _Atomic int64_t min_step;
    _Atomic int64_t max_step;
    _Atomic uint64_t folded; /* recursive calls */
    _Atomic int64_t extra;   /* time that is not in `sum`, from calls that were not counted */
    /* The fields up to `slow_steps` are used only by loops. */
    _Atomic uint64_t between;
    _Atomic uint64_t items;
    _Atomic uint64_t sized_steps; /* how many steps had their items counted */
    _Atomic uint64_t first_at;    /* when its first finished step began, in ticks; or 0 */
    _Atomic uint64_t slow_floor;  /* a step must be slower than this to be kept */
    _Atomic arena_ref slow_steps[SLOW_STEPS_KEPT];
    _Atomic arena_ref octaves[HISTOGRAM_OCTAVES];
};

struct arena_counter {
    struct arena_link link;
    _Atomic uint64_t count;
    _Atomic uint64_t last_at;
    _Atomic double sum;
    _Atomic double min;
    _Atomic double max;
    _Atomic double last;
};

enum { EVENT_KIND_BITS = 3, EVENT_PATH_BITS = 18, EVENT_NS_SHIFT = 21 };
#define EVENT_LONG_NS (UINT64_MAX >> EVENT_NS_SHIFT)

struct ring_event {
    uint64_t word; /* from the lowest bit: kind, path, ns */
    uint64_t ticks;
};

static inline uint32_t ring_event_kind(struct ring_event event) {
    return event.word & ((1 << EVENT_KIND_BITS) - 1);
}

static inline uint32_t ring_event_path(struct ring_event event) {
    return (event.word >> EVENT_KIND_BITS) & ((1 << EVENT_PATH_BITS) - 1);
}

/* Events from one thread to the recorder. `head` and `tail` count events, and only grow. */
struct arena_ring {
    _Atomic uint64_t head;
    _Atomic uint64_t lost;
    uint32_t capacity;                  /* a power of two */
    _Alignas(64) _Atomic uint64_t tail; /* the recorder's */
    _Alignas(64) struct ring_event events[];
};

struct gpu_place {
    uint32_t thread_id;
    uint32_t path;
    int64_t step;
};

/* Times are nanoseconds on CLOCK_MONOTONIC. The fields are as in format/gpu_work.h. */
struct gpu_record {
    struct gpu_place place;
    uint32_t kind;
    uint32_t flags;
    arena_ref name; /* ends in a NUL */
    uint32_t name_number;
    uint32_t device;
    uint32_t stream;
    uint32_t launcher;
    uint64_t launch;
    uint64_t host_ns;
    uint64_t start;
    uint64_t ns;
    uint64_t bytes;
};

struct gpu_ring {
    _Atomic uint64_t head;
    uint32_t capacity;
    _Alignas(64) _Atomic uint64_t tail; /* the recorder's */
    _Alignas(64) struct gpu_record records[];
};

/* Facts are only appended. */
struct arena_facts {
    _Atomic uint32_t count;
    struct fact items[MAX_FACTS];
};

/* Readers treat a lane's view as empty while its epoch differs from the header's. */
struct arena_lane_view {
    _Atomic uint32_t epoch;
    _Atomic arena_ref rows;
    _Atomic arena_ref counters;
};

/* One thread's totals. A new thread may take over the lane of one that has ended. */
struct arena_lane {
    arena_ref next;
    _Atomic uint32_t thread_id;
    _Atomic uint32_t threads_served;
    _Atomic uint32_t open_path;
    _Atomic uint64_t latest_begin; /* of any section, in ticks */
    _Atomic int64_t step;          /* the number of the thread's innermost open step */
    _Atomic bool is_open_ended;    /* that step is a found one, whose loop may be over by now */
    /* While the job cannot tell yet which loop or phase it is in, `open_path` and `step` are its
     * guess. This is when that began, in ticks, and otherwise 0. */
    _Atomic uint64_t guessed_since;
    _Atomic uint32_t slow_guess; /* the likelier path if the doubt lasts for seconds, or 0 */
    _Atomic arena_ref ring;      /* valid while the lane's VIEW_RECORDING is current */
    struct arena_lane_view views[VIEW_COUNT];
};

/* What a process says of the GPU that it mostly works on. All is 0 while unknown. */
struct arena_device {
    _Atomic uint64_t address; /* on the PCI bus: 1 + (domain << 16 | bus << 8 | slot) */
    _Atomic uint64_t allocated_bytes;
    _Atomic uint64_t reserved_bytes;
    _Atomic uint64_t retries;
};

struct arena_header {
    uint64_t magic;
    uint64_t address; /* where the job has mapped the arena */
    uint32_t pid;
    _Atomic uint32_t used;
    _Atomic arena_ref lanes;
    _Atomic uint32_t path_count;
    _Atomic uint32_t epochs[VIEW_COUNT];
    _Atomic int64_t step; /* the process's current step, or NO_STEP */
    _Atomic uint32_t tick_source;
    _Atomic int32_t rank_plus_one; /* 0 unless the job has announced its rank */
    _Atomic int32_t world_size;    /* 0 if unknown */
    _Atomic arena_ref gpu_ring;
    _Atomic uint32_t gpu_use;
    _Atomic uint64_t lost_gpu_work;
    _Atomic arena_ref facts;
    _Atomic uint64_t denormal_ns;
    struct arena_device device;
    struct collective
        collective; /* it is whole once the rank stands still, which is when it matters */
    _Atomic uint64_t recording_since; /* ticks */
    /* When the recorder ends, it writes any reason for failing to `failure`, then the recording's
     * epoch here. */
    _Atomic uint32_t closed_epoch;
    char failure[FAILURE_SIZE];
    _Atomic arena_ref paths[PATH_SLOTS];
};

static inline bool recording_is_closed(const struct arena_header *header) {
    return ACQUIRE(header->closed_epoch) == LOAD(header->epochs[VIEW_RECORDING]);
}

#include "shm/arena_reader.h"

#include <stdlib.h>

struct reader {
    const char *base;
    size_t size;
    size_t bytes_left; /* bounds the total work, even if corrupt lists share their tails */
    struct snapshot *snapshot;
    bool out_of_memory;
};

static const void *block_at(const struct reader *reader, arena_ref ref, size_t size) {
    bool valid = ref >= sizeof(struct arena_header) && ref % sizeof(uint64_t) == 0 &&
                 ref <= reader->size && size <= reader->size - ref;
    return valid ? reader->base + ref : NULL;
}

/* Like block_at, but charges the block to `bytes_left`. A sound arena has each block in one list
 * only, so it never uses that budget up. */
static const void *visit(struct reader *reader, arena_ref ref, size_t size) {
    const void *block = size <= reader->bytes_left ? block_at(reader, ref, size) : NULL;
    reader->bytes_left -= block ? size : 0;
    return reader->out_of_memory ? NULL : block;
}

static void *checked(struct reader *reader, void *allocated) {
    reader->out_of_memory |= !allocated;
    return allocated;
}

static void read_paths(struct reader *reader, const struct arena_header *header, uint32_t count) {
    for (size_t id = reader->snapshot->paths.count; id < count && id < PATH_SLOTS; id++) {
        const struct arena_path *shared = visit(reader, LOAD(header->paths[id]), sizeof *shared);
        if (!shared) {
            break;
        }
        struct snapshot_path path = {.parent = shared->parent,
                                     .kind = shared->kind,
                                     .name_length = shared->name_length,
                                     .dt_s = LOAD(shared->dt_s),
                                     .first_step = LOAD(shared->first_step)};
        const char *name = block_at(reader, shared->name, path.name_length);
        if (!name || !snapshot_add_path(reader->snapshot, path, name)) {
            break;
        }
    }
    reader->out_of_memory |= reader->snapshot->names.failed;
}

static void read_histogram(struct reader *reader, const struct arena_row *row,
                           struct tally *tally) {
    size_t in_use = 1;
    for (uint32_t index = 0; index < HISTOGRAM_OCTAVES; index++) {
        in_use += LOAD(row->octaves[index]) != 0;
    }
    bool added = ARRAY_RESERVE(tally->histogram.octaves, in_use);
    for (uint32_t index = 0; index < HISTOGRAM_OCTAVES; index++) {
        arena_ref ref = ACQUIRE(row->octaves[index]);
        const struct arena_octave *shared = ref ? visit(reader, ref, sizeof *shared) : NULL;
        if (!shared) {
            continue;
        }
        struct histogram_octave octave;
        octave.index = index;
        octave.total = 0;
        for (size_t i = 0; i < OCTAVE_BUCKETS; i++) {
            octave.total += octave.counts[i] = LOAD(shared->counts[i]);
        }
        added = added && (octave.total == 0 || histogram_add_octave(&tally->histogram, &octave));
    }
    if (tally->samples > 0) {
        added = added && histogram_add(&tally->histogram, histogram_bucket(LOAD(row->newest)), 1);
    }
    reader->out_of_memory |= !added;
}

static void read_slow_step(struct reader *reader, arena_ref ref, struct snapshot_row *row) {
    const struct arena_slow_step *kept = visit(reader, ref, sizeof *kept);
    uint64_t ns = kept ? ACQUIRE(kept->ns) : 0;
    struct slow_step *step = ns ? checked(reader, ARRAY_PUSH(row->slow_steps)) : NULL;
    if (!step) {
        return;
    }
    step->ns = ns;
    step->number = ACQUIRE(kept->number);
    uint32_t count = ACQUIRE(kept->part_count);
    for (uint32_t i = 0; i < count && i < SLOW_STEP_PARTS; i++) {
        struct slow_step_part part = {ACQUIRE(kept->part_paths[i]), ACQUIRE(kept->part_ns[i])};
        if (snapshot_is_timed_path(reader->snapshot, part.place)) {
            step->parts[step->part_count++] = part;
        }
    }
    if (LOAD(kept->ns) != ns) {
        row->slow_steps.count--; /* the job rewrote it while we were reading */
    }
}

static struct tally read_tally(const struct arena_row *row) {
    struct tally tally = {.samples = ACQUIRE(row->samples)};
    tally.folded = LOAD(row->folded);
    tally.sum = LOAD(row->sum);
    tally.squares = (uint128)LOAD(row->squares_high) << 64 | LOAD(row->squares_low);
    tally.min = LOAD(row->min);
    tally.max = LOAD(row->max);
    tally.min_step = LOAD(row->min_step);
    tally.max_step = LOAD(row->max_step);
    tally.extra = LOAD(row->extra);
    tally.open = LOAD(row->open);
    tally.last = LOAD(row->last);
    tally.last_at = LOAD(row->last_at);
    tally.stepped = LOAD(row->stepped);
    tally.between = LOAD(row->between);
    tally.items = LOAD(row->items);
    tally.sized_steps = LOAD(row->sized_steps);
    tally.first_at = LOAD(row->first_at);
    return tally;
}

static void read_rows(struct reader *reader, arena_ref ref, struct snapshot_lane *lane) {
    for (const struct arena_row *shared; (shared = visit(reader, ref, sizeof *shared));) {
        struct arena_link link = shared->link;
        struct tally tally = read_tally(shared);
        bool wanted =
            snapshot_is_timed_path(reader->snapshot, link.path) && !tally_is_empty(&tally);
        struct snapshot_row *row = wanted ? checked(reader, ARRAY_PUSH(lane->rows)) : NULL;
        if (row) {
            *row = (struct snapshot_row){.path = link.path, .tally = tally};
            read_histogram(reader, shared, &row->tally);
            for (size_t i = 0; i < SLOW_STEPS_KEPT; i++) {
                read_slow_step(reader, ACQUIRE(shared->slow_steps[i]), row);
            }
        }
        ref = link.next < ref ? link.next : 0;
    }
}

static void read_counters(struct reader *reader, arena_ref ref, struct snapshot_lane *lane) {
    const struct snapshot *snapshot = reader->snapshot;
    for (const struct arena_counter *shared; (shared = visit(reader, ref, sizeof *shared));) {
        struct arena_link link = shared->link;
        struct counter_tally tally = {.count = ACQUIRE(shared->count)};
        tally.last_at = LOAD(shared->last_at);
        tally.sum = LOAD(shared->sum);
        tally.min = LOAD(shared->min);
        tally.max = LOAD(shared->max);
        tally.last = LOAD(shared->last);
        bool wanted = tally.last_at != 0 && link.path < snapshot->paths.count &&
                      snapshot->paths.items[link.path].kind == PATH_COUNTER;
        struct snapshot_counter *counter =
            wanted ? checked(reader, ARRAY_PUSH(lane->counters)) : NULL;
        if (counter) {
            *counter = (struct snapshot_counter){link.path, tally};
        }
        ref = link.next < ref ? link.next : 0;
    }
}

static void read_lanes(struct reader *reader, const struct arena_header *header, enum view view) {
    uint32_t epoch = ACQUIRE(header->epochs[view]);
    arena_ref ref = ACQUIRE(header->lanes);
    for (const struct arena_lane *shared; (shared = visit(reader, ref, sizeof *shared));) {
        struct snapshot_lane *lane = checked(reader, ARRAY_PUSH(reader->snapshot->lanes));
        if (!lane) {
            return;
        }
        uint32_t open_path = LOAD(shared->open_path);
        lane->id = ref;
        lane->thread_id = LOAD(shared->thread_id);
        lane->threads_served = LOAD(shared->threads_served);
        lane->open_path =
            snapshot_is_timed_path(reader->snapshot, open_path) ? open_path : ROOT_PATH;
        if (ACQUIRE(shared->views[view].epoch) == epoch) {
            read_rows(reader, ACQUIRE(shared->views[view].rows), lane);
            read_counters(reader, ACQUIRE(shared->views[view].counters), lane);
        }
        arena_ref next = shared->next;
        ref = next < ref ? next : 0;
    }
}

static bool is_arena(const struct arena_header *header, size_t size) {
    return header && size >= sizeof *header && header->magic == ARENA_MAGIC;
}

bool snapshot_read_new_paths(struct snapshot *snapshot, const void *arena, size_t size) {
    const struct arena_header *header = arena;
    struct reader reader = {.base = arena, .size = size, .bytes_left = size, .snapshot = snapshot};
    if (!snapshot_add_root(snapshot)) {
        return false;
    }
    if (is_arena(header, size)) {
        read_paths(&reader, header, ACQUIRE(header->path_count));
    }
    return !reader.out_of_memory;
}

bool snapshot_read_arena(struct snapshot *snapshot, const void *arena, size_t size,
                         enum view view) {
    const struct arena_header *header = arena;
    struct reader reader = {.base = arena, .size = size, .bytes_left = size, .snapshot = snapshot};
    snapshot->step = NO_STEP;
    reader.out_of_memory = !snapshot_read_new_paths(snapshot, arena, size);
    if (is_arena(header, size)) {
        snapshot->pid = header->pid;
        snapshot->step = LOAD(header->step);
        read_lanes(&reader, header, view);
    }
    return !reader.out_of_memory;
}

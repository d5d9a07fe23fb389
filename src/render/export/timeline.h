/* Each thread's sections and sampled frames, as tracks of slices that nest. Sections that overlap,
 * as asyncio tasks' do, get further tracks. Times are ns since the run's first recorder started.
 *
 * Counted calls have no place in time, so timelines prefer samples. Nor have the durations from
 * add(), which a Chrome trace shows as counters. A sample lies within one sampling period of its
 * true time.
 *
 * Ownership: release it with timeline_free. Threading: one thread per export.
 * Failure: it is marked in the export.
 */
#pragma once

#include "render/export/export.h"
#include "render/export/spool.h"

enum { SAMPLE_LANE = 0, MAX_LANES = 200, STREAM_LANE, OPERATOR_LANE, LAUNCH_LANE };

/* A stream's track has its device and its number in place of a thread's id. */
enum { STREAM_BITS = 16 };

struct track {
    struct read_sample owner; /* its stream, process and thread */
    uint32_t lane;            /* SAMPLE_LANE, or which of the thread's tracks of sections */
    struct spool slices;      /* in the order in which they end */
    uint64_t end;
    /* Sections: the slices that have no parent yet. Samples: the frames that are open. */
    ARRAY(struct pending_slice {
        uint64_t start;
        uint64_t end;
        uint64_t count;
        uint32_t key; /* the parent's path, or the frame */
    }) pending;
    struct buffer held; /* for the writer */
};

struct timeline {
    struct export *export;
    ARRAY(struct track) tracks;
    struct hash_index index;
    struct spool_file spool;
    uint64_t dropped;
    uint64_t start; /* from the start of the first slice to the end of the last */
    uint64_t end;
    const struct track *begun; /* for the writer */
    /* Whether to keep what lies in that time. NULL keeps all. */
    bool (*wants)(const struct timeline *timeline, uint64_t start, uint64_t end);
    /* Receives counters and added durations, which have a time and a value but no span. May be
     * NULL. */
    void (*point)(struct timeline *timeline, const struct track *track, const struct buffer *name,
                  uint64_t time, double value);
    /* Receives each kernel or copy, with its times on that track. A wait, a timed step or a pause
     * has no track. May be NULL. */
    void (*gpu_work)(struct timeline *timeline, const struct track *track,
                     const struct read_sample *owner, const struct gpu_work *work, uint64_t start,
                     uint64_t end);
    uint64_t gpu_records; /* these two are for the writer */
    uint64_t correlation;
};

static inline bool timeline_wants(const struct timeline *timeline, uint64_t start, uint64_t end) {
    return !timeline->wants || timeline->wants(timeline, start, end);
}

/* Finds or adds a track, which may move the others. Returns NULL on allocation failure. */
struct track *track_of(struct timeline *timeline, const struct read_sample *owner, uint32_t lane);

void timeline_read(struct timeline *timeline);

/* timeline_read is split over timeline_sections.c and timeline_gpu.c, which share these. */
void timeline_read_sections(struct timeline *timeline);
void timeline_read_gpu(struct timeline *timeline);
void track_push(struct timeline *timeline, struct track *track, struct slice slice);
uint64_t stream_offset(const struct recording *recording, const struct stream *stream);

/* Calls `visit` as each slice opens and as it closes, in order of time. Empties the track. */
typedef void edge_visitor(struct timeline *timeline, const struct track *track,
                          const struct slice *slice, bool opens);
void track_replay(struct timeline *timeline, struct track *track, edge_visitor *visit);

/* Appends the thread's name, and the kind of track if the thread has several. Not yet escaped. */
void add_track_name(struct buffer *out, const struct timeline *timeline, const struct track *track);

void timeline_free(struct timeline *timeline);

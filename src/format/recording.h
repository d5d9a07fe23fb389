/* An open recording: each recorder's segments, and the latest state of each process in them.
 *
 * Ownership: release it with recording_close, also after a failure. It keeps its files open, so it
 *   stays the same while the run goes on, until recording_update. Threading: one thread at a time.
 * Failure: false, with the cause in `error`. Damage is no failure: it is skipped and counted.
 */
#pragma once

#include "base/snapshot.h"
#include "format/files.h"
#include "format/records.h"
#include "format/sample_codec.h"

/* Where a chunk lies in its stream. All zero is also the start of the stream. */
struct chunk_place {
    uint64_t sequence; /* 0 if there is no such chunk */
    size_t segment;
    uint64_t offset;
};

struct time_span {
    uint64_t from;
    uint64_t to;
};

struct recorded_process {
    uint32_t id;
    struct process_record record;
    uint64_t record_sequence;
    struct snapshot snapshot;
    struct buffer facts; /* the payloads of its chunks of them, joined */
    struct chunk_place totals;
    struct chunk_place windows;
    struct chunk_place memory;
    struct chunk_place snapshot_end; /* the snapshot lacks the events from here on */
    bool has_final_totals;
    bool is_launcher; /* it timed nothing, and started a main process */
    bool is_selected;
    uint64_t gpu_devices;   /* a bit for each that the reducer saw it use */
    uint64_t last_event_at; /* the end of the latest that sample_weights.c has read, or 0 */
    int reduced_as;         /* its role and selection when a live view last read it, or 0 */
    struct time_span span;  /* of the selected step */
    ARRAY(struct lane_reading) lanes; /* during a reading of events */
};

/* The times and steps that one chunk of events covers. */
struct event_range {
    uint64_t sequence;
    struct time_span ends;
    int64_t lowest_step;
    int64_t highest_step;
    bool has_gap;
};

/* Identifies a block of events whose predecessor in its lane is missing. */
struct block_gap {
    uint64_t sequence;
    uint32_t process;
    uint32_t lane;
    uint64_t block;
};

/* What one recorder wrote. */
struct stream {
    const struct stream_files *files;
    struct chunk_place fresh; /* where the chunks of the latest opening or update begin */
    struct chunk_place end;   /* where the next chunk will be */
    bool is_cut;
    struct run_record run;
    series_map series;
    struct status_record status;
    uint64_t events;
    ARRAY(struct recorded_process) processes; /* by rising id; the job's own is 1 */
    struct fold_record fold;
    struct snapshot folded;
    struct stack_ids stack_ids;
    struct chunk_place sample_sums;
    struct chunk_place calls;
    struct chunk_place gpu_sums;
    uint64_t latest[CHUNK_KINDS]; /* the sequence number of the last chunk of each kind, or 0 */
    /* An index of the chunks of events, in the order of their sequence numbers. */
    bool is_indexed;
    ARRAY(struct event_range) event_ranges;
    ARRAY(struct block_gap) block_gaps;
};

struct recording {
    struct run_files files;
    ARRAY(struct stream) streams;
    struct series_list series; /* of all streams */
    struct stacks stacks;      /* of all streams */
    struct source_lines source_lines;
    struct buffer notices;   /* each ends in a newline */
    int64_t started_unix_ns; /* the earliest of the streams; 0 if unknown */
    uint64_t damaged_bytes;
    bool out_of_memory;
    bool indexes_events; /* index each stream on its next full pass, so later ones can skip */
    struct buffer error;
    /* May be set before opening. `fraction` is of one pass over the files. */
    void (*show_progress)(double fraction);
    uint64_t bytes_scanned;
};

/* `path` is a run's directory, or one segment. */
bool recording_open(struct recording *recording, const char *path);
void recording_close(struct recording *recording);

/* Takes in the chunks that were appended since the recording was opened or last updated. Returns
 * false if the run has changed in another way, as by thinning; close it and open it again then. */
bool recording_update(struct recording *recording, const char *path);

/* Iterates over a stream's valid chunks, each once and in order. Set the first five fields, and
 * release it with walk_end. */
struct chunk_walk {
    struct recording *recording;
    struct stream *stream;
    struct chunk_place next;
    enum { WALK_AGAIN, WALK_FIRST, WALK_AHEAD } purpose; /* only the first walk counts damage */
    uint32_t wanted; /* a bit for each kind of chunk; the others may come without their bytes */
    struct chunk chunk;
    struct chunk_place place;
    struct scanner scanner;
    bool is_scanning;
};

/* Sets `chunk` and `place`, or returns false at the end of the stream. */
bool walk_next(struct chunk_walk *walk);
void walk_end(struct chunk_walk *walk);

/* Returns false if there is no such chunk, or if it is damaged. */
bool stream_read_payload(const struct stream *stream, struct chunk_place place,
                         struct buffer *payload);

/* NULL if the stream has no such process. */
struct recorded_process *stream_process(const struct stream *stream, uint32_t id);

/* Loops over the processes of every stream. A `break` only moves on to the next stream. */
#define EACH_PROCESS(stream, process, recording)                                                   \
    ARRAY_EACH (stream, (recording)->streams)                                                      \
        ARRAY_EACH (process, (stream)->processes)

static inline bool stream_is_running(const struct stream *stream) {
    return stream->files->is_locked && !stream->status.is_final;
}

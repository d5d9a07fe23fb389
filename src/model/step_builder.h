/* The one place where events become steps. It reads a stream once, and hands on a row as each step
 * ends. Steps may overlap, as those of asyncio tasks do.
 *
 * Ownership: a row lasts only for the visitor's call. Threading: one thread per recording.
 * Failure: a failed allocation sets the recording's `out_of_memory`.
 */
#pragma once

#include "model/selection.h"
#include "model/step_row.h"

/* The steps of one loop in one process. */
struct step_request {
    const struct recorded_process *process;
    uint32_t loop; /* a path */
    /* With no columns, rows have only their times, and those of steps that are unfinished or have
     * lost events are visited too. A row then starts with its earliest event, even if the step was
     * paused after that. */
    const struct columns *columns;
    const uint32_t *column_of_path; /* 0 for a path with none */
    /* A section's cell holds the time of its children too. The visitor may fill in the series. */
    void (*visit)(void *context, struct step_row *row);
    void *context;
    /* Optional. It gets each call of a section that has a column, before the row of its step. */
    void (*visit_call)(void *context, int64_t step, uint32_t column, uint64_t end, double seconds);
};

/* Reads only the steps in the range, or all with NULL. Give a range only with no columns. */
void build_steps(struct recording *recording, struct stream *stream,
                 const struct selection *selection, const struct step_request *requests,
                 size_t count, const struct step_range *range);

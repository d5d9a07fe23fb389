/* What the Python extension needs beyond laptime.h. It is one table behind one symbol, so that the
 * library exports nothing else that is private. It may change in any release.
 *
 * Ownership, threading and failure: as in the header of each function with the same name.
 */
#pragma once

#include "job/api/live_profile.h"
#include "job/api/record.h"
#include "job/api/reports.h"
#include "job/autoloop/environments.h"
#include "job/autoloop/feeds.h"
#include "job/autoloop/found.h"
#include "job/autoloop/held_collections.h"
#include "job/autoloop/launches.h"
#include "job/autoloop/step_function.h"
#include "job/autoloop/validation.h"
#include "job/gpu/external_trace.h"
#include "job/gpu/gpu.h"
#include "job/gpu/waits.h"
#include "job/parallel/mpi.h"
#include "job/parallel/openmp.h"
#include "job/probe/collectives.h"
#include "job/probe/facts.h"
#include "job/probe/loops.h"
#include "job/probe/process.h"
#include "job/probe/sections.h"
#include "job/probe/tasks.h"
#include "job/probe/thread.h"
#include "job/probe/values.h"

#define BINDING_FUNCTIONS(X)                                                                       \
    X(name_intern)                                                                                 \
    X(section_begin)                                                                               \
    X(section_end)                                                                                 \
    X(section_abandon)                                                                             \
    X(step_block_begin)                                                                            \
    X(step_block_abandon)                                                                          \
    X(step_block_end)                                                                              \
    X(pass_ask)                                                                                    \
    X(pass_got)                                                                                    \
    X(pass_missed)                                                                                 \
    X(pass_hold)                                                                                   \
    X(pass_close)                                                                                  \
    X(pass_find_open)                                                                              \
    X(inside_a_step)                                                                               \
    X(steps_open)                                                                                  \
    X(call_resume)                                                                                 \
    X(call_pause)                                                                                  \
    X(call_finish)                                                                                 \
    X(duration_add)                                                                                \
    X(durations_add)                                                                               \
    X(counter_add)                                                                                 \
    X(items_add)                                                                                   \
    X(facts_are_wanted)                                                                            \
    X(facts_join)                                                                                  \
    X(fact_note)                                                                                   \
    X(denormals_check)                                                                             \
    X(collection_hold_begin)                                                                       \
    X(collection_hold_end)                                                                         \
    X(feed_open)                                                                                   \
    X(feed_prepare)                                                                                \
    X(feed_ask)                                                                                    \
    X(feed_confirm)                                                                                \
    X(feed_missed)                                                                                 \
    X(feed_close)                                                                                  \
    X(feeds_group_batches)                                                                         \
    X(feeds_finish_step)                                                                           \
    X(found_begin)                                                                                 \
    X(found_begin_forward)                                                                         \
    X(found_begin_collection)                                                                      \
    X(found_begin_batch)                                                                           \
    X(found_end_batch)                                                                             \
    X(found_is_deferred)                                                                           \
    X(validation_needs_graph)                                                                      \
    X(validation_has_backward)                                                                     \
    X(found_end)                                                                                   \
    X(found_end_steps)                                                                             \
    X(found_update)                                                                                \
    X(found_hidden_update)                                                                         \
    X(found_advance)                                                                               \
    X(found_note_optimizer)                                                                        \
    X(environment_begin)                                                                           \
    X(environment_end)                                                                             \
    X(launch_begin)                                                                                \
    X(launch_awaited)                                                                              \
    X(step_function_enter)                                                                         \
    X(step_function_leave)                                                                         \
    X(process_announce_rank)                                                                       \
    X(collective_begin)                                                                            \
    X(collective_end)                                                                              \
    X(openmp_follow)                                                                               \
    X(mpi_follow)                                                                                  \
    X(gpu_follow_environment)                                                                      \
    X(gpu_follow_waits)                                                                            \
    X(gpu_note_memory)                                                                             \
    X(gpu_note_cuda_starts)                                                                        \
    X(gpu_release_cupti)                                                                           \
    X(external_trace_begin)                                                                        \
    X(external_trace_end)                                                                          \
    X(external_trace_add)                                                                          \
    X(external_trace_now)                                                                          \
    X(external_trace_exclude)                                                                      \
    X(task_create)                                                                                 \
    X(task_retire)                                                                                 \
    X(task_switch)                                                                                 \
    X(task_switch_by_context)                                                                      \
    X(threads_set_task_follower)                                                                   \
    X(recording_start)                                                                             \
    X(recording_stop)                                                                              \
    X(live_profile)                                                                                \
    X(exit_report_take_over)                                                                       \
    X(worth_reporting_at_exit)                                                                     \
    X(ticks_reference_ns)                                                                          \
    X(process_advance_test_clock)

struct binding {
#define BINDING_FIELD(function) __typeof__(function) *function;
    BINDING_FUNCTIONS(BINDING_FIELD)
};

/* NULL unless `version` is the library's own LAP_VERSION. */
LAP_EXPORT_ const struct binding *lap_private_binding(const char *version);

#include "job/api/live_profile.h"

#include <unistd.h>

#include "base/platform.h"
#include "job/gpu/gpu.h"
#include "job/probe/arena.h"
#include "job/probe/controls.h"
#include "job/probe/process.h"
#include "job/probe/thread.h"
#include "shm/arena_reader.h"

static bool add_this_process(struct profile *profile, const struct snapshot *snapshot) {
    struct process_info *process = ARRAY_PUSH(profile->processes);
    if (!process) {
        return false;
    }
    read_host_name(process->host, sizeof process->host);
    process->pid = (uint32_t)getpid();
    process->rank = process_rank();
    process->end.step = snapshot->step;
    ARRAY_EACH (lane, snapshot->lanes) {
        if (lane->thread_id == snapshot->pid && process->end.path.length == 0) {
            snapshot_add_names(&process->end.path, snapshot, lane->open_path);
        }
    }
    return process_end_copy(&profile->end, &process->end) &&
           profile_add_snapshot(profile, snapshot, ROLE_MAIN, NO_RANK);
}

static void set_spans(struct profile *profile) {
    struct tick_rate rate = {0};
    ARRAY_EACH (node, profile->nodes) {
        const struct tally *steps = node->loop ? &node->loop->steps : NULL;
        if (steps && steps->first_at) {
            uint64_t ns = ticks_span_ns(&rate, steps->first_at, steps->last_at);
            node->loop->span_s = seconds_of((double)ns);
        }
    }
}

struct profile *live_profile(void) {
    if (thread_if_joined()) {
        /* Entering also ends any step that another thread has asked this one to end. */
        finder_release_kept(thread_enter());
    }
    probe_lock();
    struct shared_memory arena = arena_memory;
    uint64_t wall_ns = ticks_reference_ns() - LOAD(controls.views[VIEW_STATS].since_ns);
    probe_unlock();

    struct snapshot snapshot = {0};
    struct profile *profile = profile_create();
    if (profile && snapshot_read_arena(&snapshot, arena.base, arena.size, VIEW_STATS) &&
        add_this_process(profile, &snapshot)) {
        profile->wall_s = seconds_of((double)wall_ns);
        profile->gpu.is_unmeasured = gpu_is_unmeasured();
        set_spans(profile);
        profile_finish(profile);
    } else {
        profile_free(profile);
        profile = NULL;
    }
    snapshot_free(&snapshot);
    return profile;
}

#include "collect/sampler/loop_exit.h"

#include "base/ticks.h"
#include "collect/sampler/bytecode.h"

enum { JUDGED_EVERY_NS = NS_PER_S, MAX_UNITS = 1 << 18 };

static bool may_be_in_loop(const struct code_reading *reading, struct outer_frame frame) {
    const struct code *code = find_code(reading->cache, frame.code);
    bool fits =
        code && frame.next_unit > 0 && frame.next_unit <= code->units && code->units < MAX_UNITS;
    uint8_t *bytes = fits ? malloc(2 * code->units) : NULL;
    struct reader reader = reading->bulk_reader;
    bool may_be = !bytes ||
                  !reader.read(reader.context, code->instructions, bytes, 2 * code->units) ||
                  may_repeat(bytes, (uint32_t)frame.next_unit - 1, (uint32_t)code->units,
                             reading->python->layout.frames.minor_version);
    free(bytes);
    return may_be;
}

static bool judge(const struct loop_exit *exit, const struct code_reading *reading) {
    for (uint32_t depth = 0; depth < exit->in_loop.count; depth++) {
        if (may_be_in_loop(reading, exit->in_loop.frames[depth])) {
            return depth >= exit->latest.count ||
                   exit->latest.frames[depth].code != exit->in_loop.frames[depth].code ||
                   !may_be_in_loop(reading, exit->latest.frames[depth]);
        }
    }
    return false;
}

bool has_left_loop(struct loop_exit *exit, const struct code_reading *reading,
                   const struct raw_stack *stack, const struct position *position) {
    if (position->lane_step != exit->step || exit->judged_at == 0) {
        exit->in_loop = exit->latest;
        exit->in_loop.count = exit->step >= 0 ? exit->in_loop.count : 0;
        exit->step = position->lane_step;
        exit->judged_at = reading->now;
        exit->has_left = false;
    }
    exit->latest.count = stack->end == WALK_WHOLE ? MIN_OF(stack->count, OUTER_FRAMES) : 0;
    for (uint32_t depth = 0; depth < exit->latest.count; depth++) {
        const struct raw_frame *frame = &stack->frames[stack->count - 1 - depth];
        exit->latest.frames[depth] =
            (struct outer_frame){frame->code, next_unit_of(&reading->python->layout, frame)};
    }
    if (exit->step >= 0 && exit->latest.count > 0 &&
        reading->now >= exit->judged_at + JUDGED_EVERY_NS) {
        exit->judged_at = reading->now;
        exit->has_left = judge(exit, reading);
    }
    return exit->has_left;
}

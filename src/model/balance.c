#include "model/balance.h"

#include "base/statistics.h"
#include "model/loop_table.h"
#include "model/matched_calls.h"
#include "model/ranks.h"
#include "model/stall_reading.h"
#include "model/step_builder.h"
#include "model/table_reading.h"
#include "model/timed_calls.h"

/* A longer run is replayed at an even spread of its steps, and a larger one in some of its ranks.
 */
enum { MAX_REPLAYED_STEPS = 8191, MAX_REPLAYED_EVENTS = 20000000, MIN_REPLAYED_RANKS = 16 };
enum { MAX_REPLAYED_LOOPS = 4, MAX_MATCHED_CALLS = 1024 /* in a step */ };

/* Calls are matched by the clock in runs of consecutive steps, since ranks may be steps apart. */
enum { MAX_TIMED_EVENTS = 2000000, TIMED_STEPS_IN_A_ROW = 16 };

/* A delay stays with the same ranks if their totals show this much of it. */
static const double STEADY = 0.7;
/* Waits of this many times what the steps' totals explain come from within the steps. */
static const double IN_TURN = 2;
static const double MOST_WAITS = 0.8;

/* One rank may send where another receives, so these count as one call. */
static bool is_point_to_point(const struct profile_node *node) {
    static const char *const parts[] = {"end",   "ecv",  "Wait", "Test", "robe",
                                        "Start", "Win_", "Put",  "Get"};
    bool is_one = false;
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        is_one |= strstr(node->name, parts[i]) != NULL;
    }
    return is_one;
}

/* Each rank's time in such calls, at or beneath the node. Returns false if there are none. */
static bool sum_calls(const struct profile *profile, uint32_t top, double *seconds) {
    bool has_any = false;
    EACH_SECTION (node, profile) {
        const struct profile_node *own = &profile->nodes.items[node];
        bool is_under = top == NO_NODE ? own->root == ROLE_MAIN : node_is_under(profile, node, top);
        if (own->by_rank && is_under && is_communication(own)) {
            has_any = true;
            for (size_t i = 0; i < profile->ranks; i++) {
                seconds[i] += own_seconds_in_rank(profile, node, i);
            }
        }
    }
    return has_any;
}

static struct balance balance_of_totals(const struct profile *profile, uint32_t loop,
                                        const double *calls_s) {
    const struct rank_totals *totals = profile->nodes.items[loop].by_rank;
    double run_s = profile->wall_s;
    EACH_SECTION (node, profile) {
        const struct profile_node *own = &profile->nodes.items[node];
        run_s -=
            own->root == ROLE_MAIN && is_mpi_set_up(own) ? seconds_of((double)own->total_ns) : 0;
    }
    struct balance balance = {.is_known = true, .rank = NO_RANK};
    double ranks = 0;
    for (size_t i = 0; i < profile->ranks; i++) {
        double own_s = loop ? totals[i].seconds : run_s;
        if (!loop || totals[i].calls > 0) {
            balance.runtime_s = fmax(balance.runtime_s, own_s);
            balance.most_useful_s = fmax(balance.most_useful_s, own_s - calls_s[i]);
            balance.useful_s += fmax(own_s - calls_s[i], 0);
            ranks++;
        }
    }
    balance.useful_s /= ranks;
    balance.is_known = ranks > 1 && balance.most_useful_s > 0;
    return balance;
}

/* One step's time in one section, over the ranks. */
struct spread {
    float least;
    float most;
    float sum;
};

/* Two more columns follow the table's sections. */
enum { GAP, POINT_TO_POINT, EXTRA_COLUMNS };

struct replay {
    const struct profile *profile;
    struct step_table *table; /* only for its columns */
    size_t width;
    enum column_use {
        WORKS,
        COLLECTIVE,
        PART_OF_POINT_TO_POINT
    } uses[MAX_SECTIONS + EXTRA_COLUMNS];
    int64_t first;
    int64_t stride;
    size_t slots;
    struct spread *spreads;
    struct call_list *least_calls;     /* for each slot */
    struct call_list calls;            /* of the step that is being read */
    struct matched_phases *all_phases; /* for each slot; NULL without sends or receives */
    struct phase_list phases;          /* of the step that is being read */
    struct timed_calls timed;
    uint64_t timed_stride; /* in runs of steps */
    double origin_s;       /* of the stream that is being read */
    bool has_other_hosts;
    double first_call_at;
    double last_call_ended_at;
    uint32_t last_column;
    int64_t calls_step;
    uint32_t *ranks; /* how many have each slot's step */
    uint32_t ranks_replayed;
    bool has_steps;
};

/* Returns SIZE_MAX for a step that is not replayed. */
static size_t slot_of(const struct replay *replay, int64_t step) {
    uint64_t offset = (uint64_t)step - (uint64_t)replay->first;
    uint64_t slot = offset / (uint64_t)replay->stride;
    return offset % (uint64_t)replay->stride == 0 && slot < replay->slots ? slot : SIZE_MAX;
}

static void add_phase(struct replay *replay, uint32_t column, double start, double end) {
    struct phase_list *own = &replay->phases;
    bool is_first = own->phases.count == 0;
    float seconds = is_first ? 0 : (float)fmax(start - replay->last_call_ended_at, 0);
    uint32_t last = replay->table->columns.list.items[replay->last_column].node;
    bool continues =
        !is_first && (column == replay->last_column ||
                      starts_with(replay->profile->nodes.items[last].name, MPI_PREFIX "I"));
    own->is_unmatched |=
        own->phases.count == MAX_MATCHED_CALLS ||
        !ARRAY_APPEND(own->phases, (struct phase){.sum = seconds, .continues = continues});
    replay->first_call_at = is_first ? start : replay->first_call_at;
    replay->last_call_ended_at = end;
    replay->last_column = column;
}

static void add_call(void *context, int64_t step, uint32_t column, uint64_t end, double seconds) {
    struct replay *replay = context;
    struct call_list *own = &replay->calls;
    if (replay->uses[column] == WORKS) {
        return;
    }
    if (step != replay->calls_step) {
        replay->calls_step = step;
        own->calls.count = own->is_unmatched = 0;
        replay->phases.phases.count = replay->phases.is_unmatched = 0;
    }
    if (((uint64_t)step - (uint64_t)replay->first) / TIMED_STEPS_IN_A_ROW % replay->timed_stride ==
        0) {
        double end_s = replay->origin_s + seconds_of((double)end);
        timed_calls_add(&replay->timed, end_s - seconds, end_s);
    }
    if (replay->all_phases) {
        add_phase(replay, column, seconds_of((double)end) - seconds, seconds_of((double)end));
    }
    if (replay->uses[column] != COLLECTIVE) {
        return;
    }
    if (own->calls.count < MAX_MATCHED_CALLS) {
        own->is_unmatched |=
            !ARRAY_APPEND(own->calls, (struct collective_call){column, (float)seconds});
    } else {
        own->is_unmatched = true;
    }
}

static void add_step(void *context, struct step_row *step) {
    struct replay *replay = context;
    const struct columns *columns = &replay->table->columns;
    size_t slot = slot_of(replay, step->number);
    bool has_calls = replay->calls_step == step->number;
    replay->calls_step = NO_STEP;
    if (slot == SIZE_MAX) {
        return;
    }
    double own[MAX_SECTIONS + EXTRA_COLUMNS];
    double *extra = own + columns->sections;
    extra[GAP] = slot > 0 ? step->gap_s : 0;
    extra[POINT_TO_POINT] = 0;
    for (size_t column = 0; column < columns->sections; column++) {
        own[column] = step->cells[column];
        own[columns->list.items[column].parent] -= column > 0 ? step->cells[column] : 0;
    }
    struct spread *spreads = replay->spreads + slot * replay->width;
    bool is_first = replay->ranks[slot]++ == 0;
    match_calls(&replay->least_calls[slot], has_calls ? &replay->calls : &(struct call_list){0},
                is_first);
    if (replay->all_phases) {
        /* What follows a step's last call runs on into the next step's first. */
        if (has_calls && replay->phases.phases.count > 0) {
            double between_calls_s = replay->last_call_ended_at - replay->first_call_at;
            replay->phases.phases.items[0].sum = (float)fmax(step->seconds - between_calls_s, 0);
        }
        match_phases(&replay->all_phases[slot],
                     has_calls ? &replay->phases : &(struct phase_list){0}, is_first);
    }
    for (size_t column = 0; column < replay->width; column++) {
        extra[POINT_TO_POINT] += replay->uses[column] == PART_OF_POINT_TO_POINT ? own[column] : 0;
        float seconds = (float)own[column];
        struct spread *spread = &spreads[column];
        *spread = (struct spread){is_first || seconds < spread->least ? seconds : spread->least,
                                  MAX_OF(spread->most, seconds), spread->sum + seconds};
    }
    replay->has_steps = true;
}

/* Returns the index of the first process on that host. */
static uint32_t host_index(const struct profile *profile, const char *host) {
    uint32_t index = 0;
    while (index < profile->processes.count &&
           strcmp(profile->processes.items[index].host, host) != 0) {
        index++;
    }
    return index;
}

static void replay_process(struct replay *replay, struct recording *recording,
                           const struct selection *selection, struct table_source source) {
    source.path = path_of_loop(replay->profile, &source.process->snapshot,
                               replay->table->columns.list.items[0].node);
    uint32_t *columns = source.path ? section_columns(replay->profile, &source) : NULL;
    if (columns) {
        struct step_request request = {source.process, source.path, &replay->table->columns,
                                       columns,        add_step,    replay,
                                       add_call};
        uint32_t host = host_index(replay->profile, source.process->record.info.host);
        replay->has_other_hosts |= replay->ranks_replayed > 0 && host != replay->timed.host;
        timed_calls_begin_rank(&replay->timed, host);
        replay->origin_s = run_time(recording, source.stream, 0);
        replay->has_steps = false;
        build_steps(recording, source.stream, selection, &request, 1, NULL);
        replay->ranks_replayed += replay->has_steps;
    }
    free(columns);
}

/* The rank that waits least is always among them, since it sets what moving the data takes. */
static void replay_ranks(struct replay *replay, struct recording *recording,
                         const struct selection *selection, const double *calls_s) {
    const struct profile *profile = replay->profile;
    size_t least = 0;
    for (size_t i = 0; i < profile->ranks; i++) {
        least = calls_s[i] < calls_s[least] && calls_s[i] > 0 ? i : least;
    }
    uint64_t every =
        MIN_OF(profile->source.events / MAX_REPLAYED_EVENTS, profile->ranks / MIN_REPLAYED_RANKS) |
        1;
    replay->timed_stride = profile->source.events / every / MAX_TIMED_EVENTS + 1;
    EACH_PROCESS (stream, process, recording) {
        size_t index = rank_index(profile, process->record.info.rank);
        if (process->is_selected && process->record.info.role == ROLE_MAIN && index != SIZE_MAX &&
            index % every == least % every) {
            replay_process(replay, recording, selection,
                           (struct table_source){replay->table, stream, process, 0});
        }
    }
}

/* One column's time over the steps: the ranks' mean, and how far that is from the extremes. */
struct column_sum {
    double mean_s;
    double above_least_s;
    double below_most_s;
};

/* Sums over the steps that every replayed rank has. Returns their number. */
static double sum_steps(const struct replay *replay, struct column_sum *sums) {
    double steps = 0;
    for (size_t slot = 0; slot < replay->slots; slot++) {
        if (replay->ranks[slot] != replay->ranks_replayed) {
            continue;
        }
        steps++;
        for (size_t column = 0; column < replay->width; column++) {
            const struct spread *spread = &replay->spreads[slot * replay->width + column];
            double mean = (double)spread->sum / replay->ranks_replayed;
            sums[column].mean_s += mean;
            const struct call_list *calls = &replay->least_calls[slot];
            bool is_matched = column < replay->table->columns.sections && calls->calls.count > 0 &&
                              replay->uses[column] == COLLECTIVE && !calls->is_unmatched;
            float least = is_matched ? seconds_in_calls(calls, (uint32_t)column) : spread->least;
            sums[column].above_least_s += fmax(mean - least, 0);
            sums[column].below_most_s += fmax(spread->most - mean, 0);
        }
    }
    return steps;
}

/* The waiting that uneven work between one call and the next explains. */
static double sum_uneven_phases(const struct replay *replay) {
    double seconds = 0;
    for (size_t slot = 0; replay->all_phases && slot < replay->slots; slot++) {
        seconds += replay->ranks[slot] == replay->ranks_replayed
                       ? uneven_seconds(&replay->all_phases[slot], replay->ranks_replayed)
                       : 0;
    }
    return seconds;
}

/* Returns the share of the steps whose calls could not be matched by their order. */
static double unmatched_share(const struct replay *replay, double steps) {
    double unmatched = 0;
    for (size_t slot = 0; slot < replay->slots; slot++) {
        unmatched += replay->ranks[slot] == replay->ranks_replayed &&
                     (replay->all_phases ? !has_matched(&replay->all_phases[slot])
                                         : replay->least_calls[slot].is_unmatched);
    }
    return unmatched / steps;
}

static uint32_t longest_call(const struct replay *replay, const struct column_sum *sums) {
    const struct columns *columns = &replay->table->columns;
    size_t longest = 0;
    for (size_t column = 1; column < columns->sections; column++) {
        bool is_longer = longest == 0 || sums[column].mean_s > sums[longest].mean_s;
        longest = replay->uses[column] != WORKS && is_longer ? column : longest;
    }
    return columns->list.items[longest].node;
}

static void judge_steps(const struct replay *replay, uint32_t loop, struct balance *balance,
                        double calls_s) {
    const struct profile *profile = replay->profile;
    const struct columns *columns = &replay->table->columns;
    struct column_sum sums[MAX_SECTIONS + EXTRA_COLUMNS] = {{0}};
    double steps = replay->ranks_replayed > 1 ? sum_steps(replay, sums) : 0;
    double called_s = 0;
    double waited_s = 0;
    double uneven_s = 0;
    double most_waited_s = 0;
    for (size_t column = 0; steps > 0 && column < replay->width; column++) {
        uint32_t node = column < columns->sections ? columns->list.items[column].node : NO_NODE;
        called_s += replay->uses[column] == COLLECTIVE ? sums[column].mean_s : 0;
        waited_s += replay->uses[column] == COLLECTIVE ? sums[column].above_least_s : 0;
        if (replay->uses[column] == WORKS) {
            uneven_s += sums[column].below_most_s;
            if (sums[column].below_most_s / steps > balance->excess_s) {
                balance->excess_s = sums[column].below_most_s / steps;
                balance->late = node ? node : profile->nodes.items[loop].parent;
            }
        } else if (node && sums[column].above_least_s > most_waited_s) {
            most_waited_s = sums[column].above_least_s;
            balance->waiting = node;
        }
    }
    balance->is_replayed = called_s > 0;
    if (balance->is_replayed) {
        /* Ranks that are late in turn have even totals. Their waits in collectives show it, less
         * what may come of a pipeline of sends, in which each has to wait for the one before. */
        size_t sends = columns->sections + POINT_TO_POINT;
        double in_turn_s = waited_s - sums[sends].above_least_s - sums[sends].mean_s;
        double unmatched = unmatched_share(replay, steps);
        double timed_s =
            unmatched > 0 ? unmatched * called_s * share_of_waiting(&replay->timed) : 0;
        double phases_s = fmin(sum_uneven_phases(replay) + timed_s, called_s);
        balance->may_miss_waits = unmatched > 0 && replay->has_other_hosts;
        if (phases_s > fmax(in_turn_s, IN_TURN * uneven_s)) {
            in_turn_s = phases_s;
            balance->waiting = phases_s > waited_s ? longest_call(replay, sums) : balance->waiting;
        }
        waited_s = fmax(waited_s, phases_s);
        balance->wait_s = calls_s * waited_s / called_s;
        balance->transfer_s = calls_s - balance->wait_s;
        balance->has_other_waits = most_waited_s < MOST_WAITS * waited_s;
        balance->is_in_turn = in_turn_s > IN_TURN * uneven_s && balance->waiting;
        if (balance->is_in_turn) {
            uneven_s = in_turn_s;
            balance->excess_s = in_turn_s / steps;
            balance->late = profile->nodes.items[balance->waiting].parent;
        }
        balance->saving_s =
            fmin(balance->wait_s,
                 uneven_s / steps * (double)profile->nodes.items[loop].loop->step_count);
    }
}

/* `scratch` has room for twice the ranks. */
static void find_late_ranks(const struct profile *profile, uint32_t node, double *scratch) {
    const struct profile_node *own = &profile->nodes.items[node];
    struct balance *balance = &own->loop->balance;
    double *sorted = scratch + profile->ranks;
    size_t count = 0;
    size_t slowest = 0;
    double mean_s = 0;
    for (size_t i = 0; i < profile->ranks; i++) {
        double seconds = balance->late == own->parent
                             ? own->by_rank[i].between_s
                             : own_seconds_in_rank(profile, balance->late, i);
        scratch[i] = own->by_rank[i].calls ? seconds / (double)own->by_rank[i].calls : -1;
        slowest = scratch[i] > scratch[slowest] ? i : slowest;
        if (own->by_rank[i].calls) {
            mean_s += sorted[count++] = scratch[i];
        }
    }
    double above_s = scratch[slowest] - mean_s / (double)count;
    balance->rank = (int)profile->rank_list.items[slowest];
    for (size_t i = 0; above_s >= STEADY * balance->excess_s && i < count; i++) {
        balance->late_ranks += sorted[i] >= scratch[slowest] - above_s / 2;
    }
    if (balance->late_ranks == 1) {
        sort_values(sorted, count);
        own->loop->straggler =
            (struct straggler){balance->rank, balance->late, balance->waiting,
                               scratch[slowest] - sorted[(count - 1) / 2],
                               balance->saving_s / (double)own->loop->step_count};
    }
}

static bool replay_loop(struct profile *profile, struct recording *recording,
                        const struct selection *selection, uint32_t node, double *calls_s) {
    struct profile_loop *loop = profile->nodes.items[node].loop;
    struct replay replay = {profile, table_for_loop(profile, node), .first = loop->first_step,
                            .stride = (int64_t)(loop->step_count / MAX_REPLAYED_STEPS + 1) | 1};
    if (!replay.table) {
        return false;
    }
    const struct columns *columns = &replay.table->columns;
    replay.width = columns->sections + EXTRA_COLUMNS;
    replay.slots = MIN_OF(loop->step_count / (uint64_t)replay.stride + 1, MAX_REPLAYED_STEPS);
    replay.spreads = calloc(replay.slots * replay.width, sizeof *replay.spreads);
    replay.least_calls = calloc(replay.slots, sizeof *replay.least_calls);
    replay.calls_step = NO_STEP;
    replay.ranks = calloc(replay.slots, sizeof *replay.ranks);
    bool has_sends = false;
    for (size_t column = 0; column < columns->sections; column++) {
        const struct profile_node *own = &profile->nodes.items[columns->list.items[column].node];
        replay.uses[column] = !is_communication(own)   ? WORKS
                              : is_point_to_point(own) ? PART_OF_POINT_TO_POINT
                                                       : COLLECTIVE;
        has_sends |= replay.uses[column] == PART_OF_POINT_TO_POINT;
    }
    replay.all_phases = has_sends ? calloc(replay.slots, sizeof *replay.all_phases) : NULL;
    replay.uses[columns->sections + POINT_TO_POINT] = COLLECTIVE;
    bool has_memory =
        replay.spreads && replay.ranks && replay.least_calls && (replay.all_phases || !has_sends);
    if (has_memory) {
        double mean_s = 0;
        for (size_t i = 0; i < profile->ranks; i++) {
            mean_s += calls_s[i] / loop->ranks;
        }
        replay_ranks(&replay, recording, selection, calls_s);
        judge_steps(&replay, node, &loop->balance, mean_s);
    }
    if (loop->balance.is_replayed && loop->balance.excess_s > 0 && loop->balance.waiting &&
        !loop->balance.is_in_turn) {
        find_late_ranks(profile, node, calls_s);
    }
    for (size_t slot = 0; replay.least_calls && slot < replay.slots; slot++) {
        free(replay.least_calls[slot].calls.items);
    }
    for (size_t slot = 0; replay.all_phases && slot < replay.slots; slot++) {
        matched_phases_free(&replay.all_phases[slot]);
    }
    free(replay.all_phases);
    free(replay.timed.calls.items);
    free(replay.phases.phases.items);
    free(replay.least_calls);
    free(replay.calls.calls.items);
    free(replay.spreads);
    free(replay.ranks);
    table_destroy(replay.table);
    return has_memory;
}

void find_balance(struct profile *profile, struct recording *recording,
                  const struct selection *selection) {
    double *calls_s =
        profile->rank_list.count > 1 ? malloc(2 * sizeof *calls_s * profile->ranks) : NULL;
    size_t loops = 0;
    size_t replayed = 0;
    EACH_SECTION (node, profile) {
        struct profile_node *own = &profile->nodes.items[node];
        if (!calls_s || !own->loop || !own->by_rank || own->root == ROLE_WORKER) {
            continue;
        }
        loops++;
        memset(calls_s, 0, sizeof *calls_s * profile->ranks);
        if (own->loop->step_count > 0 && sum_calls(profile, node, calls_s)) {
            own->loop->balance = balance_of_totals(profile, node, calls_s);
        }
        if (own->loop->balance.is_known && replayed++ < MAX_REPLAYED_LOOPS) {
            recording->out_of_memory |= !replay_loop(profile, recording, selection, node, calls_s);
        }
    }
    if (calls_s && loops == 0) {
        memset(calls_s, 0, sizeof *calls_s * profile->ranks);
        if (sum_calls(profile, NO_NODE, calls_s)) {
            profile->balance = balance_of_totals(profile, NO_NODE, calls_s);
        }
    }
    free(calls_s);
}

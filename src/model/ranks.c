#include "model/ranks.h"

static int by_time(const void *a, const void *b) {
    const struct rank_time *first = a;
    const struct rank_time *second = b;
    int order = compare_falling(second->seconds, first->seconds);
    return order ? order : first->rank - second->rank;
}

size_t rank_index(const struct profile *profile, int rank) {
    const uint32_t *found = profile->rank_list.count == 0 || rank < 0
                                ? NULL
                                : bsearch(&rank, profile->rank_list.items, profile->rank_list.count,
                                          sizeof *found, compare_uint32);
    return found ? (size_t)(found - profile->rank_list.items) : SIZE_MAX;
}

uint32_t ranks_on_host(const struct profile *profile) {
    uint32_t count = 0;
    ARRAY_EACH (process, profile->processes) {
        count += process->role == ROLE_MAIN && rank_index(profile, process->rank) != SIZE_MAX &&
                 strcmp(process->host, profile->processes.items[0].host) == 0;
    }
    return MAX_OF(MIN_OF(count, profile->ranks), 1);
}

static double seconds_in_rank(const struct profile *profile, uint32_t node, size_t index) {
    const struct profile_node *own = &profile->nodes.items[node];
    double seconds = own->by_rank ? own->by_rank[index].seconds : 0;
    if (node_is_implied(own)) {
        EACH_CHILD (child, profile, node) {
            seconds += seconds_in_rank(profile, child, index);
        }
    }
    return seconds;
}

double own_seconds_in_rank(const struct profile *profile, uint32_t node, size_t index) {
    double seconds = seconds_in_rank(profile, node, index);
    EACH_CHILD (child, profile, node) {
        seconds -= seconds_in_rank(profile, child, index);
    }
    return seconds;
}

void ranks_finish(struct profile *profile) {
    size_t count = profile->rank_list.count;
    struct rank_time *times = count > 1 ? calloc(count, sizeof *times) : NULL;
    for (uint32_t node = ROOT_COUNT; times && node < profile->nodes.count; node++) {
        struct profile_node *own = &profile->nodes.items[node];
        own->has_spread = own->by_rank || node_is_implied(own);
        for (size_t i = 0; own->has_spread && i < count; i++) {
            times[i] = (struct rank_time){(int)profile->rank_list.items[i],
                                          seconds_in_rank(profile, node, i)};
        }
        if (own->has_spread) {
            qsort(times, count, sizeof *times, by_time);
            own->spread[RANK_FASTEST] = times[0];
            own->spread[RANK_MEDIAN] = times[(count - 1) / 2];
            own->spread[RANK_SLOWEST] = times[count - 1];
        }
    }
    free(times);
}

uint32_t expected_ranks(const struct profile *profile) {
    enum { MAX_PLAUSIBLE = 1 << 24 };
    uint32_t expected = 0;
    ARRAY_EACH (process, profile->processes) {
        if (process->role == ROLE_MAIN && rank_index(profile, process->rank) != SIZE_MAX) {
            expected = MAX_OF(expected, MAX_OF(process->world_size, (uint32_t)process->rank + 1));
        }
    }
    return profile->source.has_all_ranks && expected <= MAX_PLAUSIBLE ? expected : 0;
}

size_t missing_ranks(const struct profile *profile, int *missing, size_t limit) {
    size_t count = 0;
    for (int rank = 0, expected = (int)expected_ranks(profile); rank < expected; rank++) {
        if (rank_index(profile, rank) == SIZE_MAX && count++ < limit) {
            missing[count - 1] = rank;
        }
    }
    return count;
}

static bool names_set_up(const char *section) {
    return starts_with(section, MPI_PREFIX "Init") || starts_with(section, MPI_PREFIX "Fin");
}

bool is_mpi_set_up(const struct profile_node *node) { return names_set_up(node->name); }

bool uses_mpi(const struct profile *profile) {
    bool uses = false;
    EACH_SECTION (node, profile) {
        uses |= is_mpi_set_up(&profile->nodes.items[node]);
    }
    return uses;
}

bool names_communication(const char *section) {
    return starts_with(section, DISTRIBUTED_PREFIX) ||
           (starts_with(section, MPI_PREFIX) && !names_set_up(section) &&
            !starts_with(section, MPI_PREFIX "File"));
}

bool is_communication(const struct profile_node *node) {
    return node->name && names_communication(node->name);
}

bool is_of_runtime(const struct profile_node *node) {
    return node->name &&
           (starts_with(node->name, MPI_PREFIX) || starts_with(node->name, DISTRIBUTED_PREFIX) ||
            starts_with(node->name, REGION_PREFIX) || node_is_named(node, BARRIER_NAME));
}

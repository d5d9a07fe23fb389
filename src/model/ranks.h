/* Compares the ranks of a job. They are matched by step number only, never by two hosts' clocks.
 *
 * Ownership: results belong to the profile. Threading: one thread per profile.
 * Failure: false when memory runs out.
 */
#pragma once

#include "model/profile.h"

/* Sets each node's fastest, median and slowest rank. profile_finish calls it. */
void ranks_finish(struct profile *profile);

/* Returns the rank's index in `rank_list`, or SIZE_MAX if it did no work. */
size_t rank_index(const struct profile *profile, int rank);

/* Returns how many of the announced ranks did no work, and lists up to `limit` of them. */
size_t missing_ranks(const struct profile *profile, int *missing, size_t limit);
uint32_t expected_ranks(const struct profile *profile);

/* Returns how many ranks share the first process's host, or 1 if the job has no ranks. */
uint32_t ranks_on_host(const struct profile *profile);

/* Returns a node's self time in the rank with that index. */
double own_seconds_in_rank(const struct profile *profile, uint32_t node, size_t index);

/* Whether laptime made the section for a call in which ranks can wait for each other. */
bool is_communication(const struct profile_node *node);
bool names_communication(const char *section);

bool is_mpi_set_up(const struct profile_node *node);
bool uses_mpi(const struct profile *profile);

/* Whether it is a call to MPI or torch.distributed, or a part of OpenMP. */
bool is_of_runtime(const struct profile_node *node);

/* The latest collective that a rank has entered, of those that all of the job's ranks take part in.
 *
 * Those are MPI's blocking collectives, those of torch.distributed, and one for each backward
 * pass in which DistributedDataParallel reduces the gradients.
 *
 * Ownership: a plain value. Threading: no state. Failure: a longer name is cut.
 */
#pragma once

#include <stdint.h>

struct collective {
    uint64_t number;  /* from 1, or 0 if there has been none */
    uint32_t is_open; /* the call has not returned */
    char name[36];
};

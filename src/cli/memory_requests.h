/* Opening the memory of the job's processes for the recorder. Yama allows that to an ancestor,
 * which the verb is and the recorder is not.
 *
 * Ownership: nothing is kept. Threading: no state. Failure: a request that fails gets no answer.
 */
#ifndef LAPTIME_CLI_MEMORY_REQUESTS_H
#define LAPTIME_CLI_MEMORY_REQUESTS_H

#include <stdbool.h>

/* Answers those that have come, without waiting. False once the recorder has hung up. */
bool serve_memory_requests(int control);

#endif

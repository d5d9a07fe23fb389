/* Patterns that pick out library calls in a stack.
 *
 * A list of patterns has spaces between them. "FILE:FUNCTION" matches a Python function of a
 * library, with the file named from its package on, and the function with or without its class.
 * A pattern with no colon matches a native call. In both, "*" stands for any text and "{a,b}" for
 * one of several.
 *
 * Ownership: nothing is kept. Threading: no state. Failure: none.
 */
#pragma once

#include "analysis/hot_places.h"

/* The pattern ends at a space, a colon or its end. */
bool text_matches(const char *pattern, const char *text);

/* `patterns` may be NULL, which matches nothing. */
bool symbol_matches(const struct stacks *stacks, uint32_t symbol, const char *patterns);

#define QUEUE_GETS "{queue,multiprocessing/queues}.py:get _queue.SimpleQueue.get"

/* Returns the outermost frame that matches, or 0. */
uint32_t find_in_stack(const struct stacks *stacks, uint32_t leaf, const char *patterns);

/* Whether the stack has the function of that frame, which may be 0. */
bool stack_has_function(const struct stacks *stacks, uint32_t leaf, uint32_t frame);

/* Whether the sample is in what a loop is there to do, such as a model's layers or a simulator. */
bool is_expected_work(const struct folding *folding, const struct sample_key *key);

/* Whether the interpreter was running the user's own code, and not some library's. */
bool is_own_python(const struct folding *folding, const struct sample_key *key);

/* Whether the thread was waiting for results that JAX or a GPU computes asynchronously. */
bool awaits_results(const struct folding *folding, const struct sample_key *key);

/* Integrations name such a loop "eval", and so do most people. */
static inline bool is_evaluation(const struct profile_node *node) {
    return node->loop && text_matches("{eval,evaluate,evaluating,evaluation,val,valid,validate,"
                                      "validating,validation,test,testing}{,_*,-*,.*}",
                                      node->name);
}

/* Whether the section, or one above it, has a name that matches. A NULL pattern matches any. */
bool is_in_sections(const struct profile *profile, uint32_t node, const char *pattern);

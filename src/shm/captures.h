/* The memory through which a job's threads pass their native stacks to the recorder.
 *
 * Ownership: the agent makes it, and both map it. Threading: each slot is a ring, which its thread
 *   fills and the recorder empties.
 * Failure: the recorder checks every count, and the agent every address.
 */
#pragma once

#include "base/compiler.h"
#include "shm/frame_walk.h"
#include "shm/registers.h"

enum { CAPTURE_SLOTS = 128, CAPTURES_PER_SLOT = 4, CAPTURED_STACK_SIZE = 64 << 10 };

enum agent_state { AGENT_READY, AGENT_UNSAFE_KERNEL, AGENT_SIGNAL_TAKEN };

/* A thread's open section and current step. */
struct position {
    uint32_t path;
    int64_t lane_step;
    int64_t process_step;
    uint64_t guessed_at; /* when it was read, on CLOCK_MONOTONIC, if it is only a guess; else 0 */
};

struct capture {
    uint64_t time; /* on CLOCK_MONOTONIC */
    uint64_t python_thread;
    struct position position;
    uint32_t holds_gil;
    struct registers registers;
    uint64_t stack_start;
    uint64_t stack_size;
    struct raw_stack python;
    uint64_t stack[CAPTURED_STACK_SIZE / 8];
};

/* The address in the job of each field of a position, or 0 where there is none. */
struct position_addresses {
    uint64_t path;
    uint64_t lane_step;
    uint64_t process_step;
    uint64_t guessed_since;
};

struct capture_request {
    _Atomic uint32_t thread_id; /* 0 if the slot is free */
    _Atomic uint32_t written;
    _Atomic uint32_t read;
    uint64_t python_thread;
    uint64_t gil;
    struct position_addresses position;
};

struct capture_area {
    _Atomic uint32_t agent_state;
    /* The recorder writes the fields from here to `layout`. */
    _Atomic uint32_t generation; /* changes whenever a slot gets another thread */
    _Atomic uint64_t period_ns;  /* mean CPU time between captures; 0 stops them for good */
    _Atomic uint64_t next_look;  /* when the recorder next polls, on CLOCK_MONOTONIC */
    struct frame_layout layout;
    struct capture_request requests[CAPTURE_SLOTS];
    struct capture captures[CAPTURE_SLOTS][CAPTURES_PER_SLOT];
};

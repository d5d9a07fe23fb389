/* The table of known costs: library calls and settings that are slow in a known way, each with the
 * evidence that it needs and its fix. To add one, add an entry to a file of this folder, and give
 * tests/integration/known_cost_cases.py a case in which it is found and one in which it is
 * harmless.
 *
 * The shares that the fixes save were fitted to the programs of bench/casebook.
 *
 * Ownership: static. Threading: constant. Failure: none.
 */
#pragma once

#include "model/profile.h"

enum cost_flags {
    CALLS_BACK = 1,         /* the user's code beneath the call is a part of it */
    WHOLE_FUNCTION = 2,     /* the fix also removes the rest of the calling function's work */
    ONLY_PYTHON = 4,        /* only time in which the thread holds the GIL counts */
    WORKERS_COULD_HIDE = 8, /* it is real work, so a lack of workers is a finding too */
    FROM_ANY_CALLER = 16,   /* the fix also holds where another library makes the call */
    SET_ELSEWHERE = 32,     /* the fix is not at the call, but where something is set up */
    LESS_GPU_WORK = 64,     /* the fix also helps a loop whose GPU is never idle */
};

struct known_cost {
    const char *name; /* the finding's `diagnosis` */
    /* Patterns, as in patterns.h. With none it is a setting, which slows all that `sections` has.
     */
    const char *calls;
    /* One sentence each, with no full stop. {NAME} stands for a fact. The fix follows "At
     * FILE:LINE, ". */
    const char *why;
    const char *fix;
    double saves;         /* the share of the matched time that the fix removes */
    const char *saves_by; /* optional: a fact or measure that this is multiplied by */

    /* The evidence that it needs. Each is optional. */
    double min_share;     /* of the loop; by default DEFAULT_MIN_SHARE */
    const char *within;   /* patterns, one of which must lie beneath the user's code too */
    const char *unless;   /* patterns, none of which may lie there */
    const char *sections; /* a pattern for the name of the section, or one above it */
    const char *beside;   /* patterns, in which the loop must also spend a twentieth of that time */
    /* Conditions with spaces between them: NAME=PATTERN, NAME!PATTERN, NAME<NUMBER or NAME>NUMBER.
     * A name is that of a fact, a series, or one of the measures in cost_conditions.c. */
    const char *needs;
    uint32_t given; /* call_traits, one of which a native call must have */
    unsigned flags;
};

static const double DEFAULT_MIN_SHARE = 0.15;
static const double MAX_SAVED = 0.97; /* of a loop or a run, which always has some work left */

static inline double min_share_of(const struct known_cost *cost) {
    return cost->min_share > 0 ? cost->min_share : DEFAULT_MIN_SHARE;
}

/* Each table ends with an entry that has no name. Time goes to the first entry that it fits, so a
 * library comes before those that it is built on. A framework's costs are mostly mended by a
 * setting, whoever makes the call. The others are mended at the call, so it must be the user's own.
 */
#define EACH_COST_TABLE(X)                                                                         \
    X(torch_costs, FROM_ANY_CALLER)                                                                \
    X(framework_costs, FROM_ANY_CALLER) X(array_costs, 0) X(python_costs, 0)

#define DECLARE_COST_TABLE(name, flags) extern HIDDEN const struct known_cost name[];
EACH_COST_TABLE(DECLARE_COST_TABLE)

/* These are also named in the account of a run's wall time. */
#define CHECKPOINT_CALLS                                                                           \
    "torch/serialization.py:save safetensors/*:save_{file,model} *:save_pretrained "               \
    "*lightning/*:save_checkpoint ignite/handlers/checkpoint.py:__call__ "                         \
    "transformers/trainer.py:_save_checkpoint accelerate/*:save_state "                            \
    "torch/distributed/checkpoint/*:save orbax/*:save flax/*:save_checkpoint "                     \
    "keras/*:save_{model,weights} "                                                                \
    "stable_baselines3/*:save joblib/numpy_pickle.py:dump numpy/lib/*npyio*.py:savez"

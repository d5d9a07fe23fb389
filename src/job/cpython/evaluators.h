/* Functions whose names say that they evaluate, such as validate or test_agent. That is the only
 * sign of an evaluation that runs the model, or steps the environment, just as training does.
 *
 * Ownership: static. Threading: needs the GIL. Failure: no exception is left set.
 */
#pragma once

#include "job/cpython/extension.h"

bool is_called_by_evaluator(void);

/* Notes that the running functions train, whatever their names. */
void note_callers_train(void);

/* Gives the code of a notebook's cells the names that the notebook shows, such as "In[3]".
 *
 * That works in any recording of a kernel that ends normally.
 *
 * Ownership: nothing is kept. Threading: the caller must lock.
 * Failure: a cell that the facts do not mention keeps the name of its file.
 */
#pragma once

#include "format/stacks.h"

/* `facts` holds one process's encoded facts. */
void name_cells(struct stacks *stacks, const struct buffer *facts);

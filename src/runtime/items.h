/* From the shapes of a call's inputs to that of its items, and whether those lie in rows. */
#ifndef FG_RUNTIME_ITEMS_H
#define FG_RUNTIME_ITEMS_H

#include "src/runtime/request.h"

/* Splits the inputs' axes, and sets `items`, `has_rows` and their counts. */
fg_status fg_find_items(const fg_request *request, fg_arguments *arguments);

/* Whether an input picks a column of each row, or a whole row of a table. */
bool fg_is_label(const fg_function *f, const fg_arguments *arguments, int input);

#endif

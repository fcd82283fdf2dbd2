/* Telling a slope that the data can make 0, as x does in b·x, from one that only a plateau can. */
#ifndef FG_FIT_VANISHING_H
#define FG_FIT_VANISHING_H

#include "jit/ir/graph.h"

/* Sets bit k of `bits` if slope k has a factor of data alone. The graph's inputs from
 * `first_parameter` on are not data. */
fg_status fg_find_data_factors(unsigned long long *bits, const fg_graph *graph, int first_parameter,
                               int count, const fg_expr *slopes);

#endif

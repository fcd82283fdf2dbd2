/* Adding to a dense gradient. Lanes may have the same offset, so they go one after another. */
#ifndef FG_DENSE_H
#define FG_DENSE_H

#include "integer.h"

#define add_all_lanes(sum, terms) (*(sum) += lanes_sum(terms))

#define add_each_lane(sums, terms, offsets, n)                                                     \
    for (int lane = 0; lane < (n); lane++)                                                         \
    (sums)[INT_LANE(offsets, lane)] += (terms)[lane]

#endif

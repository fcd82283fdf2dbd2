/* An order of elimination that keeps the factors sparse. */
#ifndef FG_SPARSE_ORDERING_H
#define FG_SPARSE_ORDERING_H

#include <suitesparse/klu.h>

/* As KLU's user_order: fills `order` for a square block in compressed form, and gives the expected
 * entries of L, or 0 if memory ran out. */
int fg_order_block(int n, int *starts, int *indices, int *order, klu_common *common);

#endif

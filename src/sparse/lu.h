#ifndef FG_SPARSE_LU_H
#define FG_SPARSE_LU_H

#include "src/sparse/pattern.h"

/* As fg_lu_solve_transposed(), but what is not finite passes through, for a scaler to find. */
fg_status fg_lu_pull_back(const fg_lu *lu, const fg_tensor *cotangent, fg_tensor *adjoint);

#endif

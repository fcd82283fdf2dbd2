/* A spliced function as the reference implementation of a pre-written kernel calls it. */
#ifndef FG_BACKENDS_INTERP_INTERP_H
#define FG_BACKENDS_INTERP_INTERP_H

#include "src/runtime/device/backend.h"

size_t fg_interp_splice_bytes(const fg_pass *pass);

/* Runs it for the item at `index`, with that much scratch memory. See jit/emit/c/splice.c. */
void fg_interp_splice(const fg_pass *pass, void *scratch, const int64_t *index,
                      const double *supplied, double *returned);

/* The reference device's scatters: no plan and no order, but sums wide enough not to need one. */

size_t fg_plain_scatter_bytes(const fg_scatter *job);
void fg_plain_scatter(const fg_scatter *job, fg_dtype term_dtype, double divisor, void *scratch);

#endif

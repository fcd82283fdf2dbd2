/* A spliced function as the reference edition of a pre-written kernel calls it. */
#ifndef FG_INTERP_INTERP_H
#define FG_INTERP_INTERP_H

#include "src/runtime/backend.h"

size_t fg_interp_splice_bytes(const fg_pass *pass);

/* Runs it for the item at `index`, with that much scratch memory. See jit/emit_c_splice.h. */
void fg_interp_splice(const fg_pass *pass, void *scratch, const int64_t *index,
                      const double *supplied, double *returned);

#endif

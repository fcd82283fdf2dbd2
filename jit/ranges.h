/* Computing with small integers as reals, wherever their ranges show that to change no result.
 *
 * Pixels and masks are integers to a trace, and integers have 64 bits. Those fill twice the
 * registers, and AVX2 converts them a lane at a time. */
#ifndef FG_JIT_RANGES_H
#define FG_JIT_RANGES_H

#include "jit/rebuild.h"
#include "jit/signature.h"

/* As fg_rebuild(), from a graph of primitives. */
fg_status fg_keep_small_integers_real(fg_graph *into, fg_ref *roots, fg_rooted from,
                                      const fg_signature *signature);

#endif

/* A traced function as a pre-written CUDA kernel calls it. The kernel's last parameter is
 * `const arguments a`.
 *
 *     shared s;
 *     carried c;
 *     splice_begin(a, &s, &c, shared_inputs);
 *     splice(a, &s, &c, at, inputs, results);
 *
 * The second call runs the function for the FG_GROUP items along axis 0 from the `place` at, and
 * touches no memory for those past at.count. Supplied inputs are inputs[position][item]. Supplied
 * values come back as results[position][item], and a supplied gradient as results[1][item]. */
#ifndef FG_JIT_EMIT_CUDA_SPLICE_H
#define FG_JIT_EMIT_CUDA_SPLICE_H

#include "jit/writer.h"

/* After the parts. */
void fg_write_cuda_splice(fg_writer *w);

#endif

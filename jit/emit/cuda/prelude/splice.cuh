/* A traced function as a pre-written CUDA kernel calls it. The kernel's last parameter is
 * `const arguments a`.
 *
 *     own_locals own;
 *     splice_begin(a, own.of(a), shared_inputs);
 *     splice(a, own.of(a), at, inputs, results);
 *
 * With a workspace, all of a thread's own_locals are the same memory, and each entry point must
 * take its block from block_number(). See workspace.cuh.
 *
 * splice() runs the function for the FG_GROUP items along axis 0 from the `place` at, and touches
 * no memory for those past at.count. Supplied inputs are inputs[position][item]. Supplied values
 * come back as results[position][item], and a supplied gradient as results[1][item]. */
#ifndef FG_JIT_CUDA_SPLICE_CUH
#define FG_JIT_CUDA_SPLICE_CUH

typedef float f32;
typedef double f64;

#include "halves.cuh"

INLINE void splice_begin(const arguments &a, locals &own, const real *supplied)
{
    setup(a, own, supplied);
}

INLINE void splice(const arguments &a, locals &own, const place &at,
                   const real (*supplied)[FG_GROUP], real (*returned)[FG_GROUP])
{
    typedef item_loop<0> loop;
    loop::run(a, own, at, loop::load(a, own, at), reals(), nullptr, reals(), supplied, returned);
}

/* A pre-written kernel has no last block to do this, so it is a launch of its own. */
#if FG_CHECKS_INDICES
extern "C" __global__ void fg_latch(const arguments a)
{
    latch_any_fault(a);
}
#endif

#endif

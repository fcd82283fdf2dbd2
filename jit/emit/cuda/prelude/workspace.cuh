/* Where a thread keeps the values that cross a large program's parts, and its running sums.
 *
 * The driver reserves a kernel's stack frame for every thread that the card can hold, whatever the
 * grid. So where these are many, each warp of the grid has a workspace in scratch memory instead.
 * A value's copies for the 32 lanes lie side by side there, so that accesses coalesce. */
#ifndef FG_JIT_CUDA_WORKSPACE_CUH
#define FG_JIT_CUDA_WORKSPACE_CUH

#include "jit/ir/geometry.h"
#include "memory.cuh"

/* The generated structs. */
struct locals {
    shared s;
    row r;
    carried c;
};

#if FG_WORKSPACE_BYTES

struct warp_workspace {
    real sums[FG_REALS_PER_SUM * FG_WORKSPACE_SUMS + 1][FG_WARP_THREADS];
    locals values;
};

static_assert(sizeof(warp_workspace) <= FG_WARP_THREADS * FG_WORKSPACE_BYTES);

INLINE warp_workspace &workspace_of(const arguments &a)
{
    return *(warp_workspace *)((char *)a.launch.workspace +
                               warp_in_grid() * FG_WARP_THREADS * FG_WORKSPACE_BYTES);
}

/* A pointer to one thread's reals. */
struct reals {
    real *first;

    __device__ __forceinline__ real &operator[](int i) const
    {
        return first[i * FG_WARP_THREADS];
    }

    __device__ __forceinline__ reals operator+(int i) const
    {
        return {&(*this)[i]};
    }
};

/* Room for an accumulator, after that of `earlier` values of others. */
INLINE reals room_for_sums(const arguments &a, int earlier)
{
    return {&workspace_of(a).sums[FG_REALS_PER_SUM * earlier][FG_LANE]};
}

struct own_locals {
    __device__ __forceinline__ locals &of(const arguments &a)
    {
        return workspace_of(a).values;
    }
};

#else

typedef real *reals;

INLINE reals room_for_sums(const arguments &, int)
{
    return nullptr;
}

struct own_locals {
    locals values;

    __device__ __forceinline__ locals &of(const arguments &)
    {
        return values;
    }
};

#endif

/* The tapes of users' loops follow the workspaces of the whole grid, and are laid out likewise.
 * This converts to a thread's first slot, after its `earlier` bytes of other tapes. */
struct tape_room {
    const arguments &a;
    unsigned earlier;

    template <typename T> __device__ __forceinline__ operator T *() const
    {
        char *tapes = (char *)a.launch.workspace + (i64)gridDim.x * blockDim.x * FG_WORKSPACE_BYTES;
        return (T *)(tapes + (warp_in_grid() * FG_TAPE_BYTES + earlier) * FG_WARP_THREADS) +
               FG_LANE;
    }
};

/* For a pre-written kernel, in place of blockIdx.x. A launch has only as many blocks as there are
 * workspaces for, and so may be a piece of the whole grid. */
INLINE unsigned block_number(const arguments &a, unsigned in_launch = blockIdx.x)
{
    return FG_WORKSPACE_BYTES ? a.launch.first_block + in_launch : in_launch;
}

#endif

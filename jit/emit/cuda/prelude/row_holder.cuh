/* Holding a row of each input that several sweeps read, so that it comes from memory only once. Of
 * a row that is too long, the first g.held_columns are held.
 *
 * A thread copies just the groups that it will take in the sweeps, and so needs no barrier. */
#ifndef FG_JIT_CUDA_ROW_HOLDER_CUH
#define FG_JIT_CUDA_ROW_HOLDER_CUH

#include "memory.cuh"

/* From sm_80 on, a copy into shared memory takes no register, so a whole row can be in flight. */
constexpr bool COPIES_ASYNCHRONOUSLY = __CUDA_ARCH__ >= 800;

class row_holder
{
    const fg_row_geometry &g;
    const place &start;
    const unsigned columns; /* 0 for a team that has no row */
    char *room;

    __device__ unsigned member() const
    {
        return threadIdx.x & (g.team - 1);
    }

    template <typename Group>
    __device__ __forceinline__ void start_copies(Group *to, const Group *from) const
    {
        constexpr int PIECE = alignof(Group);
#pragma unroll 1
        for (unsigned n = member(); n < columns / FG_GROUP; n += g.team) {
#pragma unroll
            for (unsigned at = 0; at < sizeof(Group); at += PIECE) {
                const unsigned target = __cvta_generic_to_shared((char *)(to + n) + at);
                const char *source = (const char *)(from + n) + at;
                if constexpr (PIECE == 16) /* Only this size can pass by the first cache. */
                    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(target),
                                 "l"(source)
                                 : "memory");
                else
                    asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(target),
                                 "l"(source), "n"(PIECE)
                                 : "memory");
            }
        }
    }

    /* A batch's loads are all issued before its first store waits for one. */
    template <typename T, int N>
    __device__ __forceinline__ void copy_in_batches(packed<T, N> *to, const T *from) const
    {
        constexpr int ELEMENTS_IN_FLIGHT = 32, BATCH = (ELEMENTS_IN_FLIGHT + N - 1) / N;
        const unsigned end = columns / FG_GROUP;
#pragma unroll 1
        for (unsigned first = member(); first < end; first += BATCH * g.team) {
            packed<T, N> batch[BATCH];
#pragma unroll
            for (int i = 0; i < BATCH * N; i++) {
                if (first + i / N * g.team < end)
                    batch[i / N].item[i % N] = (from + (first + i / N * g.team) * N)[i % N];
            }
#pragma unroll
            for (int n = 0; n < BATCH; n++) {
                if (first + n * g.team < end)
                    to[first + n * g.team] = batch[n];
            }
        }
    }

  public:
    __device__ __forceinline__ row_holder(const fg_row_geometry &geometry, const place &row_start,
                                          bool exists)
        : g(geometry), start(row_start), columns(exists ? g.held_columns : 0)
    {
        extern __shared__ __align__(FG_HELD_ROW_ALIGNMENT) char held_rows[];
        room = held_rows + threadIdx.x / g.team * g.held_bytes;
    }

    /* If the host has chosen this input, starts to copy its row, and points the view there. */
    template <int WIDTH, typename T> __device__ __forceinline__ void hold(view<T> &v, int slot)
    {
        typedef packed<T, FG_GROUP * WIDTH> stored;
        constexpr bool IS_ASYNCHRONOUS = COPIES_ASYNCHRONOUSLY && alignof(stored) >= 4;
        if (!(g.held_inputs >> slot & 1))
            return;

        const T *from = v.data + offset_of(v, start);
        if (!IS_ASYNCHRONOUS || !g.aligned)
            copy_in_batches((stored *)room, from);
        else if constexpr (IS_ASYNCHRONOUS)
            start_copies((stored *)room, (const stored *)from);

        const unsigned whole_groups = columns / FG_GROUP;
        if (member() == (whole_groups & (g.team - 1))) {
#pragma unroll 1
            for (unsigned i = whole_groups * FG_GROUP * WIDTH; i < columns * WIDTH; i++)
                ((T *)room)[i] = from[i];
        }
        v = {(T *)room, {WIDTH}};
        room += (columns * WIDTH * sizeof(T) + FG_HELD_ROW_ALIGNMENT - 1) & -FG_HELD_ROW_ALIGNMENT;
    }

    __device__ __forceinline__ void wait() const
    {
        if constexpr (COPIES_ASYNCHRONOUSLY)
            asm volatile("cp.async.wait_all;" ::: "memory");
    }
};

#endif

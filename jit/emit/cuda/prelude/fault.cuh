/* Reporting the first index that is out of range, with no lock and whatever the order of threads.
 *
 * A fault's value, limit and source are cut into nine pieces of 16 bits. Each goes into a word of
 * `pending` under a tag that falls as the position rises, so the maximum of every word is a piece
 * of the same, first fault. The launch's last thread puts them together again.
 *
 * That thread posts the fault to a mailbox in host memory, where atomics are not safe. The mailbox
 * is the GPU's to fill while its source is 0, and the host's to empty otherwise. A loop that never
 * ended goes into a second mailbox too, so that an earlier launch's bad index cannot hide it. */
#ifndef FG_JIT_CUDA_FAULT_CUH
#define FG_JIT_CUDA_FAULT_CUH

#include "jit/ir/binding.h"
#include "scalar.cuh"

constexpr int PIECE_BITS = 16, VALUE_PIECES = 0, LIMIT_PIECES = 4, SOURCE_PIECE = 8;

/* Loops that are stopped leave wrong values, whose bad indices mean nothing. So where there are
 * loops, a bad index counts as this much later than it is, and one that never ends goes first. */
constexpr integer INDEX_DELAY = FG_HAS_LOOPS ? 1ULL << (63 - PIECE_BITS) : 0;

static __device__ __noinline__ void report_fault(fg_fault *record, int source, integer position,
                                                 integer value, integer limit)
{
    const integer tag = ~position << PIECE_BITS;
    for (int i = 0; i < 64 / PIECE_BITS; i++, value >>= PIECE_BITS, limit >>= PIECE_BITS) {
        atomicMax(&record->pending[VALUE_PIECES + i], tag | (unsigned short)value);
        atomicMax(&record->pending[LIMIT_PIECES + i], tag | (unsigned short)limit);
    }
    atomicMax(&record->pending[SOURCE_PIECE], tag | (unsigned short)source);
}

INLINE void check_fault(fg_fault *record, real source, integer position, integer value,
                        integer limit)
{
    if (__builtin_expect(source != 0, 0))
        report_fault(record, (int)source, position + INDEX_DELAY, value, limit);
}

/* For a while loop that has passed its limit. */
INLINE void give_up(fg_fault *record, real source, integer position, integer value, integer limit)
{
    if (source == 0)
        return;
    report_fault(record, (int)source, position, value, limit);
    atomicExch(&record->stops, 1);
}

INLINE bool has_stopped(const fg_fault *record)
{
#if __CUDA_ARCH__ >= 700
    int stops;
    asm volatile("ld.relaxed.gpu.s32 %0, [%1];" : "=r"(stops) : "l"(&record->stops));
    return stops;
#else
    return *(const volatile int *)&record->stops;
#endif
}

INLINE integer join_pieces(const volatile integer *pieces)
{
    integer whole = 0;
    for (int i = 0; i < 64 / PIECE_BITS; i++)
        whole |= (integer)(unsigned short)pieces[i] << i * PIECE_BITS;
    return whole;
}

INLINE void post_fault(volatile fg_fault *mailbox, const volatile fg_fault *record,
                       integer tagged_source)
{
    if (mailbox->source)
        return;
    __threadfence_system();
    mailbox->position = ~tagged_source >> PIECE_BITS & ~INDEX_DELAY;
    mailbox->value = join_pieces(record->pending + VALUE_PIECES);
    mailbox->limit = join_pieces(record->pending + LIMIT_PIECES);
    __threadfence_system();
    mailbox->source = (short)tagged_source;
}

/* For one thread, after all others. An earlier fault stays until the host has reported it. */
INLINE void latch_fault(volatile fg_fault *record)
{
    const integer tagged_source = record->pending[SOURCE_PIECE];
    if (!tagged_source)
        return;
    volatile fg_fault *mailbox = record->mailbox;
    const integer count = record->count + 1;
    record->count = count;

    /* The count goes first, so a fault that finds the mailbox full is in the host's next report. */
    mailbox->count = count;
    if (FG_HAS_LOOPS && record->stops) {
        post_fault(mailbox + 1, record, tagged_source);
        record->stops = 0;
    }
    __threadfence_system();
    post_fault(mailbox, record, tagged_source);
    for (int i = 0; i <= SOURCE_PIECE; i++)
        record->pending[i] = 0;
}

#endif

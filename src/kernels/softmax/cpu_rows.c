/* Softmax on the CPU, a row at a time. The first sweep over a row fetches it, and the others find
 * it in the cache. IS_LOG, IS_BACKWARD and the three types are defined. */
#include "src/kernels/cpu/matrix.h"
#include "src/kernels/softmax/job.h"

enum {
    KEPT_ITEMS = 1 << 18,      /* exponentials that wait for their sum; the rest are taken twice */
    PLAIN_ITEMS = 64 * LANES,  /* summed one after another, in each lane */
    STREAMED_BYTES = 16 << 20, /* a result as large would only push the input out of the cache */
};

typedef struct {
    matrix values, cotangent, result;
    i64 length;
    scalar *kept;
    int streams;
} row;

static void plan(fg_task_plan *plan, const void *softmax, int n_threads)
{
    const fg_softmax_job *job = softmax;
    plan->units[0] = job->extents[0] > 0 ? job->rows : 0;
    plan->cost = 30.0 * job->rows * (job->extents[0] / LANES + 3);
    plan->own_bytes = ROUND_UP(least(job->extents[0], KEPT_ITEMS), LANES) * (i64)sizeof(scalar);
}

/* Runs a statement for each vector, with `n` a constant for the whole ones. */
#define SWEEP(first, end, ...)                                                                     \
    do {                                                                                           \
        i64 i = (first);                                                                           \
        _Pragma("GCC unroll 2") for (const int n = LANES; i + n <= (end); i += n) __VA_ARGS__;     \
        for (const int n = (int)((end)-i); i < (end); i += n)                                      \
            __VA_ARGS__;                                                                           \
    } while (0)

/* The sum of `term` over the row, whose runs are added up with their rounding errors. */
#define ROW_SUM(r, term)                                                                           \
    ({                                                                                             \
        real earlier = splat(0), sum = splat(0);                                                   \
        for (i64 first = 0, end; first < (r)->length; first = end) {                               \
            end = least(first + PLAIN_ITEMS, (r)->length);                                         \
            SWEEP(first, end, sum += or_else(term, n, 0));                                         \
            carry(&earlier, &sum);                                                                 \
        }                                                                                          \
        splat(lanes_sum(earlier + sum));                                                           \
    })

INLINE real or_else(real v, int n, scalar filler)
{
    return n == LANES ? v : fg_where(first_lanes(n), v, splat(filler));
}

INLINE real value(const row *r, i64 i, int n)
{
    return read(r->values, 0, i, n);
}

INLINE void put(const row *r, i64 i, int n, real v)
{
    if (n == LANES && r->streams)
        BY_DTYPE(RESULT_DTYPE, stream, r->result.data + i * bytes_of(RESULT_DTYPE), v);
    else
        write(r->result, 0, i, n, v);
}

/* It may miss a NaN, which then shows in the sum. */
INLINE scalar greatest_value(const row *r)
{
    real even = splat(-INF), odd = even;
    SWEEP(0, r->length, {
        const real next = at_least(odd, or_else(value(r, i, n), n, -INF));
        odd = even;
        even = next;
    });
    return lanes_max(merge_max(even, odd));
}

/* exp(x) for x <= 0, times a constant that the division cancels. That keeps it from underflowing,
 * which takes fewer instructions than allowing for it. At the limit, the quotient rounds to 0. */
INLINE real weight_of(real x)
{
    return fg_normal_exp(at_least(x, splat(BY_PRECISION(-105, -746))), splat(64));
}

INLINE real keep(const row *r, i64 i, real x)
{
    const real e = IS_LOG ? fg_exp(x) : weight_of(x);
    __builtin_prefetch(address(r->values, 1, i), 0, 2);
    if (!IS_LOG && i < KEPT_ITEMS)
        *(real *)(r->kept + i) = e;
    return e;
}

/* A row whose greatest value is not finite. */
OUT_OF_LINE void forward_at_limit(const row *r)
{
    const real count = ROW_SUM(r, fg_where(fg_eq(value(r, i, n), splat(INF)), splat(1), splat(0)));
    const real spoiled = ROW_SUM(r, fg_where(is_number(value(r, i, n)), splat(0), value(r, i, n)));
    const real share = IS_LOG ? 0 - fg_log1p(count - 1) : 1 / count,
               none = splat(IS_LOG ? -INF : 0);
    SWEEP(0, r->length,
          put(r, i, n, fg_where(fg_eq(value(r, i, n), splat(INF)), share, none) + spoiled));
}

/* The logarithm leaves the 1 of each greatest value out of its sum, so that a likely entry keeps
 * its relative accuracy. */
INLINE real rest_of_sum(const row *r, i64 i, int n, real top, real *ties)
{
    const real x = or_else(value(r, i, n), n, -INF);
    *ties += fg_where(fg_eq(x, top), splat(1), splat(0));
    return fg_where(fg_eq(x, top), splat(0), keep(r, i, x - top));
}

INLINE void forward(const row *r)
{
    const real top = splat(greatest_value(r));
    if (!__builtin_isfinite(top[0])) {
        forward_at_limit(r);
    } else if (IS_LOG) {
        real ties = splat(0);
        const real rest = ROW_SUM(r, rest_of_sum(r, i, n, top, &ties));
        const real log_sum = fg_log1p(rest + (lanes_sum(ties) - 1));
        SWEEP(0, r->length, put(r, i, n, value(r, i, n) - top - log_sum));
    } else {
        const real inverse = 1 / ROW_SUM(r, keep(r, i, value(r, i, n) - top));
        SWEEP(0, least(r->length, KEPT_ITEMS), put(r, i, n, *(real *)(r->kept + i) * inverse));
        SWEEP(KEPT_ITEMS, r->length, put(r, i, n, weight_of(value(r, i, n) - top) * inverse));
    }
}

INLINE real weighted(real y, real x)
{
    return fg_where(fg_eq(y, splat(0)), splat(0), y * x);
}

INLINE int is_masked(const row *r)
{
    for (i64 i = 0; i < r->length; i += LANES) {
        const int n = (int)least(r->length - i, LANES);
        if (any_lane(fg_not(fg_eq(or_else(value(r, i, n), n, -INF), splat(-INF)))))
            return 0;
    }
    return 1;
}

INLINE void backward(const row *r)
{
    if (!IS_LOG) {
        const real mean = ROW_SUM(r, weighted(value(r, i, n), read(r->cotangent, 0, i, n)));
        SWEEP(0, r->length,
              put(r, i, n, weighted(value(r, i, n), read(r->cotangent, 0, i, n) - mean)));
    } else if (is_masked(r)) {
        SWEEP(0, r->length, put(r, i, n, splat(0)));
    } else {
        const real total = ROW_SUM(r, read(r->cotangent, 0, i, n));
        SWEEP(0, r->length,
              put(r, i, n, read(r->cotangent, 0, i, n) - fg_exp(value(r, i, n)) * total));
    }
}

INLINE matrix row_of(const fg_rows *t, int dtype, const i64 *index, int rank)
{
    char *batch = (char *)t->data + batch_offset(t->strides, index, rank) * bytes_of(dtype);
    return moved((matrix){batch, t->strides[1], IS_PACKED ? 1 : t->strides[0], dtype}, index[1], 0);
}

__attribute__((flatten)) static void run_row(const fg_task_site *site, i64 number)
{
    const fg_softmax_job *job = site->job;
    i64 index[FG_MAX_AXES];
    unravel(index, number, job->extents, 1, job->rank);
    row r = {row_of(&job->values, VALUES_DTYPE, index, job->rank),
             row_of(&job->cotangent, COTANGENT_DTYPE, index, job->rank),
             row_of(&job->result, RESULT_DTYPE, index, job->rank), job->extents[0], site->own};
    r.streams = IS_PACKED && job->rows * r.length * bytes_of(RESULT_DTYPE) >= STREAMED_BYTES &&
                r.length >= 256 && (u64)r.result.data % (LANES * bytes_of(RESULT_DTYPE)) == 0 &&
                r.result.data != r.values.data && r.result.data != r.cotangent.data;
    if (IS_BACKWARD)
        backward(&r);
    else
        forward(&r);
}

const fg_cpu_tasks fg_tasks = {plan, {run_row}};

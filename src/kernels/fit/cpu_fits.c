/* A batch of fits on the CPU. The solver has a fit in each lane, and a lane whose fit has stopped
 * takes the next. Sums have one fit's samples in the lanes instead, so fits may differ in length.
 */
#include "src/kernels/cpu/lanes.h"

#define LM_CAPACITY N_PARAMETERS
#define LM_COUNT(rules) N_PARAMETERS
#define LM_RANK(job) FIT_RANK
#define LM_IS_F32(rules) (FG_BITS == 32)
#define LM_ROUND(rules, x) (x)
#define LM_LANE(x, lane) (x)[lane]
#define LM_FUNCTION static
#if N_PARAMETERS <= 6 /* beyond that, the time to compile grows too fast */
#define LM_UNROLLED _Pragma("GCC unroll 6")
#endif

#include "src/kernels/fit/maps.h"

enum {
    N_SUMS = FG_N_SUMS(N_PARAMETERS),
    SUM_VECTORS = (N_SUMS + LANES - 1) / LANES,
    PLAIN_SAMPLES = 64 * LANES, /* summed one after another, in each lane */
    UNITS_PER_THREAD = 32,
    MAX_UNIT_FITS = 32 * LANES,
};

static void plan(fg_task_plan *plan, const void *fits, int n_threads)
{
    const fg_fit_job *job = fits;
    plan->detail[0] = least(divide_up(job->count, UNITS_PER_THREAD * n_threads), MAX_UNIT_FITS);
    plan->units[0] = divide_up(job->count, plan->detail[0]);
    plan->cost = 8.0 * job->count * SPLICE_COST * (job->n_samples / LANES + 4);
}

INLINE void add_samples(real *sums, struct splice *at, i64 line, i64 i, int n)
{
    real terms[N_SUMS];
    splice(at, line, i, n, 0, terms);
    _Pragma("GCC unroll 256") for (int k = 0; k < N_SUMS; k++) sums[k] +=
        n == LANES ? terms[k] : fg_where(first_lanes(n), terms[k], splat(0));
}

/* Gives the sums in the lanes of `totals`. */
static __attribute__((flatten)) void sum_run(real *totals, struct splice *at, i64 line, i64 i,
                                             i64 end)
{
    real sums[SUM_VECTORS * LANES];
    _Pragma("GCC unroll 256") for (int k = 0; k < SUM_VECTORS * LANES; k++) sums[k] = splat(0);
    for (i64 first = i; first < end; first += BLOCK * LANES) {
        const i64 block_end = least(first + BLOCK * LANES, end);
        splice_ahead(at, line, first, block_end);
        for (; i + LANES <= block_end; i += LANES)
            add_samples(sums, at, line, i, LANES);
    }
    if (i < end)
        add_samples(sums, at, line, i, (int)((end - i) & (LANES - 1)));
    UNROLLED (v, SUM_VECTORS)
        totals[v] = sum_each(sums + v * LANES);
}

/* Puts each of the sums in `sums[number / LANES][lane]`, to be transposed. */
static void sum_fit(real sums[][LANES], const fg_task_site *site, const fit_place *place,
                    const lm_state *s, int lane)
{
    real supplied[FIRST_SUPPLIED + FG_TRIANGLE(N_PARAMETERS)], run[SUM_VECTORS], lost[SUM_VECTORS];
    struct splice at;
    FIT_SUPPLY(supplied + FIRST_SUPPLIED, s, lane)
    splice_begin(&at, site->bindings, place->index, 1 + FIT_RANK, supplied);
    const i64 first = place->index[0], end = first + place->length;
    for (i64 i = first; i == first || i < end; i += PLAIN_SAMPLES) {
        sum_run(run, &at, place->index[1], i, least(i + PLAIN_SAMPLES, end));
        UNROLLED (v, SUM_VECTORS) {
            if (i == first) {
                sums[v][lane] = run[v];
                lost[v] = splat(0);
            } else {
                lost[v] += run[v];
                carry(&sums[v][lane], &lost[v]);
            }
        }
    }
}

/* Gives false if the unit has no fit left that can begin. */
static int refill(const fg_fit_job *job, i64 *next, i64 end, fit_place *place, lm_state *s,
                  int lane)
{
    while (*next < end) {
        const int stop = fit_begin(job, (*next)++, place, s, lane);
        if (stop == FG_FIT_RUNNING)
            return 1;
        fit_end(job, place, stop, s, 0, lane);
    }
    return 0;
}

static void clear_lanes(lm_state *s, mask lanes)
{
    for (real *field = (real *)s; field < (real *)(s + 1); field++)
        *field = lm_unless(lanes, *field);
}

static void run(const fg_task_site *site, i64 unit)
{
    const fg_fit_job *job = site->job;
    i64 next = job->first + unit * site->plan->detail[0];
    const i64 end = least(next + site->plan->detail[0], job->first + job->count);
    lm_state s;
    lm_outcome outcome;
    fit_place places[LANES];
    real sums[SUM_VECTORS][LANES];
    int is_busy[LANES] = {0};
    for (mask is_over = fg_not(LM_NEVER);;) {
        int n_busy = 0, n_over = 0;
        if (any_lane(is_over))
            clear_lanes(&s, is_over);
        for (int lane = 0; lane < LANES; lane++) {
            n_busy += is_busy[lane] =
                is_busy[lane] || refill(job, &next, end, &places[lane], &s, lane);
            if (is_busy[lane])
                sum_fit(sums, site, &places[lane], &s, lane);
            else
                UNROLLED (v, SUM_VECTORS)
                    sums[v][lane] = splat(0);
        }
        if (n_busy == 0)
            return;
        for (int v = 0; v < SUM_VECTORS; v++)
            transpose(sums[v]);
        lm_advance(&job->rules, &s, (const real *)sums);

        is_over = fg_lt(splat(0), s.stop);
        for (int lane = 0; lane < LANES; lane++) {
            if (!is_busy[lane] || s.stop[lane] == FG_FIT_RUNNING)
                continue;
            if (n_over++ == 0)
                lm_conclude(&job->rules, &outcome, &s);
            fit_end(job, &places[lane], (int)outcome.stop[lane], &s, &outcome, lane);
            is_busy[lane] = 0;
        }
    }
}

const fg_cpu_tasks fg_tasks = {plan, {run}};

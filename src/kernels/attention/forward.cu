/* Attention by online softmax: a block keeps its queries, and the keys and values stream past.
 *
 * There is one tile of keys and one of values, and each is fetched while the other is multiplied.
 * When decoding, a block has only a share of the keys, and fg_merge joins the shares in order. */
#include "src/kernels/attention/products.cuh"
#include "src/kernels/attention/scoring.cuh"

typedef tiling<QUERY_WARPS, QUERY_ROWS, KEY_CHUNK> by_queries;
typedef query_block<by_queries, IS_DECODING> block;

struct tiles {
    tile<by_queries::BLOCK_ROWS, SIZE> q;
    tile<KEY_CHUNK, SIZE> k;
    tile<KEY_CHUNK, VALUE_SIZE> v;
};

/* Of a query's scores so far. With DEFERS_SCALE they are still dot products, and the scale joins
 * the factor that the exponential needs anyway. */
struct tally {
    real greatest, weight;
};

/* What a share of the keys gives one query. */
struct partial {
    tally total;
    real sums[VALUE_SIZE + !VALUE_SIZE];
};
static_assert(sizeof(tally) == FG_PARTIAL_EXTRA_REALS * sizeof(real), "the host reserves partials");

/* Subtracting first costs an instruction, but keeps the greatest weight at 1 for huge scores. */
INLINE real weight_of(const fg_attention_job &job, real score, real greatest)
{
    const real unit = DEFERS_SCALE ? (real)job.scale * LOG2_E : LOG2_E;
    return power_of_two((score - (greatest == -FG_INF ? 0 : greatest)) * unit);
}

/* Turns a row's scores into weights, and brings what it has summed so far to their level. A NaN
 * gets past the maximum, but not past its own weight. */
template <int COLUMNS, int FEATURES>
INLINE void weigh(const fg_attention_job &job, real (&scores)[COLUMNS], tally &t,
                  real (&sums)[FEATURES])
{
    real greatest = t.greatest;
    UNROLLED
        for (int c = 0; c < COLUMNS; c++)
            greatest = MATH(fmax)(greatest, scores[c]);
    greatest = across<4>(greatest, [](real a, real b) { return MATH(fmax)(a, b); });

    const real decay = weight_of(job, t.greatest, greatest);
    t = {greatest, t.weight * decay};
    UNROLLED
        for (int f = 0; f < FEATURES; f++)
            sums[f] *= decay;
    UNROLLED
        for (int c = 0; c < COLUMNS; c++) {
            scores[c] = weight_of(job, scores[c], greatest);
            t.weight += scores[c];
        }
}

INLINE void store_statistics(const fg_attention_job &job, int batch, int head, int query, tally t)
{
    const features<real> pair = token_of<real>(job.statistics, batch, head, query);
    if (!job.statistics.data)
        return;
    pair.first[0] = DEFERS_SCALE ? t.greatest * (real)job.scale : t.greatest;
    pair.first[pair.stride] = fg_log(t.weight);
}

template <int FEATURES>
INLINE void finish_row(const fg_attention_launch &launch, const block &b, int row, tally t,
                       const real (&sums)[FEATURES])
{
    const fg_attention_job &job = launch.job;
    if constexpr (IS_DECODING) {
        partial &p = ((partial *)launch.scratch)[b.number_of(row) * launch.splits + b.split];
        store_row<VALUE_SIZE>(features<real>{p.sums, 1}, sums, 1, t.weight != 0);
        if (first_column() == 0)
            p.total = t;
    } else {
        store_row<VALUE_SIZE>(b.token<OUTPUT_TYPE>(job.output, row), sums, 1 / t.weight,
                              t.weight != 0);
        if (first_column() == 0)
            store_statistics(job, b.batch, b.head(row), b.query(row), t);
    }
}

extern "C" __global__ void __launch_bounds__(by_queries::THREADS, 1)
    fg_attend(const __grid_constant__ fg_attention_launch launch, const arguments a)
{
    typedef by_queries T;
    const fg_attention_job &job = launch.job;
    const block b(launch, a);
    tiles &in = shared_tiles<tiles>();

    sums_of<T, VALUE_SIZE> sums = {};
    tally tallies[T::ROWS];
    UNROLLED
        for (int r = 0; r < T::ROWS; r++)
            tallies[r] = {-FG_INF, 0};

    chunk now = b.chunk_from(b.keys.begin);
    fetch_rows<QUERY_TYPE>(in.q, job.q, b);
    fetch_chunk<KEY_TYPE>(in.k, job.k, b, now);
    await_tiles();
    while (now.present) {
        real scores[T::ROWS][T::COLUMNS] = {};
        fetch_chunk<VALUE_TYPE>(in.v, job.v, b, now);
        add_dots<T>(scores, in.q, in.k);
        const sightings seen =
            score_chunk<T>(b, now, scores, DEFERS_SCALE ? 1 : (real)job.scale, a,
                           [&](int r, int c, const scored &x) { scores[r][c] = x.score; });
        UNROLLED
            for (int r = 0; r < T::ROWS; r++)
                weigh(job, scores[r], tallies[r], sums[r]);
        const factors<T> weights = scores;
        now = b.chunk_from(now.first + T::CHUNK);
        await_tiles();

        fetch_chunk<KEY_TYPE>(in.k, job.k, b, now);
        add_weighted_keys(sums, weights, in.v, seen.columns);
        await_tiles();
    }

    UNROLLED
        for (int r = 0; r < T::ROWS; r++) {
            const tally t = {tallies[r].greatest, sum_across<4>(tallies[r].weight)};
            if (b.has(T::row(r)))
                finish_row(launch, b, T::row(r), t, sums[r]);
        }
}

#if IS_DECODING
extern "C" __global__ void __launch_bounds__(FG_MERGING_THREADS)
    fg_merge(const __grid_constant__ fg_attention_launch launch, const arguments a)
{
    const fg_attention_job &job = launch.job;
    const partial *shares = (const partial *)launch.scratch + (i64)block_number(a) * launch.splits;
    unsigned batch = block_number(a);
    const int query = take_digit(batch, job.queries), head = take_digit(batch, job.heads);

    real greatest = -FG_INF, weight = 0;
    for (int i = lane(); i < launch.splits; i += 32)
        greatest = MATH(fmax)(greatest, shares[i].total.greatest);
    greatest = across<32>(greatest, [](real a, real b) { return MATH(fmax)(a, b); });
    const auto level = [&](int i) { return weight_of(job, shares[i].total.greatest, greatest); };
    for (int i = lane(); i < launch.splits; i += 32)
        weight = fg_fma(level(i), shares[i].total.weight, weight);
    weight = sum_across<32>(weight);

    const auto output = token_of<OUTPUT_TYPE>(job.output, batch, head, query);
    for (int f = threadIdx.x; f < VALUE_SIZE; f += FG_MERGING_THREADS) {
        real sum = 0;
        for (int i = 0; i < launch.splits; i++)
            sum = fg_fma(level(i), shares[i].sums[f], sum);
        output[f] = OUTPUT_TYPE(weight != 0 ? sum / weight : 0);
    }
    if (threadIdx.x == 0)
        store_statistics(job, batch, head, query, {greatest, weight});
}
#endif

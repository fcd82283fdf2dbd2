/* Attention's gradients, with no atomics: each is summed by the one block that owns its rows.
 *
 * So the weights are computed again twice, by blocks of queries for grad_q and by blocks of keys
 * for grad_k and grad_v. Where those two do not fit in registers together, grad_v has a launch of
 * its own. As in forward.cu, one streaming tile is fetched while the other is multiplied. */
#include "src/kernels/attention/products.cuh"
#include "src/kernels/attention/scoring.cuh"

typedef tiling<QUERY_WARPS, QUERY_ROWS, KEY_CHUNK> by_queries;
typedef tiling<KEY_WARPS, KEY_ROWS, QUERY_CHUNK> by_keys;

/* All that the gradients need to know of a query's whole row. */
struct alignas(FG_SUMMARY_REALS * sizeof(real)) summary {
    real greatest, log2_weight;
    real mean; /* of cotangent·value, by weight */

    static METHOD summary of_no_keys()
    {
        return {0, FG_INF, 0};
    }

    METHOD bool sees_keys() const
    {
        return log2_weight != FG_INF;
    }

    METHOD real weight_of(const scored &x) const
    {
        return power_of_two(fg_fma(x.score - greatest, LOG2_E, -log2_weight));
    }

    /* Of the score, given cotangent·value. */
    METHOD real adjoint_of(const scored &x, real agreement) const
    {
        return weight_of(x) * (agreement - mean);
    }

    /* Of the raw score. Only a callback can mask a key that was not fetched as zeros. */
    METHOD real raw_adjoint_of(const scored &x, real agreement) const
    {
        return HAS_CALLBACK && x.score == -FG_INF ? 0 : adjoint_of(x, agreement) * x.slope;
    }
};

INLINE summary summary_from(const features<real> &statistics, real mean)
{
    const real greatest = statistics.first[0], log_weight = statistics.first[statistics.stride];
    return log_weight == -FG_INF ? summary::of_no_keys()
                                 : summary{greatest, log_weight * LOG2_E, mean};
}

extern "C" __global__ void __launch_bounds__(FG_SUMMARIZING_THREADS)
    fg_summarize(const __grid_constant__ fg_attention_launch launch, const arguments a)
{
    constexpr int LANES = FG_LANES_PER_SUMMARY;
    const fg_attention_job &job = launch.job;
    unsigned batch = block_number(a);
    const int tile_number =
        take_digit(batch, divide_up(job.queries, FG_SUMMARIZING_THREADS / LANES));
    const int query = (tile_number * FG_SUMMARIZING_THREADS + threadIdx.x) / LANES;
    const int head = take_digit(batch, job.heads);
    const bool exists = query < job.queries;

    const auto output = token_of<OUTPUT_TYPE>(job.output, batch, head, query);
    const auto cotangent = token_of<COTANGENT_TYPE>(job.cotangent, batch, head, query);
    real mean = 0;
    for (int f = threadIdx.x % LANES * CHUNK; f < VALUE_SIZE; f += LANES * CHUNK) {
        const auto x = load_run<real, CHUNK>(output.from(f), exists ? VALUE_SIZE - f : 0);
        const auto y = load_run<real, CHUNK>(cotangent.from(f), exists ? VALUE_SIZE - f : 0);
        UNROLLED
            for (int i = 0; i < CHUNK; i++)
                mean = fg_fma(x.item[i], y.item[i], mean);
    }
    mean = sum_across<LANES>(mean);

    if (exists && threadIdx.x % LANES == 0)
        ((summary *)launch.scratch)[(batch * job.heads + head) * job.queries + query] =
            summary_from(token_of<real>(job.statistics, batch, head, query), mean);
}

/* Blocks of queries */

INLINE void record(const fg_heads &h, const site &at, real x)
{
    token_of<real>(h, at.batch, at.head, at.query).first[at.key * h.feature] = x;
}

INLINE void differentiate_queries(const fg_attention_launch &launch, const arguments &a)
{
    typedef by_queries T;
    struct tiles {
        tile<T::BLOCK_ROWS, SIZE> q;
        tile<T::BLOCK_ROWS, VALUE_SIZE> cotangent;
        tile<T::CHUNK, SIZE> k;
        tile<T::CHUNK, VALUE_SIZE> v;
    } &in = shared_tiles<tiles>();
    const fg_attention_job &job = launch.job;
    const query_block<T, false> b(launch, a);

    sums_of<T, SIZE> grad_q = {};
    summary rows[T::ROWS];
    UNROLLED
        for (int r = 0; r < T::ROWS; r++)
            rows[r] = b.has(T::row(r)) ? ((const summary *)launch.scratch)[b.number_of(T::row(r))]
                                       : summary::of_no_keys();

    chunk now = b.chunk_from(b.keys.begin);
    fetch_rows<QUERY_TYPE>(in.q, job.q, b);
    fetch_rows<COTANGENT_TYPE>(in.cotangent, job.cotangent, b);
    fetch_chunk<VALUE_TYPE>(in.v, job.v, b, now);
    await_tiles();
    while (now.present) {
        real dots[T::ROWS][T::COLUMNS] = {}, adjoints[T::ROWS][T::COLUMNS] = {};
        fetch_chunk<KEY_TYPE>(in.k, job.k, b, now);
        add_dots<T>(adjoints, in.cotangent, in.v);
        const chunk next = b.chunk_from(now.first + T::CHUNK);
        await_tiles();

        fetch_chunk<VALUE_TYPE>(in.v, job.v, b, next);
        add_dots<T>(dots, in.q, in.k);
        const auto use = [&](int r, int c, const scored &x) {
            if (RECORDS_SCORES && x.score != -FG_INF) {
                record(job.raw_scores, x.at, x.raw);
                record(job.score_adjoints, x.at, rows[r].adjoint_of(x, adjoints[r][c]));
            }
            adjoints[r][c] = rows[r].raw_adjoint_of(x, adjoints[r][c]);
        };
        const sightings seen = score_chunk<T>(b, now, dots, job.scale, a, use);
        if constexpr (FINDS_GRAD_Q)
            add_weighted_keys(grad_q, factors<T>(adjoints), in.k, seen.columns);
        await_tiles();
        now = next;
    }

    UNROLLED
        for (int r = 0; r < T::ROWS; r++) {
            if (FINDS_GRAD_Q && b.has(T::row(r)))
                store_row<SIZE>(b.token<GRAD_Q_TYPE>(job.grad_q, T::row(r)), grad_q[r], job.scale,
                                rows[r].sees_keys());
        }
}

/* Blocks of keys */

template <bool OF_KEYS, bool OF_VALUES> struct key_gradients {
    typedef by_keys T;
    struct tiles {
        tile<T::BLOCK_ROWS, SIZE> k;
        tile<T::BLOCK_ROWS, VALUE_SIZE> v;
        tile<T::CHUNK, SIZE> q;
        tile<T::CHUNK, VALUE_SIZE> cotangent;
    };

    sums_of<T, SIZE> grad_k = {};
    sums_of<T, VALUE_SIZE> grad_v = {};
    unsigned seen_rows = 0;

    /* Queries that see no key are absent, so that a NaN in them meets no product. */
    METHOD void add_head(const key_block<T> &b, const summary *queries, const arguments &a)
    {
        const fg_attention_job &job = b.job;
        tiles &in = shared_tiles<tiles>();
        const auto chunk_from = [&](int first) {
            return find_chunk<T::CHUNK>(first, b.queries.end, true,
                                        [&](int query) { return queries[query].sees_keys(); });
        };

        chunk now = chunk_from(b.queries.begin);
        fetch_chunk<QUERY_TYPE>(in.q, job.q, b, now);
        await_tiles();
        while (now.present) {
            real weights[T::ROWS][T::COLUMNS] = {}, adjoints[T::ROWS][T::COLUMNS] = {};
            fetch_chunk<COTANGENT_TYPE>(in.cotangent, job.cotangent, b, now);
            add_dots<T>(weights, in.k, in.q);
            await_tiles();

            if constexpr (OF_KEYS)
                add_dots<T>(adjoints, in.v, in.cotangent);
            const auto use = [&](int r, int c, const scored &x) {
                const summary query = queries[x.at.query];
                adjoints[r][c] = query.raw_adjoint_of(x, adjoints[r][c]);
                weights[r][c] = query.weight_of(x);
            };
            seen_rows |= score_chunk<T>(b, now, weights, job.scale, a, use).rows;
            const factors<T> of_queries = adjoints, of_cotangents = weights;
            now = chunk_from(now.first + T::CHUNK);
            if constexpr (OF_KEYS) {
                add_weighted(grad_k, of_queries, in.q);
                __syncthreads();
            }

            fetch_chunk<QUERY_TYPE>(in.q, job.q, b, now);
            if constexpr (OF_VALUES)
                add_weighted(grad_v, of_cotangents, in.cotangent);
            await_tiles();
        }
    }

    METHOD void find(const fg_attention_launch &launch, const arguments &a)
    {
        const fg_attention_job &job = launch.job;
        key_block<T> b(launch, a);
        if (b.streaming_head < b.end_head) {
            fetch_rows<KEY_TYPE>(shared_tiles<tiles>().k, job.k, b);
            if constexpr (OF_KEYS)
                fetch_rows<VALUE_TYPE>(shared_tiles<tiles>().v, job.v, b);
        }
        for (; b.streaming_head < b.end_head; b.streaming_head++)
            add_head(b,
                     (const summary *)launch.scratch +
                         (b.batch * job.heads + b.streaming_head) * job.queries,
                     a);

        seen_rows = across<4>(seen_rows, [](unsigned x, unsigned y) { return x | y; });
        UNROLLED
            for (int r = 0; r < T::ROWS; r++) {
                const int row = T::row(r);
                const bool is_seen = seen_rows >> r & 1;
                if (OF_KEYS && b.has(row))
                    store_row<SIZE>(b.token<GRAD_K_TYPE>(job.grad_k, row), grad_k[r], job.scale,
                                    is_seen);
                if (OF_VALUES && b.has(row))
                    store_row<VALUE_SIZE>(b.token<GRAD_V_TYPE>(job.grad_v, row), grad_v[r], 1,
                                          is_seen);
            }
    }
};

/* The entry points. Those that a call has no use for are empty. */

extern "C" __global__ void __launch_bounds__(by_queries::THREADS, 1)
    fg_grad_queries(const __grid_constant__ fg_attention_launch launch, const arguments a)
{
#if FINDS_GRAD_Q || RECORDS_SCORES
    differentiate_queries(launch, a);
#endif
}

extern "C" __global__ void __launch_bounds__(by_keys::THREADS, 1)
    fg_grad_keys(const __grid_constant__ fg_attention_launch launch, const arguments a)
{
#if FINDS_GRAD_K
    key_gradients<true, FINDS_GRAD_V && !VALUES_ARE_APART>().find(launch, a);
#endif
}

extern "C" __global__ void __launch_bounds__(by_keys::THREADS, 1)
    fg_grad_values(const __grid_constant__ fg_attention_launch launch, const arguments a)
{
#if VALUES_ARE_APART
    key_gradients<false, true>().find(launch, a);
#endif
}

/* Which rows a block owns, and which columns they can see.
 *
 * Both kinds of block put each row at a `centre` among the columns, from which it sees `back` and
 * `ahead` so far. Chunks that the range or the padding hides whole are never visited. */
#ifndef FG_KERNELS_ATTENTION_BLOCKS_CUH
#define FG_KERNELS_ATTENTION_BLOCKS_CUH

#include "src/kernels/attention/tiles.cuh"

/* Of one score. The position is the query's among the keys. */
struct site {
    int batch, head, query, position, key;
};

struct range {
    int begin, end;
};

INLINE int divide_up(int count, int unit)
{
    return (count + unit - 1) / unit;
}

/* Gives the lowest digit of a number in this base, and takes it off. */
INLINE int take_digit(unsigned &number, unsigned base)
{
    const unsigned digit = number % base;
    number /= base;
    return digit;
}

/* The columns from `begin` to before `end`, which may lie outside the chunk. */
INLINE token_set columns_between(int begin, int end)
{
    const auto below = [](int n) { return n >= 64 ? ~0ULL : (1ULL << max(n, 0)) - 1; };
    return below(end) & ~below(begin);
}

/* Tells the compiler that the lanes agree, so that it can keep one copy in a uniform register. */
INLINE int uniform(int x)
{
    return __shfl_sync(WHOLE_WARP, x, 0);
}

INLINE int query_offset(const fg_attention_launch &launch, int batch)
{
    const fg_attention_job &job = launch.job;
    const fg_heads &h = job.query_offsets;
    if (!h.data)
        return job.keys - job.queries;
    const i64 offset = launch.has_wide_offsets ? *token_of<i64>(h, batch, 0, 0).first
                                               : *token_of<int>(h, batch, 0, 0).first;
    return FG_CLAMP_OFFSET(offset);
}

INLINE bool is_padding(const fg_attention_job &job, int batch, int key)
{
    return job.key_mask.data && !*token_of<const char>(job.key_mask, batch, 0, key).first;
}

/* The first chunk from `first` on that has a token to show, or an empty one. Every warp finds it
 * for itself, and asks is_present() only if some tokens `may_be_absent`. */
template <int CHUNK, typename Test>
INLINE chunk find_chunk(int first, int end, bool may_be_absent, const Test &is_present)
{
    if (!may_be_absent)
        return {first, columns_between(0, min(end - first, CHUNK))};
    for (; first < end; first += CHUNK) {
        token_set present = 0;
        UNROLLED
            for (int part = 0; part < CHUNK; part += 32) {
                const int token = first + part + lane();
                const bool is_there = part + lane() < CHUNK && token < end && is_present(token);
                present |= (token_set)__ballot_sync(WHOLE_WARP, is_there) << part;
            }
        if (present)
            return {first, present};
    }
    return {first, 0};
}

/* When decoding, the rows run through all the heads of a group for one query after another, so that
 * their keys are read once, and the keys are split over several blocks. */
template <typename T, bool DECODES> struct query_block {
    static constexpr int THREADS = T::THREADS;
    const fg_attention_job &job;
    int batch, first_head, streaming_head, n_heads, first_row, split, offset;
    range keys, in_full_view;

    METHOD query_block(const fg_attention_launch &launch, const arguments &a) : job(launch.job)
    {
        const int heads_per_group = (int)job.heads / (int)job.kv_heads;
        const int splits = DECODES ? launch.splits : 1;
        n_heads = DECODES ? heads_per_group : 1;

        /* Under causality the last queries have the most work, so they start first. */
        const int tiles = divide_up((int)job.queries * n_heads, T::BLOCK_ROWS);
        unsigned number = block_number(a);
        first_row = (tiles - 1 - take_digit(number, tiles)) * T::BLOCK_ROWS;
        split = take_digit(number, splits);
        first_head = take_digit(number, (int)job.heads / n_heads) * n_heads;
        batch = number;
        streaming_head = first_head / heads_per_group;
        offset = query_offset(launch, batch);

        const int last_query = min(query(T::BLOCK_ROWS - 1), (int)job.queries - 1);
        keys.begin = min(max(offset + query(0) - back(), 0), (int)job.keys);
        keys.end = max(min(offset + last_query + ahead() + 1, (int)job.keys), keys.begin);
        in_full_view = {offset + last_query - back(),
                        has(T::BLOCK_ROWS - 1) ? offset + query(0) + ahead() + 1 : 0};
        if (DECODES) {
            const int share = divide_up(keys.end - keys.begin, splits * T::CHUNK) * T::CHUNK;
            keys.begin += split * share;
            keys.end = min(keys.end, keys.begin + share);
        }
    }

    /* clang-format off */
    METHOD int query(int row) const { return (first_row + row) / n_heads; }
    METHOD int head(int row) const { return first_head + (first_row + row) % n_heads; }
    METHOD bool has(int row) const { return query(row) < (int)job.queries; }

    METHOD bool looks(int r) const { return has(T::row(r)); }
    METHOD int centre(int r) const { return offset + query(T::row(r)); }
    METHOD int back() const { return job.before; }
    METHOD int ahead() const { return job.after; }
    METHOD int last_column() const { return job.keys - 1; }
    /* clang-format on */

    METHOD site site_of(int r, int key) const
    {
        return {batch, head(T::row(r)), query(T::row(r)), centre(r), key};
    }

    /* Among all the queries of the job. */
    METHOD i64 number_of(int row) const
    {
        return (batch * job.heads + head(row)) * job.queries + query(row);
    }

    template <typename Element> METHOD features<Element> token(const fg_heads &h, int row) const
    {
        return token_of<Element>(h, batch, head(row), query(row));
    }

    METHOD chunk chunk_from(int first) const
    {
        return find_chunk<T::CHUNK>(first, keys.end, job.key_mask.data,
                                    [&](int key) { return !is_padding(job, batch, key); });
    }
};

/* The queries of each head of the group stream past in turn. */
template <typename T> struct key_block {
    static constexpr int THREADS = T::THREADS;
    const fg_attention_job &job;
    int batch, kv_head, streaming_head, end_head, first_key, offset;
    unsigned unpadded; /* a bit for each of this thread's rows */
    range queries, in_full_view;

    METHOD key_block(const fg_attention_launch &launch, const arguments &a) : job(launch.job)
    {
        unsigned number = block_number(a);
        first_key = take_digit(number, divide_up(job.keys, T::BLOCK_ROWS)) * T::BLOCK_ROWS;
        kv_head = take_digit(number, job.kv_heads);
        batch = number;
        const int heads_per_group = (int)job.heads / (int)job.kv_heads;
        streaming_head = kv_head * heads_per_group;
        end_head = streaming_head + heads_per_group;
        offset = query_offset(launch, batch);

        unpadded = 0;
        UNROLLED
            for (int r = 0; r < T::ROWS; r++)
                unpadded |= (has(T::row(r)) && !is_padding(job, batch, key(T::row(r)))) << r;
        queries.begin = max(first_key - offset - back(), 0);
        queries.end = min(first_key + T::BLOCK_ROWS - offset + ahead(), (int)job.queries);
        const bool all_look = uniform(__syncthreads_and(unpadded == (1 << T::ROWS) - 1));
        in_full_view = {key(T::BLOCK_ROWS - 1) - offset - back(),
                        all_look ? first_key - offset + ahead() + 1 : 0};
        if (!uniform(__syncthreads_or(unpadded)))
            end_head = streaming_head;
    }

    /* clang-format off */
    METHOD int key(int row) const { return first_key + row; }
    METHOD bool has(int row) const { return key(row) < (int)job.keys; }

    METHOD bool looks(int r) const { return unpadded >> r & 1; }
    METHOD int centre(int r) const { return key(T::row(r)) - offset; }
    METHOD int back() const { return job.after; }
    METHOD int ahead() const { return job.before; }
    METHOD int last_column() const { return job.queries - 1; }
    /* clang-format on */

    METHOD site site_of(int r, int query) const
    {
        return {batch, streaming_head, query, offset + query, key(T::row(r))};
    }

    template <typename Element> METHOD features<Element> token(const fg_heads &h, int row) const
    {
        return token_of<Element>(h, batch, kv_head, key(row));
    }
};

#endif

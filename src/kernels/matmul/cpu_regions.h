/* Cutting a product into regions for threads, and handing their sums to the epilogue.
 *
 * A region is a rectangle of one batch's output, over one slice of the depth. The depth is summed
 * in blocks, each from zero. Blocks and slices follow from the shapes alone, and rectangles change
 * no sum, so neither does the number of threads.
 *
 * The kernel that includes this file first defines DEPTH_BLOCK, the tile that rectangles are made
 * of, their largest size, and the cost of a multiply-add. */
#include "src/kernels/cpu/matrix.h"
#include "src/kernels/matmul/job.h"

/* A small output over a long depth would leave threads idle. */
enum { SLICED_ELEMENTS = 1 << 18, MAX_SLICES = 64, MIN_SLICE_DEPTH = 4096 };

typedef struct division {
    i64 rows, columns; /* of a rectangle */
    i64 down, across;  /* rectangles */
    i64 block_depth, blocks_in_round, blocks, slices;
    i64 slice_pitch; /* from row to row of a slice's sums */
} division;

static void divide_depth(division *d, const fg_matmul_job *job)
{
    d->blocks_in_round = greatest(divide_up(job->depths[0], DEPTH_BLOCK), 1);
    d->block_depth = ROUND_UP(divide_up(job->depths[0], d->blocks_in_round), LANES);
    d->blocks = d->blocks_in_round * job->rounds;
    d->slice_pitch = ROUND_UP(job->extents[0], LANES);
    const i64 room = SLICED_ELEMENTS / (job->batches * job->extents[1] * d->slice_pitch);
    const i64 wanted = job->depths[0] * job->rounds / MIN_SLICE_DEPTH;
    d->slices = greatest(least(least(room, MAX_SLICES), least(wanted, d->blocks)), 1);
}

/* Each rectangle packs its own operands, so they are as few and as square as keeps threads busy. */
static void divide_output(division *d, const fg_matmul_job *job, int n_threads)
{
    i64 down = divide_up(job->extents[1], MAX_ROWS),
        across = divide_up(job->extents[0], MAX_COLUMNS);
    for (;;) {
        d->rows = ROUND_UP(divide_up(job->extents[1], down), TILE_ROWS);
        d->columns = greatest(ROUND_UP(divide_up(job->extents[0], across), LANES), TILE_COLUMNS);
        d->down = divide_up(job->extents[1], d->rows);
        d->across = divide_up(job->extents[0], d->columns);
        const i64 regions = d->down * d->across * job->batches * d->slices;
        const int cuts_rows =
            d->rows > TILE_ROWS && (d->rows >= d->columns || d->columns == TILE_COLUMNS);
        if (regions % n_threads == 0 || regions > 6 * n_threads ||
            !(cuts_rows || d->columns > TILE_COLUMNS))
            return;
        ++*(cuts_rows ? &down : &across);
    }
}

static const division *plan_regions(fg_task_plan *plan, const fg_matmul_job *job, int n_threads)
{
    division *d = (division *)plan->detail;
    const double items = (double)job->batches * job->extents[1] * job->extents[0];
    if (items == 0)
        return d;
    plan->cost =
        (items * job->rounds * job->depths[0] * MULTIPLY_COST + items * SPLICE_COST) / LANES;
    divide_depth(d, job);
    divide_output(d, job, plan->cost < FG_THREADED_COST ? 1 : n_threads);
    plan->units[0] = job->batches * d->slices * d->down * d->across;
    if (d->slices > 1) {
        plan->units[1] = job->batches;
        plan->common_bytes =
            d->slices * job->batches * job->extents[1] * d->slice_pitch * (i64)sizeof(scalar);
    }
    return d;
}

typedef struct region {
    const fg_matmul_job *job;
    const division *d;
    matrix a, b; /* from the rectangle's corner, with lines along the rows and along the depth */
    i64 row, column, rows, columns, first_block, end_block;
    scalar *slice; /* where its sums are to wait, or null if they are final */
    struct splice epilogue;
} region;

static scalar *slice_of(const fg_task_site *site, i64 batch, i64 slice)
{
    const fg_matmul_job *job = site->job;
    const division *d = (const division *)site->plan->detail;
    return (scalar *)site->common + (batch * d->slices + slice) * job->extents[1] * d->slice_pitch;
}

static matrix in_batch(const fg_factor *f, const i64 *index, int rank, i64 line, i64 item)
{
    char *first = (char *)f->data + batch_offset(f->strides, index, rank) * bytes_of(f->dtype);
    return (matrix){first, line, item, f->dtype};
}

static void begin_region(region *p, const fg_task_site *site, i64 number)
{
    const fg_matmul_job *job = p->job = site->job;
    const division *d = p->d = (const division *)site->plan->detail;
    i64 at[4], index[FG_MAX_AXES];
    unravel(at, number, (i64[]){d->across, d->down, d->slices}, 0, 4);
    unravel(index, at[3], job->extents, 2, job->rank);
    p->column = at[0] * d->columns;
    p->row = at[1] * d->rows;
    p->columns = least(d->columns, job->extents[0] - p->column);
    p->rows = least(d->rows, job->extents[1] - p->row);
    p->first_block = d->blocks * at[2] / d->slices;
    p->end_block = d->blocks * (at[2] + 1) / d->slices;
    p->slice = d->slices > 1 ? slice_of(site, at[3], at[2]) : 0;

    const fg_factor *a = &job->a, *b = &job->b;
    p->a = moved(in_batch(a, index, job->rank, a->strides[1], a->depth_strides[0]), p->row, 0);
    p->b = moved(in_batch(b, index, job->rank, b->depth_strides[0], b->strides[0]), 0, p->column);
    splice_begin(&p->epilogue, site->bindings, index, job->rank, 0);
}

typedef struct block {
    matrix a, b;
    i64 depth;
} block;

static block block_of(const region *p, i64 number)
{
    const fg_matmul_job *job = p->job;
    const i64 first = number % p->d->blocks_in_round * p->d->block_depth;
    block k = {moved(p->a, 0, first), moved(p->b, first, 0),
               greatest(least(p->d->block_depth, job->depths[0] - first), 0)};
    i64 index[FG_MAX_AXES];
    unravel(index, number / p->d->blocks_in_round, job->depths, 1, job->depth_rank);
    for (int axis = 1; axis < job->depth_rank; axis++) {
        k.a.data += index[axis] * job->a.depth_strides[axis] * bytes_of(k.a.dtype);
        k.b.data += index[axis] * job->b.depth_strides[axis] * bytes_of(k.b.dtype);
    }
    return k;
}

/* Two vectors at a time, so that one's long chains can overlap the other's. */
OUT_OF_LINE __attribute__((flatten)) void finish_row(struct splice *epilogue, i64 row, i64 column,
                                                     i64 count, const scalar *sums)
{
    i64 i = 0;
    for (; i + 2 * LANES <= count; i += 2 * LANES) {
        const real pair[] = {*(const real *)(sums + i), *(const real *)(sums + i + LANES)};
        splice(epilogue, row, column + i, LANES, &pair[0], 0);
        splice(epilogue, row, column + i + LANES, LANES, &pair[1], 0);
    }
    for (; i < count; i += LANES)
        splice(epilogue, row, column + i, (int)least(count - i, LANES), (const real *)(sums + i),
               0);
}

/* Takes the region's sums for a rectangle within it. */
static void deliver(region *p, i64 row, i64 column, i64 rows, i64 columns, scalar *sums, i64 pitch)
{
    row += p->row;
    column += p->column;
    if (p->slice)
        copy_in(p->slice + row * p->d->slice_pitch + column, p->d->slice_pitch,
                working(sums, pitch), rows, columns);
    for (i64 r = 0; !p->slice && r < rows; r++)
        finish_row(&p->epilogue, row + r, column, columns, sums + r * pitch);
}

static void merge_slices(const fg_task_site *site, i64 batch)
{
    const fg_matmul_job *job = site->job;
    const division *d = (const division *)site->plan->detail;
    scalar *sums = slice_of(site, batch, 0);
    for (i64 slice = 1; slice < d->slices; slice++) {
        const scalar *terms = slice_of(site, batch, slice);
        for (i64 i = 0; i < job->extents[1] * d->slice_pitch; i += LANES)
            *(real *)(sums + i) += *(const real *)(terms + i);
    }
    i64 index[FG_MAX_AXES];
    struct splice epilogue;
    unravel(index, batch, job->extents, 2, job->rank);
    splice_begin(&epilogue, site->bindings, index, job->rank, 0);
    for (i64 row = 0; row < job->extents[1]; row++)
        finish_row(&epilogue, row, 0, job->extents[0], sums + row * d->slice_pitch);
}

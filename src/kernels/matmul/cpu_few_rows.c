/* A product of a few rows on the CPU. It is bound by reading `b`, so that is not packed.
 * B_DTYPE is its type, and B_LIES_BY_COLUMNS says whether it is best read along the depth. */
#include "src/kernels/cpu/thin.h"
#include "src/kernels/matmul/job.h"

_Static_assert((int)FG_FEW_ROWS <= (int)THIN_ROWS, "all the rows are one tile");

enum {
    TILE_ROWS = THIN_ROWS,
    TILE_COLUMNS = (B_LIES_BY_COLUMNS ? 2 : 4) * LANES,
    DEPTH_BLOCK = 4096,
    MAX_ROWS = THIN_ROWS,
    MAX_COLUMNS = 2048,
    MULTIPLY_COST = 4,
    PADDING = 64 / sizeof(scalar), /* keeps the rows in different cache sets */
};

#include "src/kernels/matmul/cpu_regions.h"

typedef struct workspace {
    scalar a[THIN_ROWS][DEPTH_BLOCK + PADDING], sums[THIN_ROWS][MAX_COLUMNS + PADDING];
} workspace;

/* Whole columns cost little to divide, and a thread that gets less of the memory's speed then takes
 * fewer of them. */
static void plan(fg_task_plan *plan, const void *job, int n_threads)
{
    plan_regions(plan, job, n_threads * (B_LIES_BY_COLUMNS && n_threads > 1 ? 3 : 1));
    plan->own_bytes = sizeof(workspace);
}

INLINE void add_block(workspace *w, int rows, matrix b, i64 depth, i64 columns)
{
    const thin sums = {w->sums[0], MAX_COLUMNS + PADDING}, a = {w->a[0], DEPTH_BLOCK + PADDING};
    b.dtype = B_DTYPE;
    if (B_LIES_BY_COLUMNS)
        add_dots(sums, rows, a, transposed(b), columns, depth);
    else
        add_lines(sums, rows, a, b, depth, columns);
}

static void multiply_region(const fg_task_site *site, i64 number)
{
    workspace *w = site->own;
    region p;
    begin_region(&p, site, number);
    for (i64 r = 0; r < p.rows; r++)
        fill(w->sums[r], p.columns, 0);
    for (i64 n = p.first_block; n < p.end_block; n++) {
        const block k = block_of(&p, n);
        copy_in(w->a[0], DEPTH_BLOCK + PADDING, k.a, p.rows, k.depth);
        WITH_KNOWN_ROWS(ROWS, p.rows, add_block(w, ROWS, k.b, k.depth, p.columns))
    }
    deliver(&p, 0, 0, p.rows, p.columns, w->sums[0], MAX_COLUMNS + PADDING);
}

const fg_cpu_tasks fg_tasks = {plan, {multiply_region, merge_slices}};

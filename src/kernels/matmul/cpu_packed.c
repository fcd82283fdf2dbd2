/* A product on the CPU, from packed panels.
 *
 * For each block of the depth, the rows of `a` are packed once. A band of the columns of `b` is
 * packed to stay in the L2 cache, and passes by one panel of rows after another, which stays in L1.
 * So the output is written along its rows. */
#include "src/kernels/cpu/tile.h"

enum {
    TILE_ROWS = REGISTERS * 3 / 8,
    TILE_VECTORS = 2,
    TILE_COLUMNS = TILE_VECTORS * LANES,
    DEPTH_BLOCK = BY_PRECISION(384, 256),
    BAND_COLUMNS = (VECTOR_BITS == 512 ? 1280 : 640) / sizeof(scalar),
    MAX_ROWS = 1056,
    MAX_COLUMNS = BY_PRECISION(1024, 512),
    MULTIPLY_COST = 1,

    ROW_STEP = DEPTH_BLOCK + 64 / sizeof(scalar), /* keeps a panel's rows in different cache sets */
    ROWS_PACKED_AT_ONCE = 48,                     /* whole tiles, and whole squares to transpose */

    /* A longer epilogue needs the registers for itself, and takes the tile from the L1 cache. */
    MAX_COST_IN_REGISTERS = 40,
};

#include "src/kernels/matmul/cpu_regions.h"

typedef struct packed {
    scalar b[BAND_COLUMNS * DEPTH_BLOCK];  /* panels of TILE_COLUMNS, by depth */
    scalar strip[TILE_ROWS][BAND_COLUMNS]; /* finished tiles on their way to the epilogue */
    scalar a[];                            /* rows; then the sums of earlier blocks, tile by tile */
} packed;

static void plan(fg_task_plan *plan, const void *job, int n_threads)
{
    const division *d = plan_regions(plan, job, n_threads);
    const i64 earlier = d->blocks > 1 ? d->rows * d->columns : 0;
    plan->own_bytes = (i64)sizeof(packed) + (d->rows * ROW_STEP + earlier) * (i64)sizeof(scalar);
}

static void pack_rows(scalar *to, matrix a, i64 rows, i64 depth)
{
    copy_in(to, ROW_STEP, a, rows, depth);
    fill(to + rows * ROW_STEP, (ROUND_UP(rows, TILE_ROWS) - rows) * ROW_STEP, 0);
}

INLINE void pack_whole_panels(scalar *to, matrix b, i64 depth, i64 columns)
{
    for (i64 k = 0; k < depth; k++) {
        const char *from = address(b, k, 0);
        for (i64 j = 0; j < columns; j += TILE_COLUMNS) {
            __builtin_prefetch(from + (j + 4 * b.line) * bytes_of(b.dtype));
            UNROLLED (v, TILE_VECTORS)
                ((real *)(to + j * DEPTH_BLOCK + k * TILE_COLUMNS))[v] =
                    BY_DTYPE(b.dtype, load, from + (j + v * LANES) * bytes_of(b.dtype));
        }
    }
}

/* Reads in the order of memory: across the panels if `b` lies by rows, and else along each. */
static void pack_band(scalar *to, matrix b, i64 depth, i64 columns)
{
    const i64 whole = b.item == 1 ? columns / TILE_COLUMNS * TILE_COLUMNS : 0;
    if (whole > 0)
        WITH_KNOWN_DTYPE(b, pack_whole_panels(to, b, depth, whole))
    for (i64 j = whole; j < columns; j += TILE_COLUMNS) {
        if (columns - j < TILE_COLUMNS)
            fill(to + j * DEPTH_BLOCK, depth * TILE_COLUMNS, 0);
        copy_in(to + j * DEPTH_BLOCK, TILE_COLUMNS, moved(b, 0, j), depth,
                least(columns - j, TILE_COLUMNS));
    }
}

/* One panel of rows against one band. */
typedef struct sweep {
    region *region;
    packed *packed;
    i64 row, column, rows, columns, depth;
    real *earlier; /* moves on with each tile */
    int is_first, is_last;
} sweep;

INLINE i64 multiply_tiles(sweep *s, int rows)
{
    const int stays_in_registers = SPLICE_COST <= MAX_COST_IN_REGISTERS && rows == TILE_ROWS &&
                                   s->rows == TILE_ROWS && !s->region->slice;
    const i64 in_registers = stays_in_registers ? s->columns / TILE_COLUMNS * TILE_COLUMNS : 0;
    const scalar *a = s->packed->a + s->row * ROW_STEP;
    for (i64 j = 0; j < s->columns; j += TILE_COLUMNS, s->earlier += TILE_ROWS * TILE_VECTORS) {
        real(*earlier)[TILE_VECTORS] = (void *)s->earlier;
        tile t;
        multiply_tile(&t, rows, TILE_VECTORS,
                      (factors){a, ROW_STEP, 1, s->packed->b + j * DEPTH_BLOCK, TILE_COLUMNS},
                      s->depth);
        if (!s->is_first) {
            EACH_IN_TILE (r, rows, v, TILE_VECTORS)
                t.at[r][v] += earlier[r][v];
        }
        if (!s->is_last) {
            EACH_IN_TILE (r, rows, v, TILE_VECTORS)
                earlier[r][v] = t.at[r][v];
        } else if (stays_in_registers && j < in_registers) {
            EACH_IN_TILE (r, rows, v, TILE_VECTORS)
                splice(&s->region->epilogue, s->region->row + s->row + r,
                       s->region->column + s->column + j + v * LANES, LANES,
                       &(real[]){t.at[r][v]}[0], 0);
        } else {
            EACH_IN_TILE (r, rows, v, TILE_VECTORS)
                ((real *)(s->packed->strip[r] + j))[v] = t.at[r][v];
        }
    }
    return in_registers;
}

OUT_OF_LINE __attribute__((flatten)) void run_sweep(sweep *s)
{
    enum { THIRD = TILE_ROWS / 3 };
    const i64 done = s->rows > 2 * THIRD ? multiply_tiles(s, TILE_ROWS)
                     : s->rows > THIRD   ? multiply_tiles(s, 2 * THIRD)
                                         : multiply_tiles(s, THIRD);
    if (s->is_last && done < s->columns)
        deliver(s->region, s->row, s->column + done, s->rows, s->columns - done,
                s->packed->strip[0] + done, BAND_COLUMNS);
}

static void multiply_block(region *p, packed *packed, i64 number)
{
    const block k = block_of(p, number);
    sweep s = {p,
               packed,
               .depth = k.depth,
               .earlier = (real *)(packed->a + p->d->rows * ROW_STEP),
               .is_first = number == p->first_block,
               .is_last = number == p->end_block - 1};
    const i64 band =
        ROUND_UP(divide_up(p->columns, divide_up(p->columns, BAND_COLUMNS)), TILE_COLUMNS);
    for (s.column = 0; s.column < p->columns; s.column += band) {
        s.columns = least(p->columns - s.column, band);
        pack_band(packed->b, moved(k.b, 0, s.column), k.depth, s.columns);
        for (s.row = 0; s.row < p->rows; s.row += TILE_ROWS) {
            if (s.column == 0 && s.row % ROWS_PACKED_AT_ONCE == 0)
                pack_rows(packed->a + s.row * ROW_STEP, moved(k.a, s.row, 0),
                          least(p->rows - s.row, ROWS_PACKED_AT_ONCE), k.depth);
            s.rows = least(p->rows - s.row, TILE_ROWS);
            run_sweep(&s);
        }
    }
}

static void multiply_region(const fg_task_site *site, i64 number)
{
    region p;
    begin_region(&p, site, number);
    for (i64 block = p.first_block; block < p.end_block; block++)
        multiply_block(&p, site->own, block);
}

const fg_cpu_tasks fg_tasks = {plan, {multiply_region, merge_slices}};

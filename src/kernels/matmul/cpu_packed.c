/* A product on the CPU, from packed panels.
 *
 * For each block of the depth, the rows of `a` are packed once. A band of the columns of `b` is
 * packed to stay in the L2 cache, and passes by one panel of rows after another. So the output is
 * written along its rows. */
#include "src/kernels/cpu/tile.h"

enum {
    /* On AVX-512, 6 by 4 takes fewer loads than 12 by 2, and is 9% faster on Ice Lake. */
    TILE_ROWS = 6,
    TILE_VECTORS = REGISTERS / 8,
    TILE_COLUMNS = TILE_VECTORS * LANES,
    DEPTH_BLOCK = (VECTOR_BITS == 512 ? 3072 : 1536) / sizeof(scalar),
    BAND_ITEMS = DEPTH_BLOCK * (VECTOR_BITS == 512 ? 128 : 160),
    MAX_BAND_COLUMNS = 512,
    MAX_ROWS = 1056,
    MAX_COLUMNS = BY_PRECISION(1536, 768),
    MULTIPLY_COST = 1,

    ROWS_PACKED_AT_ONCE = 48, /* whole tiles, and whole squares to transpose */

    /* A longer epilogue needs the registers for itself, and takes the tile from the L1 cache. */
    MAX_COST_IN_REGISTERS = 40,
};

#include "src/kernels/matmul/cpu_regions.h"

/* A vector's length of a panel's rows. A panel is a run of these, and so one stream in memory,
 * which is packed without shuffles from a matrix that lies by rows. */
typedef real chunk[TILE_ROWS];

typedef struct packed {
    scalar b[BAND_ITEMS];                      /* panels of TILE_COLUMNS, by depth */
    scalar strip[TILE_ROWS][MAX_BAND_COLUMNS]; /* finished tiles on their way to the epilogue */
    chunk a[]; /* panels; then the sums of earlier blocks, tile by tile */
} packed;

static void plan(fg_task_plan *plan, const void *job, int n_threads)
{
    const division *d = plan_regions(plan, job, n_threads);
    const i64 row_items = d->block_depth + (d->blocks > 1 ? ROUND_UP(d->columns, TILE_COLUMNS) : 0);
    plan->own_bytes = (i64)sizeof(packed) + d->rows * row_items * (i64)sizeof(scalar);
}

INLINE real *packed_row(chunk *panels, i64 chunks, unsigned row)
{
    return &panels[row / TILE_ROWS * chunks][row % TILE_ROWS];
}

INLINE void pack_by_squares(chunk *to, i64 chunks, matrix a, i64 rows, i64 depth)
{
    for (i64 k = 0; k < depth; k += LANES, to++) {
        for (i64 row = 0; row < rows; row += LANES) {
            real square[LANES];
            UNROLLED (i, LANES) {
                square[i] = k + i < depth ? read(transposed(a), k + i, row, rows - row) : splat(0);
                __builtin_prefetch(address(a, row, k + i + 2 * LANES), 0, 2);
            }
            transpose(square);
            for (int i = 0; i < least(rows - row, LANES); i++)
                *packed_row(to, chunks, row + i) = square[i];
        }
    }
}

INLINE void pack_by_rows(chunk *to, i64 chunks, matrix a, i64 rows, i64 depth)
{
    for (i64 row = 0; row < rows; row++) {
        real *first = packed_row(to, chunks, row);
        for (i64 k = 0; k < depth; k += LANES, first += TILE_ROWS)
            *first = read(a, row, k, depth - k);
    }
}

OUT_OF_LINE void pack_rows(chunk *to, matrix a, i64 rows, i64 depth)
{
    const i64 chunks = divide_up(depth, LANES);
    if (rows % TILE_ROWS)
        fill((scalar *)(to + rows / TILE_ROWS * chunks), chunks * TILE_ROWS * LANES, 0);
    if (a.line == 1 && a.item != 1) {
        WITH_KNOWN_DTYPE(a, pack_by_squares(to, chunks, a, rows, depth))
    } else {
        WITH_KNOWN_DTYPE(a, pack_by_rows(to, chunks, a, rows, depth))
    }
}

INLINE void pack_whole_panels(scalar *to, matrix b, i64 depth, i64 columns)
{
    for (i64 k = 0; k < depth; k++) {
        const char *from = address(b, k, 0);
        for (i64 j = 0; j < columns; j += TILE_COLUMNS) {
            UNROLLED (v, TILE_VECTORS) {
                const char *source = from + (j + v * LANES) * bytes_of(b.dtype);
                __builtin_prefetch(source + 8 * b.line * bytes_of(b.dtype), 0, 2);
                ((real *)(to + j * depth + k * TILE_COLUMNS))[v] = BY_DTYPE(b.dtype, load, source);
            }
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
            fill(to + j * depth, depth * TILE_COLUMNS, 0);
        copy_in(to + j * depth, TILE_COLUMNS, moved(b, 0, j), depth,
                least(columns - j, TILE_COLUMNS));
    }
}

/* One panel of rows against one band. */
typedef struct panel_product {
    region *region;
    packed *packed;
    chunk *panel;
    i64 row, column, rows, columns, depth;
    real *earlier; /* moves on with each tile */
    int is_first, is_last;
} panel_product;

INLINE void multiply_tile(tile *t, int vectors, const panel_product *s, i64 j)
{
    enum { CHUNKS_AHEAD = 4, CACHE_LINE = 64 };
    factors f = {0, LANES, 1, s->packed->b + j * s->depth, TILE_COLUMNS};
    chunk *c = s->panel;
    clear_tile(t, TILE_ROWS, vectors);
    for (const chunk *end = c + s->depth / LANES; c != end; c++) {
        UNROLLED (line, sizeof(chunk) / CACHE_LINE)
            __builtin_prefetch((char *)(c + CHUNKS_AHEAD) + line * CACHE_LINE);
        f.a = (scalar *)c;
        add_to_tile(t, TILE_ROWS, vectors, &f, LANES);
    }
    f.a = (scalar *)c;
    for (i64 k = s->depth % LANES; k > 0; k--)
        add_steps(t, TILE_ROWS, vectors, &f, 1);
}

INLINE void run_tile(panel_product *s, i64 j, int vectors, int ends_in_registers)
{
    real(*earlier)[TILE_VECTORS] = (void *)s->earlier;
    s->earlier += TILE_ROWS * TILE_VECTORS;
    tile t;
    multiply_tile(&t, vectors, s, j);
    if (!s->is_first) {
        EACH_IN_TILE (r, TILE_ROWS, v, vectors)
            t.at[r][v] += earlier[r][v];
    }
    if (!s->is_last) {
        EACH_IN_TILE (r, TILE_ROWS, v, vectors)
            earlier[r][v] = t.at[r][v];
    } else if (ends_in_registers) {
        EACH_IN_TILE (r, TILE_ROWS, v, vectors)
            splice(&s->region->epilogue, s->region->row + s->row + r,
                   s->region->column + s->column + j + v * LANES, LANES, &(real[]){t.at[r][v]}[0],
                   0);
    } else {
        EACH_IN_TILE (r, TILE_ROWS, v, vectors)
            ((real *)(s->packed->strip[r] + j))[v] = t.at[r][v];
    }
}

OUT_OF_LINE __attribute__((flatten)) void run_panel_product(panel_product *s)
{
    const int uses_registers =
        SPLICE_COST <= MAX_COST_IN_REGISTERS && s->rows == TILE_ROWS && !s->region->slice;
    const i64 done = uses_registers ? s->columns / TILE_COLUMNS * TILE_COLUMNS : 0;
    for (i64 j = 0; j < s->columns; j += TILE_COLUMNS) {
        if (s->columns - j > TILE_COLUMNS / 2)
            run_tile(s, j, TILE_VECTORS, uses_registers && j < done);
        else if (s->columns - j > LANES)
            run_tile(s, j, TILE_VECTORS / 2, 0);
        else
            run_tile(s, j, 1, 0);
    }
    if (s->is_last && done < s->columns)
        deliver(s->region, s->row, s->column + done, s->rows, s->columns - done,
                s->packed->strip[0] + done, MAX_BAND_COLUMNS);
}

/* Even bands, as wide as fit. */
static i64 band_columns(const region *p)
{
    const i64 fitting = least(BAND_ITEMS / greatest(p->d->block_depth, 1), MAX_BAND_COLUMNS);
    const i64 bands = divide_up(p->columns, fitting / TILE_COLUMNS * TILE_COLUMNS);
    return ROUND_UP(divide_up(p->columns, bands), TILE_COLUMNS);
}

static void multiply_block(region *p, packed *packed, i64 number)
{
    const block k = block_of(p, number);
    const i64 band = band_columns(p);
    panel_product s = {p,
                       packed,
                       .depth = k.depth,
                       .earlier = (real *)packed->a + p->d->rows * p->d->block_depth / LANES,
                       .is_first = number == p->first_block,
                       .is_last = number == p->end_block - 1};
    for (s.column = 0; s.column < p->columns; s.column += band) {
        s.columns = least(p->columns - s.column, band);
        pack_band(packed->b, moved(k.b, 0, s.column), k.depth, s.columns);
        for (s.row = 0; s.row < p->rows; s.row += TILE_ROWS) {
            s.rows = least(p->rows - s.row, TILE_ROWS);
            s.panel = packed->a + s.row / TILE_ROWS * divide_up(k.depth, LANES);
            if (s.column == 0 && s.row % ROWS_PACKED_AT_ONCE == 0)
                pack_rows(s.panel, moved(k.a, s.row, 0),
                          least(p->rows - s.row, ROWS_PACKED_AT_ONCE), k.depth);
            run_panel_product(&s);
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

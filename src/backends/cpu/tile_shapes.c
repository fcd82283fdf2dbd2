/* Choosing the axis that vectors run along, and the shape of a tile. */
#include "src/backends/cpu/tiling.h"

/* An item with a loop may be much work, so even a few are spread over many tiles. */
static int64_t most_per_tile(const fg_pass *pass, int64_t count, int64_t usual)
{
    enum { LEAST_TILES = 128 };
    return pass->kernel->footprint.has_loops ? fg_least(count / LEAST_TILES + 1, usual) : usual;
}

/* Without rows, a tile is at most FG_TILE_VECTORS vectors. */

enum { MAX_GATHERED_LINES = 16 };

static void choose_item_axis(fg_pass *pass, int lanes)
{
    if (2 * pass->extents[0] >= lanes || pass->rank == 1)
        return;
    int longest = 1;
    for (int axis = 2; axis < pass->rank; axis++)
        longest = pass->extents[axis] > pass->extents[longest] ? axis : longest;
    fg_pass_move_inward(pass, longest);
}

static bool gathers(const fg_pass *pass)
{
    for (int slot = 0; slot < pass->signature->n_parameters; slot++) {
        const fg_parameter p = pass->signature->parameters[slot];
        if (p.scope == FG_SCOPE_ITEM && p.access == FG_STRIDED && p.role != FG_ROLE_INDEX)
            return true;
    }
    return false;
}

/* Tiles are wide, for the prefetcher's sake. But an operand that runs across the vectors has the
 * next lines in the cache lines just fetched, so then a tile takes those lines too. */
static void shape_item_tiles(fg_tile_shape *s, const fg_pass *pass, int lanes)
{
    const int64_t lines = fg_greatest(pass->extents[1], 1);
    const int64_t most = most_per_tile(pass, pass->count / lanes, FG_TILE_VECTORS);
    int64_t vectors = most;
    if (lines > 1 && gathers(pass))
        vectors = fg_greatest(vectors / fg_least(lines, MAX_GATHERED_LINES), 1);
    const int64_t width = fg_greatest(fg_least(pass->extents[0], vectors * lanes), 1);
    vectors = fg_divide_up(width, lanes);
    const int64_t height = lines == 1 ? 1 : fg_least(lines, most / vectors);

    const bool keeps_innermost = pass->kept_axes & 1, keeps_lines = pass->kept_axes & 2;
    const int64_t sums_per_line = keeps_innermost ? vectors * lanes : 1;
    const int64_t tiles_per_flush =
        keeps_innermost ? FG_TILE_VECTORS / (keeps_lines ? 1 : height) : 1;
    /* With a field left out, gcc would first clear them all, which a small call would notice. */
    *s = (fg_tile_shape){
        .extents = {width, height},
        .counts = {fg_divide_up(pass->extents[0], width), fg_divide_up(pass->extents[1], height)},
        .cost = (int64_t)pass->kernel->footprint.cost * most,
        .n_functions = 1,
        .starts_safe = pass->in_place, /* It overwrites its inputs, so it cannot run twice. */
        .term_axis = 0,
        .terms_fill_lines = true,
        .axis_spacing = (int64_t)FG_TILE_VECTORS * lanes,
        .axis_width = sums_per_line * (keeps_lines ? height : 1),
        .axis_line_stride = keeps_lines ? sums_per_line : 0,
        .tiles_per_flush = tiles_per_flush,
        .min_task_tiles = tiles_per_flush,
        .max_tasks = FG_MAX_TASKS,
        .n_chunks = 1,
        .chunk_columns = 0,
        .padded_rows = 0,
        .repeat_bytes = 0,
    };
}

/* With rows, a tile is a block of whole rows, small enough to stay in the cache from one sweep to
 * the next. A few long rows make too few tiles, so their sweeps are cut into chunks of columns. */

enum {
    TILE_ITEMS = 1 << 13,
    TILE_ROW_BYTES = 1 << 15, /* This bounds the values that a tile's rows keep between sweeps. */
    FEW_ROWS = 32,
    MIN_CHUNK_COLUMNS = 4096,
    MAX_CHUNKS = FG_TILE_VECTORS,
    CHUNKED_TILE_ITEMS = 1 << 20,
    /* A task keeps a sum for every column, so these two bound the scratch memory. */
    MAX_SUMMING_TASKS = 64,
    MIN_SUMMED_ROWS = 16,
};

static void choose_column_axis(fg_pass *pass, int lanes)
{
    if (pass->extents[0] < lanes && pass->extents[1] > pass->extents[0]) {
        fg_pass_move_inward(pass, 1);
        pass->signature->column_axis = 1;
    }
}

static int64_t columns_per_chunk(const fg_pass *pass, int64_t columns, int lanes)
{
    const int64_t chunks = /* Threads that share a row would share its task's dense sums. */
        pass->n_rows < FEW_ROWS && !pass->n_dense_sums
            ? fg_least(columns / MIN_CHUNK_COLUMNS, MAX_CHUNKS)
            : 1;
    return fg_round_up(fg_divide_up(columns, fg_greatest(chunks, 1)), lanes);
}

/* Each lane then adds a term to its column's sum for every row, one after another. */
static bool adds_rows_in_turn(const fg_pass *pass)
{
    return pass->n_axis_sums > 0 && pass->signature->column_axis == 0;
}

static int64_t rows_per_tile(const fg_pass *pass, int64_t most, int lanes)
{
    const int64_t row_bytes = (int64_t)fg_cpu_kernel_of(pass)->row_bytes;
    const int64_t vectors = fg_least(TILE_ROW_BYTES / (row_bytes + 1) + 1, FG_TILE_VECTORS);
    const int64_t unit = pass->signature->column_axis ? lanes : 1;
    int64_t rows =
        fg_least(most, unit * most_per_tile(pass, pass->n_rows / unit, vectors * lanes / unit));
    if (adds_rows_in_turn(pass))
        rows = fg_least(rows, FG_TILE_VECTORS);
    rows -= rows > lanes ? rows % lanes : 0;
    return fg_greatest(fg_least(rows, pass->extents[1 - pass->signature->column_axis]), 1);
}

static void shape_row_tiles(fg_tile_shape *s, const fg_pass *pass, int lanes)
{
    const fg_footprint *footprint = &pass->kernel->footprint;
    const int column_axis = pass->signature->column_axis, row_axis = 1 - column_axis;
    const int64_t columns = fg_greatest(pass->extents[column_axis], 1);
    const int64_t chunk_columns = columns_per_chunk(pass, columns, lanes);
    const bool is_chunked = chunk_columns < columns;
    const bool sums_columns = pass->n_axis_sums > 0;
    const int64_t rows =
        rows_per_tile(pass, (is_chunked ? CHUNKED_TILE_ITEMS : TILE_ITEMS) / columns, lanes);
    const int64_t padded_columns = fg_round_up(columns, lanes);

    *s = (fg_tile_shape){
        .cost = footprint->cost * fg_least(fg_divide_up(rows * columns, lanes), FG_TASK_COST),
        .n_functions = 2 * (int)footprint->n_sweeps + 1,
        .starts_safe = true, /* Totals have only a term for each row, so this costs little. */
        .term_axis = row_axis,
        .axis_spacing = padded_columns,
        .axis_width = padded_columns,
        .axis_line_stride = column_axis,
        .tiles_per_flush = adds_rows_in_turn(pass) ? FG_TILE_VECTORS / rows : 1,
        .min_task_tiles = is_chunked     ? INT64_MAX
                          : sums_columns ? fg_divide_up(MIN_SUMMED_ROWS, rows)
                                         : 1,
        .max_tasks = sums_columns ? MAX_SUMMING_TASKS : FG_MAX_TASKS,
        .n_chunks = fg_divide_up(columns, chunk_columns),
        .chunk_columns = chunk_columns,
        .padded_rows = fg_round_up(rows, lanes),
    };
    s->extents[column_axis] = columns;
    s->counts[column_axis] = 1; /* Even an empty row has results. */
    s->extents[row_axis] = rows;
    s->counts[row_axis] = fg_divide_up(pass->extents[row_axis], rows);
    if (!is_chunked && column_axis == 0)
        s->repeat_bytes = (size_t)(rows * padded_columns) * footprint->n_repeats *
                          fg_dtype_bytes(pass->signature->dtype);
}

/* Either kind */

void fg_choose_vector_axis(fg_pass *pass, const fg_isa *isa)
{
    (pass->signature->has_rows ? choose_column_axis : choose_item_axis)(pass, fg_lanes(pass, isa));
}

void fg_choose_tile_shape(fg_tile_shape *shape, const fg_pass *pass, int lanes)
{
    (pass->signature->has_rows ? shape_row_tiles : shape_item_tiles)(shape, pass, lanes);
}

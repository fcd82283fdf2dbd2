/* Checking a pattern, and grouping its entries by row and by column. */
#include "src/sparse/pattern.h"

#include "src/base/base.h"

#include <inttypes.h>
#include <string.h>

void fg_group_by_key(int32_t *grouped, int32_t *starts, int32_t n_keys, int32_t count,
                     const int32_t *keys, const int32_t *order)
{
    memset(starts, 0, ((size_t)n_keys + 1) * sizeof *starts);
    for (int32_t k = 0; k < count; k++)
        starts[keys[k]]++;
    for (int32_t key = 0; key < n_keys; key++)
        starts[key + 1] += starts[key];
    for (int32_t k = count; k-- > 0;) {
        const int32_t position = order ? order[k] : k;
        grouped[--starts[keys[position]]] = position;
    }
}

static fg_status keep(const int32_t **out, fg_pattern *p, int64_t count, const int32_t *array)
{
    const size_t bytes = (size_t)count * sizeof *array;
    void *memory;
    if (count == 0)
        return FG_OK;
    FG_TRY(p->device->backend->allocate(p->device, bytes, FG_ZEROS, &memory));
    *out = p->arrays[p->n_arrays++] = memory;
    return p->device->backend->upload(p->device, memory, array, bytes);
}

static bool is_moved_along(int32_t line, const int32_t *starts, const int32_t *sources,
                           const int32_t *others)
{
    const int32_t length = starts[line + 1] - starts[line];
    bool is_moved = line > 0 && starts[line] - starts[line - 1] == length;
    for (int32_t k = starts[line]; is_moved && k < starts[line + 1]; k++)
        is_moved = sources[k] - sources[k - length] == length &&
                   others[sources[k]] - others[sources[k - length]] == 1;
    return is_moved;
}

static fg_status keep_models(fg_lines *lines, fg_pattern *p, const int32_t *starts,
                             const int32_t *sources, const int32_t *others, int32_t *models)
{
    int32_t n_moved = 0;
    for (int32_t line = 0; line < lines->count; line++) {
        models[line] = is_moved_along(line, starts, sources, others) ? models[line - 1] : line;
        n_moved += models[line] != line;
    }
    return keep(&lines->models, p, n_moved > lines->count / 2 ? lines->count : 0, models);
}

/* The lines' others are those as given, at first. */
static fg_status group(fg_lines *lines, fg_pattern *p, const int32_t *keys, const int32_t *others,
                       int32_t *work)
{
    int32_t *starts = work, *models = starts + lines->count + 1, *list = models + lines->count;
    bool is_in_order = true;
    fg_group_by_key(list, starts, lines->count, (int32_t)p->n_entries, keys, NULL);
    FG_TRY(keep(&lines->starts, p, lines->count + 1, starts));
    FG_TRY(keep_models(lines, p, starts, list, others, models));
    for (int64_t k = 0; k < p->n_entries; k++)
        is_in_order &= list[k] == k;
    if (!is_in_order) {
        FG_TRY(keep(&lines->sources, p, p->n_entries, list));
        for (int64_t k = 0; k < p->n_entries; k++)
            list[k] = others[list[k]];
        FG_TRY(keep(&lines->others, p, p->n_entries, list));
    }
    for (int32_t line = 0; line < lines->count; line++) {
        if (starts[line + 1] - starts[line] >= FG_LONG_LINE)
            list[lines->n_long++] = line;
    }
    return keep(&lines->long_lines, p, lines->n_long, list);
}

static fg_status fill(fg_pattern *p, const int32_t *rows, const int32_t *columns, int32_t *work)
{
    FG_TRY(keep(&p->rows, p, p->n_entries, rows));
    FG_TRY(keep(&p->columns, p, p->n_entries, columns));
    p->by_row.others = p->columns;
    p->by_column.others = p->rows;
    FG_TRY(group(&p->by_row, p, rows, columns, work));
    return group(&p->by_column, p, columns, rows, work);
}

static fg_status check_sizes(int64_t n_rows, int64_t n_columns, int64_t n_entries)
{
    FG_TRY(fg_check_count("rows", n_rows, INT32_MAX - 1));
    FG_TRY(fg_check_count("columns", n_columns, INT32_MAX - 1));
    return fg_check_count("entries", n_entries, INT32_MAX - 1);
}

fg_status fg_pattern_from_triplets(fg_pattern **out, fg_device *device, int64_t n_rows,
                                   int64_t n_columns, int64_t n_entries, const int32_t *rows,
                                   const int32_t *columns)
{
    FG_REQUIRE_OUT(out);
    FG_REQUIRE(device);
    FG_TRY(check_sizes(n_rows, n_columns, n_entries));
    for (int64_t k = 0; k < n_entries; k++) {
        FG_REQUIRE(rows);
        FG_REQUIRE(columns);
        if (rows[k] < 0 || rows[k] >= n_rows || columns[k] < 0 || columns[k] >= n_columns)
            return FG_FAIL(FG_ERR_INDEX,
                           "entry %" PRId64
                           " is at row %d and column %d, outside a matrix of %" PRId64
                           " by %" PRId64 " whose indices count from 0",
                           k, rows[k], columns[k], n_rows, n_columns);
    }

    fg_pattern *p = fg_allocate(1, sizeof *p);
    if (!p)
        return FG_ERR_NOMEM;
    *p = (fg_pattern){fg_device_retain(device), 1, n_entries, .by_row.count = (int)n_rows,
                      .by_column.count = (int)n_columns};
    pthread_mutex_init(&p->lock, NULL);
    int32_t *work =
        fg_allocate((size_t)(2 * fg_greatest(n_rows, n_columns) + 1 + n_entries), sizeof *work);
    const fg_status status = work ? fill(p, rows, columns, work) : FG_ERR_NOMEM;
    fg_free(work);
    if (status == FG_OK)
        *out = p;
    else
        fg_pattern_free(p);
    return status;
}

static fg_status check_row_starts(int64_t n_rows, int64_t n_entries, const int32_t *row_starts)
{
    FG_REQUIRE(row_starts);
    if (row_starts[0] != 0)
        return FG_FAIL(FG_ERR_ARGUMENT, "row 0 starts at entry %d, but entries count from 0",
                       row_starts[0]);
    for (int64_t row = 0; row < n_rows; row++) {
        if (row_starts[row + 1] < row_starts[row])
            return FG_FAIL(FG_ERR_ARGUMENT,
                           "row_starts decreases: row %" PRId64 " starts at %d and ends at %d", row,
                           row_starts[row], row_starts[row + 1]);
    }
    if (row_starts[n_rows] != n_entries)
        return FG_FAIL(FG_ERR_SHAPE,
                       "row_starts[%" PRId64 "] ends the last row at %d, but there are %" PRId64
                       " entries",
                       n_rows, row_starts[n_rows], n_entries);
    return FG_OK;
}

fg_status fg_pattern_from_csr(fg_pattern **out, fg_device *device, int64_t n_rows,
                              int64_t n_columns, int64_t n_entries, const int32_t *row_starts,
                              const int32_t *columns)
{
    FG_REQUIRE_OUT(out);
    FG_TRY(check_sizes(n_rows, n_columns, n_entries));
    FG_TRY(check_row_starts(n_rows, n_entries, row_starts));
    int32_t *rows = fg_allocate((size_t)n_entries, sizeof *rows);
    if (!rows)
        return FG_ERR_NOMEM;
    for (int32_t row = 0; row < n_rows; row++) {
        for (int32_t k = row_starts[row]; k < row_starts[row + 1]; k++)
            rows[k] = row;
    }
    const fg_status status =
        fg_pattern_from_triplets(out, device, n_rows, n_columns, n_entries, rows, columns);
    fg_free(rows);
    return status;
}

fg_pattern *fg_pattern_retain(fg_pattern *pattern)
{
    if (pattern)
        pattern->references++;
    return pattern;
}

void fg_pattern_free(fg_pattern *pattern)
{
    if (!pattern || --pattern->references > 0)
        return;
    if (pattern->solver)
        pattern->free_solver(pattern->solver);
    for (int i = 0; i < pattern->n_arrays; i++)
        pattern->device->backend->release(pattern->device, pattern->arrays[i]);
    pthread_mutex_destroy(&pattern->lock);
    fg_device_close(pattern->device);
    fg_free(pattern);
}

int64_t fg_pattern_rows(const fg_pattern *pattern)
{
    return pattern ? pattern->by_row.count : 0;
}

int64_t fg_pattern_columns(const fg_pattern *pattern)
{
    return pattern ? pattern->by_column.count : 0;
}

int64_t fg_pattern_entries(const fg_pattern *pattern)
{
    return pattern ? pattern->n_entries : 0;
}

#include "src/backends/cpu/tiling.h"
#include "src/runtime/device/host.h"

#include <math.h>

static int64_t count_plain_totals(const fg_pass *pass)
{
    return pass->kernel->footprint.n_totals / (uint32_t)fg_sums_for(pass->signature, 1);
}

size_t fg_tile_term_bytes(const fg_pass *pass, int lanes)
{
    const int64_t terms = count_plain_totals(pass) * FG_TILE_VECTORS * lanes;
    return pass->signature->is_mean ? (size_t)terms * fg_dtype_bytes(pass->signature->dtype) : 0;
}

bool fg_derive_scaled_totals(double *totals, const fg_pass *pass)
{
    const int64_t count = count_plain_totals(pass);
    for (int64_t k = 0; k < count; k++) {
        if (!isfinite(totals[k]))
            return false;
        if (pass->signature->is_mean)
            totals[count + k] = totals[k] * FG_SUM_SCALE;
    }
    return true;
}

void fg_find_scaled_totals(const fg_tile *tile, const fg_pass *pass, const fg_tiling *tiling)
{
    if (!pass->signature->is_mean || fg_derive_scaled_totals(tile->totals, pass))
        return;
    const int64_t lanes = tiling->lanes, width = tile->extents[tiling->shape.term_axis];
    const int64_t height = tiling->shape.terms_fill_lines ? tile->extents[1] : 1;
    const int64_t count = count_plain_totals(pass), vectors = fg_divide_up(width, lanes);
    for (int64_t k = 0; k < count; k++) {
        long double sum = 0;
        for (int64_t line = 0; line < height; line++) {
            for (int64_t i = 0; i < width; i++)
                sum +=
                    fg_host_load(tile->terms, pass->signature->dtype,
                                 ((line * vectors + i / lanes) * count + k) * lanes + i % lanes) *
                    FG_SUM_SCALE;
        }
        tile->totals[count + k] = (double)sum;
    }
}

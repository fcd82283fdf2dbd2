/* The host's part in a dense gradient: see fg_dense_gradient. */
#include "src/runtime/device/host.h"

#include <string.h>

void fg_clear_direct_gradients(const fg_pass *pass)
{
    for (int i = 0; i < pass->n_dense; i++) {
        const fg_dense_gradient *it = &pass->dense[i];
        if (it->is_direct)
            memset(it->data, 0, (size_t)it->size * fg_dtype_bytes(it->dtype));
    }
}

void fg_store_dense_gradients(const fg_pass *pass, double *sums, int64_t n_copies)
{
    const int64_t width = pass->n_dense_sums;
    for (int64_t apart = 1; apart < n_copies; apart *= 2) {
        for (int64_t copy = 0; copy + apart < n_copies; copy += 2 * apart) {
            for (int64_t i = copy * width; i < (copy + 1) * width; i++)
                sums[i] += sums[i + apart * width];
        }
    }
    for (int k = 0; k < pass->n_dense; k++) {
        const fg_dense_gradient *it = &pass->dense[k];
        for (int64_t i = 0; !it->is_direct && i < it->size; i++)
            fg_host_store(it->data, it->dtype, i, n_copies ? sums[it->first_sum + i] : 0);
    }
}

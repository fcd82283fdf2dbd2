/* An index plan is a tensor whose one allocation holds the indices, and then their order. */
#include "src/base/base.h"
#include "src/runtime/device/host.h"
#include "src/tensor/tensor.h"

#include <fusegrad/structure.h>

#include <string.h>

static size_t order_offset(const fg_tensor *indices)
{
    return (size_t)fg_round_up((int64_t)fg_tensor_bytes(indices), sizeof(int32_t));
}

/* `image` holds the indices, and has room for their order after them. */
static fg_status append_order(char *image, const fg_tensor *indices)
{
    const int64_t count = indices->size;
    int32_t *keys = fg_allocate((size_t)count, 5 * sizeof *keys);
    if (!keys)
        return FG_ERR_NOMEM;
    for (int64_t i = 0; i < count; i++) {
        const int64_t index = fg_host_load_integer(image, indices->dtype, i);
        keys[i] = index < 0 || index > INT32_MAX ? INT32_MAX : (int32_t)index;
    }
    const fg_order order = fg_order_by_key(keys, count, INT32_MAX, keys + count);
    char *after_keys =
        mempcpy(image + order_offset(indices), order.keys, (size_t)count * sizeof *keys);
    memcpy(after_keys, order.units, (size_t)count * sizeof *keys);
    fg_free(keys);
    return FG_OK;
}

static fg_status make_plan(fg_tensor **out, const fg_tensor *indices, char *image, int64_t length)
{
    fg_tensor *whole;
    FG_TRY(fg_tensor_read(indices, image, fg_tensor_bytes(indices)));
    FG_TRY(append_order(image, indices));
    FG_TRY(fg_tensor_create(&whole, indices->device, indices->dtype, 1, &length, image));
    whole->is_read_only = true;

    const fg_status status =
        fg_tensor_view(out, whole, 0, indices->shape.rank, indices->shape.extents, NULL);
    const int32_t *keys = (const int32_t *)(whole->data + order_offset(indices));
    if (status == FG_OK)
        (*out)->order = (fg_order){keys, keys + indices->size};
    fg_tensor_free(whole);
    return status;
}

fg_status fg_index_plan(fg_tensor **out, fg_tensor *indices)
{
    FG_REQUIRE_OUT(out);
    FG_REQUIRE(indices);
    if (!fg_is_integer(indices->dtype))
        return FG_FAIL(FG_ERR_ARGUMENT, "indices is %s, but a plan is made of integers",
                       fg_dtype_name(indices->dtype));
    FG_TRY(fg_check_count("indices in a plan", indices->size, INT32_MAX - 1));

    const size_t element = fg_dtype_bytes(indices->dtype);
    const size_t bytes = order_offset(indices) + 2 * (size_t)indices->size * sizeof(int32_t);
    char *image = fg_allocate(bytes, 1);
    const fg_status status =
        image ? make_plan(out, indices, image, (int64_t)(bytes / element)) : FG_ERR_NOMEM;
    fg_free(image);
    return status;
}

#include "src/runtime/bind/layout.h"

#include "src/runtime/device/device.h"

#include <stdlib.h>

#define EACH_STRIDED(slot, pass)                                                                   \
    for (int slot = 0; slot < (pass)->signature->n_parameters; slot++)                             \
        if (fg_has_strides((pass)->signature->parameters[slot]))

static bool is_kept(const fg_pass *pass, int axis)
{
    return pass->kept_axes >> axis & 1;
}

static void swap_with_inner(fg_pass *pass, int axis)
{
    const int64_t extent = pass->extents[axis];
    pass->extents[axis] = pass->extents[axis - 1];
    pass->extents[axis - 1] = extent;
    if (is_kept(pass, axis) != is_kept(pass, axis - 1))
        pass->kept_axes ^= 3u << (axis - 1);
    EACH_STRIDED (slot, pass) {
        long long *strides = pass->bindings[slot].strides;
        const long long stride = strides[axis];
        strides[axis] = strides[axis - 1];
        strides[axis - 1] = stride;
    }
}

void fg_pass_move_inward(fg_pass *pass, int axis)
{
    for (; axis > 0; axis--)
        swap_with_inner(pass, axis);
}

static void remove_axis(fg_pass *pass, int axis)
{
    while (++axis < pass->rank)
        swap_with_inner(pass, axis);
    pass->kept_axes &= ~(1u << --pass->rank);
}

static void append_unit_axis(fg_pass *pass, int axis, long long stride)
{
    pass->extents[axis] = 1;
    EACH_STRIDED (slot, pass)
        pass->bindings[slot].strides[axis] = stride;
}

/* Whether most operands in memory take shorter steps along this axis than along the one inside. */
static bool belongs_inside(const fg_pass *pass, int axis)
{
    int votes = 0;
    EACH_STRIDED (slot, pass) {
        const fg_parameter parameter = pass->signature->parameters[slot];
        const long long own = llabs(pass->bindings[slot].strides[axis]);
        const long long inner = llabs(pass->bindings[slot].strides[axis - 1]);
        if (own && inner && parameter.role != FG_ROLE_INDEX)
            votes += (own < inner) - (own > inner);
    }
    return votes > 0;
}

static bool continues_inner(const fg_pass *pass, int axis)
{
    EACH_STRIDED (slot, pass) {
        const long long *strides = pass->bindings[slot].strides;
        if (strides[axis] != strides[axis - 1] * pass->extents[axis - 1])
            return false;
    }
    return is_kept(pass, axis) == is_kept(pass, axis - 1);
}

int fg_pass_add_unit_axis(fg_pass *pass)
{
    append_unit_axis(pass, pass->rank, 0);
    return pass->rank++;
}

fg_binding *fg_pass_add_guest(fg_pass *pass)
{
    const int slot = pass->signature->n_parameters++;
    pass->signature->parameters[slot] = (fg_parameter){.scope = FG_SCOPE_ITEM};
    pass->bindings[slot] = (fg_binding){0};
    return &pass->bindings[slot];
}

void fg_pass_simplify(fg_pass *pass, int first)
{
    for (int axis = pass->rank; axis-- > first;) {
        if (pass->extents[axis] == 1)
            remove_axis(pass, axis);
    }
    for (int next = first + 1; next < pass->rank; next++) {
        for (int axis = next; axis > first && belongs_inside(pass, axis); axis--)
            swap_with_inner(pass, axis);
    }
    for (int axis = pass->rank; axis-- > first + 1;) {
        if (continues_inner(pass, axis)) {
            pass->extents[axis - 1] *= pass->extents[axis];
            remove_axis(pass, axis);
        }
    }
    if (pass->rank == first)
        append_unit_axis(pass, pass->rank++, 1);
    if (pass->rank == 1)
        append_unit_axis(pass, 1, 0);
}

static fg_access access_of(fg_parameter parameter, long long stride)
{
    if (parameter.access == FG_SUPPLIED)
        return FG_SUPPLIED;
    if (parameter.role == FG_ROLE_INDEX || parameter.scope == FG_SCOPE_AXES)
        return FG_STRIDED;
    if (stride == 0 && !fg_is_written(parameter))
        return FG_BROADCAST;
    if (parameter.width && stride == parameter.width)
        return FG_INTERLEAVED;
    return stride == 1 ? FG_CONTIGUOUS : FG_STRIDED;
}

static void complete_signature(fg_pass *pass)
{
    pass->signature->keeps_innermost = is_kept(pass, 0);
    EACH_STRIDED (slot, pass) {
        fg_parameter *parameter = &pass->signature->parameters[slot];
        const int axis = parameter->scope == FG_SCOPE_ROW ? 1 - pass->signature->column_axis : 0;
        parameter->access = access_of(*parameter, pass->bindings[slot].strides[axis]);
    }
}

void fg_lay_out(fg_pass *pass, const fg_backend *backend, const fg_device *device)
{
    fg_pass_simplify(pass, pass->signature->has_rows); /* the columns stay where they are */
    if (backend->arrange)
        backend->arrange(device, pass);
    complete_signature(pass);
}

void fg_lay_out_job(fg_pass *pass, const fg_prewritten *kernel, const void *operands,
                    const fg_device *device)
{
    const fg_edition *edition = kernel->editions[device->backend->processor];
    const uint16_t n_parameters = pass->signature->n_parameters;
    kernel->describe(pass, operands);
    pass->signature->n_parameters = n_parameters;
    *pass->source = (fg_template){.group = 1};
    if (edition->configure)
        edition->configure(device, pass);
    pass->signature->rank = device->backend->processor == FG_ON_CUDA ? (uint8_t)pass->rank : 0;
    complete_signature(pass);
}

bool fg_pass_is_aligned(const fg_pass *pass, int slot, size_t bytes)
{
    const fg_binding *binding = &pass->bindings[slot];
    uintptr_t offsets = (uintptr_t)binding->data;
    for (int axis = 1; axis < pass->rank; axis++)
        offsets |= (uintptr_t)binding->strides[axis] *
                   fg_dtype_bytes(pass->signature->parameters[slot].dtype);
    return (offsets & (bytes - 1)) == 0;
}

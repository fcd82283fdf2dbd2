#include "src/runtime/bind/layout.h"

#include "src/runtime/device/device.h"

#include <stdlib.h>
#include <string.h>

void fg_layout_begin(fg_layout *layout, fg_pass *pass)
{
    layout->rank = pass->rank;
    layout->extents = pass->extents;
    layout->kept_axes = pass->kept_axes;
    layout->n_parameters = pass->signature->n_parameters;
    layout->parameters = pass->signature->parameters;
    layout->bindings = pass->bindings;
    layout->n_operands = 0;
}

void fg_layout_end(const fg_layout *layout, fg_pass *pass)
{
    pass->rank = layout->rank;
    pass->kept_axes = layout->kept_axes;
}

long long *fg_layout_add_operand(fg_layout *layout)
{
    return memset(layout->operands[layout->n_operands++], 0, sizeof *layout->operands);
}

/* The arrays that follow the axes are numbered with the parameters first, and then the operands. */
#define EACH_STRIDED(i, layout)                                                                    \
    for (int i = 0; i < (layout)->n_parameters + (layout)->n_operands; i++)                        \
        if (i >= (layout)->n_parameters || fg_has_strides((layout)->parameters[i]))

static long long *strides_of(fg_layout *l, int i)
{
    return i < l->n_parameters ? l->bindings[i].strides : l->operands[i - l->n_parameters];
}

static bool is_in_memory(const fg_layout *l, int i)
{
    return i >= l->n_parameters || l->parameters[i].role != FG_ROLE_INDEX;
}

static bool is_kept(const fg_layout *l, int axis)
{
    return l->kept_axes >> axis & 1;
}

static void swap_with_inner(fg_layout *l, int axis)
{
    const int64_t extent = l->extents[axis];
    l->extents[axis] = l->extents[axis - 1];
    l->extents[axis - 1] = extent;
    if (is_kept(l, axis) != is_kept(l, axis - 1))
        l->kept_axes ^= 3u << (axis - 1);
    EACH_STRIDED (i, l) {
        long long *strides = strides_of(l, i);
        const long long stride = strides[axis];
        strides[axis] = strides[axis - 1];
        strides[axis - 1] = stride;
    }
}

void fg_layout_move_inward(fg_layout *layout, int axis)
{
    for (; axis > 0; axis--)
        swap_with_inner(layout, axis);
}

static void remove_axis(fg_layout *l, int axis)
{
    while (++axis < l->rank)
        swap_with_inner(l, axis);
    l->kept_axes &= ~(1u << --l->rank);
}

static void set_unit_axis(fg_layout *l, int axis, long long stride)
{
    l->extents[axis] = 1;
    EACH_STRIDED (i, l)
        strides_of(l, i)[axis] = stride;
}

int fg_layout_add_unit_axis(fg_layout *layout)
{
    set_unit_axis(layout, layout->rank, 0);
    return layout->rank++;
}

/* Whether most arrays in memory have a shorter stride along this axis than along the one inside. */
static bool belongs_inside(fg_layout *l, int axis)
{
    int votes = 0;
    EACH_STRIDED (i, l) {
        const long long *strides = strides_of(l, i);
        const long long own = llabs(strides[axis]), inner = llabs(strides[axis - 1]);
        if (own && inner && is_in_memory(l, i))
            votes += (own < inner) - (own > inner);
    }
    return votes > 0;
}

static bool continues_inner(fg_layout *l, int axis)
{
    EACH_STRIDED (i, l) {
        const long long *strides = strides_of(l, i);
        if (strides[axis] != strides[axis - 1] * l->extents[axis - 1])
            return false;
    }
    return is_kept(l, axis) == is_kept(l, axis - 1);
}

void fg_layout_simplify(fg_layout *layout, int first)
{
    for (int axis = layout->rank; axis-- > first;) {
        if (layout->extents[axis] == 1)
            remove_axis(layout, axis);
    }
    for (int next = first + 1; next < layout->rank; next++) {
        for (int axis = next; axis > first && belongs_inside(layout, axis); axis--)
            swap_with_inner(layout, axis);
    }
    for (int axis = layout->rank; axis-- > first + 1;) {
        if (continues_inner(layout, axis)) {
            layout->extents[axis - 1] *= layout->extents[axis];
            remove_axis(layout, axis);
        }
    }
    if (layout->rank == first)
        set_unit_axis(layout, layout->rank++, 1);
    if (layout->rank == 1)
        set_unit_axis(layout, 1, 0);
}

/* Passes */

void fg_pass_move_inward(fg_pass *pass, int axis)
{
    fg_layout layout;
    fg_layout_begin(&layout, pass);
    fg_layout_move_inward(&layout, axis);
    fg_layout_end(&layout, pass);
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

void fg_complete_signature(fg_pass *pass)
{
    fg_signature *signature = pass->signature;
    signature->keeps_innermost = pass->kept_axes & 1;
    for (int slot = 0; slot < signature->n_parameters; slot++) {
        fg_parameter *parameter = &signature->parameters[slot];
        const int axis = parameter->scope == FG_SCOPE_ROW ? 1 - signature->column_axis : 0;
        if (fg_has_strides(*parameter))
            parameter->access = access_of(*parameter, pass->bindings[slot].strides[axis]);
    }
}

void fg_lay_out(fg_pass *pass, const fg_device *device)
{
    fg_layout layout;
    fg_layout_begin(&layout, pass);
    fg_layout_simplify(&layout, pass->signature->has_rows); /* The columns stay where they are. */
    fg_layout_end(&layout, pass);
    if (device->backend->arrange)
        device->backend->arrange(device, pass);
    fg_complete_signature(pass);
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

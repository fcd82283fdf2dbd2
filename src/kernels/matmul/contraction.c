#include "src/kernels/matmul/contraction.h"

#include "src/base/base.h"
#include "src/runtime/bind/layout.h"

_Static_assert(sizeof(fg_matmul_job) <= FG_JOB_BYTES, "a step has room for the job");

static int64_t extent_or_one(const fg_shape *shape, int axis)
{
    return axis < 0 ? 1 : shape->extents[axis];
}

static fg_status mismatch(const fg_shape *a, const fg_shape *b, const char *reason)
{
    return FG_FAIL(FG_ERR_SHAPE, "a has shape %s and b has shape %s, but %s", fg_describe(a).text,
                   fg_describe(b).text, reason);
}

fg_status fg_contraction_of(fg_contraction *c, const fg_shape *a, const fg_shape *b)
{
    if (a->rank == 0 || b->rank == 0)
        return mismatch(a, b, "each needs at least one axis");
    const int a_rows = a->rank - 2, a_depth = a->rank - 1;
    const int b_columns = b->rank > 1 ? b->rank - 1 : -1, b_depth = b->rank > 1 ? b->rank - 2 : 0;
    if (a->extents[a_depth] != b->extents[b_depth])
        return mismatch(a, b, "the inner sizes must match");

    c->rank = 0;
    c->axes[c->rank++] = (fg_shared_axis){extent_or_one(b, b_columns), {-1, b_columns}};
    c->axes[c->rank++] = (fg_shared_axis){a->extents[a_depth], {a_depth, b_depth}};
    c->axes[c->rank++] = (fg_shared_axis){extent_or_one(a, a_rows), {a_rows, -1}};
    for (int i = a->rank - 3, j = b->rank - 3; i >= 0 || j >= 0; i--, j--) {
        const int64_t in_a = extent_or_one(a, i), in_b = extent_or_one(b, j);
        if (in_a != in_b && in_a != 1 && in_b != 1)
            return mismatch(a, b, "the axes before the last two must broadcast");
        c->axes[c->rank++] = (fg_shared_axis){in_a == 1 ? in_b : in_a, {i, j}};
    }

    c->product.rank = 0;
    for (int i = c->rank; i-- > 0;) {
        fg_shared_axis *axis = &c->axes[i];
        const bool is_kept = i != 1 && (axis->of[FG_SIDE_A] >= 0 || axis->of[FG_SIDE_B] >= 0);
        axis->of[FG_SIDE_PRODUCT] = is_kept ? c->product.rank : -1;
        if (is_kept)
            c->product.extents[c->product.rank++] = axis->extent;
    }
    return FG_OK;
}

/* The job */

static int64_t stride_of(const fg_contraction *c, fg_side side, const fg_shared_axis *axis)
{
    const fg_tensor *t = c->tensors[side];
    return extent_or_one(&t->shape, axis->of[side]) == 1 ? 0 : t->strides[axis->of[side]];
}

static void add_depth(fg_matmul_job *job, int64_t extent, int64_t in_a, int64_t in_b)
{
    int last = job->depth_rank - 1;
    const bool continues = in_a == job->a.depth_strides[last] * job->depths[last] &&
                           in_b == job->b.depth_strides[last] * job->depths[last];
    if (extent == 1 || job->depths[0] == 0)
        return;
    if (extent == 0) {
        job->depth_rank = 1;
        job->depths[0] = 0;
    } else if (continues) {
        job->depths[last] *= extent;
    } else {
        last += job->depths[last] > 1;
        job->depth_rank = last + 1;
        job->depths[last] = extent;
        job->a.depth_strides[last] = in_a;
        job->b.depth_strides[last] = in_b;
    }
}

/* Each of the contraction's axes is either an axis of the items or one that is summed over. The
 * two factors become the operands of the items' layout. */
static void assign_axes(fg_matmul_job *job, fg_layout *items, const fg_contraction *c)
{
    const fg_side sides[2] = {c->target == FG_SIDE_A ? FG_SIDE_PRODUCT : FG_SIDE_A,
                              c->target == FG_SIDE_B ? FG_SIDE_PRODUCT : FG_SIDE_B};
    fg_factor *const factors[2] = {&job->a, &job->b};
    for (int i = 0; i < 2; i++) {
        factors[i]->data = c->tensors[sides[i]]->data;
        factors[i]->dtype = c->tensors[sides[i]]->dtype;
        fg_layout_add_operand(items);
    }
    for (const fg_shared_axis *axis = c->axes; axis < c->axes + c->rank; axis++) {
        const int64_t strides[2] = {stride_of(c, sides[0], axis), stride_of(c, sides[1], axis)};
        const int own = items->rank - 1 - axis->of[c->target];
        if (axis->of[c->target] < 0 || items->extents[own] != axis->extent)
            add_depth(job, axis->extent, strides[0], strides[1]);
        else
            for (int i = 0; i < 2; i++)
                items->operands[i][own] = strides[i];
    }
}

/* The innermost axis from `first` on along which a factor stays the same, or else a new axis. */
static int axis_without(fg_layout *items, int factor, int first)
{
    for (int axis = first; axis < items->rank; axis++) {
        if (items->operands[factor][axis] == 0)
            return axis;
    }
    return fg_layout_add_unit_axis(items);
}

/* The items' axes are in the order of memory by now, so the output's rows should run along the
 * inner of the two. Where that makes a the factor with the columns, the two change places. */
static bool choose_columns_and_rows(fg_layout *items)
{
    if (items->extents[0] == 1)
        items->operands[0][0] = items->operands[1][0] = 0;
    int without[2] = {axis_without(items, 0, 0), axis_without(items, 1, 0)};
    if (without[0] == without[1])
        without[1] = axis_without(items, 1, without[0] + 1);

    const int64_t columns = items->extents[without[0]], rows = items->extents[without[1]];
    const bool swaps = fg_least(columns, rows) <= FG_FEW_ROWS && columns != rows
                           ? columns < rows
                           : without[1] < without[0];
    const int first = without[swaps], second = without[!swaps];
    fg_layout_move_inward(items, second);
    fg_layout_move_inward(items, first + (first < second));
    return swaps;
}

static void describe(void *out, fg_layout *items, const void *context)
{
    const fg_contraction *c = context;
    fg_matmul_job *job = out;
    *job = (fg_matmul_job){
        .depths = {1}, .batches = 1, .rounds = 1, .depth_rank = 1, .allows_tf32 = c->allows_tf32};
    assign_axes(job, items, c);
    fg_layout_simplify(items, 0);
    const bool swaps = choose_columns_and_rows(items);

    job->rank = items->rank;
    for (int axis = 0; axis < items->rank; axis++) {
        job->extents[axis] = items->extents[axis];
        job->batches *= axis < 2 ? 1 : items->extents[axis];
        job->a.strides[axis] = items->operands[0][axis];
        job->b.strides[axis] = items->operands[1][axis];
    }
    for (int axis = 1; axis < job->depth_rank; axis++)
        job->rounds *= job->depths[axis];
    if (swaps) {
        const fg_factor a = job->a;
        job->a = job->b;
        job->b = a;
    }
}

const fg_prewritten fg_matmul_kernel = {describe,
                                        {[FG_ON_INTERP] = &fg_matmul_reference,
                                         [FG_ON_CPU] = &fg_matmul_on_cpu,
                                         [FG_ON_CUDA] = &fg_matmul_on_cuda}};

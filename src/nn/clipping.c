/* The norm is by Blue's method: small, medium and large elements each have a sum of squares, with a
 * scale of its own. So one pass over the gradients does, and no square leaves the range. */
#include "src/nn/optimizer.h"

#include "src/base/base.h"
#include "src/runtime/call/formula.h"

#include <fusegrad/structure.h>

#include <math.h>

enum { SMALL, MEDIUM, LARGE, N_CLASSES };

/* Elements above `bound` are divided by `scale`, and those below its reciprocal multiplied. */
typedef struct classes {
    double bound, scale;
} classes;

static classes classes_of(fg_dtype dtype)
{
    return dtype == FG_F64 ? (classes){0x1p400, 0x1p700} : (classes){0x1p40, 0x1p86};
}

fg_status fg_clipping_allocate(fg_optimizer *o, fg_dtype real)
{
    fg_device *device = o->each.device;
    int64_t rows = 1;
    for (int i = 0; i < o->count; i++)
        rows += fg_foreach_parts(o->parameters[i].weight);
    FG_TRY(fg_tensor_create(&o->squares, device, real, 2, (int64_t[]){rows, N_CLASSES}, NULL));
    FG_TRY(fg_tensor_create(&o->norm, device, FG_F64, 0, NULL, &(double){NAN}));
    FG_TRY(fg_tensor_create(&o->factors, device, real, 1, (int64_t[]){2}, NULL));
    return fg_tensor_write_doubles(o->factors, 2, (double[]){1, 1});
}

static void squares_by_class(const fg_expr *in, fg_expr *out, void *user)
{
    (void)user;
    const fg_expr x = in[0], bound = in[1], scale = in[2];
    const fg_expr is_small = fg_lt(fg_abs(x), fg_div(1, bound)), is_large = fg_gt(fg_abs(x), bound);
    const fg_expr square =
        fg_square(fg_mul(x, fg_where(is_large, fg_div(1, scale), fg_where(is_small, scale, 1))));
    out[SMALL] = fg_where(is_small, square, 0);
    out[MEDIUM] = fg_where(fg_or(is_small, is_large), 0, square);
    out[LARGE] = fg_where(is_large, square, 0);
}

/* A loss has only one sum, but its gradient in the first input has one for each class. */
static fg_expr squares_as_gradient(const fg_expr *in, void *user)
{
    fg_expr picks[N_CLASSES], terms[N_CLASSES];
    squares_by_class(in + 1, terms, user);
    fg_unpack(in[0], N_CLASSES, picks);
    return fg_dot(N_CLASSES, picks, terms);
}

static fg_status row_of_squares(fg_tensor *out, const fg_optimizer *o, int64_t row)
{
    return fg_tensor_transient_view(out, o->squares, row * N_CLASSES, 1, (int64_t[]){N_CLASSES},
                                    NULL);
}

/* Writes the gradient's sums to the rows of `squares` from `*row` on, and moves that past them. */
static fg_status sum_parts(fg_optimizer *o, fg_tensor *gradient, fg_tensor *totals, int64_t *row)
{
    static fg_formula terms = {3, N_CLASSES, .many = squares_by_class};
    static fg_formula loss = {4, 1, squares_as_gradient};
    const classes c = classes_of(o->squares->dtype);
    fg_tensor place, *inputs[] = {totals, gradient, FG_NUMBER(c.bound), FG_NUMBER(c.scale)};
    const int64_t first = *row;
    *row += fg_foreach_parts(gradient);
    if (fg_foreach_queues(gradient->device)) {
        FG_TRY(fg_tensor_transient_slice(&place, o->squares, 0, first, *row - first));
        return fg_foreach_sum(&o->each, &terms, inputs + 1, &place);
    }
    const fg_function *f;
    FG_TRY(fg_formula_trace(&f, &loss));
    FG_TRY(row_of_squares(&place, o, first));
    return fg_value_and_grad(f, FG_SUM, 4, inputs, NULL, FG_TENSORS(&place, NULL, NULL, NULL),
                             NULL);
}

/* The totals go to the first row of `squares`, and their parts to the rows after it. */
static fg_status sum_squares(fg_tensor *totals, fg_optimizer *o, fg_tensor *const *grads)
{
    fg_tensor parts;
    int64_t end = 1;
    fg_status status = row_of_squares(totals, o, 0);
    for (int i = 0; status == FG_OK && i < o->count; i++)
        status = grads[i] ? sum_parts(o, grads[i], totals, &end) : FG_OK;
    FG_TRY(fg_foreach_finish(&o->each, status));
    FG_TRY(fg_tensor_transient_slice(&parts, o->squares, 0, 1, end - 1));
    return fg_reduce(FG_SUM, &parts, 1, &(int){0}, totals, NULL);
}

/* The norm, times `unit`. */
typedef struct scaled_norm {
    fg_expr length, unit;
} scaled_norm;

/* Only the next class below the largest that has elements can count beside it. */
static scaled_norm norm_of(fg_expr sums, fg_expr scale)
{
    const fg_expr small = fg_at(sums, SMALL), medium = fg_at(sums, MEDIUM),
                  large = fg_at(sums, LARGE);
    const fg_expr has_large = fg_ne(large, 0), has_medium = fg_ne(medium, 0);
    const fg_expr major = fg_where(has_large, large, fg_where(has_medium, medium, small));
    const fg_expr minor = fg_where(has_large, medium, fg_where(has_medium, small, 0));
    return (scaled_norm){fg_sqrt(fg_add(major, fg_div(fg_div(minor, scale), scale))),
                         fg_where(has_large, fg_div(1, scale), fg_where(has_medium, 1, scale))};
}

/* A factor that might underflow is split in two. */
static void clip(const fg_expr *in, fg_expr *out, void *user)
{
    (void)user;
    const fg_expr scale = in[1], loss_scale = in[2], limit = in[3];
    const scaled_norm n = norm_of(in[0], scale);
    const fg_expr norm = fg_div(fg_div(n.length, loss_scale), n.unit);
    const fg_expr clips = fg_and(limit, fg_not(fg_le(norm, limit)));
    const fg_expr ratio = fg_div(limit, n.length), factor = fg_mul(ratio, n.unit);
    const fg_expr splits = fg_and(clips, fg_lt(factor, fg_div(1, scale)));
    const fg_expr first = fg_where(splits, fg_mul(ratio, fg_mul(n.unit, scale)),
                                   fg_where(clips, factor, fg_div(1, loss_scale)));
    out[0] = norm;
    out[1] = fg_pack(2, (fg_expr[]){first, fg_where(splits, fg_div(1, scale), 1)});
}

fg_status fg_clipping_measure(fg_optimizer *o, fg_tensor *const *grads)
{
    static fg_formula formula = {4, 2, .many = clip};
    fg_tensor totals;
    FG_TRY(sum_squares(&totals, o, grads));
    return fg_formula_map(&formula,
                          FG_TENSORS(&totals, FG_NUMBER(classes_of(o->squares->dtype).scale),
                                     o->scale, FG_NUMBER(o->settings.clip_norm)),
                          FG_TENSORS(o->norm, o->factors), NULL);
}

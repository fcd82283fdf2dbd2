/* Random parameters, drawn on the device. */
#include "src/base/base.h"
#include "src/base/dtypes.h"
#include "src/base/integers.h"
#include "src/runtime/call/formula.h"

#include <fusegrad/layer.h>

#include <math.h>

FG_CALLBACK(uniform, fg_fma(fg_uniform(in[0], fg_index(in[0])), in[2], in[1]))

/* Box and Muller's method. */
static fg_expr normal(const fg_expr *in, void *user)
{
    (void)user;
    const fg_expr seed = in[0], mean = in[1], deviation = in[2];
    const fg_expr even = fg_add(fg_index(seed), fg_index(seed));
    const fg_expr radius = fg_sqrt(fg_mul(-2, fg_log1p(fg_neg(fg_uniform(seed, even)))));
    const fg_expr angle = fg_mul(2 * M_PI, fg_uniform(seed, fg_add(even, 1)));
    return fg_fma(fg_mul(radius, fg_cos(angle)), deviation, mean);
}

static fg_status draw(fg_tensor **out, fg_initializer *init, int rank, const int64_t *shape,
                      fg_formula *distribution, double location, double scale)
{
    FG_REQUIRE_OUT(out);
    FG_REQUIRE(init);
    FG_REQUIRE(init->device);
    if (!fg_is_floating(init->dtype))
        return FG_FAIL(FG_ERR_ARGUMENT, "init->dtype must be f32, f64, f16 or bf16");
    if (!(isfinite(location) && isfinite(scale) && scale >= 0))
        return FG_FAIL(FG_ERR_ARGUMENT, "the values must be finite, and their spread not negative");

    fg_tensor *t;
    FG_TRY(fg_tensor_create(&t, init->device, init->dtype, rank, shape, NULL));
    const double seed = fg_next_seed(&init->seed);
    const fg_status status = fg_formula_map(
        distribution, FG_TENSORS(FG_NUMBER(seed), FG_NUMBER(location), FG_NUMBER(scale)), &t, NULL);
    if (status == FG_OK)
        *out = t;
    else
        fg_tensor_free(t);
    return status;
}

fg_status fg_initialize_uniform(fg_tensor **out, fg_initializer *init, int rank,
                                const int64_t *shape, double low, double high)
{
    static fg_formula formula = {3, 1, uniform};
    return draw(out, init, rank, shape, &formula, low, high - low);
}

fg_status fg_initialize_normal(fg_tensor **out, fg_initializer *init, int rank,
                               const int64_t *shape, double deviation)
{
    static fg_formula formula = {3, 1, normal};
    return draw(out, init, rank, shape, &formula, 0, deviation);
}

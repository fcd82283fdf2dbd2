/* The gradient checker for a tape. */
#include "src/autograd/ops/builtin.h"
#include "src/base/base.h"

#include <fusegrad/check.h>

typedef struct subject {
    fg_tape *tape;
    fg_tape_callback *forward;
    void *user;
} subject;

/* Equal weights would hide a rule that mixes up its elements, and all of softmax's slope. */
FG_CALLBACK(weighted, fg_mul(in[0], fg_add(0.5, fg_uniform(1, fg_index(in[0])))))

static fg_status run(fg_var *loss, const subject *s)
{
    static fg_formula formula = {1, 1, weighted};
    const fg_function *f;
    FG_TRY(fg_formula_trace(&f, &formula));
    fg_tape_reset(s->tape);
    fg_tape_seed(s->tape, 0);
    const fg_var result = s->forward(s->tape, s->user);
    FG_TRY(fg_tape_check(s->tape, result));
    *loss = fg_var_loss(f, FG_SUM, 1, &result);
    return fg_tape_status(s->tape);
}

static fg_status read_loss(double *value, void *s)
{
    fg_var loss;
    FG_TRY(run(&loss, s));
    return fg_var_read(loss, value);
}

static fg_status check(fg_gradient_error *worst, subject *s, int count,
                       fg_tensor *const *parameters, fg_tensor **grads, double tolerance)
{
    fg_var loss;
    FG_TRY(run(&loss, s));
    FG_TRY(fg_backward(loss));
    for (int i = 0; i < count; i++) {
        grads[i] = fg_gradient(parameters[i]);
        if (!grads[i])
            return FG_FAIL(FG_ERR_GRADIENT, "parameters[%d] got no gradient", i);
    }
    fg_tape_set_gradients(s->tape, false);
    return fg_check_gradients(read_loss, s, count, parameters, grads, tolerance, worst);
}

static void clear_gradients(int count, fg_tensor *const *parameters)
{
    for (int i = 0; i < count; i++)
        fg_gradient_clear(parameters[i]);
}

fg_status fg_check_backward(fg_tape_callback *forward, void *user, int n_parameters,
                            fg_tensor *const *parameters, double tolerance,
                            fg_gradient_error *worst)
{
    subject s = {NULL, forward, user};
    FG_REQUIRE(forward);
    FG_REQUIRE(parameters);
    if (n_parameters < 1 || !fg_tensor_device(parameters[0]))
        return FG_FAIL(FG_ERR_ARGUMENT, "parameters[0] must be a tensor on a device");
    FG_TRY(fg_tape_create(&s.tape, parameters[0]->device, NULL));

    clear_gradients(n_parameters, parameters);
    fg_tensor **grads = fg_allocate((size_t)n_parameters, sizeof *grads);
    const fg_status status =
        grads ? check(worst, &s, n_parameters, parameters, grads, tolerance) : FG_ERR_NOMEM;
    clear_gradients(n_parameters, parameters);
    fg_free(grads);
    fg_tape_free(s.tape);
    return status;
}

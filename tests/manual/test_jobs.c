/* The samples of the tape, training, language models, sparse matrices and fits. */
#include "context.h"

#include "autograd-1-top.h"
#include "autograd-2-top.h"
#include "fitting-1-top.h"
#include "language-models-3-top.h"
#include "training-1-top.h"
#include "training-2-top.h"

START_TEST(the_tape)
{
    fg_function *f;
    {
        fg_tensor *x = RANDOM(2, 2), *w = RANDOM(2), *y = RANDOM(2);
#include "autograd-1.h"
    }
    const fg_var x = parameter(F32(SHAPE(2), 10, 1));
#include "autograd-2.h"
    ASSERT_HOLDS(value_of(y), 10, 10);
    ASSERT_OK(fg_backward(fg_var_sum(y)));
    ASSERT_VALUES(fg_gradient(value_of(x)), VALUES(1.9, 1), 1e-7);
}
END_TEST

START_TEST(training)
{
    fg_tensor *images = RANDOM(2, 784), *labels = ramp(FG_U8, 2, 3, 1), *gate = F32(SCALAR, 2);
    fg_layer *layers[3], *model, *layer, *inner = MAKE(fg_layer, fg_layer_relu(&made));
    fg_optimizer *optimizer;
    fg_loader *loader;
    fg_trainer *trainer;
#include "training-1.h"
    ck_assert(losses[9] < losses[0] / 10 && access("weights.safetensors", R_OK) == 0);
#include "training-2.h"
    ASSERT_HOLDS(value_of(fg_layer_forward(layer, input(F32(SHAPE(2), -1, 1)))), -1, 3);
}
END_TEST

static void generate(const char *folder)
{
    enum { vocabulary = 256 };
    float host_logits[vocabulary] = {NAN};
    fg_tensor *ids = ramp(FG_I32, 2, 7, 1);
    fg_layer *model;
    fg_kv_cache *cache;
#include "language-models-1.h"
    ck_assert(isfinite(host_logits[0]) && fg_kv_cache_length(cache) == 2);
}

START_TEST(language_models)
{
    fg_initializer init = {device};
    fg_layer *model;
    fg_optimizer *optimizer;
    fg_function *f;
    const fg_var tokens = input(ramp(FG_I32, 2, 7, 1)), labels = input(ramp(FG_I32, 2, 8, 1));
#include "language-models-2.h"
    fg_tape_set_gradients(tape, false);
#include "language-models-3.h"
    ASSERT_CLOSE(read_scalar(value_of(loss)), read_scalar(value_of(fg_var_mean(each))), 1e-2);
    generate("my_model");
}
END_TEST

START_TEST(sparse)
{
    fg_pattern *pattern;
    fg_tensor *values, *b;
    {
#include "sparse-1.h"
        ASSERT_HOLDS(value_of(x), 2, 1);
        ASSERT_HOLDS(fg_gradient(b), 0.375, 0.25);
    }
    fg_lu *lu;
    fg_tensor *x = blank_like(b);
    double rcond;
#include "sparse-2.h"
    ASSERT_HOLDS(x, 2, 1);
    ck_assert(rcond > 0.1 && rcond <= 1);
}
END_TEST

START_TEST(fits)
{
    fg_function *model;
    {
        fg_tensor *t = ramp(FG_F64, 3, 0, 1), *y = F64(SHAPE(3), 8, 4, 2);
#include "fitting-1.h"
        ASSERT_CLOSE(values[1], log(2), 1e-7);
    }
    {
        fg_tensor *t = F64(SHAPE(3, 1, 1), 0, 1, 2), *start = F64(SHAPE(2), 5, 1), *rates;
        fg_tensor *stack = tensor_of(FG_U16, SHAPE(3, 1, 2), VALUES(8, 9, 4, 3, 2, 1));
        fg_tensor *values = blank(FG_F64, SHAPE(1, 2, 2)),
                  *stops = tensor_of(FG_U8, SHAPE(1, 2), NULL);
#include "fitting-2.h"
        ASSERT_VALUES(rates, VALUES(log(2), log(3)), 1e-7);
    }
    const fg_function *loss = formula("log(s) + ((y - m)/s)^2/2", NAMES("m", "s", "y"));
    fg_tensor *mean = F64(SCALAR, 0), *sigma = F64(SCALAR, 1), *y = F64(SHAPE(2), 3, 7);
    double errors[2];
#include "fitting-3.h"
    ASSERT_CLOSE(errors[0], sqrt(2), 1e-7);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, start_sample, end_sample);
    tcase_add_test(tests, the_tape);
    tcase_add_test(tests, training);
    tcase_add_test(tests, language_models);
    tcase_add_test(tests, sparse);
    tcase_add_test(tests, fits);
}

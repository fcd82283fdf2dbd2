/* Attention's CUDA kernels on each kind of GPU: they compile, fit, keep to registers and are right.
 */
#include "tests/kernels/attention_rig.h"
#include "tests/kernels/targets.h"

#include <stdio.h>

static const scene prefill = {1, 2, 1, 70, 90, .causal = true, .padding = IN_HOLES};
static const scene decoding = {1, 4, 2, 1, 300, .padding = IN_HOLES};

static fg_expr capped_alibi(const fg_expr *in, void *user)
{
    (void)user;
    const fg_expr distance = fg_sub(in[FG_SCORE_QUERY], in[FG_SCORE_KEY]);
    return fg_sub(fg_tanh(in[FG_SCORE]), fg_div(distance, fg_add(in[FG_SCORE_HEAD], 8)));
}

static rescored plain_capped_alibi(double score, const site *at, const scene *s, double *const *own)
{
    (void)s, (void)own;
    const double penalty = (double)(at->position - at->key) / (double)(at->head + 8);
    return (rescored){tanh(score) - penalty, 1 - tanh(score) * tanh(score)};
}

static const struct {
    int target;
    fg_dtype dtype;
    int size;
    bool has_callback;
} kernels[] = {
    {SM_75, FG_F16, 64},        {SM_80, FG_F16, 64},  {SM_80, FG_BF16, 128},
    {SM_80, FG_F32, 64},        {SM_86, FG_F16, 256}, {SM_90, FG_BF16, 64},
    {SM_90, FG_BF16, 128},      {SM_90, FG_BF16, 96}, {SM_90, FG_BF16, 128, true},
    {SM_75, FG_BF16, 32, true},
};

START_TEST(kernels_are_right_and_do_not_spill)
{
    const fg_dtype dtype = kernels[_i].dtype;
    const flavour f = {dtype, dtype, dtype, kernels[_i].size, kernels[_i].size};
    watch_target(kernels[_i].target);
    trial many = set_up(f, prefill), one = set_up(f, decoding);
    if (kernels[_i].has_callback) {
        score_with(&many, capped_alibi, plain_capped_alibi, NULL);
        score_with(&one, capped_alibi, plain_capped_alibi, NULL);
    }
    assert_is_right(&many);
    assert_forward_is_right(&one);

    char what[64];
    snprintf(what, sizeof what, "%s, size %d%s", fg_dtype_name(dtype), kernels[_i].size,
             kernels[_i].has_callback ? ", with a callback" : "");
    assert_all_in_registers(what);
}
END_TEST

/* Its smallest tiles take all 64 KiB. */
START_TEST(the_widest_heads_fit_the_smallest_gpu)
{
    use_target(SM_75);
    const trial t = set_up((flavour){FG_F64, FG_F64, FG_F64, 256, 256}, (scene){1, 1, 1, 19, 21});
    assert_is_right(&t);
}
END_TEST

void add_tests(TCase *tests)
{
    skip_unless(device_count() > ON_CUDA, "NVRTC");
    tcase_add_checked_fixture(tests, NULL, clear_rig);
    for (int i = 0; i < COUNT(kernels); i++)
        tcase_add_loop_test(tests, kernels_are_right_and_do_not_spill, i, i + is_sampled(i, 2));
    tcase_add_test(tests, the_widest_heads_fit_the_smallest_gpu);
}

/* Broadcasting, strides and reductions over seeded shapes, against plain loops. All values are
 * small whole numbers, so every order of summation must give the same result exactly. */
#include "tests/harness.h"

#include <math.h>
#include <stdlib.h>

enum { RANK = 3, GUARD = -777 };

typedef struct array {
    fg_tensor *base, *view;
    int64_t shape[RANK], size; /* 1 along the axes that the view lacks */
    double *values;            /* row-major */
} array;

/* Chosen to cross the bounds of vectors, tiles, tasks, warps, blocks and grid strides. */
static const int64_t shapes[][RANK] = {
    {1, 1, 1},    {2, 3, 5},    {3, 1, 1025},   {1, 67, 33},   {5, 130, 17}, {1, 3000, 3},
    {2, 2, 9001}, {300, 7, 16}, {1, 150, 1100}, {4100, 1, 64}, {1, 1, 257},
};

/* Packed, or else at an odd offset with its axes permuted, padded, spread or reversed. */
static array make_array(fg_device *device, fg_dtype dtype, const int64_t *items, unsigned axes,
                        bool packed, uint64_t *seed)
{
    array a = {.size = 1};
    int64_t strides[RANK], span = packed ? 1 : 1 + random_below(seed, 2), offset = !packed;
    const int turn = packed ? 0 : random_below(seed, RANK);
    for (int i = RANK; i-- > 0;) {
        const int axis = (i + turn) % RANK;
        a.size *= a.shape[axis] = axes >> axis & 1 ? items[axis] : 1;
        strides[axis] = span;
        span = span * a.shape[axis] + (packed ? 0 : random_below(seed, 2));
        if (!packed && random_below(seed, 4) == 0) {
            offset += strides[axis] * (a.shape[axis] - 1);
            strides[axis] = -strides[axis];
        }
    }
    double *guards = malloc((size_t)(span + 2) * sizeof *guards);
    for (int64_t i = 0; i < span + 2; i++)
        guards[i] = GUARD;
    a.base = make_vector(device, dtype, span + 2, guards);
    free(guards);

    int lacking = 0;
    while (lacking < RANK && !(axes >> lacking & 1))
        lacking++;
    ASSERT_OK(fg_tensor_view(&a.view, a.base, offset, RANK - lacking, a.shape + lacking,
                             strides + lacking));
    a.values = calloc((size_t)a.size, sizeof *a.values);
    return a;
}

static void fill(array *a, uint64_t *seed)
{
    float *narrow = malloc((size_t)a->size * sizeof *narrow);
    for (int64_t i = 0; i < a->size; i++)
        a->values[i] = narrow[i] = (float)(random_below(seed, 7) - 3);
    const bool is_narrow = fg_tensor_dtype(a->view) == FG_F32;
    ASSERT_OK(
        fg_tensor_write(a->view, is_narrow ? (void *)narrow : a->values, fg_tensor_bytes(a->view)));
    free(narrow);
}

static double *at(const array *a, const int64_t *items, int64_t item)
{
    const int64_t index[] = {item / items[2] / items[1], item / items[2] % items[1],
                             item % items[2]};
    int64_t offset = 0;
    for (int axis = 0; axis < RANK; axis++)
        offset = offset * a->shape[axis] + index[axis] % a->shape[axis];
    return &a->values[offset];
}

/* The view holds `values`, and the memory around and between its elements is untouched. */
static void check_and_free(array *a)
{
    const int64_t span = fg_tensor_size(a->base);
    double *got = malloc((size_t)span * sizeof *got);
    read_values(a->view, got);
    for (int64_t i = 0; i < a->size; i++)
        ASSERT_CLOSE(got[i], a->values[i], 0);

    int64_t surplus = span - a->size;
    read_values(a->base, got);
    for (int64_t i = 0; i < span; i++)
        surplus -= got[i] == GUARD;
    for (int64_t i = 0; i < a->size; i++)
        surplus += a->values[i] == GUARD;
    ck_assert_int_eq(surplus, 0);
    free(got);
    free(a->values);
    free_tensors(2, (fg_tensor *[]){a->base, a->view});
}

static void check_gradients(fg_device *device, const fg_function *f, const int64_t *items,
                            bool packed, uint64_t *seed)
{
    const fg_dtype dtype = packed ? FG_F32 : FG_F64;
    const unsigned axes[] = {7, (unsigned)random_below(seed, 8), (unsigned)random_below(seed, 8)};
    array in[3], grads[3], loss = make_array(device, dtype, items, 0, true, seed);
    fg_tensor *inputs[3], *outputs[3];
    for (int k = 0; k < 3; k++) {
        in[k] = make_array(device, k == 1 ? FG_F32 : dtype, items, axes[k], packed, seed);
        grads[k] = make_array(device, k == 0 ? FG_F32 : dtype, items, axes[k], packed, seed);
        fill(&in[k], seed);
        inputs[k] = in[k].view;
        outputs[k] = grads[k].view;
    }
    for (int64_t i = 0; i < items[0] * items[1] * items[2]; i++) {
        const double x = *at(&in[0], items, i), a = *at(&in[1], items, i),
                     b = *at(&in[2], items, i);
        const double weight = (double)(i % 3);
        loss.values[0] += weight * x * a + a * b;
        *at(&grads[0], items, i) += weight * a;
        *at(&grads[1], items, i) += weight * x + b;
        *at(&grads[2], items, i) += a;
    }

    const uint64_t before = fg_device_counter(device, FG_COUNTER_LAUNCHES);
    ASSERT_OK(fg_value_and_grad(f, FG_SUM, 3, inputs, loss.view, outputs, NULL));
    const bool two_kinds = axes[1] != axes[2] && axes[1] % 7 && axes[2] % 7;
    ck_assert_uint_le(fg_device_counter(device, FG_COUNTER_LAUNCHES) - before, two_kinds ? 2 : 1);
    check_and_free(&loss);
    for (int k = 0; k < 3; k++) {
        check_and_free(&in[k]);
        check_and_free(&grads[k]);
    }
}

START_TEST(gradients_are_summed_over_broadcast_axes)
{
    fg_device *device = open_device(_i);
    fg_function *f = parse("int_mod(index(), 3)*x*a + a*b");
    uint64_t seed = 7;
    for (int n = 0; n < 2 * COUNT(shapes); n++)
        check_gradients(device, f, shapes[n / 2], n % 2, &seed);
    fg_function_free(f);
    fg_device_close(device);
}
END_TEST

static void check_reduction(fg_device *device, fg_reduction reduction, const int64_t *items,
                            unsigned kept, bool packed, uint64_t *seed)
{
    array in = make_array(device, FG_F32, items, 7, packed, seed);
    array out = make_array(device, FG_F32, items, kept, packed, seed);
    fill(&in, seed);
    for (int64_t i = 0; reduction == FG_MAX && i < out.size; i++)
        out.values[i] = -INFINITY;
    for (int64_t i = 0; i < in.size; i++) {
        double *result = at(&out, items, i);
        *result = reduction == FG_MAX ? fmax(*result, in.values[i]) : *result + in.values[i];
    }

    int axes[RANK], n_axes = 0, rank = 0;
    int64_t shape[RANK], strides[RANK];
    for (int axis = 0; axis < RANK; axis++) {
        if (kept >> axis & 1) {
            shape[rank] = items[axis];
            strides[rank++] = fg_tensor_strides(out.view)[axis - RANK + fg_tensor_rank(out.view)];
        } else {
            axes[n_axes++] = axis;
        }
    }
    fg_tensor *squeezed;
    ASSERT_OK(fg_tensor_view(&squeezed, out.view, 0, rank, shape, strides));
    ASSERT_OK(fg_reduce(reduction, in.view, n_axes, axes, squeezed, NULL));
    fg_tensor_free(squeezed);
    check_and_free(&in);
    check_and_free(&out);
}

START_TEST(every_set_of_axes_reduces)
{
    fg_device *device = open_device(_i);
    uint64_t seed = 11;
    for (int n = 0; n < COUNT(shapes); n++) {
        for (unsigned kept = 0; kept < 8; kept++)
            check_reduction(device, random_below(&seed, 4) ? FG_SUM : FG_MAX, shapes[n], kept,
                            random_below(&seed, 3), &seed);
    }
    fg_device_close(device);
}
END_TEST

/* Past the size at which CPU stores bypass the cache and CUDA threads take several steps. */
START_TEST(a_large_call_reaches_every_item)
{
    optimize_cuda_kernels();
    fg_device *device = open_device(_i);
    const int64_t n = (4 << 20) + 1029;
    fg_function *f = parse("w*int_mod(index(), 5)");
    fg_tensor *w = make_scalar(device, FG_F32, 2), *x = make_vector(device, FG_F32, n, NULL);
    double *got = malloc((size_t)n * sizeof *got);
    ASSERT_OK(fg_map(f, 1, &w, 1, &x, NULL));
    read_values(x, got);
    for (int64_t i = 0; i < n; i++)
        ASSERT_CLOSE(got[i], (double)(2 * (i % 5)), 0);
    ASSERT_OK(fg_reduce(FG_SUM, x, 0, NULL, w, NULL));
    const int64_t sum = n / 5 * 20 + n % 5 * (n % 5 - 1);
    ASSERT_CLOSE(read_scalar(w), (double)sum, 1e-7);
    free(got);
    free_tensors(2, (fg_tensor *[]){w, x});
    fg_function_free(f);
    fg_device_close(device);
}
END_TEST

enum { N_MULTIPLES = 4 };

static void multiples_of_index(const fg_expr *in, fg_expr *out, void *user)
{
    (void)user;
    for (int k = 0; k < N_MULTIPLES; k++)
        out[k] = fg_mul(fg_add(in[0], k), fg_index(in[0]));
}

/* The CPU holds these back for a block, which the last items do not fill. */
START_TEST(several_large_outputs_reach_every_item)
{
    fg_device *device = open_device(ON_CPU);
    const int64_t n = (1 << 20) + 1051;
    fg_function *f;
    ASSERT_OK(fg_trace_many(&f, multiples_of_index, 1, N_MULTIPLES, NULL));
    fg_tensor *w = make_scalar(device, FG_F32, 2), *out[N_MULTIPLES];
    for (int k = 0; k < N_MULTIPLES; k++)
        out[k] = make_vector(device, _i && k > 0 ? FG_F64 : FG_F32, n, NULL);
    ASSERT_OK(fg_map(f, 1, &w, N_MULTIPLES, out, NULL));

    double *got = malloc((size_t)n * sizeof *got);
    for (int k = 0; k < N_MULTIPLES; k++) {
        read_values(out[k], got);
        int64_t i = 0;
        while (i < n && got[i] == (double)((2 + k) * i))
            i++;
        ck_assert_int_eq(i, n);
    }
    free(got);
    free_tensors(N_MULTIPLES, out);
    fg_tensor_free(w);
    fg_function_free(f);
    fg_device_close(device);
}
END_TEST

void add_tests(TCase *tests)
{
    add_device_test(tests, gradients_are_summed_over_broadcast_axes);
    add_device_test(tests, every_set_of_axes_reduces);
    add_device_test(tests, a_large_call_reaches_every_item);
    tcase_add_loop_test(tests, several_large_outputs_reach_every_item, 0, 2);
}

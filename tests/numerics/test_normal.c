/* normal(seed, index): its stream, its distribution, and its extremes. */
#include "tests/harness.h"

#include <float.h>
#include <math.h>

#define GOLDEN UINT64_C(0x9e3779b97f4a7c15)
#define FIRST_MIXER UINT64_C(0xbf58476d1ce4e5b9)
#define SECOND_MIXER UINT64_C(0x94d049bb133111eb)

enum { SEED = 12345, N_COMPARED = 2000, N_DRAWS = 4000000 };

static uint64_t mix(uint64_t z)
{
    z = (z ^ z >> 30) * FIRST_MIXER;
    z = (z ^ z >> 27) * SECOND_MIXER;
    return z ^ z >> 31;
}

/* The formula of docs/numerics.md. */
static double documented(int64_t index)
{
    const uint64_t bits = mix(mix(SEED - GOLDEN) + (uint64_t)index * GOLDEN) | 1;
    const long double turn = (long double)(int64_t)(bits * GOLDEN) * 0x1p-64L;
    return (double)(sqrtl(-2 * logl((long double)bits * 0x1p-64L)) * sinl(acosl(-1) * turn));
}

/* Each of Newton's steps doubles the number of correct bits. */
static uint64_t inverse_of(uint64_t odd)
{
    uint64_t inverse = odd;
    for (int step = 0; step < 5; step++)
        inverse *= 2 - odd * inverse;
    return inverse;
}

static int64_t index_with_bits(uint64_t z)
{
    z = (z ^ z >> 31 ^ z >> 62) * inverse_of(SECOND_MIXER);
    z = (z ^ z >> 27 ^ z >> 54) * inverse_of(FIRST_MIXER);
    z = z ^ z >> 30 ^ z >> 60;
    return (int64_t)((z - mix(SEED - GOLDEN)) * inverse_of(GOLDEN));
}

/* The first indices give the least and the greatest radius, the seam between them, and the ends and
 * the middle of the angle's range. */
static void choose_indices(int64_t *indices)
{
    const uint64_t half = UINT64_C(1) << 63, ends[] = {0, 1, UINT64_MAX, half - 1, half + 1};
    for (int i = 0; i < N_COMPARED; i++)
        indices[i] = i - N_COMPARED / 2;
    for (int k = 0; k < COUNT(ends); k++) {
        indices[k] = index_with_bits(ends[k]);
        indices[COUNT(ends) + k] = index_with_bits(ends[k] * inverse_of(GOLDEN));
    }
}

START_TEST(every_device_draws_the_documented_numbers)
{
    static int64_t indices[N_COMPARED];
    static double got[N_COMPARED];
    fg_device *device = open_device(_i);
    fg_function *f = parse("normal(12345, i) + zero");

    choose_indices(indices);
    ck_assert_double_gt(fabs(documented(indices[0])), 8);
    ck_assert_double_lt(fabs(documented(indices[2])), 1e-9);
    for (fg_dtype dtype = FG_F32; dtype <= FG_F64; dtype++) {
        const double epsilon = dtype == FG_F32 ? FLT_EPSILON : DBL_EPSILON;
        fg_tensor *inputs[] = {make_vector(device, FG_I64, N_COMPARED, NULL),
                               make_vector(device, dtype, 1, (const double[]){0})};
        fg_tensor *out = make_vector(device, dtype, N_COMPARED, NULL);

        ASSERT_OK(fg_tensor_write(inputs[0], indices, sizeof indices));
        ASSERT_OK(fg_map(f, 2, inputs, 1, &out, NULL));
        read_values(out, got);
        for (int i = 0; i < N_COMPARED; i++) {
            const double want = documented(indices[i]);
            ck_assert_double_eq_tol(got[i], want, 3 * epsilon * fabs(want));
        }
        fg_tensor_free(out);
        free_tensors(2, inputs);
    }
    fg_function_free(f);
    fg_device_close(device);
}
END_TEST

START_TEST(plain_numbers_draw_the_same)
{
    for (int i = -100; i < 100; i++)
        ck_assert_double_eq_tol(fg_value(fg_normal(SEED, i)), documented(i),
                                3 * DBL_EPSILON * fabs(documented(i)));
}
END_TEST

/* A sum over the draws must be within four standard errors of what is expected. */
static void check_mean(double sum, double mean, double variance)
{
    ck_assert_double_eq_tol(sum / N_DRAWS, mean, 4 * sqrt(variance / N_DRAWS));
}

START_TEST(moments_and_tails_are_those_of_a_normal)
{
    static const double means[] = {0, 1, 0, 3}, variances[] = {1, 2, 15, 96};
    double powers[COUNT(means)] = {0}, below[17] = {0};

    for (int i = 0; i < N_DRAWS; i++) {
        const double z = fg_value(fg_normal(SEED, i));
        double power = 1;
        for (int k = 0; k < COUNT(powers); k++)
            powers[k] += power *= z;
        for (int k = 0; k < COUNT(below); k++)
            below[k] += z < 0.5 * k - 4;
    }
    for (int k = 0; k < COUNT(powers); k++)
        check_mean(powers[k], means[k], variances[k]);
    for (int k = 0; k < COUNT(below); k++) {
        const double p = erfc((4 - 0.5 * k) * M_SQRT1_2) / 2;
        check_mean(below[k], p, p * (1 - p));
    }
}
END_TEST

/* Squares are compared too, since draws that shared only their radius would be uncorrelated. */
START_TEST(draws_are_independent_of_their_neighbours_and_of_uniform)
{
    double products[3] = {0}, with_square[3] = {0};

    for (int i = 0; i < N_DRAWS; i++) {
        const double z = fg_value(fg_normal(SEED, i));
        const double others[] = {fg_value(fg_normal(SEED, i + 1)), fg_value(fg_normal(SEED + 1, i)),
                                 sqrt(12) * (fg_value(fg_uniform(SEED, i)) - 0.5)};
        for (int k = 0; k < COUNT(others); k++) {
            products[k] += z * others[k];
            with_square[k] += (z * z - 1) * (others[k] + others[k] * others[k] - 1);
        }
    }
    for (int k = 0; k < COUNT(products); k++) {
        check_mean(products[k], 0, 1);
        check_mean(with_square[k], 0, 6);
    }
}
END_TEST

void add_tests(TCase *tests)
{
    add_device_test(tests, every_device_draws_the_documented_numbers);
    tcase_add_test(tests, plain_numbers_draw_the_same);
    tcase_add_test(tests, moments_and_tails_are_those_of_a_normal);
    tcase_add_test(tests, draws_are_independent_of_their_neighbours_and_of_uniform);
}

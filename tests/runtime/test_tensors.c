/* Tensors, views, and which of them share memory. */
#include "src/tensor/tensor.h"
#include "tests/harness.h"

START_TEST(views_share_memory_and_keep_it_alive)
{
    fg_device *device = open_device(_i);
    fg_tensor *m = make_tensor(device, FG_F64, 2, (int64_t[]){2, 3}, (double[]){1, 2, 3, 4, 5, 6});
    fg_tensor *flipped, *tail, *column;
    double got[6] = {0};
    ck_assert(fg_tensor_rank(m) == 2 && fg_tensor_size(m) == 6 && fg_tensor_bytes(m) == 48);
    ck_assert(fg_tensor_dtype(m) == FG_F64 && fg_tensor_device(m) == device);
    ASSERT_OK(fg_tensor_transpose(&flipped, m, 0, -1));
    ASSERT_OK(fg_tensor_slice(&tail, flipped, 0, 1, 2));
    ASSERT_OK(fg_tensor_select(&column, m, 1, 2));
    /* NOLINTNEXTLINE(clang-analyzer-core.Undefined*): it misreads the bytes of integers */
    ck_assert_mem_eq(fg_tensor_shape(flipped), ((int64_t[]){3, 2}), 16);
    ck_assert_mem_eq(fg_tensor_strides(flipped), ((int64_t[]){1, 3}), 16);
    free_tensors(2, (fg_tensor *[]){m, flipped});
    fg_device_close(device);

    ASSERT_OK(fg_tensor_write(column, (double[]){30, 60}, 16));
    ASSERT_OK(fg_tensor_read(tail, got, 32));
    ck_assert_mem_eq(got, ((double[]){2, 5, 30, 60}), 32);
    free_tensors(2, (fg_tensor *[]){tail, column});
}
END_TEST

START_TEST(wrapped_memory_is_used_where_it_is)
{
    fg_device *device = open_device(_i);
    fg_function *f = parse("10*x");
    fg_tensor *memory = make_vector(device, FG_F32, 4, (double[]){1, 2, 3, 4}), *even, *odd;
    float *data = fg_tensor_data(memory);
    double got[4] = {0};
    ASSERT_OK(fg_tensor_wrap(&even, device, FG_F32, 1, &(int64_t){2}, &(int64_t){2}, data));
    ASSERT_OK(fg_tensor_wrap(&odd, device, FG_F32, 1, &(int64_t){2}, &(int64_t){-2}, data + 3));
    ASSERT_OK(fg_map(f, 1, &even, 1, &odd, NULL));
    free_tensors(2, (fg_tensor *[]){even, odd});
    read_values(memory, got);
    /* NOLINTNEXTLINE(clang-analyzer-core.Undefined*): it misreads the bytes of floats */
    ck_assert_mem_eq(got, ((double[]){1, 30, 3, 10}), sizeof got);
    fg_tensor_free(memory);
    fg_function_free(f);
    fg_device_close(device);
}
END_TEST

START_TEST(bad_tensors_are_refused)
{
    fg_device *device = open_device(_i);
    fg_tensor *t, *base = make_vector(device, FG_F32, 4, NULL), *repeating;
    const int64_t two = 2, huge[] = {1LL << 31, 1LL << 31, 0}, ones[FG_MAX_RANK + 1] = {0};
    char *data = fg_tensor_data(base), bytes[16] = {0};

    ASSERT_FAILS(fg_tensor_create(&t, NULL, FG_F32, 0, NULL, NULL), FG_ERR_ARGUMENT,
                 "device is NULL");
    ASSERT_FAILS(fg_tensor_create(&t, device, 99, 0, NULL, NULL), FG_ERR_ARGUMENT, "element type");
    ASSERT_FAILS(fg_tensor_create(&t, device, FG_F32, 1, NULL, NULL), FG_ERR_ARGUMENT,
                 "shape is NULL");
    ASSERT_FAILS(fg_tensor_create(&t, device, FG_F32, COUNT(ones), ones, NULL), FG_ERR_LIMIT,
                 "13 axes");
    ASSERT_FAILS(fg_tensor_create(&t, device, FG_F32, 1, &(int64_t){-2}, NULL), FG_ERR_SHAPE,
                 "negative");
    ASSERT_FAILS(fg_tensor_create(&t, device, FG_F32, 2, huge, NULL), FG_ERR_LIMIT, "overflows");
    ASSERT_FAILS(fg_tensor_create(&t, device, FG_F32, 3, huge, NULL), FG_ERR_LIMIT, "overflows");
    ASSERT_FAILS(fg_tensor_wrap(&t, device, FG_F32, 1, &two, NULL, NULL), FG_ERR_ARGUMENT,
                 "data is NULL");
    ASSERT_FAILS(fg_tensor_wrap(&t, device, FG_F32, 1, &two, NULL, data + 1), FG_ERR_ARGUMENT,
                 "aligned");
    ASSERT_FAILS(fg_tensor_wrap(&t, device, FG_F32, 1, &two, &(int64_t){INT64_MIN}, data),
                 FG_ERR_LIMIT, "overflow");
    ASSERT_FAILS(fg_tensor_view(&t, base, 3, 1, &two, NULL), FG_ERR_SHAPE, "outside");
    ASSERT_FAILS(fg_tensor_view(&t, base, 0, 1, &two, &(int64_t){-1}), FG_ERR_SHAPE, "outside");
    ASSERT_FAILS(fg_tensor_select(&t, base, 0, 4), FG_ERR_SHAPE, "index 4");
    ASSERT_FAILS(fg_tensor_slice(&t, base, 1, 0, 1), FG_ERR_ARGUMENT, "no axis 1");
    ck_assert_ptr_null(t);
    ASSERT_FAILS(fg_tensor_read(base, bytes, 8), FG_ERR_ARGUMENT, "has 16 bytes, not 8");
    ASSERT_FAILS(fg_tensor_write(base, NULL, 16), FG_ERR_ARGUMENT, "data is NULL");
    ASSERT_FAILS(fg_tensor_set_number(base, 1), FG_ERR_ARGUMENT, "not a number");
    ASSERT_OK(fg_tensor_view(&repeating, base, 0, 1, &two, &(int64_t){0}));
    ASSERT_FAILS(fg_tensor_write(repeating, bytes, 8), FG_ERR_OVERLAP, "overlap each other");
    free_tensors(2, (fg_tensor *[]){base, repeating});
    fg_device_close(device);
}
END_TEST

enum { WORDS = 256 };

/* A random view of `memory`, which marks the 4-byte words that it covers. */
static fg_tensor *mark_view(fg_device *device, double *memory, unsigned char *marks, int mark,
                            uint64_t *seed)
{
    const int words = 1 + random_below(seed, 2), first = WORDS / 2 / words + random_below(seed, 8);
    int64_t shape[2], strides[2];
    for (int axis = 0; axis < 2; axis++) {
        shape[axis] = 1 + random_below(seed, 4);
        strides[axis] = random_below(seed, 17) - 8;
    }
    for (int64_t i = 0; i < shape[0] * shape[1] * words; i++) {
        const int64_t element =
            first + i / words / shape[1] * strides[0] + i / words % shape[1] * strides[1];
        marks[element * words + i % words] |= (unsigned char)mark;
    }
    fg_tensor *t;
    fg_tensor_wrap(&t, device, words == 1 ? FG_F32 : FG_F64, 2, shape, strides,
                   (float *)memory + (ptrdiff_t)first * words);
    return t;
}

START_TEST(overlap_is_decided_exactly)
{
    static double memory[WORDS / 2];
    fg_device *device = open_device(ON_INTERP);
    uint64_t seed = 3;
    int interleaved = 0;
    for (int trial = 0; trial < 50000; trial++) {
        unsigned char marks[WORDS] = {0};
        fg_tensor *a = mark_view(device, memory, marks, 1, &seed);
        fg_tensor *b = mark_view(device, memory, marks, 2, &seed);
        bool shared = false;
        for (int i = 0; i < WORDS; i++)
            shared |= marks[i] == 3;
        const bool ranges_meet = a->low < b->high && b->low < a->high;
        if (shared != (ranges_meet && fg_tensors_overlap(a, b)))
            ck_abort_msg("trial %d", trial);
        interleaved += ranges_meet && !shared;
        free_tensors(2, (fg_tensor *[]){a, b});
    }
    ck_assert_int_gt(interleaved, 1000);
    fg_device_close(device);
}
END_TEST

START_TEST(a_tensor_is_made_like_a_view_and_one_element_is_read)
{
    fg_device *device = open_device(_i);
    fg_tensor *t = make_tensor(device, FG_I16, 2, (int64_t[]){1, 2}, (double[]){3, -4});
    fg_tensor *turned, *like, *last, *number, *none;
    double value = 7, zeros[] = {1, 1};
    ASSERT_OK(fg_tensor_transpose(&turned, t, 0, 1));
    ASSERT_OK(fg_tensor_create_like(&like, turned));
    read_values(like, zeros);
    ck_assert(fg_tensor_dtype(like) == FG_I16 && fg_tensor_device(like) == device);
    ck_assert(fg_tensor_shape(like)[0] == 2 && zeros[0] == 0 && zeros[1] == 0);

    ASSERT_FAILS(fg_tensor_item(t, &value), FG_ERR_SHAPE, "[1, 2], and not one element");
    ck_assert(value == 7);
    ASSERT_OK(fg_tensor_select(&last, turned, 0, 1));
    ASSERT_OK(fg_tensor_item(last, &value));
    ck_assert(value == -4);

    ASSERT_OK(fg_tensor_number(&number, 2.5));
    ASSERT_OK(fg_tensor_item(number, &value));
    ck_assert(value == 2.5);
    ASSERT_FAILS(fg_tensor_create_like(&none, number), FG_ERR_ARGUMENT, "is a number");
    free_tensors(5, (fg_tensor *[]){t, turned, like, last, number});
    fg_device_close(device);
}
END_TEST

void add_tests(TCase *tests)
{
    add_device_test(tests, a_tensor_is_made_like_a_view_and_one_element_is_read);
    add_device_test(tests, views_share_memory_and_keep_it_alive);
    add_device_test(tests, wrapped_memory_is_used_where_it_is);
    add_device_test(tests, bad_tensors_are_refused);
    tcase_add_test(tests, overlap_is_decided_exactly);
}

#include "src/io/dlpack_abi.h"
#include "tests/structure/rig.h"

static void count_deletion(DLManagedTensorVersioned *managed)
{
    ++*(int *)managed->manager_ctx;
}

static int deletions;
static float numbers[] = {0, 1, 2, 3, 4, 5, 6};

/* Of [[1, 2, 3], [4, 5, 6]]. */
static DLManagedTensorVersioned offer(void)
{
    static int64_t extents[] = {2, 3};
    return (DLManagedTensorVersioned){
        {1, 1},
        &deletions,
        count_deletion,
        .dl_tensor = {numbers, {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, extents, NULL, sizeof(float)}};
}

START_TEST(an_import_is_given_back_after_its_last_use)
{
    fg_tensor *t, *row;
    DLManagedTensorVersioned managed = offer();
    ASSERT_OK(fg_tensor_from_dlpack(&t, use_device(ON_CPU, 1), &managed));
    ASSERT_OK(fg_tensor_select(&row, t, 0, 1));
    fg_tensor_free(t);
    ck_assert_ptr_eq(fg_tensor_data(row), numbers + 4);
    ASSERT_HOLDS(row, 4, 5, 6);
    ck_assert_int_eq(deletions, 0);
    fg_tensor_free(row);
    ck_assert_int_eq(deletions, 1);
}
END_TEST

START_TEST(a_refused_import_stays_the_callers)
{
    fg_tensor *t;
    fg_device *device = use_device(ON_CPU, 1);
    DLManagedTensorVersioned managed[] = {offer(), offer(), offer()};
    const int before = deletions;
    managed[0].version.major = 2;
    managed[1].dl_tensor.dtype.code = kDLComplex;
    managed[2].dl_tensor.device.device_type = kDLCUDA;
    ASSERT_FAILS(fg_tensor_from_dlpack(&t, device, &managed[0]), FG_ERR_FORMAT, "DLPack 2");
    ASSERT_FAILS(fg_tensor_from_dlpack(&t, device, &managed[1]), FG_ERR_ARGUMENT, "complex32");
    ASSERT_FAILS(fg_tensor_from_dlpack(&t, device, &managed[2]), FG_ERR_DEVICE, "not on cpu");
    ck_assert_int_eq(deletions, before);
}
END_TEST

START_TEST(read_only_data_is_never_written)
{
    fg_tensor *t;
    DLManagedTensor *unversioned;
    DLManagedTensorVersioned *again, managed = offer();
    managed.flags = FG_DLPACK_READ_ONLY;
    ASSERT_OK(fg_tensor_from_dlpack(&t, use_device(ON_CPU, 1), &managed));
    fg_tensor *copy = copy_of(t), *square = random_tensor(FG_F32, SHAPE(3, 3));
    ASSERT_FAILS(fg_tensor_copy(t, copy), FG_ERR_ARGUMENT, "read-only");
    ASSERT_FAILS(fg_tensor_write_doubles(t, 6, zeros(6)), FG_ERR_ARGUMENT, "read-only");
    ASSERT_FAILS(fg_matmul(copy, square, NULL, t, NULL), FG_ERR_ARGUMENT, "read-only");
    ASSERT_FAILS(fg_tensor_to_dlpack_unversioned(&unversioned, t, NULL), FG_ERR_ARGUMENT,
                 "read-only");
    ASSERT_OK(fg_tensor_to_dlpack(&again, t, NULL));
    ck_assert_uint_eq(again->flags, FG_DLPACK_READ_ONLY);
    again->deleter(again);
    fg_tensor_free(t);
}
END_TEST

/* A second handle has a stream of its own, which must wait for the first one's launch. */
START_TEST(an_export_outlives_its_tensor_and_follows_its_work)
{
    fg_device *consumer = use_device(_i, 1), *producer = open_device(_i);
    for (fg_dtype dtype = FG_F32; dtype <= FG_U16; dtype++) {
        DLManagedTensorVersioned *managed;
        DLManagedTensor *unversioned;
        fg_tensor *from = make_tensor(producer, FG_F32, 2, (int64_t[]){2, 2}, VALUES(1, 1, 0, 0));
        fg_tensor *to = make_tensor(producer, dtype, 2, (int64_t[]){2, 2}, NULL), *turned,
                  *taken[2];
        ASSERT_OK(fg_tensor_transpose(&turned, to, 0, 1));
        ASSERT_OK(fg_tensor_copy(to, from));
        ASSERT_OK(fg_tensor_to_dlpack(&managed, turned, fg_device_stream(consumer)));
        ASSERT_OK(
            fg_tensor_to_dlpack_unversioned(&unversioned, turned, fg_device_stream(consumer)));
        ck_assert_ptr_eq(managed->dl_tensor.data, fg_tensor_data(to));
        free_tensors(2, LIST(to, turned));

        ASSERT_OK(fg_tensor_from_dlpack(&taken[0], consumer, managed));
        ASSERT_OK(fg_tensor_from_dlpack_unversioned(&taken[1], consumer, unversioned));
        for (int i = 0; i < 2; i++) {
            ck_assert_int_eq(fg_tensor_dtype(taken[i]), dtype);
            ASSERT_HOLDS(taken[i], 1, 0, 1, 0);
        }
        free_tensors(3, LIST(from, taken[0], taken[1]));
    }
    fg_device_close(producer);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, NULL, clear_rig);
    tcase_add_test(tests, an_import_is_given_back_after_its_last_use);
    tcase_add_test(tests, a_refused_import_stays_the_callers);
    tcase_add_test(tests, read_only_data_is_never_written);
    add_device_test(tests, an_export_outlives_its_tensor_and_follows_its_work);
}

/* Calibration of the tensor cores on CuTe. A layout that we had misread in both the stand-in and
 * our own kernels would pass every other test. */
#include "rig.h"
#include "src/runtime/device/host.h"

#include <stdlib.h>
#include <unistd.h>

enum { SIDE = 32, DEPTH = 32, THREADS = 128 };

static const struct tile {
    const char *kernel;
    fg_dtype dtype;
    bool is_by_depth[2];
} tiles[] = {
    {"f16_k16", FG_F16, {true, false}},
    {"bf16_k16", FG_BF16, {false, true}},
    {"tf32_k8", FG_F32, {true, true}},
};

static const char *cubin;
static const char version_file[] = CUTE_INCLUDE_DIR "/cutlass/version.h";

__attribute__((constructor)) static void require_headers(void)
{
    if (access(version_file, F_OK) != 0)
        skip_program("CuTe is not in \"" CUTE_INCLUDE_DIR "\": set test_cute, as ./dev does");
}

/* Every type holds these numbers, and a float any sum of their products. */
static CUdeviceptr upload_factor(int values[SIDE][DEPTH], const struct tile *t, int which)
{
    float stored[SIDE * DEPTH];
    uint64_t seed = (uint64_t)which;
    for (int row = 0; row < SIDE; row++) {
        for (int k = 0; k < DEPTH; k++) {
            values[row][k] = random_below(&seed, 511) - 255;
            fg_host_store(stored, t->dtype,
                          t->is_by_depth[which] ? row * DEPTH + k : k * SIDE + row, values[row][k]);
        }
    }
    return upload(stored, fg_dtype_bytes(t->dtype) * SIDE * DEPTH);
}

START_TEST(a_tile_matches_the_host)
{
    int a[SIDE][DEPTH], b[SIDE][DEPTH];
    float got[SIDE][SIDE], want[SIDE][SIDE];
    setenv("GPUSIM_DEVICES", "8.0", 1);
    start_driver();
    CUdeviceptr on_device[3] = {upload_factor(a, &tiles[_i], 0), upload_factor(b, &tiles[_i], 1)};
    for (int row = 0; row < SIDE; row++) {
        for (int column = 0; column < SIDE; column++) {
            got[row][column] = want[row][column] = (float)(row * SIDE + column);
            for (int k = 0; k < DEPTH; k++)
                want[row][column] += (float)(a[row][k] * b[column][k]);
        }
    }
    on_device[2] = upload(got, sizeof got);
    SUCCEEDS(run(load_kernel(cubin, tiles[_i].kernel), 1, THREADS,
                 (void *[]){&on_device[0], &on_device[1], &on_device[2]}));
    download(got, on_device[2], sizeof got);
    ck_assert_mem_eq(got, want, sizeof got);
}

void add_tests(TCase *tests)
{
    const char *const options[] = {"-I" CUTE_INCLUDE_DIR, "-default-device", NULL};
    cubin = compile_once("cute.cu", 80, version_file, options);
    tcase_add_loop_test(tests, a_tile_matches_the_host, 0, COUNT(tiles));
}

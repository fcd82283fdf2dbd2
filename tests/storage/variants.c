#include "tests/storage/variants.h"

#include <stdlib.h>
#include <string.h>

enum {
    FIRST_CPU = 1,
    FIRST_GPU = FIRST_CPU + N_INSTRUCTION_SETS,
};

static const char *const capabilities[] = {"7.5", "8.0", "9.0"};

static int device_of(int variant)
{
    return variant < FIRST_CPU ? ON_INTERP : variant < FIRST_GPU ? ON_CPU : ON_CUDA;
}

void add_variant_test(TCase *tests, const TTest *test)
{
    for (int variant = 0; variant < FIRST_GPU + COUNT(capabilities); variant++) {
        if (is_tested(device_of(variant)))
            tcase_add_loop_test(tests, test, variant, variant + 1);
    }
}

fg_device *use_variant(int which)
{
    if (device_of(which) == ON_CPU && !choose_instruction_set(which - FIRST_CPU))
        return NULL;
    if (device_of(which) == ON_CUDA)
        setenv("GPUSIM_DEVICES", capabilities[which - FIRST_GPU], 1);
    return use_device(device_of(which), 1);
}

static void copy_each(const fg_expr *in, fg_expr *out, void *count)
{
    memcpy(out, in, (size_t) * (const int *)count * sizeof *in);
}

fg_function *copies(int count)
{
    return traced_many(copy_each, count, count, &count);
}

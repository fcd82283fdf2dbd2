/* Conversions are written apart for each instruction set and for older GPUs, so the storage suites
 * run on them all. */
#ifndef FG_TESTS_STORAGE_VARIANTS_H
#define FG_TESTS_STORAGE_VARIANTS_H

#include "tests/structure/rig.h"

/* Runs a test on each variant of each device that add_device_test() would take. */
void add_variant_test(TCase *tests, const TTest *test);

/* As use_device(). NULL for an instruction set that the host lacks. */
fg_device *use_variant(int which);

/* A function with one input for each output, which is that input. */
fg_function *copies(int count);

#endif

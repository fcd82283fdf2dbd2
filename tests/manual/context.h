/* The manual's samples are included where they have the variables that they speak of. They check no
 * status, so each test ends by seeing that no call has failed. */
#ifndef FG_TESTS_MANUAL_CONTEXT_H
#define FG_TESTS_MANUAL_CONTEXT_H

#include "tests/fit/models.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define RANDOM(...) random_tensor(FG_F32, SHAPE(__VA_ARGS__))
#define BLANK(...) blank(FG_F32, SHAPE(__VA_ARGS__))

static inline void start_sample(void)
{
    use_tape(ON_INTERP);
    ck_assert(!chdir(scratch_folder()));
    fg_fail(FG_OK, "none");
}

static inline void end_sample(void)
{
    ck_assert_str_eq(fg_last_error(), "none");
}

#endif

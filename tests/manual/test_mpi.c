/* The samples of teams, on two ranks. */
#include "context.h"

#include "mpi-1-top.h"

static void take_step(fg_team *team, int64_t samples)
{
    fg_layer *model = MAKE(fg_layer, fg_layer_linear(&made, &(fg_initializer){device}, 1, 1, true));
    fg_optimizer *optimizer = MAKE(
        fg_optimizer, fg_optimizer_create(&made, 2, fg_layer_parameters(model),
                                          &(fg_optimizer_settings)FG_OPTIMIZER_INIT(FG_SGD, 1)));
    fg_loader *loader = NULL;
    tape = MAKE(fg_tape, fg_tape_create(&made, device, NULL));
#include "mpi-4.h"
    const fg_var loss = fg_var_mean(
        fg_layer_forward(model, fg_var_input(tape, make_vector(device, FG_F32, 1, NULL))));
#include "mpi-5.h"
    ASSERT_OK(status);
    ASSERT_HOLDS(fg_layer_parameter(model, "bias"), -1);
}

START_TEST(teams)
{
    int argc = 0;
    char **argv = NULL;
    fg_team *team;
#include "mpi-1.h"
    const fg_function *f = formula("a*k*t + y", NAMES("a", "k", "t", "y"));
    fg_tensor *a = make_scalar(device, FG_F64, 1), *k = a,
              *y = make_vector(device, FG_F64, 1, NULL);
    fg_tensor *t = make_vector(device, FG_F64, 1, VALUES(fg_team_rank(team)));
    fg_tensor *loss = make_scalar(device, FG_F64, 0), *da = make_scalar(device, FG_F64, 0),
              *dk = NULL;
#include "mpi-3.h"
    ASSERT_HOLDS(da, 0.5);
    take_step(team, fg_team_rank(team));
#include "mpi-2.h"
}
END_TEST

void add_tests(TCase *tests)
{
    setenv("FUSEGRAD_DEVICE", "interp", 1);
    tcase_add_checked_fixture(tests, start_sample, end_sample);
    tcase_add_test(tests, teams);
}

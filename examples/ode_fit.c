/* Parameter estimation through an ODE: a pendulum's stiffness and damping, from where it is seen
 * some time after each of many releases.
 *
 * The Runge-Kutta steps are an fg_loop(), whose count differs from release to release. Each
 * evaluation of the fit is one kernel, which integrates them all along with their slopes. */
#include "try.h"

#include <fusegrad/fusegrad.h>

#include <math.h>

enum { N_RELEASES = 200, STEPS_PER_SECOND = 10 };
enum { STIFFNESS, DAMPING, RELEASED_AT, TIME, SEEN_AT, N_COLUMNS };
enum { N_PARAMETERS = RELEASED_AT, N_INPUTS = SEEN_AT };

static const double truth[N_PARAMETERS] = {[STIFFNESS] = 4, [DAMPING] = 0.5};

typedef struct state {
    fg_expr angle, speed;
} state;

static state rates(const fg_expr *in, state y)
{
    fg_expr pull = fg_add(fg_mul(in[STIFFNESS], fg_sin(y.angle)), fg_mul(in[DAMPING], y.speed));
    return (state){y.speed, fg_neg(pull)};
}

static state advance(state y, fg_expr time, state rate)
{
    return (state){fg_fma(time, rate.angle, y.angle), fg_fma(time, rate.speed, y.speed)};
}

static fg_expr final_angle(const fg_expr *in, void *user)
{
    (void)user;
    fg_expr n_steps = fg_add(fg_floor(fg_mul(in[TIME], STEPS_PER_SECOND)), 1);
    fg_expr h = fg_div(in[TIME], n_steps);
    fg_expr half = fg_div(h, 2), third = fg_div(h, 3), sixth = fg_div(h, 6);
    fg_expr now[] = {in[RELEASED_AT], fg_const(0)};
    fg_loop (step, n_steps, 2, now) {
        state y = {now[0], now[1]};
        state k1 = rates(in, y);
        state k2 = rates(in, advance(y, half, k1));
        state k3 = rates(in, advance(y, half, k2));
        state k4 = rates(in, advance(y, h, k3));
        y = advance(advance(advance(advance(y, sixth, k1), third, k2), third, k3), sixth, k4);
        now[0] = y.angle;
        now[1] = y.speed;
    }
    return now[0];
}

/* The same integrator, on plain numbers, makes the measurements. */
static void measure(double data[N_COLUMNS][N_RELEASES])
{
    for (int i = 0; i < N_RELEASES; i++) {
        data[RELEASED_AT][i] = 0.2 + fg_value(fg_uniform(RELEASED_AT, i));
        data[TIME][i] = 0.2 + 1.3 * fg_value(fg_uniform(TIME, i));
        const fg_expr in[] = {fg_const(truth[STIFFNESS]), fg_const(truth[DAMPING]),
                              fg_const(data[RELEASED_AT][i]), fg_const(data[TIME][i])};
        const double noise = 0.01 * (fg_value(fg_uniform(SEEN_AT, i)) - 0.5);
        data[SEEN_AT][i] = fg_value(final_angle(in, NULL)) + noise;
    }
}

int main(void)
{
    static double data[N_COLUMNS][N_RELEASES];
    measure(data);

    fg_device *device;
    fg_function *f;
    TRY(fg_device_open(&device, NULL));
    TRY(fg_trace(&f, final_angle, N_INPUTS, NULL));

    fg_tensor *columns[N_COLUMNS] = {NULL};
    for (int k = N_PARAMETERS; k < N_COLUMNS; k++)
        TRY(fg_tensor_create(&columns[k], device, FG_F64, 1, (int64_t[]){N_RELEASES}, data[k]));

    double p[N_PARAMETERS] = {[STIFFNESS] = 3.2, [DAMPING] = 0.2}, errors[N_PARAMETERS];
    const fg_fit_problem problem = FG_FIT_PROBLEM_INIT(f, N_PARAMETERS, N_INPUTS - N_PARAMETERS,
                                                       &columns[N_PARAMETERS], columns[SEEN_AT]);
    fg_search search = FG_SEARCH_INIT(p);
    search.errors = errors;
    TRY(fg_fit(&problem, &search, NULL));

    printf("%d releases, on %s: %s after %d evaluations\n", N_RELEASES, fg_device_name(device),
           fg_stop_name(search.stop), search.evaluations);
    printf("stiffness %.4f ± %.4f  damping %.4f ± %.4f\n", p[STIFFNESS], errors[STIFFNESS],
           p[DAMPING], errors[DAMPING]);
    printf("the truth is %g and %g\n", truth[STIFFNESS], truth[DAMPING]);

    for (int k = N_PARAMETERS; k < N_COLUMNS; k++)
        fg_tensor_free(columns[k]);
    fg_function_free(f);
    fg_device_close(device);
    const double miss = hypot(p[STIFFNESS] - truth[STIFFNESS], p[DAMPING] - truth[DAMPING]);
    return search.stop == FG_STOP_CONVERGED && miss < 0.02 ? EXIT_SUCCESS : EXIT_FAILURE;
}

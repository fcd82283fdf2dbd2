/* Matching two point clouds: descent finds the turn and shift that lay one on the other.
 *
 * Nothing says which points belong together, so each is drawn to its nearest. That minimum is a
 * loop over the other cloud, and no table of all the distances is ever made. */
#include "try.h"

#include <fusegrad/fusegrad.h>

#include <math.h>

enum { N_POINTS = 64, N_STEPS = 21 };
enum { POSE, SOURCE, TARGET, N_INPUTS };
enum { ANGLE, SHIFT, POSE_SIZE = SHIFT + 2 };

static const double truth[POSE_SIZE] = {0.25, 0.15, -0.1};

static void move(fg_expr point[2], const fg_expr pose[POSE_SIZE])
{
    const fg_expr c = fg_cos(pose[ANGLE]), s = fg_sin(pose[ANGLE]), x = point[0], y = point[1];
    point[0] = fg_add(fg_sub(fg_mul(c, x), fg_mul(s, y)), pose[SHIFT]);
    point[1] = fg_add(fg_add(fg_mul(s, x), fg_mul(c, y)), pose[SHIFT + 1]);
}

/* An item is a point of the source. The target is a table, which every item reads in full. */
static fg_expr squared_gap(const fg_expr *in, void *user)
{
    (void)user;
    fg_expr pose[POSE_SIZE], point[2], least;
    fg_unpack(in[POSE], POSE_SIZE, pose);
    fg_unpack(in[SOURCE], 2, point);
    move(point, pose);
    fg_min_over (j, fg_length(in[TARGET], 0), least) {
        const fg_expr other = fg_take(in[TARGET], j);
        const fg_expr gap[] = {fg_sub(point[0], fg_at(other, 0)),
                               fg_sub(point[1], fg_at(other, 1))};
        least = fg_dot(2, gap, gap);
    }
    return least;
}

/* The target is the source, moved by the true pose and in the opposite order. */
static void make_clouds(double source[N_POINTS][2], double target[N_POINTS][2])
{
    const fg_expr pose[] = {FG_EXPR(truth[ANGLE]), FG_EXPR(truth[SHIFT]),
                            FG_EXPR(truth[SHIFT + 1])};
    for (int i = 0; i < N_POINTS; i++) {
        fg_expr point[] = {fg_normal(0, i), fg_mul(0.4, fg_normal(1, i))};
        for (int k = 0; k < 2; k++)
            source[i][k] = fg_value(point[k]);
        move(point, pose);
        for (int k = 0; k < 2; k++)
            target[N_POINTS - 1 - i][k] = fg_value(point[k]);
    }
}

int main(void)
{
    static double source[N_POINTS][2], target[N_POINTS][2];
    make_clouds(source, target);

    fg_device *device;
    fg_function *f;
    TRY(fg_device_open(&device, NULL));
    TRY(fg_trace(&f, squared_gap, N_INPUTS, NULL));

    double pose[POSE_SIZE] = {0};
    const int64_t pose_shape[] = {POSE_SIZE}, cloud_shape[] = {N_POINTS, 2};
    fg_tensor *inputs[N_INPUTS], *grads[N_INPUTS] = {NULL}, *loss;
    TRY(fg_tensor_create(&inputs[POSE], device, FG_F64, 1, pose_shape, pose));
    TRY(fg_tensor_create(&inputs[SOURCE], device, FG_F64, 2, cloud_shape, source));
    TRY(fg_tensor_create(&inputs[TARGET], device, FG_F64, 2, cloud_shape, target));
    TRY(fg_tensor_create(&grads[POSE], device, FG_F64, 1, pose_shape, NULL));
    TRY(fg_tensor_create(&loss, device, FG_F64, 0, NULL, NULL));

    printf("two clouds of %d points, on %s\n", N_POINTS, fg_device_name(device));
    for (int step = 0; step < N_STEPS; step++) {
        double value, slopes[POSE_SIZE];
        TRY(fg_value_and_grad(f, FG_MEAN, N_INPUTS, inputs, loss, grads, NULL));
        TRY(fg_tensor_read(loss, &value, sizeof value));
        TRY(fg_tensor_read(grads[POSE], slopes, sizeof slopes));
        for (int k = 0; k < POSE_SIZE; k++)
            pose[k] -= 0.5 * slopes[k];
        TRY(fg_tensor_write(inputs[POSE], pose, sizeof pose));
        if (step % 5 == 0)
            printf("step %2d  mean squared gap %.2e\n", step, value);
    }

    int astray = 0;
    for (int k = 0; k < POSE_SIZE; k++)
        astray += !(fabs(pose[k] - truth[k]) < 1e-9);
    printf("turned by %.4f, and shifted by (%.4f, %.4f)\n", pose[ANGLE], pose[SHIFT],
           pose[SHIFT + 1]);

    for (int k = 0; k < N_INPUTS; k++) {
        fg_tensor_free(inputs[k]);
        fg_tensor_free(grads[k]);
    }
    fg_tensor_free(loss);
    fg_function_free(f);
    fg_device_close(device);
    return astray ? EXIT_FAILURE : EXIT_SUCCESS;
}

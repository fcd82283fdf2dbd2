/* Bundle adjustment: cameras and points are moved until the points project to where they were seen.
 *
 * Each observation names a camera and a point, whose rows fg_take() reads. Their gradients are
 * summed into the tables in a fixed order, which the index plans work out once. */
#include "try.h"

#include <fusegrad/fusegrad.h>

#include <math.h>

enum { N_CAMERAS = 6, N_POINTS = 40, N_VIEWS = 4, N_SEEN = N_POINTS * N_VIEWS, N_STEPS = 100 };
enum { CAMERAS, POINTS, WHICH_CAMERA, WHICH_POINT, SEEN, N_INPUTS };
enum { N_TABLES = WHICH_CAMERA };
enum { ROTATION = 0, TRANSLATION = 3, CAMERA_SIZE = 6 };

/* A pinhole camera. Its rotation is a Gibbs vector: the axis, times the tangent of half the angle.
 */
static void project(fg_expr image[2], const fg_expr camera[CAMERA_SIZE], const fg_expr point[3])
{
    const fg_expr *g = camera + ROTATION;
    fg_expr once[3], twice[3], p[3], scale = fg_div(2, fg_add(1, fg_dot(3, g, g)));
    fg_cross(g, point, once);
    fg_cross(g, once, twice);
    for (int k = 0; k < 3; k++)
        p[k] = fg_add(fg_fma(scale, fg_add(once[k], twice[k]), point[k]), camera[TRANSLATION + k]);
    for (int k = 0; k < 2; k++)
        image[k] = fg_div(p[k], p[2]);
}

static fg_expr squared_error(const fg_expr *in, void *user)
{
    (void)user;
    fg_expr camera[CAMERA_SIZE], point[3], error[2];
    fg_unpack(fg_take(in[CAMERAS], in[WHICH_CAMERA]), CAMERA_SIZE, camera);
    fg_unpack(fg_take(in[POINTS], in[WHICH_POINT]), 3, point);
    project(error, camera, point);
    for (int k = 0; k < 2; k++)
        error[k] = fg_sub(error[k], fg_at(in[SEEN], k));
    return fg_dot(2, error, error);
}

static void descend_with_momentum(const fg_expr *in, fg_expr *out, void *user)
{
    (void)user;
    fg_expr position = in[0], velocity = in[1], gradient = in[2], rate = in[3];
    out[1] = fg_sub(fg_mul(0.85, velocity), fg_mul(rate, gradient));
    out[0] = fg_add(position, out[1]);
}

typedef struct scene {
    double cameras[N_CAMERAS][CAMERA_SIZE], points[N_POINTS][3], seen[N_SEEN][2];
    int32_t which_camera[N_SEEN], which_point[N_SEEN];
} scene;

static double noise(int seed, int index)
{
    return 2 * fg_value(fg_uniform(seed, index)) - 1;
}

/* The images come from the true cameras and points, of which only rough guesses are kept. */
static void make_scene(scene *s)
{
    enum { CAMERA_SEED, POINT_SEED, CAMERA_GUESS_SEED, POINT_GUESS_SEED };
    fg_expr cameras[N_CAMERAS][CAMERA_SIZE], points[N_POINTS][3], image[2];
    for (int i = 0, n = 0; i < N_CAMERAS; i++)
        for (int k = 0; k < CAMERA_SIZE; k++, n++) {
            const double truth = 0.5 * noise(CAMERA_SEED, n) + (k == TRANSLATION + 2 ? 4 : 0);
            cameras[i][k] = fg_const(truth);
            s->cameras[i][k] = truth + 0.05 * noise(CAMERA_GUESS_SEED, n);
        }
    for (int i = 0, n = 0; i < N_POINTS; i++)
        for (int k = 0; k < 3; k++, n++) {
            points[i][k] = fg_const(noise(POINT_SEED, n));
            s->points[i][k] = noise(POINT_SEED, n) + 0.2 * noise(POINT_GUESS_SEED, n);
        }
    for (int i = 0; i < N_SEEN; i++) {
        s->which_point[i] = i / N_VIEWS;
        s->which_camera[i] = (i / N_VIEWS + i % N_VIEWS) % N_CAMERAS;
        project(image, cameras[s->which_camera[i]], points[s->which_point[i]]);
        for (int k = 0; k < 2; k++)
            s->seen[i][k] = fg_value(image[k]);
    }
}

static fg_tensor *make_table(fg_device *device, int64_t rows, int64_t columns, const void *data)
{
    fg_tensor *table;
    TRY(fg_tensor_create(&table, device, FG_F64, 2, (int64_t[]){rows, columns}, data));
    return table;
}

static fg_tensor *make_plan(fg_device *device, const int32_t which[N_SEEN])
{
    fg_tensor *indices, *plan;
    TRY(fg_tensor_create(&indices, device, FG_I32, 1, (int64_t[]){N_SEEN}, which));
    TRY(fg_index_plan(&plan, indices));
    fg_tensor_free(indices);
    return plan;
}

int main(void)
{
    static scene s;
    make_scene(&s);

    fg_device *device;
    fg_function *f, *update;
    TRY(fg_device_open(&device, NULL));
    TRY(fg_trace(&f, squared_error, N_INPUTS, NULL));
    TRY(fg_trace_many(&update, descend_with_momentum, 4, 2, NULL));

    fg_tensor *inputs[N_INPUTS] = {
        [CAMERAS] = make_table(device, N_CAMERAS, CAMERA_SIZE, s.cameras),
        [POINTS] = make_table(device, N_POINTS, 3, s.points),
        [WHICH_CAMERA] = make_plan(device, s.which_camera),
        [WHICH_POINT] = make_plan(device, s.which_point),
        [SEEN] = make_table(device, N_SEEN, 2, s.seen),
    };
    fg_tensor *grads[N_INPUTS] = {NULL}, *velocities[N_TABLES], *rates[N_TABLES], *loss;
    TRY(fg_tensor_create(&loss, device, FG_F64, 0, NULL, NULL));
    for (int k = 0; k < N_TABLES; k++) {
        const int64_t *shape = fg_tensor_shape(inputs[k]);
        grads[k] = make_table(device, shape[0], shape[1], NULL);
        velocities[k] = make_table(device, shape[0], shape[1], NULL);
        TRY(fg_tensor_number(&rates[k], 2.0 * (double)shape[0])); /* a row has less of the mean */
    }

    double first = 0, last;
    for (int step = 0; step < N_STEPS; step++) {
        TRY(fg_value_and_grad(f, FG_MEAN, N_INPUTS, inputs, loss, grads, NULL));
        if (step == 0)
            TRY(fg_tensor_read(loss, &first, sizeof first));
        for (int k = 0; k < N_TABLES; k++) {
            fg_tensor *operands[] = {inputs[k], velocities[k], grads[k], rates[k]};
            TRY(fg_map(update, 4, operands, 2, operands, NULL));
        }
    }
    TRY(fg_tensor_read(loss, &last, sizeof last));
    printf("%d cameras and %d points, on %s\n", N_CAMERAS, N_POINTS, fg_device_name(device));
    printf("rms error in the image: %.2g at first, %.2g after %d steps\n", sqrt(first), sqrt(last),
           N_STEPS);

    for (int k = 0; k < N_TABLES; k++) {
        fg_tensor_free(grads[k]);
        fg_tensor_free(velocities[k]);
        fg_tensor_free(rates[k]);
    }
    for (int k = 0; k < N_INPUTS; k++)
        fg_tensor_free(inputs[k]);
    fg_tensor_free(loss);
    fg_function_free(update);
    fg_function_free(f);
    fg_device_close(device);
    return sqrt(last) < 0.02 * sqrt(first) ? EXIT_SUCCESS : EXIT_FAILURE;
}

/* Box regression with the complete IoU loss, which pulls together even boxes that do not overlap.
 *
 * The boxes are an [N, 4] array of corners, and so is their gradient: fg_unpack() reads a box's
 * components, and its last axis takes no part in broadcasting. */
#include "try.h"

#include <fusegrad/fusegrad.h>

#include <math.h>

enum { N_BOXES = 200, N_STEPS = 150 };
enum { BOX, TARGET, N_INPUTS };
enum { LOW = 0, HIGH = 2, BOX_SIZE = 4 }; /* x and y of each corner */

static fg_expr ciou_loss(const fg_expr *in, void *user)
{
    (void)user;
    const double tiny = 1e-7, pi = acos(-1);
    fg_expr a[BOX_SIZE], b[BOX_SIZE], a_size[2], b_size[2], overlap[2], hull[2], offset[2];
    fg_unpack(in[BOX], BOX_SIZE, a);
    fg_unpack(in[TARGET], BOX_SIZE, b);
    for (int k = 0; k < 2; k++) {
        fg_expr a_low = a[LOW + k], a_high = a[HIGH + k], b_low = b[LOW + k], b_high = b[HIGH + k];
        a_size[k] = fg_sub(a_high, a_low);
        b_size[k] = fg_sub(b_high, b_low);
        overlap[k] = fg_relu(fg_sub(fg_min(a_high, b_high), fg_max(a_low, b_low)));
        hull[k] = fg_sub(fg_max(a_high, b_high), fg_min(a_low, b_low));
        offset[k] = fg_mul(0.5, fg_sub(fg_add(a_low, a_high), fg_add(b_low, b_high)));
    }
    fg_expr shared = fg_mul(overlap[0], overlap[1]);
    fg_expr areas = fg_add(fg_mul(a_size[0], a_size[1]), fg_mul(b_size[0], b_size[1]));
    fg_expr miss = fg_sub(1, fg_div(shared, fg_add(fg_sub(areas, shared), tiny)));
    fg_expr distance = fg_div(fg_dot(2, offset, offset), fg_add(fg_dot(2, hull, hull), tiny));
    fg_expr angle = fg_sub(fg_atan2(b_size[0], b_size[1]), fg_atan2(a_size[0], a_size[1]));
    fg_expr aspect = fg_mul(4 / (pi * pi), fg_square(angle));
    fg_expr weight = fg_stop_gradient(fg_div(aspect, fg_add(fg_add(miss, aspect), tiny)));
    return fg_add(fg_add(miss, distance), fg_mul(weight, aspect));
}

/* The slope is faint while boxes are apart and has a kink where they meet, so only its sign is
 * used. This callback reads no components, and so sees each corner's x or y as an item. */
static fg_expr descend(const fg_expr *in, void *user)
{
    (void)user;
    fg_expr coordinate = in[0], gradient = in[1], stride = in[2];
    return fg_sub(coordinate, fg_mul(stride, fg_sign(gradient)));
}

static void scatter_boxes(float boxes[N_BOXES][BOX_SIZE], int seed)
{
    for (int i = 0; i < N_BOXES; i++)
        for (int k = 0; k < 2; k++) {
            const double low = 2 * fg_value(fg_uniform(seed, BOX_SIZE * i + LOW + k));
            const double size = 1 + fg_value(fg_uniform(seed, BOX_SIZE * i + HIGH + k));
            boxes[i][LOW + k] = (float)low;
            boxes[i][HIGH + k] = (float)(low + size);
        }
}

int main(void)
{
    static float boxes[N_BOXES][BOX_SIZE], targets[N_BOXES][BOX_SIZE];
    scatter_boxes(boxes, BOX);
    scatter_boxes(targets, TARGET);

    fg_device *device;
    fg_function *f, *update;
    TRY(fg_device_open(&device, NULL));
    TRY(fg_trace(&f, ciou_loss, N_INPUTS, NULL));
    TRY(fg_trace(&update, descend, 3, NULL));

    const int64_t shape[] = {N_BOXES, BOX_SIZE};
    fg_tensor *inputs[N_INPUTS], *grads[N_INPUTS] = {NULL}, *loss, *stride;
    TRY(fg_tensor_create(&inputs[BOX], device, FG_F32, 2, shape, boxes));
    TRY(fg_tensor_create(&inputs[TARGET], device, FG_F32, 2, shape, targets));
    TRY(fg_tensor_create(&grads[BOX], device, FG_F32, 2, shape, NULL));
    TRY(fg_tensor_create(&loss, device, FG_F32, 0, NULL, NULL));
    TRY(fg_tensor_number(&stride, 0));

    printf("%d boxes, on %s\n", N_BOXES, fg_device_name(device));
    for (int step = 0; step < N_STEPS; step++) {
        TRY(fg_value_and_grad(f, FG_MEAN, N_INPUTS, inputs, loss, grads, NULL));
        TRY(fg_tensor_set_number(stride, 0.08 * (1 - (double)step / N_STEPS)));
        TRY(fg_map(update, 3, (fg_tensor *[]){inputs[BOX], grads[BOX], stride}, 1, inputs, NULL));
        if (step % 30 == 0) {
            float value;
            TRY(fg_tensor_read(loss, &value, sizeof value));
            printf("step %3d  loss %.4f\n", step, value);
        }
    }

    int astray = 0;
    TRY(fg_tensor_read(inputs[BOX], boxes, sizeof boxes));
    for (int i = 0; i < N_BOXES; i++)
        for (int k = 0; k < BOX_SIZE; k++)
            astray += !(fabsf(boxes[i][k] - targets[i][k]) < 0.01f);
    printf("%d edges are further than 0.01 from their targets\n", astray);

    for (int k = 0; k < N_INPUTS; k++) {
        fg_tensor_free(inputs[k]);
        fg_tensor_free(grads[k]);
    }
    fg_tensor_free(stride);
    fg_tensor_free(loss);
    fg_function_free(update);
    fg_function_free(f);
    fg_device_close(device);
    return astray ? EXIT_FAILURE : EXIT_SUCCESS;
}

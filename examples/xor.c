/* The smallest network that needs a hidden layer: 2-8-1 with ReLU, trained by Adam. */
#include "try.h"

#include <math.h>

int main(void)
{
    const float cases[4][2] = {{0, 0}, {0, 1}, {1, 0}, {1, 1}}, truth[4] = {0, 1, 1, 0};
    fg_device *device;
    fg_tensor *x, *y;
    fg_layer *layers[3], *model;
    fg_optimizer *adam;
    fg_tape *tape;
    TRY(fg_device_open(&device, NULL));
    TRY(fg_tensor_create(&x, device, FG_F32, 2, (int64_t[]){4, 2}, cases));
    TRY(fg_tensor_create(&y, device, FG_F32, 2, (int64_t[]){4, 1}, truth));

    fg_initializer init = {device, FG_F32, .seed = 1};
    TRY(fg_layer_linear(&layers[0], &init, 2, 8, true));
    TRY(fg_layer_relu(&layers[1]));
    TRY(fg_layer_linear(&layers[2], &init, 8, 1, true));
    TRY(fg_layer_sequential(&model, 3, layers));
    const fg_optimizer_settings settings = FG_OPTIMIZER_INIT(FG_ADAM, 0.01);
    TRY(fg_optimizer_for_layer(&adam, model, &settings));
    TRY(fg_tape_create(&tape, device, NULL));

    float guess[4], error = 0;
    for (int epoch = 0; epoch < 500; epoch++) {
        fg_tape_reset(tape);
        fg_var prediction = fg_layer_forward(model, fg_var_input(tape, x));
        TRY(fg_backward(fg_var_mse(prediction, fg_var_input(tape, y))));
        TRY(fg_optimizer_step(adam));
    }
    TRY(fg_tensor_read(fg_var_tensor(fg_layer_forward(model, fg_var_input(tape, x))), guess,
                       sizeof guess));
    for (int i = 0; i < 4; i++) {
        printf("%g xor %g = %6.3f\n", cases[i][0], cases[i][1], guess[i]);
        error += fabsf(guess[i] - truth[i]);
    }

    fg_tape_free(tape);
    fg_optimizer_free(adam);
    fg_layer_free(model);
    fg_tensor_free(x);
    fg_tensor_free(y);
    fg_device_close(device);
    return error < 0.1 ? EXIT_SUCCESS : EXIT_FAILURE;
}

/* Our side of language.py: saves the tiny model in FOLDER with its gradients, and prints its loss.
 */
#include "examples/try.h"
#include "tests/lm/tiny.h"

#include <err.h>
#include <unistd.h>

enum { MAX_PARAMETERS = 32 };

int main(int argc, char **argv)
{
    if (argc != 3 || chdir(argv[2]) != 0)
        errx(EXIT_FAILURE, "usage: crosscheck_decoder DEVICE FOLDER");
    const fg_decoder_settings settings = tiny_settings();
    fg_device *device;
    fg_layer *model;
    fg_tape *tape;
    double loss;
    TRY(fg_device_open(&device, argv[1]));
    TRY(make_tiny(&model, device, FG_F32, &settings));
    TRY(fg_decoder_save(model, "."));
    TRY(fg_tape_create(&tape, device, NULL));
    const fg_var result = tiny_loss(tape, model);
    TRY(fg_backward(result));
    TRY(fg_var_read(result, &loss));
    printf("%.9g\n", loss);

    const char *names[MAX_PARAMETERS];
    fg_tensor *gradients[MAX_PARAMETERS];
    for (int i = 0; i < fg_layer_parameter_count(model); i++) {
        names[i] = fg_layer_parameter_name(model, i);
        gradients[i] = fg_gradient(fg_layer_parameters(model)[i]);
    }
    TRY(fg_safetensors_save("gradients.safetensors", fg_layer_parameter_count(model), names,
                            gradients, 0, NULL, NULL));
    fg_tape_free(tape);
    fg_layer_free(model);
    fg_device_close(device);
    return EXIT_SUCCESS;
}

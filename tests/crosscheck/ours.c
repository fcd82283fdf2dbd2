/* Our side of check.py, which compares the files that this writes. */
#include "examples/try.h"
#include "tests/nn/transformer.h"

#include <string.h>
#include <unistd.h>

enum { MOST = 64 };

static void save_gradients(const fg_layer *model)
{
    const char *names[MOST];
    fg_tensor *gradients[MOST];
    for (int i = 0; i < fg_layer_parameter_count(model); i++) {
        names[i] = fg_layer_parameter_name(model, i);
        gradients[i] = fg_gradient(fg_layer_parameters(model)[i]);
    }
    TRY(fg_safetensors_save("gradients.safetensors", fg_layer_parameter_count(model), names,
                            gradients, 0, NULL, NULL));
}

static void train(fg_device *device)
{
    training t = {0};
    TRY(begin_training(&t, device));
    TRY(fg_layer_save(t.model, "start.safetensors"));
    for (int step = 0; step < TRAINING_STEPS; step++) {
        fg_var loss;
        double value;
        TRY(find_gradients(&loss, &t));
        TRY(fg_var_read(loss, &value));
        printf("%.9g\n", value);
        if (step == TRAINING_STEPS - 1)
            save_gradients(t.model);
        TRY(fg_optimizer_step(t.optimizer));
    }
    TRY(fg_checkpoint_save(&(fg_checkpoint)FG_CHECKPOINT_INIT(t.model, t.optimizer, NULL, t.tape),
                           "end.safetensors"));
    end_training(&t);
}

static void copy(fg_device *device)
{
    const char *names[MOST], *keys[MOST], *values[MOST];
    fg_tensor *tensors[MOST];
    fg_safetensors *file;
    int count = 0, n_keys = 0;
    TRY(fg_safetensors_open(&file, "theirs.safetensors"));
    for (; (names[count] = fg_safetensors_name(file, count)); count++)
        TRY(fg_safetensors_load(&tensors[count], file, names[count], device));
    for (; (keys[n_keys] = fg_safetensors_metadata_key(file, n_keys)); n_keys++)
        values[n_keys] = fg_safetensors_metadata(file, keys[n_keys]);
    TRY(fg_safetensors_save("copy.safetensors", count, names, tensors, n_keys, keys, values));
    while (count > 0)
        fg_tensor_free(tensors[--count]);
    fg_safetensors_close(file);
}

int main(int argc, char **argv)
{
    if (argc != 4 || chdir(argv[3]) != 0) {
        fputs("usage: crosscheck train|copy DEVICE FOLDER\n", stderr);
        return EXIT_FAILURE;
    }
    fg_device *device;
    TRY(fg_device_open(&device, argv[2]));
    (strcmp(argv[1], "train") == 0 ? train : copy)(device);
    fg_device_close(device);
}

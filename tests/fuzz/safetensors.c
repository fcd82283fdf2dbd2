/* Every tensor of a file that opens can be loaded. An input is a header, a line's end and the data,
 * or else the file as it is. */
#include "target.h"

static fg_device *device;

static void load_all(const fg_safetensors *file)
{
    for (int i = 0; i < fg_safetensors_count(file); i++) {
        fg_tensor *t;
        PROMISE(fg_safetensors_load(&t, file, fg_safetensors_name(file, i), device) == FG_OK);
        void *copy = malloc(fg_tensor_bytes(t) + 1);
        PROMISE(fg_tensor_read(t, copy, fg_tensor_bytes(t)) == FG_OK);
        free(copy);
        fg_tensor_free(t);
    }
    for (int i = 0; fg_safetensors_metadata_key(file, i); i++)
        PROMISE(fg_safetensors_metadata(file, fg_safetensors_metadata_key(file, i)));
}

static fg_var loss(fg_layer *model, const fg_var *batch, void *user)
{
    (void)user;
    return fg_var_mean(fg_layer_forward(model, batch[0]));
}

/* A checkpoint that is accepted can be trained on from. */
static void resume(const char *path)
{
    fg_tensor *samples;
    fg_layer *model;
    fg_optimizer *optimizer;
    fg_loader *loader;
    fg_trainer *trainer;
    PROMISE(!fg_tensor_create(&samples, device, FG_F32, 2, (int64_t[]){3, 1}, NULL) &&
            !fg_layer_linear(&model, &(fg_initializer){device}, 1, 1, false) &&
            !fg_optimizer_create(&optimizer, 1, fg_layer_parameters(model),
                                 &(fg_optimizer_settings)FG_OPTIMIZER_INIT(FG_SGD, 1)) &&
            !fg_loader_create(&loader, 1, &samples, &(fg_loader_settings)FG_LOADER_INIT(2)) &&
            !fg_trainer_create(
                &trainer, &(fg_trainer_settings)FG_TRAINER_INIT(model, optimizer, loader, loss)));
    fg_layer_load(model, path, FG_LOAD_ALLOW_EXTRA);
    if (fg_trainer_load(trainer, path) == FG_OK)
        PROMISE(fg_trainer_run(trainer, 2, NULL) == FG_OK);
    fg_trainer_free(trainer);
    fg_loader_free(loader);
    fg_optimizer_free(optimizer);
    fg_layer_free(model);
    fg_tensor_free(samples);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fg_safetensors *file;
    const uint8_t *end = size > 0 && *data == '{' ? memchr(data, '\n', size) : NULL;
    const uint64_t length = end ? (uint64_t)(end + 1 - data) : 0;
    const char *path = file_of(&length, end ? sizeof length : 0, data, size);
    PROMISE(device || fg_device_open(&device, "interp") == FG_OK);
    const fg_status status = fg_safetensors_open(&file, path);
    PROMISE(status == FG_OK || status == FG_ERR_FORMAT || status == FG_ERR_LIMIT);
    if (file)
        load_all(file);
    if (fg_safetensors_metadata(file, "fusegrad.checkpoint"))
        resume(path);
    fg_safetensors_close(file);
    return 0;
}

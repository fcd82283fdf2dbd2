#include "tests/nn/lesson.h"

#include <string.h>

enum { EPOCHS = 3 };

static double loss_scale_of(const lesson *l)
{
    double scale;
    ASSERT_OK(fg_optimizer_read(l->optimizer, FG_OPTIMIZER_LOSS_SCALE, &scale));
    return scale;
}

/* It breaks off within an epoch and at an epoch's end. Later runs start from other seeds. */
START_TEST(a_resumed_run_gives_the_same_bits)
{
    static const int reports[] = {2, 4, 0};
    lesson unbroken, pieces[COUNT(reports)], *l = pieces;
    double want[EPOCHS], got[EPOCHS], mean;
    use_tape(_i);
    const char *path = path_to("run.safetensors");
    set_up(&unbroken, (lesson_plan){1, 4, 1, 0.25});
    ASSERT_OK(fg_trainer_run(unbroken.trainer, EPOCHS, want));

    for (int i = 0; i < COUNT(reports); i++) {
        set_up(l = &pieces[i], (lesson_plan){1 + (uint64_t)i, 4, 1, 0.25});
        if (i > 0)
            ASSERT_OK(fg_trainer_load(l->trainer, path));
        ASSERT_OK(fg_trainer_evaluate(l->trainer, l->loader, NULL, &mean));
        l->last_report = reports[i];
        ASSERT_OK(fg_trainer_run(l->trainer, EPOCHS, got));
        ASSERT_OK(fg_trainer_save(l->trainer, path));
    }
    ck_assert_int_eq(l->reports, 3);
    ck_assert_mem_eq(got, want, sizeof want);
    ASSERT_CLOSE(loss_scale_of(l), loss_scale_of(&unbroken), 0);
    assert_weights_agree(l->model, unbroken.model, 0);
}
END_TEST

static void find_gradients(const lesson *l, fg_tape *own)
{
    fg_tensor *const *batch;
    fg_tape_reset(own);
    ASSERT_OK(fg_loader_next(l->loader, &batch));
    const fg_var vars[] = {fg_var_input(own, batch[0]), fg_var_input(own, batch[1])};
    ASSERT_OK(fg_optimizer_backward(l->optimizer, lesson_loss(l->model, vars, NULL)));
}

START_TEST(a_loop_of_ones_own_resumes_too)
{
    lesson l[2];
    fg_checkpoint parts[2];
    use_tape(_i);
    for (int i = 0; i < 2; i++) {
        set_up(&l[i], (lesson_plan){1 + (uint64_t)i, 4, 1, 0.5});
        parts[i] =
            (fg_checkpoint)FG_CHECKPOINT_INIT(l[i].model, l[i].optimizer, l[i].loader,
                                              KEPT(fg_tape, fg_tape_create(&made, device, NULL)));
    }
    find_gradients(&l[0], parts[0].tape);
    ASSERT_FAILS(fg_checkpoint_save(&parts[0], path_to("own")), FG_ERR_ARGUMENT,
                 "waiting for a step");
    ASSERT_OK(fg_optimizer_step(l[0].optimizer));
    ASSERT_OK(fg_checkpoint_save(&parts[0], path_to("own")));
    ASSERT_OK(fg_checkpoint_load(&parts[1], path_to("own")));
    for (int i = 0; i < 2; i++) {
        find_gradients(&l[i], parts[i].tape);
        ASSERT_OK(fg_optimizer_step(l[i].optimizer));
    }
    assert_weights_agree(l[0].model, l[1].model, 0);
    ASSERT_FAILS(fg_trainer_load(l[1].trainer, path_to("own")), FG_ERR_FORMAT, "fusegrad.trainer");
}
END_TEST

#define NAMES(...) ((const char *[]){__VA_ARGS__})

static const char *file_of(int count, const char *const *names, fg_tensor *const *tensors)
{
    ASSERT_OK(fg_safetensors_save(path_to("weights"), count, names, tensors, 0, NULL, NULL));
    return path_to("weights");
}

START_TEST(wrong_weights_are_named_and_change_nothing)
{
    use_tape(_i);
    fg_tensor *weight = F32(SHAPE(1, 2), 1, 2), *bias = F32(SHAPE(1), 3);
    fg_tensor *new_weight = tensor_of(FG_BF16, SHAPE(1, 2), VALUES(5, 6)),
              *new_bias = F64(SHAPE(1), 7);
    fg_layer *layer = KEPT(fg_layer, fg_layer_linear_from(&made, weight, bias));

    const char *path = file_of(2, NAMES("weight", "bias"), LIST(new_weight, new_weight));
    ASSERT_FAILS(fg_layer_load(layer, path, 0), FG_ERR_SHAPE,
                 "'bias' is bf16 [1, 2], but is to fill f32 [1]");
    file_of(2, NAMES("weight", "bias"), LIST(new_weight, tensor_of(FG_I32, SHAPE(1), NULL)));
    ASSERT_FAILS(fg_layer_load(layer, path, 0), FG_ERR_SHAPE, "'bias' is i32");
    file_of(2, NAMES("weight", "offset"), LIST(new_weight, new_bias));
    ASSERT_FAILS(fg_layer_load(layer, path, FG_LOAD_ALLOW_EXTRA), FG_ERR_FORMAT,
                 "for the parameter 'bias'");
    ASSERT_FAILS(fg_layer_load(layer, path, FG_LOAD_ALLOW_MISSING), FG_ERR_FORMAT,
                 "no parameter 'offset'");
    ASSERT_HOLDS(weight, 1, 2);

    ASSERT_OK(fg_layer_load(layer, path, FG_LOAD_ALLOW_MISSING | FG_LOAD_ALLOW_EXTRA));
    ASSERT_HOLDS(weight, 5, 6);
    ASSERT_HOLDS(bias, 3);
    file_of(1, NAMES("model.weight"), &new_weight);
    ASSERT_FAILS(fg_layer_load(layer, path, FG_LOAD_ALLOW_MISSING | FG_LOAD_ALLOW_EXTRA),
                 FG_ERR_FORMAT, "none of the model's parameters");
}
END_TEST

START_TEST(a_tied_parameter_is_saved_once_and_loads_by_any_name)
{
    use_tape(ON_INTERP);
    fg_tensor *weight = F32(SHAPE(1, 1), 1);
    fg_layer *layers[2];
    for (int i = 0; i < 2; i++)
        ASSERT_OK(fg_layer_linear_from(&layers[i], weight, NULL));
    fg_layer *model = KEPT(fg_layer, fg_layer_sequential(&made, 2, layers));
    ASSERT_OK(fg_layer_save(model, path_to("tied")));
    ASSERT_OK(fg_layer_load(model, file_of(1, NAMES("1.weight"), LIST(F32(SHAPE(1, 1), 9))), 0));
    ASSERT_HOLDS(weight, 9);
    ASSERT_OK(fg_layer_load(layers[0], file_of(1, NAMES("weight"), &weight), 0));

    fg_tensor *others[] = {F32(SHAPE(1, 1), 2), F32(SHAPE(1, 1), 3), F32(SHAPE(1), 2)};
    for (int i = 3; i-- > 0;) {
        const char *path = file_of(2, NAMES("0.weight", "1.weight"), LIST(others[0], others[i]));
        if (i > 0)
            ASSERT_FAILS(fg_layer_load(model, path, 0), FG_ERR_FORMAT, "the model ties them");
        else
            ASSERT_OK(fg_layer_load(model, path, 0));
        ASSERT_HOLDS(weight, i > 0 ? 9 : 2);
    }

    fg_safetensors *file = MAKE(fg_safetensors, fg_safetensors_open(&made, path_to("tied")));
    ck_assert_int_eq(fg_safetensors_count(file), 1);
    ck_assert_str_eq(fg_safetensors_name(file, 0), "0.weight");
    fg_safetensors_close(file);
}
END_TEST

/* Copies a checkpoint with one entry of its metadata changed. */
static const char *altered(const char *path, const char *key, const char *value)
{
    const char *names[32], *keys[32], *values[32];
    fg_tensor *tensors[32];
    int n_keys = 0;
    fg_safetensors *file = MAKE(fg_safetensors, fg_safetensors_open(&made, path));
    for (int i = 0; (names[i] = fg_safetensors_name(file, i)); i++)
        tensors[i] = keep(MAKE(fg_tensor, fg_safetensors_load(&made, file, names[i], device)));
    for (; (keys[n_keys] = fg_safetensors_metadata_key(file, n_keys)); n_keys++)
        values[n_keys] =
            strcmp(keys[n_keys], key) ? fg_safetensors_metadata(file, keys[n_keys]) : value;
    ASSERT_OK(fg_safetensors_save(path_to("altered"), fg_safetensors_count(file), names, tensors,
                                  n_keys, keys, values));
    fg_safetensors_close(file);
    return path_to("altered");
}

START_TEST(a_checkpoint_that_does_not_fit_changes_nothing)
{
    lesson saved, l, untouched, larger;
    use_tape(ON_INTERP);
    const char *path = path_to("run");
    set_up(&saved, (lesson_plan){1, 4, 1});
    set_up(&l, (lesson_plan){2, 4, 1});
    set_up(&untouched, (lesson_plan){2, 4, 1});
    set_up(&larger, (lesson_plan){2, 5, 1});
    ASSERT_OK(fg_trainer_run(saved.trainer, 1, NULL));
    ASSERT_OK(fg_trainer_save(saved.trainer, path));
    ASSERT_OK(fg_layer_save(saved.model, path_to("weights")));

    ASSERT_FAILS(fg_trainer_load(larger.trainer, path), FG_ERR_FORMAT,
                 "batch_size' is 4, but here it must be 5");
    ASSERT_FAILS(fg_trainer_load(l.trainer, path_to("weights")), FG_ERR_FORMAT, "not a checkpoint");
    ASSERT_FAILS(fg_trainer_load(l.trainer, altered(path, "fusegrad.checkpoint", "2")),
                 FG_ERR_FORMAT, "version 2");
    ASSERT_FAILS(fg_trainer_load(l.trainer, altered(path, "fusegrad.loader.batch", "4")),
                 FG_ERR_FORMAT, "from 0 to 3");
    ASSERT_FAILS(fg_trainer_load(l.trainer, altered(path, "fusegrad.tape.random", "-1")),
                 FG_ERR_FORMAT, "is -1");
    ASSERT_OK(fg_trainer_run(l.trainer, 1, NULL));
    ASSERT_OK(fg_trainer_run(untouched.trainer, 1, NULL));
    assert_weights_agree(l.model, untouched.model, 0);

    ASSERT_OK(fg_layer_load(l.model, path, 0));
    assert_weights_agree(l.model, saved.model, 0);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, NULL, clear_tape_rig);
    add_device_test(tests, a_resumed_run_gives_the_same_bits);
    add_device_test(tests, a_loop_of_ones_own_resumes_too);
    add_device_test(tests, wrong_weights_are_named_and_change_nothing);
    tcase_add_test(tests, a_tied_parameter_is_saved_once_and_loads_by_any_name);
    tcase_add_test(tests, a_checkpoint_that_does_not_fit_changes_nothing);
}

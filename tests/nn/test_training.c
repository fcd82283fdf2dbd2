/* The loader, the trainer, and whole runs. */
#include "src/base/base.h"
#include "tests/gpusim/control.h"
#include "tests/nn/lesson.h"
#include "tests/nn/transformer.h"

#include <string.h>

/* Sample i is the row (i, i + 0.5, i + 0.25), with a label past what f64 holds exactly. */
static const int64_t FIRST_LABEL = (INT64_C(1) << 60) + 1;

static fg_loader *counting_loader(fg_loader_settings settings)
{
    double rows[SAMPLES][3];
    int64_t labels[SAMPLES];
    for (int i = 0; i < SAMPLES; i++) {
        memcpy(rows[i], VALUES(i, i + 0.5, i + 0.25), sizeof rows[i]);
        labels[i] = FIRST_LABEL + i;
    }
    fg_tensor *data[] = {tensor_of(FG_F16, SHAPE(SAMPLES, 1, 3), (double *)rows),
                         tensor_of(FG_I64, SHAPE(SAMPLES), NULL)};
    ASSERT_OK(fg_tensor_write(data[1], labels, sizeof labels));
    return KEPT(fg_loader, fg_loader_create(&made, 2, data, &settings));
}

/* Gives a letter for each sample, and a space after each batch. */
static const char *run_epoch(fg_loader *loader, char order[static 32])
{
    char *next = order;
    for (fg_tensor *const *batch;; *next++ = ' ') {
        int64_t labels[SAMPLES];
        ASSERT_OK(fg_loader_next(loader, &batch));
        if (!batch)
            break;
        ASSERT_SHAPE(batch[0], fg_tensor_size(batch[1]), 1, 3);
        ASSERT_OK(fg_tensor_read(batch[1], labels, fg_tensor_bytes(batch[1])));
        for (int64_t i = 0; i < fg_tensor_size(batch[1]); i++) {
            ASSERT_CLOSE(values_of(batch[0])[3 * i + 2], (double)(labels[i] - FIRST_LABEL) + 0.25,
                         0);
            *next++ = (char)('a' + labels[i] - FIRST_LABEL);
        }
    }
    *next = '\0';
    return order;
}

START_TEST(a_loader_deals_out_every_sample_once)
{
    char order[32], other[32];
    use_tape(_i);
    fg_loader_settings settings = FG_LOADER_INIT(5);
    fg_loader *loader = counting_loader(settings);
    run_epoch(loader, order);
    for (int i = 0; i < SAMPLES; i++)
        ck_assert(strchr(order, 'a' + i) && strlen(order) == SAMPLES + 3);
    ck_assert_str_eq(run_epoch(counting_loader(settings), other), order);
    ck_assert_str_ne(run_epoch(loader, other), order);
    ck_assert_int_eq(fg_loader_epoch(loader), 2);
    settings.seed = 1;
    ck_assert_str_ne(run_epoch(counting_loader(settings), other), order);

    settings.shuffle = false;
    ck_assert_str_eq(run_epoch(counting_loader(settings), order), "abcde fghij k ");
    settings.drop_last = true;
    ck_assert_str_eq(run_epoch(counting_loader(settings), order), "abcde fghij ");
    settings = (fg_loader_settings){sizeof settings, INT64_MAX};
    ck_assert_str_eq(run_epoch(counting_loader(settings), order), "abcdefghijk ");
}
END_TEST

START_TEST(a_trainer_reports_and_lowers_the_loss)
{
    enum { EPOCHS = 6 };
    lesson l;
    double losses[EPOCHS], before, after;
    use_tape(_i);
    set_up(&l, (lesson_plan){1, 4, 1, 0});
    ASSERT_OK(fg_trainer_evaluate(l.trainer, l.loader, NULL, &before));
    l.last_report = 5;
    ASSERT_OK(fg_trainer_run(l.trainer, EPOCHS, losses));
    ck_assert(l.progress.epoch == 1 && l.progress.batch == 2 && l.progress.batches == 3);
    ck_assert(isfinite(losses[0]) && isnan(losses[1]));

    ASSERT_OK(fg_trainer_run(l.trainer, EPOCHS, losses));
    ck_assert_int_eq(l.reports, 3L * EPOCHS);
    ASSERT_CLOSE(l.progress.loss, losses[EPOCHS - 1], 0);
    ASSERT_OK(fg_trainer_evaluate(l.trainer, l.loader, NULL, &after));
    ck_assert_double_lt(after, before / 5);
}
END_TEST

START_TEST(accumulated_batches_equal_one_large_batch)
{
    lesson whole, parts;
    double first, want[3], got[3];
    use_tape(_i);
    set_up(&whole, (lesson_plan){1, SAMPLES, 1, 0});
    set_up(&parts, (lesson_plan){1, 4, 5, 0});
    ASSERT_OK(fg_trainer_evaluate(parts.trainer, parts.loader, NULL, &first));
    ASSERT_OK(fg_trainer_run(whole.trainer, 3, want));
    ASSERT_OK(fg_trainer_run(parts.trainer, 3, got));
    ASSERT_CLOSE(first, want[0], 1e-6);
    ASSERT_CLOSE(got[2], want[2], 1e-5);
    assert_weights_agree(parts.model, whole.model, 1e-5);
}
END_TEST

/* From ./dev crosscheck: PyTorch 2.16.0 in f64, from the same weights. */
static const double pytorch_losses[TRAINING_STEPS] = {
    3.27799418, 2.35600844, 1.99486505, 1.71157049, 1.45564373,
    1.22917219, 1.03338184, 0.86367002, 0.71537454, 0.57973096};

START_TEST(a_transformer_follows_pytorch)
{
    training t = {0};
    use_tape(_i);
    ASSERT_OK(begin_training(&t, device));
    for (int step = 0; step < TRAINING_STEPS; step++) {
        fg_var loss;
        ASSERT_OK(find_gradients(&loss, &t));
        ASSERT_CLOSE(read_scalar(value_of(loss)), pytorch_losses[step], 1e-5);
        ASSERT_OK(fg_optimizer_step(t.optimizer));
    }
    end_training(&t);
}
END_TEST

START_TEST(a_steady_step_neither_allocates_nor_waits)
{
    enum { WARM_STEPS = 2 };
    training t = {0};
    lesson l;
    use_tape(_i);
    set_up(&l, (lesson_plan){1, 1, 1, 0.5});
    ASSERT_OK(begin_training(&t, device));
    const gpusim_control *sim = _i == ON_CUDA ? gpusim_find() : NULL;
    gpusim_counts before = {0};
    for (int step = 0; step < WARM_STEPS + 2; step++) {
        if (step == WARM_STEPS) {
            before = sim ? sim->counts() : before;
            forbid_allocations(true);
        }
        fg_var loss;
        ASSERT_OK(find_gradients(&loss, &t));
        ASSERT_OK(fg_optimizer_step(t.optimizer));

        fg_tensor *const *batch;
        fg_tape_reset(tape);
        ASSERT_OK(fg_loader_next(l.loader, &batch));
        ASSERT_OK(fg_optimizer_backward(
            l.optimizer, lesson_loss(l.model, VARS(input(batch[0]), input(batch[1])), NULL)));
        ASSERT_OK(fg_optimizer_step(l.optimizer));
    }
    forbid_allocations(false);
    if (sim) {
        ck_assert_int_eq(sim->counts().allocations, before.allocations);
        ck_assert_int_eq(sim->counts().synchronizations, before.synchronizations);
    }
    end_training(&t);
}
END_TEST

static int allocations_left;

static bool fail_one(size_t bytes)
{
    (void)bytes;
    return allocations_left-- != 0;
}

/* The sanitizers look for what a failure leaks or frees twice. */
START_TEST(any_allocation_of_a_step_may_fail)
{
    training t = {0};
    fg_var loss;
    use_tape(ON_INTERP);
    ASSERT_OK(begin_training(&t, device));
    ASSERT_OK(find_gradients(&loss, &t));
    const double *want = values_of(fg_gradient(fg_layer_parameter(t.model, "embedding")));
    int failures = 0;
    for (int first = 0; allocations_left <= 0; first += 3) {
        for (int i = 0; i < fg_layer_parameter_count(t.model); i++)
            fg_gradient_clear(fg_layer_parameters(t.model)[i]);
        fg_tape_free(t.tape);
        ASSERT_OK(fg_tape_create(&t.tape, device, NULL));
        allocations_left = first;
        fg_allocation_gate = fail_one;
        const fg_status status = find_gradients(&loss, &t);
        fg_allocation_gate = NULL;
        if (status != FG_OK) {
            ASSERT_FAILS(status, FG_ERR_NOMEM, "memory");
            ASSERT_OK(find_gradients(&loss, &t));
            failures++;
        }
        ASSERT_VALUES(fg_gradient(fg_layer_parameter(t.model, "embedding")), want, 0);
    }
    ck_assert_int_gt(failures, 20);
    end_training(&t);
}
END_TEST

START_TEST(bad_data_is_refused)
{
    fg_loader *none;
    use_tape(ON_INTERP);
    fg_loader_settings settings = FG_LOADER_INIT(4);
    fg_tensor *three = F32(SHAPE(3), 1, 2, 3);
    ASSERT_FAILS(fg_loader_create(&none, 2, LIST(three, F32(SHAPE(2), 1, 2)), &settings),
                 FG_ERR_SHAPE, "differ in number");
    ASSERT_FAILS(fg_loader_create(&none, 1, LIST(F32(SCALAR, 1)), &settings), FG_ERR_ARGUMENT,
                 "with an axis");
    settings.drop_last = true;
    ASSERT_FAILS(fg_loader_create(&none, 1, &three, &settings), FG_ERR_ARGUMENT,
                 "3 samples give no batch of size 4");

    lesson l;
    double mean;
    set_up(&l, (lesson_plan){1, 4, 1, 0});
    fg_loader *misfit = counting_loader((fg_loader_settings)FG_LOADER_INIT(2));
    ASSERT_FAILS(fg_trainer_evaluate(l.trainer, misfit, NULL, &mean), FG_ERR_SHAPE, "[2, 1, 3]");
    ASSERT_OK(fg_trainer_run(l.trainer, 1, NULL));
}
END_TEST

START_TEST(a_trainer_may_train_a_part_of_its_model)
{
    lesson l, other;
    fg_trainer *none;
    use_tape(ON_INTERP);
    set_up(&l, (lesson_plan){1, 4, 1, 0});
    set_up(&other, (lesson_plan){1, 4, 1, 0});
    fg_trainer_settings s = FG_TRAINER_INIT(l.model, other.optimizer, l.loader, lesson_loss);
    ASSERT_FAILS(fg_trainer_create(&none, &s), FG_ERR_ARGUMENT, "none of the model's parameters");

    fg_tensor *const *weights = fg_layer_parameters(l.model);
    const fg_optimizer_settings rule = FG_OPTIMIZER_INIT(FG_SGD, 0.1);
    s.optimizer = KEPT(fg_optimizer, fg_optimizer_create(&made, 2, weights + 2, &rule));
    ASSERT_OK(fg_trainer_run(KEPT(fg_trainer, fg_trainer_create(&made, &s)), 1, NULL));
    ASSERT_SAME(weights[0], fg_layer_parameters(other.model)[0]);
    ck_assert_ptr_null(fg_gradient(weights[0]));
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, NULL, clear_tape_rig);
    add_device_test(tests, a_loader_deals_out_every_sample_once);
    add_device_test(tests, a_trainer_reports_and_lowers_the_loss);
    add_device_test(tests, accumulated_batches_equal_one_large_batch);
    add_device_test(tests, a_transformer_follows_pytorch);
    add_device_test(tests, a_steady_step_neither_allocates_nor_waits);
    tcase_add_test(tests, any_allocation_of_a_step_may_fail);
    tcase_add_test(tests, bad_data_is_refused);
    tcase_add_test(tests, a_trainer_may_train_a_part_of_its_model);
}

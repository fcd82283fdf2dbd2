/* Batches that a trainer joins give what their samples do as one batch, even after a failure. */
#include "tests/gpusim/control.h"
#include "tests/nn/joining.h"

static void start_afresh(int which)
{
    clear_tape_rig();
    use_tape(which);
}

/* One step starts with a batch that has no labels, and the other has such a batch in its middle. */
START_TEST(accumulated_batches_count_by_their_divisors)
{
    for (loss_kind kind = 0; kind < N_JOINABLE; kind++) {
        if (!is_sampled_on(_i, kind, 4))
            continue;
        start_afresh(_i);
        assert_joins_as_one_batch((course_plan){kind, 2, 3});
    }
}
END_TEST

/* A cotangent that is too large would overflow in f16, and so skip a step. */
START_TEST(so_they_do_in_narrower_types)
{
    static const loss_kind kinds[] = {CROSS_ENTROPY, TINY_WEIGHTS, TWO_DIVISORS, MOVING_WEIGHTS};
    for (int i = 0; i < 2 * COUNT(kinds); i++) {
        if (!is_sampled_on(_i, i, 5))
            continue;
        start_afresh(_i);
        assert_joins_as_one_batch(
            (course_plan){kinds[i / 2], 2, 3, .is_f32 = true, .has_f16_scores = i % 2});
    }
}
END_TEST

/* The second step has no labels. Steps of one pass and of two follow each other. */
START_TEST(so_they_do_in_steps_of_other_sizes)
{
    for (loss_kind kind = 0; kind < N_JOINABLE; kind++) {
        start_afresh(ON_INTERP);
        if (kind != BY_HAND) /* It is NaN for such a step, even as one batch. */
            assert_joins_as_one_batch((course_plan){kind, 1, 2});
        assert_joins_as_one_batch((course_plan){kind, 4, 1});
        assert_joins_as_one_batch((course_plan){kind, 3, 4});
    }
}
END_TEST

START_TEST(an_epochs_loss_is_that_of_all_its_samples)
{
    for (loss_kind kind = 0; kind < N_JOINABLE; kind++) {
        start_afresh(ON_INTERP);
        describe_case("loss %d", kind);
        for (int per_step = 1; kind != PERPLEXITY && per_step <= 3; per_step++) {
            course c;
            double loss;
            enroll(&c, (course_plan){kind, 2, per_step, .is_frozen = true});
            ASSERT_OK(fg_trainer_run(c.trainer, 1, &loss));
            assert_near(loss, loss_of_one_batch(&c, EVERY_SAMPLE), 1e-12, "the epoch's loss");
        }
    }
}
END_TEST

/* The loss of a batch with no labels is exp(0). */
START_TEST(a_function_of_a_mean_is_reported_when_nothing_has_weight)
{
    for (int per_step = 1; per_step <= 2; per_step++) {
        course c;
        start_afresh(_i);
        enroll(&c, (course_plan){PERPLEXITY, 2, per_step, .ignores_all = true});
        double loss;
        ASSERT_OK(fg_trainer_run(c.trainer, 1, &loss));
        ASSERT_CLOSE(loss, 1, 1e-12);
    }
}
END_TEST

/* So it is too after a checkpoint that has only the sum of the losses and their samples. */
START_TEST(a_term_that_some_steps_lack_counts_for_the_samples_of_the_others)
{
    course c;
    double loss;
    use_tape(ON_INTERP);
    enroll(&c, (course_plan){SOMETIMES_WEIGHTED, 4, 1, .is_frozen = true});
    ASSERT_OK(fg_trainer_run(c.trainer, 1, &loss));
    const double plain = loss_of_one_batch(&c, 0xf0), weighted = loss_of_one_batch(&c, 0x70f);
    ASSERT_CLOSE(loss, (4 * plain + 7 * weighted) / N_SAMPLES, 1e-12);
}
END_TEST

static int count_calls(course_plan plan)
{
    course c;
    enroll(&c, plan);
    ASSERT_OK(fg_trainer_run(c.trainer, 1, NULL));
    return c.n_calls;
}

START_TEST(only_divisors_that_differ_take_a_second_pass)
{
    use_tape(ON_INTERP);
    ck_assert_int_eq(count_calls((course_plan){CROSS_ENTROPY, 2, 3}), 6);
    ck_assert_int_eq(count_calls((course_plan){WITH_Z_LOSS, 2, 3}), 6);
    ck_assert_int_eq(count_calls((course_plan){WITH_REGULARIZER, 4, 3}), 3);
    ck_assert_int_eq(count_calls((course_plan){WITH_PLAIN_MEAN, 2, 3, .ignores_none = true}), 6);
    ck_assert_int_eq(count_calls((course_plan){WITH_PLAIN_MEAN, 2, 1}), 6);
    ck_assert_int_eq(count_calls((course_plan){WITH_PLAIN_MEAN, 2, 3}), 12);
    assert_joins_as_one_batch((course_plan){WITH_REGULARIZER, 4, 3});
}
END_TEST

/* The mask of a step's second pass must be the one that its weights were found with. */
START_TEST(both_passes_draw_the_same_dropout)
{
    course once, twice;
    use_tape(ON_INTERP);
    enroll(&once, (course_plan){CROSS_ENTROPY, 2, 3, .dropout = 0.5, .reports_steps = true});
    enroll(&twice, (course_plan){PERPLEXITY, 2, 3, .dropout = 0.5, .reports_steps = true});
    ASSERT_OK(fg_optimizer_set_rate(once.optimizer, 0));
    ASSERT_OK(fg_optimizer_set_rate(twice.optimizer, 0));
    for (int step = 0; step < 2; step++) {
        course *both[] = {&once, &twice};
        for (int i = 0; i < 2; i++) {
            both[i]->n_reports = 0;
            ASSERT_OK(fg_trainer_run(both[i]->trainer, step + 1, NULL));
        }
        ASSERT_CLOSE(twice.first_loss, exp(once.first_loss), 1e-12);
    }
}
END_TEST

static fg_var negative_weight(fg_layer *model, const fg_var *batch, void *user)
{
    (void)model;
    (void)user;
    return fg_var_number(batch->tape, -1);
}

static fg_var detached_entropy(fg_layer *model, const fg_var *batch, void *user)
{
    (void)user;
    return fg_var_detach(fg_var_cross_entropy(fg_layer_forward(model, batch[0]), batch[1]));
}

static fg_var mean_score(fg_layer *model, const fg_var *batch, void *user)
{
    (void)user;
    return fg_var_mean(fg_layer_forward(model, batch[0]));
}

START_TEST(a_metric_has_divisors_of_its_own)
{
    fg_batch_loss *const metrics[] = {detached_entropy, mean_score};
    course parts, whole;
    use_tape(_i);
    enroll(&parts, (course_plan){CLASS_WEIGHTS, 2, 1, .has_loss_weight = true});
    enroll(&whole, (course_plan){CLASS_WEIGHTS, N_SAMPLES, 1});
    for (int i = 0; i < COUNT(metrics); i++) {
        double got, want;
        ASSERT_OK(fg_trainer_evaluate(parts.trainer, parts.loader, metrics[i], &got));
        ASSERT_OK(fg_trainer_evaluate(whole.trainer, whole.loader, metrics[i], &want));
        ASSERT_CLOSE(got, want, 1e-12);
    }
}
END_TEST

START_TEST(loss_weight_overrides_the_tape)
{
    course c;
    double mean;
    use_tape(ON_INTERP);
    enroll(&c, (course_plan){CLASS_WEIGHTS, 6, 1, .has_loss_weight = true});
    ASSERT_OK(fg_trainer_evaluate(c.trainer, c.loader, NULL, &mean));
    ASSERT_CLOSE(mean, (loss_of_one_batch(&c, 0x3f) + loss_of_one_batch(&c, 0x7c0)) / 2, 1e-12);
    assert_joins_as_one_batch((course_plan){CROSS_ENTROPY, 1, 2, .has_loss_weight = true});

    fg_trainer_settings s = FG_TRAINER_INIT(c.model, c.optimizer, c.loader, mean_score);
    s.batches_per_step = 2;
    s.loss_weight = negative_weight;
    ASSERT_FAILS(fg_trainer_run(KEPT(fg_trainer, fg_trainer_create(&made, &s)), 1, NULL),
                 FG_ERR_ARGUMENT, "loss_weight gave -1");
}
END_TEST

START_TEST(what_cannot_be_joined_asks_for_loss_weight)
{
    for (loss_kind kind = ENTANGLED; kind <= SOMETIMES_WEIGHTED; kind++) {
        course c, untouched;
        double mean;
        start_afresh(ON_INTERP);
        enroll(&c, (course_plan){kind, 2, 3});
        enroll(&untouched, c.plan);
        for (int run = 0; run < 3; run++)
            ASSERT_FAILS(fg_trainer_run(c.trainer, 1, NULL), FG_ERR_ARGUMENT, "loss_weight");
        ASSERT_FAILS(fg_trainer_evaluate(c.trainer, c.loader, NULL, &mean), FG_ERR_ARGUMENT,
                     "loss_weight");
        assert_same_weights(&c, &untouched, 0);
        ck_assert_int_eq(count_calls((course_plan){kind, 2, 1}), 6);
        ck_assert_int_eq(count_calls((course_plan){kind, 2, 3, .has_loss_weight = true}), 6);
    }
    assert_joins_as_one_batch((course_plan){ENTANGLED, 2, 3, .ignores_none = true});
    assert_joins_as_one_batch((course_plan){COUNTED_ON_THE_HOST, 2, 3, .ignores_none = true});
}
END_TEST

static fg_var annealed_entropy(fg_layer *model, const fg_var *batch, void *user)
{
    return fg_var_scale(fg_var_cross_entropy(fg_layer_forward(model, batch[0]), batch[1]),
                        ++*(int *)user);
}

START_TEST(a_factor_may_change_where_the_samples_weigh_alike)
{
    course c;
    double loss;
    int n_calls = 0;
    use_tape(ON_INTERP);
    enroll(&c, (course_plan){CROSS_ENTROPY, 6, 1, .ignores_none = true});
    const double want = 6 * loss_of_one_batch(&c, 0x3f) + 2 * 5 * loss_of_one_batch(&c, 0x7c0);
    fg_trainer_settings s = FG_TRAINER_INIT(c.model, c.optimizer, c.loader, annealed_entropy);
    s.batches_per_step = 2;
    s.user = &n_calls;
    ASSERT_OK(fg_trainer_run(KEPT(fg_trainer, fg_trainer_create(&made, &s)), 1, &loss));
    ASSERT_CLOSE(loss, want / N_SAMPLES, 1e-12);
}
END_TEST

START_TEST(a_bad_label_costs_only_its_own_batch)
{
    static const loss_kind kinds[] = {CROSS_ENTROPY, WITH_PLAIN_MEAN};
    for (int i = 0; i < COUNT(kinds); i++) {
        start_afresh(_i);
        assert_recovers((course_plan){kinds[i], 2, 3, .bad_labels = 1 << 5}, 0x30, FG_ERR_INDEX,
                        TEXTS("is 25"));
        assert_recovers((course_plan){kinds[i], 2, 3, .bad_labels = 0x105}, 0x30f, FG_ERR_INDEX,
                        TEXTS("is 20", "is 22", "is 28"));
    }
    start_afresh(_i);
    assert_recovers((course_plan){CROSS_ENTROPY, 2, 2, .bad_labels = 0x50}, 0xf0, FG_ERR_INDEX,
                    TEXTS("is 24", "is 26"));
    assert_recovers((course_plan){CROSS_ENTROPY, 2, 1, .bad_labels = 0x410}, 0x430, FG_ERR_INDEX,
                    TEXTS("is 24", "is 30"));
}
END_TEST

START_TEST(so_does_a_failed_loss_or_backward_pass)
{
    use_tape(_i);
    assert_recovers((course_plan){CROSS_ENTROPY, 2, 3, .bad_losses = 0x120}, 0x330, FG_ERR_IO,
                    TEXTS("sample 5", "sample 8"));
    assert_recovers((course_plan){CROSS_ENTROPY, 2, 3, .bad_gradients = 0x410}, 0x430,
                    FG_ERR_GRADIENT, TEXTS("broke down", "broke down"));
}
END_TEST

START_TEST(a_failed_batch_has_its_turn_in_the_next_epoch)
{
    course got, want;
    use_tape(ON_INTERP);
    enroll(&got, (course_plan){CROSS_ENTROPY, 2, 3, .bad_losses = 1 << 4});
    enroll(&want, (course_plan){CROSS_ENTROPY, 2, 3});
    ASSERT_FAILS(fg_trainer_run(got.trainer, 2, NULL), FG_ERR_IO, "sample 4");
    got.plan.bad_losses = 0;
    ASSERT_OK(fg_trainer_run(got.trainer, 2, NULL));
    epoch_of_whole_steps(&want, 0x30);
    epoch_of_whole_steps(&want, 0);
    assert_same_weights(&got, &want, 1e-11);
}
END_TEST

/* One checkpoint follows a failure in the middle of a step, and the other a step of two passes. */
START_TEST(a_checkpoint_keeps_the_terms_and_the_failures)
{
    const course_plan plan = {TWO_DIVISORS,        2, 2, .dropout = 0.25, .reports_steps = true,
                              .bad_labels = 1 << 7};
    course unbroken, resumed[3];
    double want, got;
    use_tape(_i);
    const char *path = path_to("run.safetensors");
    enroll(&unbroken, plan);
    for (int i = 0; i < COUNT(resumed); i++)
        enroll(&resumed[i], plan);
    resumed[0].last_report = 1;
    ASSERT_OK(fg_trainer_run(resumed[0].trainer, 1, NULL));
    ASSERT_OK(fg_trainer_save(resumed[0].trainer, path));
    ASSERT_OK(fg_trainer_load(resumed[1].trainer, path));
    ASSERT_FAILS(fg_trainer_run(resumed[1].trainer, 1, NULL), FG_ERR_INDEX, "is 27");
    ASSERT_OK(fg_trainer_save(resumed[1].trainer, path));
    ASSERT_OK(fg_trainer_load(resumed[2].trainer, path));
    ASSERT_OK(fg_trainer_run(resumed[2].trainer, 1, &got));

    ASSERT_FAILS(fg_trainer_run(unbroken.trainer, 1, NULL), FG_ERR_INDEX, "is 27");
    ASSERT_OK(fg_trainer_run(unbroken.trainer, 1, &want));
    ck_assert_double_eq(got, want);
    assert_same_weights(&resumed[2], &unbroken, 0);
}
END_TEST

/* The report comes at each launch of the first steps in turn. */
START_TEST(recovery_is_alike_whenever_the_gpu_catches_up)
{
    const course_plan plan = {CROSS_ENTROPY, 2, 2, .bad_labels = 1};
    const gpusim_control *sim = gpusim_find();
    for (int64_t nth = 1; nth < 240; nth += is_thorough() ? 7 : 29) {
        course got, want;
        start_afresh(ON_CUDA);
        enroll(&got, plan);
        enroll(&want, plan);
        sim->catch_up(nth);
        ASSERT_FAILS(fg_trainer_run(got.trainer, 1, NULL), FG_ERR_INDEX, "is 20");
        ASSERT_OK(fg_trainer_run(got.trainer, 1, NULL));
        epoch_of_whole_steps(&want, 0x3);
        assert_same_weights(&got, &want, 1e-11);
    }
}
END_TEST

static int64_t count_waits(loss_kind kind, int batch_size, int batches_per_step)
{
    course c;
    enroll(&c, (course_plan){kind, batch_size, batches_per_step});
    ASSERT_OK(fg_trainer_run(c.trainer, 3, NULL));
    const int64_t before = gpusim_find()->counts().synchronizations;
    ASSERT_OK(fg_trainer_run(c.trainer, 4, NULL));
    return gpusim_find()->counts().synchronizations - before;
}

START_TEST(one_mean_never_makes_a_step_wait)
{
    use_tape(ON_CUDA);
    const int64_t for_the_epoch = count_waits(CROSS_ENTROPY, N_SAMPLES, 1);
    ck_assert_int_eq(count_waits(CROSS_ENTROPY, 1, 1), for_the_epoch);
    ck_assert_int_eq(count_waits(CROSS_ENTROPY, 1, 2), for_the_epoch);
    ck_assert_int_eq(count_waits(WITH_PLAIN_MEAN, 1, 1), for_the_epoch);
    ck_assert_int_eq(count_waits(WITH_Z_LOSS, 1, N_SAMPLES), count_waits(WITH_Z_LOSS, 6, 2));
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, NULL, clear_tape_rig);
    add_device_test(tests, accumulated_batches_count_by_their_divisors);
    add_device_test(tests, so_they_do_in_narrower_types);
    add_device_test(tests, a_metric_has_divisors_of_its_own);
    add_device_test(tests, a_function_of_a_mean_is_reported_when_nothing_has_weight);
    add_device_test(tests, a_bad_label_costs_only_its_own_batch);
    add_device_test(tests, so_does_a_failed_loss_or_backward_pass);
    add_device_test(tests, a_checkpoint_keeps_the_terms_and_the_failures);
    tcase_add_test(tests, so_they_do_in_steps_of_other_sizes);
    tcase_add_test(tests, an_epochs_loss_is_that_of_all_its_samples);
    tcase_add_test(tests, a_term_that_some_steps_lack_counts_for_the_samples_of_the_others);
    tcase_add_test(tests, only_divisors_that_differ_take_a_second_pass);
    tcase_add_test(tests, both_passes_draw_the_same_dropout);
    tcase_add_test(tests, loss_weight_overrides_the_tape);
    tcase_add_test(tests, what_cannot_be_joined_asks_for_loss_weight);
    tcase_add_test(tests, a_factor_may_change_where_the_samples_weigh_alike);
    tcase_add_test(tests, a_failed_batch_has_its_turn_in_the_next_epoch);
    if (is_tested(ON_CUDA) && gpusim_find()) {
        tcase_add_test(tests, recovery_is_alike_whenever_the_gpu_catches_up);
        tcase_add_test(tests, one_mean_never_makes_a_step_wait);
    }
}

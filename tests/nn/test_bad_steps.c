/* The optimizer and the trainer beside a bad label. Each is held to a twin that never had it. */
#include "src/nn/loader.h"
#include "src/nn/optimizer.h"
#include "tests/gpusim/control.h"
#include "tests/nn/lesson.h"

enum { CLASSES = 3, BAD = 9 };

static const char REPORT[] = "is 9, but there are 3 columns";

static double figure(const fg_optimizer *optimizer, fg_optimizer_figure which)
{
    double value;
    ASSERT_OK(fg_optimizer_read(optimizer, which, &value));
    return value;
}

static void assert_same_state(const fg_optimizer *got, const fg_optimizer *want)
{
    for (int i = 0; i < got->count; i++) {
        ASSERT_SAME(got->parameters[i].weight, want->parameters[i].weight);
        for (int k = 0; k < got->n_moments; k++)
            ASSERT_SAME(got->parameters[i].moments[k], want->parameters[i].moments[k]);
    }
    ASSERT_SAME(got->counts, want->counts);
    ASSERT_SAME(got->scale, want->scale);
    ASSERT_SAME(got->streak, want->streak);
}

/* Loops of one's own */

typedef struct learner {
    fg_tensor *logits, *bias, *grads[3];
    fg_optimizer *optimizer;
} learner;

static const fg_function *loss_of_rows;
static fg_tensor *good, *bad;
static int n_reports;

static fg_expr cross_entropy(const fg_expr *in, void *user)
{
    (void)user;
    const fg_expr x = fg_add(in[0], in[1]);
    return fg_sub(fg_row_logsumexp(x), fg_row_pick(x, in[2]));
}

static void begin(int which)
{
    use_tape(which);
    loss_of_rows = traced(cross_entropy, 3, NULL);
    good = tensor_of(FG_I32, SHAPE(2), VALUES(0, 2));
    bad = tensor_of(FG_I32, SHAPE(2), VALUES(1, BAD));
    n_reports = 0;
}

static learner new_learner(double loss_scale)
{
    learner l = {F32(SHAPE(2, CLASSES), 1, 2, 3, 0, -1, 1), F32(SHAPE(CLASSES), 0, 1, 0)};
    fg_optimizer_settings rule = FG_OPTIMIZER_INIT(FG_ADAMW, 0.1);
    rule.weight_decay = 0.1;
    rule.loss_scale = loss_scale;
    l.grads[0] = blank_like(l.logits);
    l.grads[1] = blank_like(l.bias);
    l.optimizer = KEPT(fg_optimizer, fg_optimizer_create(&made, 2, LIST(l.logits, l.bias), &rule));
    return l;
}

/* As a program that goes on regardless. */
static void ignore(fg_status status)
{
    ck_assert_msg(status == FG_OK || status == FG_ERR_INDEX, "%s", fg_last_error());
    n_reports += status == FG_ERR_INDEX;
}

static fg_status find_gradients(const learner *l, fg_tensor *labels, fg_tensor *const *grads)
{
    return fg_value_and_grad(loss_of_rows, FG_MEAN, 3, LIST(l->logits, l->bias, labels), NULL,
                             grads, NULL);
}

static fg_status apply(const learner *l)
{
    return fg_optimizer_apply(l->optimizer, 2, l->grads);
}

static void take_good_step(const learner *l)
{
    ASSERT_OK(find_gradients(l, good, l->grads));
    ASSERT_OK(apply(l));
}

static fg_status go_backward(const learner *l, fg_tensor *labels)
{
    fg_tape_reset(tape);
    const fg_var inputs[] = {parameter(l->logits), parameter(l->bias), input(labels)};
    return fg_optimizer_backward(l->optimizer, fg_var_loss(loss_of_rows, FG_MEAN, 3, inputs));
}

START_TEST(a_bad_step_changes_nothing_whenever_it_is_reported)
{
    begin(_i);
    for (int variant = 0; variant < 4; variant++) {
        const double loss_scale = variant % 2 ? 4 : 0;
        const learner l = new_learner(loss_scale), twin = new_learner(loss_scale);
        take_good_step(&l);
        take_good_step(&twin);

        n_reports = 0;
        ignore(find_gradients(&l, bad, l.grads));
        if (variant / 2)
            ignore(fg_device_synchronize(device));
        ignore(apply(&l));
        ignore(fg_device_synchronize(device));
        ck_assert_int_ge(n_reports, 1);
        assert_same_state(l.optimizer, twin.optimizer);

        take_good_step(&l);
        take_good_step(&twin);
        assert_same_state(l.optimizer, twin.optimizer);
        ck_assert_double_eq(figure(l.optimizer, FG_OPTIMIZER_STEPS), 3);
        ck_assert_double_eq(figure(l.optimizer, FG_OPTIMIZER_SKIPPED_STEPS), 1);
    }
}
END_TEST

START_TEST(a_batch_that_was_given_up_costs_no_other_step)
{
    begin(_i);
    const learner l = new_learner(0), twin = new_learner(0);
    ASSERT_FAILS(settled(find_gradients(&l, bad, l.grads)), FG_ERR_INDEX, REPORT);
    take_good_step(&l);

    ASSERT_FAILS(settled(go_backward(&l, bad)), FG_ERR_INDEX, REPORT);
    ignore(fg_device_synchronize(device));
    fg_gradient_clear(l.logits);
    fg_gradient_clear(l.bias);
    ASSERT_OK(go_backward(&l, good));
    ASSERT_OK(fg_optimizer_step(l.optimizer));

    take_good_step(&twin);
    ASSERT_OK(go_backward(&twin, good));
    ASSERT_OK(fg_optimizer_step(twin.optimizer));
    assert_same_state(l.optimizer, twin.optimizer);
    ASSERT_HOLDS(l.optimizer->counts, 2, 2);
}
END_TEST

START_TEST(one_bad_batch_spoils_an_accumulated_step)
{
    begin(_i);
    const learner l = new_learner(0), twin = new_learner(0);
    ASSERT_OK(go_backward(&l, good));
    ASSERT_FAILS(settled(go_backward(&l, bad)), FG_ERR_INDEX, REPORT);
    ignore(fg_device_synchronize(device));
    ASSERT_OK(go_backward(&l, good));
    ASSERT_OK(fg_optimizer_step(l.optimizer));
    assert_same_state(l.optimizer, twin.optimizer);
    ck_assert_ptr_null(fg_gradient(l.logits));
}
END_TEST

static fg_expr sum(const fg_expr *in, void *user)
{
    (void)user;
    return fg_add(in[0], in[1]);
}

START_TEST(so_it_does_in_a_sum_of_ones_own)
{
    begin(_i);
    const learner l = new_learner(0), twin = new_learner(0);
    const fg_function *add = traced(sum, 2, NULL);
    fg_tensor *earlier[3] = {blank_like(l.logits), blank_like(l.bias)};
    for (int step = 0; step < 2; step++) {
        ignore(settled(find_gradients(&l, step ? good : bad, earlier)));
        ASSERT_OK(find_gradients(&l, good, l.grads));
        for (int i = 0; i < 2; i++)
            ASSERT_OK(fg_map(add, 2, LIST(earlier[i], l.grads[i]), 1, &l.grads[i], NULL));
        ASSERT_OK(apply(&l));
        if (step == 0)
            assert_same_state(l.optimizer, twin.optimizer);
        ASSERT_HOLDS(l.optimizer->counts, step, step);
    }
}
END_TEST

START_TEST(gradients_that_wait_their_turn_stay_bad)
{
    begin(_i);
    const learner l = new_learner(0), twin = new_learner(0);
    fg_tensor *spoiled[3] = {blank_like(l.logits), blank_like(l.bias)};
    ASSERT_FAILS(settled(find_gradients(&l, bad, spoiled)), FG_ERR_INDEX, REPORT);
    take_good_step(&l);
    ASSERT_OK(fg_optimizer_apply(l.optimizer, 2, spoiled));
    take_good_step(&twin);
    assert_same_state(l.optimizer, twin.optimizer);
}
END_TEST

/* The GPU catches up before each of the step's driver calls in turn, and then after them all. */
START_TEST(a_report_never_cuts_a_step_short_or_makes_it_wait)
{
    const gpusim_control *sim = gpusim_find();
    begin(ON_CUDA);
    const learner l = new_learner(4), twin = new_learner(4);
    ASSERT_OK(go_backward(&twin, good));
    ASSERT_OK(fg_optimizer_step(twin.optimizer));
    ASSERT_OK(go_backward(&l, good));
    const int64_t earlier_calls = sim->counts().calls;
    ASSERT_OK(fg_optimizer_step(l.optimizer));
    const int64_t calls = sim->counts().calls - earlier_calls;

    for (int64_t nth = 1; nth <= calls + 1; nth++) {
        ASSERT_OK(go_backward(&l, bad));
        const int64_t waits = sim->counts().synchronizations;
        n_reports = 0;
        sim->catch_up(nth);
        ignore(fg_optimizer_step(l.optimizer));
        ck_assert_int_eq(sim->counts().synchronizations, waits);
        ck_assert(nth > 1 || n_reports == 1);
        ignore(fg_device_synchronize(device));
        ck_assert_int_eq(n_reports, 1);
        ck_assert_ptr_null(fg_gradient(l.logits));
        ck_assert_double_eq(figure(l.optimizer, FG_OPTIMIZER_STEPS), 1 + nth);
        ck_assert_double_eq(figure(l.optimizer, FG_OPTIMIZER_SKIPPED_STEPS), nth);
    }
    assert_same_state(l.optimizer, twin.optimizer);
}
END_TEST

/* The trainer */

enum { BATCH = 2, BATCHES = (SAMPLES + BATCH - 1) / BATCH };

static fg_var classify(fg_layer *model, const fg_var *batch, void *user)
{
    (void)user;
    return fg_var_cross_entropy(fg_layer_forward(model, batch[0]), batch[1]);
}

static lesson new_lesson(int bad_batch, int batches_per_step, fg_batch_loss *loss,
                         fg_progress_callback *progress)
{
    double x[SAMPLES][2], labels[SAMPLES];
    for (int i = 0; i < SAMPLES; i++) {
        x[i][0] = sin(i);
        x[i][1] = cos(3 * i);
        labels[i] = i == bad_batch * BATCH ? BAD : i % CLASSES;
    }
    fg_tensor *data[] = {tensor_of(FG_F64, SHAPE(SAMPLES, 2), (double *)x),
                         tensor_of(FG_I32, SHAPE(SAMPLES), labels)};
    fg_initializer init = {device, FG_F64, .seed = 1};
    fg_optimizer_settings rule = FG_OPTIMIZER_INIT(FG_ADAM, 0.1);
    fg_loader_settings batches = FG_LOADER_INIT(BATCH);
    rule.warmup_steps = 10;
    batches.shuffle = false;

    lesson l = {KEPT(fg_layer, fg_layer_linear(&made, &init, 2, CLASSES, true))};
    l.optimizer = KEPT(fg_optimizer, fg_optimizer_for_layer(&made, l.model, &rule));
    l.loader = KEPT(fg_loader, fg_loader_create(&made, 2, data, &batches));
    fg_trainer_settings settings = FG_TRAINER_INIT(l.model, l.optimizer, l.loader, loss);
    settings.batches_per_step = batches_per_step;
    settings.progress = progress;
    l.trainer = KEPT(fg_trainer, fg_trainer_create(&made, &settings));
    return l;
}

typedef struct outcome {
    double loss, weights[2 * CLASSES];
} outcome;

/* The run stops at the bad batch's step with nothing pending, and the next one ends the epoch. */
static outcome train_past(int bad_batch, int batches_per_step, int64_t calls_until_catch_up)
{
    const lesson l = new_lesson(bad_batch, batches_per_step, classify, NULL);
    const int steps = bad_batch / batches_per_step;
    outcome o;
    if (calls_until_catch_up)
        gpusim_find()->catch_up(calls_until_catch_up);
    ASSERT_FAILS(fg_trainer_run(l.trainer, 1, NULL), FG_ERR_INDEX, REPORT);
    ASSERT_OK(fg_device_synchronize(device));
    ASSERT_HOLDS(l.optimizer->counts, steps, steps);
    ck_assert_double_eq(figure(l.optimizer, FG_OPTIMIZER_STEPS), steps);
    ck_assert_double_eq(figure(l.optimizer, FG_OPTIMIZER_SKIPPED_STEPS), 0);
    ck_assert_int_eq(l.loader->position.batch,
                     batches_per_step == 1 ? bad_batch + 1 : steps * batches_per_step);

    ASSERT_OK(fg_trainer_run(l.trainer, 1, &o.loss));
    read_values(fg_layer_parameters(l.model)[0], o.weights);
    return o;
}

static void assert_same_outcome(outcome got, outcome want)
{
    ASSERT_CLOSE(got.loss, want.loss, 1e-12);
    for (int i = 0; i < COUNT(got.weights); i++)
        ASSERT_CLOSE(got.weights[i], want.weights[i], 1e-10);
}

START_TEST(the_trainer_stops_at_the_bad_batch_on_every_device)
{
    static const int cases[][2] = {{0, 1}, {2, 1}, {BATCHES - 1, 1}, {2, 2}, {3, 2}};
    outcome wanted[COUNT(cases)];
    use_tape(ON_INTERP);
    for (int i = 0; i < COUNT(cases); i++)
        wanted[i] = train_past(cases[i][0], cases[i][1], 0);
    clear_tape_rig();
    use_tape(_i);
    for (int i = 0; i < COUNT(cases); i++)
        assert_same_outcome(train_past(cases[i][0], cases[i][1], 0), wanted[i]);
}
END_TEST

/* A launch takes three driver calls, so the report comes at each launch of a step in turn. */
START_TEST(the_trainer_ends_alike_whenever_the_gpu_catches_up)
{
    const gpusim_control *sim = gpusim_find();
    use_tape(ON_CUDA);
    const outcome wanted = train_past(1, 1, 0);
    const lesson clean = new_lesson(-1, 1, classify, NULL);
    const int64_t before = sim->counts().calls;
    ASSERT_OK(fg_trainer_run(clean.trainer, 1, NULL));
    const int64_t step = (sim->counts().calls - before) / BATCHES;
    for (int64_t nth = step; nth < 4 * step; nth += is_thorough() ? 3 : 13)
        assert_same_outcome(train_past(1, 1, nth), wanted);
}
END_TEST

static fg_status meet_a_bad_label(void)
{
    fg_tensor *row = F32(SHAPE(2, CLASSES), 0, 0, 0, 0, 0, 0);
    return fg_value_and_grad(loss_of_rows, FG_MEAN, 3, LIST(row, row, bad), blank(FG_F32, SCALAR),
                             NULL, NULL);
}

static fg_var careless_loss(fg_layer *model, const fg_var *batch, void *user)
{
    ignore(settled(meet_a_bad_label()));
    return classify(model, batch, user);
}

START_TEST(the_trainer_fails_where_its_loss_has_hidden_the_error)
{
    begin(_i);
    const lesson l = new_lesson(-1, 1, careless_loss, NULL);
    ASSERT_FAILS(fg_trainer_run(l.trainer, 1, NULL), FG_ERR_INDEX, "a call in the loss");
    ASSERT_HOLDS(l.optimizer->counts, 0, 0);
}
END_TEST

static bool careless_progress(fg_trainer *trainer, const fg_progress *progress, void *user)
{
    (void)trainer;
    (void)progress;
    (void)user;
    ignore(meet_a_bad_label());
    return true;
}

START_TEST(nothing_is_left_pending_by_a_run_an_evaluation_or_a_save)
{
    double mean;
    begin(_i);
    const lesson l = new_lesson(-1, 1, classify, careless_progress);
    ignore(fg_trainer_run(l.trainer, 1, NULL));
    ck_assert_int_eq(n_reports, 1);
    ASSERT_OK(fg_device_synchronize(device));
    ASSERT_HOLDS(l.optimizer->counts, BATCHES, BATCHES);

    fg_loader *flawed = new_lesson(1, 1, classify, NULL).loader;
    ASSERT_FAILS(fg_trainer_evaluate(l.trainer, flawed, NULL, &mean), FG_ERR_INDEX, REPORT);
    ASSERT_OK(fg_device_synchronize(device));

    ignore(meet_a_bad_label());
    ignore(fg_trainer_run(l.trainer, 1, NULL));
    ignore(meet_a_bad_label());
    ignore(fg_trainer_save(l.trainer, path_to("trainer")));
    ck_assert_int_eq(n_reports, 3);
    ASSERT_OK(fg_device_synchronize(device));
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, NULL, clear_tape_rig);
    add_device_test(tests, a_bad_step_changes_nothing_whenever_it_is_reported);
    add_device_test(tests, a_batch_that_was_given_up_costs_no_other_step);
    add_device_test(tests, one_bad_batch_spoils_an_accumulated_step);
    add_device_test(tests, so_it_does_in_a_sum_of_ones_own);
    add_device_test(tests, gradients_that_wait_their_turn_stay_bad);
    add_device_test(tests, the_trainer_stops_at_the_bad_batch_on_every_device);
    add_device_test(tests, the_trainer_fails_where_its_loss_has_hidden_the_error);
    add_device_test(tests, nothing_is_left_pending_by_a_run_an_evaluation_or_a_save);
    if (is_tested(ON_CUDA) && gpusim_find()) {
        tcase_add_test(tests, a_report_never_cuts_a_step_short_or_makes_it_wait);
        tcase_add_test(tests, the_trainer_ends_alike_whenever_the_gpu_catches_up);
    }
}

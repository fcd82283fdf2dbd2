/* Fashion-MNIST with a 784-256-10 network, a loss of our own, and a checkpoint to resume from.
 *
 * With WITH_MPI defined it is fashion_mnist_mpi, which shares each batch among mpirun's ranks.
 *
 * The data is by Xiao, Rasul and Vollgraf (Zalando Research, 2017), under the MIT licence. */
#include "arguments.h"
#include "idx.h"
#include "progress.h"
#include "try.h"

#include <getopt.h>
#include <unistd.h>

#ifdef WITH_MPI
#include <fusegrad/mpi.h>
#endif

enum { HIDDEN = 256, CLASSES = 10, BATCH = 128 };
enum { IMAGES, LABELS };

static const char usage[] =
    "usage: fashion_mnist [--epochs N] [--checkpoint FILE] [FOLDER]\n"
    "FOLDER has the four IDX files; by default, those of Debian's dataset-fashion-mnist.\n"
    "FILE is saved after each epoch and on Ctrl-C, and the run resumes from it if it exists.\n";

typedef struct run {
    const char *folder, *checkpoint;
    int epochs;
    fg_function *loss, *is_right;
    fg_loader *test;
    fg_team *team; /* NULL for one process */
} run;

static fg_expr standardize(const fg_expr *in, void *user)
{
    (void)user;
    return fg_div(fg_sub(in[0], 73), 90);
}

/* Cross-entropy, with a tenth of each label spread over all classes. It needs no backward code. */
static fg_expr smoothed_cross_entropy(const fg_expr *in, void *user)
{
    (void)user;
    fg_expr logits = in[0], label = in[1];
    fg_expr target =
        fg_add(fg_mul(0.9, fg_row_pick(logits, label)), fg_mul(0.1, fg_row_mean(logits)));
    return fg_sub(fg_row_logsumexp(logits), target);
}

static fg_expr is_right(const fg_expr *in, void *user)
{
    (void)user;
    return fg_eq(fg_row_pick(in[0], in[1]), fg_row_max(in[0]));
}

static fg_var mean_of(const fg_function *f, fg_layer *model, const fg_var *batch)
{
    return fg_var_loss(f, FG_MEAN, 2,
                       (fg_var[]){fg_layer_forward(model, batch[IMAGES]), batch[LABELS]});
}

static fg_var loss(fg_layer *model, const fg_var *batch, void *user)
{
    return mean_of(((const run *)user)->loss, model, batch);
}

static fg_var accuracy(fg_layer *model, const fg_var *batch, void *user)
{
    return mean_of(((const run *)user)->is_right, model, batch);
}

static double percent_right(fg_trainer *trainer, const run *r)
{
    double share;
    TRY(fg_trainer_evaluate(trainer, r->test, accuracy, &share));
    return 100 * share;
}

static bool report(fg_trainer *trainer, const fg_progress *p, void *user)
{
    const run *r = user;
    const bool has_ended = p->batch == p->batches;
    bool stops = was_interrupted();
    char epoch[48];
    TRY(fg_team_any(r->team, &stops));
    snprintf(epoch, sizeof epoch, "epoch %2d of %d", (int)p->epoch + 1, r->epochs);
    if (!stops && !has_ended) {
        show_progress(epoch, (double)p->batch / (double)p->batches, p->loss);
        return true;
    }
    hide_progress();
    TRY(fg_trainer_save(trainer, r->checkpoint));
    if (has_ended)
        printf("%s: loss %.4f, test accuracy %.2f%%\n", epoch, p->loss, percent_right(trainer, r));
    fflush(stdout);
    return !stops;
}

static fg_loader *load(fg_device *device, const run *r, const char *images, const char *labels,
                       int64_t *pixels)
{
    fg_tensor *data[] = {load_idx(device, r->folder, images), load_idx(device, r->folder, labels)};
    fg_loader *loader;
    fg_loader_settings settings = FG_LOADER_INIT(BATCH);
    settings.team = r->team;
    TRY(fg_loader_create(&loader, 2, data, &settings));
    *pixels = fg_tensor_size(data[IMAGES]) / fg_tensor_shape(data[IMAGES])[0];
    fg_tensor_free(data[IMAGES]);
    fg_tensor_free(data[LABELS]);
    return loader;
}

static fg_layer *build_model(fg_device *device, int64_t pixels)
{
    fg_initializer init = {device, FG_F32, .seed = 1};
    fg_layer *layers[5], *model;
    TRY(fg_layer_traced(&layers[0], standardize, NULL, 0, NULL, NULL));
    TRY(fg_layer_linear(&layers[1], &init, pixels, HIDDEN, true));
    TRY(fg_layer_relu(&layers[2]));
    TRY(fg_layer_dropout(&layers[3], 0.1));
    TRY(fg_layer_linear(&layers[4], &init, HIDDEN, CLASSES, true));
    TRY(fg_layer_sequential(&model, 5, layers));
    return model;
}

static void train(run *r, fg_layer *model, fg_loader *loader)
{
    fg_optimizer *optimizer;
    fg_optimizer_settings rule = FG_OPTIMIZER_INIT(FG_ADAMW, 2e-3);
    rule.weight_decay = 0.05;
    rule.total_steps = r->epochs * fg_loader_batches(loader);
    rule.warmup_steps = rule.total_steps / 20;
    TRY(fg_optimizer_for_layer(&optimizer, model, &rule));

    fg_trainer *trainer;
    fg_trainer_settings settings = FG_TRAINER_INIT(model, optimizer, loader, loss);
    settings.progress = report;
    settings.progress_steps = 20;
    settings.user = r;
    TRY(fg_trainer_create(&trainer, &settings));
    bool resumes = access(r->checkpoint, F_OK) == 0;
    TRY(fg_team_any(r->team, &resumes));
    if (resumes) {
        TRY(fg_trainer_load(trainer, r->checkpoint));
        printf("resuming from %s, with %d epochs done\n", r->checkpoint,
               (int)fg_loader_epoch(loader));
    }
    TRY(fg_trainer_save(trainer, r->checkpoint)); /* to learn now if it cannot be written */

    catch_interrupts();
    TRY(fg_trainer_run(trainer, r->epochs, NULL));
    if (fg_loader_epoch(loader) < r->epochs)
        printf("interrupted: run this again to resume from %s\n", r->checkpoint);
    else
        printf("test accuracy %.2f%%\n", percent_right(trainer, r));
    fg_trainer_free(trainer);
    fg_optimizer_free(optimizer);
}

static run read_arguments(int argc, char **argv)
{
    static const struct option options[] = {{"epochs", required_argument, NULL, 'e'},
                                            {"checkpoint", required_argument, NULL, 'c'},
                                            {"help", no_argument, NULL, 'h'},
                                            {0}};
    run r = {"/usr/share/datasets/fashion-mnist", "fashion_mnist.safetensors", .epochs = 10};
    for (int option; (option = getopt_long(argc, argv, "h", options, NULL)) != -1;) {
        if (option == 'e') {
            r.epochs = (int)whole_argument("--epochs", optarg, 1, 1000000);
        } else if (option == 'c') {
            r.checkpoint = optarg;
        } else {
            fputs(usage, option == 'h' ? stdout : stderr);
            exit(option != 'h');
        }
    }
    if (argc - optind > 1)
        errx(EXIT_FAILURE, "there is more than one folder\n%s", usage);
    if (optind < argc)
        r.folder = argv[optind];
    else if (access(r.folder, F_OK) != 0)
        errx(EXIT_FAILURE,
             "install Debian's dataset-fashion-mnist, or name a folder with the data");
    return r;
}

int main(int argc, char **argv)
{
    run r = read_arguments(argc, argv);
    fg_device *device;
    int64_t pixels;
#ifdef WITH_MPI
    MPI_Init(&argc, &argv);
    TRY(fg_team_from_mpi(&r.team, MPI_COMM_WORLD));
#endif
    if (fg_team_rank(r.team) > 0 && !freopen("/dev/null", "w", stdout))
        err(EXIT_FAILURE, "/dev/null");
    TRY(fg_team_open_device(&device, r.team, NULL));
    TRY(fg_trace(&r.loss, smoothed_cross_entropy, 2, NULL));
    TRY(fg_trace(&r.is_right, is_right, 2, NULL));
    r.test = load(device, &r, "t10k-images-idx3-ubyte", "t10k-labels-idx1-ubyte", &pixels);
    fg_loader *loader =
        load(device, &r, "train-images-idx3-ubyte", "train-labels-idx1-ubyte", &pixels);
    fg_layer *model = build_model(device, pixels);
    train(&r, model, loader);

    fg_layer_free(model);
    fg_loader_free(loader);
    fg_loader_free(r.test);
    fg_function_free(r.loss);
    fg_function_free(r.is_right);
    fg_device_close(device);
    fg_team_free(r.team);
#ifdef WITH_MPI
    MPI_Finalize();
#endif
    return was_interrupted() ? 130 : EXIT_SUCCESS;
}

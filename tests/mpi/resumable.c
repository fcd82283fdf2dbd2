/* For the script `recovery`. Usage: resumable CHECKPOINT STEP, at which the last rank is killed. */
#include "examples/try.h"

#include <fusegrad/mpi.h>

#include <signal.h>
#include <unistd.h>

enum { SAMPLES = 23, WIDTH = 3, EPOCHS = 3 };

typedef struct run {
    fg_team *team;
    fg_optimizer *optimizer;
    const char *checkpoint;
    double fatal_step;
} run;

static fg_var loss(fg_layer *model, const fg_var *batch, void *user)
{
    (void)user;
    return fg_var_mse(fg_layer_forward(model, batch[0]), batch[1]);
}

static bool save_or_die(fg_trainer *trainer, const fg_progress *progress, void *user)
{
    const run *r = user;
    double step;
    (void)progress;
    TRY(fg_optimizer_read(r->optimizer, FG_OPTIMIZER_STEPS, &step));
    if (step == r->fatal_step && fg_team_rank(r->team) == fg_team_size(r->team) - 1)
        raise(SIGKILL);
    TRY(fg_trainer_save(trainer, r->checkpoint));
    return true;
}

int main(int argc, char **argv)
{
    run r = {.checkpoint = argv[1], .fatal_step = strtod(argv[2], NULL)};
    fg_initializer init = {.dtype = FG_F64, .seed = 1};
    fg_tensor *data[2];
    fg_layer *model;
    fg_loader *loader;
    fg_trainer *trainer;
    MPI_Init(&argc, &argv);
    TRY(fg_team_from_mpi(&r.team, MPI_COMM_WORLD));
    TRY(fg_team_open_device(&init.device, r.team, getenv("FUSEGRAD_DEVICE") ? NULL : "cpu"));
    for (int i = 0; i < 2; i++)
        TRY(fg_initialize_normal(&data[i], &init, 2, (int64_t[]){SAMPLES, WIDTH}, 1));
    TRY(fg_layer_linear(&model, &init, WIDTH, WIDTH, true));
    TRY(fg_optimizer_for_layer(&r.optimizer, model,
                               &(fg_optimizer_settings)FG_OPTIMIZER_INIT(FG_ADAM, 0.1)));
    fg_loader_settings batches = FG_LOADER_INIT(7);
    batches.team = r.team;
    TRY(fg_loader_create(&loader, 2, data, &batches));
    fg_trainer_settings settings = FG_TRAINER_INIT(model, r.optimizer, loader, loss);
    settings.progress = save_or_die;
    settings.progress_steps = 1;
    settings.user = &r;
    TRY(fg_trainer_create(&trainer, &settings));

    double first_step, losses[EPOCHS];
    if (access(r.checkpoint, F_OK) == 0)
        TRY(fg_trainer_load(trainer, r.checkpoint));
    TRY(fg_optimizer_read(r.optimizer, FG_OPTIMIZER_STEPS, &first_step));
    TRY(fg_trainer_run(trainer, EPOCHS, losses));
    if (fg_team_rank(r.team) == 0)
        printf("from step %.0f: %.9g %.9g %.9g\n", first_step, losses[0], losses[1], losses[2]);
    fg_team_free(r.team);
    MPI_Finalize();
    return EXIT_SUCCESS;
}

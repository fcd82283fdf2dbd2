/* Our side of a loss sharded over MPI's ranks. Rank 0 follows the protocol of ../process.py.
 */
#include "../clock.h"
#include "workloads.h"

#include <fusegrad/mpi.h>

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

/* The inputs with a gradient come first, and are the shared ones. */
static int keep_own_items(job *j, const fg_team *team)
{
    int n_shared = 0;
    while (j->grads[n_shared])
        n_shared++;
    for (int i = n_shared; i < j->inputs.count; i++) {
        fg_tensor **input = &j->inputs.at[i];
        const int64_t each = fg_tensor_size(*input) / fg_team_size(team);
        require(fg_tensor_slice(input, *input, 0, each * fg_team_rank(team), each));
        append(&j->owned, *input);
    }
    return n_shared;
}

/* From when all ranks are ready until all have their results. */
static double time_call(const job *j, fg_team *team, int n_shared)
{
    MPI_Barrier(MPI_COMM_WORLD);
    const int64_t start = nanoseconds();
    require(fg_team_value_and_grad(team, j->function, j->reduction, n_shared, j->inputs.count,
                                   j->inputs.at, j->loss, j->grads, NULL));
    double seconds = seconds_since(start);
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return seconds;
}

/* 0 at the end of the input. MPI's own waiting would take a core from the other side. */
static double read_seconds(const fg_team *team)
{
    char line[64];
    double seconds =
        fg_team_rank(team) == 0 && fgets(line, sizeof line, stdin) ? strtod(line, NULL) : 0;
    MPI_Request request;
    MPI_Ibcast(&seconds, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD, &request);
    for (int is_done = false; !is_done; MPI_Test(&request, &is_done, MPI_STATUS_IGNORE))
        usleep(20000);
    MPI_Wait(&request, MPI_STATUS_IGNORE); /* it is done, which clang-tidy cannot tell */
    return seconds;
}

static void reply(const fg_team *team, const char *key, double seconds)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    if (fg_team_rank(team) == 0)
        printf("{\"version\": \"fusegrad %s\", \"%s\": %.6g, \"peak_mib\": %ld}\n", fg_version(),
               key, seconds, usage.ru_maxrss / 1024);
    fflush(stdout);
}

int main(int argc, char **argv)
{
    fg_team *team;
    MPI_Init(&argc, &argv);
    const workload *w = argc == 4 ? find_workload(argv[1]) : NULL;
    if (!w)
        die("usage: echo SECONDS | mpirun fusegrad-bench-mpi KIND FOLDER DEVICE");
    job j = {.folder = argv[2]};
    require(fg_team_from_mpi(&team, MPI_COMM_WORLD));
    require(fg_team_open_device(&j.device, team, argv[3]));
    w->bind(&j);
    require(w->trace(&j.function));
    const int n_shared = keep_own_items(&j, team);

    const double first = time_call(&j, team, n_shared);
    if (fg_team_rank(team) == 0)
        job_save_results(&j);
    reply(team, "first_seconds", first);
    for (double left; (left = read_seconds(team)) > 0;) {
        double least = INFINITY;
        while (left > 0) {
            const double seconds = time_call(&j, team, n_shared);
            least = fmin(least, seconds);
            left -= seconds;
        }
        reply(team, "seconds", least);
    }
    job_free(&j);
    fg_team_free(team);
    MPI_Finalize();
    return EXIT_SUCCESS;
}

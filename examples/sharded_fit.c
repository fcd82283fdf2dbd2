/* One fit to points that are spread over the ranks of mpirun. */
#include "try.h"

#include <fusegrad/mpi.h>

#include <math.h>

enum { OWN_POINTS = 1000 };

int main(int argc, char **argv)
{
    fg_team *team;
    fg_device *device;
    MPI_Init(&argc, &argv);
    TRY(fg_team_from_mpi(&team, MPI_COMM_WORLD));
    TRY(fg_team_open_device(&device, team, NULL));

    double times[OWN_POINTS], seen[OWN_POINTS]; /* each rank has a second of its own */
    for (int i = 0; i < OWN_POINTS; i++) {
        times[i] = fg_team_rank(team) + (double)i / OWN_POINTS;
        seen[i] = 5 * exp(-0.7 * times[i]) + (i % 2 ? 0.01 : -0.01);
    }
    fg_tensor *t, *y;
    fg_function *model;
    TRY(fg_tensor_create(&t, device, FG_F64, 1, &(int64_t){OWN_POINTS}, times));
    TRY(fg_tensor_create(&y, device, FG_F64, 1, &(int64_t){OWN_POINTS}, seen));
    TRY(fg_parse(&model, "a*exp(-k*t)", 0, NULL));

    double values[] = {1, 1};
    fg_search search = FG_SEARCH_INIT(values);
    fg_fit_problem problem = FG_FIT_PROBLEM_INIT(model, 2, 1, &t, y);
    problem.team = team;
    TRY(fg_fit(&problem, &search, NULL));
    if (fg_team_rank(team) == 0)
        printf("%s: k = %.4f, from %lld points on %d ranks\n", fg_stop_name(search.stop), values[1],
               (long long)search.n_points, fg_team_size(team));

    fg_function_free(model);
    fg_tensor_free(t);
    fg_tensor_free(y);
    fg_device_close(device);
    fg_team_free(team);
    MPI_Finalize();
    return fabs(values[1] - 0.7) < 1e-3 ? EXIT_SUCCESS : EXIT_FAILURE;
}

/* What the suites under mpirun share. Every rank runs every test, and draws the same random
 * numbers.
 */
#ifndef FG_TESTS_MPI_RANKS_H
#define FG_TESTS_MPI_RANKS_H

#include "tests/fit/models.h"

#include <fusegrad/mpi.h>

#include <stdio.h>
#include <stdlib.h>

static fg_team *team;
static int rank, last;

static inline void end_mpi(void)
{
    MPI_Finalize();
}

static inline void join(void)
{
    ASSERT_OK(fg_team_from_mpi(&team, MPI_COMM_WORLD));
    rank = fg_team_rank(team);
    last = fg_team_size(team) - 1;
}

static inline void leave(void)
{
    fg_team_free(team);
    clear_models();
}

static inline void start_mpi(TCase *tests)
{
    if (MPI_Init(NULL, NULL) != MPI_SUCCESS || atexit(end_mpi) != 0)
        exit(EXIT_FAILURE);
    tcase_add_checked_fixture(tests, join, leave);
}

static inline void assert_same_on_all(const fg_tensor *t)
{
    double *first = values_of(t);
    MPI_Bcast(first, (int)fg_tensor_size(t), MPI_DOUBLE, 0, MPI_COMM_WORLD);
    ASSERT_VALUES(t, first, 0);
}

#endif

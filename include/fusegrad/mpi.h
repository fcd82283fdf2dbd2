/* Teams over MPI. This is a library of its own, which pkg-config knows as fusegrad-mpi. */
#ifndef FUSEGRAD_MPI_H
#define FUSEGRAD_MPI_H

#include <fusegrad/fusegrad.h>

#include <mpi.h>

/**
 * A team of the communicator's ranks, all of which call this. It talks through a duplicate, so its
 * messages never meet yours. Call it after MPI_Init(), and fg_team_free() before MPI_Finalize().
 */
FG_API fg_status fg_team_from_mpi(fg_team **out, MPI_Comm communicator);

#endif

/* A team's transport over MPI. It uses only the public API. */
#include <fusegrad/mpi.h>

#include <string.h>

/* Keeps every count within an int. Below the second, latency costs more than bytes do. */
enum { MAX_PIECE = 1 << 28, LEAST_SCATTERED = 1 << 14 };

#define TRY_MPI(call)                                                                              \
    do {                                                                                           \
        const int code = (call);                                                                   \
        if (code != MPI_SUCCESS)                                                                   \
            return failure(code);                                                                  \
    } while (0)

static fg_status failure(int code)
{
    char text[MPI_MAX_ERROR_STRING] = "";
    int length;
    MPI_Error_string(code, text, &length);
    return fg_op_fail(FG_ERR_IO, "MPI failed: %s", text);
}

static bool is_running(void)
{
    int has_begun, has_ended;
    MPI_Initialized(&has_begun);
    MPI_Finalized(&has_ended);
    return has_begun && !has_ended;
}

static fg_status refuse_idle(void)
{
    return fg_op_fail(FG_ERR_ARGUMENT, "a team works between MPI_Init() and MPI_Finalize()");
}

/* The Fortran handle is an integer, so it fits in the pointer and needs no memory. */
static MPI_Comm communicator_of(void *user)
{
    return MPI_Comm_f2c((MPI_Fint)(intptr_t)user);
}

static int piece_of(int64_t left)
{
    return left < MAX_PIECE ? (int)left : MAX_PIECE;
}

/* MPI_Allreduce need not give all ranks the same bits, so one rank adds up each element. */
static fg_status sum(void *user, int64_t count, void *values, fg_dtype dtype)
{
    MPI_Comm all = communicator_of(user);
    MPI_Datatype type = dtype == FG_F64 ? MPI_DOUBLE : MPI_FLOAT;
    char *at = values;
    int rank, n_ranks;
    TRY_MPI(MPI_Comm_rank(all, &rank));
    TRY_MPI(MPI_Comm_size(all, &n_ranks));
    while (count >= LEAST_SCATTERED && count >= n_ranks) {
        const int each = piece_of(count) / n_ranks;
        const size_t bytes = (size_t)each * fg_dtype_size(dtype);
        TRY_MPI(MPI_Reduce_scatter_block(MPI_IN_PLACE, at, each, type, MPI_SUM, all));
        memmove(at + (size_t)rank * bytes, at, bytes);
        TRY_MPI(MPI_Allgather(MPI_IN_PLACE, 0, type, at, each, type, all));
        at += (size_t)n_ranks * bytes;
        count -= (int64_t)n_ranks * each;
    }
    if (count > 0) {
        TRY_MPI(MPI_Reduce(rank ? at : MPI_IN_PLACE, at, (int)count, type, MPI_SUM, 0, all));
        TRY_MPI(MPI_Bcast(at, (int)count, type, 0, all));
    }
    return FG_OK;
}

/* Every call of a team starts with this one. */
static fg_status max(void *user, int count, int64_t *values)
{
    if (!is_running())
        return refuse_idle();
    TRY_MPI(
        MPI_Allreduce(MPI_IN_PLACE, values, count, MPI_INT64_T, MPI_MAX, communicator_of(user)));
    return FG_OK;
}

static fg_status broadcast(void *user, size_t bytes, void *data, int root)
{
    for (size_t done = 0; done < bytes; done += MAX_PIECE)
        TRY_MPI(MPI_Bcast((char *)data + done, piece_of((int64_t)(bytes - done)), MPI_BYTE, root,
                          communicator_of(user)));
    return FG_OK;
}

static void free_communicator(void *user)
{
    if (is_running())
        MPI_Comm_free(&(MPI_Comm){communicator_of(user)});
}

fg_status fg_team_from_mpi(fg_team **out, MPI_Comm communicator)
{
    fg_transport transport = {sizeof transport, 0, 1, sum, max, broadcast, free_communicator};
    MPI_Comm own;
    int joins_two_groups = false;
    if (!out)
        return fg_op_fail(FG_ERR_ARGUMENT, "out is NULL");
    *out = NULL;
    if (!is_running())
        return refuse_idle();
    if (communicator != MPI_COMM_NULL)
        TRY_MPI(MPI_Comm_test_inter(communicator, &joins_two_groups));
    if (communicator == MPI_COMM_NULL || joins_two_groups)
        return fg_op_fail(FG_ERR_ARGUMENT, "the communicator is null, or is an intercommunicator");
    TRY_MPI(MPI_Comm_rank(communicator, &transport.rank));
    TRY_MPI(MPI_Comm_size(communicator, &transport.n_ranks));
    TRY_MPI(MPI_Comm_dup(communicator, &own));
    MPI_Comm_set_errhandler(own, MPI_ERRORS_RETURN);
    transport.user = (void *)(intptr_t)MPI_Comm_c2f(own); /* NOLINT(performance-no-int-to-ptr) */
    const fg_status status = fg_team_create(out, &transport);
    if (status != FG_OK)
        MPI_Comm_free(&own);
    return status;
}

/* A team's transport over MPI. It uses only the public API. */
#include <fusegrad/mpi.h>

#include <stdlib.h>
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
    return fg_fail(FG_ERR_IO, "MPI failed: %s", text);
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
    return fg_fail(FG_ERR_ARGUMENT, "a team works between MPI_Init() and MPI_Finalize()");
}

typedef struct world {
    MPI_Comm all;
    int rank, n_ranks;
    int counts[]; /* of each rank's part of a sum */
} world;

static int piece_of(int64_t left)
{
    return left < MAX_PIECE ? (int)left : MAX_PIECE;
}

/* MPI_Allreduce need not give all ranks the same bits, so one rank adds up each element. */
static fg_status sum(int64_t count, void *values, fg_dtype dtype, void *user)
{
    world *w = user;
    MPI_Datatype type = dtype == FG_F64 ? MPI_DOUBLE : MPI_FLOAT;
    char *at = values;
    while (count >= LEAST_SCATTERED && count >= w->n_ranks) {
        const int each = piece_of(count) / w->n_ranks;
        const size_t bytes = (size_t)each * fg_dtype_bytes(dtype);
        for (int rank = 0; rank < w->n_ranks; rank++)
            w->counts[rank] = each;
        /* Open MPI would take the _block form through rank 0. */
        TRY_MPI(MPI_Reduce_scatter(MPI_IN_PLACE, at, w->counts, type, MPI_SUM, w->all));
        memmove(at + (size_t)w->rank * bytes, at, bytes);
        TRY_MPI(MPI_Allgather(MPI_IN_PLACE, 0, type, at, each, type, w->all));
        at += (size_t)w->n_ranks * bytes;
        count -= (int64_t)w->n_ranks * each;
    }
    if (count > 0) {
        TRY_MPI(MPI_Reduce(w->rank ? at : MPI_IN_PLACE, at, (int)count, type, MPI_SUM, 0, w->all));
        TRY_MPI(MPI_Bcast(at, (int)count, type, 0, w->all));
    }
    return FG_OK;
}

/* Every call of a team starts with this one. */
static fg_status max(int count, int64_t *values, void *user)
{
    if (!is_running())
        return refuse_idle();
    TRY_MPI(MPI_Allreduce(MPI_IN_PLACE, values, count, MPI_INT64_T, MPI_MAX, ((world *)user)->all));
    return FG_OK;
}

static fg_status broadcast(size_t bytes, void *data, int root, void *user)
{
    for (size_t done = 0; done < bytes; done += MAX_PIECE)
        TRY_MPI(MPI_Bcast((char *)data + done, piece_of((int64_t)(bytes - done)), MPI_BYTE, root,
                          ((world *)user)->all));
    return FG_OK;
}

static void free_world(void *user)
{
    if (is_running())
        MPI_Comm_free(&((world *)user)->all);
    free(user);
}

static fg_status make_team(fg_team **out, MPI_Comm all, int rank, int n_ranks)
{
    fg_transport transport = FG_TRANSPORT_INIT(rank, n_ranks, sum, max, broadcast);
    world *w = malloc(sizeof *w + (size_t)n_ranks * sizeof *w->counts);
    int64_t has_failed = !w;
    fg_status status = max(1, &has_failed, &(world){all});
    if (status == FG_OK && w && !has_failed) {
        *w = (world){all, rank, n_ranks};
        transport.free_user = free_world;
        transport.user = w;
        status = fg_team_create(out, &transport);
    } else if (status == FG_OK) {
        status = fg_fail(FG_ERR_NOMEM, "a rank is out of memory");
    }
    if (!*out)
        free(w);
    return status; /* NOLINT(clang-analyzer-unix.Malloc): the team has it */
}

fg_status fg_team_from_mpi(fg_team **out, MPI_Comm communicator)
{
    MPI_Comm own;
    int rank, n_ranks, joins_two_groups = false;
    if (!out)
        return fg_fail(FG_ERR_ARGUMENT, "out is NULL");
    *out = NULL;
    if (!is_running())
        return refuse_idle();
    if (communicator != MPI_COMM_NULL)
        TRY_MPI(MPI_Comm_test_inter(communicator, &joins_two_groups));
    if (communicator == MPI_COMM_NULL || joins_two_groups)
        return fg_fail(FG_ERR_ARGUMENT, "the communicator is null, or is an intercommunicator");
    TRY_MPI(MPI_Comm_rank(communicator, &rank));
    TRY_MPI(MPI_Comm_size(communicator, &n_ranks));
    TRY_MPI(MPI_Comm_dup(communicator, &own));
    MPI_Comm_set_errhandler(own, MPI_ERRORS_RETURN);
    const fg_status status = make_team(out, own, rank, n_ranks);
    if (status != FG_OK)
        MPI_Comm_free(&own);
    return status;
}

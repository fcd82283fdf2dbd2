/* Teams: processes that each hold a part of the data, and call the library together.
 *
 * <fusegrad/mpi.h> makes one. Calls that take one are
 * collective, as are the searches and trainers that have one: all ranks make it, in the same order
 * and from one thread at a time, and an error on any rank is returned on all. A NULL team is this
 * process alone. */
#ifndef FUSEGRAD_TEAM_H
#define FUSEGRAD_TEAM_H

#include <fusegrad/call.h>

typedef struct fg_team fg_team;

/** Collective too, so that ranks which are in another call get an error and do not wait forever. */
FG_API void fg_team_free(fg_team *team);

/* These two are not collective. */
FG_API int fg_team_rank(const fg_team *team);
FG_API int fg_team_size(const fg_team *team);

/** As fg_device_open(), but ranks on one host divide its cores, and take its GPUs in turn. */
FG_API fg_status fg_team_open_device(fg_device **out, fg_team *team, const char *name);

/** For what a rank did alone: gives every rank the first failure, with its fg_last_error(), or
 * FG_OK. */
FG_API fg_status fg_team_check(fg_team *team, fg_status status);

/** Sets `flag` on every rank if it is set on any. */
FG_API fg_status fg_team_any(fg_team *team, bool *flag);

/** Overwrites the tensors with those of rank 0. */
FG_API fg_status fg_team_broadcast(fg_team *team, int n_tensors, fg_tensor *const *tensors);

/**
 * As fg_value_and_grad() over the items of all ranks, for FG_SUM or FG_MEAN. It blocks until done.
 *
 * The first `n_shared` inputs hold the same on every rank, and their gradients and the loss are
 * totals, with the same bits everywhere. The others are this rank's own, and may be empty.
 */
FG_API fg_status fg_team_value_and_grad(fg_team *team, const fg_function *f, fg_reduction reduction,
                                        int n_shared, int n_inputs, fg_tensor *const *inputs,
                                        fg_tensor *loss, fg_tensor *const *grads,
                                        const fg_options *options);

/** How a team's ranks reach each other, by other means than MPI. Start from FG_TRANSPORT_INIT.
 */
typedef struct fg_transport {
    uint32_t size;
    int rank, n_ranks;

    /* Each works in place on the host, gives all ranks the same bits, and may fail through
     * fg_fail(). */
    fg_status (*sum)(int64_t count, void *values, fg_dtype f32_or_f64, void *user);
    fg_status (*max)(int count, int64_t *values, void *user);
    fg_status (*broadcast)(size_t bytes, void *data, int root, void *user);

    void (*free_user)(void *user); /**< optional; called with the end of a team that was made */
    void *user;
} fg_transport;

/* clang-format off */
#define FG_TRANSPORT_INIT(rank, n_ranks, sum, max, broadcast) \
    {sizeof(fg_transport), (rank), (n_ranks), (sum), (max), (broadcast), NULL, NULL}
/* clang-format on */

FG_API fg_status fg_team_create(fg_team **out, const fg_transport *transport);

#endif

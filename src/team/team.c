/* Teams and their votes. */
#include "src/team/team.h"

#include "src/base/base.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum { LINE_BYTES = 256 };

int fg_team_rank(const fg_team *team)
{
    return team ? team->transport.rank : 0;
}

int fg_team_size(const fg_team *team)
{
    return team ? team->transport.n_ranks : 1;
}

/* Claims */

void fg_team_claim(fg_team *team, const char *format, ...)
{
    char line[LINE_BYTES];
    va_list arguments;
    if (!team)
        return;
    va_start(arguments, format);
    fg_format_into(line, sizeof line, format, arguments);
    va_end(arguments);
    fg_text_append(&team->claims, line, strlen(line) + 1);
}

void fg_write_tensor_claim(fg_text *claims, const char *list, int index, const fg_tensor *t)
{
    if (t)
        fg_text_printf(claims, "%s[%d] of %s %s", list, index, fg_dtype_name(t->dtype),
                       fg_describe(&t->shape).text);
    else
        fg_text_printf(claims, "no %s[%d]", list, index);
    fg_text_append(claims, "", 1);
}

void fg_team_claim_written(fg_team *team, const fg_text *claims)
{
    if (team)
        fg_text_append(&team->claims, claims->data, claims->length);
}

void fg_team_claim_tensor(fg_team *team, const char *list, int index, const fg_tensor *t)
{
    if (team)
        fg_write_tensor_claim(&team->claims, list, index, t);
}

void fg_team_claim_bytes(fg_team *team, const char *name, const void *data, size_t bytes)
{
    if (team && data)
        fg_team_claim(team, "%s with the checksum %016" PRIx64, name, fg_key_of(data, bytes).low);
    else
        fg_team_claim(team, "no %s", name);
}

/* Votes */

/* The greatest of each over all ranks. A digest is the same on all if its least is its greatest. */
enum { FAILURE, CALL, CALL_NEGATED, CLAIMS, CLAIMS_NEGATED, BALLOT_WORDS };

static fg_status break_down(fg_team *team, fg_status status)
{
    snprintf(team->cause, sizeof team->cause, "%s", fg_last_error());
    return team->breakdown = status;
}

fg_status fg_team_exchanged(fg_team *team, fg_status status)
{
    return status == FG_OK ? FG_OK : break_down(team, status);
}

/* The lowest rank that has failed comes out on top. */
static int64_t failure_word(const fg_team *team, fg_status status)
{
    return status == FG_OK ? 0 : team->transport.n_ranks - team->transport.rank;
}

static fg_status hear_failure(fg_team *team, int64_t word, fg_status status)
{
    const fg_transport *t = &team->transport;
    const int root = t->n_ranks - (int)word;
    struct {
        fg_status status;
        char message[FG_MESSAGE_BYTES];
    } report = {status};
    snprintf(report.message, sizeof report.message, "%s", fg_last_error());
    FG_TRY(fg_team_exchanged(team, t->broadcast(sizeof report, &report, root, t->user)));
    const bool names_rank = strncmp(report.message, "rank ", strlen("rank ")) == 0;
    return names_rank ? FG_FAIL(report.status, "%s", report.message)
                      : FG_FAIL(report.status, "rank %d: %s", root, report.message);
}

/* Rank 0 reads its lines out, and the first rank that has another says so. */
static fg_status find_dissent(fg_team *team, const char *lines, size_t length, fg_status kind,
                              const char *verb)
{
    const fg_transport *t = &team->transport;
    fg_status status = FG_OK;
    char first[LINE_BYTES];
    size_t at = 0;
    do {
        const char *own = at < length ? lines + at : "";
        at += strlen(own) + 1;
        snprintf(first, sizeof first, "%s", own);
        FG_TRY(fg_team_exchanged(team, t->broadcast(sizeof first, first, 0, t->user)));
        if (status == FG_OK && strcmp(own, first) != 0)
            status = FG_FAIL(kind, "rank %d %s %s, but rank 0 %s %s", t->rank, verb,
                             *own ? own : "no more", verb, *first ? first : "no more");
    } while (*first);
    int64_t word = failure_word(team, status);
    FG_TRY(fg_team_exchanged(team, t->max(1, &word, t->user)));
    return hear_failure(team, word, status);
}

static void mark(int64_t *pair, const void *bytes, size_t length)
{
    pair[0] = (int64_t)(fg_key_of(bytes, length).low >> 1);
    pair[1] = -pair[0];
}

static fg_status count_votes(fg_team *team, const char *call, fg_status status)
{
    const fg_text *claims = &team->claims;
    int64_t ballot[BALLOT_WORDS] = {[FAILURE] = failure_word(team, status)};
    mark(ballot + CALL, call, strlen(call));
    mark(ballot + CLAIMS, claims->data, claims->length);
    FG_TRY(
        fg_team_exchanged(team, team->transport.max(BALLOT_WORDS, ballot, team->transport.user)));

    const bool is_in_step = ballot[CALL] == -ballot[CALL_NEGATED];
    if (ballot[FAILURE])
        status = hear_failure(team, ballot[FAILURE], status);
    else if (!is_in_step)
        status = find_dissent(team, call, strlen(call), FG_ERR_ARGUMENT, "is in");
    else if (ballot[CLAIMS] != -ballot[CLAIMS_NEGATED])
        status = find_dissent(team, claims->data, claims->length, FG_ERR_SHAPE, "has");
    return is_in_step ? status : break_down(team, status);
}

fg_status fg_team_vote(fg_team *team, const char *call, fg_status status)
{
    if (!team)
        return status;
    if (status == FG_OK)
        status = fg_text_status(&team->claims);
    status = team->breakdown ? FG_FAIL(team->breakdown, "%s", team->cause)
                             : count_votes(team, call, status);
    fg_text_free(&team->claims);
    return status;
}

fg_status fg_team_check(fg_team *team, fg_status status)
{
    return fg_team_vote(team, "fg_team_check()", status);
}

/* Small exchanges */

fg_status fg_team_add_up(fg_team *team, int64_t count, double *numbers)
{
    return team ? fg_team_exchanged(
                      team, team->transport.sum(count, numbers, FG_F64, team->transport.user))
                : FG_OK;
}

fg_status fg_team_find_greatest(fg_team *team, int count, int64_t *numbers)
{
    return team ? fg_team_exchanged(team, team->transport.max(count, numbers, team->transport.user))
                : FG_OK;
}

fg_status fg_team_copy_first(fg_team *team, size_t bytes, void *data)
{
    return team ? fg_team_exchanged(team,
                                    team->transport.broadcast(bytes, data, 0, team->transport.user))
                : FG_OK;
}

fg_status fg_team_any(fg_team *team, bool *flag)
{
    const fg_status status = flag ? FG_OK : FG_FAIL(FG_ERR_ARGUMENT, "flag is NULL");
    FG_TRY(fg_team_vote(team, "fg_team_any()", status));
    FG_TRY(status);
    double count = *flag;
    FG_TRY(fg_team_add_up(team, 1, &count));
    *flag = count > 0;
    return FG_OK;
}

bool fg_team_goes_on(fg_team *team, bool (*watcher)(int64_t, int64_t, void *), int64_t done,
                     int64_t total, void *user)
{
    bool stops = watcher && !watcher(done, total, user);
    return fg_team_any(team, &stops) == FG_OK && !stops;
}

/* Lifetime */

fg_status fg_team_create(fg_team **out, const fg_transport *transport)
{
    FG_REQUIRE_OUT(out);
    FG_REQUIRE(transport);
    FG_TRY(
        fg_check_struct_size("transport", transport->size, sizeof *transport, "FG_TRANSPORT_INIT"));
    if (!transport->sum || !transport->max || !transport->broadcast || transport->rank < 0 ||
        transport->rank >= transport->n_ranks)
        return FG_FAIL(FG_ERR_ARGUMENT, "a transport needs its three calls, and a rank in range");
    fg_team draft = {*transport}, *team = fg_allocate(1, sizeof *team);
    const fg_status status = fg_team_vote(&draft, "fg_team_create()", team ? FG_OK : FG_ERR_NOMEM);
    if (status == FG_OK && team)
        *(*out = team) = draft;
    else
        fg_free(team);
    return status;
}

void fg_team_free(fg_team *team)
{
    if (!team)
        return;
    fg_team_vote(team, "fg_team_free()", FG_OK);
    if (team->transport.free_user)
        team->transport.free_user(team->transport.user);
    fg_free(team->bucket);
    fg_free(team);
}

/* Which threads of a block run next.
 *
 * Warps take turns at random. Within one, a branch parts the lanes into paths, and the path that is
 * furthest behind goes first, so that they soon meet again and run as one. */
#include "machine/block.h"
#include "machine/sampling.h"

#include <inttypes.h>

enum { STEPS_PER_TURN = 400 };

static const instruction *instruction_at(const warp *w, uint32_t pc)
{
    return &w->block->launch->program->code.at[pc];
}

/* Lanes that come to where others wait give those another try. */
static void add_path(warp *w, path added)
{
    if (!added.lanes)
        return;
    for (path *p = w->paths; p < w->paths + w->n_paths; p++) {
        if (p->pc == added.pc) {
            p->lanes |= added.lanes;
            p->is_waiting = false;
            return;
        }
    }
    w->paths[w->n_paths++] = added;
}

static void send(warp *w, lane_set who, uint32_t pc)
{
    add_path(w, (path){pc, who, false});
}

/* Counting round from the kernel's end puts the functions that it calls before itself. */
static path *furthest_behind(warp *w)
{
    const uint32_t origin = w->block->launch->kernel->end;
    path *best = NULL;
    for (path *p = w->paths; p < w->paths + w->n_paths; p++) {
        if (!p->is_waiting && (!best || p->pc - origin < best->pc - origin))
            best = p;
    }
    return best;
}

static void retire(warp *w, lane_set who)
{
    w->alive &= ~who;
    for (path *p = w->paths; p < w->paths + w->n_paths; p++)
        p->is_waiting = false;
}

static void call(warp *w, const instruction *in, uint32_t pc)
{
    for (EACH_LANE(lane, w->active)) {
        thread_state *t = &w->threads[lane];
        if (t->depth == MAX_CALL_DEPTH)
            fault(w, in, lane, CUDA_ERROR_LAUNCH_FAILED, "calls are nested too deeply");
        t->returns[t->depth++] = pc + 1;
    }
    send(w, w->active, in->target);
}

static void go_back(warp *w)
{
    lane_set done = 0;
    path together = {0};
    for (EACH_LANE(lane, w->active)) {
        thread_state *t = &w->threads[lane];
        if (t->depth == 0) {
            done |= 1U << lane;
            continue;
        }
        if (t->returns[--t->depth] != together.pc) {
            add_path(w, together);
            together = (path){t->returns[t->depth]};
        }
        together.lanes |= 1U << lane;
    }
    add_path(w, together);
    if (done)
        retire(w, done);
}

/* The lanes that this one needs at a collective instruction. */
static lane_set expected_lanes(const warp *w, const instruction *in, int lane)
{
    if (in->flow == FLOW_WHOLE_WARP)
        return ALL_LANES;
    return (lane_set)value_of(w, in->operands[in->n_operands - 1])->at[lane] & w->alive;
}

/* The active lanes that have come with the same mask as this one. Only they count for it. */
static lane_set team_of(const warp *w, const instruction *in, int lane)
{
    if (in->flow == FLOW_WHOLE_WARP)
        return w->active;
    const lanes *masks = value_of(w, in->operands[in->n_operands - 1]);
    uint64_t alike = 0;
    for (uint64_t other = 0; other < LANES; other++)
        alike |= (uint64_t)((lane_set)masks->at[other] == (lane_set)masks->at[lane]) << other;
    return (lane_set)alike & w->active;
}

static lane_set complete_teams(const warp *w, const instruction *in)
{
    lane_set complete = 0;
    for (lane_set left = w->active; left;) {
        const int lane = first_lane(left);
        const lane_set team = team_of(w, in, lane), expected = expected_lanes(w, in, lane);
        if (team & ~expected)
            fault(w, in, first_lane(team & ~expected), CUDA_ERROR_LAUNCH_FAILED,
                  "divergent warp: this lane is not in its own mask");
        complete |= team == expected ? team : 0;
        left &= ~team;
    }
    return complete;
}

/* A team that is complete goes on without the others, whose missing lanes may be waiting for it. */
static void gather(warp *w, const instruction *in, uint32_t pc)
{
    const lane_set ready = in->flow == FLOW_WHOLE_BLOCK ? 0 : complete_teams(w, in);
    add_path(w, (path){pc, w->active & ~ready, true});
    w->active = ready;
    if (ready)
        in->run(w, in);
    send(w, ready, pc + 1);
}

static void steer(warp *w, const instruction *in, uint32_t pc)
{
    switch (in->flow) {
    case FLOW_LABEL:
        send(w, w->active, pc + 1);
        break;
    case FLOW_BRANCH:
        send(w, w->active, in->target);
        break;
    case FLOW_CALL:
        call(w, in, pc);
        break;
    case FLOW_RETURN:
        go_back(w);
        break;
    case FLOW_EXIT:
        retire(w, w->active);
        break;
    default:
        gather(w, in, pc);
    }
}

static lane_set guarded(const warp *w, const instruction *in, lane_set who)
{
    if (in->guard == SLOT_NONE)
        return who;
    const lane_set holds = lanes_where(value_of(w, in->guard));
    return who & (in->guard_is_negated ? ~holds : holds);
}

/* Takes a path up to and through the next instruction that may change where its lanes are. */
static void follow(warp *w, path *chosen)
{
    const path p = *chosen;
    *chosen = w->paths[--w->n_paths];

    const instruction *first = instruction_at(w, p.pc), *in = first;
    for (;; in++) {
        w->active = guarded(w, in, p.lanes);
        if (in->flow != FLOW_ONWARD)
            break;
        if (w->active)
            in->run(w, in);
    }
    const uint32_t pc = p.pc + (uint32_t)(in - first);
    send(w, p.lanes & ~w->active, pc + 1);
    if (w->active)
        steer(w, in, pc);

    block *b = w->block;
    const int64_t n_run = in - first + (in->flow != FLOW_LABEL);
    b->thread_instructions += n_run * __builtin_popcount(p.lanes);
    b->steps += (uint64_t)n_run;
    if (is_sampling)
        sample_instructions(p.pc, (uint32_t)n_run, __builtin_popcount(p.lanes));
    if (b->steps > b->launch->step_limit)
        fault(w, in, first_lane(p.lanes), CUDA_ERROR_LAUNCH_TIMEOUT,
              "still running after %" PRIu64 " steps: an endless loop, or a wait for another block",
              b->launch->step_limit);
}

/* Starts with any path, in case the one furthest behind is spinning until that has moved. */
static void take_turn(warp *w)
{
    block *b = w->block;
    const uint64_t end = b->steps + STEPS_PER_TURN;
    path *p = &w->paths[w->n_paths > 1 ? draw_below(&b->random, (uint64_t)w->n_paths) : 0];
    if (p->is_waiting)
        p = furthest_behind(w);
    for (; p && b->steps < end; p = furthest_behind(w))
        follow(w, p);
}

static void run_until_all_wait(block *b)
{
    warp *ready[LANES];
    uint64_t n_ready = 0;
    for (warp *w = b->warps; w < b->warps + b->n_warps; w++)
        ready[n_ready++] = w;

    while (n_ready) {
        const uint64_t i = draw_below(&b->random, n_ready);
        take_turn(ready[i]);
        if (!furthest_behind(ready[i]))
            ready[i] = ready[--n_ready];
    }
}

static lane_set lanes_of(const warp *w)
{
    const int count = w->block->n_threads - w->first_thread;
    return count < LANES ? (1U << count) - 1 : ALL_LANES;
}

static _Noreturn void report_absent(const warp *w, const path *waiting, const warp *other, int lane)
{
    const block *b = w->block;
    const instruction *in = instruction_at(w, waiting->pc);
    const char *what = in->flow == FLOW_WHOLE_BLOCK ? "barrier" : "warp";
    const thread_name absent = name_thread(b->launch, b->number, other->first_thread + lane);

    if (other == w && waiting->lanes >> lane & 1)
        fault(w, in, first_lane(waiting->lanes), CUDA_ERROR_LAUNCH_FAILED,
              "divergent warp: waits for %s, which has come with another mask", absent.text);
    for (const path *p = other->paths; p < other->paths + other->n_paths; p++) {
        if (p->lanes >> lane & 1)
            fault(w, in, first_lane(waiting->lanes), CUDA_ERROR_LAUNCH_FAILED,
                  "divergent %s: waits for %s, which waits at line %u", what, absent.text,
                  instruction_at(w, p->pc)->line);
    }
    fault(w, in, first_lane(waiting->lanes), CUDA_ERROR_LAUNCH_FAILED,
          "divergent %s: waits for %s, which has exited or never was", what, absent.text);
}

static lane_set lanes_at(const warp *w, uint32_t pc)
{
    for (const path *p = w->paths; p < w->paths + w->n_paths; p++) {
        if (p->pc == pc)
            return p->lanes;
    }
    return 0;
}

/* With nothing left to run, every thread has to be at the barrier where this warp's first is. */
static void pass_barrier(block *b, warp *w)
{
    const path waiting = w->paths[0];
    const instruction *in = instruction_at(w, waiting.pc);
    if (in->flow != FLOW_WHOLE_BLOCK) {
        const int lane = first_lane(waiting.lanes);
        w->active = waiting.lanes;
        report_absent(w, &waiting, w,
                      first_lane(expected_lanes(w, in, lane) & ~team_of(w, in, lane)));
    }
    for (warp *other = b->warps; other < b->warps + b->n_warps; other++) {
        const lane_set absent = lanes_of(other) & ~lanes_at(other, waiting.pc);
        if (absent)
            report_absent(w, &waiting, other, first_lane(absent));
        other->paths[0] = (path){waiting.pc + 1, other->alive, false};
    }
    in->run(w, in);
}

static warp *any_alive(block *b)
{
    for (warp *w = b->warps; w < b->warps + b->n_warps; w++) {
        if (w->alive)
            return w;
    }
    return NULL;
}

void schedule_block(block *b)
{
    b->steps = 0;
    for (warp *w = b->warps; w < b->warps + b->n_warps; w++) {
        w->alive = lanes_of(w);
        send(w, w->alive, b->launch->kernel->first);
    }
    run_until_all_wait(b);
    for (warp *w = any_alive(b); w; w = any_alive(b)) {
        pass_barrier(b, w);
        run_until_all_wait(b);
    }
}

/* Each formula and constant has its twin in ../loops.py. */
#include "loops.h"

/* A loss for each item of two inputs, with the gradient in the first. */
static void bind_per_item(job *j)
{
    fg_tensor *first = append(&j->inputs, job_load(j, 0));
    append(&j->inputs, job_load(j, 1));
    j->reduction = FG_PER_ITEM;
    j->loss = append(&j->results, job_tensor(j, fg_tensor_dtype(first), 1, fg_tensor_shape(first)));
    j->grads[0] = append(&j->results, job_like(j, first));
}

/* garch: the negative log-likelihood of each series of returns, under its own GARCH(1,1) model. */

static fg_expr garch(const fg_expr *in, void *user)
{
    (void)user;
    enum { VARIANCE, LOSS, STATES };
    const fg_expr mean = fg_at(in[0], 0), omega = fg_at(in[0], 1);
    const fg_expr alpha = fg_at(in[0], 2), beta = fg_at(in[0], 3), returns = in[1];
    fg_expr state[STATES] = {fg_div(omega, fg_sub(fg_sub(1, alpha), beta)), FG_EXPR(0)};
    fg_loop (t, fg_length(returns, -1), STATES, state) {
        const fg_expr variance = state[VARIANCE];
        const fg_expr shock = fg_square(fg_sub(fg_element(returns, t), mean));
        state[LOSS] = fg_add(state[LOSS], fg_add(fg_log(variance), fg_div(shock, variance)));
        state[VARIANCE] = fg_add(fg_add(omega, fg_mul(alpha, shock)), fg_mul(beta, variance));
    }
    return fg_mul(0.5, state[LOSS]);
}

static fg_status trace_garch(fg_function **out)
{
    return fg_trace(out, garch, 2, NULL);
}

/* heston: the price of a call option over random paths, with its slope in each term of the model.
 */

enum { SPOT, START_VARIANCE, RATE, REVERSION, LEVEL, VOLATILITY, CORRELATION, PATH };
enum { HESTON_STEPS = 252, STRIKE = 120, SEED = 1 };

static const double LEAST_VARIANCE = 1e-8;

static fg_expr heston(const fg_expr *in, void *user)
{
    (void)user;
    enum { GROWTH, VARIANCE, STATES };
    const double dt = 1.0 / HESTON_STEPS;
    const fg_expr rest = fg_sqrt(fg_sub(1, fg_square(in[CORRELATION])));
    fg_expr state[STATES] = {FG_EXPR(0), in[START_VARIANCE]};
    fg_loop (t, HESTON_STEPS, STATES, state) {
        const fg_expr draw = fg_mul(2, fg_add(fg_mul(fg_to_int(in[PATH]), HESTON_STEPS), t));
        const fg_expr a = fg_normal(SEED, draw), b = fg_normal(SEED, fg_add(draw, 1));
        const fg_expr floored = fg_max(state[VARIANCE], LEAST_VARIANCE);
        const fg_expr spread = fg_sqrt(fg_mul(floored, dt));
        const fg_expr mixed = fg_add(fg_mul(in[CORRELATION], a), fg_mul(rest, b));
        const fg_expr drift = fg_mul(fg_sub(in[RATE], fg_mul(0.5, floored)), dt);
        const fg_expr pull = fg_mul(fg_mul(in[REVERSION], fg_sub(in[LEVEL], floored)), dt);
        const fg_expr kick = fg_mul(fg_mul(in[VOLATILITY], spread), a);
        state[GROWTH] = fg_add(fg_add(state[GROWTH], drift), fg_mul(spread, mixed));
        state[VARIANCE] = fg_add(fg_add(state[VARIANCE], pull), kick);
    }
    const fg_expr final = fg_mul(in[SPOT], fg_exp(state[GROWTH]));
    return fg_mul(fg_exp(fg_neg(in[RATE])), fg_relu(fg_sub(final, STRIKE)));
}

static fg_status trace_heston(fg_function **out)
{
    return fg_trace(out, heston, PATH + 1, NULL);
}

static void bind_heston(job *j)
{
    fg_tensor *model = job_load(j, 0);
    j->reduction = FG_MEAN;
    j->loss = append(&j->results, job_scalar(j, fg_tensor_dtype(model)));
    fg_tensor *gradient = append(&j->results, job_like(j, model));
    for (int k = 0; k < PATH; k++) {
        append(&j->inputs, job_element(j, model, k));
        j->grads[k] = job_element(j, gradient, k);
    }
    append(&j->inputs, job_load(j, 1));
}

/* rollout: the cost of each cart-pole's path under its own series of forces. */

enum { POSITION, SPEED, ANGLE, SPIN, CART_STATES };

static const double GRAVITY = 9.8, TOTAL_MASS = 1.1, POLE_MASS = 0.1, HALF_LENGTH = 0.5;
static const double TIME_STEP = 0.01, EFFORT = 0.01;

static void cart_pole(fg_expr *rate, const fg_expr *s, fg_expr force)
{
    const fg_expr sine = fg_sin(s[ANGLE]), cosine = fg_cos(s[ANGLE]);
    const double share = POLE_MASS / TOTAL_MASS;
    const fg_expr push = fg_add(fg_mul(1 / TOTAL_MASS, force),
                                fg_mul(fg_mul(share * HALF_LENGTH, fg_square(s[SPIN])), sine));
    const fg_expr inertia = fg_mul(HALF_LENGTH, fg_sub(4.0 / 3, fg_mul(share, fg_square(cosine))));
    rate[POSITION] = s[SPEED];
    rate[ANGLE] = s[SPIN];
    rate[SPIN] = fg_div(fg_sub(fg_mul(GRAVITY, sine), fg_mul(cosine, push)), inertia);
    rate[SPEED] = fg_sub(push, fg_mul(fg_mul(share * HALF_LENGTH, rate[SPIN]), cosine));
}

static void runge_kutta(fg_expr *s, fg_expr force)
{
    static const double reach[] = {0.5, 0.5, 1};
    fg_expr k[4][CART_STATES], probe[CART_STATES];
    cart_pole(k[0], s, force);
    for (int stage = 0; stage < 3; stage++) {
        for (int i = 0; i < CART_STATES; i++)
            probe[i] = fg_add(s[i], fg_mul(reach[stage] * TIME_STEP, k[stage][i]));
        cart_pole(k[stage + 1], probe, force);
    }
    for (int i = 0; i < CART_STATES; i++) {
        const fg_expr sum = fg_add(fg_add(k[0][i], fg_mul(2, fg_add(k[1][i], k[2][i]))), k[3][i]);
        s[i] = fg_add(s[i], fg_mul(TIME_STEP / 6, sum));
    }
}

static fg_expr rollout(const fg_expr *in, void *user)
{
    (void)user;
    enum { COST = CART_STATES, STATES };
    fg_expr state[STATES];
    fg_unpack(in[1], CART_STATES, state);
    state[COST] = FG_EXPR(0);
    fg_loop (t, fg_length(in[0], -1), STATES, state) {
        const fg_expr force = fg_element(in[0], t);
        runge_kutta(state, force);
        const fg_expr effort = fg_mul(EFFORT, fg_square(force));
        state[COST] = fg_add(state[COST], fg_add(fg_dot(CART_STATES, state, state), effort));
    }
    return state[COST];
}

static fg_status trace_rollout(fg_function **out)
{
    return fg_trace(out, rollout, 2, NULL);
}

/* Pairs of points. An item is a point of the first input, and the second input is a whole cloud. */

enum { DIMENSIONS = 3 };

static fg_expr squared_distance(fg_expr a, fg_expr b)
{
    fg_expr offset[DIMENSIONS];
    for (int k = 0; k < DIMENSIONS; k++)
        offset[k] = fg_sub(fg_at(a, k), fg_at(b, k));
    return fg_dot(DIMENSIONS, offset, offset);
}

static void bind_clouds(job *j)
{
    j->reduction = FG_MEAN;
    for (int k = 0; k < 2; k++)
        append(&j->inputs, job_load(j, k));
    j->loss = append(&j->results, job_scalar(j, fg_tensor_dtype(j->inputs.at[0])));
    for (int k = 0; k < 2; k++)
        j->grads[k] = append(&j->results, job_like(j, j->inputs.at[k]));
}

/* kernel-sum: the mean square of the sum of Gaussians that the cloud puts on each point. */

static const double BANDWIDTH = 0.25;

static fg_expr kernel_sum(const fg_expr *in, void *user)
{
    (void)user;
    const double decay = -0.5 / (BANDWIDTH * BANDWIDTH);
    fg_expr sum;
    fg_sum_over (k, fg_length(in[1], 0), sum)
        sum = fg_exp(fg_mul(decay, squared_distance(in[0], fg_take(in[1], k))));
    return fg_square(sum);
}

static fg_status trace_kernel_sum(fg_function **out)
{
    return fg_trace(out, kernel_sum, 2, NULL);
}

/* chamfer: the mean squared distance to the nearest point of the other cloud, in both directions.
 */

static fg_expr nearest(const fg_expr *in, void *user)
{
    (void)user;
    fg_expr least;
    fg_min_over (k, fg_length(in[1], 0), least)
        least = squared_distance(in[0], fg_take(in[1], k));
    return least;
}

static fg_status trace_nearest(fg_function **out)
{
    return fg_trace(out, nearest, 2, NULL);
}

static void bind_chamfer(job *j)
{
    bind_clouds(j);
    for (int k = 0; k < j->results.count; k++)
        append(&j->partials, job_like(j, j->results.at[k]));
    require(fg_parse(&j->addition, "a + b", 2, (const char *const[]){"a", "b"}));
}

static fg_status call_chamfer(const job *j)
{
    fg_tensor *const *in = j->inputs.at, *const *back = j->partials.at;
    require(call_loss(j));
    require(fg_value_and_grad(j->function, FG_MEAN, 2, (fg_tensor *[]){in[1], in[0]}, back[0],
                              (fg_tensor *[]){back[2], back[1]}, NULL));
    for (int k = 0; k < j->results.count; k++) {
        fg_tensor *total = j->results.at[k];
        require(fg_map(j->addition, 2, (fg_tensor *[]){total, back[k]}, 1, &total, NULL));
    }
    return FG_OK;
}

const workload *find_loops(const char *kind)
{
    static const workload workloads[] = {
        {"garch", bind_per_item, trace_garch, call_loss, .max_launches = 1},
        {"heston", bind_heston, trace_heston, call_loss, .max_launches = 1},
        {"rollout", bind_per_item, trace_rollout, call_loss, .max_launches = 1},
        {"kernel-sum", bind_clouds, trace_kernel_sum, .call = call_loss},
        {"chamfer", bind_chamfer, trace_nearest, .call = call_chamfer},
    };
    return find_among(sizeof workloads / sizeof *workloads, workloads, kind);
}

/* Softmax and its gradients.
 *
 * A team goes along its row to sum it, and back to store the results. The last turn is still in
 * registers then, so a row of one turn is read once, and a longer one first rereads what is newest
 * in the cache. Sums are pairwise within a turn and across the team, and compensated in between. */
#include "src/kernels/softmax/teams.cuh"

struct plus {
    __device__ real operator()(real a, real b) const
    {
        return a + b;
    }
};

/* It passes over a NaN, which reaches the row through the sum instead. */
struct greater {
    __device__ real operator()(real a, real b) const
    {
        return MATH(fmax)(a, b);
    }
};

template <int COUNT = HELD, typename Merge, typename Term>
INLINE real merge_held(Merge merge, Term term, int first = 0)
{
    if constexpr (COUNT == 1)
        return term(first);
    else
        return merge(merge_held<COUNT / 2>(merge, term, first),
                     merge_held<COUNT / 2>(merge, term, first + COUNT / 2));
}

struct running_sum {
    real sum = 0, error = 0;

    template <typename Term> __device__ __forceinline__ void add_held(Term term)
    {
        const real part = merge_held(plus(), term), next = sum + part, taken = next - sum;
        error += (sum - (next - taken)) + (part - taken);
        sum = next;
    }

    __device__ __forceinline__ void scale(real factor)
    {
        sum *= factor;
        error *= factor;
    }

    __device__ __forceinline__ real result() const
    {
        return isfinite(error) ? sum + error : sum;
    }
};

/* So entries of +inf share their row, and a member that has only -inf meets no NaN. */
INLINE real below(real x, real level)
{
    return x == level ? 0 : x - level;
}

/* A member takes exponentials below a level of its own. The level rises only by more than 1, so the
 * error of each rescaling fades with the next, instead of adding up over the turns. */
INLINE void forward(const member &own)
{
    const fg_softmax_launch &l = own.launch;
    held x, terms;
    real level = -FG_INF;
    running_sum total;
    i64 turn = 0;
    do {
        own.load<VALUE_TYPE>(x, l.job.values, turn, -FG_INF);
        const real greatest = merge_held(greater(), [&](int i) { return x[i]; });
        if (greatest > level + 1) {
            total.scale(fg_exp(level - greatest));
            level = greatest;
        }
        total.add_held([&](int i) { return terms[i] = fg_exp(below(x[i], level)); });
    } while (++turn < l.turns);

    const real top = own.merge_team(level, greater()), weight = fg_exp(below(level, top));
    const real team_sum = own.merge_team(total.result() * weight, plus());
    const real sum = top == -FG_INF ? team_sum * FG_INF : team_sum; /* which masks the whole row */
    const real factor = weight / sum, logarithm = fg_log(sum);
    for (;;) {
        own.store(--turn,
                  [&](int i) { return IS_LOG ? below(x[i], top) - logarithm : terms[i] * factor; });
        if (turn == 0)
            return;
        own.load<VALUE_TYPE>(x, l.job.values, turn - 1, -FG_INF);
#pragma unroll
        for (int i = 0; i < HELD; i++)
            terms[i] = fg_exp(below(x[i], level));
    }
}

INLINE void backward(const member &own)
{
    const fg_softmax_launch &l = own.launch;
    held y, dy;
    const auto load = [&](i64 turn) {
        own.load<VALUE_TYPE>(y, l.job.values, turn, IS_LOG ? -FG_INF : 0);
        own.load<COTANGENT_TYPE>(dy, l.job.cotangent, turn, 0);
    };

    bool is_live = false;
    running_sum total;
    i64 turn = 0;
    do {
        load(turn);
        total.add_held([&](int i) { return IS_LOG ? dy[i] : y[i] == 0 ? 0 : y[i] * dy[i]; });
#pragma unroll
        for (int i = 0; i < HELD; i++)
            is_live |= y[i] != -FG_INF;
    } while (++turn < l.turns);

    const real sum = own.merge_team(total.result(), plus());
    const bool is_masked = IS_LOG && own.merge_team(is_live, greater()) == 0;
    for (;;) {
        own.store(--turn, [&](int i) {
            if (IS_LOG)
                return is_masked ? 0 : fg_fma(-fg_exp(y[i]), sum, dy[i]);
            return y[i] == 0 ? 0 : y[i] * (dy[i] - sum);
        });
        if (turn == 0)
            return;
        load(turn - 1);
    }
}

extern "C" __global__ void __launch_bounds__(THREADS, 2)
    fg_softmax(const __grid_constant__ fg_softmax_launch l)
{
    if constexpr (IS_BACKWARD)
        backward(member(l));
    else
        forward(member(l));
}

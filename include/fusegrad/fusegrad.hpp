/* fusegrad for C++17: expressions with operators, and handles that free themselves.
 *
 * Every function of expressions also takes plain numbers, so one template serves for `double` and
 * for tracing. Any C call can be made through get() and check(). */
#ifndef FUSEGRAD_FUSEGRAD_HPP
#define FUSEGRAD_FUSEGRAD_HPP

#include <fusegrad/fusegrad.h>

#include <array>
#include <cmath>
#include <cstdint>
#include <exception>
#include <iterator>
#include <memory>
#include <optional>
#include <stdexcept>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

namespace fg
{

/** What a C call's failure becomes, with the same message. */
struct error : std::runtime_error {
    fg_status status;
    explicit error(fg_status cause) : std::runtime_error(fg_last_error()), status(cause)
    {
    }
};

inline void check(fg_status status)
{
    if (status != FG_OK)
        throw error(status);
}

/* Expressions */

namespace detail
{

/* While fg::trace() runs its callback: the most axes that each input may have, or 0 for any. */
inline thread_local std::vector<int> *rank_limits = nullptr;

/* An fg_expr that may have a constant subscript pending. That indexes the first axis if another
 * subscript follows, and is otherwise a component of the last axis. */
struct lazy_expr {
    fg_expr base;
    size_t input = SIZE_MAX; /* the position of the input that `base` reads, if that is known */
    int n_taken = 0;
    std::optional<int> pending = {};
    bool is_pack = false;

    operator fg_expr() const
    {
        if (!pending)
            return base;
        if (n_taken > 0 && rank_limits && input < rank_limits->size())
            (*rank_limits)[input] = n_taken + 1;
        return fg_at(base, *pending);
    }

    lazy_expr take(fg_expr index) const
    {
        return {fg_take(base, index), input, n_taken + 1};
    }

    lazy_expr table() const
    {
        return pending ? take(fg_const(*pending)) : *this;
    }
};

struct after_comma;

} // namespace detail

/** It has no conversion to bool, so an `if` on one does not compile: use where(). */
struct expr {
    detail::lazy_expr raw; /**< converts to fg_expr, for the C builders */
    expr(double number = 0) : raw{fg_const(number)}
    {
    }
    expr(fg_expr e) : raw{e}
    {
    }
    expr(detail::lazy_expr e) : raw(e)
    {
    }

    /** Subscripts take the axes from the first on, but a lone x[k] is a component of the last. */
    expr operator[](int k) const
    {
        if (raw.is_pack)
            return fg_at(raw, k);
        detail::lazy_expr result = raw.table();
        result.pending = k;
        return result;
    }
    expr operator[](expr index) const
    {
        return raw.table().take(index.raw);
    }

    /** table[i, j] would be table[j]. Write table[i][j]. */
    void operator[](const detail::after_comma &) const = delete;

    expr operator+() const
    {
        return *this;
    }
    expr operator-() const
    {
        return fg_neg(raw);
    }
    expr operator!() const
    {
        return fg_not(raw);
    }
    expr &operator+=(expr other)
    {
        return *this = fg_add(raw, other.raw);
    }
    expr &operator-=(expr other)
    {
        return *this = fg_sub(raw, other.raw);
    }
    expr &operator*=(expr other)
    {
        return *this = fg_mul(raw, other.raw);
    }
    expr &operator/=(expr other)
    {
        return *this = fg_div(raw, other.raw);
    }
};

#define FG_OPERATOR(symbol, name)                                                                  \
    inline expr operator symbol(expr a, expr b)                                                    \
    {                                                                                              \
        return fg_##name(a.raw, b.raw);                                                            \
    }
FG_OPERATOR(+, add)
FG_OPERATOR(-, sub)
FG_OPERATOR(*, mul)
FG_OPERATOR(/, div)
FG_OPERATOR(<, lt)
FG_OPERATOR(<=, le)
FG_OPERATOR(>, gt)
FG_OPERATOR(>=, ge)
FG_OPERATOR(==, eq)
FG_OPERATOR(!=, ne)
FG_OPERATOR(&&, and)
FG_OPERATOR(||, or)
#undef FG_OPERATOR

namespace detail
{

/* An expression if any operand is one, and else the operands' own floating type. */
template <class... T>
using result =
    std::enable_if_t<((std::is_arithmetic_v<T> || std::is_same_v<T, expr>)&&...),
                     std::common_type_t<std::conditional_t<std::is_integral_v<T>, double, T>...>>;

/* The right operand of a comma, in a type that a subscript refuses. */
struct after_comma : expr {
    explicit after_comma(const expr &e) : expr(e)
    {
    }
};

template <class T>
constexpr bool is_subscript = std::is_arithmetic_v<T> || std::is_base_of_v<expr, T>;

inline fg_expr whole_table(const expr &table)
{
    if (table.raw.pending)
        check(fg_fail(FG_ERR_ARGUMENT, "table[k] is ambiguous here: write table[fg::expr(k)] for "
                                       "its row k, or fg::at(table, k) for a component"));
    return table.raw;
}

template <class R> R give(fg_expr e)
{
    if constexpr (std::is_same_v<R, expr>)
        return e;
    else
        return static_cast<R>(fg_value(e));
}

} // namespace detail

template <class A, class B,
          std::enable_if_t<detail::is_subscript<A> && detail::is_subscript<B>, int> = 0>
detail::after_comma operator,(const A &, const B &right)
{
    return detail::after_comma(expr(right));
}

/* expr.h and structure.h describe these. */
#define FG_FUNCTION(name, builder)                                                                 \
    template <class... T> detail::result<T...> name(T... x)                                        \
    {                                                                                              \
        return detail::give<detail::result<T...>>(fg_##builder(expr(x).raw...));                   \
    }
#define FG_SAME(name) FG_FUNCTION(name, name)
#define FG_LISTED(name, arity) FG_SAME(name)
/* clang-format off */
FG_FUNCTIONS_(FG_LISTED)
FG_FUNCTION(fabs, abs)

/* These need a trace, as index() does, and give NaN on plain numbers. */
FG_SAME(grad) FG_SAME(weighted)
FG_SAME(row_sum) FG_SAME(row_mean) FG_SAME(row_max) FG_SAME(row_min) FG_SAME(row_logsumexp)
FG_SAME(row_argmax) FG_SAME(row_argmin) FG_SAME(row_pick) FG_SAME(column) FG_SAME(row_length)
#undef FG_LISTED
#undef FG_SAME
#undef FG_FUNCTION

template <class... T> expr pack(T... components)
/* clang-format on */
{
    const fg_expr raw[] = {expr(components).raw...};
    expr packed = fg_pack(static_cast<int>(sizeof...(T)), raw);
    packed.raw.is_pack = true;
    return packed;
}

/** Component `k` of the last axis, whatever subscripts come before or after. */
inline expr at(expr e, int k)
{
    return fg_at(e.raw.table(), k);
}

inline expr take_linear(expr table, expr x)
{
    return fg_take_linear(detail::whole_table(table), x.raw);
}
inline expr take_bilinear(expr table, expr y, expr x)
{
    return fg_take_bilinear(detail::whole_table(table), y.raw, x.raw);
}

/* These win over std's templates, which would compare. */
inline expr min(expr a, expr b)
{
    return fg_min(a.raw, b.raw);
}
inline expr max(expr a, expr b)
{
    return fg_max(a.raw, b.raw);
}
inline expr clamp(expr x, expr low, expr high)
{
    return fg_clamp(x.raw, low.raw, high.raw);
}

/* As in <cmath>, these pass over a NaN. */
inline expr fmin(expr a, expr b)
{
    return where(a != a, b, where(b != b, a, min(a, b))); /* NOLINT(misc-redundant-expression) */
}
inline expr fmax(expr a, expr b)
{
    return -fmin(-a, -b);
}

/* Loops, which loops.h describes. A body is a function of the index, the state, or both.
 *
 * A state is an expr, or a std::array or std::vector of them. One of plain numbers gives a plain
 * loop, even inside a trace, and so does a reduction whose count and terms are plain. */

inline expr length(expr x, int axis = -1)
{
    const bool skips_first_axis = x.raw.pending && axis >= 0 && axis < FG_MAX_RANK;
    return fg_length(x.raw.base, axis + skips_first_axis);
}
inline expr element(expr x, expr k)
{
    return fg_element(x.raw.table(), k.raw);
}

/* For a container of plain numbers. An element out of range is NaN. */
template <class C> auto length(const C &x) -> decltype(static_cast<double>(std::size(x)))
{
    return static_cast<double>(std::size(x));
}
template <class C> auto element(const C &x, double k) -> decltype(static_cast<double>(std::size(x)))
{
    return k > -1 && k < length(x) ? static_cast<double>(x[static_cast<size_t>(k)]) : std::nan("");
}

template <class T> detail::result<T> variable(T x)
{
    if constexpr (std::is_same_v<T, expr>)
        return fg_variable(x.raw);
    else
        return static_cast<detail::result<T>>(x);
}

namespace detail
{

template <class S> constexpr bool is_lone = std::is_arithmetic_v<S> || std::is_same_v<S, expr>;

template <class S> auto *values_of(S &state)
{
    if constexpr (is_lone<std::remove_const_t<S>>)
        return &state;
    else
        return std::data(state);
}

template <class S> size_t size_of(const S &state)
{
    if constexpr (is_lone<S>)
        return 1;
    else
        return std::size(state);
}

template <class S>
constexpr bool is_plain = !std::is_same_v<decltype(values_of(std::declval<S &>())), expr *>;

template <class S, class R> void advance(S &state, R &&next)
{
    static_assert(std::is_convertible_v<R, S>,
                  "a loop's body must give its state's type: to trace, start it as an fg::expr");
    const size_t before = size_of(state);
    state = std::forward<R>(next);
    if (size_of(state) != before)
        check(fg_fail(FG_ERR_ARGUMENT, "a loop's state has %zu values, but its body gives %zu",
                      before, size_of(state)));
}

template <class N> expr operand(N count)
{
    if constexpr (std::is_arithmetic_v<N>)
        return static_cast<double>(count);
    else
        return count;
}

template <class N> int64_t plain_count(N count)
{
    static_assert(std::is_arithmetic_v<N>,
                  "a traced count needs a state that starts as an fg::expr");
    const auto steps = static_cast<double>(count);
    if (!(steps <= static_cast<double>(FG_MAX_LOOP_STEPS)))
        check(fg_fail(FG_ERR_ARGUMENT, "a loop's count is NaN, or past the limit of 2^40 steps"));
    return steps > 0 ? static_cast<int64_t>(steps) : 0;
}

/* `step` replaces the state, or gives false to end a while loop. After an exception the loop still
 * ends, unused, since the callback may catch it and go on. */
template <class S, class Begin, class Step> S iterate(S state, Begin begin, Step step)
{
    std::vector<fg_expr> raw(size_of(state));
    const auto store = [&] {
        for (size_t k = 0; k < raw.size(); k++)
            raw[k] = values_of(state)[k].raw;
    };
    const auto load = [&] {
        for (size_t k = 0; k < raw.size(); k++)
            values_of(state)[k] = raw[k];
    };
    store();
    fg_loop_run run = begin(static_cast<int>(raw.size()), raw.data());
    try {
        for (fg_expr index; fg_loop_next(&run, &index); store()) {
            load();
            if (!step(run, expr(index), state))
                break;
        }
    } catch (...) {
        fg_loop_next(&run, nullptr);
        throw;
    }
    load();
    return state;
}

template <class F> double reduce_plainly(fg_loop_reduction reduction, int64_t count, F &body)
{
    const double sign = reduction == FG_MIN_OVER || reduction == FG_ARGMIN_OVER ? -1 : 1;
    double best = -HUGE_VAL, position = -1;
    long double sum = 0;
    for (int64_t j = 0; j < count; j++) {
        const double term = sign * static_cast<double>(body(static_cast<double>(j)));
        sum += term;
        if (reduction == FG_LOGSUMEXP_OVER) {
            best = logaddexp(best, term);
        } else if (j == 0 || (!(term <= best) && !std::isnan(best))) {
            best = term;
            position = static_cast<double>(j);
        }
    }
    if (reduction == FG_ARGMIN_OVER || reduction == FG_ARGMAX_OVER)
        return position;
    return reduction == FG_SUM_OVER ? static_cast<double>(sum) : sign * best;
}

template <class F>
struct gives_number : std::is_arithmetic<std::decay_t<std::invoke_result_t<F &, double>>> {
};

template <class N, class F> auto reduce(fg_loop_reduction reduction, N count, F &body)
{
    if constexpr (std::conjunction_v<std::is_arithmetic<N>, gives_number<F>>) {
        return reduce_plainly(reduction, plain_count(count), body);
    } else {
        const auto begin = [&](int, fg_expr *term) {
            return fg_reduction_begin(reduction, operand(count).raw, term);
        };
        return iterate(expr(), begin, [&](fg_loop_run &, expr j, expr &term) {
            term = body(j);
            return true;
        });
    }
}

} // namespace detail

/** The state after `state = body(i, state)` for each i from 0 to `count` - 1. */
template <class N, class F, class S> S loop(N count, F &&body, S state)
{
    if constexpr (detail::is_plain<S>) {
        for (int64_t i = 0, steps = detail::plain_count(count); i < steps; i++)
            detail::advance(state, body(static_cast<double>(i), S(state)));
        return state;
    } else {
        const auto begin = [&](int n, fg_expr *raw) {
            return fg_loop_begin(detail::operand(count).raw, n, raw);
        };
        return detail::iterate(std::move(state), begin, [&](fg_loop_run &, expr i, S &own) {
            detail::advance(own, body(i, S(own)));
            return true;
        });
    }
}

/** The state after `state = body(state)` for as long as `condition(state)` holds. */
template <class C, class F, class S> S while_loop(C &&condition, F &&body, S state)
{
    if constexpr (detail::is_plain<S>) {
        for (int steps = 0; condition(std::as_const(state)); steps++) {
            if (steps == FG_DEFAULT_MAX_STEPS)
                check(fg_fail(FG_ERR_LIMIT, "a while loop did not end within %d steps", steps));
            detail::advance(state, body(S(state)));
        }
        return state;
    } else {
        const auto step = [&](fg_loop_run &run, expr, S &own) {
            if (!fg_while_holds(&run, expr(condition(std::as_const(own))).raw))
                return false;
            detail::advance(own, body(S(own)));
            return true;
        };
        return detail::iterate(std::move(state), fg_while_begin, step);
    }
}

/* Each reduces body(j) for j from 0 to `count` - 1, to an expr or a double. */
#define FG_REDUCTION(name, reduction)                                                              \
    template <class N, class F> auto name(N count, F &&body)                                       \
    {                                                                                              \
        return detail::reduce(reduction, count, body);                                             \
    }
FG_REDUCTION(sum_over, FG_SUM_OVER)
FG_REDUCTION(min_over, FG_MIN_OVER)
FG_REDUCTION(max_over, FG_MAX_OVER)
FG_REDUCTION(logsumexp_over, FG_LOGSUMEXP_OVER)
FG_REDUCTION(argmin_over, FG_ARGMIN_OVER)
FG_REDUCTION(argmax_over, FG_ARGMAX_OVER)
#undef FG_REDUCTION

/* Handles */

/** Owns any of the C API's handles, as in handle<fg_tape, fg_tape_free>(fg_tape_create, ...). */
template <class T, void (*Free)(T *)> class handle
{
  public:
    /** Calls a C constructor with the arguments after its first. */
    template <class... P, class... A>
    explicit handle(fg_status (*create)(T **, P...), A... arguments)
    {
        T *made = nullptr;
        check(create(&made, arguments...));
        owned.reset(made);
    }

    T *get() const
    {
        return owned.get();
    }

  private:
    struct deleter {
        void operator()(T *it) const
        {
            Free(it);
        }
    };
    std::unique_ptr<T, deleter> owned;
};

struct device : handle<fg_device, fg_device_close> {
    explicit device(const char *name = nullptr) : handle(fg_device_open, name)
    {
    }

    /** Gives back scratch and pooled memory. */
    void release_memory() const
    {
        check(fg_device_release_memory(get()));
    }

    /** Sets how many steps a while_loop() may take. */
    void set_max_steps(int64_t steps) const
    {
        check(fg_device_set_max_steps(get(), steps));
    }
};

template <class T> constexpr fg_dtype dtype_of()
{
    constexpr bool is[] = {std::is_same_v<T, float>,   std::is_same_v<T, double>,
                           std::is_same_v<T, int32_t>, std::is_same_v<T, int64_t>,
                           std::is_same_v<T, uint8_t>, std::is_same_v<T, int16_t>,
                           std::is_same_v<T, uint16_t>};
    static_assert(is[0] || is[1] || is[2] || is[3] || is[4] || is[5] || is[6],
                  "fusegrad has no such type");
    return is[0]   ? FG_F32
           : is[1] ? FG_F64
           : is[2] ? FG_I32
           : is[3] ? FG_I64
           : is[4] ? FG_U8
           : is[5] ? FG_I16
                   : FG_U16;
}

struct tensor : handle<fg_tensor, fg_tensor_free> {
    using handle::handle;

    /** Zeros. An empty shape is a scalar. */
    tensor(const device &on, fg_dtype dtype, const std::vector<int64_t> &shape = {})
        : handle(fg_tensor_create, on.get(), dtype, static_cast<int>(shape.size()), shape.data(),
                 nullptr)
    {
    }

    template <class T>
    tensor(const device &on, const std::vector<T> &values, const std::vector<int64_t> &shape)
        : tensor(on, dtype_of<T>(), shape)
    {
        write(values);
    }

    template <class T>
    tensor(const device &on, const std::vector<T> &values)
        : tensor(on, values, {static_cast<int64_t>(values.size())})
    {
    }

    /** A number that is passed by value. */
    explicit tensor(double number) : handle(fg_tensor_number, number)
    {
    }

    /** An integer that is passed by value. It stays exact, if int64_t can hold it. */
    template <class T, std::enable_if_t<std::is_integral_v<T>, int> = 0>
    explicit tensor(T integer)
        : tensor(integer <= 0 || static_cast<uint64_t>(integer) <= INT64_MAX
                     ? tensor(fg_tensor_integer, static_cast<int64_t>(integer))
                     : tensor(static_cast<double>(integer)))
    {
    }

    template <class T> void write(const std::vector<T> &values)
    {
        require<T>();
        check(fg_tensor_write(get(), values.data(), values.size() * sizeof(T)));
    }

    template <class T> std::vector<T> read() const
    {
        std::vector<T> values(static_cast<size_t>(fg_tensor_size(get())));
        require<T>();
        check(fg_tensor_read(get(), values.data(), values.size() * sizeof(T)));
        return values;
    }

    /** The value of a tensor that has one element. */
    double item() const
    {
        double value = 0;
        check(fg_tensor_item(get(), &value));
        return value;
    }

  private:
    template <class T> void require() const
    {
        if (fg_tensor_dtype(get()) != dtype_of<T>())
            check(fg_fail(FG_ERR_ARGUMENT, "the tensor is %s, and not %s",
                          fg_dtype_name(fg_tensor_dtype(get())), fg_dtype_name(dtype_of<T>())));
    }
};

/** An entry in a call's list: a tensor, or nullptr for none. */
struct tensor_ref {
    fg_tensor *raw;
    tensor_ref(const tensor &t) : raw(t.get())
    {
    }
    tensor_ref(fg_tensor *t) : raw(t)
    {
    }
    tensor_ref(std::nullptr_t) : raw(nullptr)
    {
    }
};

struct function : handle<fg_function, fg_function_free> {
    using handle::handle;
    using list = std::vector<tensor_ref>;

    /** As fg_value_and_grad(). `grads` may stop short of the last inputs. */
    void value_and_grad(fg_reduction reduction, const list &inputs, tensor_ref loss,
                        const list &grads, const fg_options *options = nullptr) const
    {
        if (grads.size() > inputs.size())
            check(fg_fail(FG_ERR_ARGUMENT, "there are more gradients than inputs"));
        check_ranks(inputs);
        check(fg_value_and_grad(get(), reduction, static_cast<int>(inputs.size()),
                                raw(inputs).data(), loss.raw, raw(grads, inputs.size()).data(),
                                options));
    }

    void map(const list &inputs, const list &outputs, const fg_options *options = nullptr) const
    {
        check_ranks(inputs);
        check(fg_map(get(), static_cast<int>(inputs.size()), raw(inputs).data(),
                     static_cast<int>(outputs.size()), raw(outputs).data(), options));
    }

  private:
    template <size_t N, class F> friend function trace(F &&callback);
    std::vector<int> rank_limits;

    void check_ranks(const list &inputs) const
    {
        for (size_t i = 0; i < inputs.size() && i < rank_limits.size(); i++) {
            const int rank = fg_tensor_rank(inputs[i].raw);
            if (rank_limits[i] && rank > rank_limits[i])
                check(fg_fail(FG_ERR_SHAPE,
                              "inputs[%zu] has %d axes, so a constant as the last of %d subscripts "
                              "is ambiguous: write fg::at(table[i], k) for component k of the last "
                              "axis, or table[i][fg::expr(k)] for a row",
                              i, rank, rank_limits[i]));
        }
    }

    static std::vector<fg_tensor *> raw(const list &refs, size_t padded = 0)
    {
        std::vector<fg_tensor *> tensors(padded > refs.size() ? padded : refs.size());
        for (size_t i = 0; i < refs.size(); i++)
            tensors[i] = refs[i].raw;
        return tensors;
    }
};

/** Traces `callback`, which takes N expressions and gives one. What it throws reaches the caller.
 */
template <size_t N, class F> function trace(F &&callback)
{
    struct context {
        F &callback;
        std::exception_ptr thrown;
        std::vector<int> rank_limits;
    } own{callback, nullptr, std::vector<int>(N)};
    fg_callback *run = [](const fg_expr *raw, void *user) noexcept -> fg_expr {
        context &c = *static_cast<context *>(user);
        std::array<expr, N> inputs;
        size_t position = 0;
        for (expr &input : inputs)
            input = detail::lazy_expr{*raw++, position++};
        std::vector<int> *const outer_limits = std::exchange(detail::rank_limits, &c.rank_limits);
        fg_expr result = fg_const(0);
        try {
            result = expr(std::apply(c.callback, inputs)).raw;
        } catch (...) {
            c.thrown = std::current_exception();
        }
        detail::rank_limits = outer_limits;
        return result;
    };
    try {
        function traced(fg_trace, run, static_cast<int>(N), static_cast<void *>(&own));
        traced.rank_limits = std::move(own.rank_limits);
        if (!own.thrown)
            return traced;
    } catch (const error &) {
        if (!own.thrown)
            throw;
    }
    std::rethrow_exception(own.thrown);
}

} // namespace fg

#endif

/* The primitives, for one item. NVRTC has no headers, and is run with --fmad=false. */
#ifndef FG_JIT_CUDA_SCALAR_CUH
#define FG_JIT_CUDA_SCALAR_CUH

#define INLINE static __device__ __forceinline__

/* A huge program would take minutes to compile with a copy of these at every use. */
#if FG_IS_HUGE
#define HEAVY static __device__ __noinline__
#else
#define HEAVY INLINE
#endif

typedef long long i64;
typedef unsigned long long u64;
typedef unsigned long long integer; /* two's complement, unsigned so that it wraps */
typedef bool mask;

#if FG_BITS == 32
typedef float real;
#define FG_INF __int_as_float(0x7f800000)
#define FG_NAN __int_as_float(0x7fc00000)
#define MATH(name) name##f
#else
typedef double real;
#define FG_INF __longlong_as_double(0x7ff0000000000000)
#define FG_NAN __longlong_as_double(0x7ff8000000000000)
#define MATH(name) name
#endif

/* clang-format off */
#define splat(x) ((real)(x))

/* NVRTC's front end takes time quadratic in the number of calls that share a signature. Every
 * lambda has a signature of its own, so each part hides the primitives behind its own lambdas. */
#define OWN(f) const auto f = [](auto... x) { return ::f(x...); };
#define OWN_PRIMITIVES \
    OWN(fg_lt) OWN(fg_le) OWN(fg_eq) OWN(fg_and) OWN(fg_or) OWN(fg_not) OWN(fg_where) OWN(fg_abs) \
    OWN(fg_copysign) OWN(fg_floor) OWN(fg_fma) OWN(fg_sqrt)

INLINE mask fg_lt(real a, real b) { return a < b; }
INLINE mask fg_le(real a, real b) { return a <= b; }
INLINE mask fg_eq(real a, real b) { return a == b; }
INLINE mask fg_and(mask a, mask b) { return a && b; }
INLINE mask fg_or(mask a, mask b) { return a || b; }
INLINE mask fg_not(mask a) { return !a; }
INLINE real fg_where(mask m, real a, real b) { return m ? a : b; }

INLINE real fg_abs(real x) { return MATH(fabs)(x); }
INLINE real fg_copysign(real a, real b) { return MATH(copysign)(a, b); }
INLINE real fg_floor(real x) { return MATH(floor)(x); }
INLINE real fg_fma(real a, real b, real c) { return MATH(fma)(a, b, c); }
INLINE real fg_sqrt(real x) { return MATH(sqrt)(x); }

/* The emitter lists the heavy ops, such as exp, that are NVIDIA's functions of the same names. */
#define LIBM_1(name) HEAVY real fg_##name(real x) { return MATH(name)(x); }
#define LIBM_2(name) HEAVY real fg_##name(real x, real y) { return MATH(name)(x, y); }
FG_LIBM_FUNCTIONS

#if FG_BITS == 32 /* Here erfc is generated, from these. */
typedef unsigned word;
#define word_splat(bits) ((word)(bits))
INLINE word as_word(real x) { return __float_as_int(x); }
INLINE real as_real(word a) { return __int_as_float(a); }
INLINE real rough_inverse(real x) { real y; asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x)); return y; }
#endif

/* fmax() and fmin() would hide a NaN. */
INLINE real merge_sum(real a, real b) { return a + b; }
#if FG_BITS == 32 && __CUDA_ARCH__ >= 800
INLINE real merge_max(real a, real b) { asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b)); return a; }
INLINE real merge_min(real a, real b) { asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b)); return a; }
#else
INLINE real merge_max(real a, real b) { return b > a || b != b ? b : a; }
INLINE real merge_min(real a, real b) { return b < a || b != b ? b : a; }
#endif

#define int_splat(x) ((integer)(x))
INLINE integer int_add(integer a, integer b) { return a + b; }
INLINE integer int_sub(integer a, integer b) { return a - b; }
INLINE integer int_mul(integer a, integer b) { return a * b; }
INLINE integer int_neg(integer a) { return -a; }
INLINE integer int_quotient(integer a, integer b) { return (i64)a / (i64)b; }
INLINE integer int_bit_and(integer a, integer b) { return a & b; }
INLINE integer int_bit_or(integer a, integer b) { return a | b; }
INLINE integer int_bit_xor(integer a, integer b) { return a ^ b; }
INLINE integer int_shift_right(integer a, integer n) { return a >> n; }
INLINE mask int_lt(integer a, integer b) { return (i64)a < (i64)b; }
INLINE mask int_le(integer a, integer b) { return (i64)a <= (i64)b; }
INLINE mask int_within(integer a, integer limit) { return a < limit; }
INLINE mask int_eq(integer a, integer b) { return a == b; }
INLINE integer int_where(mask m, integer a, integer b) { return m ? a : b; }
INLINE real fg_to_real(integer a) { return (real)(i64)a; }
INLINE real int_small_to_real(integer a) { return (real)(int)a; }

INLINE real take_f32(const float *table, integer offset) { return table[(i64)offset]; }
INLINE real take_f64(const double *table, integer offset) { return table[(i64)offset]; }
INLINE integer take_i32(const int *table, integer offset) { return table[(i64)offset]; }
INLINE integer take_i64(const i64 *table, integer offset) { return table[(i64)offset]; }

/* The hardware's conversion saturates, but turns NaN into the least integer. */
INLINE integer truncated(real x) { return __double2ll_rz(x); }
INLINE integer fg_small_int(real x) { return (int)x; }

typedef double double_real;
#define double_splat(x) ((double)(x))
INLINE double double_add(double a, double b) { return a + b; }
INLINE double double_sub(double a, double b) { return a - b; }
INLINE double double_mul(double a, double b) { return a * b; }
INLINE double double_div(double a, double b) { return a / b; }
INLINE double double_neg(double a) { return -a; }
INLINE double double_abs(double a) { return fabs(a); }
INLINE double double_copysign(double a, double b) { return copysign(a, b); }
INLINE double double_floor(double a) { return floor(a); }
INLINE double double_sqrt(double a) { return sqrt(a); }
HEAVY double double_pow(double a, double b) { return pow(a, b); }
INLINE mask double_lt(double a, double b) { return a < b; }
INLINE mask double_le(double a, double b) { return a <= b; }
INLINE mask double_eq(double a, double b) { return a == b; }
INLINE double double_where(mask m, double a, double b) { return m ? a : b; }
INLINE double fg_to_double(integer a) { return (double)(i64)a; }
INLINE real fg_round(double a) { return (real)a; }
INLINE integer double_truncated(double a) { return __double2ll_rz(a); }
/* clang-format on */

#endif

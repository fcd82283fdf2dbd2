/* Loads and stores, bit for bit. What is expected comes from the formats' definitions alone. */
#include "tests/storage/variants.h"

#include <float.h>
#include <string.h>

enum { PATTERNS = 1 << 16, SIGN = 0x8000, TAIL = 3 /* so that a last vector is partial */ };

static const fg_dtype narrow_types[] = {FG_F16, FG_BF16, FG_I16, FG_U16, FG_BOOL, FG_U8};
static const fg_dtype wide_types[] = {FG_F32, FG_F64};
enum { N_TYPES = COUNT(narrow_types) };

static int fraction_bits(fg_dtype half)
{
    return half == FG_F16 ? 10 : 7;
}

static unsigned infinity_of(fg_dtype half)
{
    return half == FG_F16 ? 0x7c00 : 0x7f80;
}

/* As if the exponents went on past the largest. */
static double unbounded(fg_dtype half, unsigned magnitude)
{
    const int bits = fraction_bits(half), exponent = (int)(magnitude >> bits);
    const double fraction = ldexp(magnitude & ((1U << bits) - 1), -bits);
    const int bias = half == FG_F16 ? 15 : 127;
    return exponent ? ldexp(1 + fraction, exponent - bias) : ldexp(fraction, 1 - bias);
}

static double meaning(fg_dtype dtype, unsigned bits)
{
    const unsigned magnitude = bits & ~(unsigned)SIGN;
    if (dtype == FG_BOOL || dtype == FG_U8)
        return dtype == FG_BOOL ? (uint8_t)bits != 0 : (uint8_t)bits;
    if (dtype == FG_I16 || dtype == FG_U16)
        return dtype == FG_I16 ? (int16_t)bits : (int)bits;
    if (magnitude > infinity_of(dtype))
        return NAN;
    return (bits & SIGN ? -1 : 1) *
           (magnitude == infinity_of(dtype) ? INFINITY : unbounded(dtype, magnitude));
}

static void require_same(double got, double want, fg_dtype dtype, int64_t element)
{
    if (isnan(want) ? !isnan(got) : got != want || !signbit(got) != !signbit(want))
        ck_abort_msg("element %lld for %s is %a, not %a", (long long)element, fg_dtype_name(dtype),
                     got, want);
}

static void *room_for(const fg_tensor *t)
{
    return zeros((int64_t)(fg_tensor_bytes(t) / sizeof(double)) + 1);
}

static void *bytes_of(const fg_tensor *t)
{
    void *bytes = room_for(t);
    ASSERT_OK(fg_tensor_read(t, bytes, fg_tensor_bytes(t)));
    return bytes;
}

/* Element i has the low bits of i. */
static void *patterns_for(const fg_tensor *t)
{
    void *bytes = room_for(t);
    const bool has_bytes = fg_dtype_bytes(fg_tensor_dtype(t)) == 1;
    for (int64_t i = 0; i < fg_tensor_size(t); i++) {
        if (has_bytes)
            ((uint8_t *)bytes)[i] = (uint8_t)i;
        else
            ((uint16_t *)bytes)[i] = (uint16_t)i;
    }
    return bytes;
}

static fg_tensor *every_pattern(fg_dtype dtype, int64_t count)
{
    fg_tensor *t = tensor_of(dtype, SHAPE(count), NULL);
    ASSERT_OK(fg_tensor_write(t, patterns_for(t), fg_tensor_bytes(t)));
    return t;
}

START_TEST(every_bit_pattern_loads_exactly)
{
    if (!use_variant(_i))
        return;
    for (int w = 0; w < COUNT(wide_types); w++) {
        fg_tensor *in[N_TYPES], *out[N_TYPES];
        for (int t = 0; t < N_TYPES; t++) {
            in[t] = every_pattern(narrow_types[t], PATTERNS + TAIL);
            out[t] = blank(wide_types[w], SHAPE(PATTERNS + TAIL));
        }
        ASSERT_OK(fg_map(copies(N_TYPES), N_TYPES, in, N_TYPES, out, NULL));
        for (int t = 0; t < N_TYPES; t++) {
            const double *got = values_of(out[t]);
            for (unsigned i = 0; i < PATTERNS + TAIL; i++)
                require_same(got[i], meaning(narrow_types[t], i % PATTERNS), narrow_types[t], i);
        }
    }
}
END_TEST

/* Rounding to f16 and bf16 */

enum { CASES_PER_GAP = 4, N_ROUNDINGS = CASES_PER_GAP * PATTERNS / 2 + 16 + TAIL };

typedef struct roundings {
    double *from, *to;
    int count;
} roundings;

static void add_rounding(roundings *r, double sign, double from, double to)
{
    r->from[r->count] = sign * from;
    r->to[r->count++] = sign * to;
}

static double neighbour(fg_dtype wide, double x, double toward)
{
    return wide == FG_F32 ? nextafterf((float)x, (float)toward) : nextafter(x, toward);
}

/* Each number of the type, the tie above it, and the nearest numbers on both sides of that tie.
 * In f64, a detour through f32 would take those two for the tie. */
static roundings roundings_of(fg_dtype half, fg_dtype wide)
{
    roundings r = {zeros(N_ROUNDINGS), zeros(N_ROUNDINGS)};
    for (unsigned bits = 0; bits < infinity_of(half); bits++) {
        const double low = meaning(half, bits), high = meaning(half, bits + 1);
        const double tie = (low + unbounded(half, bits + 1)) / 2, sign = bits % 3 ? 1 : -1;
        add_rounding(&r, sign, low, low);
        add_rounding(&r, sign, neighbour(wide, tie, 0), low);
        add_rounding(&r, sign, tie, bits % 2 ? high : low);
        add_rounding(&r, sign, neighbour(wide, tie, INFINITY), high);
    }
    /* Cutting bits off the first NaN leaves an infinity, and rounding the second up overflows. */
    const double nans[] = {wide == FG_F32 ? NAN : __builtin_nans("1"),
                           __builtin_nan("0xfffffffffffff")};
    for (int sign = -1; sign <= 1; sign += 2) {
        add_rounding(&r, sign, neighbour(wide, 0, 1), 0);
        add_rounding(&r, sign, wide == FG_F32 ? FLT_MAX : DBL_MAX, INFINITY);
        add_rounding(&r, sign, INFINITY, INFINITY);
        for (int k = 0; k < COUNT(nans); k++) {
            add_rounding(&r, sign, NAN, NAN);
            r.from[r.count - 1] = copysign(nans[k], sign);
        }
    }
    return r;
}

static void require_roundings(const roundings *r, fg_dtype half, const uint16_t *got)
{
    for (int i = 0; i < N_ROUNDINGS; i++)
        require_same(meaning(half, got[i]), r->to[i], half, i);
}

START_TEST(halves_round_once_to_nearest_even)
{
    if (!use_variant(_i))
        return;
    for (int w = 0; w < COUNT(wide_types); w++) {
        roundings r[2];
        fg_tensor *in[2], *out[2];
        for (int t = 0; t < 2; t++) {
            r[t] = roundings_of(narrow_types[t], wide_types[w]);
            in[t] = tensor_of(wide_types[w], SHAPE(N_ROUNDINGS), r[t].from);
            out[t] = blank(narrow_types[t], SHAPE(N_ROUNDINGS));
        }
        ASSERT_OK(fg_map(copies(2), 2, in, 2, out, NULL));
        for (int t = 0; t < 2; t++)
            require_roundings(&r[t], narrow_types[t], bytes_of(out[t]));
    }
}
END_TEST

START_TEST(host_arrays_convert_as_tensors_do)
{
    const fg_dtype half = narrow_types[_i];
    use_device(ON_INTERP, 1);
    uint16_t *bits = (uint16_t *)zeros(N_ROUNDINGS);
    for (int w = 0; w < COUNT(wide_types); w++) {
        const roundings r = roundings_of(half, wide_types[w]);
        const void *from = bytes_of(tensor_of(wide_types[w], SHAPE(N_ROUNDINGS), r.from));
        ASSERT_OK(fg_convert(N_ROUNDINGS, bits, half, from, wide_types[w]));
        require_roundings(&r, half, bits);
    }
    float *wide = (float *)zeros(PATTERNS);
    ASSERT_OK(fg_convert(PATTERNS, wide, FG_F32, bytes_of(every_pattern(half, PATTERNS)), half));
    for (unsigned i = 0; i < PATTERNS; i++)
        require_same(wide[i], meaning(half, i), half, i);

    ASSERT_OK(fg_convert(0, NULL, half, NULL, FG_F32));
    ASSERT_FAILS(fg_convert(1, bits, FG_U8, wide, FG_F32), FG_ERR_ARGUMENT, "to must be f16");
    ASSERT_FAILS(fg_convert(1, bits, half, NULL, FG_F32), FG_ERR_ARGUMENT, "from is NULL");
    ASSERT_FAILS(fg_convert(1, wide, half, bits + 1, FG_F32), FG_ERR_ARGUMENT, "aligned for f32");
    ASSERT_FAILS(fg_convert(4, wide + 3, half, wide, FG_F32), FG_ERR_OVERLAP, "overlaps");
    ASSERT_FAILS(fg_convert(SIZE_MAX, bits, half, wide, FG_F32), FG_ERR_LIMIT, "overflow");
}
END_TEST

/* Small integers */

START_TEST(small_integers_truncate_and_saturate)
{
    static const double x[] = {NAN,     -INFINITY, -3e9,    -32768.5, -32767.5, -1.75,    -0.5,
                               -0.0,    1e-40,     0.75,    1,        254.75,   255.5,    256,
                               32767.5, 32768,     65535.5, 65536,    3e9,      INFINITY, 7};
    if (!use_variant(_i))
        return;
    for (int w = 0; w < COUNT(wide_types); w++) {
        fg_tensor *in = tensor_of(wide_types[w], SHAPE(COUNT(x)), x), *out[4];
        for (int t = 0; t < COUNT(out); t++)
            out[t] = blank(narrow_types[2 + t], SHAPE(COUNT(x)));
        ASSERT_OK(fg_map(copies(4), 4, LIST(in, in, in, in), 4, out, NULL));
        ASSERT_HOLDS(out[0], 0, -32768, -32768, -32768, -32767, -1, 0, 0, 0, 0, 1, 254, 255, 256,
                     32767, 32767, 32767, 32767, 32767, 32767, 7);
        ASSERT_HOLDS(out[1], 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 254, 255, 256, 32767, 32768, 65535,
                     65535, 65535, 65535, 7);
        ASSERT_HOLDS(out[3], 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 254, 255, 255, 255, 255, 255, 255,
                     255, 255, 7);
        ck_assert_mem_eq(bytes_of(out[2]), "\1\1\1\1\1\1\1\0\1\1\1\1\1\1\1\1\1\1\1\1\1", COUNT(x));
    }
}
END_TEST

/* Memory */

START_TEST(views_are_read_and_written_bit_for_bit)
{
    use_device(_i, 1);
    for (int t = 0; t < N_TYPES; t++) {
        fg_tensor *base = tensor_of(narrow_types[t], SHAPE(PATTERNS, 2), NULL);
        fg_tensor *odd = view_of(base, 1, SHAPE(PATTERNS), (int64_t[]){2});
        const void *patterns = patterns_for(odd);
        ASSERT_OK(fg_tensor_write(odd, patterns, fg_tensor_bytes(odd)));
        ck_assert(memcmp(bytes_of(odd), patterns, fg_tensor_bytes(odd)) == 0);

        const double *all = values_of(base);
        for (int64_t i = 0; i < PATTERNS; i++) {
            require_same(all[2 * i], 0, narrow_types[t], i);
            require_same(all[2 * i + 1], meaning(narrow_types[t], (unsigned)i), narrow_types[t], i);
        }
    }
}
END_TEST

START_TEST(large_outputs_go_past_the_cache)
{
    enum { STREAMED = (2 << 20) + TAIL };
    if (!choose_instruction_set(_i))
        return;
    use_device(ON_CPU, 1);
    for (int w = 0; w < COUNT(wide_types); w++) {
        fg_tensor *in[N_TYPES + 1] = {[N_TYPES] = tensor_of(wide_types[w], SCALAR, NULL)};
        fg_tensor *out[N_TYPES + 1] = {0};
        for (int t = 0; t < N_TYPES; t++) {
            in[t] = every_pattern(narrow_types[t], STREAMED);
            out[t] = tensor_of(narrow_types[t], SHAPE(STREAMED), NULL);
        }
        ASSERT_OK(fg_map(copies(N_TYPES + 1), N_TYPES + 1, in, N_TYPES + 1, out, NULL));
        for (int t = 0; t < N_TYPES; t++) {
            const fg_dtype dtype = narrow_types[t];
            const void *got = fg_tensor_data(out[t]);
            for (unsigned i = 0; i < STREAMED; i += i < PATTERNS ? 1 : 7) {
                const unsigned bits = fg_dtype_bytes(dtype) == 1 ? ((const uint8_t *)got)[i]
                                                                 : ((const uint16_t *)got)[i];
                require_same(meaning(dtype, bits), meaning(dtype, i % PATTERNS), dtype, i);
            }
        }
    }
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, NULL, clear_rig);
    add_variant_test(tests, every_bit_pattern_loads_exactly);
    add_variant_test(tests, halves_round_once_to_nearest_even);
    tcase_add_loop_test(tests, host_arrays_convert_as_tensors_do, 0, 2);
    add_variant_test(tests, small_integers_truncate_and_saturate);
    add_device_test(tests, views_are_read_and_written_bit_for_bit);
    tcase_add_loop_test(tests, large_outputs_go_past_the_cache, 0, N_INSTRUCTION_SETS);
}

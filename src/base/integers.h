/* Integer helpers. Those behind ops fold constants and serve the interpreter. Kernels have the same
 * from jit/lower/functions/integers.c and random.c. */
#ifndef FG_BASE_INTEGERS_H
#define FG_BASE_INTEGERS_H

#include <math.h>
#include <stddef.h>
#include <stdint.h>

static inline int64_t fg_saturate(double x)
{
    if (fabs(x) < 0x1p63)
        return (int64_t)x;
    return isnan(x) ? 0 : x > 0 ? INT64_MAX : INT64_MIN;
}

static inline int64_t fg_floor_divide(int64_t a, int64_t b)
{
    if (b == 0 || b == -1) /* INT64_MIN / -1 would trap */
        return (int64_t)((uint64_t)a * (uint64_t)b);
    return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

static inline int64_t fg_floor_remainder(int64_t a, int64_t b)
{
    return b == 0 ? 0 : (int64_t)((uint64_t)a - (uint64_t)fg_floor_divide(a, b) * (uint64_t)b);
}

#define FG_GOLDEN UINT64_C(0x9e3779b97f4a7c15)
#define FG_FIRST_MIXER UINT64_C(0xbf58476d1ce4e5b9)
#define FG_SECOND_MIXER UINT64_C(0x94d049bb133111eb)

/* SplitMix64's output function. */
static inline uint64_t fg_mix(uint64_t z)
{
    z = (z ^ z >> 30) * FG_FIRST_MIXER;
    z = (z ^ z >> 27) * FG_SECOND_MIXER;
    return z ^ z >> 31;
}

/* Advances a SplitMix64 generator, and gives its next output. */
static inline uint64_t fg_next_random(uint64_t *state)
{
    return fg_mix(*state += FG_GOLDEN);
}

/* Gives a seed for fg_uniform() that a double holds exactly. */
static inline double fg_next_seed(uint64_t *state)
{
    return (double)(fg_next_random(state) >> 11);
}

/* Keeps 24 bits, so that f32 and f64 calls draw the same numbers. */
static inline double fg_random(int64_t seed, int64_t index)
{
    const uint64_t bits = fg_mix(fg_mix((uint64_t)seed + FG_GOLDEN) + (uint64_t)index * FG_GOLDEN);
    return (double)(bits >> 40) * 0x1p-24;
}

/* Box and Muller's transform. Its two fractions lie on a lattice of 2^63 points, which costs one
 * product in place of a second hash. Each is signed, so that it keeps its digits near 1 too. */
static inline double fg_random_normal(int64_t seed, int64_t index)
{
    const uint64_t start = fg_mix((uint64_t)seed - FG_GOLDEN);
    const uint64_t bits = fg_mix(start + (uint64_t)index * FG_GOLDEN) | 1;
    const double u = (double)(int64_t)bits * 0x1p-64;
    const double turn = (double)(int64_t)(bits * FG_GOLDEN) * 0x1p-64;
    return sqrt(-2 * (u < 0 ? log1p(u) : log(u))) * sin(M_PI * turn);
}

static inline int64_t fg_least(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t fg_greatest(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static inline int64_t fg_divide_up(int64_t a, int64_t b)
{
    return a <= b ? a > 0 : (a - 1) / b + 1;
}

static inline int64_t fg_round_up(int64_t count, int64_t unit)
{
    return fg_divide_up(count, unit) * unit;
}

/* Adds a part to the end of a block of memory, on a cache line of its own. Gives its offset. */
static inline size_t fg_reserve(size_t *block_bytes, size_t part_bytes)
{
    const size_t offset = *block_bytes;
    *block_bytes += (part_bytes + 63) & ~(size_t)63;
    return offset;
}

#endif

/* Matrix products in long double, with what rounding may add to each element. */
#ifndef FG_TESTS_KERNELS_PRODUCTS_H
#define FG_TESTS_KERNELS_PRODUCTS_H

#include "tests/kernels/arrays.h"

enum { A, B, PRODUCT, N_SIDES };

typedef struct sums {
    double *values, *errors;
} sums;

shape product_shape(shape a, shape b);

/* The product, or the gradient of a factor, from the values of the other two sides. */
sums contract(int target, shape a, shape b, const double *const values[N_SIDES], fg_dtype summed_in,
              bool tf32);

/* A gradient is stored as its factor is, and a cotangent as the product. */
typedef struct storage {
    fg_dtype dtypes[N_SIDES];
    unsigned layouts[N_SIDES];
    bool tf32;
} storage;

/* clang-format off */
#define ALL(dtype) {dtype, dtype, dtype}
/* clang-format on */

enum { FLIPPED = PADDED | TRANSPOSED };

fg_dtype widest_of(const storage *s);
void describe_product(const storage *s, shape a, shape b);

/* These run the library on random operands, and compare. */
void check_product(const storage *s, shape a, shape b);
void check_gradients(const storage *s, shape a, shape b);

/* The sizes M, N and K of products that take the same kind of kernel. A list ends with zeros. */
typedef struct sizes {
    int64_t m, n, k;
} sizes;

extern const sizes one_row[], few_rows[], small_sizes[], medium_sizes[], large_sizes[];

typedef struct trial {
    const sizes *sizes;
    storage storage;
} trial;

void check_products(const trial *t);

#endif

/* The function behind fg_jacobian(). */
#ifndef FG_JIT_AUTODIFF_DERIVATIVES_H
#define FG_JIT_AUTODIFF_DERIVATIVES_H

#include "jit/front/function.h"

/* Refuses a position that is none of the function's inputs. A NULL list stands for all of them. */
fg_status fg_check_wrt(const fg_function *f, int n_wrt, const int *wrt);

/* Gives a function of the same inputs with two packed outputs: the values of `f`, and their
 * Jacobian row by row. Input `wrt[k]` has `widths[k]` columns, and no input is listed twice.
 * The result is derived once, and lasts as long as `f`. */
fg_status fg_function_jacobian(const fg_function **out, const fg_function *f, int n_wrt,
                               const int *wrt, const int *widths);

#endif

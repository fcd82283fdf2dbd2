/* The library's own traced functions. Each is a static variable, traced at its first use. */
#ifndef FG_RUNTIME_CALL_FORMULA_H
#define FG_RUNTIME_CALL_FORMULA_H

#include "src/tensor/tensor.h"

typedef struct fg_formula {
    int n_inputs, n_outputs;
    fg_callback *one;       /* A formula of one output has this. */
    fg_callback_many *many; /* A formula of several has this instead. */
    void *user;
    _Atomic(fg_function *) traced;
} fg_formula;

/* The function lasts as long as the process. */
fg_status fg_formula_trace(const fg_function **out, fg_formula *formula);

/* Does as fg_map(), and traces the formula first if need be. */
fg_status fg_formula_map(fg_formula *formula, fg_tensor *const *inputs, fg_tensor *const *outputs,
                         const fg_options *options);

extern fg_formula fg_sum_formula, fg_product_formula;

/* Defines a callback whose `result` is an expression in its inputs, `in`. */
#define FG_CALLBACK(name, result)                                                                  \
    static fg_expr name(const fg_expr *in, void *user)                                             \
    {                                                                                              \
        (void)user;                                                                                \
        return result;                                                                             \
    }

#define FG_TENSORS(...) ((fg_tensor *[]){__VA_ARGS__})

#endif

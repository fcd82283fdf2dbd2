#include "src/runtime/call/formula.h"

#include "src/base/base.h"

FG_CALLBACK(sum, fg_add(in[0], in[1]))
FG_CALLBACK(product, fg_mul(in[0], in[1]))

fg_formula fg_sum_formula = {2, 1, sum}, fg_product_formula = {2, 1, product};

fg_status fg_formula_trace(const fg_function **out, fg_formula *formula)
{
    if (!formula->traced) {
        fg_function *f, *none = NULL;
        FG_TRY(formula->one ? fg_trace(&f, formula->one, formula->n_inputs, formula->user)
                            : fg_trace_many(&f, formula->many, formula->n_inputs,
                                            formula->n_outputs, formula->user));
        if (!atomic_compare_exchange_strong(&formula->traced, &none, f))
            fg_function_free(f); /* Another thread was first. */
    }
    *out = formula->traced;
    return FG_OK;
}

fg_status fg_formula_map(fg_formula *formula, fg_tensor *const *inputs, fg_tensor *const *outputs,
                         const fg_options *options)
{
    const fg_function *f;
    FG_TRY(fg_formula_trace(&f, formula));
    return fg_map(f, formula->n_inputs, inputs, formula->n_outputs, outputs, options);
}

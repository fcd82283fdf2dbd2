/* Checking gradients against finite differences, such as after writing a rule with fg_custom(). */
#ifndef FUSEGRAD_CHECK_H
#define FUSEGRAD_CHECK_H

#include <fusegrad/tape.h>

/** The entry whose gradient is furthest from the finite differences. */
typedef struct fg_gradient_error {
    int input;       /**< its tensor's position, or -1 if there was nothing to check */
    int64_t element; /**< row-major */
    double gradient, estimate;
    /**
     * Their difference, less what rounding and curvature can explain, over the larger of the two.
     * From 0 to 2, and infinite if either is not finite.
     */
    double error;
} fg_gradient_error;

/** Computes a loss from what the tensors under check hold at that moment. */
typedef fg_status fg_loss_callback(double *loss, void *user);

/**
 * Compare `grads[i]`, where that is not NULL, with central differences of `loss` in `inputs[i]`.
 *
 * Each element is moved in turn and put back, at four calls of `loss` each, so keep the tensors
 * small. Use f64 where you can: in f32, rounding hides errors below about a percent. Returns
 * FG_ERR_GRADIENT, with a message that names the worst entry, if its error exceeds `tolerance`.
 * `worst` may be NULL. Infinite elements are skipped. Tensors of f16 or bf16 are refused.
 */
FG_API fg_status fg_check_gradients(fg_loss_callback *loss, void *user, int n_inputs,
                                    fg_tensor *const *inputs, fg_tensor *const *grads,
                                    double tolerance, fg_gradient_error *worst);

/** Likewise for the sum of `f` over the items, and for the gradients that fusegrad gives it in the
 * inputs whose positions `wrt` lists, or in all that hold reals if that is NULL. Those of f16
 * or bf16 are checked on a copy in the type that the call computes in. */
FG_API fg_status fg_check_function(const fg_function *f, int n_inputs, fg_tensor *const *inputs,
                                   int n_wrt, const int *wrt, double tolerance,
                                   fg_gradient_error *worst);

/** Computes a variable of any shape, with fg_var_parameter() of the tensors under check. */
typedef fg_var fg_tape_callback(fg_tape *tape, void *user);

/**
 * Likewise for what fg_backward() gives these parameters, for a randomly weighted sum of the
 * result. Every run has a fresh tape, so dropout keeps its masks. Their gradients are cleared.
 */
FG_API fg_status fg_check_backward(fg_tape_callback *forward, void *user, int n_parameters,
                                   fg_tensor *const *parameters, double tolerance,
                                   fg_gradient_error *worst);

#endif

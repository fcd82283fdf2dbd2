#ifndef FG_AUTOGRAD_TAPE_H
#define FG_AUTOGRAD_TAPE_H

#include "src/autograd/arena.h"
#include "src/autograd/means.h"
#include "src/base/base.h"

#include <fusegrad/operation.h>

/* What a variable stands for. It holds a reference to each tensor. */
typedef struct fg_slot {
    fg_tensor *value;
    bool is_parameter, is_differentiated;

    /* During fg_backward(). A parameter's gradient is its tensor's. */
    bool is_reached, had_gradient;
    fg_tensor *gradient;
} fg_slot;

/* An input or output of an operation, with its tensor's version when that ran. */
typedef struct fg_edge {
    int slot;
    uint64_t version;
} fg_edge;

typedef struct fg_record {
    const fg_operation *operation;
    int first_edge, n_inputs, n_outputs;
    int attributes; /* where they start */
} fg_record;

/* The operation whose callback is running. Its tensors in `outputs` and `given` are retained. */
typedef struct fg_invocation {
    fg_op_call call; /* first, so that the calls of operation.h find the rest */
    fg_tape *tape;
    enum { FG_IDLE, FG_INFERRING, FG_COMPUTING, FG_DIFFERENTIATING } state;
    FG_LIST(fg_tensor *) temporaries;

    fg_tensor *inputs[FG_MAX_INPUTS], *outputs[FG_MAX_OUTPUTS];
    bool is_differentiated[FG_MAX_INPUTS];
    fg_tensor *cotangents[FG_MAX_OUTPUTS], *grads[FG_MAX_INPUTS];
    fg_tensor *given[FG_MAX_INPUTS]; /* by fg_op_set_gradient() */
} fg_invocation;

struct fg_tape {
    fg_arena arena;
    fg_options options;
    bool has_gradients, is_training;
    uint64_t random;
    uint32_t epoch; /* counts resets */
    int64_t stamp;  /* The device had reported this many faults at the first variable. */

    FG_LIST(fg_slot) slots;
    FG_LIST(fg_edge) edges;
    FG_LIST(fg_record) records;
    FG_LIST(max_align_t) attributes;
    fg_mean_log *mean_log; /* Only a trainer's tape has one. */

    fg_status status;
    char message[FG_MESSAGE_BYTES];
    fg_invocation invocation;
};

/* Takes over a reference to `value`. The slots must have room. */
fg_var fg_tape_add(fg_tape *tape, fg_tensor *value, bool is_differentiated);

/* Fails the tape with the last error, unless it has failed before. Takes NULL. */
fg_var fg_tape_refuse(fg_tape *tape, fg_status status);

/* Puts these words before the error of a tape that has failed. */
__attribute__((format(printf, 2, 3))) void fg_tape_explain(fg_tape *tape, const char *format, ...);

/* The tape of the first of these that has one, or NULL. */
fg_tape *fg_tape_of(int count, const fg_var *vars);

/* Refuses a variable that is not one of this tape's now, or gives the tape's own error. */
fg_status fg_tape_check(const fg_tape *tape, fg_var var);

/* Likewise, and one that has not exactly one element. */
fg_status fg_check_scalar_loss(fg_var loss);

/* fg_backward() from `scale`. It marks the gradients with `scaler`, which stands for that. */
fg_status fg_backward_scaled(fg_var loss, fg_tensor *scale, const void *scaler);

/* Gives a parameter an fg_gradient(), for the caller to fill. See fault_stamp.h for `stamp`. */
fg_status fg_gradient_start(fg_tensor *parameter, int64_t stamp);

/* Points the invocation's call at a record's attributes and inputs. */
void fg_invocation_enter(fg_tape *tape, const fg_record *record);

/* Runs a callback, and puts the operation's name before its error. */
fg_status fg_invocation_run(fg_tape *tape, const fg_record *record, fg_op_callback *callback);

/* Runs an operation that need not be registered. */
void fg_tape_apply(const fg_operation *operation, int n_inputs, const fg_var *inputs,
                   const void *attributes, int n_outputs, fg_var *outputs);

/* NULL if nothing has this name. */
const fg_operation *fg_operation_find(const char *name);

#endif

/* A signature is all that a kernel is specialized to: the function, the device, and the role, type
 * and layout of each parameter. Sizes, strides and values are not in it, so they may change from
 * call to call without a new kernel. A parameter's index in the signature is its slot. */
#ifndef FG_JIT_IR_SIGNATURE_H
#define FG_JIT_IR_SIGNATURE_H

#include "jit/ir/graph.h"
#include "src/base/base.h"
#include "src/base/dtypes.h"

/* What a parameter is to the kernel. */
typedef enum fg_role {
    /* The kernel reads these from the call's tensors. */
    FG_ROLE_INPUT,
    FG_ROLE_TANGENT,   /* The direction along which an input moves. */
    FG_ROLE_COTANGENT, /* An output's seed. With none, the only output is seeded with 1. */

    /* The runtime derives these from the call's shapes. */
    FG_ROLE_INDEX,   /* An index has strides but no memory: its value is its own offset. */
    FG_ROLE_COUNT,   /* The number of items, or of rows in a call with rows. */
    FG_ROLE_COLUMNS, /* The number of items in a row. */
    FG_ROLE_DIVISOR, /* Sums are divided by it: 1, or for a mean the count or the weights' sum. */
    FG_ROLE_EXTENT,  /* The length of one of an input's axes. */
    FG_ROLE_STRIDE,  /* The distance from one key's entry to the next in a table or a derivative. */
    FG_ROLE_MAX_STEPS, /* A while loop may take so many. */

    /* The kernel writes these to the call's tensors. */
    FG_ROLE_VALUE,
    FG_ROLE_VALUE_TANGENT,
    FG_ROLE_GRADIENT,
    FG_ROLE_GRADIENT_TANGENT, /* A call has either these or gradients. */
    FG_ROLE_HESSIAN,          /* One entry of the Hessian. */
    FG_ROLE_COPY,             /* A copy of input 0, which a pre-written kernel supplies. */
    FG_N_TENSOR_ROLES,

    /* The kernel writes these for the runtime. */
    FG_ROLE_WEIGHT = FG_N_TENSOR_ROLES, /* Later passes divide by it, so it has 1 for a sum of 0. */
    FG_ROLE_WEIGHT_SUM, /* The same for a caller that joins several means, where 0 stays 0. */
    FG_ROLE_KEY,        /* The entry of a table to which a scatter adds each term. */
    FG_ROLE_FAULT,      /* One field of the record of a bad index. */
    FG_N_ROLES,
} fg_role;

/* What a weighted mean must know of all its items before it can differentiate any. */
typedef enum fg_weight_part {
    FG_WEIGHT_SUM, /* This part and the next make an fg_weight_sum. */
    FG_WEIGHT_UNIT,
    FG_WEIGHT_MEAN,   /* The weighted mean itself, which is needed if the weights have a slope. */
    FG_WEIGHT_GROWTH, /* The tangent of the weights' sum, divided by that sum. */
    FG_WEIGHT_MEAN_TANGENT,
    FG_WEIGHT_PARTS,
} fg_weight_part;

/* What an FG_ROLE_INDEX counts. */
typedef enum fg_index_kind {
    FG_INDEX_ITEM,
    FG_INDEX_ROW,
    FG_INDEX_COLUMN,
    /* The rows of an input that is broadcast along some of the rows' axes. They are the keys by
     * which that input's gradient is scattered. */
    FG_INDEX_INPUT_ROW,
    /* Where an item's elements start in a tensor. Add the tensor's fg_role to this. */
    FG_INDEX_ELEMENTS,
} fg_index_kind;

/* The fields of an fg_fault that a kernel fills in, in their order there. */
typedef enum fg_fault_part {
    FG_FAULT_SOURCE,
    FG_FAULT_POSITION,
    FG_FAULT_VALUE,
    FG_FAULT_LIMIT,
    FG_FAULT_PARTS,
} fg_fault_part;

/* How many values a parameter has. */
typedef enum fg_scope {
    FG_SCOPE_NUMBER, /* It has one, which is passed by value. */
    FG_SCOPE_SHARED, /* It has one for all items, in memory. */
    FG_SCOPE_TABLE,  /* It is memory in which the kernel computes its own addresses. */
    FG_SCOPE_ROW,    /* It has one for each row. */
    FG_SCOPE_ITEM,   /* It has one for each item, or is a table whose entries are whole rows. */
    FG_SCOPE_AXES,   /* It is an output that is reduced over some axes and keeps the others. */
} fg_scope;

/* How a parameter lies in memory along the axis that is cut into vectors. */
typedef enum fg_access {
    FG_CONTIGUOUS,
    FG_BROADCAST,
    FG_STRIDED,
    FG_INTERLEAVED, /* It is one component of contiguous structs, which are moved whole. */
    FG_SUPPLIED,    /* It has no memory, and passes through a pre-written kernel's registers. */
} fg_access;

typedef enum fg_combine { FG_COMBINE_SUM, FG_COMBINE_MAX, FG_COMBINE_MIN } fg_combine;

enum {
    FG_MAX_PARAMETERS = 2 * FG_MAX_INPUTS + 2 * FG_MAX_OUTPUTS + 16,
    FG_MAX_INTERLEAVED = 8,
    FG_MAX_WIDE_STRUCT = 32, /* The CPU also writes structs of up to so many reals whole. */
};

/* One scalar, or one array of scalars, that a kernel reads or writes. A field that does not apply
 * to a parameter is 0. */
typedef struct fg_parameter {
    uint16_t position;  /* The function's input or output that it belongs to. */
    uint16_t component; /* A tensor's components are consecutive parameters. */

    /* Some roles need one more number to tell their parameters apart. */
    union {
        uint16_t qualifier;     /* Whichever of these the role has. */
        uint16_t index_kind;    /* An index has an fg_index_kind. */
        uint16_t weight_part;   /* A divisor, weight or weight sum has an fg_weight_part. */
        uint16_t axis;          /* An extent has the table's axis that it measures. */
        uint16_t table_role;    /* A stride has the role of the tensor that it is of. */
        uint16_t hessian_entry; /* Among K gradients, an entry has row * K + column. */
        uint16_t site;          /* A scatter's keys and terms have the fg_site that they are of. */
        uint16_t is_direct;     /* A dense gradient is added up in its own tensor. */
        uint16_t fault_part;    /* A field of a fault has an fg_fault_part. */
    };

    uint8_t role, scope, dtype, access;
    uint8_t width; /* If its structs could be moved whole, they have this many components. */
    uint8_t cotangent_is_per_row; /* The output that this cotangent seeds has one value per row. */
} fg_parameter;

typedef struct fg_signature {
    fg_key function, target;
    uint8_t dtype;   /* The kernel computes in this type. */
    uint8_t combine; /* Totals and sums over axes are reduced by this fg_combine. */
    uint8_t fast;    /* The call has FG_MATH_FAST. */
    uint8_t is_mean; /* Each total and sum over axes has a scaled form: see jit/lower/means.c. */
    uint8_t rank;    /* CUDA kernels are specialized to the number of axes. Elsewhere this is 0. */
    uint8_t keeps_innermost;      /* The FG_SCOPE_AXES outputs vary along the innermost axis. */
    uint8_t scatters_into_halves; /* Some scattered gradient is f16 or bf16. */

    uint8_t has_rows;
    uint8_t column_axis;     /* The columns are axis 0, or axis 1 if each lane holds a row. */
    uint8_t rows_are_empty;  /* There are no columns. */
    uint8_t loss_is_per_row; /* The loss has one term for each row, and not for each item. */

    /* An item whose cotangent is 0 is left out, even if it has a NaN or a bad index. */
    uint8_t skips_zero_cotangents;
    /* The function's first inputs come from the library, so messages do not count them. */
    uint8_t n_implicit_inputs;
    /* The function is a matmul's epilogue or an attention's score: see jit/ir/template.h. */
    uint8_t is_tile_callback;

    uint16_t n_parameters;
    fg_parameter parameters[]; /* The function's inputs come first, in order. */
} fg_signature;

_Static_assert(sizeof(fg_parameter) == 12 && sizeof(fg_signature) == 2 * sizeof(fg_key) + 16,
               "a signature is hashed as bytes, so it has no padding");

static inline size_t fg_signature_bytes(int n_parameters)
{
    return sizeof(fg_signature) + (size_t)n_parameters * sizeof(fg_parameter);
}

/* Loops */

/* A call has one loop over its items, or one over its rows around one over a row's items. */
static inline fg_loops fg_loops_of(const fg_signature *signature)
{
    return signature->has_rows ? (fg_loops){2, {FG_BY_ROW, FG_BY_ITEM}}
                               : (fg_loops){1, {FG_LOOP_INDICES}};
}

/* The level of the values that a parameter of this scope has. */
static inline fg_level fg_scope_level(fg_scope scope)
{
    return scope >= FG_SCOPE_ITEM  ? FG_LEVEL_ITEM
           : scope == FG_SCOPE_ROW ? FG_LEVEL_ROW
                                   : FG_LEVEL_SHARED;
}

/* How many sums a back end keeps for `count` totals or FG_SCOPE_AXES outputs. In a mean, the plain
 * sums of them all come first, and then the scaled ones. */
static inline int fg_sums_for(const fg_signature *signature, int count)
{
    return signature->is_mean ? 2 * count : count;
}

/* Finding a parameter. Both give the first slot that matches, or -1. */

static inline int fg_slot_of(const fg_signature *signature, fg_role role, int position,
                             int component)
{
    for (int slot = role == FG_ROLE_INPUT ? position : 0; slot < signature->n_parameters; slot++) {
        const fg_parameter p = signature->parameters[slot];
        if (p.role == role && p.position == position && p.component == component)
            return slot;
    }
    return -1;
}

static inline int fg_qualified_slot(const fg_signature *signature, fg_role role, int position,
                                    int qualifier)
{
    for (int slot = 0; slot < signature->n_parameters; slot++) {
        const fg_parameter p = signature->parameters[slot];
        if (p.role == role && p.position == position && p.qualifier == qualifier)
            return slot;
    }
    return -1;
}

/* Whether the kernel leaves keys and terms, which the back end then sums into a gradient. */
static inline bool fg_has_scatters(const fg_signature *signature)
{
    for (int slot = 0; slot < signature->n_parameters; slot++) {
        if (signature->parameters[slot].role == FG_ROLE_KEY)
            return true;
    }
    return false;
}

/* Kinds of parameter */

static inline bool fg_is_derivative_in_input(fg_role role)
{
    return role == FG_ROLE_TANGENT || role == FG_ROLE_GRADIENT || role == FG_ROLE_GRADIENT_TANGENT;
}

static inline bool fg_is_written(fg_parameter parameter)
{
    return parameter.role >= FG_ROLE_VALUE;
}

static inline bool fg_has_strides(fg_parameter parameter)
{
    return parameter.scope >= FG_SCOPE_ROW;
}

static inline bool fg_is_table(fg_parameter parameter)
{
    return parameter.scope == FG_SCOPE_TABLE && !fg_is_written(parameter);
}

/* The kernel adds to it at offsets that it computes. Unless it is direct, those are into sums in
 * f64, which the back end keeps: see fg_dense_gradient. */
static inline bool fg_is_dense_gradient(fg_parameter parameter)
{
    return parameter.scope == FG_SCOPE_TABLE &&
           (parameter.role == FG_ROLE_GRADIENT || parameter.role == FG_ROLE_GRADIENT_TANGENT);
}

static inline bool fg_is_column_index(fg_parameter parameter)
{
    return parameter.role == FG_ROLE_INDEX && parameter.index_kind == FG_INDEX_COLUMN;
}

/* A fault's first part stands for the whole record. */
static inline bool fg_is_fault_record(fg_parameter parameter)
{
    return parameter.role == FG_ROLE_FAULT && parameter.fault_part == FG_FAULT_SOURCE;
}

/* Where a pre-written kernel finds an FG_SUPPLIED result among those that its callback returns. */
static inline int fg_returned_position(fg_parameter parameter)
{
    return parameter.role == FG_ROLE_GRADIENT ? 1 : parameter.position;
}

#endif

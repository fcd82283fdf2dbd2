/* A signature is all that a kernel is specialized to. Sizes, strides and values are not in it. */
#ifndef FG_JIT_IR_SIGNATURE_H
#define FG_JIT_IR_SIGNATURE_H

#include "jit/ir/graph.h"
#include "src/base/base.h"
#include "src/base/dtypes.h"

typedef enum fg_role {
    FG_ROLE_INPUT,
    FG_ROLE_TANGENT,   /* of an input */
    FG_ROLE_COTANGENT, /* with none of these, the one output is differentiated as it is */

    FG_ROLE_INDEX,   /* has strides but no memory: its value is its offset. See fg_index_kind */
    FG_ROLE_COUNT,   /* the number of items, or of rows if there are any */
    FG_ROLE_COLUMNS, /* in a row */
    FG_ROLE_DIVISOR, /* of totals and derivatives: 1, or for a mean the count or the weights' sum */
    FG_ROLE_EXTENT,  /* of a table, along the axis that `component` names */
    FG_ROLE_STRIDE,  /* from key to key, of the table that has the role that `component` names */

    FG_ROLE_VALUE, /* from here on, they are written */
    FG_ROLE_VALUE_TANGENT,
    FG_ROLE_GRADIENT,
    FG_ROLE_GRADIENT_TANGENT, /* a call has these or gradients, not both */
    FG_ROLE_HESSIAN,          /* its position is row * K + column, among K gradients */
    FG_ROLE_COPY,             /* of input 0, for which a pre-written kernel has no memory */
    FG_N_TENSOR_ROLES,

    /* These two have the first few of fg_weight_part as components. Later passes read the first
     * role as FG_ROLE_DIVISOR, and so it has 1 for a sum that is 0. */
    FG_ROLE_WEIGHT = FG_N_TENSOR_ROLES,
    FG_ROLE_WEIGHT_SUM,
    FG_ROLE_KEY,   /* where a scatter is to add each term */
    FG_ROLE_FAULT, /* one part of an fg_fault, in the order it has them */
    FG_N_ROLES,
} fg_role;

/* What a weighted mean must know of all its items before it can differentiate any. */
typedef enum fg_weight_part {
    FG_WEIGHT_SUM, /* The first two are an fg_weight_sum. */
    FG_WEIGHT_UNIT,
    FG_WEIGHT_MEAN,   /* The weighted mean itself, if the weights move. */
    FG_WEIGHT_GROWTH, /* Along any tangents, the rate of the weights' sum over that sum. */
    FG_WEIGHT_MEAN_TANGENT,
    FG_WEIGHT_PARTS,
} fg_weight_part;

/* The position of an FG_ROLE_INDEX. From the last on, it is the key of an input that is broadcast
 * along some axes of the rows, and so has its gradient scattered. */
typedef enum fg_index_kind {
    FG_INDEX_ITEM,
    FG_INDEX_ROW,
    FG_INDEX_COLUMN,
    FG_INDEX_KEY
} fg_index_kind;

typedef enum fg_scope {
    FG_SCOPE_NUMBER, /* an input passed by value */
    FG_SCOPE_SHARED, /* one element for all items */
    FG_SCOPE_TABLE,  /* memory that the kernel finds its own way in */
    FG_SCOPE_ROW,
    FG_SCOPE_ITEM, /* a table too, if it has columns */
    FG_SCOPE_AXES, /* an output that is reduced over some axes and keeps the others */
} fg_scope;

/* How an operand lies along the axis that is cut into vectors. */
typedef enum fg_access {
    FG_CONTIGUOUS,
    FG_BROADCAST,
    FG_STRIDED,
    FG_INTERLEAVED, /* one component of contiguous structs, which are moved whole */
    FG_SUPPLIED,    /* nowhere: it comes from, or goes to, a pre-written kernel's registers */
} fg_access;

typedef enum fg_combine { FG_COMBINE_SUM, FG_COMBINE_MAX, FG_COMBINE_MIN } fg_combine;

enum {
    FG_MAX_PARAMETERS = 2 * FG_MAX_INPUTS + 2 * FG_MAX_OUTPUTS + 16,
    FG_MAX_INTERLEAVED = 8,
    FG_FAULT_PARTS = 4,
};

/* Each component of a tensor is a parameter, and they are consecutive. */
typedef struct fg_parameter {
    uint16_t position; /* among the function's inputs or outputs */
    uint16_t component;
    uint16_t site; /* of a key, and of the terms of a table's gradient */
    uint8_t role, scope, dtype, access;
    uint8_t width;   /* of the structs that it is a component of, if they could be moved whole */
    uint8_t per_row; /* of a cotangent: its output is */
} fg_parameter;

/* Has no padding, since it is hashed as bytes together with its parameters. */
typedef struct fg_signature {
    fg_key function, target;
    uint8_t dtype, combine, fast;
    uint8_t keeps_innermost; /* whether FG_SCOPE_AXES outputs vary along that axis */
    uint8_t has_rows;
    uint8_t column_axis; /* 0, or 1 where vectors run along the rows */
    uint8_t loss_per_row;
    uint8_t scatters; /* 0, or the flags below */
    uint8_t rows_are_empty;
    uint8_t n_unlisted;      /* leading inputs that a report of a bad index does not count */
    uint8_t cotangent_masks; /* an item whose cotangent is 0 is left out, NaN, bad index and all */
    uint8_t
        is_mean;   /* Each total and each sum over axes has a scaled form: see jit/lower/means.c. */
    uint16_t rank; /* CUDA kernels are specialized to the number of axes. Elsewhere this is 0. */
    uint16_t n_parameters;
    fg_parameter parameters[]; /* the function's inputs come first, in order */
} fg_signature;

enum { FG_SCATTERS = 1, FG_SCATTERS_HALVES = 2 };

static inline size_t fg_signature_bytes(int n_parameters)
{
    return offsetof(fg_signature, parameters) + (size_t)n_parameters * sizeof(fg_parameter);
}

/* A call has one loop over its items, or one over its rows around one over a row's items. */
static inline int fg_loop_depth(const fg_signature *signature)
{
    return 1 + signature->has_rows;
}

/* The indices that a loop binds, if `depth` others are around it. */
static inline fg_level fg_loop_indices(const fg_signature *signature, int depth)
{
    return !signature->has_rows ? FG_LOOP_INDICES : depth == 0 ? FG_BY_ROW : FG_BY_ITEM;
}

/* The level of the values that a parameter of this scope has. */
static inline fg_level fg_scope_level(fg_scope scope)
{
    return scope >= FG_SCOPE_ITEM  ? FG_LEVEL_ITEM
           : scope == FG_SCOPE_ROW ? FG_LEVEL_ROW
                                   : FG_LEVEL_SHARED;
}

/* The slot of a parameter, or -1 if there is none. */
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

/* The sums that a back end keeps for so many totals or FG_SCOPE_AXES outputs. In a mean, the plain
 * sums of them all come first, and then the scaled ones. */
static inline int fg_sums_for(const fg_signature *signature, int count)
{
    return signature->is_mean ? 2 * count : count;
}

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

static inline bool fg_is_column_index(fg_parameter parameter)
{
    return parameter.role == FG_ROLE_INDEX && parameter.position == FG_INDEX_COLUMN;
}

/* Of a result that is FG_SUPPLIED. */
static inline int fg_returned_position(fg_parameter parameter)
{
    return parameter.role == FG_ROLE_GRADIENT ? 1 : parameter.position;
}

/* The first of a fault's parts stands for them all. */
static inline bool fg_is_fault_record(fg_parameter parameter)
{
    return parameter.role == FG_ROLE_FAULT && parameter.position == 0;
}

#endif

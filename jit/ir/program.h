/* The kernel IR. A program is a tree of regions that hold typed instructions.
 *
 * The tree is stored flat: a region is its opening instruction, its contents and an `end`. An
 * instruction that has a type is also a value, which later ones in its region name by its index.
 * Arithmetic uses the graph's primitive ops, on a value for each lane.
 *
 * Scheduling first builds a *nest*, whose loops bind loop indices and whose loads name parameters.
 * The interpreter runs that. Later passes make it concrete for one kind of processor, until an
 * emitter has nothing left to decide. */
#ifndef FG_JIT_IR_PROGRAM_H
#define FG_JIT_IR_PROGRAM_H

#include "jit/ir/signature.h"
#include "jit/ir/template.h"
#include "src/base/text.h"

/* Types */

/* A frame is memory through which values pass from one function or loop to another. */
typedef enum fg_frame {
    FG_FRAME_SHARED, /* All threads read this one. */
    FG_FRAME_ROW,    /* Each row has one, or on the CPU each vector of rows. */
    FG_FRAME_CARRIED,
    FG_N_FRAMES,
} fg_frame;

/* The first types are those of fg_kind, which have a value in each lane. */
typedef uint8_t fg_type;

enum {
    FG_TYPE_NONE = FG_WORD + 1,
    FG_TYPE_BINDING,
    FG_TYPE_TILE,
    FG_TYPE_FRAME,                                /* Add an fg_frame to this. */
    FG_TYPE_SCALAR = FG_TYPE_FRAME + FG_N_FRAMES, /* Add an fg_dtype to this. */
    FG_TYPE_INDEX = FG_TYPE_SCALAR + FG_I64,      /* This serves for conditions too. */
    FG_POINTER = 0x80,                            /* Add this to the type that is pointed to. */
};

static inline bool fg_has_lanes(fg_type type)
{
    return type < FG_TYPE_NONE;
}

static inline fg_type fg_pointee(fg_type pointer)
{
    return pointer & ~FG_POINTER;
}

/* The element type of a scalar, or of a pointer to one. */
static inline fg_dtype fg_dtype_of_type(fg_type type)
{
    return (fg_dtype)(fg_pointee(type) - FG_TYPE_SCALAR);
}

/* Instructions */

enum {
    FG_IS_REGION = 1 << 0,
    FG_IS_DECLARATION = 1 << 1, /* It stands outside all functions, and all can name it. */
    FG_IS_EXPRESSION = 1 << 2,  /* It is evaluated anew at each use. A `copy` fixes its value. */
    FG_IS_PLACE = 1 << 3,       /* A `set` can write it. Any other use reads it. */
    FG_HAS_EFFECT = 1 << 4,
    FG_HAS_SLOT = 1 << 5,
    FG_HAS_COMBINE = 1 << 6,
};

/* Each letter is an operand, which is optional if the letter is a capital:
 *   r real   m mask   n integer   v any of those   i index   s any scalar   p pointer
 *   a accumulator   f field   w writable place   x anything */
/* clang-format off */
#define FG_IR_OPS(X) \
    /* Regions. */ \
    X(FUNCTION,      function,      "",     FG_IS_REGION) \
    X(LOOP,          loop,          "",     FG_IS_REGION) /* It runs over some loop indices. */ \
    X(FOR,           for,           "ii",   FG_IS_REGION) /* Its value counts from the first to the second. */ \
    X(IF,            if,            "x",    FG_IS_REGION) \
    X(ELSE,          else,          "",     FG_IS_REGION) /* This follows the end of an `if`. */ \
    X(REPEAT,        repeat,        "",     FG_IS_REGION) /* It runs until a `stay_if` leaves it. */ \
    X(END,           end,           "",     0) \
    /* A parameter's element at the loops' indices. A load may be from a row of a table. */ \
    X(LOAD,          load,          "N",    FG_HAS_SLOT) \
    X(STORE,         store,         "v",    FG_HAS_SLOT | FG_HAS_EFFECT) \
    X(TABLE,         table,         "",     FG_HAS_SLOT) \
    X(TAKE,          take,          "pn",   0) \
    /* This reports a bad index unless its first operand is 0. The operands are a fault's parts. */ \
    X(CHECK,         check,         "rnnn", FG_HAS_SLOT | FG_HAS_EFFECT) \
    /* Users' loops. `any_item` tells whether a mask holds for an item that exists, and `stopped` \
     * whether the call has failed. `give_up` is a `check` that does not wait for its item to end. */ \
    X(STAY_IF,       stay_if,       "i",    FG_HAS_EFFECT) \
    X(ANY_ITEM,      any_item,      "m",    0) \
    X(STOPPED,       stopped,       "",     FG_HAS_SLOT | FG_HAS_EFFECT) \
    X(GIVE_UP,       give_up,       "rnnn", FG_HAS_SLOT | FG_HAS_EFFECT) \
    X(TAPE,          tape,          "",     0) /* It is an array in a thread's scratch memory. */ \
    X(ADD_AT,        add_at,        "nr",   FG_HAS_SLOT | FG_HAS_EFFECT) /* It adds to a dense gradient. */ \
    /* An accumulator with an operand sums exponentials below that maximum: see jit/lower/exp_sums.c. */ \
    X(ACCUMULATOR,   accumulator,   "A",    FG_IS_DECLARATION | FG_HAS_COMBINE) \
    X(ACCUMULATE,    accumulate,    "arR",  FG_HAS_EFFECT) /* It adds a term, or a product. */ \
    X(REDUCED,       reduced,       "a",    0)             /* It reads the result after the loop. */ \
    /* Storage. On the CPU, `in` says which frame a field is in, and which copy of it is meant. */ \
    X(FIELD,         field,         "",     FG_IS_DECLARATION | FG_IS_EXPRESSION | FG_IS_PLACE) \
    X(IN,            in,            "fpI",  FG_IS_EXPRESSION | FG_IS_PLACE) \
    X(VARIABLE,      variable,      "X",    FG_IS_PLACE) \
    X(ARRAY,         array,         "",     0) \
    X(ELEMENT,       element,       "pi",   FG_IS_EXPRESSION | FG_IS_PLACE) \
    X(MEMBER,        member,        "p",    FG_IS_EXPRESSION) /* It reads a binding or a tile. */ \
    X(ARGUMENT,      argument,      "",     FG_HAS_EFFECT) \
    X(COPY,          copy,          "x",    0) \
    X(SET,           set,           "wx",   FG_HAS_EFFECT) \
    X(CALL,          call,          "xPP",  FG_HAS_EFFECT) \
    /* Helpers. `apply` gives what one returns for these arguments. */ \
    X(APPLY,         apply,         "xvVV", 0) \
    X(RETURN,        return,        "v",    FG_HAS_EFFECT) \
    X(ENTRIES,       entries,       "",     FG_IS_DECLARATION) /* It is a table of constants. */ \
    X(LOOKUP,        lookup,        "pv",   0) /* The low four bits of a word name the entry. */ \
    X(CALL_SLEEF,    call_sleef,    "vV",   0)  \
    /* Arithmetic on indices and addresses. Nothing that is divided is negative. */ \
    X(INTEGER,       integer,       "",     FG_IS_EXPRESSION) \
    X(PLUS,          plus,          "xi",   FG_IS_EXPRESSION) \
    X(MINUS,         minus,         "ii",   FG_IS_EXPRESSION) \
    X(TIMES,         times,         "ii",   FG_IS_EXPRESSION) \
    X(QUOTIENT,      quotient,      "ii",   FG_IS_EXPRESSION) \
    X(REMAINDER,     remainder,     "ii",   FG_IS_EXPRESSION) \
    X(LESS,          less,          "ii",   FG_IS_EXPRESSION) \
    X(EITHER,        either,        "xx",   FG_IS_EXPRESSION) \
    X(SELECT,        select,        "xxx",  FG_IS_EXPRESSION) \
    X(IS_IN_VECTOR,  is_in_vector,  "ii",   FG_IS_EXPRESSION) /* The vector starts at the second. */ \
    X(CAST,          cast,          "p",    FG_IS_EXPRESSION) \
    X(TILE_OFFSET,   tile_offset,   "pp",   0) /* This is where a tile starts in a binding. */ \
    X(BATCH_OFFSET,  batch_offset,  "ppi",  0) /* This is the same for the axes from 2 on. */ \
    /* The CPU's vectors. */ \
    X(SPLAT,         splat,         "s",    0) \
    X(RAMP,          ramp,          "i",    0) /* Each lane has its number times the operand. */ \
    X(LANE,          lane,          "vi",   FG_IS_EXPRESSION) \
    X(FIRST_LANES,   first_lanes,   "i",    0) \
    X(NO_LANES,      no_lanes,      "",     0) \
    X(ANY_LANE,      any_lane,      "m",    0) \
    X(MERGE,         merge,         "rr",   FG_HAS_COMBINE) \
    X(FOLD,          fold,          "r",    FG_HAS_COMBINE) /* It merges the lanes. */ \
    /* The CPU's loads and stores. A last index counts the lanes of a partial vector. */ \
    X(READ,          read,          "pI",   0) \
    X(READ_ONE,      read_one,      "p",    0) \
    X(READ_STRIDED,  read_strided,  "pii",  0) \
    X(READ_STRUCTS,  read_structs,  "pip",  FG_HAS_EFFECT) \
    X(WRITE,         write,         "pvI",  FG_HAS_EFFECT) \
    X(WRITE_STRIDED, write_strided, "pvii", FG_HAS_EFFECT) \
    X(WRITE_STRUCTS, write_structs, "pip",  FG_HAS_EFFECT) \
    /* These add the first so many lanes, or the sums of so many vectors, each at its own offset. */ \
    X(ADD_LANES,     add_lanes,     "prni", FG_HAS_EFFECT) \
    X(ADD_VECTORS,   add_vectors,   "pppi", FG_HAS_EFFECT) \
    X(PREFETCH,      prefetch,      "p",    FG_HAS_EFFECT) \
    /* A CUDA thread's group of consecutive items, which its loop goes through. */ \
    X(LOAD_GROUP,    load_group,    "N",    FG_HAS_SLOT) \
    X(NEW_GROUP,     new_group,     "",     FG_HAS_SLOT) \
    X(STORE_GROUP,   store_group,   "p",    FG_HAS_SLOT | FG_HAS_EFFECT) \
    X(GROUP_ITEM,    group_item,    "p",    FG_IS_EXPRESSION | FG_IS_PLACE) \
    X(ITEM_EXISTS,   item_exists,   "",     FG_IS_EXPRESSION)

enum {
    FG_IR_LAST_GRAPH_OP = FG_OP_COUNT - 1,
#define X(id, ...) FG_IR_##id,
    FG_IR_OPS(X)
#undef X
    FG_IR_OP_COUNT,
};
/* clang-format on */

/* The back ends' drivers call all functions but the parts and the helpers. */
typedef enum fg_function_role {
    FG_SETUP,      /* It computes what all items share. */
    FG_ROW_CODE,   /* It runs once for each row, before, between or after the sweeps. */
    FG_ITEM_LOOP,  /* It loops over items. With rows, that is a sweep. */
    FG_LOOK_AHEAD, /* It runs all phases but the last, for a pre-written kernel that sums. */
    FG_FINISH,     /* It computes what follows from the totals. */
    FG_PART,       /* It is a piece of a long function. */
    FG_HELPER,     /* It computes one op from its arguments, by that op's algorithm. */
} fg_function_role;

/* Flags of an instruction. */
enum {
    FG_UNLIKELY = 1 << 0,    /* An `if` is seldom taken, or a helper seldom applied. */
    FG_STREAMING = 1 << 1,   /* A write bypasses the cache, or a prefetch the first level. */
    FG_SCALED = 1 << 2,      /* This is for a sum's scaled form: see jit/lower/means.c. */
    FG_FLATTENED = 1 << 3,   /* The helpers that this function applies are inlined in it. */
    FG_IN_ASSEMBLY = 1 << 4, /* CUDA gets this as PTX, together with its like neighbours. */
    FG_READ_ONLY = 1 << 5,   /* An argument points to memory that the function does not write. */
    FG_INLINED = 1 << 6,     /* A helper is inlined wherever it is applied. */
    FG_UNSIGNED = 1 << 7,    /* Arithmetic on indices wraps, or `less` takes them as unsigned. */
};

enum { FG_MAX_OPERANDS = 4 };

typedef struct fg_instruction {
    uint16_t op; /* This is an fg_op or one of FG_IR_OPS. */
    fg_type type;
    union {
        fg_level level;        /* A value in a nest has its node's level. */
        fg_level binds;        /* A loop binds these indices, and a function's caller has. */
        fg_level reduces_over; /* An accumulator reduces over these indices. */
    };
    uint8_t flags;
    union {
        uint8_t combine; /* The ops with FG_HAS_COMBINE have this fg_combine. */
        uint8_t role;    /* A function has this fg_function_role. */
        uint8_t frame;   /* A field is in this fg_frame. */
        uint8_t repeat;  /* A costly op that several sweeps compute has this number, from 1. */
    };
    uint8_t scope;   /* An accumulator's result has this fg_scope: row, shared or axes. */
    uint8_t exp_sum; /* So many sums of exponentials come before this one in its sweep. */
    fg_ref operands[FG_MAX_OPERANDS]; /* Those that are absent are 0. */
    union {
        double number;         /* A constant has this value. */
        int64_t integer;       /* An integer or `bits` has this value, and an array this length. */
        const double *entries; /* There are FG_LOOKUP_ENTRIES of them. */
        uint32_t routine;      /* A call of a routine has this fg_routine_id. */
        uint32_t
            member_offset; /* A member starts at this byte. Source text uses its name instead. */
        struct {
            uint32_t slot;
            uint16_t width;     /* A group holds structs of this many components. */
            uint16_t component; /* A group's item is this one of them. */
        };
        struct {
            fg_ref end;
            union {
                int32_t stride;    /* A `for` counts by this. */
                uint32_t ordinal;  /* So many functions of the same role come before this one. */
                uint32_t computes; /* A helper has this fg_op instead. */
            };
        };
        struct {
            uint32_t number; /* So many accumulators of the same scope come before this one. */
            union {
                uint32_t position; /* So many that the same loop feeds come before it. */
                uint32_t slot;     /* A sum over axes goes to this parameter. */
            };
        } accumulator;
        struct {
            uint32_t copies; /* This is 1, or one for each vector of a block or lane of a warp. */
            uint32_t offset; /* On CUDA, it starts at this byte of its frame. */
        } field;
    };
    union {
        /* Source and dumps name a value by this literal. Only an argument and a `for` need one. */
        const char *name;
        const char *member;         /* A member has this name in its struct. */
        const char *sleef_function; /* A call of SLEEF is of this function, such as "tan". */
    };
} fg_instruction;

typedef struct fg_ir_op_info {
    const char *name, *operands;
    unsigned properties;
} fg_ir_op_info;

fg_ir_op_info fg_ir_info(unsigned op);

static inline bool fg_has_property(const fg_instruction *it, unsigned properties)
{
    return fg_ir_info(it->op).properties & properties;
}

static inline bool fg_is_graph_op(const fg_instruction *it)
{
    return it->op < FG_OP_COUNT;
}

static inline bool fg_is_heavy(const fg_instruction *it)
{
    return fg_is_graph_op(it) && fg_ops[it->op].heavy;
}

/* A part gets the shared frame, and this one. */
static inline fg_frame fg_frame_of_part(const fg_instruction *part)
{
    return part->binds & FG_BY_ROW && !(part->binds & FG_BY_ITEM) ? FG_FRAME_ROW : FG_FRAME_CARRIED;
}

/* Programs */

typedef enum fg_processor { FG_ON_INTERP, FG_ON_CPU, FG_ON_CUDA, FG_N_PROCESSORS } fg_processor;

typedef struct fg_target {
    fg_processor processor;
    const char *isa;      /* On the CPU, this names a file in jit/emit/c/prelude/isa. */
    int vector_bytes;     /* Only the CPU has this too. */
    unsigned features;    /* This is a set of the FG_FEATURE flags in jit/ir/ops.h. */
    bool has_small_tapes; /* It runs so many items at once that each has little memory. */
} fg_target;

/* What scheduling has decided, as far as a launch must know it. It is cached with the code. */
typedef struct fg_footprint {
    uint32_t n_totals; /* This counts as fg_sums_for() does. */
    uint32_t n_sweeps, n_row_reductions;
    uint32_t n_repeats; /* So many costly values may be saved by one sweep for later ones. */
    uint32_t cost;      /* One item takes roughly so many instructions. */
    uint32_t reads_first_input;
    uint32_t has_loops; /* They are the user's, so the cost is a guess. */

    /* These are only for CUDA. */
    uint32_t group; /* A thread takes so many consecutive items at a time. */
    uint32_t
        workspace_bytes; /* Each thread has this much scratch memory for its frames and sums. */
    uint32_t arguments_in_memory; /* They are too many to be the kernel's own parameters. */
    uint32_t holdable_inputs;     /* Several sweeps read these slots, which have a bit each. */
} fg_footprint;

/* The other things that scheduling has counted or decided for a program as a whole. */
typedef struct fg_traits {
    uint32_t n_values; /* The nest had so many. */
    uint32_t n_totals, n_axis_sums;
    bool is_large;      /* Its arithmetic is cut into parts. */
    bool has_safe_run;  /* See fg_tile. */
    bool is_sequential; /* It has users' loops or adds to a dense gradient, and so keeps its order.
                         */

    /* These are only for CUDA. */
    uint32_t n_sums; /* A thread keeps so many running sums. */
    bool finishes;   /* One block must run last, to store shared outputs or post a fault. */
    bool is_cheap;   /* A sweep may take several groups at a time. */
    bool is_huge;    /* It gives up some speed to compile in linear time. */

    uint32_t tape_bytes; /* So much of a CUDA thread's workspace is for tapes. */
} fg_traits;

typedef struct fg_program {
    fg_signature *signature;
    fg_target target;
    const fg_template *spliced_into; /* This is borrowed, and NULL for an ordinary call. */
    fg_footprint footprint;
    fg_traits traits;

    fg_instruction *code; /* The first stands for an operand that is absent. */
    fg_ref count, capacity;
    fg_ref open_region;
    bool failed; /* Memory ran out. Building then does nothing more. */
} fg_program;

/* Starts a program with no instructions. fg_program_free() follows, whatever the outcome. */
fg_status fg_program_create(fg_program **out, const fg_signature *signature);
void fg_program_free(fg_program *program);

/* Empties a program for a pass to fill again, and moves its instructions to `before`. That shares
 * all else with the program, and its `code` is the caller's to free. */
fg_status fg_program_restart(fg_program *program, fg_program *before);

/* These give the new instruction, or 0 if the program has failed. */
fg_ref fg_append(fg_program *program, fg_instruction instruction);
fg_ref fg_open_region(fg_program *program, fg_instruction opening);
void fg_close_region(fg_program *program);

/* For a pass that copies: opens a region, closes one or appends, as the instruction's op asks. */
fg_ref fg_append_any(fg_program *program, fg_instruction instruction);

#define FG_APPEND_OP(program, id, value_type, ...)                                                 \
    fg_append(program, (fg_instruction){FG_IR_##id, value_type, .operands = {__VA_ARGS__}})

/* Goes through all that a region holds, at any depth. */
#define FG_EACH_INSIDE(ref, program, region)                                                       \
    for (fg_ref ref = (region) + 1; ref < (program)->code[region].end; ref++)

#define FG_EACH_INSTRUCTION(it, program)                                                           \
    for (const fg_instruction *it = (program)->code + 1; it < (program)->code + (program)->count;  \
         it++)

#define FG_EACH_SLOT(slot, program)                                                                \
    for (int slot = 0; slot < (program)->signature->n_parameters; slot++)

/* The instruction after this one, and after all that it holds. */
static inline fg_ref fg_next(const fg_program *program, fg_ref ref)
{
    return 1 + (fg_has_property(&program->code[ref], FG_IS_REGION) ? program->code[ref].end : ref);
}

static inline const fg_instruction *fg_operand_of(const fg_program *program, fg_ref ref, int k)
{
    return &program->code[program->code[ref].operands[k]];
}

/* A helper's last instruction returns its result. */
static inline fg_type fg_result_type(const fg_program *program, fg_ref helper)
{
    return fg_operand_of(program, program->code[helper].end - 1, 0)->type;
}

static inline fg_parameter fg_parameter_in(const fg_program *program, int slot)
{
    return program->signature->parameters[slot];
}

/* Fails with FG_ERR_COMPILE, naming the pass and the first instruction that breaks a rule. */
fg_status fg_verify_program(const fg_program *program, const char *pass);

/* These append a line for each parameter, and for each instruction that is not an expression. */
void fg_dump_signature(fg_text *out, const fg_signature *signature);
void fg_dump_program(fg_text *out, const fg_program *program);

/* This appends one line. */
void fg_dump_footprint(fg_text *out, const fg_footprint *footprint);

/* The name by which dumps and generated source know a value. */
void fg_put_value_name(fg_text *out, const fg_program *program, fg_ref ref);
void fg_put_function_name(fg_text *out, const fg_instruction *function);

const char *fg_combine_name(fg_combine combine); /* "sum", "max" or "min" */
const char *fg_frame_name(fg_frame frame);       /* "shared", "row" or "carried" */

#endif

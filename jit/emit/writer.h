/* What the C and the CUDA emitter share: pasting preludes, and printing instructions as statements.
 * Both preludes define the same names, so arithmetic reads the same in either. */
#ifndef FG_JIT_EMIT_WRITER_H
#define FG_JIT_EMIT_WRITER_H

#include "jit/emit/emit.h"

typedef struct fg_writer {
    fg_text *out;
    const fg_program *program;
    const char *prelude; /* This is its folder, and ends in a slash. */
    bool *pasted;        /* There is one for each embedded file. */
    int depth;

    /* Prints an op that only this emitter knows, with no declaration or semicolon. */
    void (*put_own_op)(struct fg_writer *w, const fg_instruction *it);
} fg_writer;

fg_status fg_write_c_kernel(fg_writer *w);
fg_status fg_write_cuda_kernel(fg_writer *w);

/* Writes one line, indented by its braces. */
__attribute__((format(printf, 2, 3))) void fg_line(fg_writer *w, const char *format, ...);

/* Ends a function or a struct with this line and an empty one. */
void fg_end_block(fg_writer *w, const char *line);

/* As printf(), after which $0 to $3 stand for the instruction's operands, and #0 to #3 for the same
 * with any parentheses that an operator needs around them. */
__attribute__((format(printf, 3, 4))) void fg_put(fg_writer *w, const fg_instruction *it,
                                                  const char *format, ...);

void fg_put_declaration(fg_writer *w, fg_ref ref);

/* Writes a statement for each of these instructions, but for declarations and expressions. */
void fg_write_statements(fg_writer *w, fg_ref begin, fg_ref end);

/* Defines a function whose arguments are instructions. */
void fg_write_function(fg_writer *w, fg_ref function, const char *qualifiers);

/* Defines the structs `shared`, `row` and `carried`. */
void fg_write_frames(fg_writer *w);

/* Pastes a file and whatever that includes, each only once. The path is from the prelude's folder
 * or from the project's root. */
__attribute__((format(printf, 2, 3))) void fg_paste(fg_writer *w, const char *path_format, ...);

/* Defines the pre-written kernel's macros, and SPLICE_COST as the footprint's cost, before it. */
void fg_paste_template(fg_writer *w);

const char *fg_dtype_type(fg_dtype dtype); /* "float", "i64" and so on */

/* The name by which the preludes know the element type that operand 0 points to. */
static inline const char *fg_pointed_dtype(const fg_writer *w, const fg_instruction *it)
{
    return fg_dtype_name(fg_dtype_of_type(w->program->code[it->operands[0]].type));
}

#define FG_EACH_FUNCTION(ref, program)                                                             \
    for (fg_ref ref = 1; ref < (program)->count; ref = fg_next(program, ref))                      \
        if ((program)->code[ref].op == FG_IR_FUNCTION)

#endif

/* A graph of primitives as scalar C for people to read, which is valid CUDA too. */
#ifndef FG_JIT_EMIT_EXPORT_BODY_H
#define FG_JIT_EMIT_EXPORT_BODY_H

#include "jit/ir/rebuild.h"
#include "src/base/text.h"

typedef struct fg_scalar_code {
    fg_text *out;
    fg_rooted graph;
    char *const *input_names;
    bool is_f32;
} fg_scalar_code;

/* Functions for the ops that C lacks, each declared with `qualifiers`. */
void fg_put_helpers(const fg_scalar_code *code, const char *qualifiers);

/* Statements that set `gradient` to the roots after the first, and return that. */
fg_status fg_put_statements(const fg_scalar_code *code);

#endif

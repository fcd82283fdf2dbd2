/* The emitters: a scheduled program as source text. They decide nothing. */
#ifndef FG_JIT_EMIT_EMIT_H
#define FG_JIT_EMIT_EMIT_H

#include "jit/ir/program.h"

/* It starts as {0}, and fg_text_free() of `text` ends it. */
typedef struct fg_source {
    fg_text text;
    bool calls_sleef; /* The C must be linked with that library. */
} fg_source;

/* The CPU gets C with explicit vectors and no headers, and CUDA gets C++ for NVRTC. The source of a
 * spliced program ends with its pre-written kernel. */
fg_status fg_emit(fg_source *out, const fg_program *program);

#endif

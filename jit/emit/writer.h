/* What the emitters share: pasting preludes, and writing stages as straight-line code.
 *
 * Both preludes define the same names, so a stage reads the same in C and in CUDA. An emitter
 * writes one host function for each stage, defines the stage's leaves there, and has `s` and `c` in
 * scope, and with rows `r`. Leaves are inputs, reductions, and what a sweep spreads or takes along
 * its row. Compilers take far more than linear time over long functions, so a
 * large program's stages are cut into parts that the hosts call, and its leaves stay in memory.
 *
 * A shorter item stage may be cut into phases instead. The host then runs each phase for a BLOCK of
 * vectors, numbered j, before it runs the next. */
#ifndef FG_JIT_EMIT_WRITER_H
#define FG_JIT_EMIT_WRITER_H

#include "jit/ir/template.h"
#include "jit/schedule/plan.h"
#include "src/base/text.h"

enum { FG_NODES_PER_PART = 400 };

typedef struct fg_writer {
    fg_text *out;
    const fg_program *program;
    const char *folder; /* of the prelude, ending in a slash */
    bool *pasted;       /* for each embedded file */
    uint32_t *homes;    /* each node's section: a stage for a host, else a part or a later phase */
    bool *escapes;      /* for each node: used outside its section */
    bool *is_postponed; /* for each node: written after the others of its section */
    bool is_large;
    bool is_kept_per_lane;  /* The structs are a warp's: see jit/emit/cuda/prelude/workspace.cuh. */
    int group;              /* On CUDA, a thread takes this many items at a time. */
    int first_probed_phase; /* see jit/emit/c/probe.c */
    int n_phases;
    uint32_t section; /* the one being written */
    int depth;

    /* fg_write_op() and fg_write_nodes(), unless the emitter has ways of its own. */
    void (*write_op)(struct fg_writer *w, fg_ref ref);
    void (*write_part)(struct fg_writer *w, fg_ref begin, fg_ref end);
    void *part_context;
} fg_writer;

typedef void fg_kernel_writer(fg_writer *w, const void *context);

/* `max_chain` is for fg_assign_phases(), or 0 for a kernel without phases. */
fg_status fg_write_kernel(fg_text *out, const fg_program *program, const char *folder,
                          int max_chain, fg_kernel_writer *write, const void *context);

/* Writes one line, indented by its braces. Knows only %d, %s, %v for a node's value, and %V to
 * define a leaf. */
void fg_line(fg_writer *w, const char *format, ...);

/* Pastes FOLDER/`prefix``name``suffix` and whatever that includes, each file once. */
void fg_paste(fg_writer *w, const char *prefix, const char *name, const char *suffix);

/* Defines its macros, and SPLICE_COST as fg_program_cost(), before it. */
void fg_paste_template(fg_writer *w, const fg_template *t);

/* Writes the structs `shared`, `row` and `carried`, and the parts. These are declared with
 * `attributes`, and begin with the line `prologue`. The shared stage's host must set s->tableN to
 * the address of each parameter N that fg_is_table(). */
void fg_write_parts(fg_writer *w, const char *attributes, const char *prologue);

/* The size of one value of a kind, and of all members of those structs for one item. */
uint32_t fg_kind_bytes(const fg_writer *w, fg_kind kind);
uint32_t fg_struct_bytes(const fg_writer *w);

/* What follows the name of a member of those structs, where it is used. */
const char *fg_member_index(const fg_writer *w, fg_level level);

/* Defines a node that is not a leaf. */
void fg_write_op(fg_writer *w, fg_ref ref);

/* Writes those nodes of a range that the current section defines. */
void fg_write_nodes(fg_writer *w, fg_ref begin, fg_ref end);

/* From now on, %v names values as this stage's host function sees them. */
void fg_enter_stage(fg_writer *w, int stage);

/* Enters a stage, and writes all but its leaves. */
void fg_write_stage(fg_writer *w, int stage);

/* Of an item stage in phases, that wrote the first. Enter another, load its inputs and write it. */
void fg_enter_phase(fg_writer *w, int phase);
void fg_write_phase(fg_writer *w);

/* Whether the host is to define this leaf of its stage in this phase. */
bool fg_is_in_phase(const fg_writer *w, fg_ref ref, int phase);

static inline fg_parameter fg_parameter_at(const fg_writer *w, int slot)
{
    return w->program->signature->parameters[slot];
}

#define FG_EACH_SLOT(slot, w)                                                                      \
    for (int slot = 0; slot < (w)->program->signature->n_parameters; slot++)

const char *fg_kind_type(fg_kind kind);    /* "real", "mask" and so on */
const char *fg_dtype_type(fg_dtype dtype); /* "float", "i64" and so on */

/* "sum", "max" or "min", as in the preludes' merge_sum(); and the value that changes nothing. */
const char *fg_combine_name(fg_combine combine);
const char *fg_combine_identity(fg_combine combine);

#endif

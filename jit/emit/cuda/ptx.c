/* The arithmetic of a huge CUDA kernel's parts, as inline PTX.
 *
 * NVRTC spends two thirds of its time in turning C++ into PTX, and finds nothing to improve in a
 * run of sums and products. As one asm statement, the run goes straight to ptxas. */
#include "jit/emit/cuda/cuda.h"
#include "jit/emit/cuda/prelude/geometry.h"

#include <inttypes.h>
#include <string.h>

enum { MIN_RUN_NODES = 8 };

/* The statement's operands are its outputs, the addresses of two structs, and then its inputs: what
 * C++ has computed earlier in the part. Its registers are its nodes, and then what it loads. */
typedef struct run {
    fg_writer *w;
    const fg_node *nodes;
    fg_ptx_value *values;
    fg_ref begin, end;
    bool is_narrow;
    int n_outputs, n_inputs, n_registers, next_load;
    fg_ref outputs[FG_NODES_PER_PART], inputs[FG_NODES_PER_PART];
} run;

static const char *instruction_for(const fg_node *node)
{
    static const char *const instructions[FG_OP_COUNT] = {
        [FG_OP_ADD] = "add.rn", [FG_OP_SUB] = "sub.rn", [FG_OP_MUL] = "mul.rn",
        [FG_OP_DIV] = "div.rn", [FG_OP_FMA] = "fma.rn", [FG_OP_SQRT] = "sqrt.rn",
        [FG_OP_NEG] = "neg",    [FG_OP_ABS] = "abs"};
    return node->kind == FG_REAL ? instructions[node->op] : NULL;
}

static bool is_in_part(const fg_writer *w, fg_ref ref)
{
    return w->homes[ref] == w->section;
}

/* Finding the operands */

static void find_outputs(run *r, fg_ref part_end)
{
    bool is_used_later[FG_NODES_PER_PART] = {0};
    for (const fg_node *node = r->nodes + r->end; node < r->nodes + part_end; node++) {
        for (int k = 0; k < fg_ops[node->op].arity; k++) {
            if (node->operands[k] >= r->begin && node->operands[k] < r->end)
                is_used_later[node->operands[k] - r->begin] = true;
        }
    }
    for (fg_ref ref = r->begin; ref < r->end; ref++) {
        if (is_used_later[ref - r->begin] && is_in_part(r->w, ref))
            r->outputs[r->n_outputs++] = ref;
    }
}

static void number_operand(run *r, fg_ref ref)
{
    fg_ptx_value *value = &r->values[ref];
    if (r->nodes[ref].op == FG_OP_CONSTANT || value->run == r->end)
        return;
    value->run = r->end;
    if (!is_in_part(r->w, ref)) {
        value->number = r->n_registers++;
    } else if (ref < r->begin) {
        value->number = r->n_outputs + 2 + r->n_inputs;
        r->inputs[r->n_inputs++] = ref;
    } else {
        value->number = (int)(ref - r->begin);
    }
}

static void number_operands(run *r)
{
    r->next_load = r->n_registers = (int)(r->end - r->begin);
    for (fg_ref ref = r->begin; ref < r->end; ref++) {
        for (int k = 0; is_in_part(r->w, ref) && k < fg_ops[r->nodes[ref].op].arity; k++)
            number_operand(r, r->nodes[ref].operands[k]);
    }
}

/* Writing */

static void start_line(const run *r, const char *instruction)
{
    fg_text_printf(r->w->out, "        \"%s.f%d ", instruction, r->is_narrow ? 32 : 64);
}

static void end_line(const run *r)
{
    fg_text_put(r->w->out, ";\\n\"\n");
}

static void put_address(const run *r, fg_ref ref)
{
    const int keeper = r->n_outputs + (r->nodes[ref].level != FG_LEVEL_SHARED);
    fg_text_printf(r->w->out, "[%%%d+%u]", keeper, r->values[ref].offset);
}

static void put_constant(const run *r, double number)
{
    const union {
        float number;
        uint32_t bits;
    } narrow = {(float)number};
    uint64_t bits;
    memcpy(&bits, &number, sizeof bits);
    if (r->is_narrow)
        fg_text_printf(r->w->out, ", 0f%08" PRIx32, narrow.bits);
    else
        fg_text_printf(r->w->out, ", 0d%016" PRIx64, bits);
}

static void put_operand(const run *r, fg_ref ref)
{
    const bool is_input = is_in_part(r->w, ref) && ref < r->begin;
    if (r->nodes[ref].op == FG_OP_CONSTANT)
        put_constant(r, r->nodes[ref].number);
    else
        fg_text_printf(r->w->out, is_input ? ", %%%d" : ", t%d", r->values[ref].number);
}

/* Loads were numbered in the order of their first uses. */
static void load_at_first_use(run *r, fg_ref ref)
{
    if (r->nodes[ref].op == FG_OP_CONSTANT || is_in_part(r->w, ref) ||
        r->values[ref].number != r->next_load)
        return;
    start_line(r, "ld");
    fg_text_printf(r->w->out, "t%d, ", r->next_load++);
    put_address(r, ref);
    end_line(r);
}

static void write_node(run *r, fg_ref ref)
{
    const fg_node *node = &r->nodes[ref];
    for (int k = 0; k < fg_ops[node->op].arity; k++)
        load_at_first_use(r, node->operands[k]);
    start_line(r, instruction_for(node));
    fg_text_printf(r->w->out, "t%u", ref - r->begin);
    for (int k = 0; k < fg_ops[node->op].arity; k++)
        put_operand(r, node->operands[k]);
    end_line(r);
    if (!r->w->escapes[ref])
        return;
    start_line(r, "st");
    put_address(r, ref);
    fg_text_printf(r->w->out, ", t%u", ref - r->begin);
    end_line(r);
}

static void write_operand_lists(const run *r)
{
    fg_text *out = r->w->out;
    const char type = r->is_narrow ? 'f' : 'd';
    fg_text_put(out, "        \"}\" :");
    for (int i = 0; i < r->n_outputs; i++)
        fg_text_printf(out, "%s \"=%c\"(v%u)", i ? "," : "", type, r->outputs[i]);
    const char *lane = r->w->is_kept_per_lane ? " + FG_LANE" : "";
    fg_text_printf(out, " : \"l\"((real *)s%s), \"l\"((real *)%s%s)", lane,
                   r->nodes[r->begin].level == FG_LEVEL_ROW ? "r" : "c", lane);
    for (int i = 0; i < r->n_inputs; i++)
        fg_text_printf(out, ", \"%c\"(v%u)", type, r->inputs[i]);
    fg_text_put(out, " : \"memory\");\n");
}

static void write_run(fg_writer *w, fg_ref begin, fg_ref end, fg_ref part_end)
{
    run r = {w,
             w->program->nodes,
             w->part_context,
             begin,
             end,
             .is_narrow = w->program->signature->dtype == FG_F32};
    find_outputs(&r, part_end);
    number_operands(&r);

    for (int i = 0; i < r.n_outputs; i++)
        fg_line(w, "real %v;", r.outputs[i]);
    fg_line(w, "asm volatile(\"{ .reg .f%d t<%d>;\\n\"", r.is_narrow ? 32 : 64, r.n_registers);
    for (fg_ref ref = begin; ref < end; ref++) {
        if (is_in_part(w, ref))
            write_node(&r, ref);
    }
    for (int i = 0; i < r.n_outputs; i++) {
        start_line(&r, "mov");
        fg_text_printf(w->out, "%%%d, t%u", i, r.outputs[i] - begin);
        end_line(&r);
    }
    write_operand_lists(&r);
}

/* Leaves are in memory, and do not end a run. */
static fg_ref end_of_run(const fg_writer *w, fg_ref ref, fg_ref part_end)
{
    while (ref < part_end && (!is_in_part(w, ref) || instruction_for(&w->program->nodes[ref])))
        ref++;
    return ref;
}

static void write_part(fg_writer *w, fg_ref begin, fg_ref part_end)
{
    for (fg_ref end; begin < part_end; begin = end) {
        end = end_of_run(w, begin, part_end);
        if (end - begin >= MIN_RUN_NODES) {
            write_run(w, begin, end, part_end);
        } else {
            end += end < part_end;
            fg_write_nodes(w, begin, end);
        }
    }
}

/* As the compiler lays out the structs of fg_write_parts(): in order, each aligned to its size. */
void fg_use_ptx(fg_writer *w, fg_ptx_value *values)
{
    const uint32_t copies = w->is_kept_per_lane ? FG_WARP_THREADS : 1;
    uint32_t lengths[FG_LEVEL_TOTAL + 1] = {0};
    for (fg_ref ref = 0; ref < w->program->n_nodes; ref++) {
        const fg_node *node = &w->program->nodes[ref];
        const uint32_t size = fg_kind_bytes(w, node->kind);
        uint32_t *length = &lengths[node->level == FG_LEVEL_TOTAL ? FG_LEVEL_ITEM : node->level];
        if (!w->escapes[ref])
            continue;
        values[ref].offset = (*length + size - 1) / size * size;
        *length = values[ref].offset + size * copies;
    }
    w->write_part = write_part;
    w->part_context = values;
}

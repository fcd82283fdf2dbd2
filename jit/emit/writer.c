#include "jit/emit/writer.h"

#include "jit/schedule/plan.h"
#include "src/base/base.h"
#include "src/base/embedded.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { MAX_PARAMETERS_IN_REGISTERS = 96 };

const char *fg_kind_type(fg_kind kind)
{
    static const char *const types[] = {
        [FG_REAL] = "real", [FG_MASK] = "mask", [FG_INT] = "integer", [FG_DOUBLE] = "double_real"};
    return types[kind];
}

const char *fg_dtype_type(fg_dtype dtype)
{
    static const char *const types[] = {
        [FG_F32] = "float", [FG_F64] = "double", [FG_I32] = "int",      [FG_I64] = "i64",
        [FG_F16] = "f16",   [FG_BF16] = "bf16",  [FG_BOOL] = "boolean", [FG_U8] = "u8",
        [FG_I16] = "i16",   [FG_U16] = "u16"};
    return types[dtype];
}

const char *fg_combine_name(fg_combine combine)
{
    return combine == FG_COMBINE_SUM ? "sum" : combine == FG_COMBINE_MAX ? "max" : "min";
}

const char *fg_combine_identity(fg_combine combine)
{
    return combine == FG_COMBINE_SUM ? "0" : combine == FG_COMBINE_MAX ? "-FG_INF" : "FG_INF";
}

static bool is_large(const fg_program *program)
{
    bool large = program->signature->n_parameters > MAX_PARAMETERS_IN_REGISTERS;
    for (int stage = FG_STAGE_SHARED; stage <= program->last_stage; stage++) {
        /* Scaled totals about triple the last stage, which must not slow the items' loop. */
        const fg_ref parts = stage == program->last_stage && program->signature->is_mean ? 3 : 1;
        large |=
            program->stages[stage].end - program->stages[stage].begin > parts * FG_NODES_PER_PART;
    }
    return large;
}

static bool is_leaf(const fg_node *node)
{
    const fg_op_info *info = &fg_ops[node->op];
    return info->arity == 0 || info->totals || info->reduces_row || node->op == FG_OP_SPREAD ||
           node->op == FG_OP_TAKE_ROW || node->op == FG_OP_SCALED_TOTAL;
}

/* The sections that are not a stage's host. */
enum { IN_MEMORY = FG_MAX_STAGES };

static uint32_t part_section(fg_ref first)
{
    return FG_MAX_STAGES + FG_MAX_PHASES + first;
}

static uint32_t phase_section(int phase)
{
    return phase == 0 ? FG_STAGE_BODY : FG_MAX_STAGES + (uint32_t)phase;
}

/* Where a stage's results are written, and its terms are added up. */
static uint32_t closing_section(const fg_writer *w, int stage)
{
    return stage == FG_STAGE_BODY ? phase_section(w->n_phases - 1) : (uint32_t)stage;
}

static void cut_into_parts(fg_writer *w)
{
    const fg_program *program = w->program;
    for (int stage = 0; stage <= program->last_stage; stage++) {
        FG_EACH_NODE (ref, program, stage) {
            const fg_ref first = ref - (ref - program->stages[stage].begin) % FG_NODES_PER_PART;
            w->homes[ref] = !w->is_large                    ? (uint32_t)stage
                            : is_leaf(&program->nodes[ref]) ? IN_MEMORY
                                                            : part_section(first);
        }
    }
}

/* A function is many instructions long, and would keep the divisions that follow it out of the
 * processor's window. So within a phase, functions and their uses come last. */
static void postpone_functions(fg_writer *w)
{
    FG_EACH_NODE (ref, w->program, FG_STAGE_BODY) {
        const fg_node *node = &w->program->nodes[ref];
        w->is_postponed[ref] = fg_ops[node->op].heavy;
        for (int k = 0; k < fg_ops[node->op].arity; k++) {
            const fg_ref operand = node->operands[k];
            w->is_postponed[ref] |= w->is_postponed[operand] && w->homes[operand] == w->homes[ref];
        }
    }
}

static fg_status cut_into_phases(fg_writer *w, int max_chain)
{
    FG_TRY(fg_assign_phases(w->program, max_chain, w->homes, &w->n_phases));
    FG_EACH_NODE (ref, w->program, FG_STAGE_BODY)
        w->homes[ref] = phase_section((int)w->homes[ref]);
    postpone_functions(w);
    return FG_OK;
}

static void note_use(fg_writer *w, fg_ref ref, uint32_t section)
{
    if (w->program->nodes[ref].op != FG_OP_CONSTANT && w->homes[ref] != section)
        w->escapes[ref] = true;
}

static void find_escapes(fg_writer *w)
{
    const fg_program *program = w->program;
    for (int stage = 0; stage <= program->last_stage; stage++) {
        FG_EACH_NODE (ref, program, stage) {
            const fg_node *node = &program->nodes[ref];
            const fg_op_info *info = &fg_ops[node->op];
            const uint32_t user =
                !is_leaf(node) ? w->homes[ref]
                               : closing_section(w, stage - (info->totals || info->reduces_row));
            for (int k = 0; k < info->arity; k++)
                note_use(w, node->operands[k], user);
            w->escapes[ref] |= w->homes[ref] == IN_MEMORY && node->op != FG_OP_CONSTANT;
        }
    }
    FG_EACH_SLOT (slot, w) {
        if (fg_is_written(fg_parameter_at(w, slot)))
            note_use(w, program->results[slot], closing_section(w, fg_result_stage(program, slot)));
    }
}

static fg_status lay_out(fg_writer *w, int max_chain)
{
    const fg_ref count = w->program->n_nodes;
    w->pasted = fg_allocate((size_t)fg_embedded_count, sizeof *w->pasted);
    w->homes = fg_allocate(count, sizeof *w->homes);
    w->escapes = fg_allocate(count, sizeof *w->escapes);
    w->is_postponed = fg_allocate(count, sizeof *w->is_postponed);
    if (!w->pasted || !w->homes || !w->escapes || !w->is_postponed)
        return FG_ERR_NOMEM;
    w->is_large = is_large(w->program);
    cut_into_parts(w);
    if (max_chain && !w->is_large && !w->program->signature->has_rows)
        FG_TRY(cut_into_phases(w, max_chain));
    find_escapes(w);
    return FG_OK;
}

fg_status fg_write_kernel(fg_text *out, const fg_program *program, const char *folder,
                          int max_chain, fg_kernel_writer *write, const void *context)
{
    fg_writer w = {.out = out,
                   .program = program,
                   .folder = folder,
                   .n_phases = 1,
                   .write_op = fg_write_op,
                   .write_part = fg_write_nodes};
    fg_status status = lay_out(&w, max_chain);
    if (status == FG_OK) {
        fg_line(&w, "#define FG_BITS %d", 8 * (int)fg_dtype_bytes(program->signature->dtype));
        write(&w, context);
        status = fg_text_status(out);
    }
    fg_free(w.pasted);
    fg_free(w.homes);
    fg_free(w.escapes);
    fg_free(w.is_postponed);
    return status;
}

/* In hexadecimal, which every compiler reads exactly. */
static void put_constant(fg_writer *w, const fg_node *node)
{
    const bool narrow =
        w->program->signature->dtype == FG_F32 && node->kind != FG_INT && node->kind != FG_DOUBLE;
    const double number = narrow ? (float)node->number : node->number;

    fg_text_put(w->out, node->kind == FG_INT      ? "int_from_double("
                        : node->kind == FG_DOUBLE ? "double_splat("
                                                  : "splat(");
    if (isfinite(number))
        fg_text_printf(w->out, "%a%s)", number, narrow ? "f" : "");
    else
        fg_text_put(w->out, isnan(number) ? "FG_NAN)" : number > 0 ? "FG_INF)" : "-FG_INF)");
}

static const char *keeper_of(const fg_node *node)
{
    return node->level == FG_LEVEL_SHARED ? "s->" : node->level == FG_LEVEL_ROW ? "r->" : "c->";
}

static bool is_kept_per_vector(const fg_writer *w, fg_level level)
{
    return level == FG_LEVEL_ITEM && w->n_phases > 1;
}

const char *fg_member_index(const fg_writer *w, fg_level level)
{
    return w->is_kept_per_lane ? "[FG_LANE]" : is_kept_per_vector(w, level) ? "[j]" : "";
}

static const char *member_extent(const fg_writer *w, fg_level level)
{
    return w->is_kept_per_lane            ? "[FG_WARP_THREADS]"
           : is_kept_per_vector(w, level) ? "[BLOCK]"
                                          : "";
}

static void put_value(fg_writer *w, fg_ref ref)
{
    const fg_node *node = &w->program->nodes[ref];
    if (node->op == FG_OP_CONSTANT)
        put_constant(w, node);
    else if (w->homes[ref] == w->section)
        fg_text_printf(w->out, "v%u", ref);
    else
        fg_text_printf(w->out, "%sv%u%s", keeper_of(node), ref, fg_member_index(w, node->level));
}

static void put_definition(fg_writer *w, fg_ref ref)
{
    if (w->is_large)
        put_value(w, ref);
    else
        fg_text_printf(w->out, "const %s v%u", fg_kind_type(w->program->nodes[ref].kind), ref);
}

void fg_line(fg_writer *w, const char *format, ...)
{
    va_list arguments;
    w->depth -= format[0] == '}';
    fg_text_printf(w->out, "%*s", format[0] ? 4 * w->depth : 0, "");
    w->depth += format[0] && format[strlen(format) - 1] == '{';

    va_start(arguments, format);
    for (const char *mark; (mark = strchr(format, '%')); format = mark + 2) {
        fg_text_append(w->out, format, (size_t)(mark - format));
        if (mark[1] == 'd')
            fg_text_printf(w->out, "%d", va_arg(arguments, int));
        else if (mark[1] == 's')
            fg_text_put(w->out, va_arg(arguments, const char *));
        else if (mark[1] == 'V')
            put_definition(w, va_arg(arguments, fg_ref));
        else
            put_value(w, va_arg(arguments, fg_ref));
    }
    va_end(arguments);
    fg_text_printf(w->out, "%s\n", format);
}

int fg_embedded_find(const char *path)
{
    int file = 0;
    while (file < fg_embedded_count && strcmp(fg_embedded_files[file].path, path) != 0)
        file++;
    return file;
}

void fg_paste(fg_writer *w, const char *prefix, const char *name, const char *suffix)
{
    char path[128];
    const bool from_root = strncmp(name, "jit/", 4) == 0 || strncmp(name, "src/", 4) == 0;
    snprintf(path, sizeof path, "%s%s%s%s", from_root ? "" : w->folder, prefix, name, suffix);
    const int file = fg_embedded_find(path);
    if (file == fg_embedded_count)
        fg_line(w, "#error %s is not among the prelude_files of a meson.build", path);
    if (file == fg_embedded_count || w->pasted[file])
        return;
    w->pasted[file] = true;

    static const char directive[] = "\n#include \"";
    const char *text = fg_embedded_files[file].text;
    for (const char *line; (line = strstr(text, directive));) {
        const char *included = line + strlen(directive), *end = strchr(included, '"');
        fg_text_append(w->out, text, (size_t)(line + 1 - text));
        snprintf(path, sizeof path, "%.*s", (int)(end - included), included);
        fg_paste(w, "", path, "");
        text = end + 1;
    }
    fg_text_printf(w->out, "%s\n", text);
}

void fg_paste_template(fg_writer *w, const fg_template *t)
{
    fg_line(w, "#define SPLICE_COST %d", (int)fg_program_cost(w->program));
    for (const fg_definition *d = t->definitions; d < t->definitions + t->n_definitions; d++) {
        if (d->is_dtype)
            fg_line(w, "#define %s %s", d->name, fg_dtype_name((fg_dtype)d->value));
        else
            fg_line(w, "#define %s %d", d->name, d->value);
    }
    fg_paste(w, "", t->path, "");
}

/* The preludes have the algebraic ops for each kind of operand. */
static const char *prefix_of(const fg_writer *w, const fg_node *node)
{
    const fg_op_info *info = &fg_ops[node->op];
    const fg_kind kind = w->program->nodes[node->operands[info->arity - 1]].kind;
    if (!fg_has_double_form(node->op) || kind == FG_REAL)
        return "fg_";
    return kind == FG_INT ? "int_" : "double_";
}

void fg_write_op(fg_writer *w, fg_ref ref)
{
    static const char *const calls[] = {NULL, "const %s %v = %s%s(%v);",
                                        "const %s %v = %s%s(%v, %v);",
                                        "const %s %v = %s%s(%v, %v, %v);"};
    const fg_node *node = &w->program->nodes[ref];
    const fg_op_info *info = &fg_ops[node->op];
    const char *type = fg_kind_type(node->kind);
    const fg_ref *x = node->operands;
    const bool is_operator = info->symbol && node->kind == FG_REAL;

    if (node->op == FG_OP_TAKE) {
        fg_line(w, "const %s %v = take_%s(s->table%d%s, %v);", type, ref,
                fg_dtype_name(fg_parameter_at(w, (int)node->slot).dtype), (int)node->slot,
                fg_member_index(w, FG_LEVEL_SHARED), x[0]);
    } else if (is_operator && info->arity == 1) {
        fg_line(w, "const %s %v = %s%v;", type, ref, info->symbol, x[0]);
    } else if (is_operator) {
        fg_line(w, "const %s %v = %v %s %v;", type, ref, x[0], info->symbol, x[1]);
    } else {
        fg_line(w, calls[info->arity], type, ref, prefix_of(w, node), info->name, x[0], x[1], x[2]);
    }
}

static void write_some_nodes(fg_writer *w, fg_ref begin, fg_ref end, bool postponed)
{
    for (fg_ref ref = begin; ref < end; ref++) {
        const fg_node *node = &w->program->nodes[ref];
        if (w->homes[ref] != w->section || w->is_postponed[ref] != postponed)
            continue;
        if (!is_leaf(node))
            w->write_op(w, ref);
        if (w->escapes[ref])
            fg_line(w, "%s%v%s = %v;", keeper_of(node), ref, fg_member_index(w, node->level), ref);
    }
}

void fg_write_nodes(fg_writer *w, fg_ref begin, fg_ref end)
{
    write_some_nodes(w, begin, end, false);
    write_some_nodes(w, begin, end, true);
}

uint32_t fg_kind_bytes(const fg_writer *w, fg_kind kind)
{
    return kind == FG_REAL   ? (uint32_t)fg_dtype_bytes(w->program->signature->dtype)
           : kind == FG_MASK ? 1
                             : 8;
}

uint32_t fg_struct_bytes(const fg_writer *w)
{
    uint32_t bytes = 0;
    for (fg_ref ref = 0; ref < w->program->n_nodes; ref++)
        bytes += w->escapes[ref] ? fg_kind_bytes(w, w->program->nodes[ref].kind) : 0;
    FG_EACH_SLOT (slot, w)
        bytes += fg_is_table(fg_parameter_at(w, slot)) ? sizeof(void *) : 0;
    return bytes;
}

/* emit_ptx.c works out the offsets of these members. */
static void write_struct(fg_writer *w, const char *name, fg_level first, fg_level last)
{
    fg_line(w, "struct %s {", name);
    for (fg_ref ref = 0; ref < w->program->n_nodes; ref++) {
        const fg_node *node = &w->program->nodes[ref];
        if (w->escapes[ref] && node->level >= first && node->level <= last)
            fg_line(w, "%s v%d%s;", fg_kind_type(node->kind), (int)ref,
                    member_extent(w, node->level));
    }
    FG_EACH_SLOT (slot, w) {
        if (first == FG_LEVEL_SHARED && fg_is_table(fg_parameter_at(w, slot)))
            fg_line(w, "const %s *table%d%s;", fg_dtype_type(fg_parameter_at(w, slot).dtype), slot,
                    member_extent(w, FG_LEVEL_SHARED));
    }
    fg_line(w, "};");
    fg_line(w, "");
}

void fg_write_parts(fg_writer *w, const char *attributes, const char *prologue)
{
    write_struct(w, "shared", FG_LEVEL_SHARED, FG_LEVEL_SHARED);
    write_struct(w, "row", FG_LEVEL_ROW, FG_LEVEL_ROW);
    write_struct(w, "carried", FG_LEVEL_ITEM, FG_LEVEL_TOTAL);
    for (int stage = FG_STAGE_SHARED; w->is_large && stage <= w->program->last_stage; stage++) {
        const fg_stage *own = &w->program->stages[stage];
        for (fg_ref first = own->begin; first < own->end; first += FG_NODES_PER_PART) {
            w->section = part_section(first);
            fg_line(w, "%s void part%d(struct shared *__restrict s, struct %s)", attributes,
                    (int)first,
                    own->level == FG_LEVEL_ROW ? "row *__restrict r" : "carried *__restrict c");
            fg_line(w, "{");
            fg_line(w, "%s", prologue);
            w->write_part(w, first,
                          own->end - first > FG_NODES_PER_PART ? first + FG_NODES_PER_PART
                                                               : own->end);
            fg_line(w, "}");
            fg_line(w, "");
        }
    }
}

void fg_enter_stage(fg_writer *w, int stage)
{
    w->section = (uint32_t)stage;
}

void fg_write_stage(fg_writer *w, int stage)
{
    const fg_stage *own = &w->program->stages[stage];
    fg_enter_stage(w, stage);
    fg_write_nodes(w, own->begin, own->end);
    for (fg_ref first = own->begin; w->is_large && first < own->end; first += FG_NODES_PER_PART)
        fg_line(w, "part%d(s, %s);", (int)first, own->level == FG_LEVEL_ROW ? "r" : "c");
}

void fg_enter_phase(fg_writer *w, int phase)
{
    w->section = phase_section(phase);
}

void fg_write_phase(fg_writer *w)
{
    const fg_stage *body = &w->program->stages[FG_STAGE_BODY];
    fg_write_nodes(w, body->begin, body->end);
}

bool fg_is_in_phase(const fg_writer *w, fg_ref ref, int phase)
{
    return w->n_phases == 1 || w->homes[ref] == phase_section(phase);
}

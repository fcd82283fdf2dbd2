/* A program for the CPU as C. */
#include "jit/emit/writer.h"
#include "jit/schedule/schedule.h"

/* The prelude. Each file costs compile time, so a kernel has only those that it names. */

/* These sets have a bit for each element type. */
typedef struct usage {
    unsigned stored, in_structs, in_tables;
    bool ops[FG_IR_OP_COUNT], kinds[FG_TYPE_NONE];
} usage;

static void note_usage(usage *u, const fg_program *program, const fg_instruction *it)
{
    const fg_type pointer = program->code[it->operands[0]].type;
    u->ops[it->op] = true;
    if (fg_has_lanes(fg_pointee(it->type)))
        u->kinds[fg_pointee(it->type)] = true;
    if (it->op == FG_IR_TAKE)
        u->in_tables |= 1U << fg_dtype_of_type(pointer);
    if (it->op == FG_IR_READ_STRUCTS || it->op == FG_IR_WRITE_STRUCTS)
        u->in_structs |= 1U << fg_dtype_of_type(pointer);
    if (it->type & FG_POINTER && fg_pointee(it->type) >= FG_TYPE_SCALAR && it->op != FG_IR_ARGUMENT)
        u->stored |= 1U << fg_dtype_of_type(it->type);
}

static void paste_for_dtype(fg_writer *w, const usage *u, fg_dtype dtype)
{
    const char *name = fg_dtype_name(dtype), *type = fg_dtype_type(dtype);
    if (fg_is_wide_integer(dtype))
        fg_paste(w, "integer_memory.h");
    if (!fg_is_narrow(dtype))
        return;
    fg_paste(w, fg_is_half(dtype) ? "halves.h" : "small_integers.h");
    if (u->in_structs >> dtype & 1)
        fg_line(w, "DEFINE_STRUCT_MOVES(%s, %s, PICK_HANDS)", name, type);
    if (u->in_tables >> dtype & 1)
        fg_line(w, "DEFINE_NARROW_TAKE(%s, %s, u%d)", name, type, 8 * (int)fg_dtype_bytes(dtype));
}

static void write_prelude(fg_writer *w)
{
    usage u = {0};
    FG_EACH_INSTRUCTION (it, w->program)
        note_usage(&u, w->program, it);
    fg_line(w, "#define FG_INF __builtin_inf()");
    fg_line(w, "#define FG_NAN __builtin_nan(\"\")");
    fg_paste(w, "isa/%s.h", w->program->target.isa);
    fg_paste(w, "vector.h");
    fg_paste(w, "jit/ir/tile.h");
    if (u.ops[FG_IR_CALL_SLEEF])
        fg_paste(w, "sleef.h");
    if (u.ops[FG_OP_CALL_ROUTINE])
        fg_paste(w, "routines.h");
    if (u.kinds[FG_DOUBLE])
        fg_paste(w, "double.h");
    if (u.kinds[FG_INT])
        fg_paste(w, "integer.h");
    if (u.in_tables)
        fg_paste(w, "tables.h");
    if (u.in_structs)
        fg_paste(w, "structs.h");
    if (u.ops[FG_IR_ADD_LANES] || u.ops[FG_IR_ADD_VECTORS])
        fg_paste(w, "dense.h");
    if (u.ops[FG_IR_CHECK])
        fg_paste(w, "fault.h");
    for (fg_dtype dtype = 0; u.stored >> dtype; dtype++) {
        if (u.stored >> dtype & 1)
            paste_for_dtype(w, &u, dtype);
    }
    if (w->program->spliced_into)
        fg_paste(w, "tasks.h");
}

/* Ops */

static void put_memory_op(fg_writer *w, const fg_instruction *it)
{
    const fg_dtype dtype = fg_dtype_of_type(w->program->code[it->operands[0]].type);
    const char *name = fg_dtype_name(dtype), *verb = it->flags & FG_STREAMING ? "stream" : "store";
    switch (it->op) {
    case FG_IR_READ:
        fg_put(w, it, it->operands[1] ? "load_first_%s($0, $1)" : "load_%s($0)", name);
        return;
    case FG_IR_READ_ONE:
        if (fg_is_narrow(dtype))
            fg_put(w, it, "broadcast_%s($0)", name);
        else
            fg_put(w, it, "%ssplat(*#0)", it->type == FG_INT ? "int_" : "");
        return;
    case FG_IR_READ_STRIDED:
        fg_put(w, it, "gather_%s($0, $1, $2)", name);
        return;
    case FG_IR_READ_STRUCTS:
        fg_put(w, it, "load_structs_%s($0, $1, $2)", name);
        return;
    case FG_IR_WRITE:
        if (it->operands[2])
            fg_put(w, it, "store_first_%s($0, $2, $1)", name);
        else
            fg_put(w, it, "%s_%s($0, $1)", verb, name);
        return;
    case FG_IR_WRITE_STRIDED:
        fg_put(w, it, "scatter_%s($0, $2, $3, $1)", name);
        return;
    case FG_IR_WRITE_STRUCTS:
        fg_put(w, it, "%s_structs_%s($0, $1, $2)", verb, name);
        return;
    default:
        fg_put(w, it, "__builtin_prefetch($0%s)", it->flags & FG_STREAMING ? ", 0, 2" : "");
    }
}

static void put_own_op(fg_writer *w, const fg_instruction *it)
{
    static const char *const splats[] = {
        [FG_REAL] = "splat($0)", [FG_INT] = "int_splat($0)", [FG_DOUBLE] = "double_splat($0)"};
    static const char *const lanes[] = {
        [FG_REAL] = "#0[$1]", [FG_INT] = "INT_LANE($0, $1)", [FG_DOUBLE] = "DOUBLE_LANE($0, $1)"};
    const fg_instruction *first = &w->program->code[it->operands[0]];
    switch (it->op) {
    case FG_IR_IN:
        fg_put(w, it, "#1->");
        fg_put_value_name(w->out, w->program, it->operands[0]);
        fg_put(w, it, "%s", it->operands[2] ? "[$2]" : "");
        return;
    case FG_IR_CALL:
        fg_put(w, it, "$0($1, $2)");
        return;
    case FG_IR_CALL_SLEEF:
        fg_put(w, it, it->operands[1] ? "%ssleef_2(%s, $0, $1)" : "%ssleef_1(%s, $0)",
               it->type == FG_DOUBLE ? "double_" : "", it->sleef_function);
        return;
    case FG_IR_LOOKUP:
        fg_put(w, it, "lookup(&$0, $1)");
        return;
    case FG_IR_CHECK:
        fg_put(w, it, "report_lanes(b[%u].data, $0, $1, $2, $3)", it->slot);
        return;
    case FG_IR_STOPPED:
        fg_put(w, it, "__atomic_load_n(&((fg_fault *)b[%u].data)->stops, __ATOMIC_RELAXED)",
               it->slot);
        return;
    case FG_IR_ADD_LANES:
    case FG_IR_ADD_VECTORS:
        fg_put(w, it, "%s($0, $1, $2, $3)", fg_ir_info(it->op).name);
        return;
    case FG_IR_TILE_OFFSET:
        fg_put(w, it, "fg_tile_offset($0, $1)");
        return;
    case FG_IR_BATCH_OFFSET:
        fg_put(w, it, "batch_offset(#0->strides, $1, $2)");
        return;
    case FG_IR_SPLAT:
        fg_put(w, it, "%s", splats[it->type]);
        return;
    case FG_IR_LANE:
        fg_put(w, it, "%s", lanes[first->type]);
        return;
    case FG_IR_RAMP:
        fg_put(w, it, "int_ramp($0)");
        return;
    case FG_IR_FIRST_LANES:
        fg_put(w, it, "first_lanes($0)");
        return;
    case FG_IR_NO_LANES:
        fg_put(w, it, "(mask){0}");
        return;
    case FG_IR_ANY_LANE:
        fg_put(w, it, "any_lane($0)");
        return;
    case FG_IR_MERGE:
        fg_put(w, it, "merge_%s($0, $1)", fg_combine_name(it->combine));
        return;
    case FG_IR_FOLD:
        fg_put(w, it, "lanes_%s($0)", fg_combine_name(it->combine));
        return;
    default:
        put_memory_op(w, it);
    }
}

/* Functions */

static const char *attributes_of(const fg_program *program, const fg_instruction *function)
{
    if (function->role == FG_HELPER && function->flags)
        return function->flags & FG_INLINED ? "INLINE" : "OUT_OF_LINE __attribute__((cold, const))";
    if (function->role == FG_HELPER)
        return "ROUTINE";
    if (function->role == FG_PART)
        return "static __attribute__((noinline))";
    if (program->spliced_into && function->role != FG_SETUP)
        return "INLINE";
    return function->flags & FG_FLATTENED ? "static __attribute__((flatten))" : "static";
}

static void write_entries(fg_writer *w, fg_ref ref)
{
    fg_text_put(w->out, "static const table ");
    fg_put_value_name(w->out, w->program, ref);
    for (int i = 0; i < FG_LOOKUP_ENTRIES; i++)
        fg_text_printf(w->out, "%s%a", i ? ", " : " = {{", w->program->code[ref].entries[i]);
    fg_text_put(w->out, "}};\n\n");
}

static void write_exports(fg_writer *w)
{
    const fg_program *program = w->program;
    fg_text_put(w->out, "static fg_tile_function *const body[] = {");
    FG_EACH_FUNCTION (ref, program) {
        if (program->code[ref].role != FG_ROW_CODE && program->code[ref].role != FG_ITEM_LOOP)
            continue;
        fg_put_function_name(w->out, &program->code[ref]);
        fg_text_put(w->out, ", ");
    }
    fg_text_put(w->out, "};\n\n");
    fg_line(w, "const fg_cpu_kernel fg_kernel = {");
    fg_line(w, "sizeof(struct shared), sizeof(struct row), sizeof(struct carried),");
    fg_line(w, "%d, setup, body, finish,", program->traits.has_safe_run);
    fg_line(w, "};");
}

static void write_splice(fg_writer *w)
{
    fg_line(w, "enum { FG_F32 = %d, FG_F64 = %d, FG_F16 = %d, FG_BF16 = %d, FG_I32 = %d };", FG_F32,
            FG_F64, FG_F16, FG_BF16, FG_I32);
    fg_line(w, "#define BLOCK %d", FG_BLOCK_VECTORS);
    fg_line(w, "#define SPLICE_SUMS_ITEMS %d", w->program->spliced_into->sums_items);
    fg_paste(w, "splice.h");
    fg_paste_template(w);
}

fg_status fg_write_c_kernel(fg_writer *w)
{
    w->put_own_op = put_own_op;
    write_prelude(w);
    fg_write_frames(w);
    for (fg_ref ref = 1; ref < w->program->count; ref = fg_next(w->program, ref)) {
        const fg_instruction *it = &w->program->code[ref];
        if (it->op == FG_IR_ENTRIES)
            write_entries(w, ref);
        else if (it->op == FG_IR_FUNCTION)
            fg_write_function(w, ref, attributes_of(w->program, it));
    }
    if (w->program->spliced_into)
        write_splice(w);
    else
        write_exports(w);
    return FG_OK;
}

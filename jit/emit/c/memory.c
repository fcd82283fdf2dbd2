/* The lines of a CPU kernel that move a vector between registers and a parameter's memory.
 *
 * Parameter N has the pointer pN, and if it needs one the stride stepN. The vector is the one that
 * starts `i` elements along, and if it is partial it has `n` lanes. */
#include "jit/emit/c/c.h"

bool fg_is_transposed(fg_parameter parameter)
{
    return parameter.access == FG_INTERLEAVED && !fg_is_wide_integer(parameter.dtype);
}

void fg_write_narrow_moves(fg_writer *w)
{
    unsigned used = 0, in_structs = 0, in_tables = 0; /* a bit for each type */
    FG_EACH_SLOT (slot, w) {
        const fg_parameter parameter = fg_parameter_at(w, slot);
        used |= (unsigned)fg_is_narrow(parameter.dtype) << parameter.dtype;
        in_structs |= (unsigned)fg_is_transposed(parameter) << parameter.dtype;
    }
    for (const fg_node *node = w->program->nodes; node < w->program->nodes + w->program->n_nodes;
         node++) {
        if (node->op == FG_OP_TAKE || node->op == FG_OP_TAKE_ROW)
            in_tables |= 1U << fg_parameter_at(w, (int)node->slot).dtype;
    }
    for (fg_dtype dtype = 0; used >> dtype; dtype++) {
        const char *name = fg_dtype_name(dtype), *type = fg_dtype_type(dtype);
        if (!(used >> dtype & 1))
            continue;
        fg_paste(w, "", fg_is_half(dtype) ? "halves" : "small_integers", ".h");
        if (in_structs >> dtype & 1)
            fg_line(w, "DEFINE_STRUCT_MOVES(%s, %s, PICK_HANDS)", name, type);
        if (in_tables >> dtype & 1)
            fg_line(w, "DEFINE_NARROW_TAKE(%s, %s, u%d)", name, type,
                    8 * (int)fg_dtype_bytes(dtype));
    }
}

void fg_write_pointer(fg_writer *w, int slot, int axis)
{
    const fg_parameter parameter = fg_parameter_at(w, slot);
    const char *type = fg_dtype_type(parameter.dtype);
    if (parameter.role == FG_ROLE_INDEX)
        fg_line(w, "i64 p%d = fg_tile_offset(&b[%d], tile);", slot, slot);
    else
        fg_line(w, "%s *p%d = (%s *)b[%d].data + fg_tile_offset(&b[%d], tile);", type, slot, type,
                slot, slot);

    if (parameter.access == FG_STRIDED)
        fg_line(w, "const i64 step%d = b[%d].strides[%d];", slot, slot, axis);
    else if (parameter.access == FG_INTERLEAVED)
        fg_line(w, "enum { step%d = %d };", slot, parameter.width);
    if (parameter.role == FG_ROLE_INDEX)
        fg_line(w, "const integer ramp%d = int_ramp(step%d);", slot, slot);
}

static bool is_loaded_in(const fg_writer *w, fg_ref ref, int phase)
{
    return fg_is_loaded(&w->program->nodes[ref]) && fg_is_in_phase(w, ref, phase);
}

/* One that the vector covers in whole structs, by the slot of their first component; else -1. */
static int struct_of(const fg_writer *w, int slot, fg_move move)
{
    const fg_parameter parameter = fg_parameter_at(w, slot);
    return move != FG_MOVE_PARTIAL && fg_is_transposed(parameter) ? slot - parameter.component : -1;
}

static void write_struct_loads(fg_writer *w, int stage, int phase, fg_move move)
{
    bool is_loaded[FG_MAX_PARAMETERS] = {0};
    FG_EACH_NODE (ref, w->program, stage) {
        const int first =
            is_loaded_in(w, ref, phase) ? struct_of(w, (int)w->program->nodes[ref].slot, move) : -1;
        if (first < 0 || is_loaded[first])
            continue;
        is_loaded[first] = true;
        fg_line(w, "real in%d[step%d];", first, first);
        fg_line(w, "load_structs_%s(p%d + i * step%d, step%d, in%d);",
                fg_dtype_name(fg_parameter_at(w, first).dtype), first, first, first, first);
    }
}

static void write_load(fg_writer *w, fg_ref ref, fg_move move)
{
    const fg_node *node = &w->program->nodes[ref];
    const int slot = (int)node->slot, first = struct_of(w, slot, move);
    const fg_parameter parameter = fg_parameter_at(w, slot);
    const char *dtype = fg_dtype_name(parameter.dtype);

    if (parameter.access == FG_SUPPLIED)
        fg_line(w, "%v = supplied[%d];", ref, parameter.position);
    else if (parameter.role == FG_ROLE_INDEX)
        fg_line(w, "%v = int_add(ramp%d, int_splat(p%d + i * step%d));", ref, slot, slot, slot);
    else if (node->op == FG_OP_TAKE_ROW && w->program->signature->column_axis == 1)
        fg_line(w, "%v = take_%s(p%d, %v);", ref, dtype, slot, node->operands[0]);
    else if (parameter.access == FG_BROADCAST && fg_is_narrow(parameter.dtype))
        fg_line(w, "%v = broadcast_%s(p%d);", ref, dtype, slot);
    else if (parameter.access == FG_BROADCAST)
        fg_line(w, "%v = %ssplat(*p%d);", ref, node->kind == FG_INT ? "int_" : "", slot);
    else if (first >= 0)
        fg_line(w, "%v = in%d[%d];", ref, first, parameter.component);
    else if (parameter.access != FG_CONTIGUOUS)
        fg_line(w, "%v = gather_%s(p%d + i * step%d, step%d, %s);", ref, dtype, slot, slot, slot,
                move == FG_MOVE_PARTIAL ? "n" : "LANES");
    else if (move == FG_MOVE_PARTIAL)
        fg_line(w, "%v = load_first_%s(p%d + i, n);", ref, dtype, slot);
    else
        fg_line(w, "%v = load_%s(p%d + i);", ref, dtype, slot);
}

/* Several sites may read one table, so each moves a pointer of its own to its row. */
static void write_load_from_row(fg_writer *w, fg_ref ref, fg_move move)
{
    const fg_node *node = &w->program->nodes[ref];
    const char *type = fg_dtype_type(fg_parameter_at(w, (int)node->slot).dtype);
    fg_line(w, "{");
    fg_line(w, "const %s *own = p%d + INT_LANE(%v, lane), *p%d = own;", type, (int)node->slot,
            node->operands[0], (int)node->slot);
    write_load(w, ref, move);
    fg_line(w, "}");
}

void fg_write_loads(fg_writer *w, int stage, int phase, fg_move move)
{
    write_struct_loads(w, stage, phase, move);
    FG_EACH_NODE (ref, w->program, stage) {
        if (!is_loaded_in(w, ref, phase))
            continue;
        if (w->program->nodes[ref].op == FG_OP_TAKE_ROW && w->program->signature->column_axis == 0)
            write_load_from_row(w, ref, move);
        else
            write_load(w, ref, move);
    }
}

void fg_write_store(fg_writer *w, int slot, fg_move move)
{
    const fg_parameter parameter = fg_parameter_at(w, slot);
    const char *dtype = fg_dtype_name(parameter.dtype);
    const char *verb =
        move == FG_MOVE_STREAMING && !fg_is_wide_integer(parameter.dtype) ? "stream" : "store";
    const fg_ref value = w->program->results[slot];
    const int first = struct_of(w, slot, move);

    if (first == slot)
        fg_line(w, "real out%d[step%d];", first, first);
    if (first >= 0)
        fg_line(w, "out%d[%d] = %v;", first, parameter.component, value);
    else if (parameter.access != FG_CONTIGUOUS)
        fg_line(w, "scatter_%s(p%d + i * step%d, step%d, %s, %v);", dtype, slot, slot, slot,
                move == FG_MOVE_PARTIAL ? "n" : "LANES", value);
    else if (move == FG_MOVE_PARTIAL)
        fg_line(w, "store_first_%s(p%d + i, n, %v);", dtype, slot, value);
    else
        fg_line(w, "%s_%s(p%d + i, %v);", verb, dtype, slot, value);
    if (first >= 0 && parameter.component == parameter.width - 1)
        fg_line(w, "%s_structs_%s(p%d + i * step%d, step%d, out%d);", verb, dtype, first, first,
                first, first);
}

void fg_write_fault_check(fg_writer *w, int slot, fg_move move)
{
    const fg_ref *parts = w->program->results + slot;
    fg_line(w, "check_fault(b[%d].data, %s, %v, %v, %v, %v);", slot,
            move == FG_MOVE_PARTIAL ? "n" : "LANES", parts[0], parts[1], parts[2], parts[3]);
}

void fg_write_shared_store(fg_writer *w, int slot)
{
    const fg_dtype dtype = fg_parameter_at(w, slot).dtype;
    const fg_ref value = w->program->results[slot];
    if (fg_is_narrow(dtype))
        fg_line(w, "store_first_%s(b[%d].data, 1, %v);", fg_dtype_name(dtype), slot, value);
    else
        fg_line(w, "*(%s *)b[%d].data = %v[0];", fg_dtype_type(dtype), slot, value);
}

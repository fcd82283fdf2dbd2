#include "src/fit/terms.h"

#include "src/base/base.h"

/* A value of the last two kinds can be made 0 by the data, whatever the parameters are. */
typedef enum kind { NONZERO_CONSTANT, OF_PARAMETERS, WITH_DATA_FACTOR, DATA } kind;

static kind kind_of(const fg_node *node, const uint8_t *kinds, int first_parameter)
{
    bool has_parameter = node->op == FG_OP_INPUT && (int)node->input >= first_parameter;
    bool has_data = node->op != FG_OP_CONSTANT && fg_ops[node->op].arity == 0;
    bool vanishes[FG_MAX_ARITY] = {0};
    if (node->op == FG_OP_CONSTANT)
        return node->number == 0 ? DATA : NONZERO_CONSTANT;
    for (int k = 0; k < fg_ops[node->op].arity; k++) {
        const kind own = kinds[node->operands[k]];
        has_parameter |= own == OF_PARAMETERS || own == WITH_DATA_FACTOR;
        has_data |= own == DATA;
        vanishes[k] = own >= WITH_DATA_FACTOR;
    }
    if (!has_parameter)
        return has_data || fg_reads_an_input(node) ? DATA : NONZERO_CONSTANT;
    switch (node->op) {
    case FG_OP_MUL:
        return vanishes[0] || vanishes[1] ? WITH_DATA_FACTOR : OF_PARAMETERS;
    case FG_OP_ADD:
    case FG_OP_SUB:
        return vanishes[0] && vanishes[1] ? WITH_DATA_FACTOR : OF_PARAMETERS;
    case FG_OP_WHERE:
    case FG_OP_GUARD:
        return vanishes[0] || (vanishes[1] && vanishes[2]) ? WITH_DATA_FACTOR : OF_PARAMETERS;
    case FG_OP_NEG:
    case FG_OP_DIV:
    case FG_OP_POW:
    case FG_OP_POWI:
    case FG_OP_SIN:
    case FG_OP_ANCHOR:
    case FG_OP_KEEP:
        return vanishes[0] ? WITH_DATA_FACTOR : OF_PARAMETERS;
    default:
        return OF_PARAMETERS;
    }
}

fg_status fg_find_data_factors(unsigned long long *bits, const fg_graph *graph, int first_parameter,
                               int count, const fg_expr *slopes)
{
    uint8_t *kinds = fg_allocate(graph->count, sizeof *kinds);
    if (!kinds)
        return FG_ERR_NOMEM;
    for (fg_ref ref = 0; ref < graph->count; ref++)
        kinds[ref] = (uint8_t)kind_of(&graph->nodes[ref], kinds, first_parameter);
    for (int k = 0; k < count; k++) {
        if (fg_is_plain(slopes[k]) || kinds[fg_ref_of(slopes[k])] >= WITH_DATA_FACTOR)
            *bits |= 1ULL << k;
    }
    fg_free(kinds);
    return FG_OK;
}

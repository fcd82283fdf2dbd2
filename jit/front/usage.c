#include "jit/front/usage.h"

#include "src/base/base.h"

#include <string.h>

static fg_status note_read(fg_usage *usage, const fg_node *node)
{
    fg_input_usage *input = &usage->inputs[node->input];
    if (input->is_used && input->taken != node->axis)
        return FG_FAIL(FG_ERR_ARGUMENT,
                       "input %u is used with %d of its axes consumed by fg_take(), and with %d: "
                       "pass it once for each use",
                       node->input, input->taken, node->axis);
    if (input->is_used && !input->components != !node->component)
        return FG_FAIL(FG_ERR_ARGUMENT,
                       "input %u is used both whole and through fg_at(): pass it once for each use",
                       node->input);
    if (input->is_used && !node->axis && input->has_elements != (node->op == FG_OP_ELEMENT))
        return FG_FAIL(
            FG_ERR_ARGUMENT,
            "input %u is used both whole and through fg_element(): pass it once for each use",
            node->input);
    input->has_elements |= node->op == FG_OP_ELEMENT;
    input->is_used = true;
    input->taken = node->axis;
    if (node->component > input->components)
        input->components = node->component;
    usage->has_components |= node->component > 0;
    return FG_OK;
}

static int input_behind(const fg_node *nodes, fg_ref key)
{
    if (nodes[key].op != FG_OP_CHECKED)
        return -1;
    const fg_node *index = &nodes[nodes[key].operands[0]];
    if (index->op == FG_OP_TO_INT || index->op == FG_OP_TO_INDEX)
        index = &nodes[index->operands[0]];
    return index->op == FG_OP_INPUT && !index->component ? (int)index->input : -1;
}

static fg_status note_site(fg_usage *usage, const fg_node *nodes, const fg_node *take)
{
    const fg_site site = {(int)take->input, take->operands[0],
                          input_behind(nodes, take->operands[0])};
    for (int i = 0; i < usage->n_sites; i++) {
        if (usage->sites[i].table == site.table && usage->sites[i].key == site.key)
            return FG_OK;
    }
    FG_TRY(fg_check_count("distinct uses of fg_take()", usage->n_sites + 1, FG_MAX_TAKES));
    fg_site *sites = fg_reallocate(usage->sites, (size_t)usage->n_sites + 1, sizeof *sites);
    if (!sites)
        return FG_ERR_NOMEM;
    usage->sites = sites;
    sites[usage->n_sites++] = site;
    return FG_OK;
}

int fg_label_operand(const fg_node *nodes, const fg_node *node)
{
    for (int k = 0; node->op == FG_OP_EQ && k < 2; k++) {
        const fg_node *label = &nodes[node->operands[k]], *other = &nodes[node->operands[1 - k]];
        if ((label->op == FG_OP_INPUT || label->op == FG_OP_TAKE) && other->op == FG_OP_TO_REAL &&
            nodes[other->operands[0]].op == FG_OP_COLUMN)
            return k;
    }
    return -1;
}

static fg_status note_node(fg_usage *usage, const fg_node *nodes, const fg_node *node)
{
    usage->uses_index |= node->op == FG_OP_POSITION;
    usage->checks_indices |= node->op == FG_OP_CHECKED || fg_label_operand(nodes, node) >= 0;
    usage->has_row_ops |=
        fg_ops[node->op].reduces_row || node->op == FG_OP_COLUMN || node->op == FG_OP_COLUMNS;
    if (node->op == FG_OP_PACK || node->op == FG_OP_WEIGHTED)
        return FG_FAIL(FG_ERR_ARGUMENT,
                       "what fg_%s() gives must be a result of the callback, and not be computed "
                       "with any further",
                       fg_ops[node->op].name);
    if (node->op == FG_OP_GRAD && fg_reads_an_input(&nodes[node->operands[1]]))
        usage->inputs[nodes[node->operands[1]].input].is_differentiated = true;
    if (node->op == FG_OP_EXTENT) {
        usage->inputs[node->input].measured |= 1U << node->axis;
        usage->measures_inputs = true;
    }
    /* A loop watches the record of faults, to learn when it is to stop. */
    if (node->op == FG_OP_LOOP)
        usage->has_loops = usage->checks_indices = true;
    if (node->op == FG_OP_TAKE && !usage->inputs[node->input].is_dense)
        FG_TRY(note_site(usage, nodes, node));
    return fg_reads_an_input(node) ? note_read(usage, node) : FG_OK;
}

/* What leads to a node. */
typedef struct lineage {
    fg_sources sources;
    fg_sources values; /* Those that are not behind a condition or an index. */
    bool is_algebraic; /* Nothing but algebraic ops and powers lies between those and the node. */
    bool is_compared;  /* The node is a comparison, or a term on one side of one. */
    int grad_depth;
} lineage;

static void add_sources(fg_sources *to, const fg_sources *from)
{
    to->has_column |= from->has_column;
    for (int word = 0; word < FG_MAX_INPUTS / 64; word++)
        to->inputs[word] |= from->inputs[word];
}

static bool converts(fg_op op)
{
    return op == FG_OP_TO_REAL || op == FG_OP_TO_INT;
}

static void trace_lineage(lineage *own, const fg_node *node, const lineage *earlier)
{
    const fg_op_info *info = &fg_ops[node->op];
    own->sources.has_column = node->op == FG_OP_COLUMN || node->op == FG_OP_POSITION;
    const bool reads = fg_reads_an_input(node);
    if (reads)
        own->sources.inputs[node->input / 64] = (uint64_t)1 << node->input % 64;
    own->values = own->sources;
    own->values.has_column = node->op == FG_OP_COLUMN;
    own->is_algebraic = fg_has_double_form(node->op) || info->arity == 0 || reads ||
                        converts(node->op) || fg_is_identity(node->op) || node->op == FG_OP_STATE;

    for (int k = 0; k < (node->op == FG_OP_KEEP ? 1 : info->arity); k++) {
        const lineage *operand = &earlier[node->operands[k]];
        if (operand->grad_depth > own->grad_depth)
            own->grad_depth = operand->grad_depth;
        /* A derivative has the shape of what it is taken in. */
        if (info->reduces_row || (node->op == FG_OP_GRAD && k == 0))
            continue;
        add_sources(&own->sources, &operand->sources);
        if (!reads && (node->op != FG_OP_WHERE || k > 0)) {
            add_sources(&own->values, &operand->values);
            own->is_algebraic &= operand->is_algebraic;
        }
    }
    own->grad_depth += node->op == FG_OP_GRAD;
}

static bool is_sum(fg_op op)
{
    return op == FG_OP_ADD || op == FG_OP_SUB;
}

/* So `abs(column - label) < 2` compares the label with the column too. */
static void mark_compared(const fg_graph *graph, lineage *lineages)
{
    for (fg_ref ref = graph->count; ref-- > 0;) {
        const fg_node *node = &graph->nodes[ref];
        const bool compares = fg_ops[node->op].typing == FG_COMPARISON;
        const bool passes_on = compares || is_sum(node->op) || converts(node->op) ||
                               node->op == FG_OP_NEG || node->op == FG_OP_ABS;
        lineages[ref].is_compared |= compares;
        for (int k = 0; passes_on && k < fg_ops[node->op].arity; k++)
            lineages[node->operands[k]].is_compared |= lineages[ref].is_compared;
    }
}

static bool have_same_inputs(const fg_sources *a, const fg_sources *b)
{
    return memcmp(a->inputs, b->inputs, sizeof a->inputs) == 0;
}

static bool has_inputs(const fg_sources *sources)
{
    return !have_same_inputs(sources, &(fg_sources){0});
}

static fg_status note_column_test(fg_usage *usage, const fg_node *node, const lineage *lineages)
{
    const lineage *a = &lineages[node->operands[0]], *b = &lineages[node->operands[1]];
    fg_column_test test = {a->values.has_column ? b->sources : a->sources, a->sources};
    add_sources(&test.both_sides, &b->sources);
    if (a->values.has_column == b->values.has_column || !has_inputs(&test.labels))
        return FG_OK;
    for (int i = 0; i < usage->column_tests.count; i++) {
        if (have_same_inputs(&usage->column_tests.at[i].labels, &test.labels) &&
            have_same_inputs(&usage->column_tests.at[i].both_sides, &test.both_sides))
            return FG_OK;
    }
    return FG_APPEND(usage->column_tests, test);
}

static fg_status note_term(fg_usage *usage, const lineage *term)
{
    bool is_new = term->is_algebraic && has_inputs(&term->values);
    for (int i = 0; is_new && i < usage->algebraic_terms.count; i++)
        is_new = !have_same_inputs(&usage->algebraic_terms.at[i], &term->values);
    return is_new ? FG_APPEND(usage->algebraic_terms, term->values) : FG_OK;
}

static fg_status note_reduction(fg_usage *usage, const lineage *term, int n_inputs)
{
    for (int i = 0; i < n_inputs; i++) {
        usage->inputs[i].is_reduced |= fg_is_source(&term->sources, i);
        usage->inputs[i].is_summed |= fg_is_source(&term->values, i);
    }
    return note_term(usage, term);
}

static fg_status note_lineages(fg_usage *usage, fg_rooted function, int n_inputs, lineage *lineages)
{
    const fg_graph *graph = function.graph;
    mark_compared(graph, lineages);
    for (fg_ref ref = 0; ref < graph->count; ref++) {
        const fg_node *node = &graph->nodes[ref];
        lineage *own = &lineages[ref];
        trace_lineage(own, node, lineages);
        if (own->grad_depth > usage->grad_depth)
            usage->grad_depth = own->grad_depth;
        for (int i = 0; node->op == FG_OP_CHECKED && !node->checked_input && i < n_inputs; i++)
            usage->inputs[i].is_label |= fg_is_source(&own->sources, i);
        if (fg_ops[node->op].reduces_row)
            FG_TRY(note_reduction(usage, &lineages[node->operands[0]], n_inputs));
        if (node->kind == FG_REAL &&
            (node->op == FG_OP_STATE || node->op == FG_OP_STEP || node->op == FG_OP_SUM_OVER))
            FG_TRY(note_term(usage, &lineages[node->operands[fg_ops[node->op].arity - 1]]));
        if (fg_ops[node->op].typing == FG_COMPARISON || (is_sum(node->op) && own->is_compared))
            FG_TRY(note_column_test(usage, node, lineages));
    }
    for (int i = 0; i < function.n_roots; i++)
        usage->outputs[i] = lineages[function.roots[i]].sources;
    for (int i = 0; i < usage->n_sites; i++)
        usage->sites[i].sources = lineages[usage->sites[i].key].sources;
    return FG_OK;
}

static fg_status find_sources(fg_usage *usage, fg_rooted function, int n_inputs)
{
    usage->outputs = fg_allocate((size_t)function.n_roots, sizeof *usage->outputs);
    lineage *lineages =
        usage->outputs ? fg_allocate(function.graph->count, sizeof *lineages) : NULL;
    const fg_status status =
        lineages ? note_lineages(usage, function, n_inputs, lineages) : FG_ERR_NOMEM;
    fg_free(lineages);
    return status;
}

fg_status fg_usage_find(fg_usage *usage, fg_rooted function, int n_inputs)
{
    const fg_graph *graph = function.graph;
    int n_loops = 0;
    usage->inputs = fg_allocate((size_t)n_inputs, sizeof *usage->inputs);
    if (!usage->inputs)
        return FG_ERR_NOMEM;
    for (const fg_node *node = graph->nodes; node < graph->nodes + graph->count; node++) {
        if (node->op == FG_OP_ELEMENT || (node->op == FG_OP_TAKE && node->level & FG_BY_STEPS))
            usage->inputs[node->input].is_dense = usage->has_dense_inputs = true;
        n_loops += node->op == FG_OP_LOOP;
    }
    FG_TRY(fg_check_count("loops", n_loops, FG_MAX_LOOPS));
    for (fg_ref ref = 0; ref < graph->count; ref++)
        FG_TRY(note_node(usage, graph->nodes, &graph->nodes[ref]));
    return usage->has_row_ops || usage->n_sites || usage->has_loops
               ? find_sources(usage, function, n_inputs)
               : FG_OK;
}

fg_status fg_usage_note_weight(fg_usage *usage, const fg_graph *graph, fg_ref weight)
{
    bool *has_slope = fg_allocate(weight + 1, sizeof *has_slope);
    if (!has_slope)
        return FG_ERR_NOMEM;
    has_slope[weight] = true;
    for (fg_ref ref = weight + 1; ref-- > 0;) {
        const fg_node *node = &graph->nodes[ref];
        if (fg_reads_an_input(node))
            usage->inputs[node->input].moves_weight |= has_slope[ref];
        const bool passes_on = has_slope[ref] && (!fg_ops[node->op].flat || node->op == FG_OP_GRAD);
        for (int k = 0; passes_on && k < fg_ops[node->op].arity; k++)
            has_slope[node->operands[k]] = true;
    }
    fg_free(has_slope);
    return FG_OK;
}

void fg_usage_free(fg_usage *usage)
{
    fg_free(usage->inputs);
    fg_free(usage->sites);
    fg_free(usage->outputs);
    fg_free(usage->column_tests.at);
    fg_free(usage->algebraic_terms.at);
}

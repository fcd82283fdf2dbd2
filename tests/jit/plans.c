#include "tests/jit/plans.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

static fg_parameter *add(fg_signature *s, fg_parameter parameter)
{
    const bool is_integer = parameter.role == FG_ROLE_INDEX || parameter.role == FG_ROLE_COLUMNS;
    parameter.dtype = is_integer ? FG_I64 : s->dtype;
    parameter.access = parameter.role == FG_ROLE_INDEX ? FG_STRIDED : FG_CONTIGUOUS;
    s->parameters[s->n_parameters] = parameter;
    return &s->parameters[s->n_parameters++];
}

static fg_scope scope_of(char letter)
{
    return tolower(letter) == 's'   ? FG_SCOPE_SHARED
           : tolower(letter) == 'r' ? FG_SCOPE_ROW
                                    : FG_SCOPE_ITEM;
}

static fg_signature *signature_of(loss l, const fg_function *f)
{
    fg_signature *s = calloc(1, fg_signature_bytes(2 * f->n_inputs + 5));
    *s = (fg_signature){.dtype = l.dtype,
                        .fast = l.fast,
                        .is_mean = l.is_mean,
                        .rank = 2,
                        .has_rows = f->usage.has_row_ops,
                        .loss_is_per_row = f->usage.has_row_ops,
                        .column_axis = l.rows_are_short};
    ck_assert_int_eq((int)strlen(l.inputs), f->n_inputs);
    for (int i = 0; i < f->n_inputs; i++) {
        fg_parameter *input = add(
            s, (fg_parameter){(uint16_t)i, .role = FG_ROLE_INPUT, .scope = scope_of(l.inputs[i])});
        input->dtype = l.inputs[i] == 'b' ? FG_U8 : l.inputs[i] == 'w' ? FG_I64 : s->dtype;
    }
    add(s, (fg_parameter){.role = FG_ROLE_VALUE, .scope = FG_SCOPE_SHARED});
    for (int i = 0; i < f->n_inputs; i++) {
        if (isupper(l.inputs[i]))
            add(s, (fg_parameter){(uint16_t)i, .role = FG_ROLE_GRADIENT,
                                  .scope = scope_of(l.inputs[i])});
    }
    add(s, (fg_parameter){.role = FG_ROLE_COUNT});
    add(s, (fg_parameter){.role = FG_ROLE_DIVISOR});
    if (s->has_rows) {
        add(s, (fg_parameter){
                   .index_kind = FG_INDEX_COLUMN, .role = FG_ROLE_INDEX, .scope = FG_SCOPE_ITEM});
        add(s, (fg_parameter){.role = FG_ROLE_COLUMNS});
    }
    return s;
}

static fg_function *function_of(loss l)
{
    fg_function *f = l.formula ? parse(l.formula) : NULL;
    if (!f)
        ASSERT_OK(fg_trace(&f, l.callback, (int)strlen(l.inputs), NULL));
    return f;
}

census lowered(loss l, unsigned rewrites)
{
    fg_function *f = function_of(l);
    fg_signature *signature = signature_of(l, f);
    fg_lowering lowering = {f, signature, rewrites};
    ASSERT_OK(fg_lower(&lowering));

    census counts = {0};
    const fg_graph *graph = lowering.results.graph;
    uint32_t *uses = fg_count_uses(lowering.results);
    for (fg_ref ref = 0; ref < graph->count; ref++) {
        if (uses[ref] && graph->nodes[ref].op != FG_OP_CONSTANT) {
            counts.ops[graph->nodes[ref].op]++;
            counts.kinds[graph->nodes[ref].kind]++;
        }
    }
    fg_free(uses);
    fg_lowering_free(&lowering);
    free(signature);
    fg_function_free(f);
    return counts;
}

fg_program *plan(loss l, fg_target target, int n_passes)
{
    const bool is_cuda = target.processor == FG_ON_CUDA;
    fg_function *f = function_of(l);
    fg_signature *signature = signature_of(l, f);
    fg_lowering lowering = {f, signature, FG_FUSE_PRODUCTS | (is_cuda ? FG_FUSE_EXP_SUMS : 0)};
    fg_program *program;
    ASSERT_OK(fg_program_create(&program, signature));
    program->target = target;
    ASSERT_OK(fg_lower(&lowering));
    ASSERT_OK(fg_place(program, lowering.results));
    ASSERT_OK(fg_verify_program(program, "place"));

    fg_program_pass *const passes[] = {fg_outline, is_cuda ? fg_group_items : fg_vectorize,
                                       fg_prune};
    for (int i = 0; i < n_passes && i < COUNT(passes); i++)
        ASSERT_OK(fg_run_pass(program, passes[i], "under test"));
    fg_lowering_free(&lowering);
    free(signature);
    fg_function_free(f);
    return program;
}

fg_ref find_op(const fg_program *program, unsigned op, int n)
{
    for (fg_ref ref = 1; ref < program->count; ref++) {
        if (program->code[ref].op == op && n-- == 0)
            return ref;
    }
    return 0;
}

fg_ref find_function(const fg_program *program, fg_function_role role, int n)
{
    for (fg_ref ref = 1; ref < program->count; ref++) {
        const fg_instruction *it = &program->code[ref];
        if (it->op == FG_IR_FUNCTION && it->role == role && it->ordinal == (uint32_t)n)
            return ref;
    }
    return 0;
}

int count_ops(const fg_program *program, fg_ref region, unsigned op)
{
    int count = 0;
    for (fg_ref ref = region + 1; ref < (region ? program->code[region].end : program->count);
         ref++)
        count += program->code[ref].op == op;
    return count;
}

#include "jit/lower/lower.h"
#include "jit/lower/specialize.h"
#include "src/base/base.h"

/* Each role's parameters are consecutive, and so are their derivatives. */
typedef struct span {
    fg_derivative *at;
    int count;
} span;

typedef struct builder {
    fg_specialized s;
    fg_expr divisor;
    fg_bad_index bad;
    fg_weighting weighting;     /* Without a weight, its objective is the first root. */
    fg_derivative *derivatives; /* Each parameter has one. */
    span roles[FG_N_ROLES];
    span tangents; /* An input that moves has one, and such a table has one for each site. */
} builder;

static bool is_table(const builder *p, fg_parameter parameter)
{
    return p->s.f->usage.inputs[parameter.position].taken > 0;
}

static bool is_dense(const builder *p, fg_parameter parameter)
{
    return p->s.f->usage.inputs[parameter.position].is_dense;
}

/* Whether a read is of the input and the component that a derivative's parameter is in. */
static bool belongs_to(const builder *p, fg_dense_read read, int slot)
{
    const fg_parameter *all = p->s.signature->parameters;
    return all[read.slot].position == all[slot].position &&
           all[read.slot].component == all[slot].component;
}

/* Two sites may turn out to have one key, and their one read must then count once. */
static bool repeats_a_site(const builder *p, int site)
{
    const fg_site *sites = p->s.f->usage.sites;
    for (int earlier = 0; earlier < site; earlier++) {
        if (sites[earlier].table == sites[site].table &&
            fg_is_same(p->s.keys[earlier], p->s.keys[site]))
            return true;
    }
    return false;
}

/* The input's value that a tangent or a gradient belongs to. A component past those that the
 * function reads has no parameter, and stands for itself, as nothing depends on it. */
static fg_expr subject_of(const builder *p, int slot, int site)
{
    const fg_parameter own = p->s.signature->parameters[slot];
    const int input = fg_slot_of(p->s.signature, FG_ROLE_INPUT, own.position, own.component);
    if (input < 0 || is_dense(p, own) || (is_table(p, own) && repeats_a_site(p, site)))
        return fg_parameter_value(&p->s, slot);
    return is_table(p, own) ? fg_table_value(&p->s, input, site) : fg_parameter_value(&p->s, input);
}

static void add_tangents(builder *p, int slot)
{
    const fg_parameter own = p->s.signature->parameters[slot];
    span *tangents = &p->tangents;
    for (int i = 0; i < p->s.dense_reads.count; i++) {
        const fg_dense_read read = p->s.dense_reads.at[i];
        if (belongs_to(p, read, slot))
            tangents->at[tangents->count++] =
                (fg_derivative){fg_dense_value(&p->s, read.slot, read.key),
                                fg_dense_value(&p->s, slot, read.key), .is_dense_read = true};
    }
    if (!is_table(p, own) && !is_dense(p, own))
        tangents->at[tangents->count++] =
            (fg_derivative){subject_of(p, slot, 0), fg_parameter_value(&p->s, slot)};
    for (int site = 0; site < p->s.f->usage.n_sites; site++) {
        if (p->s.f->usage.sites[site].table == own.position)
            tangents->at[tangents->count++] =
                (fg_derivative){subject_of(p, slot, site), fg_table_value(&p->s, slot, site)};
    }
}

enum { N_WEIGHT_TANGENTS = 2 };

/* A gradient is proportional to the unit, so that can shrink in place of the divisor's growth. */
static void add_weight_tangents(builder *p)
{
    const fg_expr growth = fg_weight_part_or(&p->s, FG_WEIGHT_GROWTH, 0);
    if (fg_is_plain(growth))
        return;
    const fg_expr unit = fg_weight_part_or(&p->s, FG_WEIGHT_UNIT, 1);
    span *tangents = &p->tangents;
    tangents->at[tangents->count++] = (fg_derivative){unit, fg_neg(fg_mul(unit, growth))};
    tangents->at[tangents->count++] =
        (fg_derivative){fg_weight_part_or(&p->s, FG_WEIGHT_MEAN, 0),
                        fg_weight_part_or(&p->s, FG_WEIGHT_MEAN_TANGENT, 0)};
}

/* Says what each parameter is a derivative of, and for those that are read, what its value is. */
static fg_status find_subjects(builder *p)
{
    const fg_signature *signature = p->s.signature;
    for (int slot = 0; slot < signature->n_parameters; slot++) {
        span *role = &p->roles[signature->parameters[slot].role];
        if (role->count++ == 0)
            role->at = &p->derivatives[slot];
    }
    const int of_sites = p->roles[FG_ROLE_TANGENT].count * fg_width(p->s.f->usage.n_sites);
    p->tangents.at = fg_allocate((size_t)of_sites + p->s.dense_reads.count + N_WEIGHT_TANGENTS,
                                 sizeof *p->tangents.at);
    if (!p->tangents.at)
        return FG_ERR_NOMEM;

    for (int slot = 0; slot < signature->n_parameters; slot++) {
        const fg_parameter parameter = signature->parameters[slot];
        const fg_role role = parameter.role;
        fg_derivative *d = &p->derivatives[slot];
        if (role == FG_ROLE_TANGENT)
            add_tangents(p, slot);
        if (role == FG_ROLE_GRADIENT || role == FG_ROLE_GRADIENT_TANGENT)
            d->of = subject_of(p, slot, parameter.site);
        if (role == FG_ROLE_COTANGENT || role == FG_ROLE_VALUE || role == FG_ROLE_VALUE_TANGENT)
            d->of = p->s.roots[p->s.f->outputs[parameter.position].root + parameter.component];
        if (role == FG_ROLE_COTANGENT)
            *d = (fg_derivative){d->of, fg_parameter_value(&p->s, slot),
                                 parameter.cotangent_is_per_row};
    }
    add_weight_tangents(p);
    return fg_graph_status(p->s.graph);
}

/* Appends the reads that add to a gradient. Their terms are divided as a per-item gradient is. */
static void add_dense_reads(span *subjects, const builder *p, int slot)
{
    for (int i = 0; i < p->s.dense_reads.count; i++) {
        const fg_dense_read read = p->s.dense_reads.at[i];
        if (belongs_to(p, read, slot))
            subjects->at[subjects->count++] = (fg_derivative){
                fg_dense_value(&p->s, read.slot, read.key), fg_div(1, p->divisor),
                .is_dense_read = true, (uint32_t)slot, fg_dense_offset(&p->s, slot, read.key)};
    }
}

/* Each dense gradient gets the effect that fills them all. */
static fg_status pull_back(const builder *p, span gradients)
{
    fg_derivative loss = {p->weighting.objective, fg_const(1), p->s.signature->loss_is_per_row};
    const span seeds =
        p->roles[FG_ROLE_COTANGENT].count ? p->roles[FG_ROLE_COTANGENT] : (span){&loss, 1};
    if (!gradients.count)
        return FG_OK;
    span all = {fg_allocate((size_t)gradients.count + p->s.dense_reads.count, sizeof *all.at),
                gradients.count};
    if (!all.at)
        return FG_ERR_NOMEM;
    const int first = (int)(gradients.at - p->derivatives);
    for (int i = 0; i < gradients.count; i++) {
        all.at[i] = gradients.at[i];
        add_dense_reads(&all, p, first + i);
    }
    const fg_status status =
        fg_pull_back(p->s.graph, &p->s.batch, seeds.count, seeds.at, all.count, all.at);
    for (int i = 0; i < gradients.count; i++) {
        const bool has_effect = fg_is_dense_gradient(p->s.signature->parameters[first + i]) &&
                                all.count > gradients.count;
        gradients.at[i].value = all.at[has_effect ? gradients.count : i].value;
    }
    fg_free(all.at);
    return status;
}

static fg_status push_forward(const builder *p, span seeds, span results)
{
    return results.count ? fg_push_forward(p->s.graph, &p->s.batch, seeds.count, seeds.at,
                                           results.count, results.at)
                         : FG_OK;
}

/* A row is the gradient's tangent along one input. Half is mirrored, and so exactly symmetric. */
static fg_status build_hessian(const builder *p)
{
    const span gradients = p->roles[FG_ROLE_GRADIENT];
    fg_derivative *const matrix = p->roles[FG_ROLE_HESSIAN].at;
    const ptrdiff_t size = matrix ? gradients.count : 0;
    for (int i = 0; i < size; i++) {
        fg_derivative along = {gradients.at[i].of, fg_const(1)}, *row = matrix + i * size;
        for (int j = 0; j <= i; j++)
            row[j].of = gradients.at[j].value;
        FG_TRY(push_forward(p, (span){&along, 1}, (span){row, i + 1}));
        for (int j = 0; j < i; j++)
            matrix[j * size + i] = row[j];
    }
    return FG_OK;
}

/* The mean and the divisor move with the inputs too, which adds two outer products. */
static fg_status add_moving_weights(const builder *p)
{
    const span gradients = p->roles[FG_ROLE_GRADIENT];
    fg_derivative *const matrix = p->roles[FG_ROLE_HESSIAN].at, slopes[FG_MAX_HESSIAN];
    if (!matrix || fg_is_plain(p->weighting.weight))
        return FG_OK;
    const fg_derivative weight = {p->weighting.weight, fg_const(1),
                                  p->s.signature->loss_is_per_row};
    const ptrdiff_t size = gradients.count;
    for (int i = 0; i < size; i++)
        slopes[i] = (fg_derivative){gradients.at[i].of};
    FG_TRY(fg_pull_back(p->s.graph, &p->s.batch, 1, &weight, gradients.count, slopes));
    for (int i = 0; i < size; i++)
        slopes[i].value = fg_div(slopes[i].value, p->divisor);
    for (int i = 0; i < size; i++) {
        for (int j = 0; j < size; j++) {
            const fg_expr products = fg_add(fg_mul(gradients.at[i].value, slopes[j].value),
                                            fg_mul(gradients.at[j].value, slopes[i].value));
            matrix[i * size + j].value = fg_sub(matrix[i * size + j].value, products);
        }
    }
    return FG_OK;
}

static fg_status differentiate(const builder *p)
{
    const span products = p->roles[FG_ROLE_GRADIENT_TANGENT];
    FG_TRY(push_forward(p, p->tangents, p->roles[FG_ROLE_VALUE_TANGENT]));
    FG_TRY(pull_back(p, p->roles[FG_ROLE_GRADIENT]));
    FG_TRY(build_hessian(p));
    FG_TRY(add_moving_weights(p));
    FG_TRY(pull_back(p, products));
    for (int i = 0; i < products.count; i++)
        products.at[i].of = products.at[i].value;
    return push_forward(p, p->tangents, products);
}

static fg_expr sum_of_all(const builder *p, fg_expr each)
{
    if (fg_has_rows(&p->s.batch) && !p->s.signature->loss_is_per_row)
        each = fg_sum_in_batch(&p->s.batch, FG_OP_ROW_SUM, each);
    return fg_sum_in_batch(&p->s.batch, FG_OP_TOTAL, each);
}

/* Over no items a total is 0, whatever the chain rule after the sum would make of that. */
static fg_expr finish_sum(const builder *p, fg_expr sum)
{
    return fg_where(fg_gt(p->s.batch.sums[0].count, 0), fg_div(sum, p->divisor), 0);
}

static fg_expr gradient_of(const builder *p, fg_parameter parameter, fg_expr slope)
{
    if (parameter.scope == FG_SCOPE_SHARED)
        return finish_sum(p, slope);
    /* Back ends divide the sums over axes themselves, and those that they scatter by keys. */
    if (parameter.scope == FG_SCOPE_AXES || fg_is_dense_gradient(parameter) ||
        fg_slot_of(p->s.signature, FG_ROLE_KEY, parameter.position, 0) >= 0)
        return slope;
    return fg_mul(slope, fg_div(1, p->divisor));
}

static fg_expr value_of(const builder *p, fg_parameter parameter, fg_expr each)
{
    if (parameter.scope != FG_SCOPE_SHARED)
        return each;
    if (p->s.signature->combine == FG_COMBINE_SUM)
        return finish_sum(p, sum_of_all(p, each));
    return fg_is_per_item(each) ? FG_APPLY(TOTAL, each) : each;
}

static fg_expr index_of(const builder *p, fg_index_kind kind, int input)
{
    return fg_parameter_value(&p->s,
                              fg_qualified_slot(p->s.signature, FG_ROLE_INDEX, input, (int)kind));
}

/* A source that is negative says that the position is that of a row. */
static fg_expr fault_part(const builder *p, fg_fault_part part)
{
    const bool per_row = fg_has_rows(&p->s.batch) && !fg_is_per_item(p->bad.source);
    const int skipped = p->s.signature->n_implicit_inputs;
    fg_expr source = skipped ? fg_max(fg_sub(p->bad.source, skipped), 0) : p->bad.source;
    if (p->s.signature->is_tile_callback) /* A masked item has no fault: see jit/ir/template.h. */
        source = fg_where(fg_eq(fg_parameter_value(&p->s, 0), -INFINITY), 0, source);
    const fg_expr parts[FG_FAULT_PARTS] = {per_row ? fg_neg(source) : source,
                                           index_of(p, per_row ? FG_INDEX_ROW : FG_INDEX_ITEM, 0),
                                           p->bad.value, p->bad.limit};
    return parts[part];
}

/* In the pass that adds up the weights, the divisor is their number. */
static fg_expr per_weight(const builder *p, fg_expr each)
{
    const fg_expr weight = finish_sum(p, sum_of_all(p, p->s.roots[1]));
    return fg_where(fg_eq(weight, 0), 0, fg_div(finish_sum(p, sum_of_all(p, each)), weight));
}

static fg_expr tangent_of(const builder *p, fg_expr e)
{
    fg_derivative tangent = {e, fg_const(NAN)};
    push_forward(p, p->tangents, (span){&tangent, 1}); /* The graph keeps any error. */
    return tangent.value;
}

static fg_expr weight_part(const builder *p, fg_parameter parameter)
{
    const fg_expr *shares = p->s.roots;
    const fg_weight_sum weights =
        fg_normalize_weights(sum_of_all(p, shares[1]), p->divisor, p->s.signature->dtype);
    switch (parameter.weight_part) {
    case FG_WEIGHT_SUM:
        return parameter.role == FG_ROLE_WEIGHT ? fg_where(fg_eq(weights.sum, 0), 1, weights.sum)
                                                : weights.sum;
    case FG_WEIGHT_UNIT:
        return weights.unit;
    case FG_WEIGHT_MEAN:
        return per_weight(p, shares[0]);
    case FG_WEIGHT_GROWTH:
        return per_weight(p, tangent_of(p, shares[1]));
    default:
        return fg_sub(per_weight(p, tangent_of(p, shares[0])),
                      fg_mul(per_weight(p, shares[0]), per_weight(p, tangent_of(p, shares[1]))));
    }
}

static fg_expr result_of(const builder *p, fg_parameter parameter, fg_derivative d)
{
    switch (parameter.role) {
    case FG_ROLE_VALUE:
        return value_of(p, parameter, d.of);
    case FG_ROLE_VALUE_TANGENT:
        return value_of(p, parameter, d.value);
    case FG_ROLE_COPY:
        return fg_parameter_value(&p->s, 0);
    case FG_ROLE_WEIGHT:
    case FG_ROLE_WEIGHT_SUM:
        return weight_part(p, parameter);
    case FG_ROLE_KEY:
        return is_table(p, parameter) ? p->s.keys[parameter.site]
                                      : index_of(p, FG_INDEX_INPUT_ROW, parameter.position);
    case FG_ROLE_FAULT:
        return fault_part(p, parameter.fault_part);
    default:
        return gradient_of(p, parameter, d.value);
    }
}

/* A real saturates in every integer type, but an integer keeps its low bits in an i32. */
static fg_ref as_stored(const builder *p, fg_parameter parameter, fg_expr result)
{
    if (parameter.dtype == FG_I32 && fg_kind_of(result) != FG_INT)
        result = fg_clamp(fg_to_int(result), INT32_MIN, INT32_MAX);
    return fg_graph_ref(p->s.graph, result, fg_is_wide_integer(parameter.dtype) ? FG_INT : FG_REAL);
}

/* Weighs the roots, and makes them 0 for an item that is left out or has a bad index. */
static fg_status mask_roots(builder *p)
{
    fg_specialized *s = &p->s;
    const int cotangent = fg_slot_of(s->signature, FG_ROLE_COTANGENT, 0, 0);
    const fg_expr is_left_out = s->signature->skips_zero_cotangents
                                    ? fg_eq(fg_parameter_value(s, cotangent), 0)
                                    : fg_const(0);
    if (s->f->is_weighted)
        return fg_apply_weight(&p->weighting, &p->bad, s, is_left_out);
    if (s->signature->skips_zero_cotangents)
        s->roots[0] = fg_where(is_left_out, 0, s->roots[0]);
    if (s->f->usage.checks_indices)
        FG_TRY(fg_mask_bad_indices(&p->bad, s->graph, &s->batch, s->f->n_roots, s->roots));
    p->weighting.objective = s->roots[0];
    return FG_OK;
}

static fg_status build(builder *p, fg_ref *roots)
{
    const fg_signature *signature = p->s.signature;
    FG_TRY(fg_specialize(&p->s));
    FG_TRY(mask_roots(p));
    p->divisor = signature->is_mean
                     ? fg_parameter_value(&p->s, fg_slot_of(signature, FG_ROLE_DIVISOR, 0, 0))
                     : fg_const(1);
    FG_TRY(find_subjects(p));
    FG_TRY(differentiate(p));
    for (int slot = 0; slot < signature->n_parameters; slot++) {
        const fg_parameter parameter = signature->parameters[slot];
        if (fg_is_written(parameter))
            *roots++ = as_stored(p, parameter, result_of(p, parameter, p->derivatives[slot]));
    }
    return fg_graph_status(p->s.graph);
}

fg_status fg_build_results(fg_graph *graph, fg_ref *roots, const fg_function *f,
                           const fg_signature *signature)
{
    builder p = {{graph, f, signature}};
    p.derivatives = fg_allocate(signature->n_parameters, sizeof *p.derivatives);
    const fg_status status = p.derivatives ? build(&p, roots) : FG_ERR_NOMEM;
    fg_specialized_free(&p.s);
    fg_free(p.derivatives);
    fg_free(p.tangents.at);
    return status;
}

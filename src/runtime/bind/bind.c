#include "src/runtime/bind/bind.h"

#include "src/base/base.h"

#include <inttypes.h>

enum {
    NO_SITE = UINT16_MAX, /* The scatter that sums a broadcast input's gradient has this. */
    /* This covers the count, the columns, three indices, a limit, a divisor, two weights and a
       fault. */
    MAX_EXTRAS = 6 + 3 * FG_WEIGHT_PARTS + FG_FAULT_PARTS,
};

/* Scatters */

/* A scatter whose keys and terms have offsets among the intermediates, and no addresses yet. */
typedef struct placed_scatter {
    int site;
    bool per_row, has_columns;
    fg_scatter scatter;
    size_t keys, terms;
    size_t wide_sums; /* Unless it is 0, earlier scatters leave their unrounded sums here. */
} placed_scatter;

/* Advances to the next site that adds to a gradient. The first follows a site of -1. */
static bool next_site(const fg_usage *usage, const fg_argument *gradient, int *site)
{
    if (!gradient->taken) {
        *site = *site < 0 ? NO_SITE : -1;
        return *site >= 0;
    }
    do
        ++*site;
    while (*site < usage->n_sites && usage->sites[*site].table != gradient->parameter.position);
    return *site < usage->n_sites;
}

static bool is_last_of_several(const fg_usage *usage, const fg_argument *gradient, int site)
{
    int first = -1;
    return next_site(usage, gradient, &first) && first != site &&
           !next_site(usage, gradient, &site);
}

/* Without columns, each component's terms are consecutive, so that kernels store whole vectors. */
static placed_scatter place_scatter(const fg_request *request, const fg_arguments *a,
                                    const fg_argument *gradient, int site, size_t *bytes)
{
    const fg_tensor *t = gradient->tensor;
    placed_scatter s = {site, .has_columns = gradient->parameter.scope == FG_SCOPE_ITEM};
    s.per_row = site == NO_SITE || fg_site_is_per_row(a, site);

    fg_scatter *job = &s.scatter;
    *job = (fg_scatter){t->data, t->dtype, .n_units = s.per_row ? a->n_rows : a->n_items};
    job->width = fg_width(gradient->components) * (s.has_columns ? a->n_columns : 1);
    job->n_keys = job->width ? t->size / job->width : 0;
    if (fg_greatest(fg_greatest(job->n_units, job->n_keys), job->width) >= INT32_MAX ||
        job->n_units * job->width > INT64_C(1) << 48)
        return (placed_scatter){.site = -1};
    /* An odd number of cache lines apart, so that the components do not compete for one set. */
    job->term_stride = s.has_columns ? 1 : (fg_divide_up(job->n_units, 16) | 1) * 16;
    job->unit_stride = s.has_columns ? job->width : 1;

    const int64_t n_terms = job->width * (s.has_columns ? job->n_units : job->term_stride);
    s.keys = fg_reserve(bytes, (size_t)job->n_units * sizeof(int32_t));
    s.terms = fg_reserve(bytes, (size_t)n_terms * fg_dtype_bytes(a->dtype));
    if (t->dtype != a->dtype && is_last_of_several(&request->f->usage, gradient, site))
        s.wide_sums = fg_reserve(bytes, (size_t)t->size * fg_dtype_bytes(a->dtype));
    return s;
}

static size_t reserve_divisor(void)
{
    size_t bytes = 0;
    fg_reserve(&bytes, FG_WEIGHT_PARTS * sizeof(double));
    return bytes;
}

static fg_status add_scatter_needs(fg_needs *needs, const fg_request *request,
                                   const fg_arguments *a, const fg_argument *gradient)
{
    if (!fg_tensor_is_packed(gradient->tensor))
        return FG_FAIL(FG_ERR_SHAPE, "%s is a scattered sum, so it must be row-major with no gaps",
                       fg_name_of(request, gradient).text);
    for (int site = -1; next_site(&request->f->usage, gradient, &site); needs->n_scatters++) {
        if (place_scatter(request, a, gradient, site, &needs->intermediate_bytes).site < 0)
            return FG_FAIL(FG_ERR_LIMIT,
                           "%s is a scattered sum, which takes fewer than %d indices, table "
                           "entries and columns",
                           fg_name_of(request, gradient).text, INT32_MAX);
        needs->n_parameters += fg_width(gradient->components) + 2;
    }
    return FG_OK;
}

/* Of an input or its tangent, only the components that the function reads are parameters. */
static int bound_components(const fg_request *request, const fg_argument *it)
{
    const bool follows_input = it->parameter.role <= FG_ROLE_TANGENT;
    return fg_width(follows_input ? request->f->usage.inputs[it->parameter.position].components
                                  : it->components);
}

/* The axes whose extents are parameters, with a bit for each. */
static unsigned extents_of(const fg_request *request, const fg_argument *it)
{
    if (it->parameter.role != FG_ROLE_INPUT)
        return 0;
    return request->f->usage.inputs[it->parameter.position].measured | ((1U << it->taken) - 1);
}

fg_status fg_find_needs(fg_needs *needs, const fg_request *request, const fg_arguments *a)
{
    *needs = (fg_needs){MAX_EXTRAS + a->hessian_size * a->hessian_size,
                        .intermediate_bytes = reserve_divisor()};
    for (const fg_argument *it = a->list; it < a->list + a->count; it++) {
        const bool is_dense_gradient = it->is_dense && fg_is_written(it->parameter);
        if (it->scatters)
            FG_TRY(add_scatter_needs(needs, request, a, it));
        else
            needs->n_parameters += bound_components(request, it) + (it->taken > 0) +
                                   2 * it->has_elements +
                                   __builtin_popcount(extents_of(request, it));
        if (is_dense_gradient && !fg_tensor_is_packed(it->tensor))
            return FG_FAIL(FG_ERR_SHAPE,
                           "%s is added up entry by entry, so it must be row-major with no gaps",
                           fg_name_of(request, it).text);
        needs->n_dense += is_dense_gradient;
    }
    if (!needs->n_scatters && !a->divides_by_weights)
        needs->intermediate_bytes = 0;
    return fg_check_count("values that an item reads and writes", needs->n_parameters,
                          FG_MAX_PARAMETERS);
}

/* Parameters */

static fg_binding *add(fg_pass *pass, fg_parameter parameter)
{
    pass->signature->parameters[pass->signature->n_parameters] = parameter;
    pass->n_axis_sums += parameter.scope == FG_SCOPE_AXES;
    return &pass->bindings[pass->signature->n_parameters++];
}

static void add_integer(fg_pass *pass, fg_parameter parameter, int64_t value)
{
    parameter.scope = FG_SCOPE_NUMBER;
    parameter.dtype = FG_I64;
    add(pass, parameter)->integer = value;
}

/* Adds an array or an index that is row-major over the pass's axes from `first` on. */
static fg_binding *add_packed(fg_pass *pass, fg_parameter parameter, void *data, int first,
                              int64_t stride)
{
    fg_binding *binding = add(pass, parameter);
    binding->data = data;
    for (int axis = 0; axis < pass->rank; axis++) {
        binding->strides[axis] = axis < first ? 0 : stride;
        stride *= axis < first ? 1 : pass->extents[axis];
    }
    return binding;
}

static fg_binding *add_index(fg_pass *pass, fg_index_kind kind, uint16_t input, fg_scope scope)
{
    const fg_parameter index = {input, .index_kind = kind, .role = FG_ROLE_INDEX, .scope = scope,
                                .dtype = FG_I64};
    return add_packed(pass, index, NULL, scope == FG_SCOPE_ROW, 1);
}

/* A bad index reads entry 0, so such a table is given one element that stands for all. */
static bool is_empty_table(const fg_argument *it)
{
    return (it->taken || it->has_elements) && it->tensor->size == 0;
}

static inline void bind_element(fg_pass *pass, const fg_argument *it, fg_parameter parameter,
                                int64_t offset)
{
    const fg_tensor *t = it->tensor;
    fg_binding *binding = add(pass, parameter);
    binding->data =
        offset && t->size ? t->data + offset * (int64_t)fg_dtype_bytes(t->dtype) : t->data;
    for (int axis = 0, own = it->taken + it->rank; fg_has_strides(parameter) && axis < pass->rank;
         axis++) {
        const bool absent = it->absent_axes >> (pass->rank - 1 - axis) & 1;
        own -= !absent;
        binding->strides[axis] =
            absent || is_empty_table(it) || t->shape.extents[own] == 1 ? 0 : t->strides[own];
    }
}

static uint8_t struct_width(int components, int64_t stride, int limit)
{
    return components > 1 && components <= limit && stride == 1 ? (uint8_t)components : 0;
}

static int widest_struct(const fg_binder *b, const fg_argument *it)
{
    const bool may_be_wide = b->device->backend->processor == FG_ON_CPU &&
                             it->parameter.role == FG_ROLE_VALUE &&
                             it->parameter.dtype == b->arguments->dtype;
    return may_be_wide ? FG_MAX_WIDE_STRUCT : FG_MAX_INTERLEAVED;
}

static void bind_tensor(fg_pass *pass, const fg_binder *b, const fg_argument *it)
{
    if (!it->components && !it->taken && !it->has_elements) {
        bind_element(pass, it, it->parameter, 0);
        return;
    }
    const int64_t stride = it->components ? it->tensor->strides[it->tensor->shape.rank - 1] : 0;
    fg_parameter parameter = it->parameter;
    parameter.scope = it->has_elements ? FG_SCOPE_TABLE : parameter.scope;
    parameter.width = it->taken || b->request->is_callback
                          ? 0
                          : struct_width(it->components, stride, widest_struct(b, it));
    for (int k = 0, count = bound_components(b->request, it); k < count; k++) {
        parameter.component = (uint16_t)k;
        bind_element(pass, it, parameter, k * stride);
        if (is_empty_table(it))
            pass->bindings[pass->signature->n_parameters - 1].data = b->device->fault;
    }
}

/* An empty table has one entry among the sums, to which a bad index adds its 0. */
static void bind_dense_gradient(fg_pass *pass, const fg_binder *b, const fg_argument *it)
{
    const fg_tensor *t = it->tensor;
    const bool is_direct = it->is_direct && t->dtype == b->arguments->dtype;
    fg_parameter parameter = it->parameter;
    parameter.is_direct = is_direct;
    parameter.scope = FG_SCOPE_TABLE;
    parameter.dtype = is_direct ? t->dtype : FG_F64;
    for (; parameter.component < fg_width(it->components); parameter.component++) {
        if (is_direct)
            add(pass, parameter)->data = t->data;
        else
            add(pass, parameter)->integer = pass->n_dense_sums + parameter.component;
    }
    b->dense[pass->n_dense++] = (fg_dense_gradient){t->data, t->dtype,           is_direct,
                                                    t->size, pass->n_dense_sums, it->is_direct};
    pass->n_dense_sums += is_direct ? 0 : fg_greatest(t->size, fg_width(it->components));
}

/* To a kernel, each entry is an output of its own. */
static void bind_hessian(fg_pass *pass, const fg_argument *it, int size)
{
    const int64_t *strides = it->tensor->strides + it->rank;
    fg_parameter entry = it->parameter;
    for (int i = 0; i < size; i++) {
        for (int j = 0; j < size; j++, entry.hessian_entry++)
            bind_element(pass, it, entry, i * strides[0] + j * strides[1]);
    }
}

static fg_order planned_order(const fg_binder *b, const placed_scatter *s)
{
    const int input = s->site == NO_SITE ? -1 : b->request->f->usage.sites[s->site].index;
    const fg_tensor *indices = input < 0 ? NULL : b->arguments->list[input].tensor;
    return indices && indices->size == s->scatter.n_units ? indices->order : (fg_order){0};
}

static void bind_terms(fg_pass *pass, const fg_binder *b, const fg_argument *gradient,
                       const placed_scatter *s)
{
    const int components = fg_width(gradient->components);
    const bool per_row = s->per_row && !s->has_columns;
    fg_parameter term = gradient->parameter;
    term.site = (uint16_t)s->site;
    term.scope = per_row ? FG_SCOPE_ROW : FG_SCOPE_ITEM;
    term.dtype = b->arguments->dtype;
    term.width = s->has_columns ? struct_width(components, 1, FG_MAX_INTERLEAVED) : 0;
    for (; term.component < components; term.component++) {
        const size_t offset =
            (size_t)(term.component * s->scatter.term_stride) * fg_dtype_bytes(term.dtype);
        add_packed(pass, term, b->intermediates + s->terms + offset, per_row,
                   s->has_columns ? components : 1);
    }
}

static void bind_scatters(fg_pass *pass, const fg_binder *b, const fg_argument *gradient,
                          size_t *bytes)
{
    const int first = pass->n_scatters;
    for (int site = -1; next_site(&b->request->f->usage, gradient, &site); pass->n_scatters++) {
        const placed_scatter s = place_scatter(b->request, b->arguments, gradient, site, bytes);
        fg_scatter *job = &b->scatters[pass->n_scatters];
        *job = s.scatter;
        for (fg_scatter *before = b->scatters + first; s.wide_sums && before < job; before++) {
            before->sums = b->intermediates + s.wide_sums;
            before->dtype = b->arguments->dtype;
        }
        job->keys = (const int32_t *)(b->intermediates + s.keys);
        job->terms = b->intermediates + s.terms;
        job->planned = planned_order(b, &s);
        bind_terms(pass, b, gradient, &s);
        pass->signature->scatters_into_halves |= fg_is_half(job->dtype);
    }
    for (int i = first + 1; i < pass->n_scatters; i++)
        b->scatters[i].earlier = b->scatters[i - 1].sums;
}

/* Keys come after all terms, since each role's parameters are consecutive. */
static void bind_keys(fg_pass *pass, const fg_binder *b)
{
    const fg_arguments *a = b->arguments;
    size_t bytes = reserve_divisor();
    for (const fg_argument *it = a->list + a->first_output; it < a->list + a->count; it++) {
        for (int site = -1; it->scatters && next_site(&b->request->f->usage, it, &site);) {
            const placed_scatter s = place_scatter(b->request, a, it, site, &bytes);
            const fg_parameter key = {
                it->parameter.position, .site = (uint16_t)site, .role = FG_ROLE_KEY,
                .scope = s.per_row ? FG_SCOPE_ROW : FG_SCOPE_ITEM, .dtype = FG_I32};
            add_packed(pass, key, b->intermediates + s.keys, s.per_row, 1);
        }
    }
}

/* Adds an index over the rows that a broadcast input has of its own. */
static void bind_own_rows(fg_pass *pass, const fg_argument *gradient)
{
    const fg_shape shape = fg_item_shape(gradient);
    fg_binding *index =
        add_index(pass, FG_INDEX_INPUT_ROW, gradient->parameter.position, FG_SCOPE_ROW);
    int64_t stride = 1;
    for (int axis = 1; axis < pass->rank; axis++) {
        const int64_t extent = axis < shape.rank ? shape.extents[shape.rank - 1 - axis] : 1;
        index->strides[axis] = extent == 1 ? 0 : stride;
        stride *= extent;
    }
}

static void bind_indices(fg_pass *pass, const fg_binder *b, bool reports)
{
    const fg_arguments *a = b->arguments;
    if (b->request->f->usage.uses_index || reports)
        add_index(pass, FG_INDEX_ITEM, 0, FG_SCOPE_ITEM);
    if (!a->has_rows)
        return;
    add_index(pass, FG_INDEX_ROW, 0, FG_SCOPE_ROW);
    fg_binding *column = add_index(pass, FG_INDEX_COLUMN, 0, FG_SCOPE_ITEM);
    for (int axis = 1; axis < pass->rank; axis++)
        column->strides[axis] = 0;
    for (const fg_argument *it = a->list + a->first_output; it < a->list + a->count; it++) {
        if (it->scatters && !it->taken)
            bind_own_rows(pass, it);
    }
    add_integer(pass, (fg_parameter){.role = FG_ROLE_COLUMNS}, pass->extents[0]);
}

static void bind_extents(fg_pass *pass, const fg_binder *b, const fg_argument *it)
{
    const fg_shape *shape = &it->tensor->shape;
    const unsigned axes = extents_of(b->request, it);
    fg_parameter extent = {it->parameter.position, .role = FG_ROLE_EXTENT};
    for (; axes >> extent.axis; extent.axis++) {
        if (axes >> extent.axis & 1)
            add_integer(
                pass, extent,
                shape->extents[extent.axis == FG_LAST_AXIS ? shape->rank - 1 : extent.axis]);
    }
}

/* Says how keys become offsets in a table or in an item's elements. */
static void bind_strides(fg_pass *pass, const fg_argument *it)
{
    const fg_tensor *t = it->tensor;
    const fg_parameter own = it->parameter;
    int64_t n_keys, stride = it->has_elements ? t->strides[t->shape.rank - 1] : 0;
    if (it->has_elements || (it->taken && fg_merge_taken_axes(it, &n_keys, &stride)))
        add_integer(pass,
                    (fg_parameter){own.position, .table_role = own.role, .role = FG_ROLE_STRIDE},
                    t->size ? stride : 0);
    if (it->has_elements && fg_has_strides(own))
        bind_element(pass, it,
                     (fg_parameter){own.position, .index_kind = FG_INDEX_ELEMENTS + own.role,
                                    .role = FG_ROLE_INDEX, .scope = own.scope, .dtype = FG_I64},
                     0);
}

static void bind_shapes(fg_pass *pass, const fg_binder *b)
{
    const fg_arguments *a = b->arguments;
    for (const fg_argument *it = a->list; it < a->list + b->request->f->n_inputs; it++)
        bind_extents(pass, b, it);
    for (const fg_argument *it = a->list; it < a->list + a->count; it++) {
        if (it < a->list + a->first_output || (it->is_dense && pass->n_dense))
            bind_strides(pass, it);
    }
}

static void add_weight_parts(fg_pass *pass, fg_role role, int count, fg_dtype dtype, char *data)
{
    fg_parameter part = {.role = role, .scope = FG_SCOPE_SHARED, .dtype = dtype};
    for (; part.weight_part < count; part.weight_part++)
        add(pass, part)->data = data + part.weight_part * fg_dtype_bytes(dtype);
}

static void bind_divisor(fg_pass *pass, const fg_binder *b, fg_pass_outputs outputs)
{
    const fg_request *request = b->request;
    const fg_dtype dtype = b->arguments->dtype;
    const fg_tensor *mean = request->whole_mean, *weights = request->sum_of_weights;
    const int n_parts = mean || !fg_moves_weight(request)   ? FG_WEIGHT_MEAN
                        : request->tensors[FG_ROLE_TANGENT] ? FG_WEIGHT_PARTS
                                                            : FG_WEIGHT_GROWTH;
    if (pass->stored_divisor)
        add_weight_parts(pass, FG_ROLE_DIVISOR, n_parts, dtype, b->intermediates);
    else
        add(pass, (fg_parameter){.role = FG_ROLE_DIVISOR, .scope = FG_SCOPE_NUMBER})->number =
            pass->divisor;
    if (mean && !outputs.sums_weights)
        add(pass, (fg_parameter){.weight_part = FG_WEIGHT_MEAN,
                                 .role = FG_ROLE_DIVISOR,
                                 .scope = FG_SCOPE_SHARED,
                                 .dtype = mean->dtype})
            ->data = mean->data;
    if (outputs.sums_weights && b->arguments->divides_by_weights)
        add_weight_parts(pass, FG_ROLE_WEIGHT, n_parts, dtype, b->intermediates);
    if (outputs.sums_weights && weights)
        add_weight_parts(pass, FG_ROLE_WEIGHT_SUM, FG_WEIGHT_MEAN, weights->dtype, weights->data);
}

static void bind_extras(fg_pass *pass, const fg_binder *b, fg_pass_outputs outputs)
{
    const fg_arguments *a = b->arguments;
    const fg_usage *usage = &b->request->f->usage;
    const bool reports = usage->checks_indices && (outputs.is_last || usage->has_loops);

    add(pass, (fg_parameter){.role = FG_ROLE_COUNT, .scope = FG_SCOPE_NUMBER})->number =
        (double)a->n_outer;
    bind_divisor(pass, b, outputs);
    bind_indices(pass, b, reports);
    if (usage->n_sites || usage->has_dense_inputs || usage->measures_inputs)
        bind_shapes(pass, b);
    if (usage->has_loops)
        add_integer(pass, (fg_parameter){.role = FG_ROLE_MAX_STEPS}, b->device->max_steps);
    if (pass->n_scatters)
        bind_keys(pass, b);
    for (uint16_t part = 0; reports && part < FG_FAULT_PARTS; part++)
        add(pass, (fg_parameter){.fault_part = part,
                                 .role = FG_ROLE_FAULT,
                                 .scope = FG_SCOPE_TABLE,
                                 .dtype = part == FG_FAULT_SOURCE ? a->dtype : FG_I64})
            ->data = b->device->fault;
}

static fg_combine combine_of(fg_reduction reduction)
{
    return reduction == FG_MAX   ? FG_COMBINE_MAX
           : reduction == FG_MIN ? FG_COMBINE_MIN
                                 : FG_COMBINE_SUM;
}

static void start_pass(fg_pass *pass, const fg_binder *b, fg_pass_outputs outputs)
{
    const fg_arguments *a = b->arguments;
    const unsigned reduced_axes = outputs.reduced_axes;
    *pass->signature = (fg_signature){.function = b->request->f->key,
                                      .target = b->device->target,
                                      .dtype = a->dtype,
                                      .combine = combine_of(b->request->reduction),
                                      .fast = a->fast,
                                      .n_implicit_inputs = (uint8_t)b->request->n_implicit_inputs,
                                      .has_rows = a->has_rows,
                                      .loss_is_per_row = a->loss_is_per_row,
                                      .skips_zero_cotangents = b->request->skips_zero_cotangents};
    pass->signature->rows_are_empty = a->has_rows && a->n_columns == 0;
    pass->signature->is_tile_callback = b->request->is_callback && b->request->n_implicit_inputs;
    pass->signature->is_mean = b->request->reduction == FG_MEAN;
    pass->rank = a->items.rank;
    pass->count = a->n_items;
    pass->n_rows = a->n_rows;
    pass->divisor = a->divisor;
    pass->stored_divisor = a->divides_by_weights && !outputs.sums_weights ? b->intermediates : NULL;
    pass->in_place = a->in_place;
    pass->scatters = b->scatters;
    pass->kept_axes = 0;
    pass->dense = b->dense;
    pass->n_axis_sums = pass->n_scatters = pass->n_dense = 0;
    pass->n_dense_sums = 0;
    for (int axis = 0; axis < pass->rank; axis++) {
        const int outer_first = pass->rank - 1 - axis;
        pass->extents[axis] = a->items.extents[outer_first];
        pass->kept_axes |= (unsigned)(reduced_axes && !(reduced_axes >> outer_first & 1)) << axis;
    }
}

void fg_bind_pass(fg_pass *pass, const fg_binder *b, fg_pass_outputs outputs)
{
    fg_arguments *a = b->arguments;
    size_t used = reserve_divisor();
    start_pass(pass, b, outputs);
    for (fg_argument *it = a->list; it < a->list + a->first_output; it++) {
        it->slot = pass->signature->n_parameters;
        bind_tensor(pass, b, it);
    }
    for (const fg_argument *it = a->list + a->first_output; it < a->list + a->count; it++) {
        if (it->is_detached ||
            (it->reduced_axes ? it->reduced_axes != outputs.reduced_axes : !outputs.is_last))
            continue;
        if (it->parameter.role == FG_ROLE_HESSIAN)
            bind_hessian(pass, it, a->hessian_size);
        else if (it->scatters)
            bind_scatters(pass, b, it, &used);
        else if (it->is_dense)
            bind_dense_gradient(pass, b, it);
        else
            bind_tensor(pass, b, it);
    }
    bind_extras(pass, b, outputs);
    pass->n_axis_sums = fg_sums_for(pass->signature, pass->n_axis_sums);
}

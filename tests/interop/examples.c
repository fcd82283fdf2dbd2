#include "tests/interop/examples.h"

#include "src/base/text.h"

enum { MAX_ARGUMENTS = 32 };

/* A call of loss_sum() or loss_mean(). */
typedef struct call {
    problem p;
    fg_tensor *grads[MAX_INPUTS], *bad_samples;
    int count;
    union {
        size_t size;
        float f32;
        double f64;
        void *pointer;
    } values[MAX_ARGUMENTS];
    void *arguments[MAX_ARGUMENTS];
    fg_text in_c; /* This is how C reads the arguments from an array `a` of their addresses. */
} call;

static const char *c_type(fg_dtype dtype)
{
    return (const char *[]){
        [FG_F32] = "float", [FG_F64] = "double", [FG_I32] = "int", [FG_I64] = "long long"}[dtype];
}

static void *next_argument(call *c, const char *type, const char *stars)
{
    fg_text_printf(&c->in_c, "%s*(%s %s)a[%d]", c->count ? ", " : "", type, stars, c->count);
    c->arguments[c->count] = &c->values[c->count];
    return c->arguments[c->count++];
}

static void pass_size(call *c, int64_t size)
{
    *(size_t *)next_argument(c, "size_t", "*") = (size_t)size;
}

static void pass_tensor(call *c, fg_tensor *t)
{
    *(void **)next_argument(c, c_type(fg_tensor_dtype(t)), "**") = fg_tensor_data(t);
}

static fg_tensor *draw(const input *in, fg_dtype real, bool spoils)
{
    const fg_dtype dtype = in->flags & FG_INPUT_I32   ? FG_I32
                           : in->flags & FG_INPUT_I64 ? FG_I64
                                                      : real;
    if (!in->limit)
        return random_tensor(dtype, in->s);
    double *values = values_of(random_indices(FG_I32, in->s, in->limit));
    if (spoils) {
        values[0] = in->limit;
        values[100] = -1;
        values[size_of(in->s) - 1] = dtype == real ? NAN : 0x1p30;
    }
    return tensor_of(dtype, in->s, values);
}

static void prepare(call *c, const example *e, fg_dtype real, bool spoils)
{
    *c = (call){{traced(e->callback, e->n_inputs, NULL), e->reduction, .may_have_bad_index = true}};
    pass_size(c, N);
    if (e->columns)
        pass_size(c, e->columns);
    for (int i = 0; i < e->n_inputs; i++) {
        fg_tensor *t = c->p.inputs[i] = draw(&e->inputs[i], real, spoils && i == 0);
        if (e->inputs[i].s.rank)
            pass_tensor(c, t);
        else if (real == FG_F32)
            *(float *)next_argument(c, "float", "*") = (float)read_scalar(t);
        else
            *(double *)next_argument(c, "double", "*") = read_scalar(t);
        for (int axis = 0; axis < e->inputs[i].taken; axis++)
            pass_size(c, e->inputs[i].s.extents[axis]);
        if (e->inputs[i].has_elements)
            pass_size(c, e->inputs[i].s.extents[e->inputs[i].s.rank - 1]);
    }
    for (int i = 0; i < e->n_inputs; i++) {
        const input *in = &e->inputs[i];
        const bool is_added_to = in->taken || in->flags & FG_INPUT_PER_COLUMN ||
                                 (in->has_elements && in->flags & FG_INPUT_SHARED);
        if (in->flags & GRAD)
            pass_tensor(c, c->grads[i] =
                               is_added_to ? tensor_of(FG_F64, in->s, NULL) : blank(real, in->s));
    }
    c->bad_samples = tensor_of(FG_I64, SCALAR, NULL);
    *(void **)next_argument(c, "unsigned long long", "**") = fg_tensor_data(c->bad_samples);
}

static exported export_example(const example *e, const char *target, fg_dtype real)
{
    unsigned flags[MAX_INPUTS];
    for (int i = 0; i < e->n_inputs; i++)
        flags[i] = e->inputs[i].flags;
    describe_case("an export to %s in %s", target, fg_dtype_name(real));
    return export_as(target, traced(e->callback, e->n_inputs, NULL), flags, real, e->reduction);
}

/* `c` was prepared with the same seed as this uses. */
static void compare(call *c, double value, const example *e, fg_dtype real, bool spoils)
{
    call reference;
    use_device(ON_INTERP, 1);
    prepare(&reference, e, real, spoils);
    const solution want = solve(&reference.p);
    ck_assert_int_eq(want.status, spoils ? FG_ERR_INDEX : FG_OK);
    ASSERT_CLOSE(value, spoils ? NAN : read_scalar(want.loss), rounding_of(real));
    ASSERT_HOLDS(c->bad_samples, spoils ? 3 : 0);
    for (int i = 0; i < e->n_inputs; i++) {
        if (c->grads[i] && !(spoils && e->inputs[i].is_dense))
            ASSERT_VALUES(c->grads[i], values_of(want.grads[i]), rounding_of(real));
    }
    fg_text_free(&reference.in_c);
    fg_text_free(&c->in_c);
}

typedef double caller(void *const *arguments);

/* The compiler so checks the arguments' types against the header. */
static caller *load_caller(const call *c, const example *e, fg_dtype real)
{
    exported code = export_example(e, "c", real);
    fg_text text = {0};
    fg_text_printf(&text, "double call(void *const *a) { return loss_%s(%s); }\n",
                   e->reduction == FG_MEAN ? "mean" : "sum", c->in_c.data);
    caller *function = (caller *)load_c(&code, text.data, "call");
    fg_text_free(&text);
    free_exported(&code);
    return function;
}

void check_in_c(const example *e)
{
    for (fg_dtype real = FG_F32; real <= FG_F64; real++) {
        caller *function = NULL;
        for (int spoils = 0; spoils < 2; spoils++) {
            call c;
            use_device(ON_INTERP, 1);
            prepare(&c, e, real, spoils);
            function = function ? function : load_caller(&c, e, real);
            compare(&c, function(c.arguments), e, real, spoils);
        }
    }
}

void check_in_cuda(const example *e, fg_dtype real, bool spoils)
{
    fg_device *device = use_device(ON_CUDA, 1);
    exported code = export_example(e, "cuda", real);
    call c;
    prepare(&c, e, real, spoils);
    fg_tensor *value = blank(real, SCALAR);
    run_cuda(device, &code, value, c.count, c.arguments);
    compare(&c, read_scalar(value), e, real, spoils);
    free_exported(&code);
}

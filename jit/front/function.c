#include "jit/front/function.h"

#include "jit/ir/loops.h"
#include "src/base/base.h"

#include <stdio.h>
#include <string.h>

fg_function *fg_function_retain(const fg_function *f)
{
    fg_function *shared = (fg_function *)f;
    if (shared)
        shared->sharers++;
    return shared;
}

static void destroy(fg_function *f)
{
    for (int i = 0; f->input_names && i < f->n_inputs; i++)
        fg_free(f->input_names[i]);
    fg_free(f->input_names);
    fg_free(f->outputs);
    fg_free(f->roots);
    fg_usage_free(&f->usage);
    for (int i = 0; f->output_names && i < f->n_outputs; i++)
        fg_free(f->output_names[i]);
    fg_free(f->output_names);
    fg_graph_free(&f->graph);
    fg_free(f);
}

void fg_function_free(fg_function *f)
{
    for (fg_function *next; f && f->sharers-- == 0; f = next) {
        next = f->derived;
        destroy(f);
    }
}

static fg_status name_inputs(fg_function *f, const char *const *names)
{
    f->input_names = fg_allocate((size_t)f->n_inputs, sizeof *f->input_names);
    if (!f->input_names)
        return FG_ERR_NOMEM;
    for (int i = 0; i < f->n_inputs; i++) {
        char numbered[16];
        snprintf(numbered, sizeof numbered, "x%d", i);
        const char *name = names ? names[i] : numbered;
        f->input_names[i] = fg_copy_string(name, strlen(name));
        if (!f->input_names[i])
            return FG_ERR_NOMEM;
    }
    return FG_OK;
}

static fg_status count_roots(fg_function *f, const fg_graph *trace, const fg_expr *outputs)
{
    for (int i = 0; i < f->n_outputs; i++) {
        const fg_node *node = fg_is_in(trace, outputs[i]) ? fg_node_of(outputs[i]) : &(fg_node){0};
        f->outputs[i] = (fg_output){f->n_roots, node->op == FG_OP_PACK ? node->n_packed : 0};
        f->n_roots += fg_width(f->outputs[i].components);
        f->is_weighted |= node->op == FG_OP_WEIGHTED;
    }
    if (f->is_weighted && f->n_outputs > 1)
        return FG_FAIL(FG_ERR_ARGUMENT, "fg_weighted() is for a callback with one result");
    f->n_roots += f->is_weighted;
    return fg_check_count("outputs and their components", f->n_roots, FG_MAX_OUTPUTS);
}

static void find_roots(fg_function *f, fg_graph *trace, const fg_expr *outputs)
{
    for (int i = 0; i < f->n_outputs; i++) {
        fg_ref *roots = f->roots + f->outputs[i].root;
        fg_ref ref = roots[0] = fg_graph_ref(trace, outputs[i], FG_REAL);
        if (trace->status != FG_OK)
            return;
        for (int k = f->outputs[i].components; k-- > 0; ref = trace->nodes[ref].operands[0])
            roots[k] = trace->nodes[ref].operands[1];
        for (int k = 0; f->is_weighted && k < 2; k++)
            roots[k] = trace->nodes[ref].operands[k];
    }
}

static fg_status adopt_trace(fg_function *f, fg_graph *trace, const fg_expr *outputs)
{
    if (trace->n_open_loops)
        fg_graph_refuse(trace, FG_LEFT_A_LOOP);
    FG_TRY(fg_graph_status(trace));
    f->outputs = fg_allocate((size_t)f->n_outputs, sizeof *f->outputs);
    if (!f->outputs)
        return FG_ERR_NOMEM;
    FG_TRY(count_roots(f, trace, outputs));
    f->roots = fg_allocate((size_t)f->n_roots, sizeof *f->roots);
    if (!f->roots)
        return FG_ERR_NOMEM;
    find_roots(f, trace, outputs);
    for (int i = 0; i < f->n_roots && trace->status == FG_OK; i++) {
        if (fg_has_escaped(trace, f->roots[i]))
            fg_refuse_escape(trace);
    }
    FG_TRY(fg_graph_status(trace));
    FG_TRY(fg_retain_uses(trace, f->n_roots, f->roots));
    FG_TRY(fg_regroup(trace, f->n_roots, f->roots));
    FG_TRY(fg_unify_last_axes(trace, f->n_roots, f->roots));
    FG_TRY(fg_canonicalize(&f->graph, f->roots, (fg_rooted){trace, f->roots, f->n_roots}));

    const fg_key parts[] = {
        fg_key_of(f->graph.nodes, f->graph.count * sizeof *f->graph.nodes),
        fg_key_of(f->roots, (size_t)f->n_roots * sizeof *f->roots),
        fg_key_of(f->outputs, (size_t)f->n_outputs * sizeof *f->outputs),
    };
    f->key = fg_key_of(parts, sizeof parts);
    FG_TRY(fg_usage_find(&f->usage, fg_function_rooted(f), f->n_inputs));
    return f->is_weighted ? fg_usage_note_weight(&f->usage, &f->graph, f->roots[1]) : FG_OK;
}

fg_status fg_function_create(fg_function **out, fg_graph *trace, int n_inputs,
                             const char *const *names, int n_outputs, const fg_expr *outputs)
{
    fg_function *f = fg_allocate(1, sizeof *f);
    if (!f)
        return FG_ERR_NOMEM;
    f->n_inputs = n_inputs;
    f->n_outputs = n_outputs;

    fg_status status = adopt_trace(f, trace, outputs);
    if (status == FG_OK)
        status = name_inputs(f, names);
    if (status == FG_OK)
        *out = f;
    else
        fg_function_free(f);
    return status;
}

fg_expr fg_trace_input(fg_graph *trace, int position)
{
    return fg_graph_leaf(trace, FG_OP_INPUT, FG_REAL, FG_LEVEL_ITEM, position);
}

/* So many expressions of no trace follow the inputs, so that too small a count is an error. */
enum { N_GUARDS = 64 };

static fg_status run_callback(fg_graph *trace, fg_callback_many *callback, int n_inputs,
                              fg_expr *inputs, int n_outputs, fg_expr *outputs, void *user)
{
    const fg_expr unset = {NULL, {.node = 0x7ff8756e73657421}}; /* No op gives this NaN. */

    for (int i = 0; i < n_inputs + N_GUARDS; i++)
        inputs[i] = i < n_inputs ? fg_trace_input(trace, i) : (fg_expr){trace};
    for (int i = 0; i < n_outputs; i++)
        outputs[i] = unset;
    FG_TRY(fg_graph_status(trace));
    callback(inputs, outputs, user);
    for (int i = 0; i < n_outputs; i++) {
        if (fg_is_same(outputs[i], unset))
            return FG_FAIL(FG_ERR_ARGUMENT, "the callback did not set output %d", i);
    }
    return FG_OK;
}

fg_status fg_trace_many(fg_function **out, fg_callback_many *callback, int n_inputs, int n_outputs,
                        void *user)
{
    FG_REQUIRE_OUT(out);
    FG_REQUIRE(callback);
    FG_TRY(fg_check_count("inputs", n_inputs, FG_MAX_INPUTS));
    FG_TRY(fg_check_count("outputs", n_outputs, FG_MAX_OUTPUTS));
    if (n_outputs == 0)
        return FG_FAIL(FG_ERR_ARGUMENT, "a function needs at least one output");

    fg_expr *inputs = fg_allocate((size_t)n_inputs + N_GUARDS + (size_t)n_outputs, sizeof *inputs);
    if (!inputs)
        return FG_ERR_NOMEM;
    fg_expr *outputs = inputs + n_inputs + N_GUARDS;
    fg_graph trace;
    fg_graph_open(&trace, FG_MAX_NODES);
    trace.is_users = true;
    fg_status status = run_callback(&trace, callback, n_inputs, inputs, n_outputs, outputs, user);
    if (status == FG_OK)
        status = fg_function_create(out, &trace, n_inputs, NULL, n_outputs, outputs);
    fg_graph_free(&trace);
    fg_free(inputs);
    return status;
}

typedef struct single_callback {
    fg_callback *callback;
    void *user;
} single_callback;

static void call_single(const fg_expr *inputs, fg_expr *outputs, void *user)
{
    const single_callback *single = user;
    outputs[0] = single->callback(inputs, single->user);
}

fg_status fg_trace(fg_function **out, fg_callback *callback, int n_inputs, void *user)
{
    return fg_trace_many(out, callback ? call_single : NULL, n_inputs, 1,
                         &(single_callback){callback, user});
}

int fg_function_input_count(const fg_function *f)
{
    return f ? f->n_inputs : 0;
}

int fg_function_output_count(const fg_function *f)
{
    return f ? f->n_outputs : 0;
}

int fg_function_input_components(const fg_function *f, int input)
{
    return f && input >= 0 && input < f->n_inputs ? f->usage.inputs[input].components : 0;
}

fg_status fg_function_key(const fg_function *f, uint64_t key[2])
{
    FG_REQUIRE(key);
    FG_REQUIRE(f);
    const uint64_t parts[] = {f->key.high, f->key.low, (uint64_t)f->n_inputs};
    const fg_key whole = fg_key_of(parts, sizeof parts);
    key[0] = whole.high;
    key[1] = whole.low;
    return FG_OK;
}

const char *fg_function_input_name(const fg_function *f, int input)
{
    return f && input >= 0 && input < f->n_inputs ? f->input_names[input] : NULL;
}

fg_status fg_function_check_arity(const fg_function *f, int n_inputs, int n_outputs)
{
    if (!f)
        return FG_FAIL(FG_ERR_ARGUMENT, "the function is NULL");
    if (n_inputs != f->n_inputs)
        return FG_FAIL(FG_ERR_ARGUMENT, "the function has %d inputs, but the call gives %d",
                       f->n_inputs, n_inputs);
    if (n_outputs != f->n_outputs)
        return FG_FAIL(FG_ERR_ARGUMENT, "the function has %d outputs, but the call takes %d",
                       f->n_outputs, n_outputs);
    return FG_OK;
}

fg_status fg_check_input_flags(int n_inputs, const unsigned *input_flags)
{
    if (n_inputs > 0)
        FG_REQUIRE(input_flags);
    for (int i = 0; i < n_inputs; i++) {
        if (input_flags[i] & ~(unsigned)(FG_INPUT_SHARED | FG_INPUT_GRADIENT))
            return FG_FAIL(FG_ERR_ARGUMENT, "input_flags[%d] is %u, which has an unknown flag", i,
                           input_flags[i]);
    }
    return FG_OK;
}

void fg_put_output_name(fg_text *out, const fg_function *f, int output)
{
    if (f->output_names)
        fg_text_put(out, f->output_names[output]);
    else if (f->n_outputs == 1)
        fg_text_put(out, "f");
    else
        fg_text_printf(out, "f%d", output);
}

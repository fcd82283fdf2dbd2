/* Running a function. Each call's operands come as one list, which starts with the inputs. */
#include "core.h"

typedef struct call {
    fg_device *device;
    fg_function *f;
    int n_inputs, n_outputs, reduction;
    fg_options options;
    operands operands;
    bool has_loops;
    fg_status (*make)(const struct call *, fg_tensor **);
} call;

/* The list has so many operands for each input and each output, and so many more. */
typedef struct layout {
    int per_input, per_output, extras;
} layout;

static bool open_call(call *c, PyObject *args, layout l)
{
    PyObject *list;
    int is_fast = false;
    *c = (call){.options = FG_OPTIONS_INIT};
    if (!PyArg_ParseTuple(args, "O&O&O|pi", to_device, &c->device, to_function, &c->f, &list,
                          &is_fast, &c->reduction))
        return false;
    c->options.math = is_fast ? FG_MATH_FAST : FG_MATH_EXACT;
    c->has_loops = has_loops(PyTuple_GetItem(args, 1));
    c->n_inputs = fg_function_input_count(c->f);
    c->n_outputs = fg_function_output_count(c->f);
    return open_operands(&c->operands, c->device, list,
                         l.per_input * c->n_inputs + l.per_output * c->n_outputs + l.extras);
}

static fg_status make_call(void *context)
{
    const call *c = context;
    return c->make(c, c->operands.tensors);
}

static PyObject *run(PyObject *args, layout l, fg_status (*make)(const call *, fg_tensor **))
{
    call c;
    bool ok = open_call(&c, args, l);
    c.make = make;
    ok =
        ok && run_interruptibly(c.device, c.has_loops, make_call, &c) && mention_fallback(c.device);
    close_operands(&c.operands);
    return ok ? Py_NewRef(Py_None) : NULL;
}

static fg_status make_map(const call *c, fg_tensor **t)
{
    return fg_map(c->f, c->n_inputs, t, c->n_outputs, t + c->n_inputs, &c->options);
}

static fg_status make_loss(const call *c, fg_tensor **t)
{
    fg_tensor **grads = t + c->n_inputs, **rest = grads + c->n_inputs;
    return fg_value_grad_hessian(c->f, (fg_reduction)c->reduction, c->n_inputs, t, rest[0], grads,
                                 rest[1], &c->options);
}

static fg_status make_vjp(const call *c, fg_tensor **t)
{
    fg_tensor **grads = t + c->n_inputs, **cotangents = grads + c->n_inputs;
    return fg_vjp(c->f, c->n_inputs, t, c->n_outputs, cotangents, grads, &c->options);
}

static fg_status make_hvp(const call *c, fg_tensor **t)
{
    fg_tensor **products = t + c->n_inputs, **tangents = products + c->n_inputs;
    return fg_hvp(c->f, (fg_reduction)c->reduction, c->n_inputs, t, tangents, products,
                  &c->options);
}

static PyObject *map(PyObject *Py_UNUSED(module), PyObject *args)
{
    return run(args, (layout){1, 1}, make_map);
}

static PyObject *loss(PyObject *Py_UNUSED(module), PyObject *args)
{
    return run(args, (layout){2, 0, 2}, make_loss);
}

static PyObject *vjp(PyObject *Py_UNUSED(module), PyObject *args)
{
    return run(args, (layout){2, 1}, make_vjp);
}

static PyObject *hvp(PyObject *Py_UNUSED(module), PyObject *args)
{
    return run(args, (layout){3}, make_hvp);
}

static PyObject *output_shapes(PyObject *Py_UNUSED(module), PyObject *args)
{
    call c;
    PyObject *list = open_call(&c, args, (layout){1}) ? PyList_New(c.n_outputs) : NULL;
    for (int k = 0; list && k < c.n_outputs; k++) {
        shape s;
        PyObject *tuple =
            succeeded(fg_output_shape(c.f, c.n_inputs, c.operands.tensors, k, &s.rank, s.extents))
                ? from_shape(s.rank, s.extents)
                : NULL;
        if (!tuple || PyList_SetItem(list, k, tuple))
            Py_CLEAR(list);
    }
    close_operands(&c.operands);
    return list;
}

/* A Jacobian's calls take the usual arguments as a tuple, and then the inputs' positions. */
typedef struct jacobian_call {
    call c;
    int n_wrt, wrt[FG_MAX_INPUTS];
} jacobian_call;

static bool open_jacobian(jacobian_call *j, PyObject *args, layout l)
{
    PyObject *usual, *positions;
    j->c = (call){0};
    if (!PyArg_ParseTuple(args, "O!O!", &PyTuple_Type, &usual, &PyTuple_Type, &positions))
        return false;
    /* The library refuses a count past its limit before it reads the positions. */
    j->n_wrt = (int)Py_MIN(PyTuple_Size(positions), FG_MAX_INPUTS + 1);
    for (int k = 0; k < Py_MIN(j->n_wrt, FG_MAX_INPUTS); k++) {
        if (!PyArg_Parse(PyTuple_GetItem(positions, k), "i", &j->wrt[k]))
            return false;
    }
    return open_call(&j->c, usual, l);
}

static fg_status make_jacobian(void *context)
{
    const jacobian_call *j = context;
    const call *c = &j->c;
    return fg_jacobian(c->f, c->n_inputs, c->operands.tensors, j->n_wrt, j->wrt, NULL,
                       c->operands.tensors[c->n_inputs], &c->options);
}

static PyObject *jacobian(PyObject *Py_UNUSED(module), PyObject *args)
{
    jacobian_call j;
    const call *c = &j.c;
    const bool ok = open_jacobian(&j, args, (layout){1, 0, 1}) &&
                    run_interruptibly(c->device, c->has_loops, make_jacobian, &j) &&
                    mention_fallback(c->device);
    close_operands(&j.c.operands);
    return ok ? Py_NewRef(Py_None) : NULL;
}

static PyObject *jacobian_shape(PyObject *Py_UNUSED(module), PyObject *args)
{
    jacobian_call j;
    shape s;
    const bool ok = open_jacobian(&j, args, (layout){1}) &&
                    succeeded(fg_jacobian_shape(j.c.f, j.c.n_inputs, j.c.operands.tensors, j.n_wrt,
                                                j.wrt, &s.rank, s.extents));
    close_operands(&j.c.operands);
    return ok ? from_shape(s.rank, s.extents) : NULL;
}

PyMethodDef call_methods[] = {
    {"map", map, METH_VARARGS},
    {"loss", loss, METH_VARARGS},
    {"vjp", vjp, METH_VARARGS},
    {"hvp", hvp, METH_VARARGS},
    {"output_shapes", output_shapes, METH_VARARGS},
    {"jacobian", jacobian, METH_VARARGS},
    {"jacobian_shape", jacobian_shape, METH_VARARGS},
    {0},
};

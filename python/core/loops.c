/* The parts of a traced loop, between which Python runs its body. */
#include "core.h"

#include <string.h>

#define LOOP_CAPSULE "fusegrad.loop"

_Thread_local unsigned loops_traced;

typedef struct loop {
    fg_loop_run run;
    int n_values;
    fg_expr values[]; /* The loop's index follows them. */
} loop;

static void free_loop(PyObject *capsule)
{
    PyMem_Free(PyCapsule_GetPointer(capsule, LOOP_CAPSULE));
}

static int to_loop(PyObject *capsule, void *out)
{
    return (*(loop **)out = PyCapsule_GetPointer(capsule, LOOP_CAPSULE)) != NULL;
}

static bool begin(loop *l, const char *name, fg_expr count)
{
    static const char *const reductions[] = {
        [FG_SUM_OVER] = "sum_over",       [FG_MIN_OVER] = "min_over",
        [FG_MAX_OVER] = "max_over",       [FG_LOGSUMEXP_OVER] = "logsumexp_over",
        [FG_ARGMIN_OVER] = "argmin_over", [FG_ARGMAX_OVER] = "argmax_over"};
    int kind = 0;
    while (kind <= FG_ARGMAX_OVER && strcmp(name, reductions[kind]) != 0)
        kind++;
    if (strcmp(name, "loop") == 0)
        l->run = fg_loop_begin(count, l->n_values, l->values);
    else if (strcmp(name, "while_loop") == 0)
        l->run = fg_while_begin(l->n_values, l->values);
    else if (kind <= FG_ARGMAX_OVER && l->n_values == 1)
        l->run = fg_reduction_begin((fg_loop_reduction)kind, count, l->values);
    else
        PyErr_Format(PyExc_TypeError, "fusegrad has no %s() of %d values", name, l->n_values);
    return !PyErr_Occurred();
}

/* In a trace that has failed, the values are NaN, and the trace reports the cause when it ends. */
static PyObject *begin_loop(PyObject *Py_UNUSED(module), PyObject *args)
{
    const char *name;
    fg_expr count;
    PyObject *list;
    if (!PyArg_ParseTuple(args, "sO&O!", &name, to_expr, &count, &PyList_Type, &list))
        return NULL;
    const int n = (int)Py_MIN(PyList_Size(list), FG_MAX_NODES);
    loop *l = PyMem_Calloc(1, sizeof *l + ((size_t)n + 1) * sizeof *l->values);
    if (!l)
        return PyErr_NoMemory();
    l->n_values = to_exprs(list, l->values, n);
    if (l->n_values < 0 || !begin(l, name, count)) {
        PyMem_Free(l);
        return NULL;
    }
    loops_traced++;
    fg_loop_next(&l->run, &l->values[n]);
    PyObject *values = from_exprs(n + 1, l->values);
    return Py_BuildValue("NN", PyCapsule_New(l, LOOP_CAPSULE, free_loop), values);
}

static PyObject *loop_while(PyObject *Py_UNUSED(module), PyObject *args)
{
    loop *l;
    fg_expr condition;
    if (!PyArg_ParseTuple(args, "O&O&", to_loop, &l, to_expr, &condition))
        return NULL;
    fg_while_holds(&l->run, condition);
    Py_RETURN_NONE;
}

static PyObject *end_loop(PyObject *Py_UNUSED(module), PyObject *args)
{
    loop *l;
    PyObject *list;
    if (!PyArg_ParseTuple(args, "O&O", to_loop, &l, &list) ||
        to_exprs(list, l->values, l->n_values) < 0)
        return NULL;
    fg_loop_next(&l->run, NULL);
    return from_exprs(l->n_values, l->values);
}

PyMethodDef loop_methods[] = {
    {"begin_loop", begin_loop, METH_VARARGS},
    {"loop_while", loop_while, METH_VARARGS},
    {"end_loop", end_loop, METH_VARARGS},
    {0},
};

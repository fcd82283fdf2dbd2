/* fusegrad._core: the public C API, a function at a time. fusegrad/_core.pyi has the signatures.
 *
 * Handles travel as capsules. A function that gives NULL or false has raised an exception. */
#ifndef FG_PYTHON_CORE_H
#define FG_PYTHON_CORE_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <fusegrad/fusegrad.h>

#define DEVICE_CAPSULE "fusegrad.device"
#define FUNCTION_CAPSULE "fusegrad.function"
#define TENSOR_CAPSULE "fusegrad.tensor"

/* Raises the last error, as the built-in exception that suits the status. */
bool succeeded(fg_status status);

/* Likewise for a call that may take long, during which other threads run. */
#define SUCCEEDED_WITHOUT_GIL(call)                                                                \
    __extension__({                                                                                \
        PyThreadState *saved_thread = PyEval_SaveThread();                                         \
        const fg_status own_status = (call);                                                       \
        PyEval_RestoreThread(saved_thread);                                                        \
        succeeded(own_status);                                                                     \
    })

/* Likewise for a call that runs a function. If that has loops, Ctrl-C ends it with an exception, or
 * else `job` runs again. */
typedef fg_status work(void *context);
bool run_interruptibly(fg_device *device, bool has_loops, work *job, void *context);

/* Warns if the device has had to interpret. */
bool mention_fallback(const fg_device *device);

/* Converters for "O&". */
int to_address(PyObject *number, void *address);
int to_device(PyObject *capsule, void *device);
int to_expr(PyObject *object, void *out);
int to_function(PyObject *capsule, void *function);

/* Gives the count of a list's expressions, or -1. */
int to_exprs(PyObject *list, fg_expr *out, int most);
PyObject *from_exprs(int n, const fg_expr *expressions);

/* This thread's count of the loops that it has traced tells which functions have any. */
extern _Thread_local unsigned loops_traced;
bool has_loops(PyObject *function_capsule);

typedef struct shape {
    int rank;
    int64_t extents[FG_MAX_RANK];
} shape;

int to_shape(PyObject *tuple, void *out);
PyObject *from_shape(int rank, const int64_t *extents);

/* The tensors of one call, and what keeps their memory in place. */
typedef struct operands {
    int count;
    fg_tensor **tensors; /* NULL for None */
    Py_buffer *buffers;
} operands;

/* From a list of `count`. Call close_operands() afterwards, on failure too. */
bool open_operands(operands *out, fg_device *device, PyObject *list, int count);
void close_operands(operands *o);

/* Adds guards_hold() to the module. */
bool add_guards(PyObject *module);

extern PyMethodDef call_methods[], expression_methods[], fit_methods[], loop_methods[],
    tensor_methods[];

#endif

/* The module itself, errors and devices. */
#include "core.h"

static PyObject *exception_for(fg_status status)
{
    switch (status) {
    case FG_ERR_INDEX:
        return PyExc_IndexError;
    case FG_ERR_NOMEM:
        return PyExc_MemoryError;
    case FG_ERR_IO:
        return PyExc_OSError;
    case FG_ERR_DEVICE:
    case FG_ERR_COMPILE:
        return PyExc_RuntimeError;
    default:
        return PyExc_ValueError;
    }
}

/* The last error, with the names that Python has for what it mentions. */
static PyObject *last_error(void)
{
    static const char *const names[][2] = {
        {"fg_at()", "x[..., k]"},
        {"fg_take()", "table[i]"},
        {"fg_pack()", "fg.pack()"},
        {"fg_length()", "fg.length()"},
        {"fg_element()", "fg.element()"},
        {"fg_variable()", "fg.variable()"},
        {"fg_grad(y, x)", "fg.derivative(y, x)"},
        {"fg_device_set_max_steps()", "fg.set_max_steps()"},
    };
    PyObject *text = PyUnicode_FromFormat("%s", fg_last_error());
    for (size_t i = 0; text && i < sizeof names / sizeof *names; i++) {
        PyObject *old = text;
        text = PyObject_CallMethod(old, "replace", "ss", names[i][0], names[i][1]);
        Py_DECREF(old);
    }
    return text;
}

bool succeeded(fg_status status)
{
    /* An exception that is already set is a callback's, and the cause. */
    PyObject *message = status != FG_OK && !PyErr_Occurred() ? last_error() : NULL;
    if (message)
        PyErr_SetObject(exception_for(status), message);
    Py_XDECREF(message);
    return !PyErr_Occurred();
}

bool mention_fallback(const fg_device *device)
{
    const char *reason = fg_device_fallback_reason(device);
    return !reason || PyErr_WarnFormat(PyExc_RuntimeWarning, 1,
                                       "fusegrad is interpreting, which is slow: %s", reason) == 0;
}

int to_device(PyObject *capsule, void *device)
{
    return (*(fg_device **)device = PyCapsule_GetPointer(capsule, DEVICE_CAPSULE)) != NULL;
}

static void close_device(PyObject *capsule)
{
    fg_device_close(PyCapsule_GetPointer(capsule, DEVICE_CAPSULE));
}

static PyObject *open_device(PyObject *Py_UNUSED(module), PyObject *args)
{
    const char *name;
    fg_device *device;
    if (!PyArg_ParseTuple(args, "s", &name) ||
        !SUCCEEDED_WITHOUT_GIL(fg_device_open(&device, name)))
        return NULL;
    return PyCapsule_New(device, DEVICE_CAPSULE, close_device);
}

static PyObject *stream(PyObject *Py_UNUSED(module), PyObject *args)
{
    fg_device *device;
    void *chosen = NULL;
    if (!PyArg_ParseTuple(args, "O&|O&", to_device, &device, to_address, &chosen) ||
        (PyTuple_Size(args) > 1 && !succeeded(fg_device_set_stream(device, chosen))))
        return NULL;
    return PyLong_FromVoidPtr(fg_device_stream(device));
}

static PyObject *apply(fg_status action(fg_device *), PyObject *capsule)
{
    fg_device *device;
    return to_device(capsule, &device) && SUCCEEDED_WITHOUT_GIL(action(device)) ? Py_NewRef(Py_None)
                                                                                : NULL;
}

static PyObject *synchronize(PyObject *Py_UNUSED(module), PyObject *capsule)
{
    return apply(fg_device_synchronize, capsule);
}

static PyObject *release_memory(PyObject *Py_UNUSED(module), PyObject *capsule)
{
    return apply(fg_device_release_memory, capsule);
}

static PyObject *set_max_steps(PyObject *Py_UNUSED(module), PyObject *args)
{
    fg_device *device;
    long long steps;
    if (!PyArg_ParseTuple(args, "O&L", to_device, &device, &steps) ||
        !succeeded(fg_device_set_max_steps(device, steps)))
        return NULL;
    Py_RETURN_NONE;
}

static PyObject *launches(PyObject *Py_UNUSED(module), PyObject *capsule)
{
    fg_device *device;
    return to_device(capsule, &device)
               ? PyLong_FromUnsignedLongLong(fg_device_counter(device, FG_COUNTER_LAUNCHES))
               : NULL;
}

static PyMethodDef device_methods[] = {
    {"open_device", open_device, METH_VARARGS},
    {"stream", stream, METH_VARARGS},
    {"synchronize", synchronize, METH_O},
    {"release_memory", release_memory, METH_O},
    {"set_max_steps", set_max_steps, METH_VARARGS},
    {"launches", launches, METH_O},
    {0},
};

PyMODINIT_FUNC PyInit__core(void);
PyMODINIT_FUNC PyInit__core(void)
{
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "fusegrad._core", NULL, -1,
                                     device_methods};
    PyObject *module = PyModule_Create(&definition);
    if (module && (PyModule_AddFunctions(module, call_methods) ||
                   PyModule_AddFunctions(module, expression_methods) ||
                   PyModule_AddFunctions(module, fit_methods) || !add_guards(module) ||
                   PyModule_AddFunctions(module, tensor_methods) ||
                   PyModule_AddFunctions(module, loop_methods) ||
                   PyModule_AddIntConstant(module, "DEFAULT_MAX_STEPS", FG_DEFAULT_MAX_STEPS) ||
                   PyModule_AddIntConstant(module, "MAX_LOOP_STEPS", FG_MAX_LOOP_STEPS) ||
                   PyModule_AddStringConstant(module, "version", fg_version())))
        Py_CLEAR(module);
    return module;
}

// Binds arrays to a context. A decoder binds a hundred slices of its caches for each token, so this
// is in C.
#include "buffers.h"

#include "kiln/runtime.h"

/// How an array's elements lie in memory.
struct array_layout {
    enum { LAYOUT_UNSUPPORTED, LAYOUT_DENSE, LAYOUT_STRIDED } kind;
    int axis; ///< With `axis_capacity`, as in kiln_bind_input_strided.
    int64_t axis_capacity;
};

static struct array_layout find_layout(const Py_buffer *view) {
    struct array_layout layout = {LAYOUT_DENSE}, unsupported = {LAYOUT_UNSUPPORTED};
    if (view->len == 0)
        return layout;
    if ((uintptr_t)view->buf % view->itemsize != 0)
        return unsupported;
    int inner_axis = view->ndim - 1; // The nearest later axis of size above 1, or else the last.
    Py_ssize_t dense_stride = view->itemsize;
    for (int axis = view->ndim - 1; axis >= 0; axis--) {
        Py_ssize_t stride = view->strides[axis], inner_size = view->shape[inner_axis];
        if (view->shape[axis] == 1)
            continue;
        if (stride != dense_stride) {
            Py_ssize_t inner_stride = dense_stride / inner_size;
            if (layout.kind == LAYOUT_STRIDED || axis == inner_axis || stride < dense_stride ||
                stride % inner_stride != 0)
                return unsupported;
            layout = (struct array_layout){LAYOUT_STRIDED, inner_axis, stride / inner_stride};
        }
        inner_axis = axis;
        dense_stride = stride * view->shape[axis];
    }
    return layout;
}

static PyObject *is_bindable(PyObject *module, PyObject *array) {
    (void)module;
    Py_buffer view;
    if (PyObject_GetBuffer(array, &view, PyBUF_STRIDES) < 0)
        return NULL;
    bool result = find_layout(&view).kind != LAYOUT_UNSUPPORTED;
    PyBuffer_Release(&view);
    return PyBool_FromLong(result);
}

/// The leading arguments of try_bind_input and try_bind_output.
struct request {
    kiln_context *context;
    const char *name;
    Py_buffer view;
    struct array_layout layout;
};

/// Returns 0, after which the caller releases `request->view`, or -1 with an exception.
static int parse_request(PyObject *const *arguments, Py_ssize_t count, Py_ssize_t expected_count,
                         struct request *request) {
    if (check_argument_count(count, expected_count) < 0)
        return -1;
    request->context = PyLong_AsVoidPtr(arguments[0]);
    request->name = PyBytes_AsString(arguments[1]);
    if (PyErr_Occurred() || PyObject_GetBuffer(arguments[2], &request->view, PyBUF_STRIDES) < 0)
        return -1;
    request->layout = find_layout(&request->view);
    return 0;
}

static kiln_status bind_input(const struct request *request, kiln_dtype dtype) {
    const Py_buffer *view = &request->view;
    kiln_tensor tensor = {.dtype = dtype, .shape.count = view->ndim, .data = view->buf};
    for (int axis = 0; axis < view->ndim && axis < KILN_MAX_DIMS; axis++)
        tensor.shape.at[axis] = view->shape[axis];
    return request->layout.kind == LAYOUT_DENSE
               ? kiln_bind_input(request->context, request->name, &tensor)
               : kiln_bind_input_strided(request->context, request->name, &tensor,
                                         request->layout.axis, request->layout.axis_capacity);
}

static PyObject *try_bind_input(PyObject *module, PyObject *const *arguments, Py_ssize_t count) {
    (void)module;
    struct request request;
    if (parse_request(arguments, count, 5, &request) < 0)
        return NULL;
    long dtype = PyLong_AsLong(arguments[3]);
    bool is_accepted = request.layout.kind == LAYOUT_DENSE ||
                       (request.layout.kind == LAYOUT_STRIDED && arguments[4] == Py_True);
    PyObject *status = PyErr_Occurred() ? NULL
                       : is_accepted    ? PyLong_FromLong(bind_input(&request, (kiln_dtype)dtype))
                                        : Py_NewRef(Py_None);
    PyBuffer_Release(&request.view);
    return status;
}

static kiln_status bind_output(const struct request *request) {
    struct address_range range = get_view_range(&request->view);
    size_t capacity = range.end - range.begin;
    return request->layout.kind == LAYOUT_DENSE
               ? kiln_bind_output(request->context, request->name, request->view.buf, capacity)
               : kiln_bind_output_strided(request->context, request->name, request->view.buf,
                                          capacity, request->layout.axis,
                                          request->layout.axis_capacity);
}

static PyObject *try_bind_output(PyObject *module, PyObject *const *arguments, Py_ssize_t count) {
    (void)module;
    struct request request;
    if (parse_request(arguments, count, 3, &request) < 0)
        return NULL;
    PyObject *status = request.layout.kind == LAYOUT_UNSUPPORTED || request.view.readonly
                           ? Py_NewRef(Py_None)
                           : PyLong_FromLong(bind_output(&request));
    PyBuffer_Release(&request.view);
    return status;
}

static PyObject *make_shape_tuple(const kiln_dims *shape) {
    PyObject *tuple = PyTuple_New(shape->count);
    for (int axis = 0; tuple && axis < shape->count; axis++) {
        PyObject *size = PyLong_FromLongLong(shape->at[axis]);
        if (!size || PyTuple_SetItem(tuple, axis, size) < 0)
            Py_CLEAR(tuple);
    }
    return tuple;
}

static PyObject *get_output_shape(PyObject *module, PyObject *const *arguments, Py_ssize_t count) {
    (void)module;
    if (check_argument_count(count, 2) < 0)
        return NULL;
    kiln_context *context = PyLong_AsVoidPtr(arguments[0]);
    const char *name = PyBytes_AsString(arguments[1]);
    struct active_call call = {0};
    if (PyErr_Occurred() || begin_call(&call, NULL) < 0)
        return NULL;
    kiln_tensor tensor;
    PyThreadState *thread_state = PyEval_SaveThread(); // It may compile a specialisation.
    kiln_status status = kiln_get_output(context, name, &tensor);
    PyEval_RestoreThread(thread_state);
    if (end_call(&call) < 0)
        return NULL;
    return status == KILN_OK ? make_shape_tuple(&tensor.shape) : Py_NewRef(Py_None);
}

static PyObject *copy_output(PyObject *module, PyObject *const *arguments, Py_ssize_t count) {
    (void)module;
    struct request request;
    if (parse_request(arguments, count, 3, &request) < 0)
        return NULL;
    kiln_tensor tensor;
    kiln_status status = kiln_get_output(request.context, request.name, &tensor);
    bool fits = status == KILN_OK && kiln_tensor_bytes(&tensor) == (size_t)request.view.len;
    if (fits && request.view.len)
        memcpy(request.view.buf, tensor.data, request.view.len);
    PyBuffer_Release(&request.view);
    return fits ? Py_NewRef(arguments[2])
                : PyErr_Format(PyExc_ValueError, "the array does not fit output %s", request.name);
}

int add_argument_functions(PyObject *module) {
    static PyMethodDef functions[] = {
        {"copy_output", (PyCFunction)(void (*)(void))copy_output, METH_FASTCALL},
        {"get_output_shape", (PyCFunction)(void (*)(void))get_output_shape, METH_FASTCALL},
        {"is_bindable", is_bindable, METH_O},
        {"try_bind_input", (PyCFunction)(void (*)(void))try_bind_input, METH_FASTCALL},
        {"try_bind_output", (PyCFunction)(void (*)(void))try_bind_output, METH_FASTCALL},
        {0},
    };
    return PyModule_AddFunctions(module, functions);
}

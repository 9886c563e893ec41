// Inspecting objects that export the buffer protocol. Every run does this, so it is in C.
#include "buffers.h"

int check_argument_count(Py_ssize_t count, Py_ssize_t expected_count) {
    if (count == expected_count)
        return 0;
    PyErr_Format(PyExc_TypeError, "expected %zd arguments, got %zd", expected_count, count);
    return -1;
}

struct address_range get_view_range(const Py_buffer *view) {
    struct address_range range = {.begin = (Py_ssize_t)view->buf};
    range.end = range.begin + (view->strides && view->len ? view->itemsize : view->len);
    for (int axis = 0; view->strides && view->len && axis < view->ndim; axis++) {
        Py_ssize_t offset = (view->shape[axis] - 1) * view->strides[axis];
        *(offset < 0 ? &range.begin : &range.end) += offset;
    }
    return range;
}

static int read_address_range(PyObject *object, struct address_range *range) {
    Py_buffer view;
    if (PyObject_GetBuffer(object, &view, PyBUF_STRIDES) < 0)
        return -1;
    *range = get_view_range(&view);
    PyBuffer_Release(&view);
    return 0;
}

static PyObject *get_address_range(PyObject *module, PyObject *object) {
    (void)module;
    struct address_range range;
    return read_address_range(object, &range) < 0 ? NULL
                                                  : Py_BuildValue("nn", range.begin, range.end);
}

// ---- Holding an array

static PyObject *base_name;

/// Returns 1 if `base` has no base of its own and contains `inner`, 0 if not, or -1 on an error.
static int owns_range(PyObject *base, struct address_range inner) {
    PyObject *next_base = PyObject_GetAttr(base, base_name);
    if (!next_base)
        return -1;
    bool has_base = next_base != Py_None;
    Py_DECREF(next_base);
    struct address_range outer;
    if (read_address_range(base, &outer) < 0)
        return -1;
    return !has_base && outer.begin <= inner.begin && inner.end <= outer.end;
}

/// `owner` is the array's base, or the array itself if it has none.
static PyObject *hold_with_owner(PyObject *references, PyObject *array, PyObject *owner) {
    if (Py_TYPE(owner) != Py_TYPE(array))
        Py_RETURN_FALSE;
    // First, because allocating can run the garbage collector, and so any code.
    PyObject *weak_reference = PyWeakref_NewRef(owner, NULL);
    bool has_failed = !weak_reference || PyList_Append(references, weak_reference) < 0;
    Py_XDECREF(weak_reference);
    if (has_failed || PyList_Append(references, array) < 0)
        return NULL;
    if (owner == array)
        Py_RETURN_TRUE;
    struct address_range range;
    int is_valid = read_address_range(array, &range) < 0 ? -1 : owns_range(owner, range);
    return is_valid < 0 || PyList_Append(references, owner) < 0 ? NULL : PyBool_FromLong(is_valid);
}

static PyObject *try_hold(PyObject *module, PyObject *const *arguments, Py_ssize_t argument_count) {
    (void)module;
    if (check_argument_count(argument_count, 2) < 0)
        return NULL;
    PyObject *array = arguments[1], *base = PyObject_GetAttr(array, base_name);
    if (!base)
        return NULL;
    PyObject *is_held = hold_with_owner(arguments[0], array, base == Py_None ? array : base);
    Py_DECREF(base);
    return is_held;
}

// ---- Detecting changes

static uint64_t combine_hash(uint64_t hash, uint64_t value) {
    hash = (hash ^ value) * 0x9e3779b97f4a7c15;
    return hash ^ hash >> 32;
}

static PyObject *hash_layouts(PyObject *module, PyObject *objects) {
    (void)module;
    if (!PyList_Check(objects))
        return PyErr_Format(PyExc_TypeError, "objects must be a list, not %R", Py_TYPE(objects));
    uint64_t hash = 1;
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(objects); i++) {
        Py_buffer view;
        if (PyObject_GetBuffer(PyList_GET_ITEM(objects, i), &view, PyBUF_STRIDES) < 0)
            return NULL;
        hash = combine_hash(combine_hash(hash, (uintptr_t)view.buf), view.len);
        hash = combine_hash(hash, view.readonly);
        for (int axis = 0; view.strides && axis < view.ndim; axis++)
            hash = combine_hash(combine_hash(hash, view.shape[axis]), view.strides[axis]);
        PyBuffer_Release(&view);
    }
    return PyLong_FromUnsignedLongLong(hash);
}

int add_buffer_functions(PyObject *module) {
    static PyMethodDef functions[] = {
        {"get_address_range", get_address_range, METH_O},
        {"hash_layouts", hash_layouts, METH_O},
        {"try_hold", (PyCFunction)(void (*)(void))try_hold, METH_FASTCALL},
        {0},
    };
    base_name = PyUnicode_InternFromString("base");
    return base_name ? PyModule_AddFunctions(module, functions) : -1;
}

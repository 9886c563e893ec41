// Running Python's signal handlers during a long call into the library.
#include "native.h"

#include "kiln/base.h"

#include <stdatomic.h>

static atomic_ulong main_thread_id;
static PyObject *after_handlers;
static _Thread_local struct active_call *innermost_call;

/// Leaves a handler's exception set, for the wrapper of the interrupted call to raise.
static bool run_signal_handlers(void *state) {
    (void)state;
    if (PyThread_get_thread_ident() != main_thread_id)
        return false;
    PyGILState_STATE gil = PyGILState_Ensure();
    if (!PyErr_Occurred() && PyErr_CheckSignals() == 0)
        Py_XDECREF(PyObject_CallNoArgs(after_handlers));
    bool has_exception = PyErr_Occurred() != NULL;
    PyGILState_Release(gil);
    return has_exception;
}

int begin_call(struct active_call *call, const void *modified_program) {
    for (struct active_call *outer = innermost_call; modified_program && outer;
         outer = outer->outer) {
        if (outer->program == modified_program) {
            PyErr_SetString(PyExc_RuntimeError,
                            "reentrant call: a signal handler cannot modify the "
                            "program that the interrupted call is reading");
            return -1;
        }
    }
    call->outer = innermost_call;
    innermost_call = call;
    return 0;
}

int end_call(const struct active_call *call) {
    innermost_call = call->outer;
    return PyErr_Occurred() ? -1 : 0;
}

static void record_main_thread(void) {
    main_thread_id = PyThread_get_thread_ident();
}

static PyObject *enable_interrupts(PyObject *module, PyObject *arguments) {
    (void)module;
    unsigned long thread_id = 0;
    PyObject *callback = NULL;
    if (!PyArg_ParseTuple(arguments, "kO", &thread_id, &callback))
        return NULL;
    main_thread_id = thread_id;
    after_handlers = Py_NewRef(callback);
    kiln_set_interrupt_check(run_signal_handlers, NULL);
    Py_RETURN_NONE;
}

int add_interrupt_functions(PyObject *module) {
    static PyMethodDef functions[] = {{"enable_interrupts", enable_interrupts, METH_VARARGS}, {0}};
    // The thread that forks is the child's main thread.
    if (pthread_atfork(NULL, NULL, record_main_thread) != 0) {
        PyErr_NoMemory();
        return -1;
    }
    return PyModule_AddFunctions(module, functions);
}

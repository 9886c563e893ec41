// The entry point of kiln._native.
#include "native.h"

PyMODINIT_FUNC PyInit__native(void) { // NOLINT(bugprone-reserved-identifier)
    PyObject *module = create_binding_module();
    if (!module)
        return NULL;
#ifdef Py_GIL_DISABLED
    PyUnstable_Module_SetGIL(module, Py_MOD_GIL_USED); // It protects the state of lock.c.
#endif
    if (add_argument_functions(module) < 0 || add_buffer_functions(module) < 0 ||
        add_interrupt_functions(module) < 0 || add_lock_type(module) < 0)
        Py_CLEAR(module);
    return module;
}

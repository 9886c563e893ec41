// Included by the source that cffi generates, ahead of its wrappers of the public functions.
#pragma once

#include "kiln/kiln.h"
#include "native.h"

// module.c has the entry point, which extends the generated module.
#define PyInit__native create_binding_module

// cffi names a wrapper's first argument x0. This one stands for it where there is none.
#pragma GCC diagnostic ignored "-Wshadow"
static const int x0;

// Each wrapper puts these two around its call. A signal handler can run during the call, so a
// wrapper must keep the handler from modifying the call's program, and raise the exception that the
// handler has left.
#undef Py_BEGIN_ALLOW_THREADS
#define Py_BEGIN_ALLOW_THREADS                                                                     \
    struct active_call call = {_Generic(x0, const kiln_program *: x0, default: NULL)};             \
    if (begin_call(&call, _Generic(x0, kiln_program *: x0, default: NULL)) < 0)                    \
        return NULL;                                                                               \
    PyThreadState *thread_state = PyEval_SaveThread();

#undef Py_END_ALLOW_THREADS
#define Py_END_ALLOW_THREADS                                                                       \
    PyEval_RestoreThread(thread_state);                                                            \
    if (end_call(&call) < 0)                                                                       \
        return NULL;

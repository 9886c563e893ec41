// The parts of kiln._native that cffi does not generate. python/kiln/_native.pyi has their
// contracts. Every function here is called with the GIL held.
#pragma once

#include <Python.h>

/// Returns the module that cffi generates from the public headers, or NULL with an exception.
PyObject *create_binding_module(void);

/// Each adds its file's functions and types to `module`. Returns 0, or -1 with an exception.
int add_argument_functions(PyObject *module);
int add_buffer_functions(PyObject *module);
int add_interrupt_functions(PyObject *module);
int add_lock_type(PyObject *module);

/// A call into the library that is in progress on this thread. Signal handlers nest them.
struct active_call {
    const void *program; ///< The program that the call reads, or NULL.
    struct active_call *outer;
};

/// Returns 0, or -1 with a RuntimeError if an outer call is reading `modified_program`, which may
/// be NULL.
int begin_call(struct active_call *call, const void *modified_program);

/// Returns -1 if a signal handler has left an exception.
int end_call(const struct active_call *call);

// The locks of executables and contexts.
//
// All state is one queue of requests, which the GIL protects. A request is granted once no earlier
// one conflicts with it. So the order is fair, and the queue tells which locks a thread holds:
// that detects re-entry, and lets a forked child drop the requests of the threads that it lacks.
#include "native.h"

#include <linux/futex.h>
#include <stdbool.h>
#include <sys/syscall.h>

struct lock {
    PyObject base;
    struct lock *parent; ///< Or NULL.
};

struct request {
    struct lock *lock; ///< An owned reference.
    unsigned long thread_id;
};

static struct request *requests;
static int request_count, request_capacity, waiter_count;
static uint32_t removal_count; ///< The futex that waiters sleep on.

// ---- The queue

static int append_request(struct lock *lock) {
    if (request_count == request_capacity) {
        int capacity = 2 * request_capacity + 16;
        struct request *grown = PyMem_Realloc(requests, capacity * sizeof *grown);
        if (!grown) {
            PyErr_NoMemory();
            return -1;
        }
        requests = grown;
        request_capacity = capacity;
    }
    Py_INCREF(lock);
    requests[request_count++] = (struct request){lock, PyThread_get_thread_ident()};
    return 0;
}

/// The index of this thread's latest request before index `end`, or -1.
static int find_own_request(int end) {
    unsigned long thread_id = PyThread_get_thread_ident();
    int index = end - 1;
    while (index >= 0 && requests[index].thread_id != thread_id)
        index--;
    return index;
}

static void remove_request(int index) {
    struct lock *lock = requests[index].lock;
    memmove(requests + index, requests + index + 1, (--request_count - index) * sizeof *requests);
    removal_count++;
    if (waiter_count)
        syscall(SYS_futex, &removal_count, FUTEX_WAKE_PRIVATE, INT_MAX);
    Py_DECREF(lock);
}

static bool is_blocked(int index) {
    const struct lock *lock = requests[index].lock;
    for (int i = 0; i < index; i++) {
        const struct lock *earlier = requests[i].lock;
        if (earlier == lock || earlier == lock->parent || earlier->parent == lock)
            return true;
    }
    return false;
}

/// Returns -1 if a signal handler raises. The timeout is for a signal that another thread received.
static int wait_for_removal(void) {
    uint32_t expected = removal_count;
    waiter_count++;
    PyThreadState *thread_state = PyEval_SaveThread();
    syscall(SYS_futex, &removal_count, FUTEX_WAIT_PRIVATE, expected,
            &(struct timespec){.tv_nsec = 50000000});
    PyEval_RestoreThread(thread_state);
    waiter_count--;
    return PyErr_CheckSignals();
}

/// A thread that already has a request must not wait, since that could deadlock.
static int wait_until_granted(void) {
    for (int index; is_blocked(index = find_own_request(request_count));) {
        if (find_own_request(index) >= 0) {
            PyErr_SetString(PyExc_RuntimeError,
                            "reentrant call, as from a signal handler: the context or executable "
                            "is in use, and this thread is inside another Kiln call");
            return -1;
        }
        if (wait_for_removal() < 0)
            return -1;
    }
    return 0;
}

static PyObject *release_orphaned_locks(PyObject *module, PyObject *unused) {
    (void)module, (void)unused;
    waiter_count = 0;
    PyObject *orphaned = PyList_New(0);
    for (int i = request_count - 1; orphaned && i >= 0; i--) {
        if (requests[i].thread_id == PyThread_get_thread_ident())
            continue;
        if (PyList_Append(orphaned, &requests[i].lock->base) < 0)
            Py_CLEAR(orphaned);
        remove_request(i);
    }
    return orphaned;
}

// ---- The type

static PyObject *enter_lock(PyObject *self, PyObject *unused) {
    (void)unused;
    if (append_request((struct lock *)self) < 0)
        return NULL;
    if (wait_until_granted() == 0)
        Py_RETURN_NONE;
    remove_request(find_own_request(request_count));
    return NULL;
}

static PyObject *exit_lock(PyObject *self, PyObject *const *arguments, Py_ssize_t argument_count) {
    (void)arguments, (void)argument_count;
    int index = find_own_request(request_count);
    while (index >= 0 && &requests[index].lock->base != self)
        index = find_own_request(index);
    if (index < 0)
        return PyErr_Format(PyExc_RuntimeError, "this thread does not hold %R", self);
    remove_request(index);
    Py_RETURN_NONE;
}

static PyObject *create_lock(PyTypeObject *type, PyObject *arguments, PyObject *keywords) {
    (void)keywords;
    PyObject *parent = NULL;
    if (!PyArg_ParseTuple(arguments, "|O!", type, &parent))
        return NULL;
    struct lock *lock = PyObject_New(struct lock, type);
    if (lock)
        lock->parent = (struct lock *)Py_XNewRef(parent);
    return (PyObject *)lock;
}

static void destroy_lock(PyObject *self) {
    Py_XDECREF(((struct lock *)self)->parent);
    PyObject_Free(self);
}

int add_lock_type(PyObject *module) {
    static PyMethodDef methods[] = {
        {"__enter__", enter_lock, METH_NOARGS},
        {"__exit__", (PyCFunction)(void (*)(void))exit_lock, METH_FASTCALL},
        {0},
    };
    static PyTypeObject type = {
        PyVarObject_HEAD_INIT(NULL, 0).tp_name = "kiln._native.Lock",
        .tp_basicsize = sizeof(struct lock),
        .tp_new = create_lock,
        .tp_dealloc = destroy_lock,
        .tp_methods = methods,
    };
    static PyMethodDef functions[] = {
        {"release_orphaned_locks", release_orphaned_locks, METH_NOARGS},
        {0},
    };
    return PyModule_AddType(module, &type) < 0 ? -1 : PyModule_AddFunctions(module, functions);
}

// Error handling by setjmp and longjmp.
//
// Each public function enters an error scope. Inside it, fail() records the error and unwinds to
// that scope. Unwinding leaks nothing, because every resource belongs to an arena:
//
//     struct error_scope scope;
//     if (CATCH_ERROR(&scope))
//         return kiln_last_status();
//     ...
//     return error_scope_leave(&scope);
#pragma once

#include "base/float_mode.h"
#include "kiln/base.h"

#include <setjmp.h>

#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

enum { ERROR_CAPACITY = 4096 };

struct arena;

struct error_scope {
    jmp_buf jump_buffer;
    struct error_scope *parent;
    struct arena *scratch;
    struct arena *result;
    // The outermost scope sets the default floating-point mode and disables thread cancellation.
    // These are the caller's settings, which it restores.
    float_mode saved_float_mode;
    int saved_cancel_state;
};

/// Enters `scope` and evaluates to false. After a failure, evaluates again to true, with `scope`
/// already left.
#define CATCH_ERROR(scope) (setjmp(error_scope_enter(scope)->jump_buffer) != 0)
struct error_scope *error_scope_enter(struct error_scope *scope);

/// Leaves the innermost scope, `scope`, without an error. Returns KILN_OK.
kiln_status error_scope_leave(struct error_scope *scope);

/// Returns an arena that is destroyed when the innermost error scope ends.
struct arena *get_scratch_arena(void);

/// Returns an arena for the object that the innermost error scope creates. Only a failure destroys
/// it.
struct arena *get_result_arena(void);

/// Sets the thread's last error and returns `status`, without unwinding. Needs no error scope.
kiln_status set_last_error(kiln_status status, const char *format, ...) PRINTF_LIKE(2);

/// Returns the status for a NULL handle argument: that of the error which produced the handle, or
/// if there is none KILN_INVALID, with a message that names `parameter`.
kiln_status get_null_handle_status(const char *parameter);

/// Sets the thread's last error and unwinds to the innermost error scope.
_Noreturn void fail(kiln_status status, const char *format, ...) PRINTF_LIKE(2);

/// Unwinds to the innermost error scope, keeping the last error.
_Noreturn void rethrow_error(void);

/// Fails with KILN_INVALID unless `condition` holds. The message is formatted only on failure.
#define REQUIRE(condition, ...) ((condition) ? (void)0 : fail(KILN_INVALID, __VA_ARGS__))

/// Asserts an internal invariant. A violation fails the call, and does not abort the process.
#define INVARIANT(condition)                                                                       \
    ((condition) ? (void)0                                                                         \
                 : fail(KILN_COMPILER, "internal error in %s: expected %s", __func__, #condition))

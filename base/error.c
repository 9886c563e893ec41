#include "base/error.h"

#include "base/arena.h"
#include "base/cancellation.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local struct error_scope *current_scope;
static _Thread_local kiln_status last_status;
static _Thread_local char last_error[ERROR_CAPACITY];

const char *kiln_version(void) {
    return KILN_VERSION;
}

const char *kiln_last_error(void) {
    return last_error;
}

kiln_status kiln_last_status(void) {
    return last_status;
}

struct error_scope *error_scope_enter(struct error_scope *scope) {
    scope->parent = current_scope;
    scope->scratch = NULL;
    scope->result = NULL;
    if (!current_scope) {
        interrupt_reset_timer();
        scope->saved_float_mode = float_mode_enter();
        pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &scope->saved_cancel_state);
    }
    current_scope = scope;
    return scope;
}

kiln_status error_scope_leave(struct error_scope *scope) {
    current_scope = scope->parent;
    arena_destroy(scope->scratch);
    if (!current_scope) {
        float_mode_leave(scope->saved_float_mode);
        pthread_setcancelstate(scope->saved_cancel_state, NULL);
    }
    return KILN_OK;
}

struct arena *get_scratch_arena(void) {
    if (!current_scope->scratch)
        current_scope->scratch = arena_create();
    return current_scope->scratch;
}

struct arena *get_result_arena(void) {
    if (!current_scope->result)
        current_scope->result = arena_create();
    return current_scope->result;
}

static void record_error(kiln_status status, const char *format, va_list arguments) {
    char message[ERROR_CAPACITY]; // The arguments may quote the previous message.
    vsnprintf(message, sizeof message, format, arguments);
    memcpy(last_error, message, strlen(message) + 1);
    last_status = status;
}

kiln_status set_last_error(kiln_status status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    record_error(status, format, arguments);
    va_end(arguments);
    return status;
}

kiln_status get_null_handle_status(const char *parameter) {
    return last_status != KILN_OK ? last_status
                                  : set_last_error(KILN_INVALID, "the %s is NULL", parameter);
}

void fail(kiln_status status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    record_error(status, format, arguments);
    va_end(arguments);
    rethrow_error();
}

void rethrow_error(void) {
    struct error_scope *scope = current_scope;
    error_scope_leave(scope);
    arena_destroy(scope->result);
    longjmp(scope->jump_buffer, 1);
}

// kiln-compiler: turns loop IR into machine code, one request after another, until its input ends.
//
// It is a separate process because libgccjit leaks, holds a global lock, replaces signal handlers
// and may exit. jit/ir/format.h has the protocol. TMPDIR is a private directory, which is removed
// by whichever of the two processes exits last.
#include "base/file.h"
#include "base/text.h"
#include "digest.h"
#include "jit/cache/precompiled.h"
#include "jit/compiler/templates.h"
#include "jit/compiler/translator.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char *const flags[] = {
    // The IR has explicit FMAs, so a value is the same wherever it is computed.
    "-ffp-contract=off",
    "-fno-math-errno",
    "-fno-trapping-math",
    "-fno-strict-aliasing",
    "-fwrapv",
    // A kernel imports nothing, so no call to memcpy or to a stack guard may appear.
    "-fno-tree-loop-distribute-patterns",
    "-fno-stack-protector",
    // The IR is already vectorised and unrolled. These would only spend time and registers.
    "-fno-tree-loop-vectorize",
    "-fno-tree-pre",
    "-fno-tree-ter",
    "-fno-code-hoisting",
    "-fno-thread-jumps",
    "-fno-tree-pta",
    "-fno-schedule-insns2",
    // Choosing induction variables for the loops around a tile would take a fifth of the time.
    "--param=iv-max-considered-uses=40",
    "--param=iv-consider-all-candidates-bound=4",
    "-fasynchronous-unwind-tables", // For backtraces.
    "-falign-loops=32",
    NULL,
};

// jit/cache/library.h needs the code and its constants in the first segment.
static const char *const link_flags[] = {"-nostdlib", "-s",
                                         "-Wl,-z,defs,-z,noexecstack,-z,noseparate-code,-z,norelro",
                                         ("-Wl,--no-eh-frame-hdr,--entry=" KERNEL_SYMBOL), NULL};

static void release_context(void *context) {
    if (*(gcc_jit_context **)context)
        gcc_jit_context_release(*(gcc_jit_context **)context);
}

static gcc_jit_context *create_context(enum isa isa, int optimization_level) {
    gcc_jit_context **owner =
        arena_defer(get_scratch_arena(), release_context, sizeof(gcc_jit_context *));
    gcc_jit_context *context = *owner = gcc_jit_context_acquire();
    gcc_jit_context_set_int_option(context, GCC_JIT_INT_OPTION_OPTIMIZATION_LEVEL,
                                   optimization_level);
    for (const char *const *flag = flags; *flag; flag++)
        gcc_jit_context_add_command_line_option(context, *flag);
    for (const char *const *flag = get_isa_description(isa)->flags; *flag; flag++)
        gcc_jit_context_add_command_line_option(context, *flag);
    for (const char *const *flag = link_flags; *flag; flag++)
        gcc_jit_context_add_driver_option(context, *flag);
    return context;
}

/// Code that accesses memory only through microkernels spends little of the time.
static int choose_optimization_level(const struct ir_instruction *code, int count) {
    for (int i = 0; i < count; i++)
        if (code[i].op == IR_LOAD || code[i].op == IR_STORE)
            return 2;
    return 1;
}

/// Returns the contents of the precompiled file beside `compiler_path`, if it can be read.
static struct bytes read_precompiled_file(const char *compiler_path) {
    struct error_scope scope;
    if (CATCH_ERROR(&scope))
        return (struct bytes){0};
    struct bytes file =
        file_read(get_result_arena(), path_replace_file_name(compiler_path, PRECOMPILED_FILE_NAME));
    error_scope_leave(&scope);
    return file;
}

static struct bytes compile_request(const struct message *request, struct bytes precompiled) {
    struct ir_instruction *code = arena_allocate(get_scratch_arena(), request->size, 1);
    int count = (int)(request->size / sizeof *code);
    REQUIRE(count > 0 && read_all(STDIN_FILENO, code, request->size),
            "the request of %zu bytes is empty or truncated", (size_t)request->size);
    struct bytes library = precompiled_find(precompiled, (struct bytes){code, request->size});
    if (library.size && request->kind == MESSAGE_LIBRARY)
        return library;

    gcc_jit_context *context =
        create_context(code[0].immediate, choose_optimization_level(code, count));
    translate_kernel(context, code, count,
                     NEW_ARRAY(get_scratch_arena(), struct translation, count));

    const char *path = scratch_format("%s/artifact", getenv("TMPDIR"));
    gcc_jit_context_compile_to_file(context,
                                    request->kind == MESSAGE_ASSEMBLY
                                        ? GCC_JIT_OUTPUT_KIND_ASSEMBLER
                                        : GCC_JIT_OUTPUT_KIND_DYNAMIC_LIBRARY,
                                    path);
    const char *error = gcc_jit_context_get_first_error(context);
    REQUIRE(!error, "%s", error);
    struct bytes artifact = file_read(get_scratch_arena(), path);
    unlink(path);
    return artifact;
}

static bool send_reply(enum message_kind kind, struct bytes bytes) {
    struct message header = {kind, bytes.size};
    return write_all(STDIN_FILENO, &header, sizeof header) &&
           write_all(STDIN_FILENO, bytes.data, bytes.size);
}

static bool send_last_error(void) {
    return send_reply(MESSAGE_ERROR, (struct bytes){kiln_last_error(), strlen(kiln_last_error())});
}

static bool serve_request(const struct message *request, struct bytes precompiled) {
    struct error_scope scope;
    if (CATCH_ERROR(&scope))
        return send_last_error();
    bool is_sent = send_reply(request->kind, compile_request(request, precompiled));
    error_scope_leave(&scope);
    return is_sent;
}

int main(int argc, char **argv) {
    const char *directory = getenv("TMPDIR");
    if (argc != 2 || strcmp(argv[1], KILN_COMPILER_DIGEST) != 0 || !directory) {
        fputs("kiln-compiler must be started by the Kiln library that it was built with\n", stderr);
        return 2;
    }
    signal(SIGPIPE, SIG_IGN);
    struct bytes precompiled = read_precompiled_file(argv[0]);
    // Standard input is a socket, which carries the replies too.
    struct message request;
    while (read_all(STDIN_FILENO, &request, sizeof request) && serve_request(&request, precompiled))
        continue;
    rmdir(directory);
    return 0;
}

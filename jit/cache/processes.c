#include "jit/cache/processes.h"

#include "base/cancellation.h"
#include "base/clock.h"
#include "base/environment.h"
#include "base/integer.h"
#include "base/text.h"
#include "digest.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <inttypes.h>
#include <limits.h>
#include <link.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    MAX_PROCESSES = 16,
    DEFAULT_TIMEOUT_SECONDS = 120,
    MAX_ARTIFACT_BYTES = 1 << 28,
    LOG_BYTES = 600
};

struct process {
    pid_t pid, parent_pid;
    int socket, log;
    char *directory;
    struct compile_job *job;
    double deadline; ///< For that job, in seconds.
};

// ---- Finding the executable

static char library_path[PATH_MAX];

/// Runs at load time, since the loader's path may be relative to the working directory.
__attribute__((constructor)) static void record_library_path(void) {
    Dl_info info;
    struct link_map *object = NULL;
    if (!dladdr1(library_path, &info, (void **)&object, RTLD_DL_LINKMAP) ||
        !realpath(*object->l_name ? object->l_name : "/proc/self/exe", library_path))
        library_path[0] = '\0';
}

static char *get_compiler_path(void) {
    const char *configured = environment_get_string("KILN_COMPILER"),
               *slash = strrchr(library_path, '/');
    if (configured)
        return scratch_format("%s", configured);
    return scratch_format("%.*s/kiln-compiler", slash ? (int)(slash - library_path) : 0,
                          library_path);
}

// ---- Starting and stopping

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

static void stop_process(void *state) {
    const struct process *process = state;
    if (process->parent_pid != getpid()) // The interrupt check has forked.
        return;
    if (process->pid > 0)
        kill(-process->pid, SIGKILL); // The whole group: it may be running the assembler.
    // If the host reaps its children, waitpid finds none, which is harmless. If the host is PID 1
    // of a container, the assembler has become its child too.
    while (process->pid > 0 && (waitpid(-process->pid, NULL, 0) > 0 || errno == EINTR))
        continue;
    if (process->socket >= 0)
        close(process->socket);
    if (process->log >= 0)
        close(process->log);
    if (process->directory)
        nftw(process->directory, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

/// The compiler gets its socket and its log, and none of the host's descriptors.
static int pass_descriptors(posix_spawn_file_actions_t *actions, int socket, int log) {
    int error = posix_spawn_file_actions_adddup2(actions, socket, STDIN_FILENO);
    for (int target = STDOUT_FILENO; !error && target <= STDERR_FILENO; target++)
        error = posix_spawn_file_actions_adddup2(actions, log, target);
    return error ? error : posix_spawn_file_actions_addclosefrom_np(actions, STDERR_FILENO + 1);
}

static int spawn_compiler(struct process *process, char *path, int child_socket) {
    const char *search_path = environment_get_string("PATH"),
               *library_search_path = environment_get_string("LD_LIBRARY_PATH");
    char *environment[] = {
        scratch_format("TMPDIR=%s", process->directory),
        scratch_format("PATH=%s", search_path ? search_path : "/usr/bin:/bin"),
        library_search_path ? scratch_format("LD_LIBRARY_PATH=%s", library_search_path) : NULL,
        NULL};
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t none, all;
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF |
                                              POSIX_SPAWN_SETPGROUP);
    int error = pass_descriptors(&actions, child_socket, process->log);
    if (!error)
        error = posix_spawn(&process->pid, path, &actions, &attributes,
                            (char *[]){path, (char[]){KILN_COMPILER_DIGEST}, NULL}, environment);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return error;
}

static bool is_resource_error(int error) {
    return error == ENOMEM || error == EAGAIN || error == EMFILE || error == ENFILE;
}

static _Noreturn void fail_to_start(const char *function, int error) {
    fail(error == ENOMEM ? KILN_NO_MEMORY : KILN_COMPILER,
         "cannot start the compiler: %s failed: %s%s", function, strerror(error),
         is_resource_error(error) ? "; raise the process's limits, or fill the cache beforehand"
                                  : "");
}

static void require_system_call(int result, const char *function) {
    if (result < 0)
        fail_to_start(function, errno);
}

static struct process *start_process(struct arena *arena) {
    struct process *process = arena_defer(arena, stop_process, sizeof *process);
    process->parent_pid = getpid();
    process->socket = process->log = -1;
    const char *temporary_root = environment_get_string("TMPDIR");
    char *path = get_compiler_path();
    char *directory = arena_copy_string(
        arena, scratch_format("%s/kiln-XXXXXX", temporary_root ? temporary_root : "/tmp"));
    int *child_socket = arena_create_file_descriptor(arena), sockets[2];
    process->directory = mkdtemp(directory);
    if (!process->directory)
        fail(KILN_COMPILER,
             "cannot create the compiler's temporary directory %s: %s; set TMPDIR to a writable "
             "directory",
             quote_name(directory), strerror(errno));
    require_system_call(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets), "socketpair");
    process->socket = sockets[0];
    *child_socket = sockets[1];
    process->log = memfd_create("kiln-compiler-log", MFD_CLOEXEC);
    require_system_call(process->log, "memfd_create");
    int error = spawn_compiler(process, path, *child_socket);
    if (is_resource_error(error))
        fail_to_start("posix_spawn", error);
    if (error)
        fail(KILN_COMPILER,
             "cannot start the compiler %s: %s; install it beside the Kiln library, or set "
             "KILN_COMPILER to its path",
             quote_name(path), strerror(error));
    close(*child_socket);
    *child_socket = -1;
    return process;
}

// ---- Messages

static _Noreturn void fail_with_log(const struct process *process, const char *problem) {
    char log[LOG_BYTES] = {0};
    ssize_t length = pread(process->log, log, sizeof log - 1, 0);
    fail(KILN_COMPILER, "the compiler %s. It needs libgccjit, and binutils' as and ld on PATH.%s%s",
         problem, length > 0 ? " It printed:\n" : "", log);
}

static double get_timeout_seconds(void) {
    return environment_get_number("KILN_COMPILER_SECONDS", DEFAULT_TIMEOUT_SECONDS);
}

static double compute_deadline(void) {
    return 1e-9 * (double)get_monotonic_nanoseconds() + get_timeout_seconds();
}

/// Returns the index of a ready socket. The host's signals do not extend `deadline`.
static int wait_for_socket(struct pollfd *sockets, int count, double deadline) {
    for (;;) {
        fail_if_interrupted();
        double remaining_seconds = fmax(deadline - 1e-9 * (double)get_monotonic_nanoseconds(), 0);
        int ready = poll(sockets, count,
                         (int)fmin(ceil(1e3 * remaining_seconds), INTERRUPT_INTERVAL_MILLISECONDS));
        for (int i = 0; ready > 0 && i < count; i++)
            if (sockets[i].revents)
                return i;
        if (remaining_seconds == 0)
            fail(KILN_COMPILER,
                 "the compiler timed out after %s seconds, and was killed; if the machine is "
                 "only slow, raise KILN_COMPILER_SECONDS",
                 format_double(get_timeout_seconds()));
    }
}

/// Sends `data` if `direction` is POLLOUT, and otherwise receives it.
static void transfer_bytes(const struct process *process, short direction, void *data,
                           size_t size) {
    for (char *next = data, *end = next + size; next < end;) {
        wait_for_socket(&(struct pollfd){process->socket, direction}, 1, process->deadline);
        ssize_t count = direction == POLLOUT
                            ? send(process->socket, next, end - next, MSG_DONTWAIT | MSG_NOSIGNAL)
                            : recv(process->socket, next, end - next, MSG_DONTWAIT);
        if (count == 0 || (count < 0 && errno != EINTR && errno != EAGAIN))
            fail_with_log(process, "exited unexpectedly");
        next += max_i64(count, 0);
    }
}

static void send_job(struct process *process, struct compile_job *job, enum message_kind kind) {
    struct message request = {kind, job->code.size};
    process->job = job;
    process->deadline = compute_deadline();
    transfer_bytes(process, POLLOUT, &request, sizeof request);
    transfer_bytes(process, POLLOUT, (void *)job->code.data, job->code.size);
}

static struct compile_job *receive_artifact(struct process *process, enum message_kind kind) {
    struct message reply;
    process->deadline = compute_deadline();
    transfer_bytes(process, POLLIN, &reply, sizeof reply);
    if (reply.size > MAX_ARTIFACT_BYTES || (reply.kind != kind && reply.kind != MESSAGE_ERROR))
        fail_with_log(process,
                      scratch_format("sent an invalid reply, of kind %" PRIu64 " and size %" PRIu64,
                                     reply.kind, reply.size));
    char *data = arena_allocate(get_scratch_arena(), reply.size + 1, 1);
    transfer_bytes(process, POLLIN, data, reply.size);
    if (reply.kind == MESSAGE_ERROR)
        fail_with_log(process, scratch_format("failed: %s", data));
    struct compile_job *job = process->job;
    process->job = NULL;
    job->artifact = (struct bytes){data, reply.size};
    return job;
}

static struct process *wait_for_reply(struct process *const *processes, int count) {
    struct pollfd sockets[MAX_PROCESSES];
    double deadline = INFINITY;
    for (int i = 0; i < count; i++) {
        sockets[i] = (struct pollfd){processes[i]->job ? processes[i]->socket : -1, POLLIN};
        deadline = processes[i]->job ? fmin(deadline, processes[i]->deadline) : deadline;
    }
    return processes[wait_for_socket(sockets, count, deadline)];
}

void compile_jobs(struct compile_job *jobs, int count, enum message_kind kind, int process_count,
                  job_callback *on_done, void *state) {
    struct arena *arena = arena_create_child(get_scratch_arena());
    struct process *processes[MAX_PROCESSES];
    int started_count = (int)min_i64(count, clamp_i64(process_count, 1, MAX_PROCESSES)),
        sent_count = 0;
    for (int i = 0; i < started_count; i++)
        processes[i] = start_process(arena);
    for (; sent_count < started_count; sent_count++)
        send_job(processes[sent_count], &jobs[sent_count], kind);
    for (int received = 0; received < count; received++) {
        struct process *process = wait_for_reply(processes, started_count);
        struct compile_job *job = receive_artifact(process, kind);
        if (sent_count < count)
            send_job(process, &jobs[sent_count++], kind);
        if (on_done)
            on_done(job, state);
    }
    arena_clear(arena);
}

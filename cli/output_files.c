// Output files, none of which replaces an earlier file until all of them are complete.
#include "base/temporary_file.h"
#include "cli/cli.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>

static struct output_file {
    struct output_file *next;
    const char *path;
    struct temporary_file temporary;
} *pending_files;

static _Noreturn void exit_with_write_error(const char *path) {
    const char *cause = strerror(errno);
    exit_with_error(EXIT_FAILED, "cannot write \"%s\": %s", make_printable(path), cause);
}

static FILE *check_stream(FILE *stream, const char *path) {
    if (!stream)
        exit_with_write_error(path);
    return stream;
}

static void discard_and_raise(int signal_number) {
    output_files_discard();
    raise(signal_number);
}

static void install_signal_handlers(void) {
    static const int signals[] = {SIGHUP, SIGINT, SIGTERM, SIGXFSZ};
    struct sigaction action = {.sa_handler = discard_and_raise, .sa_flags = (int)SA_RESETHAND},
                     previous;
    for (size_t i = 0; i < sizeof signals / sizeof *signals; i++)
        if (sigaction(signals[i], NULL, &previous) == 0 && previous.sa_handler != SIG_IGN)
            sigaction(signals[i], &action, NULL);
}

FILE *output_file_open(const char *path, bool writes_through) {
    struct stat status;
    bool is_special = lstat(path, &status) == 0 && !S_ISREG(status.st_mode);
    if (is_special && (writes_through || S_ISDIR(status.st_mode)))
        return check_stream(fopen(path, "we"), path);
    install_signal_handlers();
    struct output_file *file = allocate_permanent(sizeof *file);
    file->next = pending_files;
    file->path = path;
    pending_files = file;
    int descriptor = temporary_file_open(&file->temporary, path, path, DEFFILEMODE);
    return check_stream(descriptor < 0 ? NULL : fdopen(descriptor, "w"), path);
}

void output_file_close(FILE *stream, const char *path) {
    if (ferror(stream) || fclose(stream) != 0)
        exit_with_write_error(path);
}

void output_files_commit(void) {
    for (; pending_files; pending_files = pending_files->next)
        if (!temporary_file_commit(&pending_files->temporary, pending_files->path))
            exit_with_write_error(pending_files->path);
}

void output_files_discard(void) {
    for (; pending_files; pending_files = pending_files->next)
        temporary_file_discard(&pending_files->temporary);
}

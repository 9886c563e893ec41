#include "jit/cache/directory.h"

#include "base/environment.h"
#include "base/text.h"
#include "kiln/cache.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { NAME_DIGITS = 32, DEFAULT_MEGABYTES = 256 };

static const char *get_configured_directory(void) {
    const char *cache_home = environment_get_string("XDG_CACHE_HOME");
    if (environment_get_string("KILN_CACHE_DIR"))
        return environment_get_string("KILN_CACHE_DIR");
    if (cache_home && *cache_home == '/') // The XDG specification says to ignore a relative path.
        return scratch_format("%s/kiln", cache_home);
    return environment_get_string("HOME")
               ? scratch_format("%s/.cache/kiln", environment_get_string("HOME"))
               : NULL;
}

static int64_t get_limit_bytes(void) {
    return (int64_t)(environment_get_number("KILN_CACHE_MB", DEFAULT_MEGABYTES) * (1 << 20));
}

bool is_trusted_by_cache(const struct stat *status) {
    return (status->st_uid == geteuid() || status->st_uid == 0) &&
           !(status->st_mode & (S_IWGRP | S_IWOTH));
}

const char *get_cache_directory(void) {
    const char *configured = get_configured_directory();
    if (!configured)
        return NULL;
    char *path = scratch_format("%s/", configured);
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, S_IRWXU);
        *slash = '/';
    }
    struct stat status;
    return stat(path, &status) == 0 && is_trusted_by_cache(&status)
               ? scratch_format("%s", configured)
               : NULL;
}

// ---- Entries

struct entry {
    const char *path;
    struct timespec last_used;
    int64_t bytes;
};
typedef LIST(struct entry) entry_list;

/// Matches entries, and the temporary files that a killed process has left.
static bool is_cache_file_name(const char *name) {
    if (strspn(name, HEXADECIMAL_DIGITS) != NAME_DIGITS ||
        strncmp(name + NAME_DIGITS, ENTRY_SUFFIX, strlen(ENTRY_SUFFIX)) != 0)
        return false;
    const char *suffix = name + NAME_DIGITS + strlen(ENTRY_SUFFIX);
    return !*suffix || is_temporary_suffix(suffix);
}

/// Returns an empty list if `path` is NULL or does not exist.
static entry_list list_entries(const char *path) {
    entry_list entries = {0};
    DIR *directory = path ? directory_open(get_scratch_arena(), path) : NULL;
    if (!directory && path && errno != ENOENT)
        fail(KILN_IO, "cannot read the cache directory %s: %s", quote_name(path), strerror(errno));
    if (!directory)
        return entries;
    for (const struct dirent *item = readdir(directory); item; item = readdir(directory)) {
        const char *file = scratch_format("%s/%s", path, item->d_name);
        struct stat status;
        if (is_cache_file_name(item->d_name) && lstat(file, &status) == 0 &&
            S_ISREG(status.st_mode))
            PUSH(get_scratch_arena(), entries,
                 (struct entry){file, status.st_mtim, status.st_size});
    }
    return entries;
}

static int compare_newest_first(const void *left, const void *right) {
    struct timespec a = ((const struct entry *)left)->last_used,
                    b = ((const struct entry *)right)->last_used;
    if (a.tv_sec != b.tv_sec)
        return a.tv_sec < b.tv_sec ? 1 : -1;
    return (a.tv_nsec < b.tv_nsec) - (a.tv_nsec > b.tv_nsec);
}

void trim_cache_directory(const char *directory) {
    struct error_scope scope;
    if (CATCH_ERROR(&scope))
        return;
    entry_list entries = list_entries(directory);
    if (entries.count)
        qsort(entries.items, entries.count, sizeof *entries.items, compare_newest_first);
    int64_t remaining_bytes = get_limit_bytes();
    FOR_EACH (entry, entries) {
        remaining_bytes -= entry->bytes;
        if (remaining_bytes < 0)
            unlink(entry->path);
    }
    error_scope_leave(&scope);
}

kiln_status kiln_cache_describe(kiln_cache_info *info) {
    struct error_scope scope;
    if (CATCH_ERROR(&scope))
        return kiln_last_status();
    REQUIRE(info, "kiln_cache_describe: output parameter info is NULL");
    const char *directory = get_configured_directory();
    entry_list entries = list_entries(directory);
    struct stat status;
    *info = (kiln_cache_info){.files = entries.count, .limit_bytes = get_limit_bytes()};
    info->trusted = !directory || stat(directory, &status) != 0 || is_trusted_by_cache(&status);
    info->writable = get_cache_directory() && access(directory, W_OK) == 0;
    FOR_EACH (entry, entries)
        info->bytes += entry->bytes;
    info->folder = directory ? string_export(directory) : NULL;
    return error_scope_leave(&scope);
}

kiln_status kiln_cache_clear(void) {
    struct error_scope scope;
    if (CATCH_ERROR(&scope))
        return kiln_last_status();
    entry_list entries = list_entries(get_configured_directory());
    FOR_EACH (entry, entries)
        if (unlink(entry->path) != 0 && errno != ENOENT)
            fail(KILN_IO, "cannot delete %s: %s", quote_name(entry->path), strerror(errno));
    return error_scope_leave(&scope);
}

#include "base/temporary_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

enum { SUFFIX_DIGITS = 8 };

/// Leaves the file with the ACL of `source_path`, and not one inherited from its directory.
static bool copy_acl(int descriptor, const char *source_path) {
    static const char name[] = "system.posix_acl_access";
    char acl[4096];
    ssize_t size = getxattr(source_path, name, acl, sizeof acl);
    if (size >= 0)
        return fsetxattr(descriptor, name, acl, size, 0) == 0;
    bool has_no_acl = errno == ENODATA || errno == ENOTSUP;
    fremovexattr(descriptor, name);
    return has_no_acl;
}

/// Where a step fails, as on a file system with no permissions, the file stays more private.
static void copy_permissions(int descriptor, const char *source_path, const struct stat *source) {
    struct stat status;
    bool has_same_group = fchown(descriptor, source->st_uid, source->st_gid) == 0 ||
                          fchown(descriptor, (uid_t)-1, source->st_gid) == 0 ||
                          (fstat(descriptor, &status) == 0 && status.st_gid == source->st_gid);
    mode_t mode = source->st_mode & ACCESSPERMS;
    // The group's bits would otherwise apply to different users, who get the bits for others.
    if (!has_same_group || !copy_acl(descriptor, source_path))
        mode &= ~(mode_t)S_IRWXG | (mode & S_IRWXO) << 3;
    fchmod(descriptor, mode);
}

int temporary_file_open(struct temporary_file *file, const char *destination,
                        const char *permissions_path, mode_t default_mode) {
    char path[sizeof file->path];
    uint32_t suffix = 0; // mkstemp would ignore the umask.
    if (getentropy(&suffix, sizeof suffix) != 0)
        return -1;
    if (snprintf(path, sizeof path, "%s.%0*" PRIx32, destination, SUFFIX_DIGITS, suffix) >=
        (int)sizeof path) {
        errno = ENAMETOOLONG;
        return -1;
    }
    struct stat source;
    bool inherits_permissions =
        permissions_path && stat(permissions_path, &source) == 0 && S_ISREG(source.st_mode);
    int descriptor = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                          inherits_permissions ? 0600 : default_mode);
    if (descriptor < 0)
        return -1;
    memcpy(file->path, path, strlen(path) + 1);
    if (inherits_permissions)
        copy_permissions(descriptor, permissions_path, &source);
    return descriptor;
}

bool temporary_file_commit(struct temporary_file *file, const char *destination) {
    if (rename(file->path, destination) != 0)
        return false;
    file->path[0] = '\0';
    return true;
}

void temporary_file_discard(struct temporary_file *file) {
    if (file->path[0])
        unlink(file->path);
    file->path[0] = '\0';
}

bool is_temporary_suffix(const char *suffix) {
    return *suffix == '.' && strspn(suffix + 1, "0123456789abcdef") == SUFFIX_DIGITS &&
           !suffix[1 + SUFFIX_DIGITS];
}

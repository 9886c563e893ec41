// A compiled kernel: an ELF shared object that imports nothing and has no relocations, and whose
// entry point is the kernel. Loading it only requires mapping its first segment.
//
// dlopen would list each one under a path in /proc, which a debugger then opens: by that time it
// names some other descriptor, perhaps a pipe on which the debugger blocks.
#pragma once

#include "base/file.h"

/// Offsets are into the file, and so into its mapping.
struct library_layout {
    struct file_range {
        size_t offset, size;
    } text, unwind_table;
    size_t entry_offset;
    size_t mapping_size;
    unsigned machine; ///< ELF's e_machine.
};

/// Fails if `library` is not such an object.
struct library_layout library_parse(struct bytes library);

/// Returns a private, executable copy of `code`, to be released with munmap. Profilers and
/// /proc/PID/maps show it under `name`.
void *library_map(struct bytes code, const char *name);

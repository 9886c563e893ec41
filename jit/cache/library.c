#include "jit/cache/library.h"

#include "base/text.h"
#include "jit/cache/perf_map.h"

#include <elf.h>
#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

// ---- Parsing

static void require_valid(bool is_valid, struct bytes library, const char *problem) {
    if (!is_valid)
        fail(KILN_COMPILER,
             "cannot load a kernel: its library of %zu bytes is not from Kiln's compiler: %s",
             library.size, problem);
}

/// Copies, because a library in a bundle need not be aligned.
static void read_at(struct bytes library, size_t offset, void *destination, size_t size) {
    require_valid(offset <= library.size && size <= library.size - offset, library,
                  "an ELF header is out of bounds");
    memcpy(destination, (const char *)library.data + offset, size);
}

static Elf64_Shdr read_section(struct bytes library, const Elf64_Ehdr *header, int index) {
    Elf64_Shdr section;
    read_at(library, header->e_shoff + index * sizeof section, &section, sizeof section);
    return section;
}

static struct file_range find_section(struct bytes library, const Elf64_Ehdr *header,
                                      const char *name) {
    size_t names_offset = read_section(library, header, header->e_shstrndx).sh_offset;
    for (int i = 0; i < header->e_shnum; i++) {
        Elf64_Shdr section = read_section(library, header, i);
        if (bytes_match_at(library, names_offset + section.sh_name, name))
            return (struct file_range){section.sh_offset, section.sh_size};
    }
    return (struct file_range){0};
}

struct library_layout library_parse(struct bytes library) {
    Elf64_Ehdr header;
    Elf64_Phdr segment = {0};
    require_valid(bytes_match_at(library, 0, ELFMAG), library, "the ELF magic number is missing");
    read_at(library, 0, &header, sizeof header);
    for (int i = 0; i < header.e_phnum && segment.p_type != PT_LOAD; i++)
        read_at(library, header.e_phoff + i * sizeof segment, &segment, sizeof segment);
    require_valid(segment.p_flags & PF_X && segment.p_offset == 0 && segment.p_vaddr == 0 &&
                      segment.p_filesz <= library.size && header.e_entry < segment.p_filesz,
                  library,
                  "the first segment is not an executable one that contains the entry point");
    struct library_layout layout = {find_section(library, &header, ".text"),
                                    find_section(library, &header, ".eh_frame"), header.e_entry,
                                    segment.p_filesz, header.e_machine};
    require_valid(layout.unwind_table.offset + layout.unwind_table.size <= layout.mapping_size,
                  library, "the unwind table is outside the first segment");
    return layout;
}

// ---- Mapping

/// Systems that forbid making writable memory executable still allow this.
static void *map_memfd(struct bytes code, const char *name) {
    int descriptor = memfd_create(scratch_format("%.240s", name), MFD_CLOEXEC);
    if (descriptor < 0)
        fail(KILN_IO, "cannot load a kernel: memfd_create failed: %s", strerror(errno));
    void *address = write_new_file(descriptor, &code, 1)
                        ? mmap(NULL, code.size, PROT_READ | PROT_EXEC, MAP_PRIVATE, descriptor, 0)
                        : MAP_FAILED;
    int error = errno;
    close(descriptor);
    errno = error;
    return address;
}

/// perf applies its map file to anonymous memory only.
static void *map_anonymous(struct bytes code) {
    void *address =
        mmap(NULL, code.size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (address == MAP_FAILED ||
        mprotect(memcpy(address, code.data, code.size), code.size, PROT_READ | PROT_EXEC) == 0)
        return address;
    munmap(address, code.size);
    return MAP_FAILED;
}

void *library_map(struct bytes code, const char *name) {
    void *address = perf_map_is_enabled() ? map_anonymous(code) : map_memfd(code, name);
    if (address == MAP_FAILED)
        fail(errno == ENOMEM ? KILN_NO_MEMORY : KILN_IO, "cannot map a kernel of %zu bytes: %s",
             code.size, strerror(errno));
    perf_map_add(address, code.size, name);
    return address;
}

#include "jit/cache/debugger.h"

#include <elf.h>
#include <stdio.h>
#include <string.h>

// ---- The symbol file

enum { TEXT = 1, EH_FRAME, SYMTAB, STRTAB, SECTION_COUNT, MAX_NAME_LENGTH = 255 };

struct string_table {
    char null[1], text[6], eh_frame[10], symtab[8], strtab[8], symbol[MAX_NAME_LENGTH + 1];
};

struct elf_image {
    Elf64_Ehdr header;
    Elf64_Shdr sections[SECTION_COUNT];
    Elf64_Sym symbols[2];
    struct string_table strings;
};

/// The first four members are the interface's jit_code_entry.
struct symbol_file {
    struct symbol_file *next, *previous;
    const void *data;
    uint64_t size;

    struct elf_image image;
    char unwind_table[];
};

#define STRING(member) offsetof(struct string_table, member)

static Elf64_Ehdr make_elf_header(unsigned machine) {
    enum { BYTE_ORDER_CODE = __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? ELFDATA2MSB : ELFDATA2LSB };
    return (Elf64_Ehdr){
        .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, BYTE_ORDER_CODE, EV_CURRENT},
        .e_type = ET_REL,
        .e_machine = machine,
        .e_version = EV_CURRENT,
        .e_shoff = offsetof(struct elf_image, sections),
        .e_ehsize = sizeof(Elf64_Ehdr),
        .e_shentsize = sizeof(Elf64_Shdr),
        .e_shnum = SECTION_COUNT,
        .e_shstrndx = STRTAB};
}

/// Addresses are absolute. The unwind table refers to the code relative to its own.
static void describe_sections(Elf64_Shdr *sections, uintptr_t mapping,
                              const struct library_layout *layout) {
    sections[TEXT] = (Elf64_Shdr){.sh_name = STRING(text),
                                  .sh_type = SHT_NOBITS,
                                  .sh_flags = SHF_ALLOC | SHF_EXECINSTR,
                                  .sh_addr = mapping + layout->text.offset,
                                  .sh_size = layout->text.size};
    sections[EH_FRAME] = (Elf64_Shdr){.sh_name = STRING(eh_frame),
                                      .sh_type = SHT_PROGBITS,
                                      .sh_flags = SHF_ALLOC,
                                      .sh_addr = mapping + layout->unwind_table.offset,
                                      .sh_offset = sizeof(struct elf_image),
                                      .sh_size = layout->unwind_table.size};
    sections[SYMTAB] = (Elf64_Shdr){.sh_name = STRING(symtab),
                                    .sh_type = SHT_SYMTAB,
                                    .sh_offset = offsetof(struct elf_image, symbols),
                                    .sh_size = 2 * sizeof(Elf64_Sym),
                                    .sh_link = STRTAB,
                                    .sh_info = 1, // The first global symbol.
                                    .sh_entsize = sizeof(Elf64_Sym)};
    sections[STRTAB] = (Elf64_Shdr){.sh_name = STRING(strtab),
                                    .sh_type = SHT_STRTAB,
                                    .sh_offset = offsetof(struct elf_image, strings),
                                    .sh_size = sizeof(struct string_table)};
}

struct symbol_file *symbol_file_create(const char *mapping, const struct library_layout *layout,
                                       const char *name) {
    struct file_range unwind = layout->unwind_table;
    struct symbol_file *file = heap_allocate(sizeof *file + unwind.size);
    *file =
        (struct symbol_file){.data = &file->image,
                             .size = sizeof file->image + unwind.size,
                             .image.header = make_elf_header(layout->machine),
                             .image.symbols[1] = {.st_name = STRING(symbol),
                                                  .st_info = ELF64_ST_INFO(STB_GLOBAL, STT_FUNC),
                                                  .st_shndx = TEXT,
                                                  .st_size = layout->text.size},
                             .image.strings = {"", ".text", ".eh_frame", ".symtab", ".strtab"}};
    describe_sections(file->image.sections, (uintptr_t)mapping, layout);
    snprintf(file->image.strings.symbol, sizeof file->image.strings.symbol, "%s", name);
    memcpy(file->unwind_table, mapping + unwind.offset, unwind.size);
    return file;
}

// ---- The interface. A debugger finds these two by name, in each object file that has them.

enum jit_action { JIT_REGISTER = 1, JIT_UNREGISTER };

// NOLINTBEGIN(bugprone-reserved-identifier)
__attribute__((used)) static struct {
    uint32_t version, action;
    struct symbol_file *changed, *first;
} __jit_debug_descriptor = {.version = 1};

/// The debugger has a breakpoint here.
__attribute__((used, noinline)) static void __jit_debug_register_code(void) {
    __asm__ volatile("" ::: "memory");
}
// NOLINTEND(bugprone-reserved-identifier)

static void notify_debugger(enum jit_action action, struct symbol_file *file) {
    __jit_debug_descriptor.action = action;
    __jit_debug_descriptor.changed = file;
    __jit_debug_register_code();
}

void debugger_register(struct symbol_file *file) {
    file->next = __jit_debug_descriptor.first;
    if (file->next)
        file->next->previous = file;
    __jit_debug_descriptor.first = file;
    notify_debugger(JIT_REGISTER, file);
}

void debugger_unregister(struct symbol_file *file) {
    *(file->previous ? &file->previous->next : &__jit_debug_descriptor.first) = file->next;
    if (file->next)
        file->next->previous = file->previous;
    notify_debugger(JIT_UNREGISTER, file);
}

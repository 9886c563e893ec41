#include "jit/cache/module.h"

#include "base/text.h"
#include "jit/cache/debugger.h"

#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <xxhash.h>

enum { BUCKET_COUNT = 1024 };

struct module {
    struct module *next;
    int reference_count;
    struct bytes mapping;
    struct symbol_file *symbols; ///< Registered while the module is in its bucket.
    kernel_function *function;
    uint64_t hash;
    size_t code_size;
    char code[];
};

static struct module *buckets[BUCKET_COUNT];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void lock_modules(void) {
    pthread_mutex_lock(&lock);
}

static void unlock_modules(void) {
    pthread_mutex_unlock(&lock);
}

__attribute__((constructor)) static void register_fork_handlers(void) {
    pthread_atfork(lock_modules, unlock_modules, unlock_modules);
}

static void unlink_module(struct module *module) {
    struct module **link = &buckets[module->hash % BUCKET_COUNT];
    while (*link != module)
        link = &(*link)->next;
    *link = module->next;
    debugger_unregister(module->symbols);
}

static void release_module(void *state) {
    struct module *module = *(struct module **)state;
    if (!module)
        return;
    lock_modules();
    bool is_unused = --module->reference_count == 0;
    if (is_unused && module->symbols)
        unlink_module(module);
    unlock_modules();
    if (!is_unused)
        return;
    if (module->mapping.data)
        munmap((void *)module->mapping.data, module->mapping.size);
    kiln_free(module->symbols);
    kiln_free(module);
}

kernel_function *module_find(struct bytes code, struct arena *owner) {
    struct module **reference = arena_defer(owner, release_module, sizeof(struct module *));
    uint64_t hash = XXH3_64bits(code.data, code.size);
    lock_modules();
    struct module *module = buckets[hash % BUCKET_COUNT];
    while (module &&
           (module->code_size != code.size || memcmp(module->code, code.data, code.size) != 0))
        module = module->next;
    if (module)
        module->reference_count++;
    unlock_modules();
    *reference = module;
    return module ? module->function : NULL;
}

kernel_function *module_load(struct bytes code, struct bytes library, const char *op_names,
                             struct arena *owner) {
    struct module **reference = arena_defer(owner, release_module, sizeof(struct module *));
    struct module *module = *reference = heap_allocate(sizeof *module + code.size);
    *module = (struct module){
        .reference_count = 1, .hash = XXH3_64bits(code.data, code.size), .code_size = code.size};
    memcpy(module->code, code.data, code.size);
    struct library_layout layout = library_parse(library);
    const char *name = scratch_format("kiln: %s", op_names);
    char *mapping = library_map((struct bytes){library.data, layout.mapping_size}, name);
    module->mapping = (struct bytes){mapping, layout.mapping_size};
    module->function = (kernel_function *)(mapping + layout.entry_offset);
    module->symbols = symbol_file_create(mapping, &layout, name);
    lock_modules();
    module->next = buckets[module->hash % BUCKET_COUNT];
    buckets[module->hash % BUCKET_COUNT] = module;
    debugger_register(module->symbols);
    unlock_modules();
    return module->function;
}

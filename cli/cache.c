// kiln cache
#include "cli/cli.h"

#include <inttypes.h>

static void print_as_json(const kiln_cache_info *info) {
    cJSON *root = cJSON_CreateObject();
    cJSON_AddItemToObject(root, "folder",
                          info->folder ? cJSON_CreateString(info->folder) : cJSON_CreateNull());
    cJSON_AddBoolToObject(root, "trusted", info->trusted);
    cJSON_AddBoolToObject(root, "writable", info->writable);
    cJSON_AddNumberToObject(root, "files", (double)info->files);
    cJSON_AddNumberToObject(root, "bytes", (double)info->bytes);
    cJSON_AddNumberToObject(root, "limit_bytes", (double)info->limit_bytes);
    write_json(stdout, root);
}

static void print_as_text(const kiln_cache_info *info) {
    if (!info->folder) {
        puts("There is no cache directory: set KILN_CACHE_DIR, XDG_CACHE_HOME or HOME.");
        return;
    }
    printf("folder   %s\nkernels  %" PRId64 "\nsize     %.1f of %g MB\n",
           make_printable(info->folder), info->files, (double)info->bytes / (1 << 20),
           (double)info->limit_bytes / (1 << 20));
    if (!info->trusted)
        puts("It is not used, because another user can write to it.");
    else if (!info->writable)
        puts("It cannot be created or written, so new kernels are not cached.");
}

int command_cache(const struct arguments *arguments) {
    if (arguments->clear)
        check_status(kiln_cache_clear());
    kiln_cache_info info;
    check_status(kiln_cache_describe(&info));
    (arguments->json ? print_as_json : print_as_text)(&info);
    kiln_free(info.folder);
    return EXIT_DONE;
}

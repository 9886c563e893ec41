#include "frontend/serialization/bundle.h"

#include "frontend/program/program.h"
#include "kiln/bundle.h"

#include <inttypes.h>
#include <string.h>

#define XXH_STATIC_LINKING_ONLY // For the size of XXH3_state_t.
#include <xxhash.h>

/// Every later release reads every earlier version.
enum { BUNDLE_VERSION = 2 };

/// As in a PNG file, the last bytes detect a transfer in text mode.
#define MAGIC "\x89KILN\r\n\x1a"
enum { MAGIC_PREFIX_LENGTH = 5 };

/// The sections follow the header in this order. Version 1 has no PACKED section.
enum section { MANIFEST, GRAPH, WEIGHTS, LIBRARIES, PACKED, SECTION_COUNT };
static const char *const section_names[SECTION_COUNT] = {
    "the manifest section", "the graph section", "the weights section", "the libraries section",
    "the packed weights section"};

/// From version 2, zeros before each section align it, so that mapped weights can be used in place.
enum { SECTION_ALIGNMENT = 64 };
static const char zeros[SECTION_ALIGNMENT];

/// It is followed by the size of each section, and then the checksum of each.
struct header {
    char magic[8];
    uint64_t version;
};

static size_t get_padding_size(size_t offset) {
    return -offset % SECTION_ALIGNMENT;
}

// ---- Writing

static void append_entries(struct text *text, const char *name, bundle_entries entries) {
    text_append(text, ", \"%s\": [", name);
    FOR_EACH (entry, entries)
        text_append(text, "%s\n{\"key\": %s, \"bytes\": %zu}", entry == entries.items ? "" : ",",
                    quote_name(entry->key), entry->data.size);
    text_append(text, "]");
}

static struct bytes encode_manifest(const struct bundle *bundle, bundle_entries kernels,
                                    bundle_entries packed_weights) {
    struct text text = text_create(get_scratch_arena());
    text_append(&text, "{\"maker\": %s, \"targets\": %s, \"precision\": %s, \"disable\": %s",
                quote_name(bundle->build_id), quote_name(bundle->targets),
                quote_name(kiln_precision_name(bundle->precision)),
                quote_name(bundle->disabled_passes));
    append_entries(&text, "kernels", kernels);
    append_entries(&text, "packed_weights", packed_weights);
    text_append(&text, "}\n");
    return (struct bytes){text.chars, text.length};
}

/// Appends a section of the concatenated `entries` to `parts`, and sets its size and checksum.
static void append_section(bundle_parts *parts, bundle_entries entries, uint64_t *size,
                           uint64_t *checksum) {
    size_t padding_size = get_padding_size(bytes_get_total_size(parts->items, parts->count));
    PUSH(get_scratch_arena(), *parts, (struct bytes){zeros, padding_size});
    XXH3_state_t state;
    XXH3_64bits_reset(&state);
    FOR_EACH (entry, entries) {
        PUSH(get_scratch_arena(), *parts, entry->data);
        XXH3_64bits_update(&state, entry->data.data, entry->data.size);
        *size += entry->data.size;
    }
    *checksum = XXH3_64bits_digest(&state);
}

bundle_parts bundle_encode(const struct bundle *bundle, struct saved_program saved,
                           bundle_entries kernels, bundle_entries packed_weights) {
    struct bundle_entry manifest = {.data = encode_manifest(bundle, kernels, packed_weights)},
                        graph = {.data = saved.graph}, weights = {.data = saved.weights};
    bundle_entries sections[] = {
        {&manifest, 1}, {&graph, 1}, {&weights, 1}, kernels, packed_weights};
    struct header *header = NEW(get_scratch_arena(), struct header);
    memcpy(header->magic, MAGIC, sizeof header->magic);
    header->version = BUNDLE_VERSION;
    uint64_t *table = NEW_ARRAY(get_scratch_arena(), uint64_t, 2L * SECTION_COUNT);
    bundle_parts parts = {0};
    PUSH(get_scratch_arena(), parts, (struct bytes){header, sizeof *header});
    PUSH(get_scratch_arena(), parts, (struct bytes){table, sizeof *table * 2 * SECTION_COUNT});
    for (int i = 0; i < SECTION_COUNT; i++)
        append_section(&parts, sections[i], &table[i], &table[SECTION_COUNT + i]);
    return parts;
}

// ---- Reading

/// Removes and returns the first `size` bytes of `remaining`. `name` identifies them in the error.
static struct blob_range consume_bytes(struct blob_range *remaining, uint64_t size,
                                       const char *name) {
    REQUIRE(size <= remaining->size,
            "the bundle is truncated or corrupt: %s needs %" PRIu64 " bytes, but %zu remain", name,
            size, remaining->size);
    struct blob_range first = blob_slice(*remaining, 0, size);
    *remaining = blob_slice(*remaining, size, remaining->size - size);
    return first;
}

static uint64_t consume_version(struct blob_range *file) {
    struct header header;
    blob_read(consume_bytes(file, sizeof header, "the header"), &header);
    REQUIRE(memcmp(header.magic, MAGIC, sizeof header.magic) == 0,
            "the bundle's magic number is corrupt, as after a line ending conversion: copy it as a "
            "binary file");
    if (header.version < 1 || header.version > BUNDLE_VERSION)
        fail(KILN_UNSUPPORTED,
             "the bundle format is version %" PRIu64 ", and this Kiln reads 1 to %d",
             header.version, BUNDLE_VERSION);
    return header.version;
}

static void consume_padding(struct blob_range *file, const char *name) {
    struct bytes padding = blob_read_bytes(
        get_scratch_arena(), consume_bytes(file, get_padding_size(file->offset), name));
    REQUIRE(memcmp(padding.data, zeros, padding.size) == 0,
            "the bundle is corrupt: the padding before %s is not zero", name);
}

static void verify_section(struct blob_range section, uint64_t expected, const char *name) {
    uint64_t checksum = blob_compute_checksum(section);
    REQUIRE(checksum == expected,
            "the bundle is corrupt: the checksum of %s is %016" PRIx64
            ", but the header records %016" PRIx64,
            name, checksum, expected);
}

/// Leaves unchanged a section that the file's version lacks.
static void split_into_sections(struct blob_range file, bool verifies_weights,
                                struct blob_range sections[SECTION_COUNT]) {
    uint64_t version = consume_version(&file), table[2 * SECTION_COUNT];
    int count = version == 1 ? PACKED : SECTION_COUNT;
    blob_read(consume_bytes(&file, sizeof *table * 2 * count, "the header"), table);
    for (int i = 0; i < count; i++) {
        if (version > 1)
            consume_padding(&file, section_names[i]);
        sections[i] = consume_bytes(&file, table[i], section_names[i]);
        if (verifies_weights || (i != WEIGHTS && i != PACKED))
            verify_section(sections[i], table[count + i], section_names[i]);
    }
    REQUIRE(file.size == 0, "the bundle is corrupt: %zu more byte%s its end", file.size,
            file.size == 1 ? " follows" : "s follow");
}

static kiln_precision parse_precision(const char *name) {
    for (int precision = KILN_PRECISION_F32; kiln_precision_name(precision); precision++)
        if (strcmp(name, kiln_precision_name(precision)) == 0)
            return precision;
    fail(KILN_UNSUPPORTED, "the bundle's precision is %s, which this Kiln does not support",
         quote_name(name));
}

static const char *copy_member(struct arena *arena, const cJSON *object, const char *key) {
    return arena_copy_string(arena, json_get_string(json_find(object, key), key));
}

static void *read_library(struct arena *arena, struct blob_range data) {
    void *copy = arena_allocate_data(arena, data.size);
    blob_read(data, copy);
    return arena_copy(arena, &(struct bytes){copy, data.size}, sizeof(struct bytes));
}

static void *retain_packed_weight(struct arena *arena, struct blob_range data) {
    return blob_retain_range(arena, data);
}

/// Returns a table from the key of each entry in the manifest's list `name` to the result of
/// `read_entry` for its bytes in `section`.
static struct table read_entries(const cJSON *manifest, const char *name, struct blob_range section,
                                 void *(*read_entry)(struct arena *, struct blob_range),
                                 struct arena *arena) {
    struct table entries = {0};
    for (const cJSON *entry = json_get_array(json_find(manifest, name), name)->child; entry;
         entry = entry->next) {
        const char *key = json_get_string(json_find(entry, "key"), "key");
        int64_t size = json_get_integer(json_find(entry, "bytes"), "bytes");
        *table_find_or_insert_name(&entries, arena, key) = read_entry(
            arena, consume_bytes(&section, size, scratch_format("an entry of %s", name)));
    }
    return entries;
}

static struct bundle *read_manifest(const cJSON *manifest, const struct blob_range *sections,
                                    struct arena *arena) {
    struct bundle *bundle = NEW(arena, struct bundle);
    bundle->build_id = copy_member(arena, manifest, "maker");
    bundle->targets = copy_member(arena, manifest, "targets");
    bundle->disabled_passes = copy_member(arena, manifest, "disable");
    bundle->precision = parse_precision(copy_member(get_scratch_arena(), manifest, "precision"));
    bundle->libraries = read_entries(manifest, "kernels", sections[LIBRARIES], read_library, arena);
    if (sections[PACKED].blob)
        bundle->packed_weights =
            read_entries(manifest, "packed_weights", sections[PACKED], retain_packed_weight, arena);
    return bundle;
}

bool bundle_has_magic(struct bytes file) {
    return file.size >= MAGIC_PREFIX_LENGTH && memcmp(file.data, MAGIC, MAGIC_PREFIX_LENGTH) == 0;
}

static const cJSON *parse_section(struct blob_range section) {
    return json_parse(blob_read_bytes(get_scratch_arena(), section), get_scratch_arena());
}

void bundle_import(struct import *import, struct blob_range file, bool verifies_weights) {
    struct blob_range sections[SECTION_COUNT] = {0};
    split_into_sections(file, verifies_weights, sections);
    import->program->bundle =
        read_manifest(parse_section(sections[MANIFEST]), sections, import->program->arena);
    saved_import(import, parse_section(sections[GRAPH]),
                 &(struct model_file){"the bundle's weights", sections[WEIGHTS]}, false);
}

const char *kiln_bundle_targets(const kiln_program *program) {
    return program && program->bundle ? program->bundle->targets : NULL;
}

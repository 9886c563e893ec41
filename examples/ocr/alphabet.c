// The characters that a recogniser's classes stand for.
#include "ocr.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <yaml.h>

static void append_character(struct alphabet *alphabet, const char *character) {
    char **characters = reallocarray(alphabet->characters, alphabet->count + 1, sizeof *characters);
    if (!characters)
        fail("out of memory");
    characters[alphabet->count++] = format_string("%s", character);
    alphabet->characters = characters;
}

void alphabet_destroy(struct alphabet alphabet) {
    for (int i = 0; i < alphabet.count; i++)
        free(alphabet.characters[i]);
    free(alphabet.characters);
}

// ---- A keys file

static const char *skip_byte_order_mark(const char *line) {
    static const char mark[] = "\xef\xbb\xbf";
    return strncmp(line, mark, strlen(mark)) == 0 ? line + strlen(mark) : line;
}

struct alphabet alphabet_load_keys(const char *path) {
    FILE *file = fopen(path, "rb");
    if (!file)
        fail("cannot open %s: %s", path, strerror(errno));
    struct alphabet alphabet = {0};
    char *line = NULL;
    size_t capacity = 0;
    while (!feof(file) && getline(&line, &capacity, file) >= 0) {
        line[strcspn(line, "\r\n")] = '\0';
        append_character(&alphabet, alphabet.count ? line : skip_byte_order_mark(line));
    }
    if (ferror(file))
        fail("cannot read %s: %s", path, strerror(errno));
    free(line);
    fclose(file);
    return alphabet;
}

// ---- inference.yml

static void load_yaml(const char *path, yaml_document_t *document) {
    FILE *file = fopen(path, "rb");
    if (!file)
        fail("cannot open %s: %s; give the characters with --keys", path, strerror(errno));
    yaml_parser_t parser;
    if (!yaml_parser_initialize(&parser))
        fail("out of memory");
    yaml_parser_set_input_file(&parser, file);
    if (!yaml_parser_load(&parser, document))
        fail("%s:%zu: %s", path, parser.problem_mark.line + 1,
             parser.problem ? parser.problem : "out of memory");
    yaml_parser_delete(&parser);
    fclose(file);
}

/// NULL if the node is a list or a mapping.
static const char *get_scalar_text(yaml_document_t *document, int index) {
    const yaml_node_t *node = yaml_document_get_node(document, index);
    return node->type == YAML_SCALAR_NODE ? (const char *)node->data.scalar.value : NULL;
}

/// NULL unless the node is a mapping that has the key.
static const yaml_node_t *find_member(yaml_document_t *document, const yaml_node_t *node,
                                      const char *key) {
    if (!node || node->type != YAML_MAPPING_NODE)
        return NULL;
    const yaml_node_pair_t *pair = node->data.mapping.pairs.start;
    for (; pair < node->data.mapping.pairs.top; pair++) {
        const char *name = get_scalar_text(document, pair->key);
        if (name && strcmp(name, key) == 0)
            return yaml_document_get_node(document, pair->value);
    }
    return NULL;
}

struct alphabet alphabet_load_from_model(const char *directory) {
    char *path = format_string("%s/inference.yml", directory);
    yaml_document_t document;
    load_yaml(path, &document);
    const yaml_node_t *root = yaml_document_get_root_node(&document);
    const yaml_node_t *list =
        find_member(&document, find_member(&document, root, "PostProcess"), "character_dict");
    if (!list || list->type != YAML_SEQUENCE_NODE)
        fail("%s has no list PostProcess.character_dict; give the characters with --keys", path);

    struct alphabet alphabet = {0};
    const yaml_node_item_t *item = list->data.sequence.items.start;
    for (; item < list->data.sequence.items.top; item++) {
        const char *character = get_scalar_text(&document, *item);
        if (!character)
            fail("%s: entry %d of character_dict is not text", path, alphabet.count + 1);
        append_character(&alphabet, character);
    }
    yaml_document_delete(&document);
    free(path);
    return alphabet;
}

#include "jit/compiler/templates.h"

#include "base/text.h"

#include <stdio.h>

static const struct isa_description portable_description = {
    .templates = (const struct instruction_template[]){{0}}};

const struct isa_description *get_isa_description(enum isa isa) {
    static const struct isa_description *const descriptions[ISA_COUNT] = {
        [ISA_PORTABLE] = &portable_description,
        [ISA_AVX2] = &avx2_description,
        [ISA_AVX512] = &avx512_description,
    };
    REQUIRE((unsigned)isa < ISA_COUNT, "ISA %d is out of range [0, %d)", isa, ISA_COUNT);
    return descriptions[isa];
}

static bool implements_op(const struct instruction_template *row, enum isa isa, int op) {
    return row->op == op && row->isas >> isa & 1;
}

static void expand_template(char *text, const char *pattern, const char *const *suffixes,
                            kiln_dtype from, kiln_dtype to) {
    for (const char *end = text + TEMPLATE_CAPACITY; *pattern; pattern++) {
        const char *expansion = *pattern == '<'   ? suffixes[from]
                                : *pattern == '>' ? suffixes[to]
                                : *pattern == '#' ? scratch_format("%d", 8 * dtype_get_size(from))
                                                  : (const char[]){*pattern, '\0'};
        text += snprintf(text, end - text, "%s", expansion);
    }
}

bool find_template(char *text, enum isa isa, int op, kiln_dtype from, kiln_dtype to) {
    const struct isa_description *description = get_isa_description(isa);
    for (const struct instruction_template *row = description->templates; row->text; row++) {
        if (implements_op(row, isa, op) && dtype_is_in(from, row->source_types) &&
            dtype_is_in(to, row->result_types)) {
            expand_template(text, row->text, description->dtype_suffixes, from, to);
            return true;
        }
    }
    return false;
}

bool find_tile_template(char *text, enum isa isa, enum ir_op op, int64_t registers) {
    const struct instruction_template *row = get_isa_description(isa)->templates;
    while (row->text && !implements_op(row, isa, op))
        row++;
    if (!row->text)
        return false;
    int length = snprintf(text, TEMPLATE_CAPACITY, "%s", row->text);
    for (int i = length - 1; i >= 0; i--) {
        if (text[i] == '#') {
            text[i] = (char)('0' + registers % 10);
            registers /= 10;
        }
    }
    return true;
}

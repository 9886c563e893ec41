#include "ops/layout.h"

#include "base/text.h"
#include "hlir/view.h"
#include "ops/op.h"

#include <stdlib.h>
#include <string.h>

struct layout {
    char letters[MAX_RANK + 1];
    int64_t block_sizes[MAX_RANK]; ///< 0 for an uppercase letter.
};

enum { LOWERCASE_OFFSET = 'a' - 'A' };

static int find_axis(const struct layout *layout, int letter) {
    const char *found = strchr(layout->letters, letter);
    return found ? (int)(found - layout->letters) : -1;
}

static struct layout parse_layout(const char *text) {
    struct layout layout = {0};
    const char *c = text;
    for (int axis = 0; *c; axis++, c++) {
        bool is_block = *c >= '1' && *c <= '9';
        if (is_block)
            layout.block_sizes[axis % MAX_RANK] = strtoll(c, (char **)&c, 10);
        int first_letter = is_block ? 'a' : 'A';
        REQUIRE(axis < MAX_RANK && *c >= first_letter && *c <= first_letter + 'z' - 'a' &&
                    find_axis(&layout, *c) < 0 &&
                    (!is_block || strchr(text, *c - LOWERCASE_OFFSET)),
                "%s is not a layout of at most %d distinct axes, such as NCHW or NCHW16c",
                quote_name(text), MAX_RANK);
        layout.letters[axis] = *c;
    }
    return layout;
}

/// Fills `order` with the axis of each letter of `outer_axes`, followed by its block's axis, if
/// any.
static void get_paired_axis_order(const struct layout *layout, const char *outer_axes, int *order) {
    for (; *outer_axes; outer_axes++) {
        *order++ = find_axis(layout, *outer_axes);
        if (find_axis(layout, *outer_axes + LOWERCASE_OFFSET) >= 0)
            *order++ = find_axis(layout, *outer_axes + LOWERCASE_OFFSET);
    }
}

static const char *get_outer_axes(const struct layout *layout) {
    char *outer_axes = NEW_ARRAY(get_scratch_arena(), char, MAX_RANK + 1);
    for (int axis = 0, count = 0; layout->letters[axis]; axis++)
        if (!layout->block_sizes[axis])
            outer_axes[count++] = layout->letters[axis];
    return outer_axes;
}

static struct node *merge_blocks(struct graph *graph, struct node *x, const struct layout *layout,
                                 const char *outer_axes) {
    int order[MAX_RANK] = {0};
    get_paired_axis_order(layout, outer_axes, order);
    struct shape shape = {0};
    for (int i = 0; i < x->shape.rank; i++) {
        dim size = x->shape.dims[order[i]];
        if (!layout->block_sizes[order[i]]) {
            shape_append(&shape, size);
            continue;
        }
        graph_add_check(graph, SIZES_EQUAL, size, layout->block_sizes[order[i]],
                        "a block axis of x must have the size given in src_layout");
        shape.dims[shape.rank - 1] = dim_mul(shape.dims[shape.rank - 1], size);
    }
    return graph_reshape(graph, graph_transpose(graph, x, order), &shape);
}

static struct node *split_blocks(struct graph *graph, struct node *x, const struct layout *layout,
                                 const char *outer_axes) {
    struct shape shape = {0};
    for (int axis = 0; outer_axes[axis]; axis++) {
        int block_axis = find_axis(layout, outer_axes[axis] + LOWERCASE_OFFSET);
        int64_t block_size = block_axis < 0 ? 1 : layout->block_sizes[block_axis];
        graph_add_check(graph, SIZES_EQUAL, dim_mod(x->shape.dims[axis], block_size), 0,
                        "an axis size modulo its block size in dst_layout must be 0");
        shape_append(&shape, dim_div(x->shape.dims[axis], block_size));
        if (block_axis >= 0)
            shape_append(&shape, block_size);
    }
    int order[MAX_RANK] = {0};
    get_paired_axis_order(layout, outer_axes, order);
    return graph_inverse_transpose(graph, graph_reshape(graph, x, &shape), order);
}

struct node *transform_layout(struct graph *graph, struct node *x, const char *source_layout,
                              const char *target_layout) {
    struct layout source = parse_layout(source_layout), target = parse_layout(target_layout);
    const char *outer_axes = get_outer_axes(&source), *target_outer_axes = get_outer_axes(&target);
    require_rank(x, (int)strlen(source.letters),
                 scratch_format("a tensor in layout %s", source_layout));
    REQUIRE(strlen(outer_axes) == strlen(target_outer_axes) &&
                strspn(target_outer_axes, outer_axes) == strlen(target_outer_axes),
            "src_layout %s and dst_layout %s must have the same uppercase letters", source_layout,
            target_layout);
    return split_blocks(graph, merge_blocks(graph, x, &source, outer_axes), &target, outer_axes);
}

static struct node *lower_layout_transform(const struct lowering *l) {
    return transform_layout(l->graph, l->operands[0],
                            lowering_get_attribute(l, "src_layout")->as.string,
                            lowering_get_attribute(l, "dst_layout")->as.string);
}

const struct op layout_ops[] = {
    {"layout_transform", 1, ANY_TYPE, lower_layout_transform,
     ATTRIBUTES(REQUIRED("src_layout", STRING), REQUIRED("dst_layout", STRING)),
     .doc = "In a layout such as NCHW16c, an uppercase letter is an axis, and a number with a "
            "lowercase letter is an inner block of that axis: [N, C / 16, H, W, 16]. Axes may "
            "be split, "
            "merged and reordered."},
    {0},
};

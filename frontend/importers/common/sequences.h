// Sequences of tensors, whose elements may differ in shape.
//
// A sequence whose length is known at compile time is a tuple. Any other is one of the builder's
// arrays. If its elements may differ in size it is ragged: each is padded to the largest size, and
// a second tensor holds their own sizes.
#pragma once

#include "frontend/importers/common/builder_helpers.h"

/// A tensor also passes through these functions unchanged, as a sequence that is not ragged.
struct sequence {
    kiln_var elements;
    struct ragged_sizes ragged;
};

/// Returns `value` as an array. Fails for a tuple whose members differ in rank.
struct sequence read_sequence(const struct conversion *c, struct model_value *value);
void bind_sequence(struct model_value *value, struct sequence sequence);

/// Returns i64[length, element rank], whether or not `sequence` is ragged.
kiln_var get_element_sizes(const struct conversion *c, struct sequence sequence);

/// `index` is an integer scalar, which counts from the end if it is negative.
kiln_var read_element(const struct conversion *c, struct sequence sequence, kiln_var index);

/// The sequence grows if `index`, an integer scalar, is beyond its end.
struct sequence write_element(const struct conversion *c, struct sequence sequence, kiln_var index,
                              kiln_var element);

struct sequence append_element(const struct conversion *c, struct sequence sequence,
                               kiln_var element);

/// Returns the elements at `indices`, an integer vector.
struct sequence gather_sequence(const struct conversion *c, struct sequence sequence,
                                kiln_var indices);

/// Splits `x` along `axis` into elements of `sizes`, an i64 vector of any length.
struct sequence split_to_sequence(const struct conversion *c, kiln_var x, int axis, kiln_var sizes);

/// Like concat_array_elements. A run fails if the elements differ along any other axis.
kiln_var concat_sequence(const struct conversion *c, struct sequence sequence, int axis,
                         bool stacks);

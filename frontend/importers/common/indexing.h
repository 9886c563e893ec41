// Scatters that average, and the distinct slices of a tensor.
#pragma once

#include "frontend/importers/common/builder_helpers.h"

/// The elements that a scatter updates.
struct scatter_destinations {
    kiln_var indices;
    bool has_tuples; ///< Selects kiln_scatter_nd instead of kiln_scatter_elements.
    int axis;        ///< For kiln_scatter_elements.
};

kiln_var build_scatter(const struct conversion *c, kiln_var x, struct scatter_destinations to,
                       kiln_var updates, kiln_scatter_reduction reduction);

/// Replaces each element that has updates with their mean, which counts the element itself if
/// `includes_self` is set. The mean of integers is exact, and rounds towards negative infinity.
kiln_var build_scatter_mean(const struct conversion *c, kiln_var x, struct scatter_destinations to,
                            kiln_var updates, bool includes_self);

/// Like kiln_unique, for the slices of `x` along `axis`, in lexicographic order. `values` has the
/// rank of `x`.
kiln_unique_results build_unique_slices(const struct conversion *c, kiln_var x, int axis);

/// Reorders the result of build_unique_slices by where each slice first occurs.
kiln_unique_results order_by_first_occurrence(const struct conversion *c,
                                              kiln_unique_results unique, int axis);

/// Returns the indices that sort `vector` in ascending order. Equal elements keep their order.
kiln_var build_argsort(const struct conversion *c, kiln_var vector);

/// For each of `values`, returns as an i64 how many elements along the last axis of the ascending
/// `sorted` are below it, or if `counts_equal` is set, not above it. `sorted` is a vector, or has
/// the leading sizes of `values`.
kiln_var search_sorted(const struct conversion *c, kiln_var sorted, kiln_var values,
                       bool counts_equal);

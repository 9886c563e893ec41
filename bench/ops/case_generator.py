"""Seeded shapes and data."""

import math
from typing import TypeVar

import numpy as np

from bench import Array
from bench.ops.case import Case, Shape

Option = TypeVar("Option")

SIZE_CLASSES = {"tiny": (16, 1000), "medium": (8_000, 200_000), "large": (1_000_000, 4_000_000)}
"""The range of the element count, by size class."""


class CaseGenerator:
    """Samples the shapes, data and attributes of one case."""

    def __init__(self, random: np.random.Generator, dtype: str, size_class: str) -> None:
        self.random, self.dtype, self.size_class = random, np.dtype(dtype), size_class
        self.case = Case(dynamic_axes=self.choose(0, 0, 1, 8))
        self.element_count = self.sample_log_uniform(*SIZE_CLASSES[size_class])

    def choose(self, *options: Option) -> Option:
        return options[self.random.integers(len(options))]

    def sample_integer(self, low: int, high: int) -> int:
        return int(self.random.integers(low, high + 1))

    def sample_log_uniform(self, low: float, high: float) -> int:
        """Returns an integer whose logarithm is uniform between those of `low` and `high`."""
        return round(math.exp(self.random.uniform(math.log(low), math.log(max(high, low)))))

    def sample_factors(self, element_count: float, rank: int) -> Shape:
        """Returns `rank` sizes whose product is about `element_count`. With probability 1/4, they
        are powers of two.
        """
        log2_sizes = self.random.dirichlet([3] * rank) * math.log2(max(element_count, 2**rank))
        sizes = 2 ** (log2_sizes.round() if self.random.random() < 0.25 else log2_sizes)
        return tuple(max(round(size), 2) for size in sizes)

    def sample_shape(self, min_rank: int = 1, max_rank: int = 4) -> Shape:
        """With probability 1/3, the innermost size is between 1 and 7."""
        rank = self.sample_integer(min_rank, max_rank)
        if rank == 1 or self.random.random() > 1 / 3:
            return self.sample_factors(self.element_count, rank)
        inner_size = self.sample_integer(1, 7)
        return (*self.sample_factors(self.element_count / inner_size, rank - 1), inner_size)

    def sample_axis(self, shape: Shape) -> int:
        return self.choose(*(axis for axis, size in enumerate(shape) if size > 1))

    def make_array(
        self, shape: Shape, low: float = -4, high: float = 4, dtype: object = None
    ) -> Array:
        """Returns uniform values between `low` and `high`, times 25 for an integer type."""
        numpy_dtype = np.dtype(dtype or self.dtype)  # type: ignore[call-overload]
        values = self.random.random(shape, np.float32) * (high - low) + low
        if numpy_dtype.kind == "b":
            values = values > (low + high) / 2
        elif numpy_dtype.kind in "iu":
            values = np.ceil(25 * (np.abs(values) if numpy_dtype.kind == "u" else values))
        return np.asarray(values).astype(numpy_dtype)

    def add_input(self, shape: Shape, low: float = -4, high: float = 4) -> int:
        return self.case.add_input(self.make_array(shape, low, high))

    def add_indices(self, shape: Shape, limit: int) -> int:
        return self.case.add_input(self.random.integers(0, limit, shape))

    def make_static(self) -> None:
        """Makes all input sizes static, for a case whose attributes contain sizes."""
        self.case.dynamic_axes = 0

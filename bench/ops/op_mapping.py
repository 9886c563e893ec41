"""Helpers that map Kiln's ops to each framework's functions."""

from collections.abc import Callable
from operator import attrgetter
from typing import Any

from bench.ops.families import FAMILIES

Tensor = Any
OpFunction = Callable[..., Tensor]


def parse_name_pairs(names: str) -> dict[str, str]:
    """Maps Kiln's op names to a framework's, from words such as "abs" and "negative:neg".

    A word is KILN_NAME[:FRAMEWORK_NAME], where KILN_NAME omits the prefix "primitive_".
    """
    pairs = {}
    for word in names.split():
        kiln_name, _, framework_name = word.partition(":")
        pairs[kiln_name if kiln_name in FAMILIES else f"primitive_{kiln_name}"] = (
            framework_name or kiln_name
        )
    return pairs


def map_functions(module: object, names: str) -> dict[str, OpFunction]:
    return {op: attrgetter(name)(module) for op, name in parse_name_pairs(names).items()}


def map_reductions(module: object, names: str) -> dict[str, OpFunction]:
    """Like `map_functions`, for functions with the parameters (x, axes, keep_dim)."""

    def wrap_reduction(function: OpFunction) -> OpFunction:
        return lambda x, axes, keep_dim=False: function(x, axes, keep_dim)

    return {op: wrap_reduction(function) for op, function in map_functions(module, names).items()}


def build_slices(
    rank: int, axes: list[int], starts: list[int], ends: list[int], strides: list[int]
) -> tuple[slice, ...]:
    ranges = {
        axis: slice(*bounds) for axis, *bounds in zip(axes, starts, ends, strides, strict=True)
    }
    return tuple(ranges.get(axis, slice(None)) for axis in range(rank))


def align_with_axis(parameter: Tensor, x: Tensor, axis: int) -> Tensor:
    """Reshapes a scalar or a vector so that it broadcasts along `axis` of `x`."""
    return parameter.reshape(-1, *[1] * (x.ndim - 1 - axis))


TRANSCENDENTAL = "sqrt exp log sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh atan2"
LOGICAL = "logical_not logical_and logical_or logical_xor"
BITWISE = "bitwise_not bitwise_and bitwise_or bitwise_xor"
COMPARISONS = "greater greater_equal less_equal not_equal max:maximum min:minimum"

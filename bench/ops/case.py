"""A case is a short list of Kiln instructions, as data that is mapped to each framework's ops."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

import ml_dtypes
import numpy as np

from bench import Array

BF16 = np.dtype(ml_dtypes.bfloat16)
DTYPES = {
    "bool": "bool",
    "i8": "int8",
    "u8": "uint8",
    "i16": "int16",
    "i32": "int32",
    "i64": "int64",
    "f16": "float16",
    "bf16": "bfloat16",
    "f32": "float32",
    "f64": "float64",
}
"""Maps Kiln's type names to NumPy's."""

Value = TypeVar("Value")
Shape = tuple[int, ...]
OpMapping = Mapping[str, Callable[..., Any]]
"""Maps an op name to a function that takes operands by position and attributes by keyword."""


@dataclass(frozen=True)
class Instruction:
    op: str
    operands: tuple[int | Array, ...]
    """Constants, or indices into the inputs followed by the earlier instructions' results."""
    attributes: dict[str, Any]


def copy_aligned(x: Array) -> Array:
    """Returns a copy of `x` that is aligned to a cache line."""
    buffer = np.empty(x.nbytes + 64, np.uint8)
    offset = -buffer.ctypes.data % 64
    copy: Array = buffer[offset : offset + x.nbytes].view(x.dtype).reshape(x.shape)
    copy[...] = x
    return copy


@dataclass
class Case:
    inputs: list[Array] = field(default_factory=list)
    instructions: list[Instruction] = field(default_factory=list)
    dynamic_axes: int = 0
    """How many leading axes of each input are dynamic, unless their size is 1."""
    reads_whole_input: bool = True
    """If false, the case reads about as many bytes as it writes."""

    def add_input(self, x: Array) -> int:
        """Returns the operand index of `x`. All inputs must precede the first instruction."""
        self.inputs.append(x)
        return len(self.inputs) - 1

    def __call__(self, op: str, *operands: int | Array, **attributes: object) -> int:
        self.instructions.append(Instruction(op, operands, attributes))
        return len(self.inputs) + len(self.instructions) - 1

    def get_declared_shape(self, x: Array) -> list[int | str]:
        """Returns the shape of input `x`, in which equal dynamic sizes share one symbol."""
        return [f"n{n}" if i < self.dynamic_axes and n > 1 else n for i, n in enumerate(x.shape)]

    def build_function(
        self, op_mapping: OpMapping, make_constant: Callable[[Array], Value]
    ) -> Callable[..., Value]:
        """Returns a function of the inputs. Raises KeyError if `op_mapping` lacks an op."""
        constant_arrays = [
            x
            for instruction in self.instructions
            for x in instruction.operands
            if not isinstance(x, int)
        ]
        constants, constant_indices = (
            [make_constant(x) for x in constant_arrays],
            iter(range(len(constant_arrays))),
        )
        calls = [
            (
                op_mapping[instruction.op],
                [
                    x + len(constant_arrays) if isinstance(x, int) else next(constant_indices)
                    for x in instruction.operands
                ],
                instruction.attributes,
            )
            for instruction in self.instructions
        ]

        def run(*inputs: Value) -> Value:
            values = [*constants, *inputs]
            for call, operands, attributes in calls:
                values.append(call(*[values[i] for i in operands], **attributes))
            return values[-1]

        return run

    def get_footprint_bytes(self, output: Array) -> int:
        """Returns the number of bytes that must be read or written."""
        input_bytes = sum(x.nbytes for x in self.inputs)
        return output.nbytes + (
            input_bytes if self.reads_whole_input else min(input_bytes, output.nbytes)
        )

    def describe(self) -> str:
        def format_value(value: object) -> str:
            return f"{list(value.shape)}" if isinstance(value, np.ndarray) else f"{value}"

        def format_shape(x: Array) -> str:
            return (
                "[" + ", ".join(str(n).replace("n", "?") for n in self.get_declared_shape(x)) + "]"
            )

        parts = [format_shape(x) for x in self.inputs]
        if len(self.instructions) == 1:
            parts += [
                format_value(x) for x in self.instructions[0].operands if not isinstance(x, int)
            ]
        attributes = self.instructions[0].attributes if len(self.instructions) == 1 else {}
        return " ".join(
            [*parts, *(f"{name}={format_value(value)}" for name, value in attributes.items())]
        )

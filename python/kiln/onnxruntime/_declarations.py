"""What a model declares, in ONNX Runtime's terms."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from kiln._api import CData, from_c, take_ownership
from kiln._arrays import DTYPE_NAMES
from kiln._loading import LoadRequest
from kiln._native import lib
from kiln._program import decode_metadata
from kiln._values import Var

Shape: TypeAlias = list[int | str | None]

ELEMENT_TYPE_CODES = {
    "float32": 1,
    "uint8": 2,
    "int8": 3,
    "uint16": 4,
    "int16": 5,
    "int32": 6,
    "int64": 7,
    "bool": 9,
    "float16": 10,
    "float64": 11,
    "uint32": 12,
    "uint64": 13,
    "bfloat16": 16,
}
"""ONNX's code for each of NumPy's names."""

NUMPY_NAMES = {from_c(lib.kiln_dtype_name(code)): name for code, name in DTYPE_NAMES.items()}
UNSET_VERSION = int(np.iinfo(np.int64).max)


def format_tensor_type(numpy_name: str) -> str:
    name = {"float32": "float", "float64": "double"}.get(numpy_name, numpy_name)
    return f"tensor({name})"


@dataclass(frozen=True)
class NodeArg:
    name: str
    type: str
    shape: Shape
    """Empty if the rank is unknown."""


@dataclass
class ModelMetadata:
    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


class Declaration(NamedTuple):
    name: str
    type: str
    shape: Shape | None

    def to_node_arg(self) -> NodeArg:
        return NodeArg(self.name, self.type, list(self.shape or ()))

    def get_fixed_sizes(self) -> list[int | None]:
        return [size if isinstance(size, int) else None for size in self.shape or ()]

    def refine(self, value: Var, axis_names: Collection[str]) -> "Declaration":
        """Adds what the program has inferred. `axis_names` are those that the inputs declare."""
        inferred: Shape = [
            size if isinstance(size, int) else str(size) if str(size) in axis_names else None
            for size in value.shape
        ]
        if self.shape is not None and len(self.shape) == len(inferred):
            inferred = [
                size if isinstance(size, int) or declared is None else declared
                for declared, size in zip(self.shape, inferred, strict=True)
            ]
        return Declaration(self.name, format_tensor_type(value.dtype.name), inferred)


class ModelDeclarations(NamedTuple):
    inputs: list[Declaration]
    optional_inputs: list[Declaration]
    outputs: list[Declaration]
    metadata: ModelMetadata


def decode_declaration(declaration: CData, axis_sizes: dict[str, int]) -> Declaration:
    shape: Shape = []
    for axis in range(declaration.shape.count):
        size, name = declaration.shape.at[axis], declaration.axis_names[axis]
        if size < 0:
            size = axis_sizes.get(from_c(name), from_c(name)) if name else None
        shape.append(size)
    element_type = from_c(declaration.element_type)
    return Declaration(
        from_c(declaration.name),
        format_tensor_type(NUMPY_NAMES.get(element_type, element_type)),
        None if declaration.shape.count == lib.KILN_UNKNOWN else shape,
    )


def read_declarations(request: LoadRequest, axis_sizes: dict[str, int]) -> ModelDeclarations:
    """`axis_sizes` fixes the axes that have those names."""
    with request.to_c_arguments() as arguments:
        info = take_ownership(lib.kiln_read_model_info(*arguments), lib.kiln_model_info_destroy)

    def decode(declarations: CData, count: int) -> list[Declaration]:
        return [decode_declaration(declarations[i], axis_sizes) for i in range(count)]

    texts = info.producer, info.graph_name, info.domain, info.description, info.graph_description
    producer, graph_name, domain, description, graph_description = map(from_c, texts)
    return ModelDeclarations(
        decode(info.inputs, info.input_count),
        decode(info.optional_inputs, info.optional_input_count),
        decode(info.outputs, info.output_count),
        ModelMetadata(
            producer,
            graph_name,
            domain,
            description,
            graph_description,
            UNSET_VERSION if info.version == lib.KILN_UNKNOWN else info.version,
            decode_metadata(info.metadata[i] for i in range(info.metadata_count)),
        ),
    )

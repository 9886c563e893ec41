"""Paddle's inference files: reading their parameters, writing weights, and widening to float64."""

import json
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bench import Array

GRAPH_FILE = "inference.json"
WEIGHTS_FILE = "inference.pdiparams"
DTYPE_CODES = {"bool": 0, "float32": 5, "float64": 6}


@dataclass(frozen=True)
class Parameter:
    name: str
    shape: tuple[int, ...]
    consumer: str
    """The name of the first op that uses the parameter."""
    operand_index: int
    """The parameter's index among the operands of `consumer`."""
    is_bool: bool


def walk_ops(parent: Any) -> Iterator[Any]:  # noqa: ANN401
    for region in parent.get("regions", []):
        for op in region["blocks"][0]["ops"]:
            yield op
            yield from walk_ops(op)


def read_parameters(graph_path: Path) -> list[Parameter]:
    """Returns the parameters of the graph at `graph_path`, in the order of the weights file."""
    ops = list(walk_ops(json.loads(graph_path.read_text())["program"]))
    consumers = {
        operand["%"]: (op["#"].removeprefix("1."), operand_index)
        for op in reversed(ops)
        for operand_index, operand in enumerate(op.get("I", []))
    }
    parameters = [
        Parameter(
            op["A"][3],
            tuple(op["O"]["TT"]["D"][1]),
            *consumers.get(op["O"]["%"], ("", 0)),
            is_bool=op["O"]["TT"]["D"][0]["#"] == "0.t_bool",
        )
        for op in ops
        if op["#"] == "p"
    ]
    return sorted(parameters, key=lambda parameter: parameter.name.encode())


def encode_varint(value: int) -> bytes:
    return (
        bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + encode_varint(value >> 7)
    )


def encode_record_header(dtype: str, shape: tuple[int, ...]) -> bytes:
    description = bytes([0x08, DTYPE_CODES[dtype]]) + b"".join(
        b"\x10" + encode_varint(n) for n in shape
    )
    return struct.pack("<IQIi", 0, 0, 0, len(description)) + description


def write_weights(path: Path, arrays: list[Array]) -> None:
    with path.open("wb") as file:
        for array in arrays:
            file.write(encode_record_header(array.dtype.name, array.shape) + array.tobytes())


def read_weights(directory: Path) -> list[Array]:
    """Returns the parameter values of the float32 model in `directory`."""
    arrays: list[Array] = []
    with (directory / WEIGHTS_FILE).open("rb") as file:
        for parameter in read_parameters(directory / GRAPH_FILE):
            file.read(len(encode_record_header("float32", parameter.shape)))
            element_count = int(np.prod(parameter.shape))
            arrays.append(np.fromfile(file, np.float32, element_count).reshape(parameter.shape))
    return arrays


def save_as_float64(directory: Path, output_directory: Path) -> None:
    """Writes a float64 copy of the model, the reference for every engine's rounding error."""
    output_directory.mkdir(parents=True, exist_ok=True)
    text = (directory / GRAPH_FILE).read_text()
    (output_directory / GRAPH_FILE).write_text(
        text.replace("0.t_f32", "0.t_f64").replace("float32", "float64")
    )
    write_weights(
        output_directory / WEIGHTS_FILE,
        [array.astype(np.float64) for array in read_weights(directory)],
    )

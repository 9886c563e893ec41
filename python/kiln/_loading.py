"""Loading models and bundles."""

import operator
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple, TypeAlias

from kiln._api import CData, Path, to_c
from kiln._borrows import Borrows
from kiln._native import ffi, lib
from kiln._program import Program

Buffer: TypeAlias = bytes | bytearray | memoryview
InputShapes: TypeAlias = Mapping[str, Sequence[int | None]]


def borrow_buffer(data: Buffer, borrows: Borrows) -> CData:
    return ffi.from_buffer(borrows.borrow(memoryview(data)))


def encode_shape(shape: Sequence[int | None]) -> tuple[int, list[int]]:
    sizes = [lib.KILN_UNKNOWN if size is None else operator.index(size) for size in shape]
    return len(sizes), sizes[: lib.KILN_MAX_DIMS]  # C rejects a rank above the limit.


class LoadRequest(NamedTuple):
    """A model, and kiln_load_options."""

    model: Path | Buffer
    weights: Buffer | None = None
    input_shapes: InputShapes | None = None
    shapes_are_examples: bool = False
    outputs: Sequence[str] | None = None
    signature: str | None = None

    @contextmanager
    def to_c_arguments(self) -> Iterator[tuple[CData, CData]]:
        """Yields the path and the options, which stay valid until the `with` block ends."""
        if isinstance(self.outputs, str):
            raise TypeError(f"outputs must be a list of names, not the str {self.outputs!r}")
        shapes = [(to_c(name), encode_shape(s)) for name, s in (self.input_shapes or {}).items()]
        outputs = [to_c(name) for name in self.outputs or ()]
        fields = {
            "input_shapes": ffi.new("kiln_input_shape[]", shapes),
            "input_shape_count": len(shapes),
            "shapes_are_examples": self.shapes_are_examples,
            "outputs": ffi.new("char *[]", outputs),
            "output_count": len(outputs),
            "signature": to_c(self.signature),
        }
        borrows, path = Borrows(), None
        if isinstance(self.model, str | os.PathLike):
            if self.weights is not None:
                raise TypeError("weights is only for a model that is given as bytes")
            path = self.model
        for field, data in (("graph", self.model), ("weights", self.weights)):
            if path is None and isinstance(data, Buffer):
                fields[field] = buffer = borrow_buffer(data, borrows)
                fields[f"{field}_size"] = len(buffer)
            elif path is None and (field == "graph" or data is not None):
                raise TypeError(f"the {field} must be a path or bytes, not {type(data).__name__}")
        yield to_c(path), ffi.new("kiln_load_options *", fields)

    def load_program(self) -> Program:
        with self.to_c_arguments() as arguments:
            return Program(lib.kiln_load_with_options(*arguments))


def load(
    path: Path | Buffer,
    *,
    weights: Buffer | None = None,
    input_shapes: InputShapes | None = None,
    outputs: Sequence[str] | None = None,
    signature: str | None = None,
) -> Program:
    """Loads a Paddle, ONNX or TensorFlow model, a saved program or a bundle.

    `path` is its file or its directory. It may instead be the bytes of the graph file, with those
    of any weights file in `weights`; they are never taken as a bundle. The other arguments are
    those of kiln_load_options, where None or -1 is a dynamic size.
    """
    return LoadRequest(path, weights, input_shapes, False, outputs, signature).load_program()


def map_bundle(path: Path) -> Program:
    """Maps a bundle, so that processes share one copy of its weights.

    As with a shared library, the file may be deleted or renamed over, but not modified in place.
    """
    return Program(lib.kiln_map_bundle(to_c(path)))


def load_bundle(data: bytes) -> Program:
    """Loads a bundle from `data`. It holds machine code, so it must be trusted as a library is."""
    borrows = Borrows()
    buffer = borrow_buffer(data, borrows)
    return Program(lib.kiln_bundle_from_memory(buffer, len(buffer)))

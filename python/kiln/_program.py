"""Programs, built or loaded."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NoReturn

import numpy as np
from numpy.typing import DTypeLike

from kiln import ops
from kiln._api import (
    CData,
    Path,
    Precision,
    check_status,
    from_c,
    join_names,
    take_ownership,
    take_string,
    to_c,
)
from kiln._arrays import convert_literal, is_literal, parse_dtype
from kiln._executable import Executable, Options
from kiln._instructions import append_to
from kiln._native import ffi, lib
from kiln._values import Dim, Size, Var


def decode_metadata(entries: Iterable[CData]) -> dict[str, str]:
    return {from_c(entry.key): from_c(entry.value) for entry in entries}


class Program:
    """A list of tensor instructions. One thread at a time may change it.

    As in C, the first error is sticky: every later call on the program raises it again.
    """

    def __init__(self, _handle: CData = None) -> None:
        handle = lib.kiln_program_create() if _handle is None else _handle
        self._handle = take_ownership(handle, lib.kiln_program_destroy)

    def symbol(self, name: str) -> Dim:
        """The dynamic size with this name."""
        handle = lib.kiln_symbol(self._handle, to_c(name))
        self._check_status()
        return Dim(self, handle)

    def input(self, name: str, dtype: DTypeLike, shape: Sequence[Size]) -> Var:
        sizes = (len(shape), self._encode_sizes(shape)[: lib.KILN_MAX_DIMS])
        return self._decode_vars(
            [lib.kiln_input(self._handle, to_c(name), parse_dtype(dtype), sizes)]
        )[0]

    def output(self, name: str, value: Var) -> None:
        lib.kiln_output(self._handle, to_c(name), self._encode_vars([value])[0])
        self._check_status()

    def constant(self, array: object) -> Var:
        """Appends a constant that holds a copy of `array`."""
        return append_to(self, "constant", [], ("value", "tensor", array))[0]

    def parameter(self, name: str, array: object) -> Var:
        """A constant that Executable.set_parameter can replace."""
        return append_to(
            self, "parameter", [], ("name", "string", name), ("value", "tensor", array)
        )[0]

    def include(self, source: Program, *inputs: Var) -> list[Var]:
        """Appends another program's instructions, on these inputs. Returns its outputs."""
        if len(inputs) != len(source.inputs):
            raise TypeError(
                f"the inputs of source are {list(source.inputs)}, but {len(inputs)} were passed"
            )
        outputs = ffi.new("kiln_var[]", len(source.outputs))
        lib.kiln_include(self._handle, source._handle, self._encode_vars(inputs), outputs)
        return self._decode_vars(outputs)

    @property
    def inputs(self) -> dict[str, Var]:
        return self._list_ports(lib.kiln_input_count, lib.kiln_input_at)

    @property
    def outputs(self) -> dict[str, Var]:
        return self._list_ports(lib.kiln_output_count, lib.kiln_output_at)

    @property
    def metadata(self) -> Mapping[str, str]:
        """The text that it carries, such as an ONNX model's metadata_props."""
        count = lib.kiln_metadata_count(self._handle)
        return MappingProxyType(
            decode_metadata(lib.kiln_metadata_at(self._handle, i) for i in range(count))
        )

    def set_metadata(self, key: str, value: str) -> None:
        lib.kiln_set_metadata(self._handle, to_c(key), to_c(value))
        self._check_status()

    @property
    def bundle_targets(self) -> list[str] | None:
        """The targets that its bundle has machine code for; None if it is not from a bundle."""
        targets = lib.kiln_bundle_targets(self._handle)
        return from_c(targets).split(",") if targets else None

    def compile(
        self,
        *,
        threads: int = 0,
        target: str | None = None,
        precision: Precision | None = None,
        disable: Sequence[str] | None = None,
        picklable: bool = True,
    ) -> Executable:
        """The options are kiln_options'.

        To be picklable, the executable keeps the program. A loaded program's weights stay in its
        file, so that costs no second copy of them.
        """
        return Executable(self, Options(threads, target, precision, disable), picklable)

    def save(self, path: Path) -> None:
        """Saves the program as JSON, with large constants beside it in a .weights file."""
        check_status(lib.kiln_save(self._handle, to_c(path)))

    def save_bundle(
        self,
        path: Path,
        targets: Sequence[str] = ("host",),
        *,
        precision: Precision | None = None,
        disable: Sequence[str] | None = None,
        pack: bool = True,
    ) -> None:
        """Saves the program, its weights and its machine code in one file, which `load` opens.

        With `pack`, the file also holds the weights packed for each target.
        """
        save = lib.kiln_save_bundle if pack else lib.kiln_save_unpacked_bundle
        options = Options(precision=precision, disable=disable)
        with options.to_c_struct() as c_options:
            check_status(save(self._handle, c_options, join_names(targets), to_c(path)))

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Program cannot be pickled: pickle its executable, or save it")

    def __len__(self) -> int:
        return int(lib.kiln_program_size(self._handle))

    def __str__(self) -> str:
        return take_string(lib.kiln_program_print(self._handle))

    # ---- Conversions between C and Python. Those from C also check the program's status.

    def _check_status(self) -> None:
        check_status(lib.kiln_program_status(self._handle))

    def _encode_size(self, size: Size) -> int:
        size = self.symbol(size) if isinstance(size, str) else size
        if isinstance(size, Dim):
            return size._handle
        return int(lib.kiln_dim_from_integer(self._handle, operator.index(size)))

    def _encode_sizes(self, sizes: Sequence[Size]) -> list[int]:
        if isinstance(sizes, str):
            raise TypeError(f"expected a list of sizes such as [{sizes!r}], not the str {sizes!r}")
        return list(map(self._encode_size, sizes))

    def _convert_operand(self, operand: object, dtype: np.dtype[Any]) -> Var:
        """Converts `operand` to a Var. A number, a list or a Dim takes `dtype`."""
        if isinstance(operand, Var):
            return operand
        if isinstance(operand, Dim):
            return ops.dims_tensor(self, np.int64, [operand])[0].astype(dtype)
        return self.constant(convert_literal(operand, dtype) if is_literal(operand) else operand)

    def _decode_dim(self, size: int) -> int | Dim:
        self._check_status()
        return size if lib.kiln_dim_is_constant(size) else Dim(self, size)

    def _decode_dims(self, sizes: CData) -> tuple[int | Dim, ...]:
        self._check_status()
        return tuple(map(self._decode_dim, sizes.at[0 : sizes.count]))

    def _encode_vars(self, values: Sequence[Var]) -> CData:
        if isinstance(values, Var):
            raise TypeError(f"expected a list of Vars, even for one value, not {values!r}")
        for value in values:
            if not isinstance(value, Var):
                raise TypeError(
                    f"expected a Var, not {type(value).__name__}: Program.constant creates one"
                )
        return ffi.new("kiln_var[]", [value._value for value in values])

    def _decode_vars(self, values: Iterable[CData]) -> list[Var]:
        self._check_status()
        return [Var(self, value) for value in values]

    def _list_ports(self, count: CData, port_at: CData) -> dict[str, Var]:
        ports = [port_at(self._handle, i) for i in range(count(self._handle))]
        return {from_c(port.name): Var(self, port.value) for port in ports}

"""Conversion of errors, strings and handles between C and Python."""

import os
from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

from kiln._native import ffi, lib

CData: TypeAlias = Any
Path: TypeAlias = str | os.PathLike[str]
Precision: TypeAlias = Literal["f32", "bf16x3", "bf16", "int8"]


class KilnError(RuntimeError):
    """A failure, with Kiln's message. `status` is its name in C, such as "KILN_INVALID"."""

    status: str


def get_last_error() -> KilnError:
    error = KilnError(from_c(lib.kiln_last_error()))
    error.status = ffi.string(ffi.cast("kiln_status", lib.kiln_last_status()))
    return error


def check_status(status: int) -> None:
    if status:
        raise get_last_error()


def take_ownership(pointer: CData, release: CData) -> CData:
    """Returns `pointer`, with `release` as its finaliser. Raises the last error if it is NULL."""
    if not pointer:
        raise get_last_error()
    return ffi.gc(pointer, release)


def from_c(text: CData) -> str:
    """Uses surrogateescape, so that a model's names round-trip even if they are not UTF-8."""
    return str(ffi.string(text), errors="surrogateescape")


def take_string(text: CData) -> str:
    return from_c(take_ownership(text, lib.kiln_free))


def encode_name(text: Path) -> bytes:
    encoded = os.fspath(text).encode(errors="surrogateescape")
    if b"\0" in encoded:
        raise ValueError(f"{text!r} contains a NUL character")
    return encoded


def to_c(text: Path | None) -> CData:
    """Returns a C string, which the caller must keep alive while C reads it."""
    return ffi.NULL if text is None else ffi.new("char[]", encode_name(text))


def join_names(names: Sequence[str] | None) -> CData:
    """Returns `names` as one comma-separated C string. A single str is passed unchanged."""
    return to_c(names if names is None or isinstance(names, str) else ",".join(names))


def version() -> str:
    return from_c(lib.kiln_version())

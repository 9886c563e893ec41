"""Kiln, a JIT tensor compiler: load or build a Program, compile it, and call it on arrays."""

from kiln import ops
from kiln._api import KilnError, Precision, version
from kiln._context import Context
from kiln._control import assert_all, cond, while_loop
from kiln._data_sizes import Unique, dims_of, masked_select, unique
from kiln._executable import Executable, Info
from kiln._loading import load, load_bundle, map_bundle
from kiln._program import Program
from kiln._values import Dim, Var

__version__ = version()
__all__ = [
    "Context",
    "Dim",
    "Executable",
    "Info",
    "KilnError",
    "Precision",
    "Program",
    "Unique",
    "Var",
    "assert_all",
    "cond",
    "dims_of",
    "load",
    "load_bundle",
    "map_bundle",
    "masked_select",
    "ops",
    "unique",
    "while_loop",
]

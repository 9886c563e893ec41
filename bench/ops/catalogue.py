"""Lists the cases of the op benchmark."""

import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bench import BUILD_DIRECTORY
from bench.ops.case import DTYPES
from bench.ops.case_generator import SIZE_CLASSES, CaseGenerator
from bench.ops.families import (
    FAMILIES,
    NOT_TIMED,
    QUANTIZED_TYPES,
    RANDOM_TYPES,
    generate_binary,
    generate_unary,
)
from bench.ops.fused import FUSED_WORKLOADS


@dataclass(frozen=True)
class CaseSpec:
    """Determines a case, together with a seed."""

    name: str
    dtype: str
    index: int

    @property
    def is_fused(self) -> bool:
        return self.name in FUSED_WORKLOADS

    @property
    def label(self) -> str:
        return f"{self.name.removeprefix('primitive_')} {self.dtype} #{self.index}"

    def generate(self, seed: int) -> CaseGenerator:
        """Cycles through the size classes, so that three consecutive indices cover all of them."""
        first_size_index = seed + zlib.crc32(self.name.encode()) + list(DTYPES).index(self.dtype)
        random = np.random.default_rng([seed, zlib.crc32(self.label.encode())])
        size_class = list(SIZE_CLASSES)[(first_size_index + self.index) % len(SIZE_CLASSES)]
        gen = CaseGenerator(random, DTYPES[self.dtype], size_class)
        if self.is_fused:
            FUSED_WORKLOADS[self.name](gen)
        else:
            FAMILIES[self.name](gen, self.name)
        return gen


def read_types_by_op() -> dict[str, list[str]]:
    """Parses docs/ops.md, which is generated from the op table."""
    page = (BUILD_DIRECTORY.parent / "docs" / "ops.md").read_text().split("\n## ")[1]
    rows = re.findall(r"^\| `(\w+)` \|[^|]*\|([^|]*)\|", page, re.MULTILINE)
    return {
        op: [dtype for dtype in DTYPES if dtype in re.findall(r"\w+", text) or "any" in text]
        for op, text in rows
    }


def list_uncovered_ops() -> list[str]:
    """Returns the ops that are in neither FAMILIES nor NOT_TIMED."""
    return sorted(set(read_types_by_op()) - {*FAMILIES, *" ".join(NOT_TIMED.values()).split()})


def list_case_specs() -> Iterator[CaseSpec]:
    """Yields one case for each op and type, but one or two in each size class for f32 and for
    quantised types.
    """
    for op, types in (read_types_by_op() | RANDOM_TYPES | QUANTIZED_TYPES).items():
        for dtype in types if op in FAMILIES else []:
            f32_count = 3 if FAMILIES[op] in (generate_unary, generate_binary) else 6
            count = f32_count if dtype == "f32" else 1
            if op in (*QUANTIZED_TYPES, "unpack_int4"):
                count = len(SIZE_CLASSES)
            yield from (CaseSpec(op, dtype, index) for index in range(count))
    yield from (CaseSpec(name, "f32", index) for name in FUSED_WORKLOADS for index in range(6))

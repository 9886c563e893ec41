"""The executables of one session.

ONNX Runtime decides at each run what Kiln decides when it loads: the ranks of inputs that declare
none, which initializers are overridden, and whether axes of one name are equal. A session therefore
loads the model again for each such variant that it meets. Most sessions have one.
"""

import threading
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

import numpy as np

from kiln._api import KilnError
from kiln._executable import Executable
from kiln._loading import LoadRequest
from kiln._program import Program
from kiln.onnxruntime._declarations import Declaration, ModelDeclarations

Feed = Mapping[str, Any]


def is_widened_scalar(declaration: Declaration, feed: Feed) -> bool:
    """ONNX Runtime takes any shape for an input that is declared as a scalar."""
    return declaration.shape == [] and np.shape(feed[declaration.name]) not in ((), (1,))


class VariantKey(NamedTuple):
    ranks: tuple[tuple[str, int], ...]
    """Of the inputs that declare none, and of the overridden initializers."""
    has_independent_axes: bool = False


class Variants:
    default_seed: ClassVar[int | None] = None
    """The seed of sessions that are created from now on."""

    def __init__(
        self, request: LoadRequest, model: ModelDeclarations, threads: int, fixes_axes: bool
    ) -> None:
        """With `fixes_axes`, the shapes in `model` replace those in the file."""
        self._request, self._model = request, model
        self._threads, self._fixes_axes = threads, fixes_axes
        self._unranked_names = [x.name for x in model.inputs if x.shape is None]
        self._executables: dict[VariantKey, Executable] = {}
        self._seed, self._lock = self.default_seed, threading.Lock()

    def load_default(self) -> Program | None:
        """Loads the variant that needs no feed. Returns None if the model has none."""
        try:
            program = self._load(VariantKey((), self._fixes_axes))
        except KilnError:
            if self._unranked_names:
                return None
            raise
        ranks = tuple((name, len(program.inputs[name].shape)) for name in self._unranked_names)
        self._executables[VariantKey(ranks, self._fixes_axes)] = self._compile(program)
        return program

    def get_only_executable(self) -> Executable | None:
        """Returns the executable for feeds of only the required inputs, if that is always one."""
        return self._executables.get(VariantKey((), self._fixes_axes))

    def get_executable(self, feed: Feed) -> Executable:
        overridden = [x.name for x in self._model.optional_inputs if x.name in feed]
        widened = [x.name for x in self._model.inputs if is_widened_scalar(x, feed)]
        names = self._unranked_names + overridden + widened
        ranks = tuple((name, np.ndim(feed[name])) for name in names)
        key = VariantKey(ranks, self._fixes_axes or self.departs_from_declarations(feed))
        with self._lock:
            if key not in self._executables:
                self._executables[key] = self._compile(self._load(key))
            return self._executables[key]

    def departs_from_declarations(self, feed: Feed) -> bool:
        """Whether axes of one name differ, or a declared scalar has several elements."""
        sizes: dict[str, int] = {}
        for x in self._list_fed_inputs(feed):
            if is_widened_scalar(x, feed):
                return True
            for name, size in zip(x.shape or (), np.shape(feed[x.name]), strict=False):
                if isinstance(name, str) and sizes.setdefault(name, size) != size:
                    return True
        return False

    def _list_fed_inputs(self, names: Mapping[str, object]) -> list[Declaration]:
        return self._model.inputs + [x for x in self._model.optional_inputs if x.name in names]

    def _load(self, key: VariantKey) -> Program:
        shapes: dict[str, list[int | None]] = {name: [None] * rank for name, rank in key.ranks}
        if key.has_independent_axes:
            declared = self._list_fed_inputs(shapes)
            shapes |= {x.name: x.get_fixed_sizes() for x in declared if x.shape}
        return self._request._replace(
            input_shapes=shapes, shapes_are_examples=not key.has_independent_axes
        ).load_program()

    def _compile(self, program: Program) -> Executable:
        executable = program.compile(threads=self._threads, picklable=False)
        if self._seed is not None:  # Each variant needs a sequence of its own.
            executable.set_seed((self._seed + (len(self._executables) << 32)) % 2**64)
        return executable

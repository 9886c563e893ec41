"""The options of sessions and runs.

Most only tune ONNX Runtime's own engine, and are kept without effect.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NoReturn

from kiln._context import Context
from kiln.onnxruntime.capi import onnxruntime_pybind11_state as errors


class NamedEnum(IntEnum):
    def __str__(self) -> str:
        return f"{type(self).__name__}.{self.name}"


class GraphOptimizationLevel(NamedEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(NamedEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(NamedEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


class OrtAllocatorType(NamedEnum):
    INVALID = -1
    ORT_DEVICE_ALLOCATOR = 0
    ORT_ARENA_ALLOCATOR = 1


class OrtMemType(NamedEnum):
    CPU_INPUT = -2
    CPU_OUTPUT = -1
    CPU = -1
    DEFAULT = 0


RESULT_CHANGING_ENTRIES = ("session.set_denormal_as_zero", "optimization.enable_gelu_approximation")
"""Session configuration entries that change results when they are "1"."""


def reject_option(name: str) -> NoReturn:
    raise errors.NotImplemented(f"{name} would change the results, and Kiln cannot honour it")


def get_entry(entries: dict[str, str], key: str) -> str:
    if key not in entries:
        raise RuntimeError(f"there is no configuration entry {key!r}")
    return entries[key]


@dataclass(slots=True, eq=False)
class SessionOptions:
    intra_op_num_threads: int = 0
    inter_op_num_threads: int = 0
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    enable_profiling: bool = False
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    optimized_model_filepath: str = ""
    profile_file_prefix: str = "onnxruntime_profile_"
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True
    _entries: dict[str, str] = field(default_factory=dict)
    _axis_sizes: dict[str, int] = field(default_factory=dict)

    def add_session_config_entry(self, key: str, value: str) -> None:
        if key in RESULT_CHANGING_ENTRIES and value == "1":
            reject_option(key)
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return get_entry(self._entries, key)

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        self._axis_sizes[name] = size

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        reject_option("add_free_dimension_override_by_denotation")

    def add_initializer(self, name: str, value: object) -> None:
        reject_option("add_initializer")

    def add_external_initializers(self, names: object, values: object) -> None:
        reject_option("add_external_initializers")

    def register_custom_ops_library(self, path: str) -> None:
        reject_option("register_custom_ops_library")


class RunOptions:
    def __init__(self) -> None:
        self.log_severity_level, self.log_verbosity_level, self.logid = -1, 0, ""
        self.only_execute_path_to_fetches = False
        self._entries: dict[str, str] = {}
        self._is_terminating = False
        self._running_contexts: set[Context] = set()
        self._lock = threading.RLock()  # A signal handler may set `terminate`.

    @property
    def terminate(self) -> bool:
        """Setting it ends the runs that have these options, and later ones until it is cleared."""
        return self._is_terminating

    @terminate.setter
    def terminate(self, value: bool) -> None:
        with self._lock:
            self._is_terminating = value
            for context in tuple(self._running_contexts) if value else ():
                context.cancel()

    def add_run_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        return get_entry(self._entries, key)

    def add_active_adapter(self, adapter: object) -> None:
        reject_option("add_active_adapter")

    @contextmanager
    def _control(self, context: Context) -> Iterator[None]:
        """Lets `terminate` cancel `context` within the `with` block."""
        try:
            with self._lock:
                self._running_contexts.add(context)
                if self._is_terminating:
                    raise errors.Fail("the run was terminated: RunOptions.terminate is set")
            yield
        finally:
            with self._lock:
                self._running_contexts.discard(context)
                context.resume()

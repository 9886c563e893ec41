"""ONNX Runtime's Python inference API, on Kiln: `import kiln.onnxruntime as ort`."""

from kiln._api import version
from kiln.onnxruntime._declarations import ModelMetadata, NodeArg
from kiln.onnxruntime._options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    OrtAllocatorType,
    OrtMemType,
    RunOptions,
    SessionOptions,
)
from kiln.onnxruntime._session import CPU_PROVIDER, InferenceSession
from kiln.onnxruntime._values import IOBinding, OrtValue
from kiln.onnxruntime._variants import Variants

__version__ = "1.32.0"
"""The release of ONNX Runtime whose API this has. Programs compare it to select features."""

__all__ = [
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "OrtAllocatorType",
    "OrtMemType",
    "OrtValue",
    "RunOptions",
    "SessionOptions",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_build_info",
    "get_device",
    "get_version_string",
    "preload_dlls",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_seed",
]


def get_available_providers() -> list[str]:
    return [CPU_PROVIDER]


def get_device() -> str:
    return "CPU"


def get_version_string() -> str:
    return __version__


def get_build_info() -> str:
    return f"Kiln {version()}"


def set_seed(seed: int) -> None:
    """Makes the random ops of later sessions repeatable. Their values are not ONNX Runtime's."""
    Variants.default_seed = seed % 2**64


def _ignore_arguments(*arguments: object, **options: object) -> None:
    """Kiln has no log, no telemetry and no GPU libraries."""


get_all_providers = get_available_providers
set_default_logger_severity = set_default_logger_verbosity = _ignore_arguments
disable_telemetry_events = enable_telemetry_events = preload_dlls = _ignore_arguments

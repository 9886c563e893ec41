"""Describes the processor, and measures its peak FMA rate and bandwidth with kiln-micro."""

import json
import math
import re
import subprocess
from functools import cache
from pathlib import Path
from typing import Any

from bench import BUILD_DIRECTORY

ATTEMPT_COUNT = 3
"""A short process's threads may all be scheduled on one core, so the best attempt counts."""


def run_json_command(*command: object) -> Any:  # noqa: ANN401
    return json.loads(subprocess.check_output([str(argument) for argument in command]))


def measure_limit(json_key: str, threads: int, footprint_bytes: int) -> float:
    command = BUILD_DIRECTORY / "kiln-micro", "--limits", threads, footprint_bytes
    return float(max(run_json_command(*command)[json_key] for _ in range(ATTEMPT_COUNT)))


@cache
def measure_fma_peak(threads: int) -> float:
    """Returns GFLOP/s."""
    return measure_limit("gflops", threads, 1 << 16)


@cache
def measure_bandwidth(threads: int, log2_bytes: int) -> float:
    """Returns GB/s, for a working set of 2 ** `log2_bytes` bytes."""
    return measure_limit("gigabytes", threads, 1 << log2_bytes)


def estimate_memory_seconds(threads: int, footprint_bytes: int) -> float:
    """Returns the minimum time to read or write `footprint_bytes`, in the cache level they fit."""
    log2_bytes, fraction = divmod(math.log2(max(footprint_bytes, 4096)), 1)
    lower_bandwidth, upper_bandwidth = (
        measure_bandwidth(threads, int(log2_bytes) + offset) for offset in (0, 1)
    )
    return footprint_bytes / 1e9 * ((1 - fraction) / lower_bandwidth + fraction / upper_bandwidth)


def describe_processor() -> str:
    cpuinfo = dict(re.findall(r"^(.+?)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    flags = cpuinfo.get("flags", "").split()
    features = [
        ("with " if flag in flags else "no ") + name
        for flag, name in (("avx512f", "AVX-512"), ("amx_bf16", "AMX"))
    ]
    model = f"family {cpuinfo.get('cpu family')}, model {cpuinfo.get('model')}"
    return f"{cpuinfo.get('model name')} ({model}; {', '.join(features)})"

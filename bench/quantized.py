"""Runs the suites of quantised models. docs/contributing.md has the method."""

import argparse
import math
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import onnx

from bench import ModelNotFoundError, decoder_engines, quantized_report, report
from bench.decoder_files import PAST_NAMES
from bench.decoding import Decoding, get_cache_shape
from bench.engines import (
    KILN,
    ONNX_FILE,
    ONNX_RUNTIME,
    OPENVINO,
    Engine,
    describe_versions,
    load_kiln_from_original,
    load_onnx_runtime,
)
from bench.llama import LLAMA_NAME, define_llama_engines
from bench.machine import describe_processor, measure_bandwidth
from bench.measure import Case, measure_engines
from bench.quantized_models import F32_WORKLOADS, QUANTIZED_WORKLOADS, UNTUNED_WORKLOADS, Workload
from bench.report import Row

MEMORY_LOG2_BYTES = 30
"""The working set at which bandwidth is measured, which exceeds every cache."""


@dataclass(frozen=True)
class Suite:
    workloads: list[Workload]
    engines: list[Engine]
    """Kiln, and then the baselines that read the same file."""
    has_equal_precision: bool = True
    """Whether Kiln is expected to be as accurate as the baselines."""


KILN_INT8 = replace(KILN, create_runner=partial(load_kiln_from_original, precision="int8"))
SUITES = {
    "quantized": Suite(QUANTIZED_WORKLOADS, [KILN, ONNX_RUNTIME, OPENVINO]),
    "untuned": Suite(UNTUNED_WORKLOADS, [KILN, ONNX_RUNTIME, OPENVINO]),
    "int8": Suite(F32_WORKLOADS, [KILN_INT8, replace(KILN, name="Kiln at f32")], False),
}
QDQ_ENGINES = [
    replace(ONNX_RUNTIME, create_runner=partial(load_onnx_runtime, flags=[flag]), note=note)
    for flag, note in (
        ("session.qdqisint8allowed", " (i8 kernels)"),
        ("session.enable_quant_qdq_cleanup", " (QDQ cleanup)"),
    )
]
"""Options that make ONNX Runtime faster on some QDQ files and processors."""
DECODER_LOADERS = (
    (KILN, decoder_engines.load_kiln_decoder),
    (ONNX_RUNTIME, decoder_engines.load_onnx_runtime_decoder),
    (OPENVINO, decoder_engines.load_openvino_decoder),
    (replace(OPENVINO, note=" (stateful)"), decoder_engines.load_stateful_openvino_decoder),
)


def select_engines(suite: Suite, workload: Workload, excluded_names: list[str]) -> list[Engine]:
    engines = suite.engines + QDQ_ENGINES * workload.is_qdq
    if decoding := workload.decoding:
        engines = [
            replace(engine, create_runner=partial(load, decoding))
            for engine, load in DECODER_LOADERS
        ]
        if LLAMA_NAME not in excluded_names:
            engines += define_llama_engines(workload.gguf_type, decoding)
    return [engine for engine in engines if engine.name not in excluded_names]


def count_token_bytes(directory: Path, decoding: Decoding) -> int:
    """Returns the bytes of the matrix products' constants and of the cache. A token reads all of
    those, and only one row of an embedding table.
    """
    graph = onnx.load(directory / ONNX_FILE).graph
    operands = {name for node in graph.node if "MatMul" in node.op_type for name in node.input}
    weights = (onnx.numpy_helper.to_array(x) for x in graph.initializer if x.name in operands)
    cache_bytes = 4 * len(PAST_NAMES) * math.prod(get_cache_shape(decoding.past_length))
    return sum(int(x.nbytes) for x in weights) + cache_bytes


def measure_rows(suite: Suite, workload: Workload, arguments: argparse.Namespace) -> Iterator[Row]:
    inputs = workload.make_inputs()
    case = Case(workload.model.get_directory(None), inputs, workload.load_expected(inputs))
    engines = select_engines(suite, workload, arguments.without)
    for threads in arguments.threads:
        results = measure_engines(engines, case, threads, arguments.rounds)
        row = Row(workload.name, 1, threads, results, tuple(engine.name for engine in engines))
        yield quantized_report.flag_inaccuracy(row, list_error_baselines(suite))


def list_error_baselines(suite: Suite) -> list[str]:
    return [engine.name for engine in suite.engines[1:] if suite.has_equal_precision]


def print_bandwidths(workloads: list[Workload], rows: list[Row], engines: list[str]) -> None:
    token_bytes = {
        workload.name: count_token_bytes(workload.model.get_directory(None), workload.decoding)
        for workload in workloads
        if workload.decoding and workload.decoding.token_count == 1
        if any(row.model == workload.name for row in rows)
    }
    if token_rows := [row for row in rows if row.model in token_bytes]:
        bandwidths = {
            row.threads: measure_bandwidth(row.threads, MEMORY_LOG2_BYTES) for row in token_rows
        }
        quantized_report.print_bandwidths(token_rows, engines, token_bytes, bandwidths)


def benchmark_suite(arguments: argparse.Namespace) -> None:
    """Exits with an error after printing the tables if Kiln is inaccurate on any row."""
    suite = SUITES[arguments.suite]
    workloads = [x for x in suite.workloads if arguments.only.lower() in x.name.lower()]
    onnx_engines = [engine.name for engine in suite.engines if engine.name not in arguments.without]
    uses_llama = LLAMA_NAME not in arguments.without and any(x.gguf_type for x in workloads)
    engines, rows = onnx_engines + [LLAMA_NAME] * uses_llama, []
    print(describe_processor())
    print(describe_versions("onnxruntime", "openvino", *["llama-cpp-python"] * uses_llama))
    report.print_times_header(engines)
    for workload in workloads:
        try:
            for row in measure_rows(suite, workload, arguments):
                report.print_times(row, engines)
                rows.append(row)
        except ModelNotFoundError as reason:
            print(f"{workload.name} is skipped: {reason}.", file=sys.stderr)
    if not rows:
        return
    report.print_summary(rows)
    quantized_report.print_errors(rows, engines, list_error_baselines(suite))
    quantized_report.print_memory(rows, onnx_engines[:2])
    print_bandwidths(workloads, rows, onnx_engines)
    if arguments.chart:
        report.plot_speedups(rows, arguments.chart)
    if flagged_names := dict.fromkeys(row.model for row in rows if row.is_inaccurate):
        raise SystemExit(f"Kiln's error is too high on: {'; '.join(flagged_names)}")

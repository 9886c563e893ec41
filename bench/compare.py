"""Time Kiln against other engines, as a Markdown table. docs/performance.md has the method."""

import argparse
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from bench import (
    BUILD_DIRECTORY,
    Array,
    Inputs,
    ModelNotFoundError,
    quantized,
    report,
)
from bench.calls import print_call_overheads
from bench.drawn import draw_models
from bench.engines import (
    AVX2_ENVIRONMENT,
    CONFIGURATIONS,
    PADDLE,
    Engine,
    describe_versions,
    find_original_file,
    get_first_output,
    load_onnx_runtime,
    load_paddle_reference,
    load_source_module,
    read_input_names,
)
from bench.exports import EXPORTS, EXTRA_EXPORTS, KERAS, NEXT_TOKEN
from bench.layers import LAYERS
from bench.machine import describe_processor, measure_fma_peak, run_json_command
from bench.measure import Case, measure_engines
from bench.paddle_files import GRAPH_FILE, save_as_float64
from bench.report import Row
from bench.zoo import HEADLINE_MODELS, OTHER_MODELS, Model, convert_to_onnx

SUITES = {
    "models": HEADLINE_MODELS,
    "onnx": [*EXPORTS, NEXT_TOKEN, KERAS],
    "more": EXTRA_EXPORTS,
    "drawn": [],
    "others": OTHER_MODELS,
    "layers": LAYERS,
    "calls": [],
}
TOLERANCES = {"f32": 1e-4, "avx2": 1e-4, "formats": 1e-4, "bf16": 0.1}


def compute_float64_output(directory: Path, inputs: Inputs) -> Array:
    float64_inputs = [x.astype("float64") if x.dtype.kind == "f" else x for x in inputs]
    if module := load_source_module(directory):
        import torch

        return get_first_output(module.double()(*map(torch.from_numpy, float64_inputs)))
    with tempfile.TemporaryDirectory() as float64_directory:
        save_as_float64(directory, Path(float64_directory))
        return load_paddle_reference(Path(float64_directory))(*float64_inputs)


def compute_float32_output(directory: Path, inputs: Inputs) -> Array:
    is_paddle = (directory / GRAPH_FILE).exists()
    return (load_paddle_reference(directory) if is_paddle else load_onnx_runtime(directory, 2))(
        *inputs
    )


def count_operations(directory: Path, inputs: Inputs) -> float:
    options: list[object] = ["--seconds", 0, "--profile", "--json"]
    for name, x in zip(read_input_names(directory), inputs, strict=True):
        options += ["--shape", f"{name}={','.join(map(str, x.shape))}"]
    profile = run_json_command(
        BUILD_DIRECTORY / "kiln", "bench", find_original_file(directory), *options
    )["profile"]
    return float(sum(kernel["operations"] for kernel in profile))


def measure_rows(
    model: Model, directory: Path, arguments: argparse.Namespace, peaks: dict[int, float]
) -> Iterator[Row]:
    engines = select_engines(arguments)
    names = tuple(engine.name for engine in engines)
    for x in (model.make_inputs(batch, model.shape) for batch in arguments.batch):
        expected = (compute_float64_output if model.supports_float64 else compute_float32_output)(
            directory, x
        )
        operation_count = count_operations(directory, x)
        case = Case(directory, x, expected, TOLERANCES[arguments.configuration])
        for threads in arguments.threads:
            results = measure_engines(engines, case, threads, arguments.rounds)
            peak_seconds = operation_count / 1e9 / peaks[threads]
            yield Row(model.name, len(x[0]), threads, results, names, peak_seconds)


def select_engines(arguments: argparse.Namespace) -> list[Engine]:
    return [
        engine
        for engine in CONFIGURATIONS[arguments.configuration]
        if engine.name not in arguments.without
    ]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("./dev bench", description=__doc__)
    parser.add_argument("suite", nargs="?", choices=[*SUITES, *quantized.SUITES], default="models")
    parser.add_argument(
        "--line-up",
        choices=CONFIGURATIONS,
        default="f32",
        dest="configuration",
        help="the precision, instruction set or model format to compare",
    )
    parser.add_argument("--models", type=Path, help="a directory of published models")
    parser.add_argument("--seed", type=int, default=0, help="for the suite drawn")
    parser.add_argument("--only", default="", help="only the models whose names contain this")
    parser.add_argument("--without", nargs="+", default=[], metavar="BASELINE")
    parser.add_argument("--batch", type=int, nargs="+", help="1 and 8 for the models, or else 1")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--chart", type=Path, help="the image file for a chart of the speedups")
    arguments = parser.parse_args()
    if arguments.suite in quantized.SUITES and (
        arguments.batch or arguments.configuration != "f32"
    ):
        parser.error(f"--batch and --line-up do not apply to the suite {arguments.suite}")
    arguments.batch = arguments.batch or ([1, 8] if arguments.suite == "models" else [1])
    arguments.without += [PADDLE.name] if arguments.suite in ("onnx", "more", "drawn") else []
    return arguments


def prepare_models(arguments: argparse.Namespace) -> dict[Model, Path]:
    directories = {}
    is_drawn = arguments.suite == "drawn"
    for model in draw_models(arguments.seed) if is_drawn else SUITES[arguments.suite]:
        try:
            if arguments.only.lower() in model.name.lower():
                directories[model] = model.get_directory(arguments.models)
                convert_to_onnx(directories[model])
        except ModelNotFoundError as reason:
            print(f"{model.name} is skipped: {reason}.")
    return directories


def benchmark_models(arguments: argparse.Namespace) -> None:
    directories = prepare_models(arguments)
    if arguments.configuration == "avx2":
        os.environ.update(AVX2_ENVIRONMENT)
    peaks = {threads: measure_fma_peak(threads) for threads in arguments.threads}
    print(describe_processor())
    print(describe_versions("onnxruntime", "openvino", "paddlepaddle", "torch"))
    print(
        "FMA peak: "
        + ", ".join(f"{peak:.0f} GFLOP/s on {n}" for n, peak in peaks.items())
        + " threads"
    )

    engines, rows = [engine.name for engine in select_engines(arguments)], []
    report.print_times_header(engines, "fraction of peak")
    for model, directory in directories.items():
        for row in measure_rows(model, directory, arguments, peaks):
            report.print_times(row, engines)
            rows.append(row)
    if rows:
        report.print_summary(rows)
        report.print_error_and_memory(rows, engines[1])
    if rows and arguments.chart:
        report.plot_speedups(rows, arguments.chart)


def main() -> None:
    arguments = parse_arguments()
    if arguments.suite in quantized.SUITES:
        quantized.benchmark_suite(arguments)
    elif arguments.suite != "calls":
        benchmark_models(arguments)
    if (
        arguments.suite in ("models", "calls")
        and arguments.configuration == "f32"
        and not arguments.only
    ):
        print_call_overheads(arguments.rounds)


if __name__ == "__main__":
    main()

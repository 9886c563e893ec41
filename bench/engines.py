"""Each engine, with its fastest float32 options, as a function from the inputs to one output.

An engine's package is imported only by the process that runs it.
"""

import importlib.metadata
import os
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import kiln
from bench import BUILD_DIRECTORY, Array, Inputs
from bench.paddle_files import GRAPH_FILE, WEIGHTS_FILE
from bench.worker import Runnable

ONNX_FILE = "model.onnx"
FROZEN_GRAPH_FILE = "frozen.pb"
MODULE_NAME_FILE = "source.txt"
"""Holds the name of the PyTorch module that a model was exported from."""
FALLBACK_PADDLE_VERSION = "3.2.2"

Runner = Callable[..., Array]

AVX2_ENVIRONMENT = {
    "KILN_ISA": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
}
"""Restricts every engine to AVX2, except ONNX Runtime, which has no such option."""


def find_original_file(directory: Path) -> Path:
    """Returns the path of the model in its original format, before any conversion to ONNX."""
    return next(
        directory / name
        for name in (GRAPH_FILE, FROZEN_GRAPH_FILE, ONNX_FILE)
        if (directory / name).exists()
    )


def compile_program(
    program: kiln.Program, threads: int, precision: kiln.Precision = "f32"
) -> Runner:
    executable = program.compile(threads=threads, precision=precision, picklable=False)
    return executable if len(executable.output_names) == 1 else lambda *x: executable(*x)[0]


def load_kiln(model: Path, threads: int, precision: kiln.Precision = "f32") -> Runner:
    return compile_program(kiln.load(model), threads, precision)


def load_kiln_from_original(
    directory: Path, threads: int, precision: kiln.Precision = "f32"
) -> Runner:
    return load_kiln(find_original_file(directory), threads, precision)


def load_kiln_from_onnx(directory: Path, threads: int) -> Runner:
    return load_kiln(directory / ONNX_FILE, threads)


def read_input_names(directory: Path) -> list[str]:
    return list(kiln.load(find_original_file(directory)).inputs)


def create_session(path: Path, threads: int, flags: Sequence[str] = ()) -> Any:  # noqa: ANN401
    """`flags` are the session configuration keys to enable."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3  # Errors only.
    for flag in flags:
        options.add_session_config_entry(flag, "1")
    return onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])


def bind_session(session: Any, arrays: Mapping[str, Array]) -> Callable[[], object]:  # noqa: ANN401
    """Returns a run of `session` whose inputs and outputs are the `arrays` of their names."""
    from onnxruntime import OrtValue

    binding = session.io_binding()
    values = {name: OrtValue.ortvalue_from_numpy(x) for name, x in arrays.items()}
    for port in session.get_inputs():
        binding.bind_ortvalue_input(port.name, values[port.name])
    for port in session.get_outputs():
        binding.bind_ortvalue_output(port.name, values[port.name])
    binding.values = values  # The binding does not own the memory of its arrays.
    return partial(session.run_with_iobinding, binding)


def load_onnx_runtime(directory: Path, threads: int, flags: Sequence[str] = ()) -> Runner:
    session = create_session(directory / ONNX_FILE, threads, flags)
    names = [model_input.name for model_input in session.get_inputs()]
    return lambda *x: np.asarray(session.run(None, dict(zip(names, x, strict=True)))[0])


def create_openvino_request(model: object, threads: int, precision: str = "f32") -> Any:  # noqa: ANN401
    """`model` is a path or an openvino.Model."""
    import openvino

    config = {
        "INFERENCE_NUM_THREADS": threads,
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": precision,  # The default is bf16 if the processor has it.
        "KV_CACHE_PRECISION": precision,  # The default is u8.
    }
    return openvino.Core().compile_model(model, "CPU", config).create_infer_request()


def load_openvino(directory: Path, threads: int, precision: str = "f32") -> Runner:
    path = directory / (
        FROZEN_GRAPH_FILE if (directory / FROZEN_GRAPH_FILE).exists() else ONNX_FILE
    )
    request = create_openvino_request(path, threads, precision)
    return lambda *x: np.asarray(request.infer(x, share_inputs=True, share_outputs=True)[0])


def load_paddle(directory: Path, threads: int, optimised: bool = True) -> Runner:
    """If `optimised` is false, runs Paddle's plain kernels op by op, which is the reference."""
    from paddle import inference

    config = inference.Config(str(directory / GRAPH_FILE), str(directory / WEIGHTS_FILE))
    config.disable_glog_info()
    config.set_cpu_math_library_num_threads(threads)
    config.switch_ir_optim(optimised)
    if optimised:
        config.enable_mkldnn()
    else:
        config.disable_mkldnn()
    predictor = inference.create_predictor(config)
    input_handle = predictor.get_input_handle(predictor.get_input_names()[0])

    def run(x: Array) -> Array:
        input_handle.copy_from_cpu(x)
        predictor.run()
        return np.asarray(
            predictor.get_output_handle(predictor.get_output_names()[0]).copy_to_cpu()
        )

    return run


def load_fallback_paddle(directory: Path, threads: int) -> Runner:
    """Uses the newest release whose oneDNN kernels can resize an image."""
    install_directory = BUILD_DIRECTORY / "peers" / f"paddle-{FALLBACK_PADDLE_VERSION}"
    if not install_directory.exists():
        pip_arguments = [
            "pip",
            "install",
            "--quiet",
            "--no-deps",
            "--target",
            str(install_directory),
        ]
        subprocess.run(
            [sys.executable, "-m", *pip_arguments, f"paddlepaddle=={FALLBACK_PADDLE_VERSION}"],
            check=True,
        )
    sys.path.insert(0, str(install_directory))
    return load_paddle(directory, threads)


def load_paddle_reference(directory: Path) -> Runner:
    return load_paddle(directory, threads=2, optimised=False)


def load_source_module(directory: Path) -> Any:  # noqa: ANN401
    """Returns the PyTorch module that the model was exported from, or None if there is none."""
    if not (directory / MODULE_NAME_FILE).exists():
        return None
    from bench.pretrained import load_pretrained

    return load_pretrained((directory / MODULE_NAME_FILE).read_text())


def get_first_output(result: Any) -> Array:  # noqa: ANN401
    """Returns the first tensor in the `result` of a PyTorch module."""
    return np.asarray((result[0] if isinstance(result, tuple | list) else result).detach().numpy())


def load_torch_compile(directory: Path, threads: int) -> Runner:
    """Specialises on the shapes of the first call, by PyTorch's default, unlike other engines."""
    os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", str(BUILD_DIRECTORY / "inductor"))
    os.environ.update(TORCHINDUCTOR_FREEZING="1")
    import torch

    from bench.torch_model import trace_model

    torch.set_num_threads(threads)
    torch.set_grad_enabled(False)
    compiled: list[Callable[..., torch.Tensor]] = []

    def run(*inputs: Array) -> Array:
        tensors = [torch.from_numpy(x) for x in inputs]
        if not compiled:
            module = load_source_module(directory) or trace_model(directory, tensors[0])
            compiled.append(torch.compile(module, fullgraph=True, options={"cpp_wrapper": True}))
        return get_first_output(compiled[0](*tensors))

    return run


@dataclass(frozen=True)
class Engine:
    name: str
    create_runner: Callable[[Path, int], Runner]
    package: str = ""
    """Imported before memory is measured."""
    fallback: "Engine | None" = None
    """Used for the models that this engine cannot run."""
    note: str = ""
    """Printed after the engine's times."""

    def load(self, directory: Path, threads: int, x: Inputs) -> Runnable:
        return Runnable(partial(self.create_runner(directory, threads), *x))


KILN = Engine("Kiln", load_kiln_from_original, "kiln")
ONNX_RUNTIME = Engine("ONNX Runtime", load_onnx_runtime, "onnxruntime")
OPENVINO = Engine("OpenVINO", load_openvino, "openvino")
PADDLE = Engine("Paddle", load_paddle, fallback=Engine("Paddle", load_fallback_paddle, note=" †"))
TORCH = Engine("torch.compile", load_torch_compile)

CONFIGURATIONS = {
    "f32": [KILN, ONNX_RUNTIME, OPENVINO, PADDLE, TORCH],
    "avx2": [KILN, OPENVINO, PADDLE, TORCH],
    "formats": [KILN, Engine("Kiln, from ONNX", load_kiln_from_onnx, "kiln")],
    "bf16": [
        Engine("Kiln", partial(load_kiln_from_original, precision="bf16"), "kiln"),
        Engine("OpenVINO", partial(load_openvino, precision="bf16")),
    ],
}
"""The engines for each value of --line-up: Kiln first, and then the baselines."""


def describe_versions(*packages: str) -> str:
    return ", ".join(f"{name} {importlib.metadata.version(name)}" for name in packages)

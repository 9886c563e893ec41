"""The implementations under test. Each imports its framework and loads a case in a worker."""

import importlib
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import kiln
from bench.ops.case import Case, OpMapping, copy_aligned
from bench.ops.families import FAMILIES, RANDOM_TYPES
from bench.worker import Runnable


def apply_with_new_key(op: str, seed: kiln.Var, **attributes: object) -> object:
    return getattr(kiln.ops, op)(kiln.ops.random_key(seed.program), **attributes)


def suppress_boxes(
    boxes: kiln.Var, scores: kiln.Var, max_count: int, iou_threshold: float, score_threshold: float
) -> kiln.Var:
    indices, _ = kiln.ops.non_max_suppression(
        kiln.ops.expand_dims(boxes, [1]), scores, iou_threshold, score_threshold, 0.0, max_count
    )
    return kiln.masked_select(indices, indices >= 0)


def multiply_by_blocks(x: kiln.Var, packed: kiln.Var, scales: kiln.Var) -> kiln.Var:
    codes = kiln.ops.unpack_int4(packed)
    zero_point = x.program.constant(np.array(8, np.uint8))
    matrix = kiln.ops.reshape(codes, [codes.shape[0], -1])
    weights = kiln.ops.dequantize(matrix, scales, zero_point, 1, codes.shape[2])
    return kiln.ops.quantized_matmul(x, weights, transpose_b=True)


OP_MAPPING: OpMapping = {
    **{op: getattr(kiln.ops, op) for op in FAMILIES},
    **{op: partial(apply_with_new_key, op) for op in RANDOM_TYPES},
    "concat": lambda *inputs, axis: kiln.ops.concat(inputs, axis),
    "non_max_suppression": suppress_boxes,
    "quantized_matmul": multiply_by_blocks,
    "requantize": partial(kiln.ops.requantize, round_first=True),
    "topk": lambda x, k, axis: kiln.ops.topk(x, k, axis)[0],
}


def compile_and_bind(program: kiln.Program, case: Case, threads: int) -> Runnable:
    context = kiln.Context(program.compile(threads=threads))
    context.bind(*(copy_aligned(case.inputs[int(name[1:])]) for name in program.inputs))
    return Runnable(context.run)


def build_program(case: Case) -> kiln.Program:
    program = kiln.Program()
    inputs = [
        program.input(f"x{i}", x.dtype, case.get_declared_shape(x))
        for i, x in enumerate(case.inputs)
    ]
    program.output("y", case.build_function(OP_MAPPING, program.constant)(*inputs))
    return program


def load_from_builder(case: Case, threads: int) -> Runnable:
    return compile_and_bind(build_program(case), case, threads)


def load_from_importer(framework: str, case: Case, threads: int) -> Runnable:
    with tempfile.TemporaryDirectory() as directory:
        importlib.import_module(f"bench.ops.backend_{framework}").export(case, Path(directory))
        return compile_and_bind(kiln.load(directory), case, threads)


def load_baseline(framework: str, case: Case, threads: int, **options: bool) -> Runnable:
    runnable: Runnable = importlib.import_module(f"bench.ops.backend_{framework}").load(
        case, threads, **options
    )
    return runnable


Implementation = Callable[[Case, int], Runnable]

BUILDER, COMPILED_TORCH = "builder", "torch.compile"
FRONTENDS: dict[str, Implementation] = {
    BUILDER: load_from_builder,
    "ONNX": partial(load_from_importer, "onnx"),
    "Paddle": partial(load_from_importer, "paddle"),
    "TensorFlow": partial(load_from_importer, "tensorflow"),
}
"""Kiln, through the builder and through each importer."""
BASELINES: dict[str, Implementation] = {
    "ONNX Runtime": partial(load_baseline, "onnx"),
    "PyTorch": partial(load_baseline, "torch"),
    "XLA": partial(load_baseline, "jax"),
    COMPILED_TORCH: partial(load_baseline, "torch", compiled=True),
}

"""ONNX Runtime's tools, each as a function from an f32 model file to a smaller one.

Options that are not given here keep the tool's defaults.
"""

import tempfile
from pathlib import Path
from types import SimpleNamespace

import onnx

from bench.photographs import read_calibration_photographs
from bench.zoo import IMAGE_SHAPE

INT4_BLOCK_SIZE = 32


def quantize_classifier(source: Path, target: Path, **options: object) -> None:
    """Passes `options` to quantize_static. The model's input must be named x."""
    from onnxruntime import quantization

    feeds = ({"x": x} for x in read_calibration_photographs(IMAGE_SHAPE))
    reader = SimpleNamespace(get_next=lambda: next(feeds, None))
    with tempfile.TemporaryDirectory() as directory:
        preprocessed = Path(directory) / source.name
        quantization.quant_pre_process(onnx.load(source), preprocessed)
        quantization.quantize_static(preprocessed, target, reader, **options)


def quantize_to_qdq(source: Path, target: Path) -> None:
    quantize_classifier(source, target, per_channel=True)


def quantize_to_qoperator(source: Path, target: Path, per_channel: bool = False) -> None:
    from onnxruntime.quantization import QuantFormat, QuantType

    quantize_classifier(
        source,
        target,
        quant_format=QuantFormat.QOperator,
        activation_type=QuantType.QUInt8,
        per_channel=per_channel,
    )


def quantize_dynamically(source: Path, target: Path) -> None:
    from onnxruntime.quantization import quantize_dynamic

    quantize_dynamic(source, target)


def quantize_to_int4(source: Path, target: Path) -> None:
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    quantizer = MatMulNBitsQuantizer(onnx.load(source), block_size=INT4_BLOCK_SIZE)
    quantizer.process()
    quantizer.model.save_model_to_file(str(target))


def convert_to_f16(source: Path, target: Path) -> None:
    from onnxruntime.transformers.onnx_model import OnnxModel

    model = OnnxModel(onnx.load(source))
    model.convert_float_to_float16(keep_io_types=True)
    model.save_model_to_file(str(target))

"""An ONNX case with integer initializers and ONNX Runtime's ops, and random data for it."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import numpy.typing as npt
import onnx
from onnx import TensorProto, helper, numpy_helper

from tests.conformance.formats.onnx_cases import Case

Array = npt.NDArray[Any]
CONTRIB_DOMAIN = "com.microsoft"
INT4 = helper.tensor_dtype_to_np_dtype(TensorProto.INT4)
UINT4 = helper.tensor_dtype_to_np_dtype(TensorProto.UINT4)


@dataclass(frozen=True)
class QuantizedCase(Case):
    constants: dict[str, Any] = field(default_factory=dict)
    """The initializers by name, as NumPy values. A name that starts with `listed` is stored in the
    tensor's typed field instead of as raw bytes."""

    def build_model(self, dynamic: bool, random: np.random.Generator | None) -> onnx.ModelProto:
        model: onnx.ModelProto = super().build_model(dynamic, random)
        if all(opset.domain != CONTRIB_DOMAIN for opset in model.opset_import):
            model.opset_import.append(helper.make_opsetid(CONTRIB_DOMAIN, 1))
        model.graph.initializer.extend(
            make_initializer(name, np.asarray(value)) for name, value in self.constants.items()
        )
        return model


def make_initializer(name: str, value: Array) -> TensorProto:
    if not name.startswith("listed"):
        return numpy_helper.from_array(value, name)
    element_type = helper.np_dtype_to_tensor_dtype(value.dtype)
    return helper.make_tensor(name, element_type, value.shape, value.flatten())


def sample_integers(dtype: npt.DTypeLike, *shape: int, bit_count: int = 8) -> Array:
    """Returns values that span `bit_count` bits. They depend only on the arguments."""
    low = 0 if np.dtype(dtype).name.startswith("u") else -(2 ** (bit_count - 1))
    random = np.random.default_rng([bit_count, -low, *shape])
    return random.integers(low, low + 2**bit_count, shape).astype(dtype)


def sample_scales(*shape: int, magnitude: float = 0.02) -> Array:
    random = np.random.default_rng(shape)
    return (magnitude * random.uniform(0.5, 1.5, shape)).astype(np.float32)

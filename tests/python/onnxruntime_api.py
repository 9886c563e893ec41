"""kiln.onnxruntime. tests/conformance/applications.py compares it with ONNX Runtime itself."""

import queue
import sys

import numpy as np
import pytest

import kiln.onnxruntime as ort
from kiln.onnxruntime.capi import onnxruntime_pybind11_state as errors
from tests.support.programs import assert_close, get_command_output
from tests.support.protobuf_models import encode_onnx_model, encode_onnx_node

MATRIX = np.arange(6, dtype=np.float32).reshape(2, 3)
BIAS = np.float32([1, 2, 3])
FEED = {"a": MATRIX, "b": 2 * MATRIX}
MODEL = encode_onnx_model(
    [encode_onnx_node("Sum", "a b bias", "sum"), encode_onnx_node("Neg", "a", "negated")],
    {"a": ["n", 3], "b": ["n", None], "bias": [3]},
    {"sum": ["rows", "columns"], "negated": None},
    {"bias": BIAS},
    {"character": "a\nb"},
)


@pytest.fixture(scope="module")
def session():
    return ort.InferenceSession(MODEL, providers=["CPUExecutionProvider"])


def describe(arguments):
    return [(argument.name, argument.type, argument.shape) for argument in arguments]


def test_a_session_describes_its_model(session):
    f32 = "tensor(float)"
    assert describe(session.get_inputs()) == [("a", f32, ["n", 3]), ("b", f32, ["n", None])]
    assert describe(session.get_overridable_initializers()) == [("bias", f32, [3])]
    assert describe(session.get_outputs()) == [
        ("sum", f32, ["rows", 3]),
        ("negated", f32, ["n", 3]),
    ]
    metadata = session.get_modelmeta()
    assert (metadata.producer_name, metadata.graph_name) == ("tests", "main")
    assert (metadata.version, metadata.custom_metadata_map) == (2**63 - 1, {"character": "a\nb"})


def test_run_returns_the_named_outputs_in_order(session):
    assert_close(session.run(None, FEED)[0], 3 * MATRIX + BIAS)
    negated, total = session.run(["negated", "sum"], {"a": MATRIX.tolist(), "b": MATRIX})
    assert_close(negated, -MATRIX)
    assert_close(total, 2 * MATRIX + BIAS)


def test_run_accepts_an_initializer_and_unequal_axes_of_one_name(session):
    assert_close(session.run(["sum"], FEED | {"bias": -BIAS})[0], 3 * MATRIX - BIAS)
    assert_close(session.run(["sum"], FEED | {"b": MATRIX[:1]})[0], MATRIX + MATRIX[:1] + BIAS)
    assert_close(session.run(["sum"], FEED)[0], 3 * MATRIX + BIAS)


def test_a_seed_makes_later_sessions_repeat_their_random_values(monkeypatch):
    monkeypatch.setattr(ort.Variants, "default_seed", None)  # Restores it after the test.
    model = encode_onnx_model(
        [encode_onnx_node("RandomUniformLike", "x", "y")], {"x": [3]}, {"y": [3]}
    )

    def draw_values():
        return ort.InferenceSession(model).run(None, {"x": BIAS})[0].tolist()

    assert draw_values() != draw_values()
    ort.set_seed(7)
    assert draw_values() == draw_values()


@pytest.mark.parametrize("shape", [None, []])
def test_an_input_without_axes_takes_any_rank(shape):
    model = encode_onnx_model([encode_onnx_node("Neg", "x", "y")], {"x": shape}, {"y": None})
    session = ort.InferenceSession(model)
    assert session.get_inputs()[0].shape == []
    for x in (MATRIX, BIAS, MATRIX[None]):
        assert_close(session.run(None, {"x": x})[0], -x)


@pytest.mark.parametrize(
    ("names", "feed", "error_type", "message"),
    [
        (None, {"a": MATRIX}, ValueError, r"\['b'\] are missing"),
        (None, FEED | {"c": MATRIX}, errors.InvalidArgument, r"has \['c'\]"),
        (["z"], FEED, errors.InvalidArgument, "no output 'z'"),
        (None, FEED | {"a": np.float64(MATRIX)}, errors.InvalidArgument, r"f64\[2, 3\]"),
        (None, FEED | {"a": np.complex64(MATRIX)}, errors.InvalidArgument, "complex64"),
        (None, FEED | {"a": np.zeros((5, 3), np.float32)}, errors.InvalidArgument, "broadcast"),
    ],
)
def test_an_invalid_run_raises_the_exception_of_onnx_runtime(
    session, names, feed, error_type, message
):
    with pytest.raises(error_type, match=message):
        session.run(names, feed)


def test_an_invalid_model_raises_the_exception_of_onnx_runtime(tmp_path):
    with pytest.raises(errors.NoSuchFile):
        ort.InferenceSession(tmp_path / "absent.onnx")
    with pytest.raises(errors.InvalidProtobuf):
        ort.InferenceSession(MODEL[:40])
    model = encode_onnx_model([encode_onnx_node("Absent", "x", "y")], {"x": [1]}, {"y": [1]})
    with pytest.raises(errors.NotImplemented, match="Absent"):
        ort.InferenceSession(model)


def test_io_binding_reads_and_writes_the_callers_memory(session):
    a, total = MATRIX.copy(), np.zeros_like(MATRIX)
    binding = session.io_binding()
    binding.bind_input("a", "cpu", 0, np.float32, a.shape, a.ctypes.data)
    binding.bind_ortvalue_input("b", ort.OrtValue.ortvalue_from_numpy(MATRIX))
    binding.bind_output("negated")
    binding.bind_output("sum", "cpu", 0, 1, total.shape, total.ctypes.data)
    a += 1
    session.run_with_iobinding(binding)
    assert_close(total, a + MATRIX + BIAS)
    assert_close(binding.copy_outputs_to_cpu()[0], -a)
    assert binding.get_outputs()[1].data_ptr() == total.ctypes.data
    binding.bind_ortvalue_output("sum", ort.OrtValue.ortvalue_from_shape_and_type([1], np.float32))
    with pytest.raises(errors.InvalidArgument, match=r"float32\[2, 3\]"):
        session.run_with_iobinding(binding)


def test_run_async_reports_outputs_or_an_error(session):
    calls = queue.Queue()
    for feed in (FEED, {}):
        session.run_async(["negated"], feed, lambda *arguments: calls.put(arguments), "tag")
        outputs, user_data, message = calls.get()
        assert user_data == "tag"
        assert np.array_equal(outputs, [-MATRIX]) if feed else "missing" in message


def test_terminate_fails_runs_until_it_is_cleared(session):
    options = ort.RunOptions()
    options.terminate = True
    with pytest.raises(errors.Fail, match="terminate"):
        session.run(None, FEED, options)
    options.terminate = False
    assert_close(session.run(["negated"], FEED, options)[0], -MATRIX)


def test_options_are_honoured_or_rejected():
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_free_dimension_override_by_name("n", 2)
    with pytest.warns(UserWarning, match="CUDAExecutionProvider"):
        session = ort.InferenceSession(MODEL, options, ["CUDAExecutionProvider"])
    assert session.get_inputs()[0].shape == [2, 3]
    assert_close(session.run(["negated"], FEED)[0], -MATRIX)
    with pytest.raises(errors.InvalidArgument, match=r"f32\[1, 3\]"):
        session.run(None, {"a": MATRIX[:1], "b": MATRIX[:1]})
    with pytest.raises(errors.NotImplemented, match="set_denormal_as_zero"):
        options.add_session_config_entry("session.set_denormal_as_zero", "1")
    with pytest.raises(errors.NotImplemented, match="register_custom_ops_library"):
        options.register_custom_ops_library("ops.so")


def test_the_module_runs_a_script_that_imports_onnxruntime(tmp_path):
    (tmp_path / "model.onnx").write_bytes(MODEL)
    (tmp_path / "sibling.py").write_text("from onnxruntime import InferenceSession")
    (tmp_path / "script.py").write_text(
        "import sys, sibling\n"
        "from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument\n"
        "try:\n"
        "    sibling.InferenceSession(sys.argv[1]).run(None, {'a': [1], 'b': [1]})\n"
        "except InvalidArgument:\n"
        "    print(__name__)\n"
    )
    command = [sys.executable, "-m", "kiln.onnxruntime", tmp_path / "script.py"]
    assert get_command_output(*command, tmp_path / "model.onnx") == "__main__\n"

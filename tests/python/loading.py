"""Load options, metadata, and files that are not models."""

import json
import pickle
import zipfile

import numpy as np
import pytest

import kiln
from tests.support.programs import BUILD, MODEL, ROOT, X, Y, assert_close, get_command_output
from tests.support.protobuf_models import (
    encode_graph_def,
    encode_onnx_model,
    encode_onnx_node,
    encode_placeholder,
    encode_tensorflow_constant,
    encode_tensorflow_node,
)

MATRIX = np.arange(6, dtype=np.float32).reshape(2, 3)
WEIGHTS = np.arange(12, dtype=np.float32).reshape(3, 4) - 5
BIAS = np.float32([1, 2, 3])

RELU_OF_ANY_RANK = encode_onnx_model([encode_onnx_node("Relu", "x", "y")], {"x": None}, {"y": None})
BIASED = encode_onnx_model(
    [encode_onnx_node("Add", "x bias", "sum"), encode_onnx_node("Mul", "sum scale", "y")],
    {"x": ["n", 3], "bias": [3], "scale": []},
    {"y": ["n", 3]},
    {"bias": BIAS},
    {"labels": 'a\n"b"\n猫', "empty": ""},
)


def create_dense_layer(placeholder, version=0):
    return encode_graph_def(
        placeholder,
        encode_tensorflow_constant("w", WEIGHTS),
        encode_tensorflow_node("positive", "Relu", "x"),
        encode_tensorflow_node("y", "MatMul", "positive w"),
        version=version,
    )


# ---- Ranks


@pytest.mark.parametrize("shape", [None, b""], ids=["absent", "empty"])
def test_an_input_takes_the_rank_and_the_size_that_its_consumers_fix(shape):
    program = kiln.load(create_dense_layer(encode_placeholder("x", shape)))
    assert program.inputs["x"].shape[1] == 3
    assert_close(program.compile()(MATRIX - 2), np.maximum(MATRIX - 2, 0) @ WEIGHTS)


def test_an_empty_shape_is_a_scalar_in_a_recent_graph_or_where_it_can_be():
    with pytest.raises(kiln.KilnError, match="MatMul"):
        kiln.load(create_dense_layer(encode_placeholder("x", b""), version=22))
    graph = encode_graph_def(encode_placeholder("x", b""), encode_tensorflow_node("y", "Relu", "x"))
    assert kiln.load(graph).inputs["x"].shape == ()
    assert kiln.load(graph, input_shapes={"x": [2, 3]}).inputs["x"].shape == (2, 3)


def test_the_ranks_of_several_inputs_are_inferred_together():
    product = encode_tensorflow_node("y", "MatMul", "a b")
    graph = encode_graph_def(encode_placeholder("a"), encode_placeholder("b"), product)
    assert_close(kiln.load(graph).compile()(MATRIX, WEIGHTS), MATRIX @ WEIGHTS)


def test_a_rank_that_no_consumer_fixes_comes_from_the_caller():
    with pytest.raises(kiln.KilnError, match=r'input "x" has no declared rank.*input_shapes'):
        kiln.load(RELU_OF_ANY_RANK)
    program = kiln.load(RELU_OF_ANY_RANK, input_shapes={"x": [None, 3]})
    assert str(program.inputs["x"].shape[0]) == "x.0"
    assert_close(program.compile()(MATRIX - 2), np.maximum(MATRIX - 2, 0))


def test_an_unsupported_op_is_reported_instead_of_the_unknown_rank():
    graph = encode_graph_def(encode_placeholder("x"), encode_tensorflow_node("y", "Absent", "x"))
    with pytest.raises(kiln.KilnError, match='op "Absent"'):
        kiln.load(graph)


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ({"z": [1]}, 'names "z", but the model\'s inputs are "x"'),
        ({"x": [-2]}, "size -2 on axis 0"),
        ({"x": [1] * 9}, "rank 9"),
    ],
)
def test_invalid_input_shapes_are_rejected(shapes, message):
    with pytest.raises(kiln.KilnError, match=message):
        kiln.load(RELU_OF_ANY_RANK, input_shapes=shapes)


def test_a_paddle_squeeze_keeps_a_listed_dynamic_axis_only_with_input_shapes():
    path = ROOT / "tests/frontend/legacy/ops/squeeze_of_a_dynamic_axis"
    x = np.arange(24, dtype=np.float32).reshape(2, 4, 3)
    with pytest.raises(kiln.KilnError, match=r"dynamic axis 1.*input_shapes \(4 against 1\)"):
        kiln.load(path).compile()(x)
    assert_close(kiln.load(path, input_shapes={"x0": [None, 4, 3]}).compile()(x), x * 2)


# ---- Outputs and inputs


def test_chosen_outputs_replace_the_models_and_drop_unneeded_inputs():
    program = kiln.load(BIASED, outputs=["sum"])
    assert (list(program.inputs), list(program.outputs)) == (["x"], ["sum"])
    assert_close(program.compile()(MATRIX), MATRIX + BIAS)
    graph = create_dense_layer(encode_placeholder("x"))
    executable = kiln.load(graph, outputs=["positive:0", "y"]).compile()
    assert_close(executable.run({"x": MATRIX - 2})["positive:0"], np.maximum(MATRIX - 2, 0))
    for model in (BIASED, graph):
        with pytest.raises(kiln.KilnError, match='no value "z"; its own outputs are "y"'):
            kiln.load(model, outputs=["z"])


def test_an_initializer_is_an_input_only_if_the_caller_names_it():
    assert_close(kiln.load(BIASED).compile()(MATRIX, np.float32([2])), (MATRIX + BIAS) * 2)
    executable = kiln.load(BIASED, input_shapes={"bias": [3]}).compile()
    assert_close(executable.run({"x": MATRIX, "scale": 2, "bias": -BIAS})["y"], (MATRIX - BIAS) * 2)


def test_axes_of_one_name_may_differ_unless_an_op_relates_them():
    inputs = {"a": ["n", "m"], "b": ["n", "m"]}
    concat = encode_onnx_model(
        [encode_onnx_node("Concat", "a b", "y", axis=0)], inputs, {"y": None}
    )
    program = kiln.load(concat)
    assert str(program.inputs["b"].shape[1]) == "m"
    assert_close(program.compile()(MATRIX, MATRIX[:1]), np.concatenate([MATRIX, MATRIX[:1]]))
    add = encode_onnx_model([encode_onnx_node("Add", "a b", "y")], inputs, {"y": None})
    assert list(map(str, kiln.load(add).outputs["y"].shape)) == ["n", "m"]


def test_the_command_takes_ranks_initializers_and_unequal_axes_from_its_inputs(tmp_path):
    nodes = [encode_onnx_node("Sum", "a b any bias", "sum"), encode_onnx_node("Neg", "sum", "y")]
    inputs = {"a": ["n", 3], "b": ["n", 3], "any": None, "bias": [3]}
    model = tmp_path / "model.onnx"
    model.write_bytes(encode_onnx_model(nodes, inputs, {"y": None}, {"bias": BIAS}))
    feed = {"a": MATRIX, "b": MATRIX[:1], "any": MATRIX[:, :1], "bias": -BIAS}
    arguments = ["--output-name", "sum", "--output-dir", tmp_path]
    for name, value in feed.items():
        np.save(tmp_path / name, np.ascontiguousarray(value))
        arguments += ["--input", f"{name}={tmp_path / name}.npy"]
    get_command_output(BUILD / "kiln", "run", model, *arguments)
    assert_close(np.load(tmp_path / "sum.npy"), sum(feed.values()))


def test_an_output_that_is_listed_twice_is_one_output():
    assert list(kiln.load(BIASED, outputs=["y", "sum", "y"]).outputs) == ["y", "sum"]


def test_equal_problems_are_reported_once():
    weights = {f"w{i}": np.ones((4 + i, 2), np.float32) for i in range(3)}
    nodes = [encode_onnx_node("MatMul", f"x {name}", f"y{name}") for name in weights]
    model = encode_onnx_model(nodes, {"x": [2, 3]}, {f"y{name}": None for name in weights}, weights)
    with pytest.raises(kiln.KilnError, match=r'op "MatMul" \(3, first at "yw0"\)') as failure:
        kiln.load(model)
    assert "yw1" not in str(failure.value)


# ---- Metadata and bytes


def test_metadata_survives_saving(tmp_path):
    program = kiln.load(BIASED)
    assert program.metadata == {"labels": 'a\n"b"\n猫', "empty": ""}
    program.set_metadata("empty", "no longer")
    program.save(tmp_path / "model.json")
    program.save_bundle(tmp_path / "model.kiln")
    for name in ("model.json", "model.kiln"):
        assert kiln.load(tmp_path / name).metadata == {"labels": 'a\n"b"\n猫', "empty": "no longer"}


def test_bytes_load_with_their_weights_but_never_as_a_bundle(tmp_path):
    graph, weights = (MODEL / "inference.json").read_bytes(), MODEL / "inference.pdiparams"
    program = kiln.load(bytearray(graph), weights=weights.read_bytes())
    assert_close(program.compile()(X), Y)
    program.save_bundle(tmp_path / "model.kiln")
    with pytest.raises(kiln.KilnError, match="bundle, which holds machine code"):
        kiln.load((tmp_path / "model.kiln").read_bytes())
    with pytest.raises(TypeError, match="path or bytes, not int"):
        kiln.load(3)


# ---- Other files


def write_archive(path, name, text):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(name, text)


def test_files_of_other_frameworks_are_named(tmp_path):
    header = json.dumps({"w": {"dtype": "F32", "shape": [1], "data_offsets": [0, 4]}}).encode()
    (tmp_path / "a").write_bytes(len(header).to_bytes(8, "little") + header + bytes(4))
    (tmp_path / "b").write_bytes(b"GGUF\3\0\0\0")
    (tmp_path / "c").write_bytes(b"\x1c\0\0\0TFL3")
    (tmp_path / "d").write_bytes(pickle.dumps(0x1950A86A20F9469CFC6C, protocol=2))
    write_archive(tmp_path / "e", "model/data.pkl", "")
    write_archive(tmp_path / "f", "metadata.json", '{"keras_version": "3.0.0"}')
    kinds = ["safetensors", "GGUF", "TensorFlow Lite", "PyTorch", "PyTorch", "Keras"]
    for name, kind in zip("abcdef", kinds, strict=True):
        with pytest.raises(kiln.KilnError, match=f"is a {kind} "):
            kiln.load(tmp_path / name)


def test_a_hugging_face_directory_is_searched_under_onnx(tmp_path):
    for name in ("config.json", "tokenizer.json", "model.safetensors"):
        (tmp_path / name).write_text("{}")
    with pytest.raises(kiln.KilnError, match=r'"model\.safetensors", which is a safetensors file'):
        kiln.load(tmp_path)
    (tmp_path / "onnx").mkdir()
    (tmp_path / "onnx/model.onnx").write_bytes(BIASED)
    (tmp_path / "onnx/model_quantized.onnx").write_bytes(RELU_OF_ANY_RANK)
    assert list(kiln.load(tmp_path).inputs) == ["x", "scale"]

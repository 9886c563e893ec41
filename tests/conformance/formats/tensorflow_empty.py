"""Every TensorFlow op that converts, with each axis of its inputs empty in turn.

An input is described by its type's letter and its axes: a digit is a fixed size, and a letter is
an axis that is emptied. Each is run as a static size, and as a dynamic one before and after a
non-empty run. Where TensorFlow rejects the input, Kiln only must not crash. The same holds for
an upper-case axis, for which TensorFlow is not run because it crashes or its result is undefined.
"""

import os
import re
import subprocess
import sys
import tempfile
from contextlib import suppress
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np

import kiln
from tests.conformance.formats import tensorflow_empty_rows
from tests.conformance.formats.tensorflow_case import tf, v1
from tests.conformance.formats.tensorflow_comparison import assert_outputs_match, load_graph
from tests.conformance.formats.tensorflow_empty_rows import (
    apply_replacements,
    call_each,
    create_weights,
)
from tests.conformance.formats.tensorflow_scenario import run_kernels

raw = tf.raw_ops
DTYPES = {"f": "float32", "i": "int32", "b": "bool"}
SIZE = 4
UNARY = (
    "Neg Abs Sign Floor Ceil Round Sqrt Rsqrt Exp Log Erf Erfc Sin Cos Tan Sinh Cosh Asin Acos "
    "Atan Asinh Acosh Atanh Tanh Sigmoid Square Reciprocal Expm1 Log1p IsNan IsInf IsFinite "
    "ZerosLike OnesLike"
)
ACTIVATIONS = "Relu Relu6 LeakyRelu Elu Selu Softplus Softsign"
BINARY = (
    "Add AddV2 Sub Mul RealDiv Div FloorDiv FloorMod TruncateMod Pow Maximum Minimum Atan2 Equal "
    "NotEqual Greater GreaterEqual Less LessEqual SquaredDifference DivNoNan"
)
INTEGER_BINARY = "BitwiseAnd BitwiseOr BitwiseXor Div FloorDiv FloorMod TruncateMod Pow"
LIST = {"element_dtype": tf.float32}
OPS_WITHOUT_ROWS = {
    "ResourceGather",  # It reads a variable, so only freezing makes it. Its converter is Gather's.
    "_ComplexOp",  # The importer's own type for other ops on complex tensors.
    "_IsCaseBelow",  # The importer's own type, whose only operand is Case's scalar index.
    "HashTableV2",  # Both need a SavedModel, so check_lookup_table covers them.
    "LookupTableFindV2",
}


def create_list(x):
    return raw.TensorListFromTensor(tensor=x, element_shape=tf.shape(x)[1:])


def stack_list(handle, x):
    return raw.TensorListStack(input_handle=handle, element_shape=tf.shape(x)[1:], **LIST)


def create_array(x):
    handle, flow = raw.TensorArrayV3(size=tf.shape(x)[0], dtype=x.dtype, element_shape=[3])
    indices = tf.range(tf.shape(x)[0])
    flow = raw.TensorArrayScatterV3(handle=handle, indices=indices, value=x, flow_in=flow)
    return {"handle": handle, "flow_in": flow}


def write_and_read_array(x):
    handle, flow = raw.TensorArrayV3(size=1, dtype=x.dtype)
    flow = raw.TensorArrayWriteV3(handle=handle, index=0, value=x, flow_in=flow)
    return raw.TensorArrayReadV3(handle=handle, index=0, flow_in=flow, dtype=x.dtype)


def normalize_batch(name, is_training, x):
    scale = tf.fill(tf.shape(x)[3:], 2.0)
    statistics = dict.fromkeys(("scale", "offset", "mean", "variance"), scale)
    return getattr(raw, name)(x=x, **statistics, is_training=is_training).y


def list_window_cases(padding, window, stride):
    attributes_2d = {"strides": [1, stride, stride, 1], "padding": padding}
    attributes_3d = {"strides": [1, stride, 1, stride, 1], "padding": padding}
    size, size_3d = [1, window, window, 1], [1, window, 1, window, 1]
    filters = f"f{window}{window}"
    yield f"fnhwc {filters}ck", lambda x, w: raw.Conv2D(input=x, filter=w, **attributes_2d)
    yield (
        f"fnhw2 {filters}23",
        lambda x, w: raw.DepthwiseConv2dNative(input=x, filter=w, **attributes_2d),
    )
    yield (
        "fnhw2",
        lambda x: raw.Conv2D(input=x, filter=create_weights(*size[1:3], 2, 3), **attributes_2d),
    )
    yield f"fndhwc {filters}1ck", lambda x, w: raw.Conv3D(input=x, filter=w, **attributes_3d)
    yield "fnhwc", lambda x: raw.MaxPool(input=x, ksize=size, **attributes_2d)
    yield "fnhwc", lambda x: raw.MaxPoolV2(input=x, ksize=size, **attributes_2d)
    yield "fnhwc", lambda x: raw.AvgPool(value=x, ksize=size, **attributes_2d)
    yield "fndhwc", lambda x: raw.MaxPool3D(input=x, ksize=size_3d, **attributes_3d)
    yield "fndhwc", lambda x: raw.AvgPool3D(input=x, ksize=size_3d, **attributes_3d)
    yield (
        f"fn44c {filters}ck",
        lambda x, w: raw.Conv2DBackpropInput(
            input_sizes=tf.shape(x),
            filter=w,
            out_backprop=raw.Conv2D(input=x, filter=w, **attributes_2d),
            **attributes_2d,
        ),
    )


def list_arithmetic_cases():
    yield "fab", lambda x: call_each(UNARY, x=x) + call_each(ACTIVATIONS, features=x)
    yield "fab fb", lambda x, y: call_each(BINARY, x=x, y=y)
    yield "iab ib", lambda x, y: [*call_each(INTEGER_BINARY, x=x, y=y + 1), ~x]
    yield "bab bb", lambda x, y: [x & y, x | y, ~x]
    yield "fab", lambda x: [tf.add_n([x, x]), tf.cast(x, tf.int64), raw.ToBool(input=x)]
    yield "fab", lambda x: raw.ClipByValue(t=x, clip_value_min=0.3, clip_value_max=0.6)
    for axis in (0, 1, [0, 1]):
        yield "fab", lambda x, axis=axis: call_each("Sum Prod Max Min Mean", input=x, axis=axis)
        yield "iab", lambda x, axis=axis: call_each("Sum Prod Max Min Mean", input=x, axis=axis)
        yield "bab", lambda x, axis=axis: call_each("Any All", input=x, axis=axis)
    yield "fab", lambda x: call_each("ArgMax ArgMin", input=x, dimension=1)
    yield "fab", lambda x: call_each("Softmax LogSoftmax", logits=x)
    yield "fab", lambda x: [tf.cumsum(x, 1), tf.cumsum(x, 0, exclusive=True, reverse=True)]
    yield "fab", lambda x: raw.TopKV2(input=x, k=tf.minimum(tf.shape(x)[1], 2))
    for operation in ("union", "intersection", "a-b"):
        yield (
            "iab iac",
            lambda x, y, operation=operation: raw.DenseToDenseSetOperation(
                set1=x, set2=y, set_operation=operation
            ),
        )


def list_layer_cases():
    yield "fmk fkn", lambda a, b: raw.MatMul(a=a, b=b)
    yield "fm4", lambda a: raw.MatMul(a=a, b=create_weights(4, 3))
    yield "fbmk fbkn", lambda x, y: call_each("BatchMatMul BatchMatMulV2", x=x, y=y)
    yield "fbmk fkn", lambda x, y: raw.BatchMatMulV3(x=x, y=y, Tout=tf.float32)
    yield "fbmk fkn", lambda x, y: [tf.einsum("bmk,kn->nb", x, y), tf.einsum("bmk->k", x)]
    yield "fab fb", lambda x, y: call_each("BiasAdd BiasAddV1", value=x, bias=y)
    for window in (("SAME", 3, 2), ("SAME", 1, 1), ("VALID", 1, 1), ("VALID", 2, 2)):
        yield from list_window_cases(*window)
    for name, is_training in product(("", "V2", "V3"), (False, True)):
        yield "fnhwc", partial(normalize_batch, f"FusedBatchNorm{name}", is_training)
    yield "fnhwc", lambda x: raw.LRN(input=x, depth_radius=1)
    yield "fnhwc", lambda x: raw.ResizeBilinear(images=x, size=[3, 5])
    yield "fnhwc", lambda x: raw.ResizeNearestNeighbor(images=x, size=[3, 5])


def list_shape_cases():
    yield "fab", lambda x: [raw.Shape(input=x), raw.Size(input=x), raw.Rank(input=x)]
    yield "fab", lambda x: [*raw.ShapeN(input=[x, x]), tf.fill(tf.shape(x), 2.0)]
    yield "fa", lambda x: [tf.range(tf.size(x)), tf.range(tf.cast(tf.size(x), tf.float32))]
    yield "iab fc", lambda x, y: [tf.one_hot(x, tf.size(y)), tf.one_hot(x, 3, axis=0)]
    yield "fabc", lambda x: [tf.reshape(x, [-1]), tf.reshape(x, tf.reverse(tf.shape(x), [0]))]
    yield "fabc", lambda x: [tf.reshape(x, [tf.shape(x)[0], -1]), tf.reshape(x, [-1, 2])]
    yield "fabc", lambda x: tf.reshape(x, [-1, tf.shape(x)[2]])
    yield "fabc", lambda x: tf.reshape(x, [tf.shape(x)[0] * tf.shape(x)[1], -1])
    yield "fabc", lambda x: tf.reshape(x, [tf.shape(x)[0], -1, 2])
    yield "fa1b", lambda x: [tf.squeeze(x, [1]), tf.expand_dims(x, -1), tf.transpose(x)]
    yield "fab", lambda x: [tf.reverse(x, [0, 1]), tf.tile(x, [2, 3]), tf.tile(x, [0, 1])]
    yield "f1b fcab", lambda x, y: tf.broadcast_to(x, tf.shape(y))
    yield "fnhwc", lambda x: tf.nn.depth_to_space(x, 2)
    yield "fnhwc", lambda x: tf.nn.space_to_depth(x, 2)
    yield "fab fcb", lambda x, y: [tf.concat([x, y, x], 0), raw.Concat(concat_dim=0, values=[y, x])]
    yield "fa2b", lambda x: [tf.stack([x, x], 1), *tf.unstack(x, axis=1), *tf.split(x, 2)]
    yield "fab", lambda x: tf.split(x, [-1, tf.shape(x)[1] // 2], 1)
    yield "fab", lambda x: [tf.slice(x, [0, 0], [-1, tf.shape(x)[1] // 2]), x[1:, ::-2], x[::-1]]
    yield "fab", lambda x: [x[..., None, :2], x[:: tf.shape(x)[1] - 1]]
    yield "fab", lambda x: x[:, -1]
    yield "fab", lambda x: [tf.pad(x, [[1, 0], [0, 2]], constant_values=value) for value in (0, 7)]
    for mode in ("REFLECT", "SYMMETRIC"):
        yield "fab", lambda x, mode=mode: tf.pad(x, [[0, 0], [1, 2]], mode)
    yield "fnhwc", lambda x: tf.space_to_batch_nd(x, [2, 2], [[0, 0], [1, 1]])
    yield "fnhwc", lambda x: tf.batch_to_space(x, [2, 2], [[0, 0], [0, 0]])


def list_index_cases():
    yield "bab fab", lambda mask, x: [v1.where(mask, x, -x), tf.where(mask, x, 0), tf.where(mask)]
    yield "ba fab", lambda mask, x: [v1.where(mask, x, -x), tf.boolean_mask(x, mask)]
    yield "fab icd", lambda x, i: [raw.Gather(params=x, indices=i), tf.gather(x, i, axis=1)]
    yield "fabc iad", lambda x, i: tf.gather(x, i, axis=2, batch_dims=1)
    for policy in ("", "IGNORE"):
        yield (
            "fabc id2",
            lambda x, i, policy=policy: raw.GatherNd(
                params=x, indices=i, bad_indices_policy=policy
            ),
        )
    yield "fab ic0", tf.gather_nd
    yield "fa fb", lambda x, y: v1.sparse_to_dense(tf.range(tf.size(x)), tf.shape(y) + 4, x)
    yield "fab", lambda x: tf.sparse.to_dense(tf.sparse.from_dense(x))
    yield "fabc ia", lambda x, i: tf.reverse_sequence(x, tf.minimum(i, tf.shape(x)[1]), 1, 0)
    yield "fab", lambda x: raw.CheckNumericsV2(tensor=x, message="")
    yield "fab", lambda x: tf.ensure_shape(tf.debugging.check_numerics(x, ""), [None, None])
    yield "fab", lambda x: tf.tuple([x], control_inputs=[tf.debugging.assert_non_negative(x)])


def list_array_cases():
    yield "fab", lambda x: stack_list(create_list(x), x)
    yield "fab", lambda x: raw.TensorListLength(input_handle=create_list(x))
    yield "fab", lambda x: tf.map_fn(lambda row: row * 2, x)
    yield "fa3", lambda x: tf.scan(lambda total, row: total + row, x, tf.zeros(3))
    yield "fab ic", lambda x, i: tf.TensorArray(x.dtype, tf.shape(x)[0]).unstack(x).gather(i)
    yield "fabc", lambda x: tf.TensorArray(x.dtype, tf.shape(x)[0]).unstack(x).concat()
    yield "fab", lambda x: tf.TensorArray(x.dtype, 4).scatter(tf.range(tf.shape(x)[0]), x).stack()
    yield "fab", lambda x: stack_list(raw.TensorListResize(input_handle=create_list(x), size=2), x)
    yield (
        "fab",
        lambda x: stack_list(
            raw.TensorListPushBack(
                input_handle=raw.EmptyTensorList(element_shape=-1, max_num_elements=-1, **LIST),
                tensor=x,
            ),
            x[None],
        ),
    )
    yield "fab", write_and_read_array
    yield "fa3", lambda x: raw.TensorArraySizeV3(**create_array(x))
    yield (
        "fa3 i1",
        lambda x, i: raw.TensorArrayGatherV3(**create_array(x), indices=i, dtype=x.dtype),
    )
    yield (
        "fa3",
        lambda x: raw.TensorArrayConcatV3(
            **create_array(x), dtype=x.dtype, element_shape_except0=[]
        )[0],
    )


def list_detection_cases():
    def suppress(boxes, scores):
        operands = {"boxes": boxes, "scores": scores, "max_output_size": 3, "iou_threshold": 0.3}
        results = call_each("NonMaxSuppression NonMaxSuppressionV2", **operands)
        operands["score_threshold"] = 0.2
        results += call_each("NonMaxSuppressionV3 NonMaxSuppressionV4", **operands)
        return results, raw.NonMaxSuppressionV5(**operands, soft_nms_sigma=0.5)

    yield "fa4 fa", suppress
    yield "fab14 fabc", lambda *operands: tf.image.combined_non_max_suppression(*operands, 2, 5)
    yield "fabcd fe4 ie", lambda *operands: tf.image.crop_and_resize(*operands, (2, 3))


def list_complex_cases():
    def compute_magnitudes(x, y):
        z, w = tf.complex(x, y), tf.cast(y, tf.complex64)
        results = (
            z * w + 1j,
            z / w,
            tf.exp(z),
            tf.transpose(z),
            tf.reduce_sum(z, 0),
            tf.concat([z, w], -1),
        )
        return [tf.abs(result) for result in results]

    yield "fab fab", compute_magnitudes


FAMILIES = {
    "arithmetic": list_arithmetic_cases,
    "layers": list_layer_cases,
    "shapes": list_shape_cases,
    "detection": list_detection_cases,
    "indices": list_index_cases,
    "arrays": list_array_cases,
    "complex": list_complex_cases,
    **tensorflow_empty_rows.FAMILIES,
}


def get_shape(axes, sizes):
    return [int(axis) if axis.isdigit() else sizes[axis] for axis in axes]


def build_graph(descriptions, function, sizes):
    """Returns the graph and its output names. A size of None is dynamic."""
    with tf.Graph().as_default() as graph:
        inputs = [
            v1.placeholder(DTYPES[text[0]], get_shape(text[1:], sizes), f"x{i}")
            for i, text in enumerate(descriptions)
        ]
        outputs = [tf.identity(each, "y").op.name for each in tf.nest.flatten(function(*inputs))]
    root_names = outputs + [each.op.name for each in inputs]
    return v1.graph_util.extract_sub_graph(graph.as_graph_def(), root_names), outputs


def create_inputs(descriptions, sizes):
    random, inputs = np.random.default_rng(0), {}
    for i, text in enumerate(descriptions):
        values = random.uniform(0.1, 0.9, get_shape(text[1:], sizes))
        inputs[f"x{i}"] = {"f": values, "i": values * SIZE, "b": values > 0.5}[text[0]].astype(
            DTYPES[text[0]]
        )
    return inputs


def try_kernels(graph, inputs, outputs):
    """Returns TensorFlow's outputs, or None if it rejects `inputs`."""
    try:
        return run_kernels(graph, inputs, outputs)
    except tf.errors.OpError:
        return None


def compare_runs(graph, outputs, input_sequence, compares_empty):
    """Runs a new executable on each dictionary of inputs. Returns how many were compared."""
    kiln_graph = apply_replacements(graph, outputs)
    executable, compared_count = None, 0
    for inputs in input_sequence:
        is_compared = compares_empty or all(each.size for each in inputs.values())
        expected = try_kernels(graph, inputs, outputs) if is_compared else None
        if expected is None:
            with suppress(kiln.KilnError):
                executable = executable or load_graph(kiln_graph).compile()
                executable.run(inputs)
            continue
        executable = executable or load_graph(kiln_graph).compile()
        assert_outputs_match(executable.run(inputs), expected, absolute_tolerance=1e-5)
        compared_count += 1
    return compared_count


def check_axis(descriptions, function, axes, empty_axis, is_dynamic):
    sizes = dict.fromkeys(axes, SIZE) | {empty_axis: 0}
    empty = create_inputs(descriptions, sizes)
    if is_dynamic:
        non_empty = create_inputs(descriptions, dict.fromkeys(axes, SIZE))
        graph = build_graph(descriptions, function, dict.fromkeys(axes))
        return compare_runs(*graph, [empty, non_empty, empty], empty_axis.islower())
    try:
        graph = build_graph(descriptions, function, sizes)
    except ValueError:  # TensorFlow's shape inference rejects it.
        return 0
    return compare_runs(*graph, [empty], empty_axis.islower())


def check_family(list_cases):
    failures, compared_count = [], 0
    for index, (text, function) in enumerate(list_cases()):
        descriptions = text.split()
        axes = sorted({axis for each in descriptions for axis in each[1:] if axis.isalpha()})
        for axis, is_dynamic in product(axes, (False, True)):
            try:
                compared_count += check_axis(descriptions, function, axes, axis, is_dynamic)
            except (AssertionError, kiln.KilnError) as error:
                kind = "dynamic" if is_dynamic else "static"
                detail = " ".join(str(error).split())[:300]
                failures.append(f"case {index} ({text}), {kind} {axis} = 0: {detail}")
    assert not failures, "\n".join(failures)
    return f"{compared_count} runs"


def check_lookup_table():
    module = tf.Module()
    initializer = tf.lookup.KeyValueTensorInitializer(np.int64([3, 1]), np.float32([0.5, 1.5]))
    module.table = tf.lookup.StaticHashTable(initializer, 9)
    look_up = tf.function(lambda x: {"y": module.table.lookup(x)}, autograph=False)
    shapes = [(0, SIZE), (SIZE, SIZE), (SIZE, 0)]
    runs = {(None, None): shapes, (0, SIZE): shapes[:1], (SIZE, 0): shapes[2:]}
    for declared_shape, input_shapes in runs.items():
        signature = look_up.get_concrete_function(tf.TensorSpec(declared_shape, tf.int64, "x"))
        with tempfile.TemporaryDirectory() as directory:
            tf.saved_model.save(module, directory, signature)
            executable = kiln.load(directory).compile()
        for shape in input_shapes:
            keys = np.arange(np.prod(shape)).reshape(shape)
            expected = {"y": module.table.lookup(tf.constant(keys)).numpy()}
            assert_outputs_match(executable.run({"x": keys}), expected)
    return f"{sum(map(len, runs.values()))} runs"


def check_coverage():
    manual = (Path(__file__).parents[3] / "docs" / "ops.md").read_text()
    table = manual.split("## The TensorFlow ops that convert")[1]
    missing = set(re.findall(r"`(\w+)`", table)) - OPS_WITHOUT_ROWS
    for list_cases in FAMILIES.values():
        for text, function in list_cases():
            graph = apply_replacements(*build_graph(text.split(), function, dict.fromkeys(text)))
            missing -= {node.op for node in graph.node}
            missing -= {node.op for each in graph.library.function for node in each.node_def}
    assert not missing, f"no case has {sorted(missing)}"
    return "every op has a case"


def check_in_subprocess(family):
    """Turns off oneDNN, whose convolutions return the input's shape if the input is empty."""
    environment = {**os.environ, "TF_ENABLE_ONEDNN_OPTS": "0"}
    command = [sys.executable, "-m", __name__, family]
    process = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=1200)
    assert process.returncode == 0, f"exit status {process.returncode}\n{process.stderr}"
    return process.stdout.strip()


def list_checks():
    yield "TensorFlow empty axes: coverage", check_coverage
    yield "TensorFlow empty axes: lookup table", check_lookup_table
    for family in FAMILIES:
        yield f"TensorFlow empty axes: {family}", partial(check_in_subprocess, family)


if __name__ == "__main__":
    print(check_family(FAMILIES[sys.argv[1]]))

"""Published and generated networks, against Paddle's own predictor."""

import tempfile
from functools import partial

import numpy as np
import paddle
from paddle import inference, nn
from paddle.base.layer_helper import LayerHelper
from paddle.nn import functional
from paddle.static.nn.control_flow import ConditionalBlock, copy_var_to_parent_block, select_input
from skimage import data, transform

from bench import ModelNotFoundError, compute_relative_error
from tests.conformance.command import check_errors, run_single_input
from tests.conformance.legacy.case import append_op, append_unary, create_weights, save_graph

# The batch, height and width of each input.
PUBLISHED_SIZES = {
    "legacy_ppocr_mobile_v2_cls": ((1, 48, 192), (3, 48, 100), (2, 32, 57)),
    "ch_PP-OCRv4_det_infer": ((1, 192, 384), (2, 96, 160), (1, 320, 224)),
    "ch_PP-OCRv4_rec_infer": ((1, 48, 320), (3, 48, 171), (2, 48, 640)),
}


def run_paddle(directory, x):
    config = inference.Config(f"{directory}/inference.pdmodel", f"{directory}/inference.pdiparams")
    config.disable_glog_info()
    config.switch_ir_optim(False)
    config.disable_mkldnn()
    predictor = inference.create_predictor(config)
    predictor.get_input_handle(predictor.get_input_names()[0]).copy_from_cpu(x)
    predictor.run()
    return predictor.get_output_handle(predictor.get_output_names()[0]).copy_to_cpu()


def check_model(directory, inputs):
    errors = [
        compute_relative_error(run_single_input(directory, x)[0], run_paddle(directory, x))
        for x in inputs
    ]
    return check_errors(errors)


def make_text_images(batch, height, width):
    """Returns crops of scikit-image's scanned page, since a detector's output is flat on noise."""
    row_count = 24 if height <= 48 else 150
    crops = [data.page()[10 + 17 * i :][:row_count] for i in range(batch)]
    grey = np.stack([transform.resize(crop, (height, width)) for crop in crops])
    return np.repeat(2 * grey[:, None] - 1, 3, axis=1).astype(np.float32)


def check_published_model(name, published_directory):
    if not published_directory or not (published_directory / name).is_dir():
        raise ModelNotFoundError(f"--models ({published_directory}) does not contain {name}")
    return check_model(
        published_directory / name, [make_text_images(*size) for size in PUBLISHED_SIZES[name]]
    )


def classifier(x):
    """Uses the ops that Paddle 1 saved for a classifier."""
    x = functional.conv2d(x, create_weights(4, 3, 3, 3), stride=2, padding=1)
    x = append_op("elementwise_add", {"X": x, "Y": create_weights(4)}, axis=1)
    x = functional.batch_norm(
        x, create_weights(4), create_weights(4) + 1, create_weights(4), create_weights(4)
    )
    x = functional.hardswish(x)
    gate = functional.hardsigmoid(x.mean([2, 3]))
    x = append_op("elementwise_mul", {"X": x, "Y": gate}, axis=0)
    x = functional.dropout(x, 0.25, training=False, mode="downscale_in_infer")
    x = append_op("mul", {"X": functional.adaptive_avg_pool2d(x, 2), "Y": create_weights(16, 5)})
    return functional.softmax(
        append_op("matmul", {"X": x, "Y": create_weights(6, 5)}, transpose_Y=True, alpha=4.0)
    )


def detector(x):
    pooled = functional.max_pool2d(x, 2)
    first = append_op(
        "nearest_interp", {"X": pooled}, scale=2.0, align_corners=False, interp_method="nearest"
    )
    x = paddle.concat(
        [x + first, functional.interpolate(functional.relu6(pooled), scale_factor=2)], 1
    )
    return append_unary(
        "sigmoid", functional.conv2d_transpose(x, create_weights(6, 2, 2, 2), stride=2)
    )


def bilinear(x):
    first = append_op("bilinear_interp", {"X": x}, out_h=7, out_w=9, interp_method="bilinear")
    second = functional.interpolate(x, paddle.shape(first)[2:], mode="bilinear", align_mode=1)
    return first * second * create_weights(9) + functional.interpolate(x, [7, 9], mode="bilinear")


def to_sequence(x):
    return x.mean(2).transpose([0, 2, 1])


def crnn(x):
    return nn.LSTM(3, 4, num_layers=2, direction="bidirect")(to_sequence(x))[0]


def gru_state(x):
    return nn.GRU(3, 4)(to_sequence(x))[1]


def svtr(x):
    x = functional.swish(x.flatten(2).transpose([0, 2, 1]) @ create_weights(3, 8))
    packed = nn.LayerNorm(8)(x) @ create_weights(8, 24)
    q, k, v = packed.reshape([0, paddle.shape(x)[1], 3, 2, 4]).transpose([2, 0, 3, 1, 4]).unstack()
    attention = functional.softmax(append_op("matmul_v2", {"X": q * 0.5, "Y": k}, trans_y=True)) @ v
    return append_unary("gelu", attention.transpose([0, 2, 1, 3]).reshape([0, -1, 8]))


def create_batch_zeros(x, width):
    attributes = {"shape": [-1, width], "value": 0.0}
    return append_op("fill_constant_batch_size_like", {"Input": x}, **attributes)


def build_legacy_cond(condition, build_then, build_else):
    """Builds the ops that `paddle.static.nn.cond` created in older releases."""
    branch_results = []
    for predicate, build_branch in (
        (append_unary("logical_not", condition, result_dtype="bool"), build_else),
        (condition, build_then),
    ):
        with ConditionalBlock([predicate], is_scalar_condition=True).block():
            branch_results.append(copy_var_to_parent_block(build_branch(), LayerHelper("branch")))
    return select_input(branch_results, condition.astype("int32"))


def decoder(x):
    """A loop that feeds its argmax back and appends to an array, followed by a branch."""
    sequence, projection = to_sequence(x), create_weights(3, 3)

    def run_iteration(i, state, states):
        token = functional.one_hot(append_unary("arg_max", state, result_dtype="int64", axis=1), 3)
        state = append_unary("tanh", (sequence[:, i.reshape([])] + token) @ projection + state)
        return i + 1, state, paddle.tensor.array_write(state, i, states)

    sequence_length = paddle.shape(sequence)[1].astype("int64")
    initial_values = [
        paddle.zeros([1], "int64"),
        create_batch_zeros(x, 3),
        paddle.tensor.create_array("float32"),
    ]
    *_, states = paddle.static.nn.while_loop(
        lambda i, *_: i < sequence_length, run_iteration, initial_values
    )
    y, _ = paddle.tensor.manipulation.tensor_array_to_tensor(states, 1, use_stack=True)
    return build_legacy_cond(paddle.shape(x)[0] > 1, lambda: y * 2, lambda: y[:, 1:] - 1)


def table(x):
    """A loop that fills a tensor in place."""
    sequence, projection = to_sequence(x), create_weights(3, 4)

    def run_iteration(i, state, filled):
        state = append_unary("tanh", sequence[:, i] @ projection + state)
        return i + 1, state, paddle.static.setitem(filled, (slice(None), i), state)

    initial_values = [
        paddle.zeros([], "int32"),
        create_batch_zeros(x, 4),
        paddle.zeros([paddle.shape(x)[0], 5, 4]),
    ]
    return paddle.static.nn.while_loop(lambda i, *_: i < 5, run_iteration, initial_values)[2]


def movement(x):
    first, rest = paddle.split(x + create_weights(1), [1, -1], axis=1)
    x = paddle.stack(
        [first.tile([1, 2, 1, 1]), append_unary("roll", rest.flip(2), shifts=[1], axis=[3])], 1
    )[..., 1::2]
    x = paddle.gather(x, paddle.arange(1, 4), axis=3) + paddle.assign(np.float32([[1], [2], [3]]))
    x = functional.pad(x[:, 0], [1, 0, 0, 2], value=0.5).unsqueeze(1).expand([-1, 2, -1, -1, -1])
    x = append_op("where", {"Condition": x > 1, "X": x, "Y": paddle.full_like(x, 3)})
    return append_unary("cumsum", append_unary("reduce_sum", x, dim=[1]), axis=1)


def activations(x):
    results = [
        functional.leaky_relu(x, 0.3),
        functional.prelu(x, create_weights(3)),
        functional.mish(x),
        functional.elu(x, 0.7),
        append_unary("gelu", x, approximate=True),
        append_unary("softplus", x, beta=2.0),
        functional.log_softmax(x, 1),
        x / append_unary("p_norm", x, porder=2.0, axis=1, keepdim=True),
        x.clip(-0.3, 0.6) ** 3,
        nn.GroupNorm(1, 3)(x),
        nn.InstanceNorm2D(3)(x),
    ]
    return paddle.add_n(results).topk(2)[0]


def rearranged(x):
    x = append_unary(
        "shuffle_channel",
        paddle.concat([x, append_unary("brelu", x, t_min=-0.5, t_max=0.5)], 1),
        group=2,
    )
    first, _, last = paddle.split(
        append_unary("pad", x, paddings=[0, 0, 0, 0, 1, 0, 0, 2], pad_value=0.5), 3, 1
    )
    largest = append_unary("reduce_max", last, dim=[1], keep_dim=True)
    x = first + append_op(
        "expand_as_v2", {"X": largest, "Y": first}, target_shape=first.shape
    ) * append_unary("mean", x + create_weights(1))
    x = paddle.static.setitem(x, (slice(None), 0, slice(1, 3)), 1.5)
    return append_unary(
        "flatten2", append_unary("expand", x, expand_times=[1, 1, 2, 1]), unused=["XShape"], axis=2
    )


FIXTURE_MODELS = (classifier, crnn, decoder)
GENERATED_MODELS = (
    *FIXTURE_MODELS,
    detector,
    bilinear,
    gru_state,
    svtr,
    table,
    movement,
    activations,
    rearranged,
)

# These differ from the sizes that the model is run at.
DECLARED_SIZES = {classifier: (16, 16)}


def export_model(function, directory):
    image_size = DECLARED_SIZES.get(function, (None, None))
    save_graph(directory, [("x", [None, 3, *image_size], "float32")], function)


def make_random_array(*shape):
    return np.random.default_rng(0).standard_normal(shape).astype(np.float32)


def check_generated_model(function):
    with tempfile.TemporaryDirectory() as directory:
        export_model(function, directory)
        return check_model(
            directory, [make_random_array(2, 3, 8, 6), make_random_array(1, 3, 4, 10)]
        )


def list_checks(published_directory):
    for name in PUBLISHED_SIZES:
        yield f"legacy {name}", partial(check_published_model, name, published_directory)
    for function in GENERATED_MODELS:
        yield f"legacy generated {function.__name__}", partial(check_generated_model, function)

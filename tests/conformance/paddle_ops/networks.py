"""Convolution, pooling, normalisation, resampling, and whole layers."""

import itertools

import paddle
from paddle import nn
from paddle.nn import functional

from tests.conformance.cases import literal_input, normal_input, uniform_input
from tests.conformance.paddle_ops.case import case


@case(normal_input(-2, 4, -5, -6), normal_input(4, 2, 3, 4))
def transposed_convolutions(x, w):
    convolve = functional.conv2d_transpose
    for padding in (1, [1, 0, 0, 2], "SAME", "VALID"):
        yield convolve(x, w, stride=(2, 3), padding=padding)
    yield convolve(x, w, stride=2, padding=1, output_padding=(1, 0), dilation=(1, 2), groups=2)
    yield convolve(x, w, stride=(2, 3), padding=1, output_size=(10, 19))
    yield convolve(x, w[:, :1], stride=2, groups=4)
    yield convolve(x.transpose([0, 2, 3, 1]), w, stride=2, padding="SAME", data_format="NHWC")
    yield functional.conv1d_transpose(x[:, :, 0], w[:, :, 0], stride=2, padding=1)


@case(normal_input(-2, 2, -4, 5, -6), normal_input(4, 2, 2, 3, 2), is_fixture=True)
def volumes_and_lines(x, w):
    yield functional.conv3d(x, w, stride=(1, 2, 2), padding=[1, 0, 0, 2, 1, 1], dilation=(2, 1, 1))
    yield functional.conv3d(x, w[:, :1], stride=2, padding="SAME", groups=2)
    yield functional.conv1d(x[:, :, 0, 0], w[:, :, 0, 0], stride=2, padding=1)
    yield functional.max_pool3d(x, 3, 2, 1, ceil_mode=True)
    yield functional.max_pool3d(x, 2, 2, return_mask=True)[0]
    yield functional.avg_pool3d(x, 3, 2, 1, ceil_mode=True, exclusive=False)
    yield functional.adaptive_avg_pool3d(x, (3, 2, 4))
    yield functional.avg_pool1d(x[:, :, 0, 0], 3, 2, 1)


@case(normal_input(-2, 3, -5, -8))
def pooling(x):
    windows = ((3, 2, 0), (3, 2, 1), (2, 2, 1), (2, 4, 0), (4, 3, [0, 2, 2, 1]), (4, 3, "SAME"))
    for window, ceil in itertools.product(windows, (False, True)):
        # A window that is all padding gives the lowest float, which would hide any error.
        yield functional.max_pool2d(x, *window, ceil_mode=ceil).clip(-9)
        for exclusive in (False, True):
            yield functional.avg_pool2d(x, *window, ceil, exclusive)
    yield functional.avg_pool2d(x, 2, 2, 1, True, False, data_format="NHWC")
    yield functional.max_pool2d(x, 3, 2, 1, return_mask=True, ceil_mode=True)[0]
    yield from (functional.adaptive_max_pool2d(x, (2, 3)), functional.adaptive_avg_pool2d(x, 7))


@case(normal_input(-2, 6, -3, 4), normal_input(6), normal_input(3, 4))
def normalisation(x, vector, plane):
    yield functional.layer_norm(x.reshape([-1, 6, 3, 4]), [3, 4], plane.flatten(), plane.flatten())
    yield functional.layer_norm(x, 4, epsilon=1e-3)
    yield functional.group_norm(x, 3, 0.01, vector, vector * 2)
    yield functional.group_norm(x, 2, data_format="NHWC")
    yield functional.instance_norm(x, weight=vector, bias=-vector)
    yield functional.instance_norm(x[:, :, 0], data_format="NCL")
    for y in (x[:, :, 0, 0], x[:, :, 0], x[:, :, None]):
        yield functional.batch_norm(y, vector, vector.exp(), vector, -vector)
    yield functional.dropout(x, 0.3, training=False, mode="downscale_in_infer")


def list_resize_outputs(x, mode):
    option_sets = [{}, {"align_corners": True}] if mode != "nearest" else [{}]
    option_sets += [{"align_mode": 1}] if mode == "bilinear" else []
    for options in option_sets:
        for size in ((9, 4), (1, 7)):
            yield functional.interpolate(x, size, mode=mode, **options)
        for scale in (2, (0.5, 1.5), (1.7, 0.45), 1.05):
            yield functional.interpolate(x, scale_factor=scale, mode=mode, **options)


@case(normal_input(-2, 3, -5, -7))
def resizing(x):
    for mode in ("nearest", "bilinear", "bicubic"):
        yield from list_resize_outputs(x, mode)


@case(
    normal_input(-1, 2, -5, -100),
    literal_input([8, 3], "int32"),
    literal_input([1.7, 0.29], "float32"),
)
def resizing_by_tensors(x, size, scale):
    for mode in ("nearest", "bilinear", "bicubic"):
        yield functional.interpolate(x, size, mode=mode)
        yield functional.interpolate(x, [size[1], 6], mode=mode)
        yield functional.interpolate(x, scale_factor=scale, mode=mode)
    yield functional.interpolate(x, scale_factor=(1.7, 0.29))
    yield functional.interpolate(x, scale_factor=scale[0], mode="bilinear")
    yield functional.interpolate(x, (3, 9), mode="bilinear", data_format="NHWC")
    yield functional.interpolate(x[0], [13], mode="linear", data_format="NCW")
    for mode in ("nearest", "trilinear"):
        yield functional.interpolate(x[None], (3, 4, 9), mode=mode, data_format="NCDHW")
    yield paddle._C_ops.nearest_interp(
        x, None, None, None, "NCHW", -1, 9, 7, [], "nearest", True, 0
    )


@case(normal_input(-2, 3, -4, -5), uniform_input(-2, -3, 6, 3, low=-2.5, high=2.5))
def grid_sampling(x, grid):
    paddings = ("zeros", "border", "reflection")
    for options in itertools.product(("bilinear", "nearest"), paddings, (False, True)):
        yield functional.grid_sample(x, grid[..., :2], *options)
    yield functional.grid_sample(x, (grid[..., :2] * 2).round() / 4, "nearest")
    for options in (("bilinear", "zeros", False), ("nearest", "reflection", True)):
        yield functional.grid_sample(x[:, None], grid[:, None] / 2, *options)


@case(
    normal_input(1, 4, -3, -4),
    uniform_input(1, 2, 2, 2, low=-1.2, high=1.2),
    normal_input(4, 1, 2, 2),
    is_fixture=True,
)
def image_layers(x, grid, w):
    yield functional.conv2d_transpose(x, w, stride=2, padding="SAME")
    yield functional.avg_pool2d(x, 2, 2, 1, ceil_mode=True, exclusive=False)
    yield functional.adaptive_max_pool2d(functional.prelu(x, w[:, 0, 0, 0]), 2)
    yield functional.instance_norm(functional.pixel_shuffle(functional.group_norm(x, 2), 2))
    yield functional.interpolate(x, scale_factor=(1.7, 0.5), mode="bilinear")
    yield functional.interpolate(functional.channel_shuffle(x, 2), (2, 5), mode="bicubic")
    yield functional.interpolate(x, scale_factor=(2, 1))
    yield functional.grid_sample(x, grid)


def build_transformers():
    pre_norm_options = {"activation": "gelu", "normalize_before": True}
    return [
        nn.Transformer(8, 2, 1, 1, 12),
        nn.TransformerEncoderLayer(8, 4, 12, **pre_norm_options),
    ]


@case(normal_input(-2, -5, 8), normal_input(-2, -3, 8), layers=build_transformers)
def transformer(source, target, model, encoder):
    mask = model.generate_square_subsequent_mask(paddle.shape(target)[1])
    yield model(source, target, tgt_mask=mask)
    yield encoder(source, (source[:, None, None, :, 0] > -1))


def build_recurrent_layers():
    return [
        nn.LSTM(4, 5, 2, "bidirect", dropout=0.5),
        nn.GRU(4, 5, 2, "bidirect"),
        nn.SimpleRNN(4, 3),
        nn.SimpleRNN(4, 3, direction="bidirect", activation="relu"),
    ]


@case(
    normal_input(-3, -6, 4), literal_input([6, 1, 4], dynamic=True), layers=build_recurrent_layers
)
def recurrent(x, lengths, *layers):
    for layer, sequence_lengths in itertools.product(layers, (None, lengths)):
        yield from paddle.utils.flatten(layer(x, sequence_length=sequence_lengths))


@case(
    normal_input(-4, -2, 3),
    normal_input(1, -2, 2),
    literal_input([3, 4], "int32", dynamic=True),
    layers=lambda: [nn.LSTM(3, 2, time_major=True), nn.GRU(3, 2, 1, "bidirect", time_major=True)],
    is_fixture=True,
)
def recurrent_with_states(x, state, lengths, lstm, gru):
    yield from paddle.utils.flatten((lstm(x, (state, -state)), gru(x, None, lengths)))


@case(normal_input(1, 1, -4, -5, -6), is_fixture=True)
def resizing_to_one_cell(x):
    options_3d = {"mode": "trilinear", "data_format": "NCDHW"}
    options_1d = {"mode": "linear", "data_format": "NCW"}
    yield functional.interpolate(x, (1, 3, 1), **options_3d)
    yield functional.interpolate(x, scale_factor=(1.1, 0.3, 0.7), **options_3d)
    yield functional.interpolate(x[0, 0], [1], **options_1d)
    yield functional.interpolate(x[0, 0], scale_factor=0.2, **options_1d)
    yield functional.interpolate(x[0], (1, 3), mode="bilinear")


@case(normal_input(1, 1, -2, 2), is_fixture=True)
def nearest_rounding(x):
    """Paddle's source index is a product in f32, in which 41 * (1 / 41) is less than 1."""
    yield functional.interpolate(x, scale_factor=(41, 1))
    yield functional.interpolate(x, (1, 94))
    yield functional.interpolate(x.astype("float64"), (82, 1))
    yield paddle._C_ops.nearest_interp(
        x, None, None, None, "NCHW", -1, 1, 83, [], "nearest", True, 0
    )

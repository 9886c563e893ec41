"""A row for each layer of paddle.nn, and more where its settings select other ops."""

import numpy as np
import paddle
from paddle import nn

from tests.conformance.cases import Input, integer_input, literal_input, normal_input, uniform_input
from tests.conformance.paddle_api.rows import (
    ONLY_JSON,
    ONLY_PADDLE_2,
    PADDLE_3_FORMATS,
    Row,
    layer_row,
)

# These compute nothing themselves.
CONTAINERS = {
    "Layer", "LayerDict", "LayerList", "ParameterDict", "ParameterList", "RNNCellBase"
}  # fmt: skip

MATRIX = normal_input(-4, 6)
LINE, IMAGE = normal_input(-2, 4, -9), normal_input(-2, 4, -7, -9)
VOLUME = normal_input(-2, 4, -5, -6, -7)
BY_RANK = {1: LINE, 2: IMAGE, 3: VOLUME}
# Only the batch is dynamic in these, since some layers read the other sizes while exporting.
FIXED_BY_RANK = {
    1: normal_input(-2, 4, 9),
    2: normal_input(-2, 4, 7, 9),
    3: normal_input(-2, 4, 5, 6, 7),
}
TIES = Input((-2, 3, -7, -9), "float32", lambda random, shape: random.integers(0, 3, shape))
SEQUENCE, MEMORY = normal_input(-2, -5, 8), normal_input(-2, -3, 8)
PROBABILITIES = uniform_input(-4, 6, low=0.01, high=0.99)
LABELS = literal_input([1, 5, 0, 2], dynamic=True)
CLASS_WEIGHTS = np.float32([0.5, 1, 2, 0.25, 3, 1.5])


def make_sign_input(*sizes):
    return Input(sizes, "float32", lambda random, shape: random.choice([-1, 1], shape))


def paddle_3_row(name, *arguments, **options):
    return layer_row(name, *arguments, formats=PADDLE_3_FORMATS, **options)


class Composite(nn.Layer):
    def __init__(self, function, *layers):
        super().__init__()
        self.function = function
        self.layers = nn.LayerList(layers)

    def forward(self, *inputs):
        return self.function(*self.layers, *inputs)


def list_activations():
    names = (
        "CELU ELU GELU GLU Hardshrink Hardsigmoid Hardswish Hardtanh Identity LeakyReLU LogSigmoid "
        "LogSoftmax Mish PReLU ReLU ReLU6 SELU Sigmoid Silu Softmax Softmax2D Softplus "
        "Softshrink Softsign Swish Tanh Tanhshrink ThresholdedReLU Dropout Dropout2D AlphaDropout"
    )
    yield from (
        layer_row(name, uniform_input(-2, 4, 3, 6, low=-7, high=7)) for name in names.split()
    )
    yield layer_row("CELU", 0.4, MATRIX)
    yield layer_row("Softshrink", 0.2, MATRIX)
    yield layer_row("Hardshrink", 0.9, MATRIX)
    yield layer_row("ThresholdedReLU", 0.3, MATRIX)
    yield layer_row("SELU", 1.5, 0.7, MATRIX)
    yield Row(
        "RReLU", lambda: nn.RReLU(0.2, 0.7), (MATRIX,), create_reference=lambda: nn.LeakyReLU(0.45)
    )
    yield layer_row("PReLU", 4, IMAGE)
    yield layer_row("Maxout", 2, IMAGE)
    yield layer_row("Dropout3D", VOLUME)
    yield layer_row("Dropout", 0.3, MATRIX, axis=1, mode="downscale_in_infer")
    yield paddle_3_row("FeatureAlphaDropout", IMAGE)


def list_normalizations():
    for rank, x in BY_RANK.items():
        yield layer_row(f"BatchNorm{rank}D", 4, x)
        yield layer_row(f"InstanceNorm{rank}D", 4, x)
        yield layer_row("GroupNorm", 2, 4, x)
        yield layer_row("LocalResponseNorm", 3, FIXED_BY_RANK[rank], alpha=0.5)
    yield layer_row(
        "BatchNorm2D",
        9,
        FIXED_BY_RANK[2],
        use_global_stats=False,
        formats=ONLY_JSON,
        data_format="NHWC",
    )
    for x in (LINE, normal_input(-1, 4)):
        yield layer_row("BatchNorm1D", 4, x, use_global_stats=False, formats=ONLY_JSON)
    yield layer_row("BatchNorm", 4, IMAGE, act="relu")
    yield layer_row("SyncBatchNorm", 4, IMAGE, formats=set())  # Only a GPU build exports it.
    yield layer_row("LayerNorm", [7, 9], FIXED_BY_RANK[2])
    for axis, iteration_count in ((0, 1), (1, 3)):
        shape = [2, 4, 3, 3]
        yield layer_row("SpectralNorm", shape, axis, iteration_count, normal_input(*shape))


def list_convolutions():
    for rank, x in BY_RANK.items():
        yield layer_row(f"Conv{rank}D", 4, 6, 3, 2, 1, x, groups=2)
        yield layer_row(f"Conv{rank}D", 4, 4, 3, x, padding=1, padding_mode="reflect")
        yield layer_row(f"Conv{rank}DTranspose", 4, 6, 3, 2, 1, x, output_padding=1)
        yield layer_row(f"Conv{rank}DTranspose", 4, 4, 2, x, groups=4, dilation=2)
    yield layer_row(
        "Conv3DTranspose", 7, 2, 2, 2, normal_input(-2, 3, 2, -4, 7), data_format="NDHWC"
    )
    yield Row(
        "Conv3DTranspose",
        lambda: Composite(lambda layer, x: layer(x, [12, 13, 16]), nn.Conv3DTranspose(4, 2, 3, 2)),
        (FIXED_BY_RANK[3],),
    )
    yield layer_row("Linear", 6, 3, MATRIX)
    yield layer_row("Bilinear", 6, 5, 3, MATRIX, normal_input(-4, 5))
    yield layer_row("Embedding", 6, 3, LABELS, padding_idx=5)


def list_pools():
    for rank, x in BY_RANK.items():
        yield layer_row(f"AvgPool{rank}D", 3, 2, 1, x)
        yield layer_row(f"MaxPool{rank}D", 3, 2, 1, x)
        yield layer_row(f"AdaptiveAvgPool{rank}D", 3, x)
        yield layer_row(f"AdaptiveMaxPool{rank}D", 3, x)
    for rank in (1, 2):
        yield paddle_3_row(f"LPPool{rank}D", 2, 3, 2, 1, BY_RANK[rank])
    positive = uniform_input(-2, -7, -9, 3, low=0.1, high=2)
    yield paddle_3_row("LPPool2D", 1.5, 2, positive, ceil_mode=True, data_format="NHWC")
    yield paddle_3_row("LPPool2D", 1, (2, 3), IMAGE)
    yield paddle_3_row("LPPool2D", float("inf"), 2, IMAGE)


def list_pools_with_indices():
    for rank, x in BY_RANK.items():
        yield layer_row(f"MaxPool{rank}D", 3, 2, 1, x, return_mask=True)
        yield layer_row(f"AdaptiveMaxPool{rank}D", 4, x, return_mask=True)
        yield Row(
            f"MaxUnPool{rank}D",
            lambda rank=rank: Composite(
                lambda pool, unpool, image: unpool(*pool(image)),
                getattr(nn, f"MaxPool{rank}D")(3, 2, return_mask=True),
                getattr(nn, f"MaxUnPool{rank}D")(3, 2),
            ),
            (normal_input(-2, 3, *(5, 7, 9)[:rank]),),
        )
    yield layer_row("MaxPool2D", (2, 3), (1, 2), 1, TIES, return_mask=True)
    yield layer_row("MaxPool2D", 2, 2, 1, TIES, return_mask=True, ceil_mode=True)
    yield layer_row("MaxPool2D", 4, 5, 2, TIES, return_mask=True, ceil_mode=True)
    yield layer_row("AdaptiveMaxPool2D", (1, 11), TIES, return_mask=True)
    for rank, kernel_size, offset in ((2, None, 0.3), (2, 2, 0.9), (3, None, 0.8), (3, 2, 0.1)):
        name = f"FractionalMaxPool{rank}D"
        yield paddle_3_row(name, 3, kernel_size, offset, BY_RANK[rank], return_mask=True)


def list_rearrangements():
    for rank, x in BY_RANK.items():
        padding = [1, 2, 0, 3, 2, 1][: 2 * rank]
        for mode in ("constant", "reflect", "replicate", "circular"):
            yield layer_row(f"Pad{rank}D", padding, mode, 1.5, x)
        yield paddle_3_row(f"ConstantPad{rank}D", padding, 2.5, x)
        for kind in ("Circular", "Reflection", "Replication"):
            yield paddle_3_row(f"{kind}Pad{rank}D", padding, x)
        yield (layer_row if rank == 2 else paddle_3_row)(f"ZeroPad{rank}D", padding, x)
    for mode, rank in (
        ("linear", 1),
        ("nearest", 2),
        ("bicubic", 2),
        ("area", 2),
        ("trilinear", 3),
    ):
        layout = {1: "NCW", 2: "NCHW", 3: "NCDHW"}[rank]
        yield layer_row("Upsample", [11, 4, 8][:rank], BY_RANK[rank], mode=mode, data_format=layout)
    yield layer_row("UpsamplingNearest2D", IMAGE, scale_factor=2)
    yield layer_row("UpsamplingBilinear2D", [5, 12], IMAGE)
    yield layer_row("PixelShuffle", 2, IMAGE)
    yield layer_row("PixelUnshuffle", 2, normal_input(-2, 3, 4, 6))
    yield layer_row("ChannelShuffle", 2, IMAGE)
    yield layer_row("Flatten", VOLUME)
    yield layer_row("Unflatten", 1, [2, 3], MATRIX)
    yield layer_row("Unfold", 3, IMAGE)
    yield layer_row(
        "Unfold", [2, 3], IMAGE, dilations=[2, 1], paddings=[1, 2, 0, 3], strides=[1, 2]
    )
    yield layer_row("Fold", [4, 5], 2, normal_input(2, 12, 12))
    yield layer_row(
        "Fold",
        [5, 6],
        [2, 3],
        normal_input(2, 12, 15),
        dilations=[2, 1],
        paddings=1,
        strides=[1, 2],
    )


def create_beam_search():
    def decode(embedding, cell, head, state):
        decoder = nn.BeamSearchDecoder(cell, 0, 1, 3, embedding, head)
        return nn.dynamic_decode(decoder, state, max_step_num=4)[0]

    return Composite(decode, nn.Embedding(7, 5), nn.GRUCell(5, 6), nn.Linear(6, 7))


def list_recurrent_layers():
    for name in ("SimpleRNN", "GRU", "LSTM"):
        yield layer_row(name, 8, 4, 2, SEQUENCE, direction="bidirect")
        yield layer_row(f"{name}Cell", 6, 4, MATRIX)
    yield layer_row("LSTM", 8, 6, SEQUENCE, proj_size=3, formats=ONLY_JSON)
    yield Row("RNN", lambda: nn.RNN(nn.GRUCell(8, 4), is_reverse=True), (SEQUENCE,))
    lengths = literal_input([5, 2], dynamic=True)
    yield Row(
        "BiRNN",
        lambda: Composite(
            lambda layer, x, lengths: layer(x, None, lengths),
            nn.BiRNN(nn.LSTMCell(8, 4), nn.LSTMCell(8, 4)),
        ),
        (SEQUENCE, lengths),
    )
    yield Row("BeamSearchDecoder", create_beam_search, (MATRIX,), ONLY_PADDLE_2)


def list_transformers():
    yield layer_row("MultiHeadAttention", 8, 2, SEQUENCE, MEMORY, MEMORY, need_weights=True)
    yield layer_row("TransformerEncoderLayer", 8, 2, 12, SEQUENCE, normal_input(-2, 1, -5, -5))
    yield layer_row("TransformerDecoderLayer", 8, 2, 12, SEQUENCE, MEMORY, normalize_before=True)
    yield layer_row("Transformer", 8, 2, 1, 1, 12, MEMORY, SEQUENCE)
    for name, inputs in (("Encoder", (SEQUENCE,)), ("Decoder", (SEQUENCE, MEMORY))):

        def create_stack(name=f"Transformer{name}"):
            return getattr(nn, name)(getattr(nn, f"{name}Layer")(8, 2, 12), 2)

        yield Row(f"Transformer{name}", create_stack, inputs)
    yield Row("Sequential", lambda: nn.Sequential(nn.Linear(6, 2), nn.Tanh()), (MATRIX,))


def list_distances():
    signs = make_sign_input(-4, 6)
    yield layer_row("CosineSimilarity", MATRIX, MATRIX)
    yield layer_row("PairwiseDistance", 3, MATRIX, MATRIX)
    for name in ("L1Loss", "MSELoss", "SmoothL1Loss", "PoissonNLLLoss"):
        yield layer_row(name, MATRIX, PROBABILITIES)
    yield layer_row("SmoothL1Loss", "none", 0.4, MATRIX, MATRIX)
    yield layer_row("GaussianNLLLoss", MATRIX, MATRIX, PROBABILITIES)
    yield layer_row("MarginRankingLoss", 0.2, MATRIX, MATRIX, signs)
    yield layer_row("HingeEmbeddingLoss", MATRIX, signs)
    yield layer_row("SoftMarginLoss", MATRIX, signs)
    yield layer_row("CosineEmbeddingLoss", MATRIX, MATRIX, make_sign_input(-4))
    yield layer_row("TripletMarginLoss", MATRIX, MATRIX, MATRIX, swap=True)
    yield layer_row("TripletMarginWithDistanceLoss", MATRIX, MATRIX, MATRIX)


def weighted_row(name, *inputs, keyword="weight", **options):
    def create_layer():
        return getattr(nn, name)(**{keyword: paddle.to_tensor(CLASS_WEIGHTS)}, **options)

    return Row(name, create_layer, inputs)


def list_classification_losses():
    saturated = literal_input([[0, 1, 0.5, 1, 0, 0.25]] * 4, "float32")
    yield layer_row("BCELoss", saturated, PROBABILITIES, reduction="none")
    yield layer_row("BCEWithLogitsLoss", MATRIX, PROBABILITIES)
    yield weighted_row("BCEWithLogitsLoss", MATRIX, PROBABILITIES, keyword="pos_weight")
    for reduction in ("mean", "sum", "none"):
        yield layer_row("KLDivLoss", reduction, MATRIX, saturated)
        yield weighted_row("NLLLoss", MATRIX, LABELS, ignore_index=5, reduction=reduction)
        yield weighted_row("CrossEntropyLoss", MATRIX, LABELS, ignore_index=5, reduction=reduction)
    yield layer_row("KLDivLoss", "batchmean", MATRIX, PROBABILITIES)
    yield paddle_3_row("KLDivLoss", MATRIX, MATRIX, log_target=True)
    yield layer_row("NLLLoss", FIXED_BY_RANK[2], integer_input(-2, 7, 9, high=4))
    yield layer_row("NLLLoss", MATRIX, literal_input([2] * 4), ignore_index=2)
    yield layer_row("CrossEntropyLoss", MATRIX, PROBABILITIES, soft_label=True)
    yield layer_row("CrossEntropyLoss", MATRIX, LABELS, label_smoothing=0.1)
    yield layer_row("CrossEntropyLoss", PROBABILITIES, LABELS, use_softmax=False)
    yield layer_row("CrossEntropyLoss", IMAGE, integer_input(-2, 1, -7, -9, high=4), axis=1)
    yield layer_row("MultiLabelSoftMarginLoss", MATRIX, PROBABILITIES)
    yield layer_row("MultiMarginLoss", MATRIX, LABELS)
    label_lists = literal_input([[3, 0, -1, 1, 2, 2]] * 4)
    yield layer_row("MultiLabelMarginLoss", normal_input(4, 6), label_lists, formats=ONLY_JSON)
    yield layer_row("AdaptiveLogSoftmaxWithLoss", formats=set())  # Paddle cannot export it.
    yield layer_row("HSigmoidLoss", 6, 6, MATRIX, LABELS)
    paths = literal_input([[0, 2, -1], [0, 1, 3], [4, -1, 2], [0, 1, 4]])
    bits = integer_input(4, 3, high=2)
    yield layer_row("HSigmoidLoss", 6, 6, MATRIX, LABELS, paths, bits, is_custom=True)


def list_sequence_losses():
    # The second has a repeat, the third is empty and the fourth does not fit its input.
    labels = literal_input([[1, 2, 3], [2, 2, 1], [3, 1, 1], [1, 1, 1]], "int32", dynamic=True)
    lengths = [7, 5, 3, 4], [3, 2, 0, 3]
    inputs = normal_input(-7, -4, 5), labels, *(literal_input(each) for each in lengths)
    yield layer_row("CTCLoss", 0, "none", *inputs)
    yield layer_row("CTCLoss", 4, "sum", *inputs)
    inputs = (
        normal_input(-4, -7, -4, 5),
        labels,
        *(literal_input(each, "int32") for each in lengths),
    )
    yield layer_row("RNNTLoss", 0, 0.0, "none", *inputs)
    yield layer_row("RNNTLoss", 4, 0.25, "sum", *inputs)


GROUPS = {
    "activation layers": list(list_activations()),
    "normalization layers": list(list_normalizations()),
    "convolution layers": list(list_convolutions()),
    "pooling layers": list(list_pools()),
    "pooling layers with indices": list(list_pools_with_indices()),
    "rearranging layers": list(list_rearrangements()),
    "recurrent layers": list(list_recurrent_layers()),
    "transformer layers": list(list_transformers()),
    "distance layers": list(list_distances()),
    "classification loss layers": list(list_classification_losses()),
    "sequence loss layers": list(list_sequence_losses()),
}

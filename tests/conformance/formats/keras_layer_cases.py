"""Keras's built-in layers with their main settings."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import product

from tests.conformance.cases import Input, integer_input, normal_input, uniform_input
from tests.conformance.formats.tensorflow_case import tf

keras, layers = tf.keras, tf.keras.layers
CASES = []
LAYOUTS = ("channels_last", "channels_first")


@dataclass(frozen=True)
class LayerCase:
    layer_type: str
    settings: dict
    inputs: tuple[Input, ...]
    call: Callable
    """Takes the layer and the symbolic inputs, and returns the outputs."""
    can_freeze: bool
    """False if it has a lookup table, or advances a random seed even in inference."""

    @property
    def name(self):
        settings = ", ".join(
            f"{name}={'...' if callable(value) else value}" for name, value in self.settings.items()
        )
        return f"{self.layer_type}({settings}), {self.call.__name__.replace('_', ' ')}"

    def build_model(self, dynamic):
        """A setting that is callable creates the value, so that no two models share a layer."""
        settings = {
            name: value() if callable(value) else value for name, value in self.settings.items()
        }
        inputs = [
            keras.Input(batch_shape=declared.get_declared_shape(dynamic), dtype=declared.dtype)
            for declared in self.inputs
        ]
        return keras.Model(inputs, self.call(getattr(layers, self.layer_type)(**settings), *inputs))


def call_directly(layer, *inputs):
    return layer(*inputs)


def call_with_list(layer, *inputs):
    return layer(list(inputs))


def call_masked(layer, *inputs):
    return layer(*(layers.Masking()(x) for x in inputs))


def call_with_masked_list(layer, *inputs):
    """The pooling makes the output depend on the merged mask."""
    y = layer([layers.Masking()(x) for x in inputs])
    return [y, layers.GlobalAveragePooling1D()(y)]


def add_case(layer_type, *inputs, call=call_directly, can_freeze=True, **settings):
    CASES.append(LayerCase(layer_type, settings, inputs, call, can_freeze))


def padded_input(*sizes):
    """The last steps of all sequences but the first are zeros, which Masking hides."""

    def sample(random, shape):
        values = random.standard_normal(shape)
        for index in range(1, shape[0]):
            values[index, max(shape[1] - index, 1) :] = 0
        return values

    return Input(sizes, "float32", sample)


def mask_input(*sizes):
    return Input(sizes, "bool", lambda random, shape: random.random(shape) < 0.7)


def spatial_input(rank, layout, dynamic=True):
    sizes = [-size if dynamic else size for size in (9, 8, 7)[:rank]]
    return normal_input(-2, *([*sizes, 4] if layout == "channels_last" else [4, *sizes]))


VECTORS, SEQUENCES, PADDED = normal_input(-3, 6), normal_input(-3, -5, 6), padded_input(-3, -5, 6)
TOKENS = integer_input(-3, -5, high=7, dtype="int32")
IMAGES = uniform_input(-2, -12, -10, 3, low=0, high=255)
FIXED_IMAGES = uniform_input(-2, 12, 10, 3, low=0, high=255)


# ---- Activations and core layers

for name in dir(keras.activations):
    if name[0] != "_" and name not in ("get", "serialize", "deserialize", "threshold"):
        add_case("Activation", SEQUENCES, activation=name)
add_case("Lambda", SEQUENCES, function=lambda: lambda x: keras.activations.threshold(x, 0.5, -1))
add_case("ELU", VECTORS, alpha=0.5)
add_case("ThresholdedReLU", VECTORS, theta=0.5)
add_case("LeakyReLU", VECTORS)
add_case("PReLU", SEQUENCES, shared_axes=[1])
add_case("ReLU", VECTORS, max_value=6)
add_case("ReLU", VECTORS, max_value=1, negative_slope=0.1, threshold=0.3)
add_case("Softmax", SEQUENCES, axis=(1, 2))


def call_with_mask(layer, x, mask):
    return layer(x, mask=mask)


add_case("Softmax", SEQUENCES, mask_input(-3, -5, 6), call=call_with_mask, axis=1)
add_case("Dense", VECTORS, units=4, activation="relu")
add_case("Dense", SEQUENCES, units=4, use_bias=False, lora_rank=2)
add_case("TernaryDense", SEQUENCES, units=4)
add_case("EinsumDense", SEQUENCES, equation="abc,cde->abde", output_shape=(None, 2, 3))
add_case("EinsumDense", SEQUENCES, equation="...x,xy->...y", output_shape=4, bias_axes="y")
add_case("Embedding", TOKENS, input_dim=7, output_dim=4)
add_case("Embedding", TOKENS, input_dim=7, output_dim=4, mask_zero=True, lora_rank=2)


def call_in_both_directions(layer, x):
    return layer(layer(x), reverse=True)


add_case("ReversibleEmbedding", TOKENS, call=call_in_both_directions, input_dim=7, output_dim=4)
add_case("Identity", VECTORS)
add_case("Masking", PADDED)
# With a dynamic length, Keras traces TimeDistributed incorrectly.
add_case("TimeDistributed", normal_input(-3, 5, 6), layer=lambda: layers.Dense(3))
add_case("TimeDistributed", padded_input(-3, 5, 6), call=call_masked, layer=lambda: layers.Dense(3))


# ---- Attention


def call_causally(layer, *inputs):
    masked = [layers.Masking()(x) for x in inputs]
    return layer(*masked, use_causal_mask=True, return_attention_scores=True)


def call_causally_with_list(layer, *inputs):
    masked = [layers.Masking()(x) for x in inputs]
    return layer(masked, use_causal_mask=True, return_attention_scores=True)


def call_as_decoder(layer, x):
    return layer(x, x, use_causal_mask=True)


def call_with_attention_mask(layer, query, value, mask):
    return layer(query, value, attention_mask=mask)


MEMORY = padded_input(-3, -7, 6)
for name, settings in (
    ("MultiHeadAttention", {"num_heads": 2, "key_dim": 4}),
    ("GroupQueryAttention", {"head_dim": 4, "num_query_heads": 4, "num_key_value_heads": 2}),
):
    add_case(name, PADDED, MEMORY, **settings)
    add_case(name, PADDED, call=call_as_decoder, **settings)
    add_case(name, PADDED, MEMORY, call=call_causally, **settings)
    add_case(
        name, PADDED, MEMORY, mask_input(-3, -5, -7), call=call_with_attention_mask, **settings
    )
GRID = normal_input(-2, -3, -4, 6)
add_case("MultiHeadAttention", GRID, GRID, num_heads=2, key_dim=3, attention_axes=(1, 2))
add_case("MultiHeadAttention", PADDED, MEMORY, num_heads=2, key_dim=3, value_dim=5, output_shape=4)
add_case("Attention", PADDED, MEMORY, call=call_with_list, score_mode="concat")
for name in ("Attention", "AdditiveAttention"):
    add_case(name, PADDED, MEMORY, call=call_with_list, use_scale=True)
    add_case(name, PADDED, MEMORY, call=call_causally_with_list)


# ---- Convolution, pooling and reshaping

for rank, layout in product((1, 2, 3), LAYOUTS):
    x, add = spatial_input(rank, layout), partial(add_case, data_format=layout)
    window = {"filters": 6, "kernel_size": 3}
    for name in (f"Conv{rank}D", f"Conv{rank}DTranspose"):
        add(name, x, **window, strides=2, padding="same")
        add(name, x, **window, dilation_rate=2)
    add(f"Conv{rank}D", x, **window, groups=2)
    add(f"Conv{rank}DTranspose", x, **window, strides=3, output_padding=1)
    if rank < 3:
        add(f"DepthwiseConv{rank}D", x, kernel_size=3, strides=2, depth_multiplier=2)
        add(f"DepthwiseConv{rank}D", x, kernel_size=3, dilation_rate=2, padding="same")
        add(f"SeparableConv{rank}D", x, **window, strides=2, padding="same", depth_multiplier=2)
        add(f"SeparableConv{rank}D", x, **window, dilation_rate=2)
    for kind in ("Max", "Average"):
        add(f"{kind}Pooling{rank}D", x, pool_size=2)
        add(f"{kind}Pooling{rank}D", x, pool_size=3, strides=2, padding="same")
        add(f"Global{kind}Pooling{rank}D", x, keepdims=rank == 2)
        add(f"Adaptive{kind}Pooling{rank}D", spatial_input(rank, layout, False), output_size=3)
    if rank > 1:
        add(f"Cropping{rank}D", x, cropping=((1, 2), (0, 1), (2, 0))[:rank])
        add(f"UpSampling{rank}D", x, size=(2, 3, 1)[:rank])
    add(f"ZeroPadding{rank}D", x, padding=2)
    add("Flatten", spatial_input(rank, layout, False))
add_case("Conv1D", SEQUENCES, filters=4, kernel_size=3, padding="causal", dilation_rate=2)
add_case("GlobalAveragePooling1D", PADDED, call=call_masked)
add_case("Cropping1D", SEQUENCES, cropping=(1, 2))
add_case("UpSampling1D", SEQUENCES, size=3)
for interpolation in ("bilinear", "bicubic", "lanczos3", "lanczos5"):
    add_case("UpSampling2D", IMAGES, size=(2, 3), interpolation=interpolation)
add_case("Flatten", SEQUENCES)
add_case("Permute", SEQUENCES, dims=(2, 1))
add_case("RepeatVector", VECTORS, n=3)
add_case("Reshape", SEQUENCES, target_shape=(-1, 2, 3))


# ---- Merging, normalisation and regularisation

for name in ("Add", "Average", "Concatenate", "Maximum", "Minimum", "Multiply", "Subtract"):
    add_case(name, PADDED, SEQUENCES, call=call_with_list)
    add_case(name, PADDED, SEQUENCES, call=call_with_masked_list)
add_case("Add", SEQUENCES, VECTORS, call=call_with_list)
add_case("Concatenate", PADDED, MEMORY, call=call_with_masked_list, axis=1)
add_case("Dot", VECTORS, VECTORS, call=call_with_list, axes=1, normalize=True)
add_case("Dot", SEQUENCES, normal_input(-3, -7, 6), call=call_with_list, axes=2)
add_case("Dot", normal_input(-3, -2, -4, 6), SEQUENCES, call=call_with_list, axes=(3, 2))
add_case("BatchNormalization", IMAGES)
add_case("BatchNormalization", normal_input(-2, 4, -5), axis=1, center=False, scale=False)
add_case("GroupNormalization", spatial_input(2, "channels_last"), groups=2)
add_case("GroupNormalization", spatial_input(2, "channels_first"), groups=-1, axis=1)
add_case("GroupNormalization", PADDED, call=call_masked, groups=3)
add_case("LayerNormalization", SEQUENCES)
add_case("LayerNormalization", FIXED_IMAGES, axis=(1, 2), center=False)
add_case("RMSNormalization", SEQUENCES)
add_case("UnitNormalization", SEQUENCES, axis=(1, 2))
add_case("SpectralNormalization", SEQUENCES, layer=lambda: layers.Dense(3))
add_case("ActivityRegularization", VECTORS, l1=0.1)
add_case("GaussianNoise", VECTORS, stddev=1)
for name in ("Dropout", "AlphaDropout", "GaussianDropout"):
    add_case(name, VECTORS, rate=0.5)
for rank in (1, 2, 3):
    add_case(f"SpatialDropout{rank}D", spatial_input(rank, "channels_last"), rate=0.5)


# ---- Recurrent layers


def call_with_state(layer, x, state):
    return layer(x, initial_state=[state] * (1 + isinstance(layer, layers.LSTM)))


for name in ("SimpleRNN", "GRU", "LSTM"):
    add_case(name, SEQUENCES, units=4)
    add_case(name, PADDED, call=call_masked, units=4, return_sequences=True, return_state=True)
    add_case(name, PADDED, call=call_masked, units=4, go_backwards=True, use_bias=False)
    add_case(name, padded_input(-3, 4, 6), call=call_masked, units=4, unroll=True)
    add_case(name, SEQUENCES, VECTORS, call=call_with_state, can_freeze=False, units=6, dropout=0.5)
    add_case("RNN", SEQUENCES, cell=partial(getattr(layers, f"{name}Cell"), 4))
add_case("GRU", SEQUENCES, units=4, reset_after=False, recurrent_activation="hard_sigmoid")
add_case(
    "RNN",
    PADDED,
    call=call_masked,
    cell=lambda: layers.StackedRNNCells([layers.LSTMCell(4), layers.GRUCell(3)]),
    return_sequences=True,
)
for mode in ("concat", "ave", "mul", None):
    create_layer = partial(
        layers.LSTM if mode == "concat" else layers.GRU, 4, return_sequences=True
    )
    add_case("Bidirectional", PADDED, call=call_masked, layer=create_layer, merge_mode=mode)
for rank in (1, 2, 3):
    x = normal_input(-2, -3, *(5, 4, 4)[:rank], 2)
    add_case(f"ConvLSTM{rank}D", x, filters=3, kernel_size=2, return_sequences=True)
    add_case(f"ConvLSTM{rank}D", x, filters=3, kernel_size=3, padding="same", strides=2)


# ---- Preprocessing

add_lookup = partial(add_case, "IntegerLookup", can_freeze=False, vocabulary=[5, 2, 3])
for mode in ("one_hot", "multi_hot", "count"):
    add_case("CategoryEncoding", integer_input(-3, 5, high=7), num_tokens=7, output_mode=mode)
for mode in ("int", "one_hot", "multi_hot", "count"):
    add_case("Discretization", VECTORS, bin_boundaries=[-1, 0, 0.5], output_mode=mode)
    add_lookup(integer_input(-3, 1, high=7), output_mode=mode)
add_lookup(TOKENS, num_oov_indices=2, mask_token=0)
add_lookup(TOKENS, invert=True)
add_case("Normalization", VECTORS, mean=0.5, variance=2, axis=None)
add_case("Normalization", IMAGES, mean=[1, 2, 3], variance=[4, 5, 6], invert=True)
add_case("Rescaling", IMAGES, scale=1 / 255, offset=-1)
add_case("Pipeline", IMAGES, layers=lambda: [layers.Rescaling(2), layers.Resizing(4, 4)])
for interpolation in ("nearest", "bilinear", "bicubic", "lanczos3", "lanczos5", "area"):
    add_case("Resizing", IMAGES, height=5, width=17, interpolation=interpolation)
    add_case("Resizing", IMAGES, height=5, width=17, interpolation=interpolation, antialias=True)
add_case("Resizing", IMAGES, height=5, width=8, crop_to_aspect_ratio=True)
add_case("Resizing", IMAGES, height=5, width=8, pad_to_aspect_ratio=True, fill_value=3)
add_case("CenterCrop", FIXED_IMAGES, height=5, width=6)
add_case("CenterCrop", FIXED_IMAGES, height=20, width=6)
add_case("RandomCrop", FIXED_IMAGES, height=5, width=6)
add_case("AutoContrast", IMAGES)


def call_in_lambda(layer, x):
    """Equalization returns its symbolic input itself, which Keras reports as a cycle."""
    return layers.Lambda(layer.call, output_shape=x.shape[1:])(x)


add_case("Equalization", FIXED_IMAGES, call=call_in_lambda)
add_case("ContrastLimitedAdaptiveHistogramEqualization", FIXED_IMAGES, tile_grid_size=(2, 2))
add_case("MaxNumBoundingBoxes", IMAGES, max_number=3)
for name in [
    "AugMix",
    "CutMix",
    "Mosaic",
    "RandAugment",
    "RandomColorJitter",
    "RandomElasticTransform",
    "RandomErasing",
    "RandomFlip",
    "RandomGaussianBlur",
    "RandomInvert",
    "RandomPerspective",
    "RandomShear",
    "Solarization",
]:
    add_case(name, FIXED_IMAGES)
for name in ("Brightness", "Contrast", "Rotation", "Height", "Width"):
    add_case(f"Random{name}", FIXED_IMAGES, factor=0.5)
for name in ("RandomTranslation", "RandomZoom"):
    add_case(name, FIXED_IMAGES, height_factor=0.2, width_factor=0.2)
for mode in ("log", "magnitude", "psd", "stft"):
    add_case("STFTSpectrogram", normal_input(-2, -90, 2), mode=mode, frame_length=16)
add_case(
    "MelSpectrogram", normal_input(-2, -200), fft_length=64, sequence_stride=16, num_mel_bins=8
)

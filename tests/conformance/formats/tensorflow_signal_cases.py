"""TensorFlow's random ops and Fourier transforms."""

import numpy as np

from tests.conformance.cases import literal_input, normal_input
from tests.conformance.formats.tensorflow_case import case, tf

raw = tf.raw_ops


@case(literal_input([3, -(2**31)], "int32"), literal_input([5, 7], "int32"))
def stateless_random(seed, shape):
    """These have the values of TensorFlow's kernels."""
    for dtype in tf.float32, tf.float64, tf.float16, tf.bfloat16:
        yield tf.cast(tf.random.stateless_uniform(shape, seed, dtype=dtype), tf.float64)
    for dtype in tf.float32, tf.float64:
        yield tf.random.stateless_normal(shape, seed, 1, 2, dtype)
    for dtype, bounds in (
        (tf.int32, [(-3, 1000), (-(2**31), 2**31 - 1)]),
        (tf.int64, [(-3, 1000), (0, 2**63 - 5), (-(2**62), 2**63 - 1)]),
    ):
        for low, high in bounds:
            yield tf.random.stateless_uniform(shape, seed, low, high, dtype)
        yield tf.random.stateless_uniform(shape, seed, None, None, dtype)
    yield raw.StatelessRandomUniform(shape=shape, seed=tf.cast(seed, tf.int64) * 2**20)
    yield raw.StatelessRandomNormal(shape=shape, seed=[1, 2])
    yield raw.StatelessRandomUniformInt(shape=shape, seed=seed, minval=2, maxval=9)
    yield raw.StatelessRandomUniformFullInt(shape=shape, seed=seed, dtype=tf.int32)
    logits = [[0.5, -np.inf, 2.0, 1.0], [900.0, 901.0, np.nan, 0.0]]
    yield tf.random.stateless_categorical(logits, shape[1], seed)


@case(literal_input([400, 501], "int32"))
def random_moments(shape):
    """Each moment is scaled so that rounding removes the sampling error."""
    logits = tf.math.log([[0.1, 0.0, 0.6, 0.3]])
    for x, scale in (
        (tf.random.uniform(shape, 0, 3), 10),
        (tf.random.uniform(shape, -2, 3, tf.int32, seed=1), 10),
        (tf.random.normal(shape, 0.5, 0.5), 20),
        (tf.random.truncated_normal(shape), 22),  # Its variance is 0.7737.
        (tf.random.stateless_truncated_normal(shape, [1, 2], dtype=tf.float64), 22),
        (tf.random.categorical(logits, tf.reduce_prod(shape), tf.int32) - 2, 10),
    ):
        x = tf.cast(x, tf.float32)
        yield tf.round([tf.reduce_mean(x) * scale, tf.reduce_mean(x * x) * scale]) + 0.5
    yield tf.reduce_any(tf.random.normal(shape) != tf.random.normal(shape))


@case(normal_input(-2, -90), literal_input([37], "int32"))
def transforms(x, length):
    spectrogram = tf.signal.stft(x, 20, 8, 32)
    yield from (tf.abs(spectrogram), tf.math.real(spectrogram), tf.math.imag(spectrogram))
    yield tf.math.cos(tf.math.angle(tf.signal.rfft(x, length)))
    yield tf.abs(tf.signal.rfft(tf.cast(x, tf.float64)))
    z = tf.complex(x, x[::-1] + 1)
    yield from (tf.math.real(tf.signal.fft(z)), tf.math.imag(tf.signal.ifft(z)))
    yield raw.IRFFT(input=z, fft_length=length)
    yield tf.signal.irfft(spectrogram, [32])


def split_complex(*tensors):
    return (tf.stack([tf.math.real(z), tf.math.imag(z)]) for z in tensors)


@case(normal_input(-3, -6), normal_input(-3, -6))
def complex_arithmetic(x, y):
    z, w = tf.complex(x, y), tf.complex(y[0], x[1])
    wide = tf.cast(z, tf.complex128)
    yield from split_complex(z + w, z - w, -z, z * w, z / w, tf.math.conj(z), tf.exp(z))
    yield from split_complex(tf.cast(x, tf.complex64) * tf.exp(1j * tf.cast(y, tf.complex64)))
    yield from split_complex(wide * (2 - 3j), tf.cast(wide, tf.complex64), tf.add_n([z, z * z]))
    yield from split_complex(
        z[:2, :3] * [1j, 2, 3 - 1j], z[:2, :3] + tf.constant(1 + 2j, z.dtype, [2, 3])
    )
    yield from split_complex(
        z * 1e15 / (w * 1e25) * 1e10, tf.reduce_sum(z, 0), tf.reduce_mean(z, 1)
    )
    yield tf.cast(z, tf.float32)


@case(normal_input(-3, -6), normal_input(-3, -6))
def complex_movement(x, y):
    z = tf.complex(x, y)
    yield from split_complex(tf.reshape(z, [-1]), tf.transpose(z), z[..., None, ::-2], z[1])
    yield from split_complex(
        tf.squeeze(tf.expand_dims(z, -1), -1), tf.reverse(z, [-1]), tf.tile(z, [1, 2])
    )
    yield from split_complex(
        tf.concat([z, -z], -1), tf.stack([z, -z], -1), tf.gather(z, [2, 0], axis=-1)
    )
    yield from split_complex(
        tf.pad(z, [[1, 0], [0, 2]]), tf.pad(z, [[0, 1], [1, 0]], constant_values=2 - 1j)
    )
    yield from split_complex(tf.where(x > 0, z, tf.zeros_like(z)), tf.slice(z, [1, 1], [1, -1]))
    yield from split_complex(tf.broadcast_to(z[0], tf.shape(z)))
    yield from (tf.size(z), raw.Rank(input=z))


@case(normal_input(-2, -90))
def complex_spectral_mask(x):
    spectrogram = tf.signal.stft(x, 16, 8)
    mask = tf.cast(tf.sigmoid(tf.abs(spectrogram)), tf.complex64)
    yield tf.signal.inverse_stft(spectrogram * mask, 16, 8)

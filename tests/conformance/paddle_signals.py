"""Paddle's random ops and Fourier transforms, for the cases of both graph formats."""

import paddle


def random_moments(x):
    """`x` is [[0.1, 0, 0.6, 0.3]]. Each moment is scaled so that rounding removes its error."""
    count = 200_001
    rows = paddle.tile(x, [count, 1])
    pairs = paddle.multinomial(rows, 2)
    for samples, scale in (
        (paddle.uniform(paddle.shape(rows), min=0.0, max=3.0), 10),
        (paddle.uniform([count], "float64", -3.0, 0.0, seed=7), 10),
        (paddle.normal(0.5, 0.5, [count]), 20),
        (paddle.randint(-2, 3, [count]), 10),
        (paddle.randint(0, 2, [count], "int32"), 20),
        (paddle.bernoulli(rows), 40),
        (paddle.multinomial(x, count, replacement=True) - 2, 10),
        (pairs[:, 0] - 2, 10),
    ):
        y = samples.astype("float32")
        yield paddle.round(paddle.stack([y.mean(), (y * y).mean()]) * scale) + 0.5
    yield paddle.all((pairs[:, 0] != pairs[:, 1]).logical_and(pairs[:, 1] != 1))
    yield paddle.topk(paddle.randperm(9), 9)[0]


def transforms(x):
    """`x` has the shape [3, 40]."""
    spectrogram = paddle.signal.stft(x, 12, 5)
    yield from (paddle.abs(spectrogram), paddle.real(spectrogram), paddle.imag(spectrogram))
    yield paddle.cos(paddle.angle(paddle.fft.rfft(x, 31)))
    for norm in "backward", "forward", "ortho":
        yield paddle.as_real(paddle.fft.rfft(x, axis=0, norm=norm))
        yield paddle.as_real(paddle.fft.ihfft(x, norm=norm))
    yield paddle.as_real(paddle.fft.fft(x.astype("float64")))
    yield paddle.as_real(paddle.fft.rfft2(x, norm="ortho"))
    yield paddle.signal.frame(x, 2, 1, axis=0)

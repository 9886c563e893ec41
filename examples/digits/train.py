"""Train the demo's digit classifier with Paddle, and export it beside this file.

Run it with the interpreter that `./dev conformance` sets up: build/peers/bin/python.
README.md credits the data.
"""

from pathlib import Path

import numpy as np
import paddle
from numpy.typing import NDArray
from paddle import nn
from sklearn.datasets import load_digits

MODEL_DIRECTORY = Path(__file__).parent
TEST_SAMPLE_COUNT = 360
DEMO_SAMPLE_COUNT = 8
EPOCH_COUNT = 30
BATCH_SIZE = 64


def create_conv_block(
    in_channels: int, out_channels: int, kernel_size: int, groups: int = 1
) -> nn.Layer:
    convolution = nn.Conv2D(
        in_channels,
        out_channels,
        kernel_size,
        padding=kernel_size // 2,
        groups=groups,
        bias_attr=False,
    )
    return nn.Sequential(convolution, nn.BatchNorm2D(out_channels), nn.ReLU())


def create_network() -> nn.Layer:
    return nn.Sequential(
        create_conv_block(1, 16, 3),
        create_conv_block(16, 32, 3),
        nn.MaxPool2D(2),
        create_conv_block(32, 32, 3, groups=32),
        create_conv_block(32, 64, 1),
        nn.Flatten(),
        nn.Linear(64 * 4 * 4, 10),
    )


def train(model: nn.Layer, images: NDArray[np.float32], labels: NDArray[np.int64]) -> None:
    optimizer = paddle.optimizer.Adam(2e-3, parameters=model.parameters())
    random = np.random.default_rng(0)
    for _ in range(EPOCH_COUNT):
        for batch in np.array_split(random.permutation(len(images)), len(images) // BATCH_SIZE):
            scores = model(paddle.to_tensor(images[batch]))
            nn.functional.cross_entropy(scores, paddle.to_tensor(labels[batch])).backward()
            optimizer.step()
            optimizer.clear_grad()


def main() -> None:
    paddle.seed(0)
    digits = load_digits()
    images = (digits.images[:, None] / 16).astype(np.float32)
    model = create_network()
    train(model, images[:-TEST_SAMPLE_COUNT], digits.target[:-TEST_SAMPLE_COUNT])

    classifier = nn.Sequential(model, nn.Softmax())
    classifier.eval()
    predictions = classifier(paddle.to_tensor(images[-TEST_SAMPLE_COUNT:])).numpy().argmax(1)
    print(f"held-out accuracy: {np.mean(predictions == digits.target[-TEST_SAMPLE_COUNT:]):.1%}")
    image = paddle.static.InputSpec([None, 1, 8, 8], "float32", "image")
    paddle.jit.save(classifier, str(MODEL_DIRECTORY / "inference"), input_spec=[image])

    demo_samples = slice(-TEST_SAMPLE_COUNT, -TEST_SAMPLE_COUNT + DEMO_SAMPLE_COUNT)
    np.savetxt(
        MODEL_DIRECTORY / "digits.txt",
        np.column_stack([digits.target[demo_samples], digits.data[demo_samples]]),
        "%d",
    )


if __name__ == "__main__":
    main()

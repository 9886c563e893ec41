"""Keras models with seeded weights, as frozen graphs and as the SavedModels that they export."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from bench import compute_relative_error
from tests.conformance.command import TARGETS, TOLERANCE, check_errors, run_each_size
from tests.conformance.formats.tensorflow_case import freeze_function, tf

layers = tf.keras.layers


def make_images(batch):
    random = np.random.default_rng(batch)
    noise = random.standard_normal((batch, 224, 224, 3)) + random.standard_normal((batch, 1, 1, 3))
    return (100 + 50 * noise).astype(np.float32)


def build_classifier(name):
    """Calibrates each batch norm's statistics, so that the output depends on the input."""
    model = getattr(tf.keras.applications, name)(
        weights=None, input_shape=(224, 224, 3), classifier_activation=None
    )
    for layer in model.layers:
        if isinstance(layer, layers.BatchNormalization):
            layer.momentum = 0.0
            layer.gamma.assign(layer.gamma / 2)
    model(make_images(4), training=True)
    return model, tf.TensorSpec([None, 224, 224, 3], name="x"), [make_images(1), make_images(3)]


def build_text_model():
    model_layers = [
        layers.Embedding(50, 16),
        layers.Bidirectional(layers.LSTM(12, return_sequences=True)),
        layers.GRU(8),
        layers.Dense(5),
    ]
    model = tf.keras.Sequential([tf.keras.Input((None,), dtype="int32"), *model_layers])
    random = np.random.default_rng(0)
    return (
        model,
        tf.TensorSpec([None, None], tf.int32, "x"),
        [random.integers(0, 50, shape, np.int32) for shape in ((1, 9), (3, 20))],
    )


def check_keras_model(build_model):
    tf.keras.utils.set_random_seed(0)
    model, spec, inputs = build_model()
    errors = []
    with tempfile.TemporaryDirectory() as directory:
        frozen, exported = Path(directory, "frozen.pb"), Path(directory, "exported")
        frozen.write_bytes(freeze_function(lambda x: model(x), [spec]).SerializeToString())
        model.export(exported, input_signature=[spec], verbose=False)
        for path, target in ((exported, TARGETS[0]), *((frozen, name) for name in TARGETS[:2])):
            results = run_each_size(path, [{"x": x} for x in inputs], target)
            for (actual,), x in zip(results, inputs, strict=True):
                errors.append(compute_relative_error(actual, model(x).numpy()))
    sensitivity = compute_relative_error(actual[0], actual[1])
    assert sensitivity > 100 * TOLERANCE, f"sensitivity {sensitivity} is at most {100 * TOLERANCE}"
    return check_errors(errors)


def list_checks():
    for name in ("MobileNetV2", "ResNet50", "EfficientNetB0", "ConvNeXtTiny"):
        yield f"Keras {name}", partial(check_keras_model, partial(build_classifier, name))
    yield "Keras LSTM and GRU", partial(check_keras_model, build_text_model)

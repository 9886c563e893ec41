"""Compares Keras's built-in layers, frozen or as SavedModels, with Keras's own results."""

import inspect
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

import kiln
from tests.conformance.cases import compute_error
from tests.conformance.command import check_errors
from tests.conformance.formats.keras_layer_cases import CASES, keras, layers
from tests.conformance.formats.tensorflow_case import freeze_function, tf

EXCLUDED_LAYERS = {
    "computes on strings": "HashedCrossing Hashing StringLookup TextVectorization",
    "draws random numbers even in inference": "MixUp RandomColorDegeneration RandomGrayscale "
    "RandomHue RandomPosterization RandomSaturation RandomSharpness",
    "is a base class or an input": "InputLayer Layer Wrapper",
    "wraps another framework's model": "FlaxLayer JaxLayer TFSMLayer TorchModuleWrapper",
    "is run by RNN": "GRUCell LSTMCell SimpleRNNCell StackedRNNCells",
}


def check_coverage():
    """Fails if Keras has a layer that is neither a case nor excluded."""
    names = {case.layer_type for case in CASES} | set(" ".join(EXCLUDED_LAYERS.values()).split())
    listed = {getattr(layers, name) for name in names}
    classes = {
        value
        for _, value in inspect.getmembers(layers, inspect.isclass)
        if issubclass(value, layers.Layer)
    }
    assert classes == listed, classes ^ listed
    return f"{len(classes)} layers, {len(CASES)} cases"


def randomize_weights(model):
    """Replaces the initial zeros and ones, which would hide an ignored bias or scale."""
    random = np.random.default_rng(0)
    for weight in model.weights:
        if weight.trainable or "moving" in weight.name:
            weight.assign(weight + random.uniform(-0.3, 0.3, weight.shape).astype(weight.dtype))


def make_inputs(case, growth):
    """Each dynamic size is increased by `growth`."""
    random = np.random.default_rng(growth)
    return [
        replace(x, sizes=[size - growth * (size < 0) for size in x.sizes]).make_value(random)
        for x in case.inputs
    ]


def name_output(case, index):
    if case.can_freeze:
        return f"Identity_{index}" if index else "Identity"
    return f"output_{index}"


def export_layer(case, directory, dynamic):
    """Saves the model, and returns for each run its inputs and Keras's outputs by name."""
    keras.utils.set_random_seed(0)
    model = case.build_model(dynamic)
    randomize_weights(model)

    @tf.autograph.experimental.do_not_convert
    def infer(*inputs):
        return tf.nest.flatten(model(list(inputs), training=False))

    specs = [tf.TensorSpec(x.shape, x.dtype, f"x{i}") for i, x in enumerate(model.inputs)]
    runs = []
    for growth in (0, 3) if dynamic else (0,):
        inputs = {f"x{i}": x for i, x in enumerate(make_inputs(case, growth))}
        outputs = infer(*map(tf.constant, inputs.values()))
        runs.append((inputs, {name_output(case, i): y.numpy() for i, y in enumerate(outputs)}))
    if case.can_freeze:
        Path(directory, "graph.pb").write_bytes(freeze_function(infer, specs).SerializeToString())
    else:
        model.export(directory, verbose=False, input_signature=[specs])
    return runs


def check_layer(case):
    errors = []
    for dynamic in (False, True):
        with tempfile.TemporaryDirectory() as directory:
            runs = export_layer(case, directory, dynamic)
            executable = kiln.load(directory).compile()
        for inputs, expected in runs:
            actual = executable.run(inputs)
            errors += [compute_error(actual[name], value) for name, value in expected.items()]
    return check_errors(errors)


def list_checks():
    yield "Keras layers: coverage", check_coverage
    for case in CASES:
        yield f"Keras layers: {case.name}", partial(check_layer, case)

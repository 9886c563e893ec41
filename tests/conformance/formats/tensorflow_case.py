"""A case is a function of tensors, which TensorFlow traces, freezes and then runs from the file."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tests.conformance.cases import Input, record_labels

os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")  # Its other CPU kernels take only NHWC.
import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2
from tensorflow.python.grappler import tf_optimizer
from tensorflow.python.tools.optimize_for_inference_lib import optimize_for_inference

v1 = tf.compat.v1
CASES = []

FROZEN, STRUCTURED, V1, UNPRUNED = "frozen", "structured", "older", "unpruned"
"""The forms of a saved graph: frozen with the defaults; frozen with If and While ops preserved;
built as in TensorFlow 1; and the same, but with the nodes that no output depends on.
"""
ALL_FORMS = (FROZEN, STRUCTURED, V1)
GRAPPLER, FOR_INFERENCE = "grappler", "for_inference"
"""A TensorFlow 1 graph after Grappler's default passes, or after optimize_for_inference."""


def create_weights(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape).astype(np.float32)


def freeze_function(function, specs, lowers_control_flow=True):
    concrete = tf.function(function).get_concrete_function(*specs)
    return convert_variables_to_constants_v2(concrete, lowers_control_flow).graph.as_graph_def()


def build_v1_graph(function, specs, prunes):
    v1.disable_control_flow_v2()
    with tf.Graph().as_default() as graph, v1.Session() as session:
        results = function(*(v1.placeholder(spec.dtype, spec.shape, spec.name) for spec in specs))
        names = [tf.identity(result, "Identity").op.name for result in results]
        result = graph.as_graph_def()
        session.run(v1.global_variables_initializer())
        if prunes:
            result = v1.graph_util.convert_variables_to_constants(session, result, names)
    v1.enable_control_flow_v2()
    return result


def list_outputs(graph_def):
    return [node.name for node in graph_def.node if node.name.rstrip("_0123456789") == "Identity"]


def run_grappler(graph_def):
    """It fuses only the nodes that have a device."""
    with tf.Graph().as_default() as graph, tf.device("/cpu:0"):
        tf.import_graph_def(graph_def, name="")
        for name in list_outputs(graph_def):
            graph.add_to_collection("train_op", graph.get_operation_by_name(name))
        meta_graph = v1.train.export_meta_graph(graph=graph)
    return tf_optimizer.OptimizeGraph(v1.ConfigProto(), meta_graph)


def build_graph(function, specs, form):
    if form == GRAPPLER:
        return run_grappler(build_v1_graph(function, specs, prunes=True))
    if form == FOR_INFERENCE:
        graph = build_v1_graph(function, specs, prunes=True)
        names, types = zip(*((x.name, x.dtype.as_datatype_enum) for x in specs), strict=True)
        return optimize_for_inference(graph, list(names), list_outputs(graph), list(types))
    if form in (V1, UNPRUNED):
        return build_v1_graph(function, specs, prunes=form == V1)
    return freeze_function(function, specs, form == FROZEN)


def run_graph(graph_def, inputs, outputs, optimizes=True):
    config = v1.ConfigProto()
    config.graph_options.rewrite_options.disable_meta_optimizer = not optimizes
    with tf.Graph().as_default(), v1.Session(config=config) as session:
        tf.import_graph_def(graph_def, name="")
        feeds = {f"{name}:0": value for name, value in inputs.items()}
        return session.run([f"{name}:0" for name in outputs], feeds)


@dataclass(frozen=True)
class Case:
    name: str
    function: Callable
    inputs: tuple[Input, ...]
    form: str
    is_fixture: bool
    op_types: str
    """Op types that the graph must have, separated by spaces."""

    def export(self, directory, dynamic):
        random, labels = np.random.default_rng(0), {}
        values = {
            f"x{i}": declaration.make_value(random) for i, declaration in enumerate(self.inputs)
        }
        specs = [
            tf.TensorSpec(declaration.get_declared_shape(dynamic), declaration.dtype, name)
            for name, declaration in zip(values, self.inputs, strict=True)
        ]

        @tf.autograph.experimental.do_not_convert
        def function(*tensors):
            return list(record_labels(self.function(*tensors), labels))

        graph = build_graph(function, specs, self.form)
        missing_types = set(self.op_types.split()) - {node.op for node in graph.node}
        assert not missing_types, f"the graph has no {missing_types}"
        Path(directory, "graph.pb").write_bytes(graph.SerializeToString())
        labels_by_name = {
            f"Identity_{i}" if i else "Identity": label for i, label in labels.items()
        }
        node_names = [node.name for node in graph.node]
        inputs = {name: values[name] for name in node_names if name in values}
        outputs = [name for name in node_names if name in labels_by_name]
        results = run_graph(graph, inputs, outputs)
        return inputs, [
            (labels_by_name[name], np.asarray(result))
            for name, result in zip(outputs, results, strict=True)
        ]


def case(*inputs, forms=(FROZEN,), is_fixture=True, op_types=""):
    """Registers a function of the inputs, which yields the outputs."""

    def register(function):
        for form in forms:
            name = function.__name__ if len(forms) == 1 else f"{function.__name__}_{form}"
            CASES.append(Case(name, function, inputs, form, is_fixture, op_types))
        return function

    return register

"""SavedModels as TensorFlow 1, TensorFlow 2 and Keras write them, with TensorFlow's results."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tests.conformance.cases import integer_input, normal_input
from tests.conformance.formats.tensorflow_case import create_weights, tf, v1

CASES = []
REJECTED_CASES = []


def list_components(name, tensor):
    """Returns the dense tensors of a signature's output, under the names that Kiln gives them."""
    if isinstance(tensor, tf.SparseTensor):
        parts = ("indices", "values", "dense_shape")
        return [(f"{name}.{part}", getattr(tensor, part)) for part in parts]
    if isinstance(tensor, tf.RaggedTensor):
        return [(f"{name}.0", tensor.values), (f"{name}.1", tensor.row_splits)]
    return [(name, tensor)]


def run_signature(directory, inputs, signature="serving_default"):
    """Returns TensorFlow's (name, output) pairs. It restores through the object graph, if any."""
    model = tf.saved_model.load(str(directory), tags=["serve"])
    outputs = model.signatures[signature](**{key: tf.constant(x) for key, x in inputs.items()})
    return [
        (label, np.asarray(component))
        for name in sorted(outputs)
        for label, component in list_components(name, outputs[name])
    ]


def run_session(directory, inputs):
    """The same with TensorFlow 1's loader, for a model with dense outputs."""
    with tf.Graph().as_default(), v1.Session() as session:
        meta_graph = v1.saved_model.load(session, ["serve"], str(directory))
        signature = meta_graph.signature_def["serving_default"]
        feeds = {signature.inputs[key].name: value for key, value in inputs.items()}
        fetches = {name: port.name for name, port in signature.outputs.items()}
        return sorted((name, np.asarray(x)) for name, x in session.run(fetches, feeds).items())


@dataclass(frozen=True)
class Case:
    name: str
    save: Callable
    """Takes the directory, and a TensorSpec for each input."""
    inputs: dict
    run_reference: Callable | None
    is_fixture: bool = True

    def save_model(self, directory, dynamic):
        tf.keras.utils.clear_session()  # Restarts the numbering of layer names.
        tf.keras.utils.set_random_seed(0)
        specs = {
            name: tf.TensorSpec(declaration.get_declared_shape(dynamic), declaration.dtype, name)
            for name, declaration in self.inputs.items()
        }
        self.save(str(directory), **specs)

    def export(self, directory, dynamic):
        self.save_model(directory, dynamic)
        random = np.random.default_rng(0)
        values = {name: self.inputs[name].make_value(random) for name in sorted(self.inputs)}
        return values, self.run_reference(directory, values)


def case(run_reference=run_signature, **inputs):
    """Registers a function that saves a model. With no reference, Kiln must reject the model."""

    def register(save):
        cases = CASES if run_reference else REJECTED_CASES
        cases.append(Case(save.__name__, save, inputs, run_reference))
        return save

    return register


def convert_op_case(op_case):
    """Returns a case of frozen ops as a SavedModel, which omits attributes that have their default
    values, and refers to a node's results by name."""

    def save(directory, **specs):
        def function(*tensors):
            return {f"y{i:04}": y for i, y in enumerate(op_case.function(*tensors))}

        module, signature = tf.Module(), trace_function(function, *specs.values())
        module.captured_variables = list(signature.variables)
        tf.saved_model.save(module, directory, signature)

    inputs = {f"x{i:02}": declaration for i, declaration in enumerate(op_case.inputs)}
    return Case(op_case.name, save, inputs, run_signature)


def create_module(**initial_values):
    module = tf.Module()
    for name, value in initial_values.items():
        setattr(module, name, tf.Variable(value, name=name))
    return module


def trace_function(function, *specs):
    return tf.function(function, autograph=False).get_concrete_function(*specs)


# ---- TensorFlow 2


@case()
def set_intersection(directory):
    module = create_module(
        condition=[[True, False, True], [False, True, False], [True, True, False]],
        x=[[1, 2, 3], [4, 5, 6], [7, 8, 9]],
        y=[[3, 1, 1], [5, 6, 0], [9, 2, 8]],
    )

    def intersect():
        first = tf.where(module.condition, module.x, module.y)
        second = tf.where(module.condition, module.y, module.x)
        return tf.sets.intersection(tf.expand_dims(first, 0), tf.expand_dims(second, 0))

    module.intersect = tf.function(intersect, input_signature=[])
    tf.saved_model.save(module, directory)


@case(x=normal_input(-2, 4), ids=integer_input(-3, high=5))
def resource_variables(directory, x, ids):
    module = create_module(
        table=create_weights(5, 4), matrix=create_weights(4, 4) / 2, step_count=3
    )
    module.unshaped = tf.Variable(create_weights(4), shape=tf.TensorShape(None))
    module.half = tf.Variable(create_weights(4).astype(np.float16))
    module.constant = tf.constant(create_weights(4))

    def run_step(i, state):
        is_even = tf.equal(i % 2, 0)
        return i + 1, tf.cond(
            is_even, lambda: state @ module.matrix, lambda: state + module.table[i]
        )

    def compute(x, ids):
        return {
            "gathered": tf.gather(module.table, ids),
            "gathered_nd": module.table.gather_nd(ids[:, None]),
            "loop": tf.while_loop(lambda i, _: i < module.step_count, run_step, (0, x))[1],
            "shape": tf.raw_ops.VariableShape(input=module.unshaped.handle),
            "sum": x * module.unshaped + tf.cast(module.half, tf.float32) + module.constant,
            "variable": module.matrix.read_value(),
        }

    tf.saved_model.save(module, directory, trace_function(compute, x, ids))


@case(x=integer_input(-4, 5, low=-3, high=9))
def constant_tables(directory, x):
    def create_table(keys, values, default):
        initializer = tf.lookup.KeyValueTensorInitializer(np.int64(keys), values)
        return tf.lookup.StaticHashTable(initializer, default)

    module = tf.Module()
    module.ids = create_table([5, -2, 3, 7, 1], np.int64([1, 2, 3, 4, 5]), -1)
    module.scores = create_table([-1, -3], np.float32([0.5, 1.5]), 9)

    def look_up(x):
        return {"ids": module.ids.lookup(x), "scores": module.scores.lookup(x)}

    tf.saved_model.save(module, directory, trace_function(look_up, x))


def add_lookup_table(module, directory):
    vocabulary = Path(directory, "vocabulary.txt")
    vocabulary.write_text("5\n7\n")
    initializer = tf.lookup.TextFileInitializer(
        str(vocabulary),
        tf.int64,
        tf.lookup.TextFileIndex.WHOLE_LINE,
        tf.int64,
        tf.lookup.TextFileIndex.LINE_NUMBER,
    )
    module.table = tf.lookup.StaticHashTable(initializer, -1)


@case(x=normal_input(-3))
def several_signatures(directory, x):
    """The default signature counts its calls, but no output depends on the count."""
    module = create_module(scale=2.5, call_count=0.0, label="unused")

    def scale_and_count(x):
        module.call_count.assign_add(1.0)
        return {"scaled": x * module.scale}

    def add_count(x):
        count = module.call_count.read_value()
        module.call_count.assign_add(1.0)
        return {"counted": x + count, "scaled": x * module.scale}

    def count_in_loop(x):
        def run_step(i):
            module.call_count.assign_add(1.0)
            return [i + 1]

        tf.while_loop(lambda i: i < 2, run_step, [0])
        return x + module.call_count

    functions = {
        "serving_default": scale_and_count,
        "add_count": add_count,
        "count_in_loop": count_in_loop,
        "look_up": lambda x: module.table.lookup(tf.cast(x, tf.int64)),
        "negate": lambda x: {"negated": -x},
    }
    with tempfile.TemporaryDirectory() as asset_directory:
        add_lookup_table(module, asset_directory)
        signatures = {name: trace_function(function, x) for name, function in functions.items()}
        tf.saved_model.save(module, directory, signatures)


@case(None, x=normal_input(-3))
def no_default_signature(directory, x):
    signatures = {"sine": trace_function(tf.sin, x), "cosine": trace_function(tf.cos, x)}
    tf.saved_model.save(tf.Module(), directory, signatures)


@case(x=normal_input(-2, 70))
def sharded_checkpoint(directory, x):
    """The policy splits each variable into slices, across several files."""
    module = create_module(wide=create_weights(70, 3), cube=create_weights(2, 3, 70))
    policy = tf.train.experimental.MaxShardSizePolicy(max_shard_size=1000)
    function = trace_function(lambda x: (x @ module.wide, module.cube * x[:1]), x)
    options = tf.saved_model.SaveOptions(experimental_sharding_callback=policy)
    tf.saved_model.save(module, directory, function, options)


@case(x=integer_input(-4, high=3, dtype="int32"))
def ragged_output(directory, x):
    def split_rows(x):
        splits = tf.stack([0, 1, tf.size(x, tf.int64)])
        return {"rows": tf.RaggedTensor.from_row_splits(x + 1, splits, validate=False)}

    tf.saved_model.save(tf.Module(), directory, trace_function(split_rows, x))


@case(image=normal_input(-2, 6, 6, 3))
def keras_export(directory, image):
    layers = tf.keras.layers
    model = tf.keras.Sequential(
        [
            tf.keras.Input(image.shape[1:], name="image"),
            layers.Conv2D(4, 3, activation="relu"),
            layers.BatchNormalization(moving_mean_initializer="random_normal"),
            layers.Dropout(0.5),
            layers.Reshape((16, 4)),
            layers.GRU(3),
        ]
    )
    model(np.zeros((1, 6, 6, 3), np.float32))
    model.export(directory, input_signature=[image], verbose=False)


@case(inputs=normal_input(-2, 3))
def keras_saved_by_tensorflow(directory, inputs):
    """Its restore op sets copies of the variables, so only the object graph has their keys."""
    layers = [tf.keras.layers.Dense(3, bias_initializer="random_normal") for _ in range(2)]
    tf.saved_model.save(tf.keras.Sequential([tf.keras.Input(inputs.shape[1:]), *layers]), directory)


# ---- TensorFlow 1


def create_placeholder(spec):
    return v1.placeholder(spec.dtype, spec.shape, f"{spec.name}_node")


def create_reference_variable(name, *shape, **options):
    initializer = v1.random_normal_initializer(seed=len(name))
    return v1.get_variable(name, shape, initializer=initializer, use_resource=False, **options)


@case(run_session, x=normal_input(-2, 4))
def simple_save(directory, x):
    """Has a loop, a branch and an optimizer's update, over VariableV2 nodes."""
    v1.disable_control_flow_v2()
    with tf.Graph().as_default(), v1.Session() as session:
        x = create_placeholder(x)
        matrix, bias = create_reference_variable("matrix", 4, 4), create_reference_variable("b", 4)
        _, y = v1.while_loop(lambda i, _: i < 2, lambda i, y: (i + 1, y @ matrix + bias), (0, x))
        row = v1.cond(x[0, 0] > 0, lambda: tf.gather(matrix, 1), lambda: tf.gather(matrix, 2))
        v1.train.AdamOptimizer().minimize(tf.reduce_sum(x @ matrix))
        session.run(v1.global_variables_initializer())
        outputs = {"y": y, "row": row, "bias": bias}
        v1.saved_model.simple_save(session, directory, {"x": x}, outputs)
    v1.enable_control_flow_v2()


@case(run_session, x=normal_input(-2, 140), scale=normal_input())
def estimator_style(directory, x, scale):
    """Has a training meta graph, partitioned and local variables, and inputs that it computes."""
    builder = v1.saved_model.Builder(directory)
    with tf.Graph().as_default(), v1.Session() as session:
        rows = create_reference_variable("rows", 140, 2, partitioner=v1.fixed_size_partitioner(3))
        columns = v1.get_variable(
            "columns", (2, 5), partitioner=v1.fixed_size_partitioner(2, axis=1), use_resource=True
        )
        v1.train.get_or_create_global_step()
        session.run(v1.global_variables_initializer())
        builder.add_meta_graph_and_variables(session, ["train"])
        features = {"x": tf.io.FixedLenFeature([140], tf.float32)}
        x = v1.parse_example(v1.placeholder(tf.string, [None]), features)["x"]
        scale = v1.placeholder_with_default(1.0, ())
        offset = v1.Variable(0.5, collections=[v1.GraphKeys.LOCAL_VARIABLES])
        signature = v1.saved_model.predict_signature_def(
            {"x": x, "scale": scale}, {"logits": x @ rows @ columns * scale + offset}
        )
        builder.add_meta_graph(
            ["serve"], {"serving_default": signature}, main_op=v1.local_variables_initializer()
        )
    builder.save()


@case(None, x=normal_input(-2))
def modified_reference_variables(directory, x):
    """Only the signature `sparse` loads."""
    with tf.Graph().as_default(), v1.Session() as session:
        x = create_placeholder(x)
        total, offset = create_reference_variable("total"), create_reference_variable("offset")
        local = create_reference_variable("local", collections=[v1.GraphKeys.LOCAL_VARIABLES])
        with tf.control_dependencies([v1.assign_add(total, 1.0)]):
            y = x + total + offset + local
        sparse = v1.sparse_placeholder(tf.float32)
        scaled = sparse.values * v1.placeholder(tf.float32, (), "unlisted")
        signatures = {
            "serving_default": v1.saved_model.predict_signature_def({"x": x}, {"y": y}),
            "sparse": v1.saved_model.predict_signature_def({"x": sparse}, {"y": scaled}),
        }
        session.run(v1.global_variables_initializer())
        builder = v1.saved_model.Builder(directory)
        builder.add_meta_graph_and_variables(
            session, ["serve"], signatures, main_op=offset.initializer
        )
    builder.save()

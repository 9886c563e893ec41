"""Writes small ONNX and TensorFlow files, where their frameworks are not installed."""

import numpy as np

FLOAT = 1  # In both formats.


def encode_varint(value):
    value &= 2**64 - 1
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + encode_varint(value >> 7)


def encode_message(*fields):
    """Each field is its number, followed by its values: integers, strings or encoded messages."""
    result = b""
    for number, *values in fields:
        for value in values:
            if isinstance(value, int):
                result += encode_varint(number << 3) + encode_varint(value)
            else:
                data = value.encode() if isinstance(value, str) else value
                result += encode_varint(number << 3 | 2) + encode_varint(len(data)) + data
    return result


# ---- ONNX


def encode_declaration(name, shape):
    """A size is an integer, a name or None. A `shape` of None declares no rank."""
    axes = [
        encode_message((1 if isinstance(size, int) else 2, size)) if size is not None else b""
        for size in shape or ()
    ]
    tensor = encode_message((1, FLOAT), (2,) if shape is None else (2, encode_message((1, *axes))))
    return encode_message((1, name), (2, encode_message((1, tensor))))


def encode_onnx_node(op, inputs, output, **integers):
    attributes = [encode_message((1, key), (3, value), (20, 2)) for key, value in integers.items()]
    return encode_message((1, *inputs.split()), (2, output), (4, op), (5, *attributes))


def encode_onnx_model(nodes, inputs, outputs, initializers=None, metadata=None):
    """`inputs` and `outputs` map names to shapes. Every tensor is f32."""
    tensors = [
        encode_message((1, *value.shape), (2, FLOAT), (8, name), (9, value.tobytes()))
        for name, value in (initializers or {}).items()
    ]
    graph = encode_message(
        (1, *nodes),
        (2, "main"),
        (5, *tensors),
        (11, *map(encode_declaration, inputs, inputs.values())),
        (12, *map(encode_declaration, outputs, outputs.values())),
    )
    entries = [encode_message((1, key), (2, value)) for key, value in (metadata or {}).items()]
    opset = encode_message((2, 17))
    return encode_message((1, 8), (2, "tests"), (7, graph), (8, opset), (14, *entries))


# ---- TensorFlow


def encode_tensorflow_node(name, op, inputs="", **attributes):
    entries = [encode_message((1, key), (2, value)) for key, value in attributes.items()]
    return encode_message((1, name), (2, op), (3, *inputs.split()), (5, *entries))


def encode_placeholder(name, shape=None):
    """`shape` is an encoded TensorShapeProto, or None to omit the attribute."""
    attributes = {} if shape is None else {"shape": encode_message((7, shape))}
    return encode_tensorflow_node(
        name, "Placeholder", dtype=encode_message((6, FLOAT)), **attributes
    )


def encode_tensorflow_constant(name, value):
    shape = encode_message((2, *(encode_message((1, size)) for size in value.shape)))
    tensor = encode_message((1, FLOAT), (2, shape), (4, np.float32(value).tobytes()))
    return encode_tensorflow_node(name, "Const", value=encode_message((8, tensor)))


def encode_graph_def(*nodes, version=0):
    return encode_message((1, *nodes), (4, encode_message((1, version))))

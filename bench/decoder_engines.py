"""The engines that read ONNX files, each with its fastest way of keeping a decoder's cache."""

import json
import math
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import kiln
from bench import Array
from bench.decoder_files import PAST_NAMES, PRESENT_NAMES, VOCABULARY_SIZE
from bench.decoding import Decoding, Step, cycle_steps, get_cache_shape
from bench.engines import ONNX_FILE, Runner, bind_session, create_openvino_request, create_session


def allocate_logits(decoding: Decoding) -> Array:
    return np.empty((1, decoding.token_count, VOCABULARY_SIZE), np.float32)


def name_cache(names: list[str], arrays: list[Array]) -> dict[str, Array]:
    return dict(zip(names, arrays, strict=True))


def load_kiln_decoder(decoding: Decoding, directory: Path, threads: int) -> Runner:
    """Passes views of one buffer as the past and the present, so that a step appends in place."""
    executable = kiln.load(directory / ONNX_FILE).compile(threads=threads, picklable=False)
    cache, logits = list(map(decoding.create_cache, PAST_NAMES)), allocate_logits(decoding)

    def create_step(length: int) -> Step:
        arrays = decoding.make_step_inputs(length) | {"logits": logits}
        for names, end in ((PAST_NAMES, length), (PRESENT_NAMES, length + decoding.token_count)):
            arrays |= name_cache(names, [x[:, :, :end] for x in cache])
        inputs = [arrays[name] for name in executable.input_names]
        outputs = tuple(arrays[name] for name in executable.output_names)
        return lambda: np.asarray(executable(*inputs, out=outputs)[0])

    return cycle_steps(list(map(create_step, decoding.lengths)))


# ---- ONNX Runtime


def can_share_cache_buffer(directory: Path) -> bool:
    """GenAI's model builder records whether its file accepts one buffer as past and present."""
    path = directory / "genai_config.json"
    return path.exists() and json.loads(path.read_text())["search"]["past_present_share_buffer"]


def create_alternating_views(decoding: Decoding, name: str) -> list[Array]:
    """Returns a dense cache for before each step and after the last, from two buffers in turn.

    After the first cycle, the buffers hold the same values at other positions.
    """
    buffers = np.zeros((2, math.prod(get_cache_shape(decoding.capacity))), np.float32)
    shapes = map(get_cache_shape, [*decoding.lengths, decoding.capacity])
    views: list[Array] = [
        buffers[i % 2, : math.prod(shape)].reshape(shape) for i, shape in enumerate(shapes)
    ]
    views[0][...] = decoding.read_past(name)
    return views


def load_onnx_runtime_decoder(decoding: Decoding, directory: Path, threads: int) -> Runner:
    """Binds every input and output of each step in advance."""
    session, logits = create_session(directory / ONNX_FILE, threads), allocate_logits(decoding)
    views = [
        [decoding.create_cache(name)] * (len(decoding.lengths) + 1)
        if can_share_cache_buffer(directory)
        else create_alternating_views(decoding, name)
        for name in PAST_NAMES
    ]

    def create_step(index: int, length: int) -> Step:
        arrays = decoding.make_step_inputs(length) | {"logits": logits}
        arrays |= name_cache(PAST_NAMES, [x[index] for x in views])
        arrays |= name_cache(PRESENT_NAMES, [x[index + 1] for x in views])
        run = bind_session(session, arrays)

        def run_step() -> Array:
            run()
            return logits

        return run_step

    return cycle_steps([create_step(*step) for step in enumerate(decoding.lengths)])


# ---- OpenVINO


def select_inputs(request: Any, arrays: dict[str, Array]) -> dict[str, Array]:  # noqa: ANN401
    names = {name for port in request.model_inputs for name in port.names}
    return {name: x for name, x in arrays.items() if name in names}


def load_openvino_decoder(decoding: Decoding, directory: Path, threads: int) -> Runner:
    """Two requests take turns, and each reads the other's present tensors without a copy."""
    import openvino

    first_request = create_openvino_request(directory / ONNX_FILE, threads)
    requests = first_request, first_request.get_compiled_model().create_infer_request()
    initial_past = [openvino.Tensor(decoding.read_past(name)) for name in PAST_NAMES]

    def run_step(index: int, inputs: dict[str, Array]) -> Array:
        request, previous = requests[index % 2], requests[1 - index % 2]
        past = map(previous.get_tensor, PRESENT_NAMES) if index else initial_past
        for name, tensor in zip(PAST_NAMES, past, strict=True):
            request.set_tensor(name, tensor)
        return np.asarray(request.infer(inputs, share_inputs=True, share_outputs=True)[0])

    return cycle_steps(
        [
            partial(run_step, i, select_inputs(first_request, decoding.make_step_inputs(length)))
            for i, length in enumerate(decoding.lengths)
        ]
    )


def read_stateful_model(path: Path) -> Any:  # noqa: ANN401
    """Moves the cache into the model, in the form that Optimum Intel exports."""
    import openvino
    from openvino import opset13
    from openvino._offline_transformations import apply_make_stateful_transformation

    model = openvino.Core().read_model(path)
    model.reshape({name: [-1, *get_cache_shape(-1)[1:]] for name in PAST_NAMES})
    beam_index = opset13.parameter([-1], np.int32, name="beam_idx")
    beam_index.output(0).get_tensor().set_names({"beam_idx"})
    model.add_parameters([beam_index])
    for port in map(model.input, PAST_NAMES):
        consumers = port.get_target_inputs()
        reordered = opset13.gather(port, beam_index, opset13.constant(0))
        for consumer in consumers:
            consumer.replace_source_output(reordered.output(0))
    model.validate_nodes_and_infer_types()
    apply_make_stateful_transformation(model, dict(zip(PAST_NAMES, PRESENT_NAMES, strict=True)))
    batch = opset13.gather(opset13.shape_of(model.input("input_ids")), [0], 0)
    empty_shape = opset13.concat([batch, np.array(get_cache_shape(0)[1:])], 0)
    for node in model.get_ops():
        if node.get_type_name() == "ReadValue":
            node.set_arguments([opset13.broadcast(np.float32(0), empty_shape)])
    model.validate_nodes_and_infer_types()
    return model


def load_stateful_openvino_decoder(decoding: Decoding, directory: Path, threads: int) -> Runner:
    """The first step of a cycle also restores the state, which the median of the times excludes."""
    import openvino

    request = create_openvino_request(read_stateful_model(directory / ONNX_FILE), threads)
    initial_past = {
        past + present: openvino.Tensor(decoding.read_past(past))
        for past, present in zip(PAST_NAMES, PRESENT_NAMES, strict=True)
    }

    def run_step(length: int, inputs: dict[str, Array]) -> Array:
        if not length:
            request.reset_state()
        elif length == decoding.past_length:
            for state in request.query_state():
                state.state = initial_past[state.name]
        return np.asarray(request.infer(inputs, share_inputs=True, share_outputs=True)[0])

    beam: dict[str, Array] = {"beam_idx": np.zeros(1, np.int32)}
    return cycle_steps(
        [
            partial(run_step, n, select_inputs(request, decoding.make_step_inputs(n) | beam))
            for n in decoding.lengths
        ]
    )

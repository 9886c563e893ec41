"""InferenceSession."""

import copy
import os
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from kiln._api import KilnError
from kiln._arrays import Array
from kiln._executable import Executable
from kiln._loading import Buffer, LoadRequest
from kiln._native import lib
from kiln.onnxruntime._declarations import ModelMetadata, NodeArg, read_declarations
from kiln.onnxruntime._options import RunOptions, SessionOptions
from kiln.onnxruntime._values import IOBinding, OrtValue
from kiln.onnxruntime._variants import Feed, Variants
from kiln.onnxruntime.capi import onnxruntime_pybind11_state as errors

CPU_PROVIDER = "CPUExecutionProvider"
Providers = Sequence[str | tuple[str, dict[Any, Any]]] | None
Buffers = Mapping[str, Array | None]


def translate_error(error: KilnError, invalid_type: type[Exception]) -> Exception:
    """Returns `error` as one of ONNX Runtime's exceptions: `invalid_type` for KILN_INVALID."""
    if error.status == "KILN_UNSUPPORTED":
        return errors.NotImplemented(str(error))
    return (invalid_type if error.status == "KILN_INVALID" else errors.Fail)(str(error))


@contextmanager
def translate_errors(invalid_type: type[Exception]) -> Iterator[None]:
    try:
        yield
    except KilnError as error:
        raise translate_error(error, invalid_type) from None


def make_request(model: str | os.PathLike[str] | Buffer) -> LoadRequest:
    """The request stays valid for later variants, whatever the caller does to `model`."""
    if isinstance(model, Buffer):
        return LoadRequest(bytes(model))
    path = Path(model).absolute()
    if not path.exists():
        raise errors.NoSuchFile(f"cannot load {os.fspath(model)!r}: there is no such file")
    return LoadRequest(path)


def warn_of_ignored_options(options: SessionOptions) -> None:
    for name in ("enable_profiling", "optimized_model_filepath"):
        if getattr(options, name):
            warnings.warn(f"Kiln writes no file for SessionOptions.{name}", stacklevel=3)


class InferenceSession:
    """A model that is compiled by Kiln. Any number of threads may run it at once."""

    def __init__(
        self,
        path_or_bytes: str | os.PathLike[str] | Buffer,
        sess_options: SessionOptions | None = None,
        providers: Providers = None,
        provider_options: Sequence[dict[Any, Any]] | None = None,
        **tuning_options: object,
    ) -> None:
        options = self._options = sess_options or SessionOptions()
        warn_of_ignored_options(options)
        self.set_providers(providers, provider_options)
        request = make_request(path_or_bytes)
        with translate_errors(errors.InvalidProtobuf):
            model = self._model = read_declarations(request, options._axis_sizes)
        threads = max(options.intra_op_num_threads, 0)
        self._variants = Variants(request, model, threads, bool(options._axis_sizes))
        with translate_errors(errors.InvalidGraph):
            program = self._variants.load_default()
        self._outputs = model.outputs
        if program is not None:
            axis_names = {s for x in model.inputs for s in x.shape or () if isinstance(s, str)}
            values = program.outputs
            self._outputs = [y.refine(values[y.name], axis_names) for y in model.outputs]
        self._output_names = [y.name for y in model.outputs]  # May repeat a name.
        self._output_indices = {name: i for i, name in enumerate(dict.fromkeys(self._output_names))}
        self._input_names = {x.name for x in model.inputs + model.optional_inputs}
        self._required_names = {x.name for x in model.inputs}
        self._executable = self._variants.get_only_executable()

    # ---- The model

    def get_inputs(self) -> list[NodeArg]:
        return [x.to_node_arg() for x in self._model.inputs]

    def get_overridable_initializers(self) -> list[NodeArg]:
        return [x.to_node_arg() for x in self._model.optional_inputs]

    def get_outputs(self) -> list[NodeArg]:
        return [y.to_node_arg() for y in self._outputs]

    def get_modelmeta(self) -> ModelMetadata:
        return copy.deepcopy(self._model.metadata)

    # ---- Options

    def get_session_options(self) -> SessionOptions:
        return self._options

    def get_providers(self) -> list[str]:
        return [CPU_PROVIDER]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {CPU_PROVIDER: {}}

    def set_providers(
        self, providers: Providers = None, provider_options: Sequence[dict[Any, Any]] | None = None
    ) -> None:
        """Warns of each provider but the CPU's, as a build of ONNX Runtime that lacks it does."""
        for provider in providers or ():
            name = provider if isinstance(provider, str) else provider[0]
            if name != CPU_PROVIDER:
                warnings.warn(f"provider {name!r} is not available: using the CPU", stacklevel=2)

    def enable_fallback(self) -> None:
        """There is no other provider to fall back from."""

    def disable_fallback(self) -> None:
        """There is no other provider to fall back from."""

    def end_profiling(self) -> str:
        return ""

    # ---- Running

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Feed,
        run_options: RunOptions | None = None,
    ) -> list[Array]:
        outputs = self._execute(input_feed, run_options, None)
        return self._select_outputs(outputs, output_names or self._output_names)

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        feed = {name: value.numpy() for name, value in input_dict_ort_values.items()}
        return list(map(OrtValue, self.run(output_names, feed, run_options)))

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Feed,
        callback: Callable[[list[Array], Any, str], object],
        user_data: object,
        run_options: RunOptions | None = None,
    ) -> None:
        """Calls `callback` on another thread, with the outputs, `user_data` and any error."""
        feed = dict(input_feed)

        def run_and_report() -> None:
            try:
                outputs, message = self.run(output_names, feed, run_options), ""
            except Exception as error:
                outputs, message = [], str(error)
            callback(outputs, user_data, message)

        threading.Thread(target=run_and_report).start()

    def io_binding(self) -> IOBinding:
        return IOBinding(self._input_names, self._output_indices)

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        buffers = iobinding._buffers
        outputs = self._execute(iobinding._inputs, run_options, buffers)
        results = self._select_outputs(outputs, list(buffers))
        iobinding._results = list(map(fill_buffer, buffers, buffers.values(), results))

    def _select_outputs(self, outputs: Sequence[Array], names: Sequence[str]) -> list[Array]:
        try:
            return [outputs[self._output_indices[name]] for name in names]
        except KeyError as error:
            raise errors.InvalidArgument(
                f"the model has no output {error}; its outputs are {list(self._output_indices)}"
            ) from None

    def _execute(
        self, feed: Feed, run_options: RunOptions | None, buffers: Buffers | None
    ) -> Sequence[Array]:
        executable = self._executable
        if executable is None or feed.keys() != self._required_names:
            self._check_feed(feed)
            executable = None
        try:
            if executable is not None:
                try:
                    return call_executable(executable, feed, run_options, buffers)
                except KilnError:  # Comparing the axes only now keeps that out of every call.
                    if not self._variants.departs_from_declarations(feed):
                        raise
            return call_executable(self._variants.get_executable(feed), feed, run_options, buffers)
        except KilnError as error:
            raise translate_error(error, errors.InvalidArgument) from None
        except (TypeError, ValueError) as error:
            raise errors.InvalidArgument(str(error)) from None

    def _check_feed(self, feed: Feed) -> None:
        if missing := [x.name for x in self._model.inputs if x.name not in feed]:
            raise ValueError(f"the inputs {missing} are missing from input_feed, {list(feed)}")
        if unknown := [name for name in feed if name not in self._input_names]:
            raise errors.InvalidArgument(f"input_feed has {unknown}, which the model does not take")


def call_executable(
    executable: Executable, feed: Feed, run_options: RunOptions | None, buffers: Buffers | None
) -> Sequence[Array]:
    inputs = tuple(map(feed.__getitem__, executable.input_names))
    out = None
    if buffers:
        out = [
            None if lib.kiln_output_depends_on_data(executable._handle, i) else buffers.get(name)
            for i, name in enumerate(executable.output_names)
        ]
    if run_options is None:
        outputs = executable(*inputs, out=out)
    else:
        with executable._borrow_context() as context, run_options._control(context):
            outputs = context._call(inputs, out)
    return outputs if isinstance(outputs, tuple) else (outputs,)


def fill_buffer(name: str, buffer: Array | None, result: Array) -> Array:
    """Copies an output whose size depends on data to its buffer. Others are there already."""
    if buffer is None or buffer is result:
        return result
    if buffer.shape != result.shape or buffer.dtype != result.dtype:
        raise errors.InvalidArgument(
            f"output {name!r} is {result.dtype}{list(result.shape)}, but is bound to "
            f"{buffer.dtype}{list(buffer.shape)}"
        )
    np.copyto(buffer, result)
    return buffer

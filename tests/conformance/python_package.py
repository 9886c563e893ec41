"""Tests the Python package's interoperation with Ray and PyTorch."""

import os
import sys
import tempfile
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np

import kiln
from bench.zoo import CLASSIFIERS, make_images
from tests.support import tensor_checks
from tests.support.dlpack import Producer
from tests.support.programs import (
    MODEL,
    ROOT,
    X,
    Y,
    assert_close,
    assert_raises,
    get_command_output,
)

FILE_COUNT, WORKER_COUNT = 24, 2


def create_offline_ray_environment(home):
    """Returns the environment variables that keep Ray from contacting other hosts.

    Even with usage statistics disabled, Ray reports that they are disabled. It also queries the
    cloud metadata servers, unless `home` contains a cluster configuration file.
    """
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    return {
        "HOME": str(home),
        "RAY_USAGE_STATS_REPORT_URL": "nowhere",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # On Linux too, this binds Ray to loopback.
    }


def start_cluster():
    """Starts a head node with no CPUs, and one-CPU nodes that have no compiler and no cache."""
    from ray.cluster_utils import Cluster

    with patch.dict(os.environ, KILN_COMPILER="/absent", KILN_CACHE_DIR="/proc/absent"):
        cluster = Cluster(True, head_node_args={"num_cpus": 0, "include_dashboard": False})
        for _ in range(WORKER_COUNT):
            cluster.add_node(num_cpus=1)
    return cluster


def check_ray_batch_inference(model, published_directory):
    directory = model.get_directory(published_directory)
    inputs = {f"image.{i}": make_images(1 + i % 3, seed=i) for i in range(FILE_COUNT)}
    with (
        tempfile.TemporaryDirectory() as temporary_path,
        patch.dict(os.environ, create_offline_ray_environment(Path(temporary_path))),
    ):
        work_directory = Path(temporary_path)
        for stem, x in inputs.items():
            np.save(work_directory / f"{stem}.npy", x)
        cluster = start_cluster()
        try:
            example = [sys.executable, ROOT / "examples/batch_inference.py"]
            stdout = get_command_output(
                *example,
                directory,
                work_directory,
                work_directory / "out",
                "--address",
                cluster.address,
            )
        finally:
            cluster.shutdown()
        assert f"{WORKER_COUNT} workers ran {FILE_COUNT} files" in stdout, stdout
        executable = kiln.load(directory).compile(threads=1)
        for stem, x in inputs.items():
            assert np.array_equal(
                np.load(work_directory / f"out/{stem}.npz")["arr_0"], executable(x)
            ), stem
    return f"{FILE_COUNT} files, equal bit for bit"


def check_torch_zero_copy():
    import torch

    x, y = torch.zeros(X.shape), torch.zeros(Y.shape)
    context = kiln.Context(kiln.load(MODEL).compile())
    context.bind(x, out=y)
    x += torch.from_numpy(X)  # After binding, so a copy would still hold zeros.
    assert torch.from_dlpack(context.run()).data_ptr() == y.data_ptr()
    assert_close(y.numpy(), Y)
    return "input and output"


def check_torch_reallocation():
    import torch

    for check in tensor_checks.CHECKS:
        check(torch.tensor)

    context = kiln.Context(tensor_checks.compile_adder())
    x = torch.ones(1 << 20)
    context.bind(x[4:8])
    x.share_memory_().add_(1)
    assert context.run().tolist() == [2.5] * 4

    x = torch.ones(1 << 20)
    context.bind(x.numpy()[4:8])
    x.share_memory_()
    assert_raises(ValueError, "freed memory", context.run)

    x = torch.ones(1 << 20)
    context.bind(Producer(x))
    x.untyped_storage().resize_(0)
    assert_raises(ValueError, "no memory", context.run)
    return f"{len(tensor_checks.CHECKS)} checks, and views"


def check_torch_negative_bit():
    import torch

    for values in ([1 + 2j], [1 + 2j, 3 + 4j]):  # Contiguous, and strided.
        expected = np.array(values, np.complex64).conj().imag.copy()
        tensor_checks.check_a_negated_view(torch.tensor(values).conj().imag, expected)
    return "resolved or rejected"


def list_checks(published_directory):
    yield (
        "batch inference on Ray",
        partial(check_ray_batch_inference, CLASSIFIERS[2], published_directory),
    )
    yield "PyTorch's tensors are shared", check_torch_zero_copy
    yield "PyTorch's tensors may move", check_torch_reallocation
    yield "PyTorch's negative bit", check_torch_negative_bit

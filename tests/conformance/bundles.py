"""The OCR models as bundles, over 500 sizes each, in a read-only install with no compiler."""

import json
import os
import shutil
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import kiln
from bench import compute_relative_error
from bench.engines import load_paddle_reference
from bench.sizes import SHAPE_BENCHMARKS, sample_distinct_shapes
from bench.zoo import make_images
from tests.conformance.command import check_errors
from tests.support.installs import find_installed_file, install
from tests.support.programs import get_command_output

PADDLE_CHECK_INTERVAL = 25
UNPRIVILEGED_USER = (
    {"user": "nobody"} if os.geteuid() == 0 else {}
)  # Root ignores file permissions.


def sum_megabytes(*paths):
    return sum(path.lstat().st_size for path in paths if not path.is_dir()) / 1e6


def deploy_bundle(model, work_directory):
    """Installs Kiln without its compiler. Returns the paths of the command and of the bundle."""
    prefix = install(work_directory)
    command, bundle = prefix / "bin/kiln", prefix / "model.kiln"
    get_command_output(command, "compile", model, "-o", bundle)
    find_installed_file(prefix, "kiln-compiler").unlink()
    for development_directory in ("include", "share", "cmake", "pkgconfig"):
        shutil.rmtree(find_installed_file(prefix, development_directory))
    get_command_output("chmod", "-R", "a=rX", prefix)
    return command, bundle


def check_all_sizes(model, sample_shape, published_directory):
    directory = model.get_directory(published_directory)
    executable, reference, errors = (
        kiln.load(directory).compile(),
        load_paddle_reference(directory),
        [],
    )
    with tempfile.TemporaryDirectory() as temporary_path:
        work_directory = Path(temporary_path)
        work_directory.chmod(0o1777)
        command, bundle = deploy_bundle(directory, work_directory)
        run_command = [
            command,
            "run",
            bundle,
            "--input",
            work_directory / "x.npy",
            "--output-dir",
            work_directory,
            "--json",
        ]
        shapes = sample_distinct_shapes(sample_shape, seed=9)
        for i, (batch, *shape) in enumerate(shapes):
            x = make_images(batch, tuple(shape), seed=i)
            np.save(work_directory / "x.npy", x)
            report = json.loads(
                get_command_output(*run_command, env={}, **UNPRIVILEGED_USER)
            )  # No PATH, and no cache.
            y = np.load(report["outputs"][0]["file"])
            assert np.array_equal(y, executable(x)), x.shape
            if i % PADDLE_CHECK_INTERVAL == 0:
                errors.append(compute_relative_error(y, reference(x)))
        bundle_megabytes = sum_megabytes(bundle)
        install_megabytes = sum_megabytes(*bundle.parent.rglob("*")) - bundle_megabytes
        sizes = f"install {install_megabytes:.2f} MB, bundle {bundle_megabytes:.2f} MB"
    return f"{len(shapes)} sizes; {check_errors(errors)}; {sizes}"


def list_checks(published_directory):
    for model, sample_shape, _ in SHAPE_BENCHMARKS:
        yield (
            f"{model.name} as a bundle",
            partial(check_all_sizes, model, sample_shape, published_directory),
        )

"""Serialising executables, errors and bundles for other processes."""

import os
import pickle
import sys

import numpy as np
import pytest

import kiln
from tests.support.programs import MODEL, X, Y, assert_close, get_command_output


def build_scaler():
    p = kiln.Program()
    p.output("y", p.input("x", "float32", ["n"]) * p.parameter("w", np.float32(2)))
    return p


def test_another_process_runs_a_pickle_with_no_compiler_and_no_cache(tmp_path):
    (tmp_path / "job").write_bytes(pickle.dumps((kiln.load(MODEL).compile(), X[:1])))
    script = "import pickle, numpy; f, x = pickle.load(open('job', 'rb')); numpy.save('y', f(x))"
    environment = os.environ | {
        "KILN_COMPILER": "/absent",
        "KILN_CACHE_DIR": str(tmp_path / "cache"),
    }
    get_command_output(sys.executable, "-c", script, cwd=tmp_path, env=environment)
    assert_close(np.load(tmp_path / "y.npy"), Y[:1])


def test_a_pickle_keeps_options_and_replaced_parameters():
    executable = build_scaler().compile(threads=1, target="portable")
    executable.set_parameter("w", np.float32(5))
    for _ in range(2):
        executable = pickle.loads(pickle.dumps(executable))
        assert executable([1, 2]).tolist() == [5, 10]
        assert executable.info[:2] == ("portable", 1)


def test_pickling_errors_give_the_reason():
    with pytest.raises(pickle.PicklingError, match="picklable=False"):
        pickle.dumps(build_scaler().compile(picklable=False))
    program = build_scaler()
    executable = program.compile()
    program.output("z", -program.outputs["y"])
    with pytest.raises(pickle.PicklingError, match="grown"):
        pickle.dumps(executable)


def test_a_pickled_error_keeps_its_message_and_status():
    with pytest.raises(kiln.KilnError) as raised:
        kiln.Program().input("x", "float32", [-2])
    copy = pickle.loads(pickle.dumps(raised.value))
    assert (str(copy), copy.status) == (str(raised.value), "KILN_INVALID")


def test_a_bundle_loads_from_its_file_and_from_its_bytes(tmp_path):
    path = tmp_path / "scaler.kiln"
    build_scaler().save_bundle(path, ["portable"])
    for program in (kiln.load(path), kiln.load_bundle(path.read_bytes())):
        assert program.bundle_targets == ["portable"]
        assert program.compile()([3]).tolist() == [6]
    with pytest.raises(kiln.KilnError, match="truncated"):
        kiln.load_bundle(path.read_bytes()[:-1])


def test_an_executable_pickles_after_its_file_is_deleted(tmp_path):
    weights = np.arange(300 * 200, dtype=np.float32).reshape(300, 200) % 17
    x = np.ones((1, 300), np.float32)
    p = kiln.Program()
    p.output("y", p.input("x", "float32", [1, 300]) @ p.constant(weights))
    path = tmp_path / "product.kiln"
    p.save_bundle(path)
    executables = [kiln.load(path).compile(), kiln.map_bundle(path).compile()]
    p.save_bundle(path, pack=False)
    assert path.stat().st_size < 1.5 * weights.nbytes
    executables.append(kiln.map_bundle(path).compile())
    path.unlink()
    for executable in executables:
        assert pickle.loads(pickle.dumps(executable))(x).tolist() == (x @ weights).tolist()

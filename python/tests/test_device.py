"""GPU arrays, through a mock DLPack producer on the CUDA emulator."""

import importlib
import os

import numpy as np
import pytest
import scipy.linalg

from matrices import DTYPES, assert_matches, get_adjoint, make_array, make_definite, make_general
from tessera import linalg

pytestmark = pytest.mark.skipif("EMULATED_GPUS" not in os.environ, reason="it needs the CUDA emulator")


@pytest.fixture
def to_gpu():
    return importlib.import_module("mock_gpu").asarray


@pytest.mark.parametrize("batch_shape", [(), (2, 1)])
@pytest.mark.parametrize("dtype", DTYPES)
def test_lu_routines_match_numpy(rng, to_gpu, dtype, batch_shape):
    a, b = make_general(rng, 9, dtype, batch_shape), make_array(rng, (3, 9, 2), dtype)
    device_a = to_gpu(a)
    assert_matches(linalg.solve(device_a, to_gpu(b)).get(), np.linalg.solve(a, b))
    assert_matches(linalg.solve(device_a, to_gpu(b), transposed=True).get(), np.linalg.solve(a.mT, b))
    assert_matches(linalg.inv(device_a).get(), np.linalg.inv(a))
    factors = linalg.lu_factor(device_a)
    assert_matches(factors[1].get(), scipy.linalg.lu_factor(a)[1])
    assert_matches(linalg.lu_solve(factors, to_gpu(b[0, :, 0]), 2).get(), np.linalg.solve(get_adjoint(a), b[0, :, 0]))
    assert (device_a.get() == a).all()


@pytest.mark.parametrize("lower", [False, True])
@pytest.mark.parametrize("dtype", DTYPES)
def test_cholesky_routines_match_numpy(rng, to_gpu, dtype, lower):
    a, b = make_definite(rng, 9, dtype), make_array(rng, 9, np.float32)
    triangle = to_gpu(np.tril(a) if lower else np.triu(a))
    assert_matches(linalg.cholesky(triangle, lower).get(), np.linalg.cholesky(a, upper=not lower))
    assert_matches(linalg.solve(triangle, to_gpu(b), lower, assume_a="pos").get(), np.linalg.solve(a, b))
    assert_matches(linalg.cho_solve(linalg.cho_factor(triangle, lower), to_gpu(b)).get(), np.linalg.solve(a, b))


def test_bad_input_raises_an_error_that_names_the_cause(to_gpu):
    identity = to_gpu(np.eye(2))
    for call, exception, message in [
        (lambda: linalg.inv(to_gpu(np.ones((2, 2)))), linalg.LinAlgError, "Singular matrix: pivot 2"),
        (lambda: linalg.cho_factor(to_gpu(-np.eye(2))), linalg.LinAlgError, "not positive definite"),
        (lambda: linalg.inv(to_gpu(np.ones((2, 3)))), linalg.LinAlgError, "square"),
        (lambda: linalg.lu_factor(to_gpu(np.nan * np.eye(2))), ValueError, "infs or NaNs"),
        (lambda: linalg.solve(identity, np.ones(2)), ValueError, "b must be on the same GPU"),
        (lambda: linalg.solve(identity, to_gpu(np.ones(3))), ValueError, "2 rows"),
        (lambda: linalg.inv(to_gpu(np.eye(2, dtype=int))), TypeError, "int64"),
        (lambda: linalg.inv(identity, assume_a="sym"), NotImplementedError, "assume_a"),
    ]:
        with pytest.raises(exception, match=message):
            call()


def test_a_cuda_failure_raises_runtime_error(to_gpu):
    """The exception passes from the GPU module's C++ runtime to the extension's."""
    control = importlib.import_module("mock_gpu").get_control()
    a = to_gpu(4 * np.eye(3))
    linalg.cholesky(a, lower=True)
    first_call = control.calls
    linalg.cholesky(a, lower=True)
    control.failing_call = control.calls + (control.calls - first_call) // 2
    with pytest.raises(RuntimeError, match="tessera: dpotrf: .* failed"):
        linalg.cholesky(a, lower=True)
    assert (linalg.cholesky(a, lower=True).get() == 2 * np.eye(3)).all()

import copy
import threading

import numpy as np
import pytest
import scipy.linalg

from matrices import DTYPES, assert_matches, get_adjoint, make_array, make_definite, make_general, store_randomly
from tessera import linalg


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("kind", [linalg.Cholesky, linalg.LU, linalg.LDLT])
def test_members_match_numpy(rng, kind, dtype):
    make_matrix = make_general if kind is linalg.LU else make_definite
    a = make_matrix(rng, 9, dtype)
    factors = kind(store_randomly(rng, a))
    for _ in range(2):
        b = make_array(rng, (len(a), 3), dtype)
        assert (bool(factors), factors.order, factors.dtype) == (True, len(a), dtype)
        assert_matches(factors.solve(store_randomly(rng, b)), np.linalg.solve(a, b))
        assert_matches(factors.solve(b[:, 0], "T"), np.linalg.solve(a.T, b[:, 0]))
        assert_matches(factors.inv(), np.linalg.inv(a))
        assert factors.slogdet() == pytest.approx(np.linalg.slogdet(a), rel=1e-4)
        assert 0.5 < factors.rcond() * np.linalg.cond(a, 1).real < 3
        a = make_matrix(rng, 40, dtype)
        factors.refactor(a)


def test_cholesky_appends_rows_and_applies_its_factor(rng):
    a, b = make_definite(rng, 12, np.complex128), make_array(rng, (12, 2), np.complex128)
    factors = linalg.Cholesky(np.triu(a[:9, :9]), lower=False)
    with pytest.raises(linalg.LinAlgError, match="order 10"):
        factors.append(-a[9:])
    factors.append(a[9:])
    lower = np.linalg.cholesky(a)
    assert_matches(factors.factors, lower)
    assert_matches(factors.apply_l(b, "C"), get_adjoint(lower) @ b)
    assert_matches(factors.apply_l_inverse(b), np.linalg.solve(lower, b))


def test_lu_has_the_factors_of_scipy_and_takes_complex_right_hand_sides(rng):
    a, b = make_general(rng, 7), make_array(rng, 7, np.complex128)
    factors, expected = linalg.LU(a), scipy.linalg.lu_factor(a)
    assert_matches(factors.factors, expected[0])
    assert_matches(factors.pivots, expected[1])
    assert_matches(factors.solve(b), np.linalg.solve(a, b))


def test_ldlt_counts_eigenvalues():
    factors = linalg.LDLT([[0, 1, 0], [1, 0, 0], [0, 0, 0]])
    assert factors.inertia() == (1, 1, 1)
    assert factors.pivots.tolist() == [-2, -2, 3]


def test_misuse_raises_an_error():
    factors = linalg.Cholesky(np.diag([1, -1]))
    assert (bool(factors), factors.info) == (False, 2)
    with pytest.raises(linalg.LinAlgError, match="not positive definite"):
        factors.solve([1, 1])
    with pytest.raises(TypeError, match="factors are real"):
        factors.refactor(1j * np.eye(2))
    with pytest.raises(ValueError, match="2 rows"):
        factors.solve([1, 1, 1])
    with pytest.raises(TypeError, match="cannot be copied"):
        copy.copy(factors)


def test_refactor_releases_the_gil_and_rejects_concurrent_use(rng):
    a = make_general(rng, 300)
    factors = linalg.LU(a)
    is_rejected = threading.Event()

    def refactor_until_rejected():
        while not is_rejected.is_set():
            factors.refactor(a)

    thread = threading.Thread(target=refactor_until_rejected)
    thread.start()
    try:
        with pytest.raises(RuntimeError, match="concurrently"):
            for _ in range(10**8):
                assert factors.order == 300
    finally:
        is_rejected.set()
        thread.join()

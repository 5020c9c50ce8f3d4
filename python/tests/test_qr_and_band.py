import numpy as np
import pytest
import scipy.linalg

from matrices import DTYPES, assert_matches, get_adjoint, make_array, make_definite, store_randomly
from tessera import linalg

pytestmark = pytest.mark.parametrize("dtype", DTYPES)


def make_conditioned(rng, shape, dtype):
    return make_array(rng, shape, dtype) + 20 * np.eye(*shape[-2:], dtype=dtype)


@pytest.mark.parametrize("shape", [(7, 7), (40, 9), (5, 23), (2, 3, 6, 4), (0, 3), (3, 0), (1, 1)])
def test_qr_matches_numpy(rng, dtype, shape):
    a = make_conditioned(rng, shape, dtype)
    for mode in ["reduced", "complete", "raw"]:
        for actual, expected in zip(linalg.qr(store_randomly(rng, a), mode), np.linalg.qr(a, mode), strict=True):
            assert_matches(actual, expected)
    assert_matches(linalg.qr(a, "r"), np.linalg.qr(a, "r"))
    lower, q = linalg.lq(a)
    assert_matches(lower @ q, a)
    assert_matches(np.tril(lower), lower)


def test_pivoted_qr_matches_scipy(rng, dtype):
    a = make_array(rng, (30, 12), dtype)
    expected = scipy.linalg.qr(a, mode="economic", pivoting=True)
    for actual_part, expected_part in zip(linalg.qr(a, "economic", pivoting=True), expected, strict=True):
        assert_matches(actual_part, expected_part)


@pytest.mark.parametrize("shape", [(30, 6), (6, 30), (8, 8), (3000, 5)])
def test_lstsq_matches_numpy(rng, dtype, shape):
    a, b = make_conditioned(rng, shape, dtype), make_array(rng, (shape[0], 2), dtype)
    for right in [b, b[:, 0]]:
        x, residuals, rank, _ = linalg.lstsq(store_randomly(rng, a), store_randomly(rng, right))
        expected = np.linalg.lstsq(a, right)
        assert_matches(x, expected[0])
        assert_matches(residuals, expected[1])
        assert rank == expected[2]
        a[:, -1] = a[:, 0]
    b[0, 0] = np.nan
    with pytest.raises(ValueError, match="b "):
        linalg.least_squares(a, b)


def test_qr_object_appends_rows(rng, dtype):
    a, b = make_conditioned(rng, (20, 5), dtype), make_array(rng, (20, 2), dtype)
    factors = linalg.QR(a[:12])
    factors.append_rows(a[12])
    factors.append_rows(a[13:])
    assert (factors.shape, factors.dtype) == (a.shape, dtype)
    assert_matches(factors.solve(b), np.linalg.lstsq(a, b)[0])
    assert_matches(factors.solve(1j * b[:, 0]), np.linalg.lstsq(a, 1j * b[:, 0])[0])
    assert_matches(factors.apply_q(a, "C")[:5], factors.r)
    assert_matches(factors.apply_q(b, "T"), factors.apply_q(np.eye(20, dtype=dtype)).T @ b)


@pytest.mark.parametrize("bandwidths", [(0, 0), (1, 1), (2, 5), (40, 3)])
def test_band_solvers_match_scipy(rng, dtype, bandwidths):
    lower, upper = bandwidths
    ab, b = make_array(rng, (lower + upper + 1, 60), dtype), make_array(rng, (60, 2), dtype)
    ab[upper] = 50
    expected = scipy.linalg.solve_banded(bandwidths, ab, b)
    assert_matches(linalg.solve_banded(bandwidths, store_randomly(rng, ab), store_randomly(rng, b)), expected)
    for is_lower, triangle in [(False, ab[: upper + 1]), (True, ab[upper:])]:
        factor = scipy.linalg.cholesky_banded(triangle, lower=is_lower)
        expected = scipy.linalg.cho_solve_banded((factor, is_lower), b)
        assert_matches(linalg.cholesky_banded(store_randomly(rng, triangle), lower=is_lower), factor)
        assert_matches(linalg.cholesky_banded([triangle, triangle], lower=is_lower)[1], factor)
        assert_matches(linalg.cho_solve_banded((store_randomly(rng, factor), is_lower), b), expected)
        assert_matches(linalg.solveh_banded(store_randomly(rng, triangle), b, lower=is_lower), expected)
    with pytest.raises(linalg.LinAlgError, match="pivot 1 "):
        linalg.solve_banded(bandwidths, 0 * ab, b)
    with pytest.raises(ValueError, match="l_and_u"):
        linalg.solve_banded((lower + 1, upper), ab, b)


def test_cholesky_updates_and_removes(rng, dtype):
    a, x = make_definite(rng, 12, dtype), make_array(rng, (12, 2), dtype)
    factors = linalg.Cholesky(a)
    factors.update(x)
    assert_matches(factors.factors, np.linalg.cholesky(a + x @ get_adjoint(x)))
    with pytest.raises(linalg.LinAlgError):
        factors.downdate(100 * x)
    factors.downdate(x[:, 0])
    factors.downdate(x[:, 1])
    factors.remove(-12)
    assert_matches(factors.factors, np.linalg.cholesky(a[1:, 1:]))


@pytest.mark.parametrize("lower", [False, True])
def test_pivoted_cholesky_finds_the_rank(rng, dtype, lower):
    x = make_array(rng, (12, 4), dtype)
    a = x @ get_adjoint(x)
    factor, rows = linalg.pivoted_cholesky(np.tril(a) if lower else np.triu(a), lower, 1e-3)
    assert factor.shape == (12, 4)
    assert_matches(factor @ get_adjoint(factor), a[rows][:, rows])
    for indefinite in [[[1, 2], [2, 1]], [[0, 1], [1, 0]], -np.eye(2)]:
        with pytest.raises(linalg.LinAlgError, match="not positive semidefinite"):
            linalg.pivoted_cholesky(np.array(indefinite, dtype), lower)

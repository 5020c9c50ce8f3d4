"""Random dtypes, sizes, storages and stacks against NumPy and SciPy."""

from dataclasses import dataclass

import numpy as np
import pytest
import scipy.linalg

from matrices import (
    DTYPES,
    assert_matches,
    choose,
    get_adjoint,
    make_array,
    make_definite,
    make_general,
    store_randomly,
)
from tessera import linalg

BATCH_SHAPES = [((), ())] * 4 + [((19,), (19,)), ((2, 3), ()), ((), (3,)), ((3, 1), (1, 2)), ((2, 1, 2), (2, 3, 2))]


@dataclass
class Case:
    dtype: type
    order: int
    batch_shape: tuple
    b: np.ndarray
    lower: bool


@pytest.fixture
def cases(rng):
    def make_case():
        dtype, order = choose(rng, DTYPES), choose(rng, [1, 2, 3, 5, 8, 17, 33, 70])
        batch_shape, b_batch_shape = choose(rng, BATCH_SHAPES)
        b_shape = choose(rng, [(order,), (*b_batch_shape, order, 1), (*b_batch_shape, order, 11)])
        return Case(dtype, order, batch_shape, make_array(rng, b_shape, dtype), choose(rng, [False, True]))

    return [make_case() for _ in range(120)]


def keep_triangle(a, lower):
    return np.tril(a) if lower else np.triu(a)


def overwrite_other_triangle(a, lower):
    return np.where(keep_triangle(np.ones(a.shape, bool), lower), a, a.dtype.type(77))


def apply_transpose(a, trans):
    return [a, a.swapaxes(-1, -2), get_adjoint(a)][trans]


def assert_each_matches(results, reference, a):
    for index in np.ndindex(a.shape[:-2]):
        for actual, expected in zip(results, reference(a[index]), strict=True):
            assert_matches(actual[index], expected)


def test_solve_matches_numpy(rng, cases):
    for case in cases:
        a = make_general(rng, case.order, case.dtype, case.batch_shape)
        assert_matches(linalg.solve(store_randomly(rng, a), store_randomly(rng, case.b)), np.linalg.solve(a, case.b))


def make_structured(rng, case):
    """Returns assume_a, the matrix, and an argument with other values where nothing may be read."""
    assume_a = choose(
        rng, ["gen", "sym", "her", "pos", "lower triangular", "upper triangular", "diagonal", "tridiagonal"]
    )
    a = stored = make_definite(rng, case.order, case.dtype, case.batch_shape)
    if assume_a == "gen":
        a = stored = make_general(rng, case.order, case.dtype, case.batch_shape)
    elif "triangular" in assume_a:
        a = keep_triangle(stored, "lower" in assume_a)
    elif "diagonal" in assume_a:
        distances = np.abs(np.subtract.outer(np.arange(case.order), np.arange(case.order)))
        a = stored * (distances <= (assume_a == "tridiagonal"))
    else:
        if assume_a == "sym":
            a = np.tril(a) + np.tril(a, -1).swapaxes(-1, -2)
        a = a if assume_a == "pos" else -a
        stored = overwrite_other_triangle(a, case.lower)
    return assume_a, a, store_randomly(rng, stored)


def test_solve_reads_only_the_assumed_structure(rng, cases):
    for case in cases:
        assume_a, a, stored = make_structured(rng, case)
        transposed = choose(rng, [False, True])
        x = linalg.solve(stored, case.b, case.lower, assume_a=assume_a, transposed=transposed)
        assert_matches(x, np.linalg.solve(apply_transpose(a, transposed), case.b))


def test_solve_with_report_reads_only_the_assumed_structure(rng, cases):
    for case in cases:
        case.batch_shape, b = (), make_array(rng, (case.order, 2), case.dtype)
        assume_a, a, stored = make_structured(rng, case)
        solution = linalg.solve_with_report(stored, b, assume_a=assume_a, lower=case.lower)
        assert solution
        assert_matches(solution.x, np.linalg.solve(a, b))


def test_inv_matches_numpy(rng, cases):
    for case in cases:
        a = make_general(rng, case.order, case.dtype, case.batch_shape)
        assert_matches(linalg.inv(store_randomly(rng, a)), np.linalg.inv(a))
        assume_a, a, stored = make_structured(rng, case)
        assert_matches(linalg.inv(stored, assume_a=assume_a, lower=case.lower), np.linalg.inv(a))


def test_cholesky_and_cho_solve_match_numpy(rng, cases):
    for case in cases:
        a = make_definite(rng, case.order, case.dtype, case.batch_shape)
        stored = store_randomly(rng, overwrite_other_triangle(a, case.lower))
        assert_matches(linalg.cholesky(stored, upper=not case.lower), np.linalg.cholesky(a, upper=not case.lower))
        c, lower = linalg.cho_factor(stored, case.lower)
        assert_matches(linalg.cho_solve((store_randomly(rng, c), lower), case.b), np.linalg.solve(a, case.b))


def test_lu_factor_and_lu_solve_match_scipy(rng, cases):
    for case in cases:
        a = make_general(rng, case.order, case.dtype, case.batch_shape)
        factors = linalg.lu_factor(store_randomly(rng, a))
        assert_each_matches(factors, scipy.linalg.lu_factor, a)
        trans = choose(rng, [0, 1, 2])
        x = linalg.lu_solve([store_randomly(rng, array) for array in factors], store_randomly(rng, case.b), trans)
        assert_matches(x, np.linalg.solve(apply_transpose(a, trans), case.b))


def test_lu_reconstructs_rectangular_matrices(rng, cases):
    for case in cases:
        a = make_array(rng, (*case.batch_shape, case.order, choose(rng, [1, 4, case.order, 40])), case.dtype)
        p, lower, upper = linalg.lu(store_randomly(rng, a))
        assert_matches(p @ lower @ upper, a)
        assert p.dtype == a.real.dtype
        assert (np.triu(lower) == np.eye(*lower.shape[-2:])).all()
        assert not np.tril(upper, -1).any()
        assert_matches(linalg.lu(a, permute_l=True)[0], p @ lower)
        np.testing.assert_array_equal(linalg.lu(a, p_indices=True)[0], p.argmax(axis=-1))


@pytest.mark.parametrize("options", [{}, {"permute_l": True}, {"p_indices": True}])
def test_lu_matches_scipy(rng, options):
    a = make_array(rng, (3, 9, 6))
    assert_each_matches(linalg.lu(a, **options), lambda matrix: scipy.linalg.lu(matrix, **options), a)


@pytest.mark.parametrize("lower", [False, True])
@pytest.mark.parametrize("hermitian", [False, True])
@pytest.mark.parametrize("dtype", [np.float64, np.complex128])
def test_ldl_matches_scipy(rng, dtype, hermitian, lower):
    for shape in [(1, 1), (2, 2), (7, 7), (40, 40), (2, 3, 6, 6)]:
        a = make_array(rng, shape, dtype)
        a = a + apply_transpose(a, 1 + hermitian)
        results = linalg.ldl(store_randomly(rng, overwrite_other_triangle(a, lower)), lower, hermitian)
        assert_each_matches(results, lambda matrix: scipy.linalg.ldl(matrix, lower, hermitian), a)


def test_solve_triangular_matches_numpy(rng, cases):
    for case in cases:
        stored = make_definite(rng, case.order, case.dtype, case.batch_shape) / (4 + case.order)
        trans, unit_diagonal = choose(rng, [0, 1, 2]), choose(rng, [False, True])
        a = keep_triangle(stored, case.lower)
        if unit_diagonal:
            a[..., range(case.order), range(case.order)] = 1
        x = linalg.solve_triangular(store_randomly(rng, stored), case.b, "NTC"[trans], case.lower, unit_diagonal)
        assert_matches(x, np.linalg.solve(apply_transpose(a, trans), case.b))


def test_determinants_match_numpy(rng, cases):
    for case in cases:
        a = make_general(rng, case.order, case.dtype, case.batch_shape) / (3 + case.order)
        assert_matches(linalg.det(store_randomly(rng, a)), np.linalg.det(a))
        for actual, expected in zip(linalg.slogdet(4 * a), np.linalg.slogdet(4 * a), strict=True):
            assert_matches(actual, expected)
            assert type(actual) is type(expected)


def test_matmul_matches_numpy(rng, cases):
    for case in cases:
        a = make_array(rng, (*case.batch_shape, choose(rng, [1, 6, 40]), case.order), case.dtype)
        assert_matches(linalg.matmul(store_randomly(rng, a), store_randomly(rng, case.b)), a @ case.b)
        assert_matches(linalg.matmul(a, a.swapaxes(-1, -2)), a @ a.swapaxes(-1, -2))


@pytest.mark.parametrize("order_flag", "CF")
def test_calls_that_run_on_a_queue_match_numpy(rng, order_flag):
    a = np.asarray(make_definite(rng, 1500, np.complex64), order=order_flag)
    b = make_array(rng, (1500, 2), np.complex64)
    assert_matches(a @ linalg.solve(a, b), b)
    factor = linalg.cholesky(a, lower=True)
    assert_matches(factor @ (get_adjoint(factor) @ b), a @ b)
    with pytest.raises(linalg.LinAlgError, match="order 1 of a"):
        linalg.cholesky(-a, lower=True)


def test_a_stack_of_several_chunks_matches_numpy(rng):
    a, b = make_general(rng, 4, np.complex64, (200_001,)), make_array(rng, (200_001, 4, 1), np.complex64)
    assert_matches(a @ linalg.solve(a, b), b)
    assert_matches(linalg.det(a)[::1000], np.linalg.det(a[::1000]))
    a[200_000] = 0
    with pytest.raises(linalg.LinAlgError, match=r"index \[200000\]"):
        linalg.inv(a)

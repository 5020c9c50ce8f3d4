"""Signatures, conversions, overwriting, exceptions and warnings."""

import inspect
import tracemalloc

import numpy as np
import pytest
import scipy.linalg

from matrices import assert_matches, make_array, make_definite, make_general
from tessera import linalg

SINGULAR = np.array([[1.0, 2.0], [2.0, 4.0]])
ONES = np.ones(2)


@pytest.mark.parametrize(
    "name", "solve inv cholesky cho_factor cho_solve lu_factor lu_solve lu ldl solve_triangular det".split()
)
def test_parameters_start_with_those_of_scipy(name):
    expected = list(inspect.signature(getattr(scipy.linalg, name)).parameters)
    assert list(inspect.signature(getattr(linalg, name)).parameters)[: len(expected)] == expected


@pytest.mark.parametrize("a_dtype", "?bilfdFD")
@pytest.mark.parametrize("b_dtype", "bfdF")
def test_dtypes_are_promoted_as_in_numpy(a_dtype, b_dtype):
    a, b = np.array([[1, 1], [0, 1]], a_dtype), np.array([3, 2], b_dtype)
    assert_matches(linalg.solve(a, b), np.linalg.solve(a, b))
    assert_matches(linalg.matmul(a, b[:, None]), a @ b[:, None])


def test_lists_and_broadcast_views_are_accepted():
    assert linalg.solve([[2, 0], [0, 4]], [2, 2]).tolist() == [1, 0.5]
    assert linalg.solve(2 * np.eye(2), np.broadcast_to(4.0, (2, 3))).tolist() == [[2] * 3] * 2
    assert linalg.det(np.broadcast_to(3 * np.eye(2), (4, 2, 2))).tolist() == [9] * 4


@pytest.mark.parametrize("shape", [(0, 0), (0, 3, 3), (2, 0, 0)])
def test_empty_arrays_match_numpy(shape):
    a = np.zeros(shape)
    assert_matches(linalg.solve(a, a, check_finite=True), np.linalg.solve(a, a))
    assert_matches(linalg.inv(a, assume_a="pos"), np.linalg.inv(a))
    assert_matches(linalg.cholesky(a, lower=True), np.linalg.cholesky(a))
    assert_matches(linalg.lu_solve(linalg.lu_factor(a), a), a)
    assert_matches(linalg.det(a), np.linalg.det(a))
    assert [factor.shape for factor in (*linalg.lu(a), *linalg.ldl(a)[:2])] == [shape] * 5


def test_a_product_with_no_terms_is_zero():
    assert linalg.matmul(np.ones((2, 0)), np.ones((0, 3))).tolist() == [[0] * 3] * 2


@pytest.mark.parametrize("order_flag", "CF")
def test_overwriting_returns_the_input_memory(rng, order_flag):
    a, b = (np.asarray(array, order=order_flag) for array in (make_definite(rng, 40), make_array(rng, (40, 3))))
    for function in [
        lambda array, flag: linalg.inv(array, flag),
        lambda array, flag: linalg.cholesky(array, True, flag),
        lambda array, flag: linalg.lu_factor(array, flag)[0],
        lambda array, flag: linalg.solve(a, array, overwrite_b=flag),
        lambda array, flag: linalg.solve_triangular(a, array, overwrite_b=flag),
    ]:
        argument = a.copy(order_flag)
        expected = function(argument, False)
        assert (argument == a).all()
        assert np.shares_memory(function(argument, True), argument)
        assert_matches(argument, expected)
    assert_matches(linalg.solve(a.copy(order_flag), b, overwrite_a=True), np.linalg.solve(a, b))


def test_read_only_and_overlapping_inputs_are_not_corrupted(rng):
    a = make_general(rng, 6)
    original, expected = a.copy(), np.linalg.solve(a, a[1])
    a.flags.writeable = False
    assert_matches(linalg.solve(a, a[1], overwrite_a=True, overwrite_b=True), expected)
    assert (a == original).all()
    assert_matches(linalg.solve(original, original[1], overwrite_a=True, overwrite_b=True), expected)


@pytest.mark.parametrize("order_flag", "CF")
def test_only_the_result_is_allocated_as_an_array(rng, order_flag):
    a = np.asarray(make_general(rng, 200), order=order_flag)
    tracemalloc.start()
    linalg.inv(a)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert a.nbytes <= peak_bytes < 1.1 * a.nbytes


def test_cholesky_warns_without_a_triangle():
    a = np.array([[4.0, 2.0], [2.0, 5.0]])
    with pytest.warns(linalg.DefaultTriangleWarning, match="lower= or upper="):
        assert linalg.cholesky(a).tolist() == [[2, 0], [1, 2]]
    assert linalg.cholesky(a, False).tolist() == linalg.cholesky(a, upper=True).tolist() == [[2, 1], [0, 2]]


def test_factors_are_interchangeable_with_those_of_scipy(rng):
    a, b = make_definite(rng, 5, batch_shape=(2,)), make_array(rng, (2, 5, 3))
    expected = np.linalg.solve(a, b)
    assert_matches(linalg.cho_solve(scipy.linalg.cho_factor(a), b), expected)
    assert_matches(scipy.linalg.cho_solve(linalg.cho_factor(a[0]), b[0]), expected[0])
    assert_matches(linalg.lu_solve(scipy.linalg.lu_factor(a), b), expected)


@pytest.mark.parametrize(
    ("call", "exception", "message"),
    [
        (lambda: linalg.solve(SINGULAR, ONES), np.linalg.LinAlgError, "Singular matrix: pivot 2 of a"),
        (lambda: linalg.inv([[np.eye(2), SINGULAR]] * 2), np.linalg.LinAlgError, r"index \[0, 1\]"),
        (lambda: linalg.solve(-np.eye(2), ONES, assume_a="pos"), np.linalg.LinAlgError, "not positive definite"),
        (lambda: linalg.cho_factor([np.eye(2), SINGULAR]), np.linalg.LinAlgError, r"order 2 of .* index \[1\]"),
        (lambda: linalg.solve_triangular(np.diag([1, 0]), ONES), np.linalg.LinAlgError, "pivot 2"),
        (lambda: linalg.inv(ONES), np.linalg.LinAlgError, r"shape \(2,\), but must have at least 2"),
        (lambda: linalg.det(np.ones((2, 3))), np.linalg.LinAlgError, "must be square"),
        (lambda: linalg.solve(np.eye(3), ONES), ValueError, "b has shape .* 3 rows"),
        (lambda: linalg.solve(np.eye(2), 1.0), ValueError, "at least 1 dimension"),
        (lambda: linalg.solve([np.eye(2)] * 2, np.ones((3, 2, 1))), ValueError, "cannot be broadcast"),
        (lambda: linalg.matmul(np.eye(2), np.eye(3)), ValueError, "x2 has shape"),
        (lambda: linalg.inv(np.eye(2, dtype=np.float16)), TypeError, "float16"),
        (lambda: linalg.inv(None), TypeError, "dtype object is not supported"),
        (lambda: linalg.solve(np.eye(2), ONES, assume_a="hilbert"), ValueError, "assume_a is 'hilbert'"),
        (lambda: linalg.solve_triangular(np.eye(2), ONES, trans=3), ValueError, "trans is 3"),
        (lambda: linalg.cholesky(np.eye(2), lower=True, upper=True), ValueError, "contradicts"),
        (lambda: linalg.lu_solve((np.eye(2), [0, 2**32]), ONES), ValueError, r"piv\[1\] is 4294967296"),
        (lambda: linalg.lu_solve((np.eye(2), [0]), ONES), ValueError, "piv has shape"),
        (lambda: linalg.lu_solve((np.eye(2), ONES), ONES), TypeError, "integers"),
        (lambda: linalg.cho_solve((np.eye(2), np.array([True, False])), ONES), ValueError, "same for all"),
        (lambda: linalg.solve(np.eye(2), [1, np.inf], check_finite=True), ValueError, "b contains infs or NaNs"),
        (lambda: linalg.inv(np.nan * SINGULAR, assume_a="gen"), ValueError, "a contains infs or NaNs"),
        (lambda: linalg.lu_factor([SINGULAR, np.nan * SINGULAR]), ValueError, "infs or NaNs"),
        (lambda: linalg.solve_with_report([np.eye(2)], ONES), ValueError, "must not be a stack"),
        (lambda: linalg.solve_with_report(np.ones((3, 2, 2)), ONES, assume_a="pos"), ValueError, r"\(3, 2, 2\).*stack"),
        (lambda: linalg.solve_with_report(np.ones((3, 2)), ONES, assume_a="sym"), ValueError, r"shape \(3, 2\)"),
        (lambda: linalg.solve_with_report(None, ONES, assume_a="pos"), TypeError, "dtype object is not supported"),
        (lambda: linalg.solve(np.ones((3, 2)), ONES, transposed=True), ValueError, r"shape \(3, 2\)"),
        (lambda: linalg.LU(np.eye(2)).solve(ONES.astype(np.clongdouble)), TypeError, r"dtype complex\d+ is not"),
    ],
)
def test_bad_input_raises_an_error_that_names_the_cause(call, exception, message):
    with pytest.raises(exception, match=message):
        call()


def test_nan_propagates_in_calls_that_numpy_accepts():
    assert np.isnan(linalg.solve(np.eye(2), [np.nan, np.nan])).all()
    assert np.isnan(linalg.det(np.nan * SINGULAR))


@pytest.mark.parametrize("assume_a", ["gen", "sym", "pos", "lower triangular"])
def test_assume_a_enables_the_condition_warning(assume_a):
    a = np.diag([2, 2e-20])
    assert linalg.LinAlgWarning is scipy.linalg.LinAlgWarning
    with pytest.warns(linalg.LinAlgWarning, match="rcond = 1e-20"):
        linalg.solve(a, ONES, assume_a=assume_a)
    with pytest.warns(linalg.LinAlgWarning, match="rcond = 1e-20"):
        linalg.inv(a, assume_a=assume_a)


@pytest.mark.parametrize("order_flag", "CF")
@pytest.mark.parametrize("diagonal", [(1e-310, 1), (1, 1e-310)])
def test_an_inverse_that_overflows_gives_the_condition_warning(diagonal, order_flag):
    with pytest.warns(linalg.LinAlgWarning, match="rcond = 0"):
        linalg.inv(np.asarray(np.diag(diagonal), order=order_flag), assume_a="gen")


def test_cho_solve_accepts_a_list_of_flags():
    factors = [[[2, 1], [0, 2]]] * 2
    assert linalg.cho_solve((factors, [False, False]), [6, 7]).tolist() == [[1, 1]] * 2


def test_factorizations_warn_as_in_scipy():
    with pytest.warns(linalg.LinAlgWarning, match="pivot 2"):
        linalg.lu_factor(SINGULAR)
    with pytest.warns(np.exceptions.ComplexWarning, match="hermitian=False"):
        assert linalg.ldl([[2 + 1j]])[1].tolist() == [[2]]


def test_determinants_handle_zero_and_extreme_pivots():
    assert linalg.det(SINGULAR) == 0
    assert linalg.slogdet(SINGULAR) == (0, -np.inf)
    assert linalg.slogdet(np.diag([np.inf, -1])) == (-1, np.inf)
    assert linalg.det(np.diag([2.0**900, 2.0**900, 2.0**-900, -(2.0**-899)])) == -2
    assert linalg.slogdet(1e300j * np.eye(6)) == pytest.approx((-1, 1800 * np.log(10)))


def test_solve_with_report_describes_the_solution(rng):
    a, b = make_definite(rng, 20), make_array(rng, 20)
    solution = linalg.solve_with_report(a, b)
    assert (solution.status, solution.method) == ("success", "cholesky")
    assert solution.backward_error < 1e-15
    assert 0.99 <= solution.rcond * np.linalg.cond(a, 1) < 3
    assert linalg.solve_with_report(scipy.linalg.hilbert(20), b).status == "ill_conditioned"
    assert linalg.solve_with_report(np.nan * a, b).status == "not_finite"
    solution = linalg.solve_with_report(SINGULAR, ONES)
    assert (bool(solution), solution.status, solution.info, solution.x) == (False, "singular", 2, None)

"""SciPy's band solvers. They work on a copy of `ab`, whatever `overwrite_ab` is."""

# ruff: noqa: ARG001

import operator

import numpy as np
from numpy.typing import ArrayLike

from tessera import _tessera
from tessera._conventions import Array


def solve_banded(
    l_and_u: tuple[int, int],
    ab: ArrayLike,
    b: ArrayLike,
    overwrite_ab: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Array:
    """Returns the solution of A X = B for l subdiagonals and u superdiagonals. A[i, j] is ab[u + i - j, j]."""
    lower, upper = map(operator.index, l_and_u)
    bands = np.asarray(ab)
    if min(lower, upper) < 0 or bands.shape[-2:-1] != (lower + upper + 1,):
        raise ValueError(f"l_and_u is {l_and_u} and ab has shape {bands.shape}: expected l, u ≥ 0 and l + u + 1 rows")
    return _tessera.solve_general_band(lower, upper, bands, b, bool(overwrite_b), bool(check_finite))


def solveh_banded(
    ab: ArrayLike,
    b: ArrayLike,
    overwrite_ab: bool = False,
    overwrite_b: bool = False,
    lower: bool = False,
    check_finite: bool = True,
) -> Array:
    """The same for a Hermitian positive definite A. The diagonal is the last row of `ab`, or with `lower` the first."""
    return _tessera.solve_definite_band(ab, b, bool(lower), False, bool(overwrite_b), bool(check_finite))


def cholesky_banded(ab: ArrayLike, overwrite_ab: bool = False, lower: bool = False, check_finite: bool = True) -> Array:
    """Returns Cholesky's factor of a band. Both have the storage of `solveh_banded`."""
    return _tessera.factor_definite_band(ab, bool(lower), bool(check_finite))


def cho_solve_banded(
    cb_and_lower: tuple[ArrayLike, bool], b: ArrayLike, overwrite_b: bool = False, check_finite: bool = True
) -> Array:
    """Returns the solution of A X = B, given the result of `cholesky_banded` and its `lower`."""
    factor, lower = cb_and_lower
    return _tessera.solve_definite_band(factor, b, bool(lower), True, bool(overwrite_b), bool(check_finite))

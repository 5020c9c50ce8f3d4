"""Dense solvers and factorizations with the interfaces of `numpy.linalg` and `scipy.linalg`.

Where both have a name, a call that NumPy accepts behaves as NumPy's, and SciPy's parameters add to it.
Leading axes are a stack of matrices, and broadcast.
"""

import warnings
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, get_args, overload

import numpy as np
from numpy.exceptions import ComplexWarning
from numpy.linalg import LinAlgError
from numpy.typing import ArrayLike

from tessera import _conventions, _device, _ldl, _tessera
from tessera._band import cho_solve_banded, cholesky_banded, solve_banded, solveh_banded
from tessera._conventions import GENERAL, Array, SlogdetResult, parse_transpose
from tessera._device import is_on_gpu
from tessera._factor_objects import LDLT, LU, Cholesky, Factorization, Inertia
from tessera._qr import QR, LeastSquaresSolution, QRResult, least_squares, lq, lstsq, qr

__all__ = [
    "LDLT",
    "LU",
    "QR",
    "LeastSquaresSolution",
    "QRResult",
    "least_squares",
    "lq",
    "lstsq",
    "qr",
    "cho_solve_banded",
    "cholesky_banded",
    "solve_banded",
    "solveh_banded",
    "pivoted_cholesky",
    "Cholesky",
    "DefaultTriangleWarning",
    "Factorization",
    "Inertia",
    "LinAlgError",
    "LinAlgWarning",
    "SlogdetResult",
    "Solution",
    "cho_factor",
    "cho_solve",
    "cholesky",
    "det",
    "inv",
    "ldl",
    "lu",
    "lu_factor",
    "lu_solve",
    "matmul",
    "slogdet",
    "solve",
    "solve_triangular",
    "solve_with_report",
]

if TYPE_CHECKING:
    LinAlgWarning = _conventions.FallbackLinAlgWarning
else:

    def __getattr__(name: str) -> type[RuntimeWarning]:
        if name == "LinAlgWarning":
            return _conventions.get_linalg_warning()
        raise AttributeError(f"module 'tessera.linalg' has no attribute {name!r}")


class DefaultTriangleWarning(UserWarning):
    """`cholesky` was called with neither `lower` nor `upper`."""


def _apply_assumption(a: ArrayLike, assume_a: str) -> tuple[ArrayLike, int]:
    """Returns `a` with zeros outside an assumed band, for which there is no special solver, and its structure."""
    structure = _conventions.parse_structure(assume_a)
    bandwidth = _conventions.BANDWIDTHS.get(assume_a)
    if bandwidth is None or np.ndim(a) < 2:
        return a, structure
    return np.tril(np.triu(a, -bandwidth), bandwidth), structure


def _transpose_if_square(a: ArrayLike) -> Any:  # noqa: ANN401
    """Returns any other `a` untransposed, so that the error for it names the caller's shape."""
    matrices: Any = a if is_on_gpu(a) else np.asarray(a)
    return matrices.swapaxes(-1, -2) if matrices.ndim >= 2 and matrices.shape[-1] == matrices.shape[-2] else matrices


def _warn_if_ill_conditioned(rcond: float, result: Array) -> None:
    if rcond < np.finfo(result.dtype).eps / 2:
        message = f"a is ill-conditioned (rcond = {rcond:.3g}), so the result may have no correct digit"
        warnings.warn(message, _conventions.get_linalg_warning(), stacklevel=3)


def solve(
    a: ArrayLike,
    b: ArrayLike,
    lower: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool | None = None,
    assume_a: str | None = None,
    transposed: bool = False,
) -> Array:
    """Returns the solution of A X = B, or with `transposed` of Aᵀ X = B. `b` is a vector if it has one dimension.

    `assume_a` names the structure of A, of which `lower` selects the triangle that is read. It also enables SciPy's
    checks: `check_finite` is then the default, and a single ill-conditioned matrix gives a `LinAlgWarning`.
    """
    is_checked = assume_a is not None
    a, structure = (a, GENERAL) if assume_a is None else _apply_assumption(a, assume_a)
    check_finite = is_checked if check_finite is None else bool(check_finite)
    if transposed:
        a, lower, structure = _transpose_if_square(a), not lower, _conventions.transpose_structure(structure)
    if is_on_gpu(a):
        return _device.solve_system(a, b, structure, bool(lower), check_finite)
    x, rcond = _tessera.solve_system(
        a, b, structure, bool(lower), bool(overwrite_a), bool(overwrite_b), check_finite, is_checked
    )
    if is_checked:
        _warn_if_ill_conditioned(rcond, x)
    return x


Status = Literal["success", "ill_conditioned", "inaccurate", "singular", "not_finite"]
Method = Literal["cholesky", "ldlt", "lu", "triangular"]


@dataclass(frozen=True, eq=False)
class Solution:
    """The result of `solve_with_report`. It is true if `status` is "success"."""

    x: Array | None
    """None if `status` is "singular" or "not_finite"."""
    status: Status
    method: Method
    mixed: bool
    """Whether the factors had single precision."""
    equilibrated: bool
    iterations: int
    """The steps of refinement."""
    info: int
    """For a singular A, its zero pivot counted from 1."""
    backward_error: float
    """‖b − A x‖∞ / (‖A‖∞ ‖x‖∞ + ‖b‖∞) for the worst column."""
    rcond: float
    fallback: str
    """Why the previously tried method was rejected, or empty."""
    plan: str
    banded: bool = False
    """Whether A was factored as a band."""

    def __bool__(self) -> bool:
        return self.status == "success"


def solve_with_report(a: ArrayLike, b: ArrayLike, *, assume_a: str | None = None, lower: bool = False) -> Solution:
    """Solves one system by the fastest method that is accurate for it, refines X and reports its quality."""
    a, structure = (a, _conventions.AUTOMATIC) if assume_a is None else _apply_assumption(a, assume_a)
    if not lower and structure == _conventions.SYMMETRIC:  # the library reads the lower triangle
        a = _transpose_if_square(a)
    elif not lower and structure in (_conventions.HERMITIAN, _conventions.POSITIVE_DEFINITE):
        transpose = _transpose_if_square(a)
        a = transpose.conj() if np.iscomplexobj(transpose) else transpose
    x, status, method, *details = _tessera.solve_with_report(a, b, structure)
    return Solution(x, get_args(Status)[status], get_args(Method)[method], *details)


def inv(
    a: ArrayLike,
    overwrite_a: bool = False,
    check_finite: bool | None = None,
    *,
    assume_a: str | None = None,
    lower: bool = False,
) -> Array:
    """Returns A⁻¹. `assume_a`, `lower` and `check_finite` are those of `solve`."""
    is_checked = assume_a is not None
    a, structure = (a, GENERAL) if assume_a is None else _apply_assumption(a, assume_a)
    check_finite = is_checked if check_finite is None else bool(check_finite)
    if is_on_gpu(a):
        return _device.solve_system(a, None, structure, bool(lower), check_finite)
    inverse, rcond = _tessera.invert_array(a, structure, bool(lower), bool(overwrite_a), check_finite, is_checked)
    if is_checked:
        _warn_if_ill_conditioned(rcond, inverse)
    return inverse


def cholesky(
    a: ArrayLike,
    lower: bool | None = None,
    overwrite_a: bool = False,
    check_finite: bool = False,
    *,
    upper: bool | None = None,
) -> Array:
    """Returns L with A = L Lᴴ or U with A = Uᴴ U, and reads only that triangle of `a`.

    Pass `lower` or `upper`. NumPy's default is L and SciPy's is U, so without either this returns L and warns.
    """
    if lower is None:
        if upper is None:
            message = "cholesky returns the lower factor as NumPy does, but SciPy the upper: pass lower= or upper="
            warnings.warn(message, DefaultTriangleWarning, stacklevel=2)
        lower = not upper
    elif upper is not None and bool(lower) == bool(upper):
        raise ValueError(f"lower={lower} contradicts upper={upper}")
    if is_on_gpu(a):
        return _device.factor_cholesky(a, bool(lower), check_finite)
    return _tessera.factor_cholesky(a, bool(lower), bool(overwrite_a), bool(check_finite))


def pivoted_cholesky(
    a: ArrayLike, lower: bool = True, tolerance: float | None = None, check_finite: bool = True
) -> tuple[Array, Array]:
    """Returns an n x rank L and indices p with A[p][:, p] = L Lᴴ, from one triangle of a semidefinite `a`.

    After its first column it stops once no diagonal entry exceeds `tolerance`, by default n times the unit roundoff
    times the largest. A counts as indefinite, which raises `LinAlgError`, if an entry of the remainder exceeds
    `tolerance` by √epsilon times that largest entry.
    """
    matrix = np.asarray(a)
    limit = -1.0 if tolerance is None else float(tolerance)
    factor, pivots, rank = _tessera.factor_pivoted_cholesky(matrix, bool(lower), limit, bool(check_finite))
    columns = factor[:, :rank] if lower else factor[:rank].conj().T
    if rank < len(pivots):
        _check_remainder(matrix if lower else matrix.conj().T, columns[rank:], pivots[rank:] - 1, max(limit, 0))
    return columns, pivots - 1


def _check_remainder(lower: Array, factor_rows: Array, indices: Array, tolerance: float) -> None:
    """No entry of a semidefinite remainder exceeds its diagonal, up to rounding errors that pivoting can amplify."""
    order = np.argsort(indices)
    rows = factor_rows[order]
    remainder = np.tril(lower[np.ix_(indices[order], indices[order])] - matmul(rows, rows.conj().T))
    size = np.abs(remainder).max()
    if not size <= tolerance + np.sqrt(np.finfo(rows.dtype).eps) * np.abs(lower.diagonal()).max():
        raise LinAlgError(f"Matrix is not positive semidefinite: a - L Lᴴ has an entry of magnitude {size:.3g}")


def cho_factor(
    a: ArrayLike, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> tuple[Array, bool]:
    """Returns Cholesky's factor and `lower`, for `cho_solve`."""
    return cholesky(a, bool(lower), overwrite_a, check_finite), bool(lower)


def cho_solve(
    c_and_lower: tuple[ArrayLike, ArrayLike], b: ArrayLike, overwrite_b: bool = False, check_finite: bool = True
) -> Array:
    """Returns the solution of A X = B, given the result of `cho_factor`."""
    c, lower = c_and_lower
    if not isinstance(lower, bool):  # SciPy returns a flag for each matrix
        flags = np.asarray(lower, bool)
        if flags.any() and not flags.all():
            raise ValueError("lower must be the same for all matrices of a stack")
        lower = bool(flags.any())
    if is_on_gpu(c):
        return _device.solve_cholesky(c, b, bool(lower), check_finite)
    return _tessera.solve_cholesky(c, b, bool(lower), bool(overwrite_b), bool(check_finite))


def lu_factor(a: ArrayLike, overwrite_a: bool = False, check_finite: bool = True) -> tuple[Array, Array]:
    """Returns L and U in one array, and the row swaps counted from 0. A zero pivot gives a `LinAlgWarning`."""
    if is_on_gpu(a):
        return _device.factor_lu(a, check_finite)
    factors, pivots, info = _tessera.factor_lu(a, bool(overwrite_a), bool(check_finite))
    if info != 0:
        warnings.warn(f"Singular matrix: pivot {info} is exactly zero", _conventions.get_linalg_warning(), stacklevel=2)
    return factors, pivots


def lu_solve(
    lu_and_piv: tuple[ArrayLike, ArrayLike],
    b: ArrayLike,
    trans: int | str = 0,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Array:
    """Returns the solution of A X = B, or with `trans` 1 or 2 of Aᵀ X = B or Aᴴ X = B, given `lu_factor`'s result."""
    factors, pivots = lu_and_piv
    if is_on_gpu(factors):
        return _device.solve_lu(factors, pivots, b, parse_transpose(trans), check_finite)
    return _tessera.solve_lu(factors, pivots, b, parse_transpose(trans), bool(overwrite_b), bool(check_finite))


@overload
def lu(
    a: ArrayLike,
    permute_l: Literal[False] = False,
    overwrite_a: bool = False,
    check_finite: bool = True,
    p_indices: bool = False,
) -> tuple[Array, Array, Array]: ...
@overload
def lu(
    a: ArrayLike,
    permute_l: Literal[True],
    overwrite_a: bool = False,
    check_finite: bool = True,
    p_indices: bool = False,
) -> tuple[Array, Array]: ...
@overload
def lu(
    a: ArrayLike, permute_l: bool, overwrite_a: bool = False, check_finite: bool = True, p_indices: bool = False
) -> tuple[Array, ...]: ...
def lu(
    a: ArrayLike, permute_l: bool = False, overwrite_a: bool = False, check_finite: bool = True, p_indices: bool = False
) -> tuple[Array, ...]:
    """Returns P, L and U with A = P L U. With `p_indices` A = L[P] U, and with `permute_l` it returns P L and U."""
    rows, lower, upper = _tessera.decompose_lu(a, bool(overwrite_a), bool(check_finite))
    if permute_l:
        return lower[rows] if rows.ndim == 1 else np.take_along_axis(lower, rows[..., None], axis=-2), upper
    if p_indices:
        return rows, lower, upper
    return (rows[..., None] == np.arange(rows.shape[-1], dtype=rows.dtype)).astype(lower.real.dtype), lower, upper


def ldl(
    A: ArrayLike, lower: bool = True, hermitian: bool = True, overwrite_a: bool = False, check_finite: bool = True
) -> tuple[Array, Array, Array]:
    """Returns L, D and p, where A = L D Lᴴ (L D Lᵀ unless `hermitian`), D is block diagonal and L[p] is triangular."""
    a = np.atleast_2d(A)
    if hermitian and a.dtype.kind == "c" and a.imag.diagonal(0, -2, -1).any():
        message = "ldl ignores the imaginary parts of A's diagonal: pass hermitian=False for a complex symmetric A"
        warnings.warn(message, ComplexWarning, stacklevel=2)
    factors, pivots = _tessera.factor_ldl(a, bool(lower), bool(hermitian), bool(overwrite_a), bool(check_finite))
    return _ldl.expand_factors(factors, pivots, lower, hermitian)


def solve_triangular(
    a: ArrayLike,
    b: ArrayLike,
    trans: int | str = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Array:
    """Returns the solution of A X = B for one triangle of `a`. `trans` is that of `lu_solve`."""
    return _tessera.solve_triangular(
        a, b, parse_transpose(trans), bool(lower), bool(unit_diagonal), bool(overwrite_b), bool(check_finite)
    )


def det(a: ArrayLike, overwrite_a: bool = False, check_finite: bool = False) -> Any:  # noqa: ANN401
    """Returns the determinant: a scalar for one matrix, and an array for a stack."""
    return _tessera.compute_determinant(a, False, bool(overwrite_a), bool(check_finite))


def slogdet(a: ArrayLike) -> SlogdetResult:
    """Returns the determinant's sign and the logarithm of its absolute value: 0 and -inf for a singular matrix."""
    return SlogdetResult(*_tessera.compute_determinant(a, True, False, False))


def matmul(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """Returns the product. Vectors, other dtypes and other array types are left to their own library."""
    product = _tessera.multiply_arrays(x1, x2)
    if product is not None:
        return product
    left: Any = x1
    other_product: Array = left @ x2 if is_on_gpu(x1) else np.matmul(x1, x2)
    return other_product

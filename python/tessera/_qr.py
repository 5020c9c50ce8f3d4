"""QR factorizations and least squares."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tessera import _tessera
from tessera._conventions import Array, apply_linear_map, parse_transpose

# SciPy's names too.
MODES = {
    "reduced": "reduced",
    "complete": "complete",
    "r": "r",
    "raw": "raw",
    "economic": "reduced",
    "full": "complete",
}


class QRResult(NamedTuple):
    Q: Array
    R: Array


def qr(
    a: ArrayLike,
    mode: str = "reduced",
    *,
    overwrite_a: bool = False,
    pivoting: bool = False,
    check_finite: bool = False,
) -> Any:  # noqa: ANN401, ARG001
    """Returns Q and R with A = Q R. `mode` is NumPy's, or SciPy's "economic" or "full". `a` is never overwritten.

    With `pivoting`, the indices p follow, and A[:, p] = Q R.
    """
    if mode not in MODES:
        raise ValueError(f"mode is {mode!r}, but must be one of {', '.join(map(repr, MODES))}")
    q, r, tau, permutation = _tessera.factor_qr(a, MODES[mode], bool(pivoting), bool(check_finite))
    if mode == "r":
        return (r, permutation) if pivoting else r
    factors = (q.swapaxes(-1, -2), tau) if mode == "raw" else QRResult(q, r)
    return (*factors, permutation) if pivoting else factors


def lq(a: ArrayLike, *, complete: bool = False, check_finite: bool = False) -> tuple[Array, Array]:
    """Returns L and Q with A = L Q. Q has min(m, n) rows, or if it is `complete` n."""
    array = np.asarray(a)
    transpose = array.swapaxes(-1, -2) if array.ndim >= 2 else array
    q, r = qr(transpose, "complete" if complete else "reduced", check_finite=check_finite)
    return r.swapaxes(-1, -2), q.swapaxes(-1, -2)


@dataclass(frozen=True, eq=False)
class LeastSquaresSolution:
    """The result of `least_squares`."""

    x: Array
    rank: int
    rcond: float
    """An estimate of A's smallest singular value over its largest."""
    residual_norms: Array
    """‖b − A x‖₂ for each column."""
    plan: str


def least_squares(a: ArrayLike, b: ArrayLike, tolerance: float | None = None) -> LeastSquaresSolution:
    """Of all X that minimize ‖B − A X‖, finds the one of the least norm.

    Singular values below `tolerance` times the largest count as zero. The default is just above rounding errors.
    """
    return LeastSquaresSolution(*_tessera.solve_least_squares(a, b, -1.0 if tolerance is None else float(tolerance)))


def lstsq(a: ArrayLike, b: ArrayLike, rcond: float | None = None) -> tuple[Array, Array, int, None]:
    """`least_squares` with NumPy's results: X, the squared residual norms, the rank, and None for `s`."""
    array = np.asarray(a)
    if rcond is not None and not rcond < 1:
        raise ValueError(f"rcond is {rcond}, but must be below 1")
    if rcond is not None and rcond < 0:
        rcond = float(np.finfo(array.dtype if array.dtype.kind in "fc" else float).eps)
    solution = least_squares(array, b, rcond)
    has_residuals = solution.rank == array.shape[1] < array.shape[0]
    squares = solution.residual_norms**2 if has_residuals else np.empty(0)
    return solution.x, squares.astype(solution.x.real.dtype), solution.rank, None


class QR:
    """A = Q R for an m x n matrix with m ≥ n, to be used many times. Its dtype is that of `a`."""

    def __init__(self, a: ArrayLike) -> None:
        self._object = _tessera.QrObject(a)

    def __repr__(self) -> str:
        return f"<tessera.linalg.QR shape={self.shape} dtype={self.dtype}>"

    def __getstate__(self) -> object:
        # A shallow copy would share the factors that `append_rows` changes.
        raise TypeError("QR cannot be copied or pickled: use qr")

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._object.get_dtype()

    @property
    def shape(self) -> tuple[int, int]:
        return self._object.get_shape()

    @property
    def r(self) -> Array:
        """A copy of the n x n triangle."""
        return self._object.copy_r()

    def rcond(self) -> float:
        """Returns an estimate of 1 / (‖R‖₁ ‖R⁻¹‖₁)."""
        return self._object.get_rcond()

    def solve(self, b: ArrayLike) -> Array:
        """Returns the X that minimizes ‖B − A X‖. Raises `LinAlgError` if A is rank-deficient."""
        return apply_linear_map(self._object.solve, self.dtype, b)

    def apply_q(self, b: ArrayLike, trans: int | str = 0) -> Array:
        """Returns Q B for the m x m Q, or with `trans` 1 or 2 Qᵀ B or Qᴴ B."""
        transpose = parse_transpose(trans)
        if transpose == 1 and self.dtype.kind == "c":
            return self.apply_q(np.conj(b), 2).conj()
        return apply_linear_map(lambda part: self._object.apply_q(part, transpose != 0), self.dtype, b)

    def append_rows(self, rows: ArrayLike) -> None:
        """Grows A by one row or a k x n matrix, in O(k n²)."""
        self._object.append_rows(np.atleast_2d(rows))

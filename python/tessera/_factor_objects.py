"""Factorizations that own their memory, to be used many times."""

import operator
from typing import Any, NamedTuple

import numpy as np
from numpy.linalg import LinAlgError
from numpy.typing import ArrayLike

from tessera import _tessera
from tessera._conventions import Array, SlogdetResult, apply_linear_map, parse_transpose


class Inertia(NamedTuple):
    positive: int
    negative: int
    zero: int


class Factorization:
    """The base of `Cholesky`, `LU` and `LDLT`, whose dtype is that of their first matrix.

    If the factorization fails, the object is false, and the methods that need the factors raise `LinAlgError`.
    """

    _object: _tessera.FactorObject

    def __bool__(self) -> bool:
        return self.info == 0

    def __repr__(self) -> str:
        return f"<tessera.linalg.{type(self).__name__} order={self.order} dtype={self.dtype} info={self.info}>"

    def __getstate__(self) -> object:
        # A shallow copy would share the factors that `refactor` overwrites.
        raise TypeError(f"{type(self).__name__} cannot be copied or pickled: use cho_factor, lu_factor or ldl")

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._object.get_dtype()

    @property
    def order(self) -> int:
        return self._object.get_order()

    @property
    def info(self) -> int:
        """LAPACK's `info`: 0, or the failed pivot counted from 1. It is -1 after a cancelled factorization."""
        return self._object.get_info()

    @property
    def factors(self) -> Array:
        """A copy, in LAPACK's format."""
        return self._object.copy_factors()

    def refactor(self, a: ArrayLike) -> None:
        """Factors another matrix in the same memory."""
        self._object.refactor(a)

    def solve(self, b: ArrayLike, trans: int | str = 0, overwrite_b: bool = False) -> Array:
        """Returns the solution of A X = B, or with `trans` 1 or 2 of Aᵀ X = B or Aᴴ X = B."""
        return self._apply("solve", b, trans, overwrite_b)

    def inv(self) -> Array:
        return self._object.invert()

    def rcond(self) -> float:
        """Returns an estimate of 1 / (‖A‖₁ ‖A⁻¹‖₁), or 0 after a failure."""
        return self._object.estimate_rcond()

    def slogdet(self) -> SlogdetResult:
        return SlogdetResult(*self._object.compute_log_determinant())

    def _apply(self, operation: str, b: ArrayLike, trans: int | str, overwrite_b: bool) -> Array:
        transpose = parse_transpose(trans)
        return apply_linear_map(
            lambda part: self._object.apply(operation, part, transpose, bool(overwrite_b)), self.dtype, b
        )


class Cholesky(Factorization):
    """A = L Lᴴ, from one triangle of `a`. `factors` is L either way."""

    def __init__(self, a: ArrayLike, lower: bool = True) -> None:
        self._object = _tessera.FactorObject("Cholesky", a, bool(lower), True)

    def apply_l(self, b: ArrayLike, trans: int | str = 0, overwrite_b: bool = False) -> Array:
        """Returns L B."""
        return self._apply("apply_l", b, trans, overwrite_b)

    def apply_l_inverse(self, b: ArrayLike, trans: int | str = 0, overwrite_b: bool = False) -> Array:
        """Returns L⁻¹ B."""
        return self._apply("apply_l_inverse", b, trans, overwrite_b)

    def append(self, rows: ArrayLike) -> None:
        """Grows A by the k x (n + k) `rows` and their adjoint. After `LinAlgError` the object is unchanged."""
        if info := self._object.append(rows):
            raise LinAlgError(f"Matrix is not positive definite: with rows, its minor of order {info} is not positive")

    def update(self, x: ArrayLike) -> None:
        """Adds X Xᴴ to A, for a vector or an n x k matrix, in O(n² k)."""
        self._object.update(_as_columns(x), False)

    def downdate(self, x: ArrayLike) -> None:
        """Subtracts X Xᴴ from A. After `LinAlgError` the object is unchanged."""
        if not self._object.update(_as_columns(x), True):
            raise LinAlgError("Matrix is not positive definite: it would not be after subtracting x xᴴ")

    def remove(self, index: int) -> None:
        """Deletes a row of A and its column, in O(n²). A negative `index` counts from the end."""
        if not -self.order <= operator.index(index) < self.order:
            raise IndexError(f"index is {index}, but the order is {self.order}")
        self._object.remove(index % self.order)


def _as_columns(x: ArrayLike) -> Array:
    array = np.asarray(x)
    return array.reshape(-1, 1) if array.ndim < 2 else array


class LU(Factorization):
    """P A = L U for a square A."""

    def __init__(self, a: ArrayLike) -> None:
        self._object = _tessera.FactorObject("LU", a, True, True)

    @property
    def pivots(self) -> Array:
        """Counted from 0, as those of `lu_factor`."""
        return self._object.copy_pivots() - 1


class LDLT(Factorization):
    """A = L D Lᴴ, or L D Lᵀ unless `hermitian`, by Bunch-Kaufman from one triangle of `a`."""

    def __init__(self, a: ArrayLike, lower: bool = True, hermitian: bool = True) -> None:
        self._object = _tessera.FactorObject("LDLT", a, bool(lower), bool(hermitian))

    @property
    def pivots(self) -> Array:
        """As LAPACK's: counted from 1, and negative for a block of order 2."""
        return self._object.copy_pivots()

    def inertia(self, tolerance: float = 0) -> Inertia:
        """Counts the eigenvalues by sign. Those of D up to `tolerance` in magnitude count as zero."""
        return Inertia(*self._object.compute_inertia(tolerance))

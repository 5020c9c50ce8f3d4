"""CuPy and PyTorch arrays on a GPU. Their own library allocates and copies, and Tessera gets them through DLPack."""

import sys
from typing import Any, TypeAlias

import numpy as np
from numpy.linalg import LinAlgError

from tessera import _tessera
from tessera._conventions import GENERAL, POSITIVE_DEFINITE, Array

DeviceArray: TypeAlias = Any

DLPACK_CUDA = 2
LEGACY_DEFAULT_STREAM = 1


def is_on_gpu(array: object) -> bool:
    if type(array) is np.ndarray:
        return False
    get_device = getattr(array, "__dlpack_device__", None)
    return get_device is not None and get_device()[0] == DLPACK_CUDA


class Operands:
    """The operands of one call, which have a common library, device, dtype and batch shape."""

    def __init__(self, check_finite: bool, a: DeviceArray, b: DeviceArray = None, is_square: bool = True) -> None:
        # The base class is the library's own, also for a user's subclass.
        self.library: Any = sys.modules[type(a).__mro__[-2].__module__.partition(".")[0]]
        if not hasattr(self.library, "empty"):
            raise TypeError(f"a GPU array must be CuPy's or PyTorch's, but its type is {type(a).__name__}")
        self.device = a.device
        arrays = {"a": a} if b is None else {"a": a, "b": b}
        for name, array in arrays.items():
            self.check_device(name, array)
            if check_finite and not self.library.isfinite(array).all():
                raise ValueError(f"{name} contains infs or NaNs, which check_finite rejects")
        names = [str(array.dtype).rpartition(".")[2] for array in arrays.values()]
        if not {"float32", "float64", "complex64", "complex128"}.issuperset(names):
            raise TypeError(f"GPU arrays must have dtype float32, float64, complex64 or complex128, but have {names}")
        self.dtype = getattr(self.library, np.result_type(*names).name)
        if a.ndim < 2 or (is_square and a.shape[-1] != a.shape[-2]):
            raise LinAlgError(f"a has shape {tuple(a.shape)}, but must hold {'square ' * is_square}matrices")
        if b is not None and (b.ndim == 0 or b.shape[-min(2, b.ndim)] != a.shape[-1]):
            raise ValueError(f"b has shape {tuple(b.shape)}, but must have {a.shape[-1]} rows")
        self.batch_shape = np.broadcast_shapes(*(tuple(array.shape[:-2]) for array in arrays.values()))

    def check_device(self, name: str, array: DeviceArray) -> None:
        if not is_on_gpu(array) or array.device != self.device:
            raise ValueError(f"{name} must be on the same GPU as the matrix, which is on {self.device}")

    def allocate(self, *core_shape: int, dtype: object = None) -> DeviceArray:
        with self.device:
            return self.library.empty((*self.batch_shape, *core_shape), dtype=self.dtype if dtype is None else dtype)

    def copy_column_major(self, array: DeviceArray) -> DeviceArray:
        """A vector becomes one column."""
        matrices = array[:, None] if array.ndim == 1 else array
        copy = self.allocate(matrices.shape[-1], matrices.shape[-2]).swapaxes(-1, -2)
        copy[...] = matrices
        return copy

    def run(self, routine: str, *arrays: DeviceArray, lower: bool = True, transpose: int = 0) -> None:
        """`arrays` are A, B and the pivots, each of which may be None."""
        for index in np.ndindex(self.batch_shape):
            a, b, pivots = (
                None if array is None else array[(*index, ...)].__dlpack__(stream=LEGACY_DEFAULT_STREAM)
                for array in arrays
            )
            if info := _tessera.run_on_device(routine, a, b, pivots, lower, transpose):
                problem = "Matrix is not positive definite" if routine == "potrf" else "Singular matrix"
                matrix = f"the matrix at index {list(index)}" if index else "a"
                raise LinAlgError(f"{problem}: pivot {info} of {matrix} is invalid or outside the GPU's range")

    def factor_cholesky(self, a: DeviceArray, lower: bool) -> DeviceArray:
        factor = self.copy_column_major(a)
        self.run("potrf", factor, None, None, lower=lower)
        return factor

    def factor_lu(self, a: DeviceArray) -> tuple[DeviceArray, DeviceArray]:
        """The pivots count from 1."""
        factors = self.copy_column_major(a)
        pivots = self.allocate(min(a.shape[-2:]), dtype=self.library.int32)
        self.run("getrf", factors, None, pivots)
        return factors, pivots

    def solve(
        self, factors: DeviceArray, pivots: DeviceArray, b: DeviceArray, lower: bool = True, transpose: int = 0
    ) -> Array:
        """Without `pivots`, the factor is Cholesky's."""
        x = self.copy_column_major(b)
        self.run("potrs" if pivots is None else "getrs", factors, x, pivots, lower=lower, transpose=transpose)
        result: Array = x[..., 0] if b.ndim == 1 else x
        return result


def solve_system(a: DeviceArray, b: DeviceArray, structure: int, lower: bool, check_finite: bool) -> Array:
    """If `b` is None, it is the identity."""
    operands = Operands(check_finite, a, b)
    if b is None:
        with a.device:
            b = operands.library.eye(a.shape[-1], dtype=operands.dtype)
    if structure == POSITIVE_DEFINITE:
        return operands.solve(operands.factor_cholesky(a, lower), None, b, lower)
    if structure != GENERAL:
        raise NotImplementedError("on a GPU, assume_a must be None, 'general' or 'positive definite'")
    factors, pivots = operands.factor_lu(a)
    return operands.solve(factors, pivots, b)


def factor_cholesky(a: DeviceArray, lower: bool, check_finite: bool) -> Array:
    operands = Operands(check_finite, a)
    clear_other_triangle = operands.library.tril if lower else operands.library.triu
    factor: Array = clear_other_triangle(operands.factor_cholesky(a, lower))
    return factor


def solve_cholesky(c: DeviceArray, b: DeviceArray, lower: bool, check_finite: bool) -> Array:
    operands = Operands(check_finite, c, b)
    return operands.solve(operands.copy_column_major(c), None, b, lower)


def factor_lu(a: DeviceArray, check_finite: bool) -> tuple[Array, Array]:
    factors, pivots = Operands(check_finite, a, is_square=False).factor_lu(a)
    return factors, pivots - 1


def solve_lu(lu: DeviceArray, piv: DeviceArray, b: DeviceArray, transpose: int, check_finite: bool) -> Array:
    operands = Operands(check_finite, lu, b)
    operands.check_device("piv", piv)
    if tuple(piv.shape[-1:]) != (lu.shape[-1],):
        raise ValueError(f"piv has shape {tuple(piv.shape)}, but must have {lu.shape[-1]} entries for each matrix")
    pivots = operands.allocate(lu.shape[-1], dtype=operands.library.int32)
    pivots[...] = piv + 1
    return operands.solve(operands.copy_column_major(lu), pivots, b, transpose=transpose)

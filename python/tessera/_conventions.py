"""The argument values and result types of NumPy and SciPy, and their C++ counterparts."""

import importlib
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array: TypeAlias = NDArray[Any]

# In the order of tessera::Structure.
AUTOMATIC, GENERAL, SYMMETRIC, HERMITIAN, POSITIVE_DEFINITE, LOWER_TRIANGULAR, UPPER_TRIANGULAR = range(7)

STRUCTURES = {
    "general": GENERAL,
    "gen": GENERAL,
    "symmetric": SYMMETRIC,
    "sym": SYMMETRIC,
    "hermitian": HERMITIAN,
    "her": HERMITIAN,
    "positive definite": POSITIVE_DEFINITE,
    "pos": POSITIVE_DEFINITE,
    "lower triangular": LOWER_TRIANGULAR,
    "upper triangular": UPPER_TRIANGULAR,
    "banded": GENERAL,
    "tridiagonal": GENERAL,
    "diagonal": LOWER_TRIANGULAR,
}
BANDWIDTHS = {"diagonal": 0, "tridiagonal": 1}
TRANSPOSES: dict[int | str, int] = {0: 0, 1: 1, 2: 2, "N": 0, "T": 1, "C": 2}


class SlogdetResult(NamedTuple):
    sign: Any
    logabsdet: Any


class FallbackLinAlgWarning(RuntimeWarning):
    """`LinAlgWarning` where SciPy is not installed."""


def get_linalg_warning() -> type[RuntimeWarning]:
    """Returns SciPy's class if there is one, so that existing filters apply. Importing SciPy is slow, so it is lazy."""
    try:
        category: type[RuntimeWarning] = importlib.import_module("scipy.linalg").LinAlgWarning
    except ImportError:
        return FallbackLinAlgWarning
    return category


def parse_structure(assume_a: str) -> int:
    if assume_a not in STRUCTURES:
        raise ValueError(f"assume_a is {assume_a!r}, but must be None or one of {', '.join(map(repr, STRUCTURES))}")
    return STRUCTURES[assume_a]


def parse_transpose(trans: int | str) -> int:
    if trans not in TRANSPOSES:
        raise ValueError(f"trans is {trans!r}, but must be 0, 1, 2, 'N', 'T' or 'C'")
    return TRANSPOSES[trans]


def transpose_structure(structure: int) -> int:
    return {LOWER_TRIANGULAR: UPPER_TRIANGULAR, UPPER_TRIANGULAR: LOWER_TRIANGULAR}.get(structure, structure)


def apply_linear_map(linear_map: Callable[[Array], Array], dtype: np.dtype[Any], b: ArrayLike) -> Array:
    """Applies a map of a real `dtype` to each part of a complex `b`."""
    array = np.asarray(b)
    if array.dtype.char in "FD" and dtype.kind != "c":
        return linear_map(array.real.copy()) + 1j * linear_map(array.imag.copy())
    return linear_map(array)

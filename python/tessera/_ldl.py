"""Expands Bunch-Kaufman's factors from LAPACK's format into the matrices of `scipy.linalg.ldl`."""

import numpy as np

from tessera._conventions import Array


def expand_lower(factors: Array, pivots: list[int], hermitian: bool) -> tuple[Array, Array, Array]:
    """Returns L, D and a permutation that makes L triangular. It overwrites `factors`."""
    order = len(factors)
    d = np.zeros(factors.shape, factors.dtype)
    np.fill_diagonal(d, factors.diagonal())
    np.fill_diagonal(factors, 1)
    permutation = np.arange(order)
    first = 0
    while first < order:
        last = first if pivots[first] > 0 else first + 1
        if last > first:
            corner = d[last, first] = factors[last, first]
            d[first, last] = corner.conjugate() if hermitian else corner
            factors[last, first] = 0
        # LAPACK does not apply a row swap to the columns before it.
        partner = abs(pivots[first]) - 1
        if partner != last:
            factors[[last, partner], :first] = factors[[partner, last], :first]
            permutation[last], permutation[partner] = permutation[partner], permutation[last]
        first = last + 1
    return factors[np.argsort(permutation)], d, permutation


def expand_factors(factors: Array, pivots: Array, lower: bool, hermitian: bool) -> tuple[Array, Array, Array]:
    if factors.ndim > 2:
        results = (np.empty_like(factors), np.empty_like(factors), np.empty(pivots.shape, int))
        for index in np.ndindex(factors.shape[:-2]):
            for stack, matrix in zip(
                results, expand_factors(factors[index], pivots[index], lower, hermitian), strict=True
            ):
                stack[index] = matrix
        return results
    if lower:
        return expand_lower(factors, pivots.tolist(), hermitian)
    # U is an L with its rows and columns in reverse order.
    order = len(factors)
    reversed_pivots = (np.sign(pivots) * (order + 1) - pivots)[::-1]
    outer, d, permutation = expand_lower(factors[::-1, ::-1], reversed_pivots.tolist(), hermitian)
    return outer[::-1, ::-1].copy(), d[::-1, ::-1].copy(), order - 1 - permutation[::-1]

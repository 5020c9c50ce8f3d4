"""Seeded inputs, and comparisons with a reference."""

import numpy as np

DTYPES = [np.float32, np.float64, np.complex64, np.complex128]


def make_array(rng, shape, dtype=np.float64):
    entries = rng.standard_normal(shape)
    if np.dtype(dtype).kind == "c":
        entries = entries + 1j * rng.standard_normal(shape)
    return entries.astype(dtype)


def get_adjoint(a):
    return a.conj().swapaxes(-1, -2)


def make_general(rng, order, dtype=np.float64, batch_shape=()):
    """Well-conditioned, and with its large entries off the diagonal, so that LU must pivot."""
    a = make_array(rng, (*batch_shape, order, order), dtype) + (4 + order) * np.eye(order, dtype=dtype)
    return a[..., rng.permutation(order), :].copy()


def make_definite(rng, order, dtype=np.float64, batch_shape=()):
    a = make_array(rng, (*batch_shape, order, order), dtype)
    return a + get_adjoint(a) + (8 + 2 * order) * np.eye(order, dtype=dtype)


def _pad_rows(a):
    return np.concatenate([a, a], axis=-1)[..., : a.shape[-1]]


def _misalign(a):
    copy = np.zeros(a.nbytes + 1, np.uint8)[1:].view(a.dtype).reshape(a.shape)
    copy[...] = a
    return copy


def _transpose_storage(a):
    return a.swapaxes(-1, -2).copy().swapaxes(-1, -2) if a.ndim > 1 else a


STORAGES = [
    np.ascontiguousarray,
    np.asfortranarray,
    _transpose_storage,
    _pad_rows,
    _misalign,
    lambda a: np.repeat(a, 2, axis=-1)[..., ::2],
    lambda a: np.flip(np.flip(a).copy()),
    lambda a: a.astype(a.dtype.newbyteorder()),
]


def choose(rng, values):
    return values[rng.integers(len(values))]


def store_randomly(rng, a):
    """A read-only array with the same values in any storage."""
    stored = choose(rng, STORAGES)(a.copy())
    stored.flags.writeable = False
    return stored


def assert_matches(actual, expected):
    assert np.shape(actual) == np.shape(expected)
    assert actual.dtype == expected.dtype
    if actual.dtype.kind == "i":
        np.testing.assert_array_equal(actual, expected)
    else:
        tolerance = 300 * np.finfo(expected.dtype).eps * np.abs(expected).max(initial=0)
        np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance, equal_nan=False)

"""Operands of small integers, whose products and sums every type and order of summation gets exactly right."""

import contextlib

import numpy as np

# It gives NumPy the names of bf16 and fp8. A card's host may lack it.
with contextlib.suppress(ImportError):
    import ml_dtypes  # noqa: F401

_random = np.random.default_rng(7)


def integers(*shape, dtype="float32", most=3):
    return _random.integers(0 if dtype == "uint8" else -most, most + 1, shape).astype(dtype)


def wide(array):
    return np.asarray(array).astype(np.float64)


def assert_same(result, expected):
    """Equality with `expected` once that is rounded to the result's type."""
    assert result.shape == np.shape(expected), (result.shape, np.shape(expected))
    np.testing.assert_array_equal(wide(result), wide(np.asarray(expected).astype(result.dtype)))
